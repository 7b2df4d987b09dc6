// A scale maps values to pixels from `start` to `end`, and lists its ticks as [value, text].

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 1];
}

// The values, and two more if they span less than this share of their size. Shares stay within 1.
function widened(values, least) {
  const [low, high] = extent(values);
  const span = least * Math.max(Math.abs(low), Math.abs(high));
  if (low === high || high - low >= span) return values;
  const top = Math.min((low + high + span) / 2, high <= 1 ? 1 : Infinity);
  return [...values, top - span, top];
}

function stretched([low, high], start, end, margin) {
  const pad = (high - low) * margin || (low < high ? 0 : Math.abs(high) * 0.05 || 1);
  [low, high] = [low - pad, high + pad];
  return { low, high, at: (value) => start + ((value - low) / (high - low)) * (end - start) };
}

function roundValues(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

function labelled(values) {
  const extreme = values.some((value) => value && (Math.abs(value) >= 1e6 || Math.abs(value) < 0.99e-4));
  const text = (value) => (extreme && value ? value.toExponential().replace("e+", "e") : String(value));
  return values.map((value) => [value, text(Number(value.toPrecision(8)))]);
}

function linearScale(values, start, end, most, margin = 0.05) {
  const { low, high, at } = stretched(extent(values), start, end, margin);
  const whole = values.length > 1 && values.every(Number.isInteger) && high - low > 1;
  return { at, ticks: labelled(roundValues(low, high, most).filter((tick) => !whole || Number.isInteger(tick))) };
}

function logScale(values, start, end, most) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const { low, high, at } = stretched(extent(logs), start, end, 0.05);
  let ticks = roundValues(10 ** low, 10 ** high, most);
  if (high - low > 0.8) {
    const powers = roundValues(Math.floor(low), Math.ceil(high), most + 2).filter(Number.isInteger);
    ticks = powers
      .flatMap((power) => (high - low < 2.2 ? [1, 2, 5] : [1]).map((n) => Number(`${n}e${power}`)))
      .filter((value) => value >= 10 ** low && value <= 10 ** high);
  }
  return { at: (value) => (value > 0 ? at(Math.log10(value)) : start), ticks: labelled(ticks) };
}

// Names that must each be read: wrapped if they fit, and otherwise numbered, with a `key` to them.
function categoryScale(names, start, end) {
  const room = (end - start) / names.length - 6;
  const lines = names.map((name) => wrapped(name, room));
  if (lines.every((each, n) => each.length <= 3 && each.join(" ") === names[n])) {
    return { at: labelScale(names, start, end).at, ticks: lines.map((each, n) => [n, ...each]) };
  }
  if (names.every((name) => /^#?\d+$/.test(name))) return labelScale(names, start, end);
  const key = `${names.map((name, n) => `${n + 1}:\u00a0${name}`).join("; ")}.`;
  return { ...labelScale(names.map((_, n) => String(n + 1)), start, end), key };
}

// Its values are the numbers of the labels.
function labelScale(labels, start, end) {
  const { at } = stretched([-0.5, labels.length - 0.5], start, end, 0);
  const longest = Math.min(18, extent(labels.map((label) => label.length))[1]);
  const every = Math.ceil((labels.length * (longest + 1) * 6.5) / (end - start));
  const ticks = labels.map((label, index) => [index, shortened(label, 18)]);
  return { at, ticks: ticks.filter(([index]) => index % every === 0) };
}
