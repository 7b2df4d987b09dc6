"""A comparison as one picture: a row of panels, with a band across them for each scheme."""

import math
from pathlib import Path
from typing import Any

from netsim.estimates import Bound
from netsim.io.pictures import picture
from netsim.io.text import printable
from netsim.studies.comparison import Comparison

_COLOURS = {
    "legitimate": "#0072b2",
    "naive": "#e69f00",
    "learning": "#d55e00",
    "informed": "#000000",
}
_MARKERS = {None: "o", "lower": ">", "upper": "<", "neither": "x"}
_CUT_OFF: dict[Bound, str] = {"lower": "at least", "upper": "at most", "neither": "cut off"}
_PANELS = {
    "energy": "Joules for a decision",
    "time": "Seconds to a decision",
    "right": "Share of trials right\n(dotted: a guess; bar: no answer)",
    "lead": "The legitimate centre's lead, s\n(tick: the network's; bar: the scheme's)",
}
_STEP = 0.2
_WIDEST_LINEAR = 10
"""A time of more than this many of the legitimate centre's makes the scales logarithmic."""


def draw_comparison(comparison: Comparison, file: Path, force: bool = False) -> None:
    """Draw what each scheme costs the legitimate centre, and how its eavesdroppers fare."""
    schemes, everyone = comparison.schemes, comparison.contenders
    figures = [name for name in _PANELS if any(getattr(each, name) for each in everyone)]
    with picture(file, 1 + 3.1 * len(figures), 5.6, force) as figure:
        figure.suptitle(printable(comparison.scenario.title) or "What each scheme buys and costs")
        row = figure.subplots(1, len(figures), sharey=True)
        panels = dict(zip(figures, row, strict=True))
        for name, axes in panels.items():
            _draw_panel(axes, name, comparison)
        labels = [name + "\n(does not apply)" * bool(s.reason) for name, s in schemes.items()]
        row[0].set(yticks=range(len(schemes)), yticklabels=labels, ylim=(len(schemes) - 0.5, -0.5))
        panels["right"].set_xlim(-0.05, 1.05)
        panels["right"].axvline(comparison.guess, color="0.4", linestyle=":")
        panels["lead"].axvline(0, color="0.4", linewidth=0.8)
        typical, longest = everyone[0].time.value, max(each.time.value for each in everyone)
        if longest > _WIDEST_LINEAR * typical > 0:
            panels["time"].set_xscale("log")
            panels["lead"].set_xscale("symlog", linthresh=10 ** round(math.log10(typical)))
            for axes in (panels["time"], panels["lead"]):
                axes.xaxis.set_major_formatter("{x:,g}")
                axes.xaxis.set_minor_formatter("")
                axes.autoscale(axis="x")
        else:
            panels["time"].set_xlim(0, 1.08 * longest or 1)
        if "energy" in panels:
            panels["energy"].set_xlim(0, 1.08 * panels["energy"].get_xlim()[1])
            panels["energy"].locator_params(axis="x", nbins=4)
        keys = [(name, colour, "o") for name, colour in _COLOURS.items()]
        bounds = {mean.bound for each in everyone for mean in (each.time, each.lead) if mean}
        keys += [(words, "0.5", _MARKERS[b]) for b, words in _CUT_OFF.items() if b in bounds]
        handles = [row[0].plot([], [], m, color=c, label=words)[0] for words, c, m in keys]
        figure.legend(handles=handles, loc="outside lower center", ncols=len(keys), frameon=False)


def _draw_panel(axes: Any, figure: str, comparison: Comparison) -> None:
    axes.set_title(_PANELS[figure], fontsize=10)
    axes.use_sticky_edges = False
    axes.tick_params(axis="y", length=0)
    for band, scheme in enumerate(comparison.schemes.values()):
        if band % 2 == 0:
            axes.axhspan(band - 0.5, band + 0.5, color="0.95", zorder=0)
        for place, (centre, each) in enumerate(scheme.contenders.items()):
            if (estimate := getattr(each, figure)) is None:
                continue
            y, colour = band + (place - 1.5) * _STEP, _COLOURS[centre]
            if figure == "lead" and each.network_lead:
                start = each.network_lead.value
                axes.barh(y, estimate.value - start, 0.7 * _STEP, start, color=colour, alpha=0.3)
                axes.plot(start, y, "|", color=colour, markersize=9)
            if figure == "right" and not comparison.scenario.race:
                open_share = each.undecided.value
                axes.barh(y, open_share, 0.7 * _STEP, estimate.value, color=colour, alpha=0.3)
            if estimate.high is not None and not estimate.bound:
                axes.plot([estimate.low, estimate.high], [y, y], color=colour, linewidth=1)
            axes.plot(estimate.value, y, _MARKERS[estimate.bound], color=colour, markersize=6)
