// The form that describes a request: who asks, and with which options.

import { get } from "./api.js";
import { button, field, fill, h, number } from "./dom.js";
import { factsOf } from "./items.js";

/** `onPerson` and `onOptions` are called after a change. */
export function controls(status, onPerson, onOptions) {
  const choice = (options) =>
    h(
      "select",
      options.map(([value, label]) => h("option", { value }, label)),
    );
  const user = h("input", { placeholder: "A new visitor", maxLength: 256, autocomplete: "off", onchange: onPerson });
  const scenario = choice([["", "None"], ...status.scenarios.map((name) => [name, name])]);
  const repeats = choice([
    ["", `As learned: ${status.repeats ? "may" : "do not"} come back`],
    ["true", "May come back"],
    ["false", "Do not come back"],
  ]);
  const filter = h("input.code", { placeholder: '{"attribute": "value"}', spellcheck: false, autocomplete: "off" });
  const level = h("output", "0.0");
  const diversity = h("input", { type: "range", min: 0, max: 1, step: 0.1, value: 0, ariaLabel: "Diversity" });
  diversity.oninput = () => fill(level, number(diversity.valueAsNumber, 1));
  const examples = h("div.chips");
  const hint = h("p.note", { role: "status" });
  let sample = [];

  function become(id) {
    user.value = id;
    fill(hint);
    onPerson();
  }

  async function anyUser() {
    try {
      if (!sample.length) sample = (await get("users/sample")).user_ids;
      if (sample.length) become(sample.pop());
      else fill(hint, "No user has been archived yet. Type an id.");
    } catch (error) {
      fill(hint, error.message);
    }
  }

  function toggle(text) {
    filter.value = filter.value === text ? "" : text;
    onOptions();
  }

  /** Offers filters that the first item with attributes would pass. */
  function suggest(items) {
    if (examples.children.length) return;
    const facts = items.map(factsOf).find((found) => found.length) ?? [];
    const chips = facts.slice(0, 3).map(([name, value]) => {
      const [sign, condition] = typeof value === "number" ? [" ≤", { lte: value }] : [":", value];
      return button(`${name}${sign} ${value}`, () => toggle(JSON.stringify({ [name]: condition })));
    });
    fill(examples, chips);
  }

  function writtenFilter() {
    try {
      return filter.value.trim() ? JSON.parse(filter.value) : undefined;
    } catch {
      throw new Error('A filter is JSON, such as {"brand": "acme", "price": {"lte": 20}}.');
    }
  }

  /** The fields of the request. One that is undefined is not sent, and so takes the scenario's default. */
  const fields = () => ({
    user_id: user.value || undefined,
    k: scenario.value ? undefined : 12,
    scenario: scenario.value || undefined,
    filter: writtenFilter(),
    diversity: diversity.valueAsNumber || undefined,
    repeats: repeats.value ? repeats.value === "true" : undefined,
  });

  const person = [
    field("User id", user),
    h(
      "div.pair",
      button("Random user", anyUser),
      button("New visitor", () => become("")),
    ),
    hint,
  ];
  const options = h(
    "details",
    { open: matchMedia("(min-width: 52rem)").matches, onchange: onOptions },
    h("summary", "Options"),
    field("Filter", filter),
    examples,
    status.scenarios.length > 0 && field("Scenario", scenario),
    field(["Diversity", level], diversity),
    field("Items already had", repeats),
  );
  return { person, options, fields, suggest, userId: () => user.value };
}
