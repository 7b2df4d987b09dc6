"""A scenario's homes, played through their encoders and over their links."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from agents.arrays import Floats, Ints
from agents.jit import kernel
from agents.meters.encoding import MISSING, encode_all, flipped
from agents.meters.faults import FAULTS
from agents.streams import cut_of, name_key, stream_key, trial_key
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.errors import InputError
from netsim.io.tables.columns import Options
from netsim.io.tables.times import as_datetime, iso_time
from netsim.meters.grid import Grid
from netsim.meters.live import Centre
from netsim.meters.model import FaultModel
from netsim.meters.monitoring import Checked, generator, laid_out
from netsim.network.links import transit
from netsim.scenario.homes import MeterFault, MeterLinks, Meters, MeterScenario

HOME, TIME, SLOT, SYMBOL = range(4)
_LINK = name_key("link faults")
_SYMBOLS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Played(Checked):
    """The verdicts of a scenario of homes, and what became of its symbols."""

    seed: int
    sent: int
    delivered: int
    late: int
    """Delivered after their window had closed."""

    def to_dict(self) -> dict[str, Any]:
        packets = {"sent": self.sent, "delivered": self.delivered, "late": self.late}
        return {"seed": self.seed, "packets": packets} | super().to_dict()

    def __str__(self) -> str:
        return (
            f"{super().__str__()}\n{self.sent:,} symbols sent, {self.delivered:,} delivered, "
            f"{self.late:,} of them too late for their window."
        )


def play(scenario: MeterScenario) -> Played:
    """Simulate the scenario. On an ideal channel and with no fault, it equals `check`."""
    model = FaultModel.load(scenario.meters.model)
    playback = Playback(scenario, model, scenario.network, seeded=True)
    start = as_datetime(playback.first_slot * model.slots.step)
    centre, verdicts = Centre(model, start, horizon=NEVER), []
    stride = playback.period * (_SYMBOLS_AT_ONCE // len(model.homes) + 1)
    while (now := playback.next_time) != NEVER:
        homes, _, slots, symbols = playback.arrivals(now + stride)
        verdicts += centre.receive_all(homes, slots, symbols)
    checked = Checked.of(verdicts + centre.close(), playback.unmonitored)
    counts = playback.made, playback.made - playback.lost, centre.ignored["late"]
    return Played(checked.windows, checked.unchecked, checked.unmonitored, scenario.seed, *counts)


@kernel
def _cross(
    reports: Ints, keys: Ints, trial: int, purpose: int, loss_cut: int, delay: int, jitter: int
) -> None:
    for index in range(reports.shape[1]):
        key = stream_key(trial, keys[reports[HOME, index]], purpose)
        flight = transit(key, reports[SLOT, index], loss_cut, delay, jitter)
        reports[TIME, index] = NEVER if flight == NEVER else reports[TIME, index] + flight


class Playback:
    """Its clock counts nanoseconds from the first reading. A symbol leaves at its slot's start."""

    def __init__(
        self, scenario: MeterScenario, model: FaultModel, links: MeterLinks, seeded: bool
    ) -> None:
        """Unless `seeded`, flips and links draw on the operating system, as on a real wire."""
        grid, self.unmonitored = _grid(scenario.meters, model)
        self.first_slot, self.period = grid.first_slot, model.step_seconds * SECOND
        readings = _with_faults(grid, model, scenario.meters.faults, scenario.seed)
        day = model.scheme.calendar.slots_a_day
        symbols = encode_all(readings, model.detector().rungs, grid.first_slot, day)
        random = generator(scenario.seed) if seeded else cast(np.random.Generator, _SecretRandom())
        self._symbols = flipped(symbols, model.flip, random)
        self._origin = self._column = int((symbols != MISSING).any(axis=0).argmax())
        self._keys = np.array([name_key(meter) for meter in model.meters])
        seed = scenario.seed if seeded else int.from_bytes(os.urandom(8), signed=True)
        link = cut_of(links.loss), nanoseconds(links.delay), nanoseconds(links.jitter)
        self._link = trial_key(seed, 0, 0), _LINK, *link
        self._in_transit = np.empty((4, 0), np.int64)
        self.made = self.lost = 0

    def restrict(self, homes: Sequence[int], duration: float | None, symbols: int | None) -> None:
        """Play only these homes, for so many seconds, and so many symbols of each."""
        self._symbols[np.setdiff1d(np.arange(len(self._symbols)), homes)] = MISSING
        if duration:
            columns = self._origin - (-nanoseconds(duration) // self.period)
            self._symbols = self._symbols[:, :columns]
        for row in self._symbols if symbols else ():
            row[np.flatnonzero(row != MISSING)[symbols:]] = MISSING

    @property
    def next_time(self) -> int:
        """When there is next something to send or to deliver; NEVER at the end."""
        more = self._column < self._symbols.shape[1]
        due = (self._column - self._origin) * self.period if more else NEVER
        return int(self._in_transit[TIME].min(initial=due))

    def arrivals(self, until: int) -> Ints:
        """Rows of HOME, TIME, SLOT and SYMBOL, of what arrives before `until`, in that order."""
        first, self._column = self._column, self._origin - (-until // self.period)
        block = self._symbols[:, first : self._column].T
        columns, homes = np.nonzero(block != MISSING)
        times = (first - self._origin + columns) * self.period
        sent = np.stack([homes, times, self.first_slot + first + columns, block[columns, homes]])
        _cross(sent, self._keys, *self._link)
        kept = sent[:, sent[TIME] != NEVER]
        self.made, self.lost = self.made + len(homes), self.lost + len(homes) - kept.shape[1]
        pending = np.concatenate([self._in_transit, kept], axis=1)
        there = pending[TIME] < until
        arrived, self._in_transit = pending[:, there], pending[:, ~there]
        return arrived[:, np.argsort(arrived[TIME], kind="stable")]


class _SecretRandom:
    def random(self, count: int) -> Floats:
        return np.frombuffer(os.urandom(4 * count), np.uint32) / 2**32


def _grid(table: Meters, model: FaultModel) -> tuple[Grid, dict[str, str]]:
    if table.readings is None:
        raise InputError('meters.readings: name the meter file to play, as in readings = "a.csv"')
    if not table.readings.is_file():
        raise InputError(
            f"meters.readings: no such file: {table.readings} "
            "(a path in a scenario file is relative to it)"
        )
    options = table.read.model_dump() | {"start": table.start, "end": table.end}
    options["register"] = options.pop("running_total")
    grid, unmonitored = laid_out(model, table.readings, **cast(Options, options))
    slots = model.slots
    if table.start and slots.midnight_before(slots.of(iso_time(table.start))) != grid.first_slot:
        first = as_datetime(grid.first_slot * slots.step)
        raise InputError(
            f"meters.start: windows count from that day, but the readings begin later; "
            f"set it to {first:%Y-%m-%d}"
        )
    return grid, unmonitored


def _with_faults(grid: Grid, model: FaultModel, faults: Sequence[MeterFault], seed: int) -> Floats:
    readings = grid.values.copy() if faults else grid.values
    for number, fault in enumerate(faults):
        try:
            model.home(fault.home)
        except InputError as error:
            raise InputError(f"meters.faults.{number}.home: {error}") from None
        home = model.meters.index(fault.home)
        since = max(0, model.slots.of(iso_time(fault.at)) - grid.first_slot) if fault.at else 0
        if np.isnan(readings[home, since:]).all():
            raise InputError(
                f"meters.faults.{number}: {fault.home} has no readings from "
                f"{fault.at or 'the start'} on; choose another home or an earlier time"
            )
        spoil, random = FAULTS[fault.kind], np.random.default_rng([seed, name_key(fault.home)])
        if fault.kind == "swapped":
            readings[home, since:] = spoil(grid.values[:, since:], random)[home]
            if np.isnan(readings[home, since:]).all():
                raise InputError(
                    f"meters.faults.{number}: a swap needs {fault.home} and another home to have "
                    "readings for most of the time; choose another fault"
                )
        else:
            readings[home, since:] = spoil(readings[home : home + 1, since:], random)[0]
    return readings
