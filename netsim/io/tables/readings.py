"""The one reader of meter files."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from netsim.errors import InputError, suggestion
from netsim.io.files import File
from netsim.io.tables import cleaning, times
from netsim.io.tables.cleaning import RawRows
from netsim.io.tables.columns import Columns, Options, choose
from netsim.io.tables.query import NOT_A_NUMBER, NOT_SELECTED, Query
from netsim.io.tables.table import TableFile, Wording, counted, open_table
from netsim.io.text import listing

_WORDING = {name: f"--{name}" for name in Options.__annotations__} | {
    "no register": "--no-register"
}
_MOST_TO_SEARCH = 1_000_000
"""In a file of more readings, a warning is not worth another pass to find its line."""


@dataclass(frozen=True)
class Readings:
    """Usable readings, by meter and then in order of time."""

    meters: list[str]
    starts: Ints
    """Meter n's readings are those from starts[n] up to starts[n + 1]."""
    times: Ints
    """Milliseconds since 1970 on the home's clock, which shows one hour twice a year."""
    values: Floats
    source: str = "the readings"
    timezone: str | None = None
    register: bool = False
    dropped: dict[str, int] = field(default_factory=dict)
    understood: dict[str, str] = field(default_factory=dict)
    silent: list[str] = field(default_factory=list)
    """Meters that the file names but gives no usable reading."""
    unnamed: bool = False
    """Whether the one meter is merely named after its file."""
    end: int | None = None
    """The time that they were asked for up to, if any."""

    def named(self, meter: str) -> Self:
        """The one meter's readings under another name."""
        return replace(self, meters=[meter], unnamed=False)

    def select(
        self, meters: Sequence[str] | None = None, start: str | None = None, end: str | None = None
    ) -> Self:
        """Some meters' readings, from `start` up to `end`, which are ISO dates or times."""
        wanted = np.isin(self.meters, self.meters if meters is None else meters)
        kept = np.repeat(wanted, np.diff(self.starts))
        kept &= self.times >= (times.iso_time(start) if start else 0)
        kept &= self.times < (times.iso_time(end) if end else times.LATEST)
        counts = np.add.reduceat(kept, self.starts[:-1])
        if not counts.any():
            period = f"from {start or 'its start'} until {end or 'its end'}"
            raise InputError(f"{self.source}: no readings of the chosen meters {period}")
        return replace(
            self,
            meters=[meter for meter, count in zip(self.meters, counts, strict=True) if count],
            starts=np.append(0, np.cumsum(counts[counts > 0])),
            times=self.times[kept],
            values=self.values[kept],
            end=times.iso_time(end) if end else self.end,
        )

    def rows(self, meter: int) -> slice:
        """Where the readings of the meter with this number are."""
        return slice(self.starts[meter], self.starts[meter + 1])

    def series(self, meter: str) -> tuple[NDArray[np.datetime64], Floats]:
        """One meter's times and values."""
        if meter not in self.meters:
            raise InputError(f"{self.source}: no meter {meter!r}; {suggestion(meter, self.meters)}")
        rows = self.rows(self.meters.index(meter))
        return self.times[rows].view("datetime64[ms]"), self.values[rows]

    def steps(self) -> dict[int, float]:
        """The share of each gap between successive readings, commonest first."""
        gaps = np.diff(self.times)
        gaps = gaps[:: len(gaps) // 1_000_000 + 1]
        gaps = gaps[gaps > 0]
        grain = np.select([gaps >= 270_000, gaps >= 55_000, gaps >= 900], [60_000, 10_000, 1000], 1)
        found, counts = np.unique((gaps + grain // 2) // grain * grain, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return {int(found[n]): float(counts[n] / len(gaps)) for n in order}

    def to_dict(self) -> dict[str, Any]:
        """What `netsim meters inspect --json` prints."""
        steps = [(step, share) for step, share in self.steps().items() if share >= 0.01]
        return {
            "meters": len(self.meters),
            "readings": len(self.values),
            "total": float(f"{self.values.sum():.13g}"),
            "first": times.as_datetime(self.times.min()).isoformat(),
            "last": times.as_datetime(self.times.max()).isoformat(),
            "steps": {times.spoken(step): round(share, 3) for step, share in steps[:5]},
            "zero": int((self.values == 0).sum()),
            "negative": int((self.values < 0).sum()),
            "dropped": self.dropped,
            "understood": self.understood,
        }

    def __str__(self) -> str:
        facts = self.to_dict()
        steps = ", ".join(f"{step} ({share:.0%})" for step, share in facts["steps"].items())
        lines = self.understood | {
            "meters": f"{len(self.meters):,}: {', '.join(self.meters[:4])}"
            + ", ..." * (len(self.meters) > 4),
            "readings": "{readings:,} ({zero:,} zero, {negative:,} negative)".format(**facts),
            "total": f"{facts['total']:,.10g}",
            "period": "{first} to {last}".format(**facts),
            "steps": steps or "irregular",
            "dropped": counted(self.dropped) or "nothing",
        }
        return listing(lines.items())


def read(path: File, *, many_homes: bool = False, **options: Unpack[Options]) -> Readings:
    """Read a meter file. With `many_homes`, several columns of numbers are taken for meters."""
    return read_worded(path, options, many_homes, _WORDING)


def read_worded(path: File, options: Options, many_homes: bool, wording: Wording) -> Readings:
    """`read`, for a user who types the options in other words."""
    if unknown := [name for name in options if name not in Options.__annotations__]:
        raise InputError(
            f"no option {unknown[0]!r}; {suggestion(unknown[0], Options.__annotations__)}"
        )
    expected = [name] if (name := options.get("value")) else []
    with open_table(path, options.get("decimal"), expected, wording, options.get("sheet")) as table:
        readings = readings_of(table, choose(table, options, many_homes), options)
    start, end = options.get("start"), options.get("end")
    return readings.select(start=start, end=end) if start or end else readings


def readings_of(
    table: TableFile, columns: Columns, options: Options, allow_text: bool = True
) -> Readings:
    """`read`, of a table that is open."""
    zone = times.zone_named(name) if (name := options.get("timezone")) else None
    query = Query(table, columns, options)
    rows, bad = query.rows(zone), ""
    if rows.dropped[NOT_A_NUMBER] and (not allow_text or len(rows.value) <= _MOST_TO_SEARCH):
        bad = table.bad_cell(columns.values, query.wanted)
        if not allow_text:
            raise InputError(bad)
    if rows.dropped[NOT_A_NUMBER] > (most := max(3, len(rows.value) / 100)):
        query.refuse_marked_numbers(most)
    if not len(rows.value):
        causes = "; ".join(filter(None, [counted(rows.dropped), bad])) or "no rows"
        raise InputError(f"it holds no usable readings ({causes})")
    if columns.guessed:
        _settle_meters(query, rows)
    query.refuse_mixed_units()
    if not options.get("register"):  # which has a rule of its own for glitches
        cleaning.drop_codes(rows)
    cleaning.drop_totals(rows, len(columns.values))
    ways = {"meter": "separate the series with {} COLUMN", "where": "{} COLUMN=PATTERN"}
    repeated = cleaning.put_in_order(
        rows,
        zone,
        query.has_channels,
        lambda: table.remedy(**ways) + query.varied_text(query.wanted),
    )
    if zone and rows.offset is not None:
        rows.time = times.on_clock(rows.time - rows.offset, zone)
    _settle_register(rows, options.get("register"), table, columns.values[0])
    table.tell_dropped(
        {cause: n for cause, n in rows.dropped.items() if cause != NOT_SELECTED}, bad
    )
    starts = rows.starts()
    present, understood = rows.meter[starts], query.understood()
    if repeated:
        understood["repeated hour"] = f"{repeated} readings"
    if silent := list(filter(None, np.delete(np.array(query.meters, object), present))):
        understood["no readings"] = ", ".join(silent[:20]) + ", ..." * (len(silent) > 20)
    return Readings(
        meters=[query.meters[n] for n in present],
        starts=np.append(starts, len(rows.meter)),
        times=np.ascontiguousarray(rows.time),
        values=np.ascontiguousarray(rows.value),
        source=str(table.path),
        timezone=options.get("timezone"),
        register=bool(options.get("register")),
        dropped=dict(rows.dropped),
        understood=understood,
        silent=silent,
        unnamed=query.columns.meter is None and columns.form != "wide",
    )


def _settle_meters(query: Query, rows: RawRows) -> None:
    table, verdict = query.table, cleaning.are_meters(rows)
    if verdict is None:
        name = table.names[query.columns.meter or 0]
        remedy = table.remedy(meter=f"say which with {{}} {name!r} or {{}} none")
        raise InputError(f"column {name!r} may name meters or hold remarks; {remedy}")
    if verdict:
        rows.drop(rows.meter < 0, "no meter id")
    else:
        rows.meter[:], query.meters = 0, [Path(table.path).name.partition(".")[0]]
        query.columns = replace(query.columns, meter=None)


def _settle_register(rows: RawRows, register: bool | None, table: TableFile, column: int) -> None:
    # Formats with channels are made for intervals, so a few rises there show nothing.
    fewest = 24 if table.file.channels else 1
    if register:
        cleaning.difference(rows, table.wording["register"])
        if not len(rows.value):
            raise InputError("a register needs two readings of one meter")
    elif register is None and cleaning.only_rises(rows, table.names[column], fewest):
        raise InputError(
            f"the values hardly ever fall, like a running total; give {table.wording['register']} "
            f"to difference them, or {table.wording['no register']} to take them as they are"
        )
    elif register is None and cleaning.only_falls(rows):
        raise InputError(
            "the values hardly ever rise, like a credit that counts down; export what was used, or "
            f"give {table.wording['no register']} to take them as they are"
        )
