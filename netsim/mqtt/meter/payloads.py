"""Finding a number in a device's message. Each function raises `Dropped` if there is none."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from pydantic_core import from_json

from netsim.errors import InputError
from netsim.mqtt.wire import MAX_PAYLOAD, Dropped, Payload

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,4})?", re.ASCII)

_INDEX = re.compile(r"0|[1-9]\d{0,8}", re.ASCII)
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity)\b', re.I | re.S)
_NAME_KEYS, _VALUE_KEYS = ("name", "n", "key", "id", "type"), ("value", "v", "val")
_SHOWN = 12


class Text(str):
    """A payload that is not JSON, such as `Online` or `+5.`."""


def check_pointer(pointer: str) -> None:
    """Refuse what is not a JSON Pointer."""
    if not re.fullmatch(r"(/([^/~]|~[01])*)*", pointer):
        raise InputError(
            f"{pointer!r} is not a JSON Pointer: write it as in /ENERGY/Power, "
            "with ~1 for a / in a key and ~0 for a ~"
        )


def check_size(payload: Payload) -> None:
    """Skip a message that is past the limit."""
    if len(payload) > MAX_PAYLOAD:
        raise Dropped("oversized")


def parse(payload: Payload) -> Any:
    """The payload as JSON, in which C's `nan` and `inf` are null, or else as `Text`.

    >>> parse(b'{"Factor": -nan, "Name": "nan", "Power": 76}')
    {'Factor': None, 'Name': 'nan', 'Power': 76}
    """
    text = payload.decode("utf-8-sig", "replace").rstrip("\0")
    with suppress(ValueError):
        return from_json(text)
    with suppress(ValueError):
        return from_json(_STRING_OR_NAN.sub(lambda found: found[1] or "null", text))
    return Text(text)


def value_at(value: Any, pointer: str) -> Any:
    """What a JSON Pointer points at."""
    if pointer and isinstance(value, Text):
        raise Dropped("not_json")
    for key in _keys(pointer):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list | tuple) and _INDEX.fullmatch(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            raise Dropped("no_value")
    return value


def metric(document: Any, name: str) -> Any:
    """The one value of that name: under such a key, or in a record that names itself so.

    >>> metric({"metrics": [{"name": "V", "value": 230}, {"name": "P", "value": 5}]}, "P")
    5
    """
    if isinstance(document, Text):
        raise Dropped("not_json")
    found = [value for _, own, value in _leaves(document) if own == name]
    if len(found) != 1:
        raise Dropped("ambiguous_metric" if found else "no_value")
    return found[0]


def number(value: Any) -> Decimal:
    """A number, or a string that holds only a number."""
    if isinstance(value, dict | list) or not NUMBER.fullmatch(text := str(value).strip()):
        raise Dropped("not_a_number")
    return Decimal(text)


def hint(document: Any) -> str | None:
    """Where a message has numbers, for whoever looked elsewhere.

    >>> hint({"Time": "noon", "ENERGY": {"a/b": ["1"]}, "all": [{"n": "P", "v": 5}]})
    "it has numbers at --pointer '/ENERGY/a~1b/0', --metric 'P'"
    """
    if isinstance(document, Text):
        return "the payload is neither a number nor JSON"
    places = (
        f"--pointer {pointer!r:.80}" if pointer else f"--metric {name!r:.80}"
        for pointer, name, value in _leaves(document)
        if (pointer or name) and NUMBER.fullmatch(str(value).strip())
    )
    shown = ", ".join(islice(places, _SHOWN))
    return f"it has numbers at {shown}" if shown else None


def _leaves(value: Any, pointer: str = "", name: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each value with its pointer and name. A named record's place may change, so it has none."""
    if isinstance(value, dict):
        held = next((key for key in _VALUE_KEYS if key in value), None)
        own = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
        for key, inner in value.items():
            place = f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
            if key != held or isinstance(inner, dict | list):
                yield from _leaves(inner, place, str(key))
            elif own is not None and not name:
                yield "", own, inner
            else:
                yield place, name or key, inner
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{pointer}/{index}")
    else:
        yield pointer, name, value


@cache
def _keys(pointer: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]
