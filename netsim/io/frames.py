"""Tables as data frames."""

from collections.abc import Mapping
from typing import Any

from netsim.errors import InputError


def require_pandas() -> Any:
    """That module, which is optional."""
    try:
        import pandas  # noqa: PLC0415
    except ImportError:
        raise InputError(
            'data frames need pandas: in netsim\'s folder, run pip install ".[frames]"'
        ) from None
    return pandas


def as_frame(columns: Mapping[str, list[Any]]) -> Any:
    """Columns as a pandas DataFrame."""
    empty = [name for name, column in columns.items() if all(cell is None for cell in column)]
    return require_pandas().DataFrame(columns).astype(dict.fromkeys(empty, float))
