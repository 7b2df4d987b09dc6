"""`export` and `frame`: a journal's decisions and symbols as tables. Its centre may be running."""

import glob
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic_core import to_json

from netsim.errors import InputError
from netsim.io.duck import Database, connect, inert
from netsim.io.files import File, check_free, together, user_path, writing
from netsim.io.frames import require_pandas
from netsim.mqtt.centre.journal import Journal, decision_row
from netsim.mqtt.centre.records import LiveCentre, doubts_until, is_legitimate

_FORMATS = {".csv": "csv, HEADER", ".parquet": "parquet"}
_TEXT, _WHOLE, _REAL, _CLOCK = "VARCHAR", "BIGINT", "DOUBLE", "TIMESTAMP"
_DECISIONS = {"centre": _TEXT, "time": _REAL, "reading": _WHOLE, "samples": _WHOLE}
_OF_TESTS = {"decision": _TEXT, "statistic": _REAL, "sensor": _TEXT, "doubt": _TEXT}
_OF_HOMES = {"meter": _TEXT, "start": _CLOCK, "alarm": "BOOLEAN", "tests": _TEXT, "coverage": _REAL}
_OF_HOMES |= {"evidence": _REAL, "factor": _REAL, "raised": _CLOCK, "ended": _CLOCK}
_NUMBER_OR_DATE, _SHORT_NUMBER = re.compile(r"[.\d][-+.,:/%\d eE]*"), re.compile(r"0|[1-9]\d{,10}")

_Spelling = Callable[[str], str]


def export(
    journal: Path | str,
    *,
    decisions: File | None = None,
    symbols: File | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write either table or both, as .csv or .parquet that only their owner may read.

    The result has each one's `file` and `rows`.
    """
    asked = {"decisions": decisions, "symbols": symbols}
    files = {table: user_path(file) for table, file in asked.items() if file is not None}
    if not files:
        raise InputError("name a file with --decisions or --symbols, or both")
    if len({each.resolve() for each in (user_path(journal), *files.values())}) <= len(files):
        raise InputError("the journal, --decisions and --symbols must be different files")
    for file in files.values():
        if file.suffix.lower() not in _FORMATS:
            raise InputError(f"{file}: the name must end in .csv or .parquet")
    check_free(*files.values(), force=force)
    written = {}
    with Journal(journal) as stored, together():
        for table, file in files.items():
            kind = file.suffix.lower()
            with writing(file, force) as draft, connect(draft.parent) as database:
                spell = _for_spreadsheets if kind == ".csv" else str
                query = _TABLES[table](stored, database, draft.parent, spell)
                copy = f"COPY ({query}) TO $file (FORMAT {_FORMATS[kind]})"
                [(rows,)] = database.execute(copy, {"file": str(draft)}).fetchall()
            written[table] = {"file": str(file), "rows": rows}
    return written


def frame(journal: Path | str, table: str = "decisions") -> Any:
    """A journal's "decisions" or "symbols" as a pandas DataFrame."""
    if table not in _TABLES:
        raise InputError(f"a journal has the tables {' and '.join(_TABLES)}, not {table!r}")
    require_pandas()
    with (
        Journal(journal) as stored,
        TemporaryDirectory(prefix="netsim-") as folder,
        connect(Path(folder)) as database,
    ):
        return database.execute(_TABLES[table](stored, database, Path(folder), str)).df()


def _for_spreadsheets(name: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run, round or take for a date.

    >>> [_for_spreadsheets(each) for each in ("=A1", "007", "12e4", "3-4", "1207", "meter-1")]
    ["'=A1", "'007", "'12e4", "'3-4", '1207', 'meter-1']
    """
    altered = _NUMBER_OR_DATE.fullmatch(name) and not _SHORT_NUMBER.fullmatch(name)
    return f"'{name}" if altered else inert(name)


def _load(
    database: Database, folder: Path, rows: Iterable[Mapping[str, Any]], types: dict[str, str]
) -> None:
    """Make them the view `listed`."""
    with (lines := folder / "rows.jsonl").open("wb") as output:
        output.writelines(to_json(row) + b"\n" for row in rows)
    found = database.read_json(glob.escape(str(lines)), columns=types, format="newline_delimited")
    found.create_view("listed")


def _decisions(journal: Journal, database: Database, folder: Path, spell: _Spelling) -> str:
    own = _OF_HOMES if journal.registry.groups[0].home else _OF_TESTS
    _load(database, folder, _decision_rows(journal, spell), _DECISIONS | own)
    return "SELECT * REPLACE (to_timestamp(time) AS time) FROM listed"


def _decision_rows(journal: Journal, spell: _Spelling) -> Iterator[dict[str, Any]]:
    doubts = _doubts(journal)
    starts = [start for start, _ in doubts]
    for decision in journal.decisions():
        if place := bisect_left(starts, decision.reading):
            decision = decision._replace(doubt=doubts[place - 1][1])
        row = decision_row(decision)
        row |= {key: spell(row[key]) for key in ("centre", "sensor", "meter") if row.get(key)}
        yield row | {"tests": ", ".join(row.get("tests", ())) or None}


def _doubts(journal: Journal) -> list[tuple[int, str]]:
    """A journal only counts them. Where it has any, the centre that had them finds them again."""
    counts = journal.counts()
    if not any(counts[f"{name}.doubtful"] for name in journal.records):
        return []
    checker = next(
        name
        for name, record in journal.records.items()
        if is_legitimate(record) and record["type"] == "sequential"
    )
    return doubts_until(journal, [LiveCentre.at_start(journal, checker)])


def _symbols(journal: Journal, database: Database, folder: Path, spell: _Spelling) -> str:
    homes, before = journal.registry.groups[0].home, journal.cut.readings
    streams: dict[tuple[str, str], int] = {}
    database.execute(
        "CREATE TABLE symbols (reading BIGINT, stream BIGINT, time DOUBLE, seq BIGINT, "
        f"symbol SMALLINT{', slot BIGINT' * homes})"
    )
    for block in journal.blocks():
        lengths = np.array([len(each.symbols) for each in block])
        places = np.arange(lengths.sum())
        numbers = [streams.setdefault((each.sensor, each.boot), len(streams)) for each in block]
        firsts = np.array([each.seq for each in block]) - (lengths.cumsum() - lengths)
        columns = {
            "reading": before + 1 + places,
            "stream": np.repeat(numbers, lengths),
            "time": np.repeat([each.time for each in block], lengths),
            "seq": np.repeat(firsts, lengths) + places,
            "symbol": np.frombuffer(b"".join(each.symbols for each in block), np.uint8),
        }
        if homes:
            columns["slot"] = np.frombuffer(b"".join(each.slots for each in block), np.int64)
        database.register("block", columns).execute("INSERT INTO symbols FROM block")
        before += len(places)
    names = (
        {"stream": number, "sensor": spell(sensor), "boot": spell(boot)}
        for (sensor, boot), number in streams.items()
    )
    _load(database, folder, names, {"stream": _WHOLE, "sensor": _TEXT, "boot": _TEXT})
    return (
        f"SELECT reading, to_timestamp(time) AS time, sensor, boot, seq, symbol{', slot' * homes} "
        "FROM symbols JOIN listed USING (stream) ORDER BY reading"
    )


_TABLES = {"decisions": _decisions, "symbols": _symbols}
