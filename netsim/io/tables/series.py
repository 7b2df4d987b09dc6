"""A file's readings on one clock: a row for each step, and a column for each sensor."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np

from agents.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.tables.columns import Columns, NoTimes, choose, counts_steps
from netsim.io.tables.layout import Kind
from netsim.io.tables.readings import read
from netsim.io.tables.table import TableFile, checked_numbers, only_numbers, open_table

MAX_CELLS = 2e8


Times = Literal["auto", "day-first", "month-first", "ignored"]


def read_series(
    path: File,
    columns: Sequence[str],
    id_column: str | None,
    sensors: int,
    longest_gap: int,
    times: Times = "auto",
) -> Floats:
    """Readings [step, sensor] of the named columns or of each id, with NaN where there is none.

    With no names, there must be one column of readings or `sensors`. A gap in the times becomes
    empty rows, of which at most `longest_gap` are kept.
    """
    with open_table(path, expected=[*columns, *filter(None, [id_column])]) as table:
        chosen = [table.index(name) for name in columns]
        roles = None if times == "ignored" else _roles(table, columns, id_column, sensors)
        if id_column and not roles:
            raise InputError("sensors with ids need a column of times, to put them on one clock")
        if roles and len(chosen) > 1 and roles.meter is not None and len(_ids(table, roles)[0]) > 1:
            raise InputError("it has a row for each sensor, so name one column of readings")
        numbers = table.having(Kind.NUMBER)
        if not chosen:
            wide = len(numbers) == sensors > 1
            chosen = roles.values if roles else numbers if wide else [only_numbers(table)]
        if roles is None:
            return checked_numbers(table, chosen)
        if counts_steps(table, roles.date):
            return _on_one_clock(_by_steps(table, roles, chosen), longest_gap)
    dates = None if times == "auto" else times
    try:
        parts = [
            read(path, many_homes=True, value=name, meter=id_column, register=False, dates=dates)
            for name in columns or [None]  # type: ignore[list-item]
        ]
    except InputError as error:
        cause = re.split(r"; (?=[^;]*--)", str(error))[0]
        raise InputError(
            f'{cause}; in the source, set times to "day-first", "month-first" or "ignored", '
            "or name its id_column"
        ) from None
    if any(part.dropped.get("not a number") for part in parts):
        with open_table(path, expected=columns) as table:
            checked_numbers(table, chosen)
    series = [
        (p.times[p.rows(n)], p.values[p.rows(n)])
        for p in parts
        for n in np.argsort(p.meters).tolist()
    ]
    return _on_one_clock(series, longest_gap)


def _roles(
    table: TableFile, columns: Sequence[str], id_column: str | None, sensors: int
) -> Columns | None:
    try:
        roles = choose(table, {"value": next(iter(columns), None), "meter": id_column}, True)
    except NoTimes:
        return None
    except InputError as error:
        raise InputError(f"{str(error).split('; ')[0]}; set column, id_column or times") from None
    if roles.form == "wide" and len(roles.values) != sensors:
        raise InputError(
            f"set column to one of {table.listed(roles.values)}; or, to play them side by side, "
            f"set count to {len(roles.values)}"
        )
    return roles


def _ids(table: TableFile, roles: Columns) -> tuple[list[str], Ints]:
    """The sensors' ids, and each row's place among them."""
    cell = "''" if roles.meter is None else f"coalesce({table.text(roles.meter)}, '')"
    found = table.database.sql(f"SELECT {cell} AS id FROM {table.rows(roles.date)}").fetchnumpy()
    ids, places = np.unique(np.asarray(found["id"]), return_inverse=True)
    return ids.tolist(), places


def _by_steps(table: TableFile, roles: Columns, chosen: Sequence[int]) -> list[tuple[Any, Floats]]:
    """Each sensor's times and readings, where the times are plain numbers."""
    times, *readings = checked_numbers(table, [roles.date, *chosen]).T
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
    rows = np.append(0, np.minimum(np.diff(used), longest_gap + 1).cumsum())
    if (rows[-1] + 1) * len(series) > MAX_CELLS:
        raise InputError(f"a recording is over the limit of {MAX_CELLS:g} readings")
    values = np.full((rows[-1] + 1, len(series)), np.nan)
    for column, (own, (_, readings)) in enumerate(zip(ticks, series, strict=True)):
        values[rows[np.searchsorted(used, own)], column] = readings
    return values
