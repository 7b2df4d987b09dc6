"""How any quantizer treats readings of a given law, found on an even spread of them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from agents.arrays import Floats, Ints
from agents.laws import Law
from agents.thresholds import Encoder, interval_chances

_POINTS = 1 << 17
_AT_ONCE = 1 << 13
_LEAST_LISTED = 1e-3


class Design(Encoder, Protocol):
    @property
    def intervals(self) -> tuple[Floats, Ints] | None:
        """Its thresholds and each interval's symbol, if it is scalar and deterministic."""


class Survey(NamedTuple):
    """Entries whose weights sum to 1: a reading, a symbol, and the chance of the two together."""

    readings: Floats
    """[entry, dimension]"""
    symbols: Ints
    weights: Floats


def survey(encoder: Encoder, law: Law) -> Survey:
    """On 131,072 quantiles of the law; for vectors, on as many points of a Sobol sequence."""
    if encoder.dim == 1:
        uniforms = (np.arange(_POINTS)[:, None] + 0.5) / _POINTS
    else:
        from scipy.stats import qmc  # noqa: PLC0415

        uniforms = qmc.Sobol(encoder.dim, seed=0).random(_POINTS) + 2.0**-31
    readings, parts, rng = law.reading(uniforms), [], np.random.default_rng(0)
    for start in range(0, _POINTS, _AT_ONCE):
        chances = encoder.probabilities(readings[start : start + _AT_ONCE])
        # Unlikely pairs are sampled, not listed, which keeps the survey small and unbiased.
        points, symbols = np.nonzero(chances > _LEAST_LISTED * rng.random(chances.shape))
        parts.append((start + points, symbols, np.maximum(chances[points, symbols], _LEAST_LISTED)))
    points, symbols, weights = map(np.concatenate, zip(*parts, strict=True))
    return Survey(readings[points], symbols, weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Designed:
    """A designed quantizer as a sensor needs it."""

    design: Design

    @property
    def dim(self) -> int:
        return self.design.dim

    @property
    def levels(self) -> int:
        return self.design.levels

    def encode(self, readings: Floats, rng: np.random.Generator | None = None) -> Ints:
        return self.design.encode(readings, rng)

    def probabilities(self, readings: Floats) -> Floats:
        return self.design.probabilities(readings)

    def chances(self, law: Law) -> Floats:
        if intervals := self.design.intervals:
            chances = interval_chances(intervals[0], law)
            return np.asarray(np.bincount(intervals[1], chances, self.levels), float)
        found = survey(self, law)
        # A symbol that the survey missed is rare, not impossible, and must not decide at once.
        counts = np.bincount(found.symbols, found.weights, self.levels) + 0.1 / _POINTS
        return np.asarray(counts / counts.sum())
