"""A sheet of an Excel workbook as rows of text, one for each of its own."""

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from netsim.errors import InputError, suggestion
from netsim.io.tables.cells import TYPED, kind_of, plain

MOST_CELLS, MOST_BYTES = 30_000_000, 1e9
"""A sheet is held in memory as one rectangle, its empty cells too."""

_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})""")


def rows(path: Path, sheet: str | None, remedy: str) -> Iterator[list[str]]:
    """The named sheet, or else the only visible one with numbers or dates in it."""
    import python_calamine as calamine  # noqa: PLC0415

    try:
        if is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            names = [name for name in book.sheet_names if sheet and plain(name) == plain(sheet)]
            if sheet and not names:
                raise InputError(f"no sheet {sheet!r}; {suggestion(sheet, book.sheet_names)}")
            shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
            names = names or [s.name for s in book.sheets_metadata if (s.visible, s.typ) == shown]
            if len(names) > 1:
                names = [name for name in names if _has_data(book, name)]
            if len(names) > 1:
                raise InputError(f"it has the sheets {', '.join(map(repr, names[:20]))}; {remedy}")
            for name in names:
                yield from _texts(book, name)
    except (calamine.CalamineError, BadZipFile, OSError, RuntimeError) as error:
        raise InputError(f"not a readable workbook: {error}") from None


def _check_size(path: Path) -> None:
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise InputError(f"it unpacks to over {MOST_BYTES / 1e9:g} GB; save it as CSV")
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            height, letters = 0, set[bytes]()
            with archive.open(name) as part:
                while chunk := part.read(1 << 22) + part.readline(1000):
                    found = _REFERENCE.findall(chunk)
                    letters.update(column for column, _ in found)
                    height = max([height, *(int(row) for _, row in found)])
            if height * max(map(_column_number, letters), default=0) > MOST_CELLS:
                raise InputError(f"a sheet spans over {MOST_CELLS:,} cells; save it as CSV")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**n for n, letter in enumerate(letters.upper()[::-1]))


def _has_data(book: Any, name: str) -> bool:
    return any(kind_of(cell.strip()) in TYPED for row in _texts(book, name) for cell in row)


def _texts(book: Any, name: str) -> Iterator[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        yield list(map(_text, row))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime):  # kept as a fraction of a day, so a whole second may fall short
        near = cell + timedelta(milliseconds=5)
        return str(near.replace(microsecond=0) if near.microsecond <= 10_000 else cell)
    if isinstance(cell, timedelta | time):
        if isinstance(cell, time):
            cell = datetime.combine(datetime.min, cell) - datetime.min
        seconds = round(cell.total_seconds())
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return " ".join(str(getattr(cell, "value", cell)).splitlines())
