"""What a report draws of one scenario beyond its figures: sample paths and the network map."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agents.packet import Packet
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.engines.runner import choose_engine
from netsim.engines.simpy.parts import CentreNode
from netsim.engines.simpy.replay import first_trial
from netsim.network.state import NOBODY, SINK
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


_MOST_PANELS = 12
_MOST_AS_VECTORS = 1000


def map_svg(plan: Plan, tally: Tally | None = None) -> str | None:
    """The map as inline SVG, from a run's tally or a short run; None if nothing is placed."""
    scenario = plan.model.scenario
    if not (
        plan.network and (scenario.network.path_loss or any(g.placement for g in scenario.hardware))
    ):
        return None
    if tally is None:
        engine = choose_engine(plan)
        trials = range(min(scenario.trials, 4 * engine.batch_size(plan)))
        tally = Tally.of(plan, engine.simulate(plan, 0, trials))
    from netsim.io.pictures import inline_svg  # noqa: PLC0415

    return inline_svg(_map_figure(plan, tally))


def _map_figure(plan: Plan, tally: Tally) -> Any:
    from matplotlib.collections import LineCollection  # noqa: PLC0415

    from netsim.io.pictures import new_figure  # noqa: PLC0415

    assert plan.network
    centres, nodes = list(plan.model.scenario.centres.items())[:_MOST_PANELS], plan.network.nodes
    places, sites = plan.network.geometry.positions, plan.network.geometry.sites
    geometry = plan.network.geometry
    sinks = geometry.owners == plan.config.reference
    sink = sites[sinks][geometry.gains[:, sinks].argmax(axis=1)]
    parents = np.where((nodes["parent"] == SINK)[:, None], sink, places[nodes["parent"].clip(0)])
    columns, dense = min(len(centres), 3), len(nodes) > _MOST_AS_VECTORS
    rows = math.ceil(len(centres) / columns)
    figure = new_figure(3.6 * columns + 1.2, 3.7 * rows)
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    with np.errstate(invalid="ignore"):
        shares = tally.arrays["received"] / tally.arrays["made"][:, None]
    size = float(np.clip(5000 / len(nodes), 0.3, 40))
    for number, (axes, (name, centre), received) in enumerate(
        zip(panels, centres, shares.T, strict=False)
    ):
        if plan.network.settings["tree"][0]:
            routes = list(np.stack([places, parents], axis=1)[nodes["parent"] != NOBODY])
            axes.add_collection(
                LineCollection(routes, colors="0.75", linewidths=0.6, rasterized=dense)
            )
        dots = axes.scatter(
            *places.T,
            c=received,
            s=size,
            vmin=0,
            vmax=1,
            zorder=3,
            plotnonfinite=True,
            rasterized=dense,
        )
        dots.set_cmap(dots.get_cmap().with_extremes(bad="0.85"))
        axes.plot(
            *sites[geometry.owners == number].T,
            "*",
            markersize=16,
            color="crimson",
            mec="white",
            zorder=4,
        )
        axes.set(title=f"{name} (star), {centre.kind}", xlabel="metres", aspect="equal")
    everything = np.vstack([places, sites[geometry.owners < _MOST_PANELS]])
    border = 0.06 * np.ptp(everything, axis=0).max() + 1
    lowest, highest = everything.min(axis=0) - border, everything.max(axis=0) + border
    panels[0].set(xlim=(lowest[0], highest[0]), ylim=(lowest[1], highest[1]))
    for unused in panels[len(centres) :]:
        unused.set_visible(False)
    figure.colorbar(dots, ax=panels.tolist(), label="share of its reports heard", shrink=0.8)
    return figure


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
    for hypothesis in () if plan.model.scenario.network_alone else plan.hypotheses:
        for name, path in sample_paths(plan, hypothesis, custom).items():
            steps += len(path.levels)
            truth = None if plan.config.monitoring else f"h{hypothesis}"
            about = {"centre": name, "hypothesis": truth, "thresholds": bounds[name]}
            paths.append(about | _thinned(path, reach))
    horizon = min(plan.config.horizon, nanoseconds(_MOST_REPORTS_FOR_A_MAP / plan.rate))
    drawing = map_svg(replace(plan, config=plan.config._replace(horizon=horizon)), tally)
    return {
        "paths": paths,
        "change": None if plan.config.change_at == NEVER else plan.config.change_at / SECOND,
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
