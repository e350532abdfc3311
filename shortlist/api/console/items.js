// How an item is shown, whatever its catalogue calls things. An item here is its attributes with its `item_id`.

import { get } from "./api.js";
import { badge, button, h } from "./dom.js";

const TITLES = [/^title$/i, /^name$/i, /(product|item|article|movie).?(title|name)|headline/i, /title/i, /descr/i];
const PICTURES = /image|img|picture|photo|thumb|poster|cover/i;
const SOURCES = { retriever: "towers", covisitation: "together", live_covisitation: "live" };

const known = new Map();

export function remember(item) {
  known.set(item.item_id, item);
  return item;
}

/** Lists name some items by id alone. One that the catalogue lacks keeps its id as its title. */
export async function lookUp(ids) {
  const missing = [...new Set(ids)].filter((id) => !known.has(id));
  await Promise.allSettled(missing.map(async (item_id) => remember(await get("items", { item_id }))));
}

const isLink = (value) => /^(https?:\/\/|data:)/i.test(value);

function titleKey(item) {
  const texts = Object.keys(item).filter(
    (name) => typeof item[name] === "string" && item[name].trim() && !isLink(item[name]),
  );
  return TITLES.map((pattern) => texts.find((name) => pattern.test(name))).find(Boolean) ?? "item_id";
}

export function titleOf(id) {
  const item = known.get(id) ?? { item_id: id };
  return item[titleKey(item)];
}

/** The short attributes as [name, value], with a list standing for its first label. */
export function factsOf(item) {
  const shown = ["item_id", titleKey(item)];
  return Object.entries(item)
    .map(([name, value]) => [name, Array.isArray(value) ? value.find((part) => typeof part === "string") : value])
    .filter(([name, value]) => !shown.includes(name) && ["string", "number"].includes(typeof value))
    .filter(([, value]) => /^.{1,40}$/.test(value) && !isLink(value) && !/^\d{4}-\d\d-\d\dT/.test(value));
}

function pictureOf(item) {
  const links = Object.entries(item).map(([name, value]) => [name, [value].flat()[0]]);
  const [, link] =
    links.find(
      ([name, value]) => isLink(value) && (PICTURES.test(name) || /\.(png|jpe?g|webp|gif|avif)(\?|$)/i.test(value)),
    ) ?? [];
  // A link to this service would be a call that the catalogue makes in the viewer's name.
  return link && URL.canParse(link) && new URL(link).origin !== location.origin ? link : null;
}

/** The picture, over an initial that shows while there is none. */
function thumbnail(item) {
  const title = titleOf(item.item_id);
  const hue = [...title].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);
  const src = pictureOf(item);
  return h(
    src ? "span.thumbnail.large" : "span.thumbnail",
    { ariaHidden: true, style: { "--hue": hue } },
    title.match(/[\p{L}\p{N}]/u)?.[0].toUpperCase(),
    src && h("img", { src, alt: "", onerror: (event) => event.target.remove() }),
  );
}

function because(id, { items, sources }) {
  if (items.includes(id) || sources.includes("repeat")) return h("p.because", "Had before");
  const [cause] = items;
  return cause && h("p.because", { title: titleOf(cause) }, "Because of ", h("bdi", titleOf(cause)));
}

export function card({ item, reason, isNew }, { onClick, onSimilar }) {
  const id = item.item_id;
  const title = titleOf(id);
  const facts = factsOf(item).map(([name, value]) => (/^[-\d.]+$/.test(value) ? `${name} ${value}` : value));
  if (title !== id) facts.unshift(`#${id}`); // Items often share a title.
  return h(
    isNew ? "li.card.new" : "li.card",
    h(
      "div.top",
      thumbnail(item),
      h(
        "div",
        button(h("bdi", title), () => onClick(id), { className: "title", title }),
        h("p.facts", { title: facts.join("\n") }, facts.join(" · ")),
      ),
    ),
    h(
      "div.bottom",
      reason && because(id, reason),
      h(
        "p.sources",
        reason?.sources.map((source) => badge(SOURCES[source] ?? source)),
      ),
      button("Similar", () => onSimilar(id), { className: "link", ariaLabel: `Similar to ${title}` }),
    ),
  );
}
