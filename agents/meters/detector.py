"""Learning a fault detector from homes' histories, and judging windows with it."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters import evidence
from agents.meters.encoding import encode_all, flipped, rungs_for
from agents.meters.evidence import DISORDERED, FLAT, LEAST_LIFE, LOW, UNFAMILIAR, Habits
from agents.meters.tallies import Calendar, Tallies, tally

FEWEST_WINDOWS = 3
LEAST_ORDER = 23.59
"""The 99.5% point of the chi-squared law that the order of independent bits approaches."""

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
        self, readings: Floats, rungs: Floats, first_slot: int, random: np.random.Generator
    ) -> Tallies:
        symbols = encode_all(readings, rungs, first_slot, self.calendar.slots_a_day)
        return tally(
            flipped(symbols, self.flip, random.random), first_slot, self.calendar, self.flip
        )


@dataclass(frozen=True)
class Detector:
    rungs: Floats
    habits: Habits
    usual: Floats
    scale: Floats
    """With `usual`, what standardises strangeness."""
    limits: Floats
    """[alone or among neighbours, test]. A score above its limit is an alarm."""

    def scores(self, tallies: Tallies, neighbours: Tallies | None = None) -> Floats:
        """[home, window, test]. The homes are each other's neighbours unless others are given."""
        around = tallies if neighbours is None else neighbours
        own = evidence.weigh(self.habits, tallies, around)
        others = own if neighbours is None else evidence.weigh(self.habits, around, around)
        drift = evidence.drift_of((others.strangeness - self.usual) / self.scale, around)
        strangeness = (own.strangeness - self.usual) / self.scale
        return evidence.scores_of(tallies, own.low, strangeness, drift)


def limits_in(limits: Floats, neighbours: Tallies) -> Floats:
    """[window, test]: the limits that apply in each window."""
    return np.asarray(limits[evidence.has_neighbours(neighbours).astype(int)])


@dataclass(frozen=True)
class Training:
    detector: Detector
    homes: Ints
    """The homes that the detector covers."""
    refusals: dict[int, str]
    held_out: Floats
    """[alone or among neighbours, window, test]: scores of windows that training left out."""


def learn(
    readings: Floats, first_slot: int, scheme: Scheme, alpha: float, random: np.random.Generator
) -> Training | dict[int, str]:
    """From readings [home, slot]. Only the refusals come back if no home can be monitored."""
    rungs = np.array([rungs_for(home) for home in readings])
    tallies = scheme.tallies(readings, rungs, first_slot, random)
    refusals = _refusals(tallies)
    homes = np.setdiff1d(np.arange(len(readings)), list(refusals))
    if not len(homes):
        return refusals
    kept = readings[homes] if refusals else readings
    usual, scale, held_out = _cross_validate(kept, first_slot, scheme, tallies[homes], random)
    habits = evidence.learn_habits(tallies[homes])
    detector = Detector(rungs[homes], habits, usual, scale, limits_for(held_out, alpha))
    return Training(detector, homes, refusals, held_out)


def _refusals(tallies: Tallies) -> dict[int, str]:
    windows, sound = tallies.covered.sum(axis=1), evidence.sound(tallies)
    flat = windows - sound.sum(axis=1)
    disordered = (sound & (tallies.order < LEAST_ORDER)).sum(axis=1)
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
    """Scores each third of the history by rungs and habits that were learnt from the rest."""
    filled = np.flatnonzero(whole.covered.any(axis=0))
    window_of_slot = np.arange(readings.shape[1]) // scheme.calendar.slots_a_window
    folds = []
    for block in np.array_split(filled, _FOLDS):
        rest = np.setdiff1d(filled, block)
        outside = ~np.isin(window_of_slot, block)
        rungs = np.array([rungs_for(home[outside]) for home in readings])
        tallies = scheme.tallies(readings, rungs, first_slot, random)
        known = evidence.sound(tallies[:, rest]).any(axis=1)
        if known.any():
            habits, held = evidence.learn_habits(tallies[known][:, rest]), tallies[known][:, block]
            folds.append((held, [evidence.weigh(habits, held, around) for around in (None, held)]))
    strangeness = np.concatenate([views[1].strangeness[held.covered] for held, views in folds])
    usual, high = np.quantile(strangeness, [0.5, 0.9], axis=0)
    scale = np.maximum(high - usual, _LEAST_SCALES) / _NINTH_DECILE
    scores = [
        [
            evidence.scores_of(held, seen.low, (seen.strangeness - usual) / scale, 0)[held.covered]
            for seen in views
        ]
        for held, views in folds
    ]
    return usual, scale, np.concatenate(scores, axis=1)


def limits_for(held_out: Floats, alpha: float) -> Floats:
    """The flat and disordered tests take the little that they need; the others share the rest."""
    limits = np.full((2, len(evidence.TESTS)), np.inf)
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
