"""A picture of each centre's statistic against time, in the first trial of a run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from agents.sequential import FINAL_LEVEL, LEVEL, SAMPLES, UNIT
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.engines.batch import Batch, new_controls
from netsim.engines.plan import Plan
from netsim.engines.timers import Timer
from netsim.engines.world import Centre, Custom, Report, World

_MOST_REPORTS = 200_000


@dataclass
class SamplePath:
    """Where one centre's statistic stood after each report, in natural-log units."""

    seconds: list[float] = field(default_factory=lambda: [0.0])
    levels: list[float] = field(default_factory=lambda: [0.0])


def sample_paths(
    plan: Plan, hypothesis: int, custom: Custom | None = None
) -> dict[str, SamplePath]:
    """Trial 0, replayed on the SimPy engine for at most its first 200,000 or so reports."""
    horizon = min(plan.rules.horizon, nanoseconds(_MOST_REPORTS / plan.rate))
    shorter = replace(plan, rules=plan.rules._replace(horizon=horizon))
    batch = Batch.blank(shorter, hypothesis, range(1), new_controls())
    world = World(shorter, batch, 0, custom or Custom())
    names = [name for name in world.centres if name not in world.custom.detectors]
    paths = {name: _follow(world.centres[name]) for name in names}
    world.run()
    return paths


def _follow(centre: Centre) -> SamplePath:
    path, receive = SamplePath(), centre.receive

    def receive_and_note(packet: Timer | Report) -> None:
        listening = centre.listening
        receive(packet)
        if listening:
            path.seconds.append(centre.world.seconds)
            path.levels.append(centre.test[LEVEL if centre.test[SAMPLES] else FINAL_LEVEL] / UNIT)

    centre.receive = receive_and_note  # type: ignore[method-assign]
    return path


def draw_paths(plan: Plan, file: Path, custom: Custom | None = None) -> None:
    """Draw each centre's statistic against time in the first trial."""
    from netsim.io.pictures import new_figure, save_figure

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
