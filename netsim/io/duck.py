"""DuckDB, set up in one way, and columns written through it as CSV or Parquet."""

import csv
import glob
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

Database = duckdb.DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    # It lifts a slow fallback out of its coalesce, and then computes it for every row.
    "disabled_optimizers": "common_subexpressions",
}
_SESSION = "SET enable_progress_bar = false; SET TimeZone = 'UTC'"
_FORMULA_STARTS = ("=", "+", "-", "@")
_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}


def connect(spill_to: Path | None = None) -> Database:
    """A database in memory that downloads nothing. Given a folder, it spills there past 500 MB."""
    spilling = {"memory_limit": "500MB", "temp_directory": str(spill_to)} if spill_to else {}
    return duckdb.connect(config=_SETTINGS | spilling).execute(_SESSION)


@cache
def _host() -> Database:
    """It lasts as long as the process, so it must keep nothing of the files that it reads."""
    return connect().execute("SET enable_external_file_cache = false")


if hasattr(os, "register_at_fork"):  # A fork would have none of its threads.
    os.register_at_fork(before=_host.cache_clear)


@contextmanager
def workspace() -> Iterator[Database]:
    """Like `connect`, but with tables of its own in a DuckDB that is already running.

    Starting one takes longer than reading a small file.
    """
    host, name = _host(), f"work_{secrets.token_hex(8)}"
    with host.cursor() as database:
        try:
            yield database.execute(f"ATTACH ':memory:' AS {name}; USE {name}; {_SESSION}")
        finally:
            try:
                database.execute(f"USE memory; DETACH {name}")
            except duckdb.Error:  # After a fatal error it answers nothing more.
                _host.cache_clear()


def literal(text: str) -> str:
    """Text as an SQL constant."""
    return "'" + text.replace("'", "''") + "'"


def write_csv(columns: Mapping[str, list[Any]], file: Path) -> None:
    """Write columns in which no text is a spreadsheet's formula. Floats are written in full."""
    with file.open("w", encoding="utf-8", newline="") as output:
        writer = csv.writer(output)
        writer.writerow(map(inert, columns))
        cells = (map(inert, each) if _type(each) is str else each for each in columns.values())
        writer.writerows(zip(*cells, strict=True))


def write_parquet(columns: Mapping[str, list[Any]], file: Path, **types: type) -> None:
    """Write columns, each of the type that is given or else of its first value's."""
    known = {name: _TYPES[types.get(name) or _type(cells)] for name, cells in columns.items()}
    # JSON lines are the one way into DuckDB that keeps nulls and needs no data frames.
    with TemporaryDirectory(prefix="netsim-") as folder, workspace() as database:
        with (lines := Path(folder) / "rows.jsonl").open("w") as output:
            for row in zip(*columns.values(), strict=True):
                output.write(json.dumps(dict(zip(columns, row, strict=True))) + "\n")
        rows = database.read_json(
            glob.escape(str(lines)), columns=known, format="newline_delimited"
        )
        rows.write_parquet(str(file.absolute()))


def _type(cells: list[Any]) -> type:
    return next((type(cell) for cell in cells if cell is not None), float)


def inert(cell: Any) -> Any:
    """A spreadsheet takes a leading apostrophe to mean text."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if formula else cell
