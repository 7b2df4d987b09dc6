"""A table's figures in sentences: the range of each, over the points and both hypotheses."""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from netsim.estimates import BOUND_SIGNS, Estimate, mean_text, percent_text, rounded_text
from netsim.results.figures import FigureGrid
from netsim.results.frames import HYPOTHESES


def ranges(grid: FigureGrid) -> list[str]:
    """Sample counts always stand beside the errors that they bought."""
    columns, table = grid.columns, grid.table
    by_centre: dict[str, list[int]] = {}
    for row, name in enumerate(columns["centre"]):
        if any(_cell(columns, figure, row) is not None for figure in ("samples", "decisions_h0")):
            by_centre.setdefault(name, []).append(row)
    if not by_centre:
        every = _Rows(columns, list(range(len(table.points))))
        if not every.having("network_delivery_ratio"):
            return ["No point has a result."]
        delivered = every.span("network_delivery_ratio", percent_text)
        return [f"The network delivers {delivered} of its reports."]

    def place(row: int) -> str:
        name = grid.name(table.points[row])
        return name and f" at {name}"

    centres = {
        name: _Rows(columns, rows) for name, rows in by_centre.items() if name in grid.foremost
    }
    claims = "; ".join(f"{name} {' and '.join(_claims(rows))}" for name, rows in centres.items())
    points = len({table.points[row] for rows in by_centre.values() for row in rows})
    opening = f"Over {points:,} points, " if points > 1 else "In this run, "
    gaps = [_gap(name, rows, place) for name, rows in centres.items() if rows.having("gap")]
    leads = [_lead(name, rows, points) for name, rows in centres.items() if rows.having("lead")]
    others = len(by_centre) - len(centres)
    rest = [f"The table has {others} more centre{'s' * (others > 1)}."] * bool(others)
    return [f"{opening}{claims}.", *leads, *gaps, *rest]


def _cell(columns: dict[str, list[Any]], name: str, row: int) -> Any:
    return columns[name][row] if name in columns else None


class _Rows:
    """One centre's rows."""

    def __init__(self, columns: dict[str, list[Any]], rows: list[int]) -> None:
        self.columns, self._rows = columns, rows

    def having(self, name: str) -> list[tuple[int, float]]:
        cells = ((row, _cell(self.columns, name, row)) for row in self._rows)
        return [(row, value) for row, value in cells if value is not None]

    def most(self, name: str) -> float:
        return max((value for _, value in self.having(name)), default=0)

    def span(self, name: str, spell: Callable[[float], str] | None = None) -> str:
        """From the least to the most, each with its sign if it is censored."""
        ends = (pick(self.having(name), key=itemgetter(1)) for pick in (min, max))
        texts = (
            BOUND_SIGNS[_cell(self.columns, f"{name}_bound", row)] + (spell or rounded_text)(value)
            for row, value in ends
        )
        return " to ".join(dict.fromkeys(texts))


def _claims(rows: _Rows) -> Iterator[str]:
    if rows.having("samples"):
        capped = rows.most("undecided")
        needs = f"{rows.span('samples')} samples ({rows.span('time')} s)"
        yield f"needs {needs} on average"
        yield f"is wrong in under {percent_text(rows.most('error_high'))} of trials"
        if capped:
            yield f"is undecided in up to {percent_text(capped)}"
        if rows.having("forced_error_best"):
            wrong = rows.span("forced_error_best", percent_text)
            yield f"gets {wrong} of its guesses wrong when the silence forces it to guess"
    elif rows.having("windows_judged"):
        yield f"judges {rows.span('windows_judged', percent_text)} of the homes' windows"
        if rows.having("windows_false_alarms"):
            wrong = rows.span("windows_false_alarms", percent_text)
            yield f"raises an alarm in {wrong} of those with no injected fault"
        if rows.having("windows_caught"):
            yield f"catches {rows.span('windows_caught', percent_text)} of those with one"
    else:
        yield from _stream_claims(rows)


def _stream_claims(rows: _Rows) -> Iterator[str]:
    if rows.having("change_delay"):
        yield f"notices the change after {rows.span('change_delay')} s on average"
    if detected := [share for _, share in rows.having("change_detected") if share < 1]:
        yield f"misses the change in up to {percent_text(1 - min(detected))} of streams"
    if rows.having("false_alarms_share"):
        share = percent_text(rows.most("false_alarms_share_high"))
        yield f"raises a false alarm in under {share} of decisions"
    elif times := [seconds for _, seconds in rows.having("false_alarms_mean_time_low")]:
        yield f"goes at least {rounded_text(min(times))} s between false alarms on average"
    else:
        yield "makes no decision under H0"


def _lead(name: str, rows: _Rows, points: int) -> str:
    if points == 1 and (summaries := rows.having("summary")):
        return str(summaries[0][1])
    key, unit = ("first", "trials") if rows.having("first") else ("change_first", "streams")
    lead = f"The legitimate centre's lead over {name} is {rows.span('lead')} s"
    wrong = rows.most("first_wrong")
    return (
        f"{lead}, and {name} is first in {rows.span(key, percent_text)} of {unit}"
        + " under one hypothesis or the other" * (key == "first")
        + f" (first but wrong in up to {percent_text(wrong)})" * bool(wrong)
        + "."
    )


def _gap(name: str, rows: _Rows, place: Callable[[int], str]) -> str:
    between, gaps = f"between {name} and the legitimate centre", rows.having("gap")
    row, value = max(gaps, key=itemgetter(1))
    least_high = min((high for _, high in rows.having("gap_high")), default=math.inf)
    if len(gaps) > len(HYPOTHESES) and rows.most("gap_low") <= least_high:
        return f"The gap {between} is {rows.span('gap')} samples, and all its intervals overlap."
    gap = mean_text(Estimate(value=value, high=_cell(rows.columns, "gap_high", row)))
    return f"The {'largest ' * bool(place(row))}gap {between} is {gap} samples{place(row)}."
