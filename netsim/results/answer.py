"""A table of results at a glance: its answer in words, and its main columns for a notebook."""

import math
from collections.abc import Callable, Iterable, Iterator
from html import escape
from operator import itemgetter
from typing import Any

from netsim.estimates import Estimate, mean_text, share_text
from netsim.results.frames import HYPOTHESES, FlatTable, setting_text, settings_text

_MOST_CENTRES = 4


def answer(table: FlatTable) -> str:
    columns = table.columns()
    by_centre: dict[str, list[int]] = {}
    for row, name in enumerate(columns["centre"]):
        if columns["samples"][row] is not None or _cell(columns, "decisions_h0", row) is not None:
            by_centre.setdefault(name, []).append(row)
    if not by_centre:
        return "No point has a result."
    keys = [name for name in columns if table.scopes[name] == "setting"]

    def place(row: int) -> str:
        return f" at {settings_text({key: columns[key][row] for key in keys})}" if keys else ""

    centres = {name: _Rows(columns, rows) for name, rows in list(by_centre.items())[:_MOST_CENTRES]}
    claims = "; ".join(f"{name} {' and '.join(_claims(rows))}" for name, rows in centres.items())
    points = len({table.points[row] for rows in by_centre.values() for row in rows})
    opening = f"Over {points:,} points, " if points > 1 else "In this run, "
    gaps = [_gap(name, rows, place) for name, rows in centres.items() if rows.having("gap")]
    return " ".join([f"{opening}{claims}.", *gaps])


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
        values = [value for _, value in self.having(name)]
        return " to ".join(dict.fromkeys(map(spell or _rounded, (min(values), max(values)))))


def _claims(rows: _Rows) -> Iterator[str]:
    if rows.having("samples"):
        capped = rows.most("undecided")
        needs = f"{rows.span('samples')} samples ({rows.span('time')} s)"
        raced = bool(rows.having("forced_error_best"))
        yield f"{'hears' if raced else 'needs at least' if capped else 'needs'} {needs} on average"
        if raced:
            wrong = _percent(rows.most("forced_error_best_high"))
            yield f"is wrong in under {wrong} of trials when the silence forces it to guess"
        else:
            yield f"is wrong in under {_percent(rows.most('error_high'))} of trials"
        if capped and not raced:
            yield f"is undecided in up to {_percent(capped)}"
    elif rows.having("windows_judged"):
        yield f"judges {rows.span('windows_judged', _percent)} of the homes' windows"
        if rows.having("windows_false_alarms"):
            wrong = rows.span("windows_false_alarms", _percent)
            yield f"raises an alarm in {wrong} of those with no injected fault"
        if rows.having("windows_caught"):
            yield f"catches {rows.span('windows_caught', _percent)} of those with one"
    else:
        yield from _stream_claims(rows)


def _stream_claims(rows: _Rows) -> Iterator[str]:
    if rows.having("change_delay"):
        yield f"notices the change after {rows.span('change_delay')} s on average"
    if detected := [share for _, share in rows.having("change_detected") if share < 1]:
        yield f"misses the change in up to {_percent(1 - min(detected))} of streams"
    if rows.having("false_alarms_share"):
        share = _percent(rows.most("false_alarms_share_high"))
        yield f"raises a false alarm in under {share} of decisions"
    elif times := [seconds for _, seconds in rows.having("false_alarms_mean_time_low")]:
        yield f"goes at least {_rounded(min(times))} s between false alarms on average"
    else:
        yield "makes no decision under H0"


def _gap(name: str, rows: _Rows, place: Callable[[int], str]) -> str:
    between, gaps = f"between {name} and the legitimate centre", rows.having("gap")
    row, value = max(gaps, key=itemgetter(1))
    least_high = min((high for _, high in rows.having("gap_high")), default=math.inf)
    if len(gaps) > len(HYPOTHESES) and rows.most("gap_low") <= least_high:
        return f"The gap {between} is {rows.span('gap')} samples, and all its intervals overlap."
    gap = mean_text(Estimate(value=value, high=_cell(rows.columns, "gap_high", row)))
    return f"The {'largest ' * bool(place(row))}gap {between} is {gap} samples{place(row)}."


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 1e-6 or not share else f"{share:.3g}"


_MOST_ROWS = 40
_MEANS = ("samples", "time", "gap", "change_delay")
_SHARES: tuple[str, ...] = ("error", "undecided", "false_alarms_share", "change_detected")
_SHARES += ("windows_judged", "windows_false_alarms", "windows_caught")
_OTHERS = ("decisions_h0", "decisions_h1", "precise", "failure")


def table_html(title: str, table: FlatTable, notes: Iterable[str]) -> str:
    headings, rows = main_columns(table, _MOST_ROWS)
    lines = [
        f"<p><strong>{escape(title)}</strong></p>" if title else "",
        f"<p>{escape(answer(table))}</p>",
        f"<table><thead>{_row('th', headings)}</thead>",
        f"<tbody>{''.join(_row('td', row) for row in rows)}</tbody></table>",
        f"<p>{len(rows)} of {len(table.points):,} rows.</p>" * (len(table.points) > len(rows)),
        *(f"<p>Note: {escape(note)}</p>" for note in ["Intervals are 95%.", *notes]),
    ]
    # The classes keep MathJax from reading a user's dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</div>'


def main_columns(table: FlatTable, most_rows: int) -> tuple[list[str], list[list[str]]]:
    """The headings and first rows of the columns that a glance needs, as text."""
    columns = table.columns()
    names = [
        name
        for name, column in columns.items()
        if table.scopes[name] in ("setting", "label") or name in (*_MEANS, *_SHARES, *_OTHERS)
        if any(cell is not None for cell in column) and (name != "undecided" or any(column))
    ]
    rows = range(min(len(table.points), most_rows))
    return names, [[_text(columns, name, row) for name in names] for row in rows]


def _text(columns: dict[str, list[Any]], name: str, row: int) -> str:
    if (value := columns[name][row]) is None:
        return ""
    if name not in (*_MEANS, *_SHARES):
        return setting_text(value)
    ends = {
        end: columns[key][row] for end in ("low", "high") if (key := f"{name}_{end}") in columns
    }
    return (mean_text if name in _MEANS else share_text)(Estimate(value=value, **ends))


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
