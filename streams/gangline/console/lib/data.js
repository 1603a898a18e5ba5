// What is on the screen, kept fresh. One held request learns of any change in the cluster; only
// then is anything fetched again, and only what the last paint used.

import { call, json, session, withQuery } from "./api.js";
import { redraw } from "./dom.js";
import { place } from "./place.js";

const RETRY_MS = 2000;
const LEAST_GAP_MS = 300;

export const live = { version: null, connected: true, cluster: "", skew: 0 };
const slots = new Map();

export const present = () => Date.now() / 1000 + live.skew;
export const now = () => place.at ?? present();
export const isLoading = () => [...slots.values()].some((slot) => slot.loaded !== slot.wanted);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Returns `{ data, error, next }` as known so far. A slot has one request under way at most, and
 * keeps what it shows until the next answer, so dragging the slider skips times but never queues them.
 * It is fetched at most `every` so many milliseconds, and at least each `maxAge`.
 */
export function use(address, query = {}, { name = address, every = 1000, maxAge = Infinity } = {}) {
  if (!slots.has(name)) slots.set(name, { data: null, error: null, fetched: 0, took: 0 });
  const slot = slots.get(name);
  const full = { at: place.at, ...query };
  Object.assign(slot, { used: true, wanted: withQuery(address, full) });
  const age = Date.now() - slot.fetched;
  const outdated = full.at === null && (slot.version !== live.version || age > maxAge);
  const failed = slot.error && (slot.error.status === 0 || slot.error.status >= 429);
  if (slot.loaded !== slot.wanted || slot.expired) {
    load(slot);
  } else if (failed || outdated) {
    // A slow answer is asked for less often, so that watching never keeps the API busy.
    const wait = Math.max(failed ? RETRY_MS : every, 4 * slot.took) - age;
    if (wait <= 0) load(slot);
    else slot.timer ??= setTimeout(() => wake(slot), wait);
  }
  return slot;
}

function wake(slot) {
  slot.timer = null;
  redraw();
}

async function load(slot) {
  if (slot.busy) return;
  const [address, began] = [slot.wanted, Date.now()];
  Object.assign(slot, { busy: true, expired: false, version: live.version });
  try {
    const response = await call("GET", address);
    const next = /<[^>?]*\?([^>]*)>;\s*rel="next"/.exec(response.headers.get("Link") ?? "");
    Object.assign(slot, { data: await response.json(), error: null, next: next?.[1] ?? null });
  } catch (error) {
    slot.error = error;
    if (slot.loaded !== address || (error.status >= 400 && error.status < 429)) slot.data = null;
  }
  Object.assign(slot, { busy: false, loaded: address, fetched: Date.now() });
  slot.took = Math.min(Date.now() - began, 2500);
  redraw();
}

/** After a paint: lets go of what it did not use. */
export function sweep() {
  for (const [name, slot] of slots) {
    if (!slot.used) slots.delete(name);
    slot.used = false;
  }
}

/** After an action, so that its result shows at once. */
export function expire() {
  for (const slot of slots.values()) slot.expired = true;
  redraw();
}

export async function watch() {
  for (;;) {
    if (session.caller && !document.hidden) {
      try {
        const after = live.connected ? live.version : null;
        const news = await json("GET", withQuery("console/changes", { after }));
        Object.assign(live, { connected: true, version: news.version, cluster: news.cluster });
        live.skew = news.now - Date.now() / 1000;
      } catch {
        live.connected = false;
      }
      redraw();
    }
    await sleep(live.connected ? LEAST_GAP_MS : RETRY_MS);
  }
}
