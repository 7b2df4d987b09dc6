"""`netsim reproduce paper`: Figures 1 to 7 of Zhang and Wang, and its printed values checked."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats
from agents.encryption import paper as algorithm
from agents.encryption.problem import Flip, Problem, flipped
from netsim.io.duck import write_csv
from netsim.io.files import check_folder_free, keeping, together, writing
from netsim.io.pictures import save_figure
from netsim.io.text import text_table
from netsim.reproduce import paper_numbers as numbers
from netsim.reproduce import paper_pictures as pictures
from netsim.reproduce.paper_numbers import Row

_TABLE = "paper-values.csv"
_FILES = [_TABLE, *(f"figure-{n}.{kind}" for n in range(1, 8) for kind in ("png", "csv"))]
_SLOWDOWNS = [0.1, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 1.75]
_GAPS = [0.25, 1, 2, 5, 10, 20, 30, 40]


class _Claim(NamedTuple):
    quantity: str
    printed: str
    computed: str
    agrees: bool


def reproduce(out: Path, progress: Callable[[float], None] = lambda _: None) -> str:
    """Write each figure as a picture and a CSV file, and return the table of printed values."""
    check_folder_free(out, _FILES)
    problem = numbers.problem_of({})
    planes = numbers.surfaces(problem)
    rows = {
        1: numbers.curves(numbers.FIGURE_1, [(0, 0.2), (0.05, 0.05)]),
        2: planes["h0"],
        3: planes["h1"],
        4: planes["gap"],
        5: planes["gap"],
        6: numbers.curves({}, [(0, 0), (0.05, 0.05)]),
        7: numbers.curves({}, [(0, 0.05), (0, 0.1)]),
    }
    claims = [*_design_claims(problem), *_curve_claims(rows)]
    progress(0.5)
    lines = [[*claim[:3], "yes" if claim.agrees else "NO"] for claim in claims]
    table = text_table(["quantity", "printed", "computed", "agrees"], lines)
    with keeping(table), together():
        _draw(out, rows)
        for number, figure in rows.items():
            _write_csv(out / f"figure-{number}.csv", figure)
        _write_csv(out / _TABLE, [claim._asdict() for claim in claims])
    return f"{table}\nWrote Figures 1 to 7, their numbers and this table to {out}"


def _draw(out: Path, rows: dict[int, list[Row]]) -> None:
    slowdown, gap = "the LFC's slowdown under", "the EFC's mean samples less the LFC's"
    figures = [
        pictures.curves("Figure 1: both centres at p = 0.7 and q = 0.3", rows[1], paper_form=True),
        pictures.contours(f"Figure 2: {slowdown} H0", rows[2], _SLOWDOWNS, numbers.BUDGET[0]),
        pictures.contours(f"Figure 3: {slowdown} H1", rows[3], _SLOWDOWNS, numbers.BUDGET[1]),
        pictures.surface(f"Figure 4: {gap}", rows[4]),
        pictures.contours(f"Figure 5: {gap}", rows[5], _GAPS),
        pictures.curves("Figure 6: with no flips or equal ones, the centres coincide", rows[6]),
        pictures.curves("Figure 7: the paper's optimal flips, and weaker ones", rows[7]),
    ]
    for number, figure in enumerate(figures, 1):
        save_figure(figure, out / f"figure-{number}.png", private=False)


def _write_csv(file: Path, rows: list[Row]) -> None:
    with writing(file, private=False) as draft:
        write_csv({name: [row[name] for row in rows] for name in rows[0]}, draft)


def _number(quantity: str, printed: str, value: float) -> _Claim:
    return _Claim(
        quantity, printed, f"{value:.7g}", math.isclose(value, float(printed), rel_tol=1e-3)
    )


def _design_claims(problem: Problem) -> Iterator[_Claim]:
    """Sections IV-C and IV-D."""
    solution, square = algorithm.solve(problem), numbers.flip_grid()
    yield _number("largest affordable psi0", "0.08", solution.corners[0, 0])
    yield _number("largest affordable psi1", "0.1", solution.corners[1, 1])
    yield _number("optimal psi0", "0", solution.flip[0])
    yield _number("optimal psi1", "0.1", solution.flip[1])
    worse, better = algorithm.objective(problem, np.array([[0.08, 0], [0, 0.1]]))
    yield _number("asymptotic gap at [0, 0.1] over that at [0.08, 0]", "1.756", better / worse)
    wires, gaps = flipped(problem.public, square), algorithm.objective(problem, square)
    slowdowns = problem.leading_slowdown(wires)
    everywhere = {
        "C1 holds for flips up to 0.2": problem.keeps_margin(wires),
        "C2 holds for flips up to 0.2": algorithm.slopes_point_to_corners(problem, square),
        "slowdowns rise with each flip (Lemma 1)": np.concatenate(
            [(np.diff(slowdowns, axis=axis) > 0).ravel() for axis in (0, 1)]
        ),
        "the asymptotic gap is never negative (Lemma 2)": gaps > -1e-9,
    }
    for quantity, holds in everywhere.items():
        yield _Claim(quantity, "everywhere", f"{holds.mean():.1%} of the grid", bool(holds.all()))
    psi0, psi1 = square.reshape(-1, 2)[gaps.argmax()]
    peak = f"[{psi0:g}, {psi1:g}]"
    yield _Claim("the peak of Figure 4", "a far corner", peak, {psi0, psi1} == {0, 0.2})


def _curve_claims(rows: dict[int, list[Row]]) -> Iterator[_Claim]:
    def means(figure: int, flip: Flip, column: str) -> Floats:
        """The LFC's and the EFC's, from the tightest bound to the loosest."""
        mine = [row for row in rows[figure] if (row["psi0"], row["psi1"]) == flip and row[column]]
        return np.array([row[column] for row in mine]).reshape(2, -1)

    def gaps(figure: int, flip: Flip) -> list[float]:
        lfc, efc = means(figure, flip, "simulated")
        return [float(gap) for gap in efc - lfc]

    equal = (0.05, 0.05)
    yield _number("largest simulated gap at [0, 0]", "0", max(map(abs, gaps(6, (0, 0)))))
    yield _number("largest simulated gap at [0.05, 0.05]", "0", max(map(abs, gaps(6, equal))))
    ratios = np.divide(*means(1, equal, "asymptotic")[::-1])
    yield _number("largest M_E / M_L at [0.05, 0.05]", "1", ratios.max())
    best, weaker = (gaps(7, flip) for flip in ((0, 0.1), (0, 0.05)))
    yield _Claim(
        "simulated gap at [0, 0.1] against [0, 0.05], at 1e-10",
        "larger",
        f"{best[0]:.2f} against {weaker[0]:.2f}",
        best[0] > weaker[0],
    )
    yield _Claim(
        "simulated gap at [0, 0.1], from 1e-3 to 1e-10",
        "grows",
        f"{best[-1]:.2f} to {best[0]:.2f}",
        best[0] > best[-1],
    )
