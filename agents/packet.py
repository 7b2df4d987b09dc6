"""What a sensor sends and a centre receives: one symbol, or a batch of one sensor's."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

MISSING = -1
"""In place of the symbol of a turn that has no reading."""

SLOT_SHIFT = 8
SYMBOL_MASK = (1 << SLOT_SHIFT) - 1
"""A home's encoder gives a symbol and its time slot as one number: slot << SLOT_SHIFT | symbol."""


class Packet(NamedTuple):
    """One symbol on its way from a sensor to a centre."""

    sensor: str
    """The id of the sensor that made it."""
    group: int
    """The number of that sensor's group, from 0. Each home of a fault model is a group."""
    seq: int
    """Its number among that sensor's symbols, from 0. A gap is a loss."""
    time: float
    """When it was made or, once at a centre, when it arrived: simulated or Unix seconds."""
    symbol: int
    """What the sensor's encoder gave, flips included."""
    slot: int | None = None
    """Under a fault model, the time slot that it stands for."""
    side: tuple[float, ...] | None = None
    """Under a correlated source, the receiving centre's own reading."""


class SymbolBatch(NamedTuple):
    """Successive symbols of one sensor that arrived together. With none, it only tells the time."""

    sensor: str
    boot: str
    group: int
    seq: int
    """The number of the first of them."""
    gap: int
    """How many numbers were skipped just before it."""
    time: float
    symbols: bytes
    """One byte each."""
    slots: bytes = b""
    """A 64-bit integer for each symbol, or nothing."""
    sides: bytes = b""
    """Doubles [symbol, dimension], or nothing. A journal's batch holds each centre's in turn."""

    def packets(self) -> Iterator[Packet]:
        """The same symbols, one at a time."""
        sensor, _, group, seq, _, time, symbols, *_ = self
        slots, sides = array("q", self.slots), array("d", self.sides)
        dim = len(sides) // max(len(symbols), 1)
        for n, symbol in enumerate(symbols):
            side = tuple(sides[n * dim : (n + 1) * dim]) if dim else None
            yield Packet(sensor, group, seq + n, time, symbol, slots[n] if slots else None, side)
