// Charts of horizontal bars: drops by cause, the race, and a run's main figure.
//
// Such a chart is {title, x, rows, legend, notes, held}. A row is {label, parts, text, broken, apart},
// and its parts, {y, low, high, bound, colour, tip}, are stacked.

const SQUARE = "m-5,-5h10v10h-10z";
const MOST_BARS = 60;

function barFigure(chart, width) {
  return framed(chart, width, chart.legend ?? [], (top, spots) => {
    const widest = (texts) => extent([0, ...texts.map((text) => textWidth(text))])[1];
    const textOf = (row) => row.text + (row.broken ? " ×" : "");
    const labels = widest(chart.rows.map((row) => row.label));
    const beside = labels < 0.4 * width;
    const [left, right] = [beside ? labels + 14 : 8, width - 12 - widest(chart.rows.map(textOf))];
    const total = (row) => row.parts.reduce((sum, part) => sum + (part.bound ? part.y : part.high ?? part.y), 0);
    const x = linearScale([0, chart.x.end ?? (extent(chart.rows.map(total))[1] || 1)], left, right, Math.max(3, Math.floor((right - left) / 55)), 0);
    const [thickness, marks] = [chart.rows.length > 8 ? 13 : 24, new Set()];
    let y = top;
    const nodes = chart.rows.flatMap((row) => {
      if (row.apart) y += 8;
      const lines = beside ? [] : wrapped(row.label, width - 16);
      const drawn = textLines(lines, left + 4, y + 12, 14);
      y += 14 * lines.length + (beside ? 0 : 3);
      const middle = y + thickness / 2;
      if (beside) drawn.push(svg("text", { x: left - 6, y: middle + 4, "text-anchor": "end" }, row.label));
      let sum = 0;
      for (const part of row.parts) {
        const [from, to] = [x.at(sum), x.at((sum += part.y))];
        spots.push({ x: (from + to) / 2, reach: (to - from) / 2, y: middle, head: row.head ?? row.label, tip: part.tip });
        if (part.bound) {
          drawn.push(stroke(`M${to - 8},${middle - 5}v10l8,-5z`, part.colour, { class: "bound" }));
          drawn.push(stroke(`M${from},${middle}H${to - 8}`, part.colour, { "stroke-dasharray": "1 3" }));
          marks.add("▷ Only a lower bound: trials ended undecided.");
          continue;
        }
        drawn.push(svg("rect", { class: "bar", x: from, y, width: to - from, height: thickness, fill: part.colour }));
        if (!known(part.high)) continue;
        const [low, high] = [x.at(part.low), x.at(part.high)];
        drawn.push(stroke(`M${low},${middle - 4}v8m0,-4H${high}m0,-4v8`, INK, { class: "interval" }));
        marks.add(MARK_NOTES.interval);
      }
      drawn.push(svg("text", { x: x.at(total(row)) + 5, y: middle + 4 }, textOf(row)));
      if (row.broken) marks.add(MARK_NOTES.broken);
      y += thickness + (thickness > 20 ? 10 : 4);
      return drawn;
    });
    const axes = drawAxes(chart.x.label, [], { left, right, top, bottom: y }, x, { ticks: [] });
    const rules = (chart.rules ?? []).map((rule) => drawRule(rule, { top, bottom: y }, x));
    return { nodes: [...nodes, ...rules, ...axes.nodes], bottom: axes.bottom, notes: [...marks] };
  });
}

// A share as a part of a bar, in per cent.
const shareOf = ({ y, low, high }, colour, tip) => ({ y: 100 * y, low: 100 * low, high: known(high) ? 100 * high : null, colour, tip });

// The one chart of drops by cause, if the scenario has a shared network.
function dropCharts(data, view) {
  if (!data.byName.has("network_delivery_ratio")) return [];
  const causes = data.causes.flatMap((cause, n) => {
    const column = data.byName.get(`drops_${cause}`);
    return column ? [{ ...column, colour: NEUTRAL[n] }] : [];
  });
  const part = ({ cells, colour, title }, row) => shareOf({ y: cells[row] ?? 0 }, colour, `${title}: ${percent(cells[row] ?? 0)} of reports`);
  const notes = ["Reports still in flight at the end are left out.", ...(causes.length ? [] : ["No report was dropped."])];
  const chart = { draw: barFigure, title: `Drops by cause, on the way to ${data.centres[0].name}`, x: { label: "Dropped (% of reports)" }, notes };
  if (!data.swept) {
    const rows = causes.map((cause) => ({ label: cause.title, head: "", parts: [part(cause, 0)], text: percent(cause.cells[0]) }));
    if (data.headline.kind !== "drops") return rows.length ? [{ ...chart, rows }] : [];
    const delivery = data.estimate("network_delivery_ratio", 0);
    const parts = [shareOf(delivery, data.colour(data.centres[0].name), delivery.text)];
    rows.unshift({ label: "Delivered", parts, text: percent(delivery.y) });
    return [{ ...chart, rows, title: `Delivery to ${data.centres[0].name}, and drops by cause`, x: { label: "Outcome (% of reports)" } }];
  }
  const { rows: visible, compared, held } = inView(data, view);
  const groups = grouped(visible.filter((row) => known(data.cell("network_delivery_ratio", row))), (row) => data.pointName(data.points[row], compared));
  const points = [...new Set([...groups.values()].flat().map((row) => data.points[row]))];
  const every = Math.ceil(points.length / MOST_BARS);
  if (every > 1) notes.push(`One point in ${every} is shown.`);
  const { texts } = data.wording[view.along];
  const rows = points.filter((_, n) => n % every === 0).map((point, n, kept) => {
    const apart = n > 0 && data.pointName(point, compared) !== data.pointName(kept[n - 1], compared);
    const row = data.firstRows.get(point);
    const label = [texts[data.place(point, view.along)], data.pointName(point, compared)].filter(Boolean).join(", ");
    const text = percent(causes.reduce((sum, { cells }) => sum + cells[row], 0));
    return { label, text, apart, head: `Dropped at ${data.pointName(point)}`, parts: causes.filter(({ cells }) => cells[row]).map((cause) => part(cause, row)) };
  });
  notes.unshift(`Rows: ${data.axisName(view.along)}.`);
  return rows.length ? [{ ...chart, rows, held, legend: causes.map(({ title, colour }) => ({ name: title, colour, swatch: SQUARE })) }] : [];
}

// How often each rival decides before the legitimate centre.
function raceChart(data) {
  const legitimate = data.centres[0].name;
  const racing = grouped(data.rows.filter((row) => known(data.cell("first", row))), (row) => data.cell("centre", row));
  const rows = [...racing].flatMap(([centre, own]) => {
    const bar = (name, row, label) => {
      const estimate = data.estimate(name, row);
      return { label, broken: estimate.broken, text: percent(estimate.y), parts: [shareOf(estimate, data.colour(centre), `Decides first: ${estimate.text}`)] };
    };
    return [bar("overall_first", own[0], `${centre}, overall`), ...own.map((row) => bar("first", row, centre + under(data.cell("hypothesis", row))))];
  });
  return {
    draw: barFigure, rows, title: `Who decides before ${legitimate}`, x: { label: `Decides before ${legitimate} (% of trials)`, end: 100 },
    legend: [...racing.keys()].map((centre) => ({ name: data.centreName(centre), colour: data.colour(centre), swatch: SQUARE })),
    rules: [{ x: 50, colour: INK }], notes: ["Past the dotted line, it is first in most trials.", BOTH_HYPOTHESES],
  };
}

// Some figures of one unit, with a bar for each centre and hypothesis.
function figureBars(data, names) {
  const columns = names.map((name) => data.byName.get(name));
  const rows = columns.flatMap(({ name, title, cells }) =>
    data.rows.filter((row) => known(cells[row])).map((row) => {
      const [centre, estimate] = [data.cell("centre", row), data.estimate(name, row)];
      const whose = centre + under(data.cell("hypothesis", row));
      const label = columns.length === 1 ? whose : title + (data.centres.length > 1 ? `, ${whose}` : "");
      const text = (estimate.bound ? "≥ " : "") + shown(estimate.y, 3);
      return { label, text, broken: estimate.broken, head: `${title}, ${whose}`, parts: [{ ...estimate, colour: data.colour(centre), tip: estimate.text }] };
    }),
  );
  const [{ title, heading, unit, scope }] = columns;
  const label = columns.length === 1 ? heading : unit[0].toUpperCase() + unit.slice(1);
  return {
    draw: barFigure, rows, title: columns.length === 1 ? `${title}, by centre` : "What the centres decided", x: { label },
    legend: data.centres.map(({ name }) => ({ name: data.centreName(name), colour: data.colour(name), swatch: SQUARE })),
    notes: scope === "hypothesis" ? [BOTH_HYPOTHESES] : [],
  };
}
