// One chart, as an SVG that carries its own style, legend and notes, so that it can be saved as it is.
//
// A chart is {title, x, y, series, rules, legend, notes, held}. An axis is {label, log, labels,
// categories, fromZero}. A series is {name, colour, style, tag, centre, front, points, steps, filled},
// and a point {x, y, low, high, exact, bound, broken, ringed, head, tip}. A rule is {x or y, colour}.

// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000", "#777"];
const [INK, SOFT] = ["#1c2330", "#566070"];
// A series' style picks one of each, so 30 styles differ in one or both.
const MARKERS = [
  "m-3.2,0a3.2,3.2 0 1 0 6.4,0a3.2,3.2 0 1 0 -6.4,0",
  "m-3,-3h6v6h-6z",
  "m0,-4.4l4.4,4.4l-4.4,4.4l-4.4,-4.4z",
  "m-1.3,-4.4h2.6v3.1h3.1v2.6h-3.1v3.1h-2.6v-3.1h-3.1v-2.6h3.1z",
  "m0,-5.2l1.4,3.4l3.6,0.2l-2.8,2.4l0.9,3.5l-3.1,-1.9l-3.1,1.9l0.9,-3.5l-2.8,-2.4l3.6,-0.2z",
  "m-4,-3.6l8,7.2v-7.2l-8,7.2z",
];
const DASHES = ["none", "6 3", "1.5 2.5", "8 3 1.5 3", "12 4"];
// A bound is its series' marker, with an arrow towards where the whole mean lies.
const [UP, DOWN] = ["v-12m-3,4l3,-4l3,4m-3,8", "v16m-3,-4l3,4l3,-4m-3,-12"];
const BOUND_MARKS = { lower: UP, upper: DOWN, neither: UP + DOWN };
const MARK_NOTES = {
  interval: "Error bars: 95% intervals.",
  exactLine: "Lines: exact values. Marks: simulated.",
  exact: "Wide dashes: exact values.",
  lower: "↑ Only a lower bound: trials ended undecided, or before the event.",
  upper: "↓ Only an upper bound: trials ended undecided.",
  unseen: "↓ Never seen: the upper end of its 95% interval.",
  neither: "↕ No mean or bound: trials of both centres ended undecided.",
  broken: "× The centre breaks its error bounds there.",
};
// The least height of an axis, as a share of its values. Without intervals, nothing shows the noise.
const LEAST_SPAN = { withIntervals: 0.002, without: 0.05 };
const WIDTH_ON_PAPER = 420;
const trace = (pairs) => pairs.map((pair, n) => (n ? "L" : "M") + pair.map((v) => v.toFixed(1))).join("");
const stroke = (d, colour, more) => svg("path", { d, stroke: colour, fill: "none", ...more });
const textLines = (lines, x, y, step, more) => lines.map((line, n) => svg("text", { x, y: y + n * step, ...more }, line));
const CENTRED = { "text-anchor": "middle" };

// The title, legend and notes around a body. `drawBody(top, spots)` gives {nodes, bottom, notes}.
function framed(chart, width, legend, drawBody) {
  const title = wrapped(chart.title, width - 8, "bold 14px");
  const key = drawLegend(legend, width, 17 * title.length + 15);
  const spots = [];
  const body = drawBody(key.bottom, spots);
  const notes = [chart.held, [...(chart.notes ?? []), ...(body.notes ?? [])].join(" "), body.key];
  const lines = notes.filter(Boolean).flatMap((note) => wrapped(note, width - 8, "11px"));
  const height = Math.round(body.bottom + 14 * lines.length + 6);
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`, width, height, role: "img", "aria-label": chart.title,
      "font-family": FONT, "font-size": 12, fill: INK,
    },
    svg("rect", { width, height, fill: "#fff" }),
    textLines(title, 4, 15, 17, { "font-size": 14, "font-weight": "bold" }),
    svg("g", { class: "legend" }, key.nodes),
    body.nodes,
    svg("g", { class: "notes", "font-size": 11, fill: SOFT }, textLines(lines, 4, body.bottom + 14, 14)),
  );
  addHover(picture, spots);
  return savable(picture, [chart.title, chart.held ?? ""].join(" "));
}

// An entry is a series, or {name, colour, swatch}, whose swatch is a path.
function drawLegend(entries, width, top) {
  let [x, y] = [4, top];
  const nodes = entries.filter((entry) => entry.name).flatMap((entry) => {
    const lines = wrapped(entry.tag ? `${entry.tag}: ${entry.name}` : entry.name, width - 44);
    const indent = entry.swatch ? 16 : 34;
    const length = lines.length > 1 ? width : indent + textWidth(lines[0]);
    if (x > 4 && x + length > width - 4) [x, y] = [4, y + 16];
    const drawn = entry.swatch
      ? [svg("path", { d: `M${x + 6},${y - 4}${entry.swatch}`, fill: entry.colour })]
      : [stroke(`M${x},${y - 4}h30`, entry.colour, dashOf(entry)), ...(entry.steps ? [] : [marker(entry, x + 15, y - 4)])];
    drawn.push(...textLines(lines, x + indent, y, 14));
    [x, y] = [x + length + 14, y + 14 * (lines.length - 1)];
    return drawn;
  });
  return { nodes, bottom: nodes.length ? y + 12 : top - 4 };
}

const dashOf = ({ style = 0 }) => ({ "stroke-dasharray": DASHES[style % DASHES.length], "stroke-width": 1.3 });

// The square is hollow, or at this size it would pass for the circle.
function marker({ style = 0, colour }, x, y, more) {
  const shape = style % MARKERS.length;
  const paint = shape === 1 ? { fill: "#fff", "stroke-width": 1.3 } : { fill: colour, "stroke-width": 0.4 };
  return svg("path", { d: `M${x},${y}${MARKERS[shape]}`, stroke: colour, ...paint, ...more });
}

function chartFigure(chart, width) {
  return framed(chart, width, chart.legend ?? chart.series, (top, spots) => {
    const tagged = chart.series.filter((series) => series.tag);
    const height = Math.max(Math.min(260, width * 0.55), 11 * tagged.length);
    const plot = { top, bottom: top + height, right: width - (tagged.length ? 40 : 14) };
    const y = verticalScale(chart, plot);
    const caption = wrapped(chart.y.label, height + 20);
    plot.left = 14 * caption.length + 12 + extent([16, ...y.ticks.map(([, text]) => textWidth(text))])[1];
    const x = horizontalScale(chart, plot);
    const axes = drawAxes(chart.x.label, caption, plot, x, y);
    const marks = new Set();
    const across = (series) => {
      const [place, many] = [chart.series.indexOf(series) - (chart.series.length - 1) / 2, chart.series.length + 1];
      const aside = chart.x.categories && !chart.x.own ? place * Math.min(16, (x.at(1) - x.at(0)) / many) : 0;
      return (value) => x.at(value) + aside;
    };
    const backToFront = [false, true].flatMap((front) => chart.series.filter((series) => Boolean(series.front) === front));
    const depths = markDepths(backToFront, across, y.at, chart);
    const draw = (series) => (series.steps ? drawSteps : drawEstimates)(series, across(series), y.at, spots, chart, marks, depths);
    const drawn = new Map(chart.series.map((series) => [series, draw(series)]));
    const nodes = [
      ...axes.nodes,
      ...(chart.rules ?? []).map((rule) => drawRule(rule, plot, x, y)),
      ...backToFront.map((series) => drawn.get(series)),
      ...drawTags(tagged, across, y.at, plot, chart),
    ];
    const notes = Object.keys(MARK_NOTES).filter((mark) => marks.has(mark)).map((mark) => MARK_NOTES[mark]);
    return { nodes, bottom: axes.bottom, notes, key: x.key };
  });
}

// For each point, how many other centres' marks are drawn over its own.
function markDepths(backToFront, across, y, chart) {
  const [depths, above] = [new Map(), new Map()];
  for (const series of backToFront.filter(({ centre }) => centre).reverse()) {
    for (const point of series.points) {
      const [column, height] = [Math.round(across(series)(point.x)), y(heightOf(point, chart))];
      if (!above.has(column)) above.set(column, []);
      const covering = above.get(column).filter(([centre, at]) => centre !== series.centre && Math.abs(at - height) < 2);
      depths.set(point, Math.min(2, new Set(covering.map(([centre]) => centre)).size));
      above.get(column).push([series.centre, height]);
    }
  }
  return depths;
}

function verticalScale(chart, { top, bottom }) {
  const points = chart.series.flatMap((series) => series.points);
  const ends = (p) => (p.bound ? [p.y] : [p.y, p.low, p.high, p.exact]);
  const heights = [...points.flatMap(ends), ...(chart.rules ?? []).map((rule) => rule.y)].filter(known);
  if (chart.y.fromZero) return linearScale([0, 1.05 * extent(heights)[1]], bottom, top, 6, 0);
  const least = LEAST_SPAN[points.some((point) => known(point.high)) ? "withIntervals" : "without"];
  return (chart.y.log ? logScale : linearScale)(widened(heights, least), bottom, top, 6);
}

function horizontalScale(chart, { left, right }) {
  if (chart.x.categories) return categoryScale(chart.x.categories, left, right);
  if (chart.x.labels) return labelScale(chart.x.labels, left, right);
  const xs = chart.series.flatMap((series) => series.points.map((point) => point.x));
  return (chart.x.log ? logScale : linearScale)(xs, left, right, Math.max(4, Math.floor((right - left) / (chart.x.log ? 55 : 42))), 0.03);
}

function drawAxes(label, caption, { left, right, top, bottom }, x, y) {
  const below = bottom + 20 + 14 * extent([1, ...x.ticks.map((tick) => tick.length - 1)])[1];
  const lines = wrapped(label, right - left + 20);
  const upright = (line, n) => svg("text", { ...CENTRED, transform: `translate(${12 + 14 * n},${(top + bottom) / 2}) rotate(-90)` }, line);
  const nodes = [
    ...y.ticks.flatMap(([value, text]) => [
      stroke(`M${left},${y.at(value)}H${right}`, "#e6e9ed"),
      svg("text", { x: left - 6, y: y.at(value) + 4, "text-anchor": "end" }, text),
    ]),
    ...x.ticks.flatMap(([value, ...texts]) => [
      stroke(`M${x.at(value)},${bottom}v4`, INK),
      ...textLines(texts, Math.min(x.at(value), right + 13 - textWidth(texts[0]) / 2), bottom + 17, 14, CENTRED),
    ]),
    stroke(`M${left},${top}V${bottom}H${right}`, INK),
    svg("g", { class: "x-label" }, textLines(lines, (left + right) / 2, below, 14, CENTRED)),
    svg("g", { class: "y-label" }, caption.map(upright)),
  ];
  return { nodes, bottom: below + 14 * lines.length - 10 };
}

function drawRule(rule, plot, x, y) {
  const d = known(rule.y) ? `M${plot.left},${y.at(rule.y)}H${plot.right}` : `M${x.at(rule.x)},${plot.top}V${plot.bottom}`;
  return stroke(d, rule.colour, { "stroke-dasharray": known(rule.y) ? "5 4" : "1 3" });
}

function drawSteps(series, x, y, spots) {
  const { points, colour, filled } = series;
  const corners = points.flatMap((point, n) => {
    const next = x((points[n + 1] ?? point).x);
    if (point.tip) spots.push({ ...point, series, x: filled ? (x(point.x) + next) / 2 : x(point.x), y: y(point.y) });
    return [[x(point.x), y(point.y)], [next, y(point.y)]];
  });
  if (filled) corners.unshift([corners[0][0], y(0)]);
  return svg("path", { d: trace(corners), stroke: colour, "stroke-width": 1.4, fill: filled ? colour : "none", "fill-opacity": 0.15 });
}

// A logarithmic axis has no place for something that never happened, but for its bound.
const isUnseen = (point, chart) => chart.y.log && !(point.y > 0);
const heightOf = (point, chart) => (isUnseen(point, chart) ? point.high : point.y);

function drawEstimates(series, x, y, spots, chart, marks, depths) {
  const { points, colour } = series;
  const group = svg("g", { class: "series", stroke: colour });
  const hasExact = (point) => known(point.exact) && (point.exact > 0 || !chart.y.log);
  const isMean = (point) => !point.bound && !isUnseen(point, chart);
  const exactLine = !chart.x.categories && chart.series.every((each) => each.points.length > 1 && each.points.every(hasExact));
  if (!chart.x.categories) {
    // The line goes faint at a bound, which is no mean.
    const d = points.map((point, n) => {
      const joined = n && (exactLine || isMean(points[n - 1]));
      return exactLine || isMean(point) ? `${joined ? "L" : "M"}${x(point.x).toFixed(1)},${y(exactLine ? point.exact : point.y).toFixed(1)}` : "";
    });
    // What lies under another centre's is drawn larger, so that both show.
    const depth = extent(points.map((point) => depths.get(point) ?? 0))[0];
    const halo = depth ? { "stroke-width": 2 + 3 * depth, opacity: 0.35 } : {};
    group.append(stroke(d.join(""), colour, { class: exactLine ? "line exact" : "line", ...dashOf(series), ...halo }));
    const legs = points.slice(1).map((point, n) => [points[n], point]).filter((leg) => !exactLine && leg.some((end) => end.bound));
    const faint = legs.map((leg) => trace(leg.map((end) => [x(end.x), y(heightOf(end, chart))]))).join("");
    if (faint) group.append(stroke(faint, colour, { class: "between-bounds", ...dashOf(series), opacity: 0.4 }));
    if (exactLine) marks.add("exactLine");
  }
  for (const point of points) {
    const [cx, cy] = [x(point.x), y(heightOf(point, chart))];
    spots.push({ ...point, series, x: cx, y: cy });
    if (hasExact(point)) spots.push({ ...point, series, x: cx, y: y(point.exact) });
    if (hasExact(point) && !exactLine) {
      group.append(stroke(`M${cx - 8},${y(point.exact)}h16`, colour, { class: "exact", "stroke-width": 1.6 }));
      marks.add("exact");
    }
    if (!isMean(point)) {
      group.append(stroke(`M${cx},${cy}${BOUND_MARKS[point.bound ?? "upper"]}`, colour, { class: "arrow" }));
      marks.add(point.bound ?? "unseen");
    } else if (known(point.high)) {
      const [low, high] = [y(point.low), y(point.high)];
      group.append(stroke(`M${cx - 3},${low}h6M${cx},${low}V${high}M${cx - 3},${high}h6`, colour, { class: "interval" }));
      marks.add("interval");
    }
    const size = (points.length > 60 ? 0.5 : 1) * (1 + 0.6 * (depths.get(point) ?? 0));
    const transform = size === 1 ? undefined : `translate(${cx * (1 - size)},${cy * (1 - size)}) scale(${size})`;
    group.append(marker(series, cx, cy, { class: isMean(point) ? "estimate" : "bound", transform, "fill-opacity": isMean(point) ? undefined : 0.35 }));
    if (point.broken) {
      group.append(stroke(`M${cx - 6},${cy - 6}l12,12m0,-12l-12,12`, INK, { class: "broken", "stroke-width": 1.2 }));
      marks.add("broken");
    }
    if (point.ringed) group.append(svg("circle", { class: "best", cx, cy, r: 9, fill: "none", stroke: INK }));
  }
  return group;
}

// Each line's letter, beyond its end. They keep the ends' order, and are pushed apart.
function drawTags(allSeries, across, y, plot, chart) {
  const ends = allSeries.map((series) => {
    const last = series.points.at(-1);
    return { series, x: across(series)(last.x), y: y(heightOf(last, chart)) };
  });
  ends.sort((a, b) => a.y - b.y);
  let above = -Infinity;
  return ends.flatMap((end, n) => {
    above = Math.min(Math.max(end.y, above + 11), plot.bottom - 11 * (ends.length - 1 - n));
    return [
      stroke(trace([[end.x + 4, end.y], [plot.right + 18, above]]), "#b9c0ca", { "stroke-width": 0.6 }),
      svg("text", { class: "tag", x: plot.right + 20, y: above + 3.5, "font-size": 10 }, end.series.tag),
    ];
  });
}

// A place for charts, which are drawn at their true width so that text keeps its size on a phone.
// A chart of another kind brings its own `draw`.
function chartArea() {
  const node = html("div", { class: "charts" });
  let [charts, width, printing] = [[], 0, false];
  const draw = (onPaper) => {
    width = node.clientWidth;
    const column = onPaper ?? Math.max(260, Math.floor(parseFloat(getComputedStyle(node).gridTemplateColumns) || 0));
    hideTip();
    node.replaceChildren(...charts.map((chart) => (chart.draw ?? chartFigure)(chart, column)));
  };
  const refit = () => !printing && node.clientWidth !== width && draw();
  for (const event of ["resize", "load"]) addEventListener(event, refit);
  addEventListener("beforeprint", () => ((printing = true), draw(WIDTH_ON_PAPER)));
  addEventListener("afterprint", () => ((printing = false), draw()));
  return { node, show: (next) => ((charts = next), draw()) };
}
