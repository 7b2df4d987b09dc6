"""What a date leaves open: the order of its parts, and the clock of a day's numbered hours."""

import re
from contextlib import suppress
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Ints
from netsim.errors import InputError
from netsim.io.tables.table import TableFile
from netsim.io.tables.times import HOUR_MS, ORDERS, SHORT_DATE, as_datetime, clock_time

_ROWS_THAT_SHOW_ORDER = 20_000
"""Most files prove their order this soon. A later row against it has no readable time."""
_USUAL_ZONES = ("Europe/Paris", "America/New_York", "Australia/Sydney")


def order_of(table: TableFile, column: int, given: str | None, whole: bool = False) -> str:
    """Which of ORDERS the dates are in, or "" if they can be read in only one way."""
    if given not in (None, *ORDERS):
        raise InputError(f"the order of dates is one of {', '.join(ORDERS)}, not {given!r}")
    example = next((r[column] for r in table.sample[::-1] if re.match(SHORT_DATE, r[column])), "")
    if not example or given:
        return given if example and given else ""
    found: list[str] = []
    for limit in [f"LIMIT {_ROWS_THAT_SHOW_ORDER}", ""][whole:]:
        starts = f"SELECT DISTINCT left(c{column}, 14) AS cell FROM (FROM rows {limit})"
        query = f"SELECT DISTINCT regexp_extract(trim(cell), '{SHORT_DATE}') FROM ({starts})"
        if len(found := _orders([text for (text,) in table.fetch(query) if text])) == 1:
            return found[0]
    letters = re.search(r"(?i)\b(dd|mm|yy)[-/.](mm|dd)", table.names[column])
    if letters and (named := ORDERS["dmy".index(letters[1][0].lower())]) in found:
        return named
    if "day-first" in found and re.match(r"\d+\.", example):
        return "day-first"  # no country puts the month first with dots
    ways = " or ".join(f"{{}} {order}" for order in found)
    remedy = table.remedy("write them as 2024-07-01", dates=f"say which with {ways}")
    raise InputError(f"dates such as {example!r} may be {' or '.join(found)}; {remedy}")


def _orders(texts: list[str]) -> list[str]:
    """Those that fit. Dates that put the year on the wrong side are strewn over many years."""
    days: dict[str, dict[str, date]] = {order: {} for order in ORDERS}
    for text in texts:
        first, second, third = parts = re.findall(r"\d+", text)
        ways = [(third, second, first), (third, first, second), *[parts] * (len(third) == 2)]
        for order, (year, month, day) in zip(ORDERS, ways, strict=False):
            with suppress(ValueError):
                days[order][text] = date(int(year) + 2000 * (len(year) < 4), int(month), int(day))
    best = max(days.values(), key=len)
    if odd := {text for order in ORDERS[:2] for text in days[order]} - best.keys():
        usual = min(best.keys() - days[ORDERS[min(odd) in days[ORDERS[1]]]].keys(), default="")
        raise InputError(
            f"the dates {usual!r} and {min(odd)!r} are in two orders; write all in one"
        )
    spans = {
        o: max(d.values()) - min(d.values()) for o, d in days.items() if len(d) == len(best) > 0
    }
    others = [span for order, span in spans.items() if order != "year-first"]
    if others and spans.get("year-first", timedelta.max) > min(others):
        spans.pop("year-first", None)
    return list(spans) or ["day-first"]


def with_hours(days: Ints, hours: Ints, filled: NDArray[np.bool_], zone: ZoneInfo | None) -> Ints:
    """The clock's time at the start of each numbered hour, or 0. The first is 1, unless any is 0.

    A day of 23 or 25 hours follows the zone's change of clocks, or else a usual one of that date.
    """
    timed = (days > 0) & (hours >= 0)
    hours = hours.astype(np.int64) - (not (timed & (hours == 0)).any())
    found = np.where(timed & (hours < 24), days + hours * HOUR_MS, np.minimum(days, 0))
    dates, which = np.unique(days, return_inverse=True)
    lengths = np.zeros(len(dates), np.int64)
    np.maximum.at(lengths, which[timed & filled], hours[timed & filled] + 1)
    for n in np.flatnonzero((lengths == 23) | (lengths == 25)).tolist():
        for each in [zone] if zone else map(ZoneInfo, _USUAL_ZONES):
            start = as_datetime(dates[n]).replace(tzinfo=each).timestamp()
            clock = np.array([clock_time(start + 3600 * h, each.key) for h in range(26)])
            if clock[lengths[n]] == dates[n] + 24 * HOUR_MS:
                rows = (which == n) & timed & (hours < 26)
                found[rows] = clock[hours[rows]]
    return found
