"""The figures of the two texts that netsim stands on, and of its peers' radios, computed afresh."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from netsim.errors import InputError, suggestion
from netsim.io.files import user_path

TEXTS = ("paper", "thesis", "networks")


def reproduce(
    name: str, out: str | Path, progress: Callable[[float], None] = lambda _: None
) -> str:
    """Write one text's pictures and numbers into the folder `out`, and return a summary."""
    if name not in TEXTS:
        raise InputError(f"cannot reproduce {name!r}; {suggestion(name, TEXTS)}")
    return str(import_module(f"{__name__}.{name}").reproduce(user_path(out), progress))
