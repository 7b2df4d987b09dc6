"""Pydantic's errors in the words of someone who is editing a TOML file."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from netsim.errors import suggestion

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
