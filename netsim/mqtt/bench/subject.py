"""The device on the bench, and what its scenario and its known state say that it must send."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agents.arrays import Floats
from agents.meters.encoding import Scheme
from agents.meters.version1 import FIXED_TURNS, SHAPE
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


class SteadyHome:
    """Picks the bits that are 0 before their flips, if a home's reading never changes.

    After a day of it, they are all of them, or in a model of version 1 the shape bits.
    """

    def __init__(self, scheme: Scheme) -> None:
        self._shapes = [scheme.modulated or turn == SHAPE for turn in FIXED_TURNS]
        self._day = self._unknown = scheme.calendar.slots_a_day
        self._boot: str | None = None
        self._slot = 0

    def picks(self, boot: str, slot: int) -> bool:
        """Take the slot of each new symbol in turn."""
        ahead = slot - self._slot
        if boot != self._boot or ahead > self._day:  # It may remember another reading, or none.
            self._unknown = self._day
        elif ahead <= 0:
            return False
        else:
            self._unknown = max(self._unknown - 1, 0)
        self._boot, self._slot = boot, slot
        return not self._unknown and self._shapes[slot % len(self._shapes)]

    def symbols_for(self, picked: float) -> float:
        """How many more symbols bring so many more picks."""
        return self._unknown + picked * len(self._shapes) / sum(self._shapes)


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
    reading: float | None = None
    """Its reading, if that is steady."""
    scheme: Scheme | None = None
    """How a home makes its bits. With a steady reading, `law` is that of `SteadyHome`'s picks."""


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
    if reading is not None and not math.isfinite(reading):
        raise InputError(f"reading must be a finite number, not {reading}")
    if scheme := model.homes.model.scheme if model.homes else None:
        half, flip, memory = np.full(2, 0.5), scheme.flip, reading is None
        if not (flip or memory):
            raise InputError(
                "a steady reading shows a home's flips, and it has none; drop --reading"
            )
        raw = half if memory else np.array([1.0, 0.0])
        law = Law(raw, np.array([[1 - flip, flip], [flip, 1 - flip]]), half, steady=not memory)
    else:
        sensor = model.sensors[group]
        if reading is not None:
            raw = sensor.quantizer.probabilities(np.full((1, sensor.quantizer.dim), reading))[0]
            law = Law(raw, sensor.flips, np.full(sensor.levels, 1 / sensor.levels), steady=True)
        elif number is None:
            raise InputError("say what the device measures: --hypothesis h0|h1, or --reading VALUE")
        else:
            law = Law(sensor.raw_pmf[number], sensor.flips, sensor.wire_pmf[1 - number])
        memory = sensor.process is not None and not law.steady
    design, period = model.public_digest(group), model.groups[group].period
    own_keys = keys if keyed else None
    return Subject(
        meter, design, law, period, bool(scheme), memory, own_keys, send_only, reading, scheme
    )
