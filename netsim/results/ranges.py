"""A table's figures in sentences: the range of each, over the points and both hypotheses."""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from netsim.estimates import Estimate, mean_text, percent_text, rounded_text
from netsim.results.figures import FigureGrid
from netsim.results.frames import HYPOTHESES
from netsim.results.trends import listed, span_of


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
        delivered = every.span("network_delivery_ratio")
        return [f"The network delivers {delivered} of its reports."]

    def place(row: int) -> str:
        name = grid.name(table.points[row])
        return name and f" at {name}"

    centres = {
        name: _Rows(columns, rows) for name, rows in by_centre.items() if name in grid.foremost
    }
    claims = "; ".join(f"{name} {listed([*_claims(rows)])}" for name, rows in centres.items())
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

    def span(self, name: str) -> str:
        """From the least to the most, with the unit."""
        bound = f"{name}_bound"
        return span_of(name, [(v, _cell(self.columns, bound, row)) for row, v in self.having(name)])

    def lacking(self, name: str) -> "_Rows":
        rows = [row for row in self._rows if _cell(self.columns, name, row) is None]
        return _Rows(self.columns, rows)

    def deciding(self) -> "_Rows":
        """Those in which some trial was decided."""
        rows = [row for row in self._rows if _cell(self.columns, "undecided", row) != 1]
        return _Rows(self.columns, rows)


def _error_claim(rows: _Rows) -> str:
    if not rows.having("error"):
        return "never decides"
    seen, limit = rows.most("error"), rows.most("error_high")
    claim = f"is wrong in up to {percent_text(seen)} of trials" if seen else "is never seen to err"
    return claim + f" (upper 95% limit {percent_text(limit)})" * (limit > seen)


def _claims(rows: _Rows) -> Iterator[str]:
    if rows.having("samples"):
        capped, deciding = rows.most("undecided"), rows.deciding()
        yield f"needs {rows.span('samples')} ({rows.span('time')}) on average"
        yield _error_claim(deciding)
        if capped and deciding.having("error"):
            yield f"is undecided in up to {percent_text(capped)} of trials"
        if rows.having("forced_error_best"):
            wrong = rows.span("forced_error_best")
            yield f"gets {wrong} of its guesses wrong when the silence forces it to guess"
    elif rows.having("windows_judged"):
        yield f"judges {rows.span('windows_judged')} of the homes' windows"
        if rows.having("windows_false_alarms"):
            wrong = rows.span("windows_false_alarms")
            yield f"raises an alarm in {wrong} of those with no injected fault"
        if rows.having("windows_caught"):
            yield f"catches {rows.span('windows_caught')} of those with one"
    else:
        yield from _stream_claims(rows)


def _stream_claims(rows: _Rows) -> Iterator[str]:
    if rows.having("change_delay"):
        yield f"notices the change after {rows.span('change_delay')} on average"
    if detected := [share for _, share in rows.having("change_detected") if share < 1]:
        yield f"misses the change in up to {percent_text(1 - min(detected))} of streams"
    if shares := rows.having("false_alarms_share"):
        seen, limit = (percent_text(rows.most(f"false_alarms_share{e}")) for e in ("", "_high"))
        aside = f" (upper 95% limit {limit})" * (limit != seen)
        yield f"raises a false alarm in up to {seen} of decisions{aside}"
    if times := rows.lacking("false_alarms_share").having("false_alarms_mean_time_low"):
        least = rounded_text(min(seconds for _, seconds in times))
        yield (
            "elsewhere " * bool(shares) + f"goes at least {least} s between false alarms on average"
        )
    elif not shares:
        yield "makes no decision under H0"


def _lead(name: str, rows: _Rows, points: int) -> str:
    if points == 1 and (summaries := rows.having("summary")):
        return str(summaries[0][1])
    key, unit = ("first", "trials") if rows.having("first") else ("change_first", "streams")
    lead = f"The legitimate centre's lead over {name} is {rows.span('lead')}"
    wrong = rows.most("first_wrong")
    return (
        f"{lead}, and {name} is first in {rows.span(key)} of {unit}"
        + " under one hypothesis or the other" * (key == "first")
        + f" (first but wrong in up to {percent_text(wrong)})" * bool(wrong)
        + "."
    )


def _gap(name: str, rows: _Rows, place: Callable[[int], str]) -> str:
    between, gaps = f"between {name} and the legitimate centre", rows.having("gap")
    row, value = max(gaps, key=itemgetter(1))
    least_high = min((high for _, high in rows.having("gap_high")), default=math.inf)
    if len(gaps) > len(HYPOTHESES) and rows.most("gap_low") <= least_high:
        return f"The gap {between} is {rows.span('gap')}, and all its intervals overlap."
    gap = mean_text(Estimate(value=value, high=_cell(rows.columns, "gap_high", row)))
    return f"The {'largest ' * bool(place(row))}gap {between} is {gap} samples{place(row)}."
