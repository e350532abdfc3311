// The three kinds of chart. Each also gives its figures as text.

import { h, milliseconds } from "./dom.js";

const STAGES = ["store", "filter", "tower", "retrieve", "features", "rank", "select"];
const colour = (place) => `var(--series-${place % 7})`;
const share = (value, top) => `${(100 * Math.min(Math.max(value, 0), top)) / (top || 1)}%`;
const key = (place, ...text) => h("li", h("i", { style: { background: colour(place) } }), text);

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A bar from zero to `value`, with a whisker from `low` to `high`. */
export function bar(value, [low, high], top, strong) {
  return h(
    strong ? "div.bar.strong" : "div.bar",
    h("span", { style: { width: share(value, top) } }),
    h("i", { style: { left: share(low, top), right: share(top - high, top) } }),
  );
}

/** Milliseconds by stage, end to end in one bar. */
export function stages(timings, words) {
  const parts = Object.entries(timings).sort(([a], [b]) => STAGES.indexOf(a) - STAGES.indexOf(b));
  const total = parts.reduce((sum, [, time]) => sum + time, 0);
  return h(
    "figure.stages",
    h("figcaption", `${words} `, h("strong", milliseconds(total))),
    h(
      "div",
      parts.map(([, time], place) => h("span", { style: { width: share(time, total), background: colour(place) } })),
    ),
    h(
      "ul.legend",
      parts.map(([stage, time], place) => key(place, `${stage} `, h("b", time.toFixed(2)))),
    ),
  );
}

/** A round number that is at least `value`, and whose half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

/** `series` maps a name to its values, oldest first, with null for a gap. `ends` label the horizontal axis. */
export function lines(series, { format, ends, dots = false }) {
  const top = ceiling(Math.max(0, ...Object.values(series).flat().filter(Number.isFinite)));
  const paths = Object.values(series).flatMap((values, place) => {
    const point = (n) =>
      `${values.length > 1 ? 2 + (96 * n) / (values.length - 1) : 50} ${100 - (100 * values[n]) / top}`;
    const path = (step, width) => {
      const d = values.map((value, n) => (value == null ? "" : step(n))).join("");
      return svg("path", { d, stroke: colour(place), "stroke-width": width });
    };
    return [
      path((n) => `${values[n - 1] == null ? "M" : "L"}${point(n)}h0`, 2),
      path((n) => `M${point(n)}h0`, dots ? 8 : 0),
    ];
  });
  return h(
    "figure.lines",
    h(
      "ul.legend",
      Object.entries(series).map(([name, values], place) => key(place, `${name} `, h("b", format(values.at(-1))))),
    ),
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
      svg("path", { class: "rules", d: "M0 0H100M0 50H100M0 100H100" }),
      ...paths,
    ),
    h(
      "div.ends",
      ends.map((end) => h("span", end)),
    ),
  );
}

/** One point for each version, which come newest first. */
export function byVersion(versions, readers, format) {
  const inOrder = versions.toReversed();
  const series = Object.entries(readers).map(([name, read]) => [name, inOrder.map(read)]);
  const ends = [...new Set([inOrder[0].version, versions[0].version])];
  return lines(Object.fromEntries(series), { format, ends, dots: true });
}
