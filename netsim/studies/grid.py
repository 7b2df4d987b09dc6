"""The `[sweep]` table: which keys vary, over which values, and which of them move together."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import PurePath
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from netsim.errors import InputError, suggestion
from netsim.scenario.base import Number, Table, Whole
from netsim.scenario.files import explain

MAX_POINTS = 100_000
OPTIONS = ("together", "precision", "rare")

_MOST_PARTS_IN_A_KEY = 32
_FORMS = "a list such as [0, 0.1], or a range such as { from = 0, to = 0.5, step = 0.1 }"


class Range(Table):
    """Numbers from one end to the other, both included."""

    start: Number
    """Spelt `from` in a scenario."""
    to: Number
    step: Annotated[Number, Field(gt=0)] | None = None
    points: Annotated[Whole, Field(ge=2, le=MAX_POINTS)] | None = None
    log: bool = False
    """Space the points by equal ratios."""
    whole: bool = False
    """Round them to whole numbers, and drop repeats."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.step is None) == (self.points is None):
            raise ValueError("a range needs either step or points")
        if self.log and (self.step or min(self.start, self.to) <= 0):
            raise ValueError("a logarithmic range needs points, and two ends above zero")
        if self.step and abs(self.to - self.start) / self.step >= MAX_POINTS:
            raise ValueError(f"the range has more than the limit of {MAX_POINTS:,} points")
        return self

    def values(self) -> list[float]:
        """As they would be typed, so that a longer range repeats a shorter one's values exactly.

        >>> Range(start=0, to=0.3, step=0.1).values()
        [0, 0.1, 0.2, 0.3]
        >>> Range(start=1e-2, to=1e-6, points=3, log=True).values()
        [0.01, 0.0001, 1e-06]
        """
        start, span = Decimal(repr(self.start)), Decimal(repr(self.to)) - Decimal(repr(self.start))
        count = self.points or 0
        if self.step:
            step = Decimal(repr(self.step)).copy_sign(span)
            found = [float(start + index * step) for index in range(int(span / step) + 1)]
        elif self.log:
            found = [float(f"{value:.12g}") for value in np.geomspace(self.start, self.to, count)]
        else:
            found = [float(start + span * index / (count - 1)) for index in range(count)]
        if self.whole:
            return list(dict.fromkeys(map(round, found)))
        return [
            int(value) if value.is_integer() and abs(value) < 2**53 else value for value in found
        ]


@dataclass(frozen=True)
class SweepGrid:
    """The values of the swept keys. Iterating gives each point's settings."""

    values: dict[str, list[Any]]
    """Each swept key's values, in the order of writing."""
    axes: tuple[tuple[str, ...], ...]
    """Keys that move together share an axis. The last axis moves fastest."""

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def shape(self) -> list[int]:
        """The length of each axis."""
        return [len(self.values[axis[0]]) for axis in self.axes]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        axis_of = {key: index for index, axis in enumerate(self.axes) for key in axis}
        for places in product(*map(range, self.shape)):
            yield {key: values[places[axis_of[key]]] for key, values in self.values.items()}


def read_grid(entries: Mapping[str, Any], together: Any) -> SweepGrid:
    """The grid of some dotted keys' lists and ranges. With no keys it has one point."""
    values = {key: _values(key, entry) for key, entry in entries.items()}
    partners = {key: group for group in _groups(together, values) for key in group}
    grid = SweepGrid(values, tuple(dict.fromkeys(partners.get(key, (key,)) for key in values)))
    if (size := math.prod(grid.shape)) > MAX_POINTS:
        raise InputError(
            f"sweep: {' x '.join(f'{length:,}' for length in grid.shape)} = {size:,} points are "
            f"more than the limit of {MAX_POINTS:,}; thin the grid, or list keys under together"
        )
    return grid


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The entries of a `[sweep]` table. TOML nests a dotted key that has no quotes around it.

    >>> dotted({"network": {"loss": [0, 0.1]}, "test.alpha": [0.01]})
    {'network.loss': [0, 0.1], 'test.alpha': [0.01]}
    """
    entries: dict[str, Any] = {}
    for name, entry in table.items():
        key = f"{prefix}{name}"
        if key.count(".") >= _MOST_PARTS_IN_A_KEY:
            raise InputError(f"sweep: the key {key:.60}... is nested too deeply")
        nested = entry and isinstance(entry, dict) and not entry.keys() & {"from", "to"}
        found = dotted(entry, f"{key}.") if nested and key not in OPTIONS else {key: entry}
        if twice := found.keys() & entries.keys():
            raise InputError(f"sweep: {min(twice)} is listed twice")
        entries |= found
    return entries


def plain(value: Any) -> Any:
    """What Python callers pass, such as arrays, tuples and tables, as TOML would give it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value[: MAX_POINTS + 1]]
    return str(value) if isinstance(value, PurePath) else value


def _values(key: str, entry: Any) -> list[Any]:
    if key.partition(".")[0] == "sweep":
        raise InputError(f"sweep: {key} cannot be swept")
    if isinstance(entry, dict):
        return _range(key, entry).values()
    if not isinstance(entry, list) or not entry:
        raise InputError(f"sweep: {key} must be {_FORMS}, not {entry!r:.60}")
    return entry


def _range(key: str, entry: dict[str, Any]) -> Range:
    if not entry.keys() >= {"from", "to"}:
        raise InputError(f"sweep: {key} must be {_FORMS}, with both from and to")
    table = {"start" if name == "from" else name: value for name, value in entry.items()}
    try:
        return Range.model_validate(table)
    except ValidationError as error:
        raise InputError(
            f"sweep: {key}: {explain(error, table).replace('start', 'from')}"
        ) from None


def _groups(together: Any, values: dict[str, list[Any]]) -> list[tuple[str, ...]]:
    def is_group(keys: Any) -> bool:
        return isinstance(keys, list) and all(isinstance(key, str) for key in keys)

    groups = [together] if is_group(together) else together
    if not isinstance(groups, list) or not all(map(is_group, groups)):
        raise InputError('sweep.together: expected keys, as in [["test.alpha", "test.beta"]]')
    seen = set()
    for group in groups:
        for key in group:
            if key not in values:
                raise InputError(f"sweep.together: {key!r} is not swept; {suggestion(key, values)}")
            if key in seen:
                raise InputError(f"sweep.together: {key} is listed twice")
            seen.add(key)
        if len({len(values[key]) for key in group}) > 1:
            lengths = ", ".join(f"{key} has {len(values[key])}" for key in group)
            raise InputError(f"sweep.together: these keys need equally many values: {lengths}")
    return [tuple(group) for group in groups]
