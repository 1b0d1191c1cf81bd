// The token comes once, in the link, and is then kept where only this origin can read it.
const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", `/${location.hash}`);
}

/** A path in which each placeholder stays one step. */
export function at(fixed, ...steps) {
  return String.raw({ raw: fixed }, ...steps.map(encodeURIComponent));
}

export async function request(method, path, { query = {}, body } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined && value !== ""));
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(`/api/${path}?${search}`, { method, headers, body }).catch(() => {
    throw new Error("The server does not answer, or it has refused a file that is too large.");
  });
  if (response.ok) return response;
  const { error, line } = await response.json().catch(() => ({ error: response.statusText }));
  const words = response.status === 401 ? "Open the link that `rowgate serve` printed. It holds the token." : error;
  throw Object.assign(new Error(words), { status: response.status, line });
}

// A sum may have more digits than a float keeps, and two sides that differ must not look the same.
const exact = (_, value, { source } = {}) =>
  typeof value === "number" && source?.replace(/\D/g, "").length > 15 && JSON.rawJSON ? JSON.rawJSON(source) : value;

export const send = async (method, path, options) => JSON.parse(await (await request(method, path, options)).text(), exact);
export const get = (path, query) => send("GET", path, { query });
export const number = (value) => Number(value?.rawJSON ?? value);

export const orNothing = (error) => {
  if (error.status !== 404) throw error;
};
