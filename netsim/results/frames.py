"""Results as flat tables: a row for each centre and hypothesis, and a column for each figure.

Columns follow the result's own fields, so a new field needs no change here. Nested names are
joined by '_', which keeps them apart from the dotted keys of a sweep.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from html import escape
from operator import itemgetter
from typing import Any, Self

from netsim.estimates import (
    BOUND_SIGNS,
    Estimate,
    mean_text,
    percent_text,
    rounded_text,
    share_text,
)

Row = dict[str, Any]

HYPOTHESES = ("h0", "h1")
SCOPES = ("setting", "label", "hypothesis", "centre", "point")
"""What a column's value belongs to, in the order of the columns."""

_LEFT_OUT = ("centres", "engine", "interrupted", "reasons")


class FlatTable:
    """Columns of equal length, with None where a figure does not apply."""

    def __init__(self) -> None:
        self.scopes = dict.fromkeys(("centre", "hypothesis"), "label")
        self.scopes |= dict.fromkeys(_names("samples") + _names("error"), "hypothesis")
        self.points: list[int] = []
        """The number of each row's point."""
        self._columns: dict[str, list[Any]] = {name: [] for name in self.scopes}

    @classmethod
    def of(cls, columns: dict[str, list[Any]], scopes: dict[str, str], points: list[int]) -> Self:
        """The table that has these columns."""
        table = cls()
        table.scopes |= scopes
        table._columns |= columns
        table.points = points
        return table

    def add(
        self, settings: Row, result: Row, exact: Row | None = None, about: Row | None = None
    ) -> None:
        """Add one point: its swept keys, `Result.to_dict()`, exact values and other facts."""
        point = self.points[-1] + 1 if self.points else 0
        for parts in _scoped_rows(result, exact or {}):
            shared = parts["point"] | (about or {})
            if "trials" in settings and "trials" in shared:
                shared["trials_run"] = shared["trials"]
            parts["point"] = {name: shared[name] for name in shared if name not in settings}
            for scope, cells in (parts | {"setting": settings}).items():
                for name, value in cells.items():
                    self.scopes.setdefault(name, scope)
                    column = self._columns.setdefault(name, [])
                    column += [None] * (len(self.points) - len(column))
                    column.append(value)
            self.points.append(point)

    def columns(self) -> dict[str, list[Any]]:
        """Each of one type: truth values, whole numbers, floats or text."""
        places = {name: place for place, name in enumerate(self._columns)}

        def rank(name: str) -> tuple[int, float]:
            estimate = name.removesuffix("_exact").removesuffix("_bound")
            beside = places.get(f"{estimate}_high", places[name]) + 0.5
            return SCOPES.index(self.scopes[name]), places[name] if estimate == name else beside

        names = sorted(places, key=rank)
        for column in self._columns.values():
            column += [None] * (len(self.points) - len(column))
        return {name: _of_one_type(self._columns[name]) for name in names}


def figure_rows(result: Row) -> list[Row]:
    """The rows of one `Result.to_dict()`, each with only the figures that apply to it."""
    return [
        {name: value for cells in parts.values() for name, value in cells.items()}
        for parts in _scoped_rows(result, {})
    ]


def setting_text(value: Any) -> str:
    """A swept value in one cell: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settings_text(settings: Row) -> str:
    """A point's swept keys and their values."""
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items())


def _names(figure: str) -> list[str]:
    return [figure, f"{figure}_low", f"{figure}_high"]


def _scoped_rows(result: Row, exact: Row) -> Iterator[dict[str, Row]]:
    shared = _flat({name: result[name] for name in result if name not in _LEFT_OUT})
    for name, centre in result["centres"].items():
        known = exact.get(name, {})
        own = _beside({key: centre[key] for key in centre if key not in HYPOTHESES}, known)
        for hypothesis in [each for each in HYPOTHESES if each in centre] or [""]:
            yield {
                "label": {"centre": name, "hypothesis": hypothesis or None},
                "hypothesis": _beside(centre.get(hypothesis, {}), known.get(hypothesis, {})),
                "centre": own,
                "point": shared,
            }


def _beside(block: Row, exact: Row) -> Row:
    return _flat(block) | {f"{name}_exact": exact[name] for name in block if name in exact}


def _flat(block: Row, prefix: str = "") -> Row:
    cells: Row = {}
    for name, value in block.items():
        if name == "thresholds":
            value = dict(zip(("lower", "upper"), value, strict=False))
        elif name == "shown":
            value = dict(zip(("false_alarms", "misses"), value, strict=False))
        elif name == "health":
            value = {"named": len(value)}
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}_")
        elif not isinstance(value, list):
            cells[prefix[:-1] if name == "value" else prefix + name] = value
    return cells


def _of_one_type(column: list[Any]) -> list[Any]:
    types = set(map(type, column)) - {type(None)}
    if len(types) < 2 and types <= {bool, int, float, str}:
        return column
    convert = float if types == {int, float} else setting_text
    return [None if cell is None else convert(cell) for cell in column]


_MOST_CENTRES = 4


def answer(table: FlatTable) -> str:
    """A sentence or two. Sample counts always stand beside the errors that they bought."""
    columns = table.columns()
    by_centre: dict[str, list[int]] = {}
    for row, name in enumerate(columns["centre"]):
        if columns["samples"][row] is not None or _cell(columns, "decisions_h0", row) is not None:
            by_centre.setdefault(name, []).append(row)
    if not by_centre:
        every = _Rows(columns, list(range(len(table.points))))
        if not every.having("network_delivery_ratio"):
            return "No point has a result."
        return f"The network delivers {every.span('network_delivery_ratio')} of its reports."
    keys = [name for name in columns if table.scopes[name] == "setting"]

    def place(row: int) -> str:
        return f" at {settings_text({key: columns[key][row] for key in keys})}" if keys else ""

    centres = {name: _Rows(columns, rows) for name, rows in list(by_centre.items())[:_MOST_CENTRES]}
    claims = "; ".join(f"{name} {' and '.join(_claims(rows))}" for name, rows in centres.items())
    points = len({table.points[row] for rows in by_centre.values() for row in rows})
    opening = f"Over {points:,} points, " if points > 1 else "In this run, "
    gaps = [_gap(name, rows, place) for name, rows in centres.items() if rows.having("gap")]
    leads = [_lead(name, rows, points) for name, rows in centres.items() if rows.having("lead")]
    return " ".join([f"{opening}{claims}.", *leads, *gaps])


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


_MOST_ROWS = 40
_MEANS = ("samples", "time", "gap", "lead", "change_delay")
_SHARES: tuple[str, ...] = ("error", "undecided", "first", "false_alarms_share", "change_detected")
_SHARES += ("windows_judged", "windows_false_alarms", "windows_caught")
_OTHERS = ("decisions_h0", "decisions_h1", "precise", "failure")


def table_html(title: str, table: FlatTable, notes: Iterable[str]) -> str:
    """The answer and the main columns for a notebook, with no scripts."""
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
    if name in ("undecided", "first"):  # Their intervals would wrap every row.
        return percent_text(value)
    if name not in (*_MEANS, *_SHARES):
        return setting_text(value)
    ends = {end: _cell(columns, f"{name}_{end}", row) for end in ("low", "high", "bound")}
    return (mean_text if name in _MEANS else share_text)(Estimate(value=value, **ends))


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
