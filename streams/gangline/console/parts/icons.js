import { h } from "../lib/dom.js";

const PATHS = {
  overview: "M3 3h6v6H3zM11 3h6v6h-6zM3 11h6v6H3zM11 11h6v6h-6z",
  jobs: "M3 5h8M6 10h11M4 15h9",
  nodes: "M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.5M6 13.5h.5",
  queues: "M4 17V9M10 17V3M16 17v-5",
  reservations: "M3 5h14v12H3zM3 9h14M7 3v3M13 3v3",
  search: "M9 15A6 6 0 1 0 9 3a6 6 0 0 0 0 12zM13.5 13.5 17 17",
  plus: "M10 4v12M4 10h12",
  check: "M4 10.5 8 14.5 16 5.5",
  alert: "M10 3 18 17H2zM10 8.5v3.5M10 14.5v.1",
  clock: "M10 17a7 7 0 1 0 0-14 7 7 0 0 0 0 14zM10 6v4l3 2",
  theme: "M16.5 11.5A7 7 0 1 1 8.5 3.5a5.7 5.7 0 0 0 8 8z",
  keys: "M2 5h16v10H2zM5 8h.1M8.3 8h.1M11.7 8h.1M15 8h.1M6.5 12h7",
  out: "M8 3H4v14h4M13 6l4 4-4 4M17 10H8",
  left: "M12 5l-5 5 5 5",
  right: "M8 5l5 5-5 5",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 20 20", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
}
