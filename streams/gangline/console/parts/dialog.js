// The one modal dialog, and the toasts that say how an action went.

import { expire } from "../lib/data.js";
import { h, redraw, render, visible } from "../lib/dom.js";
import { sentence } from "../lib/format.js";

const TOAST_MS = 5000;
const dialog = document.getElementById("dialog");
let view = null;

export const isDialogOpen = () => dialog.open;
export const closeDialog = () => dialog.close();

export function openDialog(show, kind = "") {
  render(dialog, []);
  [view, dialog.className] = [show, kind];
  render(dialog, view());
  if (!dialog.open) dialog.showModal();
  redraw();
}

export function paintDialog() {
  render(dialog, dialog.open ? view() : []);
}

function toast(text) {
  const note = Object.assign(document.createElement("div"), { textContent: visible(text) });
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

/**
 * A form whose `act(fields, button)` returns what to say once it is done, or nothing to stay open.
 * A refusal is shown in the form, and what was typed is kept.
 */
export function openForm({ title, body, verb, danger, other, kind, act }) {
  let [busy, problems] = [false, []];
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, problems] = [true, []];
    redraw();
    try {
      const done = await act(Object.fromEntries(new FormData(event.target)), event.submitter?.name);
      if (done) {
        if (view === show) closeDialog();
        toast(done);
        expire();
      }
    } catch (error) {
      problems = error.problems ?? [error.message];
      if (!dialog.open || view !== show) toast(sentence(problems[0]));
    }
    busy = false;
    redraw();
  }
  const show = () =>
    h(
      "form",
      { onsubmit, "aria-busy": busy },
      h("h2", { id: "dialog-title" }, title),
      h("div.fields", body()),
      problems.length > 0 &&
        h(
          "ul.problems",
          { role: "alert" },
          problems.map((each) => h("li", each)),
        ),
      h(
        "footer",
        h("button", { type: "button", onclick: closeDialog }, "Close"),
        h("button", { class: danger ? "danger" : "primary", "aria-disabled": busy }, verb),
        other && h("button.other", { name: "other", "aria-disabled": busy }, other),
      ),
    );
  openDialog(show, kind);
}

export function field(label, props, hint) {
  return h(
    "label.field",
    h("span", label),
    h("input", { autocomplete: "off", ...props }),
    hint && h("small", hint),
  );
}

dialog.addEventListener("close", redraw);
