"""The device on the bench, and what its scenario and its known state say that it must send."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError, hypothesis_number
from netsim.mqtt.keying import KeyringLike, keyed_groups, keys_for
from netsim.mqtt.sealing import Keys
from netsim.scenario.model import Model


@dataclass(frozen=True)
class Law:
    """The law of independent symbols."""

    raw: Floats
    """The pmf before the flips."""
    flips: Floats
    other: Floats
    """A pmf of another state. Without flips, a pass must rule out being halfway to it."""
    steady: bool = False
    """Whether the reading is fixed."""

    @cached_property
    def pmf(self) -> Floats:
        """On the wire."""
        return self.raw @ self.flips

    @cached_property
    def flip_rate(self) -> float:
        """The highest of any symbol."""
        return float(1 - self.flips.diagonal().min())

    def scaled(self, factor: float) -> Floats:
        """The pmf on the wire if every flip were `factor` times as likely, as far as it can be."""
        factor = min(factor, 1 / self.flip_rate) if self.flip_rate else 0
        return np.maximum(self.raw + factor * (self.pmf - self.raw), 0)

    @cached_property
    def redraw_shows(self) -> float:
        """The chance that two draws for one reading differ."""
        return float(self.raw @ (1 - (self.flips**2).sum(axis=1)))


@dataclass(frozen=True)
class Subject:
    """One of a scenario's meters."""

    meter: str
    design: str
    law: Law
    period: float = 1.0
    stamped: bool = False
    """Whether it is a home, whose reports have slots."""
    memory: bool = False
    """Whether its readings depend on each other, so that `law` holds only in the long run."""
    keys: Keys | None = None
    send_only: bool = False


def subject_of(
    model: Model,
    name: str,
    hypothesis: str | None,
    reading: float | None = None,
    keyring: KeyringLike | None = None,
    send_only: bool = False,
) -> Subject:
    """A meter whose readings are all `reading`, or else are drawn under the hypothesis."""
    group = model.registry.require(meter := model.sensor_named(name))
    number = None if hypothesis is None else hypothesis_number(hypothesis, "hypothesis")
    keys = keys_for(model, keyring, needed=(keyed := group in keyed_groups(model)))
    if keyed:
        keys.require(meter, name)
    if model.homes:
        if reading is not None:
            raise InputError("a home's bit also depends on its slot, so drop --reading")
        half, flip = np.full(2, 0.5), model.homes.model.flip
        law, memory = Law(half, np.array([[1 - flip, flip], [flip, 1 - flip]]), half), True
    else:
        sensor = model.sensors[group]
        if reading is not None:
            if not math.isfinite(reading):
                raise InputError(f"reading must be a finite number, not {reading}")
            raw = sensor.quantizer.probabilities(np.full((1, sensor.quantizer.dim), reading))[0]
            law = Law(raw, sensor.flips, np.full(sensor.levels, 1 / sensor.levels), steady=True)
        elif number is None:
            raise InputError("say what the device measures: --hypothesis h0|h1, or --reading VALUE")
        else:
            law = Law(sensor.raw_pmf[number], sensor.flips, sensor.wire_pmf[1 - number])
        memory = sensor.process is not None and not law.steady
    design, period = model.public_digest(group), model.groups[group].period
    own_keys = keys if keyed else None
    return Subject(meter, design, law, period, bool(model.homes), memory, own_keys, send_only)
