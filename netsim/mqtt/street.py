"""A scenario with [meters] on the wire: its homes' ids, gateways and emulated traffic."""

import hashlib
import logging
import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import quote

import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError
from netsim.io.tables.times import clock_time
from netsim.meters import live
from netsim.meters.model import FaultModel
from netsim.meters.playback import HOME, SLOT, SYMBOL, Playback
from netsim.mqtt.forms import SLOT_SHIFT, Form, Stamped
from netsim.mqtt.payloads import Device, Time
from netsim.mqtt.records import Consumer
from netsim.mqtt.roster import Group, Roster
from netsim.mqtt.traffic import Traffic, by_meter
from netsim.mqtt.verdicts import GRACE, FaultCentre
from netsim.scenario.files import ScenarioLike, naming
from netsim.scenario.homes import MeterLinks, MeterScenario

if TYPE_CHECKING:
    from netsim.mqtt.mixed import Simulation

log = logging.getLogger(__name__)


def wire_id(meter: str) -> str:
    """A meter's id as one level of a topic.

    >>> wire_id("Flat 3/B #1")
    'Flat 3%2FB %231'
    """
    return re.sub(r"[%/+#\x00-\x1f\x7f-\x9f]", lambda found: quote(found[0], safe=""), meter)


class Street:
    def __init__(self, scenario: MeterScenario, source: ScenarioLike) -> None:
        self._scenario, self._source = scenario, source
        self._model = model = FaultModel.load(scenario.meters.model)
        self.roster = Roster(Group(wire_id(meter), 1, 2, home=True) for meter in model.meters)
        self.periods = [float(model.step_seconds)] * len(model.homes)
        self.form: Form = Stamped()

    def sensor_named(self, name: str) -> str:
        self._model.home(name)
        return wire_id(name)

    def digest(self, groups: Iterable[int]) -> str:
        model = self._model
        text = f"{model.slots} {model.timezone} {model.flip:.9f}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def centres(self) -> list[Consumer]:
        return [FaultCentre(self._model, self._scenario.meters.start, GRACE)]

    def encoder(self, group: int, device: Device) -> "HomeEncoder":
        if self._model.timezone is None and device.time_pointer is None:
            log.warning(
                "the model has no time zone, so its homes are taken to keep UTC; if they do not, "
                "train with --timezone"
            )
        return HomeEncoder(self._model, self._model.meters[group], device.register)

    def emulate(self, groups: Sequence[int], traffic: Traffic) -> tuple["_Played", list[Form]]:
        if traffic.hypothesis or traffic.change_at is not None or traffic.recording:
            raise InputError(
                "homes play meters.readings, with any meters.faults; "
                "drop --hypothesis, --change-at and --replay"
            )
        links = self._scenario.network if traffic.network else MeterLinks()
        with naming(self._source):
            playback = _Played(self._scenario, self._model, links, groups, traffic)
        return playback, [self.form] * len(groups)

    def simulate(self, simulation: "Simulation", lead: str, trial: int) -> NoReturn:
        raise InputError(
            "--simulate needs [[sensors]]; play some homes with `netsim mqtt meters --meter ID`"
        )


class _Played(Playback):
    def __init__(
        self,
        scenario: MeterScenario,
        model: FaultModel,
        links: MeterLinks,
        homes: Sequence[int],
        traffic: Traffic,
    ) -> None:
        super().__init__(scenario, model, links, seeded=False)
        self.restrict(homes, traffic.duration, traffic.symbols)
        self.rate = len(homes) / model.step_seconds
        self._numbers = np.zeros(len(model.homes), np.int64)
        self._numbers[list(homes)] = np.arange(len(homes))
        self.advance(0)  # Compile now, not against the clock.

    def advance(self, until: int) -> list[tuple[int, list[Any]]]:
        arrived = self.arrivals(until)
        arrived = arrived[:, np.argsort(arrived[HOME], kind="stable")]
        stamped = arrived[SLOT] << SLOT_SHIFT | arrived[SYMBOL]
        return by_meter(self._numbers[arrived[HOME]], stamped.tolist())


class HomeEncoder:
    """One stamped symbol for each slot, from the mean of the slot's readings.

    It is made once the device's pace says that no more will come, and never twice.
    """

    def __init__(self, model: FaultModel, meter: str, increases: bool) -> None:
        """`increases` of a register are summed, and belong to the period that they end."""
        self._encoder, self._increases = live.Encoder(model, meter), increases
        self._slots, self._zone = model.slots, model.timezone
        self._slot, self._count, self._total = -1, 0, 0.0
        self._time: int | None = None
        self.passed = 0
        """Readings that came for a slot whose symbol was already made."""

    @property
    def state(self) -> Any:
        return [self._encoder.state, self._slot, self._count, self._total, self._time]

    @state.setter
    def state(self, state: Any) -> None:
        self._encoder.state, self._slot, self._count, self._total, self._time = state

    def push(self, readings: Floats, times: Sequence[Time]) -> list[int]:
        symbols = []
        for reading, time in zip(readings.tolist(), times, strict=True):
            symbols += self._take(reading, clock_time(time, self._zone))
        return symbols

    def _take(self, reading: float, time: int) -> list[int]:
        step = self._slots.reading_step
        pace = step if self._time is None else min(max(time - self._time, 0), step)
        began = time - pace * self._increases
        slot, self._time = self._slots.of(began), time
        if slot < self._slot or (slot == self._slot and not self._count):
            self.passed += 1
            return []
        symbols = self._finish() if slot > self._slot else []
        self._slot, self._count, self._total = slot, self._count + 1, self._total + reading
        return symbols + (self._finish() if self._slots.of(began + pace) > slot else [])

    def _finish(self) -> list[int]:
        if not self._count:
            return []
        parts = self._slots.step / self._slots.reading_step if self._increases else self._count
        reading, self._count, self._total = self._total / parts, 0, 0.0
        if not math.isfinite(reading):
            return []
        return [self._slot << SLOT_SHIFT | self._encoder.encode_slot(self._slot, reading)]
