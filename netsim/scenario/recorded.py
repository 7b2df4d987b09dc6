"""The source of real readings: a file for each hypothesis, or one with a column of truth."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from agents.arrays import Floats
from agents.distributions import Discrete, Distribution
from agents.memory.contexts import REACH
from agents.memory.processes import Recording, split_of
from netsim.errors import InputError
from netsim.io.files import file_digest
from netsim.scenario.base import InputFile, Label, Number
from netsim.scenario.sources import SourceTable

_LEAST_READINGS = 2
_WORDING = {
    "value": "column",
    "meter": "source.id_column =",
    "dates": "source.times =",
    "otherwise": 'keep one such column, or set source.times = "ignored"',
}


class Recorded(SourceTable):
    """Real readings. Centres learn from the first three quarters, and trials play the rest."""

    kind: Literal["recorded"] = "recorded"
    h0: InputFile | None = None
    """A table of readings under H0."""
    h1: InputFile | None = None
    """The same under H1."""
    file: InputFile | None = None
    """One file in place of both, with a column of `truth`."""
    truth: str | None = None
    """The column that says where H1 holds: wherever it is over `truth_above`."""
    truth_above: Annotated[Number, Label("level above which H1 holds", "reading's unit")] = 0.0
    column: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The column of readings, or one for each sensor. It may be left out where that is plain."""
    id_column: str | None = None
    """The column that names each row's sensor, if its heading does not show it."""
    times: Literal["auto", "day-first", "month-first", "year-first", "ignored"] = "auto"
    """The order of dates that could be either; or that each row simply follows the one before."""
    order: Literal["recorded", "shuffled"] = "recorded"
    """With "shuffled", readings are drawn independently, and from the whole of each recording."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = tuple(each is not None for each in (self.h0, self.h1, self.file, self.truth))
        if given not in ((True, True, False, False), (False, False, True, True)):
            raise ValueError("give the files h0 and h1, or else one file and its column of truth")
        if self.file and not isinstance(self.column, str):
            raise ValueError("with a column of truth, name the one column of readings")
        return self

    def distributions(self, sensors: int = 1) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        return _distributions(self, sensors, self._digests())

    def process(self, sensors: int) -> Recording | None:
        """The readings in their order."""
        return None if self.order == "shuffled" else _recording(self, sensors, self._digests())

    def _digests(self) -> tuple[str, ...]:
        return tuple(file_digest(path) for path in (self.h0, self.h1, self.file) if path)


@lru_cache(maxsize=8)
def _distributions(
    source: Recorded, sensors: int, digests: tuple[str, ...]
) -> tuple[Discrete, Discrete]:
    """Remembered by content, so that a sweep parses each file once."""
    from netsim.io.tables.values import read_column  # noqa: PLC0415

    if source.order == "recorded":
        parts = _recording(source, sensors, digests).learnt
    elif source.h0 and source.h1 and not isinstance(source.column, tuple):
        parts = [read_column(path, source.column) for path in (source.h0, source.h1)]
    else:
        parts = list(_recording(source, sensors, digests).readings)
    h0, h1 = (Discrete(part[np.isfinite(part)]) for part in parts)
    return h0, h1


@lru_cache(maxsize=8)
def _recording(source: Recorded, sensors: int, _: tuple[str, ...]) -> Recording:
    if source.file:
        recording = _with_truth(source, source.file)
    else:
        assert source.h0
        assert source.h1
        h0, h1 = (_readings(source, path, sensors) for path in (source.h0, source.h1))
        if h0.shape[1] != h1.shape[1]:
            raise InputError(
                f"{source.h0} has readings of {h0.shape[1]} sensors, and {source.h1} of "
                f"{h1.shape[1]}; each needs all {sensors}"
            )
        recording = Recording((h0, h1), side_by_side=h0.shape[1] > 1)
    for hypothesis, (readings, path) in enumerate(
        zip(recording.readings, (source.h0, source.h1), strict=True)
    ):
        if (count := np.isfinite(readings).any(axis=1).sum()) < _LEAST_READINGS:
            if source.file:
                raise InputError(
                    f"{source.file}: {count} readings under H{hypothesis} are too few; H1 holds "
                    f"where {source.truth} is over truth_above, which is {source.truth_above:g}"
                )
            raise InputError(
                f"{path}: {count} readings under H{hypothesis} are too few to learn "
                'from and to hold some out; record more, or set order = "shuffled" to take them '
                "as the distribution"
            )
    return recording


def _readings(source: Recorded, path: Path, sensors: int) -> Floats:
    """A column for each sensor if the file has just as many, or else all end to end."""
    from netsim.io.tables.series import read_series  # noqa: PLC0415

    columns = [source.column] if isinstance(source.column, str) else list(source.column or ())
    if len(columns) > 1 and len(columns) != sensors:
        raise InputError(f"source.column names {len(columns)} sensors, but count is {sensors}")
    values = read_series(path, columns, source.id_column, sensors, REACH, source.times, _WORDING)
    if values.shape[1] in (1, sensors):
        return values
    if sensors > 1:
        raise InputError(
            f"{path}: it has readings of {values.shape[1]} sensors, but count is {sensors}; set "
            f"count to {values.shape[1]} to play them side by side, or to 1 to play each in turn"
        )
    return _with_short_gaps(
        np.vstack([values, np.full((REACH, values.shape[1]), np.nan)]).T.ravel()
    )


def _with_truth(source: Recorded, path: Path) -> Recording:
    from netsim.io.tables.series import read_series  # noqa: PLC0415

    columns = [str(source.column), str(source.truth)]
    both = read_series(path, columns, None, 1, REACH, source.times, _WORDING)
    readings, truth = (
        np.where(np.isnan(both[:, 1]), np.nan, both[:, 0]),
        both[:, 1] > source.truth_above,
    )
    parts = [np.where(truth == hypothesis, readings, np.nan) for hypothesis in (0, 1)]
    unseen = max(split_of(part[:, None]) for part in parts)
    h0, h1 = map(_with_short_gaps, parts)
    return Recording((h0, h1), course=(readings[unseen:, None], truth[unseen:].astype(np.int64)))


def _with_short_gaps(readings: Floats) -> Floats:
    """As a column, with no gap longer than a centre remembers."""
    from netsim.io.tables.series import with_short_gaps  # noqa: PLC0415

    present = np.flatnonzero(np.isfinite(readings))
    rows = with_short_gaps(present, REACH)
    short = np.full((rows.max(initial=0) + 1, 1), np.nan)
    short[rows, 0] = readings[present]
    return short
