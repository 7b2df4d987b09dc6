"""Rows on their way to a Parquet file, in memory that does not grow with them."""

import glob
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from agents.arrays import Ints
from netsim.io.duck import Database, literal

_ROWS_AT_ONCE = 120_000


class Spool:
    """Columns of whole numbers, which wait on the disk in compressed parts and keep their order."""

    def __init__(self, database: Database, stem: Path) -> None:
        self._database, self._stem = database, stem
        self._waiting: list[Mapping[str, Ints]] = []
        self._rows, self._parts = 0, 0

    def add(self, columns: Mapping[str, Ints]) -> None:
        """Take some rows, whose arrays are no longer changed."""
        self._waiting.append(columns)
        self._rows += len(next(iter(columns.values())))
        if self._rows >= _ROWS_AT_ONCE:
            self._flush()

    def parts(self) -> list[str]:
        """All its files so far, for `read_parquet`."""
        self._flush()
        return [glob.escape(self._part(number)) for number in range(self._parts)]

    def _part(self, number: int) -> str:
        return f"{self._stem}-{number}.parquet"

    def _flush(self) -> None:
        waiting, self._waiting, self._rows = self._waiting, [], 0
        if waiting:
            rows = {name: np.concatenate([each[name] for each in waiting]) for name in waiting[0]}
            self._database.register("waiting", rows)
            self._database.execute(
                f"COPY waiting TO {literal(self._part(self._parts))} "
                "(FORMAT parquet, PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 0)"
            )
            self._parts += 1
