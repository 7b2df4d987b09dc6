"""An audit's experiment: each home is judged as if it alone were faulty, beside true neighbours."""

from typing import NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters import baseline
from agents.meters.encoding import Scheme, Symbols
from agents.meters.evidence import DEAD, missing, weigh
from agents.meters.faults import FAULTS, Fault, swap_partners
from agents.meters.incidents import Incident, Watch, last_heard
from agents.meters.modulator import Modulator
from agents.meters.tallies import COVERAGE, SYMBOLS, Counts, Flags, count_days, tally
from agents.meters.training import Training
from agents.sequential import UNDECIDED
from netsim.estimates import Estimate
from netsim.meters.grid import SlotGrid
from netsim.meters.monitoring import Settings, generator
from netsim.meters.shares import clustered_rate, clustered_share

CURVE = np.geomspace(0.001, 0.49, 24)
_ONSETS, _FOUR_WEEKS, _YEAR = 5, 28, 365.25


class Spoilt(NamedTuple):
    """Faulty readings [home, slot]."""

    readings: Floats
    partners: Ints | None = None
    """Under a swap, whose they are: [home, window]."""


class Alarms(NamedTuple):
    """What both detectors made of each judged window."""

    ours: Flags
    """[alpha, window], at the audit's alpha and then along CURVE."""
    theirs: Flags
    their_sums: Floats
    clusters: list[Ints]

    def rate(self, alarms: Flags) -> Estimate:
        """Their share, with its interval."""
        return clustered_share(alarms, *self.clusters)


class Waits(NamedTuple):
    """Days from a lasting fault's start, or infinity."""

    ours: Floats
    theirs: Floats
    """With `ours`, to any alarm, for each home's fault that starts in the first window."""
    within: dict[int, Estimate | None]
    """The share of faults with an incident within so many weeks."""


class Trial:
    """The held-out half of an audit's readings."""

    def __init__(
        self,
        training: Training,
        thesis: baseline.Baseline,
        scheme: Scheme,
        later: SlotGrid,
        settings: Settings,
        seed: int,
    ) -> None:
        self._training, self._thesis, self._scheme = training, thesis, scheme
        self._values, self._first, self._settings = later.values, later.first_slot, settings
        self._random, (self._day, self._length) = generator(seed + 1), scheme.calendar
        self._quantizers = [Modulator.of(each, self._day) for each in training.profiles]
        self._bits, self._counts = self._encoded(later.values)
        self.clean = tally(self._counts, scheme)
        self._log_mean = baseline.neighbourhood_mean(later.values)
        self._limits = [training.tail.limit(alpha) for alpha in (settings.alpha, *CURVE)]

    def spoilt(self, fault: Fault | None, length: int | None = None) -> Spoilt:
        """The fault, drawn afresh in each window or else for `length` slots."""
        if fault is None:
            return Spoilt(self._values)
        length = length or self._length
        parts = np.split(self._values, range(length, self._values.shape[1], length), axis=1)
        if fault is not FAULTS["swapped"]:
            return Spoilt(np.hstack([fault(part, self._random, self._day) for part in parts]))
        partners = [swap_partners(part, self._random) for part in parts]
        taken = [
            np.where(p[:, None] < 0, np.nan, part[p])
            for p, part in zip(partners, parts, strict=True)
        ]
        return Spoilt(np.hstack(taken), np.column_stack(partners))

    def alarms(self, spoilt: Spoilt) -> Alarms:
        """Odd and even windows take the fault in turn, so that each follows a good one."""
        window = np.arange(self._values.shape[1]) // self._length
        alarms = np.zeros((len(self._limits), *self.clean.flat.shape), bool)
        judged = self.clean.covered
        for parity in (0, 1):
            counts = self._encoded(np.where(window % 2 == parity, spoilt.readings, self._values))[1]
            alarms[..., parity::2] = self._failed(counts, self._limits)[..., parity::2]
        clusters = list(np.nonzero(judged))
        if spoilt.partners is not None:
            judged &= (spoilt.partners >= 0) & np.take_along_axis(judged, spoilt.partners, 0)
            clusters = list(np.nonzero(judged))
            # A home that is easy to tell apart is so both as the meter and as the source.
            clusters.append(np.column_stack([clusters[0], spoilt.partners[judged]]))
        llrs = self._thesis.llrs(spoilt.readings, self._log_mean).reshape(*judged.shape, -1)[judged]
        decided = baseline.decisions(llrs, self._settings.alpha)
        first = decided[np.arange(len(decided)), (decided != UNDECIDED).argmax(axis=1)]
        return Alarms(alarms[:, judged], first == 1, llrs.sum(axis=1), clusters)

    def false_incidents(self) -> Estimate:
        """For each home and year. Those for symbols that are really missing are not false."""
        false = [
            incident.home
            for incident in self._incidents(self._bits, self._counts)
            if incident.test != DEAD and incident.coverage >= COVERAGE
        ]
        years = self.clean.covered.sum(axis=1) * self._length / self._day / _YEAR
        return clustered_rate(np.bincount(false, minlength=len(years)), years)

    def waits(self, fault: Fault) -> Waits:
        """For faults that start at a random time and stay."""
        homes, slots = self._values.shape
        room, rounds = slots - _FOUR_WEEKS * self._day, list[tuple[Ints, Floats, Ints]]()
        for latest in [self._length] + [room] * (_ONSETS - 1) * (room > self._length):
            onsets, spoilt = self._random.integers(latest, size=homes), self.spoilt(fault, slots)
            since = np.arange(slots) - onsets[:, None]
            values = np.where(since >= 0, spoilt.readings, self._values)
            bits, counts = self._encoded(values)
            waits = np.full(homes, np.inf)
            for each in self._incidents(bits, counts):
                if (wait := each.raised - self._first - onsets[each.home]) > 0:
                    waits[each.home] = min(waits[each.home], wait / self._day)
            partners = np.arange(homes) if spoilt.partners is None else spoilt.partners[:, 0]
            if not rounds:
                ours, theirs = self._first_alarms(values, counts, since)
                used = self.clean.covered.any(axis=1) & (partners >= 0)
                firsts = np.minimum(ours, waits)[used], theirs[used]
            rounds.append((onsets, waits, partners))
        onsets, waits, partners = map(np.array, zip(*rounds, strict=True))
        return Waits(*firsts, {n: self._within(7 * n, onsets, waits, partners) for n in (4, 12)})

    def _first_alarms(self, values: Floats, counts: Counts, since: Ints) -> list[Floats]:
        ours = np.zeros(values.shape, bool)
        ours[:, self._length - 1 :: self._length] = self._failed(counts, self._limits[:1])[0]
        llrs = self._thesis.llrs(values, self._log_mean)
        return [
            np.where(flags & (since >= 0), since + 1, np.inf).min(axis=1) / self._day
            for flags in (ours, baseline.decisions(llrs, self._settings.alpha) == 1)
        ]

    def _within(self, days: int, onsets: Ints, waits: Floats, partners: Ints) -> Estimate | None:
        """Of the faults whose home has readings for that long. The rest were cut short."""
        sent = np.pad(self._counts[..., SYMBOLS].cumsum(axis=1), ((0, 0), (1, 0)))
        homes = np.broadcast_to(np.arange(len(sent)), onsets.shape)
        first = onsets // self._day
        last = np.minimum(first + days, sent.shape[1] - 1)
        used = (onsets + days * self._day <= self._values.shape[1]) & (partners >= 0)
        for whose in (homes, partners):
            used &= sent[whose, last] - sent[whose, first] >= COVERAGE * days * self._day
        if self._values.shape[1] < days * self._day + self._length or not used.any():
            return None
        pairs = [np.column_stack([homes[used], partners[used]])] * bool((homes != partners).any())
        return clustered_share(waits[used] <= days, homes[used], *pairs)

    def _encoded(self, values: Floats) -> tuple[Symbols, Counts]:
        bits = self._scheme.symbols(
            values, self._quantizers.__getitem__, self._first, self._random.random
        )
        return bits, count_days(bits, self._first, self._day)

    def _failed(self, counts: Counts, limits: list[float]) -> Flags:
        """[limits, home, window]"""
        found = weigh(self._training.habits, tally(counts, self._scheme), self.clean)
        absent = missing(counts[..., SYMBOLS], self._counts[..., SYMBOLS], self._scheme.calendar)
        return np.array([(found.failed(each) | absent).any(axis=-1) for each in limits])

    def _incidents(self, bits: Symbols, counts: Counts) -> list[Incident]:
        learnt, rate, end = self._training, self._settings.false_incidents, last_heard(self._bits)
        watch = Watch(self._scheme, learnt.habits, learnt.stillness, learnt.tail, rate)
        found = watch.scan(bits[:, :end], self._first, self._bits[:, :end])
        found += watch.add_days(counts, self._first, self._counts)
        return [incident for incident in found if incident.ended is None]
