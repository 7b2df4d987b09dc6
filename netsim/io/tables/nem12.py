"""Australia's NEM12 (AEMO's Meter Data File Format) as rows of meter, channel, time and value.

A 200 record names a channel, each 300 record holds a day of it, and 400 records give the quality of
parts of that day. Quality N is null data, whose zeros are no readings.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from netsim.errors import InputError

START = re.compile(
    rb'(?im)(?:^|\r)(?:"?100"?([,;\t]) ?"?NEM12|"?200"?([,;\t])[^\r\n]*[\r\n]+"?300"?\2"?\d{8}"?\2)'
)
"""Some retailers leave out the 100 record."""

_DAY = 1440


def rows(records: Any) -> Iterator[list[str]]:
    """From a `csv.reader`. Each time is the start of its interval, on the market's clock."""
    yield ["meter", "channel", "time", "value"]
    channel: list[str] = []
    clocks: list[str] = []
    day: list[list[str]] = []
    for record in records:
        kind, *fields = [cell.strip() for cell in record] or [""]
        try:
            if kind == "400":
                _mark_nulls(day, fields)
            elif kind in ("200", "300"):
                yield from day
                day = _day(channel, clocks, fields) if kind == "300" else []
                if kind == "200":
                    channel, clocks = _channel(fields)
            elif kind not in ("100", "500", "900") and channel and any([kind, *fields]):
                raise ValueError("NEM12 has no such record")
        except ValueError as error:
            raise InputError(
                f"line {records.line_num:,}, a {kind[:20]!r} record: {error}"
            ) from None
    yield from day


def _channel(fields: list[str]) -> tuple[list[str], list[str]]:
    if len(fields) < 8 or not fields[7].isdigit() or _DAY % (int(fields[7]) or _DAY + 1):
        raise ValueError("its ninth field must be the minutes of an interval, such as 30")
    nmi, suffix, unit = fields[0], fields[3], fields[6].lower()
    minutes = range(0, _DAY, int(fields[7]))
    return [nmi, f"{suffix} {unit}"], [f"{m // 60:02}:{m % 60:02}:00" for m in minutes]


def _day(channel: list[str], clocks: list[str], fields: list[str]) -> list[list[str]]:
    if not channel:
        raise ValueError("no 200 record comes before it")
    date, *rest = fields
    if not re.fullmatch(r"\d{8}", date):
        raise ValueError(f"{date!r} is not a date such as 20240701")
    date = str(datetime.strptime(date, "%Y%m%d").date())
    values, quality = rest[: len(clocks)], "".join(rest[len(clocks) :][:1])
    bad = next((v for v in values if not re.fullmatch(r"[-+]?\d*[.,]?\d*([eE]-?\d+)?", v)), None)
    if bad or len(values) < len(clocks) or not re.fullmatch(r"([A-Za-z]\d*)?", quality):
        found = f", but holds {bad!r} among them" if bad else ""
        raise ValueError(f"it must have {len(clocks)} numbers and then their quality{found}")
    null = quality.upper() == "N"
    pairs = zip(clocks, values, strict=True)
    return [
        [*channel, f"{date} {clock}", "" if null else v.replace(",", ".")] for clock, v in pairs
    ]


def _mark_nulls(day: list[list[str]], fields: list[str]) -> None:
    first, last, quality = [*fields, "", "", ""][:3]
    if not (first.isdigit() and last.isdigit() and 1 <= int(first) <= int(last) <= len(day)):
        raise ValueError("it must name intervals of the 300 record before it")
    if quality.upper() == "N":
        for row in day[int(first) - 1 : int(last)]:
            row[-1] = ""
