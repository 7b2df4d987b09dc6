"""A trained fault model, as it is stored, and the verdicts that it gives."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from agents.arrays import Floats
from agents.centre import Verdict
from agents.entropy import secret_uniforms
from agents.meters.detector import TESTS, FaultTests, Habits, Scheme, limits_in
from agents.meters.encoding import HomeEncoder, Slots
from agents.meters.tallies import Calendar, Tallies
from netsim.errors import InputError, suggestion
from netsim.io.files import File, Record, Stored, versioned_json, write_text
from netsim.io.keyring import Keyring
from netsim.io.tables.times import (
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    SECOND_MS,
    as_datetime,
    clock_time,
    spoken,
    zone_named,
)

LONGEST_WINDOW = 366 * DAY_MS

Limits = tuple[float, float, float, float | None]


class Home(Record):
    """One home's fixed thresholds, and what its bits are usually like."""

    rungs: tuple[float, float, float]
    """The quantizer's fixed thresholds, in the readings' unit."""
    levels: tuple[float, float, float]
    spreads: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    pattern: list[float]


class FaultModel(Stored):
    """Each home's quantizer and habits, and the limits of the centre's tests."""

    KIND, VERSION, ALSO_READS = "meter model", 2, (1,)
    model_config = ConfigDict(hide_input_in_errors=True)

    alpha: Annotated[float, Field(gt=0, lt=1)]
    window_days: PositiveInt
    step_seconds: PositiveInt
    """One symbol's slot."""
    reading_seconds: Annotated[float, Field(ge=0.001)]
    """The step of the readings that it was trained on."""
    timezone: str | None
    leakage: float | None
    flip: Annotated[float, Field(ge=0, lt=0.5)]
    held_out_windows: int
    held_out_alarms: int
    usual: tuple[float, float]
    scale: tuple[PositiveFloat, PositiveFloat]
    limits: tuple[Limits, Limits]
    """For a home alone and for one among neighbours. None turns a test off."""
    homes: Annotated[dict[str, Home], Field(min_length=1)]
    unmonitored: dict[str, str]
    """The reason for each home that is left out."""
    cipher: Literal["keyed"] | None = None
    """Whether its homes' reports are sealed."""
    keyring: Keyring | None = Field(None, exclude=True, repr=False)
    """Its homes' keys. Only `save` writes them anywhere."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        calendar = calendar_for(self.step_seconds * SECOND_MS, self.window_days * DAY_MS)
        if {len(home.pattern) for home in self.homes.values()} != {calendar.times_of_day}:
            raise ValueError(f"each pattern needs {calendar.times_of_day} numbers")
        if self.timezone:
            zone_named(self.timezone)
        return self

    def save(self, path: File, force: bool = False) -> None:
        """Write it, readable by its owner alone. Only `force` replaces a file.

        A keyed one is of version 2, lest a netsim that knows no cipher send its bits plain.
        """
        content = self.model_dump(mode="json", exclude=None if self.cipher else {"cipher"})
        if self.keyring:
            content["keyring"] = self.keyring.model_dump(mode="json")
        write_text(path, versioned_json(self.KIND, 2 if self.cipher else 1, content), force)

    def with_keys(self, keyring: Keyring | None) -> Self:
        """The same with other keys, or with none."""
        return self.model_copy(update={"keyring": keyring})

    def part(self, meters: Sequence[str]) -> Self:
        """All that these homes' gateway needs, with nothing of any other home or of the centre."""
        homes, keyring = {meter: self.home(meter) for meter in meters}, self.keyring
        own = {"homes": homes, "unmonitored": {}, "keyring": keyring and keyring.part(meters)}
        return self.model_validate(self.model_dump(exclude={"homes"}) | own)

    @cached_property
    def meters(self) -> list[str]:
        """The ids of the monitored homes."""
        return list(self.homes)

    @cached_property
    def slots(self) -> Slots:
        """How its homes' clocks are cut into slots."""
        return Slots(round(self.reading_seconds * SECOND_MS), self.step_seconds * SECOND_MS)

    @cached_property
    def scheme(self) -> Scheme:
        """How its bits are made and counted."""
        return Scheme(calendar_for(self.slots.step, self.window_days * DAY_MS), self.flip)

    def home(self, meter: str) -> Home:
        """A monitored home's part."""
        if meter in self.unmonitored:
            raise InputError(f"meter {meter!r} is not monitored: {self.unmonitored[meter]}")
        if meter not in self.homes:
            raise InputError(f"the model has no meter {meter!r}; {suggestion(meter, self.homes)}")
        return self.homes[meter]

    @cached_property
    def clock(self) -> Callable[[float | datetime], int]:
        """From a time to milliseconds on the homes' clock."""
        return partial(clock_time, zone=self.timezone)

    def encoder(
        self,
        meter: str,
        increases: bool = False,
        uniforms: Callable[[int], Floats] = secret_uniforms,
    ) -> HomeEncoder:
        """One meter's encoder, which holds that meter's thresholds and no other's."""
        rungs = np.array(self.home(meter).rungs)
        zoned = self.timezone is not None
        return HomeEncoder(rungs, self.slots, self.flip, self.clock, increases, uniforms, zoned)

    def detector(self) -> FaultTests:
        """Its tests, as arrays."""
        rungs, *habits = (
            np.array([getattr(home, name) for home in self.homes.values()])
            for name in ("rungs", "levels", "spreads", "pattern")
        )
        limits = np.array([[math.inf if n is None else n for n in row] for row in self.limits])
        return FaultTests(
            rungs, Habits(*habits), np.array(self.usual), np.array(self.scale), limits
        )

    def verdicts(self, tallies: Tallies, first_slot: int) -> list[Verdict]:
        """By window, and then in the order of `meters`. A window that nobody reported has none."""
        detector, length, verdicts = self.detector(), self.scheme.calendar.slots_a_window, []
        failed = detector.scores(tallies) > limits_in(detector.limits, tallies)
        codes = (failed & tallies.covered[..., None]) @ (1 << np.arange(len(TESTS)))
        named = [tuple(t for n, t in enumerate(TESTS) if code >> n & 1) for code in range(16)]
        for window in np.flatnonzero(tallies.coverage.any(axis=0)).tolist():
            start = as_datetime(first_slot * self.slots.step + window * self.window_days * DAY_MS)
            columns = (a[:, window].tolist() for a in (codes, tallies.covered, tallies.coverage))
            verdicts += [
                Verdict(
                    meter,
                    start,
                    bool(code) if covered else None,
                    named[code],
                    coverage,
                    round(coverage * length),
                )
                for meter, code, covered, coverage in zip(self.meters, *columns, strict=True)
            ]
        return verdicts

    def to_dict(self) -> dict[str, Any]:
        """What `netsim meters train --json` prints."""
        shown = {"alpha", "window_days", "step_seconds", "leakage", "flip", "cipher"}
        shown |= {"held_out_windows", "held_out_alarms"}
        homes = {"monitored": len(self.homes), **unmonitored_as_json(self.unmonitored)}
        return self.model_dump(include=shown) | homes

    def __str__(self) -> str:
        budget = f", flipped with chance {self.flip:.3g}" * bool(self.flip)
        return "\n".join(
            [
                f"Monitoring {len(self.homes):,} of {len(self.homes) + len(self.unmonitored):,} "
                f"homes, at one bit each {spoken(self.slots.step)}{budget}.",
                f"Calibrated for alpha {self.alpha:g} in windows of {self.window_days}d: "
                f"{self.held_out_alarms:,} alarms in {self.held_out_windows:,} held-out windows.",
                "Live reports are sealed, with keys that the model's file holds."
                if self.cipher
                else "Live reports are plain: whoever hears them can tell when a home is empty.",
                *unmonitored_as_lines(self.unmonitored),
            ]
        )


def unmonitored_as_json(reasons: dict[str, str]) -> dict[str, Any]:
    """The keys that name the homes that are left out."""
    return {"unmonitored": list(reasons), "reasons": reasons}


def unmonitored_as_lines(reasons: dict[str, str]) -> list[str]:
    """A sentence for each home that is left out."""
    return [f"Not monitored: {meter}: {reason}." for meter, reason in reasons.items()]


def calendar_for(step: int, window: int) -> Calendar:
    """The calendar of a slot and a window in milliseconds, if they can be monitored."""
    if not MINUTE_MS <= step <= HOUR_MS or DAY_MS % step or step % SECOND_MS:
        remedy = "; average finer readings with --step 15min" * (step < HOUR_MS)
        raise InputError(
            f"a step of {spoken(step)} cannot be monitored: it must be from 1min to 1h, "
            f"and divide a day{remedy}"
        )
    if window % DAY_MS or window > LONGEST_WINDOW:
        raise InputError(f"--window must be from 1 to 366 whole days, not {spoken(window)}")
    return Calendar(DAY_MS // step, window // step)
