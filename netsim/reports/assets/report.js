// The sections that show one point at a time, and the start of the page.

const DISTRIBUTIONS = {
  samples: ["Samples to a decision", "samples"],
  time: ["Time to a decision", "seconds"],
  delay: ["Delay after the change", "seconds"],
};

// A section with a menu of points. `contentOf` turns an entry of `byPoint` into what `area` shows.
function showByPoint(data, id, byPoint, area, contentOf) {
  const points = Object.keys(byPoint).map(Number);
  if (!points.length) return;
  const show = (point) => area.show(contentOf(byPoint[point]));
  if (data.axes.length) {
    const total = data.firstRows.size;
    const label = points.length < total ? `Point (${points.length} of ${total})` : "Point";
    const options = points.map((point) => [point, data.pointName(point)]);
    section(id, html("div", { class: "controls" }, menu(label, options, points[0], show)));
  }
  section(id, area.node);
  show(points[0]);
}

function distributionCharts(data, histograms) {
  const panels = grouped(histograms, ({ figure, hypothesis }) => DISTRIBUTIONS[figure][0] + under(hypothesis));
  return [...panels].map(([title, panel]) => {
    const unit = DISTRIBUTIONS[panel[0].figure][1];
    const width = Math.max(...panel.map((each) => each.width));
    return {
      title,
      x: { label: unit },
      y: { label: `share in each ${shown(width, 3)} ${unit}`, fromZero: true },
      series: panel.map((each) => ({
        name: each.centre, colour: data.colour(each.centre), steps: true, filled: true,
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
    const tip = `${histogram.centre}\n${[...new Set(ends)].join(" to ")} ${unit}\n${count} trials, ${shown(100 * share, 3)}%`;
    return { x: n * width, y: share, tip };
  });
  return [...points, { x: counts.length * width, y: 0 }];
}

function pathCharts(data, { paths, change }) {
  return [...grouped(paths, (path) => path.hypothesis)].map(([hypothesis, panel]) => {
    const rules = panel.flatMap((path) => path.thresholds.map((y) => ({ y, colour: data.colour(path.centre) })));
    const changes = known(change) && panel.some((path) => path.seconds.at(-1) > change);
    return {
      title: hypothesis ? `The first trial${under(hypothesis)}` : `The first stream${changes ? " (dotted: the change)" : ""}`,
      x: { label: "seconds" },
      y: { label: "statistic" },
      rules: changes ? [...rules, { x: change, colour: INK }] : rules,
      series: panel.map(({ centre, seconds, levels }) => ({
        name: centre, colour: data.colour(centre), steps: true,
        points: seconds.map((x, n) => ({ x, y: levels[n], tip: `${centre}\n${shown(x)} s\nstatistic: ${levels[n]}` })),
      })),
    };
  });
}

// The map is netsim's own drawing, in which users' text is already escaped.
function mapArea() {
  const node = html("div", { class: "map" });
  const parsed = (markup) => new DOMParser().parseFromString(markup, "text/html").querySelector("svg");
  return { node, show: (markup) => node.replaceChildren(savable(parsed(markup), "Network map")) };
}

function start() {
  const data = new Data(JSON.parse(document.getElementById("data").textContent));
  const having = (byPoint, test) => Object.fromEntries(Object.entries(byPoint).filter(([, each]) => test(each)));
  const histograms = having(data.histograms, (each) => each.length);
  const paths = having(data.pictures, (each) => each.paths.length);
  showCurves(data);
  showByPoint(data, "distributions", histograms, chartArea(), (each) => distributionCharts(data, each));
  showByPoint(data, "paths", paths, chartArea(), (each) => pathCharts(data, each));
  showByPoint(data, "map", having(data.pictures, (each) => each.map), mapArea(), (each) => each.map);
  showTable(data);
}

start();
