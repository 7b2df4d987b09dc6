"""Writes reference.md and api.md from the schema, the commands and the code: `make reference`."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

import netsim
from netsim.cli import app
from netsim.engines.simpy.medium import Radio
from netsim.engines.simpy.parts import CentreNode, Link
from netsim.engines.simpy.sensor import Sensor
from netsim.scenario.base import Table
from netsim.scenario.schema import Scenario
from netsim.scenario.sensors import Hardware

_FOR_DRIVERS = {
    "World": ["kinds", "readings", "placed", "medium", "unknown(", "settle(", "start("],
    "Sensor": ["run("],
    "Link": ["as_observed("],
    "CentreNode": ["run(", "announce(", "close("],
}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_BOUNDS |= {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def reference() -> str:
    lines = ["# Reference", "", "Generated from the code by `make reference`. Times are seconds."]
    lines += ["", "## Scenario keys"]
    schema = Scenario.model_json_schema()
    for name in _in_order_of_use(schema, schema["$defs"], ["Scenario"]):
        lines += _table(name, schema["$defs"].get(name, schema))
    lines += ["", "## Commands", "", "Each exits 0 on success and 2 on bad input."]
    lines += _commands("netsim", typer.main.get_command(app))
    return "\n".join(lines) + "\n"


def _in_order_of_use(node: Any, tables: dict[str, Any], found: list[str]) -> list[str]:
    if isinstance(node, dict) and "$ref" in node:
        if (name := node["$ref"].rpartition("/")[2]) not in found:
            found.append(name)
            _in_order_of_use(tables[name], tables, found)
    elif isinstance(node, dict):
        _in_order_of_use([value for key, value in node.items() if key != "$defs"], tables, found)
    elif isinstance(node, list):
        for item in node:
            _in_order_of_use(item, tables, found)
    return found


def _table(name: str, table: dict[str, Any]) -> Iterator[str]:
    yield from ("", f"### {name}", "", table.get("description", ""), "")
    yield from ("| Key | Value | Default | Meaning |", "|---|---|---|---|")
    for key, field in sorted(table["properties"].items(), key=lambda item: _rank(name, item[0])):
        default = "required" if key in table.get("required", ()) else ""
        if field.get("default") is not None:
            default = f"`{json.dumps(field['default'])}`"
        yield _row(f"`{key}`", _value(field), default, field.get("description", ""))


def _value(field: dict[str, Any]) -> str:
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if choices := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_value(choice) for choice in choices if choice.get("type") != "null")
    if constants := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{json.dumps(constant)}`" for constant in constants)
    if "prefixItems" in field:
        return "pair"
    if field.get("type") == "array":
        return f"list of {_value(field['items'])}"
    if isinstance(inner := field.get("additionalProperties"), dict):
        return f"a {_value(inner)} for each name"
    kind = {"object": "table", "string": "text"}.get(field["type"], field["type"])
    bounds = [f"{sign} {field[key]:g}" for key, sign in _BOUNDS.items() if key in field]
    return " ".join(["path" if field.get("format") == "path" else kind, ", ".join(bounds)]).strip()


def _commands(name: str, command: Any) -> Iterator[str]:
    if subcommands := getattr(command, "commands", None):
        for word in sorted(subcommands):
            yield from _commands(f"{name} {word}", subcommands[word])
        return
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    usage = " ".join(
        [name, *(p.name.upper() if p.required else f"[{p.name.upper()}]" for p in arguments)]
    )
    yield from (
        "",
        f"### {usage}",
        "",
        command.help,
        "",
        "| | Default | Meaning |",
        "|---|---|---|",
    )
    for each in command.params:
        label = each.name.upper() if each in arguments else f"{each.opts[0]} {each.metavar or ''}"
        default = "" if each.default is None or each.default is False else f"`{each.default}`"
        yield _row(f"`{label.strip()}`", "required" if each.required else default, each.help or "")


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _rank(table: str, key: str) -> int:
    """A table's own keys go before those of its hardware."""
    return int(table in ("SensorGroup", "Meters") and key in Hardware.model_fields)


def api() -> str:
    lines = ["# Python API", "", "Generated from the code by `make reference`. It is all typed."]
    for package in (netsim, netsim.mqtt, netsim.meters, netsim.quantizers):
        lines += ["", f"## {package.__name__}"]
        for name in package.__all__:
            if not inspect.ismodule(member := getattr(package, name)):
                lines += _entry(f"{package.__name__}.{name}", member)
    lines += ["", "## Parts of a world"]
    for part in (Sensor, Radio, Link, CentreNode):
        lines += _entry(part.__name__, part)
    return "\n".join(lines) + "\n"


def _entry(title: str, member: Any) -> list[str]:
    node = ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]
    lines = ["", f"### {title}", ""]
    if isinstance(node, ast.FunctionDef):
        lines += [
            "```text",
            textwrap.fill(_signature(node), 100, subsequent_indent="    "),
            "```",
            "",
        ]
    lines.append(ast.get_docstring(node).partition("\n\n>>>")[0])
    if inspect.isclass(member) and issubclass(member, Table):
        lines += ["", f"Its keywords are [the scenario's keys](reference.md#{node.name.lower()})."]
    elif inspect.isclass(member) and (rows := list(_members(node))):
        lines += ["", "| Member | Meaning |", "|---|---|", *rows]
    return lines


def _members(node: ast.ClassDef) -> Iterator[str]:
    """Its fields, the attributes that have a docstring, and its methods."""
    setup = next((n.body for n in node.body if getattr(n, "name", "") == "__init__"), [])
    for each, following in pairwise([*setup, None, *node.body, None]):
        described = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
        if isinstance(each, ast.FunctionDef):
            plain = any("property" in ast.unparse(mark) for mark in each.decorator_list)
            name, text = each.name if plain else _signature(each), ast.get_docstring(each)
        elif isinstance(each, ast.AnnAssign) and each in node.body:
            name, text = f"{each.target.id}: {ast.unparse(each.annotation)}", " "
        elif isinstance(each, ast.Assign | ast.AnnAssign):
            name, text = re.match(r"(self\.)?(\w*)", ast.unparse(each))[2], None
        else:
            continue
        text = following.value.value if described else text
        if text and name and not name.startswith(("_", *_FOR_DRIVERS.get(node.name, ()))):
            yield _row(f"`{name}`", text.partition("\n\n")[0])


def _signature(node: ast.FunctionDef) -> str:
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    return f"{node.name}({arguments}) -> {ast.unparse(node.returns)}"


PAGES = {"reference.md": reference, "api.md": api}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), "utf-8")
