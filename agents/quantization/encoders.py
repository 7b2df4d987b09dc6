"""The four rules that turn a reading into a symbol. Readings are rows of a 2-D array.

A reading that equals a threshold belongs to the interval above it. Heavy libraries load only in
the rules that need them, so that a gateway starts quickly.
"""

from dataclasses import dataclass

import numpy as np

from agents.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Intervals:
    """A symbol for each interval of the line. Several intervals may share one."""

    thresholds: Floats
    symbols: Ints
    levels: int
    random = False

    def choose(self, readings: Floats) -> Ints:
        """The symbol of each row."""
        return self.symbols[np.searchsorted(self.thresholds, readings[:, 0], side="right")]

    def probabilities(self, readings: Floats) -> Floats:
        """The pmf of the symbol, for each row."""
        return one_hot(self.choose(readings), self.levels)


@dataclass(frozen=True, eq=False)
class Dither:
    """Intervals applied to the reading plus secret Gaussian noise of deviation `sigma`."""

    thresholds: Floats
    symbols: Ints
    sigma: float
    levels: int
    random = True

    def probabilities(self, readings: Floats) -> Floats:
        """The pmf of the symbol, for each row."""
        from scipy.special import ndtr  # noqa: PLC0415

        below = ndtr((self.thresholds[:, None] - readings[:, 0]) / self.sigma)
        chances = np.maximum(np.diff(below, axis=0, prepend=0, append=1), 0)
        return np.asarray(chances.T @ one_hot(self.symbols, self.levels))


@dataclass(frozen=True, eq=False)
class RandomTable:
    """The symbol's pmf in each interval: a softmax with free scores."""

    thresholds: Floats
    chances: Floats
    random = True

    @property
    def levels(self) -> int:
        """How many symbols it has."""
        return int(self.chances.shape[1])

    def probabilities(self, readings: Floats) -> Floats:
        """The pmf of the symbol, for each row."""
        return self.chances.take(np.searchsorted(self.thresholds, readings[:, 0], "right"), axis=0)


@dataclass(frozen=True, eq=False)
class Features:
    """A vector's coordinates and, if there are knots, a broken line of each; then standardised."""

    centre: Floats
    scale: Floats
    knots: Floats
    heights: Floats

    def raw(self, readings: Floats) -> Floats:
        """The features of each row, before they are centred and scaled."""
        if not len(self.knots):
            return readings
        return np.column_stack([readings, *map(np.interp, readings.T, self.knots, self.heights)])

    def __call__(self, readings: Floats) -> Floats:
        """The features of each row, centred and scaled."""
        return (self.raw(readings) - self.centre) / self.scale


@dataclass(frozen=True, eq=False)
class Linear:
    """Scores linear in the features. The best one wins or, if `random`, their softmax is drawn.

    A row of `scores` holds a symbol's weights and then its bias. Nearest-codeword and
    entropy-constrained quantizers are both of this form.
    """

    features: Features
    scores: Floats
    random: bool

    @property
    def levels(self) -> int:
        """How many symbols it has."""
        return len(self.scores)

    def choose(self, readings: Floats) -> Ints:
        """The symbol of each row."""
        from agents.quantization.kmeans import best_scores  # noqa: PLC0415

        features = self.features
        return best_scores(features.raw(readings), self.scores, features.centre, features.scale)

    def probabilities(self, readings: Floats) -> Floats:
        """The pmf of the symbol, for each row."""
        if not self.random:
            return one_hot(self.choose(readings), self.levels)
        return softmax((self.scores[:, :-1] @ self.features(readings).T + self.scores[:, -1:]).T)


EncodingRule = Intervals | Dither | RandomTable | Linear


def one_hot(symbols: Ints, levels: int) -> Floats:
    """The pmf that is certain of each symbol."""
    chances = np.zeros((len(symbols), levels))
    chances[np.arange(len(symbols)), symbols] = 1
    return chances


def softmax(scores: Floats) -> Floats:
    """Each row's probabilities. The floor keeps them clear of slow subnormal numbers.

    Short rows are several times quicker in column-major order.
    """
    chances = scores - scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(chances, -60, out=chances), out=chances)
    chances /= chances.sum(axis=1, keepdims=True)
    return np.asarray(chances)


def draw(chances: Floats, uniforms: Floats) -> Ints:
    """One symbol for each row, from a uniform in [0, 1).

    >>> draw(np.array([[0.25, 0, 0.75]] * 3), np.array([0, 0.25, 0.999])).tolist()
    [0, 2, 2]
    """
    below = np.cumsum(chances, axis=1)
    return np.asarray((below[:, :-1] <= uniforms[:, None] * below[:, -1:]).sum(axis=1), np.int64)


def from_labels(edges: Floats, labels: Ints, levels: int) -> Intervals:
    """Intervals from a label for each bin, numbered from the left."""
    changes = np.flatnonzero(np.diff(labels))
    kept = labels[np.append(changes, len(labels) - 1)]
    _, first, inverse = np.unique(kept, return_index=True, return_inverse=True)
    return Intervals(edges[changes], np.argsort(np.argsort(first))[inverse], levels)
