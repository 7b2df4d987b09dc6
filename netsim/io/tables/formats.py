"""Which format a file is in, and any that is not text or Parquet written out as text."""

import csv
import gzip
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, TextIO, cast
from zipfile import BadZipFile, ZipFile

from netsim.errors import InputError

ALWAYS_UNPACKED, MOST_COMPRESSION = 100e6, 200
"""Past so many bytes, an archive may grow only so many times. Tables grow 5 to 30 times."""

_UNREAD = {
    rb"%PDF": "a PDF document",
    rb"SQLite format 3": "an SQLite database",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1|FEA1": "an Arrow file",
    rb"\x93NUMPY|MATLAB \d": "a NumPy or MATLAB array",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "a picture",
    rb"7z\xbc\xaf|Rar!|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|(?s:.{257})ustar": (
        "an archive other than zip or gzip"
    ),
    rb'"?100"?[,;\t]"?NEM13': "NEM13, of billing reads",
    rb"UNA:\+|UNB\+": "an EDIFACT message",
    rb"(?is)(?=<).*<(!doctype html|html|table)\b": "a web page",
    rb"<[?!]|<[\w:]+(>|\s+[\w:]+=)": "XML other than Green Button",
    rb'(?!\{.*\}\s*[\r\n]\s*[^\s{,\]])(\[\s*)*(\{\s*"|\[\s*[-\d"])': "JSON",
}
"""A line of JSON above a header is only a title."""


@dataclass(frozen=True)
class Unpacked:
    """A file that DuckDB can read."""

    path: Path
    form: str = ""
    """What it was made from, if it was not text."""
    channels: bool = False
    """Whether its columns are meter, channel, time and value."""


def is_gzip(path: Path) -> bool:
    """By its first bytes, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    """Through gzip, if need be."""
    return cast(IO[bytes], gzip.open(path)) if is_gzip(path) else path.open("rb")


def open_text(path: Path) -> TextIO:
    """UTF-8, with the line ends as they are."""
    opener: Any = gzip.open if is_gzip(path) else open
    return cast(TextIO, opener(path, "rt", encoding="utf-8-sig", newline=""))


def unpack(
    path: Path, scratch: Callable[[str], Path], sheet: str | None, remedy: str, nested: bool = False
) -> Unpacked:
    """`scratch` names a file to write. `remedy` says how to choose among sheets."""
    from netsim.io.tables import green_button, layout, nem12, workbook  # noqa: PLC0415

    with open_bytes(path) as file:
        start = file.read(16_384).removeprefix(b"\xef\xbb\xbf").lstrip()
    is_zip = start.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if is_zip and (member := _unzip(path, scratch, nested)):
        return unpack(member, scratch, sheet, remedy, nested=True)
    if is_zip or start.startswith(b"\xd0\xcf\x11\xe0"):
        return Unpacked(_saved(workbook.rows(path, sheet, remedy), scratch), "a workbook")
    if start.startswith(b"PAR1"):
        return Unpacked(path, "Parquet")
    if found := nem12.START.search(start):
        with open_text(path) as text:
            records = layout.split(layout.lines_of(text), (found[1] or found[2]).decode())
            return Unpacked(_saved(nem12.rows(records), scratch), "NEM12", True)
    if start.startswith(b"<") and re.search(rb"naesb\.org/espi|<(\w+:)?IntervalBlock", start):
        with open_bytes(path) as file:
            return Unpacked(_saved(green_button.rows(file), scratch), "Green Button", True)
    if name := next((name for sign, name in _UNREAD.items() if re.match(sign, start)), None):
        raise _not_read(name)
    return Unpacked(path)


def _not_read(name: str) -> InputError:
    return InputError(f"it is {name}, which netsim does not read; export the table as CSV")


def _saved(rows: Iterable[Sequence[object]], scratch: Callable[[str], Path]) -> Path:
    with (path := scratch("table.csv")).open("w", encoding="utf-8", newline="") as output:
        csv.writer(output).writerows(rows)
    return path


def _unzip(path: Path, scratch: Callable[[str], Path], nested: bool) -> Path | None:
    """The one table in a zip, or None for a workbook. No member is read past its stated size."""
    try:
        with ZipFile(path) as archive:
            size, names = sum(each.file_size for each in archive.infolist()), archive.namelist()
            if size > max(ALWAYS_UNPACKED, MOST_COMPRESSION * path.stat().st_size):
                raise InputError(
                    f"it would unpack to {size / 1e6:,.0f} MB, over {MOST_COMPRESSION} times its "
                    "size; if that is right, unpack it or save it as CSV"
                )
            if "xl/workbook.xml" in names:
                return None
            if nested or {"[Content_Types].xml", "mimetype"} & set(names):
                raise _not_read("a zip in a zip" if nested else "an office file but no .xlsx")
            other = r"(?i)(^|/)(\.|__MACOSX|read_?me|licen[cs]e)|/$|\.(pdf|html?|md|xslt?|png)$"
            tables = [name for name in names if not re.search(other, name)]
            if len(tables) != 1:
                listed = ", ".join(map(repr, (tables or names)[:12])) or "nothing"
                raise InputError(f"the zip holds {listed}; unpack it, and give one table")
            target = scratch("member" + re.sub(r"[^.\w]", "", PurePath(tables[0]).suffix)[:8])
            with archive.open(tables[0]) as packed, target.open("wb") as output:
                shutil.copyfileobj(packed, output)
    except (BadZipFile, OSError, RuntimeError) as error:
        cause = "it needs a password" if "password" in str(error) else error
        raise InputError(f"the zip cannot be unpacked: {cause}") from None
    if is_gzip(target):
        raise _not_read("a gzip in a zip")
    return target
