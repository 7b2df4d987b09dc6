"""`[meters]` made concrete: real homes as a source, their encoders, and their centre."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import cast

import numpy as np

from agents.arrays import Floats
from agents.centre import Verdict
from agents.meters.encoding import Symbols
from agents.meters.faults import fault_named
from agents.meters.tallies import COVERAGE
from agents.rng import name_key
from netsim.clock import NEVER
from netsim.errors import InputError
from netsim.io.files import file_stamp
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import read_worded
from netsim.io.tables.times import as_datetime, iso_time
from netsim.meters.checking import laid_out
from netsim.meters.grid import SlotGrid
from netsim.meters.live import Centre
from netsim.meters.model import FaultModel
from netsim.scenario.homes import MeterColumns, MeterFault, Meters


class Homes:
    """A `[meters]` table made concrete. Its readings are opened only when they are asked for."""

    def __init__(self, table: Meters, seed: int) -> None:
        self.table, self._seed, self.model = table, seed, FaultModel.load(table.model)
        self.time_of = self.model.time_of

    @cached_property
    def _grid(self) -> tuple[SlotGrid, dict[str, str]]:
        table, slots = self.table, self.model.slots
        if table.readings is None:
            raise InputError(
                'meters.readings: name the meter file to play, as in readings = "a.csv"'
            )
        if not table.readings.is_file():
            raise InputError(
                f"meters.readings: no such file: {table.readings} "
                "(a path in a scenario file is relative to it)"
            )
        stamps = file_stamp(table.model), file_stamp(table.readings)
        grid, unmonitored = _read(self.model, table, stamps)
        if (
            table.start
            and slots.midnight_before(slots.of(iso_time(table.start))) != grid.first_slot
        ):
            raise InputError(
                f"meters.start: windows count from that day, but the readings begin later; "
                f"set it to {self.time_of(grid.first_slot):%Y-%m-%d}"
            )
        return grid, unmonitored

    @property
    def unmonitored(self) -> dict[str, str]:
        """Why each other home of the file or the model is left out."""
        return self._grid[1]

    @cached_property
    def first_slot(self) -> int:
        """The slot of the first reading, which is made at time zero."""
        grid = self._grid[0]
        return grid.first_slot + int(np.isfinite(grid.values).any(axis=0).argmax())

    def readings(self) -> Floats:
        """The source: [home, slot from the first], with its faults, and NaN where there is none."""
        grid = self._grid[0]
        readings = _with_faults(grid, self.model, self.table.faults, self._seed)
        return readings[:, self.first_slot - grid.first_slot :]

    def symbols(self, uniforms: Callable[[int], Floats]) -> Symbols:
        """What all the homes' encoders make of those readings, with flips drawn from `uniforms`."""
        grid, model = self._grid[0], self.model
        readings = _with_faults(grid, model, self.table.faults, self._seed)
        bits = model.symbols(readings, grid.first_slot, uniforms)
        return bits[:, self.first_slot - grid.first_slot :].copy()

    def new_centre(self) -> Centre:
        """A simulation's centre, which holds any number of windows and waits for no backlog."""
        return Centre(self.model, self.time_of(self.first_slot), horizon=NEVER, prompt=False)

    def judgeable_windows(self) -> int:
        """How many windows of all homes have enough readings for a verdict."""
        present, length = (
            np.isfinite(self._grid[0].values),
            self.model.scheme.calendar.slots_a_window,
        )
        counts = np.add.reduceat(present, np.arange(0, present.shape[1], length), 1, int)
        return int((counts / length >= COVERAGE).sum())

    def is_faulty(self, verdict: Verdict) -> bool | None:
        """Whether an injected fault lasts the whole window; None if one starts within it."""
        if (since := self._faulty_since.get(verdict.meter)) is None:
            return False
        end = verdict.start + timedelta(days=self.model.window_days)
        return True if since <= verdict.start else None if since < end else False

    @cached_property
    def _faulty_since(self) -> dict[str, datetime]:
        starts = [(as_datetime(iso_time(f.at) if f.at else 0), f.home) for f in self.table.faults]
        return {home: start for start, home in sorted(starts, reverse=True)}


_WORDING = {key: f"meters.read.{key}" for key in MeterColumns.model_fields} | {
    "register": "meters.read.running_total = true",
    "no register": "meters.read.running_total = false",
}
_LATEST: dict[object, tuple[SlotGrid, dict[str, str]]] = {}


def _read(model: FaultModel, table: Meters, stamps: object) -> tuple[SlotGrid, dict[str, str]]:
    """The latest is remembered while its files stay the same, so that a sweep parses them once."""
    if (found := _LATEST.get(key := (stamps, table.read, table.start, table.end))) is None:
        options = table.read.model_dump() | {"start": table.start, "end": table.end}
        options["register"] = options.pop("running_total")
        options["timezone"] = options["timezone"] or model.timezone
        _LATEST.clear()
        readings = read_worded(str(table.readings), cast(Options, options), True, _WORDING)
        found = _LATEST[key] = laid_out(model, readings)
    return found


def _with_faults(
    grid: SlotGrid, model: FaultModel, faults: Sequence[MeterFault], seed: int
) -> Floats:
    readings = grid.values.copy() if faults else grid.values
    day = model.scheme.calendar.slots_a_day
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
        spoil, random = fault_named(fault.kind), np.random.default_rng([seed, name_key(fault.home)])
        if fault.kind == "swapped":
            readings[home, since:] = spoil(grid.values[:, since:], random, day)[home]
            if np.isnan(readings[home, since:]).all():
                raise InputError(
                    f"meters.faults.{number}: a swap needs {fault.home} and another home to have "
                    "readings for most of the time; choose another fault"
                )
        else:
            readings[home, since:] = spoil(readings[home : home + 1, since:], random, day)[0]
    return readings
