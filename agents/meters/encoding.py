"""A home's encoder: its slots, its quantizer, and its secret flips."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from agents._jit import kernel, rule
from agents.arrays import Floats, Ints
from agents.entropy import secret_uniforms
from agents.packet import MISSING, SLOT_SHIFT
from agents.sensor import bit_flips, cdf_of, flip_bit

Symbols = NDArray[np.int8]

_WORTH_THREADS, _MOST_THREADS = 1_000_000, 4
_DAY = 86_400_000
Time = TypeVar("Time", int, Ints)


@dataclass(frozen=True)
class Slots:
    """How a home's clock is cut into slots. Times are milliseconds."""

    reading_step: int
    step: int
    """A slot longer than the readings' own step holds their mean."""

    def of(self, time: Time) -> Time:
        """The slot of a time, on a clock that may run a little early."""
        return (time + self.reading_step // 4) // self.step

    def midnight_before(self, slot: int) -> int:
        """The first slot of the same day."""
        return slot - slot % (_DAY // self.step)


class Calendar(NamedTuple):
    """How slots make up days and windows."""

    slots_a_day: int
    slots_a_window: int

    @property
    def days_a_window(self) -> int:
        """A window is whole days."""
        return self.slots_a_window // self.slots_a_day


class HomeQuantizer(Protocol):
    """How one home's readings become bits, before any flips."""

    def new_memory(self) -> Floats:
        """Before the first reading. Its first number is the next slot."""

    def bit(self, memory: Floats, slot: int, reading: float) -> int:
        """One reading's bit. One for a slot that has passed is not remembered."""

    def bits(self, readings: Floats, first_slot: int) -> Symbols:
        """Those of successive slots, from a new memory. A reading is NaN where there is none."""


@dataclass(frozen=True)
class Scheme:
    """What all the homes of a model share."""

    calendar: Calendar
    flip: float
    modulated: bool = True
    """False for a model of version 1."""

    def symbols(
        self,
        readings: Floats,
        quantizer_of: Callable[[int], HomeQuantizer],
        first_slot: int,
        uniforms: Callable[[int], Floats],
    ) -> Symbols:
        """Encode and flip readings [home, slot]."""
        bits = np.empty(readings.shape, np.int8)

        def encode(homes: range) -> None:
            for home in homes:
                bits[home] = quantizer_of(home).bits(
                    np.ascontiguousarray(readings[home]), first_slot
                )

        if bits.size < _WORTH_THREADS:
            encode(range(len(bits)))
        else:
            with ThreadPoolExecutor(threads := min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
                list(pool.map(encode, (range(n, len(bits), threads) for n in range(threads))))
        return flipped(bits, self.flip, uniforms)


class HomeEncoder:
    """The `Encoder` of a home: one reading for each slot becomes one bit, and never a second."""

    def __init__(
        self,
        quantizer: HomeQuantizer,
        slots: Slots,
        flip: float,
        clock: Callable[[float | datetime], int],
        increases: bool = False,
        uniforms: Callable[[int], Floats] = secret_uniforms,
        zoned: bool = False,
    ) -> None:
        """With `increases`, a reading is all that a register gained in the slot.

        `zoned` says that `clock` knows the home's time zone.
        """
        self._quantizer, self.slots, self.clock, self.zoned = quantizer, slots, clock, zoned
        self._parts = slots.step / slots.reading_step if increases else 1
        self._flip_cdf = cdf_of(bit_flips(flip, flip)) if flip else None
        self._uniforms, self._memory = uniforms, quantizer.new_memory()

    @property
    def next_slot(self) -> int:
        """The first slot that can still get a bit."""
        return int(self._memory[0])

    @property
    def state(self) -> list[Any]:
        """Its memory, which tells of the latest readings."""
        return [[None if math.isnan(each) else each for each in self._memory.tolist()]]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._memory[:] = np.array(state[0], float)

    def encode(self, time: float | datetime, reading: float) -> list[int]:
        """The reading's bit with its slot, as `agents.packet` says, unless the slot has passed."""
        slot = self.slots.of(self.clock(time))
        if slot < self.next_slot or not math.isfinite(reading):
            return []
        return [slot << SLOT_SHIFT | self.bit_of(slot, reading / self._parts)]

    def bit_of(self, slot: int, reading: float, uniform: float | None = None) -> int:
        """The bit for a whole slot's reading. A given `uniform` decides the flip."""
        bit = self._quantizer.bit(self._memory, slot, reading)
        if self._flip_cdf is None:
            return bit
        return flip_bit(bit, self._uniforms(1)[0] if uniform is None else uniform, self._flip_cdf)


@rule
def patience(slots_a_day: int) -> int:
    """How many slots of silence, or of one reading, may pass before it is a fault: 22 hours."""
    return slots_a_day * 11 // 12


def flip_probability(leakage: float | None) -> float:
    """The least chance of a secret flip at which a bit tells at most `leakage` bits.

    It solves 1 - h(p) = leakage, the capacity of the flips, so it holds for any readings and for
    runs of symbols as well as for one.

    >>> round(flip_probability(0.5), 4)
    0.11
    """
    if leakage is None or leakage >= 1:
        return 0.0
    from scipy.optimize import brentq  # noqa: PLC0415
    from scipy.special import entr  # noqa: PLC0415

    return float(brentq(lambda p: 1 - (entr(p) + entr(1 - p)) / np.log(2) - leakage, 0, 0.5))


def flipped(symbols: Symbols, chance: float, uniforms: Callable[[int], Floats]) -> Symbols:
    """The same bits [home, slot], each flipped in place with this chance."""
    for row in symbols if chance else ():
        _flip_row(row, uniforms(len(row)), cdf_of(bit_flips(chance, chance)))
    return symbols


@kernel
def _flip_row(bits: Symbols, uniforms: Floats, flip_cdf: Ints) -> None:
    for index in range(len(bits)):
        if bits[index] != MISSING:
            bits[index] = flip_bit(bits[index], uniforms[index], flip_cdf)
