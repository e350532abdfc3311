// Shows the view that the address names, or what keeps it from showing.

import { get, keepKey, KeyNeeded } from "./api.js";
import { button, empty, field, fill, h, problem } from "./dom.js";
import { experimentsView } from "./experiments.js";
import { modelView } from "./model.js";
import { trafficView } from "./traffic.js";
import { tryView } from "./try.js";

const VIEWS = { "#try": tryView, "#model": modelView, "#traffic": trafficView, "#experiments": experimentsView };
const OUTAGE = "The store is out of reach. Lists come from clicks and trends alone, and writes are refused.";
const main = document.querySelector("main");
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const place = location.hash in VIEWS ? location.hash : "#try";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === place ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Shortlist`;
  }
  fill(main, h("p.loading", "Loading…"));
  let content;
  try {
    const status = await get("status");
    content = [status.degraded && problem(OUTAGE), await VIEWS[place](status, signal)];
  } catch (error) {
    content = error instanceof KeyNeeded ? keyForm(error.message) : failure(error.message);
  }
  if (signal.aborted) return;
  fill(main, content).querySelector("[type=password]")?.focus();
}

const failure = (message) => empty("This view cannot be shown", problem(message), button("Try again", show));

function keyForm(message) {
  const key = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  function onsubmit(event) {
    event.preventDefault();
    keepKey(key.value.trim());
    show();
  }
  return h(
    "form.panel.key",
    { onsubmit },
    h("h1", "This service has a key"),
    h("p.note", "Give the value of SHORTLIST_API_KEY. It is kept until you close this tab."),
    message && problem(message),
    field("API key", key),
    h("button.primary", "Open the console"),
  );
}

addEventListener("hashchange", show);
show();
