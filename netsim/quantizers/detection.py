"""The Neyman-Pearson test that a fusion centre runs on a quantizer's symbols and its own Y."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.arrays import Floats
from agents.quantization import neyman_pearson as testing
from agents.quantization.rows import Rows
from agents.quantization.threads import one_thread
from netsim.errors import InputError
from netsim.quantizers.learning import checked
from netsim.quantizers.models import gaussian_rows
from netsim.quantizers.quantizer import Quantizer, numbers
from netsim.quantizers.request import MOST_AUDITED, check_correlations, check_whole

_MOST_VECTORS, _LEAST_ALPHA = 1000, 1e-9
_BATCHES, _STUDENT = 8, 2.365
_CURVE = np.unique(np.concatenate([np.geomspace(1e-4, 0.02, 40), np.linspace(0.02, 0.99, 98)]))


@dataclass(frozen=True, eq=False, repr=False)
class NeymanPearson:
    """H0 is that X and Y go together as in the rows or the model; an alarm is a decision for H1.

    `threshold` is in natural-log units. `alpha` and `beta` are the probabilities of a false alarm
    and of a miss, measured on rows that set neither the statistic nor the threshold. Each row of
    `roc` holds another such pair.
    """

    quantizer: Quantizer
    vectors: int
    threshold: float
    alpha: float
    beta: float
    intervals: dict[str, tuple[float, float]]
    roc: Floats
    _statistic: testing.Statistic = field(kw_only=True)
    _y_width: int = field(kw_only=True)

    def statistics(self, symbols: ArrayLike, y: ArrayLike) -> Floats:
        """The log-likelihood ratio of H1 to H0 for each run of `vectors` symbols and their y."""
        sent, side = self.quantizer.symbols(symbols).ravel(), numbers(y, "y")
        if side.size != len(sent) * self._y_width or len(sent) % self.vectors:
            raise InputError(
                f"a test takes {self.vectors} symbols and {self._y_width} of y for each; "
                f"there are {len(sent):,} symbols and {side.size:,} of y"
            )
        side, steps = side.reshape(len(sent), self._y_width), np.zeros(len(sent), np.int64)
        for part in (slice(start, start + 4096) for start in range(0, len(sent), 4096)):
            table = self._statistic.steps(side[part])
            steps[part] = table[np.arange(len(table)), sent[part]]
        return np.asarray(steps.reshape(-1, self.vectors).sum(axis=1) * self._statistic.step)

    def alarms(self, symbols: ArrayLike, y: ArrayLike) -> NDArray[np.bool]:
        """Whether each test on these symbols and side values decides for H1."""
        return self.statistics(symbols, y) > self.threshold

    def to_dict(self) -> dict[str, Any]:
        """What `netsim quantizer test --json` prints."""
        names = ("vectors", "threshold", "alpha", "beta", "intervals")
        return {name: getattr(self, name) for name in names} | {"roc": self.roc.tolist()}

    def __repr__(self) -> str:
        lines = [
            f"Neyman-Pearson test on {self.vectors} symbols: H1 above {self.threshold:.4g}",
            *(
                f"  {name:7}{getattr(self, name):.4g} ({low:.4g} to {high:.4g})"
                for name, (low, high) in self.intervals.items()
            ),
            "Both are from held-out rows, with 95% intervals, for independent vectors.",
        ]
        return "\n".join(lines)


@one_thread()
def neyman_pearson(
    quantizer: Quantizer,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    rho_y: float | None = None,
    alternative: tuple[ArrayLike, ArrayLike] | None = None,
    vectors: int = 1,
    alpha: float = 0.01,
    seed: int = 0,
) -> NeymanPearson:
    """The test on `vectors` symbols with false alarms `alpha`, from rows or from unit Gaussians.

    H1 is independence, unless `alternative` holds x and y under it.
    """
    check_whole("vectors", vectors, 1, _MOST_VECTORS)
    check_whole("for a test, levels", quantizer.levels, 2, MOST_AUDITED)
    if not _LEAST_ALPHA <= alpha < 1:
        raise InputError(f"alpha must be from {_LEAST_ALPHA:g} to below 1, not {alpha:g}")
    parts = _parts(quantizer, x, y, rho_y, seed)
    others: list[Any] = [None] * 3 if alternative is None else _parts(quantizer, *alternative)
    encoder, most = quantizer.encoder, max((1 << 21) // quantizer.levels, 1 << 15)
    statistic = testing.learn(encoder, parts[0].thinned(most, rho_y is None), others[0])
    setting = testing.errors(testing.laws(statistic, encoder, parts[1], others[1]), vectors)
    place = int(np.argmax(setting.alpha <= alpha))
    batches = [
        testing.laws(statistic, encoder, _batch(parts[2], index), other and _batch(other, index))
        for index, other in enumerate([others[2]] * _BATCHES)
    ]
    measured = testing.errors(np.mean(batches, axis=0), vectors)
    rates = np.array([measured.alpha[place], measured.beta[place]])
    curve = np.unique(np.searchsorted(-measured.alpha, -_CURVE))[::-1]
    return NeymanPearson(
        quantizer,
        vectors,
        float((measured.thresholds[place] + 0.5) * statistic.step),
        float(rates[0]),
        float(rates[1]),
        _intervals(rates, batches, vectors, place),
        np.column_stack([measured.alpha[curve], measured.beta[curve]]),
        _statistic=statistic,
        _y_width=parts[0].target("detect").shape[1],
    )


def _parts(
    quantizer: Quantizer,
    x: ArrayLike | None,
    y: ArrayLike | None,
    rho_y: float | None = None,
    seed: int = 0,
) -> list[Rows]:
    if rho_y is not None and x is None and y is None:
        check_correlations(rho_y, 0)
        check_whole("seed", seed, 0, 2**63)
        count = 1 << 17 if quantizer.levels <= 16 else 1 << 16
        sizes = {3: count, 4: 4 * count, 5: count}  # the threshold rests on a tail, so needs most
        return [gaussian_rows(n, quantizer.dim, rho_y, 0, [seed, k]) for k, n in sizes.items()]
    if x is None or y is None or rho_y is not None:
        raise InputError("give x and y, or else rho_y")
    rows = checked(quantizer.dim, x, y, None, "xyz")
    if len(rows) < (needed := max(30 * quantizer.levels, 720)):
        raise InputError(
            f"too few rows: a test needs {needed:,} vectors, and there are {len(rows)}"
        )
    return rows.split("abc")


def _batch(rows: Rows, index: int) -> Rows:
    return rows[index * len(rows) // _BATCHES : (index + 1) * len(rows) // _BATCHES]


def _intervals(
    rates: Floats, batches: list[Floats], vectors: int, place: int
) -> dict[str, tuple[float, float]]:
    """By the jackknife over the batches."""
    total, without = np.sum(batches, axis=0), []
    for batch in batches:
        errors = testing.errors((total - batch) / (_BATCHES - 1), vectors)
        without.append((errors.alpha[place], errors.beta[place]))
    margins = _STUDENT * np.sqrt(_BATCHES - 1) * np.std(without, axis=0)
    return {
        name: (float(max(rate - margin, 0)), float(min(rate + margin, 1)))
        for name, rate, margin in zip(("alpha", "beta"), rates, margins, strict=True)
    }
