"""A study as it was asked for: a scenario and a grid, expanded into checked points."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from netsim.errors import InputError
from netsim.io.files import file_digest, file_stamp
from netsim.reports.page import code_version
from netsim.results.frames import settings_text
from netsim.scenario.files import ScenarioLike, naming, overridden, read_table, validated
from netsim.scenario.schema import Scenario
from netsim.scenario.shipped import locate
from netsim.studies.grid import OPTIONS, SweepGrid, dotted, plain, read_grid
from netsim.studies.precision import Precision, read_precision


@dataclass(frozen=True)
class Input:
    """An input file, known by its contents and not by where it lies."""

    path: Path
    stamp: tuple[int, ...]
    digest: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """A file as it is now."""
        if not path.is_file():
            raise InputError(f"no such file: {path} (a path in a scenario file is relative to it)")
        return cls(path, file_stamp(path), file_digest(path))

    @property
    def name(self) -> str:
        """Its digest, with the suffixes that say how to read it."""
        return self.digest + "".join(self.path.suffixes[-2:])

    def check_unchanged(self) -> None:
        """Call this after reading: new contents must never be filed under the old name."""
        if file_stamp(self.path) != self.stamp and file_digest(self.path) != self.digest:
            raise InputError(f"{self.path} changed while the sweep was running; run it again")

    def read(self) -> bytes:
        """Its contents, which must not have changed."""
        contents = self.path.read_bytes()
        self.check_unchanged()
        return contents


def portable(scenario: Scenario, name_of: Callable[[Path], str]) -> dict[str, Any]:
    """What decides a scenario's results, with {"input": NAME} in place of every path."""

    def convert(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: convert(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [convert(item) for item in node]
        return {"input": name_of(node)} if isinstance(node, Path) else node

    return dict(convert(scenario.model_dump(exclude_none=True, exclude={"title", "sweep"})))


def restored(table: dict[str, Any], paths: Mapping[str, Path]) -> Scenario:
    """The scenario of a portable table, given where its inputs lie on this machine."""

    def convert(node: Any) -> Any:
        if isinstance(node, dict):
            if isinstance(node.get("input"), str) and node["input"] in paths:
                return paths[node["input"]]
            return {key: convert(value) for key, value in node.items()}
        return [convert(item) for item in node] if isinstance(node, list) else node

    return Scenario.model_validate(convert(table))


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
        """A digest of it, under which its result is stored."""
        whole = [self.table, self.precision.goals, self.precision.max_trials, self.rare, self.code]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()


@dataclass(frozen=True)
class Point:
    """One point of the grid, ready to run."""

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
class StudySpec:
    """A scenario and its grid, expanded into points."""

    name: str
    """The scenario file's name; empty for a scenario that was built in Python."""
    table: dict[str, Any]
    """The scenario with its overrides and its `[sweep]`, as a file would hold it."""
    grid: SweepGrid
    points: list[Point]

    @property
    def title(self) -> str:
        """The scenario's title, unless that is swept."""
        return "" if "title" in self.grid.values else self.points[0].title


def read_spec(
    scenario: ScenarioLike, overrides: Mapping[str, Any], changes: Mapping[str, Any]
) -> StudySpec:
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
    return StudySpec(name, table | {"sweep": sweep}, grid, points)


@contextmanager
def naming_point(settings: dict[str, Any]) -> Iterator[None]:
    """Put a point's settings in front of any InputError."""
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
    table: dict[str, Any], folder: Path, grid: SweepGrid, precision: Precision, rare: bool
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
