"""From a file's rows to each meter's readings in order: repeats, the repeated hour, registers."""

from collections import Counter
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.io.tables.times import HOUR_MS, LATEST, as_datetime, may_repeat

MOST_METERS = 1_000_000


@dataclass
class RawRows:
    """Columns of equal length. They are changed one at a time, to keep the peak of memory low."""

    meter: NDArray[np.int32]
    time: Ints
    value: Floats
    offset: Ints | None
    """How far the time is ahead of UTC, where the file says."""
    dropped: Counter[str]

    def take(self, which: NDArray[Any] | slice) -> None:
        """Keep these rows, in this order."""
        self.meter = self.meter[which]
        self.time = self.time[which]
        self.value = self.value[which]
        self.offset = None if self.offset is None else self.offset[which]

    def drop(self, which: NDArray[np.bool_], cause: str = "") -> None:
        """Remove rows, and count them under any cause."""
        if count := int(which.sum()):
            self.take(~which)
            self.dropped.update({cause: count} if cause else {})

    def keys(self) -> Ints:
        """Orders by meter and instant, with room after each hour for its second occurrence."""
        keys = self.time.copy() if self.offset is None else self.time - self.offset
        keys += keys // HOUR_MS * HOUR_MS
        keys += self.meter * np.int64(2 * LATEST)
        return keys

    def sort(self, keys: Ints) -> Ints:
        """Put the rows in the order of their keys, and return those."""
        if (keys[1:] >= keys[:-1]).all():
            return keys
        order = np.argsort(keys, kind="stable")
        self.take(order)
        return keys[order]


def put_in_order(rows: RawRows, zone: ZoneInfo | None, hint: str) -> int:
    """Sorts, and keeps the last of rows that share a time. Counts the repeated hours' readings."""
    steps = np.sign(np.diff(rows.time[:100_000]))[np.diff(rows.meter[:100_000]) == 0]
    if (steps.sum() if len(steps) else rows.time[-1] - rows.time[0]) < 0:
        rows.take(slice(None, None, -1))
    keys = rows.sort(rows.keys())
    second = _second_occurrences(rows, keys, zone) if rows.offset is None else np.zeros(0, int)
    added = len(np.unique(keys[second]))
    keys[second] += HOUR_MS
    keys = rows.sort(keys)
    repeated = np.append(keys[1:] == keys[:-1], False)
    differs = repeated & np.append(rows.value[1:] != rows.value[:-1], False)
    if differs.sum() > max(2, len(keys) / 10):
        raise InputError(
            f"{differs.sum():,} rows share their time with another reading, first at "
            f"{as_datetime(rows.time[differs.argmax()])}; separate the series with --meter COLUMN "
            f"or --where COLUMN=PATTERN{hint}"
        )
    rows.dropped += Counter(
        {"duplicate": int((repeated & ~differs).sum()), "superseded": int(differs.sum())}
    )
    rows.drop(repeated)
    return added


def _second_occurrences(rows: RawRows, keys: Ints, zone: ZoneInfo | None) -> Ints:
    """Rows from the second pass through the hour that ends summer time.

    Equal values there are two readings too, unless the night's other rows are as often repeated.
    """
    again = np.flatnonzero(keys[1:] == keys[:-1])
    shared = np.unique(keys[again[may_repeat(rows.time[again], zone)]])
    second: list[int] = []
    for key in shared.tolist():
        start, end = np.searchsorted(keys, [key, key + 1])
        values = rows.value[start:end]
        near = keys[slice(*np.searchsorted(keys, [key - 6 * HOUR_MS, key + 6 * HOUR_MS]))]
        usual = np.unique(near, return_counts=True)[1].min()
        if len(values) <= usual and ((values == values[0]).all() or len(near) > len(values)):
            continue  # overlapping downloads, or several series
        if (values != values[0]).any():
            second += (start + np.flatnonzero(values != values[0])).tolist()
        else:
            second.append(int(end) - 1)
    return np.array(second, np.int64)


def only_rises(rows: RawRows) -> bool:
    """Whether the values behave as a running total does."""
    values = rows.value[:100_000]
    steps = np.diff(values)[np.diff(rows.meter[:100_000]) == 0]
    rises = steps[steps > 0]
    if (
        len(steps) < 10
        or len(rises) < 3
        or np.sum(steps < 0) > min(len(steps) / 100, len(rises) / 5)
    ):
        return False
    varied = (
        len(steps) >= 50 and len(rises) > 0.3 * len(steps) and len(np.unique(steps.round(9))) > 2
    )
    return bool(varied or np.median(values) > 50 * np.median(rises))


def difference(rows: RawRows) -> None:
    """Turns a register into what was used from each reading to the next."""
    from agents import registers  # noqa: PLC0415 (other files are read without numba)

    same = np.diff(rows.meter) == 0
    falls = int(np.sum(same & (np.diff(rows.value) < 0)))
    if falls > max(3, same.sum() / 5):
        raise InputError(f"the values fall {falls:,} times, so they are no --register")
    instants = rows.time if rows.offset is None else rows.time - rows.offset
    whole = np.ascontiguousarray  # a reversed view would be compiled for anew
    verdicts = registers.judge_all(whole(rows.meter), whole(instants), whole(rows.value))
    glitches = verdicts == registers.GLITCH
    rows.drop(glitches, "register glitch")
    last = np.append(np.diff(rows.meter) != 0, True)
    rows.value = np.append(np.diff(rows.value), 0).round(9)  # equal uses must stay equal
    rows.drop(last)
    endings = verdicts[~glitches][1:][~last[:-1]]
    rows.drop(endings == registers.RESET, "register reset")
    rows.drop(endings[endings != registers.RESET] == registers.JUMP, "register jump")
