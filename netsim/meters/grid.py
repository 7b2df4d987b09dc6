"""Readings laid out in equal slots, from the midnight before the first."""

from dataclasses import dataclass

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters.encoding import Slots
from netsim.errors import InputError
from netsim.io.tables.readings import Readings
from netsim.io.tables.times import as_datetime, spoken

MOST_CELLS = 400_000_000


@dataclass(frozen=True)
class Grid:
    values: Floats
    """[meter, slot], NaN where there is no reading."""
    first_slot: int


def usual_step(readings: Readings) -> int:
    if not (steps := readings.steps()):
        raise InputError(f"{readings.source}: no meter has readings at two different times")
    return next(iter(steps))


def lay_out(readings: Readings, slots: Slots, meters: list[str] | None = None) -> Grid:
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
                filled, firsts = np.unique(index, return_index=True)
                row[filled] = used[firsts]
            else:
                counts = np.bincount(index, minlength=length)
                np.divide(np.bincount(index, used, length), counts, out=row, where=counts > 0)
    return Grid(values, first)


def _plain_readings(readings: Readings, meter: int, step: int) -> tuple[Ints, Floats]:
    """What a register gained over a gap belongs to no one slot."""
    times, values = readings.times[readings.rows(meter)], readings.values[readings.rows(meter)]
    if not readings.register:
        return times, values
    short = np.diff(times, append=times[-1]) < 1.5 * step
    return times[short], values[short]
