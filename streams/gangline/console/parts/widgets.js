// The small pieces that every page is made of.

import { expire, now } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { duration, moment, sentence, share } from "../lib/format.js";
import { link, place } from "../lib/place.js";
import { DEVICE_STATES, toneOf } from "../lib/states.js";
import { icon } from "./icons.js";

export const badge = (state, text = state) => h("span.badge", { class: toneOf(state) }, text);
export const nodeLink = (name) => h("a.name", { href: link("nodes", name) }, name);
export const jobLink = (id, name) => h("a.name", { href: link("jobs", id), title: name }, name);

export function ago(time) {
  const since = now() - time;
  const text = since < -1 ? `in ${duration(-since)}` : `${duration(since)} ago`;
  return h("time", { title: moment(time) }, text);
}

export function heading(title, { crumb, beside, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div.title",
      crumb && h("a.crumb", { href: link(crumb) }, sentence(crumb)),
      h("h1", { tabindex: -1 }, title),
      beside,
    ),
    h("div.actions", actions),
  );
}

export function card(title, { tools, flush, class: kind }, ...content) {
  return h(
    "section.card",
    { "aria-label": title, class: kind },
    h("header", h("h2", title), h("div.tools", tools)),
    h("div.body", { class: flush && "flush" }, content),
  );
}

export function stat(label, value, note, href) {
  return h(
    href ? "a.stat" : "div.stat",
    { href },
    h("span.label", label),
    h("strong", value),
    h("span.note", note),
  );
}

export function empty(title, hint, symbol = "search") {
  return h("div.empty", icon(symbol), h("strong", title), hint && h("p", hint));
}

/** What `show` makes of a slot's data, or else that it is loading or why it failed. */
export function loaded({ data, error }, show) {
  if (data) return show(data);
  if (!error)
    return h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
  const missing = error.status === 404;
  const title = !missing
    ? "This could not be loaded"
    : place.at
      ? "Not there at that time"
      : "Not found";
  return h(
    "div.empty",
    { role: "alert" },
    icon(missing ? "search" : "alert"),
    h("strong", title),
    h("p", `${sentence(error.message)}.`),
    !missing && h("button", { onclick: expire }, "Try again"),
  );
}

/** A column is `[title, cell(row), class]`. */
export function table(columns, rows, keyOf = (_, index) => index) {
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row, index) => h("tr", { key: keyOf(row, index) }, cells(row))),
      ),
    ),
  );
}

export function facts(pairs) {
  const known = pairs.filter(([, value]) => (value ?? "") !== "" && value !== false);
  return h(
    "dl.facts",
    known.map(([term, value]) => h("div", { key: term }, h("dt", term), h("dd", value))),
  );
}

/** An option is `[value, label]`. */
export function choice(label, options, chosen, choose) {
  return h(
    "div.choice",
    { role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h("button", { "aria-pressed": value === chosen, onclick: () => choose(value) }, text),
    ),
  );
}

export function select(label, options, value, choose) {
  return h(
    "select",
    { "aria-label": label, value, onchange: (event) => choose(event.target.value) },
    options.map(([each, text]) => h("option", { value: each }, text)),
  );
}

export function searchBox(label, value, change) {
  const props = { type: "search", "aria-label": label, placeholder: label, maxlength: 200, value };
  return h("input", { ...props, oninput: (event) => change(event.target.value) });
}

export function pager(text, previous, next) {
  return h(
    "div.pager",
    h("span", text),
    h("button", { disabled: !previous, onclick: previous }, icon("left"), "Previous"),
    h("button", { disabled: !next, onclick: next }, "Next", icon("right")),
  );
}

export const meter = (part, whole) =>
  h("span.meter", h("i", { style: { width: share(part, whole) } }));

export function swatch(letter) {
  const { name, mark } = DEVICE_STATES[letter];
  return h(
    "i.swatch",
    { "aria-hidden": true, style: { background: `var(--device-${name})` } },
    mark,
  );
}

export function some(items, most, show) {
  const shown = items.slice(0, most).map((item, index) => [index ? ", " : "", show(item)]);
  return [shown, items.length > most && ` and ${items.length - most} more`];
}

/** The API's reasons put commands between backticks. */
export function prose(text) {
  return text?.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}
