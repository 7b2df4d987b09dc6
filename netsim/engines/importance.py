"""One centre's error under one hypothesis, measured by importance sampling.

The scenario runs as it is, network and all, except that sensors draw what the centre will observe
from a tilted distribution. Only the symbols that the centre uses are weighted, so losses cost no
precision.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.exponents import tilt_upward
from agents.calibration.thresholds import Calibration, OutOfReach, Side, alike, least_pair
from agents.distributions import normal_margin
from agents.rng import draw
from agents.sensor import cdf_of
from agents.sequential import (
    DEPTH,
    HEIGHT,
    MAX_THRESHOLD,
    POINT_FIELDS,
    UNIT,
    WEIGHT,
    fixed_threshold,
    ladder_width,
    new_weighing_test,
)
from netsim.engines.batch import DECISION, LADDER, LOG_WEIGHT
from netsim.engines.plan import Plan, make_plan, stacked_tests
from netsim.engines.runner import choose_engine
from netsim.errors import InputError
from netsim.scenario.files import ScenarioLike, naming
from netsim.scenario.model import load_model
from netsim.scenario.network import Network

_PILOT_BUDGET = 1e6
_FIRST_TRIALS, _FIRST_ROOM, _WORDS_AT_ONCE = 32, 8, 1 << 21
_BEYOND = 1.1
_UNSEEN = 3.7
"""An outcome that n trials never showed may still have a chance of this over n."""


@dataclass(frozen=True)
class Weights:
    """Sums over trials of the weight of an error, which is zero for any other outcome."""

    trials: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0

    @classmethod
    def of(cls, trials: int, log_weights: Ints) -> Self:
        """From the errors' log weights, in fixed point."""
        weights = np.exp(log_weights / UNIT)
        return cls(trials, *map(float, (weights.sum(), (weights**2).sum(), weights.max(initial=0))))

    def __add__(self, other: Self) -> Self:
        sums = self.trials + other.trials, self.total + other.total, self.squares + other.squares
        return type(self)(*sums, max(self.largest, other.largest))

    @property
    def mean(self) -> float:
        """The estimate of the error rate."""
        return self.total / self.trials

    @property
    def margin(self) -> float:
        """Of a 95% interval. It is not zero even when every weight is the same."""
        variance = max(self.squares / self.trials - self.mean**2, 0) / self.trials
        return normal_margin(math.sqrt(variance)) + _UNSEEN * (self.largest or 1) / self.trials


class TiltedRun:
    """A plan whose sensors draw from the pmf that makes one centre's error usual."""

    def __init__(self, plan: Plan, centre: int, hypothesis: int, seed: int) -> None:
        model = plan.model.centres[centre]
        self._centre, self._hypothesis, self._llrs = centre, hypothesis, model.llrs
        towards_error = -model.llrs if hypothesis else model.llrs
        self.tilt = tilt_upward(
            towards_error,
            model.truth[:, hypothesis],
            _received_shares(plan, centre, hypothesis, seed),
        )
        groups, levels = model.llrs.shape
        fleet = plan.fleet._replace(
            reading_cdf=np.repeat(cdf_of(self.tilt.pmf)[:, None], 3, axis=1),
            flip_cdf=np.empty((groups, 0, levels - 1), np.int64),
        )
        config = plan.config._replace(seed=seed, focus=centre)
        observation = plan.observation._replace(
            view_span=0, histories=0 * plan.observation.histories
        )
        self._plan = replace(plan, fleet=fleet, config=config, observation=observation)
        if plan.network:
            settings = plan.network.settings.copy()
            settings["levels"] = levels
            self._plan = replace(self._plan, network=replace(plan.network, settings=settings))

    def weigh(self, lower: float, upper: float, trials: range) -> Weights:
        """The weights of the errors that these thresholds make in some trials."""
        record = self._record(lower, upper, trials)
        return Weights.of(len(trials), record[LOG_WEIGHT, record[DECISION] == 1 - self._hypothesis])

    def ladders(self, height: float, depth: float, trials: range) -> Ints:
        """Ladder points towards the error, [point, field, trial]. Those not reached are zeros."""
        sign, parts, room = -1 if self._hypothesis else 1, [], _FIRST_ROOM
        lower, upper = sorted((sign * height, -sign * depth))
        start, size = 0, _FIRST_TRIALS
        while part := trials[start : start + size]:
            ladder = self._record(lower, upper, part, sign * room)[LADDER:]
            most = int(ladder[WEIGHT].max())
            if most <= room:
                parts.append(
                    (start, ladder.reshape(-1, POINT_FIELDS, len(part))[1 : 1 + most].copy())
                )
                start += size
            room = max(room, 2 * most)
            size = max(1, _WORDS_AT_ONCE // (len(self._plan.tests) * ladder_width(room)))
        points = np.zeros(
            (max(1, *(len(p) for _, p in parts)), POINT_FIELDS, len(trials)), np.int64
        )
        for start, each in parts:
            points[: len(each), :, start : start + each.shape[2]] = each
        return points

    def _record(self, lower: float, upper: float, trials: range, ladder: int = 0) -> Ints:
        test = new_weighing_test(self._llrs, lower, upper, self.tilt.log_weights, ladder)
        plan = replace(self._plan, tests=stacked_tests([test] * len(self._plan.tests)))
        batch = choose_engine(plan).simulate(plan, self._hypothesis, trials)
        return np.asarray(batch.records[self._centre])


class Ladders:
    """The errors of any thresholds, from one run of some trials at thresholds beyond them."""

    def __init__(self, run: TiltedRun, trials: range, height: float, depth: float) -> None:
        self._run, self._trials, self._height, self._depth = run, trials, height, depth
        self._points: Ints | None = None

    def weigh(self, height: float, depth: float) -> Weights:
        """As `TiltedRun.weigh`, with the error at `height` and the other threshold `depth` away."""
        if height > self._height or depth > self._depth:
            self._height = max(self._height, _BEYOND * height)
            self._depth, self._points = max(self._depth, _BEYOND * depth), None
        if self._points is None:
            self._points = self._run.ladders(self._height, self._depth, self._trials)
        first = (self._points[:, HEIGHT] >= fixed_threshold(height)).argmax(axis=0)
        point = self._points[first, :, np.arange(len(first))].T
        wrong = (point[HEIGHT] >= fixed_threshold(height)) & (point[DEPTH] < fixed_threshold(depth))
        return Weights.of(len(first), point[WEIGHT, wrong])


def _received_shares(plan: Plan, centre: int, hypothesis: int, seed: int) -> Floats:
    """Each group's share of what a centre hears, from a pilot run if that may differ."""
    if not plan.network or len(plan.shares) == 1:
        return plan.shares
    pilot = replace(plan, config=plan.config._replace(seed=draw(seed, 0), focus=centre))
    trials = range(int(np.clip(_PILOT_BUDGET / cost_of_a_trial(plan), 1, 200)))
    received = (
        choose_engine(pilot).simulate(pilot, hypothesis, trials).totals["received"][:, centre]
    )
    counts = np.add.reduceat(received, plan.fleet.first[:-1])
    return np.asarray(counts / counts.sum()) if counts.any() else plan.shares


def cost_of_a_trial(plan: Plan) -> float:
    """In reports over independent links."""
    sensors = int(plan.fleet.first[-1])
    return 10 * (plan.reports + sensors) if plan.network else plan.reports + sensors / 20


_SEED = -1
"""No scenario has it, so calibration never sees a run's noise, and a run's seed cannot move it."""
_MOST_TRIALS, _LEAST_TRIALS = 4_000, 2_000
_BUDGET = 1e7
_RESOLUTION = 2e-3
_WIDEST_MARGIN = 0.25


def prepare(scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Check and calibrate a scenario, ready for any engine to run any range of its trials."""
    model = load_model(scenario, overrides)
    with naming(scenario):
        return calibrated_by_simulation(make_plan(model))


def calibrated_by_simulation(plan: Plan) -> Plan:
    """The plan with tighter thresholds wherever a short simulation can vouch for them."""
    centres, scenario = list(plan.model.centres), plan.model.scenario
    for index, centre in enumerate(centres):
        wanted = centre.settings.thresholds == "calibrated" and centre.settings.rule == "sprt"
        wanted &= not centre.traffic
        # A restart after each decision, or a death, changes the mix of reports that a test meets.
        steady = alike(centre.llrs, centre.truth) or not (scenario.monitor or scenario.mortal)
        if wanted and steady and centre.calibration.method in ("safe", "unproven"):
            centres[index] = replace(
                centre, calibration=_calibrate(plan, index) or centre.calibration
            )
    if all(
        new.calibration is old.calibration
        for new, old in zip(centres, plan.model.centres, strict=True)
    ):
        return plan
    return make_plan(replace(plan.model, centres=tuple(centres)))


def _calibrate(plan: Plan, centre: int) -> Calibration | None:
    try:
        sound = _sound_trials(plan, centre)
        trials = min(_MOST_TRIALS, int(_BUDGET / cost_of_a_trial(sound)))
        if trials < _LEAST_TRIALS:
            return None
        bounds = plan.model.scenario.test.alpha, plan.model.scenario.test.beta
        runs = [TiltedRun(sound, centre, hypothesis, _SEED) for hypothesis in (0, 1)]
        exponents = [run.tilt.exponent for run in runs]
        if not all(exponents):
            return None
        safe = [-math.log(bound) / each for bound, each in zip(bounds, exponents, strict=True)]
        reach, sides = [min(_BEYOND * each, MAX_THRESHOLD) for each in safe], []
        for side, run in enumerate(runs):
            error = partial(_error, Ladders(run, range(trials), reach[side], reach[1 - side]))
            sides.append(Side(error, bounds[side], exponents[side], MAX_THRESHOLD, _RESOLUTION))
        lower, upper = least_pair(*sides)
    except (OutOfReach, InputError):
        return None
    note = "is calibrated by simulation, so its bounds hold with 95% confidence, for this network."
    return Calibration(lower, upper, "simulated", note)


def _sound_trials(plan: Plan, centre: int) -> Plan:
    """The scenario as plain trials with no fault or delay; for like sensors, with no network."""
    model, scenario = plan.model, plan.model.scenario
    hardware: dict[str, Any] = {"faults": (), "battery": None, "mean_life": None}
    changes: dict[str, Any] = {
        "monitor": None,
        "race": None,
        "test": scenario.test.model_copy(update={"max_time": None}),
    }
    centres = model.centres
    if alike(centres[centre].llrs, centres[centre].truth):
        hardware |= {"count": 1, "drift_ppm": 0}
        bare = [c.settings.model_copy(update={"link": None, "taps": None}) for c in centres]
        centres = tuple(replace(c, settings=each) for c, each in zip(centres, bare, strict=True))
        changes |= {"network": Network(), "centres": dict(zip(scenario.centres, bare, strict=True))}
    else:  # A constant delay changes no order of arrival, but all that is in flight costs time.
        changes["network"] = scenario.network.model_copy(update={"delay": 0.0})
        changes["centres"] = {
            name: each.model_copy(
                update={"link": each.link and each.link.model_copy(update={"delay": None})}
            )
            for name, each in scenario.centres.items()
        }
    sensors = tuple(group.model_copy(update=hardware) for group in scenario.sensors)
    sound = scenario.model_copy(update={**changes, "sensors": sensors})
    return make_plan(replace(model, scenario=sound, centres=centres))


def _error(ladders: Ladders, height: float, depth: float) -> tuple[float, float, float]:
    """The upper end of the error's interval. Simulation knows no levels beside the threshold."""
    height, depth = max(height, 1e-9), max(depth, 1e-9)
    weights = ladders.weigh(height, depth)
    if weights.margin > _WIDEST_MARGIN * weights.mean:
        raise OutOfReach
    return weights.mean + weights.margin, height, height
