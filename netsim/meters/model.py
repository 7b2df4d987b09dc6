"""A trained fault model, as it is stored, and the verdicts that it gives."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from itertools import compress
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from agents.arrays import Floats
from agents.centre import Verdict
from agents.entropy import secret_uniforms
from agents.meters import version1
from agents.meters.encoding import Calendar, HomeEncoder, HomeQuantizer, Scheme, Slots, Symbols
from agents.meters.evidence import (
    CERTAIN,
    HIGH,
    LOW,
    TESTS,
    Evidence,
    Habits,
    Tail,
    missing,
    weigh,
)
from agents.meters.incidents import Incident, Watch
from agents.meters.tallies import COVERAGE, SYMBOLS, Counts, Flags, count_days, tally
from netsim.errors import InputError, suggestion
from netsim.io.files import File, Stored, versioned_json, write_text
from netsim.io.keyring import CENTRE, Keyring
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
from netsim.meters.homes import FixedRungHome, Home

LONGEST_WINDOW = 366 * DAY_MS
_OF_ONE_VERSION = {"usual", "scale", "limits", "tail", "false_incidents", "left_out"}
_MOST_LINES = 20

FixedLimits = tuple[float, float, float, float | None]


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
    usual: tuple[float, float] | None = None
    scale: tuple[PositiveFloat, PositiveFloat] | None = None
    limits: tuple[FixedLimits, FixedLimits] | None = None
    """Of version 1, for a home alone and for one among neighbours. None turns a test off."""
    tail: tuple[float, PositiveInt, PositiveFloat] | None = None
    """The evidence that a tenth of held-out windows passed; homes; windows of each."""
    false_incidents: PositiveFloat | None = None
    """The rate aimed at, for each home and year."""
    left_out: dict[str, dict[str, list[str]]] | None = None
    """For each home, the first days of the history's windows that looked faulty, and the tests."""
    homes: Annotated[dict[str, Home] | dict[str, FixedRungHome], Field(min_length=1)]
    unmonitored: dict[str, str]
    """The reason for each home that is left out."""
    cipher: Literal["keyed"] | None = None
    """Whether its homes' reports are sealed."""
    keyring: Keyring | None = Field(None, exclude=True, repr=False)
    """Its homes' keys. Only `save` writes them anywhere."""

    @model_serializer(mode="wrap")
    def _without_absent(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Each version has keys that the other lacks, and a journal compares them all."""
        return {k: v for k, v in dump(self).items() if v is not None or k not in _OF_ONE_VERSION}

    @model_validator(mode="after")
    def _check(self) -> Self:
        calendar = calendar_for(self.step_seconds * SECOND_MS, self.window_days * DAY_MS)
        if not all(isinstance(home, Home) == bool(self.tail) for home in self.homes.values()):
            raise ValueError("its homes are of another version than its tests")
        if None in ([self.false_incidents] if self.tail else [self.usual, self.scale, self.limits]):
            raise ValueError("some of its tests' numbers are missing")
        hours = version1.times_of_day(calendar)
        if not self.tail and {len(pattern) for pattern in self._each("pattern")} != {hours}:
            raise ValueError(f"each pattern needs {hours} numbers")
        if self.timezone:
            zone_named(self.timezone)
        return self

    def save(self, path: File, force: bool = False, *, keep_keys: bool = True) -> None:
        """Write it, readable by its owner alone. Only `force` replaces a file.

        A whole model takes over the keys and revocations of the one that it replaces, so that
        retraining locks out no gateway, and lets no revoked one back in.
        """
        if force and keep_keys and self.keyring and CENTRE in self.keyring.keys:
            with suppress(InputError):
                if earlier := self.load(path).keyring:
                    self.__dict__["keyring"] = Keyring(keys=self.keyring.keys | earlier.keys)
        content = self.model_dump(mode="json", exclude=None if self.cipher else {"cipher"})
        if self.keyring:
            content["keyring"] = self.keyring.model_dump(mode="json")
        version = self.VERSION if self.tail or self.cipher else 1
        write_text(path, versioned_json(self.KIND, version, content), force)

    def with_keys(self, keyring: Keyring | None) -> Self:
        """The same with other keys, or with none."""
        return self.model_copy(update={"keyring": keyring})

    def for_centre(self) -> dict[str, Any]:
        """As a journal keeps it: without the homes' quantizers, which a centre never uses."""
        content = self.model_dump(mode="json", exclude={"cipher"})
        blank = {"offset": 1.0, "profile": ""} if self.tail else {"rungs": [0.0] * 3}
        return content | {"homes": {name: home | blank for name, home in content["homes"].items()}}

    def part(self, meters: Sequence[str]) -> Self:
        """All that these homes' gateway needs, with nothing of any other home or of the centre."""
        homes, keyring = {meter: self.home(meter) for meter in meters}, self.keyring
        own: dict[str, Any] = {
            "homes": homes,
            "unmonitored": {},
            "keyring": keyring and keyring.part(meters),
        }
        own["left_out"] = self.left_out and {}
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
        calendar = calendar_for(self.slots.step, self.window_days * DAY_MS)
        return Scheme(calendar, self.flip, modulated=self.tail is not None)

    def home(self, meter: str) -> Home | FixedRungHome:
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
        """One meter's encoder, which holds that meter's quantizer and no other's."""
        how = increases, uniforms, self.timezone is not None
        return HomeEncoder(self._quantizer(meter), self.slots, self.flip, self.clock, *how)

    def symbols(
        self, readings: Floats, first_slot: int, uniforms: Callable[[int], Floats]
    ) -> Symbols:
        """What its homes' encoders make of readings [home, slot], with flips from `uniforms`."""
        meters = self.meters
        return self.scheme.symbols(
            readings, lambda home: self._quantizer(meters[home]), first_slot, uniforms
        )

    def _quantizer(self, meter: str) -> HomeQuantizer:
        home = self.home(meter)
        try:
            return home.quantizer(self.scheme.calendar.slots_a_day)
        except ValueError:
            raise InputError(f"the model's profile of {meter!r} is damaged; train again") from None

    def _each(self, name: str) -> list[Any]:
        return [getattr(home, name) for home in self.homes.values()]

    def _column(self, name: str) -> Any:
        return np.array(self._each(name))

    @property
    def offsets(self) -> Floats:
        """Those of its homes' profiles."""
        return np.asarray(self._column("offset"))

    @property
    def habits(self) -> Habits:
        """Those of all its homes, as arrays."""
        return Habits(self._column("shares"), self._column("spreads"))

    def new_watch(self) -> Watch | None:
        """The tests for lasting faults, which a model of version 1 lacks."""
        if not (self.tail and self.false_incidents):
            return None
        stillness = self._column("stillness")
        return Watch(self.scheme, self.habits, stillness, Tail(*self.tail), self.false_incidents)

    def time_of(self, slot: int) -> datetime:
        """When a slot starts, on the homes' clock."""
        return as_datetime(slot * self.slots.step)

    def verdict_on(self, incident: Incident) -> Verdict:
        """An incident in the homes' names and times."""
        return Verdict(
            *(self.meters[incident.home], self.time_of(incident.start), incident.ended is None),
            *((TESTS[incident.test],), incident.coverage),
            evidence=round(incident.evidence, 1),
            factor=round(2**incident.doublings, 2) if incident.test in (LOW, HIGH) else None,
            raised=self.time_of(incident.raised),
            ended=None if incident.ended is None else self.time_of(incident.ended),
        )

    def verdicts(
        self, bits: Symbols, first_slot: int, counts: Counts | None = None
    ) -> list[Verdict]:
        """By window, and then in the order of `meters`. A window that nobody reported has none."""
        calendar, verdicts = self.scheme.calendar, []
        if not self.tail:
            tallies = version1.tally(bits, first_slot, calendar, self.flip)
            failed, coverages = self._fixed_rung_tests().failed(tallies), tallies.coverage
        else:
            if counts is None:
                counts = count_days(bits, first_slot, calendar.slots_a_day)
            found = weigh(self.habits, tally(counts, self.scheme))
            failed = found.failed(Tail(*self.tail).limit(self.alpha))
            failed |= missing(counts[..., SYMBOLS], counts[..., SYMBOLS], calendar)
            coverages = found.tallies.coverage
        for window in np.flatnonzero(coverages.any(axis=0)).tolist():
            start = self.time_of(first_slot + window * calendar.slots_a_window)
            row = [
                Verdict(
                    meter,
                    start,
                    False if share >= COVERAGE else None,
                    (),
                    share,
                    round(share * calendar.slots_a_window),
                )
                for meter, share in zip(self.meters, coverages[:, window].tolist(), strict=True)
            ]
            for home in np.flatnonzero(failed[:, window].any(axis=-1)).tolist():
                names = TESTS if self.tail else version1.TESTS
                tests = tuple(compress(names, failed[home, window]))
                sizes = _sizes(found, failed, (home, window)) if self.tail else {}
                row[home] = replace(row[home], alarm=True, tests=tests, **sizes)
            verdicts += row
        return verdicts

    def _fixed_rung_tests(self) -> version1.FixedRungTests:
        limits = np.nan_to_num(np.array(self.limits, float), nan=np.inf)
        habits = map(self._column, ("levels", "spreads", "pattern"))
        return version1.FixedRungTests(
            *(*habits, np.array(self.usual), np.array(self.scale), limits)
        )

    def to_dict(self) -> dict[str, Any]:
        """What `netsim meters train --json` prints."""
        shown = {"alpha", "window_days", "step_seconds", "leakage", "flip", "cipher"}
        shown |= {"held_out_windows", "held_out_alarms", "false_incidents", "left_out"}
        homes = {"monitored": len(self.homes), **unmonitored_as_json(self.unmonitored)}
        return self.model_dump(include=shown) | homes

    def __str__(self) -> str:
        budget = f", flipped with probability {self.flip:.3g}" * bool(self.flip)
        return "\n".join(
            [
                f"Monitoring {len(self.homes):,} of {len(self.homes) + len(self.unmonitored):,} "
                f"homes, at one bit each {spoken(self.slots.step)}{budget}.",
                f"Calibrated for alpha {self.alpha:g} in windows of {self.window_days}d: "
                f"{self.held_out_alarms:,} alarms in {self.held_out_windows:,} held-out windows.",
                "Live reports are sealed, with keys that the model's file holds."
                if self.cipher
                else "Live reports are plain: whoever hears them can tell when a home is empty.",
                *self._left_out_lines(),
                *unmonitored_as_lines(self.unmonitored),
            ]
        )

    def _left_out_lines(self) -> list[str]:
        lines = [
            f"Left out of training: {meter}: "
            + ", ".join(f"{day} ({' and '.join(tests)})" for day, tests in windows.items())
            for meter, windows in (self.left_out or {}).items()
        ]
        more = len(lines) - _MOST_LINES
        return lines[:_MOST_LINES] + [f"--json lists those of {more:,} more homes."] * (more > 0)


def _sizes(found: Evidence, failed: Flags, place: tuple[int, int]) -> dict[str, Any]:
    """An alarm's evidence and factor. Only the faults that compete have odds of their own."""
    by_odds = found.tallies.lively[place]
    scaled = failed[place][LOW] or failed[place][HIGH]
    return {
        "evidence": round(min(float(found.total[place]), CERTAIN), 1) if by_odds else CERTAIN,
        "factor": round(2 ** float(found.doublings[place]), 2) if scaled else None,
    }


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
