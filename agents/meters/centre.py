"""The fault detector as a fusion centre: it judges each window's bits, and keeps watch."""

import math
from array import array
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low
from typing import Any, Protocol

import numpy as np

from agents.arrays import Ints
from agents.centre import Found, Verdict
from agents.meters.encoding import Scheme, Symbols, patience
from agents.meters.incidents import Incident, Watch, last_heard
from agents.meters.lookout import LONGEST_PAUSE, Lookout
from agents.packet import MISSING, Packet, SymbolBatch

_FEWEST_AT_ONCE = 256
_WITNESSES, _FAR_DAYS = 3, 60


class Judge(Protocol):
    """What the centre needs of a trained model."""

    @property
    def meters(self) -> list[str]:
        """The homes' ids, in the order of their group numbers."""

    @property
    def scheme(self) -> Scheme:
        """How their bits are made and counted."""

    def verdicts(self, bits: Symbols, first_slot: int) -> list[Verdict]:
        """A verdict on each home in each window of the bits."""

    def new_watch(self) -> Watch | None:
        """Its tests for lasting faults, if it has any."""

    def verdict_on(self, incident: Incident) -> Verdict:
        """An incident in the homes' names and times."""


class FaultDetector:
    """The `FusionCentre` of a fault model. Within a window, symbols may come in any order.

    A window closes when every home has reached its end, or half of them are a day beyond it, so
    neither a silent meter nor one with a wrong clock holds up or hurries the rest.
    """

    persistent = True

    def __init__(
        self, judge: Judge, start: int | None, horizon: int, grace: float = 0.0, prompt: bool = True
    ) -> None:
        """Windows count from the midnight before slot `start`, or else before the first symbol
        that agrees with most homes' clocks.

        A symbol that is `horizon` or more windows ahead of the oldest open one is ignored. An
        overdue window stays open for `grace` seconds, of which any silence counts as one.

        If `prompt`, incidents come within the hour, and only homes that are heard count towards
        the half. A simulation need not be: the same incidents then come as each window closes.
        """
        self._judge, self._horizon, self._grace = judge, horizon, grace
        self.ignored: Counter[str] = Counter()
        """Symbols that were not used, by cause."""
        self._day, self._length = judge.scheme.calendar
        self._start = None if start is None else start - start % self._day
        self._open: dict[int, Symbols] = {}
        self._latest = [-1] * len(judge.meters)
        self._previous = [-1] * len(judge.meters)
        self._waiting: list[tuple[int, int, int]] = []
        """(home, slot, symbol), until enough homes have been heard to place the windows."""
        self._witnesses: Counter[int] = Counter()
        self._finished = self._beyond = self._witnessed = 0
        self._waited = self._heard = 0.0
        watch = judge.new_watch()
        self._lookout = Lookout(watch, judge.scheme.calendar, len(judge.meters)) if watch else None
        self._prompt = self._lookout if prompt else None
        self._taken = self._reporting = 0
        if self._lookout and self._start is not None:
            self._lookout.skip_to(self._start)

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
            list(self._previous),
            list(self._waiting),
            self._taken,
            self._lookout and self._lookout.state,
        ]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._start, self._waited, self._heard, latest, ignored, windows = state[:6]
        previous, waiting, self._taken, lookout = state[6:]
        if self._lookout:
            self._lookout.state = lookout
        self._previous, self._waiting = list(previous), []
        self._witnesses, self._witnessed = Counter(), 0
        for each in waiting:
            self._hold(*each)
        self._latest, self.ignored, self._open = list(latest), Counter(ignored), {}
        for first, text in windows.items():
            self._window(int(first)).ravel()[:] = np.frombuffer(b64decode(text), np.int8)
        self._recount()

    @property
    def deadline(self) -> float | None:
        """Time alone may close an overdue window, or show that a meter is dead."""
        lookout = self._prompt
        if self._overdue or (lookout and (self._hour_is_over or lookout.due <= self._heard)):
            return self._heard + LONGEST_PAUSE / 2
        return lookout.due if lookout and lookout.due < math.inf else None

    def update(self, packet: Packet) -> list[Verdict] | None:
        """Take one home's bit, and give the verdicts on windows and incidents that it brings."""
        assert packet.slot is not None, "a home's packet has a slot"
        wait = self._waits(packet.time, packet.group)
        verdicts = self.take(packet.group, packet.slot, packet.symbol, wait)
        return verdicts + self._look_out() or None

    def tick(self, time: float) -> list[Verdict] | None:
        """Close the overdue windows whose grace has run out, and give up on silent homes."""
        return self._close_due(self._waits(time)) + self._look_out() or None

    def update_many(self, batches: Sequence[SymbolBatch]) -> list[Found]:
        """The same for many symbols, with no packets made."""
        found: list[Found] = []
        for number, batch in enumerate(batches):
            wait = self._waits(batch.time, batch.group if batch.symbols else None)
            bits = zip(array("q", batch.slots), batch.symbols, strict=True)
            for taken, (slot, symbol) in enumerate(bits, 1):
                if verdicts := self.take(batch.group, slot, symbol, wait):
                    found.append((number, taken, verdicts, 0.0))
            if verdicts := ([] if batch.symbols else self._close_due(wait)) + self._look_out():
                found.append((number, len(batch.symbols), verdicts, 0.0))
        return found

    def take(self, home: int, slot: int, symbol: int, wait: bool = False) -> list[Verdict]:
        """`update` for a home's number. To `wait` keeps overdue windows open."""
        if self._start is None:
            return self._place_windows(wait) if self._hold(home, slot, symbol) else []
        if cause := self._store(home, slot - self._start, symbol, self._start):
            self.ignored[cause] += 1
        before, previous, self._previous[home] = self._latest[home], self._previous[home], slot
        if slot == before + 1 > self._start:
            latest = slot
        elif abs(slot - max(before, self._start)) <= _FAR_DAYS * self._day:
            latest = max(before, slot)
        else:  # A leap, or the way back from one, needs the home's next symbol to agree.
            latest = slot if abs(slot - previous) <= self._length else before
        last, self._latest[home] = self._start + self._length - 1, latest
        if latest >= last or before >= last:
            self._finished += (latest >= last) - (before >= last)
            self._beyond += (latest >= last + self._day) - (before >= last + self._day)
        if not (lookout := self._prompt):
            return self._close_due(wait)
        self._taken += 1
        self._reporting += (latest >= 0) - (before >= 0)
        mark = lookout.mark
        lookout.passed += (latest >= mark) - (before >= mark)
        if before < slot < lookout.scanned and cause in (None, "late"):
            return self._named(lookout.watch.catch_up(home, slot, symbol)) + self._close_due(wait)
        return self._close_due(wait) if self._finished else []

    def _look_out(self) -> list[Verdict]:
        """The incidents that the latest hours show, once laggards have had their grace."""
        lookout = self._prompt
        if not lookout or not (
            (lookout.passed and self._hour_is_over) or lookout.due <= self._heard
        ):
            return []
        patient, found = lookout.waited < self._grace, []
        if self._hour_is_over and (
            lookout.passed + lookout.silent == len(self._latest) or not patient
        ):
            slots = sorted(self._latest)[-self._quorum :]
            middle = slots[0 if patient else (len(slots) - 1) // 2]
            settled = max(slots[0], middle - self._day) + 1
            found += lookout.advance(self._bits, middle, settled, self._latest)
            lookout.waited *= lookout.due <= self._heard
        if lookout.due <= self._heard and (silent := lookout.overdue(self._heard)) and not patient:
            found += lookout.give_up(silent, self._latest)
        return self._named(found)

    def _named(self, incidents: list[Incident]) -> list[Verdict]:
        return list(map(self._judge.verdict_on, incidents))

    def _bits(self, first: int, end: int) -> Symbols:
        """Those from one slot towards another, as far as the first one's window goes."""
        assert self._start is not None
        index = (first - self._start) % self._length
        if (bits := self._open.get(first - index)) is None:
            bits = np.full((len(self._latest), self._length), MISSING, np.int8)
        return bits[:, index : index + end - first]

    def _hold(self, home: int, slot: int, symbol: int) -> bool:
        """Keep a symbol, and say whether the windows can now be placed."""
        self._waiting.append((home, slot, symbol))
        self._witnesses[home] += 1
        self._witnessed += self._witnesses[home] == _WITNESSES
        homes = len(self._latest)
        return 2 * self._witnessed > homes or len(self._waiting) > 4 * homes * self._length

    def _place_windows(self, wait: bool) -> list[Verdict]:
        """Start at the earliest slot that neither its own home nor most homes contradict."""
        waiting, self._waiting, firsts = self._waiting, [], defaultdict[int, list[int]](list)
        for home, slot, _ in waiting:
            firsts[home] += [slot] * (len(firsts[home]) < _WITNESSES)
        middles = {home: median_low(slots) for home, slots in firsts.items()}
        usual, reach = median_low(middles.values()), _FAR_DAYS * self._day
        start = min(
            slot
            for home, slots in firsts.items()
            for slot in slots
            if slot >= max(middles[home] - self._length, usual - reach)
        )
        self._start = start - start % self._day
        if self._lookout:
            self._lookout.skip_to(self._start)
        return [verdict for each in waiting for verdict in self.take(*each, wait)]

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
        verdicts = self._place_windows(True) if self._waiting else []
        if self._start is None:
            return []
        ends = None
        if slot is None:
            last = max(self._open, default=-self._length)
            slot, ends = (
                last + self._length,
                last + last_heard(self._bits(last, last + self._length)),
            )
        start = self._start + max(0, slot - self._start) // self._length * self._length
        if lookout := self._lookout:
            end = start if ends is None else ends
            incidents = lookout.advance(self._bits, end, end + self._day - 1, self._latest)
            verdicts += self._named(incidents)
            lookout.skip_to(start)
        self._start = start
        self._recount()
        for first in sorted(first for first in self._open if first < start):
            verdicts += self._judge.verdicts(self._open.pop(first), first)
        return verdicts

    def reach(self, slot: int) -> list[Verdict]:
        """A clock says that this slot has come: close the windows before it, and keep watch."""
        verdicts, lookout = self.close_before(slot), self._lookout
        if not lookout or self._start is None:
            return verdicts
        found = lookout.advance(self._bits, slot, slot, self._latest)
        since = slot - patience(self._day)
        silent = [home for home, latest in enumerate(self._latest) if 0 <= latest < since]
        return verdicts + self._named(found + lookout.give_up(silent, self._latest))

    def _recount(self) -> None:
        last = (self._start or 0) + self._length - 1
        self._finished = sum(latest >= last for latest in self._latest)
        self._beyond = sum(latest >= last + self._day for latest in self._latest)
        self._reporting = sum(latest >= 0 for latest in self._latest)

    @property
    def _quorum(self) -> int:
        """How many homes' clocks count. Only a day of symbols shows that the rest are away."""
        if self._prompt and self._taken >= self._day * self._reporting > 0:
            return self._reporting - self._prompt.silent or self._reporting
        return len(self._latest)

    @property
    def _overdue(self) -> bool:
        return self._beyond > 0 and 2 * self._beyond > self._quorum

    @property
    def _hour_is_over(self) -> bool:
        return self._prompt is not None and 2 * self._prompt.passed > self._quorum

    def _waits(self, time: float, home: int | None = None) -> bool:
        pause, self._heard = min(max(time - self._heard, 0), LONGEST_PAUSE), time
        self._waited = self._waited + pause if self._overdue else 0.0
        if lookout := self._prompt:
            if home is not None:
                lookout.hear(home, time)
            behind = self._hour_is_over or lookout.due <= time
            lookout.waited = lookout.waited + pause if behind else 0.0
        return self._waited < self._grace

    def _close_due(self, wait: bool) -> list[Verdict]:
        if self._finished < len(self._latest) and (wait or not self._overdue):
            return []
        middle = 0 if wait else sorted(self._latest)[-1 - self._quorum // 2]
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
