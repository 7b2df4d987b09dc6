"""The one reader of meter files."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from netsim.errors import InputError, suggestion
from netsim.io.duck import literal
from netsim.io.files import File
from netsim.io.tables import cleaning, times
from netsim.io.tables.cleaning import RawRows
from netsim.io.tables.columns import Columns, Options, choose
from netsim.io.tables.layout import Kind
from netsim.io.tables.table import TableFile, open_table
from netsim.io.tables.times import Spelling
from netsim.io.text import listing

_NOT_SELECTED = "not selected"
_ROWS_THAT_SHOW_ORDER = 100_000
"""Most files prove their order of day and month this soon, which saves a pass."""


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
            "dropped": _counted(self.dropped) or "nothing",
        }
        return listing(lines.items())


def _counted(causes: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in causes.items())


def read(path: File, *, many_homes: bool = False, **options: Unpack[Options]) -> Readings:
    """Read a meter file. With `many_homes`, several columns of numbers are taken for meters."""
    if unknown := [name for name in options if name not in Options.__annotations__]:
        raise InputError(
            f"no option {unknown[0]!r}; {suggestion(unknown[0], Options.__annotations__)}"
        )
    zone = times.zone_named(name) if (name := options.get("timezone")) else None
    with open_table(path, options.get("decimal")) as table:
        columns = choose(table, options, many_homes)
        query = _Query(table, columns, options)
        rows, meters = query.rows(), query.meters
        table.database.close()
        if not len(rows.value):
            raise InputError(f"it holds no usable readings ({_counted(rows.dropped) or 'no rows'})")
        repeated = cleaning.put_in_order(rows, zone, _varied_text(table, columns))
        if zone and rows.offset is not None:
            rows.time = times.on_clock(rows.time - rows.offset, zone)
        _settle_register(rows, options.get("register"))
    if lost := {cause: n for cause, n in rows.dropped.items() if cause != _NOT_SELECTED}:
        logging.getLogger(__name__).warning("%s: dropped %s", path, _counted(lost))
    present = np.flatnonzero(np.bincount(rows.meter))
    understood = query.understood() | (
        {"repeated hour": f"{repeated} readings"} if repeated else {}
    )
    if silent := np.delete(np.array(meters, object), present).tolist():
        understood["no readings"] = ", ".join(silent[:20]) + ", ..." * (len(silent) > 20)
    readings = Readings(
        meters=[meters[n] for n in present],
        starts=np.append(np.searchsorted(rows.meter, present.astype(np.int32)), len(rows.meter)),
        times=np.ascontiguousarray(rows.time),
        values=np.ascontiguousarray(rows.value),
        source=str(path),
        timezone=options.get("timezone"),
        register=bool(options.get("register")),
        dropped=dict(rows.dropped),
        understood=understood,
        silent=silent,
        unnamed=columns.meter is None and columns.form != "wide",
    )
    start, end = options.get("start"), options.get("end")
    return readings.select(start=start, end=end) if start or end else readings


def _settle_register(rows: RawRows, register: bool | None) -> None:
    if register:
        cleaning.difference(rows)
        if not len(rows.value):
            raise InputError("a register needs two readings of one meter")
    elif register is None and cleaning.only_rises(rows):
        raise InputError(
            "the values hardly ever fall, like a running total; give --register to difference "
            "them, or --no-register to take them as they are"
        )


def _varied_text(table: TableFile, columns: Columns) -> str:
    texts = [n for n in table.having(Kind.TEXT) if n != columns.meter]
    found = {table.names[n]: sorted({row[n] for row in table.sample}) for n in texts}
    varied = [(name, cells) for name, cells in found.items() if len(cells) > 1]
    return "".join(f"; {name!r} holds {', '.join(cells[:6])}" for name, cells in varied[:3])


class _Query:
    """A quick pass over the file to learn its meters, if it names any, and one for its rows."""

    def __init__(self, table: TableFile, columns: Columns, options: Options) -> None:
        self.table, self.columns, self.options = table, columns, options
        self.wanted = " AND ".join(map(self._condition, options.get("where") or [])) or "true"
        self.dropped: Counter[str] = Counter()
        self.meters = [Path(table.path).name.partition(".")[0]]
        if columns.form == "wide":
            self.meters = [table.names[n] for n in columns.values]
            if twice := [name for name, n in Counter(self.meters).items() if n > 1]:
                raise InputError(f"several columns are named {twice[0]!r}; rename all but one")
        self.order, self.spelling = self._spelling()

    def _condition(self, where: str) -> str:
        name, equals, pattern = where.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=PATTERN, not {where!r}")
        text = f"lower(coalesce({self.table.text(self.table.index(name))}, ''))"
        return f"{text} GLOB lower({literal(pattern.strip())})"

    def _fetch(self, select: str, rest: str = "") -> list[tuple[Any, ...]]:
        return self.table.database.sql(
            f"SELECT {select} FROM {self.table.source} {rest}"
        ).fetchall()

    def _spelling(self) -> tuple[str, Spelling]:
        found = times.spellings(self.table, self.columns.date, self.columns.clock)
        order = self.options.get("dates")
        if order not in (None, *times.ORDERS):
            raise InputError(f"--dates is day-first or month-first, not {order!r}")
        if len(found) == 1:
            return next(iter(found.items()))
        order = order or self._order_shown(found)
        return order, found[order]

    def _order_shown(self, found: dict[str, Spelling]) -> str:
        example = self.table.sample[-1][self.columns.date]
        dates = f"SELECT DISTINCT left(c{self.columns.date}, 10) AS date"
        parts = ", ".join(
            f"count(*) FILTER (TRY_CAST(regexp_extract(date, '{part}', 1) AS INT) > 12)"
            for part in (r"^ *(\d\d?)\D", r"^ *\d\d?\D ?(\d\d?)\D")
        )
        for limit in (f"LIMIT {_ROWS_THAT_SHOW_ORDER}", ""):
            query = f"SELECT {parts} FROM ({dates} FROM (FROM {self.table.source} {limit}))"
            days, months = self.table.database.sql(query).fetchall()[0]
            if days != months:
                return times.ORDERS[months > days]
        if "%d.%m" in found["day-first"].written.replace(" ", ""):
            return "day-first"  # no country puts the month first with dots
        raise InputError(
            f"dates such as {example!r} may be day-first or month-first; "
            "say which with --dates day-first or --dates month-first"
        )

    def _meter_codes(self) -> tuple[str, NDArray[np.int32]]:
        """SQL for a code of each row's meter, and the meter that each code stands for."""
        if self.columns.meter is None and self.wanted == "true":
            return "0", np.zeros(1, np.int32)
        cell = (
            "''" if self.columns.meter is None else f"coalesce(c{self.columns.meter}::VARCHAR, '')"
        )
        limit = f"GROUP BY ALL LIMIT {cleaning.MOST_METERS + 1}"
        found = self._fetch(f"{cell}, count(*), count(*) FILTER ({self.wanted})", limit)
        if len(found) > cleaning.MOST_METERS:
            raise InputError(f"it names more than {cleaning.MOST_METERS:,} meters; check --meter")
        self.dropped += Counter({_NOT_SELECTED: sum(rows - kept for _, rows, kept in found)})
        if not (cells := [name for name, _, kept in found if kept]):
            where = " and ".join(self.options.get("where") or [])
            raise InputError(f"no row has {where}{_varied_text(self.table, self.columns)}")
        if self.columns.meter is None:
            return "0", np.zeros(1, np.int32)
        names = [name.strip().removeprefix("=").strip('"') for name in cells]
        self.meters = sorted(set(names) - {""})
        places = {name: n for n, name in enumerate(self.meters)}
        self.table.database.execute(f"CREATE TYPE id AS ENUM ({', '.join(map(literal, cells))})")
        codes = np.array([places.get(name, -1) for name in names], np.int32)
        return f"enum_code(TRY_CAST({cell} AS id))", codes

    def _cells(self, code: str) -> dict[str, Any]:
        table, values = self.table, self.columns.values
        written = f"coalesce({self.spelling.written}, -1) AS time, {code} AS code"
        written += f", ({self.spelling.offset})::BIGINT AS ahead" if self.spelling.offset else ""
        kind = "DOUBLE" if all(map(table.is_numeric, values)) else "VARCHAR"
        cells = ", ".join(f"c{n}::{kind}" for n in values)
        cell = f"unnest([{cells}])" if len(values) > 1 else cells
        sample = next((n for n in values if not table.is_numeric(n)), values[0])
        query = f"""
            SELECT * EXCLUDE (c{sample}), {table.number(sample)} AS value
            FROM (SELECT {written}, {cell} AS c{sample} FROM {table.source} WHERE {self.wanted})"""
        return {name: np.asarray(v) for name, v in table.database.sql(query).fetchnumpy().items()}

    def rows(self) -> RawRows:
        code, meters = self._meter_codes()
        found, width = self._cells(code), len(self.columns.values)
        meter = meters[found.pop("code")]
        if self.columns.form == "wide":
            meter.reshape(-1, width)[:] = np.arange(width)
        rows = RawRows(
            meter, found.pop("time"), found.pop("value"), found.pop("ahead", None), self.dropped
        )
        del meter
        untimed = (rows.time <= 0) | (rows.time >= times.LATEST)
        if any(self.columns.times_of_day):
            rows.time = (rows.time.reshape(-1, width) + self.columns.times_of_day).ravel()
        lost = int((untimed & np.isfinite(rows.value)).sum())
        if lost > max(3 * width, len(untimed) / 100):
            self._refuse_times(math.ceil(lost / width))
        rows.dropped += Counter({"unreadable time": lost})
        rows.drop(untimed)
        rows.drop(np.isnan(rows.value), "missing value")
        rows.drop(np.abs(rows.value) > 1e100, "not a number")
        rows.drop(rows.meter < 0, "no meter id")
        return rows

    def _refuse_times(self, count: int) -> None:
        parts = [n for n in (self.columns.date, self.columns.clock) if n is not None]
        text = f"concat_ws(' ', {', '.join(map(self.table.text, parts))})"
        bad = f"coalesce({self.spelling.written}, 0) NOT BETWEEN 1 AND {times.LATEST - 1}"
        example = self._fetch(text, f"WHERE {bad} ORDER BY {text} = '' LIMIT 1")[0][0]
        raise InputError(
            f"{count:,} rows have no readable {self.order + ' ' if self.order else ''}time in "
            f"{self.table.listed(parts)}, such as {example!r}; check --time and --dates"
        )

    def understood(self) -> dict[str, str]:
        table, columns = self.table, self.columns
        form = "Parquet"
        if table.separator:
            form = f"text separated by {table.separator!r}"
            form += ", decimal commas" * (table.decimal == ",")
        clock = self.options.get("timezone") or ("UTC" if self.spelling.offset == "0" else "")
        when = table.listed([n for n in (columns.date, columns.clock) if n is not None])
        facts = {
            "form": f"{form}, {columns.form}",
            "time": ", ".join(filter(None, [when, self.order, clock or "as written"])),
            "meter": "" if columns.meter is None else table.listed([columns.meter]),
            "value": table.listed(columns.values[:4])
            + ", ..." * (len(columns.values) > 4)
            + ", a register" * bool(self.options.get("register")),
        }
        return {name: fact for name, fact in facts.items() if fact}
