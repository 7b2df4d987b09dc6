// The start of a work list's page: its table, and each home's pictures.

function homeCharts(home) {
  const line = (name, colour, values, labels) => ({
    name, colour, steps: true,
    points: values.map((y, x) => ({ x, y, tip: `${name}\n${labels[x]}\n${y}` })).filter(({ y }) => known(y)),
  });
  const drawn = (series) => series.filter(({ points }) => points.length);
  const [dates, start] = [{ label: `month and day, from ${home.dates[0]} (dotted: the start)`, labels: home.dates.map((date) => date.slice(5)) }, { x: home.start, colour: INK }];
  const pair = (key) => drawn([line("this home", COLOURS[1], home[key][0], home.dates), line("neighbours", COLOURS[7], home[key][1], home.dates)]);
  const change = (title, key) => ({
    title, x: dates, y: { label: "share of ones, less its usual share" }, rules: [{ y: 0, colour: INK }, start], series: pair(key),
  });
  const daily = (title, key) => ({
    title, x: dates, y: { label: "share of the day's slots", fromZero: true }, rules: [start], series: pair(key),
  });
  return [
    {
      title: "Level, against its own past",
      x: dates,
      y: { label: "times its usual level", log: true },
      rules: [{ y: 1, colour: INK }, start],
      series: pair("level"),
    },
    change("Likeness to its usual day and appliances", "likeness"),
    change("Order in its readings", "order"),
    daily("Bits received", "sent"),
    daily("Ones received: none from a stuck meter", "ones"),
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
