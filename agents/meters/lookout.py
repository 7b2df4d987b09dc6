"""When a centre shows its bits to the watch, and when it stops waiting for a silent home."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.meters.encoding import Calendar, Symbols, patience
from agents.meters.incidents import Incident, Watch
from agents.meters.profile import HOURS
from agents.meters.tallies import count_days

LONGEST_PAUSE = 1.0
"""Any pause counts as this many seconds of a grace, since nobody may have been listening."""
_DAY_SECONDS = 86_400


class Lookout:
    """Feeds a watch each hour's bits once most homes are past it, and each day's once it is whole.

    It also keeps when each home was last heard, so that time alone shows a dead meter.
    """

    def __init__(self, watch: Watch, calendar: Calendar, homes: int) -> None:
        self.watch, (self._day, self._length) = watch, calendar
        self._hour, self._wait = max(self._day // HOURS, 1), patience(self._day)
        self.scanned = self._counted = self._origin = 0
        self.passed = 0
        """How many homes have reached `mark`."""
        self.silent = 0
        self.waited = 0.0
        self.due = math.inf
        """No home has been silent for too long before this time."""
        self._heard_at = [math.inf] * homes

    @property
    def state(self) -> list[Any]:
        """Its memory, as JSON."""
        cursors = [self.scanned, self._counted, self._origin, self.passed, self.silent]
        return [cursors, self.waited, self.due, list(self._heard_at), self.watch.state]

    @state.setter
    def state(self, state: list[Any]) -> None:
        cursors, self.waited, self.due, heard_at, self.watch.state = state
        self.scanned, self._counted, self._origin, self.passed, self.silent = cursors
        self._heard_at = list(heard_at)

    @property
    def mark(self) -> int:
        """The end of the next hour to scan."""
        return self.scanned + self._hour

    def skip_to(self, slot: int) -> None:
        """Nothing before this start of a day is still to come."""
        self.scanned, self._counted = max(self.scanned, slot), max(self._counted, slot)
        self._origin = self._origin or slot

    def hear(self, home: int, time: float) -> None:
        """Note that a home sent something. The first to do so starts everyone's wait."""
        if self.due == math.inf:
            self._heard_at = [min(each, time) for each in self._heard_at]
            self.due = time + self._wait * _DAY_SECONDS / self._day
        self._heard_at[home] = time

    def overdue(self, time: float) -> list[int]:
        """The homes that have been silent for too long. If there are none, `due` moves on."""
        waits = np.array(self._heard_at) + self._wait * _DAY_SECONDS / self._day
        self.due = float(waits.min())
        return list(np.flatnonzero(waits <= time).tolist())

    def give_up(self, homes: list[int], latest: list[int]) -> list[Incident]:
        """Call homes dead. One that was never heard may be no part of a pilot."""
        everyone, found = 2 * sum(slot >= 0 for slot in latest) > len(latest), []
        for home in homes:
            self._heard_at[home] = math.inf
            if latest[home] >= 0 or everyone:
                found += self.watch.give_up(home, max(latest[home] + 1, self._origin))
        self.overdue(-math.inf)
        self._recount(latest)
        return found

    def advance(
        self, bits: Callable[[int, int], Symbols], slot: int, settled: int, latest: list[int]
    ) -> list[Incident]:
        """Scan the bits before `slot`, and add the days that end by `settled`."""
        found = []
        while self.scanned < slot:
            block = bits(self.scanned, slot)
            found += self.watch.scan(block, self.scanned)
            self.scanned += block.shape[1]
        while self._counted < (end := settled - settled % self._day):
            block = bits(self._counted, end)
            found += self.watch.add_days(count_days(block, self._counted, self._day), self._counted)
            self._counted += block.shape[1]
        self._recount(latest)
        return found

    def _recount(self, latest: list[int]) -> None:
        slots = np.array(latest)
        self.passed = int((slots >= self.mark).sum())
        self.silent = int((self.watch.silent & (slots >= 0) & (slots < self.mark)).sum())
