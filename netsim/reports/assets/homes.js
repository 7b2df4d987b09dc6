// The start of a work list's page: its table, and each home's pictures.

function homeCharts(home) {
  const line = (name, colour, values, labels) => ({
    name, colour, steps: true,
    points: values.map((y, x) => ({ x, y, tip: `${name}\n${labels[x]}\n${y}` })).filter(({ y }) => known(y)),
  });
  const drawn = (series) => series.filter(({ points }) => points.length);
  const [dates, start] = [{ label: `month and day, from ${home.dates[0]} (dotted: the start)`, labels: home.dates.map((date) => date.slice(5)) }, { x: home.start, colour: INK }];
  const hours = home.days[0].map((_, hour) => `${hour}:00`);
  const [own, usual, street] = [COLOURS[1], COLOURS[0], COLOURS[7]];
  return [
    {
      title: "Level, against its own past",
      x: dates,
      y: { label: "times its usual level", log: true },
      rules: [{ y: 1, colour: INK }, start],
      series: drawn([
        ...["base load", "median", "peak"].map((name, n) => line(name, COLOURS[n], home.levels[n], home.dates)),
        line("neighbours", street, home.neighbours, home.dates),
      ]),
    },
    {
      title: "Shape of its day",
      x: { label: "hour", labels: hours },
      y: { label: "share of ones, centred and scaled" },
      series: [["since the start", own], ["its past", usual], ["neighbours", street]]
        .map(([name, colour], n) => line(name, colour, home.days[n], hours))
        .filter(({ points }) => points.some(({ y }) => y)),
    },
    {
      title: "Bits received",
      x: dates,
      y: { label: "share of the day's", fromZero: true },
      rules: [{ y: 1, colour: INK }, start],
      series: [line("this home", own, home.sent[0], home.dates), line("neighbours", street, home.sent[1], home.dates)],
    },
  ].filter((chart) => chart.series.length);
}

function start() {
  const { columns, homes } = JSON.parse(document.getElementById("data").textContent);
  const rows = columns[0].cells.map((_, row) => row);
  if (rows.length) section("table", plainTable(columns));
  document.querySelector("#table .hint").textContent = "Choose a heading to sort by it.";
  if (!homes.length) return;
  const [area, fault] = [chartArea(), html("p")];
  const show = (n) => ((fault.textContent = homes[n].fault), area.show(homeCharts(homes[n])));
  const options = homes.map((home, n) => [n, home.name]);
  section("homes", html("div", { class: "controls" }, menu("Home", options, 0, show)), fault, area.node);
  show(0);
}

start();
