"""The one error that means "the input is wrong", as opposed to "the program is wrong"."""

import difflib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; commands exit 2 on it."""


class NotSaved(InputError):
    """The work is done, but a file could not be written. `result` is what the call would return."""

    def __init__(self, cause: str, result: Any = None) -> None:
        super().__init__(cause)
        self.result = result


def suggestion(word: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or the known names if none is near.

    >>> suggestion("Jiter", ["loss", "jitter"])
    "did you mean 'jitter'?"
    """
    names = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[nearest[0]]!r}?"
    shown = list(names.values())
    return f"choose from {', '.join(shown[:20])}{', ...' * (len(shown) > 20)}"


def check_positive(**values: float | None) -> None:
    """Refuse any argument that is given and is not a positive number."""
    for name, value in values.items():
        if value is not None and not 0 < value <= 1e12:
            raise InputError(f"{name} must be above 0 and at most 1e12, not {value}")


def hypothesis_number(text: str, name: str) -> int:
    """0 for "h0" and 1 for "h1", which the argument of this name must be."""
    if text.lower() not in ("h0", "h1"):
        raise InputError(f"{name} must be h0 or h1, not {text!r}")
    return int(text[1])
