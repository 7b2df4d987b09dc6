"""Utility and leakage of an encoder on rows of data, with their standard errors.

Estimates use the encoder's probabilities, not drawn symbols, so dither adds no noise to them.
Standard errors come from runs of neighbouring rows, and so allow for readings that drift or
persist.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from agents.arrays import Floats
from agents.quantization import joint as laws
from agents.quantization.criteria import ROUNDING, TINY
from agents.quantization.encoders import EncodingRule, Intervals, Linear
from agents.quantization.joint import Goal
from agents.quantization.predictors import Predictor, predictor
from agents.quantization.rows import Rows

_RUNS = 40
_MOST_CHANCES = 1 << 22


class Measured(NamedTuple):
    """An estimate with its standard error."""

    value: float
    error: float


def mean(terms: Floats) -> Measured:
    """The mean of terms in time order. Its error is from runs of them, which may be dependent."""
    runs = [run.mean() for run in np.array_split(terms, min(_RUNS, len(terms)))]
    return Measured(float(terms.mean()), float(np.std(runs, ddof=1) / np.sqrt(len(runs))))


def codewords(encoder: EncodingRule, x: Floats, target: Floats) -> Floats:
    """The mean of the target for each symbol; for one that never occurs, the overall mean."""
    if isinstance(encoder, Linear) and not encoder.random:
        from agents.quantization.kmeans import cell_sums  # noqa: PLC0415

        sums = cell_sums(np.require(target, float, ["C", "W"]), encoder.choose(x), encoder.levels)
    else:
        weighed = np.column_stack([target, np.ones(len(x))])
        sums = np.sum([encoder.probabilities(x[s]).T @ weighed[s] for s in chunks(x, encoder)], 0)
    overall = sums[:, :-1].sum(axis=0) / len(x)
    return np.asarray((sums[:, :-1] + 1e-9 * overall) / (sums[:, -1:] + 1e-9))


def chunks(x: Floats, encoder: EncodingRule) -> list[slice]:
    """Runs of rows whose probabilities fit in the processor's cache."""
    size = max((1 << 17) // encoder.levels, 1)
    return [slice(start, start + size) for start in range(0, len(x), size)]


def distortion(encoder: EncodingRule, words: Floats, x: Floats, target: Floats) -> Measured:
    """The mean squared error of one reading."""
    if isinstance(encoder, Intervals | Linear) and not encoder.random:
        misses = target - words.take(encoder.choose(x), axis=0)
        return mean(np.einsum("ij,ij->i", misses, misses) / target.shape[1])
    centre = target.mean(axis=0)
    target, words = target - centre, words - centre
    moments = np.column_stack([words, (words**2).sum(axis=1)])
    expected = np.vstack([encoder.probabilities(x[s]) @ moments for s in chunks(x, encoder)])
    errors = np.einsum("ij,ij->i", target, target - 2 * expected[:, :-1]) + expected[:, -1]
    return mean(errors / target.shape[1])


def entropy(encoder: Intervals | Linear, x: Floats) -> Measured:
    """H(J) for one reading, which bounds every leakage through the symbols."""
    symbols = encoder.choose(x)
    shares = np.bincount(symbols) / len(x)
    bias = (np.count_nonzero(shares) - 1) / (2 * len(x) * np.log(2))  # Miller and Madow's
    return mean((bias - np.log2(np.maximum(shares, TINY)))[symbols] / x.shape[1])


def information(pmf: Floats, beliefs: Floats, dim: int = 1) -> Measured:
    """What a symbol tells, for one reading, of whatever gives each row these `beliefs` in it."""
    return _divergence(pmf, np.maximum(beliefs, TINY) / _shares(pmf), dim)


def _shares(pmf: Floats) -> Floats:
    return np.asarray(np.maximum(pmf.mean(axis=0), TINY))


def _divergence(pmf: Floats, ratios: Floats, dim: int) -> Measured:
    terms = np.einsum("ij,ij->i", pmf, np.log2(ratios)) / dim
    return mean(terms) if terms.mean() > ROUNDING else Measured(0.0, 0.0)


class LeakageAudit:
    """Information figures of encoders on one set of rows, in bits for one reading."""

    def __init__(self, rows: Rows, levels: int, ordered: bool) -> None:
        self._all, self._levels = rows, levels
        most = _MOST_CHANCES // levels if ordered else min(_MOST_CHANCES // levels, 1 << 16)
        self.rows = rows.thinned(max(most, 1 << 15), ordered)

    @cached_property
    def _from_y(self) -> Predictor:
        assert self.rows.y is not None
        return predictor(self.rows.y, self._levels)

    @cached_property
    def _from_z(self) -> Predictor:
        assert self.rows.z is not None
        return predictor(self.rows.z[: len(self.rows) // 2], self._levels)

    def leakage(self, encoder: EncodingRule, goal: Goal) -> Measured:
        """I(Y;J) for `recover-x`, and otherwise I(X;J|Z). Fitting errs towards too much."""
        if goal == "recover-x" and self.rows.y is not None:
            return self.dependence(encoder)[0]
        if isinstance(encoder, Intervals | Linear) and not encoder.random and self.rows.z is None:
            return entropy(encoder, self._all.x)
        pmf, dim = encoder.probabilities(self.rows.x), self.rows.x.shape[1]
        if self.rows.z is None:
            return information(pmf, pmf, dim)
        half = len(pmf) // 2
        believed = self._from_z.fit(pmf[:half])(self.rows.z[half:])
        return _divergence(pmf[half:], np.maximum(pmf[half:], TINY) / believed, dim)

    def dependence(self, encoder: EncodingRule) -> tuple[Measured, Measured]:
        """I(Y;J), and the Bhattacharyya coefficient of one vector against independence."""
        pmf = encoder.probabilities(self.rows.x)
        shares = _shares(pmf)
        ratios = np.maximum(self._from_y.fitted(pmf), TINY) / shares
        roots = np.sqrt(ratios)
        # Half of this term corrects the fitted ratio to first order, and gives its true spread.
        overlap = (roots @ shares + np.einsum("ij,ij->i", pmf, 1 / roots)) / 2
        return _divergence(pmf, ratios, self.rows.x.shape[1]), mean(overlap)


def overlap(encoder: EncodingRule, first: Rows, second: Rows) -> Measured:
    """The Bhattacharyya coefficient between two samples of (symbol, scalar y)."""
    assert first.y is not None
    assert second.y is not None
    cuts = laws.cuts(np.append(first.y, second.y), int(np.clip(np.sqrt(len(first)) / 8, 4, 32)))
    labels = [np.searchsorted(cuts, y[:, 0], side="right") for y in (first.y, second.y)]
    pmf = [encoder.probabilities(rows.x) for rows in (first, second)]
    tables = [
        np.column_stack([np.bincount(label, column, len(cuts) + 1) for column in each.T])
        / len(each)
        for label, each in zip(labels, pmf, strict=True)
    ]
    roots = np.sqrt(np.maximum(tables[1], TINY) / np.maximum(tables[0], TINY))
    halves = [
        mean((each * ratio[label]).sum(axis=1) / 2)
        for each, ratio, label in zip(pmf, (roots, 1 / roots), labels, strict=True)
    ]
    return Measured(halves[0].value + halves[1].value, float(np.hypot(halves[0][1], halves[1][1])))


def least_leakage(x: Floats, z: Floats) -> float:
    """I(X;Z) for one reading: the larger of a histogram's estimate and the Gaussian one."""
    ranks = np.column_stack([normal_scores(column) for column in np.hstack([x, z]).T])
    moments, dim = np.corrcoef(ranks.T) + 1e-9 * np.eye(ranks.shape[1]), x.shape[1]
    parts = (moments[:dim, :dim], moments[dim:, dim:], moments)
    gaussian = np.array([1, 1, -1]) @ [np.linalg.slogdet(part)[1] for part in parts]
    width = int(np.clip(np.sqrt(x.size) / 6, 4, 96))
    paired = np.broadcast_to(z, x.shape).ravel()
    joint = laws.counted(laws.classes(x.ravel(), width), laws.classes(paired, width))
    bias = max(np.count_nonzero(joint) - sum(joint.shape) + 1, 0) / (2 * x.size * np.log(2))
    binned = (laws.information(joint) - bias) * z.shape[1] / dim
    return float(max(gaussian / (2 * dim * np.log(2)), binned, 0))


def normal_scores(values: Floats) -> Floats:
    """Each value replaced by the normal quantile of its rank."""
    _, inverse, repeats = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(ndtri((repeats.cumsum() - repeats / 2) / len(values))[inverse])
