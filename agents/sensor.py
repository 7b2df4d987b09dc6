"""A sensor's step: a reading becomes a symbol, and the symbol may be flipped.

One random word makes one report. Its high half is the reading's uniform, and its low half the
flip's. Each is compared with precomputed cuts, so a simulation never forms the reading.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from agents.arrays import Floats, Ints
from agents.jit import kernel, rule
from agents.laws import Law
from agents.streams import HALF_RANGE, draw, high_half, low_half, secret_words
from agents.survey import Survey, survey
from agents.thresholds import Quantizer

_SHORT = 4

Cuts = Any
"""An array of cuts or, where a loop should be vectorised, the same numbers as tuples."""


@rule
def cell(half: int, cuts: Cuts) -> int:
    """The outcome that half a word stands for: the number of cuts that it reaches."""
    reached, span = 0, len(cuts)
    while span > _SHORT:
        step = span >> 1
        reached, span = reached + step * (half >= cuts[reached + step - 1]), span - step
    first = reached
    for index in range(span):
        reached += half >= cuts[first + index]
    return reached


@rule
def flip(symbol: int, word: int, flip_cuts: Cuts) -> int:
    """The symbol that goes on the wire in place of `symbol`. With no cuts, nothing is flipped."""
    return cell(low_half(word), flip_cuts[symbol]) if len(flip_cuts) else symbol


@rule
def flip_bit(bit: int, uniform: float, flip_cuts: Cuts) -> int:
    """`flip` for a bit and a uniform number, which flips it when it is small."""
    half = int(uniform * HALF_RANGE)
    return flip(bit, half if bit else HALF_RANGE - 1 - half, flip_cuts)


@rule
def hypothesis_at(time: int, first: int, change_at: int) -> int:
    """The truth at a time: the first hypothesis until the change, and from then on the other."""
    return first ^ (time >= change_at)


@rule
def emit(word: int, reading_cuts: Cuts, flip_cuts: Cuts) -> int:
    """The symbol on the wire for one random word."""
    return flip(cell(high_half(word), reading_cuts), word, flip_cuts)


@rule
def as_bit_cuts(reading_cuts: Ints, flip_cuts: Ints) -> tuple[Cuts, Cuts]:
    """A one-bit sensor's cuts as tuples, which a compiled loop keeps in registers."""
    return (reading_cuts[0],), ((flip_cuts[0, 0],), (flip_cuts[1, 0],))


def cuts_of(chances: Floats) -> Ints:
    """The cuts that give outcomes with these chances, along the last axis."""
    return np.rint(np.cumsum(chances, axis=-1)[..., :-1] * HALF_RANGE).astype(np.int64)


def bit_flips(psi0: float, psi1: float) -> Floats:
    """The flip matrix that turns 0 into 1 with chance psi0, and 1 into 0 with chance psi1."""
    return np.array([[1 - psi0, psi0], [psi1, 1 - psi1]])


def bit_errors(chance: float, levels: int, width: int) -> Floats:
    """The chance that symbol i arrives as j when each of its bits is inverted with this chance.

    A pattern that is no symbol is read modulo `levels`. The matrix is padded to `width`.
    """
    bits = (levels - 1).bit_length()
    sent, pattern = np.meshgrid(np.arange(levels), np.arange(1 << bits), indexing="ij")
    wrong = np.bitwise_count(sent ^ pattern).astype(np.int64)
    matrix = np.zeros((width, width))
    np.add.at(matrix, (sent, pattern % levels), chance**wrong * (1 - chance) ** (bits - wrong))
    return matrix


@dataclass(frozen=True)
class Sensor:
    """One kind of sensor. Arrays of chances are indexed by [hypothesis, symbol]."""

    laws: tuple[Law, Law]
    quantizer: Quantizer
    public_quantizer: Quantizer
    flips: Floats
    """flips[i, j] is the chance that symbol i is sent as j."""

    @property
    def levels(self) -> int:
        return len(self.flips)

    @cached_property
    def raw_chances(self) -> Floats:
        """Before the flips."""
        return np.array([self.quantizer.chances(law) for law in self.laws])

    @cached_property
    def wire_chances(self) -> Floats:
        """After the flips: equations 7 and 8 of Zhang and Wang."""
        return self.raw_chances @ self.flips

    @cached_property
    def public_chances(self) -> Floats:
        """As believed by someone who knows of neither the flips nor a secret quantizer."""
        if self.public_quantizer == self.quantizer:
            return self.raw_chances
        return np.array([self.public_quantizer.chances(law) for law in self.laws])

    @cached_property
    def surveys(self) -> tuple[Survey, Survey]:
        """Of the real quantizer and the public one, under H1."""
        real = survey(self.quantizer, self.laws[1])
        secret = self.public_quantizer != self.quantizer
        return real, survey(self.public_quantizer, self.laws[1]) if secret else real


class Encoder(Protocol):
    """Anything that turns one sensor's readings into symbols, in SimPy or in a gateway.

    If it has a `state`, which must be JSON, a gateway keeps that in its outbox across restarts.
    """

    def encode(self, time: float | datetime, reading: float) -> Sequence[int]:
        """Take the next reading, once, and return the symbols to send now: often one, or none."""


class SensorEncoder:
    """The `Encoder` of a scenario's sensor: its quantizer, and then its secret flips.

    Random words come from the operating system, unless a simulation gives its own `words`.
    """

    def __init__(self, design: Sensor, words: Callable[[int], Ints] | None = None) -> None:
        self._quantizer, self._flip_cuts = design.quantizer, cuts_of(design.flips)
        self._words = words
        self.state: list[float] = []
        """The readings of an unfinished vector."""
        _flip_all(np.empty(0, np.int64), secret_words(0), self._flip_cuts)  # Compile now.

    def encode(self, time: float | datetime, reading: float) -> list[int]:
        """One symbol for each `dim` readings."""
        return list(self.encode_many(np.array([reading], float)).tolist())

    def encode_many(self, readings: Floats) -> Ints:
        """The symbols that these readings complete."""
        dim, readings = self._quantizer.dim, np.concatenate([self.state, readings])
        count = len(readings) // dim
        self.state = readings[count * dim :].tolist()
        if not count:
            return np.empty(0, np.int64)
        words = (self._words or secret_words)(count)
        dither = np.random.default_rng(draw(words[0], 0) % 2**64) if self._words else None
        rows = readings[: count * dim].reshape(-1, dim)
        symbols = np.array(self._quantizer.encode(rows, dither), np.int64)
        _flip_all(symbols, words, self._flip_cuts)
        return symbols


@kernel
def _flip_all(symbols: Ints, words: Ints, flip_cuts: Ints) -> None:
    for index in range(len(symbols)):
        symbols[index] = flip(symbols[index], words[index], flip_cuts)
