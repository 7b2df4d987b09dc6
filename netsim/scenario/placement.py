"""Where a group's sensors stand, in metres. The seed fixes it for all trials."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from agents.arrays import Floats
from netsim.errors import InputError
from netsim.scenario.base import InputFile, Number, Table

_FARTHEST = 1e8
Metres = Annotated[Number, Field(gt=0, le=_FARTHEST)]
_Coordinate = Annotated[Number, Field(ge=-_FARTHEST, le=_FARTHEST)]
Position = tuple[_Coordinate, _Coordinate]


class Star(Table):
    """Evenly around a circle."""

    kind: Literal["star"] = "star"
    radius: Metres = 10.0
    around: Position = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        return _polar(self.radius, np.arange(len(uniforms)) / len(uniforms)) + self.around


class Disc(Table):
    """Uniformly at random in a disc."""

    kind: Literal["disc"] = "disc"
    radius: Metres
    around: Position = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        return _polar(self.radius * np.sqrt(uniforms[:, :1]), uniforms[:, 1]) + self.around


class Grid(Table):
    """Row after row."""

    kind: Literal["grid"] = "grid"
    spacing: Metres
    columns: Annotated[int, Field(ge=1)] | None = None
    """By default, as many as make a square."""
    around: Position = (0.0, 0.0)

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        columns = self.columns or math.ceil(math.sqrt(len(uniforms)))
        places = np.column_stack(np.divmod(np.arange(len(uniforms)), columns)[::-1])
        return np.asarray(self.spacing * (places - places.max(axis=0) / 2) + self.around)


class Coordinates(Table):
    """From a CSV or Parquet file with a row for each sensor."""

    kind: Literal["file"] = "file"
    path: InputFile
    x: str = "x"
    """The name of a column, as is `y`."""
    y: str = "y"

    def positions(self, uniforms: Floats) -> Floats:
        """[sensor, axis], given two uniform numbers for each sensor."""
        from netsim.io.tables.table import read_columns  # noqa: PLC0415

        rows = read_columns(self.path, [self.x, self.y])
        if len(rows) != len(uniforms):
            raise InputError(
                f"{self.path}: {len(rows)} rows have both coordinates, but the group's count is "
                f"{len(uniforms)}; make them equal"
            )
        if abs(rows).max() > _FARTHEST:
            raise InputError(f"{self.path}: coordinates are metres, of at most {_FARTHEST:g}")
        return rows


def _polar(radius: float | Floats, turns: Floats) -> Floats:
    angles = 2 * np.pi * turns
    return np.asarray(radius * np.column_stack([np.cos(angles), np.sin(angles)]))


Placement = Annotated[Star | Disc | Grid | Coordinates, Field(discriminator="kind")]
