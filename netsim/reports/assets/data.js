// The report's data, with ways to look things up in it and to put them in words.

const ENDS = ["_low", "_high", "_exact", "_bound"];
const BOUNDS = { lower: "at least ", upper: "at most ", neither: "cut off at " };
const OF_SPEED = /^(overall_)?(samples|time|first|lead|gap)$/;
const under = (hypothesis) => (hypothesis ? ` under ${hypothesis.toUpperCase()}` : "");
const isBrief = (text) => text.length <= 24;
const percent = (share) => `${shown(100 * share, share > 0.999 && share < 1 ? Math.min(12, Math.ceil(-Math.log10(1 - share))) : 3)}%`;

class Data {
  constructor(stored) {
    Object.assign(this, stored);
    this.byName = new Map(this.columns.map((column) => [column.name, column]));
    this.rows = this.points.map((_, row) => row);
    this.firstRows = new Map(this.rows.map((row) => [this.points[row], row]).reverse());
    this.strides = this.shape.map((_, axis) => this.shape.slice(axis + 1).reduce((a, b) => a * b, 1));
    this.swept = this.firstRows.size > 1;
    const named = this.columns.filter(({ heading }) => heading);
    this.main = named.filter(({ name }) => !/^(overall|drops)_/.test(name));
    this.figures = this.main.filter(
      ({ name, scope, cells }) => scope !== "setting" && !/^seed$|_exact$/.test(name) && typeof cells.find(known) === "number",
    );
  }

  cell(name, row) { return this.byName.get(name)?.cells[row] ?? null; }
  // Which bound a figure is, if it was cut off or is of something that never happened.
  bound(name, row) {
    const open = known(this.cell(`${name}_low`, row)) && !known(this.cell(`${name}_high`, row));
    return this.cell(`${name}_bound`, row) ?? (open ? "lower" : null);
  }

  place(point, axis) { return Math.floor(point / this.strides[axis]) % this.shape[axis]; }
  places(axis) { return Array.from({ length: this.shape[axis] }, (_, place) => place); }
  axisName(axis) {
    const [first, ...others] = this.axes[axis].map((key) => this.byName.get(key));
    const partners = others.map(({ title }) => title[0].toLowerCase() + title.slice(1)).join(", ");
    return first.heading + (partners && `, with ${partners}`);
  }

  // A point's settings on these axes, each after its name.
  pointName(point, axes = this.shape.keys()) {
    return [...axes].map((axis) => this.wording[axis].names[this.place(point, axis)]).join(", ");
  }

  // The same for a narrow column. Long settings go by their number, which their cells then show.
  briefName(point) {
    const parts = this.wording.map(({ names }, axis) => {
      const place = this.place(point, axis);
      if (this.numbered(axis)) return `${this.byName.get(this.axes[axis][0]).title}\u00a0#${place + 1}`;
      return isBrief(names[place]) ? names[place] : this.wording[axis].texts[place];
    });
    return parts.join(", ");
  }

  numbered(axis) { return (this.wording[axis].numbered ??= !this.wording[axis].texts.every(isBrief)); }
  isLegitimate(centre) { return centre === this.centres[0].name; }

  // A swept key's value in a row. A column of numbers has its unit in the heading.
  setting(key, row) {
    const [axis, cell] = [this.axes.findIndex((keys) => keys.includes(key)), this.cell(key, row)];
    return typeof cell === "number" ? shown(cell, 12) : this.wording[axis].cells[key][this.place(this.points[row], axis)];
  }

  // Past the palette, hues go round by the golden angle.
  colour(centre) {
    const index = this.centres.findIndex(({ name }) => name === centre);
    return COLOURS[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 60%, ${30 + 12 * (index % 3)}%)`;
  }

  centreName(centre) {
    const { role } = this.centres.find(({ name }) => name === centre);
    return role && role !== centre ? `${centre} (${role})` : centre;
  }

  // A figure in one row, and the same in words.
  estimate(name, row) {
    const [y, low, high, exact] = ["", ...ENDS].map((end) => this.cell(name + end, row));
    const [bound, { unit, suffix, scope }] = [this.bound(name, row), this.byName.get(name)];
    const aside = [!suffix && unit, known(high) && !bound && `95% interval ${shown(low, 5)} to ${shown(high, 5)}`].filter(Boolean);
    const undecided = scope === "hypothesis" && name !== "undecided" && this.cell("undecided", row);
    const broken = OF_SPEED.test(name) && this.cell("broken", row);
    const text = [
      `${BOUNDS[bound] ?? ""}${shown(y, 5)}${suffix}${aside.length ? ` (${aside.join(", ")})` : ""}`,
      known(exact) && `exact ${shown(exact, 5)}`,
      undecided && `${percent(undecided)} undecided`,
      broken && "breaks its error bounds",
    ];
    return { y, low, high, exact, bound, broken, text: text.filter(Boolean).join("; ") };
  }
}

// What a saved chart must say of the hypotheses.
function hypothesisNotes(hypothesis) {
  return { h0: ["H0 is the normal state."], h1: ["H1 is the event to detect."] }[hypothesis] ?? [];
}
const BOTH_HYPOTHESES = "H0 is the normal state, and H1 the event to detect.";
const heldAt = (name) => name && `Held at ${name}.`;
