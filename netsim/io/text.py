"""Text for a terminal: tables, and users' words made harmless."""

import io
import textwrap
from collections.abc import Iterable

_WIDTH = 100


def printable(text: str) -> str:
    """A user's text with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def paragraphs(*lines: str) -> str:
    """Each line made printable, and wrapped."""
    return "\n".join(
        textwrap.fill(printable(line), _WIDTH, break_on_hyphens=False) for line in lines
    )


def text_table(headings: Iterable[str], rows: Iterable[Iterable[str]], labels: int = 1) -> str:
    """A table between blank lines: `labels` columns on the left, then figures on the right."""
    from rich import box, console, table, text  # noqa: PLC0415

    drawn = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(map(printable, headings)):
        side: console.JustifyMethod = "left" if index < labels else "right"
        drawn.add_column(text.Text(heading), justify=side, overflow="fold")
    for row in rows:
        drawn.add_row(*(text.Text(printable(cell)) for cell in row))
    output = io.StringIO()
    console.Console(file=output, width=_WIDTH, color_system=None, force_jupyter=False).print(drawn)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def listing(facts: Iterable[tuple[str, str]], indent: str = "") -> str:
    """A line for each label and its text, which is never wrapped.

    >>> print(listing([("rows", "3"), ("dropped", "none")]))
    rows     3
    dropped  none
    """
    facts = list(facts)
    width = max(len(label) for label, _ in facts)
    return "\n".join(printable(f"{indent}{label:{width}}  {text}") for label, text in facts)
