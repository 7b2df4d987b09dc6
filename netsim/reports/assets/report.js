// The headline, the sections that show one point at a time, and the start of the page.

function showHeadline(data) {
  const { kind, figure, figures, best } = data.headline;
  if (data.swept && kind !== "curve") return;
  const curve = () => {
    const charts = curveCharts(data, firstView(data), data.byName.get(figure), best);
    return [charts.find(({ centres }) => centres.includes(data.headline.centre)) ?? charts[0]].filter(Boolean);
  };
  const charts = { curve, race: () => [raceChart(data)], bars: () => [figureBars(data, figures)], drops: () => dropCharts(data, firstView(data)) }[kind]();
  if (!charts.length) return;
  const area = chartArea();
  section("headline", area.node);
  area.show(charts);
}

// A section with a menu of points. `contentOf(entry, point)` is what `area` shows of `byPoint`.
function showByPoint(data, id, byPoint, area, contentOf) {
  const points = Object.keys(byPoint).map(Number);
  if (!points.length) return;
  const held = (point) => (data.axes.length ? `At ${data.pointName(point)}.` : "");
  const show = (point) => area.show(contentOf(byPoint[point], point).map((each) => ({ ...each, held: held(point) })));
  const first = points.includes(data.headline.through) ? data.headline.through : points[0];
  if (data.axes.length) {
    const total = data.firstRows.size;
    const label = points.length < total ? `Point (${points.length} of the ${total} are drawn)` : "Point";
    const options = points.map((point) => [point, data.pointName(point)]);
    section(id, html("div", { class: "controls" }, menu(label, options, first, show)));
  }
  section(id, area.node);
  show(first);
}

function distributionCharts(data, histograms, point) {
  const rows = data.rows.filter((row) => data.points[row] === point);
  return [...grouped(histograms, ({ figure, hypothesis }) => `${figure} ${hypothesis}`).values()].map((panel) => {
    const { figure, hypothesis } = panel[0];
    const { title, unit } = data.byName.get(figure === "delay" ? "change_delay" : figure);
    const name = title.replace(/^Mean (.)/, (_, letter) => letter.toUpperCase());
    const width = Math.max(...panel.map((each) => each.width));
    const unfinished = rows.filter((row) => data.cell("hypothesis", row) === hypothesis).flatMap((row) => {
      const share = data.cell("undecided", row) ?? 1 - (data.cell("change_detected", row) ?? 1);
      return share ? [`${data.cell("centre", row)} ${percent(share)}`] : [];
    });
    return {
      title: name + under(hypothesis),
      x: { label: name.endsWith(` ${unit}`) ? name : `${name} (${unit})` },
      y: { label: `Share of trials per ${shown(width, 3)} ${unit}`, fromZero: true },
      notes: [...hypothesisNotes(hypothesis), "The slowest 0.1% are left out.", ...(unfinished.length ? [`Undecided, and not drawn: ${unfinished.join(", ")}.`] : [])],
      series: panel.map((each) => ({
        name: data.centreName(each.centre), colour: data.colour(each.centre), front: data.isLegitimate(each.centre), steps: true, filled: true,
        points: bars(each, width, unit),
      })),
    };
  });
}

// Widths differ by powers of two, so narrow bars merge exactly into the panel's.
function bars(histogram, width, unit) {
  const merged = Math.round(width / histogram.width);
  const counts = Array(Math.ceil(histogram.counts.length / merged)).fill(0);
  histogram.counts.forEach((count, n) => (counts[Math.floor(n / merged)] += count));
  const points = counts.map((count, n) => {
    const ends = [n * width, (n + 1) * width - (unit === "samples" ? 1 : 0)].map((end) => shown(end, 4));
    const share = count / histogram.total;
    const tip = `${histogram.centre}: ${count} trials, ${percent(share)}`;
    return { x: n * width, y: share, head: `${[...new Set(ends)].join(" to ")} ${unit}`, tip };
  });
  return [...points, { x: counts.length * width, y: 0 }];
}

function pathCharts(data, { paths, change }) {
  return [...grouped(paths, (path) => path.hypothesis)].map(([hypothesis, panel]) => {
    const rules = panel.flatMap((path) => path.thresholds.map((y) => ({ y, colour: data.colour(path.centre) })));
    const changes = known(change) && panel.some((path) => path.seconds.at(-1) > change);
    return {
      title: hypothesis ? `The first trial${under(hypothesis)}` : "The first stream",
      x: { label: "Time (s)" },
      y: { label: "Test statistic (nats)" },
      notes: [...hypothesisNotes(hypothesis), "Dashed lines: each centre's thresholds.", ...(changes ? ["Dotted line: the change."] : [])],
      rules: changes ? [...rules, { x: change, colour: INK }] : rules,
      series: panel.map(({ centre, seconds, levels }) => ({
        name: data.centreName(centre), colour: data.colour(centre), front: data.isLegitimate(centre), steps: true,
        points: seconds.map((x, n) => ({ x, y: levels[n], head: `Test statistic at ${shown(x)} s`, tip: `${centre}: ${levels[n]} nats` })),
      })),
    };
  });
}

function tableArea() {
  const node = html("div");
  return { node, show: (columns) => node.replaceChildren(plainTable(columns)) };
}

// Where the clipboard is refused, the text is selected and copied the older way.
async function copy(button) {
  const source = document.getElementById(button.dataset.copies);
  const bySelection = () => (getSelection().selectAllChildren(source), document.execCommand("copy"));
  const copied = await (navigator.clipboard?.writeText(source.textContent).then(() => true, bySelection) ?? bySelection());
  button.textContent = copied ? "Copied" : "Selected: press Ctrl+C";
  setTimeout(() => (button.textContent = "Copy"), 3000);
}

function start() {
  const data = new Data(JSON.parse(document.getElementById("data").textContent));
  const having = (byPoint, test) => Object.fromEntries(Object.entries(byPoint).filter(([, each]) => test(each)));
  const histograms = having(data.histograms, (each) => each.length);
  const paths = having(data.pictures, (each) => each.paths.length);
  showHeadline(data);
  showByPoint(data, "incidents", data.incidents, tableArea(), (columns) => columns);
  showCurves(data);
  showByPoint(data, "distributions", histograms, chartArea(), (each, point) => distributionCharts(data, each, point));
  showByPoint(data, "paths", paths, chartArea(), (each) => pathCharts(data, each));
  showByPoint(data, "map", having(data.pictures, (each) => each.map), chartArea(), (each, point) => mapCharts(data, each.map, point));
  section("table", sortableTable(data));
  for (const button of document.querySelectorAll("[data-copies]")) {
    filled(button, { click: () => copy(button) }, []).hidden = false;
  }
}

start();
