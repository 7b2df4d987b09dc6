"""The paper's figures, each drawn from the rows of its CSV file."""

from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agents.arrays import Floats
from netsim.io.pictures import new_figure
from netsim.reproduce.paper_numbers import AXIS, Row

_COLOURS = ("#0072b2", "#d55e00")
_MARKS = {"lfc": ("o", "-"), "efc": ("x", "--")}
_PANELS = {
    "asymptotic": "the paper's asymptotic form",
    "exact": "exact, with calibrated thresholds",
}


def curves(title: str, rows: list[Row], paper_form: bool = False) -> Figure:
    """Exact curves over simulated points; with `paper_form`, the dominant terms beside them."""
    figure = new_figure(11 if paper_form else 8, 4.8, title)
    columns = ["asymptotic", "exact"] if paper_form else ["exact"]
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        _draw_curves(axes, rows, column)
        subtitle = "dominant terms (13, 14, 52, 53)"
        if column == "exact":
            subtitle = "lines: exact; points: 10,000 simulated trials under each hypothesis"
        axes.set_title(subtitle, fontsize=10)
        axes.set(xscale="log", xlabel=r"error bounds $\alpha^* = \beta^*$")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("mean samples")
    panels[-1].legend(frameon=False, handlelength=3)
    return figure


def _draw_curves(axes: Axes, rows: list[Row], column: str) -> None:
    for index, ((flip, centre), group) in enumerate(
        groupby(rows, lambda row: ((row["psi0"], row["psi1"]), row["centre"]))
    ):
        series, colour, (marker, dashes) = list(group), _COLOURS[index // 2], _MARKS[centre]
        if column == "exact":
            points = [(row["bound"], row["simulated"]) for row in series if row["simulated"]]
            axes.plot(*np.transpose(points), marker, color=colour, fillstyle="none", markersize=8)
        line = np.transpose([(row["bound"], row[column]) for row in series])
        width = 2 if centre == "efc" else 1  # so that the dashes show where two curves coincide
        axes.plot(*line, dashes, color=colour, linewidth=width)
        label = rf"{centre.upper()}, $\Psi$ = [{flip[0]:g}, {flip[1]:g}]"
        axes.plot([], [], marker + dashes, color=colour, lw=width, fillstyle="none", label=label)


def contours(
    title: str, rows: list[Row], levels: list[float], budget: float | None = None
) -> Figure:
    """The paper's contours beside the exact ones, with the edge of a budget in red."""
    figure = new_figure(10.5, 5, title)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (column, subtitle) in zip(panels, _PANELS.items(), strict=True):
        values = _square(rows, column)
        shades = axes.contourf(AXIS, AXIS, values, levels, colors=_shades(levels), extend="both")
        if column == "asymptotic":
            axes.clabel(axes.contour(shades, colors="black", linewidths=0.6), fmt="%g", fontsize=8)
        if budget:
            edge = axes.contour(AXIS, AXIS, values, [budget], colors="#c00000", linewidths=1.6)
            axes.clabel(edge, fmt="budget %g", fontsize=9)
        axes.set_title(subtitle, fontsize=10)
        axes.set(xlabel=r"$\psi_0$", aspect="equal", xticks=AXIS[::10], yticks=AXIS[::10])
    panels[0].set_ylabel(r"$\psi_1$")
    figure.colorbar(shades, ax=panels, shrink=0.8, ticks=levels, format="%g")
    return figure


def surface(title: str, rows: list[Row]) -> Figure:
    """The paper's surface over both flips, beside the exact one."""
    figure = new_figure(10.5, 5, title)
    top = max(row[column] for row in rows for column in _PANELS)
    panels = figure.subplots(1, 2, subplot_kw={"projection": "3d"})
    for axes, (column, subtitle) in zip(panels, _PANELS.items(), strict=True):
        axes.plot_surface(*np.meshgrid(AXIS, AXIS), _square(rows, column), cmap="viridis")
        axes.set(xlabel=r"$\psi_0$", ylabel=r"$\psi_1$", zlabel="samples", zlim=(0, top))
        axes.set(xticks=AXIS[::10], yticks=AXIS[::10])
        axes.set_title(subtitle, fontsize=10)
        axes.view_init(22, -125)
        axes.set_box_aspect(None, zoom=0.9)
    return figure


def _square(rows: list[Row], column: str) -> Floats:
    return np.array([row[column] for row in rows]).reshape(len(AXIS), len(AXIS))


def _shades(levels: list[float]) -> list[tuple[float, float, float]]:
    """Equal steps of blue, however unequal the levels."""
    return [(1 - 0.8 * x, 1 - 0.5 * x, 1 - 0.25 * x) for x in np.linspace(0, 1, len(levels) + 1)]
