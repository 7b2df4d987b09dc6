
// The live page. It asks for the next state only once it has drawn the last, and not while hidden.

const DOUBTS = {
  drift: "its share of ones is that of neither hypothesis",
  dependence: "it depends on each meter's past more or less than the model says",
  "repeated values": "its symbols hardly ever differ from both their neighbours",
  "dependence between meters": "meters follow what the others have just sent",
};
const STATE_PAUSE = 250, METERS_PAUSE = 1500, PATIENCE = 8000, BUSY_SECONDS = 1.5;
const byId = (id) => document.getElementById(id);
const count = (value, digits = 0) =>
  known(value) ? value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) : "";
const counted = (counts) =>
  Object.entries(counts).filter(([, n]) => n).map(([name, n]) => `${count(n)} ${name.replaceAll("_", " ")}`).join(", ");
const made = (centre) => centre.decisions.h0 + centre.decisions.h1;
const day = (time) => time.slice(0, 10);
const ago = (seconds) => {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.max(0, seconds) / size)} ${unit} ago`;
};

function clock(seconds) {
  const time = new Date(1000 * seconds);
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString("en-GB") : time.toLocaleString("en-GB");
}

// Unchanged text is left alone, so that it can be selected and a screen reader does not repeat it.
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// A function that shows rows. A column is [heading, its text for a row, its classes for a row].
function tableIn(id) {
  const place = html("div", { class: "scroll", tabindex: 0 });
  let last = "";
  section(id, place);
  return (columns, rows, empty) => {
    const cells = rows.map((row) => columns.map(([, text, kind]) => [text(row), kind?.(row)]));
    if (last === (last = JSON.stringify([cells, empty]))) return;
    const head = columns.map(([heading, , kind]) => html("th", { scope: "col", class: kind && "text" }, heading));
    const body = cells.map((row) => html("tr", {}, row.map(([text, kind]) => html("td", { class: kind }, text))));
    if (!rows.length) body.push(html("tr", {}, html("td", { class: "text", colspan: columns.length }, empty)));
    place.replaceChildren(html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)));
  };
}

const [asText, asName] = [() => "text", () => "text wraps"];
const badIf = (test) => (row) => `text wraps${test(row) ? " bad" : ""}`;
const [showCentres, showRecent, showMeterRows] = ["centres", "recent", "meters"].map(tableIn);
const paths = chartArea();
section("paths", paths.node);
let [state, fleet, page, asked] = [null, null, 0, 0];

// All centres hear the same stream, so the one with more decisions has been the quicker.
function race({ centres, readings }) {
  const [first, second] = [...centres].sort((a, b) => made(b) - made(a));
  if (!made(first)) return readings ? "No centre has decided yet." : "No meter has reported yet.";
  const split = ({ decisions }) => `${count(decisions.h0)} for H0 and ${count(decisions.h1)} for H1`;
  if (!second) return `Decisions of ${first.name}: ${split(first)}.`;
  if (made(first) === made(second)) return `${first.name} and ${second.name} are level, with ${count(made(first))} each.`;
  const role = first.kind === "matched" ? "a legitimate centre" : "an eavesdropper";
  return `${first.name}, ${role}, is ahead in decisions: ${count(made(first))} to ${second.name}'s ${count(made(second))}.`;
}

function street({ centres: [centre] }) {
  const now = fleet ? `Homes with an alarm now: ${count(fleet.alarms)} of ${count(fleet.meters)}. ` : "";
  return now + (made(centre) ? `Windows with one so far: ${count(centre.decisions.h1)} of ${count(made(centre))}.` : "No window has been judged yet.");
}

function pathChart({ name, standing, path }, index) {
  const colour = COLOURS[index % COLOURS.length];
  const points = [...path, [0, standing.statistic]].map(([x, y]) => ({ x, y, tip: shown(y, 3) }));
  return {
    title: `${shortened(name, 24)}: ${count(standing.statistic, 2)}`,
    x: { label: "Seconds from now" },
    y: { label: "H0  ←  statistic  →  H1" },
    series: [{ colour, points, steps: true }],
    rules: [standing.lower, standing.upper].filter(known).map((y) => ({ y, colour: INK })),
  };
}

function outcome(verdict) {
  const tests = verdict.tests?.join(", ");
  if (verdict.raised) return verdict.alarm ? `incident: ${tests}` : `incident over: ${tests}`;
  return verdict.alarm ? `alarm: ${tests}` : known(verdict.alarm) ? "no alarm" : "too few symbols";
}

function showFigures() {
  const dropped = Object.values(state.dropped).reduce((sum, n) => sum + n, 0);
  const figures = [
    [count(state.readings), "readings"],
    [count(state.rate, state.rate < 100 ? 1 : 0), "a second"],
    [`${count(1000 * state.lag)} ms`, "lag"],
    [fleet ? count(fleet.meters - fleet.sound) : "…", `of ${fleet ? count(fleet.meters) : "the"} meters flagged`, fleet?.sound < fleet?.meters],
    [count(state.gaps), "missed", state.gaps],
    [count(dropped), dropped ? `dropped: ${counted(state.dropped)}` : "dropped", dropped],
  ];
  byId("figures").replaceChildren(...figures.map(([value, label, bad]) => html("div", { class: bad ? "bad" : undefined }, html("b", {}, value), label)));
}

function showState() {
  document.title = state.title || "netsim";
  say("title", document.title);
  say("answer", (state.homes ? street : race)(state));
  byId("doubt").hidden = !state.doubt;
  say("doubt", state.doubt ? `Decisions are doubtful (${state.doubt}). The traffic does not fit the model: ${DOUBTS[state.doubt] ?? state.doubt}.` : "");
  showFigures();
  paths.show(state.centres.flatMap((centre, index) => (centre.standing ? [pathChart(centre, index)] : [])));
  byId("centres").hidden = state.homes;
  byId("recent").firstElementChild.textContent = state.homes ? "Latest alarms" : "Latest decisions";
  const time = ["Time", (row) => clock(row.time), asText];
  if (state.homes) {
    const columns = [["Home", (row) => row.meter, asName], ["Verdict", outcome, badIf((row) => row.alarm)], ["From", (row) => day(row.start), asText], time];
    return showRecent(columns, state.recent, "None so far.");
  }
  showCentres([
    ["Centre", (row) => row.name, asText],
    ["H0", (row) => count(row.decisions.h0)],
    ["H1", (row) => count(row.decisions.h1)],
    ["Mean samples", (row) => count(row.mean_samples, 1)],
    ["Doubtful", (row) => count(row.doubtful)],
    ["Kind", (row) => row.kind, asText],
  ], state.centres);
  say("causes", state.centres.filter((each) => each.doubtful).map((each) => `Doubts of ${each.name}: ${counted(each.doubts)}.`).join(" "));
  showRecent([
    time,
    ["Centre", (row) => row.centre, asText],
    ["For", (row) => row.decision.toUpperCase(), asText],
    ["Samples", (row) => count(row.samples)],
    ["Doubt", (row) => row.doubt ?? "", () => "text bad"],
  ], state.recent, "None since the centre started.");
}

function showMeters() {
  const { rows, first, found, size } = fleet;
  page = first / size;
  const unlisted = fleet.unlisted ? ` ${count(fleet.unlisted)} that were never heard are not listed.` : "";
  say("fleet", `${counted({ sound: fleet.sound, ...fleet.problems })}.${unlisted}`);
  say("position", found ? `${count(first + 1)} to ${count(first + rows.length)} of ${count(found)}` : "");
  [byId("back").disabled, byId("forward").disabled] = [!first, first + size >= found];
  const ofHomes = [
    ["Latest window", ({ home: { window } }) => (window ? `${day(window.start)}, ${outcome(window)}` : ""), asName],
    ["Incidents", ({ home }) => home.incidents.map((each) => `${each.tests.join(", ")} since ${day(each.start)}`).join("; "), asName],
  ];
  showMeterRows([
    ["Id", (row) => row.id, asName],
    ["Health", (row) => row.health.join(", ") || "sound", badIf((row) => row.health.length)],
    ...(rows[0]?.home ? ofHomes : []),
    ["Heard", (row) => (known(row.heard) ? ago(fleet.time - row.heard) : "")],
    ["Readings", (row) => count(row.readings)],
    ["Missed", (row) => count(row.gaps)],
    ["Boots", (row) => count(row.boots)],
  ], rows, "No meter matches.");
}

// Null if the centre is away. The address leaves out any login, which `fetch` would refuse.
async function ask(path) {
  try {
    const answer = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(PATIENCE) });
    return answer.ok ? await answer.json() : null;
  } catch {
    return null;
  }
}

async function refreshState() {
  const found = await ask("state");
  const trouble = !found ? "No centre: trying again" : found.age > BUSY_SECONDS ? "The centre is busy" : !found.connected && "No broker";
  say("link", trouble || "Live");
  byId("link").classList.toggle("live", !trouble);
  document.body.classList.toggle("stale", !found);
  if (found) (state = found), showState();
  return found;
}

async function refreshMeters() {
  const own = ++asked;
  const found = await ask(`meters?${new URLSearchParams({ find: byId("find").value, page })}`);
  if (found && own === asked) (fleet = found), showMeters();
  return found;
}

async function repeat(refresh, pause) {
  let away = false;
  try {
    away = !document.hidden && !(await refresh());
  } finally {
    setTimeout(repeat, away ? 1000 : pause, refresh, pause);
  }
}

const turnTo = (next) => ((page = Math.max(0, next)), refreshMeters());
filled(byId("find"), { input: () => turnTo(0) }, []);
filled(byId("back"), { click: () => turnTo(page - 1) }, []);
filled(byId("forward"), { click: () => turnTo(page + 1) }, []);
repeat(refreshState, STATE_PAUSE);
repeat(refreshMeters, METERS_PAUSE);
