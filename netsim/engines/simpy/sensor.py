"""A sensor in SimPy: its source, its encoder, and its process of reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
import simpy

from agents._jit import kernel, specialised
from agents.arrays import Ints
from agents.memory.processes import readings_at
from agents.packet import MISSING, SLOT_SHIFT, SYMBOL_MASK, Packet
from agents.rng import (
    READING,
    TIMING,
    draw,
    draw_reading,
    high_half,
    low_half,
    name_key,
    stream_key,
    uniform,
)
from agents.sensor import Encoder, SensorEncoder, emit
from netsim.clock import COUNTER_BITS, KIND_SHIFT, NEVER, REPORT, SECOND
from netsim.engines.custom import checked_symbols
from netsim.engines.plan import COVER
from netsim.engines.simpy.parts import Part, Process, Timer, new_tuple
from netsim.engines.trial import sense
from netsim.errors import InputError
from netsim.network.links import gap_before
from netsim.scenario.placement import Position

if TYPE_CHECKING:
    from netsim.engines.simpy.medium import Radio
    from netsim.engines.simpy.world import World

_USERS = name_key("user")
_REPORT = REPORT << KIND_SHIFT


@kernel
def _emit(key: int, counter: int, reading_cdf: Ints, flip_cdf: Ints) -> int:
    return emit(draw_reading(key, counter), reading_cdf, flip_cdf)


_symbol = specialised(_emit, 0, 0, np.empty(0, np.int64), np.empty((0, 0), np.int64))


class Sensor:
    """A node that takes a reading once a period, encodes it, and puts the packets to `out`."""

    __slots__ = (
        *("world", "id", "number", "group", "out", "radio", "process"),
        *("_name", "_on", "_random", "_encoder", "_words"),
    )  # fmt: skip

    def __init__(self, world: World, sensor_id: str, number: int, group: int, name: int) -> None:
        self.world, self.id, self.number, self.group = world, sensor_id, number, group
        self.radio: Radio | None = world.medium.radio(number) if world.medium else None
        """Its place on a network; None over independent links."""
        self.out: Part | None = self.radio or world.broadcast
        """Where its packets go. With None it makes none, but still relays."""
        self.process: simpy.Process
        """Its loop of reports. Interrupting it ends them for good."""
        self._name, self._on = name, True
        self._random: Random | None = None
        self._encoder: Encoder | None = None

    @property
    def on(self) -> bool:
        """While it is false, the node makes, holds, relays and spends nothing. Death is final."""
        return self._on and (not self.radio or self.radio.alive)

    @on.setter
    def on(self, on: bool) -> None:
        if bool(on) != self._on and (on or self.on):
            self._on = bool(on)
            if self.world.medium:
                self.world.medium.switch(self.number, self._on)

    @property
    def position(self) -> Position:
        """Where it stands, in metres. Setting it changes its links and the routes at once."""
        return self.world.placed.position_of(self.number)

    @position.setter
    def position(self, position: Position) -> None:
        self.world.placed.move(self.number, position)

    @property
    def random(self) -> Random:
        """Its own random numbers for a user's parts, which the seed and the trial fix."""
        self._random = self._random or Random(stream_key(self.world.key, self._name, _USERS))
        return self._random

    def run(self) -> Process:
        """Report until the trial ends. A network says when, or else the group's period does."""
        world, medium, group, sensor_id = self.world, self.world.medium, self.group, self.id
        env, rank = world.env, _REPORT + (self.number << COUNTER_BITS)
        period, poisson, reading_cdf, flip_cdf, by_cdf = world.kinds[group]
        timing = stream_key(world.key, self._name, TIMING)
        key = stream_key(world.key, self._name, READING)
        first = 0 if world.plan.model.homes else gap_before(0, timing, period, poisson)
        timer, turn, seq = Timer(env, medium.wake(self.number) if medium else first, rank, []), 0, 0
        schedule: Callable[..., None] = env.schedule
        try:
            while (yield timer) is None and (now := env.now) < world.quiet_at:
                if medium is None:
                    wait = gap_before(turn + 1, timing, period, True) if poisson else period
                elif (wait := medium.take_turn(self.number, not self._on)) == NEVER:
                    return
                if self._on and (out := self.out) is not None:
                    if by_cdf or world.regime == COVER:
                        symbol = _symbol(key, turn, reading_cdf[world.regime], flip_cdf)
                        out.put(
                            new_tuple(
                                Packet, (sensor_id, group, seq, now / SECOND, symbol, None, None)
                            )
                        )
                        seq += 1
                    else:
                        seq += self._report(out, draw_reading(key, turn), turn, seq)
                elif world.plan.model.has_memory:  # The source goes on, and so do the numbers.
                    seq += self._sensed(turn, self._hypothesis()) >= MISSING
                turn, timer.callbacks = turn + 1, []
                schedule(timer, rank, wait)
            if medium and not world.over:
                medium.take_turn(self.number, not self._on)  # It is silent, but may yet die.
        except simpy.Interrupt:
            return

    def _report(self, out: Part, word: int, turn: int, seq: int) -> int:
        """Send a home's symbols, or those of a user's source or encoder, and count them."""
        world, homes = self.world, self.world.plan.model.homes
        if not homes:
            name, hypothesis = world.plan.model.groups[self.group].name, self._hypothesis()
            symbols = [self._sensed(turn, hypothesis)]
            if symbols == [MISSING] and name not in world.custom.sources:
                return 1
            if name in world.custom.sources or name in world.custom.encoders:
                symbols = self._encoded(world.seconds, self._readings(word, hypothesis), word)
            for number, symbol in enumerate(symbols, seq):
                out.put(Packet(self.id, self.group, number, world.seconds, symbol))
            return len(symbols)
        slot, bit = homes.first_slot + turn, int(world.plan.recording[self.number, turn])
        symbols = [] if bit == MISSING else [slot << SLOT_SHIFT | bit]
        if symbols and world.custom.encoders:
            symbols = self._encoded(homes.time_of(slot), [world.readings[self.number, turn]], word)
        for slot, symbol in ((each >> SLOT_SHIFT, each & SYMBOL_MASK) for each in symbols):
            out.put(
                Packet(self.id, self.group, slot - homes.first_slot, world.seconds, symbol, slot)
            )
        return len(symbols)

    def _hypothesis(self) -> int:
        world = self.world
        if not (world.medium and world.plan.model.scenario.garbles):
            return world.hypothesis
        return world.medium.as_told(self.number, world.hypothesis)

    def _sensed(self, turn: int, hypothesis: int) -> int:
        world, plan = self.world, self.world.plan
        when = world.key, turn, hypothesis
        return sense(plan.fleet, plan.processes, world.states, self.number, self.group, when)

    def _readings(self, word: int, hypothesis: int) -> list[float]:
        world, model = self.world, self.world.plan.model
        design, source = (
            model.sensors[self.group],
            world.custom.sources.get(model.groups[self.group].name),
        )
        if source is None and design.process:
            state, index = (
                world.states[self.number],
                self.number - model.registry.firsts[self.group],
            )
            found = readings_at(design.process, state, index, hypothesis, design.quantizer.dim)
            return list(found.tolist())
        words = [word, *(draw(word, place) for place in range(1, design.quantizer.dim))]
        uniforms = [uniform(high_half(each)) for each in words]
        if source is None:
            return list(design.distributions[hypothesis].reading(np.array(uniforms)).tolist())
        readings = [float(source(self, hypothesis, each)) for each in uniforms]
        if any(map(math.isnan, readings)):
            raise InputError(f"the source of {self.id} returned NaN instead of a reading")
        return readings

    def _encoded(self, time: Any, readings: Iterable[float], word: int) -> list[int]:
        model, self._words = self.world.plan.model, word
        if self._encoder is None:
            usual: Encoder
            if model.homes:
                meter = model.homes.model.meters[self.number]
                usual = model.homes.model.encoder(meter, uniforms=self._next_uniforms)
            else:
                usual = SensorEncoder(model.sensors[self.group], self._next_words)
            wrap = self.world.custom.encoders.get(model.groups[self.group].name)
            self._encoder = wrap(usual) if wrap else usual
        encoder, group = self._encoder, model.registry.groups[self.group]
        return [
            s
            for each in readings
            for s in checked_symbols(encoder.encode(time, float(each)), group)
        ]

    def _next_words(self, count: int) -> Ints:
        """The report's own word first, so that its flip is the one that the engines draw."""
        words = [self._words, *(draw(self._words, -2 - n) for n in range(count))]
        self._words = words.pop()
        return np.array(words)

    def _next_uniforms(self, count: int) -> Any:
        return np.array([uniform(low_half(word)) for word in self._next_words(count).tolist()])
