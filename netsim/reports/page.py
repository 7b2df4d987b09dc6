"""The report: one file that holds its own data, style and scripts, and may fetch nothing.

Users' text reaches the page in two ways only: escaped here, or as JSON that the scripts put into
text nodes. The page's policy lets no script run but its own.
"""

import base64
import hashlib
import json
import os
import platform
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape, unescape
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import tomli_w

import agents
import netsim
from agents.centre import Verdict
from netsim.analysis.analysing import analyze_model
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.errors import InputError
from netsim.io.files import file_digest
from netsim.meters.worklist import in_words
from netsim.reports.pictures import pictures_of
from netsim.results.columns import CAUSES_IN_WORDS, ENDS, column_label
from netsim.results.figures import FigureGrid
from netsim.results.findings import Finding, finding, role, terms
from netsim.results.frames import HYPOTHESES, FlatTable
from netsim.results.result import CentreResult, Result
from netsim.results.tally import Histograms, Tally
from netsim.scenario.files import as_table
from netsim.scenario.model import Model


def shareable_toml(table: dict[str, Any], files: Collection[Path]) -> str:
    """Absolute paths become relative to the folder that holds all the files."""
    root = os.path.commonpath([path.parent for path in files]) if files else ""
    short = {str(path): path.relative_to(root).as_posix() for path in files}
    if root == Path(root).anchor and len({path.name for path in files}) == len(files):
        short = {str(path): path.name for path in files}  # Or the page would show whole paths.

    def convert(node: Any) -> Any:
        if isinstance(node, dict):  # TOML has no None, which from Python means the default
            return {key: convert(value) for key, value in node.items() if value is not None}
        if isinstance(node, list):
            return ["(the default)" if item is None else convert(item) for item in node]
        return short.get(node, node) if isinstance(node, str) else node

    return tomli_w.dumps(convert(table))


def _paths_in(node: Any) -> Iterator[Path]:
    if isinstance(node, Path):
        yield node
    elif isinstance(node, dict | list | tuple):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _paths_in(item)


_LIBRARIES = ("secure-netsim", "numpy", "scipy", "numba", "simpy")


@cache
def code_version() -> str:
    """A digest of netsim's source, which unlike a release number follows every edit."""
    digest = hashlib.sha256()
    for package in (agents, netsim):
        root = Path(str(package.__file__)).parent
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
            digest.update(f"{name}\0{(root / name).read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    """The versions of netsim's source, its libraries and Python."""
    found = {
        name: dist.version for name in _LIBRARIES for dist in metadata.distributions(name=name)
    }
    return {**found, "netsim source": code_version(), "Python": platform.python_version()}


def exact_values(model: Model, result: Result) -> dict[str, Any]:
    """Shaped like the result's `centres`, for those whose figures the analysis gives exactly."""
    simulated = [name for name, centre in result.centres.items() if _ran_to_its_end(centre)]
    try:
        centres = analyze_model(model).centres if simulated else {}
    except InputError:
        return {}
    exact: dict[str, Any] = {}
    for name in simulated:
        if (centre := centres.get(name)) and not centre.within:
            exact[name] = {
                hypothesis: {"samples": outcome.samples.value, "error": outcome.error.value}
                for hypothesis, outcome in zip(HYPOTHESES, (centre.h0, centre.h1), strict=True)
            }
            if centre.gap and result.centres[name].gap:
                exact[name]["gap"] = centre.gap.value
    return exact


def _ran_to_its_end(centre: CentreResult) -> bool:
    """The analysis knows of no cap, and of no streams."""
    return all(outcome and not outcome.undecided.value for outcome in (centre.h0, centre.h1))


_SCRIPTS = (
    "dom.js",
    "scales.js",
    "chart.js",
    "data.js",
    "curves.js",
    "bars.js",
    "map.js",
    "table.js",
)


@dataclass(frozen=True)
class ReportPage:
    """All that a report shows."""

    title: str
    table: FlatTable
    notes: Sequence[str]
    histograms: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    """By the number of the point."""
    pictures: dict[int, dict[str, Any]] = field(default_factory=dict)
    scenario: dict[str, Any] = field(default_factory=dict)
    """The table that reproduces it, unless the page is for sharing."""
    inputs: dict[Path, str] = field(default_factory=dict)
    """The digest of each input file."""
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    incidents: dict[int, Sequence[Verdict]] = field(default_factory=dict)
    """Under [meters], by the number of the point."""
    found: Finding | None = None
    """The table's finding, if it is known already."""

    def html(self) -> str:
        """The page."""
        digests = [(path.name, f"SHA-256 {digest}") for path, digest in self.inputs.items()]
        grid = FigureGrid(self.table)
        found = self.found or finding(grid)
        data = self._data(grid) | {"headline": found.chart}
        return filled_page(
            *(self.title, " ".join(found.headline), self.notes, data, "report.js"),
            terms=terms(grid),
            details=" ".join(found.details),
            scenario=shareable_toml(self.scenario, self.inputs),
            command=self.command,
            provenance=[*self.versions.items(), *digests],
        )

    def _data(self, grid: FigureGrid) -> dict[str, Any]:
        table, scopes = self.table, grid.scopes
        columns = [
            {"name": name, "scope": scopes[name], "cells": _for_script(cells, scopes[name])}
            | _labelled(table, name)
            for name, cells in grid.columns.items()
            if name not in ("title", "summary") or scopes[name] == "setting"
            if any(cell is not None for cell in cells)
        ]
        return {
            "axes": table.keys,
            "shape": table.shape,
            "groups": len(table.groups),
            "wording": [
                {
                    "names": axis.names,
                    "texts": [axis.text(place) for place in range(len(axis.names))],
                    "cells": axis.texts,
                    "numbers": axis.numbers,
                }
                for axis in grid.axes
            ],
            "centres": [{"name": name, "role": role(grid, name)} for name in grid.centres],
            "causes": list(CAUSES_IN_WORDS),
            "points": table.points,
            "columns": columns,
            "histograms": self.histograms,
            "pictures": self.pictures,
            "incidents": {
                n: labelled_columns(incident_columns(each))
                for n, each in self.incidents.items()
                if each
            },
        }


def incident_columns(incidents: Sequence[Verdict]) -> dict[str, list[Any]]:
    """Lasting faults as a table."""
    times = ("start", "raised", "ended")
    return {
        "meter": [each.meter for each in incidents],
        "fault": [in_words(each.tests[0], each.factor) for each in incidents],
        "tests": [" ".join(each.tests) for each in incidents],
        **{key: [each.to_dict().get(key) for each in incidents] for key in times},
        "factor": [each.factor for each in incidents],
        "evidence": [each.evidence for each in incidents],
    }


def labelled_columns(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """A table of homes, for the scripts. Its first columns, up to `meter`, name each row."""
    naming = list(columns)[: list(columns).index("meter") + 1]
    return [
        {"name": name, "scope": "label" if name in naming else "point", "cells": cells}
        | {"heading": column_label(name).heading}
        for name, cells in columns.items()
        if name not in ("test", "tests")
    ]


def _labelled(table: FlatTable, column: str) -> dict[str, str]:
    if table.scopes.get(column) != "setting" and column.endswith(ENDS) and "_exact" not in column:
        return {}
    label = table.label(column)
    return {
        "title": label.title,
        "heading": label.heading,
        "unit": label.unit,
        "suffix": label.suffix,
    }


def filled_page(
    title: str,
    lead: str,
    notes: Sequence[str],
    data: dict[str, Any],
    starter: str,
    *,
    terms: Iterable[tuple[str, str]] = (),
    details: str = "",
    scenario: str = "",
    command: str = "",
    provenance: Iterable[tuple[str, str]] = (),
) -> str:
    """The one page of every report. The script named `starter` fills its sections from `data`."""
    script = '"use strict";\n' + "".join(map(_asset, (*_SCRIPTS, starter)))
    return Template(_asset("page.html")).substitute(
        title=escape(title),
        answer=escape(lead),
        terms=_each("<div><dt>{}</dt> <dd>{}</dd></div>", terms),
        details=escape(details),
        notes=_each("<li>{}</li>", zip(notes)),
        scenario=escape(scenario),
        recipe="" if scenario else " hidden",
        command=escape(command),
        provenance=_each("<dt>{}</dt><dd>{}</dd>", provenance),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        style=_asset("style.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def read_page(page: str) -> tuple[dict[str, Any], list[str]]:
    """The data and the notes of a page that `ReportPage` made."""
    data = page.split('<script id="data" type="application/json">')[1].partition("</script>")[0]
    notes = page.split('<ul id="notes">')[1].partition("</ul>")[0]
    return json.loads(data), list(map(unescape, re.findall("<li>([^<]*)</li>", notes)))


def run_report(
    plan: Plan,
    result: Result,
    tally: Tally,
    histograms: Histograms,
    *,
    custom: Custom | None = None,
    rare: bool = False,
    pictures: dict[str, Any] | None = None,
) -> str:
    """The page for one run. `histograms` is the sum of `Histograms.of` over its batches."""
    table = FlatTable()
    table.add({}, result.to_dict(), {} if custom else exact_values(plan.model, result))
    table.priors[0] = result.scenario.test.prior_h1
    return ReportPage(
        title=result.scenario.title or "A netsim run",
        table=table,
        incidents={0: result.incidents or ()},
        histograms={0: histograms.bars(plan, tally.trials)},
        pictures={0: pictures or pictures_of(plan, tally, custom)},
        notes=result.notes,
        scenario=as_table(result.scenario),
        inputs={path: file_digest(path) for path in _paths_in(result.scenario.model_dump())},
        command=f"netsim run scenario.toml --trials {result.trials}"
        + " --rare" * rare
        + " --out reproduced",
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
