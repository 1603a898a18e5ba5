// The map of nodes by rack, on a canvas. Its model is `{ cluster, search, letter, theme }`.

import { matcher } from "../lib/cluster.js";
import { h, render, visible } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { go, link, refine } from "../lib/place.js";
import { DEVICE_STATES, nodeLetter } from "../lib/states.js";
import { LABEL_HEIGHT, layOut } from "./map-layout.js";
import { badge, some, swatch } from "./widgets.js";

const MARKED_FROM_PX = 10;
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class NodeMap extends HTMLElement {
  #model = {};
  #layout = null;
  #chosen = null;
  #resizes = new ResizeObserver(() => this.clientWidth !== this.#layout?.width && this.#arrange());

  set model(model) {
    const same = Object.keys(model).every((key) => model[key] === this.#model[key]);
    this.#model = model;
    if (!same && this.isConnected) this.#arrange();
  }

  connectedCallback() {
    this.#annotate();
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  #arrange() {
    const { cluster, search } = this.#model;
    const matches = matcher(cluster, search);
    const racks = cluster.racks
      .map((rack) => ({ ...rack, nodes: rack.nodes.filter(matches) }))
      .filter((rack) => rack.nodes.length);
    const width = this.clientWidth;
    this.#layout = { ...layOut(racks, width, Math.max(340, 0.48 * innerHeight)), width };
    this.#chosen =
      this.#layout.spots.find((spot) => spot.node.name === this.#chosen?.node.name) ?? null;
    this.#annotate();
    this.#draw();
  }

  #colour(variable) {
    this.style.color = `var(--${variable})`;
    const { color } = getComputedStyle(this);
    this.style.color = "";
    return color;
  }

  #draw() {
    const { spots, blocks, pitch, across, devices, labelled, width, height } = this.#layout;
    const canvas = this.querySelector("canvas");
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const font = getComputedStyle(this).fontFamily;
    Object.assign(pen, {
      font: `500 11px ${font}`,
      fillStyle: this.#colour("muted"),
      textBaseline: "top",
    });
    if (labelled)
      for (const { rack, x, y, w } of blocks)
        pen.fillText(shorten(pen, visible(rack.name), w + 4), x, y + 1);

    const cells = Object.fromEntries(Object.keys(DEVICE_STATES).map((letter) => [letter, []]));
    const { letter: stressed } = this.#model;
    for (const { node, x, y } of spots) {
      const whole = stressed && node.letters.includes(stressed) ? stressed : nodeLetter(node);
      [...((devices && node.letters) || whole)].forEach((letter, index) => {
        cells[letter].push(
          devices ? [x + (index % across) * pitch, y + Math.floor(index / across) * pitch] : [x, y],
        );
      });
    }
    const size = pitch - (pitch >= 14 ? 2 : 1);
    Object.assign(pen, {
      font: `700 ${size - 2}px ${font}`,
      textAlign: "center",
      textBaseline: "middle",
    });
    for (const [letter, { name, mark }] of Object.entries(DEVICE_STATES)) {
      pen.globalAlpha = stressed && stressed !== letter ? 0.18 : 1;
      pen.fillStyle = this.#colour(`device-${name}`);
      for (const [x, y] of cells[letter]) square(pen, x, y, size);
      pen.fillStyle = this.#colour("surface");
      if (mark && size >= MARKED_FROM_PX)
        for (const [x, y] of cells[letter]) pen.fillText(mark, x + size / 2, y + size / 2 + 0.5);
    }
  }

  #choose(spot) {
    if (spot === this.#chosen) return;
    this.#chosen = spot;
    this.#annotate();
  }

  #spotAt({ offsetX, offsetY }) {
    const { spots, w, h: tall, gapX, gapY } = this.#layout;
    return (
      spots.find(
        ({ x, y }) =>
          offsetX >= x && offsetX < x + w + gapX && offsetY >= y && offsetY < y + tall + gapY,
      ) ?? null
    );
  }

  #rackAt({ offsetX, offsetY }) {
    const { blocks, labelled } = this.#layout;
    const under = ({ x, y, w }) =>
      offsetX >= x && offsetX < x + w && offsetY >= y && offsetY < y + LABEL_HEIGHT;
    return labelled ? blocks.find(under)?.rack : null;
  }

  #click(event) {
    const [spot, rack] = [this.#spotAt(event), this.#rackAt(event)];
    if (spot) go(link("nodes", spot.node.name));
    else if (rack) refine({ search: rack.name });
  }

  #key(event) {
    const [from, direction] = [this.#chosen, KEYS[event.key]];
    if (event.key === "Enter" && from) go(link("nodes", from.node.name));
    if (!direction) return;
    event.preventDefault();
    this.#choose(
      from ? nearest(this.#layout.spots, from, direction) : (this.#layout.spots[0] ?? null),
    );
  }

  #annotate() {
    const { spots = [], w, h: tall, width, height = 0 } = this.#layout ?? {};
    const spot = this.#chosen;
    render(this, [
      h("canvas", {
        tabindex: 0,
        role: "application",
        "aria-label": `Map of ${plural(spots.length, "node")}. The arrow keys move between them, and Enter opens one.`,
        class: spot && "pointing",
        style: { height: `${height}px` },
        onpointermove: (event) => this.#choose(this.#spotAt(event)),
        onpointerleave: () => this.#choose(null),
        onblur: () => this.#choose(null),
        onclick: (event) => this.#click(event),
        onkeydown: (event) => this.#key(event),
      }),
      this.#layout &&
        !spots.length &&
        h("p.none", "No node, rack or running job has that in its name."),
      spot &&
        h("i.ring", {
          style: { left: `${spot.x}px`, top: `${spot.y}px`, width: `${w}px`, height: `${tall}px` },
        }),
      h(
        "div",
        { "aria-live": "polite" },
        spot && this.#tip(spot, spot.x < width / 2, tall, w, width),
      ),
    ]);
  }

  #tip({ node, x, y }, onLeft, tall, w, width) {
    const side = onLeft ? { left: `${x}px` } : { right: `${width - x - w}px` };
    return h(
      "div.tip",
      { style: { ...side, top: `${y + tall + 8}px` } },
      h("div.row", h("strong", node.name), badge(node.state)),
      h("div.cells", [...node.letters].map(swatch)),
      h(
        "div",
        `${node.rack} · `,
        node.jobs.length
          ? some(node.jobs, 3, (job) => this.#model.cluster.names[job] ?? job)
          : "no jobs",
      ),
      node.reason && h("div.muted", node.reason),
    );
  }
}

function square(pen, x, y, size) {
  if (size < 8) return pen.fillRect(x, y, size, size);
  pen.beginPath();
  pen.roundRect(x, y, size, size, size / 5);
  pen.fill();
}

function shorten(pen, text, width) {
  let kept = text.slice(0, 60);
  while (kept.length > 1 && pen.measureText(kept === text ? kept : `${kept}…`).width > width)
    kept = kept.slice(0, -1);
  return kept === text ? text : `${kept}…`;
}

function nearest(spots, from, [dx, dy]) {
  let [best, least] = [from, Infinity];
  for (const spot of spots) {
    const [x, y] = [spot.x - from.x, spot.y - from.y];
    const ahead = x * dx + y * dy;
    const distance = ahead + 8 * Math.abs(x * dy + y * dx);
    if (ahead > 0 && distance < least) [best, least] = [spot, distance];
  }
  return best;
}

customElements.define("node-map", NodeMap);
