// Jobs, newest first, with search and filters.

import { maySubmit, session } from "../lib/api.js";
import { now, use } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { duration, number, plural } from "../lib/format.js";
import { link, place, refine } from "../lib/place.js";
import { ENDED, WAITING } from "../lib/states.js";
import {
  ago,
  badge,
  choice,
  empty,
  heading,
  jobLink,
  loaded,
  pager,
  prose,
  searchBox,
  select,
  table,
} from "../parts/widgets.js";

const PAGE = 50;
const STATES = [
  ["", "All"],
  ["active", "Active"],
  ["running", "Running"],
  [WAITING, "Waiting"],
  ["succeeded", "Succeeded"],
  ["failed,rejected", "Failed"],
  ["cancelled", "Cancelled"],
];

// The queries of the pages that have been turned to, and the filters that they belong to.
let [turned, turnedFor] = [[], ""];

export function useJobs(query, name) {
  return use(place.at === null ? "jobs" : "console/jobs", query, { name });
}

export function jobsPage() {
  const { search = "", state = "", queue = "", user = "", array = "" } = place.query;
  const filters = { search: search.trim(), state, queue, user: user.trim(), array };
  const identity = JSON.stringify([filters, place.at]);
  if (identity !== turnedFor) [turned, turnedFor] = [[], identity];
  const slot = useJobs({ ...filters, limit: PAGE, ...turned.at(-1) }, "jobs");
  const queues = use("console/queues", {}, { every: 30000 }).data?.map((each) => each.name) ?? [];
  const queueOptions = [...new Set([...queues, queue])].filter(Boolean).map((name) => [name, name]);
  const me = session.caller.user;
  return [
    heading(array ? `Members of array ${array}` : "Jobs", { crumb: array && "jobs" }),
    h(
      "section.card",
      h(
        "div.filters",
        searchBox("Search by name", search, (value) => refine({ search: value })),
        choice("State", STATES, state, (value) => refine({ state: value })),
        select("Queue", [["", "Any queue"], ...queueOptions], queue, (value) =>
          refine({ queue: value }),
        ),
        h(
          "span.short",
          searchBox("User", user, (value) => refine({ user: value })),
        ),
        h(
          "button",
          { "aria-pressed": user === me, onclick: () => refine({ user: user === me ? "" : me }) },
          "Mine",
        ),
      ),
      loaded(slot, (jobs) =>
        jobs.length || turned.length || slot.next
          ? list(jobs, slot)
          : nothing(Object.values(filters).some(Boolean)),
      ),
    ),
  ];
}

function nothing(filtered) {
  if (filtered) return empty("No job matches", h("a", { href: link("jobs") }, "Clear the filters"));
  return empty(
    "No jobs yet",
    maySubmit() && prose("Use Submit job above, or `gangline submit FILE`."),
    "jobs",
  );
}

function list(jobs, slot) {
  const columns = [
    ["Job", (job) => h("div.row", jobLink(job.id, job.name), h("span.muted", job.id))],
    ["State", (job) => badge(job.state)],
    ["User", (job) => job.user, "optional tight"],
    ["Queue", (job) => job.queue, "optional tight"],
    ["Devices", (job) => number(job.total_devices), "number"],
    [
      "Restarts",
      (job) => (job.attempts.length > 1 ? job.attempts.length - 1 : h("span.muted", "–")),
      "number optional",
    ],
    [
      "Ran for",
      (job) => (job.attempts.length ? duration(runTime(job)) : h("span.muted", "–")),
      "number optional",
    ],
    ["Submitted", (job) => ago(job.submitted), "number"],
    [
      "Note",
      (job) =>
        h("span", { title: job.reason }, job.array ? arrayText(job.array) : prose(job.reason)),
      "reason optional",
    ],
  ];
  const turn = (change) => () => {
    change();
    refine({});
  };
  const settled = slot.loaded === slot.wanted;
  // The present is paged by the API's own link. The past stands still, so a count will do.
  const following =
    place.at === null
      ? slot.next && Object.fromEntries(new URLSearchParams(slot.next))
      : jobs.length === PAGE && { skip: PAGE * (turned.length + 1) };
  const next = following ? turn(() => settled && turned.push(following)) : null;
  return [
    table(columns, jobs, (job) => job.id),
    pager(
      `${plural(jobs.length, "job")} on page ${turned.length + 1}`,
      turned.length ? turn(() => turned.pop()) : null,
      next,
    ),
  ];
}

export function runTime(job) {
  const end = ENDED.includes(job.state) ? job.ended : now();
  return job.attempts.reduce((sum, attempt) => sum + (attempt.end ?? end) - attempt.start, 0);
}

export function arrayText({ size, ...counts }) {
  const parts = Object.entries(counts).filter(([, count]) => count);
  return `array of ${number(size)}: ${parts.map(([state, count]) => `${number(count)} ${state}`).join(", ")}`;
}
