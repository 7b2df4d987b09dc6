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
  // After Back, a browser would otherwise restore the choice without redrawing for it.
  const select = html("select", { autocomplete: "off", change: () => choose(options[select.selectedIndex][0]) });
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

const known = (value) => value !== null && value !== undefined;

const FONT = "Helvetica, Arial, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font = "12px") {
  ruler.font = `${font} ${FONT}`;
  return ruler.measureText(text).width;
}

// Lines no wider than `width`. A word is broken only if it cannot fit alone.
function wrapped(text, width, font) {
  const lines = [""];
  for (const word of text.split(" ")) {
    const joined = lines.at(-1) ? `${lines.at(-1)} ${word}` : word;
    if (textWidth(joined, font) <= width) lines[lines.length - 1] = joined;
    else {
      if (lines.at(-1)) lines.push("");
      for (const letter of word) {
        if (lines.at(-1) && textWidth(lines.at(-1) + letter, font) > width) lines.push("");
        lines[lines.length - 1] += letter;
      }
    }
  }
  return lines;
}

function hideTip() {
  document.getElementById("tip").hidden = true;
}

// Shows the nearest spot, and each other series' that overlaps it. A spot is {x, y, tip, head,
// series}, and those with the same head are listed under it.
function addHover(picture, spots) {
  const tip = document.getElementById("tip");
  const show = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    const away = (spot, from) => Math.hypot(Math.max(0, Math.abs(spot.x - from.x) - (spot.reach ?? 0)), spot.y - from.y);
    const nearest = (some) => some.reduce((best, spot) => (away(spot, at) < away(best, at) ? spot : best));
    const first = spots.length && nearest(spots);
    tip.hidden = !first || away(first, at) > 40;
    if (tip.hidden) return;
    const overlapping = grouped(spots.filter((spot) => away(spot, first) <= 4), (spot) => spot.series ?? spot);
    const lists = [...grouped([...overlapping.values()].map(nearest), (spot) => spot.head ?? "")];
    const lines = lists.flatMap(([head, own]) => [head, ...new Set(own.map((spot) => spot.tip))]);
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.cssText = "";
    // A long list takes the window's width, and then smaller type, so that all of it is in view.
    for (let size = 13; tip.offsetHeight > innerHeight - 8 && size > 6; size--) {
      tip.style.cssText = `max-width: calc(100vw - 24px); font-size: ${size}px; line-height: 1.2`;
    }
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.max(4, event.clientY - tip.offsetHeight - 10)}px`;
  };
  const leave = (event) => event.pointerType === "touch" || hideTip();
  const events = { pointerover: show, pointermove: show, pointerdown: show, pointerleave: leave, pointercancel: hideTip };
  filled(picture, events, []);
}

// These run before a chart's own handlers, so a tap on a chart still shows its values.
for (const event of ["scroll", "resize", "pointerdown", "keydown", "pagehide"]) addEventListener(event, hideTip, true);

function savable(picture, title) {
  const name = title.toLowerCase().replace(/[^\p{L}\p{N}.]+/gu, "-").slice(0, 120).replace(/^[-.]+|[-.]+$/g, "");
  const address = () => `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(picture))}`;
  const savePng = async () => {
    const image = html("img", { src: address() });
    await image.decode();
    const { width, height } = picture.viewBox.baseVal;
    const canvas = html("canvas", { width: 2000, height: Math.round((2000 * height) / width) });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    download(`${name}.png`, canvas.toDataURL());
  };
  const buttons = [
    html("button", { click: () => download(`${name}.svg`, address()) }, "Save SVG"),
    html("button", { click: savePng }, "Save PNG"),
  ];
  return html("figure", {}, picture, html("figcaption", {}, buttons));
}
