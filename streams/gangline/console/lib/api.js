// Calls to the API, and the sign-in that they carry.
// The token lives only as long as its tabs do; a new tab asks the open ones for it.

import { redraw } from "./dom.js";

const KEY = "gangline.token";
const SIBLING_PATIENCE_MS = 200;
const tabs = new BroadcastChannel("gangline");

export const session = { caller: null, checking: true, problem: null };

class Problem extends Error {
  constructor(status, problems) {
    super(problems.join("\n"));
    Object.assign(this, { status, problems });
  }
}

/** A path with each value made safe as one of its parts. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function withQuery(address, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export async function call(method, address, { body, type = "application/json", key } = {}) {
  const token = sessionStorage.getItem(KEY);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body !== undefined) headers["Content-Type"] = type;
  if (key) headers["Idempotency-Key"] = key;
  let response;
  try {
    response = await fetch(`v1/${address}`, {
      method,
      headers,
      body: typeof body === "object" ? JSON.stringify(body) : body,
      credentials: "omit",
      cache: "no-store",
    });
  } catch {
    throw new Problem(0, ["the API cannot be reached"]);
  }
  if (response.ok) return response;
  if (response.status === 401 && session.caller) expire();
  const refusal = await response.json().catch(() => ({}));
  throw new Problem(response.status, refusal.problems ?? [`the API answered ${response.status}`]);
}

export async function json(method, address, options) {
  return (await call(method, address, options)).json();
}

export const isAdmin = () => session.caller?.role === "admin";
export const maySubmit = () => ["user", "admin"].includes(session.caller?.role);

/** With a code from a link, a pasted token, or else whatever this browser's tabs already have. */
export async function signIn({ code, token } = {}) {
  try {
    if (code) {
      const { token, id } = await json("POST", "sessions", { body: { code } });
      keep({ token, own: id });
    } else if (token) {
      if (!/^[!-~]+$/.test(token)) throw new Problem(401, ["a token is one word of plain ASCII"]);
      keep({ token });
    } else if (!sessionStorage.getItem(KEY)) {
      tabs.postMessage({ wanted: true });
      await new Promise((resolve) => setTimeout(resolve, SIBLING_PATIENCE_MS));
    }
    if (sessionStorage.getItem(KEY)) session.caller = await json("GET", "whoami");
    session.problem = null;
  } catch (error) {
    // A link that is opened twice must not sign out someone who is signed in.
    if (code) await signIn();
    else if (error.status === 401) sessionStorage.removeItem(KEY);
    session.problem = session.caller ? null : `Could not sign in: ${error.message}.`;
  }
  session.checking = false;
  redraw();
}

/** Revokes a token that the console got for itself. One that was pasted has other uses. */
export async function signOut() {
  const own = sessionStorage.getItem(`${KEY}.own`);
  if (own) await call("DELETE", path`tokens/${own}`).catch(() => {});
  tabs.postMessage({ ended: sessionStorage.getItem(KEY) });
  leave();
}

// Loading the page again leaves nothing of this user in its memory.
function leave() {
  sessionStorage.clear();
  location.reload();
}

function keep({ token, own }) {
  sessionStorage.setItem(KEY, token);
  sessionStorage.setItem(`${KEY}.own`, own ?? "");
}

function expire() {
  sessionStorage.clear();
  Object.assign(session, { caller: null, problem: "Your sign-in has ended. Sign in again." });
  redraw();
}

tabs.onmessage = ({ data }) => {
  const token = sessionStorage.getItem(KEY);
  if (data.wanted && session.caller)
    tabs.postMessage({ token, own: sessionStorage.getItem(`${KEY}.own`) });
  else if (data.token && !token && session.checking) keep(data);
  else if (data.ended && data.ended === token) leave();
};
