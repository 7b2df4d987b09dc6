"""The parts of a SimPy trial. Each takes packets by `put`, and hands them on to its `out`.

    Sensor -> Broadcast or Radio -> Link -> Centre

`put` is a plain call, and a packet in flight is one event. A Store would take twice as long.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from random import Random
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import simpy

from agents import sequential
from agents.arrays import Ints
from agents.centre import FusionCentre, Verdict
from agents.jit import kernel, specialised
from agents.meters.centre import FaultDetector
from agents.meters.encoding import MISSING
from agents.packet import SLOT_SHIFT, SYMBOL_MASK, Packet
from agents.sensor import Encoder, SensorEncoder, emit
from agents.sequential import SequentialTest
from agents.side_information import reading_in
from agents.streams import READING, TIMING, draw, high_half, low_half, name_key, stream_key, uniform
from netsim.clock import COUNTER_BITS, KIND_SHIFT, NEVER, REPORT, SECOND, nanoseconds
from netsim.engines.audience import observed, regime_at, start_test
from netsim.engines.batch import close_record, record_decision
from netsim.engines.centres import Decision, RunningCentre
from netsim.engines.custom import checked_symbols
from netsim.engines.plan import COVER
from netsim.errors import InputError
from netsim.network.links import gap_before, transit
from netsim.scenario.placement import Position

if TYPE_CHECKING:
    from netsim.engines.simpy.medium import Radio
    from netsim.engines.simpy.world import World

Process = Generator[simpy.Event, Any, Any]

FIRST, LAST = 0, 1 << 63
"""Ranks around all others. SimPy's own are 0 and 1, so a user's events precede the model's."""
_REPORT = REPORT << KIND_SHIFT
_USERS = name_key("user")
_DECISIONS_KEPT = 100_000
_new = tuple.__new__
"""Makes a Packet in half the time that its constructor takes."""


class Part(Protocol):
    """Anything that takes packets. One that passes them on calls `self.out.put(packet)`."""

    def put(self, packet: Packet) -> None:
        """Take one packet, now."""


class Timer(simpy.Event):
    """A timeout with a rank among the events of its instant, which may carry a load."""

    _ok, _value = True, None

    def __init__(
        self,
        env: simpy.Environment,
        delay: float,
        rank: int,
        callbacks: list[Any],
        load: Any = None,
    ) -> None:
        # As simpy.Timeout does, skip Event.__init__: this runs for every packet.
        self.env, self.callbacks, self.load = env, callbacks, load
        env.schedule(self, rank, delay)  # type: ignore[arg-type]


@kernel
def _emit(key: int, counter: int, reading_cuts: Ints, flip_cuts: Ints) -> int:
    return emit(draw(key, counter), reading_cuts, flip_cuts)


@kernel
def _fly(key: int, name: int, counter: int, link: Ints) -> int:
    return transit(stream_key(key, name, link[0]), counter, link[1], link[2], link[3])


_symbol = specialised(_emit, 0, 0, np.empty(0, np.int64), np.empty((0, 0), np.int64))
_flight = specialised(_fly, 0, 0, 0, np.empty(0, np.int64))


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
        period, poisson, reading_cuts, flip_cuts, by_cuts = world.kinds[group]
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
                    if by_cuts or world.regime == COVER:
                        symbol = _symbol(key, turn, reading_cuts[world.regime], flip_cuts)
                        out.put(
                            _new(Packet, (sensor_id, group, seq, now / SECOND, symbol, None, None))
                        )
                        seq += 1
                    else:
                        seq += self._report(out, draw(key, turn), turn, seq)
                turn, timer.callbacks = turn + 1, []
                schedule(timer, rank, wait)
        except simpy.Interrupt:
            return

    def _report(self, out: Part, word: int, turn: int, seq: int) -> int:
        """Send a home's symbols, or those of a user's source or encoder, and count them."""
        world, homes = self.world, self.world.plan.model.homes
        if not homes:
            symbols = self._encoded(world.seconds, self._readings(word), word)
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

    def _readings(self, word: int) -> list[float]:
        world, model = self.world, self.world.plan.model
        design, source = (
            model.sensors[self.group],
            world.custom.sources.get(model.groups[self.group].name),
        )
        words = [word, *(draw(word, place) for place in range(1, design.quantizer.dim))]
        uniforms = [uniform(high_half(each)) for each in words]
        if source is None:
            return list(design.laws[world.hypothesis].reading(np.array(uniforms)).tolist())
        readings = [float(source(self, world.hypothesis, each)) for each in uniforms]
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


class Broadcast:
    """Puts each packet to several parts, such as the independent links to several centres."""

    def __init__(self, outs: Sequence[Part]) -> None:
        self.outs = list(outs)

    def put(self, packet: Packet) -> None:
        """Pass the packet to each of `outs`."""
        for out in self.outs:
            out.put(packet)


class Link:
    """The way to one centre. All that the centre receives goes through `out`."""

    def __init__(self, world: World, index: int, out: Part) -> None:
        self.world, self._index, self.out, self.sent, self.delivered = world, index, out, 0, 0
        self._fate, self._sensors = np.array(world.plan.links[index]), world.plan.sensors
        link, self._viewed = world.plan.links[index], world.plan.audience.view_span
        self._delay = None if link.loss_cut or link.jitter else link.delay
        self._callbacks = [self._arrive]
        self._schedule: Callable[..., None] = world.env.schedule
        self._spare: list[Timer] = []
        """Timers that have fired, which are quicker to use again than to make."""

    def put(self, packet: Packet) -> None:
        """Lose the packet, or deliver it after the link's delay and jitter."""
        sensor, _, seq, _, _, slot, _ = packet
        world, flight = self.world, self._delay
        _, _, name, rank = self._sensors.get(sensor) or world.unknown(sensor)
        self.sent += 1
        if flight is None:
            flight = _flight(world.key, name, seq if slot is None else slot, self._fate)
            if flight == NEVER:
                return
        if self._viewed:
            packet = self.as_observed(packet, int(world.env.now))
        if self._spare:
            timer = self._spare.pop()
            timer.callbacks, timer.load = self._callbacks, packet
            self._schedule(timer, rank + seq, flight)
        else:
            Timer(world.env, flight, rank + seq, self._callbacks, packet)

    def as_observed(self, packet: Packet, made_at: int) -> Packet:
        """The packet with this centre's bit errors, or its side reading."""
        world, model, audience = self.world, self.world.plan.model, self.world.plan.audience
        if not self._viewed:
            return packet
        regime = regime_at(
            made_at, world.first_hypothesis, world.plan.rules.change_at, world.cover_from
        )
        key = stream_key(
            world.key, self._sensors[packet.sensor][2], audience.view_purposes[self._index]
        )
        cuts, sent = (
            audience.view_cuts[self._index, regime % COVER],
            packet.group * model.levels + packet.symbol,
        )
        code = observed(cuts, audience.view_span, key, packet.seq, sent)
        if model.side_cells == 1:
            return packet._replace(symbol=code % model.levels)
        along = model.centres[self._index].directions.get(packet.group, np.ones((model.levels, 1)))
        return packet._replace(side=reading_in(code % model.side_cells, along[packet.symbol]))

    def _arrive(self, timer: Timer) -> None:
        self.delivered += 1
        self.out.put(timer.load)
        self._spare.append(timer)


class Centre:
    """Runs one `FusionCentre` on the packets that are put to it."""

    def __init__(self, world: World, index: int, name: str, record: Ints) -> None:
        self.world, self.name, self._index, self._record = world, name, index, record
        self._test = np.empty_like(fresh := world.plan.tests[index])
        start_test(world.plan.audience, index, fresh, self._test, world.key)
        self._running = RunningCentre(name, world.custom.detectors.get(name) or self._built_in)
        self._own = getattr(self._running.agent, "array", None) is not self._test
        self.listening = True
        """False once it has decided, unless the trial is a monitored stream."""
        self.decided = world.env.event()
        """Triggers with the next decision, 0 or 1; with None if the trial ends first."""
        self.decisions: deque[Decision] = deque(maxlen=_DECISIONS_KEPT)
        """Its latest decisions."""
        self.process: simpy.Process
        """Ends when it stops listening, with its last decision."""
        self._last: Packet | None = None
        self._verdicts: list[Verdict] = []
        self._awaited: float | None = None

    @property
    def agent(self) -> FusionCentre:
        """The centre that is running now."""
        agent: FusionCentre = self._running.agent
        return agent

    @property
    def statistic(self) -> float:
        """That centre's statistic, or 0 if it shows none."""
        return self._running.statistic

    @property
    def position(self) -> Position:
        """Where it stands, in metres. Setting it changes what it hears at once."""
        return self.world.placed.position_of(~self._index)

    @position.setter
    def position(self, position: Position) -> None:
        self.world.placed.move(~self._index, position)

    def put(self, packet: Packet) -> None:
        """Give the centre a packet, stamped with its arrival, if it is listening."""
        if self._own:
            self._put_to_own(_new(Packet, (*packet[:3], self.world.seconds, *packet[4:])))
        elif self.listening and (decision := self._running.agent.update(packet)) is not None:
            # A sequential test counts its own samples, and never looks at the time.
            self._running.samples = int(self._test[sequential.FINAL_SAMPLES])
            self._running.readings += self._running.samples
            self._decide(self._running.conclude(decision, packet.sensor, self.world.seconds))

    def _put_to_own(self, packet: Packet) -> None:
        running = self._running
        if running.timed and self.listening:
            self._decide(running.tick(packet.time))
        if self.listening:
            self._last = packet
            self._decide(running.update(packet))

    def run(self) -> Process:
        """Wait for decisions while it listens."""
        decision = None
        while self.listening:
            decision = yield self.decided
        return decision

    def announce(self, decision: Decision | None) -> None:
        """Wake the processes that wait for `decided`."""
        if decision:
            self.decisions.append(decision)
        decided, self.decided = self.decided, self.world.env.event()
        decided.succeed(decision and decision.hypothesis)

    def close(self, end: int) -> None:
        """Finish its record of the trial."""
        world, running, test = self.world, self._running, self._test
        if isinstance(running.agent, FaultDetector):
            verdicts = [*self._verdicts, *running.agent.close_before()]
            world.batch.add_verdicts(
                world.plan, self._index, verdicts, running.agent.ignored["late"]
            )
        if self._own:
            model, last = world.plan.model, self._last
            test[sequential.SAMPLES] = running.samples
            test[sequential.LEVEL] = np.sign(running.statistic)
            test[sequential.LAST_CODE] = (
                (last.group * model.levels + last.symbol) * model.side_cells if last else 0
            )
        close_record(self._record, test, end)
        if self.listening:
            self.listening = False
            self.announce(None)

    def _built_in(self) -> FusionCentre:
        model = self.world.plan.model
        if model.homes:
            return model.homes.new_centre()
        centre = model.centres[self._index]
        return (
            SequentialTest(centre.spec, self._test)
            if centre.sequential
            else centre.spec.new_centre()
        )

    def _decide(self, decisions: Sequence[Decision]) -> None:
        world, rules = self.world, self.world.plan.rules
        for decision in decisions if rules.monitoring else decisions[:1]:
            if decision.verdict:
                self._verdicts.append(decision.verdict)
            else:
                made = int(bool(decision.hypothesis)), decision.samples, int(world.env.now)
                record_decision(self._record, *made, rules.change_at)
            self.listening = rules.monitoring
            if self._index == rules.reference and not rules.monitoring:
                world.settle()
            self.announce(decision)
        deadline = self._running.deadline
        if deadline is not None and deadline != self._awaited and self.listening:
            self._awaited = deadline
            wait = max(0, nanoseconds(min(deadline, 9e9)) - world.env.now)
            Timer(world.env, wait, FIRST, [self._tick], deadline)

    def _tick(self, timer: Timer) -> None:
        if self.listening:
            self._decide(self._running.tick(timer.load))
