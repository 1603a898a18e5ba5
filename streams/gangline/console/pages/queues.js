// Queues against their guarantees and limits.

import { use } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { memory, number, share } from "../lib/format.js";
import { link, place, refine } from "../lib/place.js";
import { WAITING } from "../lib/states.js";
import { badge, card, choice, heading, loaded, table } from "../parts/widgets.js";

const RESOURCES = [
  ["devices", "Devices"],
  ["cpu", "CPU"],
  ["memory", "Memory"],
];

export function queuesPage() {
  const resource = RESOURCES.find(([name]) => name === place.query.resource)?.[0] ?? "devices";
  const tools = choice("Resource", RESOURCES, resource, (value) => refine({ resource: value }));
  const legend = h(
    "div.legend.under",
    h("span", h("i.swatch.own"), "Within its guarantee"),
    h("span", h("i.swatch.borrowed"), "Borrowed, and may be taken back"),
    h("span", h("i.post"), "Guarantee"),
    h("span", h("i.post.limit"), "Limit"),
  );
  return [
    heading("Queues"),
    card(
      "Use against guarantees",
      { flush: true, tools },
      loaded(use("console/queues"), (queues) => [list(queues, resource), legend]),
    ),
  ];
}

function list(queues, resource) {
  const amount = (value) =>
    value === undefined ? "–" : resource === "memory" ? memory(value) : number(value);
  const most = Math.max(
    1,
    ...queues.flatMap((queue) =>
      ["used", "guarantee", "limit"].map((key) => queue[key][resource] ?? 0),
    ),
  );
  const count = (queue, key, state) =>
    queue[key]
      ? h("a", { href: link("jobs", null, { queue: queue.name, state }) }, number(queue[key]))
      : 0;
  function name(queue) {
    const parts = queue.name.split(".");
    const props = {
      href: link("jobs", null, { queue: queue.name }),
      title: queue.name,
      style: { "margin-left": `${18 * (parts.length - 1)}px` },
    };
    return h(
      "div.row",
      h("a.name", props, parts.at(-1)),
      queue.state !== "open" && badge(queue.state),
    );
  }
  const columns = [
    ["Queue", name],
    [
      "Use",
      (queue) =>
        bullet(queue.used[resource] ?? 0, queue.guarantee[resource], queue.limit[resource], most),
      "grow",
    ],
    ["Used", (queue) => amount(queue.used[resource] ?? 0), "number"],
    ["Guarantee", (queue) => amount(queue.guarantee[resource]), "number"],
    ["Limit", (queue) => amount(queue.limit[resource]), "number optional"],
    ["Weight", (queue) => number(queue.weight), "number optional"],
    ["Running", (queue) => count(queue, "running", "running"), "number"],
    ["Waiting", (queue) => count(queue, "waiting", WAITING), "number"],
  ];
  return table(columns, queues, (queue) => `${queue.pool} ${queue.name}`);
}

function bullet(used, guarantee, limit, most) {
  return h(
    "div.bullet",
    { "aria-hidden": true },
    h("i.borrowed", { style: { width: share(used, most) } }),
    h("i.own", { style: { width: share(Math.min(used, guarantee ?? 0), most) } }),
    guarantee !== undefined && h("i.post", { style: { left: share(guarantee, most) } }),
    limit !== undefined && h("i.post.limit", { style: { left: share(limit, most) } }),
  );
}
