"""A home's profile: how its readings are distributed, and the scores that follow from that.

A reading x falls in the bin of log2(1 + |x| / offset). The offset keeps a meter's resolution from
showing as peaks. Each score is a log-likelihood ratio between smoothed histograms, rescaled so that
its mean over a window lies between 0 and 1 and can be sent as a share of ones.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled, rule
from agents.arrays import Floats, Ints, unsigned

HOURS, BINS, STEP_BINS = 24, 64, 32
HALVED, DOUBLED, RANGE, TIMING, LEVEL, STEPS, ORDER, PEAK = range(8)
"""The scores. Five depend on a reading and its hour, two on successive ones, and one on a day's."""
REACH = 2.0
"""The level is measured over this many doublings either way."""
SEPARATION = 0.5
"""How far a halving or a doubling raises its own score, and a shuffle lowers that of order."""
NO_ORDER = 0.25
TOP_OVER_OFFSET = 16, 512
"""The bounds of a home's highest readings, in offsets."""

_BINS_A_DOUBLING, _STEP_GAIN = 6, 3
_SIZES = 2 ** (np.arange(BINS) / _BINS_A_DOUBLING) - 1
_DROPPED_BITS = 47
_ONE = int(np.float64(1).view(np.int64)) >> _DROPPED_BITS
_FLOATS = ((2 * (_ONE + np.arange(11 * 32)) + 1) << (_DROPPED_BITS - 1)).view(np.float64)
_BIN_OF_FLOAT = np.rint(np.log2(_FLOATS) * _BINS_A_DOUBLING).clip(max=BINS - 1).astype(np.uint8)
_MOST_LLR = 4.0
_ANY_HOUR, _AWAY, _BASE_LOAD, _UNSEEN = 0.15, 0.15, 0.3, 0.03
"""At any hour, a reading may be like any other, or be base load: the lowest 30%."""
_SPANS = {RANGE: 1.6, TIMING: 0.7, STEPS: 0.4}
"""The nats that a score's shares cover. A stranger's readings lose about half of that."""


class Scores(NamedTuple):
    """What a meter looks up for each reading."""

    offset: float
    by_hour: Floats
    """[hour, bin, score]"""
    by_step: Floats
    """[bin of the lower of two successive readings, bin of their difference, score - STEPS]"""
    by_peak: Floats
    """[bin of the past day's highest reading]"""
    persistence: float
    """From 1 if successive readings are alike, to -1 if they alternate."""


class Profile(NamedTuple):
    """Square roots of counts, in bytes, which is how they are stored."""

    offset: float
    hours: NDArray[np.uint8]
    steps: NDArray[np.uint8]

    @classmethod
    def of(cls, offset: float, counts: Floats) -> Self:
        """From one row of `histograms`."""
        parts = np.split(np.sqrt(counts), [HOURS * BINS])
        hours, steps = (np.rint(255 * p / max(p.max(), 1)).astype(np.uint8) for p in parts)
        return cls(offset, hours.reshape(HOURS, BINS), steps.reshape(STEP_BINS, STEP_BINS))

    @classmethod
    def from_bytes(cls, offset: float, cells: bytes) -> Self:
        """The inverse of `to_bytes`."""
        hours, steps = np.split(np.frombuffer(cells, np.uint8), [HOURS * BINS])
        return cls(offset, hours.reshape(HOURS, BINS), steps.reshape(STEP_BINS, STEP_BINS))

    def to_bytes(self) -> bytes:
        """Both histograms."""
        return self.hours.tobytes() + self.steps.tobytes()

    def scores(self, slots_a_day: int) -> Scores:
        """Its tables."""
        hours, steps = (_pmf(np.square(each, dtype=float)) for each in (self.hours, self.steps))
        marginal = hours.sum(axis=0)
        pairs = np.bincount(_pair_cells(), np.outer(marginal, marginal).ravel(), STEP_BINS**2)
        shuffled = np.asarray(pairs, float).reshape(steps.shape)
        own, random = (each.sum(axis=0) @ np.arange(STEP_BINS) for each in (steps, shuffled))
        tables = _by_hour(hours), _by_step(steps, shuffled), _by_peak(marginal, slots_a_day)
        return Scores(self.offset, *tables, min(max(random - own, -1.0), 1.0))


CELLS = HOURS * BINS + STEP_BINS**2


def offset_of(readings: Floats) -> float:
    """Four times the meter's resolution, within bounds set by the home's highest readings."""
    sizes = np.sort(np.abs(readings[np.isfinite(readings)]))
    top = sizes[int(0.999 * len(sizes))] if len(sizes) else 0.0
    gaps = np.diff(sizes)
    if not top or not len(gaps := gaps[gaps > top * 1e-9]):
        return float(top) or 1.0
    return float(
        np.clip(
            4 * np.partition(gaps, len(gaps) // 10)[len(gaps) // 10],
            top / TOP_OVER_OFFSET[1],
            top / TOP_OVER_OFFSET[0],
        )
    )


@rule
def bin_of(reading: float, offset: float) -> int:
    """The bin of a reading. Its float's leading bits are far quicker than a logarithm."""
    leading = int(np.float64(1 + abs(reading) / offset).view(np.int64)) >> _DROPPED_BITS
    return int(_BIN_OF_FLOAT[unsigned(min(leading - _ONE, len(_BIN_OF_FLOAT) - 1))])


@rule
def step_bins(bin_now: int, bin_before: int, step: float, offset: float) -> tuple[int, int]:
    """Where two successive readings fall in the table of steps."""
    return min(bin_now, bin_before) // 2, bin_of(step * _STEP_GAIN, offset) // 2


@compiled
def histograms(readings: Floats, offset: float, day: int, length: int, parts: Ints) -> Floats:
    """[part, cell], where `parts` numbers the windows of `length` slots from a midnight."""
    counts = np.zeros((parts.max() + 1, CELLS))
    rows, before = np.arange(day) * HOURS // day * BINS, -1
    for first in range(0, len(readings), day):
        own = counts[parts[first // length]]
        for index in range(first, min(first + day, len(readings))):
            if np.isnan(readings[index]):
                before = -1
                continue
            now = bin_of(readings[index], offset)
            own[rows[index - first] + now] += 1
            if before >= 0:
                lower, step = step_bins(now, before, readings[index] - readings[index - 1], offset)
                own[HOURS * BINS + lower * STEP_BINS + step] += 1
            before = now
    return counts


def marginals(counts: Floats) -> tuple[Floats, Floats]:
    """The blurred pmf [part, bin] of each part's readings whatever their hour, and their number."""
    by_bin = counts[:, : HOURS * BINS].reshape(-1, HOURS, BINS).sum(axis=1) @ _blur(BINS, 1.5)
    sizes = by_bin.sum(axis=1)
    return by_bin / np.maximum(sizes, 1)[:, None], sizes


def _by_hour(joint: Floats) -> Floats:
    marginal = joint.sum(axis=0)
    base = np.diff(np.minimum(marginal.cumsum(), _BASE_LOAD), prepend=0) / _BASE_LOAD
    near = _blur(HOURS, 1, circular=True) @ joint
    near /= near.sum(axis=1, keepdims=True) + 1e-12
    expected = (1 - _ANY_HOUR - _AWAY) * near + _ANY_HOUR * marginal + _AWAY * base
    moves, sharp, wide = _scalings()
    blurred = marginal @ wide
    sound, halved, doubled = np.log(expected @ sharp + (_UNSEEN * blurred + 1e-5)[:, None])
    any_hour = np.log(marginal @ sharp[0] + _UNSEEN * blurred[0] + 1e-5)
    table = np.empty((STEPS, HOURS, BINS))
    table[HALVED], table[DOUBLED] = halved - sound, doubled - sound
    table[RANGE], table[TIMING] = any_hour - np.log(blurred[0] + 1e-5), sound - any_hour
    table.clip(-_MOST_LLR, _MOST_LLR, out=table)
    table[LEVEL] = np.arange(BINS)
    means = (joint @ moves).reshape(3, -1) @ table.reshape(STEPS, -1).T
    usual, low, high = means
    spans, shares = np.empty(STEPS), np.array([0.25, 0.25, 0.75, 0.75, 0.5])
    spans[HALVED] = max(low[HALVED] - usual[HALVED], 0.5) / SEPARATION
    spans[DOUBLED] = max(high[DOUBLED] - usual[DOUBLED], 0.5) / SEPARATION
    spans[RANGE], spans[TIMING] = _SPANS[RANGE], _SPANS[TIMING]
    spans[LEVEL] = max(high[LEVEL] - low[LEVEL], 1) * REACH
    table /= spans[:, None, None]
    table += (shares - usual / spans)[:, None, None]
    return table.transpose(1, 2, 0).copy()


def _by_step(joint: Floats, shuffled: Floats) -> Floats:
    """The home's own steps, against steps of roughly those sizes, and against shuffled ones."""
    blur = _blur(STEP_BINS, 1)
    near, random = blur.T @ joint @ blur, blur.T @ shuffled @ blur
    order = np.log((0.9 * near + 0.1 * random + 1e-5) / (random + 1e-5)).clip(max=2)
    near /= near.sum(axis=1, keepdims=True) + 1e-4
    rough = near @ _blur(STEP_BINS, 3.6)
    steps = np.log((0.95 * near + 0.05 * rough + 1e-4) / (rough + 1e-4))
    steps = (steps - np.vdot(joint, steps)) / _SPANS[STEPS] + 0.75
    return np.dstack([steps, order * SEPARATION / max(np.vdot(joint - shuffled, order), 0.2)])


def _by_peak(marginal: Floats, slots_a_day: int) -> Floats:
    doublings = np.log2(_SIZES + 0.1)
    usual = doublings[np.searchsorted(marginal.cumsum()[:-1], 1 - 1 / slots_a_day)]
    return np.asarray((doublings - usual) / (2 * REACH) + 0.5).clip(0, 1)


@cache
def _pair_cells() -> Ints:
    """The cell in the table of steps for each pair of bins."""
    sizes = list(enumerate(_SIZES.tolist()))
    cells = [step_bins(a, b, x - y, 1.0) for a, x in sizes for b, y in sizes]
    return np.array([lower * STEP_BINS + step for lower, step in cells])


def _pmf(counts: Floats) -> Floats:
    return counts / max(float(counts.sum()), 1)


@cache
def _blur(size: int, width: float, circular: bool = False) -> Floats:
    """The Gaussian kernel [from, to]."""
    apart = np.abs(np.arange(size)[:, None] - np.arange(size))
    kernel = np.exp(-0.5 * ((np.minimum(apart, size - apart) if circular else apart) / width) ** 2)
    kernel[kernel < 1e-12] = 0  # Subnormal products are slow.
    return np.asarray(kernel / kernel.sum(axis=1, keepdims=True))


@cache
def _scalings() -> tuple[Floats, Floats, Floats]:
    """[sound, halved or doubled, from, to]: where bins move; then blurred a little, and a lot."""
    sizes = np.array([[1], [0.5], [2]]) * _SIZES
    places = np.minimum(np.log2(1 + sizes) * _BINS_A_DOUBLING, BINS - 1)
    moves = np.maximum(1 - np.abs(places[..., None] - np.arange(BINS)), 0)
    return moves, moves @ _blur(BINS, 1.3) * (1 - _UNSEEN), moves @ _blur(BINS, 9)
