"""The one error that means "the input is wrong", as opposed to "the program is wrong"."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; commands exit 2 on it."""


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
