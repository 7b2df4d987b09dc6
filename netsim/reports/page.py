"""The report: one file that holds its own data, style and scripts, and may fetch nothing.

Users' text reaches the page in two ways only: escaped here, or as JSON that the scripts put into
text nodes. The page's policy lets no script run but its own.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.io.files import file_digest
from netsim.reports.exact import exact_values
from netsim.reports.pictures import pictures_of
from netsim.reports.recipe import paths_in, shareable_toml
from netsim.reports.versions import versions
from netsim.results.answer import answer
from netsim.results.frames import FlatTable
from netsim.results.histograms import Histograms
from netsim.results.result import Result
from netsim.results.tally import Tally
from netsim.scenario.files import as_table

_SCRIPTS = ("dom.js", "scales.js", "chart.js", "curves.js", "table.js", "report.js")


@dataclass(frozen=True)
class Report:
    title: str
    table: FlatTable
    axes: Sequence[Sequence[str]]
    """The swept keys, grouped by which move together."""
    shape: Sequence[int]
    """The length of each axis."""
    histograms: dict[int, list[dict[str, Any]]]
    """By the number of the point."""
    pictures: dict[int, dict[str, Any]]
    notes: Sequence[str]
    scenario: dict[str, Any]
    """The table that reproduces it."""
    inputs: dict[Path, str]
    """The digest of each input file."""
    command: str
    versions: dict[str, str]

    def html(self) -> str:
        script = '"use strict";\n' + "".join(map(_asset, _SCRIPTS))
        digests = [(path.name, f"SHA-256 {digest}") for path, digest in self.inputs.items()]
        return Template(_asset("page.html")).substitute(
            title=escape(self.title),
            answer=escape(answer(self.table)),
            notes=_each("<li>{}</li>", zip(self.notes)),
            scenario=escape(shareable_toml(self.scenario, self.inputs)),
            command=escape(self.command),
            provenance=_each("<dt>{}</dt><dd>{}</dd>", [*self.versions.items(), *digests]),
            data=json.dumps(self._data(), separators=(",", ":")).replace("<", "\\u003c"),
            style=_asset("style.css"),
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def _data(self) -> dict[str, Any]:
        scopes = self.table.scopes
        columns = [
            {"name": name, "scope": scopes[name], "cells": _for_script(cells, scopes[name])}
            for name, cells in self.table.columns().items()
            if name != "title" or scopes[name] == "setting"
            if any(cell is not None for cell in cells)
        ]
        return {
            "axes": self.axes,
            "shape": self.shape,
            "points": self.table.points,
            "columns": columns,
            "histograms": self.histograms,
            "pictures": self.pictures,
        }


def run_report(
    plan: Plan,
    result: Result,
    tally: Tally,
    histograms: Histograms,
    *,
    custom: Custom | None = None,
    rare: bool = False,
) -> str:
    """The page for one run. `histograms` is the sum of `Histograms.of` over its batches."""
    table = FlatTable()
    table.add({}, result.to_dict(), {} if custom else exact_values(plan.model, result))
    return Report(
        title=result.scenario.title or "A netsim run",
        table=table,
        axes=(),
        shape=(),
        histograms={0: histograms.bars(plan)},
        pictures={0: pictures_of(plan, tally, custom)},
        notes=result.notes,
        scenario=as_table(result.scenario),
        inputs={path: file_digest(path) for path in paths_in(result.scenario.model_dump())},
        command=f"netsim run scenario.toml --trials {result.trials}" + " --rare" * rare,
        versions={**versions(), "fingerprint": result.fingerprint},
    ).html()


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _each(form: str, rows: Iterable[Iterable[str]]) -> str:
    return "".join(form.format(*map(escape, row)) for row in rows)


def _for_script(cells: list[Any], scope: str) -> list[Any]:
    """Figures to 8 digits, and as text any whole number that JavaScript would round."""
    if any(type(cell) is int and abs(cell) > 2**53 for cell in cells):
        return [None if cell is None else str(cell) for cell in cells]
    if scope == "setting":
        return cells
    return [float(f"{cell:.8g}") if type(cell) is float else cell for cell in cells]
