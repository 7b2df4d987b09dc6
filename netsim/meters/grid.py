"""Readings laid out in equal slots, and as vectors of those that belong together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters.encoding import Slots
from netsim.errors import InputError, suggestion
from netsim.io.files import File
from netsim.io.tables.columns import NoTimes, Options
from netsim.io.tables.readings import Readings, read
from netsim.io.tables.times import as_datetime, spoken
from netsim.io.tables.values import read_columns

MOST_CELLS = 400_000_000


@dataclass(frozen=True)
class SlotGrid:
    """Meters' readings in equal slots."""

    values: Floats
    """[meter, slot], NaN where there is no reading."""
    first_slot: int


def usual_step(readings: Readings) -> int:
    """The commonest gap between readings, in milliseconds."""
    if not (steps := readings.steps()):
        raise InputError(f"{readings.source}: no meter has readings at two different times")
    return next(iter(steps))


def lay_out(readings: Readings, slots: Slots, meters: list[str] | None = None) -> SlotGrid:
    """One row for each of `meters`. Of two readings for one slot at the file's step, the first."""
    meters = readings.meters if meters is None else meters
    earliest, latest = int(readings.times.min()), int(readings.times.max())
    first = slots.midnight_before(slots.of(earliest))
    length = slots.of(latest) + 1 - first
    if len(meters) * length > min(MOST_CELLS, 10_000_000 + 100 * len(readings.values)):
        raise InputError(
            f"{readings.source}: {len(meters):,} meters from {as_datetime(earliest)} to "
            f"{as_datetime(latest)} in steps of {spoken(slots.step)} are too many slots; "
            "remove stray dates, or split the file"
        )
    values = np.full((len(meters), length), np.nan)
    places = {name: n for n, name in enumerate(readings.meters)}
    for row, meter in zip(values, meters, strict=True):
        if meter in places:
            times, used = _plain_readings(readings, places[meter], slots.reading_step)
            index = slots.of(times) - first
            if slots.step == slots.reading_step:
                firsts = np.diff(index, prepend=-1) > 0  # A meter's times are in order.
                row[index[firsts]] = used[firsts]
            else:
                counts = np.bincount(index, minlength=length)
                np.divide(np.bincount(index, used, length), counts, out=row, where=counts > 0)
    return SlotGrid(values, first)


def _plain_readings(readings: Readings, meter: int, step: int) -> tuple[Ints, Floats]:
    """What a register gained over a gap belongs to no one slot."""
    times, values = readings.times[readings.rows(meter)], readings.values[readings.rows(meter)]
    if not readings.register:
        return times, values
    short = np.diff(times, append=times[-1]) < 1.5 * step
    return times[short], values[short]


def one_home(readings: Readings, home: str | None) -> Readings:
    """The readings of the named meter, or of the only one."""
    if home is None and len(readings.meters) > 1:
        raise InputError(
            f"{readings.source}: it holds {len(readings.meters):,} meters, such as "
            f"{readings.meters[0]!r}; choose one with --home"
        )
    if home is not None and home not in readings.meters:
        raise InputError(
            f"{readings.source}: no meter {home!r}; {suggestion(home, readings.meters)}"
        )
    return readings if home is None else readings.select([home])


def side_by_side(series: Sequence[Readings], step: int | None = None) -> Floats:
    """[slot, series] on one grid, with NaN where a series has no reading."""
    step = step or max(map(usual_step, series))
    grids = [lay_out(readings, Slots(min(step, usual_step(readings)), step)) for readings in series]
    first = max(grid.first_slot for grid in grids)
    rows = [grid.values[0, first - grid.first_slot :] for grid in grids]
    return np.column_stack([row[: min(map(len, rows))] for row in rows])


def vectors_in(
    source: File | Floats,
    home: str | None,
    others: Sequence[str],
    with_mean: bool,
    successive: int,
    options: Options,
) -> tuple[list[str], Floats]:
    """The name of each dimension, and the whole vectors [row, dimension] in order of time."""
    if isinstance(source, np.ndarray):
        vectors = np.column_stack([source]).astype(float)
        names = [f"x{n}" for n in range(vectors.shape[1])]
    else:
        try:
            names, vectors = _from_file(source, home, others, with_mean, successive > 1, options)
        except NoTimes:
            if home or with_mean or any(v for key, v in options.items() if key != "value"):
                raise
            names = [options.get("value") or "the column", *others]
            vectors = read_columns(source, [options.get("value"), *others], keep_empty=True)
    if successive > 1:
        names = [f"{name}[{lag}]" for lag in range(successive) for name in names]
        vectors = vectors[: len(vectors) // successive * successive].reshape(-1, len(names))
    return names, vectors[np.isfinite(vectors).all(axis=1)]


def _from_file(
    path: File,
    home: str | None,
    others: Sequence[str],
    with_mean: bool,
    in_slots: bool,
    options: Options,
) -> tuple[list[str], Floats]:
    everyone = read(path, many_homes=home is not None, **options)
    own = one_home(everyone, home)
    names = [home or options.get("value") or own.understood["value"].strip("'"), *others]
    if not (others or with_mean or in_slots):
        return names, own.values[:, None]
    series = [own]
    for name in others:
        if name in everyone.meters:
            series.append(everyone.select([name]))
        else:
            series.append(one_home(read(path, **(options | {"value": name})), home))
    if with_mean:
        names.append("the neighbourhood's mean")
        series.append(_mean_of(everyone))
    return names, side_by_side(series)


def _mean_of(everyone: Readings) -> Readings:
    if len(everyone.meters) < 2:
        raise InputError(f"{everyone.source}: --with-mean needs a file of several homes")
    step = usual_step(everyone)
    grid = lay_out(everyone, Slots(step, step))
    filled = np.flatnonzero(np.isfinite(grid.values).any(axis=0))
    means = np.nanmean(grid.values[:, filled], axis=0)
    return Readings(["mean"], np.array([0, len(means)]), (grid.first_slot + filled) * step, means)
