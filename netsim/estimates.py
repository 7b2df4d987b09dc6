"""Estimates with 95% intervals, from sums that are exact and so can be merged in any order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from agents._jit import kernel, side_by_side
from agents.arrays import Floats, Ints
from agents.distributions import TAIL, binomial_interval

_HANDFUL = 128
"""Python sums so many values sooner than NumPy starts to."""
_FEW = 1 << 14
"""No more values than this are worth compiling for."""
_SHORT_LIMB = 24
"""So few products of limbs with so many bits cannot overflow their sum."""
_LIMB, _BLOCK = 27, 512
"""So many products of limbs with so many bits cannot overflow their sum."""
_FOR_SKEW = 4.5
"""By the Edgeworth expansion, Student's margin for n exponential values is about 4/n too short."""


class Figures(BaseModel):
    """Part of a result. Fields that do not apply are None, and are left out of the JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


Bound = Literal["lower", "upper", "neither"]
_OPPOSITE: dict[Bound, Bound] = {"lower": "upper", "upper": "lower", "neither": "neither"}
BOUND_SIGNS = {None: "", "lower": "≥ ", "upper": "≤ ", "neither": "~ "}


class Estimate(Figures):
    """A value with its 95% interval. One observation gives none, and an exact value needs none."""

    value: float
    low: float | None = None
    high: float | None = None
    bound: Bound | None = Field(default=None, exclude_if=lambda bound: bound is None)
    """Only of a censored mean, whose waits were cut off: which bound it is on the whole mean."""

    def censored(self, bound: Bound | None) -> Self:
        """The same figures, marked as this bound."""
        return self.model_copy(update={"bound": bound})


def bound_of_sum(terms: Iterable[tuple[float, Bound | None]]) -> Bound | None:
    """What a weighted sum is, given each term's weight and what that term is."""
    bounds = {bound if w > 0 else _OPPOSITE[bound] for w, bound in terms if w and bound}
    return "neither" if len(bounds) > 1 else next(iter(bounds), None)


def weighted_sum(terms: Iterable[tuple[float, Estimate]]) -> Estimate:
    """Of independent estimates: their margins on each side add in quadrature.

    >>> a, b = Estimate(value=9, low=6, high=12), Estimate(value=4, low=0, high=8, bound="lower")
    >>> weighted_sum([(1, a), (-1, b)])
    Estimate(value=5.0, low=0.0, high=10.0, bound='upper')
    """
    terms = list(terms)
    value = sum(weight * each.value for weight, each in terms)
    bound = bound_of_sum((weight, each.bound) for weight, each in terms)
    reaches = []
    for weight, each in terms:
        if each.low is None or each.high is None:
            return Estimate(value=value, bound=bound)
        reaches.append(sorted(weight * (end - each.value) for end in (each.low, each.high)))
    below, above = (math.hypot(*side) for side in zip(*reaches, strict=True))
    return Estimate(value=value, low=value - below, high=value + above, bound=bound)


@dataclass(frozen=True)
class Sums:
    """How many integers, their sum and the sum of their squares."""

    count: int = 0
    total: int = 0
    squares: int = 0

    @classmethod
    def of(cls, values: Ints) -> Self:
        """For fewer than 2**31 values, each smaller than 2**62 in size."""
        if len(values) <= _HANDFUL:
            listed = values.astype(np.int64).tolist()
            return cls(len(listed), sum(listed), sum(each * each for each in listed))
        halves = np.zeros((4, 2), np.int64)
        if len(values) > _FEW and _limb_sums(np.ascontiguousarray(values), halves):
            total, hh, hl, ll = ((high << 32) + low for high, low in halves.tolist())
            return cls(len(values), total, (hh << 2 * _LIMB) + (hl << _LIMB + 1) + ll)
        total = squares = 0
        for start in range(0, len(values), _FEW):
            part = values[start : start + _FEW].astype(np.int64, copy=False)
            *lower, top = range(0, int(abs(part).max()).bit_length() or 1, _SHORT_LIMB)
            limbs = {shift: part >> shift & (1 << _SHORT_LIMB) - 1 for shift in lower}
            limbs[top] = part >> top
            total += sum(int(limb.sum()) << shift for shift, limb in limbs.items())
            for one, other in combinations_with_replacement(limbs, 2):
                squares += int(limbs[one] @ limbs[other]) << one + other + (one != other)
        return cls(len(values), total, squares)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    @property
    def variance_of_mean(self) -> float:
        """The squared standard error of the mean."""
        return (self.count * self.squares - self.total**2) / (self.count**2 * (self.count - 1))

    def mean(self, unit: float = 1, jump: float = 0) -> Estimate:
        """The mean of values that cannot be negative, with the interval of `student_margin`."""
        value = self.total / self.count / unit
        if self.count < 2:
            return Estimate(value=value)
        margin = student_margin(self.variance_of_mean, self.count, jump) / unit
        return Estimate(value=value, low=max(0, value - margin), high=value + margin)


def student_margin(variance_of_mean: float, count: int, jump: float = 0) -> float:
    """Half the width of Student's interval for a mean, widened for the skew of waiting times.

    Values that are nearly all equal show too little spread. `jump` is how far a rare one lies off.
    """
    from scipy.special import stdtrit  # noqa: PLC0415

    quantile = float(stdtrit(count - 1, 1 - TAIL)) * (1 + _FOR_SKEW / count)
    return math.hypot(quantile * math.sqrt(variance_of_mean), -math.log(TAIL) * jump / count)


def ratio_variance(parts: Floats, wholes: Floats) -> float:
    """The squared standard error of sum(parts) / sum(wholes), from independent pairs."""
    if not (whole := wholes.sum()):
        return 0.0
    residuals = parts - wholes * parts.sum() / whole
    return float(residuals @ residuals / whole**2 * len(parts) / (len(parts) - 1))


def share(hits: float, trials: float) -> Estimate:
    """A proportion with the Clopper-Pearson interval, so that no hits is a bound and not zero.

    >>> round(share(0, 10_000).high, 6)
    0.000369
    """
    low, high = binomial_interval(hits, trials)
    return Estimate(value=hits / trials, low=low, high=high)


def time_between(events: int, seconds: float) -> Estimate:
    """The mean time between Poisson events. With none, only a lower bound can be given."""
    from scipy.special import gammaincinv  # noqa: PLC0415

    low = seconds / float(gammaincinv(events + 1, 1 - TAIL))
    if not events:
        return Estimate(value=low, low=low, bound="lower")
    return Estimate(value=seconds / events, low=low, high=seconds / gammaincinv(events, TAIL))


@kernel
def _limb_sums(values: Ints, halves: Ints) -> bool:
    """Sum the values, and their two limbs' products, in halves. False if two limbs are too few."""
    reach = 0
    for start in range(0, len(values), _BLOCK):
        part, total, hh, hl, ll = values[start : start + _BLOCK], 0, 0, 0, 0
        for index in range(len(part)):
            value = part[index]
            high: Any = np.int64(np.int32(np.uint64(value) >> np.uint64(_LIMB)))
            low = value & (1 << _LIMB) - 1
            total, hh, hl, ll = total + value, hh + high * high, hl + high * low, ll + low * low
            reach |= value + (1 << 2 * _LIMB - 1)
            side_by_side(8)
        for row in range(4):
            each = (total, hh, hl, ll)[row]
            halves[row, 0] += each >> 32
            halves[row, 1] += each & 0xFFFFFFFF
    return not reach >> 2 * _LIMB


def mean_text(estimate: Estimate | None) -> str:
    """A mean, to the digits that its interval supports. A censored one has a sign before it.

    >>> mean_text(Estimate(value=56.7123, low=56.31, high=57.1146))
    '56.71 ± 0.40'
    """
    if estimate is None:
        return "-"
    if estimate.bound:
        return BOUND_SIGNS[estimate.bound] + mean_text(estimate.censored(None))
    if estimate.high is None or estimate.high == estimate.value:
        return f"{estimate.value:,.6g}"
    margin = estimate.high - estimate.value
    if margin > abs(estimate.value) and estimate.low == 0:
        return f"{estimate.value:,.3g} (0 to {estimate.high:,.3g})"
    decimals = max(0, 1 - math.floor(math.log10(margin)))
    return f"{estimate.value:,.{decimals}f} ± {margin:,.{decimals}f}"


def rounded_text(value: float) -> str:
    """A number to three digits, or whole if it has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent_text(share: float) -> str:
    """A share to three digits, or more where those would pass for all.

    >>> percent_text(0.12345), percent_text(0.99996)
    ('12.3%', '99.996%')
    """
    if 0.999 < share < 1 - 1e-12:
        return f"{100 * share:.{math.ceil(-math.log10(1 - share))}g}%"
    return f"{100 * share:.3g}%" if share >= 1e-6 or not share else f"{share:.3g}"


def share_text(estimate: Estimate | None) -> str:
    """A proportion; with no hits, its upper bound.

    >>> share_text(Estimate(value=0, low=0, high=3.69e-4))
    '< 0.000369'
    """
    if estimate is None:
        return "-"
    if estimate.low == estimate.high:
        return f"{estimate.value:.3g}"
    if estimate.value == 0:
        return f"< {estimate.high:.3g}"
    assert estimate.low is not None
    assert estimate.high is not None
    digits = max(3, 1 + math.ceil(math.log10(estimate.value / (estimate.high - estimate.low))))
    value, low, high = (
        f"{each:.{digits}g}" for each in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})"
