"""The parts of a SimPy trial. Each takes packets by `put`, and hands them on to its `out`.

    Sensor -> Broadcast or Radio -> Link -> Centre

`put` is a plain call, and a packet in flight is one event. A Store would take twice as long.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import simpy

from agents import sequential
from agents._jit import kernel, specialised
from agents.arrays import Ints
from agents.centre import FusionCentre, Verdict
from agents.fusion import SequentialTest, code_of
from agents.learning import overhear
from agents.meters.centre import FaultDetector
from agents.packet import Packet
from agents.rng import stream_key
from agents.side_information import reading_in
from netsim.clock import NEVER, nanoseconds
from netsim.engines.batch import record_decision
from netsim.engines.centres import Decision, RunningCentre
from netsim.engines.plan import COVER
from netsim.engines.trial import end_test, observed, regime_at, start_test
from netsim.network.links import transit
from netsim.scenario.placement import Position

if TYPE_CHECKING:
    from netsim.engines.simpy.world import World

Process = Generator[simpy.Event, Any, Any]

FIRST, LAST = 0, 1 << 63
"""Ranks around all others. SimPy's own are 0 and 1, so a user's events precede the model's."""
_DECISIONS_KEPT = 100_000
new_tuple = tuple.__new__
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
def _fly(key: int, name: int, counter: int, link: Ints) -> int:
    return transit(stream_key(key, name, link[0]), counter, link[1], link[2], link[3])


_flight = specialised(_fly, 0, 0, 0, np.empty(0, np.int64))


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
        link, self._viewed = world.plan.links[index], world.plan.observation.view_span
        self._delay = None if link.loss_threshold or link.jitter else link.delay
        self._callbacks: list[Any] = [self._arrive]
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
        """The packet with this centre's bit errors, its deciphering, or its side reading."""
        world, model, observation = self.world, self.world.plan.model, self.world.plan.observation
        if not self._viewed:
            return packet
        regime = regime_at(
            made_at, world.first_hypothesis, world.plan.config.change_at, world.cover_from
        )
        key = stream_key(
            world.key, self._sensors[packet.sensor][2], observation.view_purposes[self._index]
        )
        cdf, sent = (
            observation.view_cdf[self._index, regime % COVER],
            packet.group * model.levels + packet.symbol,
        )
        code = observed(cdf, observation.view_span, key, packet.seq, sent)
        if model.side_cells == 1:
            return packet._replace(symbol=code % model.levels)
        along = model.centres[self._index].directions.get(packet.group, np.ones((model.levels, 1)))
        symbol, cell = divmod(code % (model.levels * model.side_cells), model.side_cells)
        return packet._replace(symbol=symbol, side=reading_in(cell, along[symbol]))

    def _arrive(self, timer: Timer) -> None:
        self.delivered += 1
        self.out.put(timer.load)
        self._spare.append(timer)


class CentreNode:
    """Runs one `FusionCentre` on the packets that are put to it."""

    # Setting what a centre does not have, such as a sensor's `on`, must fail.
    __slots__ = (
        *("world", "name", "listening", "decided", "decisions", "process"),
        *("_index", "_place", "_record", "_test", "_running", "_own", "_last", "_verdicts"),
        "_awaited",
    )

    def __init__(self, world: World, index: int, name: str, place: int) -> None:
        self.world, self.name, self._index, self._place = world, name, index, place
        self._record = world.batch.records[index, :, place]
        self._test = np.empty_like(fresh := world.plan.tests[index])
        start_test(world.plan.observation.learners, place, index, fresh, self._test)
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
            self._put_to_own(new_tuple(Packet, (*packet[:3], self.world.seconds, *packet[4:])))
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
        if (
            isinstance(running.agent, SequentialTest)
            and world.trial + 1 == world.plan.model.scenario.trials
        ):
            world.batch.health[self._index] = running.agent.health
        if self._own:
            model, last = world.plan.model, self._last
            test[sequential.SAMPLES] = running.samples
            test[sequential.STATISTIC] = np.sign(running.statistic)
            test[sequential.LAST_CODE] = (
                (last.group * model.levels + last.symbol) * model.side_cells if last else 0
            )
        learners = None if self._own else world.plan.observation.learners
        change_at = world.plan.config.change_at
        end_test(learners, self._place, self._index, test, self._record, end, change_at)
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
        world, config = self.world, self.world.plan.config
        for decision in decisions if config.monitoring else decisions[:1]:
            if decision.verdict:
                self._verdicts.append(decision.verdict)
            else:
                made = int(bool(decision.hypothesis)), decision.samples, int(world.env.now)
                record_decision(self._record, *made, config.change_at)
            self.listening = config.monitoring
            if self._index == config.reference and not config.monitoring:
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


class LearnerNode(CentreNode):
    """Runs a learner, which also reads the clock and the repeated frames that it hears."""

    __slots__ = ()

    def put(self, packet: Packet) -> None:
        """Give the learner a packet, if it is listening."""
        if self.listening:
            world, running, test = self.world, self._running, self._test
            code = code_of(packet, world.plan.model.centres[self._index].spec)
            repeats = world.medium.net.receivers["repeats"][self._index] if world.medium else 0
            decision = overhear(test, code, int(world.env.now), int(repeats))
            running.readings += 1
            if decision != sequential.UNDECIDED:
                running.samples = int(test[sequential.FINAL_SAMPLES])
                statistic = test[sequential.FINAL_STATISTIC] / sequential.UNIT
                self._decide(running.conclude(decision, packet.sensor, world.seconds, statistic))


def new_node(world: World, index: int, name: str, place: int) -> CentreNode:
    """The node of a scenario's centre, for the trial at this place in its batch."""
    learns = world.plan.tests[index, sequential.MODE] == sequential.LEARNING
    kind = LearnerNode if learns and name not in world.custom.detectors else CentreNode
    return kind(world, index, name, place)
