"""The watch for lasting faults: one incident for each, with its estimated start.

Silence and stillness are followed slot by slot. All
else is Page's CUSUM across days, on the evidence of the window that ends with each day. A day's
step is bounded, so that no holiday's depth makes up for its shortness.

The incidents depend on the bits alone, and not on how they are cut into calls.
"""

import math
from base64 import b64decode, b64encode
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from agents._jit import compiled, kernel
from agents.arrays import Floats, Ints
from agents.meters.encoding import Scheme, Symbols, patience
from agents.meters.evidence import (
    CERTAIN,
    DEAD,
    FEWEST_TO_COMPARE,
    FLAT,
    HIGH,
    INTERMITTENT,
    LOW,
    TESTS,
    Evidence,
    Habits,
    Tail,
    usual_symbols,
    weigh,
)
from agents.meters.modulator import CHANGING, CYCLE, turn_of
from agents.meters.tallies import COVERAGE, FIELDS, SYMBOLS, Counts, Flags, still_days, tally
from agents.packet import MISSING

_WEEK = 7
_MOST_A_WEEK, _ALLOWANCE = 2.0, 0.5
"""A fault is favoured from a little above the strangest tenth of the history's windows."""
_YEARS_TO_LIMIT = 2.7
_FALSE_STILLNESS = 1e-6
_DAYS_AT_ONCE = 32

_LAST, _QUIET, _RUN, _RUN_START = range(4)
_OPEN = 4
"""Then, for silence and for stillness: the incident's start, when it was raised, and last seen."""
_NONE = -1
_SUM, _FIRST, _LATEST, _RAISED, _KIND, _TOTAL, _DAYS, _DOUBLINGS, _VOTES = range(9)


class Incident(NamedTuple):
    """A lasting fault, as it is raised or as it ends. Times are slots."""

    home: int
    test: int
    start: int
    raised: int
    ended: int | None = None
    evidence: float = CERTAIN
    doublings: float = 0.0
    coverage: float = 1.0


class Watch:
    """The sequential tests of a neighbourhood's homes."""

    def __init__(
        self,
        scheme: Scheme,
        habits: Habits,
        stillness: Ints,
        tail: Tail,
        rate: float,
    ) -> None:
        """`rate` is the false incidents aimed at for each home and year."""
        self._scheme, self._habits = scheme, habits
        self._reference = tail.start + _ALLOWANCE
        # Homes' own changes last so long that false incidents thin out only as 1 / limit.
        self._limit, self._day = _YEARS_TO_LIMIT / rate, scheme.calendar.slots_a_day
        odds = scheme.flip / (1 - scheme.flip)
        self._needed = stillness + (math.ceil(math.log(_FALSE_STILLNESS, odds)) if odds else 1)
        homes, span = len(stillness), scheme.calendar.days_a_window
        self._slots = np.full((homes, _OPEN + 6), _NONE)
        self._slots[:, [_QUIET, _RUN]] = 0
        self._sums = np.zeros((2, homes, _VOTES + len(TESTS)))
        self._recent = np.zeros((homes, span - 1, FIELDS), np.int16)

    @property
    def state(self) -> list[Any]:
        """Its memory, as JSON."""
        return [b64encode(each.tobytes()).decode() for each in self._memory]

    @state.setter
    def state(self, state: list[Any]) -> None:
        for each, text in zip(self._memory, state, strict=True):
            each[...] = np.frombuffer(b64decode(text), each.dtype).reshape(each.shape)

    @property
    def _memory(self) -> tuple[NDArray[Any], ...]:
        return self._slots, self._sums, self._recent

    @property
    def silent(self) -> Flags:
        """The homes that are dead now."""
        return np.asarray(self._slots[:, _QUIET] >= patience(self._day))

    def scan(self, bits: Symbols, first_slot: int, street: Symbols | None = None) -> list[Incident]:
        """Follow silence and stillness through the next bits [home, slot].

        A slot in which nobody of the `street` reported is an outage, and no meter's silence. A
        home that was never heard is dead only once most have been, since it may be no part of a
        pilot.
        """
        present = (bits if street is None else street) != MISSING
        firsts = np.where(present.any(axis=1), present.argmax(axis=1), bits.shape[1])
        firsts[self._slots[:, _LAST] != _NONE] = 0
        heard = np.cumsum(np.bincount(firsts, minlength=bits.shape[1] + 1))[:-1]
        counts = present.any(axis=0) | (heard < FEWEST_TO_COMPARE)
        everyone = counts & (2 * heard > len(bits))
        bits = np.ascontiguousarray(bits)
        found = _scan(bits, first_slot, counts, everyone, self._day, self._needed, self._slots)
        return list(map(_incident, found))

    def catch_up(self, home: int, slot: int, bit: int) -> list[Incident]:
        """Take a bit that came after `scan` had passed its slot."""
        if slot <= self._slots[home, _LAST]:
            return []
        bits, yes, own = np.full((1, 1), bit, np.int8), np.ones(1, bool), slice(home, home + 1)
        found = _scan(bits, slot, yes, yes, self._day, self._needed[own], self._slots[own])
        return [_incident(each)._replace(home=home) for each in found]

    def review(self, bits: Symbols, counts: Counts, first_slot: int) -> list[Incident]:
        """All the incidents of a whole record."""
        return self.scan(bits[:, : last_heard(bits)], first_slot) + self.add_days(
            counts, first_slot
        )

    def give_up(self, home: int, start: int) -> list[Incident]:
        """A clock shows that a home has been silent for too long, since the slot `start`."""
        own, wait = self._slots[home], patience(self._day)
        own[_QUIET] = wait
        if own[_LAST] != _NONE:  # Its last bits, when they are scanned, must not revive it.
            own[_LAST] = max(own[_LAST], start - 1)
        if _note(own[_OPEN : _OPEN + 3], start, start + wait):
            return [Incident(home, DEAD, start, start + wait, coverage=0.0)]
        return []

    def add_days(
        self, counts: Counts, first_slot: int, street: Counts | None = None
    ) -> list[Incident]:
        """Take the next whole days. Any `street` has the neighbours' counts of all days so far."""
        found, past = [], self._recent.shape[1]
        counts = np.concatenate([self._recent, counts], axis=1)
        self._recent = counts[:, counts.shape[1] - past :].copy()
        # Silent and still days have their own incidents, which must not be raised twice. The
        # days on which a spell begins and ends look low, so their windows tell of no level.
        still = still_days(counts, self._scheme.flip)
        counts = self._without_still_days(counts)
        if street is not None:
            street = np.concatenate([0 * self._recent, self._without_still_days(street)], axis=1)
        for first in range(0, counts.shape[1] - past, _DAYS_AT_ONCE):
            days = np.s_[:, first : first + past + _DAYS_AT_ONCE]
            around = None if street is None else tally(street[days], self._scheme, sliding=True)
            evidence = weigh(self._habits, tally(counts[days], self._scheme, sliding=True), around)
            reported = counts[days][..., SYMBOLS]
            others = reported if street is None else street[days][..., SYMBOLS]
            stood = np.asarray(sliding_window_view(still[days], past + 1, axis=1).any(axis=-1))
            day = first_slot // self._day + first
            found += self._add_up(evidence, self._patchy(reported, others), stood, day)
        return found

    def _without_still_days(self, counts: Counts) -> Counts:
        return np.asarray(counts * ~still_days(counts, self._scheme.flip)[..., None])

    def _patchy(self, own: Counts, others: Counts) -> Flags:
        """[home, day]: whether a home sent some of its symbols, but far fewer than is usual."""
        past = self._recent.shape[1]
        own, others = own[:, past:], others[:, past:]
        usual = usual_symbols(others, self._day)
        return np.asarray((own > 0) & (own < COVERAGE * usual) & (2 * usual >= self._day))

    def _add_up(self, evidence: Evidence, patchy: Flags, stood: Flags, day: int) -> list[Incident]:
        """Missing bits have a sum of their own, lest an incident of the level hide them."""
        tallies, span = evidence.tallies, self._scheme.calendar.days_a_window
        odds = np.minimum(evidence.total - self._reference, CERTAIN)
        tests = (
            (tallies.lively & ~patchy & ~stood, odds, evidence.likeliest),
            (
                tallies.lively | patchy,
                np.where(patchy, CERTAIN, -CERTAIN),
                np.full(patchy.shape, INTERMITTENT),
            ),
        )
        found, share = [], 1 / max(span, _WEEK)
        for (counted, weights, kinds), sums in zip(tests, self._sums, strict=True):
            steps = np.clip(weights, -_MOST_A_WEEK, _MOST_A_WEEK) * counted * share
            arrays = steps, weights * share, kinds, evidence.doublings
            found += _cusum(*arrays, day, span // 2, self._limit, sums)
        return [
            Incident(
                *(home, test, start * self._day, raised * self._day),
                None if ended == _NONE else ended * self._day,
                max(total, 0),
                doublings if test in (LOW, HIGH) else 0.0,
                float(tallies.coverage[home, place]),
            )
            for home, place, test, start, raised, ended, total, doublings in found
        ]


def last_heard(bits: Symbols) -> int:
    """How many slots there are up to the last in which anybody reported."""
    return int(np.flatnonzero((bits != MISSING).any(axis=0)).max(initial=-1)) + 1


def _incident(found: tuple[int, int, int, int, int]) -> Incident:
    home, test, start, raised, ended = found
    ends = ended != _NONE
    return Incident(
        home, test, start, raised, ended if ends else None, coverage=float(ends or test == FLAT)
    )


@kernel
def _note(incident: Ints, start: int, now: int) -> bool:
    """Note that a fault shows now, and say whether that raises an incident."""
    new = incident[0] == _NONE
    if new:
        incident[0], incident[1] = start, now
    incident[2] = max(incident[2], now)
    return bool(new)


@compiled
def _scan(
    bits: Symbols,
    first_slot: int,
    counts: Flags,
    everyone: Flags,
    day: int,
    needed: Ints,
    memory: Ints,
) -> list[tuple[int, int, int, int, int]]:
    """An incident ends after a week without its fault, so that one which comes and goes is one."""
    found, wait = [], patience(day)
    for home, own in enumerate(memory):
        dead, flat = own[_OPEN : _OPEN + 3], own[_OPEN + 3 :]
        for index, bit in enumerate(bits[home]):
            slot = first_slot + index
            if slot <= own[_LAST]:
                continue
            if bit == MISSING:
                own[_QUIET] += everyone[index] if own[_LAST] == _NONE else counts[index]
                start = slot + 1 - own[_QUIET] if own[_LAST] == _NONE else own[_LAST] + 1
                if own[_QUIET] >= wait and _note(dead, start, slot + 1):
                    found.append((home, DEAD, dead[0], dead[1], _NONE))
                elif own[_QUIET] >= day // 8 and dead[0] != _NONE:
                    _note(dead, start, slot + 1)
                continue
            own[_LAST], own[_QUIET] = slot, 0
            if turn_of(slot) != CHANGING:
                continue
            if not own[_RUN]:
                own[_RUN_START] = slot - wait + CYCLE // 2
            own[_RUN] = min(max(own[_RUN] + 1 - 2 * bit, 0), needed[home])
            if own[_RUN] == needed[home] and _note(flat, own[_RUN_START], slot + 1):
                found.append((home, FLAT, flat[0], flat[1], _NONE))
            for test, incident in ((DEAD, dead), (FLAT, flat)):
                if incident[0] != _NONE and slot - incident[2] >= _WEEK * day:
                    found.append((home, test, incident[0], incident[1], incident[2]))
                    incident[:] = _NONE
    return found


@compiled
def _cusum(
    steps: Floats,
    weights: Floats,
    kinds: Ints,
    doublings: Floats,
    first_day: int,
    lag: int,
    limit: float,
    memory: Floats,
) -> list[tuple[int, int, int, int, int, int, float, float]]:
    """A window shows a fault once about half of it is faulty, which is `lag` days late."""
    found = []
    for home, place in np.ndindex(steps.shape):
        own, step, day = memory[home], steps[home, place], first_day + place
        if step > 0:
            late = lag * (kinds[home, place] != INTERMITTENT)
            if not own[_SUM]:
                own[_FIRST] = day - late
            own[_LATEST] = day + 1 - late
            own[_VOTES + kinds[home, place]] += step
            own[_TOTAL] += weights[home, place]
            # A window that began before the fault would make its size look smaller.
            weight = step * (1 if day - own[_FIRST] >= 2 * lag else 0.01)
            own[_DAYS] += weight
            own[_DOUBLINGS] += weight * doublings[home, place]
        # The ceiling lets an incident end within weeks of its fault, however long that lasted.
        own[_SUM] = min(max(own[_SUM] + step, 0), limit + _MOST_A_WEEK)
        raises, ends = own[_SUM] > limit and not own[_RAISED], own[_RAISED] and not own[_SUM]
        if raises:
            own[_RAISED], own[_KIND] = day + 1, own[_VOTES:].argmax()
        if raises or ends:
            times = int(own[_FIRST]), int(own[_RAISED]), int(own[_LATEST]) if ends else _NONE
            size = own[_DOUBLINGS] / own[_DAYS]
            found.append((home, place, int(own[_KIND]), *times, own[_TOTAL], size))
        if not own[_SUM]:
            own[:] = 0
    return found


@compiled
def longest_stillness(bits: Symbols, first_slot: int, length: int) -> Ints:
    """[home, window]: the longest run of bits that say that the reading does not change."""
    longest = np.zeros((len(bits), -(-bits.shape[1] // length)), np.int64)
    for home in range(len(bits)):
        run = 0
        for index in range(bits.shape[1]):
            if turn_of(first_slot + index) == CHANGING and bits[home, index] != MISSING:
                run = 0 if bits[home, index] else run + 1
                longest[home, index // length] = max(longest[home, index // length], run)
    return longest
