// Keys that work on every page.

import { maySubmit, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, link, place, travel } from "../lib/place.js";
import { switchTheme } from "../lib/theme.js";
import { closeDialog, isDialogOpen, openDialog } from "./dialog.js";
import { openFinder } from "./finder.js";
import { nudge } from "./slider.js";
import { openSubmit } from "./submit.js";

const CHORD_MS = 1500;
let shortcuts = [];

export function listenForKeys(pages) {
  shortcuts = [
    ["/", "Find a job, node or page", () => openFinder(pages)],
    ...pages.map(({ name, title }) => [`g ${title[0].toLowerCase()}`, title, () => go(link(name))]),
    ["j", "Next row", () => moveRow(1)],
    ["k", "Previous row", () => moveRow(-1)],
    ["[", "Earlier", () => nudge(-1)],
    ["]", "Later", () => nudge(1)],
    ["l", "Back to live", () => travel(null)],
    ["s", "Submit a job", () => maySubmit() && place.at === null && openSubmit()],
    ["t", "Light or dark", switchTheme],
    ["?", "These keys", openHelp],
  ];
  let chordUntil = 0;
  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=range]), textarea, select");
    if (
      typing ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      isDialogOpen() ||
      !session.caller
    )
      return;
    const keys = Date.now() < chordUntil ? `g ${event.key}` : event.key;
    chordUntil = keys === "g" ? Date.now() + CHORD_MS : 0;
    const found = shortcuts.find(([each]) => each === keys);
    if (!found) return;
    event.preventDefault();
    found[2]();
  });
}

function moveRow(direction) {
  const links = [...document.querySelectorAll("main tbody td:first-child a")];
  const from = links.findIndex((each) => each.closest("tr").contains(document.activeElement));
  links[Math.max(0, from + direction)]?.focus();
}

export function openHelp() {
  const row = ([keys, text]) =>
    h(
      "div",
      h(
        "dt",
        keys.split(" ").map((key) => h("kbd", key)),
      ),
      h("dd", text),
    );
  openDialog(() =>
    h(
      "form",
      h("h2", { id: "dialog-title" }, "Keyboard"),
      h("dl.facts", shortcuts.map(row)),
      h("footer", h("button", { type: "button", onclick: closeDialog }, "Close")),
    ),
  );
}
