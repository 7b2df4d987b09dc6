"""M. Mhanna's thesis (2017), chapters 2 to 4: its tables beside ours, and its figures redrawn."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agents.quantization import limits
from netsim import quantizers
from netsim.io.files import check_folder_free, keeping, together, write_text
from netsim.io.pictures import new_figure, save_figure
from netsim.quantizers.models import frontier
from netsim.quantizers.quantizer import Quantizer
from netsim.reproduce import thesis_tables
from netsim.reproduce.thesis_tables import RHO, designed, distortion, of_y, tested

Drawn = tuple[Figure, str]


def _panels(title: str, rows: int, columns: int, size: float = 4.4) -> tuple[Figure, Any]:
    figure = new_figure(max(size * columns, 6.4), 0.95 * size * rows, title)
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def _finish(axes: Any, across: str, up: str, title: str = "") -> None:
    axes.set(xlabel=across, ylabel=up, title=title)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def _region(title: str, curves: Mapping[str, tuple[float, float | None]]) -> Figure:
    figure, (axes,) = _panels(title, 1, 1)
    for label, (square, rate) in curves.items():
        rho = square**0.5
        hidden = np.linspace(-1.5, limits.gaussian_point(0, rho, rho).equivocation, 200)
        points = [quantizers.gaussian_limit(rho, rho, rate=rate, equivocation=h) for h in hidden]
        axes.plot(hidden, [point.exponent for point in points], label=label)
    axes.axvline(0, color="grey", linewidth=0.8)
    _finish(axes, "equivocation (bits)", "error exponent (bits)")
    return figure


def _figure_2_4() -> Drawn:
    curves = {f"R = {rate}": (0.5, rate) for rate in (0.25, 0.5, 1, 2, 4)}
    return _region("Figure 2.4: Y = Z, squared correlation 0.5", curves), (
        "each curve is flat while the rate binds, then falls with the equivocation. The curves "
        "go on below zero, where (2.55) clamps them: a differential entropy may be negative."
    )


def _figure_2_5() -> Drawn:
    curves = {f"squared correlation {square}": (square, None) for square in (0.3, 0.5, 0.7, 0.9)}
    return _region("Figure 2.5: Y = Z, any rate", curves), (
        "as described, a higher correlation raises the exponent and lowers the equivocation."
    )


@cache
def _frontier(goal: str, levels: int, points: int, **options: Any) -> list[Quantizer]:
    return frontier(designed, goal, levels, points=points, **options)


def _figure_3_2() -> Drawn:
    figure, panels = _panels("Figure 3.2: one bit (dashed: randomised)", 1, 2)
    cases = [
        {f"τ = {vectors}": (vectors, 0.0) for vectors in (1, 2, 5, 10)},
        {f"rho_z = {rho_z}": (1, rho_z) for rho_z in (0.0, 0.3, 0.6, 0.9)},
    ]
    for axes, curves, title in zip(panels, cases, ("(a)", "(b)"), strict=True):
        for index, (label, (vectors, rho_z)) in enumerate(curves.items()):
            for hard in (True, False):
                designs = _frontier("detect", 2, 11, rho_z=rho_z, deterministic=hard)
                leaks = [one.report.leakage for one in designs]
                distances = [-vectors * np.log(one.report.bhattacharyya or 1) for one in designs]
                style = f"C{index}{'-' if hard else '--'}"
                axes.plot([*leaks, 2], [*distances, distances[-1]], style, label=label * hard)
        _finish(axes, "leakage (bits a reading)", "Bhattacharyya distance (nats)", title)
    return figure, (
        "the distance saturates at the critical leakage. Where the text gives that as 1 for "
        "rho_z = 1, it means rho_z = 0."
    )


def _rocs(title: str, rows: int, cases: dict[str, dict[str, tuple[Quantizer, int]]]) -> Figure:
    figure, panels = _panels(title, rows, len(cases) // rows)
    for axes, (heading, curves) in zip(panels, cases.items(), strict=True):
        quantizers.plot_roc({label: tested(*case) for label, case in curves.items()}, axes)
        axes.set(title=heading, xscale="log", xlim=(1e-3, 1))
    return figure


def _figure_3_3() -> Drawn:
    def bit(budget: float, rho_z: float = 0) -> Quantizer:
        return designed("detect", 2, leakage=budget, rho_z=rho_z)

    rates = ((1, 0.25), (1, 0.5), (1, 1), (2, 1.489), (2, 2))
    cases = {
        "(a) τ = 1": {
            f"R = {rate}, leakage {budget}": (designed("detect", 2**rate, leakage=budget), 1)
            for rate, budget in rates
        },
        "(b) τ = 10": {f"leakage {budget}": (bit(budget), 10) for budget in (0.25, 0.5, 0.75, 1)},
        "(c) τ = 10, side information": {
            f"rho_z = {rho_z}, leakage {budget}": (bit(budget, rho_z), 10)
            for budget in (0.5, 1)
            for rho_z in (0.3, 0.6)
        },
    }
    return _rocs("Figure 3.3: scalar quantizers", 1, cases), (
        "as described, a tighter budget or a better informed eavesdropper costs misses."
    )


def _figure_3_4() -> Drawn:
    figure, panels = _panels("Figure 3.4: cells for detection", 3, 4, 3.3)
    free = [(2, 2, None), (4, 2, None), (16, 2, None), (8, 3, None)]
    private = [(4, 2, budget) for budget in (0.9, 0.7, 0.5, 0.3)]
    finer = [(8, 2, 1.3), (8, 2, 0.9), (32, 2, 2.0), (32, 2, 1.4)]
    for axes, (levels, dim, budget) in zip(panels, free + private + finer, strict=True):
        quantizer = designed("detect", levels, dim=dim, leakage=budget)
        quantizers.plot_cells(quantizer, axes)
        axes.set_title(f"n = {dim}, M = {levels}, leakage {quantizer.report.leakage:.2f}")
    return figure, (
        "the panels are set by a budget where the thesis sets a multiplier. As there, one cell "
        "grows and others fall out of use as the leakage shrinks. For n = 3 a slice is shown."
    )


def _figure_3_5() -> Drawn:
    def case(levels: int, dim: int, vectors: int, **options: Any) -> tuple[Quantizer, int]:
        return designed("detect", levels, dim=dim, **options), vectors

    private = {
        f"n = {dim}, leakage {budget}": case(2**dim, dim, 4 // dim, leakage=budget)
        for budget in (0.85, 0.4)
        for dim in (1, 4)
    }
    private["n = 1, leakage 0.4, randomised"] = case(2, 1, 4, leakage=0.4, deterministic=False)
    cases = {
        "(a) small rates, τ = 1": {
            f"n = {dim}, R = {bits / dim:g}": case(2**bits, dim, 1)
            for bits, dim in ((1, 1), (2, 4), (3, 6), (4, 8))
        },
        "(b) R = 0.5, 16 readings": {
            f"n = {dim}": case(2 ** (dim // 2), dim, 16 // dim) for dim in (2, 4, 8)
        },
        "(c) R = 1, 4 readings": {f"n = {dim}": case(2**dim, dim, 4 // dim) for dim in (1, 2, 4)},
        "(d) R = 1, 4 readings, with a budget": private,
    }
    *_, scalar, vector, random = (tested(*each).beta for each in private.values())
    return _rocs("Figure 3.5: vector against scalar quantizers", 2, cases), (
        f"at leakage 0.4 and 1% false alarms, the thesis's scalar quantizer misses {scalar:.3f} "
        f"and its vector one {vector:.3f}; a randomised scalar one misses {random:.3f}. "
        "So the large gain that the thesis reports for vectors under a budget does not appear on "
        "fresh readings. It scores designs on their training points, a likely cause. "
        "In (c), n = 2 coincides with n = 1, as its best four cells are the quadrants."
    )


def _figure_4_3() -> Drawn:
    figure, panels = _panels("Figure 4.3: cells and codewords at R = 2", 1, 3)
    cases = (("recover-x", RHO), ("recover-y", RHO), ("recover-y", 0.6))
    for axes, (goal, rho) in zip(panels, cases, strict=True):
        quantizers.plot_cells(designed(goal, 16, rho, dim=2), axes)
        axes.set_title(goal if goal == "recover-x" else f"{goal}, correlation {rho}")
    return figure, (
        "as described, the correlation scales the codewords and leaves the cells alike; any "
        "rotation of them is as good. In (4.33), the cells for X should use X's codewords."
    )


def _figure_4_4() -> Drawn:
    figure, (left, right) = _panels("Figure 4.4: rate and distortion, with no budget", 1, 2)
    for index, rho in enumerate((1, 0.9, RHO)):
        name, fine = "X" if rho == 1 else f"Y, correlation {rho}", np.linspace(0, 5, 100)
        for dim, top, style in ((1, 5, "o-"), (5, 2, "s--")):
            losses = [1, *(of_y(distortion(rate, dim), rho) for rate in range(1, top + 1))]
            left.plot(losses, range(top + 1), f"C{index}{style}", ms=4, label=f"{name}, n = {dim}")
        left.plot([of_y(4.0**-rate, rho) for rate in fine], fine, f"C{index}:")
    _finish(left, "distortion", "rate (bits a reading)", "(a) dotted: Shannon's limit")
    rhos = np.linspace(0, 1, 50)
    for rate in (1, 2, 3):
        right.plot(rhos, [of_y(distortion(rate, 1), rho) for rho in rhos], label=f"R = {rate}")
    _finish(right, "correlation", "distortion of Y", "(b) n = 1")
    left.legend(fontsize="x-small")
    return figure, "as described; held-out, the gain of n = 5 is smaller than in Table 4.1."


def _figure_4_5() -> Drawn:
    figure, panels = _panels("Figure 4.5: n = 4, R = 1 (dashed: randomised; dotted: limit)", 1, 2)
    titles = {"recover-x": "(a) recover X, hide Y", "recover-y": "(b) recover Y, hide X"}
    for axes, (goal, title) in zip(panels, titles.items(), strict=True):
        for index, rho in enumerate((0.6, RHO)):
            for hard in (True, False):
                designs = _frontier(goal, 16, 5, rho_y=rho, dim=4, deterministic=hard)
                reports = [one.report for one in designs]
                leaks = [report.leakage for report in reports]
                style, label = f"C{index}{'o-' if hard else '--'}", f"correlation {rho}" * hard
                axes.plot([report.distortion for report in reports], leaks, style, label=label)
            axes.plot([each.limit.value for each in reports if each.limit], leaks, f"C{index}:")
        _finish(axes, "distortion", "leakage (bits a reading)", title)
    return figure, (
        "the panels follow the caption; the thesis's text swaps them. Panel (a) shows I(Y;J) "
        "itself, which is lower than the bound (4.40) that the thesis puts in its place."
    )


FIGURES = {
    "2.4": _figure_2_4,
    "2.5": _figure_2_5,
    "3.2": _figure_3_2,
    "3.3": _figure_3_3,
    "3.4": _figure_3_4,
    "3.5": _figure_3_5,
    "4.3": _figure_4_3,
    "4.4": _figure_4_4,
    "4.5": _figure_4_5,
}


def reproduce(out: Path, progress: Callable[[float], None] = lambda _: None) -> str:
    """Write the figures and the comparison into `out`, and return the comparison."""
    figures = {f"figure-{number}.png": draw for number, draw in FIGURES.items()}
    check_folder_free(out, [*figures, "thesis.txt"])
    sections, steps = [], len(thesis_tables.TABLES) + len(figures)
    for table in thesis_tables.TABLES:
        sections.append(table())
        progress(len(sections) / steps)
    drawn = {}
    for name, draw in figures.items():
        drawn[name], remark = draw()
        sections.append(thesis_tables.wrapped(f"{name}: {remark}"))
        progress(len(sections) / steps)
    text = "\n\n".join(sections)
    with keeping(text), together():
        for name, figure in drawn.items():
            save_figure(figure, out / name, private=False)
        write_text(out / "thesis.txt", text + "\n", private=False)
    return text
