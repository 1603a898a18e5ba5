// Where the user is. The page, its filters and the time shown are all in the address, to be shared.

import { withQuery } from "./api.js";
import { redraw } from "./dom.js";

const ADDRESS_DELAY_MS = 250;

export const place = { page: "", item: null, query: {}, at: null };
let writing;

export function readAddress() {
  clearTimeout(writing);
  const [address, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, item] = address.split("/");
  const { at, ...query } = Object.fromEntries(new URLSearchParams(search));
  Object.assign(place, { page, item: item ? decode(item) : null, query });
  place.at = Number(at) > 0 && Number(at) < 2 ** 40 ? Number(at) : null;
  redraw();
}

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** A link stays at the time being shown, unless its query names another. */
export function link(page, item = null, query = {}) {
  const address = item === null ? `#/${page}` : `#/${page}/${encodeURIComponent(item)}`;
  return withQuery(address, { at: place.at, ...query });
}

export function go(href) {
  location.hash = href;
}

export function refine(query) {
  Object.assign(place.query, query);
  changed();
}

/** Null returns to the present. */
export function travel(at) {
  place.at = at === null ? null : Math.round(at * 1000) / 1000;
  changed();
}

// Browsers refuse a page that rewrites its address at the rate of a dragged slider.
function changed() {
  clearTimeout(writing);
  const write = () => history.replaceState(null, "", link(place.page, place.item, place.query));
  writing = setTimeout(write, ADDRESS_DELAY_MS);
  redraw();
}
