"""What learning centres overheard before a trial: earlier episodes of the very same scenario.

An engine runs them as it runs any trial, so they have the real network, sources, race and user's
parts. Each trial has its own, on streams that no trial uses, so trials stay independent.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agents._jit import kernel
from agents.arrays import Ints
from agents.learning import as_overhearing, overhearing_width, rows_of, teach
from agents.mixture import OUTCOME, UNKNOWN
from agents.rng import draw, high_half, name_key, threshold_of
from agents.sequential import LEARNING, MODE
from netsim.clock import MAX_SECONDS, NEVER, nanoseconds
from netsim.engines.batch import Batch, new_controls
from netsim.engines.plan import EVERYONE, Learners, Plan

Fill = Callable[[Plan, Batch], None]

_HISTORY = name_key("history")


def with_history(
    plan: Plan, fill: Fill, hypothesis: int, trials: range, controls: Ints | None = None
) -> Plan:
    """The plan for just these trials, whose learners have fitted what `fill` let them overhear."""
    learners = np.flatnonzero(plan.tests[:, MODE] == LEARNING).tolist()
    if not learners or plan.config.focus != EVERYONE:
        return plan
    tests, longest = np.tile(plan.tests, (len(trials), 1, 1)), int(plan.observation.histories.max())
    if longest:
        episodes = np.arange(trials.start * longest, trials.stop * longest)
        controls = new_controls() if controls is None else controls
        truths, heard = _overheard(plan, fill, hypothesis, episodes, controls)
        for index in learners:
            centre = plan.model.centres[index]
            rows = rows_of(heard[:, index], centre.llrs.size).reshape(len(trials), longest, -1)
            rows[..., OUTCOME] = truths.reshape(len(trials), longest)
            rows[:, centre.outcomes :, OUTCOME] = UNKNOWN
            own = tests[:, index].copy()
            teach(own, rows[:, : centre.history].copy())
            tests[:, index] = own
    return _with(plan, np.arange(trials.start, trials.stop), tests)


def _with(plan: Plan, numbers: Ints, tests: Ints) -> Plan:
    learners = Learners(numbers, tests, bool(plan.model.scenario.race))
    return replace(plan, observation=plan.observation._replace(learners=learners))


def _overheard(
    plan: Plan, fill: Fill, hypothesis: int, episodes: Ints, controls: Ints
) -> tuple[Ints, Ints]:
    """Each episode's truth, and its centres' tests at its end: [episode, centre, field]."""
    scenario, seed = plan.model.scenario, draw(draw(plan.config.seed, _HISTORY), hypothesis)
    config = plan.config._replace(seed=seed, monitoring=False, change_at=NEVER)
    reports = max(centre.learning.episode for centre in plan.model.centres if centre.learning)
    if not scenario.race:  # which goes on until the sensors fall silent
        config = config._replace(horizon=nanoseconds(min(reports / plan.rate, MAX_SECONDS)))
    width = overhearing_width(plan.model.centres[0].llrs.size)
    fresh = np.array([as_overhearing(t) if t[MODE] == LEARNING else t[:width] for t in plan.tests])
    earlier = replace(plan, config=config, tests=fresh, reports=reports, only=None)
    truths, heard = episodes.copy(), np.empty((len(episodes), *fresh.shape), np.int64)
    _draw_truths(draw(seed, _HISTORY), threshold_of(scenario.test.prior_h1), truths)
    for truth in np.unique(truths).tolist():
        numbers = episodes[truths == truth]
        tests = np.tile(fresh, (len(numbers), 1, 1))
        batch = Batch.blank(earlier, truth, range(len(numbers)), controls)
        fill(_with(earlier, numbers, tests), batch)
        heard[truths == truth] = tests
    return truths, heard


@kernel
def _draw_truths(key: int, prior_threshold: int, episodes: Ints) -> None:
    """Replace each episode's number with its hypothesis."""
    for index in range(len(episodes)):
        episodes[index] = high_half(draw(key, episodes[index])) < prior_threshold
