"""Samples of the symbols that a group of sensors with memory sends, for learning and replay."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from agents._jit import kernel
from agents.arrays import Floats, Ints, Tape
from agents.memory.processes import Autoregression, Process, Recording, fill, stacked
from agents.packet import MISSING
from agents.quantizer import SensorQuantizer
from agents.rng import draw, high_half, name_key, threshold_of
from agents.sensor import cdf_of, flip

_MOST_SENSORS = 32
"""More are not simulated: they average out, or else act as so many copies of these."""


@dataclass(frozen=True)
class GroupTraffic:
    """What one centre receives of one group, or believes that it does."""

    process: Process
    quantizer: SensorQuantizer
    channel: tuple[tuple[float, ...], ...]
    """Row i is the pmf of what symbol i arrives as, after flips and bit errors."""
    sensors: int

    @classmethod
    def through(
        cls, process: Process, quantizer: SensorQuantizer, channel: Floats, sensors: int
    ) -> Self:
        """With the channel as a matrix."""
        return cls(process, quantizer, tuple(map(tuple, channel.tolist())), sensors)

    @property
    def levels(self) -> int:
        """How many symbols may arrive."""
        return len(self.channel[0])

    @property
    def recorded(self) -> bool:
        """Whether there is only so much of it."""
        return isinstance(self.process, Recording)

    @property
    def shared(self) -> bool:
        """Whether its sensors depend on each other."""
        if isinstance(self.process, Recording):
            return self.process.side_by_side and self.sensors > 1
        return isinstance(self.process, Autoregression) and self.process.cross_correlation > 0

    @property
    def simulated(self) -> int:
        """How many sensors stand for all of them."""
        return min(self.sensors, _MOST_SENSORS)

    def essential(self) -> Self:
        """The same, with one sensor to stand for any number of a model's independent ones."""
        return self if self.recorded or self.shared else replace(self, sensors=1)

    def learnt(self, hypothesis: int, symbols: int, sensors: int, purpose: str) -> Tape:
        """A recording's first part, or else a sample of this size, as it arrives."""
        if isinstance(self.process, Recording):
            raw = self.process.tape(self.quantizer, hypothesis, held_out=False)
        else:
            raw = _sample(replace(self, channel=(), sensors=sensors), hypothesis, symbols, purpose)
        return received(raw, np.array(self.channel), 0, purpose)

    def held_out(self, hypothesis: int) -> Tape:
        """The rest of a recording, as it arrives."""
        assert isinstance(self.process, Recording)
        raw = self.process.tape(self.quantizer, hypothesis, held_out=True)
        return received(raw, np.array(self.channel), 0, "held out")


@lru_cache(maxsize=8)  # Each centre asks in turn for three sizes under each hypothesis.
def _sample(group: GroupTraffic, hypothesis: int, symbols: int, purpose: str) -> Tape:
    """Both hypotheses meet the same noise, so that a faint difference is not lost in it."""
    process, quantizer, sensors = group.process, group.quantizer, group.sensors
    tape = np.empty((symbols // sensors, sensors), np.int16)
    fill(stacked([(process, quantizer)]), np.zeros(sensors), name_key(purpose), hypothesis, tape)
    return tape


def received(tape: Tape, channel: Floats | None, loss: float, purpose: str) -> Tape:
    """A tape after a channel that changes symbols, and then loses some."""
    arrived = tape.copy()
    faithful = channel is None or np.array_equal(channel, np.eye(len(channel)))
    cdf = np.empty((0, 0), np.int64) if channel is None or faithful else cdf_of(channel)
    if loss or not faithful:
        _cross(arrived.reshape(-1), cdf, threshold_of(loss), name_key(f"{purpose} {loss}"))
    return arrived


@kernel
def _cross(symbols: Tape, flip_cdf: Ints, loss_threshold: int, key: int) -> None:
    for index in range(len(symbols)):
        if symbols[index] != MISSING:
            word = draw(key, index)
            symbol = flip(symbols[index] + 0, word, flip_cdf)
            symbols[index] = MISSING if high_half(word) < loss_threshold else symbol
