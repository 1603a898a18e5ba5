// The dialog that submits a job file, or tries it without submitting.

import { json, session } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { go, link } from "../lib/place.js";
import { openForm } from "./dialog.js";
import { badge, some } from "./widgets.js";

const EXAMPLE = `name: hello
replicas: 2
devices: 1
time_limit: 1h
command: [sh, -c, 'echo "rank $GANGLINE_RANK on $GANGLINE_NODE"; sleep 60']
`;

let draft, author;

export function openSubmit() {
  if (author !== session.caller.user) [draft, author] = [EXAMPLE, session.caller.user];
  let trials, notes, key;
  function edit(text) {
    // One key for one text, so that trying again after a lost answer submits nothing twice.
    [draft, trials, notes, key] = [
      text,
      [],
      [],
      crypto.getRandomValues(new Uint32Array(4)).join("-"),
    ];
    redraw();
  }
  async function act(_, button) {
    const file = { body: draft, type: "application/yaml" };
    if (button === "other") {
      ({ jobs: trials, notes } = await json("POST", "jobs?notes=true&dry_run=true", file));
      return null;
    }
    const { jobs, notes: remarks } = await json("POST", "jobs?notes=true", { ...file, key });
    go(jobs.length === 1 ? link("jobs", jobs[0].id) : link("jobs"));
    const what = jobs.length === 1 ? jobs[0].name : plural(jobs.length, "job");
    return `Submitted ${what}${remarks.length ? `, with ${plural(remarks.length, "note")} that a dry run shows` : ""}`;
  }
  edit(draft);
  const body = () => [
    h(
      "label.field",
      h("span", "Job file"),
      h("textarea", {
        rows: 12,
        spellcheck: "false",
        wrap: "off",
        value: draft,
        oninput: (event) => edit(event.target.value),
      }),
      h("small", "YAML or JSON, as gangline submit takes it. Several jobs in one file are fine."),
    ),
    h("input", {
      type: "file",
      "aria-label": "Open a job file",
      onchange: async ({ target }) => target.files.length && edit(await target.files[0].text()),
    }),
    h(
      "ul.trials",
      { "aria-live": "polite" },
      trials.map(trial),
      notes.map((note) => h("li.muted", note)),
    ),
  ];
  openForm({ title: "Submit a job", verb: "Submit", other: "Dry run", kind: "wide", body, act });
}

function trial({ name, state, reason, nodes, preempts }) {
  return h(
    "li",
    nodes.length ? badge("ready", "fits") : badge(state),
    h(
      "span",
      h("strong", name),
      nodes.length ? [" would run on ", some(nodes, 4, String)] : ` would not start now: ${reason}`,
      preempts.length > 0 && [", preempting ", some(preempts, 4, (job) => job.name)],
    ),
  );
}
