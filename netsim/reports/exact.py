"""The exact values that are drawn over the simulated ones."""

from typing import Any

from netsim.analysis.analysing import analyze_model
from netsim.errors import InputError
from netsim.results.frames import HYPOTHESES
from netsim.results.result import CentreResult, Result
from netsim.scenario.model import Model


def exact_values(model: Model, result: Result) -> dict[str, Any]:
    """Shaped like the result's `centres`, for those whose figures the analysis gives exactly."""
    simulated = [name for name, centre in result.centres.items() if _ran_to_its_end(centre)]
    try:
        centres = analyze_model(model).centres if simulated else {}
    except InputError:
        return {}
    exact: dict[str, Any] = {}
    for name in simulated:
        if (centre := centres.get(name)) and not centre.within:
            exact[name] = {
                hypothesis: {"samples": outcome.samples.value, "error": outcome.error.value}
                for hypothesis, outcome in zip(HYPOTHESES, (centre.h0, centre.h1), strict=True)
            }
            if centre.gap and result.centres[name].gap:
                exact[name]["gap"] = centre.gap.value
    return exact


def _ran_to_its_end(centre: CentreResult) -> bool:
    """The analysis knows of no cap, and of no streams."""
    return all(outcome and not outcome.undecided.value for outcome in (centre.h0, centre.h1))
