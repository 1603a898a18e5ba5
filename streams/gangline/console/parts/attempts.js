// A job's attempts on a timeline, and each interruption traced from its cause to the recovery.

import { now } from "../lib/data.js";
import { h } from "../lib/dom.js";
import { briefly, duration, moment, plural, sentence, share } from "../lib/format.js";
import { link } from "../lib/place.js";
import { toneOf } from "../lib/states.js";
import { axis } from "./chart.js";
import { badge, nodeLink, some } from "./widgets.js";

const SHOWN = 20;
const PHASES = [
  ["waiting", "Waiting"],
  ["changing", "Starting or stopping"],
  ["running", "Running"],
];

export const timelineLegend = () =>
  h(
    "div.legend",
    PHASES.map(([name, label]) => h("span", h("i.swatch", { class: name }), label)),
  );

export function attempts(job, traces) {
  const all = job.attempts.map((attempt, number) => ({
    ...attempt,
    number,
    queued: job.attempts[number - 1]?.end ?? job.submitted,
    trace: traces.find((each) => each.attempt === number),
    next: job.attempts[number + 1],
  }));
  const shown = all.slice(-SHOWN);
  const [start, end] = [shown[0]?.queued ?? job.submitted, job.ended ?? now()];
  const bar = (phase, from, to) =>
    to > from &&
    h("i.bar", {
      class: phase,
      title: `${phase} for ${briefly(to - from)}`,
      style: { left: share(from - start, end - start), width: share(to - from, end - start) },
    });
  function lane(attempt) {
    const over = attempt.end ?? end;
    const stopped = Math.min(attempt.trace?.time ?? over, over);
    const mark = {
      class: toneOf(attempt.cause),
      title: attempt.cause,
      style: { left: share(stopped - start, end - start) },
    };
    return [
      h("span.muted", `#${attempt.number}`),
      h(
        "div.lane",
        bar("waiting", attempt.queued, attempt.start),
        bar("changing", attempt.start, over),
        bar("running", attempt.running_at ?? over, stopped),
        attempt.cause && h("i.end", mark),
      ),
    ];
  }
  const last = all.at(-1);
  const waitsSince = last ? job.ended === null && last.end : job.submitted;
  return [
    h(
      "div.timeline",
      {
        role: "img",
        "aria-label": `${plural(all.length, "attempt")} over ${duration(end - start)}`,
      },
      shown.map(lane),
      waitsSince
        ? [h("span.muted", `#${all.length}`), h("div.lane", bar("waiting", waitsSince, end))]
        : null,
      h("span"),
      axis(start, end),
    ),
    h(
      "ol.attempts",
      shown.toReversed().map((attempt) => story(job, attempt, end)),
    ),
    all.length > SHOWN &&
      h(
        "p.muted",
        `${plural(all.length - SHOWN, "earlier attempt")} not shown. Move the slider back to see them.`,
      ),
  ];
}

function story(job, attempt, end) {
  const { number, start, cause, nodes } = attempt;
  return h(
    "li",
    { key: number },
    h(
      "div.row",
      h("strong", `Attempt ${number}`),
      badge(cause ?? job.state),
      h("span.muted.push", `${moment(start)} · ${duration((attempt.end ?? end) - start)}`),
    ),
    h("p.muted", "On ", some(nodes, 5, nodeLink)),
    attempt.detail &&
      cause !== "finished" &&
      h("ol.trace", causeStep(attempt), recoveryStep(job, attempt)),
  );
}

function causeStep({ detail, trace, cause }) {
  const fault = trace?.fault;
  return h(
    "li",
    { class: toneOf(cause ?? trace?.cause) },
    h("span.label", "Cause", trace && ` · ${moment(trace.time)}`),
    h("strong", detail),
    fault &&
      h(
        "span",
        [
          fault.level && `Level ${fault.level}`,
          fault.count > 1 && `seen ${fault.count} times`,
          fault.message,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    trace?.node &&
      h(
        "a",
        { href: link("nodes", trace.node, { at: trace.time }) },
        `See ${trace.node} at that moment`,
      ),
  );
}

function recoveryStep(job, { trace, next, nodes, end }) {
  if (!next)
    return h(
      "li",
      h("span.label", "Then"),
      h("strong", job.ended ? sentence(job.state) : "Not started again yet"),
    );
  const joined = new Set(next.nodes).difference(new Set(nodes));
  const back =
    next.running_at && `Running again after ${briefly(next.running_at - (trace?.time ?? end))}`;
  return h(
    "li",
    { class: back && "good" },
    h("span.label", "Recovery"),
    h("strong", back || "Placed again"),
    h("span", joined.size ? ["Moved to ", some([...joined], 3, nodeLink)] : "On the same nodes"),
    trace?.lost > 0 && h("span", `About ${duration(trace.lost)} of work to redo`),
  );
}
