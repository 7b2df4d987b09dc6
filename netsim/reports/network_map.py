"""A map of a network, with a panel for what each centre hears."""

import math
from typing import Any

import numpy as np

from netsim.engines.plan import Plan
from netsim.engines.runner import choose_engine
from netsim.network.state import SINK
from netsim.results.tally import Tally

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
    sink = sites[plan.rules.reference]
    parents = np.where((nodes["parent"] == SINK)[:, None], sink, places[nodes["parent"].clip(0)])
    columns, dense = min(len(centres), 3), len(nodes) > _MOST_AS_VECTORS
    rows = math.ceil(len(centres) / columns)
    figure = new_figure(3.6 * columns + 1.2, 3.7 * rows)
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    with np.errstate(invalid="ignore"):
        shares = tally.arrays["heard"] / tally.arrays["made"][:, None]
    size = float(np.clip(5000 / len(nodes), 0.3, 40))
    for axes, (name, centre), position, heard in zip(
        panels, centres, sites, shares.T, strict=False
    ):
        if plan.network.settings["tree"][0]:
            routes = list(np.stack([places, parents], axis=1))
            axes.add_collection(
                LineCollection(routes, colors="0.75", linewidths=0.6, rasterized=dense)
            )
        dots = axes.scatter(
            *places.T,
            c=heard,
            s=size,
            vmin=0,
            vmax=1,
            zorder=3,
            plotnonfinite=True,
            rasterized=dense,
        )
        dots.set_cmap(dots.get_cmap().with_extremes(bad="0.85"))
        axes.plot(*position, marker="*", markersize=16, color="crimson", mec="white", zorder=4)
        axes.set(title=f"{name} (star), {centre.kind}", xlabel="metres", aspect="equal")
    everything = np.vstack([places, sites[:_MOST_PANELS]])
    border = 0.06 * np.ptp(everything, axis=0).max() + 1
    lowest, highest = everything.min(axis=0) - border, everything.max(axis=0) + border
    panels[0].set(xlim=(lowest[0], highest[0]), ylim=(lowest[1], highest[1]))
    for unused in panels[len(centres) :]:
        unused.set_visible(False)
    figure.colorbar(dots, ax=panels.tolist(), label="share of its reports heard", shrink=0.8)
    return figure
