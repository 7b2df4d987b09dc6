"""Learning homes' profiles and habits from a history that may itself hold faults."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from agents.arrays import Floats, Ints
from agents.meters.encoding import Scheme, Symbols, flipped
from agents.meters.evidence import (
    CERTAIN,
    DISORDERED,
    FEWEST_TO_COMPARE,
    FLAT,
    HIGH,
    INTERMITTENT,
    LOW,
    REVERSED,
    TENTH,
    Evidence,
    Habits,
    Tail,
    masked_median,
    median_home,
    weigh,
)
from agents.meters.incidents import longest_stillness
from agents.meters.modulator import Modulator
from agents.meters.profile import (
    NO_ORDER,
    ORDER,
    TOP_OVER_OFFSET,
    Profile,
    histograms,
    marginals,
    offset_of,
)
from agents.meters.tallies import COVERAGE, Flags, Tallies, count_days, tally

FEWEST_WINDOWS = 3

_FOLDS, _PRIOR_WINDOWS, _MOST_PARTS = 3, 4, 52
_LEAST_SPREAD = 0.04
_STRANGE, _LASTING_DAYS, _MOST_WIDENING = 3.3, 5, 1.5
"""A run of the history is suspect for this much evidence. Odd single days are habits too."""
_SOUND, _TYPICAL = -1.5, 0.6
_LEAST_ORDER = 0.12


@dataclass(frozen=True)
class Training:
    """What was learnt of the homes that can be monitored."""

    homes: Ints
    profiles: list[Profile]
    habits: Habits
    stillness: Ints
    """For each home, the run of still bits that is not yet a fault."""
    tail: Tail
    held_out: Evidence
    """Each third of the history, by the profile of the rest."""
    used: Flags
    """[home, window]: which were learnt from."""
    left_out: Flags
    """[home, window, test]: why a window of the history was not."""
    refusals: dict[int, str]


class _History:
    """Readings [home, slot], which are encoded with profiles learnt from some of their windows."""

    def __init__(
        self, readings: Floats, first_slot: int, scheme: Scheme, random: np.random.Generator
    ) -> None:
        self._readings, self._first, self._scheme = readings, first_slot, scheme
        self._random, (self._day, self._length) = random, scheme.calendar
        self._offsets = list(map(offset_of, readings))
        self.coarse = np.fmax.reduce(readings, axis=1) < 2 * TOP_OVER_OFFSET[0] * np.array(
            self._offsets
        )
        """The homes whose meters may round a quiet season's base load to zero."""

    def _histograms(self, home: int, parts: Ints) -> Floats:
        return histograms(self._readings[home], self._offsets[home], self._day, self._length, parts)

    @cached_property
    def _typical(self) -> list[Modulator]:
        """From the windows nearest to each home's median histogram, which no minority can move."""
        firsts, modulators = np.arange(0, self._readings.shape[1], self._length), []
        parts = np.arange(len(firsts)) * min(len(firsts), _MOST_PARTS) // len(firsts)
        for home, offset in enumerate(self._offsets):
            counts = self._histograms(home, parts)
            pmfs, sizes = marginals(counts)
            covered = sizes >= COVERAGE * sizes.max()
            roots = np.sqrt(pmfs[covered])
            distances = ((roots - np.median(roots, axis=0)) ** 2).sum(axis=1)
            nearest = np.flatnonzero(covered)[distances.argsort()[: ceil(_TYPICAL * len(roots))]]
            profile = Profile.of(offset, counts[nearest].sum(axis=0))
            modulators.append(Modulator.of(profile, self._day))
        return modulators

    def against_typical(self, homes: Ints, factors: Floats | None = None) -> Tallies:
        """Each window by its home's typical ones. Any `factors` [home, window] are undone first."""
        bits = np.empty((len(homes), self._readings.shape[1]), np.int8)
        for n, home in enumerate(homes.tolist()):
            readings = self._readings[home]
            if factors is not None:
                readings = readings / factors[n].repeat(self._length)[: len(readings)]
            bits[n] = self._typical[home].bits(readings, self._first)
        return self._tally(bits)

    def cross_validate(self, homes: Ints, used: Flags) -> tuple[list[Profile], Symbols, Tallies]:
        """The used windows' profiles, and the bits of each third of them by that of the rest."""
        profiles, bits = [], np.empty((len(homes), self._readings.shape[1]), np.int8)
        for home, own, row in zip(homes.tolist(), used, bits, strict=True):
            folds = np.minimum((own.cumsum() - own) * _FOLDS // own.sum(), _FOLDS - 1)
            counts = self._histograms(home, np.where(own, folds + 1, 0))[1:]
            whole, offset, memory = counts.sum(axis=0), self._offsets[home], None
            profiles.append(Profile.of(offset, whole))
            edges = np.searchsorted(folds, np.arange(_FOLDS + 1)) * self._length
            for third, (start, end) in zip(counts, pairwise(edges.tolist()), strict=True):
                modulator = Modulator.of(Profile.of(offset, whole - third), self._day)
                memory = modulator.new_memory() if memory is None else memory
                readings = self._readings[home, start:end]
                row[start:end] = modulator.bits(readings, self._first + start, memory)
        return profiles, bits, self._tally(bits)

    def _tally(self, bits: Symbols) -> Tallies:
        flipped(bits, self._scheme.flip, self._random.random)
        return tally(count_days(bits, self._first, self._day), self._scheme)


def learn(
    readings: Floats, first_slot: int, scheme: Scheme, random: np.random.Generator
) -> Training | dict[int, str]:
    """From readings [home, slot]. Only the refusals come back if no home can be monitored."""
    history, everyone = _History(readings, first_slot, scheme, random), np.arange(len(readings))
    tallies = history.against_typical(everyone)
    refusals = _refusals(tallies)
    homes = np.setdiff1d(everyone, list(refusals))
    if not len(homes):
        return refusals
    left_out = _faulty(history, homes, tallies[homes], scheme.calendar.days_a_window)
    used = tallies.lively[homes] & ~left_out.any(axis=-1)
    profiles, bits, tallies = history.cross_validate(homes, used)
    kept = ~_erratic(tallies, used)
    refusals |= dict.fromkeys(homes[~kept].tolist(), "its readings show no pattern in time")
    homes, left_out, used, tallies = homes[kept], left_out[kept], used[kept], tallies[kept]
    habits = _habits(tallies, used)
    held_out = weigh(habits, tallies)
    tenth = float(np.quantile(held_out.total[used], 1 - TENTH))
    tail = Tail(tenth, len(homes), float(used.sum(axis=1).mean()))
    runs = longest_stillness(bits, first_slot, scheme.calendar.slots_a_window)[kept]
    # Only what recurs is a habit. Flips make runs of their own, which the watch allows for.
    stillness = 2 * np.sort(runs * used, axis=1)[:, -2] * (not scheme.flip)
    profiles = list(compress(profiles, kept))
    return Training(homes, profiles, habits, stillness, tail, held_out, used, left_out, refusals)


def _refusals(tallies: Tallies) -> dict[int, str]:
    windows, lively = tallies.covered.sum(axis=1), tallies.lively.sum(axis=1)
    recurs = _recurs(_runs(tallies.covered & tallies.flat))
    refusals = {}
    for home, count in enumerate(windows):
        if count < FEWEST_WINDOWS:
            refusals[home] = f"its history fills {count} windows, and {FEWEST_WINDOWS} are needed"
        elif lively[home] < max(FEWEST_WINDOWS, count * (0.75 if recurs[home] else 0.5)):
            refusals[home] = (
                f"its readings hardly vary in {count - lively[home]} of {count} windows"
            )
    return refusals


def _erratic(tallies: Tallies, used: Flags) -> Flags:
    """The homes whose readings look shuffled already, unless so many do that it is the custom."""
    erratic = np.average(tallies.shares[..., ORDER], 1, used) < NO_ORDER + _LEAST_ORDER
    few = erratic.sum() <= max(len(used) / 10, len(used) >= FEWEST_TO_COMPARE)
    return np.asarray(erratic & few)


def _faulty(history: _History, homes: Ints, tallies: Tallies, days: int) -> Flags:
    """[home, window, test]: the lasting runs of suspect windows that only a fault explains.

    A season or a holiday that was left out would raise alarms each time that it came again. So a
    run that is merely unfamiliar stays in, and one that is low or high goes only if it looks sound
    once its factor is taken out.
    """
    lively = tallies.lively
    habits = _habits(tallies, lively, robust=True)
    evidence = weigh(habits, tallies)
    failed = evidence.failed(0)
    runs = _runs(np.asarray(failed.any(axis=-1)))
    lengths = np.maximum(np.bincount(runs.ravel()), 1)

    def mean(values: ArrayLike) -> Floats:
        return (np.bincount(runs.ravel(), np.ravel(values)) / lengths)[runs]

    strength = mean(np.where(failed[..., FLAT], CERTAIN, evidence.total))
    lasting = (runs > 0) & (lengths[runs] * days >= _LASTING_DAYS)
    lasting &= strength * lengths[runs] * min(days / 7, 1) > _STRANGE
    failed[history.coarse[homes], :, INTERMITTENT] = False
    broken = mean(failed[..., [FLAT, DISORDERED, INTERMITTENT, REVERSED]].any(axis=-1)) > 0.5
    scaled = lasting & (mean(failed[..., [LOW, HIGH]].any(axis=-1)) > 0.5)
    if (suspects := scaled.any(axis=1)).any():
        factors, shares = 2 ** (mean(evidence.doublings) * scaled), tallies.shares.copy()
        shares[suspects] = history.against_typical(homes[suspects], factors[suspects]).shares
        scaled &= mean(weigh(habits, replace(tallies, shares=shares), tallies).total) < _SOUND
    failed &= (scaled | (lasting & broken & (strength > _STRANGE)))[..., None]
    left = (lively & ~failed.any(axis=-1)).sum(axis=1)
    failed[left < np.maximum(lively.sum(axis=1) / 2, FEWEST_WINDOWS), :, DISORDERED:] = False
    return failed


def _runs(flags: Flags) -> Ints:
    """Numbers the homes' runs of flagged windows from 1, and the other windows 0."""
    starts = np.diff(flags, axis=1, prepend=False) & flags
    return np.asarray(starts.cumsum().reshape(flags.shape) * flags)


def _recurs(runs: Ints) -> Flags:
    """Which homes have more than one run."""
    return np.asarray(((runs > 0) & (runs < runs.max(axis=1, keepdims=True))).any(axis=1))


def _habits(tallies: Tallies, used: Flags, robust: bool = False) -> Habits:
    """A home's spread leans on the typical home's, because a few windows show little of it."""
    windows = used.sum(axis=1)[:, None]
    mean = (tallies.shares * used[..., None]).sum(axis=1) / windows
    usual = masked_median(tallies.shares, used) if robust else mean
    changes = tallies.shares - usual[:, None]
    changes -= median_home(changes, used)
    squares = (changes**2 * used[..., None]).sum(axis=1)
    typical = np.median(squares / np.maximum(windows - 1, 1), axis=0)
    if robust:  # A fault would widen its own home's spread enough to hide in it.
        squares = np.minimum(squares, typical * (windows - 1) * _MOST_WIDENING)
    variances = (squares + _PRIOR_WINDOWS * typical) / (windows - 1 + _PRIOR_WINDOWS)
    return Habits(usual, np.sqrt(variances * (1 + 1 / windows) + _LEAST_SPREAD**2))
