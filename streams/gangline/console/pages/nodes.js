// Every node, as a list.

import { matcher, useCluster } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { place, refine } from "../lib/place.js";
import {
  badge,
  empty,
  heading,
  jobLink,
  loaded,
  nodeLink,
  pager,
  prose,
  searchBox,
  select,
  some,
  swatch,
  table,
} from "../parts/widgets.js";

const PAGE = 50;

export function nodesPage() {
  return [heading("Nodes"), loaded(useCluster(), list)];
}

function list(cluster) {
  const { search = "", state = "" } = place.query;
  const inState = (node) =>
    !state || (state === "trouble" ? node.state !== "ready" : node.state === state);
  const nodes = cluster.nodes.filter(inState).filter(matcher(cluster, search));
  const last = Math.max(0, Math.ceil(nodes.length / PAGE) - 1);
  const page = Math.max(0, Math.min(Math.floor(Number(place.query.page)) || 0, last));
  const counts = new Map(cluster.states);
  if (state && state !== "trouble" && !counts.has(state)) counts.set(state, 0);
  const states = [
    ["", "Any state"],
    ["trouble", "Not ready"],
    ...[...counts].sort().map(([name, count]) => [name, `${name} (${number(count)})`]),
  ];
  const columns = [
    ["Node", (node) => nodeLink(node.name)],
    ["State", (node) => badge(node.state)],
    ["Rack", (node) => node.rack, "optional tight"],
    ["Devices", cells],
    [
      "Jobs",
      (node) => some(node.jobs, 2, (job) => jobLink(job, cluster.names[job] ?? job)),
      "optional",
    ],
    ["Reason", (node) => prose(node.reason), "reason optional"],
  ];
  const turn = (to) => to >= 0 && to <= last && (() => refine({ page: to || "" }));
  return h(
    "section.card",
    h(
      "div.filters",
      searchBox("Filter by node, rack or job", search, (value) =>
        refine({ search: value, page: "" }),
      ),
      select("State", states, state, (value) => refine({ state: value, page: "" })),
    ),
    nodes.length
      ? [
          table(columns, nodes.slice(page * PAGE, (page + 1) * PAGE), (node) => node.name),
          pager(
            `${plural(nodes.length, "node")}, page ${page + 1} of ${last + 1}`,
            turn(page - 1) || null,
            turn(page + 1) || null,
          ),
        ]
      : empty(cluster.nodes.length ? "No node matches" : "No node has joined", null, "nodes"),
  );
}

function cells({ letters }) {
  const label = `${letters.split("f").length - 1} of ${letters.length} free`;
  return h(
    "span.cells",
    { role: "img", "aria-label": label, title: label },
    [...letters].map(swatch),
  );
}
