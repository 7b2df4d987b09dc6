"""A table's figures by centre and point, with those that are derived for words and charts."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from netsim.estimates import Estimate, weighted_sum
from netsim.results.columns import CAUSES_IN_WORDS
from netsim.results.frames import FlatTable

LIFETIMES = ("network_first_death", "network_lifetime", "network_projected_lifetime")
"""The first of these that a study has covers the most points."""
_MOST_RIVALS = 3
_OVERALL = ("samples", "time", "error", "first", "first_wrong", "undecided")
_CUT_OFF_UNLESS_ALL = {"change_delay": "change_detected", "network_lifetime": "network_died"}
"""Means over the trials in which something happened. In the others it would have come later."""
_PARTS = {"value": "", "low": "_low", "high": "_high", "bound": "_bound"}


class FigureGrid:
    """The table's columns, and four more kinds unless it has them already.

    `overall_FIGURE` weights H0 and H1 by the priors. `drops_CAUSE` is a share of the reports that
    were no longer in flight, so these and the delivery ratio add up to 1. `broken` marks a
    centre that breaks its error bounds. `network_first_death` joins the lifetimes that were seen
    to those that were projected, where a study has both.
    """

    def __init__(self, table: FlatTable) -> None:
        self.table, self.axes = table, table.axes()
        self.columns, self.scopes = table.columns(), dict(table.scopes)
        self._rows: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, centre in enumerate(self.columns["centre"]):
            self._rows[centre][table.points[row]].append(row)
        self.kinds = {centre: set(self.cells("kind", centre)) for centre in self._rows}
        self.centres = sorted(self._rows, key=lambda centre: self.kinds[centre] != {"matched"})
        """The legitimate one comes first."""
        for figure in _OVERALL:
            self._add_overall(figure)
        self._add_drops()
        if table.broken:
            pairs = zip(table.points, self.columns["centre"], strict=True)
            self._add("broken", "centre", [pair in table.broken for pair in pairs])
        for mean, share in _CUT_OFF_UNLESS_ALL.items():
            if mean in self.columns and share in self.columns:
                bounds = ["lower" if 0 < (each or 0) < 1 else None for each in self.columns[share]]
                self._add(f"{mean}_bound", self.scopes[mean], bounds)
        seen, projected = (self.columns.get(figure) for figure in LIFETIMES[1:])
        if seen and projected:
            either = [b if a is None else a for a, b in zip(seen, projected, strict=True)]
            self._add(LIFETIMES[0], "point", either)
            self._add(
                f"{LIFETIMES[0]}_bound", "point", self.columns.get(f"{LIFETIMES[1]}_bound", [])
            )

    @cached_property
    def foremost(self) -> list[str]:
        """As many centres as words can cover: the legitimate one, and those most often first."""
        legitimate, *rivals = self.centres

        def threat(centre: str) -> float:
            firsts = [*self.cells("overall_first", centre), *self.cells("change_first", centre)]
            return float(max(firsts, default=0))

        kept = sorted(rivals, key=threat, reverse=True)[:_MOST_RIVALS]
        return [legitimate, *(rival for rival in rivals if rival in kept)]

    def name(self, point: int, without: int | None = None) -> str:
        """A point's settings in words, but for one axis and those that have only one value."""
        axes = (axis for n, axis in enumerate(self.axes) if n != without and len(axis.names) > 1)
        return ", ".join(axis.names[axis.place(point)] for axis in axes)

    def cells(self, column: str, centre: str) -> Iterator[Any]:
        """A centre's cells that are not empty."""
        cells = self.columns.get(column)
        rows = (row for rows in self._rows[centre].values() for row in rows)
        return (cells[row] for row in rows if cells and cells[row] is not None)

    def by_point(self, column: str, centre: str) -> dict[int, list[Any]]:
        """A centre's cells, one for each hypothesis, at the points where none is empty."""
        if not (cells := self.columns.get(column)):
            return {}
        found = ((p, [cells[row] for row in rows]) for p, rows in self._rows[centre].items())
        return {point: each for point, each in found if None not in each}

    def broken(self, centre: str) -> set[int]:
        """The points at which a centre breaks its error bounds."""
        return {point for point, each in self.by_point("broken", centre).items() if any(each)}

    def estimates(self, figure: str, centre: str) -> dict[int, Estimate]:
        """By point, for a figure that is not one hypothesis's."""
        found = ((p, self._estimate(figure, rows[0])) for p, rows in self._rows[centre].items())
        return {point: estimate for point, estimate in found if estimate}

    def _estimate(self, figure: str, row: int) -> Estimate | None:
        if figure not in self.columns or self.columns[figure][row] is None:
            return None
        columns = ((part, self.columns.get(figure + end)) for part, end in _PARTS.items())
        return Estimate(**{part: cells[row] for part, cells in columns if cells})

    def _add(self, name: str, scope: str, cells: list[Any]) -> None:
        if name not in self.columns and any(cell is not None for cell in cells):
            self.columns[name], self.scopes[name] = cells, scope

    def _add_overall(self, figure: str) -> None:
        if f"overall_{figure}" in self.columns:
            return
        found: list[Estimate | None] = [None] * len(self.table.points)
        for point, rows in (each for points in self._rows.values() for each in points.items()):
            prior, both = (
                self.table.priors.get(point, 0.5),
                [self._estimate(figure, r) for r in rows],
            )
            if len(both) == 2 and both[0] and both[1]:
                overall = weighted_sum([(1 - prior, both[0]), (prior, both[1])])
                found[rows[0]] = found[rows[1]] = overall
        for part, end in _PARTS.items():
            cells = [each and getattr(each, part) for each in found]
            self._add(f"overall_{figure}{end}", "centre", cells)

    def _add_drops(self) -> None:
        names = {cause: f"network_dropped_{cause}" for cause in CAUSES_IN_WORDS}
        counts = {cause: self.columns[n] for cause, n in names.items() if n in self.columns}
        if not counts:
            return
        parts = zip(self.columns["packets_delivered"], *counts.values(), strict=True)
        settled = [sum(filter(None, row)) for row in parts]
        for cause, cells in counts.items():
            if any(cells):
                pairs = zip(cells, settled, strict=True)
                shares = [None if n is None or not total else n / total for n, total in pairs]
                self._add(f"drops_{cause}", "point", shares)
