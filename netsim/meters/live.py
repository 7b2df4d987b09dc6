"""A fault model as it runs: an encoder at each meter, and a centre that sees only their bits.

Both can be pickled between any two calls, and have a `state` for JSON.
A time is Unix seconds or a datetime.
"""

import math
from base64 import b64decode, b64encode
from collections import Counter
from datetime import datetime
from random import SystemRandom
from typing import Any

import numpy as np

from agents.arrays import Ints
from agents.meters import encoding
from agents.meters.encoding import MISSING, Symbols
from agents.meters.tallies import tally
from netsim.errors import InputError
from netsim.io.tables.times import clock_time
from netsim.meters.model import FaultModel, Verdict

_FEWEST_AT_ONCE = 256


class Encoder:
    """One meter's quantizer. It holds that meter's thresholds and its past day, and no more."""

    def __init__(self, model: FaultModel, meter: str) -> None:
        self._rungs = np.array(model.home(meter).rungs)
        self._slots, self._zone, self._flip = model.slots, model.timezone, model.flip
        self._memory = encoding.new_memory(model.scheme.calendar.slots_a_day)

    @property
    def state(self) -> list[float | None]:
        """Its memory, which holds the past day's raw readings."""
        return [None if math.isnan(each) else each for each in self._memory.tolist()]

    @state.setter
    def state(self, state: list[float | None]) -> None:
        self._memory[:] = np.array(state, float)

    def slot(self, time: float | datetime) -> int:
        return self._slots.of(clock_time(time, self._zone))

    def encode(self, time: float | datetime, reading: float, uniform: float | None = None) -> int:
        """The symbol to send. A simulation gives the `uniform` that decides a flip.

        Encode each reading once, and resend the symbol: a second draw would leak it.
        """
        return self.encode_slot(self.slot(time), reading, uniform)

    def encode_slot(self, slot: int, reading: float, uniform: float | None = None) -> int:
        if not math.isfinite(reading):
            raise InputError(f"a reading must be a finite number, not {reading}")
        bit = encoding.encode(self._memory, self._rungs, slot, float(reading))
        if self._flip:
            bit ^= (SystemRandom().random() if uniform is None else uniform) < self._flip
        return int(bit)


class Centre:
    """Gathers symbols, in any order within a window, and judges all homes in it together.

    A window closes when every home has reached its end, or half of them are a day beyond it, so
    neither a silent meter nor one with a wrong clock holds up or hurries the rest.
    """

    def __init__(
        self, model: FaultModel, start: float | datetime | None = None, horizon: int = 8
    ) -> None:
        """Windows count from the midnight before `start`, or else before the first symbol.

        A symbol that is `horizon` or more windows ahead of the oldest open one is ignored.
        """
        self.model, self._horizon = model, horizon
        self.ignored: Counter[str] = Counter()
        """Symbols that were not used: unmonitored, repeated, late or early."""
        self._places = {meter: n for n, meter in enumerate(model.meters)}
        self._day, self._length = model.scheme.calendar
        self._start = None if start is None else model.slots.midnight_before(self.slot(start))
        self._open: dict[int, Symbols] = {}
        self._latest = [-1] * len(self._places)
        self._finished = self._beyond = 0

    @property
    def state(self) -> dict[str, Any]:
        windows = {first: b64encode(bits.tobytes()).decode() for first, bits in self._open.items()}
        counts = {"latest": list(self._latest), "ignored": dict(self.ignored)}
        return {"start": self._start, "open": windows, **counts}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._start, self._latest = state["start"], list(state["latest"])
        self.ignored, self._open = Counter(state["ignored"]), {}
        for first, text in state["open"].items():
            self._window(int(first)).ravel()[:] = np.frombuffer(b64decode(text), np.int8)
        self._close_before(0)

    @property
    def overdue(self) -> bool:
        """Whether more than half of the homes are a day beyond the oldest open window."""
        return 2 * self._beyond > len(self._latest)

    def slot(self, time: float | datetime) -> int:
        return self.model.slots.of(clock_time(time, self.model.timezone))

    def receive(self, meter: str, time: float | datetime, symbol: int) -> list[Verdict]:
        """Take one symbol. Returns the verdicts of any windows that it closes."""
        return self.receive_slot(meter, self.slot(time), symbol)

    def receive_slot(self, meter: str, slot: int, symbol: int, wait: bool = False) -> list[Verdict]:
        """The same, for a slot that `Encoder.slot` gave. To `wait` keeps overdue windows open."""
        if symbol not in (0, 1):
            raise InputError(f"a symbol is 0 or 1, not {symbol!r}")
        if (home := self._places.get(meter)) is None:
            self.ignored["unmonitored"] += 1
            return []
        if self._start is None:
            self._start = self.model.slots.midnight_before(slot)
        if cause := self._store(home, slot - self._start, symbol, self._start):
            self.ignored[cause] += 1
        last, before = self._start + self._length - 1, self._latest[home]
        self._latest[home] = max(before, slot)
        self._finished += before < last <= slot
        self._beyond += before < last + self._day <= slot
        return self.close_due(wait)

    def close_due(self, wait: bool = False) -> list[Verdict]:
        """Judge the windows that all homes have finished and, without `wait`, overdue ones."""
        homes = len(self._latest)
        if self._finished < homes and (wait or not self.overdue):
            return []
        middle = 0 if wait else sorted(self._latest)[(homes - 1) // 2]
        return self._close_before(max(min(self._latest), middle - self._day) + 1)

    def receive_all(self, homes: Ints, slots: Ints, symbols: Ints) -> list[Verdict]:
        """Many symbols in order of arrival, none of them a repeat. Homes go by their numbers."""
        verdicts, size = [], max(_FEWEST_AT_ONCE, len(self._latest))
        for first in range(0, len(slots), size):
            who, when, what = (each[first : first + size] for each in (homes, slots, symbols))
            start = self._start
            # Symbols from before a window's last slot close nothing, so their order is no matter.
            if start is not None and start <= when.min() and when.max() < start + self._length - 1:
                self._window(start)[who, when - start] = what
                continue
            for home, slot, symbol in zip(who.tolist(), when.tolist(), what.tolist(), strict=True):
                verdicts += self.receive_slot(self.model.meters[home], slot, symbol)
        return verdicts

    def close(self, until: float | datetime | None = None) -> list[Verdict]:
        """Judge the windows that have ended by `until`, or else all that are open."""
        if until is not None:
            return self._close_before(self.slot(until))
        return self._close_before(max(self._open) + self._length) if self._open else []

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

    def _close_before(self, slot: int) -> list[Verdict]:
        if self._start is None:
            return []
        self._start += max(0, slot - self._start) // self._length * self._length
        last, verdicts = self._start + self._length - 1, []
        self._finished = sum(latest >= last for latest in self._latest)
        self._beyond = sum(latest >= last + self._day for latest in self._latest)
        for first in sorted(first for first in self._open if first < self._start):
            tallies = tally(
                self._open.pop(first), first, self.model.scheme.calendar, self.model.flip
            )
            verdicts += self.model.verdicts(tallies, first)
        return verdicts
