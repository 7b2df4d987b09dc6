"""The pmf of a symbol in each context, learnt from a sample of traffic.

Each context's counts are shrunk towards the pmf of the context that lacks its farthest part, and so
on down to the symbols' own shares. So no probability is zero, and rare contexts say little.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints, Tape
from agents.calibration.traffic import GroupTraffic, received
from agents.memory.contexts import CONTEXTS, SHAPE, bits_of, codes_of
from agents.packet import MISSING

FOLDS = 6
_SYMBOLS = 1 << 20
_LOSSES = {0.0: 1.0, 0.25: 0.2, 0.6: 0.2, 0.9: 0.2}
"""Copies with these losses, at these weights, teach the contexts that have symbols missing."""
_STRENGTHS = (16.0, 1e3, 1e6)
_WHOLE, _HEDGED = (0.0, 0.0, 0.0, 0.0, 1.0), (1 / 16, 0.0, 0.0, 15 / 32, 15 / 32)
"""The weight of each length of context. A recording's next months differ from its last, so it is
hedged with shorter ones. Then a long run of one symbol still counts for something."""


@dataclass(frozen=True, eq=False)
class Learnt:
    """What a centre believes of one group. Pmfs are [hypothesis, context, symbol]."""

    bits: Ints
    """The bit that each symbol counts as in a context."""
    shares: Floats
    """Each symbol's, whatever its context: [hypothesis, symbol]."""
    pmf: Floats
    joint: Floats
    """The share of turns that have each context and symbol."""
    folds: Floats
    """The pmfs as learnt without each successive part of the sample."""


def learn(traffic: GroupTraffic, contexts: bool = True) -> Learnt:
    """From the first part of a recording, or from a simulated sample.

    Without `contexts`, every context has the symbols' own shares.
    """
    return _learn(replace(traffic, sensors=1), contexts)  # Their number changes no sample.


@lru_cache(maxsize=64)
def _learn(traffic: GroupTraffic, contexts: bool) -> Learnt:
    tapes = [traffic.learnt(hypothesis, _SYMBOLS, 1, "learning") for hypothesis in (0, 1)]
    shares = np.array([_tally(tape, traffic.levels) for tape in tapes]) + 0.5
    shares /= shares.sum(axis=1, keepdims=True)
    bits = bits_of(shares)
    counts = np.stack([_counts(tape, bits) for tape in tapes], axis=1)
    others = counts.sum(axis=0) - counts
    weights = (1.0,) if not contexts else _HEDGED if traffic.recorded else _WHOLE

    def held_out_score(strength: float) -> float:
        logs = (counts * np.log(_smoothed(others, strength, weights))).sum(axis=(0, 2, 3))
        return float((logs / (counts.sum(axis=(0, 2, 3)) + 1)).sum())

    strength = max(_STRENGTHS, key=held_out_score)
    present = np.array([np.mean(tape != MISSING) for tape in tapes])[:, None, None]
    joint = counts.sum(axis=0) / counts.sum(axis=(0, 2, 3))[:, None, None] * present
    return Learnt(
        bits,
        shares,
        _smoothed(counts.sum(axis=0), strength, weights),
        joint,
        _smoothed(others, strength, weights),
    )


def fold_edges(tape: Tape) -> Ints:
    """The turns that cut a tape into parts with equally many symbols."""
    counts = (tape != MISSING).sum(axis=1).cumsum()
    return np.append(
        0, np.searchsorted(counts, np.arange(1, FOLDS + 1) / FOLDS * counts[-1], "right")
    )


def _counts(tape: Tape, bits: Ints) -> Floats:
    """[fold, context, symbol]"""
    edges, size = fold_edges(tape), CONTEXTS * len(bits)
    counts = np.zeros((FOLDS, size))
    for loss, weight in _LOSSES.items():
        codes = codes_of(received(tape, None, loss, "learning"), bits, len(tape))
        for fold in range(FOLDS):
            counts[fold] += weight * _tally(codes[edges[fold] : edges[fold + 1]], size)
    return counts.reshape(FOLDS, CONTEXTS, -1)


def _tally(codes: NDArray[np.integer], size: int) -> Ints:
    """How often each code occurs, apart from MISSING."""
    return np.bincount(np.add(codes.ravel(), 1, dtype=np.int64), minlength=size + 1)[1:]


def _smoothed(counts: Floats, strength: float, weights: tuple[float, ...]) -> Floats:
    """Pmfs from counts [..., context, symbol]: a mixture of those that keep 0, 1, ... parts."""
    parts = counts.reshape(*counts.shape[:-2], *SHAPE, -1)
    pmf, mixture = np.array(0.5), np.zeros(parts.shape)
    for kept, weight in enumerate(weights):
        coarse = parts.sum(axis=tuple(range(kept - len(SHAPE) - 1, -1)), keepdims=True)
        coarse = coarse + (strength * pmf if kept else pmf)
        pmf = coarse / coarse.sum(axis=-1, keepdims=True)
        mixture += weight * pmf
    return mixture.reshape(counts.shape)
