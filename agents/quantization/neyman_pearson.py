"""The likelihood-ratio test on symbols and side information, over several vectors.

As in the thesis, H0 is the joint distribution of the rows, H1 is by default independence, and a
large statistic speaks for H1. The statistic counts whole steps, so the distribution of a sum is a
convolution of one vector's, and error rates need no simulation of whole tests.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from agents.arrays import Floats, Ints
from agents.quantization.encoders import EncodingRule
from agents.quantization.estimates import chunks
from agents.quantization.predictors import Belief, predictor
from agents.quantization.rows import Rows, some_of

_REACH = 1000
"""One vector's log-likelihood ratio is cut off at this many steps either way."""
_MOST_NATS = 12.0
_BAND, _LEAST_IN_A_BAND = 25, 10


@dataclass(frozen=True, eq=False)
class Statistic:
    """The log-likelihood ratio of a symbol and its side variable."""

    under_h0: Belief
    under_h1: Belief
    knots: Floats
    heights: Floats

    @property
    def step(self) -> float:
        """The spacing of the grid on which its sums are convolved."""
        return max(float(np.abs(self.heights).max()), 1e-6) / _REACH

    def steps(self, y: Floats) -> Ints:
        """The log-likelihood ratio of every symbol beside each row of y."""
        ratios = np.log(self.under_h1(y) / self.under_h0(y)).T
        steps = np.rint(np.interp(ratios, self.knots, self.heights) / self.step)
        return np.asarray(steps.T, np.int64)


class Errors(NamedTuple):
    """Both error rates for each threshold; H1 is decided above it."""

    thresholds: Ints
    alpha: Floats
    beta: Floats


def learn(encoder: EncodingRule, rows: Rows, alternative: Rows | None) -> Statistic:
    """The statistic for an encoder, learnt from rows and recalibrated on them."""

    def belief(rows: Rows) -> Belief:
        assert rows.y is not None
        return predictor(rows.y, encoder.levels).fit(encoder.probabilities(rows.x))

    assert rows.y is not None
    shares = encoder.probabilities(rows.x).mean(axis=0) + 1e-12
    under_h0 = belief(rows)
    under_h1 = (lambda _: shares) if alternative is None else belief(alternative)
    some = some_of(rows.y, 20_000)
    widest = np.abs(np.log(under_h1(some) / under_h0(some))).max()
    ends = np.array([-1, 1]) * np.clip(widest, 1e-6, _MOST_NATS)
    rough = Statistic(under_h0, under_h1, ends, ends)
    if rows.y.shape[1] == 1:
        return rough
    return _recalibrated(rough, laws(rough, encoder, rows, alternative), len(rows))


def _recalibrated(rough: Statistic, single: Floats, count: int) -> Statistic:
    """Replace each value by its own likelihood ratio, which mends a fitted belief's tails."""
    bands = np.arange(single.shape[1]) // _BAND
    mass = np.stack([np.bincount(bands, law) for law in single])
    rarer = single.min(axis=0)
    trusted = (mass.min(axis=0) * count > _LEAST_IN_A_BAND) & (np.bincount(bands, rarer) > 0)
    if trusted.sum() < 2:
        return rough
    values = (np.arange(single.shape[1]) - _REACH) * rough.step
    knots = np.bincount(bands, rarer * values)[trusted] / np.bincount(bands, rarer)[trusted]
    shifts = np.log(mass[1, trusted] / mass[0, trusted]) - knots
    ends = np.concatenate([rough.knots[:1], knots, rough.knots[1:]])
    return replace(rough, knots=ends, heights=ends + np.interp(ends, knots, shifts))


def laws(
    statistic: Statistic, encoder: EncodingRule, rows: Rows, alternative: Rows | None
) -> Floats:
    """The pmf of one vector's statistic under H0 and under H1, from its lowest value up."""
    size = 2 * _REACH + 1

    def masses(rows: Rows) -> Floats:
        """With each row's own symbol, and with that of any row."""
        assert rows.y is not None
        own, counts = np.zeros(size), np.zeros((encoder.levels, size))
        shares, offsets = np.zeros(encoder.levels), size * np.arange(encoder.levels)[:, None]
        for part in chunks(rows.x, encoder):
            places = statistic.steps(rows.y[part]).T + _REACH
            pmf = np.ascontiguousarray(encoder.probabilities(rows.x[part]).T)
            own += np.bincount(places.ravel(), pmf.ravel(), size)
            counts += np.bincount((places + offsets).ravel(), None, counts.size).reshape(-1, size)
            shares += pmf.sum(axis=1)
        return np.stack([own, shares @ counts])

    both = masses(rows)
    if alternative is not None:
        both[1] = masses(alternative)[0]
    return np.asarray(both / both.sum(axis=1, keepdims=True))


def errors(single: Floats, vectors: int) -> Errors:
    """From the distributions of one vector, the errors of a test on so many independent ones."""
    size = 2 * _REACH * vectors + 1
    length = fft.next_fast_len(size, real=True)
    summed = np.maximum(fft.irfft(fft.rfft(single, length) ** vectors, length)[:, :size], 0)
    above = np.append(summed[0, :0:-1].cumsum()[::-1], 0)
    thresholds = np.arange(size) - _REACH * vectors
    return Errors(thresholds, np.minimum(above, 1), np.minimum(summed[1].cumsum(), 1))
