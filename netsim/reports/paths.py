"""A picture of each centre's statistic against time, in the first trial of a run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from agents.packet import Packet
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.engines.simpy.parts import Centre
from netsim.engines.simpy.world import lone_world

_MOST_REPORTS = 200_000


class SamplePath:
    """A part before a centre, which notes where its statistic stands after each packet."""

    def __init__(self, out: Centre) -> None:
        self.out, self.seconds, self.levels = out, [0.0], [0.0]

    def put(self, packet: Packet) -> None:
        """Pass the packet on."""
        listening = self.out.listening
        self.out.put(packet)
        if listening:
            self.seconds.append(self.out.world.seconds)
            self.levels.append(self.out.statistic)


def sample_paths(
    plan: Plan, hypothesis: int, custom: Custom | None = None
) -> dict[str, SamplePath]:
    """Trial 0, replayed on the SimPy engine for at most its first 200,000 or so reports."""
    horizon = min(plan.rules.horizon, nanoseconds(_MOST_REPORTS / plan.rate))
    shorter = replace(plan, rules=plan.rules._replace(horizon=horizon))
    world = lone_world(shorter, hypothesis, 0, custom)
    names = [
        c.name for c in plan.model.centres if c.sequential and c.name not in world.custom.detectors
    ]
    paths = {name: SamplePath(world.centres[name]) for name in names}
    for name, path in paths.items():
        world.links[name].out = path
    if paths:
        world.start(world.sensors).run()
    return paths


def draw_paths(plan: Plan, file: Path, custom: Custom | None = None) -> None:
    """Draw each centre's statistic against time in the first trial."""
    from netsim.io.pictures import new_figure, save_figure  # noqa: PLC0415

    figure = new_figure(10, 4)
    panels = figure.subplots(1, len(plan.hypotheses), sharey=True, squeeze=False)[0]
    bounds = {c.name: (c.calibration.lower, c.calibration.upper) for c in plan.model.centres}
    reach = 1.2 * np.abs(list(bounds.values())).max()
    for hypothesis, axes in zip(plan.hypotheses, panels, strict=True):
        lines, paths = [], sample_paths(plan, hypothesis, custom)
        for name, path in paths.items():
            levels = np.clip(path.levels, -reach, reach)  # a certain symbol's step is infinite
            lines += axes.step(path.seconds, levels, where="post", linewidth=1.2)
            for threshold in set(bounds[name]):
                axes.axhline(threshold, color=lines[-1].get_color(), linestyle="--", linewidth=0.8)
        end = max((path.seconds[-1] for path in paths.values()), default=0)
        if plan.rules.change_at != NEVER and plan.rules.change_at / SECOND < end:
            axes.axvline(plan.rules.change_at / SECOND, color="black", linestyle=":")
        title = (
            "The first stream" if plan.rules.monitoring else f"The first trial under H{hypothesis}"
        )
        cut_short = ", as far as its first 200,000 reports" * (
            end * plan.rate > 0.99 * _MOST_REPORTS
        )
        axes.set(title=title + cut_short, xlabel="seconds")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("statistic (dashed: thresholds)")
    figure.legend(lines, list(paths), loc="outside right center", frameon=False)
    save_figure(figure, file, force=True)
