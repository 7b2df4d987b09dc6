"""Writes docs/reference.md from the scenario schema and the command line: `make reference`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from netsim.cli import app
from netsim.scenario.schema import Scenario

PAGE = Path(__file__).with_name("reference.md")
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_BOUNDS |= {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def page() -> str:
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
    for key, field in table["properties"].items():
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


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
