"""Calibration by importance sampling, for centres that have no exact calibration."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from agents.calibration import Calibration, alike
from agents.search import OutOfReach, Side, least_pair
from agents.sequential import MAX_THRESHOLD
from netsim.engines.importance import TiltedRun, cost_of_a_trial
from netsim.engines.plan import Plan, make_plan
from netsim.errors import InputError
from netsim.scenario.files import ScenarioLike, naming
from netsim.scenario.model import load_model
from netsim.scenario.network import Network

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
        # A restart after each decision, or a death, changes the mix of reports that a test meets.
        steady = alike(centre.steps, centre.truth) or not (scenario.monitor or scenario.mortal)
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
        bounds, sides = plan.model.scenario.test, []
        for hypothesis, bound in enumerate((bounds.alpha, bounds.beta)):
            run = TiltedRun(sound, centre, hypothesis, _SEED)
            if not run.tilt.exponent:
                return None
            error = cache(partial(_error, run, hypothesis, range(trials)))
            sides.append(Side(error, bound, run.tilt.exponent, MAX_THRESHOLD, _RESOLUTION))
        lower, upper = least_pair(*sides)
    except (OutOfReach, InputError):
        return None
    note = "is calibrated by simulation, so its bounds hold with 95% confidence, for this network."
    return Calibration(lower, upper, "simulated", note)


def _sound_trials(plan: Plan, centre: int) -> Plan:
    """The scenario as plain trials with nothing broken; for like sensors, with no network."""
    model, scenario = plan.model, plan.model.scenario
    hardware: dict[str, Any] = {"faults": (), "battery": None, "mean_life": None}
    changes: dict[str, Any] = {
        "monitor": None,
        "race": None,
        "test": scenario.test.model_copy(update={"max_time": None}),
    }
    centres = model.centres
    if alike(centres[centre].steps, centres[centre].truth):
        hardware |= {"count": 1, "drift_ppm": 0}
        bare = [c.settings.model_copy(update={"link": None, "taps": None}) for c in centres]
        centres = tuple(replace(c, settings=each) for c, each in zip(centres, bare, strict=True))
        changes |= {"network": Network(), "centres": dict(zip(scenario.centres, bare, strict=True))}
    sensors = tuple(group.model_copy(update=hardware) for group in scenario.sensors)
    sound = scenario.model_copy(update={**changes, "sensors": sensors})
    return make_plan(replace(model, scenario=sound, centres=centres))


def _error(
    run: TiltedRun, hypothesis: int, trials: range, height: float, depth: float
) -> tuple[float, float, float]:
    """The upper end of the error's interval. Simulation knows no levels beside the threshold."""
    height, depth = max(height, 1e-9), max(depth, 1e-9)
    weights = run.weigh(*((-height, depth) if hypothesis else (-depth, height)), trials)
    if weights.margin > _WIDEST_MARGIN * weights.mean:
        raise OutOfReach
    return weights.mean + weights.margin, height, height
