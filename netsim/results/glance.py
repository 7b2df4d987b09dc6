"""The columns that a glance needs, for a terminal or a notebook."""

from collections.abc import Iterable
from html import escape
from typing import Any

from netsim.estimates import Estimate, mean_text, percent_text, share_text
from netsim.results.findings import answer
from netsim.results.frames import FlatTable, setting_text

_MOST_ROWS = 40
_MEANS = ("samples", "time", "gap", "lead", "change_delay")
_SHARES: tuple[str, ...] = ("error", "undecided", "first", "false_alarms_share", "change_detected")
_SHARES += ("windows_judged", "windows_false_alarms", "windows_caught")
_OTHERS = ("decisions_h0", "decisions_h1", "incidents", "precise", "failure")
_NETWORK = ("network_delivery_ratio", "network_latency_p50", "network_energy_per_report")
"""Shown where no centre decides anything."""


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
    deciding = any(
        cell is not None for name in ("samples", "decisions_h0") for cell in columns.get(name, ())
    )
    figures = (*_MEANS, *_SHARES, *_OTHERS, *(() if deciding else _NETWORK))
    if not deciding and len(set(columns["centre"])) > 1:
        figures += ("heard",)
    names = [
        name
        for name, column in columns.items()
        if table.scopes[name] in ("setting", "label") or name in figures
        if any(cell is not None for cell in column) and (name != "undecided" or any(column))
    ]
    rows = range(min(len(table.points), most_rows))
    headings = [table.label(name).heading for name in names]
    axes = {key: axis for axis in table.axes() for key in axis.keys}

    def text(name: str, row: int) -> str:
        if name in axes and isinstance(columns[name][row], str):  # A table, in words.
            return axes[name].texts[name][axes[name].place(table.points[row])]
        return _text(columns, name, row)

    return headings, [[text(name, row) for name in names] for row in rows]


def _text(columns: dict[str, list[Any]], name: str, row: int) -> str:
    if (value := columns[name][row]) is None:
        return ""
    if name in ("undecided", "first", "heard"):  # Their intervals would wrap every row.
        return percent_text(value)
    if name == "network_latency_p50":
        return f"{value:.3g}"
    if name == "hypothesis":
        return str(value).upper()
    if name not in (*_MEANS, *_SHARES, *_NETWORK):
        return setting_text(value)
    ends = {
        end: columns[key][row]
        for end in ("low", "high", "bound")
        if (key := f"{name}_{end}") in columns
    }
    return (mean_text if name in _MEANS else share_text)(Estimate(value=value, **ends))


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
