"""Where a group's sensors stand, in metres. The seed fixes it for all trials."""

import math
import re
from collections.abc import Sequence
from itertools import compress
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from agents.arrays import Floats
from netsim.errors import InputError
from netsim.scenario.base import InputFile, Label, Number, Table

_FARTHEST = 1e8
_ID_COLUMNS = ("id", "node", "node_id", "sensor", "mote", "moteid", "meter", "name")
Metres = Annotated[Number, Field(gt=0, le=_FARTHEST)]
_Coordinate = Annotated[Number, Field(ge=-_FARTHEST, le=_FARTHEST)]
Position = tuple[
    Annotated[_Coordinate, Label("x {}", "m")], Annotated[_Coordinate, Label("y {}", "m")]
]


class Star(Table):
    """Evenly around a circle."""

    kind: Literal["star"] = "star"
    radius: Annotated[Metres, Label("radius of the placement", "m")] = 10.0
    around: Annotated[Position, Label("position of the sensors' middle")] = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        return _polar(self.radius, np.arange(len(uniforms)) / len(uniforms)) + self.around


class Disc(Table):
    """Uniformly at random in a disc."""

    kind: Literal["disc"] = "disc"
    radius: Annotated[Metres, Label("radius of the placement", "m")]
    around: Annotated[Position, Label("position of the sensors' middle")] = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        return _polar(self.radius * np.sqrt(uniforms[:, :1]), uniforms[:, 1]) + self.around


class Rectangle(Table):
    """Uniformly at random in a rectangle."""

    kind: Literal["rectangle"] = "rectangle"
    width: Annotated[Metres, Label("width of the field", "m")]
    height: Annotated[Metres, Label("height of the field", "m")]
    around: Annotated[Position, Label("position of the sensors' middle")] = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        return np.asarray((uniforms - 0.5) * (self.width, self.height) + self.around)


class Grid(Table):
    """Row after row."""

    kind: Literal["grid"] = "grid"
    spacing: Annotated[Metres, Label("grid spacing", "m")]
    columns: Annotated[Annotated[int, Field(ge=1)] | None, Label("grid width", "columns")] = None
    """By default, as many as make a square."""
    around: Annotated[Position, Label("position of the sensors' middle")] = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        columns = self.columns or math.ceil(math.sqrt(len(uniforms)))
        places = np.column_stack(np.divmod(np.arange(len(uniforms)), columns)[::-1])
        return np.asarray(self.spacing * (places - places.max(axis=0) / 2) + self.around)


class Coordinates(Table):
    """From a table with a row for each sensor. With no header, its columns are id, x and y."""

    kind: Literal["file"] = "file"
    path: InputFile
    x: str = "x"
    """The name of a column, as is `y`."""
    y: str = "y"
    id: str | None = None
    """The column of ids. By default, one named id, node, sensor, mote or name."""

    def read(self) -> tuple[Floats, list[str] | None]:
        """[sensor, axis], and the ids if there are any."""
        from netsim.io.tables.table import open_table  # noqa: PLC0415
        from netsim.io.tables.values import checked_numbers  # noqa: PLC0415

        with open_table(self.path, expected=[self.x, self.y]) as table:
            named = [column for name in _ID_COLUMNS for column in table.called(name)][:1]
            if table.has_header or (self.x, self.y) != ("x", "y"):
                axes = [table.index(self.x), table.index(self.y)]
            elif len(table.names) == 2 or (len(table.names) == 3 and _start_with_ids(table.sample)):
                *named, x, y = range(len(table.names))
                axes = [x, y]
            else:
                raise InputError('it has no header; name its columns, as in x = "column2"')
            rows = checked_numbers(table, axes)
            whole = ~np.isnan(rows).any(axis=1)
            table.tell_dropped({"missing value": int(np.sum(~whole))})
            named = [table.index(self.id)] if self.id else named
            ids = list(compress(table.texts(named[0]), list(whole.flat))) if named else None
        if abs(rows[whole]).max(initial=0) > _FARTHEST:
            raise InputError(f"{self.path}: coordinates are metres, of at most {_FARTHEST:g}")
        return rows[whole], ids

    def positions(self, uniforms: Floats, ids: Sequence[str] | None = None) -> Floats:
        """[sensor, axis]: by these ids if the file has them all, and otherwise in its order."""
        rows, known = self.read()
        places = {name: row for row, name in enumerate(known or ())}
        if ids and places.keys() >= set(ids):
            return rows[[places[name] for name in ids]]
        if len(rows) != len(uniforms):
            raise InputError(
                f"{self.path}: {len(rows)} rows have both coordinates, but the group's count is "
                f"{len(uniforms)}; drop count, or make them equal"
            )
        return rows


def _start_with_ids(rows: list[list[str]]) -> bool:
    """A fraction or a negative number there is a coordinate, as in x, y and z."""
    return not any(re.fullmatch(r"-\d+|-?\d+[.,]\d+", row[0]) for row in rows)


def _polar(radius: float | Floats, turns: Floats) -> Floats:
    angles = 2 * np.pi * turns
    return np.asarray(radius * np.column_stack([np.cos(angles), np.sin(angles)]))


Placement = Annotated[Star | Disc | Rectangle | Grid | Coordinates, Field(discriminator="kind")]
