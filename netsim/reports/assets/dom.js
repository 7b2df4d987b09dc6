// Building the page. Text only ever becomes text nodes, so nothing in the data can be markup.

const SVG = "http://www.w3.org/2000/svg";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

function section(id, ...children) {
  const found = document.getElementById(id);
  found.append(...children);
  found.hidden = false;
}

// A labelled menu of [value, text] pairs, which calls `choose` with the value.
function menu(label, options, chosen, choose) {
  const select = html("select", { change: () => choose(options[select.selectedIndex][0]) });
  for (const [value, text] of options) select.add(new Option(text, text, false, value === chosen));
  return html("label", {}, `${label} `, select);
}

function download(name, address) {
  html("a", { href: address, download: name }).click();
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function shown(value, digits = 6) {
  if (typeof value !== "number") return String(value ?? "");
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
