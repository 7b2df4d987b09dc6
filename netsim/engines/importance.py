"""One centre's error under one hypothesis, measured by importance sampling.

The scenario runs as it is, network and all, except that sensors draw what the centre will observe
from a tilted law. Only the symbols that the centre uses are weighted, so losses cost no precision.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from agents.arrays import Floats
from agents.confidence import normal_margin
from agents.sensor import cuts_of
from agents.sequential import UNIT, new_weighing_test
from agents.streams import draw
from agents.tilting import tilt_upward
from netsim.engines.batch import DECISION, LOG_WEIGHT
from netsim.engines.plan import Plan, stacked_tests
from netsim.engines.runner import choose_engine

_PILOT_BUDGET = 1e6
_UNSEEN = 3.7
"""An outcome that n trials never showed may still have a chance of this over n."""


@dataclass(frozen=True)
class Weights:
    """Sums over trials of the weight of an error, which is zero for any other outcome."""

    trials: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0

    def __add__(self, other: Self) -> Self:
        sums = self.trials + other.trials, self.total + other.total, self.squares + other.squares
        return type(self)(*sums, max(self.largest, other.largest))

    @property
    def mean(self) -> float:
        return self.total / self.trials

    @property
    def margin(self) -> float:
        """Of a 95% interval. It is not zero even when every weight is the same."""
        variance = max(self.squares / self.trials - self.mean**2, 0) / self.trials
        return normal_margin(math.sqrt(variance)) + _UNSEEN * (self.largest or 1) / self.trials


class TiltedRun:
    def __init__(self, plan: Plan, centre: int, hypothesis: int, seed: int) -> None:
        model = plan.model.centres[centre]
        self._centre, self._hypothesis, self._steps = centre, hypothesis, model.steps
        towards_error = -model.steps if hypothesis else model.steps
        self.tilt = tilt_upward(
            towards_error, model.truth[:, hypothesis], _heard_shares(plan, centre, hypothesis, seed)
        )
        groups, levels = model.steps.shape
        fleet = plan.fleet._replace(
            reading_cuts=np.repeat(cuts_of(self.tilt.chances)[:, None], 3, axis=1),
            flip_cuts=np.empty((groups, 0, levels - 1), np.int64),
        )
        rules = plan.rules._replace(seed=seed, focus=centre)
        audience = plan.audience._replace(view_span=0, histories=0 * plan.audience.histories)
        self._plan = replace(plan, fleet=fleet, rules=rules, audience=audience)
        if plan.network:
            settings = plan.network.settings.copy()
            settings["levels"] = levels
            self._plan = replace(self._plan, network=replace(plan.network, settings=settings))

    def weigh(self, lower: float, upper: float, trials: range) -> Weights:
        test = new_weighing_test(self._steps, lower, upper, self.tilt.log_weights)
        plan = replace(self._plan, tests=stacked_tests([test] * len(self._plan.tests)))
        record = choose_engine(plan).simulate(plan, self._hypothesis, trials).records[self._centre]
        weights = np.exp(record[LOG_WEIGHT, record[DECISION] == 1 - self._hypothesis] / UNIT)
        sums = weights.sum(), (weights**2).sum(), weights.max(initial=0)
        return Weights(len(trials), *map(float, sums))


def _heard_shares(plan: Plan, centre: int, hypothesis: int, seed: int) -> Floats:
    """Each group's share of what a centre hears, from a pilot run if that may differ."""
    if not plan.network or len(plan.shares) == 1:
        return plan.shares
    pilot = replace(plan, rules=plan.rules._replace(seed=draw(seed, 0), focus=centre))
    trials = range(int(np.clip(_PILOT_BUDGET / cost_of_a_trial(plan), 1, 200)))
    heard = choose_engine(pilot).simulate(pilot, hypothesis, trials).totals["heard"][:, centre]
    counts = np.add.reduceat(heard, plan.fleet.first[:-1])
    return np.asarray(counts / counts.sum()) if counts.any() else plan.shares


def cost_of_a_trial(plan: Plan) -> float:
    """In reports over independent links."""
    sensors = int(plan.fleet.first[-1])
    return 10 * (plan.reports + sensors) if plan.network else plan.reports + sensors / 20
