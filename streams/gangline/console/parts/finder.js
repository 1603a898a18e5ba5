// Go to any page, job or node by typing.

import { useCluster } from "../lib/cluster.js";
import { h, redraw } from "../lib/dom.js";
import { go, link } from "../lib/place.js";
import { useJobs } from "../pages/jobs.js";
import { closeDialog, openDialog } from "./dialog.js";
import { icon } from "./icons.js";
import { badge } from "./widgets.js";

const EACH = 6;

export function openFinder(pages) {
  let [search, chosen, results] = ["", 0, []];
  function visit({ href }) {
    closeDialog();
    go(href);
  }
  function onkeydown(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && results.length) chosen = (chosen + move + results.length) % results.length;
    else if (event.key === "Enter" && results[chosen]) visit(results[chosen]);
    else return;
    event.preventDefault();
    redraw();
  }
  function oninput(event) {
    [search, chosen] = [event.target.value, 0];
    redraw();
  }
  function option(result, index) {
    const props = { id: `found-${index}`, role: "option", "aria-selected": index === chosen };
    return h(
      "li",
      { ...props, onclick: () => visit(result) },
      icon(result.symbol),
      h("span.name", result.text),
      result.state && badge(result.state),
    );
  }
  openDialog(() => {
    results = find(pages, search.trim());
    const combobox = {
      role: "combobox",
      "aria-expanded": true,
      "aria-controls": "found",
      "aria-activedescendant": `found-${chosen}`,
    };
    return [
      h("h2.unseen", { id: "dialog-title" }, "Find"),
      h("input", {
        ...combobox,
        "aria-label": "Find",
        placeholder: "A job, node or page",
        maxlength: 200,
        oninput,
        onkeydown,
      }),
      h("ul", { id: "found", role: "listbox", "aria-label": "Results" }, results.map(option)),
      !results.length && h("p", "Nothing by that name."),
    ];
  }, "finder");
}

function find(pages, search) {
  const has = (text) => text.toLowerCase().includes(search.toLowerCase());
  const named = pages.filter((page) => has(page.title));
  const found = named.map((page) => ({
    symbol: page.icon,
    text: page.title,
    href: link(page.name),
  }));
  if (!search) return found;
  const cluster = useCluster().data;
  const jobs = (useJobs({ search, limit: EACH }, "found jobs").data ?? []).filter((job) =>
    has(job.name),
  );
  const nodes = cluster?.nodes.filter((node) => has(node.name)).slice(0, EACH) ?? [];
  return [
    ...found,
    ...(/^\d+(p\d+)?$/.test(search)
      ? [{ symbol: "jobs", text: `Job ${search}`, href: link("jobs", search) }]
      : []),
    ...jobs.map(({ id, name, state }) => ({
      symbol: "jobs",
      text: `${name} · ${id}`,
      state,
      href: link("jobs", id),
    })),
    ...nodes.map(({ name, state }) => ({
      symbol: "nodes",
      text: name,
      state,
      href: link("nodes", name),
    })),
  ];
}
