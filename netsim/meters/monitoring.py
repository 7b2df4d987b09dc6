"""Training a fault model on homes' histories."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal, Unpack

import numpy as np

from agents.meters.encoding import Scheme, Slots, flip_probability
from agents.meters.evidence import TESTS
from agents.meters.faults import Fault, fault_named
from agents.meters.training import Training, learn
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.keyring import Keyring
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import Readings, read
from netsim.io.tables.times import DAY_MS, SECOND_MS, as_datetime, duration, spoken
from netsim.meters.grid import SlotGrid, lay_out, usual_step
from netsim.meters.homes import Home
from netsim.meters.model import (
    FaultModel,
    calendar_for,
)


def homes_in(source: File | Readings, **options: Unpack[Options]) -> Readings:
    """A file's homes, or readings as they are."""
    return source if isinstance(source, Readings) else read(source, many_homes=True, **options)


def generator(seed: int) -> np.random.Generator:
    """NumPy's generator for a user's seed."""
    if seed < 0:
        raise InputError(f"the seed must not be negative, as {seed} is")
    return np.random.default_rng(seed)


def named_fault(name: str) -> Fault:
    """The fault that a user named."""
    try:
        return fault_named(name)
    except ValueError as error:
        raise InputError(str(error)) from None


@dataclass(frozen=True)
class Settings:
    """The options that training and an audit share, checked."""

    alpha: float
    window: str
    leakage: float | None
    step: str | None
    false_incidents: float

    def __post_init__(self) -> None:
        if not 1e-6 <= self.alpha < 0.5:
            raise InputError(f"--alpha must be from 1e-6 to under 0.5, not {self.alpha:g}")
        if self.leakage is not None and not 1e-6 <= self.leakage < np.inf:
            raise InputError(f"--leakage must be a positive number of bits, not {self.leakage:g}")
        if not 0.01 <= self.false_incidents <= 4:
            raise InputError(
                f"--false-incidents must be from 0.01 to 4 a year, not {self.false_incidents:g}"
            )
        duration(self.window)

    def plan(self, readings: Readings) -> tuple[Slots, Scheme]:
        """The slots and the scheme for these readings."""
        own = usual_step(readings)
        slots = Slots(own, duration(self.step) if self.step else own)
        if slots.step < own:
            raise InputError(f"--step {self.step} is shorter than the readings' {spoken(own)}")
        calendar = calendar_for(slots.step, duration(self.window))
        return slots, Scheme(calendar, flip_probability(self.leakage))


def learn_from(readings: Readings, grid: SlotGrid, scheme: Scheme, seed: int) -> Training:
    """Train on a grid of readings, or say why no home can be monitored."""
    training = learn(grid.values, grid.first_slot, scheme, generator(seed))
    if isinstance(training, Training):
        return training
    reasons = [f"{readings.meters[home]}: {reason}" for home, reason in training.items()]
    raise InputError(
        f"{readings.source}: no home can be monitored ({'; '.join(reasons[:3])}); "
        "give a longer history or a shorter --window"
    )


def train(
    source: File | Readings,
    *,
    alpha: float = 0.05,
    window: str = "7d",
    leakage: float | None = None,
    step: str | None = None,
    false_incidents: float = 0.5,
    seed: int = 0,
    cipher: Literal["keyed"] | None = "keyed",
    **options: Unpack[Options],
) -> FaultModel:
    """Learn each home's quantizer and habits. `alpha` is for one home in one window.

    `false_incidents` is for one home in a year.
    Unless `cipher` is None, each home also gets a key, which never comes from the `seed`.
    """
    if cipher not in ("keyed", None):
        raise InputError(f'a fault model\'s cipher is "keyed" or none, not {cipher!r}')
    settings = Settings(alpha, window, leakage, step, false_incidents)
    readings = homes_in(source, **options)
    slots, scheme = settings.plan(readings)
    grid = lay_out(readings, slots)
    training = learn_from(readings, grid, scheme, seed)
    alarms = training.held_out.failed(training.tail.limit(alpha))[training.used].any(axis=-1)
    learnt = zip(training.profiles, *training.habits, training.stillness.tolist(), strict=True)
    silent = dict.fromkeys(readings.silent, "it has no usable readings")
    return FaultModel(
        alpha=alpha,
        window_days=duration(window) // DAY_MS,
        step_seconds=slots.step // SECOND_MS,
        reading_seconds=slots.reading_step / SECOND_MS,
        timezone=readings.timezone,
        leakage=leakage,
        flip=scheme.flip,
        held_out_windows=int(training.used.sum()),
        held_out_alarms=int(alarms.sum()),
        tail=training.tail,
        false_incidents=false_incidents,
        left_out=_left_out(
            training, readings.meters, grid.first_slot * slots.step, duration(window)
        ),
        homes={
            readings.meters[home]: Home.of(*each)
            for home, each in zip(training.homes, learnt, strict=True)
        },
        unmonitored={readings.meters[n]: why for n, why in training.refusals.items()} | silent,
        cipher=cipher,
        keyring=cipher and Keyring.generate(readings.meters[home] for home in training.homes),
    )


def _left_out(
    training: Training, meters: list[str], first: int, window: int
) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = {}
    for home, number in np.argwhere(training.left_out.any(axis=-1)).tolist():
        tests = list(compress(TESTS, training.left_out[home, number]))
        day = f"{as_datetime(first + number * window):%Y-%m-%d}"
        found.setdefault(meters[training.homes[home]], {})[day] = tests
    return found
