// The end of one replica's output, followed while it runs.

import { call, path, withQuery } from "../lib/api.js";
import { sleep } from "../lib/data.js";
import { h, render } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { place, refine } from "../lib/place.js";
import { card, empty, select } from "./widgets.js";

const TAIL_LINES = 1000;
// An answer stops at this size, and only a tail of so few lines is sure to fit in it.
const [ANSWER_BYTES, FITTING_LINES] = [4 * 1024 * 1024, 60];
const KEPT_CHARACTERS = 300_000;
const POLL_MS = 2000;

export function logCard(job) {
  const latest = job.attempts.length - 1;
  const none = (title, hint) => card("Output", {}, empty(title, hint, "jobs"));
  if (!job.owned)
    return none("Its output is private", `Only ${job.user} and administrators may read it.`);
  if (latest < 0) return none("No output", "It has not started.");
  if (job.simulated) return none("No output", "It is on simulated nodes, which run no program.");
  const within = (text, most, otherwise) =>
    /^\d+$/.test(text ?? "") ? Math.min(Number(text), most) : otherwise;
  const attempt = within(place.query.attempt, latest, latest);
  const replica = within(place.query.replica, job.attempts[attempt].replicas - 1, 0);
  const options = job.attempts.map((_, number) =>
    number === latest ? ["", `Attempt ${number} (latest)`] : [number, `Attempt ${number}`],
  );
  const tools = [
    select("Attempt", options, attempt === latest ? "" : attempt, (value) =>
      refine({ attempt: value }),
    ),
    h(
      "label.row.muted",
      "Rank",
      h("input.rank", {
        type: "number",
        min: 0,
        max: job.attempts[attempt].replicas - 1,
        value: place.query.replica ?? 0,
        oninput: ({ target }) => refine({ replica: target.value }),
      }),
    ),
  ];
  const model = {
    job: job.id,
    attempt,
    replica,
    growing: job.attempts[attempt].end === null && place.at === null,
  };
  return card(
    "Output",
    { flush: true, tools },
    place.at !== null &&
      h(
        "p.aside",
        "Output is not in the journal, so this is what the node has of this attempt now.",
      ),
    h("job-log", { key: `${attempt}.${replica}`, model }),
  );
}

class JobLog extends HTMLElement {
  #pieces = [];
  #offset = null;
  #tail = TAIL_LINES;
  #problem = null;
  #decoder = new TextDecoder();

  async connectedCallback() {
    this.#show();
    for (let complete = false; this.isConnected; await sleep(POLL_MS)) {
      const { growing } = this.model;
      if (document.hidden || (complete && !growing)) continue;
      complete = (await this.#read()) && !growing;
      this.#show();
    }
  }

  /** Says whether asking again would be pointless, unless there is more output. */
  async #read() {
    const { job, attempt, replica } = this.model;
    const from = this.#offset === null ? { tail: this.#tail } : { offset: this.#offset };
    try {
      const response = await call(
        "GET",
        withQuery(path`jobs/${job}/logs`, { attempt, replica, ...from }),
      );
      const bytes = await response.arrayBuffer();
      if (bytes.byteLength >= ANSWER_BYTES && from.tail > FITTING_LINES) {
        this.#tail = FITTING_LINES; // progress bars make lines that long
        return await this.#read();
      }
      const start = this.#offset ?? 0;
      this.#offset = Number(response.headers.get("Next-Offset") ?? start + bytes.byteLength);
      this.#keep(start, this.#decoder.decode(bytes, { stream: true }));
      // Output that comes faster than it could be read is skipped, as `tail` would.
      if (bytes.byteLength > KEPT_CHARACTERS && from.offset !== undefined)
        [this.#offset, this.#pieces] = [null, []];
      this.#problem = null;
      return this.#offset !== null;
    } catch (error) {
      this.#problem = sentence(error.message);
      return error.status >= 400 && error.status < 500;
    }
  }

  #keep(key, text) {
    if (!text) return;
    this.#pieces.push({ key, text: text.slice(-KEPT_CHARACTERS).replace(/\r\n?/g, "\n") });
    let size = this.#pieces.reduce((sum, piece) => sum + piece.text.length, 0);
    while (size > KEPT_CHARACTERS) size -= this.#pieces.shift().text.length;
  }

  #show() {
    const idle = this.#offset === null ? "Asking the node…" : "Nothing has been written yet.";
    const lines = this.#pieces.map(({ key, text }) => h("span", { key }, text));
    render(this, [
      this.#problem && h("p.aside", { role: "alert" }, this.#problem),
      h(
        "div.log",
        { tabindex: 0, role: "region", "aria-label": "Log" },
        h("pre", lines.length || this.#problem ? lines : idle),
      ),
    ]);
  }
}

customElements.define("job-log", JobLog);
