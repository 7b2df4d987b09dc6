// Figures against one axis of the grid, with the other axes held or shown as separate lines.

const FIGURES = {
  samples: ["Mean samples", "samples"],
  error: ["Wrong decisions", "share of trials"],
  time: ["Mean time", "seconds"],
  lead: ["The legitimate centre's lead", "seconds"],
  first: ["Decided before the legitimate centre", "trials' share"],
  gap: ["Gap to the legitimate centre", "samples"],
  change_delay: ["Delay after the change", "seconds"],
  false_alarms_share: ["False alarms", "share of decisions"],
  samples_per_decision: ["Samples per decision", "samples"],
  forced_error_best: ["Wrong when forced to guess", "share of guesses"],
  windows_judged: ["Windows judged", "judged share"],
  windows_false_alarms: ["Alarms with no injected fault", "windows' share"],
  windows_caught: ["Injected faults caught", "caught share"],
  network_delivery_ratio: ["Delivery", "delivered share"],
  network_energy_per_report: ["Energy for a delivered report", "joules"],
  network_energy_per_decision: ["Energy for a decision", "joules"],
  network_projected_lifetime: ["Projected lifetime", "seconds"],
  network_lifetime: ["Time to the first death", "seconds"],
};
const ENDS = ["_low", "_high", "_exact", "_bound"];
const BOUNDS = { lower: "at least ", upper: "at most ", neither: "cut off at " };
const ALL = -1;
const MOST_LINES = 4;

// The report's data, with ways to look things up in it.
class Data {
  constructor(stored) {
    Object.assign(this, stored);
    this.byName = new Map(this.columns.map((column) => [column.name, column]));
    this.rows = this.points.map((_, row) => row);
    this.firstRows = new Map(this.rows.map((row) => [this.points[row], row]).reverse());
    this.centres = [...new Set(this.byName.get("centre").cells)];
    this.strides = this.shape.map((_, axis) => this.shape.slice(axis + 1).reduce((a, b) => a * b, 1));
    const isEnd = (name) => ENDS.some((end) => name.endsWith(end) && this.byName.has(name.slice(0, -end.length)));
    this.main = this.columns.filter(({ name }) => !isEnd(name) || name.endsWith("_exact"));
    this.figures = this.columns.filter(
      ({ name, scope, cells }) => scope !== "setting" && name !== "seed" && !isEnd(name) && typeof cells.find(known) === "number",
    );
  }

  cell(name, row) { return this.byName.get(name)?.cells[row] ?? null; }
  // Which bound a figure is, if it was cut off or is of something that never happened.
  bound(name, row) {
    const open = known(this.cell(`${name}_low`, row)) && !known(this.cell(`${name}_high`, row));
    return this.cell(`${name}_bound`, row) ?? (open ? "lower" : null);
  }

  place(row, axis) { return Math.floor(this.points[row] / this.strides[axis]) % this.shape[axis]; }
  setting(key, axis, place) { return this.cell(key, this.firstRows.get(place * this.strides[axis])); }
  axisName(axis) { return this.axes[axis].join(", "); }
  placeName(axis, place) { return this.axes[axis].map((key) => shown(this.setting(key, axis, place))).join(", "); }
  places(axis) { return Array.from({ length: this.shape[axis] }, (_, place) => place); }
  colour(centre) { return COLOURS[this.centres.indexOf(centre) % COLOURS.length]; }

  pointName(point) {
    const row = this.firstRows.get(point);
    return this.axes.flat().map((key) => `${key} = ${shown(this.cell(key, row))}`).join(", ");
  }
}

const under = (hypothesis) => (hypothesis ? ` under ${hypothesis.toUpperCase()}` : "");

function showCurves(data) {
  if (!data.figures.length) return;
  const view = {
    along: data.shape.indexOf(Math.max(...data.shape)),
    held: data.shape.map(() => 0),
    figures: Object.keys(FIGURES).filter((name) => data.byName.has(name)),
    scale: "automatic",
  };
  const compared = data.shape.findIndex((n, axis) => axis !== view.along && n > 1 && n <= MOST_LINES);
  if (compared >= 0) view.held[compared] = ALL;
  const [controls, area] = [html("div", { class: "controls" }), chartArea()];
  const draw = () => area.show(view.figures.flatMap((name) => curveCharts(data, view, data.byName.get(name))));
  const set = (target, key) => (value) => ((target[key] = value), draw());
  const heldMenus = () =>
    data.shape.flatMap((length, axis) => {
      if (axis === view.along) return [];
      const options = data.places(axis).map((place) => [place, data.placeName(axis, place)]);
      if (length > 1 && length <= MOST_LINES) options.unshift([ALL, "all"]);
      return [menu(data.axisName(axis), options, view.held[axis], set(view.held, axis))];
    });
  const held = html("span", { style: "display: contents" }, heldMenus());
  const turn = (axis) => (set(view, "along")(axis), held.replaceChildren(...heldMenus()));
  const figures = [[view.figures, "the main ones"], ...data.figures.map(({ name }) => [[name], name])];
  controls.append(
    menu("Figures", figures, view.figures, set(view, "figures")),
    menu("Scale", ["automatic", "linear", "logarithmic"].map((s) => [s, s]), view.scale, set(view, "scale")),
    ...(data.axes.length > 1 ? [menu("Against", data.axes.map((_, a) => [a, data.axisName(a)]), view.along, turn)] : []),
    held,
  );
  section("curves", controls, area.node);
  draw();
}

function curveCharts(data, view, { name, scope }) {
  const others = data.shape.map((_, axis) => axis).filter((axis) => axis !== view.along);
  const inView = data.rows.filter((row) => others.every((axis) => [ALL, data.place(row, axis)].includes(view.held[axis])));
  const rows = inView.filter((row) => known(data.cell(name, row)));
  const compared = others.filter((axis) => view.held[axis] === ALL);
  const lineOf = (row) => [
    ...(scope === "point" ? [] : [data.cell("centre", row)]),
    ...compared.map((axis) => `${data.axisName(axis)} = ${data.placeName(axis, data.place(row, axis))}`),
  ].join(", ");
  const lines = [...new Set(inView.map(lineOf))];
  const colourOf = (row) =>
    compared.length || scope === "point" ? COLOURS[lines.indexOf(lineOf(row)) % COLOURS.length] : data.colour(data.cell("centre", row));
  const [title, unit] = FIGURES[name] ?? [name, name];
  const x = horizontal(data, view.along, scope);
  const panelOf = (row) => (scope === "hypothesis" && data.axes.length ? data.cell("hypothesis", row) : null);
  const wantsLog = unit.startsWith("share") || spansDecades(rows.map((row) => data.cell(name, row)));
  const drawable = rows.every((row) => data.cell(name, row) > 0 || (data.cell(name, row) === 0 && data.cell(`${name}_high`, row) > 0));
  const y = { label: unit, log: drawable && (view.scale === "automatic" ? wantsLog : view.scale === "logarithmic") };
  return [...grouped(rows, panelOf)].map(([hypothesis, panel]) => ({
    title: title + under(hypothesis), x, y,
    series: [...grouped(panel, lineOf)].map(([line, own]) => ({
      name: line,
      colour: colourOf(own[0]),
      points: [...grouped(own, x.of)].map(([at, [row]]) => estimateAt(data, name, row, at, line)).sort((a, b) => a.x - b.x),
    })),
  }));
}

function spansDecades(values) {
  const [low, high] = extent(values);
  return low > 0 && high >= 50 * low;
}

// The horizontal axis, whose `of` gives a row's position on it.
function horizontal(data, along, scope) {
  if (along < 0) {
    if (scope !== "hypothesis") return { label: "", labels: [""], of: () => 0 };
    return { label: "truth", labels: ["H0", "H1"], of: (row) => Number(data.cell("hypothesis", row) === "h1") };
  }
  const [key] = data.axes[along];
  const values = data.places(along).map((place) => data.setting(key, along, place));
  if (key !== "seed" && values.every((value) => typeof value === "number") && new Set(values).size === values.length) {
    const label = data.axes[along].length > 1 ? `${key} (with ${data.axes[along].slice(1).join(", ")})` : key;
    return { label, log: spansDecades(values) && !evenlySpaced(values), of: (row) => data.cell(key, row) };
  }
  const labels = data.places(along).map((place) => data.placeName(along, place));
  return { label: data.axisName(along), labels, of: (row) => data.place(row, along) };
}

function evenlySpaced(values) {
  const [least, most] = extent(values.slice(1).map((value, n) => Math.abs(value - values[n])));
  return values.length > 2 && most < 2 * least;
}

function estimateAt(data, name, row, x, line) {
  const [y, low, high, exact] = ["", ...ENDS].map((end) => data.cell(name + end, row));
  const bound = data.bound(name, row);
  const tip = [
    line,
    data.pointName(data.points[row]),
    `${name}: ${BOUNDS[bound] ?? ""}${shown(y)}`,
    known(high) && !bound && `95% interval: ${shown(low)} to ${shown(high)}`,
    known(exact) && `exact: ${shown(exact)}`,
  ];
  return { x, y, low, high, exact, bound, tip: tip.filter(Boolean).join("\n") };
}
