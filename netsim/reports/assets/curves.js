// Figures against one axis of the grid, with the other axes held or shown as separate lines.

const MAIN_FIGURES = [
  "samples", "time", "error", "undecided", "first", "lead", "gap", "forced_error_best", "change_delay",
  "change_detected", "change_first", "false_alarms_share", "false_alarms_mean_time", "samples_per_decision", "windows_judged",
  "windows_false_alarms", "windows_caught", "incidents", "network_delivery_ratio", "heard", "network_latency_p50",
  "network_energy_per_report", "network_energy_per_decision", "network_projected_lifetime", "network_lifetime",
  "network_first_death",
];
const RARE_EVENTS = ["error", "false_alarms_share"];
const OF_DELIVERY = /^(network_(delivery|latency|dropped)|packets_delivered)/;
const ALL = -1;
const DAY = 86400;
const [LINES_AT_FIRST, LINES_BESIDE_A_RIVAL, MOST_LINES] = [6, 4, 100];
// Tol's muted colours, for what belongs to no centre.
const NEUTRAL = ["#332288", "#cc6677", "#117733", "#999933", "#aa4499", "#44aa99", "#882255", "#88ccee"];

// The view of the headline: along its axis, through its best point.
function firstView(data) {
  const { along = data.shape.indexOf(Math.max(...data.shape)), through = 0 } = data.headline;
  const held = data.shape.map((_, axis) => data.place(through, axis));
  const compared = data.shape.findIndex((n, axis) => axis !== along && n > 1 && n <= LINES_AT_FIRST);
  if (compared >= 0) held[compared] = ALL;
  return { along, held, scale: "automatic" };
}

// The rows in a view, the axes that it compares, and what it holds in words.
function inView(data, { along, held }) {
  const others = [...data.shape.keys()].filter((axis) => axis !== along);
  const rows = data.rows.filter((row) => others.every((axis) => [ALL, data.place(data.points[row], axis)].includes(held[axis])));
  const [compared, fixed] = [true, false].map((all) => others.filter((axis) => (held[axis] === ALL) === all));
  return { rows, compared, held: heldAt(data.pointName(data.points[rows[0]], fixed)) };
}

function showCurves(data) {
  const marks = ({ scope, cells }) => (scope === "point" ? 1 : new Set(data.rows.filter((row) => known(cells[row])).map((row) => lineKey(data, scope, row))).size);
  const drawable = data.figures.filter((column) => data.swept || marks(column) > 1);
  const isMain = ({ name, cells }) =>
    MAIN_FIGURES.includes(name) && (name !== "undecided" || cells.some(Boolean)) && (name !== "heard" || data.centres.length > 1) &&
    (name !== "change_detected" || cells.some((share) => known(share) && share < 1)) &&
    !(name.endsWith("_lifetime") && data.byName.has("network_first_death"));
  const ordered = (columns) => columns.filter(isMain).sort((a, b) => MAIN_FIGURES.indexOf(a.name) - MAIN_FIGURES.indexOf(b.name));
  const main = ordered(drawable);
  const view = { ...firstView(data), figures: main };
  const [controls, area] = [html("div", { class: "controls" }), chartArea()];
  const drops = () => (view.figures === main && data.headline.kind !== "drops" ? dropCharts(data, view) : []);
  const draw = () => area.show([...view.figures.flatMap((column) => curveCharts(data, view, column)), ...drops()]);
  const set = (target, key) => (value) => ((target[key] = value), draw());
  const heldMenus = () =>
    data.shape.flatMap((length, axis) => {
      if (axis === view.along) return [];
      const options = [...data.wording[axis].texts.entries()];
      if (length > 1 && length <= MOST_LINES) options.unshift([ALL, "all"]);
      return [menu(data.axisName(axis), options, view.held[axis], set(view.held, axis))];
    });
  const held = html("span", { style: "display: contents" }, heldMenus());
  const turn = (axis) => (set(view, "along")(axis), held.replaceChildren(...heldMenus()));
  const figures = [[main, "the main ones"], ...drawable.map((column) => [[column], column.heading])];
  controls.append(
    menu("Figures", figures, main, set(view, "figures")),
    menu("Scale", ["automatic", "linear", "logarithmic"].map((s) => [s, s]), view.scale, set(view, "scale")),
    ...(data.axes.length > 1 ? [menu("Against", data.axes.map((_, a) => [a, data.axisName(a)]), view.along, turn)] : []),
    held,
  );
  // One number is no chart.
  const facts = ordered(data.figures.filter((column) => !drawable.includes(column))).flatMap(({ name, title, scope, cells }) => {
    const row = cells.findIndex(known);
    const whose = scope === "point" || data.centres.length === 1 ? "" : `, ${data.cell("centre", row)}`;
    return [html("dt", {}, title + whose), html("dd", {}, data.estimate(name, row).text)];
  });
  if (facts.length) section("curves", html("dl", { class: "facts" }, facts));
  if (drawable.length) section("curves", controls);
  if (drawable.length || drops().length) section("curves", area.node);
  draw();
}

const lineKey = (data, scope, row) => `${data.cell("centre", row)} ${scope === "hypothesis" && data.cell("hypothesis", row)}`;

// A centre has its colour, and a setting its marker and dashes. Many settings are also lettered
// and shaded, and then each centre has a chart of its own.
function curveCharts(data, view, { name, scope, title, heading }, best) {
  const { rows: visible, compared, held } = inView(data, view);
  // A centre that decides nothing makes no errors, which is no comfort.
  const isSilent = (row) => /^(overall_)?error$/.test(name) && data.cell(name.replace("error", "undecided"), row) === 1;
  const rows = visible.filter((row) => known(data.cell(name, row)) && !isSilent(row));
  const lineOf = (row) => compared.map((axis) => data.place(data.points[row], axis)).join();
  const lines = new Map([...grouped(visible, lineOf)].map(([line, [row]], style) => [line, { style, name: data.pointName(data.points[row], compared) }]));
  const centreOf = (row) => (scope === "point" ? "" : data.cell("centre", row));
  const x = horizontal(data, view.along, scope, rows);
  const apart = lines.size > LINES_BESIDE_A_RIVAL;
  const ordered = apart ? compared.find((axis) => data.wording[axis].numbers) : undefined;
  const hypothesisOf = (row) => (scope === "hypothesis" && data.swept ? data.cell("hypothesis", row) : null);
  const wantsLog = RARE_EVENTS.includes(name) || (!heading.includes("(share") && spansDecades(rows.map((row) => data.cell(name, row))));
  const positive = rows.every((row) => data.cell(name, row) > 0 || (data.cell(name, row) === 0 && data.cell(`${name}_high`, row) > 0));
  const inDays = heading.endsWith("(s)") && rows.some((row) => data.cell(name, row) > DAY);
  const y = { label: inDays ? `${title} (days)` : heading, log: positive && (view.scale === "automatic" ? wantsLog : view.scale === "logarithmic") };
  const evens = /^(overall_|change_)?first$/.test(name) && rows.some((row) => data.cell(name, row) > 0.35);
  const crosses = name === "lead" && rows.some((row) => data.cell(name, row) < 0);
  return [...grouped(rows, (row) => `${hypothesisOf(row)} ${apart && centreOf(row)}`).values()].map((panel) => {
    const [hypothesis, centres] = [hypothesisOf(panel[0]), [...new Set(panel.map(centreOf))].filter(Boolean)];
    const whither = OF_DELIVERY.test(name) ? `, to ${data.centres[0].name}` : "";
    const silent = new Set(visible.filter((row) => isSilent(row) && hypothesisOf(row) === hypothesis).map(centreOf));
    const named = title + whither + (apart && centres.length ? `, ${centres[0]},` : "") + under(hypothesis);
    const series = [...grouped(panel, (row) => `${centreOf(row)} ${lineOf(row)}`).values()].map((own) => {
      const [centre, { style, name: setting }] = [centreOf(own[0]), lines.get(lineOf(own[0]))];
      const tag = lines.size > LINES_AT_FIRST ? letters(style) : undefined;
      const whose = [centre, setting].filter(Boolean).join(", ");
      const points = [...grouped(own, x.of)].map(([at, [row]]) => {
        const estimate = data.estimate(name, row);
        for (const part of inDays ? ["y", "low", "high"] : []) estimate[part] &&= estimate[part] / DAY;
        const where = data.swept ? `, at ${data.pointName(data.points[row], [view.along])}` : scope === "hypothesis" ? under(data.cell("hypothesis", row)) : "";
        const ringed = best?.point === data.points[row] && [best.centre, ""].includes(centre);
        return { ...estimate, x: at, ringed, head: title + under(hypothesis) + where, tip: (whose && `${whose}: `) + estimate.text };
      });
      const hue = centre ? data.colour(centre) : NEUTRAL[known(ordered) ? 0 : style % NEUTRAL.length];
      const colour = known(ordered) ? shaded(hue, data.wording[ordered].numbers, data.place(data.points[own[0]], ordered)) : hue;
      // With no settings to tell apart, markers tell the centres apart in grey print.
      const drawn = compared.length || !centre ? style : data.centres.findIndex((each) => each.name === centre);
      return { centre, setting, tag, colour, front: data.isLegitimate(centre), style: drawn, points: points.sort((a, b) => a.x - b.x) };
    });
    const notes = [
      ...(name.startsWith("overall_") ? ["Averaged over H0 and H1."] : scope === "hypothesis" && !hypothesis ? [BOTH_HYPOTHESES] : hypothesisNotes(hypothesis)),
      ...(silent.size ? [`Not drawn where a centre decided nothing: ${[...silent].join(", ")}.`] : []),
      ...(known(ordered) ? [`${data.byName.get(data.axes[ordered][0]).title}: the darker, the higher.`] : []),
      ...(evens ? ["Above the level line, it is first more often than not."] : []),
      ...(crosses ? ["Below the level line, the legitimate centre is the slower."] : []),
      ...(series.some(({ points }) => points.some((point) => point.ringed)) ? [`◯ The ${best.highest ? "highest" : "lowest"}.`] : []),
    ];
    const rules = evens || crosses ? [{ y: evens ? 0.5 : 0, colour: SOFT }] : [];
    return { title: named.replace(/,$/, ""), x, y, held, notes, rules, series, centres, legend: legendOf(data, series, centres) };
  });
}

// A colour from light to dark, by the rank of one of the numbers.
function shaded(colour, numbers, place) {
  const rank = numbers.filter((number) => number < numbers[place]).length / (numbers.length - 1);
  ruler.fillStyle = colour; // which reads back as #rrggbb
  const [towards, share] = rank < 0.5 ? [255, 0.6 - 1.2 * rank] : [0, 1.3 * rank - 0.65];
  const channels = ruler.fillStyle.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  return `rgb(${channels.map((from) => Math.round(from + share * (towards - from)))})`;
}

// A to Z, then AA and so on.
const letters = (n) => (n < 26 ? "" : letters(Math.floor(n / 26) - 1)) + String.fromCharCode(65 + (n % 26));

function legendOf(data, series, centres) {
  if (!series[0].setting) return series.map((each) => ({ ...each, name: each.centre && data.centreName(each.centre) }));
  const settings = [...grouped(series, (each) => each.style).values()].map(([each]) => each);
  return [
    ...centres.map((centre) => ({ name: data.centreName(centre), colour: data.colour(centre), swatch: SQUARE })),
    ...settings.map((each) => ({ ...each, name: each.setting, colour: centres.length > 1 ? SOFT : each.colour })),
  ];
}

function spansDecades(values) {
  const [low, high] = extent(values);
  return low > 0 && high >= 50 * low;
}

// The horizontal axis, whose `of` gives a row's position on it.
function horizontal(data, along, scope, rows) {
  if (!data.swept && scope === "hypothesis") {
    return { label: "True hypothesis", categories: ["H0", "H1"], of: (row) => Number(data.cell("hypothesis", row) === "h1") };
  }
  if (!data.swept) {
    const categories = [...new Set(rows.map((row) => data.cell("centre", row)))];
    return { label: "Centre", categories, own: true, of: (row) => categories.indexOf(data.cell("centre", row)) };
  }
  const [{ numbers, texts }, label] = [data.wording[along], data.axisName(along)];
  const place = (row) => data.place(data.points[row], along);
  if (!numbers) return { label, categories: texts, of: place };
  return { label, log: spansDecades(numbers) && !evenlySpaced(numbers), of: (row) => numbers[place(row)] };
}

function evenlySpaced(values) {
  const [least, most] = extent(values.slice(1).map((value, n) => Math.abs(value - values[n])));
  return values.length > 2 && most < 2 * least;
}
