"""Sources with memory: a Gaussian autoregression, a Markov chain of bits, and a recording.

A sensor's state is one number: its standardised noise, its last bit, or its place on the tape.
It moves on once in each turn, by the same random word that an independent reading would use.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from agents._jit import kernel, rule
from agents.arrays import Floats, Ints, Tape, unsigned
from agents.memory.contexts import REACH
from agents.packet import MISSING
from agents.quantizer import SensorQuantizer
from agents.rng import (
    HALF_RANGE,
    READING,
    draw,
    draw_reading,
    exponential,
    high_half,
    name_key,
    stream_key,
)

LEARNT_SHARE = 0.75
"""The first part of a recording, from which a centre is made. The rest is held out."""


@dataclass(frozen=True)
class Autoregression:
    """Gaussian readings with first-order memory, and a part that a group's sensors share."""

    means: tuple[float, float]
    sigma: float
    autocorrelation: float
    cross_correlation: float


@dataclass(frozen=True)
class MarkovBits:
    """Bits that depend on the one before."""

    changes: tuple[tuple[float, float], tuple[float, float]]
    """Under each hypothesis, the probabilities that 0 is followed by 1, and 1 by 0."""

    def share_of_ones(self, hypothesis: int) -> float:
        """The stationary probability of a 1."""
        rise, fall = self.changes[hypothesis]
        return rise / (rise + fall)


@dataclass(frozen=True, eq=False)
class Recording:
    """Each hypothesis's readings in their own order, [turn, sensor], with NaN in the gaps."""

    readings: tuple[Floats, Floats]
    side_by_side: bool = False
    """Whether each sensor has a column. Otherwise all play the one, each from its own start."""
    course: tuple[Floats, Ints] | None = None
    """Where one file has a column of truth: its held-out readings as they came, and that truth."""
    _tapes: dict[object, Tape] = field(default_factory=dict, repr=False)

    @cached_property
    def learnt(self) -> list[Floats]:
        """The first part of each hypothesis's readings."""
        return [each[: split_of(each)] for each in self.readings]

    @cached_property
    def held_out(self) -> list[Floats]:
        """The rest, and then a gap, so that they can be played round and round."""
        rests = (each[split_of(each) :] for each in self.readings)
        return [np.vstack([rest, np.full((REACH, rest.shape[1]), np.nan)]) for rest in rests]

    def tape(self, quantizer: SensorQuantizer, hypothesis: int, held_out: bool) -> Tape:
        """The symbols of one part, before any flips."""
        if len(self._tapes) > 16:
            self._tapes.clear()
        if (found := self._tapes.get(key := (quantizer, hypothesis, held_out))) is None:
            part = (self.held_out if held_out else self.learnt)[hypothesis]
            found = self._tapes[key] = encoded(part, quantizer)
        return found


def split_of(readings: Floats) -> int:
    """The first turn that is held out."""
    counts = np.isfinite(readings).sum(axis=1).cumsum()
    return int(np.searchsorted(counts, LEARNT_SHARE * counts[-1], side="right"))


def encoded(readings: Floats, quantizer: SensorQuantizer) -> Tape:
    """The symbols of readings [turn, sensor]. A vector with a gap in it has none."""
    dim, sensors = quantizer.dim, readings.shape[1]
    rows = readings[: len(readings) // dim * dim].reshape(-1, dim, sensors).swapaxes(1, 2)
    whole = np.isfinite(rows).all(axis=2)
    tape = np.full(whole.shape, MISSING, np.int16)
    if whole.any():
        tape[whole] = quantizer.encode(rows[whole], np.random.default_rng(0))
    return tape


Process = Autoregression | MarkovBits | Recording

INDEPENDENT, _AUTOREGRESSION, _MARKOV, _RECORDING = range(4)


class Processes(NamedTuple):
    """Every group's process as the plain numbers that `next_symbol` takes."""

    kinds: Ints
    weights: Floats
    """[group, 4]: of an autoregression's past, its own noise, the shared noise, and both."""
    edges: Floats
    """[group, hypothesis, edge]: the noise at which its symbol changes. For a chain, the half
    words below which a 1 follows a 0, follows a 1, and comes first."""
    outputs: Ints
    """[group, interval]: the symbol between those edges."""
    reels: Ints
    """[group, hypothesis, 3]: where a recording starts on the tape, its turns and its columns."""
    tape: Tape


def stacked(groups: Sequence[tuple[Process | None, SensorQuantizer]]) -> Processes:
    """The numbers of these processes, each with its quantizer. Recordings play what is held out."""
    intervals = [q.intervals if isinstance(p, Autoregression) else None for p, q in groups]
    count, width = len(groups), max([3, *(len(each[1]) for each in intervals if each)])
    found = Processes(
        np.zeros(count, np.int64),
        np.zeros((count, 4)),
        np.full((count, 2, width), np.inf),
        np.zeros((count, width + 1), np.int64),
        np.zeros((count, 2, 3), np.int64),
        np.zeros(0, np.int16),
    )
    reels: dict[object, tuple[int, int, int]] = {}
    tapes = [found.tape]
    for group, (process, quantizer) in enumerate(groups):
        if isinstance(process, Autoregression) and (own := intervals[group]):
            kept, shared = process.autocorrelation, process.cross_correlation
            found.kinds[group] = _AUTOREGRESSION
            found.weights[group] = kept, *np.sqrt([1 - shared, shared, 1 - kept**2])
            found.edges[group, :, : len(own[0])] = (
                own[0] - np.c_[[*process.means]]
            ) / process.sigma
            found.outputs[group, : len(own[1])] = own[1]
        elif isinstance(process, MarkovBits):
            found.kinds[group] = _MARKOV
            for hypothesis, (rise, fall) in enumerate(process.changes):
                ones = np.array([rise, 1 - fall, process.share_of_ones(hypothesis)])
                found.edges[group, hypothesis, :3] = np.rint(ones * HALF_RANGE)
            found.outputs[group, :2] = quantizer.encode(np.array([[0.0], [1.0]]))
        elif isinstance(process, Recording):
            found.kinds[group] = _RECORDING
            for hypothesis in (0, 1):
                if (key := (process, quantizer, hypothesis)) not in reels:
                    tape = process.tape(quantizer, hypothesis, held_out=True)
                    reels[key] = sum(map(len, tapes)), len(tape), tape.shape[1]
                    tapes.append(tape.ravel())
                found.reels[group, hypothesis] = reels[key]
    return found._replace(tape=np.concatenate(tapes))


_SHARED = name_key("shared")
_KNOT_BITS, _TAIL_KNOTS, _KNOTS_IN_A_UNIT = 21, 32, 128
_quantile = NormalDist().inv_cdf
_MIDDLE = np.array([_quantile(min(max(knot, 1), 2047) / 2048) for knot in range(2049)])
_TAIL = np.array(
    [-_quantile(math.exp(-((knot / _KNOTS_IN_A_UNIT) ** 2)) / 2) for knot in range(640)]
)


@rule
def normal(half: int) -> float:
    """Half a word as a standard normal variate, to 1e-4, by interpolating its quantile.

    In the tails that is nearly linear in the root of -ln(probability), so a short table serves.
    """
    knot = half >> _KNOT_BITS
    if unsigned(knot - _TAIL_KNOTS) < unsigned(2048 - 2 * _TAIL_KNOTS):
        return _between(_MIDDLE, knot, (half & (1 << _KNOT_BITS) - 1) / (1 << _KNOT_BITS))
    place = math.sqrt(exponential(2 * min(half, HALF_RANGE - 1 - half))) * _KNOTS_IN_A_UNIT
    return math.copysign(_between(_TAIL, int(place), place - int(place)), knot - _TAIL_KNOTS)


@rule
def _between(table: Floats, knot: int, share: float) -> float:
    below = table[unsigned(knot)]
    return float(below + (table[unsigned(knot + 1)] - below) * share)


@rule
def next_symbol(
    processes: Processes,
    states: Floats,
    who: tuple[int, int, int, int],
    trial: int,
    turn: int,
    hypothesis: int,
) -> tuple[int, int]:
    """A sensor's symbol before any flip, or MISSING, and the report's random word.

    `who` is its place in `states`, its group, that group's name, and its index in the group.
    """
    sensor, group, name, index = unsigned(who[0]), unsigned(who[1]), who[2], who[3]
    key = stream_key(trial, name + index, READING)
    word, kind = draw_reading(key, turn), processes.kinds[group]
    edges = processes.edges[group, unsigned(hypothesis)]
    if kind == _AUTOREGRESSION:
        kept, shared = processes.weights[group, 0], processes.weights[group, 2]
        noise = normal(high_half(word))
        if shared:
            common = normal(high_half(draw(stream_key(trial, name, _SHARED), turn)))
            noise = processes.weights[group, 1] * noise + shared * common
        if turn:
            noise = kept * states[sensor] + processes.weights[group, 3] * noise
        states[sensor], interval = noise, int(noise >= edges[0])
        while noise >= edges[unsigned(interval)]:
            interval += 1
        return processes.outputs[group, unsigned(interval)], word
    if kind == _MARKOV:
        bit = int(high_half(word) < edges[int(states[sensor]) if turn else 2])
        states[sensor] = bit
        return processes.outputs[group, bit], word
    reel = processes.reels[group, unsigned(hypothesis)]
    start = draw(stream_key(trial, name, _SHARED) if reel[2] > 1 else key, -2)
    row = (high_half(start) * reel[1] >> 32) + turn
    row = row if row < reel[1] else row % reel[1]
    states[sensor] = row
    column = index if reel[2] > 1 else 0
    return np.int64(processes.tape[unsigned(reel[0] + row * reel[2] + column)]), word  # type: ignore[return-value]


@kernel
def fill(processes: Processes, states: Floats, trial: int, hypothesis: int, tape: Tape) -> None:
    """Fill a tape [turn, sensor] with the first group's symbols."""
    for turn in range(len(tape)):
        for sensor in range(tape.shape[1]):
            who = sensor, 0, 0, sensor
            tape[turn, sensor] = next_symbol(processes, states, who, trial, turn, hypothesis)[0]


def readings_at(process: Process, state: float, index: int, hypothesis: int, dim: int) -> Floats:
    """The readings behind the symbol that a sensor has just made."""
    if isinstance(process, Autoregression):
        return np.array([process.means[hypothesis] + process.sigma * state])
    if isinstance(process, MarkovBits):
        return np.array([state])
    rows = process.held_out[hypothesis][int(state) * dim :][:dim]
    return rows[:, index if process.side_by_side else 0]
