"""A shared network in SimPy. Each event that a compiled transition asks for becomes a timer."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
import simpy
from pydantic import TypeAdapter

from agents._jit import specialised
from agents.arrays import Floats
from agents.packet import Packet
from netsim import clock
from netsim.clock import COUNTER_BITS, KIND_SHIFT, NEVER, SECOND, SENSOR_MASK, nanoseconds
from netsim.engines.batch import Accounts, Batch
from netsim.engines.plan import Plan
from netsim.engines.simpy.parts import Part, Process, Timer
from netsim.errors import InputError
from netsim.network import mac, phy, protocol
from netsim.network.layout import with_room
from netsim.network.state import NOBODY
from netsim.network.topology import Geometry
from netsim.scenario.placement import Position

if TYPE_CHECKING:
    from netsim.engines.simpy.world import World


class Radio:
    """A sensor's transceiver. What is `put` to it is queued, and sent by the network's MAC."""

    __slots__ = ("_medium", "_number", "_out")

    def __init__(self, medium: Medium, number: int) -> None:
        self._medium, self._number = medium, number
        self._out: Part | None = None

    def put(self, packet: Packet) -> None:
        """Send a packet of this node's own, or one that it was given to relay."""
        self._medium.submit(self._number, packet)

    @property
    def out(self) -> Part | None:
        """Where packets that it receives for relaying go. With None they are sent on unchanged."""
        return self._out

    @out.setter
    def out(self, part: Part | None) -> None:
        self._out, self._node["hands_over"] = part, part is not None

    @property
    def channel_busy(self) -> bool:
        """Whether a sender or a jammer is within range. Only a `Custom` MAC or CSMA can ask."""
        net = self._medium.net
        if not (net.settings["senses"][0] or net.air):
            raise InputError('channel_busy needs a Custom mac, a radio, or network.mac = "csma"')
        return phy.channel_busy(net, self._number, int(self._medium.world.env.now))

    @property
    def retries(self) -> int:
        """How many tries of the packet in hand have failed."""
        return int(self._node["attempts"])

    @property
    def parent(self) -> str | None:
        """The id of the sensor that relays for it; None if it has no relay, or no route."""
        parent = int(self._node["parent"])
        return self._medium.world.sensors[parent].id if parent >= 0 else None

    @property
    def alive(self) -> bool:
        """False while it is switched off, and once it has died."""
        return bool(self._node["dead_at"] == NEVER)

    @property
    def _node(self) -> Any:
        return self._medium.net.nodes[self._number]


class Medium:
    """The network that a batch's trials share, which a `World` drives."""

    def __init__(self, plan: Plan, batch: Batch, external_mac: bool) -> None:
        assert plan.network
        self._layout = layout = plan.network
        settings, nodes = layout.settings.copy(), layout.nodes.copy()
        settings["grid_columns"] = nodes["cell"] = 0  # One square holds them wherever they move.
        if external_mac:
            settings["mac"], settings["collides"], settings["senses"] = (
                mac.NAMES.index("external"),
                1,
                1,
            )
        self.net = layout.new_net()._replace(settings=settings, fresh_nodes=nodes)
        self._accounts, self._geometry = Accounts(self.net, batch), layout.geometry
        net = SimpleNamespace(_numba_type_=numba.typeof(self.net))  # It is slow, so is found once.
        self._wake = specialised(protocol.wake, net, 0)
        self._take_turn = specialised(protocol.take_turn, net, 0, 0, False)
        self._submit = specialised(protocol.submit, net, 0, 0, 0, (0, 0, 0))
        self._transition = specialised(protocol.step, net, 0, 0, 0)
        # Python reads a memoryview several times as fast as an array.
        self._emitted, self._used, self._cramped = (
            self.net.progress[key].data for key in ("emitted", "used", "cramped")
        )
        self._outbox = self.net.outbox.view(np.int64).data
        self._handlers = dict.fromkeys(range(clock.ARRIVAL), self._step)
        self._handlers |= {clock.ARRIVAL: self._arrive, clock.HANDOVER: self._hand_over}
        self._handlers[clock.SENSE] = self._ask_mac if external_mac else self._step

    def jam(self, over: simpy.Event, position: Position, tx_dbm: float | None) -> Process:
        """Interfere from a position until an event, or until the process is interrupted."""
        if tx_dbm is not None and not math.isfinite(tx_dbm):
            raise InputError(f"a jammer's tx_dbm is a finite number, not {tx_dbm!r}")
        at_centres, at_nodes = self._geometry.gains_from(_checked(position), tx_dbm)
        try:
            self._jammers[over] = at_nodes
            self._set_jamming(at_centres, True)
            yield over
        except simpy.Interrupt:
            pass
        del self._jammers[over]
        self._set_jamming(at_centres, False)

    def _set_jamming(self, at_centres: Floats, starting: bool) -> None:
        self.net.nodes["jamming"] = np.minimum(sum(self._jammers.values()), 1e30)
        phy.jam(self.net, int(self._env.now), at_centres, starting)

    def radio(self, sensor: int) -> Radio:
        """A new trial's radio for a sensor."""
        return Radio(self, sensor)

    def begin(self, world: World) -> None:
        """Empty the network for a new trial."""
        self.world, self._env = world, world.env
        self._jammers: dict[simpy.Event, Floats] = {}
        self._frames: dict[int, Timer] = {}
        self._cut_at: dict[int, int] = {}
        """When each node was last switched off, in `_era`s. Its earlier events are void."""
        self._era = 0
        if self._geometry is not self._layout.geometry:
            self._place(self._layout.geometry)
        protocol.begin_trial(self.net, world.key, world.quiet_at)

    def wake(self, sensor: int) -> int:
        """Start a node, and return the wait for its first turn."""
        return self._wait_for(self._wake(self.net, sensor))

    def as_told(self, sensor: int, hypothesis: int) -> int:
        """The hypothesis that a sensor reports under now."""
        return protocol.as_told(self.net, sensor, int(self._env.now), hypothesis)

    def take_turn(self, sensor: int, off: bool) -> int:
        """Note a node's turn, and return the wait for its next, or NEVER."""
        return self._wait_for(self._take_turn(self.net, sensor, int(self._env.now), off))

    def submit(self, sensor: int, packet: Packet) -> None:
        """Queue a packet at a node."""
        world, now = self.world, int(self._env.now)
        origin, group, *_ = world.plan.sensors.get(packet.sensor) or world.unknown(packet.sensor)
        if not 0 <= packet.symbol < world.plan.model.registry.groups[group].levels:
            raise InputError(f"{packet.sensor} has no symbol {packet.symbol!r}")
        made_at = now if packet.time >= now / SECOND else nanoseconds(packet.time)
        if self._used[0] == len(self.net.packets):
            self.net = with_room(self.net)
        self._submit(self.net, sensor, now, int(packet.symbol), (made_at, int(packet.seq), origin))
        self._take_outbox()

    def switch(self, sensor: int, on: bool) -> None:
        """Switch a living node off, cutting short any frame, or bring it back."""
        now = int(self._env.now)
        if on:
            protocol.restart(self.net, sensor, now)
        else:
            self._cut_at[sensor] = self._era = self._era + 1
            protocol.shut_down(self.net, sensor, now)
            if (frame := self._frames.get(sensor)) and frame.callbacks:
                frame.callbacks.clear()
                self._transition(self.net, now, *frame.load[:2])
        self._take_outbox()

    def position_of(self, node: int) -> Position:
        """Where a sensor stands or, for the complement of its index, a centre's first gateway."""
        geometry = self._geometry
        places = (
            geometry.positions[node:] if node >= 0 else geometry.sites[geometry.owners == ~node]
        )
        x, y = places[0].tolist()
        return x, y

    def move(self, node: int, position: Position) -> None:
        """Put the same node elsewhere. A centre's gateways move together."""
        field, rows = (
            ("positions", node) if node >= 0 else ("sites", self._geometry.owners == ~node)
        )
        places = getattr(self._geometry, field).copy()
        places[rows] = places[rows] - self.position_of(node) + _checked(position)
        self._place(replace(self._geometry, **{field: places}))
        if node >= 0 or ~node == self.world.plan.config.reference:
            protocol.reroute(self.net, NOBODY)

    def note_decision(self) -> None:
        """Note the energy spent by the legitimate decision, and when any silence will begin."""
        protocol.note_decision(self.net, int(self._env.now))
        self.net.progress["quiet_at"] = self.world.quiet_at

    def end(self, index: int) -> int:
        """Close the accounts of the batch's trial at this index, and count its reports."""
        protocol.end_trial(self.net, int(self._env.now), self._accounts.by_node)
        self._accounts.counts[:, index] = self.net.counts
        self._accounts.close(self.net)
        return int(self.net.progress[0]["sent"])

    def _place(self, geometry: Geometry) -> None:
        self._geometry, self.net = geometry, self._layout.moved(self.net, geometry)

    def _wait_for(self, time: int) -> int:
        self._take_outbox()
        return NEVER if time == NEVER else time - self._env.now  # type: ignore[return-value]

    def _take_outbox(self) -> None:
        env, outbox, count, self._emitted[0] = self._env, self._outbox, self._emitted[0], 0
        if self._cramped[0]:
            self.net = with_room(self.net)
        for row in range(0, 4 * count, 4):
            wait, rank, item = outbox[row] - env.now, outbox[row + 1], outbox[row + 2]
            handler = self._handlers[kind := rank >> KIND_SHIFT]
            timer = Timer(env, wait if wait > 0 else 0, rank, [handler], (rank, item, self._era))
            if kind == clock.FRAME_END:
                self._frames[_sensor_of(rank)] = timer

    def _is_void(self, timer: Timer) -> bool:
        rank, _, era = timer.load
        return self.world.over or era < self._cut_at.get(_sensor_of(rank), 0)

    def _step(self, timer: Timer) -> None:
        if not ((self._era or self.world.over) and self._is_void(timer)):
            self._transition(self.net, int(self._env.now), timer.load[0], timer.load[1])
            if self._emitted[0]:
                self._take_outbox()

    def _arrive(self, timer: Timer) -> None:
        if not self.world.over:
            index, centre = protocol.packet_and_centre(timer.load[1])
            link = self.world.link_list[centre]
            for packet, made_at in self._take_packets(index, timer):
                link.delivered += 1
                link.out.put(link.as_observed(packet, made_at))

    def _hand_over(self, timer: Timer) -> None:
        radio = self.world.sensors[_sensor_of(timer.load[0])].radio
        for packet, _ in () if self.world.over else self._take_packets(timer.load[1], timer):
            assert radio
            (radio if radio.out is None else radio.out).put(packet)

    def _ask_mac(self, timer: Timer) -> None:
        if not self._is_void(timer) and self.world.sensors[sensor := _sensor_of(timer.load[0])].on:
            self._env.process(self._run_mac(sensor, timer.load[2]))

    def _run_mac(self, sensor: int, era: int) -> Process:
        assert self.world.custom.mac
        outcome = self.world.custom.mac(self.world.sensors[sensor])
        if isinstance(outcome, Generator):
            outcome = yield from outcome
        elif isinstance(outcome, simpy.Event):
            outcome = yield outcome
        kind = clock.START if outcome is None or outcome else clock.SENSE
        rank = kind << KIND_SHIFT | sensor << COUNTER_BITS
        Timer(self._env, 0, rank, [self._step], (rank, 0, era))

    def _take_packets(self, index: int, timer: Timer) -> list[tuple[Packet, int]]:
        """The reports in the frame of an event, each with the time of its making."""
        sensors, model, packets = self.world.sensors, self.world.plan.model, []
        rows = self.net.reports[index, : self.net.packets["size"][index]].tolist()
        self._transition(self.net, int(self._env.now), timer.load[0], timer.load[1])
        for code, made_at, seq, origin in rows:
            slot = model.homes.first_slot + seq if model.homes else None
            sensor, symbol = sensors[origin], code % model.levels
            packets.append(
                (Packet(sensor.id, sensor.group, seq, made_at / SECOND, symbol, slot), made_at)
            )
        return packets


def _sensor_of(rank: int) -> int:
    return rank >> COUNTER_BITS & SENSOR_MASK


def _checked(position: Any) -> Position:
    try:
        return _POSITION.validate_python(tuple(position))
    except (TypeError, ValueError):
        raise InputError(f"a position is (x, y) in metres, not {position!r:.60}") from None


_POSITION = TypeAdapter[Position](Position)
