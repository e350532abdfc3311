// Try it: click items and watch the list change. Nothing here is stored.

import { get, post } from "./api.js";
import { stages } from "./charts.js";
import { controls } from "./controls.js";
import { button, empty, fill, h, number, problem } from "./dom.js";
import { card, lookUp, remember, titleOf } from "./items.js";

// A look at someone's list must not count as showing it to them, whatever the scenario says.
const ONLY_LOOKING = { explain: true, attributes: true, record_impressions: false, experiments: false };
const DEGRADED = "The store is out of reach, so this list has no titles and knows nothing of a stored user.";

export async function tryView(status) {
  const form = controls(status, changePerson, () => show(current));
  const search = h("input", {
    type: "search",
    placeholder: "Search the catalogue",
    ariaLabel: "Search the catalogue",
    maxLength: 256,
  });
  const [title, note] = [h("h1", { tabIndex: -1, ariaLive: "polite" }), h("p.note")];
  const [back, clicks, results, past] = [h("div"), h("div.chips.clicks"), h("div"), h("div.past")];
  let history = [];
  let current = recommended;
  let before = []; // the ids of the last recommended list
  let turn = 0;

  async function listed(call, request) {
    const list = await post(call, request);
    const entries = list.items.map(({ item_id, attributes, reason }) => ({
      item: remember({ ...attributes, item_id }),
      reason,
    }));
    await lookUp(entries.flatMap((entry) => entry.reason.items.slice(0, 1)));
    return {
      entries,
      timings: list.timings,
      degraded: list.degraded,
      none: "No item qualifies. Loosen the filter, or let items come back.",
    };
  }

  async function recommended() {
    const fields = form.fields();
    const list = await listed("recommend", { ...fields, history, ...ONLY_LOOKING });
    const title = fields.user_id
      ? ["For user ", h("bdi", fields.user_id)]
      : history.length
        ? "For this visitor"
        : "Trending for a new visitor";
    return { ...list, title, note: "Click an item and watch the list change. Clicks here are never stored." };
  }

  const similarTo = (item_id) => async () => ({
    ...(await listed("similar", { item_id, k: 12, filter: form.fields().filter, explain: true, attributes: true })),
    title: ["Similar to ", h("bdi", titleOf(item_id))],
    note: "The same for everyone. Click an item to add it to your clicks.",
  });

  const matching = (q) => async () => ({
    entries: (await get("items/search", { q, k: 24 })).items.map((item) => ({ item: remember(item) })),
    title: ["Items that match “", h("bdi", q), "”"],
    note: "The most popular first. Click an item to add it to your clicks.",
    none: "No available item holds all of these words. Try fewer.",
  });

  async function show(source) {
    const mine = ++turn;
    current = source;
    results.ariaBusy = true;
    const list = await source().catch((error) => ({ title: "No list", error: error.message }));
    if (mine !== turn) return; // An answer to an earlier click may arrive last.
    const focused = document.activeElement;
    const place = [...results.querySelectorAll(".title")].indexOf(focused);
    draw(list, source === recommended);
    results.ariaBusy = false;
    // The keyboard keeps its place when the list under it is replaced.
    if (!focused.isConnected) (results.querySelectorAll(".title")[place] ?? title).focus({ preventScroll: place >= 0 });
  }

  function draw({ entries = [], ...list }, isRecommended) {
    if (isRecommended) {
      for (const entry of entries) entry.isNew = history.length > 0 && !before.includes(entry.item.item_id);
      before = entries.map((entry) => entry.item.item_id);
    }
    form.suggest(entries.map((entry) => entry.item));
    fill(title, list.title);
    fill(note, list.note);
    fill(back, !isRecommended && button("Back to the list", () => withClicks(history)));
    fill(
      clicks,
      history.length > 0 && [
        h("span.note", "Clicked"),
        history.map(chip),
        button("Clear", () => withClicks([]), { className: "link" }),
      ],
    );
    const actions = { onClick: (id) => withClicks([...history, id]), onSimilar: (id) => show(similarTo(id)) };
    fill(
      results,
      list.error
        ? problem(list.error)
        : entries.length
          ? h(
              "ol.cards",
              entries.map((entry) => card(entry, actions)),
            )
          : empty("Nothing to show", h("p", list.none)),
      list.degraded && problem(DEGRADED),
      list.timings && stages(list.timings, "This list took"),
    );
  }

  const chip = (id, place) =>
    button([h("bdi", titleOf(id)), "×"], () => withClicks(history.toSpliced(place, 1)), {
      ariaLabel: `Remove ${titleOf(id)}`,
    });

  function withClicks(ids) {
    history = ids;
    search.value = "";
    return show(recommended);
  }

  async function changePerson() {
    const user_id = form.userId();
    fill(past);
    withClicks([]);
    if (!user_id) return;
    const content = await storedHistory(user_id).catch((error) =>
      h("p.note", error.message.replace(/^user_id: t/, "T")),
    );
    if (user_id === form.userId()) fill(past, content);
  }

  function onsubmit(event) {
    event.preventDefault();
    show(search.value.trim() ? matching(search.value.trim()) : recommended);
  }

  await show(recommended);
  return h(
    "div.try",
    h("aside.panel", { ariaLabel: "The request" }, form.person, past, form.options),
    h(
      "section",
      h("form.search", { role: "search", onsubmit }, search, h("button", "Search")),
      h("div.lead", h("div.heading", title, note), back),
      clicks,
      results,
    ),
  );
}

async function storedHistory(user_id) {
  const { events, personalize } = await get("users", { user_id });
  const taken = events.filter(({ event }) => event !== "impression" && event !== "not_interested");
  const latest = [...new Set(taken.map((event) => event.item_id).reverse())].slice(0, 5);
  await lookUp(latest);
  return [
    !personalize && h("p.notice", "This person has turned personalisation off."),
    h("p.note", taken.length ? `Stored events: ${number(taken.length)}. The latest:` : "No stored events."),
    h(
      "ul",
      latest.map((id) => h("li", { title: titleOf(id) }, h("bdi", titleOf(id)))),
    ),
  ];
}
