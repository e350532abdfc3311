// Calls to the service. Addresses are relative, so the console also works under a proxy's path.

export class KeyNeeded extends Error {}

// The key lasts as long as the tab.
export const keepKey = (key) => sessionStorage.setItem("shortlist-key", key);

async function send(path, options = {}) {
  const key = sessionStorage.getItem("shortlist-key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const answer = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(60_000) }).catch(() => {
    throw new Error("The service does not answer. Check that “shortlist serve” is running.");
  });
  if (answer.ok) return answer;
  const { detail = `The service answered with status ${answer.status}.` } = await answer.json().catch(() => ({}));
  if (answer.status === 401) throw new KeyNeeded(key ? "That key is wrong." : "");
  throw answer.status === 403 ? new KeyNeeded(detail) : new Error(detail);
}

export const get = async (call, query) => (await send(`v1/${call}?${new URLSearchParams(query)}`)).json();

export const post = async (call, body) =>
  (await send(`v1/${call}`, { method: "POST", body: JSON.stringify(body) })).json();

export const wasRefused = (version) => version.refusals.length > 0 && !version.forced && !version.serving;

/** Each sample of the Prometheus page, as its labels with `name` and `value`. */
export async function metrics() {
  const text = await (await send("metrics")).text();
  return [...text.matchAll(/^shortlist_(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => ({
    ...Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map((pair) => pair.slice(1))),
    name,
    value: Number(value),
  }));
}
