"""Which columns hold the time, the meter and the readings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypedDict

from netsim.errors import InputError
from netsim.io.tables.layout import Kind, plain
from netsim.io.tables.table import TableFile
from netsim.io.tables.times import DAY_MS, HOUR_MS, MINUTE_MS, unix_unit

_TIME = re.compile(r".*\b(time(stamp)?|date(time)?|unix|epoch|ts|tstp|utc)\b.*")
_END = re.compile(r".*(\b(to|tot|bis|fin|until|stop)\b|\bend|end\b).*")
_METER = re.compile(
    r"(meter|home|house(hold)?|customer|site|device|sensor|entity|mpan|ean|nmi|cups|serial)"
    r"( ?(id|no|number|name|code))?|.*id"
)
_REMARK = re.compile(
    r".*(unit|status|quality|flag|note|comment|remark|descr|type|tariff|register|day|estimat).*"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_CLOCK_NAME = re.compile(r"(\d\d?):(\d\d)(:00)?( ?- ?\d\d?:\d\d(:00)?)?")


class NoTimes(InputError):
    """The table has no column of times."""


class Options(TypedDict, total=False):
    """What settles an ambiguous file. Each is also an option of the command line."""

    value: str | None
    time: str | None
    meter: str | None
    where: Sequence[str] | None
    wide: bool | None
    register: bool | None
    dates: str | None
    decimal: str | None
    timezone: str | None
    start: str | None
    end: str | None


@dataclass(frozen=True)
class Columns:
    """The role of each column that is read."""

    date: int
    clock: int | None
    meter: int | None
    values: list[int]
    form: Literal["long", "wide", "a day to a row"]
    times_of_day: list[int]
    """What each column of values adds to its row's time."""


def choose(table: TableFile, options: Options, many_homes: bool = False) -> Columns:
    """The columns' roles, from the options or else from their names and cells."""
    date, clock = _time(table, options.get("time"))
    value, named = options.get("value"), options.get("meter")
    wanted = [table.index(value)] if value else []
    free = [n for n in range(len(table.names)) if n not in (date, clock, *wanted)]
    free = [n for n in free if not _counts_rows(table, n, date)]
    meter = table.index(named) if named else None
    if not named and not options.get("wide"):
        meter = _meter(table, free, date)
    values = wanted or _values(table, [n for n in free if n != meter])
    clocks = [_CLOCK_NAME.fullmatch(table.names[n]) for n in values]
    if len(values) > 1 and all(clocks):
        times = [int(m[1]) * HOUR_MS + int(m[2]) * MINUTE_MS for m in clocks if m]
        times[-1] = times[-1] or DAY_MS
        return Columns(date, clock, meter, values, "a day to a row", times)
    if len(values) == 1 and not options.get("wide"):
        return Columns(date, clock, meter, values, "long", [0])
    if meter is None and (options.get("wide") or many_homes or _named_as_meters(table, values)):
        return Columns(date, clock, None, values, "wide", [0] * len(values))
    remedy = ", or give --wide if each is a meter" * (meter is None)
    raise InputError(
        f"several columns hold numbers: {table.listed(values)}; choose one with --value{remedy}"
    )


def _cells(table: TableFile, column: int) -> list[str]:
    return [row[column] for row in table.sample if row[column]]


def _time(table: TableFile, name: str | None) -> tuple[int, int | None]:
    known = name is None or plain(name) in map(plain, table.names)
    names = [] if name is None else [name] if known else name.split(",")
    given = [table.index(part) for part in names]
    if len(given) > 1:
        return given[0], given[1]
    if given and table.kinds[given[0]] == Kind.CLOCK:
        before = [n for n in table.having(Kind.DATE) if n < given[0]]
        return (before[-1] if before else _date(table)), given[0]
    date = given[0] if given else _date(table)
    clocks = sorted(
        table.having(Kind.CLOCK), key=lambda n: (_ends(table, n) != _ends(table, date), n < date)
    )
    timed = any(re.search(r"[1-9]\d?:\d\d|:\d?[1-9]", cell) for cell in _cells(table, date))
    unix = table.kinds[date] == Kind.NUMBER and unix_unit(_cells(table, date))
    return date, clocks[0] if clocks and not timed and not unix else None


def _date(table: TableFile) -> int:
    numbers = table.having(Kind.NUMBER)
    found = (
        table.having(Kind.DATE)
        or [n for n in numbers if _TIME.fullmatch(plain(table.names[n]))]
        or [n for n in numbers[:2] if _look_like_times(_cells(table, n)) and not _is_id(table, n)]
    )
    starts = [n for n in found if not _ends(table, n)] or found
    if len(starts) == 1:
        return starts[0]
    if starts:
        raise InputError(f"{table.listed(starts)} all hold times; choose one with --time")
    every = table.listed(range(len(table.names)))
    raise NoTimes(f"no column holds dates; name one of {every} with --time")


def _ends(table: TableFile, column: int) -> bool:
    return bool(_END.fullmatch(plain(table.names[column])))


def counts_steps(table: TableFile, column: int) -> bool:
    """Whether a column of times holds plain numbers, such as seconds from the start."""
    return table.kinds[column] == Kind.NUMBER and not _look_like_times(_cells(table, column))


def _look_like_times(numbers: list[str]) -> bool:
    return bool(unix_unit(numbers)) or all(map(_COMPACT_DATE.fullmatch, numbers))


def _is_id(table: TableFile, column: int) -> bool:
    whole = table.kinds[column] == Kind.NUMBER and all(map(str.isdigit, _cells(table, column)))
    named = _METER.fullmatch(plain(table.names[column])) and "grid" not in plain(
        table.names[column]
    )
    return bool(named) and (whole or table.kinds[column] == Kind.TEXT)


def _counts_rows(table: TableFile, column: int, date: int) -> bool:
    """An index, as pandas or a database writes one."""
    if not re.fullmatch(r"column1|unnamed: 0|index|row|id|#|no\.?", plain(table.names[column])):
        return False
    cells = _cells(table, column)
    distinct = len(set(cells)) == len(cells) > 1 and len(table.names) > 2
    counted = distinct and all(map(str.isdigit, cells))
    return counted and (not _is_id(table, column) or len(set(_cells(table, date))) == len(cells))


def _meter(table: TableFile, free: list[int], date: int) -> int | None:
    texts = [n for n in free if table.kinds[n] == Kind.TEXT]
    found = [n for n in free if _is_id(table, n)]
    if not found and len(texts) == 1 and not _REMARK.fullmatch(plain(table.names[texts[0]])):
        # A remark changes from row to row though no time repeats; a meter's id does not.
        ids, dates = _cells(table, texts[0]), _cells(table, date)
        changes = sum(a != b for a, b in pairwise(ids))
        found = texts if changes < len(set(ids)) or len(set(dates)) < len(dates) else []
    varied = [n for n in found if len(set(_cells(table, n))) > 1]
    if len(varied) > 1:
        raise InputError(f"{table.listed(varied)} may each name the meter; choose with --meter")
    return min(varied or found, key=lambda n: "meter" not in plain(table.names[n]), default=None)


def _values(table: TableFile, free: list[int]) -> list[int]:
    numbers = [n for n in free if table.kinds[n] == Kind.NUMBER and not _is_id(table, n)]
    empty = [n for n in free if table.kinds[n] == Kind.EMPTY and table.names[n] != f"column{n + 1}"]
    # Columns that start empty are meters that start late, unless they are named as remarks.
    late = [n for n in empty if not _REMARK.fullmatch(plain(table.names[n]))]
    if len(numbers) != 1 or _named_as_meters(table, numbers + late):
        numbers = sorted(numbers + late)
    if not numbers:
        remedy = f"; name one of {table.listed(free)} with --value" * bool(free)
        raise InputError(f"no column holds numbers{remedy}")
    return numbers


def _named_as_meters(table: TableFile, columns: list[int]) -> bool:
    """Names that differ only in their digits, as ids do."""
    names = [table.names[n] for n in columns]
    stems = {re.sub(r"\d+", "0", name) for name in names}
    return len(stems) == 1 and not re.search(r"(?i)^column|tarif|phase|^[lt]\d$", names[0])
