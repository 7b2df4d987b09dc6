"""Mixed runs: some of the sensors are SimPy's, paced in real time inside the centre's loop.

SimPy's own real-time environment sleeps through outside input. Here the centre sleeps on its
socket until the next simulated event, so a live report is never kept waiting.
"""

import secrets
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.packet import Packet
from netsim.clock import MAX_SECONDS, SECOND, nanoseconds
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom, as_custom
from netsim.engines.plan import MAX_REPORTS_IN_A_TRIAL, Plan, make_plan
from netsim.engines.simpy.parts import Broadcast
from netsim.engines.simpy.world import lone_world
from netsim.errors import InputError, check_positive, hypothesis_number
from netsim.mqtt.wire import ReportMessage
from netsim.scenario.model import Model
from netsim.scenario.schema import Monitor

_EVENTS_AT_ONCE = 2000


@dataclass(frozen=True)
class Simulation:
    """Which sensors are simulated, and how. The rest of the scenario's sensors are live."""

    sensors: Sequence[str]
    """Ids or group names."""
    hypothesis: str = "h0"
    """Until any change that the scenario's [monitor] sets."""
    speed: float = 1.0
    custom: Custom | None = None
    """Your own parts. By default, those that `fuse` is given."""

    def __post_init__(self) -> None:
        check_positive(speed=self.speed)
        hypothesis_number(self.hypothesis, "hypothesis")

    def chosen(self, model: Model) -> dict[str, int]:
        """The group of each simulated sensor."""
        return model.registry.choose([*map(model.sensor_named, self.sensors)])

    def start(self, model: Model, lead: str, trial: int, custom: Custom | None) -> "PacedWorld":
        """Start the simulated sensors. A resumed journal needs a new `trial` for new symbols."""
        if model.side_cells > 1:
            raise InputError(
                "a journal needs every centre's side readings, so --simulate cannot run a "
                "correlated source; emulate its sensors with `netsim mqtt meters --meter ID`"
            )
        parts = replace(as_custom(self.custom or custom), detectors={})
        return PacedWorld(model, replace(self, custom=parts), lead, trial)


def _endless_plan(model: Model, hypothesis: int) -> Plan:
    """A plan for one stream that outlasts any run. Homes stop with their readings."""
    if (scenario := model.scenario).meters:
        return make_plan(model)
    monitor = Monitor.model_construct(
        duration=min(MAX_SECONDS, MAX_REPORTS_IN_A_TRIAL / model.report_rate / 2),
        change_at=scenario.monitor.change_at if scenario.monitor and not hypothesis else None,
    )
    endless = scenario.model_copy(update={"monitor": monitor, "race": None})
    return make_plan(replace(model, scenario=endless))


class PacedWorld:
    """A world whose centres are the live ones. The lead centre's link serves them all."""

    def __init__(self, model: Model, simulation: Simulation, lead: str, trial: int) -> None:
        self.ids = simulation.chosen(model)
        hypothesis = hypothesis_number(simulation.hypothesis, "hypothesis")
        if model.homes and hypothesis:
            raise InputError(
                "homes play meters.readings, with any meters.faults; drop --hypothesis"
            )
        plan = _endless_plan(model, hypothesis)
        self._world = world = lone_world(plan, hypothesis, trial, simulation.custom)
        self._speed, self._boot = simulation.speed, f"simulated-{secrets.token_hex(8)}"
        self._arrivals: list[tuple[str, int, ReportMessage, bytes]] = []
        self._seqs: Counter[str] = Counter()
        for name, link in world.links.items():
            link.out = self if name == lead else Broadcast([])
        for sensor in world.sensors:
            sensor.out = sensor.out if sensor.id in self.ids else None
        # A live meter's stand-in makes no reports. It is started only where it may relay.
        world.start([sensor for sensor in world.sensors if sensor.out or plan.network])

    def put(self, packet: Packet) -> None:
        """Take a packet for the journal, which numbers each sensor's in their order of arrival."""
        seq, slots = self._seqs[packet.sensor], [] if packet.slot is None else [packet.slot]
        report: ReportMessage = {"boot": self._boot, "seq": seq, "symbols": [packet.symbol]}
        if self._world.plan.model.has_memory:  # Then it must show what was lost or overtaken.
            report["seq"] = report["first"] = packet.seq
        self._arrivals.append((packet.sensor, packet.group, report, array("q", slots).tobytes()))
        self._seqs[packet.sensor] += 1

    def idle_for(self, seconds: float) -> float:
        """How long there is from `seconds` of real time until the next event."""
        return self._world.env.peek() / SECOND / self._speed - seconds

    def advance(self, seconds: float) -> list[tuple[str, int, ReportMessage, bytes]]:
        """Run towards `seconds` of real time. Give what arrived: id, group, report and slots."""
        env, until = self._world.env, nanoseconds(min(seconds * self._speed, MAX_SECONDS))
        for _ in range(_EVENTS_AT_ONCE):
            if env.peek() > until:
                env.timeout(until - env.now)  # A decision then finds the clock current.
                env.step()
                break
            env.step()
        arrivals, self._arrivals = self._arrivals, []
        return arrivals

    def announce(self, decision: Decision) -> None:
        """Tell the simulated side of a live decision."""
        self._world.centres[decision.centre].announce(decision)
