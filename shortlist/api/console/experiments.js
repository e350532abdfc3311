// Experiments: each arm's share of users who converted. The service does the statistics.

import { get } from "./api.js";
import { bar } from "./charts.js";
import { badge, empty, h, heading, number, panel, percent, table } from "./dom.js";

const VERDICTS = {
  too_early: ["too early to tell", "warning"],
  unbalanced: ["out of balance", "bad"],
  no_difference: ["no clear difference", "plain"],
  difference: ["a clear difference", "good"],
};
const EXAMPLE = `[experiments.worth-it.arms]
control = { trending = true }
personal = {}`;

const points = (share) => `${share < 0 ? "−" : "+"}${number(Math.abs(100 * share), 1)}`;
const range = (ends, format) => h("span.note", ` (${ends.map(format).join(" to ")})`);

function result({ name, verdict, summary, arms }) {
  const top = Math.max(...arms.map((arm) => (arm.users ? arm.interval[1] : 0)));
  const row = (arm) => [
    arm.name,
    number(arm.users),
    number(arm.converted),
    arm.users
      ? [
          h("b", percent(arm.rate)),
          range(arm.interval, (end) => percent(end)),
          bar(arm.rate, arm.interval, top, arm !== arms[0]),
        ]
      : "–",
    arm.lift == null ? "–" : [h("b", points(arm.lift)), range(arm.lift_interval, points)],
  ];
  const columns = ["Arm", "Users", "Converted", "Share", `Points above ${arms[0].name}`];
  return panel([name, " ", badge(...VERDICTS[verdict])], summary, table(columns, arms.map(row)));
}

export async function experimentsView() {
  const results = await get("experiments");
  const help = h(
    "p",
    "To learn whether personal lists beat trending ones, add this to shortlist.toml and restart the server. Then send each list’s id back with its events, as recommendation_id.",
  );
  return [
    heading("Experiments", "The share of each arm’s users who acted on a list, with 95% intervals."),
    results.length ? results.map(result) : empty("No experiment is running", help, h("pre", EXAMPLE)),
  ];
}
