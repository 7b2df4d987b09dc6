"""A device's time: how it is written, how often it comes, and when not to believe it."""

import re
from datetime import datetime, timedelta, timezone
from statistics import median_low
from typing import Any

from netsim.io.tables.times import HOUR_MS, LATEST, MINUTE_MS, SECOND_MS
from netsim.mqtt.meter.payloads import NUMBER
from netsim.mqtt.wire import Dropped

Time = float | datetime
"""Unix seconds, or what a device's clock showed."""

_DSMR = re.compile(r"(?:20)?(\d{12})([WS]?)", re.ASCII)
_DSMR_ZONES = {"": None, "W": timezone(timedelta(hours=1)), "S": timezone(timedelta(hours=2))}
_FIRST_SET = 1_000_000_000
"""Unix seconds in 2001. Clocks that were never set count from 1970 or 2000."""
_FINER_UNIT_FROM = 1e11
_DRIFT, _BACKLOG_GAP, _EASTMOST = 5 * MINUTE_MS, 30 * MINUTE_MS, 14 * HOUR_MS
_INTERVALS_KEPT, _WITNESSES = 5, 3


def parse_time(value: Any) -> Time:
    """Unix time in seconds or a finer unit, ISO 8601, or DSMR's YYMMDDhhmmss with its season.

    >>> parse_time("240304100000W").isoformat(), parse_time(1709546400000)
    ('2024-03-04T10:00:00+01:00', 1709546400.0)
    """
    text = str(value).strip()
    try:
        if found := _DSMR.fullmatch(text):
            year, *rest = (int(found[1][at : at + 2]) for at in range(0, 12, 2))
            month, day, hour, minute, second = rest
            zone = _DSMR_ZONES[found[2]]
            return datetime(2000 + year, month, day, hour, minute, second, tzinfo=zone)
        if not NUMBER.fullmatch(text):
            return datetime.fromisoformat(text)
    except ValueError:
        raise Dropped("no_time") from None
    for unit in (1, 1e3, 1e6, 1e9):
        if 0 <= (seconds := float(text) / unit) < _FINER_UNIT_FROM:
            return seconds
    raise Dropped("no_time")


class Pace:
    """The latest intervals between a device's messages, in milliseconds."""

    def __init__(self, intervals: list[int] | None = None) -> None:
        self.intervals = intervals or []

    def add(self, interval: int) -> None:
        """Note another."""
        self.intervals = [*self.intervals[1 - _INTERVALS_KEPT :], interval]

    @property
    def usual(self) -> int | None:
        """The median, which one silence or one burst does not move."""
        return median_low(self.intervals) if self.intervals else None


class DeviceClock:
    """Holds back messages whose times jump, until the next ones show whether the jump is real.

    Times are milliseconds on the home's clock. Arrival alone cannot tell, because a backlog
    brings hours of true times at once.
    """

    def __init__(self) -> None:
        self._pace = Pace()
        self._trusted: list[int] = []
        """The time since which it has not jumped, its last time, and when that arrived."""
        self._held: list[list[Any]] = []
        self._shown: list[int] = []
        """The time that it showed last, and when that first arrived."""
        self._live = False
        """Whether its times have lately kept step with their arrivals."""

    @property
    def state(self) -> list[Any]:
        """Its memory, as JSON."""
        return [self._pace.intervals, self._trusted, self._held, self._shown, self._live]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._pace.intervals, self._trusted, self._held, self._shown, self._live = state

    @staticmethod
    def is_set(seconds: float) -> bool:
        """Whether a Unix time is one that a set clock could show."""
        return _FIRST_SET <= seconds < LATEST / SECOND_MS

    def is_credible(self, time: int, arrival: int, same_zone: bool) -> bool:
        """Not from the future, a stopped clock, or one that was right and is now behind."""
        shown, first_shown = self._shown or (time, arrival)
        if time != shown or not self._shown:
            self._shown = [time, arrival]
        if time > arrival + (_DRIFT if same_zone else _EASTMOST + _DRIFT):
            return False
        if time == shown:
            return arrival <= first_shown + _DRIFT
        if not (same_zone and self._trusted and _in_step(time - shown, arrival - first_shown)):
            return True
        _, last, last_arrival = self._trusted
        return abs(last - last_arrival) > _DRIFT or time >= min(last, arrival) - _DRIFT

    def take(self, time: int, arrival: int, value: float) -> list[tuple[int, float, bool]]:
        """The (time, value, whether the clock jumped to it) that can now be used, in order."""
        if not self._trusted:
            self._trusted = [time, time, arrival]
            return [(time, value, False)]
        since, last, last_arrival = self._trusted
        advance, waited, usual = time - last, arrival - last_arrival, self._pace.usual
        leeway = max(_DRIFT if self._live else _BACKLOG_GAP, 1.5 * (usual or 0))
        # Both clocks go back together when summer time ends.
        if 0 <= advance <= max(waited, 0) + leeway or (
            waited < 0 and abs(advance - waited) <= leeway
        ):
            self._held = []
            self._trust(since, time, arrival)
            return [(time, value, False)]
        held = self._held
        if held and not (held[-1][0] < time and (held[-1][0] > last) == (time > last)):
            held = []
        self._held = held = [*held[1 - _WITNESSES :], [time, arrival, value]]
        resent = since <= time < last and 2 * (arrival - held[0][1]) < time - held[0][0]
        if resent or len(held) < _WITNESSES - (usual is None and advance > 0):
            raise Dropped("clock_jump")
        self._held, jumped = [], self._live or advance < 0
        for at, arrived, _ in held:
            self._trust(held[0][0], at, arrived)
        return [(at, each, jumped and not n) for n, (at, _, each) in enumerate(held)]

    def _trust(self, since: int, time: int, arrival: int) -> None:
        if (advance := time - self._trusted[1]) > 0:
            self._pace.add(advance)
            self._live = _in_step(advance, arrival - self._trusted[2])
        if advance:
            self._trusted = [since, time, arrival]


def _in_step(advance: int, waited: int) -> bool:
    """Whether messages arrive as their clock runs, which a backlog does not."""
    return abs(waited - advance) < advance / 2
