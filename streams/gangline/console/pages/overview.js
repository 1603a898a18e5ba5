// The cluster at a glance.

import { useCluster } from "../lib/cluster.js";
import { use } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { duration, number, percent, plural } from "../lib/format.js";
import { link, place, refine } from "../lib/place.js";
import { DEVICE_STATES, WAITING } from "../lib/states.js";
import { theme } from "../lib/theme.js";
import { confirmOutageButton, releaseButton } from "../parts/actions.js";
import { chart, chartLegend } from "../parts/chart.js";
import "../parts/map.js";
import { useSeries } from "../parts/slider.js";
import {
  ago,
  badge,
  card,
  empty,
  heading,
  jobLink,
  loaded,
  nodeLink,
  prose,
  searchBox,
  stat,
  swatch,
} from "../parts/widgets.js";

const INTERRUPTIONS_SHOWN = 20;

export function overviewPage() {
  const series = useSeries();
  const interruptions = use("console/interruptions", {}, { every: 3000 });
  return [
    heading("Overview"),
    loaded(useCluster(), (cluster) => [
      stats(cluster, series.data),
      h(
        "div.columns.tall",
        h(
          "div.stack",
          map(cluster),
          card(
            "Allocation and goodput",
            { tools: chartLegend(), class: "growing" },
            loaded(series, chart),
          ),
        ),
        h(
          "div.stack",
          card(
            "Needs a person",
            {
              flush: true,
              tools: cluster.concern_count > 0 && badge("fault", number(cluster.concern_count)),
            },
            concerns(cluster),
          ),
          card(
            "Latest interruptions",
            { flush: true, class: "filler" },
            loaded(interruptions, feed),
          ),
        ),
      ),
    ]),
  ];
}

function stats({ devices, nodes, states, jobs }, series) {
  const sum = (letters) => [...letters].reduce((total, letter) => total + devices[letter], 0);
  const total = sum(Object.keys(DEVICE_STATES));
  const ready = states.get("ready") ?? 0;
  const restarting = jobs.restarting ?? 0;
  const over =
    series?.mean_goodput === null
      ? "no device was held"
      : series
        ? `over the last ${duration(series.end - series.start)}`
        : "";
  const goodput =
    place.at === null ? [series?.mean_goodput, over] : [goodputThen(series), "around that time"];
  return h(
    "div.stats",
    stat(
      "Devices in use",
      percent(sum("bsh") / total),
      `${number(sum("bsh"))} of ${number(total)}`,
    ),
    stat("Goodput", percent(goodput[0] ?? null), goodput[1]),
    stat(
      "Jobs running",
      number(jobs.running ?? 0),
      `${number(jobs.starting ?? 0)} starting`,
      link("jobs", null, { state: "running" }),
    ),
    stat(
      "Jobs waiting",
      number((jobs.pending ?? 0) + restarting),
      `${number(restarting)} of them to restart`,
      link("jobs", null, { state: WAITING }),
    ),
    stat(
      "Nodes ready",
      [number(ready), h("small", ` / ${number(nodes.length)}`)],
      `${plural(sum("xroc"), "device")} out of service`,
      link("nodes"),
    ),
  );
}

function goodputThen(series) {
  return series?.goodput[
    Math.floor((series.goodput.length * (place.at - series.start)) / (series.end - series.start))
  ];
}

function map(cluster) {
  const { search = "", letter = "" } = place.query;
  if (!cluster.nodes.length) {
    return card(
      "Nodes by rack",
      {},
      empty("No node has joined", prose("Start `gangline agent` on each machine."), "nodes"),
    );
  }
  const key = ([each, { label }]) =>
    (cluster.devices[each] > 0 || each === letter) &&
    h(
      "button",
      {
        "aria-pressed": each === letter,
        onclick: () => refine({ letter: each === letter ? "" : each }),
      },
      swatch(each),
      label,
      h("b", number(cluster.devices[each])),
    );
  return card(
    "Nodes by rack",
    {
      tools: searchBox("Filter by node, rack or job", search, (value) => refine({ search: value })),
    },
    h("node-map", {
      model: {
        cluster,
        search,
        letter: Object.hasOwn(DEVICE_STATES, letter) ? letter : "",
        theme: theme(),
      },
    }),
    h(
      "div.legend.keys",
      { role: "group", "aria-label": "Highlight devices" },
      Object.entries(DEVICE_STATES).reverse().map(key),
    ),
  );
}

function concerns({ concerns: all, concern_count: count }) {
  if (!count)
    return empty("Nothing needs you", "Faults that can be repaired are seen to unasked.", "check");
  const item = ({ kind, node, job, name, text }) =>
    h(
      "li",
      { key: `${kind} ${node ?? job ?? text}` },
      h(
        "div.row",
        node ? nodeLink(node) : job ? jobLink(job, name) : h("strong", "Suspected outage"),
        badge(kind, { stuck: "cannot start", "held-back": "repair held back" }[kind]),
        h(
          "span.push",
          kind === "isolated" && releaseButton(node),
          kind === "outage" && confirmOutageButton(),
        ),
      ),
      h("p", prose(text?.replace(/; run `gangline release [^`]*`/g, ""))),
    );
  const more =
    count > all.length &&
    h(
      "li",
      h(
        "a",
        { href: link("nodes", null, { state: "trouble" }) },
        `${number(count - all.length)} more`,
      ),
    );
  return h("ul.feed", { tabindex: 0, "aria-label": "Concerns" }, all.map(item), more);
}

function feed(interruptions) {
  if (!interruptions.length) return empty("No job has been interrupted", null, "check");
  const item = ({ job, name, attempt, cause, detail, time }) =>
    h(
      "li",
      { key: `${job}.${attempt}` },
      h("div.row", jobLink(job, name), badge(cause), h("span.push.muted", ago(time))),
      h("p", detail),
    );
  return h(
    "ul.feed",
    { tabindex: 0, "aria-label": "Interruptions" },
    interruptions.slice(0, INTERRUPTIONS_SHOWN).map(item),
  );
}
