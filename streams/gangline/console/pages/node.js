// One node: its devices and rings, jobs, faults, repairs and risk.

import { path } from "../lib/api.js";
import { use } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { memory, moment, number, plural } from "../lib/format.js";
import { link } from "../lib/place.js";
import { DEVICE_STATES, toneOf } from "../lib/states.js";
import { releaseButton, serviceButtons } from "../parts/actions.js";
import {
  ago,
  badge,
  card,
  empty,
  facts,
  heading,
  jobLink,
  loaded,
  prose,
  some,
  stat,
  swatch,
  table,
} from "../parts/widgets.js";

export function nodePage(name) {
  const slot = use(path`console/nodes/${name}`);
  const node = slot.data;
  const troubled = node && (node.isolated || node.faults.some((fault) => fault.active));
  return [
    heading(name, {
      crumb: "nodes",
      beside: node && badge(node.state),
      actions: node && [
        troubled && releaseButton(name, null, node.isolated ? "primary" : ""),
        serviceButtons(node),
      ],
    }),
    loaded(slot, details),
  ];
}

function details(node) {
  const notes = [...new Set([node.reason, node.repair])].filter(
    (note) => note && (note === node.reason || !node.reason?.includes(note)),
  );
  return [
    notes.length > 0 &&
      h(
        "div.notice",
        { class: toneOf(node.state) },
        notes.map((note) => h("p", prose(note))),
      ),
    h(
      "div.stats",
      stat(
        "Free devices",
        [number(node.free_devices), h("small", ` / ${node.devices}`)],
        "for a new job",
      ),
      stat("Free CPU", number(node.free_cpu), `of ${plural(node.cpu, "core")}`),
      stat("Free memory", memory(node.free_memory_mib), `of ${memory(node.memory_mib)}`),
      stat("Risk", number(node.risk), "1 for each fault; halves in a day"),
    ),
    h(
      "div.columns",
      h(
        "div.stack",
        card(
          "Devices",
          { tools: node.product && h("span.muted", `${node.product}, rings of ${node.ring}`) },
          devices(node),
        ),
        card("Faults", { flush: true }, faults(node)),
        card("Jobs", { flush: true }, jobs(node)),
      ),
      h(
        "div.stack",
        card("Details", {}, about(node)),
        card("Repairs and history", { flush: true }, history(node)),
      ),
    ),
  ];
}

function devices(node) {
  if (!node.cards.length) return empty("It has no devices", null, "nodes");
  const names = new Map(node.jobs.map((job) => [job.id, job.name]));
  function tile({ index, model, letter, jobs: users }) {
    const codes = node.faults
      .filter((fault) => fault.active && fault.device === index)
      .map((fault) => fault.code);
    return h(
      "li.device",
      { style: { "--colour": `var(--device-${DEVICE_STATES[letter].name})` } },
      h("div.row", h("strong", index), h("span.muted.name", model), h("span.push", swatch(letter))),
      h("div", codes.length ? codes.join(", ") : DEVICE_STATES[letter].label),
      h(
        "div.name",
        some(users, 2, (job) => jobLink(job, names.get(job))),
      ),
    );
  }
  const rings = Map.groupBy(node.cards, (each) =>
    node.ring ? Math.floor(each.index / node.ring) : null,
  );
  return [...rings].map(([ring, cards]) =>
    h("div.ring-group", ring !== null && h("h3", `Ring ${ring}`), h("ul.devices", cards.map(tile))),
  );
}

function faults(node) {
  if (!node.faults.length) return empty("No fault has been seen here", null, "check");
  const status = (fault) =>
    fault.blocks
      ? badge("fault", "blocks work")
      : fault.active
        ? badge("degraded", "active")
        : badge("over");
  const columns = [
    ["Code", (fault) => [h("code", fault.code), h("div.muted", fault.message)]],
    ["Device", (fault) => fault.device ?? "whole node"],
    ["Status", status],
    ["Level", (fault) => fault.level, "optional"],
    ["Times", (fault) => number(fault.count), "number"],
    ["Last seen", (fault) => ago(fault.last_at), "tight"],
    [
      h("span.unseen", "Actions"),
      (fault) => fault.active && fault.device !== null && releaseButton(node.name, fault.device),
      "number",
    ],
  ];
  return table(
    columns,
    node.faults.toSorted((a, b) => b.last_at - a.last_at),
    (fault) => `${fault.device}/${fault.code}`,
  );
}

function jobs(node) {
  if (!node.jobs.length) return empty("No job runs here", null, "jobs");
  const columns = [
    ["Job", (job) => jobLink(job.id, job.name)],
    ["State", (job) => badge(job.state)],
    ["User", (job) => job.user],
    ["Queue", (job) => job.queue, "optional"],
    [
      "Devices here",
      (job) => node.cards.filter((each) => each.jobs.includes(job.id)).length,
      "number",
    ],
  ];
  return table(columns, node.jobs, (job) => job.id);
}

function about(node) {
  const labels = Object.entries(node.labels).map(([key, value]) =>
    h("code.label", `${key}=${value}`),
  );
  const resources = Object.entries(node.resources).map(([key, all]) =>
    h("div", `${key}: ${number(node.free_resources[key] ?? 0)} of ${number(all)} free`),
  );
  return facts([
    ["Address", node.address],
    ["Pool", node.pool],
    ["Service", node.service],
    ["Resources", resources.length > 0 && resources],
    ["Labels", labels.length > 0 && labels],
  ]);
}

function history(node) {
  // The history has a line for each repair as it ends, but it does not reach back as far.
  const noted = new Set(node.history.map(({ time }) => time));
  const older = node.repairs
    .filter(({ time }) => !noted.has(time))
    .map(({ time, reboot, devices: which, error }) => ({
      time,
      text: `${reboot ? "a reboot" : `a reset of device ${which.join(", ")}`}${error ? ` failed: ${error}` : ""}`,
    }));
  const marks = new Map(
    node.repairs.map(({ time, error }) => [
      time,
      error ? badge("failed", "repair failed") : badge("ready", "repaired"),
    ]),
  );
  const entries = [...older, ...node.history].sort((a, b) => a.time - b.time).reverse();
  if (!entries.length) return empty("No repair or incident so far", null, "check");
  const item = ({ time, text }) =>
    h(
      "li",
      h(
        "div.row",
        h(
          "a",
          { href: link("nodes", node.name, { at: time }), title: "Show it as it was then" },
          moment(time),
        ),
        marks.get(time),
      ),
      h("p", text),
    );
  return h("ul.feed", { tabindex: 0, "aria-label": "History" }, entries.map(item));
}
