"""What a cell holds, and how its text becomes a number."""

import re
from collections import Counter
from collections.abc import Collection
from enum import Enum

from netsim.io.duck import literal

MISSING_MARKS = (
    *("", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"),
    *("unknown", "unavailable"),
)
SWITCHES = {"true": 1, "on": 1, "yes": 1, "false": 0, "off": 0, "no": 0}
OTHER_MARK = "a number has the other mark"
GROUPED = "[-+]?[1-9][0-9]{0,2}(?:[%s '\u2019\u00a0\u202f][0-9]{3})+(?:[%s][0-9]*)?"
"""A number with its thousands marked, given the mark and the decimal mark."""
NUMBER = r"[-+]?[.,]?\d[\d.,'\s" + "\u2019\u00a0\u202f]*([eE][-+]?\\d+)?"

_NUMBER = re.compile(
    rf"\u2212?({NUMBER}|[-+]?(inf(inity)?|\u221e))|#[\w/]+[!?]|#{{3,}}|err:\d+", re.I
)
"""A number, or what a program or a spreadsheet writes in place of one that went wrong."""
_DATE = re.compile(
    r"(\d{1,4}([-/.]) ?\d\d?\2 ?\d{2,4}|\d{4}([-/.])\d\d?\3\d|\d{8}T\d{4,6}Z?"
    r"|\d\d?\.?[- ][a-z]{3,9}[- ,]+\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})([ T,].*|Z)?",
    re.I,
)
_TIME, _UNTIL = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?", " ?(?:-|\u2013|to) ?"
_CLOCK = re.compile(rf"{_TIME}({_UNTIL}{_TIME})?|{_TIME} ?[ap]m({_UNTIL}{_TIME} ?[ap]m)?", re.I)

Cells = list[list[str]]


class Kind(Enum):
    """What a cell holds."""

    EMPTY, NUMBER, DATE, CLOCK, TEXT = range(5)


TYPED = (Kind.DATE, Kind.NUMBER, Kind.CLOCK)


def kind_of(cell: str) -> Kind:
    """
    >>> [kind_of(cell).name for cell in ("1.234,5", "31.12.2024", "7:30-8:00", "N/A", "kWh")]
    ['NUMBER', 'DATE', 'CLOCK', 'EMPTY', 'TEXT']
    """
    if cell.lower() in MISSING_MARKS:
        return Kind.EMPTY
    patterns = ((_DATE, Kind.DATE), (_NUMBER, Kind.NUMBER), (_CLOCK, Kind.CLOCK))
    return next((kind for pattern, kind in patterns if pattern.fullmatch(cell)), Kind.TEXT)


def column_kinds(rows: Cells, width: int) -> list[Kind]:
    """What most of each column's filled cells are."""
    kinds = []
    for index in range(width):
        filled = [r[index] for r in rows if r[index:] and r[index].lower() not in MISSING_MARKS]
        counts = Counter(map(kind_of, filled[:: len(filled) // 20 + 1][::-1]))
        kinds.append(max(counts, key=lambda k: (counts[k], -k.value), default=Kind.EMPTY))
    return kinds


def plain(name: str) -> str:
    """A name without its case, underscores or extra spaces."""
    return " ".join(name.casefold().replace("_", " ").split())


def proven_marks(numbers: Collection[str]) -> str:
    """The marks that cannot be between thousands.

    >>> proven_marks(["1.234", "0,234"])
    ','
    """
    return "".join(m for m in ".," if any(m in n and not is_grouped(n, m) for n in numbers))


def is_grouped(number: str, mark: str) -> bool:
    """Whether the mark may be between thousands."""
    return bool(re.fullmatch(GROUPED % (mark, ".,".replace(mark, "")), number))


def trimmed(cell: str) -> str:
    """SQL for a cell's text without its padding."""
    return f"trim({cell}::VARCHAR, ' \t\u00a0')"


def number_macro(marks: str, settled: bool) -> str:
    """SQL that defines `number(cell)`: NaN where it is missing, and infinite for other text.

    Until the decimal marks are settled, a number with any other raises OTHER_MARK.
    """
    text = f"replace({trimmed('cell')}, '\u2212', '-')"
    mark, other = ",." if marks == "," else ".,"
    quick = "cell" if mark == "." else "if(contains(cell, '.'), NULL, replace(cell, ',', '.'))"
    digits = f"replace(regexp_replace({text}, '[^-0-9{mark}]', '', 'g'), ',', '.')"
    bare = text if marks == "." else f"replace({text}, ',', '.')"
    doubt = f"""WHEN contains(cell, '{other}') AND regexp_full_match({text}, {literal(NUMBER)})
        THEN error('{OTHER_MARK}')"""
    return f"""CREATE OR REPLACE MACRO number(cell) AS coalesce(TRY_CAST({quick} AS DOUBLE), CASE
        WHEN cell IS NULL OR lower({text}) IN {sql_list(MISSING_MARKS)} THEN 'nan'::DOUBLE
        {"" if settled else doubt}
        ELSE coalesce(TRY_CAST(if(regexp_full_match({text}, {literal(GROUPED % (other, mark))}),
            {digits}, {bare}) AS DOUBLE), 'inf'::DOUBLE) END)"""


def sql_list(texts: Collection[str]) -> str:
    """SQL for a list of constants."""
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"
