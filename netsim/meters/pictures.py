"""Pictures of readings, audits and frontiers."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from netsim.io.files import File
from netsim.io.pictures import picture
from netsim.io.tables.readings import Readings
from netsim.io.tables.times import DAY_MS, HOUR_MS

if TYPE_CHECKING:
    from netsim.meters.auditing import Audit
    from netsim.meters.frontier import Frontier

_MOST_COLUMNS, _MOST_ROWS = 800, 400


def draw_readings(readings: Readings, path: File, force: bool = False) -> None:
    """The mean reading through time, which meters reported when, and the mean day."""
    first, last = readings.times.min(), readings.times.max()
    width = max(next(iter(readings.steps()), 1), -(-(last - first + 1) // _MOST_COLUMNS))
    width = DAY_MS * -(-width // DAY_MS) if width > 6 * HOUR_MS else width
    column = (readings.times - first) // width
    meters = len(readings.meters)
    rows, columns = min(meters, _MOST_ROWS), column.max() + 1
    cell = (
        np.repeat(np.arange(meters) * rows // meters, np.diff(readings.starts)) * columns + column
    )
    counts = np.bincount(cell, minlength=rows * columns).reshape(rows, columns)
    edges = (first + width * np.arange(columns + 1)).astype("datetime64[ms]")
    hour = readings.times % DAY_MS // HOUR_MS
    with picture(path, 11, 5.5, force) as figure, np.errstate(invalid="ignore"):
        panels = figure.subplot_mosaic([["mean", "day"], ["cover", "day"]], width_ratios=[3, 1])
        panels["mean"].plot(
            edges[:-1], np.bincount(column, readings.values) / counts.sum(axis=0), lw=0.9
        )
        panels["mean"].set(title="Mean reading", xlim=edges[[0, -1]])
        panels["cover"].pcolormesh(
            edges, np.linspace(0, meters, rows + 1), counts, cmap="Blues", vmin=0
        )
        panels["cover"].set(title="Readings present (white: none)", ylabel="meter")
        if meters == 1:
            panels["cover"].set_yticks([])
        for name in ("mean", "cover"):
            panels[name].xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        day = np.bincount(hour, readings.values, 24) / np.bincount(hour, minlength=24)
        panels["day"].bar(np.arange(24), day, width=1, align="edge")
        panels["day"].set(title="Mean day", xlabel="hour", xticks=range(0, 25, 6))
        figure.suptitle(Path(readings.source).name)


def draw_roc(audit: "Audit", path: File, force: bool = False) -> None:
    """An audit's faults caught against false alarms, for each kind of fault."""
    kinds = list(audit.detectors["netsim"].faults)
    rows = max(-(-len(kinds) // 3), 1)
    with picture(path, 11, 1 + 2.75 * rows, force) as figure:
        panels = figure.subplots(rows, 3, sharex=True, sharey=True, squeeze=False)
        for unused in panels.flat[len(kinds) :]:
            unused.set_visible(False)
        for kind, axes in zip(kinds, panels.flat, strict=False):
            for name, found in audit.detectors.items():
                (line,) = axes.plot(found.roc, found.faults[kind].roc, label=name)
                point = found.false_alarms.value, found.faults[kind].caught.value
                axes.plot(*point, "o", color=line.get_color())
            axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
            axes.set(title=kind, xlim=(-0.01, 0.5), ylim=(0, 1.03))
        figure.supxlabel(f"false alarms in held-out windows (dots: run at alpha {audit.alpha:g})")
        figure.supylabel("faulty windows caught")
        figure.legend(
            *panels[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False
        )


def draw_frontier(frontier: "Frontier", path: File, force: bool = False) -> None:
    """What each encoder keeps against what it gives away."""
    secret = "the appliance being on" if frontier.report == "total" else "the total"
    with picture(path, 11, 4.5, force) as figure:
        one, runs = figure.subplots(1, 2, sharey=True)
        for family in dict.fromkeys(point.family for point in frontier.points):
            points = [point for point in frontier.points if point.family == family]
            ratios = [point.sdr_db for point in points]
            one.plot([point.leakage for point in points], ratios, "o-", label=family)
            runs.plot([point.auc.value for point in points], ratios, "o-")
        chosen = frontier.after
        one.plot(chosen.leakage, chosen.sdr_db, "ko", ms=13, mfc="none", label="chosen")
        runs.plot(chosen.auc.value, chosen.sdr_db, "ko", ms=13, mfc="none")
        one.set(xlabel=f"bits in one symbol about {secret}", xlim=(0, None))
        one.locator_params(axis="x", nbins=5)
        one.set(ylabel=f"SDR of the {frontier.report}, dB")
        runs.set(xlabel=f"AUC of a classifier on {frontier.run} symbols", xlim=(0.48, 1))
        figure.suptitle("On the held-out half")
        figure.legend(loc="outside right center", frameon=False)
