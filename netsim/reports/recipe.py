"""A scenario as a report hands it on: as TOML, with no trace of where its files lay."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import tomli_w


def shareable_toml(table: dict[str, Any], files: Collection[Path]) -> str:
    """Absolute paths become relative to the folder that holds all the files."""
    root = os.path.commonpath([path.parent for path in files]) if files else ""
    short = {str(path): path.relative_to(root).as_posix() for path in files}

    def convert(node: Any) -> Any:
        if isinstance(node, dict):  # TOML has no None, which from Python means the default
            return {key: convert(value) for key, value in node.items() if value is not None}
        if isinstance(node, list):
            return ["(the default)" if item is None else convert(item) for item in node]
        return short.get(node, node) if isinstance(node, str) else node

    return tomli_w.dumps(convert(table))


def paths_in(node: Any) -> Iterator[Path]:
    if isinstance(node, Path):
        yield node
    elif isinstance(node, dict | list | tuple):
        for item in node.values() if isinstance(node, dict) else node:
            yield from paths_in(item)
