"""A meter's quantizer: one bit for each reading.

Invariants:
- A bit depends on its slot, its reading and the same meter's readings of the day before.
- Slots take turns in a cycle of thirteen, which divides no day. Nine compare the reading with the
  median of the past day, which shows the shape of the day whatever the season. Three compare the
  past day's base load, median and peak with a dithered rung, so that the share of ones measures
  their logarithms. One says whether the reading still changes.
- A model of version 1 has a cycle of seven: four for the shape, and three for fixed rungs.
- An encoder's memory is one array: the fields below, the past day by slot, and the same in order.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled, kernel, rule
from agents.arrays import Floats, Ints
from agents.entropy import secret_uniforms
from agents.packet import MISSING, SLOT_SHIFT
from agents.sensor import bit_flips, cdf_of, flip_bit

Symbols = NDArray[np.int8]

RUNGS = SHAPE = 3
CHANGING = 4
"""A turn is the number of a rung, or one of these two."""
CYCLE = 13
FIXED_TURNS = (SHAPE, 0, SHAPE, 1, SHAPE, 2, SHAPE)

REACH = 2.0
"""A rung is dithered by up to this many doublings either way."""

_QUANTILES = (0.05, 0.5, 1.0)
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MOST_DAYS = 100
_NEXT_SLOT, _HELD, _PAST = range(3)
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


@dataclass(frozen=True)
class Scheme:
    """How readings become bits."""

    calendar: Calendar
    flip: float
    dithered: bool = True
    """False for a model of version 1."""

    def symbols(
        self, readings: Floats, rungs: Floats, first_slot: int, uniforms: Callable[[int], Floats]
    ) -> Symbols:
        """Encode and flip readings [home, slot]."""
        bits = encode_all(readings, rungs, first_slot, self.calendar.slots_a_day, self.dithered)
        return flipped(bits, self.flip, uniforms)


class HomeEncoder:
    """The `Encoder` of a home: one reading for each slot becomes one bit, and never a second."""

    def __init__(
        self,
        thresholds: Floats,
        slots: Slots,
        flip: float,
        clock: Callable[[float | datetime], int],
        increases: bool = False,
        uniforms: Callable[[int], Floats] = secret_uniforms,
        zoned: bool = False,
        dithered: bool = True,
    ) -> None:
        """With `increases`, a reading is all that a register gained in the slot.

        `zoned` says that `clock` knows the home's time zone.
        """
        self._thresholds, self.slots, self.clock, self.zoned = thresholds, slots, clock, zoned
        self._dithered = dithered
        self._parts = slots.step / slots.reading_step if increases else 1
        self._flip_cdf = cdf_of(bit_flips(flip, flip)) if flip else None
        self._uniforms, self._memory = uniforms, new_memory(_DAY // slots.step)

    @property
    def next_slot(self) -> int:
        """The first slot that can still get a bit."""
        return int(self._memory[_NEXT_SLOT])

    @property
    def state(self) -> list[Any]:
        """Its memory, which holds the past day's raw readings."""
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
        bit = encode(self._memory, self._thresholds, slot, reading, self._dithered)
        if self._flip_cdf is None:
            return bit
        return flip_bit(bit, self._uniforms(1)[0] if uniform is None else uniform, self._flip_cdf)


def rungs_of(readings: Floats, slots_a_day: int) -> Floats:
    """A home's usual base load, median and peak in a day, over the days when they are not zero."""
    days = readings[: len(readings) // slots_a_day * slots_a_day].reshape(-1, slots_a_day)
    days = days[np.isnan(days).mean(axis=1) <= 0.5]
    if len(days) > _MOST_DAYS:
        days = days[np.linspace(0, len(days) - 1, _MOST_DAYS).astype(int)]
    places = ((np.isfinite(days).sum(axis=1)[:, None] - 1) * np.array(_QUANTILES)).astype(int)
    sizes = np.abs(np.take_along_axis(np.sort(days), places, axis=1)).T
    # A base load that is always zero gets a rung that any real one would pass.
    least = sizes.max(initial=0) / 1000
    return np.array([np.median(each[each > 0]) if each.any() else least for each in sizes])


@rule
def turn_of(slot: int) -> int:
    """What a slot's bit tells. Shape bits are adjacent, so that their order shows."""
    place = slot % CYCLE
    return place if place < RUNGS else CHANGING if place == RUNGS else SHAPE


@rule
def dither(slot: int) -> float:
    """How many doublings are added to a slot's rung. Any run of them is spread evenly."""
    turns = slot // CYCLE * _GOLDEN_RATIO
    return REACH * (2 * (turns - math.floor(turns)) - 1)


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


@compiled
def new_memory(slots_a_day: int) -> Floats:
    """An encoder's memory before its first reading."""
    memory = np.full(_PAST + 2 * slots_a_day, np.nan)
    memory[:_PAST] = 0
    return memory


@kernel
def encode(memory: Floats, rungs: Floats, slot: int, reading: float, dithered: bool) -> int:
    """One reading's bit. A reading for a slot that has passed gets a bit but is not remembered."""
    day = (len(memory) - _PAST) // 2
    next_slot = int(memory[_NEXT_SLOT])
    for skipped in range(max(next_slot, slot - day), slot):
        _replace(memory, skipped % day, np.nan)
    held = int(memory[_HELD])
    median = memory[_PAST + day + (held - 1) // 2] if held else rungs[1]
    if slot >= next_slot:
        _replace(memory, slot % day, reading)
        memory[_NEXT_SLOT] = slot + 1
    turn = turn_of(slot) if dithered else FIXED_TURNS[slot % len(FIXED_TURNS)]
    if turn == SHAPE:
        return int(reading > median)
    if not dithered:
        return int(reading > rungs[turn])
    if turn == CHANGING:
        return int(_is_changing(memory[_PAST : _PAST + day], slot, reading))
    quantile = memory[_PAST + day + int((memory[_HELD] - 1) * _QUANTILES[turn])]
    return int(abs(quantile) > rungs[turn] * 2 ** dither(slot))


@kernel
def _is_changing(past: Floats, slot: int, reading: float) -> bool:
    """It looks back one cycle less than the centre's patience, since its turn may be that late."""
    span, same = patience(len(past)) - CYCLE, 0
    for back in range(1, span + 1):
        earlier = past[(slot - back) % len(past)]
        if earlier != reading and not np.isnan(earlier):
            return True
        same += earlier == reading
    return 4 * same < 3 * span


@kernel
def _replace(memory: Floats, place: int, reading: float) -> None:
    """Put a reading, or NaN for none, in place of the one a day before it."""
    ordered = memory[_PAST + (len(memory) - _PAST) // 2 :]
    old, held = memory[_PAST + place], int(memory[_HELD])
    memory[_PAST + place] = reading
    gap = held
    if np.isnan(old):
        held += 1
    else:
        gap = 0
        for index in range(held):
            gap += ordered[index] < old
    while gap + 1 < held and not ordered[gap + 1] >= reading:  # NaN travels to the end
        ordered[gap] = ordered[gap + 1]
        gap += 1
    while gap and ordered[gap - 1] > reading:
        ordered[gap] = ordered[gap - 1]
        gap -= 1
    ordered[gap] = reading
    memory[_HELD] = held - np.isnan(reading)


@compiled
def encode_all(
    readings: Floats, thresholds: Floats, first_slot: int, slots_a_day: int, dithered: bool
) -> Symbols:
    """The bits of readings [home, slot], which are NaN where there is none."""
    symbols = np.full(readings.shape, MISSING, np.int8)
    for home in range(len(readings)):
        memory, own = new_memory(slots_a_day), thresholds[home]
        for index, reading in enumerate(readings[home]):
            if not np.isnan(reading):
                symbols[home, index] = encode(memory, own, first_slot + index, reading, dithered)
    return symbols
