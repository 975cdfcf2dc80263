// Building elements, and numbers for people. The scripts of this folder are joined into one module.
// A string only ever becomes a text node or an attribute, so a module's names cannot be markup.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) node.append(child);
  return node;
}

// html('p.note', {title: 'x', click: handler}, ...children). Absent children are left out.
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag || 'div');
  node.classList.add(...classes);
  return fill(node, attributes, children);
}

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const show = (id, ...children) => {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
};

// Adds items to `container` a batch at a time, behind the button that it returns.
function paginate(container, items, batch, render) {
  let shown = 0;
  const button = html('button.more', {click: () => extend(10 * batch)});
  function extend(count) {
    container.append(...items.slice(shown, shown + count).map(render));
    shown += count;
    button.textContent = `Show more (${formatWhole(items.length - shown)} left)`;
    button.hidden = shown >= items.length;
  }
  extend(batch);
  return button;
}

const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
const most = (items, measure) => items.reduce((top, item) => Math.max(top, measure(item)), 0);
const descending = (items, measure) => [...items].sort((a, b) => measure(b) - measure(a));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

function formatScaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return Number(value.toPrecision(3)) + units[unit];
}

const formatWhole = (count) => count.toLocaleString('en');
const formatCount = (count) => formatScaled(count, ['', 'k', 'M', 'G', 'T', 'P']);
const formatBytes = (bytes) => formatScaled(bytes, [' B', ' kB', ' MB', ' GB', ' TB', ' PB']);
const formatTime = (milliseconds) => formatScaled(milliseconds * 1000, [' µs', ' ms', ' s']);
const plural = (count, noun) => `${formatWhole(count)} ${noun}${count === 1 ? '' : 's'}`;

function formatShare(share) {
  if (share > 0 && share < 0.0005) return '<0.1%';
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

const KIND_HUES = {
  loop: 255,
  row: 185,
  column: 145,
  mixed: 300,
  transpose: 95,
  scan: 220,
  sort: 350,
  topk: 350,
  scatter: 25,
  resident: 120,
  attention: 5,
  warpgroup_attention: 5,
  convolution: 330,
  thin: 165,
  cuBLAS: 65,
};
const PLAIN_KINDS = new Set(['argument', 'copy', 'while', 'conditional']);

// A style that sets --tint. A kind of step that is not listed takes a hue from its letters.
function tintOf(kind) {
  const hue = KIND_HUES[kind] ?? sum([...kind], (letter) => 37 * letter.charCodeAt(0)) % 360;
  return `--tint: oklch(0.68 ${PLAIN_KINDS.has(kind) ? '0.02 260' : `0.14 ${hue}`});`;
}

const kindLabel = (kind) => html('span.kind', {style: tintOf(kind)}, kind);
const meter = (share) => html('span.meter', {}, html('i', {style: `width: ${100 * share || 0}%`}));
