// The sortable table. It shows a page at a time, since a grid may have 100,000 points.

const ROWS_ON_A_PAGE = 200;

function showTable(data) {
  let [order, page] = [data.rows, 0];
  const [body, position] = [html("tbody"), html("span")];
  const [back, forward] = [["Previous", -1], ["Next", 1]].map(([text, step]) =>
    html("button", { click: () => ((page += step), draw()) }, text),
  );
  const draw = () => {
    const [first, end] = [page * ROWS_ON_A_PAGE, Math.min((page + 1) * ROWS_ON_A_PAGE, order.length)];
    body.replaceChildren(
      ...order.slice(first, end).map((row) => html("tr", {}, data.main.map((column) => tableCell(data, column, row)))),
    );
    position.textContent = `Rows ${first + 1} to ${end} of ${order.length}`;
    [back.disabled, forward.disabled] = [first === 0, end === order.length];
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
    html("th", { scope: "col", click: () => sort(headings[index], column) }, html("button", {}, column.name)),
  );
  const table = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  section("table", html("div", { class: "scroll", tabindex: 0 }, table));
  if (order.length > ROWS_ON_A_PAGE) section("table", html("div", { class: "controls" }, back, forward, position));
  draw();
}

// Empty cells come last either way.
function compared(a, b, sign) {
  if (!known(a) || !known(b)) return known(b) - known(a);
  return sign * ((a > b) - (a < b));
}

function tableCell(data, { name, scope, cells }, row) {
  const [low, high] = ["_low", "_high"].map((end) => data.cell(name + end, row));
  const interval = known(high) ? [html("small", {}, ` (${shown(low, 5)} to ${shown(high, 5)})`)] : [];
  return html("td", {}, BOUNDS[data.bound(name, row)] ?? "", shown(cells[row], scope === "setting" ? 12 : 5), interval);
}
