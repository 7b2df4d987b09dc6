"""A file's readings on one clock: a row for each step, and a column for each sensor."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np

from agents.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.tables.cells import Kind
from netsim.io.tables.columns import Columns, NoTimes, Options, choose, counts_steps
from netsim.io.tables.readings import readings_of
from netsim.io.tables.table import TableFile, Wording, open_table
from netsim.io.tables.values import checked_numbers, column_of

MAX_CELLS = 2e8


Times = Literal["auto", "day-first", "month-first", "year-first", "ignored"]


def read_series(
    path: File,
    columns: Sequence[str],
    id_column: str | None,
    sensors: int,
    longest_gap: int,
    times: Times = "auto",
    wording: Wording | None = None,
) -> Floats:
    """Readings [step, sensor] of the named columns or of each id, with NaN where there is none.

    With no names, there must be one column of readings or `sensors`. A gap in the times becomes
    empty rows, of which at most `longest_gap` are kept.
    """
    expected = [*columns, *filter(None, [id_column])]
    with open_table(path, expected=expected, wording=wording) as table:
        chosen = [table.index(name) for name in columns]
        roles = None if times == "ignored" else _roles(table, columns, id_column, sensors)
        if not roles:
            if id_column:
                raise InputError("sensors with ids need a column of times, to share one clock")
            numbers = table.having(Kind.NUMBER)
            wide = len(numbers) == sensors > 1
            return checked_numbers(table, chosen or (numbers if wide else [column_of(table, None)]))
        if len(chosen) > 1:
            if roles.meter is not None and not roles.guessed and len(_ids(table, roles)[0]) > 1:
                raise InputError("it has a row for each sensor, so name one column of readings")
            roles = replace(roles, meter=None, guessed=False, values=chosen, form="wide")
        if counts_steps(table, roles.date):
            return _on_one_clock(_by_steps(table, roles), longest_gap)
        options: Options = {"register": False, "dates": None if times == "auto" else times}
        found = readings_of(table, roles, options, allow_text=False)
        if len(chosen) > 1 and found.silent:
            raise InputError(f"column {found.silent[0]!r} holds no readings")
    order = range(len(chosen)) if len(chosen) > 1 else np.argsort(found.meters).tolist()
    series = [(found.times[rows], found.values[rows]) for rows in map(found.rows, order)]
    return _on_one_clock(series, longest_gap)


def with_short_gaps(steps: Ints, longest_gap: int) -> Ints:
    """A row for each of these rising steps, with at most `longest_gap` empty rows between two.

    >>> with_short_gaps(np.array([5, 6, 8, 900]), 3).tolist()
    [0, 1, 3, 7]
    """
    return np.minimum(np.diff(steps, prepend=steps[:1]), longest_gap + 1).cumsum()


def _roles(
    table: TableFile, columns: Sequence[str], id_column: str | None, sensors: int
) -> Columns | None:
    try:
        roles = choose(table, {"value": next(iter(columns), None), "meter": id_column}, True)
    except NoTimes:
        return None
    if roles.form == "wide" and len(roles.values) != sensors:
        raise InputError(
            table.remedy(value=f"set {{}} to one of {table.listed(roles.values)}")
            + f"; or, to play them side by side, set count to {len(roles.values)}"
        )
    return roles


def _ids(table: TableFile, roles: Columns) -> tuple[list[str], Ints]:
    """The sensors' ids, and each row's place among them."""
    cells = [""] if roles.meter is None else table.texts(roles.meter)
    ids, places = np.unique(cells, return_inverse=True)
    return ids.tolist(), places


def _by_steps(table: TableFile, roles: Columns) -> list[tuple[Any, Floats]]:
    """Each sensor's times and readings, where the times are plain numbers."""
    times, *readings = checked_numbers(table, [roles.date, *roles.values]).T
    if roles.guessed and len(np.unique(times)) == len(times):
        roles = replace(roles, meter=None)
    (ids, places), series = _ids(table, roles), []
    for values, place in product(readings, range(len(ids))):
        rows = np.flatnonzero((places == place) & np.isfinite(times + values))
        series += [(times[rows], values[rows])] * bool(len(rows))
    return series


def _on_one_clock(series: list[tuple[Any, Floats]], longest_gap: int) -> Floats:
    gaps = np.concatenate([np.diff(times) for times, _ in series])
    step = float(np.median(abs(gaps[gaps != 0]))) if gaps.any() else 1.0
    if len(series) == 1:  # Every reading keeps a step of its own, however uneven the times are.
        ticks = [
            np.append(0, np.maximum(1, np.floor(abs(gaps) / step + 0.4)).cumsum().astype(np.int64))
        ]
    else:
        start = min(times.min() for times, _ in series)
        ticks = [np.rint((times - start) / step).astype(np.int64) for times, _ in series]
    used = np.unique(np.concatenate(ticks))
    rows = with_short_gaps(used, longest_gap)
    if (rows[-1] + 1) * len(series) > MAX_CELLS:
        raise InputError(f"a recording is over the limit of {MAX_CELLS:g} readings")
    values = np.full((rows[-1] + 1, len(series)), np.nan)
    for column, (own, (_, readings)) in enumerate(zip(ticks, series, strict=True)):
        values[rows[np.searchsorted(used, own)], column] = readings
    return values
