"""`netsim.share`: a report without the secrets.

Only what is listed here is carried over, so a figure or a key that is added later stays private.
Sample paths, exact values and stopping times' distributions give the flips away, and a
fingerprint, a digest, a count or a map lets anyone check a guess at them or at the seed.
"""

import decimal
import re
from pathlib import Path
from typing import Any

from netsim.errors import InputError
from netsim.io.files import File, user_path, write_text
from netsim.reports.page import ReportPage, read_page
from netsim.results.frames import FlatTable

_FIGURES = re.compile(
    r"((overall_)?(samples|time|error|first|first_wrong|undecided)|drops_[a-z_]+"
    r"|gap|lead|broken|forced_error_best|samples_per_decision"
    r"|decisions_h[01]|false_alarms_(share|mean_time)|change_(delay|detected|first)"
    r"|windows_(judged|false_alarms|caught)|trials|trials_run|precise"
    r"|network_(delivery_ratio|energy_per_decision|(projected_)?lifetime|latency_p\d+))"
    r"(_low|_high|_bound)?"
)
_OPEN_KEYS = re.compile(
    r"trials|test\.(alpha|beta|max_time)|monitor\.(duration|change_at)"
    r"|sensors\.[^.]+\.(count|period)|(network|centres\.[^.]+\.link)\.(?!.*(seed|key)).+"
)
_NUMBER_OR_PLACE = re.compile(r"(?<!H)\d|[/\\=]|^Failed|^At ")
_DIGITS = 3
_ROUNDING = {"low": decimal.ROUND_FLOOR, "high": decimal.ROUND_CEILING}


def share(folder: File, out: File, *, title: str = "", force: bool = False) -> Path:
    """Write the report of a run's or a sweep's folder without its secrets, and return its path.

    It keeps the centres' names and the main figures, to three digits. It has no scenario, title,
    seed, thresholds, exact values or pictures of trials, and numbers the values of a swept key
    that may be secret. Only `force` replaces a file.
    """
    source, out = user_path(folder) / "report.html", user_path(out)
    if not source.is_file():
        raise InputError(f"{folder} holds no report.html; name the --out folder of a run or sweep")
    if out.resolve() == source.resolve():
        raise InputError(f"{out} is the full report; name another file")
    try:
        page = _without_secrets(*read_page(source.read_text("utf-8")), title)
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{source}: not a report as netsim wrote it; run it again") from None
    write_text(out, page, force, private=False)
    return out


def _without_secrets(data: dict[str, Any], notes: list[str], title: str) -> str:
    scopes, columns = {}, {}
    for column in data["columns"]:
        name, scope, cells = column["name"], column["scope"], column["cells"]
        if scope == "setting":
            columns[name] = cells if _is_open(name, cells) else _numbered(cells)
        elif name in ("centre", "hypothesis") or _FIGURES.fullmatch(name):
            columns[name] = [_rounded(name, cell) for cell in cells]
        elif name == "kind":  # only which side each centre is on
            columns[name] = [
                each if each in ("matched", None) else "eavesdropper" for each in cells
            ]
        else:
            continue
        scopes[name] = scope
    if "lead" not in columns:
        _upgrade(columns, scopes)
    kept = [note for note in notes if not _NUMBER_OR_PLACE.search(note)]
    if withheld := len(notes) - len(kept):
        kept.append(f"Notes on these figures that only the full report has: {withheld}.")
    kept.append(
        "This copy is for sharing. Its figures are rounded, the scenario is left out, and "
        "settings that may be secret are only numbered."
    )
    groups = [str(number + 1) for number in range(data.get("groups", 0))]
    return ReportPage(
        title=title or "A netsim report",
        table=FlatTable(data["axes"], data["shape"], groups).fill(columns, scopes, data["points"]),
        notes=kept,
    ).html()


def _upgrade(columns: dict[str, list[Any]], scopes: dict[str, str]) -> None:
    """A report of 0.1.0 marks no censored mean, and its guesses' errors are shares of trials."""
    for name in [name for name in columns if name.startswith("forced_error")]:
        del columns[name], scopes[name]
    if any(undecided := columns.get("undecided", [])):
        for name in ("samples_bound", "time_bound"):
            columns[name] = ["lower" if share else None for share in undecided]
            scopes[name] = "hypothesis"


def _is_open(key: str, cells: list[Any]) -> bool:
    """A whole table or a file's name in one cell may hold anything."""
    words = (cell for cell in cells if isinstance(cell, str))
    return bool(_OPEN_KEYS.fullmatch(key)) and all(w.replace("_", "").isalpha() for w in words)


def _numbered(cells: list[Any]) -> list[str]:
    numbers = {cell: number for number, cell in enumerate(dict.fromkeys(cells), 1)}
    return [f"#{numbers[cell]}" for cell in cells]


def _rounded(name: str, cell: Any) -> Any:
    """An interval only ever widens."""
    if type(cell) not in (int, float) or name.startswith("trials"):
        return cell
    rounding = _ROUNDING.get(name.rpartition("_")[2], decimal.ROUND_HALF_EVEN)
    return type(cell)(decimal.Context(_DIGITS, rounding).create_decimal(repr(cell)))
