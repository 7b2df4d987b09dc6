// One chart, as an SVG that carries its own style and legend, so that it can be saved as it is.
//
// A chart is {title, x, y, series, rules}. An axis is {label, log, labels, fromZero}. A series is
// {name, colour, points, steps, filled}, and a point {x, y, low, high, exact, bound, tip}. A rule
// is {x or y, colour}.

// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000", "#777"];
const INK = "#1c2330";
const BOUND_MARKS = { lower: "h8l-4,-7z", upper: "h8l-4,7z", neither: "m0,-4l8,8m0,-8l-8,8" };
const known = (value) => value !== null && value !== undefined;
const trace = (pairs) => pairs.map((pair, n) => (n ? "L" : "M") + pair.map((v) => v.toFixed(1))).join("");

function chartFigure(chart, width) {
  const legend = drawLegend(chart.series, width);
  const plot = { left: 74, right: width - 16, top: 34 + legend.height };
  plot.bottom = plot.top + Math.min(250, width * 0.6);
  const height = Math.round(plot.bottom + 46);
  const [x, y] = scalesOf(chart, plot);
  const spots = [];
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`, width, height, role: "img", "aria-label": chart.title,
      "font-family": "Helvetica, Arial, sans-serif", "font-size": 12, fill: INK,
    },
    svg("rect", { width, height, fill: "#fff" }),
    svg("text", { x: 4, y: 16, "font-size": 14, "font-weight": "bold" }, chart.title),
    legend.nodes,
    drawAxes(chart, plot, x, y),
    (chart.rules ?? []).map((rule) => drawRule(rule, plot, x, y)),
    chart.series.map((series, index) => {
      const place = index - (chart.series.length - 1) / 2;
      const aside = chart.x.labels ? place * Math.min(16, (x.at(1) - x.at(0)) / (chart.series.length + 1)) : 0;
      const across = (value) => x.at(value) + aside;
      return (series.steps ? drawSteps : drawEstimates)(series, across, y.at, spots, chart);
    }),
  );
  addHover(picture, spots);
  return savable(picture, chart.title);
}

function scalesOf(chart, plot) {
  const points = chart.series.flatMap((series) => series.points);
  const xs = points.map((point) => point.x);
  const ys = [...points.flatMap((p) => [p.y, p.low, p.high, p.exact]), ...(chart.rules ?? []).map((r) => r.y)];
  const ticks = Math.max(3, Math.floor((plot.right - plot.left) / 60));
  const x = chart.x.labels
    ? labelScale(chart.x.labels, plot.left, plot.right)
    : (chart.x.log ? logScale : linearScale)(xs, plot.left, plot.right, ticks, 0.03);
  const heights = ys.filter(known);
  if (chart.y.fromZero) return [x, linearScale([0, 1.05 * extent(heights)[1]], plot.bottom, plot.top, 6, 0)];
  return [x, (chart.y.log ? logScale : linearScale)(heights, plot.bottom, plot.top, 6)];
}

function drawLegend(allSeries, width) {
  let [x, y] = [4, 0];
  const nodes = allSeries.filter((series) => series.name).flatMap((series) => {
    const name = shortened(series.name, Math.floor((width - 40) / 6.5));
    const length = 28 + 6.5 * name.length;
    if (x > 4 && x + length > width) [x, y] = [4, y + 17];
    x += length;
    return [
      svg("circle", { cx: x - length + 5, cy: y + 32, r: 4.5, fill: series.colour }),
      svg("text", { x: x - length + 14, y: y + 36 }, name),
    ];
  });
  return { nodes, height: y + 14 };
}

function drawAxes(chart, { left, right, top, bottom }, x, y) {
  const line = (d, stroke) => svg("path", { d, stroke, fill: "none" });
  const centred = (attributes, text) => svg("text", { "text-anchor": "middle", ...attributes }, text);
  return [
    ...y.ticks.flatMap(([value, text]) => [
      line(`M${left},${y.at(value)}H${right}`, "#e6e9ed"),
      svg("text", { x: left - 6, y: y.at(value) + 4, "text-anchor": "end" }, text),
    ]),
    ...x.ticks.flatMap(([value, text]) => [
      line(`M${x.at(value)},${bottom}v4`, INK),
      centred({ x: x.at(value), y: bottom + 18 }, text),
    ]),
    line(`M${left},${top}V${bottom}H${right}`, INK),
    centred({ x: (left + right) / 2, y: bottom + 38 }, shortened(chart.x.label, Math.floor((right - left) / 6))),
    centred({ transform: `translate(12,${(top + bottom) / 2}) rotate(-90)` }, chart.y.label),
  ];
}

function drawRule(rule, plot, x, y) {
  const d = known(rule.y) ? `M${plot.left},${y.at(rule.y)}H${plot.right}` : `M${x.at(rule.x)},${plot.top}V${plot.bottom}`;
  return svg("path", { d, stroke: rule.colour, "stroke-dasharray": known(rule.y) ? "5 4" : "1 3" });
}

function drawSteps({ points, colour, filled }, x, y, spots) {
  const corners = points.flatMap((point, n) => {
    const next = x((points[n + 1] ?? point).x);
    if (point.tip) spots.push([filled ? (x(point.x) + next) / 2 : x(point.x), y(point.y), point.tip]);
    return [[x(point.x), y(point.y)], [next, y(point.y)]];
  });
  if (filled) corners.unshift([corners[0][0], y(0)]);
  return svg("path", { d: trace(corners), stroke: colour, "stroke-width": 1.4, fill: filled ? colour : "none", "fill-opacity": 0.15 });
}

function drawEstimates({ points, colour }, x, y, spots, chart) {
  const isBound = (point) => chart.y.log && !(point.y > 0);
  const radius = points.length > 60 ? 1.5 : 3;
  const group = svg("g", { stroke: colour, fill: colour });
  for (const point of points) {
    const [cx, cy] = [x(point.x), y(isBound(point) ? point.high : point.y)];
    spots.push([cx, cy, point.tip]);
    const bound = isBound(point) ? "upper" : point.bound;
    if (bound) {
      group.append(svg("path", { class: "bound", d: `M${cx - 4},${cy}${BOUND_MARKS[bound]}`, fill: "none" }));
      continue;
    }
    if (known(point.high)) {
      const [low, high] = [y(point.low), y(point.high)];
      const d = `M${cx - radius},${low}h${2 * radius}M${cx},${low}V${high}M${cx - radius},${high}h${2 * radius}`;
      group.append(svg("path", { class: "interval", d }));
    }
    group.append(svg("circle", { class: "estimate", cx, cy, r: radius, stroke: "none" }));
  }
  const exact = points.filter((point) => known(point.exact) && (point.exact > 0 || !chart.y.log));
  const places = exact.map((point) => [x(point.x), y(point.exact)]);
  spots.push(...places.map((place, n) => [...place, exact[n].tip]));
  if (chart.x.labels || exact.length < points.length || exact.length === 1) {
    const d = places.map(([cx, cy]) => `M${cx},${cy - 7}l7,7l-7,7l-7,-7z`).join("");
    if (d) group.append(svg("path", { class: "exact", d, fill: "none" }));
  } else {
    group.append(svg("path", { class: "exact", d: trace(places), fill: "none", "stroke-width": 1.5 }));
  }
  if (!chart.x.labels && !exact.length) {
    const seen = points.filter((point) => !isBound(point)).map((point) => [x(point.x), y(point.y)]);
    if (seen.length) group.append(svg("path", { d: trace(seen), fill: "none", "stroke-dasharray": "2 3" }));
  }
  return group;
}

// Shows the nearest spot's text, and that of any other in the same place. A spot is [x, y, text].
function addHover(picture, spots) {
  const tip = document.getElementById("tip");
  const show = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    const distances = spots.map(([x, y]) => Math.hypot(x - at.x, y - at.y));
    const [least] = extent(distances);
    const texts = new Set(spots.filter((_, n) => distances[n] < least + 0.01).map((spot) => spot[2]));
    tip.hidden = least > 40 || !texts.size;
    tip.textContent = [...texts].slice(0, 4).join("\n\n");
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.max(4, event.clientY - tip.offsetHeight - 10)}px`;
  };
  const hide = (event) => (tip.hidden ||= event.pointerType !== "touch");
  filled(picture, { pointermove: show, pointerdown: show, pointerleave: hide }, []);
}

function savable(picture, title) {
  const name = title.toLowerCase().replace(/\W+/g, "-");
  const address = () => `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(picture))}`;
  const savePng = async () => {
    const image = html("img", { src: address() });
    await image.decode();
    const { width, height } = picture.getBoundingClientRect();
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

// A place for charts, which are drawn at their true width so that text keeps its size on a phone.
function chartArea() {
  const node = html("div", { class: "charts" });
  let [charts, width] = [[], 0];
  const draw = () => {
    width = node.clientWidth;
    const column = Math.max(260, Math.floor(parseFloat(getComputedStyle(node).gridTemplateColumns) || 0));
    node.replaceChildren(...charts.map((chart) => chartFigure(chart, column)));
  };
  addEventListener("resize", () => node.clientWidth !== width && draw());
  return { node, show: (next) => ((charts = next), draw()) };
}

addEventListener("scroll", () => (document.getElementById("tip").hidden = true));
