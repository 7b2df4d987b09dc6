"""The answer to a sweep."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from netsim.io.frames import as_frame
from netsim.io.text import paragraphs, text_table
from netsim.results.figures import FigureGrid
from netsim.results.findings import Finding, finding
from netsim.results.frames import Axis, FlatTable
from netsim.results.glance import main_columns, table_html
from netsim.results.result import Result
from netsim.studies.spec import Point, StudySpec

_MOST_NOTES, _MOST_ALIKE = 20, 3
_NUMBER = re.compile(r"(?<!\w-)\b\d[\d,.]*(e[-+]?\d+)?")
"""A figure, and not the end of a name such as spy-1."""
_MOST_PRINTED_ROWS = 40


@dataclass(frozen=True)
class PointResult:
    """One point of the grid: its result, or why it has none."""

    point: Point = field(repr=False)
    stored: str | None = field(repr=False)
    failure: str | None

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each swept key."""
        return self.point.settings

    @property
    def record(self) -> dict[str, Any]:
        """All that is stored of it; empty if it failed."""
        return dict(json.loads(self.stored or "{}"))

    @property
    def result(self) -> Result | None:
        """What `netsim.run` would return for this point and its number of trials."""
        if not (record := self.record):
            return None
        return Result(**record["result"], scenario=self.point.scenario(record["scenario"]))


@dataclass(frozen=True, repr=False)
class Study:
    """The answer of `netsim.sweep`."""

    spec: StudySpec
    points: list[PointResult]
    """In grid order."""
    reused: int
    """How many points were already stored."""
    folder: Path | None

    @property
    def failures(self) -> list[PointResult]:
        """The points that have no result."""
        return [point for point in self.points if point.failure]

    @property
    def table(self) -> FlatTable:
        """Every point's figures."""
        return self._digest[0]

    @property
    def notes(self) -> list[str]:
        """What a reader must know before quoting the figures."""
        return self._digest[1]

    @property
    def versions(self) -> dict[str, str]:
        """Of the software that ran the points. Workers, or earlier sittings, may differ."""
        return self._digest[2]

    @cached_property
    def finding(self) -> Finding:
        """The answer in words, and the chart that shows it."""
        return finding(FigureGrid(self.table))

    def to_frame(self) -> Any:
        """The rows of results.csv as a pandas DataFrame."""
        return as_frame(self.table.columns())

    def to_dict(self) -> dict[str, Any]:
        """The keys of `netsim sweep --json`."""
        failed = [{"settings": each.settings, "cause": each.failure} for each in self.failures]
        return {
            "points": len(self.points),
            "ran": len(self.points) - self.reused - len(failed),
            "reused": self.reused,
            "failed": failed,
            "answer": str(self.finding),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return "<Study: {points} points, {ran} run, {reused} reused>".format(**self.to_dict())

    def __str__(self) -> str:
        about = self.to_dict()
        counts = "Points: {points:,} in all, {ran:,} run, {reused:,} reused".format(**about)
        lines = [
            about["answer"],
            *(f"Note: {note}" for note in self.notes),
            f"{counts}, {len(about['failed']):,} failed. Intervals are 95%.",
            *([f"The report is {self.folder / 'report.html'}"] if self.folder else []),
        ]
        parts = [paragraphs(self.spec.title)] * bool(self.spec.title)
        if len(self.table.points) <= _MOST_PRINTED_ROWS:
            parts.append(text_table(*main_columns(self.table, _MOST_PRINTED_ROWS)))
        return "\n".join([*parts, paragraphs(*lines)])

    def _repr_html_(self) -> str:
        return table_html(self.spec.title, self.table, self.notes)

    @cached_property
    def _digest(self) -> tuple[FlatTable, list[str], dict[str, str]]:
        """All that is needed from the records, which are parsed once and one at a time."""
        grid, groups = self.spec.grid, json.loads(self.points[0].point.task.table)["sensors"]
        table = FlatTable(grid.axes, grid.shape, [group["name"] for group in groups])
        notes, versions = defaultdict[str, list[int]](list), set()
        for each in self.points:
            record = each.record
            about = {"title": each.point.title or None, "precise": record.get("precise")}
            about = {name: value for name, value in about.items() if value is not None}
            if record:
                table.add(each.settings, record["result"], record["exact"], about)
                table.priors[table.points[-1]] = record["scenario"]["test"]["prior_h1"]
            else:
                table.add(each.settings, _blank(each.point), {}, about | {"failure": each.failure})
            versions |= record.get("versions", {}).items()
            for note in _notes(each, record):
                notes[note].append(table.points[-1])
        axes = [axis for axis in table.axes() if len(axis.names) > 1]
        said = [self._placed(note, points, axes) for note, points in _merged(notes).items()]
        if len(said) > _MOST_NOTES:
            said[_MOST_NOTES:] = [f"There are {len(said) - _MOST_NOTES:,} more notes on points."]
        return table, [*self._warnings(), *said], _listed(versions)

    def _placed(self, note: str, points: list[int], axes: list[Axis]) -> str:
        count, first = len(points), points[0]
        if count == len(self.points):
            return note
        others = f" and {count - 1:,} more point{'s' * (count > 2)}" * (count > 1)
        # By this opening, a shared copy knows that a note quotes a setting.
        return f"At {', '.join(axis.names[axis.place(first)] for axis in axes)}{others}: {note}"

    def _warnings(self) -> Iterator[str]:
        if self.failures:
            yield f"{len(self.failures):,} of {len(self.points):,} points failed."
        if repeats := len(self.points) - len({each.point.key for each in self.points}):
            yield (
                f"{repeats:,} of the points repeat another one exactly, noise included, so they "
                "add no evidence. Sweep seed for independent repeats."
            )


def _merged(notes: dict[str, list[int]]) -> dict[str, list[int]]:
    """Of many notes that differ only in their numbers, the first stands for the rest."""
    families, found = defaultdict(list), dict[str, list[int]]()
    for note in notes:
        families[_NUMBER.sub("", note)].append(note)
    for first, *rest in families.values():
        others = {point for note in rest for point in notes[note]} - {*notes[first]}
        if len(rest) < _MOST_ALIKE or len(others) < len(rest):
            found |= {note: notes[note] for note in (first, *rest)}
        else:
            likewise = f"Likewise, with other figures, at {len(others):,} more points."
            found[f"{first} {likewise}"] = notes[first]
    return found


def _blank(point: Point) -> dict[str, Any]:
    """A result with the point's rows and no figures."""
    table = json.loads(point.task.table)
    outcomes: dict[str, Any] = {} if table.keys() & {"monitor", "meters"} else {"h0": {}, "h1": {}}
    return {"centres": dict.fromkeys(table["centres"], outcomes)}


def _notes(point: PointResult, record: dict[str, Any]) -> Iterator[str]:
    if point.failure:
        yield f"Failed: {point.failure}"
        return
    yield from record["result"]["notes"]
    if record["precise"] is False:
        task = point.point.task
        cap = task.precision.looks(json.loads(task.table)["trials"])[-1]
        if missing := task.precision.missing_from(record["result"]):
            yield f"There is no {missing[0]} to make precise."
        elif record["result"]["trials"] < cap:
            yield "The recording is too short for the precision, however many trials play it."
        else:
            yield f"The cap of {record['result']['trials']:,} trials came before the precision."


def _listed(pairs: set[tuple[str, str]]) -> dict[str, str]:
    names = sorted({name for name, _ in pairs}, key=str.lower)
    return {name: ", ".join(sorted(v for other, v in pairs if other == name)) for name in names}
