"""The answer to a run's or a study's question: a few sentences, and the chart that shows them."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from netsim.results.columns import CAUSES_IN_WORDS
from netsim.results.figures import LIFETIMES, FigureGrid
from netsim.results.frames import FlatTable
from netsim.results.races import Races
from netsim.results.ranges import ranges
from netsim.results.trends import Trend, amount, listed, span

_DELIVERY = "network_delivery_ratio"
_OF_THE_LEGITIMATE = (
    "overall_time",
    "overall_undecided",
    "change_delay",
    "change_detected",
    "windows_caught",
    "windows_judged",
)
_OF_A_RIVAL = (
    "overall_first",
    "overall_time",
    "change_first",
    "change_delay",
    "overall_error",
    "windows_caught",
    "windows_judged",
)
_LAST_RESORTS = ("false_alarms_share", "false_alarms_mean_time", "samples_per_decision", _DELIVERY)
_BETTER_HIGH = (
    "false_alarms_mean_time",
    "heard",
    "change_detected",
    "overall_first",
    "change_first",
    "windows_caught",
    "windows_judged",
    _DELIVERY,
)
_OF_A_RUN = (
    ("windows_judged", "windows_caught", "windows_false_alarms"),
    ("change_delay",),
    ("decisions_h0", "decisions_h1"),
)
_CLEAR_RATIO = 1.25
"""Of lifetimes, whose projections have no intervals to tell them apart."""
_ROOM_ABOVE_THE_CHART = 520
"""In characters, on a phone."""


@dataclass(frozen=True)
class Finding:
    """What a reader is told first."""

    headline: list[str]
    details: list[str]
    chart: dict[str, Any]
    """Its `kind`: a `curve` of a `figure`, `bars` of `figures`, the `race`, or the `drops`."""

    def __str__(self) -> str:
        return " ".join([*self.headline, *self.details])


def answer(table: FlatTable) -> str:
    """The whole finding as one paragraph."""
    return str(finding(FigureGrid(table)))


def finding(grid: FigureGrid) -> Finding:
    """What the swept keys do, where the best point is, and who wins the race."""
    sentences = ranges(grid)
    if trend := _main_trend(grid):
        return _of_a_sweep(grid, trend, sentences)
    headline, chart = _of_a_run(grid, sentences[0])
    return Finding(headline, [each for each in sentences if each not in headline], chart)


def _main_trend(grid: FigureGrid) -> Trend | None:
    """Of the figures that matter, in order, the first that the longest axis changes."""
    axes = grid.axes
    if max(grid.table.shape, default=1) == 1:
        return None
    along = max(
        (n for n, axis in enumerate(axes) if len(axis.names) > 1),
        key=lambda n: (axes[n].keys[0] != "seed", len(axes[n].names), bool(axes[n].numbers)),
    )
    legitimate, *rivals = grid.foremost
    wanted = [(figure, legitimate) for figure in _OF_THE_LEGITIMATE]
    wanted += [(figure, rival) for rival in rivals for figure in _OF_A_RIVAL]
    # A key of one centre asks about that centre.
    about = [c for c in grid.centres[1:] if axes[along].keys[0].split(".")[:2] == ["centres", c]]
    wanted[:0] = [(figure, centre) for centre in about for figure in (*_OF_A_RIVAL, "heard")]
    wanted += [(figure, legitimate) for figure in _LAST_RESORTS]
    chosen = None
    for figure, centre in wanted:
        trend = Trend(grid, figure, centre, along, highest=figure in _BETTER_HIGH)
        if trend.changes and figure == "overall_time":
            samples = Trend(grid, "overall_samples", centre, along)
            # Where the time only follows the samples, they are the cause.
            return samples if samples.changes and samples.ratio**1.25 > trend.ratio else trend
        if trend.changes and not (chosen and figure in _LAST_RESORTS):
            return trend
        chosen = chosen or (trend if trend.estimates else None)
    life = Trend(grid, _lifetime(grid), legitimate, along, highest=True)
    return life if life.length > 1 and life.ratio > _CLEAR_RATIO else chosen


def _lifetime(grid: FigureGrid) -> str:
    return next(filter(grid.columns.__contains__, LIFETIMES), LIFETIMES[-1])


def _of_a_sweep(grid: FigureGrid, trend: Trend, details: list[str]) -> Finding:
    verdict = [*trend.verdict()]
    opening, races = [trend.sentence(), *verdict], Races(grid, trend.where)
    if trend.figure == "change_delay":  # A quick alarm is bought with false ones.
        spacing = grid.estimates("false_alarms_mean_time", trend.centre)
        if found := spacing.get(trend.best):
            opening.append(
                f"Where it is quickest, {trend.centre} averages "
                f"{amount('false_alarms_mean_time', found)} between false alarms."
            )
    # Each as it follows the opening, and as it stands alone.
    more = {each: _with_subject(each, trend.subject) for each in trend.other_axes()}
    other_keys = bool(more)
    besides = [] if trend.figure in LIFETIMES else [(_lifetime(grid), grid.centres[0])]
    if trend.figure in LIFETIMES:
        besides += [(figure, grid.centres[0]) for figure in ("overall_time", _DELIVERY)]
    elif trend.figure == "overall_samples":
        besides += [("gap", rival) for rival in grid.foremost[1:2]]
    elif trend.figure == "overall_time" and trend.centre == grid.centres[0]:
        besides += [(trend.figure, rival) for rival in grid.foremost[1:2]]
    for figure, centre in besides:
        other = Trend(grid, figure, centre, trend.along, through=trend.through)
        if other.length == trend.length > 1 and (other.changes or figure != trend.figure):
            following = f"Along the same line, {other.subject} {other.course()}."
            more[other.sentence() if other_keys else following] = other.sentence()
    ending = [*races.winners(), *races.errors()]
    if trend.figure in (_DELIVERY, *LIFETIMES) and "overall_time" not in grid.columns:
        ending += _commonest_cause(grid)
    while more and len(" ".join([*opening, *more, *ending])) > _ROOM_ABOVE_THE_CHART:
        details = [more.popitem()[1], *details]
    alone = trend.contenders == [trend.best] and bool(verdict)
    chart = {"kind": "curve", "figure": trend.figure, "centre": trend.centre}
    best = {"point": trend.best, "centre": trend.centre, "highest": trend.highest}
    view = {"along": trend.along, "through": trend.through, "best": best if alone else None}
    return Finding([*opening, *more, *ending], details, chart | view)


def _with_subject(sentence: str, subject: str) -> str:
    named = re.sub(r"\b[Ii]t is", lambda _: f"{subject} is", sentence, count=1)
    return re.sub("^the ", "The ", named)


def _of_a_run(grid: FigureGrid, claims: str) -> tuple[list[str], dict[str, Any]]:
    races = Races(grid)
    said, has = list(races.winners()), grid.columns.__contains__
    delivered = grid.estimates(_DELIVERY, grid.centres[0]).values()
    delivery = (
        [f"The network delivers {span(_DELIVERY, delivered)} of its reports."] if delivered else []
    )
    if has("overall_time"):
        said += [_means(grid), *races.errors(), *delivery]
        firsts = (
            e.value for c in grid.centres for e in grid.estimates("overall_first", c).values()
        )
        if has("overall_first") and (has("forced_error_best") or max(firsts) > 0.5):
            return said, {"kind": "race"}
        return said, {"kind": "bars", "figures": ["time" if delivered else "samples"]}
    said.append(claims)
    if has("incidents"):
        count = next(grid.cells("incidents", grid.centres[0]), 0)
        said.append(f"{grid.centres[0]} finds {count:,} incident{'s' * (count != 1)}.")
    for figures in _OF_A_RUN:
        if any(map(has, figures)):
            return said + delivery, {"kind": "bars", "figures": list(filter(has, figures))}
    heard = {centre: grid.estimates("heard", centre).values() for centre in grid.foremost[1:]}
    hearing = [f"{centre} hears {span('heard', each)}." for centre, each in heard.items() if each]
    return said + _commonest_cause(grid) + hearing, {"kind": "drops"}


def _means(grid: FigureGrid) -> str:
    parts = []
    for centre in grid.foremost:
        samples, time = (
            grid.estimates(f"overall_{f}", centre).values() for f in ("samples", "time")
        )
        if samples:
            parts.append(f"{centre} needs {span('samples', samples)} ({span('time', time)})")
    return f"On average {listed(parts)}."


def _commonest_cause(grid: FigureGrid) -> list[str]:
    shares = {c: grid.estimates(f"drops_{c}", grid.centres[0]) for c in CAUSES_IN_WORDS}
    worst: dict[int, tuple[float, str]] = {}
    for cause, by_point in shares.items():
        for point, share in by_point.items():
            if share.value:
                worst[point] = max(worst.get(point, (0, "")), (share.value, CAUSES_IN_WORDS[cause]))
    counts = Counter(cause for _, cause in worst.values()).most_common()
    if len(counts) > 1:
        causes = listed([f"{cause} at {n:,} point{'s' * (n > 1)}" for cause, n in counts])
        return [f"The commonest cause of drops is {causes}."]
    return [f"The commonest cause of drops is {cause}." for cause, _ in counts]


_KINDS = {
    "mismatched": ", unaware of the encryption",
    "informed": ", knowing the encryption",
    "learning": ", learning from the traffic",
}


def role(grid: FigureGrid, centre: str) -> str:
    """What a centre is, in one word; nothing if a sweep changes that."""
    kinds = grid.kinds[centre]
    if kinds == {"matched"}:
        return "legitimate"
    return "eavesdropper" if kinds and "matched" not in kinds else ""


def terms(grid: FigureGrid) -> list[tuple[str, str]]:
    """What the centres and the hypotheses are."""
    meanings: dict[str, list[str]] = {}
    deciding = "overall_time" in grid.columns or "false_alarms_count" in grid.columns
    deciding |= "change_detected" in grid.columns or "false_alarms_share" in grid.columns
    for centre in grid.centres:
        kind, *others = sorted(grid.kinds[centre]) or [""]
        meaning = {
            "legitimate": "legitimate fusion centre",
            "eavesdropper": "eavesdropper" + _KINDS.get(kind, "") * (deciding and not others),
        }.get(role(grid, centre), "fusion centre")
        meanings.setdefault(meaning, []).append(centre)
    found = [(", ".join(names), meaning) for meaning, names in meanings.items()]
    if deciding:
        found.append(("H0, H1", "the hypotheses: all is normal, or the event to detect has come"))
    elif "windows_judged" in grid.columns:
        found.append(("H0, H1", "the two verdicts on a home's window: sound, and faulty"))
    return found
