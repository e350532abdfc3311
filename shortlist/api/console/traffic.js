// Traffic: rates and latency from the differences between scrapes. Only this tab remembers them.

import { get, metrics, wasRefused } from "./api.js";
import { byVersion, lines, stages } from "./charts.js";
import { empty, figures, fill, h, heading, milliseconds, number, panel, percent, problem, table } from "./dom.js";

const SECONDS = 2;
const POINTS = 60;
const ENDS = ["2 minutes ago", "now"];

const isCall = ({ call }) => call !== "other";
const isList = ({ call }) => /recommend|similar|rank/.test(call);
const total = (samples, name, wanted = () => true) =>
  samples.reduce((sum, sample) => sum + (sample.name === name && wanted(sample) ? sample.value : 0), 0);
const requests = (samples, wanted) => total(samples, "request_seconds_count", wanted);

/** In milliseconds, interpolated within a bucket as Prometheus does. */
function quantile(samples, share, wanted) {
  const rank = share * requests(samples, wanted);
  if (rank <= 0) return null;
  const bounds = [...new Set(samples.map(({ le }) => Number(le)).filter(Number.isFinite))].sort((a, b) => a - b);
  let [low, below] = [0, 0];
  for (const high of bounds) {
    const count = total(samples, "request_seconds_bucket", (sample) => Number(sample.le) === high && wanted(sample));
    if (count >= rank) return 1000 * (low + ((high - low) * (rank - below)) / (count - below));
    [low, below] = [high, count];
  }
  return 1000 * low;
}

/** What happened between two scrapes. A restart sets the counters back, and leaves a gap. */
function between(earlier, later) {
  const change = [...later.samples, ...earlier.samples.map((sample) => ({ ...sample, value: -sample.value }))];
  const seconds = (later.time - earlier.time) / 1000;
  if (requests(change) < 0) return {};
  return {
    rate: requests(change, isCall) / seconds,
    failed: requests(change, (sample) => isCall(sample) && sample.status >= 500) / seconds,
    events: total(change, "events_total") / seconds,
    p50: quantile(change, 0.5, isList),
    p99: quantile(change, 0.99, isList),
  };
}

function charts(points) {
  const chart = (title, names, format) => {
    const series = Object.entries(names).map(([name, field]) => [name, points.map((point) => point[field])]);
    return panel(title, null, lines(Object.fromEntries(series), { format, ends: ENDS }));
  };
  const rate = (value) => number(value, value < 10 && value % 1 ? 1 : 0);
  return h(
    "div.columns",
    chart("Requests a second", { All: "rate", Failed: "failed" }, rate),
    chart("Latency of lists", { Median: "p50", p99: "p99" }, milliseconds),
    chart("Events a second", { Stored: "events" }, rate),
  );
}

function totals(samples) {
  return figures([
    ["Lists since the start", number(total(samples, "lists_total"))],
    ["Degraded lists", number(total(samples, "degraded_lists_total"))],
    ["Events stored", number(total(samples, "events_total"))],
    ["Log lag", `${number(total(samples, "log_lag_seconds"), 1)} s`],
  ]);
}

function calls(samples) {
  const row = (call) => {
    const own = (sample) => sample.call === call;
    const errors = (first) => number(requests(samples, (sample) => own(sample) && sample.status.startsWith(first)));
    return [
      h("code", call),
      number(requests(samples, own)),
      errors("4"),
      errors("5"),
      ...[0.5, 0.99].map((share) => milliseconds(quantile(samples, share, own))),
    ];
  };
  const count = (call) => requests(samples, (sample) => sample.call === call);
  const names = [...new Set(samples.filter(isCall).map(({ call }) => call))]
    .filter(Boolean)
    .sort((a, b) => count(b) - count(a));
  const lists = requests(samples, ({ call, status }) => /recommend/.test(call) && status === "200");
  const means = samples.filter(({ stage }) => stage).map(({ stage, value }) => [stage, (1000 * value) / lists]);
  return panel(
    "Calls since the start",
    "Times are estimated from the histogram’s buckets, and leave out the network.",
    table(["Call", "Requests", "Refused", "Failed", "Median", "p99"], names.slice(0, 6).map(row)),
    lists > 0 && stages(Object.fromEntries(means), "The mean recommendation took"),
  );
}

function variety(versions) {
  if (versions.every(({ coverage }) => coverage == null)) {
    return panel(
      "Coverage and concentration",
      null,
      empty("Not measured yet", h("p", "A rebuild measures both once there are enough events to hold some out.")),
    );
  }
  const coverage = byVersion(versions, { Coverage: (version) => version.coverage }, percent);
  const gini = byVersion(versions, { Concentration: (version) => version.concentration }, (value) => number(value, 2));
  return h(
    "div.columns",
    panel(
      "Coverage by version",
      "The share of the catalogue in held-out lists. If it keeps falling, the service may be learning only from its own lists.",
      coverage,
    ),
    panel(
      "Concentration by version",
      "The Gini coefficient of those lists, where 1 means that a few items fill them all. A scenario’s “explore” counters a rise.",
      gini,
    ),
  );
}

export async function trafficView(status, left) {
  const scrape = async () => ({ samples: await metrics(), time: performance.now() });
  const [trouble, live, byCall] = [h("div"), h("div"), h("div")];
  let points = Array(POINTS).fill({});
  let last = await scrape();

  function draw() {
    fill(live, totals(last.samples), charts(points));
    fill(byCall, calls(last.samples));
  }

  async function poll() {
    if (left.aborted) return;
    let point = {};
    try {
      const next = await scrape();
      [point, last] = [between(last, next), next];
      fill(trouble);
    } catch (error) {
      if (!trouble.firstChild)
        fill(trouble, problem(error.message || "The service now needs a key. Reload this page."));
    }
    points = [...points.slice(1), point];
    draw();
    setTimeout(poll, 1000 * SECONDS);
  }

  draw();
  setTimeout(poll, 1000 * SECONDS);
  return [
    heading(
      "Traffic",
      "Live from all workers of this server, while this view is open. Try it with “shortlist loadtest”.",
    ),
    trouble,
    live,
    variety((await get("versions")).filter((version) => !wasRefused(version))),
    byCall,
  ];
}
