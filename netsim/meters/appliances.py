"""Reporting a home's total while hiding an appliance, or the appliance while hiding the total."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, Unpack

import numpy as np
from threadpoolctl import ThreadpoolController

from agents.arrays import Floats, Ints
from agents.distributions import normal_interval
from agents.meters import hiding
from agents.meters.hiding import Flags
from agents.quantization import estimates
from agents.quantization.encoders import Dither, EncodingRule, Intervals, draw
from agents.quantization.estimates import Measured
from agents.quantization.threads import one_thread
from netsim.errors import InputError
from netsim.estimates import Estimate
from netsim.io.files import File
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import read
from netsim.io.tables.times import MINUTE_MS, duration
from netsim.meters.frontier import (
    APPLIANCE,
    FLOOR,
    LLOYD_MAX,
    NOISE,
    TABLE,
    Frontier,
    FrontierPoint,
)
from netsim.meters.grid import one_home, side_by_side, usual_step
from netsim.quantizers.learning import fit
from netsim.quantizers.quantizer import Quantizer, Report
from netsim.quantizers.request import decibels

_FEWEST_RUNS = 20


@dataclass(frozen=True)
class _Period:
    slots: Ints
    total: Floats
    appliance: Floats
    on: Flags

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.slots[rows], self.total[rows], self.appliance[rows], self.on[rows])

    def halves(self) -> tuple[Self, Self]:
        return self[: len(self.slots) // 2], self[len(self.slots) // 2 :]


def read_household(
    path: File,
    appliance: File,
    plus: Sequence[File],
    home: str | None,
    step: str | None,
    options: Options,
) -> Floats:
    """[slot, (total, appliance)]. The appliance and each of `plus` is a column or a file."""
    series = [one_home(read(path, **options), home)]
    for other in (*plus, appliance):
        if Path(other).is_file():
            series.append(one_home(read(other, **(options | {"value": None})), home))
        else:
            series.append(one_home(read(path, **(options | {"value": str(other)})), home))
    length = duration(step) if step else max(MINUTE_MS, *map(usual_step, series))
    table = side_by_side(series, length)
    return np.column_stack([table[:, :-1].sum(axis=1), table[:, -1]])


def usable(table: Floats, on_above: float | None) -> tuple[_Period, float]:
    """Less gaps and outages, in which the total is 0. By default, on is above 1% of the peak."""
    slots = np.flatnonzero(np.isfinite(table).all(axis=1) & (table[:, 0] != 0))
    total, appliance = table[slots].T.copy()
    if not (appliance > 0).any():
        raise InputError("the appliance uses nothing at any time that has a total")
    if on_above is None:
        on_above = float(f"{np.quantile(appliance[appliance > 0], 0.999) / 100:.1g}")
    return _Period(slots, total, appliance, appliance > on_above), on_above


def _new_classifier() -> Any:
    try:
        from sklearn.ensemble import HistGradientBoostingClassifier  # noqa: PLC0415
    except ImportError:
        raise InputError(
            "hiding an appliance is scored by a classifier from scikit-learn: in netsim's folder, "
            'run pip install ".[privacy]"'
        ) from None
    return HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)


_pools = cache(ThreadpoolController)
"""Listed once, after scikit-learn has loaded its own."""


class _Listener:
    """Learns from one period's symbols and true states, and is examined on a later period."""

    def __init__(self, earlier: _Period, later: _Period, length: int, seed: int) -> None:
        self._periods, self._length, self._seed = (earlier, later), length, seed
        random = np.random.default_rng(seed)
        self._starts = [hiding.run_starts(p.slots, p.on, length, random) for p in self._periods]
        self._states = [
            period.on[starts + length // 2]
            for period, starts in zip(self._periods, self._starts, strict=True)
        ]
        for states in self._states:
            if min(states.sum(), (~states).sum()) < _FEWEST_RUNS:
                raise InputError(
                    f"the appliance is on in {states.sum():,} and off in {(~states).sum():,} "
                    f"unbroken runs of one period, and each needs {_FEWEST_RUNS}; give a longer "
                    "record, another --on, or a shorter --run"
                )

    def auc(self, encoder: EncodingRule) -> Measured:
        random = np.random.default_rng([self._seed, 1])
        pmf = [encoder.probabilities(period.total[:, None]) for period in self._periods]
        # A symbol stands for its mean total, so that trees and means see symbols in their order.
        meanings = self._periods[0].total @ pmf[0] / (pmf[0].sum(axis=0) + 1e-9)
        lessons, questions = (
            hiding.run_features(
                meanings[draw(each, random.random(len(each)))], starts, self._length
            )
            for each, starts in zip(pmf, self._starts, strict=True)
        )
        trees = _new_classifier()
        # On a busy machine its threads wait for each other for minutes.
        with _pools().limit(limits=1):
            scores = trees.fit(lessons, self._states[0]).decision_function(questions)
        return hiding.area_under_curve(scores, self._states[1])


MOST_BITS, LONGEST_RUN = 6, 240

_TABLE_SHARES = (0.7, 0.5, 0.42, 0.35, 0.25)
_NOISE_DEVIATIONS = (0.25, 0.45, 0.6, 0.8, 1.2, 2.5)
_APPLIANCE_SHARES = (0.75, 0.5, 0.25, 0.1)
_FLOORS = 128
_FLOORS_SHOWN = (16, 32, 64, 96)


class _Candidate(NamedTuple):
    family: str
    setting: float | None
    encoder: EncodingRule


@one_thread()
def hide(
    source: File | Floats,
    appliance: File | Floats,
    *,
    report: str = "total",
    bits: int = 4,
    leakage: float | None = None,
    auc: float = 0.7,
    run: int = 15,
    on: float | None = None,
    plus: Sequence[File] = (),
    home: str | None = None,
    step: str | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Frontier:
    """Design encoders of the total on the first half of a record, and score them on the second.

    `source` is a file whose `value` column is the total, with `appliance` a column or a file; or
    both are evenly spaced arrays. `leakage` is by default half of what it is with no budget.
    """
    _check(report, bits, leakage, auc, run, seed)
    _new_classifier()  # Say that it is missing before any work.
    if isinstance(source, np.ndarray) or isinstance(appliance, np.ndarray):
        if np.ndim(source) != 1 or np.shape(source) != np.shape(appliance):  # type: ignore[arg-type]
            raise InputError("the total and the appliance must be flat arrays of one length")
        table = np.column_stack([np.asarray(source, float), np.asarray(appliance, float)])
    else:
        table = read_household(source, appliance, plus, home, step, options)
    whole, on_above = usable(table, on)
    goal: Literal["total", "appliance"] = "total" if report == "total" else "appliance"
    bench = _Bench(*whole.halves(), goal, 2**bits, run, seed)
    plain = fit(bench.past.total, goal="recover-x", levels=2**bits, deterministic=True)
    before = _Candidate(LLOYD_MAX, None, plain.encoder)
    if goal == "total":
        budget = bench.leakage(before.encoder, bench.past).value / 2 if leakage is None else leakage
        chosen, one_symbol, designs = _for_the_total(bench, before, budget, auc)
    else:
        budget, chosen, designs = _for_the_appliance(bench, leakage)
        one_symbol = chosen
    return Frontier(
        report=goal,
        on_above=on_above,
        run=run,
        slots=len(whole.slots),
        unusable=int(whole.slots[-1] - whole.slots[0] + 1 - len(whole.slots)),
        before=bench.point(before),
        after=bench.point(chosen),
        one_symbol=bench.point(one_symbol),
        points=[bench.point(design) for design in (before, *designs)],
        budget=budget,
        auc_wanted=auc if goal == "total" and auc < 1 else None,
    )


def _check(report: str, bits: int, leakage: float | None, auc: float, run: int, seed: int) -> None:
    for holds, rule in [
        (report in ("total", "appliance"), f"--report is total or appliance, not {report!r}"),
        (1 <= bits <= MOST_BITS, f"--bits must be from 1 to {MOST_BITS}, not {bits}"),
        (leakage is None or 0 <= leakage < np.inf, f"--leakage must be 0 or more, not {leakage}"),
        (0.5 <= auc <= 1, f"--auc must be from 0.5 to 1, not {auc}"),
        (1 <= run <= LONGEST_RUN, f"--run must be from 1 to {LONGEST_RUN}, not {run}"),
        (seed >= 0, f"--seed must not be negative, as {seed} is"),
    ]:
        if not holds:
            raise InputError(rule)


@dataclass
class _Bench:
    """Scores each encoder once."""

    past: _Period
    later: _Period
    report: Literal["total", "appliance"]
    levels: int
    run: int
    seed: int

    def __post_init__(self) -> None:
        self._listener = _Listener(self.past, self.later, self.run, self.seed)
        self._points: dict[_Candidate, FrontierPoint] = {}

    def leakage(self, encoder: EncodingRule, period: _Period) -> Measured:
        pmf = encoder.probabilities(period.total[:, None])
        return hiding.leakage(pmf, period.on if self.report == "total" else None)

    def distortion(self, encoder: EncodingRule, period: _Period) -> tuple[Floats, Measured]:
        """The codewords, which come from the past, and their error in the period."""
        words = estimates.codewords(encoder, self.past.total[:, None], self._wanted(self.past))
        return words, estimates.distortion(
            encoder, words, period.total[:, None], self._wanted(period)
        )

    def _wanted(self, period: _Period) -> Floats:
        return (period.total if self.report == "total" else period.appliance)[:, None]

    def point(self, design: _Candidate) -> FrontierPoint:
        if design not in self._points:
            auc = self._listener.auc(design.encoder)
            low, high = np.clip(normal_interval(*auc), 0, 1).tolist()
            estimate = Estimate(value=auc.value, low=low, high=high)
            self._points[design] = FrontierPoint(
                *design[:2], self._quantizer(design.encoder), estimate
            )
        return self._points[design]

    def _quantizer(self, encoder: EncodingRule) -> Quantizer:
        words, distortion = self.distortion(encoder, self.later)
        leakage = self.leakage(encoder, self.later)
        report = Report(
            method="held-out",
            held_out_rows=len(self.later.slots),
            leakage=max(leakage.value, 0),
            distortion=distortion.value,
            sdr_db=decibels(float(self._wanted(self.later).var()), distortion.value),
            intervals={
                "leakage": normal_interval(*leakage),
                "distortion": normal_interval(*distortion),
            },
        )
        if self.report == "total":
            return Quantizer("recover-x", 1, encoder, words, report)
        return Quantizer("recover-y", 1, encoder, words, report)


def _for_the_total(
    bench: _Bench, before: _Candidate, budget: float, auc: float
) -> tuple[_Candidate, _Candidate, list[_Candidate]]:
    """The best within both aims, the best within the budget alone, and all that are shown."""
    rehearsal = _Listener(*bench.past.halves(), bench.run, bench.seed) if auc < 1 else None
    floor = cache(lambda number: _floor(bench, number))
    tables, noises = _randomised(bench.past, before.encoder)

    def within_budget(design: _Candidate) -> bool:
        leakage = bench.leakage(design.encoder, bench.past)
        # A table was shaped by these very rows, and will leak more on others.
        return leakage.value + 2 * leakage.error * (design.family == TABLE) <= budget

    def hidden(design: _Candidate) -> bool:
        if not within_budget(design):
            return False
        return rehearsal is None or sum(rehearsal.auc(design.encoder)) <= auc  # one error to spare

    def lowest_floor(holds: Callable[[_Candidate], bool]) -> int:
        return bisect_left(range(_FLOORS), True, key=lambda number: holds(floor(number)))

    def best(holds: Callable[[_Candidate], bool]) -> _Candidate:
        floors.add(number := lowest_floor(holds))
        rivals = [before, *tables, floor(number)]
        rivals.sort(key=lambda design: bench.distortion(design.encoder, bench.past)[1].value)
        return next(design for design in rivals if design is floor(number) or holds(design))

    floors = set(_FLOORS_SHOWN)
    chosen, one_symbol = best(hidden), best(within_budget)
    if rehearsal:
        floors.add(lowest_floor(lambda design: bench.point(design).auc.value <= auc))
    return chosen, one_symbol, [*map(floor, sorted(floors)), *tables, *noises]


def _randomised(past: _Period, plain: EncodingRule) -> tuple[list[_Candidate], list[_Candidate]]:
    assert isinstance(plain, Intervals)
    tables = [
        _Candidate(TABLE, share, hiding.table_for(past.total, past.on, plain, share))
        for share in _TABLE_SHARES
    ]
    noises = [
        _Candidate(NOISE, sigma, Dither(plain.thresholds, plain.symbols, sigma, plain.levels))
        for sigma in (past.total.std() * np.array(_NOISE_DEVIATIONS)).tolist()
    ]
    return tables, noises


def _floor(bench: _Bench, number: int) -> _Candidate:
    """Floors rise from the median reading; the one past the last says nothing at all."""
    total = bench.past.total
    if number == _FLOORS:
        return _Candidate(
            "silent", None, Intervals(np.empty(0), np.zeros(1, np.int64), bench.levels)
        )
    low, high = np.quantile(total, [0.5, 0.999])
    floor = float(f"{low + (high - low) * (number / _FLOORS) ** 2:.3g}")
    return _Candidate(FLOOR, floor, hiding.with_floor(total, floor, bench.levels))


def _for_the_appliance(
    bench: _Bench, leakage: float | None
) -> tuple[float, _Candidate, list[_Candidate]]:
    past = bench.past

    def within(budget: float | None) -> EncodingRule:
        return fit(
            past.total,
            past.appliance,
            goal="recover-y",
            levels=bench.levels,
            leakage=budget,
            seed=bench.seed,
        ).encoder

    free = _Candidate(APPLIANCE, None, within(None))
    most = bench.leakage(free.encoder, past).value
    budget = most / 2 if leakage is None else leakage
    budgets = sorted({budget, *(share * most for share in _APPLIANCE_SHARES)}, reverse=True)
    designs = {each: _Candidate(APPLIANCE, each, within(each)) for each in budgets}
    return budget, designs[budget], [free, *designs.values()]
