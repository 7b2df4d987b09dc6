"""What a swept key does to a figure, in words. Only intervals that do not meet count."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from statistics import NormalDist

from agents.distributions import TAIL
from netsim.estimates import BOUND_SIGNS, Bound, Estimate, bound_of_sum, percent_text, rounded_text
from netsim.results.columns import column_label
from netsim.results.figures import FigureGrid
from netsim.scenario.labels import possessive

_Lines = dict[int, dict[int, Estimate]]
"""Along one axis: by the first point of each line, then by place."""

_LONG_TIMES = (86_400, 86_400, "days"), (10_000, 3600, "hours")
"""Past so many seconds, a unit of so many, and its name."""
_MOST_LISTED, _LONGEST_LIST = 3, 70
_AFTER_A_RANGE: dict[Bound | None, str] = {
    None: "",
    "lower": " or more",
    "upper": " or less",
    "neither": " up to the cut-off",
}


def amount(figure: str, estimate: Estimate) -> str:
    """A value to three digits, with its unit, and a sign if it is censored."""
    label, sign, value = column_label(figure), BOUND_SIGNS[estimate.bound], estimate.value
    if label.unit.startswith("share"):
        return sign + percent_text(value)
    for least, seconds, unit in _LONG_TIMES if label.unit == "s" else ():
        if value > least:
            return f"{sign}{rounded_text(value / seconds)} {unit}"
    return sign + rounded_text(value) + label.suffix


def span(figure: str, estimates: Iterable[Estimate]) -> str:
    """From the least to the most."""
    return span_of(figure, [(each.value, each.bound) for each in estimates])


def span_of(figure: str, values: Sequence[tuple[float, Bound | None]]) -> str:
    """The same, of values and which bound each is. It says once what the bounds leave open.

    >>> span_of("time", [(8, "lower"), (3.5, "lower")]), span_of("time", [(8, "lower")])
    ('3.5 to 8 s or more', '≥ 8 s')
    """
    bound = bound_of_sum((1, each) for _, each in values)
    ends = (Estimate(value=pick(value for value, _ in values)) for pick in (min, max))
    texts = [*dict.fromkeys(amount(figure, end) for end in ends)]
    if len(texts) == 1 and bound != "neither":
        return BOUND_SIGNS[bound] + texts[0]
    return listed(unit_once(texts), "to") + _AFTER_A_RANGE[bound]


def unit_once(amounts: Sequence[str]) -> list[str]:
    """Amounts with a unit that they share only after the last.

    >>> unit_once(["2 s", "5 s"]), unit_once(["2 s", "5 days"])
    (['2', '5 s'], ['2 s', '5 days'])
    """
    unit = re.search(r" [A-Za-z-]+$", amounts[-1])
    return [*(each.removesuffix(unit[0] if unit else "") for each in amounts[:-1]), amounts[-1]]


def listed(texts: Sequence[str], last: str = "and") -> str:
    """As in "a, b and c"; with semicolons if the items have commas outside brackets."""
    comma = ";" if any(", " in re.sub(r"\[.*?]", "", text) for text in texts) else ","
    before = f"{comma} ".join(texts[:-1])
    return f"{before}{comma * (comma == ';')} {last} {texts[-1]}" if before else texts[-1]


def reach(estimate: Estimate, widening: float = 1) -> tuple[float, float]:
    """Where the whole figure may lie. A bound leaves one side open, and no interval both."""
    value, low, high = estimate.value, estimate.low, estimate.high
    below = math.inf if low is None or estimate.bound in ("upper", "neither") else value - low
    above = math.inf if high is None or estimate.bound in ("lower", "neither") else high - value
    return value - widening * below, value + widening * above


def _widening(count: int) -> float:
    """Bonferroni's factor, so that many points of one value do not differ by chance."""
    pairs, quantile = max(count * (count - 1) / 2, 1), NormalDist().inv_cdf
    return max(1, quantile(TAIL / pairs) / (math.sqrt(2) * quantile(TAIL)))


def _rises(reaches: Sequence[tuple[float, float]]) -> bool:
    """Whether one of them lies wholly above an earlier one."""
    least = accumulate((high for _, high in reaches), min)
    return any(low > high for (low, _), high in zip(reaches, least, strict=True))


class Trend:
    """One centre's figure over the grid, and along one axis through the best point."""

    def __init__(
        self,
        grid: FigureGrid,
        figure: str,
        centre: str,
        along: int,
        *,
        highest: bool = False,
        through: int | None = None,
    ) -> None:
        self.grid, self.figure, self.along, self.highest = grid, figure, along, highest
        self.centre = centre
        self.estimates = estimates = grid.estimates(figure, centre)
        self._axis = axis = grid.axes[along]
        owner = "the" if grid.scopes.get(figure) == "point" else possessive(centre)
        self.subject = f"{owner} {column_label(figure).name}"
        self.best = min(estimates, key=self._rank, default=0)
        self.through = self.best if through is None else through
        start = self.through - axis.place(self.through) * axis.stride
        places = sorted(range(len(axis.names)), key=lambda n: (axis.numbers or range(n + 1))[n])
        self._line = [p for n in places if (p := start + n * axis.stride) in estimates]
        self.length = len(self._line)
        # Points without an interval cannot be compared, and are only quoted.
        self._unsure = [point for point in self._line if estimates[point].low is None]
        sure = [point for point in self._line if estimates[point].low is not None]
        self._line, self._unsure = (sure, self._unsure) if len(sure) > 1 else (self._line, [])
        self._reaches = [reach(estimates[p], _widening(len(self._line))) for p in self._line]

    def _rank(self, point: int) -> tuple[bool, float]:
        estimate = self.estimates[point]
        doubtful = estimate.bound not in (None, "lower" if self.highest else "upper")
        return doubtful, -estimate.value if self.highest else estimate.value

    @property
    def changes(self) -> bool:
        """Whether the figure measurably changes along the axis."""
        return _rises(self._reaches) or _rises(self._reaches[::-1])

    @property
    def ratio(self) -> float:
        """Of the most to the least along the axis."""
        values = [self.estimates[point].value for point in self._line] or [0]
        return max(values) / min(values) if min(values) > 0 else math.inf

    @property
    def contenders(self) -> list[int]:
        """The best point, and all that are not measurably worse."""
        widening = _widening(len(self._line))
        low, high = reach(self.estimates[self.best], widening)
        found = []
        for point, each in self.estimates.items():
            ends = (
                (each.value,) * 2 if each.high is None and not each.bound else reach(each, widening)
            )
            if ends[1] >= low if self.highest else ends[0] <= high:
                found.append(point)
        return found

    def course(self) -> str:
        """What the figure does along the axis, as a verb and what follows it."""
        estimates, reaches = [self.estimates[point] for point in self._line], self._reaches
        whole = span(self.figure, estimates)
        first, last = (amount(self.figure, estimates[end]) for end in (0, -1))
        if not self.changes:
            if any(each.low is None for each in estimates):
                if first == last == whole:
                    return f"stays at {whole}"
                goes = f"goes from {first} to {last}{self._between_the_ends()}"
                return f"{goes if self._axis.numbers else f'is {whole}'} (with no intervals)"
            if any(each.bound for each in estimates):
                return f"is {whole}, but trials that were cut off hide any trend"
            return f"does not measurably change ({whole})"
        if self._axis.numbers:
            values = [each.value for each in estimates]
            for turn in (0, values.index(min(values)), values.index(max(values))):
                legs = [(0, turn), (turn, -1)] if turn else [(0, -1)]
                verbs = [_direction(reaches[a : b + 1 or None]) for a, b in legs]
                if all(verbs):
                    ends = [amount(self.figure, estimates[end]) for end in (0, turn or -1, -1)]
                    then = f", then {verbs[-1]} to {ends[2]}" * bool(turn)
                    return f"{verbs[0]} from {ends[0]} to {ends[1]}{then}"
            if verb := _direction([reaches[0], reaches[-1]]):
                return f"{verb} unevenly from {first} to {last}{self._between_the_ends()}"
        return f"ranges from {whole}"

    def _between_the_ends(self) -> str:
        """The peak and the dip that the two ends alone would hide."""
        amounts = {point: amount(self.figure, self.estimates[point]) for point in self._line}
        ends, turns = (amounts[self._line[0]], amounts[self._line[-1]]), []
        for name, pick in (("peak", max), ("dip", min)):
            point = pick(self._line, key=lambda point: self.estimates[point].value)
            if amounts[point] not in ends:
                place = self._axis.quantity(self._axis.place(point))
                turns.append(f"a {name} of {amounts[point]} at {place}")
        return f", with {listed(turns)}" if turns else ""

    def sentence(self) -> str:
        """What the axis does, with the others held."""
        axis, grid = self._axis, self.grid
        first, last = (axis.place(self._line[end]) for end in (0, -1))
        name = axis.subject
        if first == last:
            only = span(self.figure, [self.estimates[self._line[0]]])
            return f"At {grid.name(self._line[0])}, {self.subject} is {only}."
        opening = f"across {len(self._line):,} settings of {name}"
        if axis.numbers:
            ends = axis.text(first).partition(" ")[0], axis.quantity(last)
            others = [grid.table.label(key).name for key in axis.keys[1:]]
            name += f" (with {listed(others)})" if others else ""
            opening = f"as {name} goes from {ends[0]} to {ends[1]}"
        if held := grid.name(self.through, self.along):
            opening = f"with {held}, {opening}"
        rest = ""
        if self._unsure:
            values = span(self.figure, (self.estimates[point] for point in self._unsure))
            rest = f" At {self.where(self._unsure)} it is {values}, with no interval."
        return f"{opening[0].upper()}{opening[1:]}, {self.subject} {self.course()}.{rest}"

    def verdict(self) -> Iterator[str]:
        """Where the figure is best, if the intervals rule out any point."""
        points, extreme = self.contenders, "high" if self.highest else "low"
        if len(points) == len(self.estimates) or self._axis.keys[0] == "seed":
            return
        opening, rivals = f"It is {extreme}est at", len(points) - 1
        if not rivals:
            yield f"{opening} {self.where(points)}."
        elif rivals < _MOST_LISTED and len(text := self.where(points, "or")) < _LONGEST_LIST:
            yield f"{opening} {text}, which are too close to call."
        else:
            others = f"{rivals:,} other point{'s' * (rivals > 1)}"
            best = f"The {extreme}est estimate is at {self.where([self.best])}"
            yield f"{best}, but {others} may be as {extreme}."

    def where(self, points: Sequence[int], last: str = "and") -> str:
        """Some points in words, once the axis has been named."""
        axis, rests = self._axis, {self.grid.name(point, self.along) for point in points}
        if len(points) > _MOST_LISTED + 1:
            return f"{len(points):,} points"
        if len(rests) > 1:
            return listed([self.grid.name(point) for point in points], last)
        texts = [axis.text(axis.place(point)) for point in points]
        text, rest = listed(unit_once(texts) if axis.numbers else texts, last), rests.pop()
        if axis.numbers and not axis.label.suffix:
            text = f"{axis.label.name} {text}"
        return f"{text} with {rest}" if rest else text

    def other_axes(self) -> Iterator[str]:
        """A sentence for each, from comparisons in which nothing else differs."""
        for number, axis in enumerate(self.grid.axes):
            if number == self.along or len(axis.names) < 2 or axis.keys[0] == "seed":
                continue
            lines: _Lines = defaultdict(dict)
            for point, estimate in self.estimates.items():
                lines[point - axis.place(point) * axis.stride][axis.place(point)] = estimate
            ordered = axis.numbers or len(axis.names) == 2
            yield from (self._of_two_ends if ordered else self._of_choices)(number, lines)

    def _of_two_ends(self, number: int, lines: _Lines) -> Iterator[str]:
        axis = self.grid.axes[number]
        values = axis.numbers or [0, 1]
        a, b = values.index(min(values)), values.index(max(values))
        pairs = {point: (e[b], e[a]) for point, e in lines.items() if a in e and b in e}
        verbs = {point: _direction([reach(old), reach(new)]) for point, (new, old) in pairs.items()}
        counts = Counter(verbs.values())
        words = {"higher": counts["rises"], "lower": counts["falls"]}
        said = [f"{word} in {count:,}" for word, count in words.items() if count]
        if pairs:
            found = listed(said) if said else "measurably different in none"
            extent = self._extent(number, len(pairs), {p: pairs[p] for p in pairs if verbs[p]})
            yield f"With {axis.names[b]} in place of {axis.text(a)}, it is {found} {extent}."

    def _of_choices(self, number: int, lines: _Lines) -> Iterator[str]:
        axis, pick = self.grid.axes[number], min if self.highest else max
        winners = {p: n for p, line in lines.items() if (n := self._winner(line)) is not None}
        wins = Counter(winners.values()).most_common(_MOST_LISTED)
        said = [f"with {axis.names[place]} in {count:,}" for place, count in wins]
        pairs = {
            point: (lines[point][place], pick(lines[point].values(), key=lambda each: each.value))
            for point, place in winners.items()
        }
        best = "highest" if self.highest else "lowest"
        if said:
            yield f"It is {best} {listed(said)} {self._extent(number, len(lines), pairs)}."
        else:
            yield f"It is not measurably {best} at any one setting of {axis.subject}."

    def _extent(self, number: int, total: int, pairs: dict[int, tuple[Estimate, Estimate]]) -> str:
        """The number of comparisons, and the widest of those that are measurable."""
        text = f"of {total:,} comparison{'s' * (total > 1)}"
        if not pairs:
            return text
        point = max(pairs, key=lambda point: abs(pairs[point][0].value - pairs[point][1].value))
        values = " against ".join(amount(self.figure, each) for each in pairs[point])
        return f"{text}; the widest gap is {values}, at {self.grid.name(point, number)}"

    def _winner(self, line: dict[int, Estimate]) -> int | None:
        best = (max if self.highest else min)(line, key=lambda place: line[place].value)
        wanted = "rises" if self.highest else "falls"
        pairs = ([reach(line[place]), reach(line[best])] for place in line if place != best)
        return best if len(line) > 1 and all(_direction(p) == wanted for p in pairs) else None


def _direction(reaches: Sequence[tuple[float, float]]) -> str | None:
    """ "rises" or "falls", if the ends differ and nothing between them goes the other way."""
    for verb, ordered in (("rises", reaches), ("falls", reaches[::-1])):
        if ordered[-1][0] > ordered[0][1] and not _rises(ordered[::-1]):
            return verb
    return None
