"""Learning a fault detector from homes' histories, and judging windows with it.

The centre's four tests see tallies of bits, never readings. The neighbourhood is known only from
its bits too: the median home's change of level, and how far the median home has drifted from its
model. Medians let a minority of the meters be faulty.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from agents.meters.encoding import encode_all, fixed_thresholds, flipped
from agents.meters.tallies import Calendar, Tallies, tally

TESTS = ("flat", "disordered", "low", "unfamiliar")
FLAT, DISORDERED, LOW, UNFAMILIAR = range(4)

FEWEST_NEIGHBOURS = 5
LEAST_LIFE = 3.0

_THRESHOLD_WEIGHTS = np.array([2, 1, 0.5]) / np.linalg.norm([2, 1, 0.5])
_MOST_RIVALS = 200
_PRIOR_WINDOWS = 4
_PRIOR_BITS = 4
_WIDENING = 0.25
_MOST_DRIFT = np.array([2.0, 1.0])
"""More than the seasons explain is left to raise alarms, as when all ids are mixed up."""


@dataclass(frozen=True)
class Habits:
    """What each home's bits are usually like. Each array starts [home]."""

    levels: Floats
    spreads: Floats
    patterns: Floats
    """The chance of a shape bit's 1 at each time of day, centred and of length one."""

    def __getitem__(self, homes: Any) -> Self:
        return type(self)(self.levels[homes], self.spreads[homes], self.patterns[homes])


@dataclass(frozen=True)
class WindowEvidence:
    """How each home's windows differ from its habits."""

    low: Floats
    """[home, window]: how far the level has fallen, in the home's own standard deviations."""
    anomaly: Floats
    """[home, window, 2]: how much better another home's day fits; how far any level has moved."""


def sound(tallies: Tallies) -> NDArray[np.bool_]:
    """The windows that say something about a home's habits and about its neighbourhood."""
    return tallies.covered & (tallies.life >= LEAST_LIFE)


def learn_habits(tallies: Tallies) -> Habits:
    """A home's spread leans on the typical home's, because a few windows show little of it."""
    used = sound(tallies)[..., None]
    windows = used.sum(axis=1)
    levels = (tallies.levels * used).sum(axis=1) / np.maximum(windows, 1)
    changes = tallies.levels - levels[:, None]
    squares = ((changes - _median_home(changes, used[..., 0])) ** 2 * used).sum(axis=1)
    freedom = np.maximum(windows - 1, 0)
    variances = (squares / np.maximum(freedom, 1))[freedom[:, 0] > 0]
    sampling = 1 / max(
        1, tallies.counts.sum(axis=-1).max()
    )  # a threshold has a quarter as many bits
    typical = sampling + (np.median(variances, axis=0) if len(variances) else 0)
    spreads = np.sqrt((squares + _PRIOR_WINDOWS * typical) / (freedom + _PRIOR_WINDOWS))
    ones, counts = (_smoothed((n * used).sum(axis=1)) for n in (tallies.ones, tallies.counts))
    pmf = (ones + _PRIOR_BITS / 2) / (counts + _PRIOR_BITS)
    return Habits(levels, spreads, _unit(pmf - pmf.mean(axis=-1, keepdims=True)))


def _has_neighbours(neighbours: Tallies) -> NDArray[np.bool_]:
    return np.asarray(sound(neighbours).sum(axis=0) >= FEWEST_NEIGHBOURS)


def _weigh(habits: Habits, tallies: Tallies, neighbours: Tallies | None) -> WindowEvidence:
    changes = tallies.levels - habits.levels[:, None]
    shift = np.zeros(changes.shape[1:])
    if neighbours is not None:
        shift = _median_home(neighbours.levels - habits.levels[:, None], sound(neighbours))
    # A home need not rise when its neighbours fall.
    rise, fall = np.maximum(changes - np.maximum(shift, 0), 0), np.minimum(changes - shift, 0)
    moves = (rise + fall) / habits.spreads[:, None]
    anomaly = _rivals_lead(habits.patterns, tallies), np.linalg.norm(moves, axis=-1)
    return WindowEvidence(-moves @ _THRESHOLD_WEIGHTS, np.stack(anomaly, axis=-1))


def drift_of(anomaly: Floats, neighbours: Tallies) -> Floats:
    """[window, 2]: the median home's standardised anomaly score, where it is more than usual."""
    return np.clip(_median_home(anomaly, sound(neighbours)), 0, _MOST_DRIFT)


def scores_of(tallies: Tallies, low: Floats, anomaly: Floats, drift: Floats | float) -> Floats:
    """[home, window, test]; higher is more suspect. Drift moves and widens what is usual."""
    unfamiliar = ((anomaly - drift) / (1 + _WIDENING * drift)).sum(axis=-1) / np.sqrt(2)
    return np.stack([-tallies.life, -tallies.order, low, unfamiliar], axis=-1)


def _median_home(values: Floats, used: NDArray[np.bool_]) -> Floats:
    """[window, ...]; zero where too few homes report."""
    medians = np.zeros(values.shape[1:])
    for window in np.flatnonzero(used.sum(axis=0) >= FEWEST_NEIGHBOURS):
        medians[window] = np.median(values[used[:, window], window], axis=0)
    return medians


def _rivals_lead(patterns: Floats, tallies: Tallies) -> Floats:
    """The best correlation of a window's day with another home's, less that with its own."""
    rivals = np.arange(0, len(patterns), -(-len(patterns) // _MOST_RIVALS))
    lead = np.zeros(tallies.life.shape)
    for window in range(tallies.ones.shape[1]):
        ones, counts = tallies.ones[:, window], tallies.counts[:, window]
        share = ones.sum(axis=-1, keepdims=True) / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        days = _unit(ones - counts * share)
        fits = days @ patterns[rivals].T
        fits[rivals, np.arange(len(rivals))] = -1
        lead[:, window] = fits.max(axis=1) - (days * patterns).sum(axis=-1)
    return lead


def _smoothed(by_time: Floats) -> Floats:
    return by_time + (np.roll(by_time, 1, axis=-1) + np.roll(by_time, -1, axis=-1)) / 2


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


FEWEST_WINDOWS = 3
LEAST_ORDER = 23.59
"""The 99.5% point of the chi-squared distribution that the order of independent bits approaches."""

_FOLDS = 3
_SPENT = 0.7
"""Held-out periods lie nearer the training data than the future does, so alpha is not all spent."""

_NINTH_DECILE = NormalDist().inv_cdf(0.9)
_LEAST_SCALES = np.array([0.05, 1.0])


@dataclass(frozen=True)
class Scheme:
    """How readings become tallies."""

    calendar: Calendar
    flip: float

    def tallies(
        self, readings: Floats, thresholds: Floats, first_slot: int, random: np.random.Generator
    ) -> Tallies:
        """Encode, flip and count readings [home, slot]."""
        symbols = encode_all(readings, thresholds, first_slot, self.calendar.slots_a_day)
        return tally(
            flipped(symbols, self.flip, random.random), first_slot, self.calendar, self.flip
        )


@dataclass(frozen=True)
class FaultTests:
    """The four trained tests of a window: thresholds, habits and limits."""

    thresholds: Floats
    habits: Habits
    usual: Floats
    scale: Floats
    """With `usual`, what standardises anomaly score."""
    limits: Floats
    """[alone or among neighbours, test]. A score above its limit is an alarm."""

    def scores(self, tallies: Tallies, neighbours: Tallies | None = None) -> Floats:
        """[home, window, test]. The homes are each other's neighbours unless others are given."""
        around = tallies if neighbours is None else neighbours
        own = _weigh(self.habits, tallies, around)
        others = own if neighbours is None else _weigh(self.habits, around, around)
        drift = drift_of((others.anomaly - self.usual) / self.scale, around)
        anomaly = (own.anomaly - self.usual) / self.scale
        return scores_of(tallies, own.low, anomaly, drift)


def limits_in(limits: Floats, neighbours: Tallies) -> Floats:
    """[window, test]: the limits that apply in each window."""
    return np.asarray(limits[_has_neighbours(neighbours).astype(int)])


@dataclass(frozen=True)
class Training:
    """The trained tests, with the homes that they cover and their held-out scores."""

    detector: FaultTests
    homes: Ints
    """The homes that the detector covers."""
    refusals: dict[int, str]
    held_out: Floats
    """[alone or among neighbours, window, test]: scores of windows that training left out."""


def learn(
    readings: Floats, first_slot: int, scheme: Scheme, alpha: float, random: np.random.Generator
) -> Training | dict[int, str]:
    """From readings [home, slot]. Only the refusals come back if no home can be monitored."""
    thresholds = np.array([fixed_thresholds(home) for home in readings])
    tallies = scheme.tallies(readings, thresholds, first_slot, random)
    refusals = _refusals(tallies)
    homes = np.setdiff1d(np.arange(len(readings)), list(refusals))
    if not len(homes):
        return refusals
    kept = readings[homes] if refusals else readings
    usual, scale, held_out = _cross_validate(kept, first_slot, scheme, tallies[homes], random)
    habits = learn_habits(tallies[homes])
    detector = FaultTests(thresholds[homes], habits, usual, scale, limits_for(held_out, alpha))
    return Training(detector, homes, refusals, held_out)


def _refusals(tallies: Tallies) -> dict[int, str]:
    windows, lively = tallies.covered.sum(axis=1), sound(tallies)
    flat = windows - lively.sum(axis=1)
    disordered = (lively & (tallies.order < LEAST_ORDER)).sum(axis=1)
    refusals = {}
    for home, count in enumerate(windows):
        if count < FEWEST_WINDOWS:
            refusals[home] = f"its history fills {count} windows, and {FEWEST_WINDOWS} are needed"
        elif 4 * flat[home] > count:
            refusals[home] = f"its readings hardly vary in {flat[home]} of {count} windows"
    erratic = [int(n) for n in np.flatnonzero(4 * disordered > windows) if n not in refusals]
    # If many homes look so, the window is short or the flips many, and the limit gives way instead.
    if len(erratic) <= (len(windows) - len(refusals)) / 10:
        for n in erratic:
            refusals[n] = f"its readings show no pattern in {disordered[n]} of {windows[n]} windows"
    return refusals


def _cross_validate(
    readings: Floats, first_slot: int, scheme: Scheme, whole: Tallies, random: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Scores each third of the history by thresholds and habits learnt from the rest."""
    filled = np.flatnonzero(whole.covered.any(axis=0))
    window_of_slot = np.arange(readings.shape[1]) // scheme.calendar.slots_a_window
    folds = []
    for block in np.array_split(filled, _FOLDS):
        rest = np.setdiff1d(filled, block)
        outside = ~np.isin(window_of_slot, block)
        thresholds = np.array([fixed_thresholds(home[outside]) for home in readings])
        tallies = scheme.tallies(readings, thresholds, first_slot, random)
        known = sound(tallies[:, rest]).any(axis=1)
        if known.any():
            habits, held = learn_habits(tallies[known][:, rest]), tallies[known][:, block]
            folds.append((held, [_weigh(habits, held, around) for around in (None, held)]))
    anomaly = np.concatenate([views[1].anomaly[held.covered] for held, views in folds])
    usual, high = np.quantile(anomaly, [0.5, 0.9], axis=0)
    scale = np.maximum(high - usual, _LEAST_SCALES) / _NINTH_DECILE
    scores = [
        [
            scores_of(held, seen.low, (seen.anomaly - usual) / scale, 0)[held.covered]
            for seen in views
        ]
        for held, views in folds
    ]
    return usual, scale, np.concatenate(scores, axis=1)


def limits_for(held_out: Floats, alpha: float) -> Floats:
    """The flat and disordered tests take the little that they need; the others share the rest."""
    limits = np.full((2, len(TESTS)), np.inf)
    for among, (scores, limit) in enumerate(zip(held_out, limits, strict=True)):
        living = scores[scores[:, FLAT] <= -LEAST_LIFE]
        limit[FLAT] = -LEAST_LIFE
        needed = np.quantile(living[:, DISORDERED], 1 - _SPENT * alpha / 2)
        limit[DISORDERED] = max(-LEAST_ORDER, needed)
        passed = living[living[:, DISORDERED] <= limit[DISORDERED]]
        left = max(_SPENT * alpha - (1 - len(passed) / len(scores)), alpha / 4)
        tests = [LOW, UNFAMILIAR] if among else [LOW]
        for test in tests:
            limit[test] = _upper_limit(passed[:, test], left / len(tests))
    return limits


def _upper_limit(scores: Floats, chance: float) -> float:
    """What a new score passes with this chance; beyond the sample, by an exponential tail."""
    ordered = np.sort(scores)[::-1]
    rank = chance * (len(ordered) + 1)
    limit = float(np.interp(rank, np.arange(1, len(ordered) + 1), ordered))
    if rank < 1:
        tail = ordered[: max(5, len(ordered) // 10)]
        limit -= math.log(rank) * float(np.mean(tail - tail[-1]))
    return max(limit, NormalDist().inv_cdf(1 - chance))
