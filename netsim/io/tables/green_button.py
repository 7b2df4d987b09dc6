"""Green Button XML (NAESB's ESPI) as rows of meter, channel, time and value.

An Atom feed's links lead from a UsagePoint to its MeterReadings, and from each of those to its
IntervalBlocks and to the ReadingType that gives their unit and their power of ten.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from netsim.errors import InputError

MOST_BYTES = 1e9

_UNITS = {"38": "W", "42": "m3", "61": "VA", "63": "VAr", "71": "VAh", "72": "Wh", "73": "VArh"}
_UNITS |= {"29": "V", "119": "ft3", "128": "USgal", "134": "L", "169": "therm"}
_FLOWS = {"1": "delivered", "4": "net", "19": "received", "20": "total"}
_KINDS = ("UsagePoint", "MeterReading", "ReadingType", "IntervalBlock")


@dataclass
class _Entry:
    kind: str = ""
    own: list[str] = field(default_factory=list)
    """Its address, and its collection's."""
    related: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    readings: list[tuple[str, str, str]] = field(default_factory=list)
    """Start, duration and value."""


def rows(file: IO[bytes]) -> Iterator[list[str]]:
    """Each time is the start of its interval, in Unix seconds."""
    entries = _entries(file)
    if not any(block.readings for block in entries["IntervalBlock"]):
        raise InputError("it is Green Button XML with no interval readings; download the usage")
    pointing = {
        kind: {link: entry for entry in entries[kind] for link in entry.related + entry.own[:1]}
        for kind in _KINDS[:2]
    }
    types = {link: entry for entry in entries["ReadingType"] for link in entry.own[:1]}

    def only(kind: str, found: list[_Entry]) -> _Entry:
        if not found and len(entries[kind]) > 1:
            raise InputError(f"its links do not say which {kind} some readings belong to")
        return (found or entries[kind] or [_Entry()])[0]

    def parent(kind: str, child: _Entry) -> _Entry:
        links = [link.rsplit("/", n)[0] for n in range(3) for link in child.own]
        return only(kind, [pointing[kind][link] for link in links if link in pointing[kind]])

    yield ["meter", "channel", "time", "value"]
    owners: dict[tuple[str, str], list[int]] = defaultdict(list)
    ids = [_id(point) for point in entries["UsagePoint"]]
    for block in entries["IntervalBlock"]:
        series = parent("MeterReading", block)
        point = parent("UsagePoint", series if series.own else block)
        meter = _id(point) if len(set(ids)) == len(ids) else "".join(point.own[:1])
        facts = only("ReadingType", [types[to] for to in series.related if to in types]).facts
        channel = _channel(facts)
        if id(series) not in (same := owners[meter, channel]) and series.kind:
            same.append(id(series))
        if series.kind and (place := same.index(id(series))):
            channel += f" #{place + 1}"
        for start, value in _readings(block, facts):
            yield [meter or "meter", channel, start, value]


def _id(point: _Entry) -> str:
    return "".join(point.own[:1]).rpartition("/")[2]


def _channel(facts: dict[str, str]) -> str:
    unit, flow = facts.get("uom", ""), facts.get("flowDirection", "")
    words = [_UNITS.get(unit, unit and f"uom {unit}"), _FLOWS.get(flow, flow and f"flow {flow}")]
    return " ".join(filter(None, words)) or "unnamed"


def _readings(block: _Entry, facts: dict[str, str]) -> Iterator[tuple[str, str]]:
    """A reading with no time of its own follows the one before."""
    power, following = facts.get("powerOfTenMultiplier") or "0", ""
    for start, duration, value in block.readings:
        try:
            begins, length = int(start or following), duration or facts.get("intervalLength")
            following = str(begins + int(length)) if length else ""
            yield str(begins), value and str(float(Decimal(value).scaleb(int(power))))
        except (ValueError, ArithmeticError):
            raise InputError(
                f"a reading has the start {start!r}, the value {value!r} and the power of ten "
                f"{power!r}, but each must be a number"
            ) from None


def _entries(file: IO[bytes]) -> dict[str, list[_Entry]]:
    from defusedxml import DefusedXmlException, ElementTree  # noqa: PLC0415

    entries: dict[str, list[_Entry]] = defaultdict(list)
    entry = _Entry()
    try:
        for _, element in ElementTree.iterparse(file):
            name = element.tag.rpartition("}")[2]
            if name == "IntervalBlock":
                entry.readings += _block(element)
            elif name == "ReadingType":
                entry.facts = {c.tag.rpartition("}")[2]: (c.text or "").strip() for c in element}
            elif name == "entry":
                entry.own, entry.related = _links(element, "self", "up"), _links(element, "related")
                entries[entry.kind].append(entry)
                entry = _Entry()
            if name in (*_KINDS, "entry"):
                entry.kind = name if name in _KINDS else ""
                element.clear()
                if file.tell() > MOST_BYTES:
                    raise InputError(f"it is XML of over {MOST_BYTES / 1e9:g} GB; download less")
    except DefusedXmlException:
        raise InputError("it declares XML entities, which Green Button files do not") from None
    except (ParseError, LookupError) as error:
        raise InputError(f"not readable XML: {error}") from None
    entries[entry.kind].append(entry)
    return entries


def _links(entry: Element, *relations: str) -> list[str]:
    links = entry.findall("{*}link")
    return [a.get("href", "").rstrip("/") for to in relations for a in links if a.get("rel") == to]


def _block(block: Element) -> list[tuple[str, str, str]]:
    def text(element: Element, path: str) -> str:
        return element.findtext("{*}" + path.replace("/", "/{*}"), "").strip()

    found = [
        (text(each, "timePeriod/start"), text(each, "timePeriod/duration"), text(each, "value"))
        for each in block.findall("{*}IntervalReading")
    ]
    if found and not found[0][0]:
        found[0] = (text(block, "interval/start"), *found[0][1:])
    return found
