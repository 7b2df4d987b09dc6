"""A sensor's step: a reading becomes a symbol, and the symbol may be flipped.

One random word makes one report. Its high half is the reading's uniform, and its low half the
flip's. Each is compared with the thresholds of a CDF, so a simulation never forms the reading.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from agents._jit import kernel, rule
from agents.arrays import Floats, Ints
from agents.distributions import Discrete, Distribution
from agents.entropy import secret_words
from agents.memory.processes import Process, Recording
from agents.quantizer import SensorQuantizer, Survey, survey
from agents.rng import HALF_RANGE, draw, high_half, low_half

_SHORT = 4

Cdf = Any
"""CDF thresholds in an array or, where a loop should be vectorised, the same numbers as tuples."""


@rule
def cell(half: int, cdf: Cdf) -> int:
    """The outcome that half a word stands for: the number of thresholds that it reaches."""
    reached, span = 0, len(cdf)
    while span > _SHORT:
        step = span >> 1
        reached, span = reached + step * (half >= cdf[reached + step - 1]), span - step
    first = reached
    for index in range(span):
        reached += half >= cdf[first + index]
    return reached


@rule
def flip(symbol: int, word: int, flip_cdf: Cdf) -> int:
    """The symbol that goes on the wire in place of `symbol`. With no CDF, nothing is flipped."""
    return cell(low_half(word), flip_cdf[symbol]) if len(flip_cdf) else symbol


@rule
def flip_bit(bit: int, uniform: float, flip_cdf: Cdf) -> int:
    """`flip` for a bit and a uniform number, which flips it when it is small."""
    half = int(uniform * HALF_RANGE)
    return flip(bit, half if bit else HALF_RANGE - 1 - half, flip_cdf)


@rule
def hypothesis_at(time: int, first: int, change_at: int) -> int:
    """The truth at a time: the first hypothesis until the change, and from then on the other."""
    return first ^ (time >= change_at)


@rule
def emit(word: int, reading_cdf: Cdf, flip_cdf: Cdf) -> int:
    """The symbol on the wire for one random word."""
    return flip(cell(high_half(word), reading_cdf), word, flip_cdf)


@rule
def as_bit_cdf(reading_cdf: Ints, flip_cdf: Ints) -> tuple[Cdf, Cdf]:
    """A one-bit sensor's CDFs as tuples, which a compiled loop keeps in registers."""
    return (reading_cdf[0],), ((flip_cdf[0, 0],), (flip_cdf[1, 0],))


def cdf_of(pmf: Floats) -> Ints:
    """The CDF thresholds that give outcomes with these probabilities, along the last axis."""
    return np.rint(np.cumsum(pmf, axis=-1)[..., :-1] * HALF_RANGE).astype(np.int64)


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
class SensorDesign:
    """One kind of sensor. Pmfs are indexed by [hypothesis, symbol]."""

    distributions: tuple[Distribution, Distribution]
    quantizer: SensorQuantizer
    public_quantizer: SensorQuantizer
    flips: Floats
    """flips[i, j] is the chance that symbol i is sent as j."""
    process: Process | None = None
    """How its readings depend on each other, if they do."""

    @property
    def levels(self) -> int:
        """How many symbols it has."""
        return len(self.flips)

    @cached_property
    def raw_pmf(self) -> Floats:
        """Before the flips."""
        return np.array([self.quantizer.pmf(distribution) for distribution in self.distributions])

    @cached_property
    def wire_pmf(self) -> Floats:
        """After the flips: equations 7 and 8 of Zhang and Wang."""
        return self.raw_pmf @ self.flips

    @cached_property
    def whole_pmf(self) -> Floats:
        """Before the flips: over all of a recording, and not only the part that is learnt."""
        if not isinstance(self.process, Recording):
            return self.raw_pmf
        wholes = (Discrete(each[np.isfinite(each)]) for each in self.process.readings)
        return np.array([self.quantizer.pmf(whole) for whole in wholes])

    @cached_property
    def public_pmf(self) -> Floats:
        """As believed by someone who knows of neither the flips nor a secret quantizer."""
        if self.public_quantizer == self.quantizer:
            return self.raw_pmf
        return np.array(
            [self.public_quantizer.pmf(distribution) for distribution in self.distributions]
        )

    @cached_property
    def surveys(self) -> tuple[Survey, Survey]:
        """Of the real quantizer and the public one, under H1."""
        real = survey(self.quantizer, self.distributions[1])
        secret = self.public_quantizer != self.quantizer
        return real, survey(self.public_quantizer, self.distributions[1]) if secret else real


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

    def __init__(self, design: SensorDesign, words: Callable[[int], Ints] | None = None) -> None:
        self._quantizer, self._flip_cdf = design.quantizer, cdf_of(design.flips)
        self._words = words
        self._seeds_dither = words is not None and design.quantizer.intervals is None
        self.state: list[float] = []
        """The readings of an unfinished vector."""
        _flip_all(np.empty(0, np.int64), secret_words(0), self._flip_cdf)  # Compile now.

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
        dither = np.random.default_rng(draw(words[0], 0) % 2**64) if self._seeds_dither else None
        rows = readings[: count * dim].reshape(-1, dim)
        symbols = np.array(self._quantizer.encode(rows, dither), np.int64)
        _flip_all(symbols, words, self._flip_cdf)
        return symbols


@kernel
def _flip_all(symbols: Ints, words: Ints, flip_cdf: Ints) -> None:
    for index in range(len(symbols)):
        symbols[index] = flip(symbols[index], words[index], flip_cdf)
