"""What a report draws of one scenario beyond its figures: sample paths and the network's map."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agents.packet import Packet
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.engines.simpy.parts import CentreNode
from netsim.engines.simpy.replay import first_trial
from netsim.reports.maps import map_data
from netsim.results.tally import Tally

_MOST_REPORTS, _REPORTS_OF_A_STREAM = 200_000, 20_000


class SamplePath:
    """A part before a centre, which notes where its statistic stands after each packet."""

    def __init__(self, out: CentreNode) -> None:
        self.out, self.seconds, self.levels = out, [0.0], [0.0]

    def put(self, packet: Packet) -> None:
        """Pass the packet on."""
        listening = self.out.listening
        self.out.put(packet)
        if listening:
            self.seconds.append(self.out.world.seconds)
            self.levels.append(self.out.statistic)


def _path_horizon(plan: Plan) -> int:
    """A stream repeats itself, so its start is enough, unless a change is within reach."""
    config = plan.config
    longest = min(config.horizon, nanoseconds(_MOST_REPORTS / plan.rate))
    if not config.monitoring:
        return longest
    past_change = config.change_at if config.change_at < longest else 0
    return min(longest, past_change + nanoseconds(_REPORTS_OF_A_STREAM / plan.rate))


def sample_paths(
    plan: Plan, hypothesis: int, custom: Custom | None = None
) -> dict[str, SamplePath]:
    """Trial 0, or the start of a long one, replayed on the SimPy engine."""
    if not any(centre.sequential for centre in plan.model.centres):
        return {}
    shorter = replace(plan, config=plan.config._replace(horizon=_path_horizon(plan)))
    world, sensors = first_trial(shorter, hypothesis, custom)
    names = [
        c.name for c in plan.model.centres if c.sequential and c.name not in world.custom.detectors
    ]
    paths = {name: SamplePath(world.centres[name]) for name in names}
    for name, path in paths.items():
        world.links[name].out = path
    if paths:
        world.start(sensors).run()
    return paths


def draw_paths(plan: Plan, pictures: dict[str, Any], file: Path) -> None:
    """Draw each centre's statistic against time in the first trial, from `pictures_of`."""
    from netsim.io.pictures import new_figure, save_figure  # noqa: PLC0415

    figure = new_figure(10, 4)
    panels = figure.subplots(1, len(plan.hypotheses), sharey=True, squeeze=False)[0]
    for hypothesis, axes in zip(plan.hypotheses, panels, strict=True):
        lines = []
        paths = [p for p in pictures["paths"] if p["hypothesis"] in (None, f"h{hypothesis}")]
        for path in paths:
            lines += axes.step(path["seconds"], path["levels"], where="post", linewidth=1.2)
            for threshold in set(path["thresholds"]):
                axes.axhline(threshold, color=lines[-1].get_color(), linestyle="--", linewidth=0.8)
        end = max((path["seconds"][-1] for path in paths), default=0)
        if plan.config.change_at != NEVER and plan.config.change_at / SECOND < end:
            axes.axvline(plan.config.change_at / SECOND, color="black", linestyle=":")
        title = (
            "The first stream" if plan.config.monitoring else f"The first trial under H{hypothesis}"
        )
        cut_short = 0.99 * _path_horizon(plan) < end * SECOND < 0.99 * plan.config.horizon
        axes.set(title=title + ", at its start" * cut_short, xlabel="seconds")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("statistic (dashed: thresholds)")
    figure.legend(lines, [p["centre"] for p in paths], loc="outside right center", frameon=False)
    save_figure(figure, file, force=True)


_MOST_STRETCHES = 400


def pictures_of(
    plan: Plan, tally: Tally | None = None, custom: Custom | None = None
) -> dict[str, Any]:
    """With no tally, the map has a run of its own. `work` is their cost, in SimPy's reports."""
    bounds = {c.name: (c.calibration.lower, c.calibration.upper) for c in plan.model.centres}
    reach = 1.2 * float(np.abs(list(bounds.values())).max(initial=0))
    paths, steps = [], 0
    for hypothesis in () if plan.model.scenario.network_alone else plan.hypotheses:
        for name, path in sample_paths(plan, hypothesis, custom).items():
            steps += len(path.levels)
            truth = None if plan.config.monitoring else f"h{hypothesis}"
            about = {"centre": name, "hypothesis": truth, "thresholds": bounds[name]}
            paths.append(about | _thinned(path, reach))
    drawing = map_data(plan, tally)
    return {
        "paths": paths,
        "change": None if plan.config.change_at == NEVER else plan.config.change_at / SECOND,
        "map": drawing,
        "work": steps
        + int(plan.fleet.first[-1] + plan.reports * bool(paths))
        + (drawing["work"] if drawing else 0),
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
