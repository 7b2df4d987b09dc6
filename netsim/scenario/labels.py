"""Dotted keys and their values in words, from the `Label` on each field of the schema."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from netsim.scenario.base import Label
from netsim.scenario.schema import Scenario

_OF_THEIR_TABLE = ("kind", "path")
_SYNONYMS = {"macMaxFrameRetries": "retries", "duty_cycle": "listen_share"}


@cache
def key_label(key: str, groups: tuple[str, ...] = ()) -> Label:
    """The name and unit of a key. It names its group of sensors if `groups` has several.

    >>> key_label("centres.efc.position.0").heading
    "efc's x position (m)"
    >>> key_label("sensors.1.period", ("near", "far")).heading
    'Reporting period of group far (s)'
    """
    parts = [_SYNONYMS.get(part, part) for part in key.split(".")]
    label = next(_labels(Scenario, parts, Label("scenario")), Label(_words(" ".join(parts))))
    if parts[0] == "centres" and len(parts) > 1:
        name = f"{possessive(parts[1])} {label.name}" if parts[2:] else f"centre {parts[1]}"
        return Label(name, label.unit, proper=bool(parts[2:]))
    if parts[0] == "sensors" and len(parts) > 1:
        group = dict(zip(map(str, range(len(groups))), groups, strict=True)).get(parts[1], parts[1])
        if not parts[2:]:
            return Label(f"group {group}")
        return Label(label.name + f" of group {group}" * (len(groups) > 1), label.unit)
    return label


def _labels(kind: Any, parts: Sequence[str], label: Label) -> Iterator[Label]:
    """The label at the end of each way in which `parts` lead down from a type."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        own = next((each for each in inner if isinstance(each, Label)), None)
        label = Label(own.name.replace("{}", label.name), own.unit) if own else label
        yield from _labels(inner[0], parts, label)
    elif not parts:
        yield label
    elif origin in (Union, UnionType):
        for each in inner:
            yield from _labels(each, parts, label)
    elif origin is dict:
        yield from _labels(inner[1], parts[1:], label)
    elif origin is tuple and inner[-1] is ...:
        place = int(parts[0]) + 1 if parts[0].isdecimal() else parts[0]
        yield from _labels(inner[0], parts[1:], Label(f"{label.name} {place}", label.unit))
    elif origin is tuple and parts[0] in map(str, range(len(inner))):
        yield from _labels(inner[int(parts[0])], parts[1:], label)
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        if field := kind.model_fields.get(parts[0]):
            named = any(isinstance(each, Label) for each in field.metadata)
            plain = Label(_words(parts[0]) + " of {}" * (parts[0] in _OF_THEIR_TABLE))
            extras = field.metadata if named else [plain]
            yield from _labels(Annotated[field.annotation, *extras], parts[1:], label)
        elif kind.model_config.get("extra") == "allow":
            yield Label(f"parameter {parts[0]} of the {label.name}")


def possessive(name: str) -> str:
    """As in "lfc's" and "faults'"."""
    return name + ("'" if name.endswith("s") else "'s")


def _words(key: str) -> str:
    return key.replace("_", " ")


def value_texts(key: str, values: Sequence[Any]) -> list[str]:
    """A swept key's values in words. Tables show the entries in which they differ.

    >>> radios = [{"kind": "lora", "tx_dbm": dbm} for dbm in (7, 14)]
    >>> value_texts("network.radio", radios)
    ['transmit power 7 dBm', 'transmit power 14 dBm']
    """
    entries = [dict(_entries(key, value)) for value in values]
    same = {k for k, v in entries[0].items() if all(each.get(k) == v for each in entries)}
    shown = [{k: v for k, v in each.items() if k not in same} or each for each in entries]
    for digits in (6, 15):
        parts = ([_entry_text(key, k, v, digits) for k, v in each.items()] for each in shown)
        texts = [", ".join(each) or "defaults" for each in parts]
        if len(set(texts)) == len(texts):
            break
    short = [PurePath(text).name if PurePath(text).is_absolute() else text for text in texts]
    return short if len(set(short)) == len(set(texts)) else texts


def _entries(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield key, value
        return
    for name, item in value.items():
        yield from _entries(f"{key}.{name}", item)


def _entry_text(swept: str, key: str, value: Any, digits: int) -> str:
    label, text = key_label(key), _value_text(value, digits)
    if isinstance(value, int | float | list) and not isinstance(value, bool):
        text = label.amount(text)
    if swept.startswith("centres."):  # The axis names the centre.
        label = Label(label.name.removeprefix(f"{possessive(key.split('.')[1])} "), label.unit)
    return text if key in (swept, f"{swept}.kind") else named_value(label, text)


def named_value(label: Label, text: str) -> str:
    """A value after its name, unless its unit says as much."""
    if label.name == f"number of {label.unit}" and text[:1].isdigit():
        return text
    return f"{label.name} {text}"


def _value_text(value: Any, digits: int) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_value_text(item, digits) for item in value)}]" if value else "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e")
    return "default" if value is None else str(value)
