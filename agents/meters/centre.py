"""The fault detector as a fusion centre: it gathers homes' bits, and judges each window."""

from array import array
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from agents.arrays import Ints
from agents.centre import Found, Verdict
from agents.meters.detector import Scheme
from agents.meters.encoding import Symbols
from agents.meters.tallies import Tallies, tally
from agents.packet import MISSING, Packet, SymbolBatch

_FEWEST_AT_ONCE = 256
_LONGEST_PAUSE = 1.0


class Judge(Protocol):
    """What the centre needs of a trained model."""

    @property
    def meters(self) -> list[str]:
        """The homes' ids, in the order of their group numbers."""

    @property
    def scheme(self) -> Scheme:
        """How their bits are made and counted."""

    def verdicts(self, tallies: Tallies, first_slot: int) -> list[Verdict]:
        """A verdict on each home in each window of the tallies."""


class FaultDetector:
    """The `FusionCentre` of a fault model. Within a window, symbols may come in any order.

    A window closes when every home has reached its end, or half of them are a day beyond it, so
    neither a silent meter nor one with a wrong clock holds up or hurries the rest.
    """

    persistent = True

    def __init__(self, judge: Judge, start: int | None, horizon: int, grace: float = 0.0) -> None:
        """Windows count from the midnight before slot `start`, or else before the first symbol.

        A symbol that is `horizon` or more windows ahead of the oldest open one is ignored. An
        overdue window stays open for `grace` seconds, of which any silence counts as one.
        """
        self._judge, self._horizon, self._grace = judge, horizon, grace
        self.ignored: Counter[str] = Counter()
        """Symbols that were not used, by cause."""
        self._day, self._length = judge.scheme.calendar
        self._start = None if start is None else start - start % self._day
        self._open: dict[int, Symbols] = {}
        self._latest = [-1] * len(judge.meters)
        self._finished = self._beyond = 0
        self._waited = self._heard = 0.0

    @property
    def state(self) -> list[Any]:
        """Its memory, which holds the bits of the open windows."""
        windows = {first: b64encode(bits.tobytes()).decode() for first, bits in self._open.items()}
        return [
            self._start,
            self._waited,
            self._heard,
            list(self._latest),
            {**self.ignored},
            windows,
        ]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._start, self._waited, self._heard, latest, ignored, windows = state
        self._latest, self.ignored, self._open = list(latest), Counter(ignored), {}
        for first, text in windows.items():
            self._window(int(first)).ravel()[:] = np.frombuffer(b64decode(text), np.int8)
        self.close_before(0)

    @property
    def deadline(self) -> float | None:
        """While a window is overdue, time alone may close it."""
        return self._heard + _LONGEST_PAUSE / 2 if self._overdue else None

    def update(self, packet: Packet) -> list[Verdict] | None:
        """Take one home's bit, and give the verdicts of any windows that it closes."""
        assert packet.slot is not None, "a home's packet has a slot"
        return self.take(packet.group, packet.slot, packet.symbol, self._waits(packet.time)) or None

    def tick(self, time: float) -> list[Verdict] | None:
        """Close the overdue windows whose grace has run out."""
        return self._close_due(self._waits(time)) or None

    def update_many(self, batches: Sequence[SymbolBatch]) -> list[Found]:
        """The same for many symbols, with no packets made."""
        found: list[Found] = []
        for number, batch in enumerate(batches):
            wait, bits = (
                self._waits(batch.time),
                zip(array("q", batch.slots), batch.symbols, strict=True),
            )
            for taken, (slot, symbol) in enumerate(bits, 1):
                if verdicts := self.take(batch.group, slot, symbol, wait):
                    found.append((number, taken, verdicts, 0.0))
            if not batch.symbols and (verdicts := self._close_due(wait)):
                found.append((number, 0, verdicts, 0.0))
        return found

    def take(self, home: int, slot: int, symbol: int, wait: bool = False) -> list[Verdict]:
        """`update` for a home's number. To `wait` keeps overdue windows open."""
        if self._start is None:
            self._start = slot - slot % self._day
        if cause := self._store(home, slot - self._start, symbol, self._start):
            self.ignored[cause] += 1
        last, before = self._start + self._length - 1, self._latest[home]
        self._latest[home] = max(before, slot)
        self._finished += before < last <= slot
        self._beyond += before < last + self._day <= slot
        return self._close_due(wait)

    def take_all(self, homes: Ints, slots: Ints, symbols: Ints) -> list[Verdict]:
        """`take` for arrays in order of arrival, with no repeats in them."""
        verdicts, size = [], max(_FEWEST_AT_ONCE, len(self._latest))
        for first in range(0, len(slots), size):
            who, when, what = (each[first : first + size] for each in (homes, slots, symbols))
            start = self._start
            # Symbols from before a window's last slot close nothing, so their order is no matter.
            if start is not None and start <= when.min() and when.max() < start + self._length - 1:
                self._window(start)[who, when - start] = what
                continue
            for home, slot, symbol in zip(who.tolist(), when.tolist(), what.tolist(), strict=True):
                verdicts += self.take(home, slot, symbol)
        return verdicts

    def close_before(self, slot: int | None = None) -> list[Verdict]:
        """Judge the windows that end before a slot, or else all that are open."""
        if self._start is None:
            return []
        if slot is None:
            slot = max(self._open) + self._length if self._open else 0
        self._start += max(0, slot - self._start) // self._length * self._length
        last, scheme, verdicts = self._start + self._length - 1, self._judge.scheme, []
        self._finished = sum(latest >= last for latest in self._latest)
        self._beyond = sum(latest >= last + self._day for latest in self._latest)
        for first in sorted(first for first in self._open if first < self._start):
            tallies = tally(self._open.pop(first), first, scheme.calendar, scheme.flip)
            verdicts += self._judge.verdicts(tallies, first)
        return verdicts

    @property
    def _overdue(self) -> bool:
        return 2 * self._beyond > len(self._latest)

    def _waits(self, time: float) -> bool:
        pause, self._heard = min(max(time - self._heard, 0), _LONGEST_PAUSE), time
        self._waited = self._waited + pause if self._overdue else 0.0
        return self._waited < self._grace

    def _close_due(self, wait: bool) -> list[Verdict]:
        homes = len(self._latest)
        if self._finished < homes and (wait or not self._overdue):
            return []
        middle = 0 if wait else sorted(self._latest)[(homes - 1) // 2]
        return self.close_before(max(min(self._latest), middle - self._day) + 1)

    def _store(self, home: int, since: int, symbol: int, start: int) -> str | None:
        window, index = divmod(since, self._length)
        if not 0 <= window < self._horizon:
            return "late" if window < 0 else "early"
        bits = self._window(start + window * self._length)
        if bits[home, index] != MISSING:
            return "repeated"
        bits[home, index] = symbol
        return None

    def _window(self, first: int) -> Symbols:
        if first not in self._open:
            self._open[first] = np.full((len(self._latest), self._length), MISSING, np.int8)
        return self._open[first]
