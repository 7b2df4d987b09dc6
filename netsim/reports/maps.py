"""The network's map: where the sensors stand, and how much each centre hears of each."""

import colorsys
import math
from dataclasses import replace
from typing import Any

import numpy as np

from agents.arrays import Floats
from netsim.clock import nanoseconds
from netsim.engines.plan import Plan
from netsim.engines.runner import choose_engine
from netsim.network.state import NOBODY, SINK
from netsim.results.network import share_heard
from netsim.results.tally import Tally

_MOST_PANELS = 12
_MOST_AS_VECTORS = 1000
_MOST_ON_A_PAGE = 20_000
_MOST_REPORTS = 2e6
_REPORTS_FOR_ONE_IN_SIMPY = 30
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000", "#777")


def map_data(plan: Plan, tally: Tally | None = None) -> dict[str, Any] | None:
    """What a report draws, from a run's tally or a run of its own; None if nothing is placed."""
    scenario = plan.model.scenario
    if not (
        plan.network and (scenario.network.path_loss or any(g.placement for g in scenario.hardware))
    ):
        return None
    tally, whole = (tally, True) if tally else _own_run(plan)
    geometry, nodes = plan.network.geometry, plan.network.nodes
    kept = np.arange(len(nodes))
    if len(kept) > _MOST_ON_A_PAGE:  # Every nth would draw stripes on a grid.
        kept = np.sort(np.random.default_rng(0).choice(kept, _MOST_ON_A_PAGE, replace=False))
    places, shares = geometry.positions[kept], _shares_heard(tally)[kept].round(4)
    routed = (nodes["parent"][kept] != NOBODY) & bool(plan.network.settings["tree"][0])
    digits = 4 - math.floor(math.log10(np.ptp(places, axis=0).max() or 1))
    return {
        "ids": [plan.model.registry.id_of(number) for number in kept.tolist()],
        "places": places.round(digits).tolist(),
        "routes": np.hstack([places, _parents(plan)[kept]])[routed].round(digits).tolist(),
        "centres": [
            {
                "name": name,
                "sites": geometry.sites[geometry.owners == number].tolist(),
                "shares": [None if math.isnan(s) else s for s in shares[:, number].tolist()],
                "overall": share_heard(tally, number),
            }
            for number, name in enumerate(list(scenario.centres)[:_MOST_PANELS])
        ],
        "sensors": len(nodes),
        "trials": tally.trials,
        "whole": whole,
        "work": tally.totals["sent"] // _REPORTS_FOR_ONE_IN_SIMPY + 5 * len(kept),
    }


def _own_run(plan: Plan) -> tuple[Tally, bool]:
    """The scenario's own trials, and so its very figures, unless they are too long."""
    horizon = min(plan.config.horizon, nanoseconds(_MOST_REPORTS / plan.rate))
    short = replace(plan, config=plan.config._replace(horizon=horizon))
    engine, tally, trials = choose_engine(short), Tally(), plan.model.scenario.trials
    while tally.trials < trials and tally.totals["sent"] < _MOST_REPORTS:
        batch = range(tally.trials, min(tally.trials + engine.batch_size(short), trials))
        for hypothesis in plan.hypotheses:
            tally.add(Tally.of(short, engine.simulate(short, hypothesis, batch)))
    cut = plan.config.monitoring and horizon < plan.config.horizon
    return tally, tally.trials == trials and not cut


def _shares_heard(tally: Tally) -> Floats:
    """[sensor, centre], of the reports that were no longer in flight, as the delivery ratio is."""
    settled = (tally.arrays["made"] - tally.arrays["in_flight"]).astype(float)
    settled[settled == 0] = np.nan
    return np.asarray(np.minimum(tally.arrays["received"] / settled[:, None], 1))


def _parents(plan: Plan) -> Floats:
    """[sensor, axis]: where each sends to."""
    assert plan.network
    geometry, parents = plan.network.geometry, plan.network.nodes["parent"]
    sinks = geometry.owners == plan.config.reference
    sink = geometry.sites[sinks][geometry.gains[:, sinks].argmax(axis=1)]
    relay = geometry.positions[parents.clip(0)]
    return np.asarray(np.where((parents == SINK)[:, None], sink, relay))


def _colours(plan: Plan) -> list[Any]:
    """Each centre's colour on the page, where the legitimate ones come first."""
    kinds = [centre.kind for centre in plan.model.scenario.centres.values()]
    ranks = np.argsort(np.argsort([kind != "matched" for kind in kinds], kind="stable")).tolist()
    return [
        _COLOURS[n]
        if n < len(_COLOURS)
        else colorsys.hls_to_rgb(n * 137.5 / 360 % 1, 0.3 + 0.12 * (n % 3), 0.6)
        for n in ranks
    ]


def map_svg(plan: Plan, tally: Tally) -> str:
    """The map of every sensor, as a file."""
    from matplotlib.collections import LineCollection  # noqa: PLC0415

    from netsim.io.pictures import inline_svg, new_figure  # noqa: PLC0415

    assert plan.network
    centres, nodes = list(plan.model.scenario.centres.items())[:_MOST_PANELS], plan.network.nodes
    places, sites = plan.network.geometry.positions, plan.network.geometry.sites
    geometry = plan.network.geometry
    parents = _parents(plan)
    columns, dense = min(len(centres), 3), len(nodes) > _MOST_AS_VECTORS
    rows = math.ceil(len(centres) / columns)
    figure = new_figure(3.6 * columns + 1.2, 3.7 * rows)
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    shares, colours = _shares_heard(tally), _colours(plan)[:_MOST_PANELS]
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
        for other, colour in enumerate(colours):
            own = other == number
            star: dict[str, Any] = {"markersize": 18 if own else 11, "zorder": 5 - own}
            axes.plot(*sites[geometry.owners == other].T, "*", color=colour, mec="white", **star)
        axes.set(title=f"{name} (large star), {centre.kind}", xlabel="x (m)", aspect="equal")
    everything = np.vstack([places, sites[geometry.owners < _MOST_PANELS]])
    border = 0.06 * np.ptp(everything, axis=0).max() + 1
    lowest, highest = everything.min(axis=0) - border, everything.max(axis=0) + border
    panels[0].set(ylabel="y (m)", xlim=(lowest[0], highest[0]), ylim=(lowest[1], highest[1]))
    for unused in panels[len(centres) :]:
        unused.set_visible(False)
    figure.colorbar(
        dots, ax=panels.tolist(), label="Heard (share of reports no longer in flight)", shrink=0.8
    )
    return inline_svg(figure)
