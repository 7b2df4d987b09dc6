"""A study as it was asked for: a scenario and a grid, expanded into checked points."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from netsim.errors import InputError
from netsim.reports.versions import code_version
from netsim.results.frames import settings_text
from netsim.scenario.files import ScenarioLike, naming, read_table, validated
from netsim.scenario.overrides import overridden
from netsim.scenario.schema import Scenario
from netsim.scenario.shipped import locate
from netsim.studies.grid import OPTIONS, Grid, dotted, plain, read_grid
from netsim.studies.inputs import Input, portable, restored
from netsim.studies.precision import Precision, read_precision


@dataclass(frozen=True)
class Task:
    """All that decides one point's result. With its inputs' contents, any machine can run it."""

    table: str
    """The portable scenario, as JSON."""
    precision: Precision
    rare: bool
    code: str

    @property
    def key(self) -> str:
        whole = [self.table, self.precision.goals, self.precision.max_trials, self.rare, self.code]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()


@dataclass(frozen=True)
class Point:
    settings: dict[str, Any]
    title: str
    task: Task
    key: str
    inputs: tuple[Input, ...]

    def scenario(self, table: dict[str, Any] | None = None) -> Scenario:
        """Its scenario, or another portable table with the same inputs."""
        table = (table or json.loads(self.task.table)) | {"title": self.title}
        return restored(table, {each.name: each.path for each in self.inputs})


@dataclass(frozen=True)
class Design:
    name: str
    """The scenario file's name; empty for a scenario that was built in Python."""
    table: dict[str, Any]
    """The scenario with its overrides and its `[sweep]`, as a file would hold it."""
    grid: Grid
    points: list[Point]

    @property
    def title(self) -> str:
        return "" if "title" in self.grid.values else self.points[0].title


def read_design(
    scenario: ScenarioLike, overrides: Mapping[str, Any], changes: Mapping[str, Any]
) -> Design:
    """`changes` are entries for `[sweep]`, which replace the scenario's own."""
    if isinstance(scenario, Scenario):
        name, scenario = "", scenario.model_copy(update={"sweep": plain(scenario.sweep or {})})
    else:
        name = locate(scenario).name
    table, folder = read_table(scenario)
    with naming(scenario):
        overrides = plain(overrides)
        fixed = {key: overrides[key] for key in overrides if key.partition(".")[0] != "sweep"}
        given = overridden({}, {key: overrides[key] for key in overrides if key not in fixed})
        sweep = _merged(table.pop("sweep", {}), given.get("sweep", {}), plain(changes))
        entries = {key: entry for key, entry in sweep.items() if key not in OPTIONS}
        if both := fixed.keys() & entries.keys():
            raise InputError(f"{min(both)} is both set and swept; sweep it over one value instead")
        grid = read_grid(entries, sweep.get("together", []))
        table = overridden(table, fixed)
        points = list(_points(table, folder, grid, *_options(sweep)))
    return Design(name, table | {"sweep": sweep}, grid, points)


@contextmanager
def naming_point(settings: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not settings:
            raise
        raise InputError(f"at {settings_text(settings):.300}: {error}") from None


def _merged(*tables: Any) -> dict[str, Any]:
    sweep: dict[str, Any] = {}
    for table in tables:
        if not isinstance(table, dict):
            raise InputError('sweep: expected a table, with entries like "network.loss" = [0, 0.1]')
        entries = dotted(table)
        if all(isinstance(each.get("precision"), dict) for each in (sweep, entries)):
            entries["precision"] = sweep["precision"] | entries["precision"]
        sweep |= entries
    return sweep


def _options(sweep: dict[str, Any]) -> tuple[Precision, bool]:
    precision, rare = read_precision(sweep.get("precision", {})), sweep.get("rare", False)
    if not isinstance(rare, bool):
        raise InputError(f"sweep.rare: expected true or false, not {rare!r:.60}")
    if rare and any(goal.figure == "error" for goal in precision.goals):
        raise InputError("sweep.precision.error: with rare, errors have a precision of their own")
    return precision, rare


def _points(
    table: dict[str, Any], folder: Path, grid: Grid, precision: Precision, rare: bool
) -> Iterator[Point]:
    input_at = cache(Input.of)
    inputs: dict[Path, Input] = {}

    def name_of(path: Path) -> str:
        return inputs.setdefault(path, input_at(path)).name

    # A whole table is set before the keys inside it.
    order = sorted(grid.values, key=lambda key: key.count("."))
    for settings in grid:
        with naming_point(settings):
            scenario = validated(overridden(table, {key: settings[key] for key in order}), folder)
            if scenario.meters and precision.goals:
                raise InputError("sweep.precision: [meters] is played once; sweep seed instead")
        inputs.clear()
        task = Task(json.dumps(portable(scenario, name_of)), precision, rare, code_version())
        yield Point(settings, scenario.title, task, task.key, tuple(inputs.values()))
