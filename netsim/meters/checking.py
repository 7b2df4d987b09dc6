"""Checking new readings against a fault model."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np

from agents.centre import Verdict
from agents.meters.evidence import FEWEST_NEIGHBOURS
from agents.meters.profile import TOP_OVER_OFFSET
from agents.meters.tallies import Counts, count_days
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.frames import as_frame
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import Readings
from netsim.io.tables.times import DAY_MS, as_datetime, spoken
from netsim.io.text import text_table
from netsim.meters.grid import SlotGrid, lay_out, usual_step
from netsim.meters.model import FaultModel, unmonitored_as_json, unmonitored_as_lines
from netsim.meters.monitoring import generator, homes_in
from netsim.meters.worklist import Job, incidents_in, work_list

_MOST_JOBS, _SLOTS_FOR_UNIT, _OTHER_UNIT = 50, 2000, 10


class Seen(NamedTuple):
    """What the centre kept of the bits, from which a report draws its pictures."""

    model: FaultModel
    first_slot: int
    counts: Counts


@dataclass(frozen=True)
class Checked:
    """The answer of `netsim meters check`: a verdict on each home in each window, and incidents."""

    windows: list[Verdict]
    unchecked: list[Verdict]
    """Windows with too few readings for a verdict."""
    unmonitored: dict[str, str]
    incidents: list[Verdict] = field(default_factory=list)
    seen: Seen | None = field(default=None, compare=False, repr=False)
    stopped: datetime | None = None
    """The last reading of any home, if that is a day or more before the end that was asked for."""

    @staticmethod
    def of(
        verdicts: list[Verdict], unmonitored: dict[str, str], seen: Seen | None = None
    ) -> "Checked":
        """Sort verdicts into those that were reached, those that were not, and incidents."""
        return Checked(
            [verdict for verdict in verdicts if verdict.alarm is not None and not verdict.raised],
            [verdict for verdict in verdicts if verdict.alarm is None],
            unmonitored,
            incidents_in(verdicts),
            seen,
        )

    @cached_property
    def work_list(self) -> list[Job]:
        """The homes with an alarm or an incident, by strength of evidence."""
        return work_list(self.windows, self.incidents)

    def columns(self) -> dict[str, list[Any]]:
        """The work list as a table."""
        rows = [job.to_dict() for job in self.work_list]
        return {each.name: [row[each.name] for row in rows] for each in fields(Job)}

    def to_frame(self) -> Any:
        """The work list as a pandas DataFrame."""
        return as_frame(self.columns()).astype(
            dict.fromkeys(("start", "raised", "ended"), "datetime64[s]")
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        lists = ("windows", "unchecked", "incidents", "work_list")
        found: dict[str, Any] = {
            name: [each.to_dict() for each in getattr(self, name)] for name in lists
        }
        if self.stopped:
            found["stopped"] = self.stopped.isoformat()
        return found | unmonitored_as_json(self.unmonitored)

    def summary(self) -> list[str]:
        """The totals, and then what could not be checked."""
        alarms = sum(bool(verdict.alarm) for verdict in self.windows)
        starts = [f"{verdict.start:%Y-%m-%d}" for verdict in self.windows[:1] + self.windows[-1:]]
        period = f", starting {' to '.join(dict.fromkeys(starts))}" * bool(starts)
        lines = [f"{alarms:,} alarms in {len(self.windows):,} windows{period}."]
        if self.incidents:
            ongoing = sum(bool(each.alarm) for each in self.incidents)
            lines[0] += f" Incidents: {len(self.incidents):,}, of which {ongoing:,} ongoing."
        if self.stopped:
            lines[0] += f" No home has a reading after {self.stopped:%Y-%m-%d %H:%M}."
        if gaps := Counter(verdict.meter for verdict in self.unchecked):
            named = ", ".join(f"{meter} ({n})" for meter, n in gaps.most_common(8))
            named += f" and {len(gaps) - 8:,} more homes" * (len(gaps) > 8)
            lines.append(f"Too few readings in {gaps.total():,} more windows: {named}.")
        return lines + unmonitored_as_lines(self.unmonitored)

    def __str__(self) -> str:
        rows = [
            [
                job.meter,
                job.fault,
                f"{job.start:%Y-%m-%d}",
                job.status,
                f"{job.evidence:.1f}",
                str(job.alarms),
            ]
            for job in self.work_list[:_MOST_JOBS]
        ]
        headings = ["meter", "likely fault", "since", "status", "evidence", "alarms"]
        lines = [text_table(headings, rows, labels=4)] if rows else []
        if (more := len(self.work_list) - len(rows)) > 0:
            lines.append(f"--out and --json list {more:,} more homes.")
        return "\n".join(lines + self.summary())


def check(
    model: FaultModel | File, source: File | Readings, *, seed: int = 0, **options: Unpack[Options]
) -> Checked:
    """What the meters' encoders and the centre would make of these readings.

    Windows start at the midnight before the first reading. `seed` draws the flips, if any.
    """
    model = model if isinstance(model, FaultModel) else FaultModel.load(model)
    readings = _in_its_zone(model, source, options)
    grid, unmonitored = laid_out(model, readings)
    first, last = grid.first_slot, int(readings.times.max())
    stopped = as_datetime(last) if (readings.end or 0) - last > DAY_MS else None
    bits = model.symbols(grid.values, first, generator(seed).random)
    if not (watch := model.new_watch()):
        return replace(Checked.of(model.verdicts(bits, first), unmonitored), stopped=stopped)
    counts = count_days(bits, first, model.scheme.calendar.slots_a_day)
    incidents = map(model.verdict_on, watch.review(bits, counts, first))
    verdicts = [*model.verdicts(bits, first, counts), *incidents]
    checked = Checked.of(verdicts, unmonitored, Seen(model.with_keys(None), first, counts))
    return replace(checked, stopped=stopped)


def _in_its_zone(model: FaultModel, source: File | Readings, options: Options) -> Readings:
    return homes_in(source, **(options | {"timezone": options.get("timezone") or model.timezone}))


def laid_out(
    model: FaultModel, source: File | Readings, **options: Unpack[Options]
) -> tuple[SlotGrid, dict[str, str]]:
    """The readings of the model's homes in its slots, and why each other home is left out."""
    readings = _in_its_zone(model, source, options)
    column = readings.understood.get("value", "").strip("'")
    if len(model.homes) == 1 and readings.unnamed and not model.unmonitored:
        readings = readings.named(model.meters[0])
    elif readings.unnamed and column in model.homes:
        readings = readings.named(column)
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
    grid = lay_out(readings, model.slots, model.meters)
    if model.tail:
        _check_unit(model, grid, readings.source)
    return grid, unmonitored


def _check_unit(model: FaultModel, grid: SlotGrid, source: str) -> None:
    """A change that all homes share would be taken for the season."""
    tops = np.fmax.reduce(np.abs(grid.values[:, :_SLOTS_FOR_UNIT]), axis=1) / model.offsets
    if len(tops := tops[tops > 0]) < FEWEST_NEIGHBOURS:
        return
    least, most = TOP_OVER_OFFSET
    if not least / _OTHER_UNIT < (top := np.median(tops)) < most * _OTHER_UNIT:
        raise InputError(
            f"{source}: most homes' readings are far {'larger' if top > most else 'smaller'} than "
            "in training; give them in the unit of the training file"
        )
