"""Sensors' own ids, as a list in a scenario or in a file beside it."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationInfo

from netsim.scenario.base import InputFile

MAX_IDS = 1_000_000
_HEADING = re.compile(r"(?i)(meter|sensor|device|serial)?[ _]?(s|ids?|number|name)?")


def _from_file(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, str | Path):
        given = {"file": given}
    if not isinstance(given, dict):
        return given
    if "file" not in given or given.keys() - {"file", "column"}:
        raise ValueError('expected a list, a file\'s name, or { file = "...", column = "..." }')
    path: Path = TypeAdapter(InputFile).validate_python(given["file"], context=info.context)
    if "column" in given:
        from netsim.io.tables.values import read_texts  # noqa: PLC0415

        return read_texts(path, str(given["column"]))
    try:
        lines = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if any(set(line) & set(",;\t") for line in lines):
        raise ValueError(f'{path} is a table; write ids = {{ file = "...", column = "..." }}')
    ids = list(filter(None, lines))
    return ids[1:] if ids and _HEADING.fullmatch(ids[0]) else ids


def checked_ids(ids: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses ids that are repeated, or cannot be part of a topic."""
    for each in ids:
        plain = each.isprintable() and each == each.strip() and not set(each) & set("/+#")
        if not (plain and 0 < len(each) <= 128):
            raise ValueError(
                f"{each!r:.140} cannot be a level of a topic: use up to 128 characters, with no "
                "/, + or #, and no space at either end"
            )
    if len(set(ids)) < len(ids):
        raise ValueError(f"{Counter(ids).most_common(1)[0][0]!r} is there twice")
    return ids


Ids = Annotated[
    tuple[str, ...],
    Field(min_length=1, max_length=MAX_IDS),
    BeforeValidator(_from_file),
    AfterValidator(checked_ids),
]
