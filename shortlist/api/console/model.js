// Model: the serving version beside the baselines, and the versions before it.

import { get, wasRefused } from "./api.js";
import { bar, byVersion } from "./charts.js";
import { badge, empty, figures, h, heading, moment, number, panel, percent, table } from "./dom.js";

const MODELS = {
  shortlist: "Shortlist",
  retriever: "Retriever alone",
  covisitation: "Co-visitation",
  repeat: "Buy again",
  trending: "Trending",
  popular: "Popular",
};
const score = (value) => number(value, 3);

function bestBaseline({ scores }) {
  const { shortlist, retriever, ...baselines } = scores;
  return shortlist ? Math.max(...Object.values(baselines).map((rival) => rival.ndcg)) : null;
}

function comparison(scores) {
  if (!scores.shortlist) {
    return panel(
      "Against the baselines",
      null,
      empty(
        "No scores yet",
        h("p", "There were too few events to hold some out. Import more, then run “shortlist rebuild”."),
      ),
    );
  }
  const rows = Object.entries(scores).sort(([, a], [, b]) => b.ndcg - a.ndcg);
  const top = Math.max(...rows.map(([, { ndcg, error }]) => ndcg + 2 * error));
  const row = ([name, { ndcg, error }]) => [
    h("span", MODELS[name] ?? name),
    bar(ndcg, [ndcg - 1.96 * error, ndcg + 1.96 * error], top, name === "shortlist"),
    h("b", score(ndcg)),
  ];
  const note = `NDCG@10 on ${number(scores.shortlist.lists)} held-out visits, with 95% intervals. Higher is better.`;
  return panel("Against the baselines", note, h("div.bars", rows.map(row)));
}

function versionRow(version, serving) {
  const state =
    version.version === serving
      ? badge("serving", "good")
      : wasRefused(version)
        ? badge("refused", "bad")
        : badge("kept");
  const checks = version.refusals.map((refusal) => h("p.refusal", `Failed a check: ${refusal}.`));
  return [
    [
      h("code", version.version),
      " ",
      state,
      version.forced && badge("forced", "warning"),
      version.index_only && badge("index only"),
      checks,
    ],
    moment(version.created),
    number(version.events),
    score(version.scores.shortlist?.ndcg),
    score(bestBaseline(version)),
    percent(version.index_recall),
  ];
}

export async function modelView(status) {
  const versions = await get("versions");
  const serving = versions.find(({ version }) => version === status.version);
  const passed = versions.filter((version) => !wasRefused(version));
  const course = { Shortlist: (version) => version.scores.shortlist?.ndcg, "Best baseline": bestBaseline };
  return [
    heading("Model", `Version ${status.version} is serving. It was built on ${moment(status.created)}.`),
    versions[0] !== passed[0] &&
      h("p.notice", "The newest version was refused, so an older one serves. The table below says why."),
    serving?.notes.map((note) => h("p.notice", note)),
    figures([
      ["Events", number(status.events)],
      ["Users", number(status.users)],
      ["Available items", number(status.available_items)],
      ["Items already had", status.repeats ? "May return" : "Stay out"],
    ]),
    h(
      "div.columns",
      comparison(status.scores),
      passed.some((version) => version.scores.shortlist) &&
        panel(
          "Over the versions",
          "NDCG@10. Each version has its own held-out visits, so watch the gap.",
          byVersion(passed, course, score),
        ),
    ),
    panel(
      "Versions",
      "“shortlist rebuild” makes a new one, and “shortlist rollback” serves an earlier one.",
      table(
        ["Version", "Built", "Events", "NDCG@10", "Best baseline", "Index recall"],
        versions.map((version) => versionRow(version, status.version)),
      ),
    ),
  ];
}
