"""Results as flat tables: a row for each centre and hypothesis, and a column for each figure.

Columns follow the result's own fields, so a new field needs no change here. Nested names are
joined by '_', which keeps them apart from the dotted keys of a sweep.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from netsim.errors import InputError

Row = dict[str, Any]

HYPOTHESES = ("h0", "h1")
SCOPES = ("setting", "label", "hypothesis", "centre", "point")
"""What a column's value belongs to, in the order of the columns."""

_LEFT_OUT = ("centres", "engine", "interrupted", "reasons")


class FlatTable:
    """Columns of equal length, with None where a figure does not apply."""

    def __init__(self) -> None:
        self.scopes = dict.fromkeys(("centre", "hypothesis"), "label")
        self.scopes |= dict.fromkeys(_names("samples") + _names("error"), "hypothesis")
        self.points: list[int] = []
        """The number of each row's point."""
        self._columns: dict[str, list[Any]] = {name: [] for name in self.scopes}

    def add(
        self, settings: Row, result: Row, exact: Row | None = None, about: Row | None = None
    ) -> None:
        """Add one point: its swept keys, `Result.to_dict()`, exact values and other facts."""
        point = self.points[-1] + 1 if self.points else 0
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
            estimate = name.removesuffix("_exact")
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


def as_frame(columns: Mapping[str, list[Any]]) -> Any:
    try:
        import pandas  # noqa: PLC0415
    except ImportError:
        raise InputError(
            'data frames need pandas: in netsim\'s folder, run pip install ".[frames]"'
        ) from None
    empty = [name for name, column in columns.items() if all(cell is None for cell in column)]
    return pandas.DataFrame(columns).astype(dict.fromkeys(empty, float))


def setting_text(value: Any) -> str:
    """A swept value in one cell: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settings_text(settings: Row) -> str:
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
