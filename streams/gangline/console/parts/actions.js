// Buttons that change the cluster. The API decides who may; these only hide what it would refuse.

import { call, isAdmin, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { place } from "../lib/place.js";
import { ENDED } from "../lib/states.js";
import { field, openForm } from "./dialog.js";

/** The past cannot be acted on. */
export function action(label, onclick, kind) {
  const past = place.at !== null;
  const title = past ? "Return to live to act" : null;
  return h("button", { class: kind, disabled: past, title, onclick }, label);
}

function confirmed(label, { address, done, send = () => undefined, text, fields, ...form }, kind) {
  async function act(given) {
    await call("POST", address, { body: send(given) });
    return done;
  }
  return action(
    label,
    () => openForm({ verb: label, body: () => [h("p", text), fields], act, ...form }),
    kind,
  );
}

export function jobButtons(job) {
  if (!job.owned || ENDED.includes(job.state)) return null;
  const order = (label, verb, text, done) =>
    confirmed(label, {
      title: `${label} ${job.name}?`,
      text,
      address: path`jobs/${job.id}/${verb}`,
      done: `${done} ${job.name}`,
    });
  return [
    job.held && order("Unhold", "unhold", "It may start again.", "Let go of"),
    !job.held &&
      job.state === "pending" &&
      order("Hold", "hold", "It does not start until it is let go.", "Held"),
    !job.array &&
      job.state === "running" &&
      order("Requeue", "requeue", "It is stopped, and waits for a new attempt.", "Requeued"),
    cancelButton(job),
  ];
}

function cancelButton(job) {
  return confirmed("Cancel job", {
    title: `Cancel ${job.name}?`,
    text: `Job ${job.id} of ${job.user} is stopped, and will not start again.`,
    danger: true,
    address: path`jobs/${job.id}/cancel`,
    done: `Cancelled ${job.name}`,
  });
}

export function serviceButtons({ name, service, jobs }) {
  if (!isAdmin()) return null;
  const address = path`nodes/${name}/service`;
  const reason = field(
    "Reason",
    { name: "reason", maxlength: 200 },
    "Shown to everyone who looks at the node.",
  );
  return [
    service !== "open" &&
      confirmed("Uncordon", {
        title: `Uncordon ${name}?`,
        text: "It takes new jobs again.",
        address,
        send: () => ({ service: "open" }),
        done: `${name} is open`,
      }),
    service === "open" &&
      confirmed("Cordon", {
        title: `Cordon ${name}?`,
        text: "It takes no new jobs. Those that run there go on.",
        fields: reason,
        address,
        send: (given) => ({ service: "cordoned", reason: given.reason }),
        done: `Cordoned ${name}`,
      }),
    ["open", "cordoned"].includes(service) &&
      confirmed("Drain", {
        title: `Drain ${name}?`,
        text: `It takes no new jobs, and has ${plural(jobs.length, "job")} to move, at no cost in retries.`,
        fields: [
          reason,
          field(
            "Deadline",
            { name: "deadline", placeholder: "now" },
            "How long its jobs may run on first, such as 30m.",
          ),
        ],
        danger: true,
        address,
        send: (given) => ({
          service: "draining",
          reason: given.reason,
          deadline: given.deadline.trim() || "0",
        }),
        done: `Draining ${name}`,
      }),
  ];
}

export function releaseButton(name, device = null, kind = "small") {
  if (!isAdmin()) return null;
  const what = device === null ? name : `device ${device} of ${name}`;
  const form = {
    title: `Release ${what}?`,
    text: "Its faults and failed repairs are forgiven, and it takes work again. Do this once it has been mended.",
    address: path`nodes/${name}/release`,
    send: () => ({ device }),
    done: `Released ${what}`,
  };
  return confirmed("Release", form, kind);
}

export function confirmOutageButton() {
  if (!isAdmin()) return null;
  const form = {
    title: "Are the silent nodes really gone?",
    text: "They are given up as lost, and their jobs start again elsewhere.",
    danger: true,
    address: "outage/confirm",
    done: "Confirmed the outage",
  };
  return confirmed("Confirm", form, "small");
}
