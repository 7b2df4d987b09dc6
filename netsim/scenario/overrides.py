"""Changing a scenario's table by dotted keys, as `--set` and sweeps do."""

import tomllib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from netsim.errors import InputError, suggestion
from netsim.scenario.centres import default_centres


def parse_setting(setting: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is TOML, or else plain text.

    >>> parse_setting("sensors.0.flip=[0, 0.1]"), parse_setting("centres.efc.thresholds=wald")
    (('sensors.0.flip', [0, 0.1]), ('centres.efc.thresholds', 'wald'))
    """
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not (key and equals):
        raise InputError(f"--set {setting}: expected KEY=VALUE, such as network.loss=0.1")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return key, text


def overridden(table: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `table` with each dotted key set. A group goes by its number or by its name."""
    table = deepcopy(table)
    _check_centres(table, overrides)
    for key, value in overrides.items():
        parts = key.split(".")
        if parts[0] == "centres":
            table.setdefault("centres", default_centres(table))
        node: Any = table
        for part, following in zip(parts, [*parts[1:], None], strict=True):
            place = _place(node, part, key)
            if following is None:
                node[place] = deepcopy(value)
            else:
                absent = [0.0, 0.0] if part == "flip" else {}
                node = node.setdefault(place, absent) if isinstance(node, dict) else node[place]
    return table


def _check_centres(table: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """A mistyped name would add a centre, so a new one must be given whole or with its kind."""
    known = overrides.get("centres", table.get("centres", default_centres(table)))
    for key in overrides if isinstance(known, dict) else ():
        if not key.startswith("centres.") or (name := key.split(".")[1]) in {
            *known,
            *default_centres(table),
        }:
            continue
        if not overrides.keys() & {f"centres.{name}", f"centres.{name}.kind"}:
            raise InputError(
                f"cannot set {key}: there is no centre {name!r}; {suggestion(name, known)} "
                f"(to add it, also set centres.{name}.kind)"
            )


def _place(node: Any, part: str, key: str) -> str | int:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise InputError(f"cannot set {key}: {node!r} is a value, with no {part!r} inside it")
    places = {str(index): index for index in range(len(node))}
    for index, item in enumerate(node):
        if isinstance(item, dict) and "name" in item:
            places.setdefault(str(item["name"]), index)
    if part not in places:
        raise InputError(f"cannot set {key}: the list has no {part!r}; {suggestion(part, places)}")
    return places[part]
