// The sortable table. It shows a page at a time, since a grid may have 100,000 points.

const [ROWS_ON_A_PAGE, MOST_PRINTED_ROWS, COLUMNS_ON_PAPER] = [100, 1000, 5];
const isLabel = ({ scope }) => scope === "setting" || scope === "label";

// A table of columns that have no intervals.
function plainTable(columns) {
  return sortableTable({ rows: [...columns[0].cells.keys()], main: columns, cell: () => null, bound: () => null });
}

function sortableTable(data) {
  let [order, page] = [data.rows, 0];
  const [body, position, paper] = [html("tbody"), html("span"), html("div", { class: "printed" })];
  const [back, forward] = [["Previous", -1], ["Next", 1]].map(([text, step]) =>
    html("button", { click: () => ((page += step), draw()) }, text),
  );
  const draw = () => {
    const [first, end] = [page * ROWS_ON_A_PAGE, Math.min((page + 1) * ROWS_ON_A_PAGE, order.length)];
    const summary = (row) => html("th", { class: "summary", scope: "row" },
      html("span", { class: "whole" }, rowName(data, row)), html("span", { class: "brief" }, rowName(data, row, "briefName")));
    body.replaceChildren(
      ...order.slice(first, end).map((row) => html("tr", {}, summary(row), data.main.map((column) => tableCell(data, column, row)))),
    );
    position.textContent = `Rows ${first + 1} to ${end} of ${order.length}`;
    [back.disabled, forward.disabled] = [first === 0, end === order.length];
    box.scrollTop = 0;
    pinLabels(table, box);
  };
  const sort = (heading, { cells }) => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    order = [...order].sort((a, b) => compared(cells[a], cells[b], sign));
    page = 0;
    draw();
  };
  const headings = data.main.map((column, index) =>
    html("th", { scope: "col", class: isLabel(column) ? "label" : undefined, click: () => sort(headings[index], column) }, html("button", {}, column.heading)),
  );
  const table = html("table", { class: "figures" }, html("thead", {}, html("tr", {}, html("th", { class: "summary" }, "Row"), headings)), body);
  const box = html("div", { class: "scroll", tabindex: 0 }, table);
  const controls = order.length > ROWS_ON_A_PAGE ? [html("div", { class: "controls" }, back, forward, position)] : [];
  new ResizeObserver(() => requestAnimationFrame(() => pinLabels(table, box))).observe(box);
  addEventListener("beforeprint", () => paper.replaceChildren(...printedTables(data, order)));
  addEventListener("afterprint", () => paper.replaceChildren());
  draw();
  return html("div", {}, html("div", { class: "on-screen" }, box, controls), paper);
}

// The labels stay at the left. If they would fill the view, one narrow column stands in for them.
function pinLabels(table, box) {
  const widths = [...table.querySelectorAll("thead .label")].map((cell) => cell.getBoundingClientRect().width);
  const before = (count) => widths.slice(0, count).reduce((a, b) => a + b, 0);
  const narrow = table.classList.toggle("narrow", before(widths.length) > 0.5 * box.clientWidth);
  for (const row of table.rows) {
    row.querySelectorAll(".label").forEach((cell, n) => (cell.style.left = narrow ? "" : `${before(n)}px`));
  }
}

// Paper cannot scroll, so the columns are dealt among several tables, each with the rows' names.
function printedTables(data, order) {
  const [figures, rows, tables] = [data.main.filter((column) => !isLabel(column)), order.slice(0, MOST_PRINTED_ROWS), []];
  for (let first = 0; first < figures.length; first += COLUMNS_ON_PAPER) {
    const columns = figures.slice(first, first + COLUMNS_ON_PAPER);
    const head = html("tr", {}, ["Row", ...columns.map(({ heading }) => heading)].map((text) => html("th", {}, text)));
    const line = (row) => html("tr", {}, html("th", {}, rowName(data, row)), columns.map((column) => tableCell(data, column, row)));
    tables.push(html("table", {}, html("thead", {}, head), html("tbody", {}, rows.map(line))));
  }
  return rows.length < order.length ? [html("p", {}, `The first ${rows.length} of ${order.length} rows.`), ...tables] : tables;
}

function rowName(data, row, naming = "pointName") {
  const labels = data.main.filter(({ scope }) => scope === "label").map((column) => cellText(data, column, row));
  return [data[naming]?.(data.points[row]), ...labels].filter(Boolean).join(", ");
}

// Empty cells come last either way.
function compared(a, b, sign) {
  if (!known(a) || !known(b)) return known(b) - known(a);
  return sign * ((a > b) - (a < b));
}

function cellText(data, { name, scope, cells }, row) {
  if (scope === "setting") return data.setting(name, row);
  if (["start", "raised", "ended"].includes(name)) return shown(cells[row]).replace("T", " ").slice(0, 16);
  return name === "hypothesis" ? shown(cells[row]).toUpperCase() : (BOUNDS[data.bound(name, row)] ?? "") + shown(cells[row], 5);
}

function tableCell(data, column, row) {
  if (isLabel(column)) {
    const axis = data.axes?.findIndex(([key]) => key === column.name) ?? -1;
    const number = axis >= 0 && data.numbered(axis) ? data.place(data.points[row], axis) + 1 : undefined;
    return html("td", { class: "label" }, html("span", { "data-number": number }, cellText(data, column, row)));
  }
  const [low, high] = ["_low", "_high"].map((end) => data.cell(column.name + end, row));
  const interval = known(high) ? [html("small", {}, ` (${shown(low, 5)} to ${shown(high, 5)})`)] : [];
  return html("td", {}, cellText(data, column, row), interval);
}
