"""Results as flat tables: a row for each centre and hypothesis, and a column for each figure.

Columns follow the result's own fields, so a new field needs no change here. Nested names are
joined by '_', which keeps them apart from the dotted keys of a sweep.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from netsim.results.columns import column_label
from netsim.scenario.base import Label
from netsim.scenario.labels import key_label, named_value, value_texts

Row = dict[str, Any]

HYPOTHESES = ("h0", "h1")
SCOPES = ("setting", "label", "hypothesis", "centre", "point")
"""What a column's value belongs to, in the order of the columns."""

BREAKS_BOUNDS = "{} breaks the error bounds in this run."
"""A result's note on a centre whose errors pass a bound by far more than chance allows."""

_LEFT_OUT = ("centres", "engine", "interrupted", "reasons")


@dataclass(frozen=True)
class Axis:
    """Swept keys that move together, in words. Its lists have an item for each place along it."""

    keys: Sequence[str]
    label: Label
    """Of the first key."""
    texts: dict[str, list[str]]
    """Each key's values."""
    names: list[str]
    """The values of all the keys, each after its name."""
    numbers: list[float] | None
    """The first key's values, if they are quantities and all differ."""
    stride: int

    def place(self, point: int) -> int:
        """Where along it a point lies."""
        return point // self.stride % len(self.names)

    def text(self, place: int) -> str:
        """A place, where the axis has been named."""
        alone = self.numbers or len(self.keys) == 1
        return self.texts[self.keys[0]][place] if alone else self.names[place]

    def quantity(self, place: int) -> str:
        """The same, less a unit that the axis's name has already given."""
        text = self.text(place)
        return text.partition(" ")[0] if self.label.unit in self.label.name.split() else text

    @property
    def subject(self) -> str:
        """Its name in a sentence."""
        return self.label.name if self.label.proper else f"the {self.label.name}"


class FlatTable:
    """Columns of equal length, with None where a figure does not apply."""

    def __init__(
        self,
        keys: Sequence[Sequence[str]] = (),
        shape: Sequence[int] = (),
        groups: Sequence[str] = (),
    ) -> None:
        self.keys, self.shape = keys, shape
        """The swept keys, grouped by which move together, and the length of each such axis."""
        self.groups = tuple(groups)
        """The names of the groups of sensors."""
        self.priors: dict[int, float] = {}
        """Each point's weight of H1, where it is known."""
        self.broken: set[tuple[int, str]] = set()
        """The points, and the centres there, that break their error bounds."""
        self.scopes = dict.fromkeys(("centre", "hypothesis"), "label")
        self.scopes |= dict.fromkeys(_names("samples") + _names("error"), "hypothesis")
        self.points: list[int] = []
        """The number of each row's point."""
        self._columns: dict[str, list[Any]] = {name: [] for name in self.scopes}

    def fill(
        self, columns: dict[str, list[Any]], scopes: dict[str, str], points: list[int]
    ) -> Self:
        """Take these whole columns."""
        self.scopes |= scopes
        self._columns |= columns
        self.points = points
        return self

    def label(self, column: str) -> Label:
        """A column's name and unit."""
        swept = self.scopes.get(column) == "setting"
        return key_label(column, self.groups) if swept else column_label(column)

    def axes(self) -> list[Axis]:
        """The axes of its grid."""
        rows, axes = {point: row for row, point in enumerate(self.points)}, []
        for number, (keys, length) in enumerate(zip(self.keys, self.shape, strict=True)):
            stride = math.prod(self.shape[number + 1 :])
            values = {k: [self._columns[k][rows[n * stride]] for n in range(length)] for k in keys}
            texts = {key: value_texts(key, values[key]) for key in keys}
            named = [
                [
                    named_value(self.label(key), f"({text})" if isinstance(value, dict) else text)
                    for text, value in zip(texts[key], values[key], strict=True)
                ]
                for key in keys
            ]
            first = values[keys[0]]
            numeric = keys[0] != "seed" and set(map(type, first)) <= {int, float}
            numbers = first if numeric and len(set(first)) == length else None
            names = [" and ".join(each) for each in zip(*named, strict=True)]
            axes.append(Axis(keys, self.label(keys[0]), texts, names, numbers, stride))
        return axes

    def add(
        self, settings: Row, result: Row, exact: Row | None = None, about: Row | None = None
    ) -> None:
        """Add one point: its swept keys, `Result.to_dict()`, exact values and other facts."""
        point = self.points[-1] + 1 if self.points else 0
        notes = result.get("notes", ())
        self.broken |= {(point, c) for c in result["centres"] if BREAKS_BOUNDS.format(c) in notes}
        for parts in _scoped_rows(result, exact or {}):
            shared = parts["point"] | (about or {})
            if "trials" in settings and "trials" in shared:
                shared["trials_run"] = shared["trials"]
            parts["point"] = {name: shared[name] for name in shared if name not in settings}
            for scope, cells in (parts | {"setting": settings}).items():
                for name, value in cells.items():
                    self.scopes.setdefault(name, scope)
                    column = self._columns.setdefault(name, [])
                    column += [None] * (len(self.points) - len(column))
                    column.append(value)
            self.points.append(point)

    def columns(self) -> dict[str, list[Any]]:
        """Each of one type: truth values, whole numbers, floats or text."""
        places = {name: place for place, name in enumerate(self._columns)}

        def rank(name: str) -> tuple[int, float]:
            estimate = name.removesuffix("_exact").removesuffix("_bound")
            beside = places.get(f"{estimate}_high", places[name]) + 0.5
            return SCOPES.index(self.scopes[name]), places[name] if estimate == name else beside

        names = sorted(places, key=rank)
        for column in self._columns.values():
            column += [None] * (len(self.points) - len(column))
        return {name: _of_one_type(self._columns[name]) for name in names}


def figure_rows(result: Row) -> list[Row]:
    """The rows of one `Result.to_dict()`, each with only the figures that apply to it."""
    return [
        {name: value for cells in parts.values() for name, value in cells.items()}
        for parts in _scoped_rows(result, {})
    ]


def setting_text(value: Any) -> str:
    """A swept value in one cell: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settings_text(settings: Row) -> str:
    """A point's swept keys and their values."""
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items())


def _names(figure: str) -> list[str]:
    return [figure, f"{figure}_low", f"{figure}_high"]


def _scoped_rows(result: Row, exact: Row) -> Iterator[dict[str, Row]]:
    shared = _flat({name: result[name] for name in result if name not in _LEFT_OUT})
    for name, centre in result["centres"].items():
        known = exact.get(name, {})
        own = _beside({key: centre[key] for key in centre if key not in HYPOTHESES}, known)
        for hypothesis in [each for each in HYPOTHESES if each in centre] or [""]:
            yield {
                "label": {"centre": name, "hypothesis": hypothesis or None},
                "hypothesis": _beside(centre.get(hypothesis, {}), known.get(hypothesis, {})),
                "centre": own,
                "point": shared,
            }


def _beside(block: Row, exact: Row) -> Row:
    return _flat(block) | {f"{name}_exact": exact[name] for name in block if name in exact}


def _flat(block: Row, prefix: str = "") -> Row:
    cells: Row = {}
    for name, value in block.items():
        if name == "thresholds":
            value = dict(zip(("lower", "upper"), value, strict=False))
        elif name == "shown":
            value = dict(zip(("false_alarms", "misses"), value, strict=False))
        elif name == "incidents":
            value = len(value)
        elif name == "health":
            value = {"named": len(value)}
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}_")
        elif not isinstance(value, list):
            cells[prefix[:-1] if name == "value" else prefix + name] = value
    return cells


def _of_one_type(column: list[Any]) -> list[Any]:
    types = set(map(type, column)) - {type(None)}
    if len(types) < 2 and types <= {bool, int, float, str}:
        return column
    convert = float if types == {int, float} else setting_text
    return [None if cell is None else convert(cell) for cell in column]
