"""How much likelier a window's bits are under each fault than from a sound meter.

A window's scores are compared with the home's usual ones, and weighed by a multinomial logistic
model. The neighbourhood is known only from its bits, by medians, so that a minority of its meters
may be faulty.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters.encoding import Calendar
from agents.meters.modulator import ZEROS
from agents.meters.profile import (
    DOUBLED,
    HALVED,
    LEVEL,
    NO_ORDER,
    ORDER,
    PEAK,
    RANGE,
    REACH,
    SEPARATION,
    STEPS,
    TIMING,
)
from agents.meters.tallies import COVERAGE, Counts, Flags, Tallies

TESTS = ("flat", "disordered", "low", "high", "unfamiliar", "intermittent", "dead", "reversed")
FLAT, DISORDERED, LOW, HIGH, UNFAMILIAR, INTERMITTENT, DEAD, REVERSED = range(len(TESTS))

FEWEST_NEIGHBOURS = 5
FEWEST_TO_COMPARE = 3
"""With fewer homes reporting, one home's silence cannot be told from everyone's."""
TENTH = 0.1
CERTAIN = 10.0
"""The most evidence that one window gives, since no model is trusted further into its tail."""

_SCALINGS, _FITS, _SIZES = [HALVED, DOUBLED], [RANGE, TIMING, STEPS], [LEVEL, PEAK]
_WEIGHTS = np.array(
    [  # 1; halved, doubled; range, timing, steps; lost order; zeros; peak down, up, unmoved
        [-5.0, 0.0, -1.8, 0.3, -0.65, -0.75, 2.5, 0.0, -0.2, 0.3, 0.7],
        [-3.2, 5.3, 0.8, 0.0, -0.2, -0.65, -0.4, -0.3, 1.4, -0.2, 1.0],
        [-4.4, 2.4, 6.0, 0.2, -0.5, -0.55, 0.0, 0.0, 0.0, 0.6, 0.2],
        [-3.6, 3.2, 1.9, -0.1, -0.65, -0.65, 0.0, 0.4, 0.3, 0.15, 0.1],
        [-4.5, 0.0, 0.0, -0.3, 0.0, 0.0, -1.0, 2.0, 0.0, 0.0, 0.5],
    ]
)
"""For each of `TESTS` from disordered to intermittent. They are a logistic regression's, rounded,
on faults put into the London and Swiss homes, with sound weeks weighted tenfold."""
_DOUBLINGS = (0.6, 1.0, 1.0, 1.6, 2.2)
"""The scalings that a peak is tried against, up and down."""
_PLAIN_SIZE = 0.9
_USUAL_SPREAD = 0.15
_MOST_DULLING = 0.2
"""More than the seasons explain is left to raise alarms, as when all ids are mixed up."""
_CALM, _FLOOR = -3.0, 0.78


class Habits(NamedTuple):
    """[home, channel]: what the scores are like in windows that the profile has not seen."""

    shares: Floats
    spreads: Floats


class Tail(NamedTuple):
    """Where the strangest tenth of a history's held-out windows begins, and what that rests on.

    Nothing beyond that point is used, so a few strange or faulty windows move no limit.
    """

    evidence: float
    homes: int
    windows: float
    """For each home."""

    @property
    def start(self) -> float:
        """Half a standard error above the tenth. Each home counts once, as its windows are alike.

        It is never very low, because a calm history promises no calm future.
        """
        return max(self.evidence + math.sqrt((1 - TENTH) / (TENTH * self.homes)) / 2, _CALM)

    def limit(self, alpha: float) -> float:
        """Half of `alpha` goes to the odds, and the rest is left for the other tests.

        True log odds thin out at least as fast as an exponential distribution of scale 1. Habits
        drift from what a few windows showed, so the scale grows by their relative error. Whole
        seasons drift too, which no history shows, so the limit also has a floor.
        """
        rarity = math.log(TENTH / (alpha / 2))
        return max(self.start + (1 + 1 / math.sqrt(self.windows)) * rarity, _FLOOR * rarity)


@dataclass(frozen=True)
class Evidence:
    """Each array starts [home, window]."""

    tallies: Tallies
    total: Floats
    """The log odds for any fault that the scores show."""
    likeliest: Ints
    """Its place in `TESTS`."""
    doublings: Floats
    """How far the level has moved, beside the neighbours'."""

    def failed(self, limit: float) -> Flags:
        """[home, window, test]. Of the faults that compete, only the likeliest is named."""
        alarms = self.tallies.lively & (self.total > limit)
        failed = (self.likeliest[..., None] == np.arange(len(TESTS))) & alarms[..., None]
        failed[..., FLAT] = self.tallies.covered & self.tallies.flat
        return np.asarray(failed)


def masked_median(values: Floats, used: Flags) -> Floats:
    """Along the second axis, of the values that are used. It is infinite where none is."""
    ordered = np.moveaxis(values, 1, -1).copy()
    np.moveaxis(ordered, -1, 1)[~used] = np.inf
    ordered.sort()
    rows, counts = np.arange(len(used)), used.sum(axis=1)
    return np.asarray(ordered[rows, ..., (counts - 1) // 2] + ordered[rows, ..., counts // 2]) / 2


def median_home(values: Floats, used: Flags, fewest: int = FEWEST_NEIGHBOURS) -> Floats:
    """[window, ...]; zero where too few homes report."""
    medians = masked_median(values.swapaxes(0, 1), used.T)
    medians[used.sum(axis=0) < fewest] = 0
    return medians


def usual_symbols(symbols: Counts, slots_a_day: int) -> Floats:
    """[day]: how many the median home that reported sent. With too few to tell, all or none."""
    medians = median_home(symbols.astype(float), symbols > 0, FEWEST_TO_COMPARE)
    return np.where(medians > 0, medians, slots_a_day * symbols.any(axis=0))


def missing(symbols: Counts, street: Counts, calendar: Calendar) -> Flags:
    """[home, window, test] from the symbols of each [home, day]: who sent far fewer than is usual.

    Where most homes send nothing, as in a pilot, silence is left to the watch.
    """
    usual, span = usual_symbols(street, calendar.slots_a_day), calendar.days_a_window
    firsts = np.arange(0, len(usual), span)
    sent, expected = np.add.reduceat(symbols, firsts, 1, int), np.add.reduceat(usual, firsts)
    reporting = np.logical_or.reduceat(street > 0, firsts, axis=1).sum(axis=0)
    least = np.where(reporting < FEWEST_TO_COMPARE, 1, 0.5) * calendar.slots_a_window
    lacking = (sent < COVERAGE * expected) & (expected >= least)
    lacking &= (sent > 0) | (2 * reporting > len(street))
    last = np.maximum.reduceat(np.arange(len(usual)) * (usual > 0), firsts)
    failed = np.zeros((*sent.shape, len(TESTS)), bool)
    failed[..., DEAD] = lacking & (symbols[:, last] == 0)
    failed[..., INTERMITTENT] = lacking & ~failed[..., DEAD]
    return failed


def weigh(habits: Habits, tallies: Tallies, neighbours: Tallies | None = None) -> Evidence:
    """The homes are each other's neighbours unless other tallies of theirs are given."""
    around, usual = tallies if neighbours is None else neighbours, habits.shares[:, None]
    street = median_home(around.shares - usual, around.lively)
    street[:, _FITS] = street[:, _FITS].clip(-_MOST_DULLING, 0)
    street[:, [ORDER, ZEROS]] = 0
    changes = tallies.shares - usual - street
    # A home may follow its neighbours, or not, or twice as far.
    variances = np.maximum(habits.spreads[:, None] ** 2, tallies.noise) + street**2
    odds = _predictors(habits, tallies, changes, variances) @ _WEIGHTS.T
    total, likeliest = np.log(np.exp(odds).sum(axis=-1)), DISORDERED + odds.argmax(axis=-1)
    size = np.average(changes[..., _SIZES], axis=-1, weights=1 / variances[..., _SIZES])
    # Far from the usual level the other scores say little, and the size is the plainest account.
    sizes = 2 * REACH * changes[..., _SIZES]
    likeliest[(sizes < -_PLAIN_SIZE).all(axis=-1)] = LOW
    likeliest[(sizes > _PLAIN_SIZE).all(axis=-1)] = HIGH
    likeliest[(changes[..., ZEROS] > 0.7) & (sizes > -_PLAIN_SIZE).all(axis=-1)] = REVERSED
    return Evidence(tallies, total, likeliest, 2 * REACH * size)


def _predictors(habits: Habits, tallies: Tallies, changes: Floats, variances: Floats) -> Floats:
    """[home, window, predictor]. Each is bounded, and shrinks as its score gets noisier."""
    trust = np.minimum(_USUAL_SPREAD**2 / variances[..., _SCALINGS], 1)
    scalings = (changes[..., _SCALINGS] / SEPARATION).clip(-0.5, 1.5) * trust
    spreads = np.sqrt(variances)
    scores = changes / spreads
    # Order is measured from none at all, in the standard deviations of shuffled readings.
    noise = np.sqrt(tallies.noise[..., ORDER])
    halfway = ((habits.shares[:, None, ORDER] - NO_ORDER) / noise / 2).clip(0, 5)
    order = (tallies.shares[..., ORDER] - NO_ORDER) / noise
    # The fridge of an empty home alternates, which is order too.
    lost = (halfway - np.maximum(order, -order - 1.5).clip(min=0)).clip(min=0)
    peak, doubling = scores[..., PEAK], 1 / (2 * REACH * spreads[..., PEAK])
    unmoved = _student(peak)
    down, up = (
        sum(_student(peak - sign * size * doubling) for size in _DOUBLINGS) / len(_DOUBLINGS)
        for sign in (-1, 1)
    )
    peaks = np.log(np.dstack([down / unmoved, up / unmoved])).clip(-6, 6)
    fits, zeros = scores[..., _FITS].clip(-8, 1), scores[..., ZEROS].clip(0, 8)
    surprise = np.log(unmoved).clip(min=-10)
    return np.dstack([np.ones(peak.shape), scalings, fits, lost, zeros, peaks, surprise])


def _student(score: Floats) -> Floats:
    """Student's density with four degrees of freedom, over its value at zero."""
    base = 1 + score * score / 4
    return np.asarray(1 / (base * base * np.sqrt(base)))
