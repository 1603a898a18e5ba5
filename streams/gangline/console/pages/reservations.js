// The reservation calendar: a row for each, across a day, a week or a month.

import { now, use } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { dated, day, duration, minute, plural, share } from "../lib/format.js";
import { place, refine } from "../lib/place.js";
import { icon } from "../parts/icons.js";
import {
  badge,
  card,
  choice,
  empty,
  heading,
  jobLink,
  loaded,
  nodeLink,
  prose,
  some,
  table,
} from "../parts/widgets.js";

const VIEWS = [
  ["1", "Day"],
  ["7", "Week"],
  ["28", "4 weeks"],
];
const MOST_SHIFT_DAYS = 3650;

export function reservationsPage() {
  const days = Number(VIEWS.find(([value]) => value === place.query.days)?.[0] ?? 7);
  const shift = Math.max(
    -MOST_SHIFT_DAYS,
    Math.min(Math.trunc(place.query.shift) || 0, MOST_SHIFT_DAYS),
  );
  const edges =
    days === 1
      ? range(9).map((n) => localTime(shift, 3 * n))
      : range(8).map((n) => localTime(shift + (n * days) / 7));
  const slot = use("console/reservations", { from: edges[0], until: edges.at(-1) });
  const move = (by, symbol, label) =>
    h(
      "button",
      { "aria-label": label, onclick: () => refine({ shift: shift + by || "" }) },
      icon(symbol),
    );
  const tools = [
    choice("Length", VIEWS, String(days), (value) => refine({ days: value })),
    move(-days, "left", "Earlier"),
    h("button", { onclick: () => refine({ shift: "" }) }, "Today"),
    move(days, "right", "Later"),
  ];
  const title = days === 1 ? day(edges[0]) : `${day(edges[0])} to ${day(edges.at(-1) - 1)}`;
  return [
    heading("Reservations"),
    card(
      title,
      { flush: true, tools },
      loaded(slot, (all) => calendar(all, edges, days === 1 ? minute : day)),
    ),
    slot.data?.length > 0 && card("Details", { flush: true }, list(slot.data)),
  ];
}

const range = (count) => [...Array(count).keys()];

// By the calendar and not by seconds, since some days are an hour longer than others.
function localTime(days, hours = 0) {
  const today = new Date(1000 * now());
  return new Date(today.getFullYear(), today.getMonth(), today.getDate() + days, hours) / 1000;
}

function calendar(reservations, edges, label) {
  const [start, end] = [edges[0], edges.at(-1)];
  const left = (time) => ({ left: share(time - start, end - start) });
  const inView = (slot) => slot.end > start && slot.start < end;
  const rules = [
    edges.slice(0, -1).map((edge) => h("i.rule", { style: left(edge) })),
    now() > start && now() < end && h("i.rule.today", { style: left(now()) }),
  ];
  function row(each) {
    const block = (slot) => {
      const what = each.maintenance.length
        ? plural(each.maintenance.length, "node")
        : plural(slot.devices, "device");
      const width = share(Math.min(slot.end, end) - Math.max(slot.start, start), end - start);
      const title = `${what}, ${dated(slot.start)} to ${dated(slot.end)}`;
      const kind =
        each.state !== "accepted" ? "dropped" : each.maintenance.length > 0 && "maintenance";
      return h(
        "span.block",
        {
          class: kind,
          title,
          role: "img",
          "aria-label": title,
          style: { ...left(slot.start), width },
        },
        h("span", what),
      );
    };
    return [
      h(
        "div.who",
        h("strong.name", each.name),
        h("span.muted.name", `${each.user} · ${each.queue}`),
      ),
      h("div.days", rules, each.slots.filter(inView).map(block)),
    ];
  }
  const shown = reservations.filter((each) => each.slots.some(inView));
  return [
    h(
      "div.scroll",
      h(
        "div.calendar",
        h("div"),
        h(
          "div.days.head",
          edges.slice(0, -1).map((edge) => h("span", { style: left(edge) }, label(edge))),
        ),
        shown.map(row),
      ),
    ),
    !shown.length &&
      empty(
        "Nothing is reserved then",
        prose("`gangline reservation add` keeps devices for a time to come."),
        "reservations",
      ),
  ];
}

function list(reservations) {
  const columns = [
    ["Name", (each) => h("strong.name", each.name)],
    ["State", (each) => badge(each.state === "accepted" ? each.phase : each.state)],
    [
      "Holds",
      (each) =>
        each.maintenance.length
          ? some(each.maintenance, 2, nodeLink)
          : plural(each.total_devices, "device"),
      "tight",
    ],
    ["From", (each) => dated(each.start), "tight"],
    [
      "For",
      (each) => [
        duration(each.end - each.start),
        each.period_s && `, every ${duration(each.period_s)}`,
      ],
      "tight",
    ],
    ["Jobs", (each) => some(each.jobs, 3, (job) => jobLink(job, job)), "optional"],
    ["Note", (each) => prose(each.reason ?? each.note), "reason optional"],
  ];
  return table(columns, reservations, (each) => each.id);
}
