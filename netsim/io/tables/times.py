"""Times as files spell them, turned into milliseconds on the home's own clock."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Ints
from netsim.errors import InputError, suggestion
from netsim.io.duck import literal
from netsim.io.tables.cells import Kind, kind_of
from netsim.io.tables.table import TableFile

SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1000, 60_000, 3_600_000, 86_400_000
LATEST = 4_102_444_800 * SECOND_MS
"""Times run from 1970 to 2100."""

ORDERS = ("day-first", "month-first", "year-first")
SHORT_DATE = r"^\d\d?([-/.] ?)\d\d?[-/.] ?(\d{4}|\d\d)\b"
"""A date that may be in any of ORDERS."""
EPOCH = datetime(1970, 1, 1)

_UNITS = {
    "w": 7 * DAY_MS,
    "d": DAY_MS,
    "h": HOUR_MS,
    "min": MINUTE_MS,
    "m": MINUTE_MS,
    "s": SECOND_MS,
}
_OFFSET = r"(?i)(:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(?:z|utc|gmt|(?:utc|gmt)?([-+])(\d\d):?(\d\d)?)$"
_CLOCK = r"(?i)(?:^|[ T,]+)(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?).*$"
_OTHER_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"),
]
_MOST_OFFSETS = 5
_TWELVE_HOURS = ("%I:%M %p", "%I:%M:%S %p")
_CLOCKS = ("%H:%M", "%H:%M:%S", *_TWELVE_HOURS)
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class Spelling:
    """SQL for a row's time as it is written, and for how far that is ahead of UTC, if it says."""

    written: str
    offset: str | None = None


def spelling(table: TableFile, date: int, clock: int | None, order: str) -> Spelling:
    """How to read the times. One that differs from the first rows in having an offset is NULL."""
    cells = [row[date] for row in table.sample if row[date]]
    names = " ".join(table.names[n] for n in (date, clock) if n is not None).replace("_", " ")
    utc = "0" if re.search(r"\b(utc|gmt)\b(?! ?[-+] ?0?[1-9])", names, re.I) else None
    if table.types[date].startswith("timestamp") and clock is None:
        return Spelling(f"epoch_ms(c{date})", "0" if "zone" in table.types[date] else utc)
    text, offset = f"c{date}::VARCHAR", utc
    added = "" if clock is None else f" + {_time_of_day(table, clock)}"
    if table.kinds[date] == Kind.NUMBER:
        found = _numeric(table, date)
        return Spelling(found.written + added, found.offset or utc)
    cells = [cell for cell in cells if kind_of(cell) == Kind.DATE]
    endings = {m.groups()[1:] for cell in cells if (m := re.search(_OFFSET, cell))}
    example = re.sub(_OFFSET, r"\1", cells[-1]) if cells else ""
    form = _date_form(cells, order)
    if len(endings) > _MOST_OFFSETS:  # 00:00-00:30 is an interval
        return Spelling(_in_any_spelling(text, form) + added, utc)
    if endings:
        text, offset = _without_offset(f"({text})", table.text(date))
    general = (
        f"if(regexp_matches({text}, {literal(_OFFSET)}), NULL, {_in_any_spelling(text, form)})"
    )
    return Spelling(f"coalesce({_as_the_example(text, form, example)}, {general}){added}", offset)


def unix_unit(cells: list[str]) -> float | None:
    """Milliseconds to the unit, if most cells are Unix times from 1989 to 2096."""
    whole = sorted(
        int(m[1]) for cell in cells if (m := re.fullmatch(r"(\d{1,19})([.,]\d*)?", cell))
    )
    middle = whole[len(whole) // 2] if 2 * len(whole) > len(cells) else 0
    return next((1e3 / k for k in (1, 1e3, 1e6, 1e9) if 6e8 < middle / k < 4e9), None)


def _numeric(table: TableFile, column: int) -> Spelling:
    cells = [row[column] for row in table.sample if row[column]]
    middle, number = cells[len(cells) // 2], table.number(column)
    if unit := unix_unit(cells):
        return Spelling(f"TRY_CAST({number} * {unit} AS BIGINT)", "0")
    if middle.isdigit() and middle.startswith(("19", "20")) and len(middle) in _COMPACT:
        return Spelling(f"epoch_ms(try_strptime({table.text(column)}, '{_COMPACT[len(middle)]}'))")
    if re.fullmatch(r"[3-6]\d{4}([.,]\d*)?", middle):  # a spreadsheet's days since 1900
        return Spelling(f"TRY_CAST(round(({number} - 25569) * 86400) * 1000 AS BIGINT)")
    raise InputError(f"column {table.names[column]!r} holds {middle!r}, which is not a time")


def _without_offset(cell: str, text: str) -> tuple[str, str]:
    """The two endings of RFC 3339 are cut off by position, which is far quicker than a search."""
    pattern = literal(_OFFSET)
    sign, hours, minutes = (f"regexp_extract({text}, {pattern}, {n})" for n in (2, 3, 4))
    usual = f"{cell}[-6] IN ('+', '-') AND {cell}[-3] = ':' AND {cell}[-9] = ':'"

    def ahead(sign: str, hours: str, minutes: str) -> str:
        size = f"TRY_CAST({hours} AS INT) * 60 + coalesce(TRY_CAST({minutes} AS INT), 0)"
        return f"coalesce(if({sign} = '-', -1, 1) * ({size}) * {MINUTE_MS}, 0)"

    bare = f"""CASE WHEN ends_with({cell}, 'Z') THEN left({cell}, -1)
        WHEN {usual} THEN left({cell}, -6)
        WHEN regexp_matches({text}, {pattern}) THEN regexp_replace({text}, {pattern}, '\\1')
        WHEN NOT contains({cell}, ':') THEN {cell} END"""
    offset = f"""CASE WHEN ends_with({cell}, 'Z') THEN 0
        WHEN {usual} THEN {ahead(f"{cell}[-6]", f"{cell}[-5:-4]", f"{cell}[-2:]")}
        ELSE {ahead(sign, hours, minutes)} END"""
    return bare, offset


def _date_form(cells: list[str], order: str) -> str | None:
    match = next(filter(None, (re.match(SHORT_DATE, cell) for cell in cells)), None)
    if not (match and order):
        return None
    year = "%Y" if len(match[2]) == 4 else "%y"
    parts = [("%d", "%m", year), ("%m", "%d", year), ("%y", "%m", "%d")]
    return match[1].join(parts[ORDERS.index(order)])


def _as_the_example(text: str, form: str | None, example: str) -> str:
    """This is tried first, because any other spelling costs three regular expressions."""
    days = [form] if form else [day for day in _OTHER_DATES if "%H" not in day]
    fitting = _fitting([*days, *(f"{day} {clock}" for day in days for clock in _CLOCKS)], example)
    if form or (fitting and not re.fullmatch(r"[-\d: ]+", example)):
        return f"epoch_ms(try_strptime({text}, '{fitting or form}'))"
    # DuckDB's cast would ignore an offset, and take PM for the name of a zone and ignore that.
    plain = f"strlen({text}) < {len(example) + 3} AND NOT suffix({text}, 'Z')"
    plain += f" AND NOT suffix({text}, 'M') AND NOT suffix({text}, 'm')"
    return f"if({plain}, epoch_ms(TRY_CAST({text} AS TIMESTAMP)), NULL)"


def _in_any_spelling(text: str, form: str | None) -> str:
    forms = [form, *_OTHER_DATES] if form else _OTHER_DATES
    day = f"try_strptime(trim(regexp_replace({text}, {literal(_CLOCK)}, '')), {forms})"
    return f"(epoch_ms({day}) + if(contains({text}, ':'), {_clock(text)}, 0))"


def _fitting(forms: Sequence[str], example: str) -> str | None:
    for form in forms:
        with suppress(ValueError):
            datetime.strptime(example, form)
            return form
    return None


def _time_of_day(table: TableFile, column: int) -> str:
    text = f"c{column}::VARCHAR"
    if form := _fitting(_TWELVE_HOURS, table.sample[-1][column]):
        return f"coalesce(epoch_ms(try_strptime({text}, '{form}')::TIME), {_clock(text)})"
    return _clock(text)


def _unless_twelve_hours(text: str, kind: str) -> str:
    """DuckDB's cast would take PM for the name of a zone, and ignore it."""
    return f"if(contains({text}, 'M') OR contains({text}, 'm'), NULL, TRY_CAST({text} AS {kind}))"


def _clock(text: str) -> str:
    found = f"upper(replace(regexp_extract({text}, {literal(_CLOCK)}, 1), ' ', ''))"
    return f"""coalesce(
        CASE WHEN strlen({text}) <= 8 THEN epoch_ms({_unless_twelve_hours(text, "TIME")}) END,
        CASE WHEN ends_with({found}, 'M')
            THEN epoch_ms(try_strptime({found}, ['%I:%M:%S%p', '%I:%M%p'])::TIME)
            ELSE epoch_ms(TRY_CAST({found} AS TIME)) END)"""


def zone_named(name: str) -> ZoneInfo:
    """The time zone of an IANA name."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggestion(name, sorted(available_timezones()))
        raise InputError(f"no time zone {name!r}; {hint}") from None


def on_clock(instants: Ints, zone: ZoneInfo) -> Ints:
    """What a clock in the zone shows at each instant."""
    half_hours = instants // (HOUR_MS // 2)
    first = int(half_hours.min())
    moments = (datetime.fromtimestamp(n * 1800, zone) for n in range(first, half_hours.max() + 1))
    offsets = np.array([_ahead(moment) for moment in moments])
    return np.asarray(instants + offsets[half_hours - first])


def clock_time(time: float | datetime, zone: str | None) -> int:
    """One time on the home's clock. A number is Unix seconds; a naive datetime is as it stands."""
    if not isinstance(time, datetime):
        if not 0 <= time * SECOND_MS < LATEST:
            raise InputError(f"{time!r} is not a Unix time in seconds")
        if not zone and time == int(time):
            return int(time) * SECOND_MS
        time = datetime.fromtimestamp(time, ZoneInfo(zone or "UTC"))
    elif time.tzinfo and zone:
        time = time.astimezone(ZoneInfo(zone))
    return (time.replace(tzinfo=None) - EPOCH) // timedelta(milliseconds=1)


def iso_time(text: str) -> int:
    """An ISO date or time as milliseconds on a home's clock."""
    try:
        return clock_time(datetime.fromisoformat(text), None)
    except ValueError:
        raise InputError(f"{text!r} is not a date such as 2024-07-01") from None


def may_repeat(times: Ints, zone: ZoneInfo | None) -> NDArray[np.bool_]:
    """Whether a clock shows each time twice: in the zone, or else in Europe, America or Oceania."""
    hours, which = np.unique(times // HOUR_MS, return_inverse=True)
    return np.array([_repeats(as_datetime(h * HOUR_MS), zone) for h in hours.tolist()], bool)[which]


def _repeats(hour: datetime, zone: ZoneInfo | None) -> bool:
    if zone:
        return _ahead(hour.replace(tzinfo=zone)) > _ahead(hour.replace(tzinfo=zone, fold=1))
    week = (hour.month == 10 and hour.day >= 25) or (hour.month in (4, 11) and hour.day <= 7)
    return week and hour.weekday() == 6 and 1 <= hour.hour <= 3


def _ahead(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // timedelta(milliseconds=1)


def as_datetime(time: int) -> datetime:
    """Milliseconds on a home's clock as a naive datetime."""
    return EPOCH + timedelta(milliseconds=int(time))


def duration(text: str) -> int:
    """Milliseconds.

    >>> duration("7d") == duration("1 W") == duration("168h")
    True
    """
    if not (match := re.fullmatch(r"(\d{1,6}) ?(w|d|h|min|m|s)", text.strip().lower())):
        raise InputError(f"{text!r} is not a duration such as 7d, 12h or 30min")
    if not int(match[1]):
        raise InputError(f"a duration must be more than {text!r}")
    return int(match[1]) * _UNITS[match[2]]


def spoken(length: int) -> str:
    """
    >>> spoken(30 * MINUTE_MS), spoken(7 * DAY_MS), spoken(1500)
    ('30min', '7d', '1.5s')
    """
    unit = next((u for u in ("d", "h", "min") if length % _UNITS[u] == 0), "s")
    return f"{length / _UNITS[unit]:g}{unit}"
