"""Which columns hold the time, the meter and the readings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from netsim.errors import InputError
from netsim.io.tables.cells import Kind, plain
from netsim.io.tables.table import TableFile
from netsim.io.tables.text import DATA
from netsim.io.tables.times import DAY_MS, HOUR_MS, MINUTE_MS, unix_unit

_TIME = re.compile(r".*\b(time(stamp)?|date(time)?|unix|epoch|ts|tstp|utc)\b.*")
_END = re.compile(r".*(\b(to|tot|bis|fin|until|stop|hasta)\b|\bend|end\b).*")
_HOUR = r"(hour|hr|he|h|hora|ora|heure|stunde|uur|godzina)( ?(ending|number|no|of day))?"
_METER = re.compile(
    r"(meter|home|house(hold)?|customer|site|device|sensor|entity|mpan|mprn|ean|nmi|cups|serial"
    r"|pod|prm|pdl|contador|compteur|z(ä|ae)hler)( ?(id|no|number|nummer|name|code))?|.*id"
)
_NO_ID = re.compile(r"grid|valid|(he|pa|liqu|flu|hum|hybr)id$")
"""Words that merely end in "id", such as the Dutch for a unit and for a quantity."""
_REMARK = re.compile(
    r".*(unit|eenheid|einheit|stat[eou]|estado|quality|flag|note|comment|remark|descr|type|tariff|register|day"
    r"|estimat|cost|price|event|met[h]?od|channel|direction).*"
)
_QUANTITY = re.compile(r".*(\b[km]?wh\b|[(\[]([km]?(w|va|var)h?|[av]|m3)[)\]]).*")
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_CLOCK_NAME = re.compile(
    r"(\d\d?)(?::(\d\d)(?::00)?|(?= ?[ap]m)) ?([ap]m)?( ?- ?\d\d?(:\d\d){0,2} ?([ap]m)?)?"
)
_DAY_TOTAL = re.compile(r".*\b(tota+le?|sum(me)?|gesamt)\b.*")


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
    sheet: str | None


@dataclass(frozen=True)
class Columns:
    """The role of each column that is read."""

    date: int
    clock: int | None
    meter: int | None
    values: list[int]
    form: Literal["long", "wide", "a day to a row"] = "long"
    times_of_day: Sequence[int] = ()
    """What each column of values adds to its row's time."""
    numbered: bool = False
    """Whether the hours of a day are counted: in the clock's column, or else by those of values."""
    until: int | None = None
    """Where each interval ends."""
    guessed: bool = False
    """Whether only the rows can show that the meter's column holds ids, and not remarks."""


def choose(table: TableFile, options: Options, many_homes: bool = False) -> Columns:
    """The columns' roles, from the options or else from their names and cells."""
    date, clock = _time(table, options.get("time"))
    value, named = options.get("value"), options.get("meter")
    wanted = [table.index(value)] if value else []
    free = [n for n in range(len(table.names)) if n not in (date, clock, *wanted)]
    free = [n for n in free if not _counts_rows(table, n, date)]
    if not wanted:
        _find_late_numbers(table, free)
    if named:
        meter = None if named == "none" and not table.called(named) else table.index(named)
    else:
        meter = None if options.get("wide") else _meter(table, free)
    values = wanted or _values(table, [n for n in free if n != meter])
    ends = [n for n in table.having(Kind.DATE) if _ends(table, n) and not _ends(table, date)]
    found = Columns(
        date,
        clock,
        meter,
        values,
        numbered=clock is not None and _numbers_hours(table, clock),
        until=ends[0] if ends and clock is None else None,
        guessed=meter is not None and not named and not _is_id(table, meter),
    )
    if len(values) == 1 and not options.get("wide"):
        return found
    if not options.get("wide") and (by_day := _a_day_to_a_row(table, found)):
        return by_day
    if found.guessed and len(set(_cells(table, date))) == len(table.sample):
        meter = None
    if meter is None and (options.get("wide") or many_homes or _named_as_meters(table, values)):
        if twice := [n for n in values if re.search(r"#2$", table.names[n])]:
            name = table.names[twice[0]].removesuffix("#2")
            if len(table.called(name)) > 1:
                raise InputError(f"several columns are named {name!r}; rename all but one")
        homes = [n for n in values if not _DAY_TOTAL.fullmatch(plain(table.names[n]))]
        values = homes if len(homes) == len(values) - 1 > 1 else values
        return replace(found, values=values, meter=None, guessed=False, form="wide")
    ways = {"value": "choose one with {}", "wide": "give {} if each is a meter"}
    if meter is not None:
        del ways["wide"]
    raise InputError(
        f"several columns hold numbers: {table.listed(values)}; {table.remedy(**ways)}"
    )


def _a_day_to_a_row(table: TableFile, found: Columns) -> Columns | None:
    """Columns named for times of day, or numbered as a day's hours, half hours or quarters."""
    values = [n for n in found.values if not _DAY_TOTAL.fullmatch(plain(table.names[n]))]
    if len(values) < 2:
        return None
    names = [plain(table.names[n]).removesuffix("#1").removesuffix("#2") for n in values]
    found = replace(found, values=values, form="a day to a row", until=None)
    if all(clocks := list(map(_CLOCK_NAME.fullmatch, names))):
        hours = [
            (int(m[1]) % 12 + 12 * (m[3] == "pm") if m[3] else int(m[1]), m) for m in clocks if m
        ]
        times = [hour * HOUR_MS + int(m[2] or 0) * MINUTE_MS for hour, m in hours]
        return replace(found, times_of_day=[*times[:-1], times[-1] or DAY_MS])
    counts = [re.fullmatch(rf"(?:{_HOUR}|hh|period|interval)? ?(?P<n>\d+)", n) for n in names]
    numbers, size = [int(m["n"]) for m in counts if m], len(names)
    counted = numbers in (list(range(size)), list(range(1, size + 1)))
    if not counted or found.clock is not None or _has_clock(table, found.date):
        return None
    if size in (48, 96):
        return replace(found, times_of_day=range(0, DAY_MS, DAY_MS // size))
    return replace(found, numbered=True) if size in (24, 25) else None


def _cells(table: TableFile, column: int) -> list[str]:
    return [row[column] for row in table.sample if row[column]]


def _has_clock(table: TableFile, date: int) -> bool:
    if table.kinds[date] == Kind.NUMBER:
        return not all(len(cell) in (5, 8) for cell in _cells(table, date))
    return any(re.search(r"[1-9]\d?:\d\d|:\d?[1-9]", cell) for cell in _cells(table, date))


def _time(table: TableFile, name: str | None) -> tuple[int, int | None]:
    names = [] if name is None else [name] if table.called(name) else name.split(",")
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
    clocks += [n for n in table.having(Kind.NUMBER) if re.fullmatch(_HOUR, plain(table.names[n]))]
    return date, clocks[0] if clocks and not _has_clock(table, date) else None


def _numbers_hours(table: TableFile, clock: int) -> bool:
    """Hours 1 to 24 may also be written as 01:00 to 24:00."""
    hours = [re.fullmatch(r"0?(\d\d?):00(:00)?", cell) for cell in _cells(table, clock)]
    found = {m[1] for m in hours if m}
    return table.kinds[clock] == Kind.NUMBER or (all(hours) and "24" in found and "0" not in found)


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
        remedy = table.remedy(time="choose one with {}")
        raise InputError(f"{table.listed(starts)} all hold times; {remedy}")
    every = table.listed(range(len(table.names)))
    raise NoTimes(f"no column holds dates; {table.remedy(time=f'name one of {every} with {{}}')}")


def _ends(table: TableFile, column: int) -> bool:
    return bool(_END.fullmatch(plain(table.names[column])))


def counts_steps(table: TableFile, column: int) -> bool:
    """Whether a column of times holds plain numbers, such as seconds from the start."""
    return table.kinds[column] == Kind.NUMBER and not _look_like_times(_cells(table, column))


def _look_like_times(numbers: list[str]) -> bool:
    return bool(unix_unit(numbers)) or all(map(_COMPACT_DATE.fullmatch, numbers))


def _is_id(table: TableFile, column: int) -> bool:
    name = plain(table.names[column])
    if not _METER.fullmatch(name) or _NO_ID.search(name):
        return False
    whole = table.kinds[column] == Kind.NUMBER and all(map(str.isdigit, _cells(table, column)))
    return whole or table.kinds[column] == Kind.TEXT


def _counts_rows(table: TableFile, column: int, date: int) -> bool:
    """An index, as pandas or a database writes one."""
    if not re.fullmatch(r"column1|unnamed: 0|index|row|id|#|no\.?", plain(table.names[column])):
        return False
    cells = _cells(table, column)
    distinct = len(set(cells)) == len(cells) > 1 and len(table.names) > 2
    counted = distinct and all(map(str.isdigit, cells))
    return counted and (not _is_id(table, column) or len(set(_cells(table, date))) == len(cells))


def _is_remark(table: TableFile, column: int) -> bool:
    return bool(_REMARK.fullmatch(plain(table.names[column])))


def _find_late_numbers(table: TableFile, free: list[int]) -> None:
    """A column that starts empty, or with one word over and over, may hold readings later."""
    late = [n for n in free if table.kinds[n] in (Kind.EMPTY, Kind.TEXT) and not _is_id(table, n)]
    late = [n for n in late if not _is_remark(table, n) and len(set(_cells(table, n))) < 2]
    late = [n for n in late if table.names[n] != f"column{n + 1}" or not table.has_header]
    if late:
        tests = [f"isfinite(TRY_CAST(replace(c{n}::VARCHAR, ',', '.') AS DOUBLE))" for n in late]
        query = f"SELECT {', '.join(f'bool_or({t})' for t in tests)} FROM rows WHERE role = {DATA}"
        for column, has_numbers in zip(late, table.fetch(query)[0], strict=True):
            table.kinds[column] = Kind.NUMBER if has_numbers else table.kinds[column]


def _meter(table: TableFile, free: list[int]) -> int | None:
    found = [n for n in free if _is_id(table, n)]
    texts = [n for n in free if table.kinds[n] == Kind.TEXT]
    if not found and len(texts) == 1 and not _is_remark(table, texts[0]):
        return None if _QUANTITY.fullmatch(plain(table.names[texts[0]])) else texts[0]
    varied = [n for n in found if len(set(_cells(table, n))) > 1]
    if len(varied) > 1:
        remedy = table.remedy(meter="choose with {}")
        raise InputError(f"{table.listed(varied)} may each name the meter; {remedy}")
    return min(varied or found, key=lambda n: "meter" not in plain(table.names[n]), default=None)


def _values(table: TableFile, free: list[int]) -> list[int]:
    numbers = [n for n in free if table.kinds[n] == Kind.NUMBER and not _is_id(table, n)]
    empty = [n for n in free if table.kinds[n] == Kind.EMPTY and table.names[n] != f"column{n + 1}"]
    # Empty columns are meters that are silent, unless they are named as remarks.
    silent = [n for n in empty if not _is_remark(table, n)]
    if len(numbers) != 1 or _named_as_meters(table, numbers + silent):
        numbers = sorted(numbers + silent)
    if not numbers:
        remedy = table.remedy(value=f"name one of {table.listed(free)} with {{}}")
        raise InputError("no column holds numbers" + f"; {remedy}" * bool(free))
    return numbers


def _named_as_meters(table: TableFile, columns: list[int]) -> bool:
    """Names that differ only in their digits, as ids do."""
    names = [table.names[n] for n in columns]
    stems = {re.sub(r"\d+", "0", name) for name in names}
    other = r"(?i)^column|tarif|phase|^[lt]\d$|\w#\d+$|\)#\d+$"
    return len(stems) == 1 and not re.search(other, names[0])
