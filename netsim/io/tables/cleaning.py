"""From a file's rows to each meter's readings in order: repeats, the repeated hour, registers."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.io.tables.times import DAY_MS, HOUR_MS, LATEST, as_datetime, may_repeat

MOST_METERS = 1_000_000
UNIT = re.compile(r"(?i)unit[sé]?( of measure(ment)?)?|uom|eenheid|einheit|unidade?")
CHANNEL = re.compile(r"(?i)channel|regist|direction|flow|unit|uom|obis|^type$|kanal|richtung")

_REGISTER = re.compile(r"(?i)cumul|counter|register|index|stand\b|meter.?read|lifetime|total")
_CODE = re.compile(r"-9{3,}(\.9+)?|9{4,}(\.9+)?|-32768|32767|65535|-?214748364[78]|4294967295")
_USE = re.compile(r"(?i)\b(use|usage|power|watts|[km]?w)\b|consum|verbruik|verbrauch")


@dataclass
class RawRows:
    """Columns of equal length. They are changed one at a time, to keep the peak of memory low."""

    meter: NDArray[np.int32]
    time: Ints
    value: Floats
    offset: Ints | None
    """How far the time is ahead of UTC, where the file says."""
    until: Ints | None
    """The end of the interval, where the file says."""
    dropped: Counter[str]

    def take(self, which: NDArray[Any] | slice) -> None:
        """Keep these rows, in this order."""
        self.meter = self.meter[which]
        self.time = self.time[which]
        self.value = self.value[which]
        self.offset = None if self.offset is None else self.offset[which]
        self.until = None if self.until is None else self.until[which]

    def drop(self, which: NDArray[np.bool_], cause: str = "") -> None:
        """Remove rows, and count them under any cause."""
        if count := int(which.sum()):
            self.take(~which)
            self.dropped.update({cause: count} if cause else {})

    def starts(self) -> Ints:
        """Where each run of one meter's rows starts."""
        return np.append(0, np.flatnonzero(self.meter[1:] != self.meter[:-1]) + 1)

    def sort_runs(self) -> bool:
        """Sort by meter, if each has one run of rows whose times rise, as in most files."""
        starts = self.starts()
        rising = np.append(True, self.time[1:] > self.time[:-1])
        rising[starts] = True
        if self.offset is not None or len(starts) > self.meter.max() + 1 or not rising.all():
            return False
        meters, places = np.unique(self.meter[starts], return_index=True)
        if len(meters) < len(starts):
            return False
        if (np.diff(places) < 0).any():
            for name in ("meter", "time", "value"):
                runs = np.split(getattr(self, name), starts[1:])
                setattr(self, name, np.concatenate([runs[n] for n in places]))
        return True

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


def drop_totals(rows: RawRows, width: int) -> None:
    """Rows whose interval holds another's, and a last row that is out of step and sums the rest."""
    until, rows.until = rows.until, None
    spans = np.zeros(0, np.int64) if until is None else until - rows.time
    if (spans > 0).any() and spans.max() >= 2 * spans[spans > 0].min():
        keys = rows.time + rows.meter * np.int64(2 * LATEST)
        order = np.lexsort((-spans, keys))
        after = order[np.searchsorted(keys[order], keys, side="right").clip(max=len(keys) - 1)]
        inside = (keys[after] > keys) & (keys[after] + spans[after] <= keys + spans)
        rows.drop(inside & (spans[after] > 0) & (2 * spans[after] <= spans), "row of totals")
    body, last = slice(None, -width), slice(-width, None)
    if len(rows.time) > 4 * width and rows.time[0] <= rows.time[-1] <= rows.time[-width - 1]:
        sums = np.bincount(rows.meter[body], rows.value[body], rows.meter.max() + 1)
        own = (rows.meter[body] == rows.meter[-1]) & (rows.value[body] != 0)
        late = own.sum() > 2 and rows.time[-1] <= rows.time[body][own].max()
        if late and np.allclose(sums[rows.meter[last]], rows.value[last], rtol=1e-3):
            rows.drop(np.arange(len(rows.time)) >= len(rows.time) - width, "row of totals")


def drop_codes(rows: RawRows) -> None:
    """Loggers write -9999 and the like for a missing value. It is one if it dwarfs all the rest."""
    for code in {float(rows.value.min()), float(rows.value.max())}:
        if _CODE.fullmatch(f"{code:.12g}"):
            coded = rows.value == code
            if 0 < 10 * np.abs(rows.value[~coded]).max(initial=0) < abs(code):
                rows.drop(coded, f"missing value written as {code:.12g}")


def are_meters(rows: RawRows) -> bool | None:
    """Ids share times. A remark shares none, and parts one even series. None if neither is so."""
    counts = np.bincount(rows.meter + 1)
    if np.count_nonzero(counts) == 1:
        return bool(counts[0] == 0)
    order = np.lexsort((rows.meter, rows.time))
    gaps = np.diff(rows.time[order])
    shared = np.count_nonzero((gaps == 0) & (np.diff(rows.meter[order]) != 0))
    if 2 * shared >= len(rows.time) - counts.max() and shared > (len(rows.time) > 20) * 4:
        return True
    even = np.unique(gaps[gaps > 0], return_counts=True)[1].max(initial=0) >= 0.8 * np.sum(gaps > 0)
    return False if even or counts[0] > len(rows.time) / 2 else None


def put_in_order(
    rows: RawRows,
    zone: ZoneInfo | None,
    has_channels: Callable[[], bool],
    remedy: Callable[[], str],
) -> int:
    """Sorts, and keeps the last of rows that share a time. Counts the repeated hours' readings."""
    if rows.sort_runs():
        return 0
    steps = np.sign(np.diff(rows.time[:100_000]))[np.diff(rows.meter[:100_000]) == 0]
    if (steps.sum() if len(steps) else rows.time[-1] - rows.time[0]) < 0:
        rows.take(slice(None, None, -1))
    keys = rows.sort(rows.keys())
    second = _second_occurrences(rows, keys, zone) if rows.offset is None else np.zeros(0, int)
    added = len(np.unique(keys[second]))
    if added:
        keys[second] += HOUR_MS
        keys = rows.sort(keys)
    repeated = np.append(keys[1:] == keys[:-1], False)
    if not repeated.any():
        return added
    differs = repeated & np.append(rows.value[1:] != rows.value[:-1], False)
    if differs.sum() > max(2, len(keys) / 10) or (differs.any() and has_channels()):
        raise InputError(
            f"{differs.sum():,} rows share their time with another reading, first at "
            f"{as_datetime(rows.time[differs.argmax()])}; {remedy()}"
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


def only_rises(rows: RawRows, name: str, fewest: int) -> bool:
    """Whether any long series, or most of those with `fewest` steps, look like running totals."""
    starts = rows.starts()
    ends, fell = np.append(starts[1:], len(rows.value)), np.zeros(len(rows.value), bool)
    np.less(rows.value[1:], rows.value[:-1], out=fell[1:])
    fell[starts] = False
    falls = np.bincount(
        np.searchsorted(starts, np.flatnonzero(fell), "right") - 1, None, len(starts)
    )
    steps, short = ends - starts - 1, 0
    for n in np.flatnonzero((falls <= np.maximum(1, steps / 5)) & (steps >= fewest)).tolist():
        own, count = slice(starts[n], ends[n]), int(falls[n])
        if _resets_daily(rows.value[own], rows.time[own], count) or (
            count <= max(1, steps[n] / 50) and _is_register(rows.value[own], count, name)
        ):
            short += 1
            if steps[n] >= 50 or 2 * short > len(starts):
                return True
    return False


def only_falls(rows: RawRows) -> bool:
    """Whether the series count down, as a prepaid meter's credit does between top-ups."""
    steps = np.diff(rows.value[:100_000])[np.diff(rows.meter[:100_000]) == 0]
    falls = np.count_nonzero(steps < 0)
    return bool(falls >= 24 and 20 * np.count_nonzero(steps > 0) <= falls)


def _resets_daily(values: Floats, times: Ints, falls: int) -> bool:
    """As "energy today" does. Use falls about as often as it rises, and by less."""
    if not 2 <= falls <= (times[-1] - times[0]) // DAY_MS + 1:
        return False
    before, after = values[:-1], values[1:]
    resets = np.count_nonzero((after < before) & (4 * after < before))
    return bool(2 * resets > falls and np.count_nonzero(after > before) >= 8 + 4 * falls)


def _is_register(values: Floats, falls: int, name: str) -> bool:
    """Given that it hardly falls."""
    steps, level = np.diff(values), float(np.median(values))
    rises = steps[steps > 0]
    if len(rises) < 3 * falls or not len(rises):
        return level >= 1000 and 50 * falls <= len(steps)
    high = level >= 20 * min(np.median(rises), rises.sum() / len(steps))
    # Under a name such as "usage", a few rises as large as the values may be a morning's.
    only_rising = not falls and len(rises) > 1 and not _USE.search(name.replace("_", " "))
    return bool(high or only_rising or _REGISTER.search(name) or len(rises) >= 8 * (1 + falls))


def difference(rows: RawRows, option: str) -> None:
    """Turns a register into what was used from each reading to the next, as `option` asked."""
    from agents import registers  # noqa: PLC0415 (other files are read without numba)

    same = np.diff(rows.meter) == 0
    falls = int(np.sum(same & (np.diff(rows.value) < 0)))
    if falls > max(3, same.sum() / 5):
        raise InputError(f"the values fall {falls:,} times, so they are no {option}")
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
