"""Scenarios as TOML: reading and writing them, changing them by dotted keys, explaining faults."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from netsim.errors import InputError, suggestion
from netsim.scenario.centres import default_centres
from netsim.scenario.schema import Scenario
from netsim.scenario.shipped import locate

_MOST_SHOWN = 10


def explain(error: ValidationError, table: dict[str, Any]) -> str:
    """One line for each fault: the dotted key, then what is wrong with it."""
    lines = [
        ": ".join(filter(None, [_key(details, table), _fault(details)]))
        for details in error.errors()[:_MOST_SHOWN]
    ]
    return lines[0] if len(lines) == 1 else "".join(f"\n  {line}" for line in lines)


def _key(details: ErrorDetails, node: Any) -> str:
    parts = []
    for part in details["loc"]:
        # Pydantic puts a table's kind into the path, though no key has that name.
        if str(part).startswith("[") or _is_kind(part, node):
            continue
        parts.append(str(part))
        node = dict(enumerate(node)) if isinstance(node, list) else node
        node = node.get(part) if isinstance(node, dict) else None
    return ".".join(parts)


def _is_kind(part: int | str, node: Any) -> bool:
    if isinstance(node, dict):
        return part not in node and part in (node.get("kind"), "threshold", "file")
    return bool(part == node)


def _fault(details: ErrorDetails) -> str:
    context, given = details.get("ctx", {}), details["input"]
    match details["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return "this value is required"
        case "union_tag_not_found":
            return 'the table needs a kind, as in { kind = "gaussian" }'
        case "union_tag_invalid":
            kinds = context["expected_tags"].replace("'", "").split(", ")
            return f"unknown kind {context['tag']!r}; {suggestion(context['tag'], kinds)}"
        case "tuple_type" if isinstance(given, dict):
            return f"expected a list; write [[{details['loc'][-1]}]], with double brackets"
        case "tuple_type":
            return f"expected a list in brackets, not {given!r:.60}"
        case "model_type" | "model_attributes_type" | "dict_type":
            return f"expected a table, as in {{ key = value }}, not {given!r:.60}"
        case "too_long" | "too_short":
            return details["msg"].replace("Tuple", "the list").replace(" after validation", "")
    return f"{details['msg'].removeprefix('Input ')}, not {given!r:.60}"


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


MAX_FILE_BYTES = 10_000_000


ScenarioLike = Scenario | str | Path
"""A scenario, the path of its file, or the name of a shipped one."""


def load(scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A checked scenario, with `overrides` such as {"network.loss": 0.1} applied."""
    table, folder = read_table(scenario)
    with naming(scenario):
        return validated(overridden(table, overrides or {}), folder)


def read_table(scenario: ScenarioLike) -> tuple[dict[str, Any], Path]:
    """The scenario as unchecked data, and the folder that its paths are relative to."""
    if isinstance(scenario, Scenario):
        return as_table(scenario), Path()
    path = locate(scenario)
    return _read(path), path.parent


def validated(table: dict[str, Any], folder: Path) -> Scenario:
    """The scenario of a table whose paths are relative to `folder`."""
    try:
        return Scenario.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        raise InputError(explain(error, table)) from None


@contextmanager
def naming(scenario: ScenarioLike) -> Iterator[None]:
    """Put the scenario's name in front of any InputError."""
    try:
        yield
    except InputError as error:
        label = "scenario" if isinstance(scenario, Scenario) else scenario
        raise InputError(f"{label}: {error}") from None


def as_table(scenario: Scenario) -> dict[str, Any]:
    """The scenario as plain data, with every default written out."""
    unused = {"sensors", "test"} if scenario.meters else set()
    return scenario.model_dump(mode="json", exclude_none=True, exclude=unused)


def as_toml(scenario: Scenario) -> str:
    """The scenario as a file, with every default written out."""
    return tomli_w.dumps(as_table(scenario))


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a scenario file may hold at most {MAX_FILE_BYTES:,} bytes")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, which TOML requires; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its lists or tables are nested too deeply") from None
