"""What a report draws of one scenario beyond its figures: sample paths and the network map."""

from dataclasses import replace
from typing import Any

import numpy as np

from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.reports.network_map import map_svg
from netsim.reports.paths import SamplePath, sample_paths
from netsim.results.tally import Tally

_MOST_STRETCHES = 400
_MOST_REPORTS_FOR_A_MAP = 2e6
_WORK_OF_A_MAP = 70_000


def pictures_of(
    plan: Plan, tally: Tally | None = None, custom: Custom | None = None
) -> dict[str, Any]:
    """With no tally, the map comes from a short run. `work` is their cost, in SimPy's reports."""
    bounds = {c.name: (c.calibration.lower, c.calibration.upper) for c in plan.model.centres}
    reach = 1.2 * float(np.abs(list(bounds.values())).max(initial=0))
    paths, steps = [], 0
    for hypothesis in plan.hypotheses:
        for name, path in sample_paths(plan, hypothesis, custom).items():
            steps += len(path.levels)
            truth = None if plan.rules.monitoring else f"h{hypothesis}"
            about = {"centre": name, "hypothesis": truth, "thresholds": bounds[name]}
            paths.append(about | _thinned(path, reach))
    horizon = min(plan.rules.horizon, nanoseconds(_MOST_REPORTS_FOR_A_MAP / plan.rate))
    drawing = map_svg(replace(plan, rules=plan.rules._replace(horizon=horizon)), tally)
    return {
        "paths": paths,
        "change": None if plan.rules.change_at == NEVER else plan.rules.change_at / SECOND,
        "map": drawing,
        "work": steps + int(plan.fleet.first[-1] + plan.reports) + _WORK_OF_A_MAP * bool(drawing),
    }


def _thinned(path: SamplePath, reach: float) -> dict[str, Any]:
    """The lowest and highest level of each stretch, so that no crossing is lost."""
    levels = np.clip(path.levels, -reach, reach)  # a certain symbol's step is infinite
    size = -(-len(levels) // _MOST_STRETCHES)
    kept = {0, len(levels) - 1}
    for start in range(0, len(levels), size):
        stretch = levels[start : start + size]
        kept |= {start + int(stretch.argmin()), start + int(stretch.argmax())}
    order = sorted(kept)
    return {"seconds": [path.seconds[i] for i in order], "levels": levels[order].round(4).tolist()}
