// Building blocks of every view. A string always becomes a text node, so no title or id can become markup.

/** `h("p.note", {title: "…"}, "text", child)`. Children that are null or false are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const { style = {}, ...properties } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return fill(Object.assign(element, properties), rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const button = (label, onclick, properties) => h("button", { type: "button", onclick, ...properties }, label);
export const field = (label, ...control) => h("label.field", h("span", label), control);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const problem = (text) => h("p.notice.bad", { role: "alert" }, text);
export const empty = (title, ...help) => h("div.empty", h("strong", title), help);
export const heading = (title, text) => h("div.heading", h("h1", title), h("p.note", text));

export const panel = (title, note, ...body) => h("section.panel", h("h2", title), note && h("p.note", note), body);

export const figures = (entries) =>
  h(
    "dl.figures",
    entries.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** At phone width each row stacks, and its cells carry their column's name. */
export function table(columns, rows) {
  const cell = (content, place) => h("td", h("span.column", { ariaHidden: true }, columns[place]), h("div", content));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      rows.map(([first, ...cells]) =>
        h(
          "tr",
          h("th", { scope: "row" }, first),
          cells.map((c, n) => cell(c, n + 1)),
        ),
      ),
    ),
  );
}

export const number = (value, digits = 0) =>
  value == null ? "–" : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const percent = (share, digits = 1) => (share == null ? "–" : `${number(100 * share, digits)}%`);
export const milliseconds = (value) => (value == null ? "–" : `${number(value, value < 10 ? 2 : 0)} ms`);
export const moment = (text) => new Date(text).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
