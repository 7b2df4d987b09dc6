"""`--rare`: a result's error rates, measured again by importance sampling."""

from itertools import product

from agents.streams import draw, name_key
from netsim.engines.importance import TiltedRun, Weights, cost_of_a_trial
from netsim.engines.plan import Plan
from netsim.errors import InputError
from netsim.estimates import Estimate
from netsim.results.result import Result

_WANTED_MARGIN = 0.01
_DOUBTFUL_MARGIN = 0.05
_TRIALS_IN_A_ROUND = 10_000
_MOST_ROUNDS = 40
_BUDGET = 1e8


def check_measurable(plan: Plan, customised: bool) -> None:
    scenario = plan.model.scenario
    for present, what in (
        (scenario.monitor, "[monitor]"),
        (scenario.meters, "[meters]"),
        (scenario.race, "[race]"),
        (scenario.garbles, "stuck or inverted sensors"),
        (customised, "your own parts"),
    ):
        if present:
            raise InputError(f"importance sampling (--rare) cannot be combined with {what}")


def with_rare_errors(plan: Plan, result: Result) -> Result:
    """After Ctrl-C the result is marked as interrupted, and the errors left are plain counts."""
    centres, notes = dict(result.centres), ["Errors are measured by importance sampling."]
    interrupted = False
    for (index, centre), hypothesis in product(enumerate(plan.model.centres), (0, 1)):
        weights, key = Weights(), f"h{hypothesis}"
        try:
            if (
                not interrupted
                and centre.settings.rule == "sprt"
                and centre.settings.kind != "learning"
            ):
                weights = _measure(plan, index, hypothesis)
        except KeyboardInterrupt:
            interrupted = True
        # A wide interval means a few heavy weights, and then the interval itself cannot be trusted.
        if not weights.total or weights.margin > _DOUBTFUL_MARGIN * weights.mean:
            notes.append(
                f"{centre.name}'s error under H{hypothesis} could only be counted plainly."
            )
            continue
        low, high = weights.mean - weights.margin, min(weights.mean + weights.margin, 1)
        error = Estimate(value=weights.mean, low=low, high=high)
        outcome = getattr(centres[centre.name], key).model_copy(update={"error": error})
        centres[centre.name] = centres[centre.name].model_copy(update={key: outcome})
    changes = {"centres": centres, "notes": result.notes + notes, "interrupted": interrupted}
    return result.model_copy(update=changes)


def _measure(plan: Plan, centre: int, hypothesis: int) -> Weights:
    run = TiltedRun(plan, centre, hypothesis, seed=draw(plan.rules.seed, name_key("rare")))
    calibration = plan.model.centres[centre].calibration
    affordable = max(200, int(_BUDGET / cost_of_a_trial(plan)))
    size, weights = min(_TRIALS_IN_A_ROUND, affordable), Weights()
    for start in range(0, min(affordable, _MOST_ROUNDS * size), size):
        weights += run.weigh(calibration.lower, calibration.upper, range(start, start + size))
        if not weights.total or weights.margin <= _WANTED_MARGIN * weights.mean:
            break
    return weights
