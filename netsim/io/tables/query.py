"""From a table to rows of meter, time and value, with every other row counted under its cause."""

import math
from collections import Counter
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from netsim.errors import InputError
from netsim.io.duck import literal
from netsim.io.tables import cleaning, dates, times
from netsim.io.tables.cells import MISSING_MARKS, Kind, plain, sql_list
from netsim.io.tables.cleaning import RawRows
from netsim.io.tables.columns import Columns, Options
from netsim.io.tables.table import TableFile
from netsim.io.tables.text import CAUSES, DATA, TOTALS

NOT_SELECTED, NOT_A_NUMBER = "not selected", "not a number"

_FEW_COLUMNS = 8


class Query:
    """A quick pass over the file to learn its meters, if it names any, and one for its rows."""

    def __init__(self, table: TableFile, columns: Columns, options: Options) -> None:
        self.table, self.columns, self.options = table, columns, options
        self.wanted = " AND ".join(map(self._condition, options.get("where") or [])) or "true"
        self.dropped: Counter[str] = Counter()
        self.channel = table.one_channel(self.wanted)
        self.meters = [Path(table.path).name.partition(".")[0]]
        if columns.form == "wide":
            self.meters = [table.names[n] for n in columns.values]
        self._clock = None if columns.numbered else columns.clock
        self.order = dates.order_of(table, columns.date, options.get("dates"))
        self.spelling = times.spelling(table, columns.date, self._clock, self.order)

    def _condition(self, where: str) -> str:
        name, equals, pattern = where.partition("=")
        if not equals:
            raise InputError(f"{self.table.wording['where']} takes COLUMN=PATTERN, not {where!r}")
        text = f"lower(coalesce({self.table.text(self.table.index(name))}, ''))"
        return f"{text} GLOB lower({literal(pattern.strip())})"

    def _meter_codes(self) -> tuple[str, NDArray[np.int32]]:
        """SQL for a code of each row's meter, and the meter that each code stands for."""
        table, meter = self.table, self.columns.meter
        if meter is None and self.wanted == "true":
            return "0::TINYINT", np.zeros(1, np.int32)
        cell = "''" if meter is None else f"coalesce(c{meter}::VARCHAR, '')"
        counts = "0, 1"
        if self.wanted != "true":
            data = f"role = {DATA}"
            counts = f"count_if({data} AND NOT ({self.wanted})), count_if({data} AND {self.wanted})"
        found = table.fetch(
            f"SELECT {cell}, {counts} FROM rows GROUP BY 1 LIMIT {cleaning.MOST_METERS + 1}"
        )
        if len(found) > cleaning.MOST_METERS:
            remedy = table.remedy(meter="check {}")
            raise InputError(f"it names more than {cleaning.MOST_METERS:,} meters; {remedy}")
        self.dropped += Counter({NOT_SELECTED: sum(left for _, left, _ in found)})
        if not (cells := [name for name, _, kept in found if kept]):
            where = " and ".join(self.options.get("where") or [])
            raise InputError(f"no row has {where}{self.varied_text('true')}")
        if meter is None:
            return "0::TINYINT", np.zeros(1, np.int32)
        names = [name.strip().removeprefix("=").strip('"') for name in cells]
        self.meters = sorted(set(names) - {""})
        places = {name: n for n, name in enumerate(self.meters)}
        table.database.execute(f"CREATE TYPE id AS ENUM ({', '.join(map(literal, cells))})")
        codes = np.array([places.get(name, -1) for name in names], np.int32)
        return f"coalesce(enum_code(TRY_CAST({cell} AS id)), 0)", codes

    def _cells(self, code: str) -> dict[str, Any]:
        """The time of a row that is no data is its role, negated."""
        table, columns, values = self.table, self.columns, self.columns.values
        time = f"if(role = {DATA}, greatest(coalesce({self.spelling.written}, 0), 0), -role)"
        each = f"{time} AS time, {code} AS code"
        if self.spelling.offset:
            each += f", coalesce({self.spelling.offset}, 0)::BIGINT AS ahead"
        if columns.until is not None:
            ends = times.spelling(table, columns.until, None, self.order)
            each += f", coalesce({ends.written}, 0) AS until"
        if columns.numbered and columns.clock is not None:
            hour = table.number(columns.clock)
            if table.kinds[columns.clock] == Kind.CLOCK:
                hour = f"regexp_extract({table.text(columns.clock)}, '^(\\d\\d?)(:00)+$', 1)"
            each += f", coalesce(TRY_CAST({hour} AS TINYINT), -1) AS hour"
        rows = (
            f"FROM rows WHERE role <> {DATA} OR {self.wanted}"
            if self.wanted != "true"
            else "FROM rows"
        )
        numbers = list(map(table.number, values))
        if len(values) == 1:
            return table.arrays(f"SELECT {each}, {numbers[0]} AS value {rows}")
        if len(values) <= _FEW_COLUMNS or all(map(table.is_numeric, values)):
            return table.arrays(f"SELECT {each}, unnest([{', '.join(numbers)}]) AS value {rows}")
        cells = f"SELECT {each}, unnest([{', '.join(f'c{n}::VARCHAR' for n in values)}]) AS cell"
        return table.arrays(f"SELECT * EXCLUDE cell, number(cell) AS value FROM ({cells} {rows})")

    def rows(self, zone: ZoneInfo | None) -> RawRows:
        """In the file's order."""
        code, meters = self._meter_codes()
        found, width = self._cells(code), len(self.columns.values)
        rows = RawRows(
            meters[found.pop("code")],
            found.pop("time"),
            found.pop("value"),
            found.pop("ahead", None),
            found.pop("until", None),
            self.dropped,
        )
        if self.columns.form == "wide":
            rows.meter.reshape(-1, width)[:] = np.arange(width)
        if self.columns.numbered:
            hours = found.get("hour", np.arange(len(rows.time)) % width + 1)
            rows.time = dates.with_hours(rows.time, hours, np.isfinite(rows.value), zone)
        elif self.columns.times_of_day:
            by_day = rows.time.reshape(-1, width)
            by_day += np.where(by_day > 0, self.columns.times_of_day, 0)
        self._drop_untimed(rows, width)
        rows.drop(np.isnan(rows.value), "missing value")
        rows.drop(np.abs(rows.value) > 1e100, NOT_A_NUMBER)
        if not self.columns.guessed:
            rows.drop(rows.meter < 0, "no meter id")
        return rows

    def _drop_untimed(self, rows: RawRows, width: int) -> None:
        untimed = (rows.time <= 0) | (rows.time >= times.LATEST)
        if not untimed.any():
            return
        role = np.maximum(0, -rows.time[untimed])
        numbers = np.isfinite(rows.value[untimed]) & (role == DATA)
        if (lost := int(numbers.sum())) and not self.options.get("dates"):
            dates.order_of(self.table, self.columns.date, None, whole=True)
        if lost > max(3 * width, len(untimed) / 100) or lost == np.isfinite(rows.value).sum() > 0:
            self._refuse_times(math.ceil(lost / width))
        # A row has a cell here for each of its columns of values.
        _, firsts, row = np.unique(
            np.flatnonzero(untimed) // width, return_index=True, return_inverse=True
        )
        whole = (np.bincount(row) == width) & (np.bincount(row, numbers) == 0)
        counts = np.bincount(role[firsts][whole], minlength=TOTALS + 1)
        rows.dropped += Counter({"unreadable time": lost, "row of text": int(counts[DATA])})
        rows.dropped += Counter({cause: int(counts[n]) for n, cause in CAUSES.items()})
        if self.columns.meter is not None and role.any():
            # A repeated header's word for the meter names none.
            for meter in np.setdiff1d(rows.meter[untimed], rows.meter[~untimed]).tolist():
                if meter >= 0 and not (rows.meter[untimed][numbers] == meter).any():
                    self.meters[meter] = ""
        rows.drop(untimed)

    def _refuse_times(self, count: int) -> None:
        table, columns = self.table, self.columns
        parts = [n for n in (columns.date, columns.clock) if n is not None]
        text = f"concat_ws(' ', {', '.join(map(table.text, parts))})"
        bad = f"coalesce({self.spelling.written}, 0) NOT BETWEEN 1 AND {times.LATEST - 1}"
        numbers = " OR ".join(f"isfinite({table.number(n)})" for n in columns.values[:_FEW_COLUMNS])
        example = ""
        if table.fetch(f"SELECT 1 FROM rows WHERE {(bad := f'{bad} AND ({numbers})')} LIMIT 1"):
            example = ", such as {1!r} in {0}".format(*table.first(bad, text))
        raise InputError(
            f"{count:,} rows have no readable {self.order + ' ' if self.order else ''}time in "
            f"{table.listed(parts)}{example}; {table.remedy(time='check {}', dates='check {}')}"
        )

    def refuse_marked_numbers(self, most: float) -> None:
        """Cells such as `1.2 kW` or `(0.5)` are readings. Dropping many would bias the rest."""
        table, values = self.table, self.columns.values
        if not (texts := [n for n in values if not table.is_numeric(n)][:_FEW_COLUMNS]):
            return
        marked = " OR ".join(
            f"(isinf({table.number(n)}) AND regexp_matches({table.text(n)}, '^[-+(]?[0-9]'))"
            for n in texts
        )
        rows = f"{self.wanted} AND ({marked})"
        ((count,),) = table.fetch(f"SELECT count(*) FROM rows WHERE role = {DATA} AND {rows}")
        if count > most:
            raise InputError(
                f"{table.bad_cell(texts, rows)}, and {count - 1:,} more rows are like it; "
                "write plain numbers, all in one unit"
            )

    def refuse_mixed_units(self) -> None:
        """One meter's readings in kWh and in Wh are no series."""
        table, columns = self.table, self.columns
        meter = "''" if columns.meter is None else f"c{columns.meter}"
        for n in table.having(Kind.TEXT):
            if n == columns.meter or not cleaning.UNIT.fullmatch(plain(table.names[n])):
                continue
            unit = f"lower({table.text(n)})"
            pairs = f"SELECT DISTINCT {meter} AS meter, c{n} FROM rows"
            if mixed := table.fetch(
                f"""SELECT min({unit}), max({unit}) FROM ({pairs} WHERE role = {DATA}
                    AND {self.wanted} AND isfinite({table.number(columns.values[0])}))
                WHERE {unit} NOT IN {sql_list(MISSING_MARKS)}
                GROUP BY meter HAVING min({unit}) <> max({unit}) LIMIT 1"""
            ):
                one, other = mixed[0]
                way = f'choose one, as in {{}} "{table.names[n]}={one}"'
                raise InputError(
                    f"one meter's readings are in {one!r} and in {other!r}; "
                    + table.remedy("convert them to one unit", where=way)
                )

    def varied_text(self, wanted: str) -> str:
        """What the columns of text hold, for a message."""
        table = self.table
        if not (texts := [n for n in table.having(Kind.TEXT) if n != self.columns.meter][:12]):
            return ""
        lists = ", ".join(f"approx_top_k({table.text(n)}, 12)" for n in texts)
        (found,) = table.fetch(f"SELECT {lists} FROM rows WHERE role = {DATA} AND {wanted}")
        held = [(table.names[n], sorted(c)) for n, c in zip(texts, found, strict=True) if c]
        varied = [(name, cells) for name, cells in held if len(cells) > 1] or held
        return "".join(f"; {name!r} holds {', '.join(cells)}" for name, cells in varied[:3])

    def has_channels(self) -> bool:
        """Whether rows that share a meter and a time differ in a column such as `channel`."""
        table, columns = self.table, self.columns
        named = [n for n, name in enumerate(table.names) if cleaning.CHANNEL.search(name)]
        keys = [n for n in (columns.date, columns.clock, columns.meter) if n is not None]
        named = [
            n for n in named if n not in (*keys, *columns.values) and table.kinds[n] == Kind.TEXT
        ]
        differ = " OR ".join(f"min(c{n}) <> max(c{n})" for n in named)
        return bool(named) and bool(
            table.fetch(
                f"""SELECT 1 FROM rows WHERE role = {DATA} AND {self.wanted}
                GROUP BY {", ".join(f"c{n}" for n in keys)} HAVING {differ} LIMIT 1"""
            )
        )

    def understood(self) -> dict[str, str]:
        """The choices that were made, in words."""
        table, columns = self.table, self.columns
        form = table.file.form or f"text separated by {table.separator!r}"
        form += ", decimal commas" * (table.decimal == ",")
        clock = self.options.get("timezone") or ("UTC" if self.spelling.offset == "0" else "")
        when = table.listed([n for n in (columns.date, columns.clock) if n is not None])
        counted = "numbered hours" * columns.numbered
        facts = {
            "form": f"{form}, {columns.form}",
            "time": ", ".join(filter(None, [when, self.order, counted, clock or "as written"])),
            "meter": "" if columns.meter is None else table.listed([columns.meter]),
            "channel": self.channel,
            "value": table.listed(columns.values[:4])
            + ", ..." * (len(columns.values) > 4)
            + ", a register" * bool(self.options.get("register")),
        }
        return {name: fact for name, fact in facts.items() if fact}
