"""A file's readings on one clock: a row for each step, and a column for each sensor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.tables.columns import NoTimes, choose
from netsim.io.tables.layout import Kind
from netsim.io.tables.readings import Readings, read
from netsim.io.tables.table import open_table, read_columns

MAX_CELLS = 2e8


class Series(NamedTuple):
    """Readings [step, sensor], with NaN where there is none."""

    values: Floats
    times: Ints | None
    """Each step's milliseconds since 1970, if the file has times."""


def read_series(
    path: File, columns: Sequence[str], id_column: str | None, sensors: int, longest_gap: int
) -> Series:
    """The named columns, or those of each id. With no names, there must be one or `sensors`.

    A gap in the times becomes empty rows, of which at most `longest_gap` are kept.
    """
    with open_table(path, expected=[*columns, *filter(None, [id_column])]) as table:
        for wanted in [*columns, *filter(None, [id_column])]:
            table.index(wanted)
        numbers = [table.names[n] for n in table.having(Kind.NUMBER)]
        try:
            options = {"value": columns[0] if columns else None, "meter": id_column}
            roles = choose(table, options, many_homes=True)  # type: ignore[arg-type]
        except NoTimes:
            roles = None
        if roles and roles.form == "wide" and len(roles.values) != sensors:
            raise InputError(
                f"set column to one of {table.listed(roles.values)}; or, to play them side by "
                f"side, set count to {len(roles.values)}"
            )
        if id_column and not roles:
            raise InputError("sensors with ids need a column of times, to put them on one clock")
    names: list[str | None] = [*columns] or [None]
    if roles is None:
        names = [*numbers] if not columns and len(numbers) == sensors > 1 else names
        read_columns(path, names)  # which refuses text
        return Series(read_columns(path, names, keep_empty=True), None)
    parts = [
        read(path, many_homes=True, value=name, meter=id_column, register=False) for name in names
    ]
    if len(parts) > 1 and any(len(part.meters) > 1 for part in parts):
        raise InputError(f"{path}: it has a row for each sensor, so name one column of readings")
    for part, name in zip(parts, names, strict=True):
        if part.dropped.get("not a number") and (name or roles.form == "long"):
            read_columns(path, [name])  # which names the cell
    return _on_one_clock(parts, longest_gap)


def _on_one_clock(parts: list[Readings], longest_gap: int) -> Series:
    series = [
        (p.times[p.rows(n)], p.values[p.rows(n)]) for p in parts for n in range(len(p.meters))
    ]
    gaps = np.concatenate([np.diff(times) for times, _ in series])
    step = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
    if len(series) == 1:  # Every reading keeps a step of its own, however uneven the times are.
        ticks = [np.append(0, np.maximum(1, np.floor(gaps / step + 0.4)).cumsum().astype(np.int64))]
    else:
        start = min(times[0] for times, _ in series)
        ticks = [np.rint((times - start) / step).astype(np.int64) for times, _ in series]
    used = np.unique(np.concatenate(ticks))
    rows = np.append(0, np.minimum(np.diff(used), longest_gap + 1).cumsum())
    if (rows[-1] + 1) * len(series) > MAX_CELLS:
        raise InputError(f"{parts[0].source}: it is over the limit of {MAX_CELLS:g} readings")
    values, clock = np.full((rows[-1] + 1, len(series)), np.nan), np.zeros(rows[-1] + 1, np.int64)
    for column, (own, (times, readings)) in enumerate(zip(ticks, series, strict=True)):
        places = rows[np.searchsorted(used, own)]
        values[places, column], clock[places] = readings, times
    return Series(values, np.maximum.accumulate(clock))
