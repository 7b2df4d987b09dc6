"""How much likelier a window's bits are under each fault than from a sound meter.

A window is four numbers: its three levels, and how like the home's usual day its own day is.
A sound meter's follow heavy-tailed laws about the home's habits, unless the house is empty or its
appliances changed. A scaling moves all levels together and keeps the day. The neighbourhood
is known only from its bits, by medians, so that a minority of its meters may be faulty.
"""

import math
from dataclasses import dataclass, fields
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from agents._jit import compiled, rule
from agents.arrays import Floats
from agents.meters.encoding import REACH, RUNGS, Calendar
from agents.meters.tallies import COVERAGE, LAGS, LEAST_LIFE, Counts, Flags, Tallies, unit

TESTS = ("flat", "disordered", "low", "high", "unfamiliar", "intermittent", "dead")
FLAT, DISORDERED, LOW, HIGH, UNFAMILIAR, INTERMITTENT, DEAD = range(len(TESTS))

FEWEST_NEIGHBOURS = 5
FEWEST_TO_COMPARE = 3
"""With fewer homes reporting, one home's silence cannot be told from everyone's."""
TENTH = 0.1
CERTAIN = 10.0
"""The most evidence that one window gives, since no law is trusted further into its tail."""

_DOUBLINGS = (0.75, 1.0, 1.5, 2.0)
"""The scalings that are tried, up and down."""
_EMPTY_CHANCE, _EMPTY_FALL, _EMPTY_LIKENESS = 0.02, 0.7, 0.2
_STRANGER_SPREAD = 1.2
_CHANGE_CHANCE, _CHANGE_SPREAD = 0.1, 1.0
_LEAST_LIKENESS = 0.1
_LOST_ORDER = 0.35
"""A home whose bits show little order at the best of times must lose most of it."""
_WEIGHTS = (0.3, 0.3, 0.35, 0.05)
"""Of low, high, unfamiliar and intermittent among the faults."""
_ORDER_TAIL = 0.41
_UNSEEN_SEASON = 0.4
"""How far the levels may have moved with the season, where no neighbours show it."""
_MOST_DULLING = 0.4
"""More than the seasons explain is left to raise alarms, as when all ids are mixed up."""


@dataclass(frozen=True)
class Habits:
    """What each home's bits are usually like. Each array starts [home]."""

    levels: Floats
    spreads: Floats
    patterns: Floats
    """The shape bits' ones in each hour, centred and of length one."""
    likeness: Floats
    """The mean and spread of its own days' likeness to that, and then of other homes' days'."""
    orders: Floats

    def __getitem__(self, homes: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[homes] for field in fields(self)))


class Limits(NamedTuple):
    """What it takes to raise an alarm."""

    evidence: float
    order: float
    share: float = _LOST_ORDER
    """A window is disordered if it is under both that order and this share of its home's usual."""


class Tail(NamedTuple):
    """Where the strangest tenth of a history's held-out windows begins, and what that rests on.

    Nothing beyond that point is used, so a few strange or faulty windows move no limit.
    """

    evidence: float
    order: float
    homes: int
    windows: float
    """For each home."""

    @property
    def start(self) -> float:
        """One standard error above the tenth. Each home counts once, as its windows are alike."""
        return self.evidence + math.sqrt((1 - TENTH) / (TENTH * self.homes))

    def limits(self, alpha: float) -> Limits:
        """Half of `alpha` goes to the odds, and the rest is left for the other tests.

        True log odds thin out at least as fast as an exponential law of scale 1. That law never
        starts under even odds, because a calm history promises no calm future. Habits drift from
        what a few windows showed, so the scale grows by their relative error, and so does the
        logarithm of the order that a home must lose.
        """
        scale = 1 + 1 / math.sqrt(self.windows)
        evidence = max(self.start, 0) + scale * math.log(TENTH / (alpha / 2))
        return Limits(max(evidence, 0), order_limit(alpha, self.order), _LOST_ORDER**scale)


def order_limit(alpha: float, tenth: float = math.inf) -> float:
    """What independent bits nearly always stay under, unless a tenth of sound windows come near."""
    missed, freedom = min(max(1.5e-4 / alpha, 0.003), 0.015), LAGS + 0.5
    variance = 2 / (9 * freedom)  # Wilson and Hilferty's chi-squared quantile
    noise = freedom * (1 - variance + NormalDist().inv_cdf(1 - missed) * variance**0.5) ** 3
    return float(min(noise, tenth * (4 * alpha) ** _ORDER_TAIL))


@dataclass(frozen=True)
class Evidence:
    """Each array starts [home, window]."""

    tallies: Tallies
    odds: Floats
    """The logarithms of the odds for low, high, unfamiliar and intermittent."""
    total: Floats
    """The same for any of them."""
    doublings: Floats
    """The likeliest scaling."""
    order: Floats
    """That of the tallies, with what the home's usual day adds."""
    usual_order: Floats
    """[home, 1]"""

    def failed(self, limits: Limits) -> Flags:
        """[home, window, test]. Of the faults that compete, only the likeliest is named."""
        tallies, failed = self.tallies, np.zeros((*self.total.shape, len(TESTS)), bool)
        failed[..., FLAT] = tallies.covered & (tallies.life < LEAST_LIFE)
        least = np.minimum(limits.order, limits.share * self.usual_order)
        failed[..., DISORDERED] = tallies.lively & (self.order < least)
        likeliest = self.odds.argmax(axis=-1)[..., None] == np.arange(len(_WEIGHTS))
        alarms = tallies.lively & (self.total > limits.evidence)
        failed[..., LOW:DEAD] = likeliest & alarms[..., None]
        return failed


def likeness(days: Floats, patterns: Floats) -> Floats:
    """Fisher's transform of the correlation of days with patterns."""
    return np.asarray(np.arctanh(0.999 * np.einsum("...h,...h", unit(days), patterns)))


def median_home(values: Floats, used: Flags, fewest: int = FEWEST_NEIGHBOURS) -> Floats:
    """[window, ...]; zero where too few homes report."""
    medians = np.zeros(values.shape[1:])
    for window in np.flatnonzero(used.sum(axis=0) >= fewest):
        medians[window] = np.median(values[used[:, window], window], axis=0)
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
    around, patterns = tallies if neighbours is None else neighbours, habits.patterns[:, None]
    alike = likeness(tallies.days, patterns)
    theirs = alike if neighbours is None else likeness(around.days, patterns)
    changes = np.dstack([around.levels - habits.levels[:, None], theirs - habits.likeness[:, :1]])
    street = median_home(changes, around.lively)
    shift, dulling = street[:, :RUNGS].copy(), np.clip(street[:, RUNGS], -_MOST_DULLING, 0)
    # A home may follow its neighbours, or not, or twice as far.
    doubt, alone = np.abs(shift), around.lively.sum(axis=0) < FEWEST_NEIGHBOURS
    doubt[alone], dulling[alone] = _UNSEEN_SEASON, -_MOST_DULLING / 2
    odds, doublings = np.zeros((*alike.shape, len(_WEIGHTS))), np.zeros(alike.shape)
    levels = np.ascontiguousarray(tallies.levels)
    own = habits.levels, habits.spreads, habits.likeness
    _odds(levels, alike, *own, shift, doubt, dulling, odds, doublings)
    fit = np.maximum(np.einsum("...h,...h", tallies.days, patterns), 0)
    total = np.log(odds.sum(axis=-1))
    order = tallies.order + fit**2
    return Evidence(tallies, np.log(odds), total, doublings, order, habits.orders[:, None])


@compiled
def _odds(
    levels: Floats,
    alike: Floats,
    usual: Floats,
    spreads: Floats,
    likenesses: Floats,
    shift: Floats,
    doubt: Floats,
    dulling: Floats,
    odds: Floats,
    doublings: Floats,
) -> None:
    centres, widths, gains = np.zeros(RUNGS), np.zeros(RUNGS), np.zeros(RUNGS)
    for home, window in np.ndindex(alike.shape):
        seen, day = levels[home, window], float(alike[home, window])
        empty = stranger = 1.0
        moved = weight = 0.0
        for rung in range(RUNGS):
            centres[rung] = usual[home, rung] + shift[window, rung]
            widths[rung] = np.sqrt(spreads[home, rung] ** 2 + doubt[window, rung] ** 2)
            # A level that is far under its rung is often zero, which no scaling moves.
            gains[rung] = 1 + min(usual[home, rung], 0) / REACH
            change = seen[rung] - centres[rung]
            empty *= _normal(change + _EMPTY_FALL, _EMPTY_FALL)
            stranger *= _normal(change, _STRANGER_SPREAD)
            moved += change * gains[rung] / widths[rung] ** 2
            weight += (gains[rung] / widths[rung]) ** 2
        doublings[home, window] = moved / (weight + 1e-12)
        mean, spread, their_mean, their_spread = likenesses[home]
        own_day = _student(
            min(day - mean - dulling[window], 0), np.sqrt(spread**2 + dulling[window] ** 2)
        )
        sound = _scaled(seen, centres, widths, gains, 0.0) * own_day
        sound += _EMPTY_CHANCE * empty * _normal(max(day, 0), _EMPTY_LIKENESS)
        # Most holidays leave the base load on, and take only part of a window.
        holiday = _student(seen[0] - centres[0], widths[0]) * _normal(
            day - mean / 2, 2 * _EMPTY_LIKENESS
        )
        for rung in range(1, RUNGS):
            holiday *= _normal(seen[rung] - centres[rung] + rung * _EMPTY_FALL, _EMPTY_FALL)
        sound += _EMPTY_CHANCE * holiday
        # An appliance that comes or goes moves the base load and the median, and keeps the peak.
        changed = _student(seen[2] - centres[2], widths[2]) * own_day
        for rung in range(2):
            changed *= _normal(seen[rung] - centres[rung], _CHANGE_SPREAD)
        # A large one that runs briefly, such as a car's charger, moves the peak alone.
        peaked = _normal(seen[2] - centres[2], _CHANGE_SPREAD) * own_day
        for rung in range(2):
            peaked *= _student(seen[rung] - centres[rung], widths[rung])
        sound += _CHANGE_CHANCE * (changed + peaked)
        low = high = 0.0
        for size in _DOUBLINGS:
            low += _scaled(seen, centres, widths, gains, -size) * own_day / len(_DOUBLINGS)
            high += _scaled(seen, centres, widths, gains, size) * own_day / len(_DOUBLINGS)
        stranger *= _student(max(day - their_mean, 0), their_spread)
        # Spells of zeros take away the base load, part of the median, and little of the peak.
        gaps = _student(seen[0] + REACH, _EMPTY_LIKENESS) * _student(
            seen[2] - centres[2], widths[2]
        )
        gaps *= _normal(seen[1] - centres[1] + _EMPTY_FALL, _STRANGER_SPREAD)
        gaps *= _normal(day - mean / 2, 2 * _EMPTY_LIKENESS) * gains[0]
        if mean < _LEAST_LIKENESS:  # With no usual day, nobody lived there, and anybody may.
            sound += low + high + stranger + gaps
        for fault, chance in enumerate((low, high, stranger, gaps)):
            odds[home, window, fault] = _WEIGHTS[fault] * chance / sound + 1e-30


@rule
def _scaled(seen: Floats, centres: Floats, widths: Floats, gains: Floats, size: float) -> float:
    density = 1.0
    for rung in range(RUNGS):
        expected = min(max(centres[rung] + size * gains[rung], -REACH), REACH)
        density *= _student(seen[rung] - expected, widths[rung])
    return density


@rule
def _student(change: float, scale: float) -> float:
    """The density of Student's law with four degrees of freedom."""
    base = 1 + (change / scale) ** 2 / 4
    return 0.375 / (scale * base * base * math.sqrt(base))


@rule
def _normal(change: float, spread: float) -> float:
    return math.exp(-0.5 * (change / spread) ** 2) / (spread * math.sqrt(2 * math.pi))
