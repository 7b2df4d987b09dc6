"""Independent replications of a network run, which show how far its figures vary.

One trial's packets share their sensors' phases, their links' bursts and their queues, so counting
them as independent gives intervals that can be many times too narrow. A run may have only one
stream, and keeps one histogram of latency for all its trials, so it cannot show that by itself.
Replicates have random streams of their own, and give only the width of an interval.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from agents.rng import draw, name_key
from netsim.engines.plan import Plan
from netsim.engines.runner import choose_engine
from netsim.estimates import ratio_variance, student_margin
from netsim.results.tally import Tally

REPLICATES = 20
_SLIGHT, _BUDGET = 1e5, 1e6
"""Reports that the replicates of any run may make; and the most, where fewer would not serve."""
_SHARE_OF_THE_RUN = 1 / 50
"""What those of a longer run may add to its work."""
_MOST_THREADS = 4
"""Each holds a network of its own."""
_FEWEST_PERIODS = 10
_MOST_IN_FLIGHT = 0.01
"""Past this share of the reports, queues may be growing, so that length matters."""


@dataclass(frozen=True)
class Replicates:
    """Tallies that are independent of the run and of each other."""

    tallies: list[Tally]
    scale: float
    """The variance of a figure of the run, over that of one replicate's."""

    def margin(self, figure: Callable[[Tally], tuple[float, float]]) -> float:
        """Half the width of the run's interval for a ratio of two totals."""
        parts, wholes = np.array([figure(each) for each in self.tallies], float).T
        return self._margin(ratio_variance(parts, wholes))

    def margin_of(self, figure: Callable[[Tally], float]) -> float:
        """The same for any figure that a tally gives."""
        return self.margin(lambda tally: (figure(tally), 1))

    def _margin(self, variance_of_all: float) -> float:
        return student_margin(variance_of_all * REPLICATES * self.scale, REPLICATES)


def phases_matter(plan: Plan) -> bool:
    """Whether periodic sensors meet each other in the same way all through a trial."""
    network = plan.model.scenario.network
    return bool(network.collides or network.routing == "tree") and not plan.fleet.poisson.all()


def replicate(plan: Plan, tally: Tally, threads: int = 1) -> Replicates | None:
    """Replicates for the run in a tally; None without a network, or if they would cost too much."""
    if not plan.network:
        return None
    cost = len(plan.hypotheses) * (plan.reports + int(plan.fleet.first[-1]))
    allowed = max(_SHARE_OF_THE_RUN * tally.trials * cost, _SLIGHT)
    size = max(1, min(tally.trials, int(min(_BUDGET, allowed) / REPLICATES / cost)))
    length = min(max(allowed / REPLICATES / cost, _shortest(plan, tally)), 1)
    if length * REPLICATES * cost > 1.01 * max(_BUDGET, allowed):
        return None
    config = plan.config._replace(
        seed=draw(plan.config.seed, name_key("replicates")),
        horizon=plan.config.horizon if length == 1 else int(plan.config.horizon * length),
    )
    other, engine = replace(plan, config=config), choose_engine(plan)

    def one(number: int) -> Tally:
        found, trials = Tally(), range(number * size, (number + 1) * size)
        for hypothesis in plan.hypotheses:
            found.add(Tally.of(other, engine.simulate(other, hypothesis, trials)))
        return found

    try:
        with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
            tallies = list((pool.map if threads > 1 else map)(one, range(REPLICATES)))
    except KeyboardInterrupt:  # the run itself is whole, and worth keeping
        return None
    # What a trial draws once does not average out along a stream, however long it is.
    lasting = phases_matter(plan) or any(g.drift_ppm for g in plan.model.scenario.sensors)
    return Replicates(tallies, size / tally.trials * (1 if lasting else length))


def _shortest(plan: Plan, tally: Tally) -> float:
    """The least share of a trial that is like the whole of it."""
    steady = plan.config.monitoring and not plan.model.scenario.mortal
    if not steady or tally.totals["in_flight"] > _MOST_IN_FLIGHT * tally.totals["sent"]:
        return 1
    return _FEWEST_PERIODS * int(plan.fleet.periods.max()) / plan.config.horizon
