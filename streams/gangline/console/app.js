// The frame around every page, and the start of it all.

import { maySubmit, session, signIn, signOut } from "./lib/api.js";
import { isLoading, live, present, sweep, watch } from "./lib/data.js";
import { h, paintWith, redraw, render, visible } from "./lib/dom.js";
import { duration, moment } from "./lib/format.js";
import { link, place, readAddress } from "./lib/place.js";
import { switchTheme, theme } from "./lib/theme.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview.js";
import { queuesPage } from "./pages/queues.js";
import { reservationsPage } from "./pages/reservations.js";
import { signInPage } from "./pages/sign-in.js";
import { action } from "./parts/actions.js";
import { closeDialog, paintDialog } from "./parts/dialog.js";
import { openFinder } from "./parts/finder.js";
import { icon } from "./parts/icons.js";
import { listenForKeys, openHelp } from "./parts/keyboard.js";
import { slider } from "./parts/slider.js";
import { openSubmit } from "./parts/submit.js";
import { empty, heading } from "./parts/widgets.js";

const CLOCK_MS = 5000;
const PAGES = [
  { name: "", title: "Overview", icon: "overview", list: overviewPage },
  { name: "jobs", title: "Jobs", icon: "jobs", list: jobsPage, item: jobPage },
  { name: "nodes", title: "Nodes", icon: "nodes", list: nodesPage, item: nodePage },
  { name: "queues", title: "Queues", icon: "queues", list: queuesPage },
  { name: "reservations", title: "Reservations", icon: "reservations", list: reservationsPage },
];
const root = document.getElementById("app");
let painted = null;

function navigation() {
  const entry = ({ name, title, icon: symbol }) =>
    h(
      "a",
      { href: link(name), title, "aria-current": name === place.page ? "page" : null },
      icon(symbol),
      h("span", title),
    );
  const tool = (symbol, label, onclick) =>
    h("button.quiet", { onclick, title: label, "aria-label": label }, icon(symbol));
  return h(
    "aside.side",
    h(
      "div.brand",
      h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }),
      h("strong", "Gangline"),
    ),
    h("nav", { "aria-label": "Pages" }, PAGES.map(entry)),
    h(
      "div.who",
      h("strong.name", session.caller.user),
      h("span.muted.name", `${session.caller.role} · ${live.cluster}`),
    ),
    h(
      "div.tools",
      tool("theme", theme() === "dark" ? "Light theme" : "Dark theme", switchTheme),
      tool("keys", "Keyboard", openHelp),
      tool("out", "Sign out", signOut),
    ),
  );
}

function topBar() {
  const [tone, text] = !live.connected
    ? ["bad", "Reconnecting; what is shown may be out of date"]
    : place.at === null
      ? ["good", "Live"]
      : ["warn", `As it was on ${moment(place.at)}`];
  return h(
    "header.top",
    h(
      "button.find",
      { onclick: () => openFinder(PAGES), title: "Find a job or node" },
      icon("search"),
      h("span", "Find a job or node"),
      h("kbd", "/"),
    ),
    h(
      "span.badge.pulse",
      { class: tone, role: "status", title: place.at && `${duration(present() - place.at)} ago` },
      text,
    ),
    maySubmit() && action([icon("plus"), "Submit job"], openSubmit, "primary"),
  );
}

function shell() {
  const page = PAGES.find(({ name }) => name === place.page);
  const show = place.item === null ? page?.list : page?.item;
  const content = show?.(place.item) ?? [
    heading("Not found"),
    empty("The console has no such page"),
  ];
  const [top, bottom] = [topBar(), slider()];
  return h(
    "div.shell",
    { class: place.at !== null && "past" },
    h("button.skip", { onclick: () => root.querySelector("h1").focus() }, "Skip to the page"),
    navigation(),
    top,
    h("main", { key: `${place.page}/${place.item}`, "aria-busy": isLoading() }, content),
    bottom,
  );
}

function paint() {
  if (!session.caller) closeDialog();
  render(root, session.caller ? shell() : !session.checking && signInPage());
  paintDialog();
  sweep();
  const [main, title] = [root.querySelector("main"), root.querySelector("h1")];
  document.title = visible(title ? `${title.textContent} · Gangline` : "Gangline");
  // A screen reader, and the Tab key, start each new page from its heading.
  if (painted && main !== painted) title?.focus({ preventScroll: true });
  painted = main;
}

async function arrive() {
  const code = /^#code=(.+)/.exec(location.hash)?.[1];
  if (code) history.replaceState(null, "", "#/");
  readAddress();
  if (code || session.checking) await signIn({ code });
}

addEventListener("hashchange", arrive);
addEventListener("resize", redraw);
setInterval(redraw, CLOCK_MS);
listenForKeys(PAGES);
paintWith(paint);
await arrive();
watch();
