// Allocation and goodput over time. A click shows the cluster as it was then.

import { h, redraw } from "../lib/dom.js";
import { percent, plural, share, tick } from "../lib/format.js";
import { place, travel } from "../lib/place.js";
import { empty } from "./widgets.js";

const LINES = [
  ["allocation", "Allocation"],
  ["goodput", "Goodput"],
];
let pointed = null;

export const chartLegend = () =>
  h(
    "div.legend",
    LINES.map(([name, label]) => h("span", h("i.stroke", { class: name }), label)),
  );

export function chart(series) {
  if (series.mean_allocation === null)
    return empty("There were no devices in this time", null, "queues");
  const { start, end, allocation, interruptions } = series;
  const [count, length] = [allocation.length, end - start];
  const timeOf = (index) => start + (length * (index + 0.5)) / count;
  function indexAt({ clientX, currentTarget }) {
    const box = currentTarget.getBoundingClientRect();
    return Math.max(0, Math.min(count - 1, Math.floor((count * (clientX - box.left)) / box.width)));
  }
  function point(index) {
    pointed = index;
    redraw();
  }
  const summary = `Mean allocation ${percent(series.mean_allocation)}, mean goodput ${percent(series.mean_goodput)}`;
  return h(
    "figure.chart",
    { role: "img", "aria-label": summary },
    h(
      "div.scale",
      ["100%", "50%", "0%"].map((text) => h("span", text)),
    ),
    h(
      "div.plot",
      {
        onpointermove: (event) => point(indexAt(event)),
        onpointerleave: () => point(null),
        onclick: (event) => travel(timeOf(indexAt(event))),
      },
      h(
        "svg",
        { viewBox: `0 0 ${count - 1} 100`, preserveAspectRatio: "none" },
        h("path.grid", { d: [0, 25, 50, 75, 100].map((y) => `M0 ${y}H${count - 1}`).join("") }),
        h("path.area", {
          d: `M0 100${allocation.map((value, x) => `L${x} ${100 - 100 * value}`).join("")}V100z`,
        }),
        LINES.map(([name]) => h("path.line", { class: name, d: line(series[name]) })),
      ),
      place.at !== null &&
        h("i.cursor.shown", { style: { left: share(place.at - start, length) } }),
      pointed !== null && [
        h("i.cursor", { style: { left: share(pointed, count - 1) } }),
        h(
          "div.tip",
          {
            style:
              pointed < count / 2
                ? { left: share(pointed + 2, count) }
                : { right: share(count - pointed + 2, count) },
          },
          h("strong", tick(timeOf(pointed), length)),
          LINES.map(([name, label]) => h("div", `${label} ${percent(series[name][pointed])}`)),
          interruptions[pointed] > 0 && h("div", plural(interruptions[pointed], "interruption")),
        ),
      ],
    ),
    axis(start, end),
  );
}

export function axis(start, end) {
  return h(
    "div.axis",
    [0, 1, 2, 3, 4].map((n) => h("span", tick(start + ((end - start) * n) / 4, end - start))),
  );
}

// Where nothing was held there is no goodput, and the line has a gap.
function line(values) {
  const step = (value, x) =>
    `${(values[x - 1] ?? null) === null ? "M" : "L"}${x} ${100 - 100 * value}`;
  return values.map((value, x) => (value === null ? "" : step(value, x))).join("");
}
