// One job: why it waits, its attempts and what ended them, where it runs, and its output.

import { path } from "../lib/api.js";
import { now, use } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { duration, moment, number, plural, sentence } from "../lib/format.js";
import { link } from "../lib/place.js";
import { toneOf } from "../lib/states.js";
import { jobButtons } from "../parts/actions.js";
import { attempts, timelineLegend } from "../parts/attempts.js";
import { logCard } from "../parts/log.js";
import {
  ago,
  badge,
  card,
  facts,
  heading,
  jobLink,
  loaded,
  meter,
  nodeLink,
  prose,
  stat,
  table,
} from "../parts/widgets.js";
import { arrayText, runTime, useJobs } from "./jobs.js";

const MEMBERS_SHOWN = 20;

export function jobPage(id) {
  const slot = use(path`console/jobs/${id}`);
  const job = slot.data;
  return [
    heading(job?.name ?? `Job ${id}`, {
      crumb: "jobs",
      beside: job && badge(job.state),
      actions: job && jobButtons(job),
    }),
    loaded(slot, details),
  ];
}

function details(job) {
  const restarts = Math.max(job.attempts.length - 1, 0);
  const waited = (job.attempts[0]?.start ?? job.ended ?? now()) - job.submitted;
  const interrupted = job.attempts.some((attempt) => attempt.detail);
  const traces = (interrupted && use("console/interruptions", { job: job.id }).data) || [];
  return [
    job.why
      ? why(job.why)
      : job.reason &&
        h("div.notice", { class: toneOf(job.state) }, h("p", prose(sentence(job.reason)))),
    job.array
      ? h("div.notice.plain", h("p", sentence(arrayText(job.array))))
      : h(
          "div.stats",
          stat("Devices", number(job.total_devices), `in ${plural(job.replicas, "replica")}`),
          stat(
            "Ran for",
            duration(runTime(job)),
            job.ended ? ["ended ", ago(job.ended)] : "so far",
          ),
          stat(
            "Waited",
            duration(waited),
            job.attempts.length ? "for its first start" : "with no start",
          ),
          stat("Restarts", number(restarts), `${job.retries_used} of ${job.retries} retries used`),
        ),
    h(
      "div.columns",
      h(
        "div.stack",
        job.array
          ? members(job)
          : [card("Attempts", { tools: timelineLegend() }, attempts(job, traces)), logCard(job)],
      ),
      h(
        "div.stack",
        card("Details", {}, about(job)),
        job.placement.length > 0 &&
          card("Replicas", { flush: true, class: "capped" }, replicas(job)),
        job.spec &&
          card(
            "Specification",
            { flush: true },
            h("pre.code", { tabindex: 0 }, JSON.stringify(job.spec, omitUnset, 2)),
          ),
      ),
    ),
  ];
}

function why({
  reason,
  never,
  nodes,
  jobs_ahead: ahead,
  estimated_start: start,
  estimate_basis: basis,
}) {
  const counts = Object.entries(nodes);
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  return h(
    "section.notice",
    { class: never ? "bad" : "warn", "aria-label": "Why it waits" },
    h("h2", "Why it waits"),
    h("p", prose(sentence(reason ?? "it is about to be placed"))),
    start !== null &&
      h(
        "p.muted",
        start > now() + 1 ? ["Expected to start ", ago(start)] : "Expected to start soon",
        `, going by ${basis}`,
        ahead > 0 && `; ${plural(ahead, "job")} ahead`,
      ),
    h(
      "ul.reasons",
      counts.map(([text, count]) =>
        h("li", meter(count, total), h("b", plural(count, "node")), text),
      ),
    ),
  );
}

function members({ id }) {
  const columns = [
    ["Job", (job) => jobLink(job.id, job.name)],
    ["State", (job) => badge(job.state)],
    ["Ran for", (job) => duration(runTime(job)), "number"],
    ["Note", (job) => h("span", { title: job.reason }, prose(job.reason)), "reason grow"],
  ];
  const tools = h("a", { href: link("jobs", null, { array: id }) }, "All members");
  const latest = useJobs({ array: id, limit: MEMBERS_SHOWN }, "members");
  return card(
    "Latest members",
    { flush: true, tools },
    loaded(latest, (jobs) => table(columns, jobs, (job) => job.id)),
  );
}

function omitUnset(_, value) {
  return value === null || (typeof value === "object" && !Object.keys(value).length)
    ? undefined
    : value;
}

function about(job) {
  const failure = job.first_failure;
  return facts([
    ["Id", job.id],
    ["User", h("a", { href: link("jobs", null, { user: job.user }) }, job.user)],
    ["Queue", h("a", { href: link("jobs", null, { queue: job.queue }) }, job.queue)],
    ["Project", job.project],
    ["Priority", job.priority],
    ["Array", job.member_of && [`index ${job.index} of `, jobLink(job.member_of, job.member_of)]],
    [
      "Failed first",
      failure && [
        `rank ${failure.rank} on `,
        nodeLink(failure.node),
        `, with code ${failure.exit_code} in attempt ${failure.attempt}`,
      ],
    ],
    ["Submitted", moment(job.submitted)],
    ["Ended", job.ended && moment(job.ended)],
  ]);
}

function replicas(job) {
  const roles = new Set(job.placement.map((replica) => replica.role));
  const columns = [
    ["Rank", (replica) => replica.rank],
    roles.size > 1 && ["Role", (replica) => replica.role],
    ["Node", (replica) => nodeLink(replica.node)],
    ["Devices", (replica) => ranges(replica.devices), "number"],
  ];
  const unlisted = job.attempts.at(-1).replicas - job.placement.length;
  return [
    table(columns.filter(Boolean), job.placement),
    unlisted > 0 && h("div.pager", `and ${number(unlisted)} more`),
  ];
}

function ranges(indexes) {
  const runs = [];
  for (const index of indexes) {
    if (runs.at(-1)?.[1] === index - 1) runs.at(-1)[1] = index;
    else runs.push([index, index]);
  }
  return (
    runs.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ") || "none"
  );
}
