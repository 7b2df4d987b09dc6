"""One trial as a SimPy model.

Time is whole nanoseconds. Events of one instant run in the order (kind, sensor, counter), which is
what makes this engine agree with the compiled one.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import simpy

from agents.arrays import Floats
from agents.rng import trial_key
from agents.sensor import hypothesis_at
from netsim.clock import MAX_SECONDS, NEVER, SECOND, nanoseconds
from netsim.engines.batch import CLOCK, STOP, Batch, new_controls
from netsim.engines.custom import Custom, as_custom
from netsim.engines.history import with_history
from netsim.engines.importance import prepare
from netsim.engines.plan import COVER, Plan
from netsim.engines.runner import choose_engine
from netsim.engines.simpy.parts import (
    FIRST,
    LAST,
    Broadcast,
    CentreNode,
    Link,
    Process,
    Timer,
    new_node,
)
from netsim.engines.simpy.sensor import Sensor
from netsim.engines.trial import silence_after, trial_number
from netsim.errors import InputError, hypothesis_number
from netsim.scenario.files import ScenarioLike
from netsim.scenario.placement import Position

if TYPE_CHECKING:
    from netsim.engines.simpy.medium import Medium

_REPORTS_BETWEEN_CHECKS = 20_000


class World:
    """One trial: its environment, and the parts that a user's process may rewire."""

    def __init__(
        self,
        plan: Plan,
        batch: Batch,
        index: int,
        custom: Custom,
        medium: Medium | None = None,
        env: simpy.Environment | None = None,
    ) -> None:
        self.plan, self.custom, self.batch, self._index = plan, custom, batch, index
        self.env = env or (custom.environment or simpy.Environment)()
        """The SimPy environment, whose clock counts nanoseconds."""
        if self.env.now != 0:
            raise InputError(f"a trial starts at time 0, but the environment is at {self.env.now}")
        self.trial = batch.first + index
        """The trial's number."""
        self._hypothesis = self.first_hypothesis = self.regime = batch.hypothesis
        number = trial_number(plan.observation.learners, batch.first, index)
        self.key = trial_key(plan.config.seed, number, self.hypothesis)
        self.cover_from, self.quiet_at, self.over = NEVER, plan.config.quiet_at, False
        self.ended = self.env.event()
        """Triggers at the last centre's decision, at the cap, or at the end of a stream."""
        self.ended.callbacks.append(self._close)
        self.medium = medium or _new_medium(plan, batch, custom)
        """The shared network; None if links are independent."""
        if self.medium:
            self.medium.begin(self)
        self.centres = {
            name: new_node(self, number, name, index)
            for number, name in enumerate(plan.model.scenario.centres)
        }
        """By name."""
        self.link_list = [Link(self, n, centre) for n, centre in enumerate(self.centres.values())]
        self.links = dict(zip(self.centres, self.link_list, strict=True))
        """The way to each centre, by its name."""
        self.broadcast = Broadcast(self.link_list) if len(self.links) > 1 else self.link_list[0]
        self.sensors = [Sensor(self, name, *numbers[:3]) for name, numbers in plan.sensors.items()]
        """In the scenario's order."""
        self.processes: list[simpy.Process] = []
        """Those of `Custom.processes`."""

    @property
    def hypothesis(self) -> int:
        """The truth now: 0 or 1. Only `monitor.change_at` changes it."""
        return self._hypothesis

    @property
    def seconds(self) -> float:
        """The simulated time."""
        return self.env.now / SECOND

    def wait(self, seconds: float) -> simpy.Event:
        """An event for a process to yield."""
        if not 0 <= seconds <= MAX_SECONDS:
            raise InputError(f"a wait is from 0 to {MAX_SECONDS:g} seconds, not {seconds!r}")
        return self.env.timeout(nanoseconds(seconds))

    def sensor(self, sensor_id: str) -> Sensor:
        """The sensor with this id."""
        return self.sensors[(self.plan.sensors.get(sensor_id) or self.unknown(sensor_id))[0]]

    def jam(
        self, seconds: float, position: Position = (0, 0), tx_dbm: float | None = None
    ) -> simpy.Process:
        """Fill the air for a while from a position, by default at the radio's power.

        It interferes with the frames that it overlaps, and CSMA finds the channel busy near it.
        Yield the process to wait for its end.
        """
        if not (self.medium and (self.custom.mac or self.plan.model.scenario.network.collides)):
            raise InputError("a jammer needs network.mac, since without one nothing collides")
        return self.env.process(self.medium.jam(self.wait(seconds), position, tx_dbm))

    def run(self) -> None:
        """Run the environment until the trial has ended."""
        self.env.run(until=self.ended)

    def start(self, sensors: Sequence[Sensor]) -> World:
        """Start the centres, these sensors and the user's processes."""
        env, config = self.env, self.plan.config
        Timer(env, config.horizon, FIRST, [self._end])
        if config.change_at != NEVER:
            Timer(env, config.change_at, FIRST, [self._change])
        parts: list[CentreNode | Sensor] = [*self.centres.values(), *sensors]
        for part in parts:
            part.process = env.process(part.run())
        decided = env.all_of([centre.process for centre in self.centres.values()])
        decided.callbacks.append(self._end_with_this_instant)
        env.process(self._keep_watch())
        started = [function(self) for function in self.custom.processes]
        self.processes = [env.process(each) for each in started if isinstance(each, Generator)]
        return self

    @cached_property
    def kinds(self) -> list[tuple[Any, ...]]:
        """Each group's period, arrivals and tables, and whether those alone give its symbols."""
        fleet, model, own = (
            self.plan.fleet,
            self.plan.model,
            {*self.custom.sources, *self.custom.encoders},
        )
        timing = fleet.periods.tolist(), map(bool, fleet.poisson)
        own |= {g.name for g in model.scenario.sensors if any(f.kind == "lying" for f in g.faults)}
        plain = not (model.homes or model.has_memory)
        by_cdf = (plain and group.name not in own for group in model.groups)
        return list(
            zip(*timing, map(tuple, fleet.reading_cdf), fleet.flip_cdf, by_cdf, strict=True)
        )

    @cached_property
    def states(self) -> Floats:
        """Each sensor's source's memory."""
        return np.zeros(len(self.sensors))

    @cached_property
    def readings(self) -> Floats:
        """The homes' readings [home, turn], for a user's encoder."""
        assert self.plan.model.homes
        return self.plan.model.homes.readings()

    @property
    def placed(self) -> Medium:
        """The medium, where positions matter."""
        if not (self.medium and self.plan.model.scenario.network.path_loss):
            raise InputError("a position has no effect without network.path_loss; set that")
        return self.medium

    def unknown(self, sensor_id: str) -> NoReturn:
        """Refuse an id that the scenario does not have."""
        raise InputError(
            f"there is no sensor {sensor_id!r}; the sensors are {self.plan.model.registry}"
        )

    def settle(self) -> None:
        """The legitimate centre has decided. In a race, cover begins, and then silence."""
        if self.medium:
            now = int(self.env.now)
            if self.plan.model.scenario.race:
                self.quiet_at, horizon = silence_after(now, self.plan.silence, self.key)
                self.regime, self.cover_from = COVER, now + 1
                Timer(self.env, horizon - now, FIRST, [self._end])
            self.medium.note_decision()

    def _change(self, _: simpy.Event) -> None:
        time, change_at = int(self.env.now), self.plan.config.change_at
        self._hypothesis = self.regime = hypothesis_at(time, self.first_hypothesis, change_at)

    def _end_with_this_instant(self, _: simpy.Event) -> None:
        Timer(self.env, 0, LAST, [self._end])

    def _end(self, _: simpy.Event | None = None) -> None:
        if not self.ended.triggered:
            self.ended.succeed()

    def _close(self, _: simpy.Event) -> None:
        now = int(self.env.now)
        for centre in self.centres.values():
            centre.close(min(now, self.quiet_at))
        link = self.link_list[self.plan.config.reference]
        sent = self.medium.end(self._index) if self.medium else link.sent
        self.batch.traffic[:, self._index] = sent, link.delivered, now
        self.over, self.quiet_at = True, 0

    def _keep_watch(self) -> Process:
        """Tell the runner how far the trial is, and end it if the runner asks."""
        controls, reports = self.batch.controls, _REPORTS_BETWEEN_CHECKS
        interval = min(nanoseconds(reports / self.plan.rate), self.plan.config.horizon)
        while not (controls[STOP] or self.over):
            yield self.env.timeout(interval)
            controls[CLOCK] = self.env.now
        self._end()


def _new_medium(plan: Plan, batch: Batch, custom: Custom) -> Medium | None:
    if custom.mac and not (plan.network and plan.network.settings["airtime"][0]):
        raise InputError("a MAC needs frames that take time; set network.airtime or network.radio")
    if not plan.network:
        return None
    from netsim.engines.simpy.medium import Medium  # noqa: PLC0415

    return Medium(plan, batch, external_mac=bool(custom.mac))


def simulate(plan: Plan, batch: Batch, custom: Custom | None = None) -> None:
    """Fill in a batch, one world at a time."""
    medium = _new_medium(plan, batch, custom := custom or Custom())
    for index in range(len(batch)):
        if not batch.controls[STOP]:
            world = World(plan, batch, index, custom, medium)
            world.start(world.sensors).run()


def lone_world(
    plan: Plan,
    hypothesis: int,
    trial: int,
    custom: Custom | None,
    env: simpy.Environment | None = None,
) -> World:
    """One trial with a batch of its own, not yet started."""
    (custom := as_custom(custom)).check(plan.model)
    batch = Batch.blank(plan, hypothesis, range(trial, trial + 1), new_controls())
    return World(plan, batch, 0, custom, env=env)


def build_world(
    scenario: ScenarioLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    env: simpy.Environment | None = None,
    hypothesis: str = "h0",
    trial: int = 0,
    custom: Custom | None = None,
) -> World:
    """One trial of `netsim.run`, started in your own SimPy environment for you to run.

    >>> world = build_world("paper/optimal", hypothesis="h1")
    >>> world.env.run(until=world.centres["lfc"].process)
    1
    """
    plan, first = prepare(scenario, overrides), hypothesis_number(hypothesis, "hypothesis")
    if first not in plan.hypotheses:
        raise InputError("a stream starts under h0; set monitor.change_at = 0 for h1")
    fill = choose_engine(plan, custom=custom).fill
    plan = with_history(plan, fill, first, range(trial, trial + 1))
    world = lone_world(plan, first, trial, custom, env)
    return world.start(world.sensors)
