"""Rows of training data, and ways to share them out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agents.arrays import Floats, Ints
from agents.quantization.joint import Goal

_BLOCKS = 240


@dataclass(frozen=True, eq=False)
class Rows:
    """Vectors of readings, what goes with them, and the eavesdropper's side information."""

    x: Floats
    y: Floats | None = None
    z: Floats | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: Ints | slice) -> Self:
        parts = (self.x, self.y, self.z)
        if isinstance(which, slice):
            return type(self)(*(None if p is None else p[which] for p in parts))  # type: ignore[arg-type]
        return type(self)(*(None if p is None else p.take(which, axis=0) for p in parts))  # type: ignore[arg-type]

    def target(self, goal: Goal) -> Floats:
        """What a design for this goal should recover."""
        return self.x if goal == "recover-x" or self.y is None else self.y

    def split(self, pattern: str) -> list[Self]:
        """Deal out blocks of rows by the letters of `pattern`: one part for each letter.

        Blocks keep a reading's neighbours, which resemble it, out of the other parts.
        """
        ends = np.linspace(0, len(self), _BLOCKS + 1).astype(np.int64)
        blocks = list(map(np.arange, ends, ends[1:]))
        owners = pattern * (_BLOCKS // len(pattern))
        return [
            self[np.concatenate([b for b, o in zip(blocks, owners, strict=True) if o == letter])]
            for letter in sorted(set(pattern))
        ]

    def thinned(self, most: int, ordered: bool = True) -> Self:
        """At most so many rows: spread over them all if they are `ordered`, or else the first."""
        if len(self) <= most or not ordered:
            return self[:most]
        return self[_spread(len(self), most)]


def some_of(values: Floats, most: int) -> Floats:
    """At most so many of the rows, spread over all of them."""
    return values if len(values) <= most else values.take(_spread(len(values), most), axis=0)


def _spread(count: int, most: int) -> Ints:
    """One row at random from each of `most` runs: a stride could fall in step with the data."""
    ends = np.linspace(0, count, most + 1).astype(np.int64)
    return np.random.default_rng(0).integers(ends[:-1], ends[1:])
