"""Tables as data frames."""

from collections.abc import Mapping
from typing import Any

from netsim.errors import InputError


def as_frame(columns: Mapping[str, list[Any]]) -> Any:
    """Columns as a pandas DataFrame."""
    try:
        import pandas  # noqa: PLC0415
    except ImportError:
        raise InputError(
            'data frames need pandas: in netsim\'s folder, run pip install ".[frames]"'
        ) from None
    empty = [name for name, column in columns.items() if all(cell is None for cell in column)]
    return pandas.DataFrame(columns).astype(dict.fromkeys(empty, float))
