"""Both hypotheses, fitted to overheard episodes as a mixture of two components.

An episode is a stretch of traffic under one hypothesis. Its row holds how often each outcome of
each view was seen (the codes, then the pace, then the repeats), and then the fields below.

Invariants:
- The public model never shapes a component. At most it says which of the two is H1.
- A view gets steps only if the components differ in it by more than chance would make them.
- If there are not two components, or nothing says which is H1, every step is zero.
"""

import math
from typing import NamedTuple

from agents._jit import inner, kernel
from agents.arrays import Floats, Ints

PACES, REPEATS = 40, 8
"""How many classes there are of the packets in one beat, and of the repeats before a packet."""

LENGTH, OUTCOME, WEIGHT = -3, -2, -1
"""The end of a row: the log of the time until silence, the truth, and the fitted chance of H1."""
ROW_FIELDS = 3
UNKNOWN = -1

_VIEWS = 3
_ROUNDS, _SETTLED = 30, 1e-3
_MARGIN_FOR_SYMBOLS, _MARGIN = 2.5, 6.0
"""Log-likelihood that a second component must gain, beyond one for each of its parameters."""
_DECISIVE_LOG_ODDS = 3.0
_LEAST_VARIANCE = 1e-4


class View(NamedTuple):
    """Some columns of a row, in blocks that each hold one pmf."""

    start: int
    stop: int
    block: int


@kernel
def fit(
    rows: Floats, public: Ints, width: int, prior_log_odds: float, steps: Floats, work: Floats
) -> tuple[float, float]:
    """Fill in each outcome's log-likelihood ratio, and return the slope and zero of LENGTH's.

    `public` has the public step of each code, `width` to a group. `work` is [5, outcome].
    """
    codes, steps[:] = len(public), 0.0
    known = _use_outcomes(rows)
    leading, best = -1, 0.0
    for index in range(_VIEWS if known else 0):
        excess = _contrast(rows, _view(index, codes, width), work)[0]
        if excess > best:
            leading, best = index, excess
    for index in range(_VIEWS):
        if leading in (-1, index):
            split = _split(rows, _view(index, codes, width), known > 0, work)
            if split > _margin(index == 0 and known > 0) or leading == index:
                leading = index
                break
    if leading < 0:
        _use_outcomes(rows)
        return _silence(rows)
    for index in range(_VIEWS):
        view = _view(index, codes, width)
        excess, dispersion = _contrast(rows, view, work)
        for cell in range(view.start, view.stop if excess > 0 or index == leading else 0):
            steps[cell] = (work[4, cell] - work[3, cell]) / dispersion
    way = 1.0 if known else _orientation(rows, public, prior_log_odds, steps, work)
    for cell in range(len(steps)):
        steps[cell] *= way
    slope, middle = _silence(rows)
    return way * slope, middle


@inner
def _view(index: int, codes: int, width: int) -> View:
    if index == 0:
        return View(0, codes, width)
    start, size = (codes, PACES) if index == 1 else (codes + PACES, REPEATS)
    return View(start, start + size, size)


@inner
def _margin(lenient: bool) -> float:
    return _MARGIN_FOR_SYMBOLS if lenient else _MARGIN


@kernel
def _use_outcomes(rows: Floats) -> int:
    """Give a weight only to the episodes whose truth is known, and count them."""
    known = 0
    for row in rows:
        row[WEIGHT] = row[OUTCOME]
        known += row[OUTCOME] != UNKNOWN
    return known


@kernel
def _estimate(rows: Floats, view: View, work: Floats) -> int:
    """The M step. Returns how many free parameters a component has.

    work[0] and work[1] get each component's counts, work[2] the log pmf of both together, and
    work[3] and work[4] that of each. An outcome that was never seen has zeros.
    """
    work[:, view.start : view.stop] = 0.0
    for row in rows:
        for cell in range(view.start, view.stop if row[WEIGHT] != UNKNOWN else 0):
            work[0, cell] += (1 - row[WEIGHT]) * row[cell]
            work[1, cell] += row[WEIGHT] * row[cell]
    free = 0
    for first in range(view.start, view.stop, view.block):
        seen, total_h0, total_h1 = 0, 0.0, 0.0
        for cell in range(first, first + view.block):
            seen += work[0, cell] + work[1, cell] > 0
            total_h0, total_h1 = total_h0 + work[0, cell], total_h1 + work[1, cell]
        for cell in range(first, first + view.block):
            both = work[0, cell] + work[1, cell]
            if both > 0:
                work[2, cell] = math.log(both / (total_h0 + total_h1))
                work[3, cell] = math.log((work[0, cell] + 0.5) / (total_h0 + seen / 2))
                work[4, cell] = math.log((work[1, cell] + 0.5) / (total_h1 + seen / 2))
        free += max(seen - 1, 0)
    return free


@kernel
def _split(rows: Floats, view: View, anchored: bool, work: Floats) -> float:
    """EM on one view. Returns what two components gain over one, less their extra parameters.

    It starts from the known outcomes, which it keeps, or else from the most unusual episode.
    """
    for row in rows:
        row[WEIGHT] = 0.5 * anchored if row[OUTCOME] == UNKNOWN else row[OUTCOME]
    free = _estimate(rows, view, work)
    if not free:
        return 0.0
    if not anchored:
        oddest, most = 0, 0.0
        for index in range(len(rows)):
            misfit = _misfit(rows[index], view, work[2])
            if misfit > most:
                oddest, most = index, misfit
        rows[oddest, WEIGHT] = 1.0
        _estimate(rows, view, work)
    share, gain = 0.5, 0.0
    for _ in range(_ROUNDS):
        gain, moved, total = 0.0, 0.0, 0.0
        for row in rows:
            under_h0 = under_h1 = 0.0
            for cell in range(view.start, view.stop):
                under_h0 += row[cell] * (work[3, cell] - work[2, cell])
                under_h1 += row[cell] * (work[4, cell] - work[2, cell])
            if row[OUTCOME] == UNKNOWN:
                larger = max(under_h0, under_h1)
                zero = (1 - share) * math.exp(under_h0 - larger)
                one = share * math.exp(under_h1 - larger)
                moved = max(moved, abs(one / (zero + one) - row[WEIGHT]))
                row[WEIGHT], gain = one / (zero + one), gain + larger + math.log(zero + one)
            else:
                gain += under_h1 if row[OUTCOME] else under_h0
            total += row[WEIGHT]
        if moved < _SETTLED:
            break
        share = (total + 1) / (len(rows) + 2)
        _estimate(rows, view, work)
    return gain - free


@kernel
def _misfit(row: Floats, view: View, log_pmf: Floats) -> float:
    """Pearson's statistic for one episode."""
    misfit = 0.0
    for first in range(view.start, view.stop, view.block):
        total = 0.0
        for cell in range(first, first + view.block):
            total += row[cell]
        for cell in range(first, first + view.block):
            if total and log_pmf[cell]:
                expected = total * math.exp(log_pmf[cell])
                misfit += (row[cell] - expected) ** 2 / expected
    return misfit


@kernel
def _contrast(rows: Floats, view: View, work: Floats) -> tuple[float, float]:
    """By how much the components' difference in a view exceeds chance, and the view's dispersion.

    Outcomes that hang together, as readings with memory do, vary between episodes more than
    independent ones would. The dispersion is that factor, and each is worth that much less.
    """
    free, gain, misfit, used = _estimate(rows, view, work), 0.0, 0.0, 0
    for cell in range(view.start, view.stop):
        for component in range(2):
            gain += work[component, cell] * (work[3 + component, cell] - work[2, cell])
    for row in rows:
        if free and row[WEIGHT] != UNKNOWN:
            misfit, used = misfit + _misfit(row, view, work[3 + (row[WEIGHT] > 0.5)]), used + 1
    expected, dispersion = free * max(used - 2, 1), 1.0
    if misfit > expected + 4 * math.sqrt(2 * expected):
        dispersion = misfit / expected
    return gain / dispersion - free - _margin(view.start == 0), dispersion


@inner
def _orientation(
    rows: Floats, public: Ints, prior_log_odds: float, steps: Floats, work: Floats
) -> float:
    """With no outcome known: 1 if the second component is H1, -1 if the first is, 0 if unclear."""
    evidence = 0.0
    for row in rows:
        evidence += (2 * row[WEIGHT] - 1) * prior_log_odds
    if abs(evidence) < _DECISIVE_LOG_ODDS:
        evidence = 0.0
        for code in range(len(public)):
            if steps[code]:
                evidence += public[code] * (math.exp(work[4, code]) - math.exp(work[3, code]))
    return math.copysign(1.0, evidence) if evidence else 0.0


@kernel
def _silence(rows: Floats) -> tuple[float, float]:
    """The slope and zero of LENGTH's log-likelihood ratio, if it is normal with one variance."""
    count_h0 = count_h1 = sum_h0 = sum_h1 = squares = 0.0
    for row in rows:
        weight = row[WEIGHT]
        if weight != UNKNOWN:
            count_h0, sum_h0 = count_h0 + 1 - weight, sum_h0 + (1 - weight) * row[LENGTH]
            count_h1, sum_h1 = count_h1 + weight, sum_h1 + weight * row[LENGTH]
            squares += row[LENGTH] ** 2
    if min(count_h0, count_h1) < 0.5 or count_h0 + count_h1 < 3.5:
        return 0.0, 0.0
    mean_h0, mean_h1 = sum_h0 / count_h0, sum_h1 / count_h1
    within = (squares - sum_h0 * mean_h0 - sum_h1 * mean_h1) / (count_h0 + count_h1 - 2)
    variance, apart = max(within, _LEAST_VARIANCE), mean_h1 - mean_h0
    if apart**2 < 2 * _MARGIN_FOR_SYMBOLS * variance * (1 / count_h0 + 1 / count_h1):
        return 0.0, 0.0
    return apart / variance, (mean_h0 + mean_h1) / 2
