"""Training a fault model on homes' histories, and checking new readings against it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np

from agents.centre import Verdict
from agents.meters.detector import FEWEST_NEIGHBOURS, Scheme, Training, learn
from agents.meters.encoding import Slots, flip_probability
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.keyring import Keyring
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import Readings, read
from netsim.io.tables.times import DAY_MS, SECOND_MS, duration, spoken
from netsim.meters.grid import SlotGrid, lay_out, usual_step
from netsim.meters.model import (
    FaultModel,
    Home,
    calendar_for,
    unmonitored_as_json,
    unmonitored_as_lines,
)


def homes_in(source: File | Readings, **options: Unpack[Options]) -> Readings:
    """A file's homes, or readings as they are."""
    return source if isinstance(source, Readings) else read(source, many_homes=True, **options)


def generator(seed: int) -> np.random.Generator:
    """NumPy's generator for a user's seed."""
    if seed < 0:
        raise InputError(f"the seed must not be negative, as {seed} is")
    return np.random.default_rng(seed)


@dataclass(frozen=True)
class Settings:
    """The options that training and an audit share, checked."""

    alpha: float
    window: str
    leakage: float | None
    step: str | None

    def __post_init__(self) -> None:
        if not 1e-6 <= self.alpha < 0.5:
            raise InputError(f"--alpha must be from 1e-6 to under 0.5, not {self.alpha:g}")
        if self.leakage is not None and not 1e-6 <= self.leakage < np.inf:
            raise InputError(f"--leakage must be a positive number of bits, not {self.leakage:g}")
        duration(self.window)

    def plan(self, readings: Readings) -> tuple[Slots, Scheme]:
        """The slots and the scheme for these readings."""
        own = usual_step(readings)
        slots = Slots(own, duration(self.step) if self.step else own)
        if slots.step < own:
            raise InputError(f"--step {self.step} is shorter than the readings' {spoken(own)}")
        calendar = calendar_for(slots.step, duration(self.window))
        return slots, Scheme(calendar, flip_probability(self.leakage))


def learn_from(
    readings: Readings, grid: SlotGrid, scheme: Scheme, alpha: float, seed: int
) -> Training:
    """Train on a grid of readings, or say why no home can be monitored."""
    training = learn(grid.values, grid.first_slot, scheme, alpha, generator(seed))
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
    seed: int = 0,
    cipher: Literal["keyed"] | None = "keyed",
    **options: Unpack[Options],
) -> FaultModel:
    """Learn each home's quantizer and habits. `alpha` is for one home in one window.

    Unless `cipher` is None, each home also gets a key, which never comes from the `seed`.
    """
    if cipher not in ("keyed", None):
        raise InputError(f'a fault model\'s cipher is "keyed" or none, not {cipher!r}')
    settings = Settings(alpha, window, leakage, step)
    readings = homes_in(source, **options)
    slots, scheme = settings.plan(readings)
    training = learn_from(readings, lay_out(readings, slots), scheme, alpha, seed)
    found, habits = training.detector, training.detector.habits
    among = int(len(training.homes) >= FEWEST_NEIGHBOURS)
    columns = (found.thresholds, habits.levels, habits.spreads, habits.patterns.round(5))
    silent = dict.fromkeys(readings.silent, "it has no usable readings")
    return FaultModel(
        alpha=alpha,
        window_days=duration(window) // DAY_MS,
        step_seconds=slots.step // SECOND_MS,
        reading_seconds=slots.reading_step / SECOND_MS,
        timezone=readings.timezone,
        leakage=leakage,
        flip=scheme.flip,
        held_out_windows=training.held_out.shape[1],
        held_out_alarms=int((training.held_out[among] > found.limits[among]).any(axis=1).sum()),
        usual=found.usual.tolist(),
        scale=found.scale.tolist(),
        limits=np.where(np.isinf(found.limits), np.array(None), found.limits).tolist(),
        homes={
            readings.meters[home]: Home(rungs=rungs, levels=levels, spreads=spreads, pattern=day)
            for home, rungs, levels, spreads, day in zip(
                training.homes, *(column.tolist() for column in columns), strict=True
            )
        },
        unmonitored={readings.meters[n]: why for n, why in training.refusals.items()} | silent,
        cipher=cipher,
        keyring=cipher and Keyring.generate(readings.meters[home] for home in training.homes),
    )


@dataclass(frozen=True)
class Checked:
    """The answer of `netsim meters check`: a verdict on each home in each window."""

    windows: list[Verdict]
    unchecked: list[Verdict]
    """Windows with too few readings for a verdict."""
    unmonitored: dict[str, str]

    @staticmethod
    def of(verdicts: list[Verdict], unmonitored: dict[str, str]) -> "Checked":
        """Sort verdicts into those that were reached and those that were not."""
        return Checked(
            [verdict for verdict in verdicts if verdict.alarm is not None],
            [verdict for verdict in verdicts if verdict.alarm is None],
            unmonitored,
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "windows": [verdict.to_dict() for verdict in self.windows],
            "unchecked": [verdict.to_dict() for verdict in self.unchecked],
            **unmonitored_as_json(self.unmonitored),
        }

    def __str__(self) -> str:
        alarms = [verdict for verdict in self.windows if verdict.alarm]
        lines = [f"{v.start:%Y-%m-%d}  {v.meter}  {', '.join(v.tests)}" for v in alarms]
        lines.append(f"{len(alarms):,} alarms in {len(self.windows):,} windows.")
        if gaps := Counter(verdict.meter for verdict in self.unchecked):
            named = ", ".join(f"{meter} ({n})" for meter, n in gaps.most_common(8))
            named += ", ..." * (len(gaps) > 8)
            lines.append(f"Too few readings in {gaps.total():,} more windows: {named}.")
        return "\n".join(lines + unmonitored_as_lines(self.unmonitored))


def check(
    model: FaultModel | File, source: File | Readings, *, seed: int = 0, **options: Unpack[Options]
) -> Checked:
    """What the meters' encoders and the centre would make of these readings.

    Windows start at the midnight before the first reading. `seed` draws the flips, if any.
    """
    model = model if isinstance(model, FaultModel) else FaultModel.load(model)
    grid, unmonitored = laid_out(model, source, **options)
    thresholds = model.detector().thresholds
    tallies = model.scheme.tallies(grid.values, thresholds, grid.first_slot, generator(seed))
    return Checked.of(model.verdicts(tallies, grid.first_slot), unmonitored)


def laid_out(
    model: FaultModel, source: File | Readings, **options: Unpack[Options]
) -> tuple[SlotGrid, dict[str, str]]:
    """The readings of the model's homes in its slots, and why each other home is left out."""
    options["timezone"] = options.get("timezone") or model.timezone
    readings = homes_in(source, **options)
    if len(model.homes) == 1 and readings.unnamed and not model.unmonitored:
        readings = readings.named(model.meters[0])
    if not set(readings.meters) & {*model.homes, *model.unmonitored}:
        raise InputError(
            f"{readings.source}: none of its meters, such as {readings.meters[0]!r}, is in the "
            f"model, which has meters such as {model.meters[0]!r}"
        )
    if (step := usual_step(readings)) != model.slots.reading_step:
        raise InputError(
            f"{readings.source}: its readings come each {spoken(step)}, and the model's came each "
            f"{spoken(model.slots.reading_step)}; train on readings like these"
        )
    new = [meter for meter in readings.meters if meter not in model.homes]
    unmonitored = dict.fromkeys(new, "it was not in the training file") | model.unmonitored
    return lay_out(readings, model.slots, model.meters), unmonitored
