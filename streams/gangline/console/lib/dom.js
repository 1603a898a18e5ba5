// Pages are described with `h` and patched in place, so an update keeps focus, scroll and selection.
// A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const described = new WeakMap();

/** Control and direction-changing characters, made visible and harmless. */
export function visible(text) {
  return String(text).replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0);
    return code < 32
      ? String.fromCharCode(0x2400 + code)
      : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/** `h("a.button", { href }, "text")`. The props may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return new Element(tag, { ...props, class: names || null }, children.flat(Infinity));
}

class Element {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

export function render(parent, content) {
  const children = [content].flat(Infinity);
  const unkeyed = [];
  const keyed = new Map();
  for (const node of parent.childNodes) {
    const key = described.get(node)?.props.key;
    if (key === undefined) unkeyed.push(node);
    else keyed.set(key, node);
  }
  let place = 0;
  const nodes = children.map((child) => {
    const key = child?.props?.key;
    const old = key === undefined ? unkeyed[place++] : keyed.get(key);
    keyed.delete(key);
    return child instanceof Element ? patchElement(parent, old, child) : patchText(old, child);
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Nothing is an empty text node, so that what follows it keeps its place.
function patchText(old, child) {
  const text = child === null || child === undefined || child === false ? "" : visible(child);
  if (!(old instanceof Text)) return new Text(text);
  if (old.data !== text) old.data = text;
  return old;
}

function patchElement(parent, old, element) {
  const { tag, props, children } = element;
  const before = described.get(old)?.tag === tag ? described.get(old).props : null;
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  const node = before
    ? old
    : isSvg
      ? document.createElementNS(SVG, tag)
      : document.createElement(tag);
  described.set(node, element);
  // A custom element looks after its own children.
  if (!tag.includes("-")) render(node, children);
  for (const name of Object.keys({ ...before, ...props })) {
    if (name === "value" || props[name] !== before?.[name]) setProp(node, name, props[name]);
  }
  return node;
}

function setProp(node, name, value) {
  if (name === "key") return;
  if (name === "style") {
    node.style.cssText = "";
    for (const each of Object.entries(value ?? {})) node.style.setProperty(...each);
  } else if (name === "value") {
    if (node.value !== String(value ?? "")) node.value = value ?? "";
  } else if (name.startsWith("on") || name === "model") {
    node[name] = value ?? null;
  } else if (
    value === null ||
    value === undefined ||
    (value === false && !name.startsWith("aria-"))
  ) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : visible(value));
  }
}

let painter = () => {};
let pending = false;

export function paintWith(paint) {
  painter = paint;
  redraw();
}

/** Paints once before the next frame, however often it is called. */
export function redraw() {
  if (pending) return;
  pending = true;
  requestAnimationFrame(() => {
    pending = false;
    painter();
  });
}
