// The names and colours of states.

/** By the API's letter for a device, gravest first. The colour is `--device-NAME`. */
export const DEVICE_STATES = {
  x: { name: "faulty", label: "Faulty", mark: "×" },
  r: { name: "repairing", label: "Repairing", mark: "↻" },
  o: { name: "offline", label: "Offline", mark: "–" },
  w: { name: "warning", label: "Warning", mark: "!" },
  c: { name: "closed", label: "Closed", mark: "/" },
  h: { name: "held", label: "Starting or stopping" },
  b: { name: "busy", label: "Running" },
  s: { name: "shared", label: "Part used" },
  f: { name: "free", label: "Free" },
};

const TONES = {
  good: ["ready", "succeeded", "finished", "open", "accepted"],
  busy: ["running", "active"],
  warn: [
    "starting",
    "restarting",
    "stopping",
    "degraded",
    "silent",
    "draining",
    "preempted",
    "held-back",
    "stuck",
  ],
  bad: [
    "failed",
    "rejected",
    "isolated",
    "unhealthy",
    "lost",
    "refused",
    "fault",
    "node-lost",
    "error",
    "outage",
    "time-limit",
  ],
  mend: ["repairing"],
};

export function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
}

export const WAITING = "pending,restarting";
export const ENDED = ["succeeded", "failed", "cancelled", "rejected"];

/** The letter that stands for a whole node. */
export function nodeLetter({ state, letters, jobs }) {
  if (!letters) {
    if (state === "ready") return jobs.length ? "b" : "f";
    return { bad: "x", mend: "r", warn: "w", plain: "c" }[toneOf(state)];
  }
  const gravest = Object.keys(DEVICE_STATES).find((letter) => letters.includes(letter));
  return gravest === "b" && /[sf]/.test(letters) ? "s" : gravest;
}
