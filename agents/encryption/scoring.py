"""A calibrated one-bit test's mean samples, in machine code, for searches that score thousands.

On a small lattice, nine tenths of the time of `calibrate` is the interpreter's. Here numba compiles
the very functions that it calls. A test that has a large lattice, a certain symbol or no drift is
left to `calibrate` itself.
"""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable

from agents._compiler import NotAssembling
from agents._jit import compiled
from agents.calibration import exponents, lattice, thresholds
from agents.calibration.lattice import Passage, Walk, ruin_probability
from agents.calibration.thresholds import OutOfReach, calibrate, least_pair
from agents.encryption import stopping
from agents.encryption.asymptotic import Errors, safe_thresholds
from agents.encryption.stopping import lattice_work, ruin_samples, stoppings
from agents.sequential import CERTAIN, MAX_THRESHOLD, UNIT, fixed_threshold

_SMALL_LATTICE = 2e7
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": NotAssembling}
_RESOLUTION = thresholds.Side._field_defaults["resolution"]
_error, _root, _sum_lattice = thresholds._error, exponents._root, lattice._sum_lattice

for _function in (
    *(least_pair, thresholds.least_height, thresholds._midway, _error, thresholds._row_cost),
    *(fixed_threshold, ruin_probability, ruin_samples, lattice_work, stopping.clipped),
):
    register_jitable(**_OPTIONS)(_function)


class _Side(NamedTuple):
    """A `Side` whose `error` is a method, since compiled code cannot hold a closure."""

    walk: Walk
    bound: float
    exponent: float
    ceiling: float
    resolution: float


@overload_method(types.NamedTuple, "error", jit_options=_OPTIONS)
def _side_error(side, height, depth):  # type: ignore[no-untyped-def]
    if side.instance_class is not _Side:
        return None
    return lambda side, height, depth: _error(side.walk, side.bound, height, depth)


@overload(lattice.passage, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _passage(*_: Any) -> Any:
    def passage(walk: Walk, lower: int, upper: int, tolerance: float, most: int) -> Passage:
        room = (upper - lower) // (walk.up - walk.down) + 6
        rows = np.zeros(2 * room)
        return Passage(
            *_sum_lattice(walk, lower, upper, tolerance, most, rows[:0], rows[:room], rows[room:])
        )

    return passage


class OneBitTest(NamedTuple):
    """A test's steps for the symbols 0 and 1, their pmfs under H0 and H1, and its error bounds."""

    llrs: tuple[int, int]
    truth: tuple[float, float, float, float]
    errors: Errors


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _side(up: int, down: int, up_chance: float, down_chance: float, bound: float) -> _Side:
    steps = np.empty(4)
    steps[0], steps[1], steps[2], steps[3] = up / UNIT, down / UNIT, up_chance, down_chance
    walk = Walk(up, down, up_chance, down_chance)
    return _Side(walk, bound, _root(steps[:2], steps[2:]), MAX_THRESHOLD, _RESOLUTION)


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _work(side: _Side, height: float, depth: float) -> tuple[int, int, float, float]:
    lower, upper = -fixed_threshold(depth), fixed_threshold(height)
    _, tolerance, cells = lattice_work(side.walk, lower, upper, side.exponent)
    return lower, upper, tolerance, cells


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _samples(side: _Side, height: float, depth: float) -> float:
    walk, (lower, upper, tolerance, _) = side.walk, _work(side, height, depth)
    if walk.up == -walk.down:
        return ruin_samples(walk, -(lower // walk.up), -(-upper // walk.up))
    return lattice.passage(walk, lower, upper, tolerance, 1 << 62).mean_samples


@compiled
def _score(
    llrs: tuple[int, int], truth: tuple[float, float, float, float], errors: Errors, most: float
) -> tuple[float, float, float]:
    """The cells at safe thresholds and, if fewer than `most`, the mean samples. Or else NaN."""
    false_alarm = _side(llrs[1], llrs[0], truth[1], truth[0], errors[0])
    miss = _side(-llrs[0], -llrs[1], truth[2], truth[3], errors[1])
    height = -math.log(errors[0]) / false_alarm.exponent
    depth = -math.log(errors[1]) / miss.exponent
    if not max(height, depth) < MAX_THRESHOLD:
        return math.nan, math.nan, math.nan
    cells = 0.0
    if llrs[0] != -llrs[1]:
        cells = _work(false_alarm, height, depth)[3] + _work(miss, depth, height)[3]
    if not cells < most:
        return cells, math.nan, math.nan
    lower, upper = least_pair(false_alarm, miss)
    return cells, _samples(false_alarm, upper, -lower), _samples(miss, -lower, upper)


def _ordinary(test: OneBitTest) -> bool:
    return -CERTAIN < test.llrs[0] < 0 < test.llrs[1] < CERTAIN and min(test.truth) > 0


def cells(test: OneBitTest) -> float:
    """About how many cells the lattice sums at safe thresholds visit; none for equal steps."""
    if test.llrs[0] == -test.llrs[1]:
        return 0.0
    if _ordinary(test) and (found := _score(*test, 0.0)[0]) > 0:
        return found
    llrs, truth = np.array(test.llrs), np.reshape(test.truth, (2, 2))
    depth, height = safe_thresholds(llrs / UNIT, truth, test.errors)
    reach = np.nan_to_num([-depth, height], nan=0).tolist()
    return sum(each.cells for each in stoppings(llrs, truth, *reach))


@lru_cache(maxsize=1 << 14)
def mean_samples(test: OneBitTest) -> tuple[float, ...]:
    """Under H0 and H1 at calibrated thresholds; infinite if there are none that are exact.

    They are remembered, since the best designs' neighbours are scored up to three times.
    """
    with suppress(OutOfReach):
        if _ordinary(test) and (found := _score(*test, _SMALL_LATTICE)[1:])[0] > 0:
            return found
    llrs, truth = np.array(test.llrs), np.reshape(test.truth, (2, 2))
    exact = calibrate(llrs[None], truth[None], *test.errors)
    if exact.method != "exact":
        return math.inf, math.inf
    tests = stoppings(llrs, truth, exact.lower, exact.upper)
    return tuple(each.performance.samples for each in tests)
