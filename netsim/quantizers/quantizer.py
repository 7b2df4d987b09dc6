"""A designed quantizer, ready for readings that it has never seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from agents.arrays import Floats, Ints
from agents.entropy import secret_uniforms
from agents.quantization.encoders import Dither, EncodingRule, Intervals, Linear, draw
from netsim.errors import InputError
from netsim.io.files import Record
from netsim.io.text import listing


class Limit(Record):
    """The best `figure` of any encoder of Gaussian readings, at this rate and this leakage.

    Data have one only if they look Gaussian, and it is then a yardstick that is not `binding`.
    """

    figure: Literal["distortion", "information"]
    value: float
    gap: float
    binding: bool


class Report(Record):
    """Information is in bits, and distortion a mean squared error, for one reading.

    `intervals` holds the 95% interval of each figure that is estimated.
    """

    method: Literal["exact", "simulated", "held-out"]
    held_out_rows: int | None = None
    budget: float | None = None
    leakage: float
    least_leakage: float = 0
    distortion: float | None = None
    sdr_db: float | None = None
    bhattacharyya: float | None = None
    information: float | None = None
    limit: Limit | None = None
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)


_CHANCES_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False, repr=False)
class Quantizer:
    """`codewords` holds the mean of X for each symbol under `recover-x`, and otherwise of Y."""

    goal: Literal["detect", "recover-x", "recover-y"]
    dim: int
    encoder: EncodingRule
    codewords: Floats
    report: Report

    @property
    def levels(self) -> int:
        """How many symbols it has."""
        return self.encoder.levels

    @property
    def kind(self) -> str:
        """One of "deterministic", "dither" or "softmax"."""
        if not self.encoder.random:
            return "deterministic"
        return "dither" if isinstance(self.encoder, Dither) else "softmax"

    @property
    def intervals(self) -> tuple[Floats, Ints] | None:
        """If scalar and deterministic: the thresholds, and the symbol of each interval.

        A reading that equals a threshold belongs to the interval above it.
        """
        if isinstance(self.encoder, Intervals):
            return self.encoder.thresholds, self.encoder.symbols
        return None

    def encode(self, readings: ArrayLike, rng: np.random.Generator | None = None) -> Ints:
        """A symbol for each row, or for each `dim` successive readings of a flat array.

        Dither comes from the operating system unless `rng` is given. It must stay secret, and a
        reading must be encoded only once: each further draw leaks more.
        """
        rows, encoder = self._rows(readings), self.encoder
        if isinstance(encoder, Intervals | Linear) and not encoder.random:
            return encoder.choose(rows)
        symbols, size = np.empty(len(rows), np.int64), _CHANCES_AT_ONCE // self.levels
        for start in range(0, len(rows), size):
            pmf = encoder.probabilities(rows[start : start + size])
            uniforms = secret_uniforms(len(pmf)) if rng is None else rng.random(len(pmf))
            symbols[start : start + size] = draw(pmf, uniforms)
        return symbols

    def probabilities(self, readings: ArrayLike) -> Floats:
        """The symbol's pmf, in a row for each reading or vector."""
        return self.encoder.probabilities(self._rows(readings))

    def decode(self, symbols: ArrayLike) -> Floats:
        """Each symbol's codeword: a number, or a row if the codewords are vectors."""
        words = self.codewords[:, 0] if self.codewords.shape[1] == 1 else self.codewords
        return words[self.symbols(symbols)]

    def symbols(self, values: ArrayLike) -> Ints:
        """The values as symbols of this quantizer, or a refusal."""
        given = np.asarray(values)
        if given.dtype.kind not in "iuf" or not np.isin(given, np.arange(self.levels)).all():
            raise InputError(f"symbols must be whole numbers from 0 to {self.levels - 1}")
        return given.astype(np.int64)

    def to_dict(self) -> dict[str, Any]:
        """What `netsim quantizer design --json` prints."""
        about: dict[str, Any] = {"goal": self.goal, "levels": self.levels, "dim": self.dim}
        about["encoder"] = self.kind
        if isinstance(self.encoder, Intervals | Dither):
            about["thresholds"] = self.encoder.thresholds.tolist()
            about["symbols"] = self.encoder.symbols.tolist()
        if isinstance(self.encoder, Dither):
            about["sigma"] = self.encoder.sigma
        return about | self.report.model_dump(mode="json", exclude_none=True)

    def __repr__(self) -> str:
        return _describe(self)

    def _rows(self, readings: ArrayLike) -> Floats:
        values = numbers(readings, "the readings")
        if values.ndim == 1 and len(values) % self.dim:
            raise InputError(
                f"this quantizer takes {self.dim} readings at a time, and {len(values):,} "
                f"leave {len(values) % self.dim} over; give a multiple of {self.dim}"
            )
        if values.ndim == 2 and values.shape[1] != self.dim:
            raise InputError(f"rows must hold {self.dim} readings each, not {values.shape[1]}")
        return values.reshape(-1, self.dim)


def numbers(given: ArrayLike, name: str) -> Floats:
    """A flat array or a table of finite numbers."""
    try:
        values = np.atleast_1d(np.asarray(given, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if values.ndim > 2:
        raise InputError(f"{name} must be a flat array or rows, not of shape {values.shape}")
    if not np.isfinite(values).all():
        bad = np.flatnonzero(~np.isfinite(values.reshape(len(values), -1)).all(axis=1))
        raise InputError(
            f"{name}: row {bad[0] + 1:,} is NaN, empty or infinite ({len(bad):,} in all); "
            "drop or fill such rows"
        )
    return values


_METHODS = {
    "exact": "Figures are exact for the model.",
    "simulated": "Figures are from {rows:,} fresh vectors of the model, with 95% intervals.",
    "held-out": "Figures are from {rows:,} held-out rows, with 95% intervals.",
}
_MOST_SHOWN = 15


def _describe(quantizer: Quantizer) -> str:
    report = quantizer.report
    size = "" if quantizer.dim == 1 else f" for {quantizer.dim} readings"
    return "\n".join(
        [
            f"{quantizer.goal}: {quantizer.levels} levels{size}, {quantizer.kind} encoder",
            listing(_lines(quantizer), "  "),
            _METHODS[report.method].format(rows=report.held_out_rows),
            *(f"Note: {note}" for note in report.notes),
        ]
    )


def _lines(quantizer: Quantizer) -> Iterator[tuple[str, str]]:
    report, encoder = quantizer.report, quantizer.encoder

    def figure(name: str) -> str:
        span = report.intervals.get(name)
        return f"{getattr(report, name):.5g}" + (
            f" ({span[0]:.4g} to {span[1]:.4g})" if span else ""
        )

    budget = "no budget" if report.budget is None else f"budget {report.budget:g}"
    least = f", least possible {report.least_leakage:.4g}" if report.least_leakage else ""
    yield "leakage", f"{figure('leakage')} bit a reading; {budget}{least}"
    if report.bhattacharyya is not None:
        yield "bhattacharyya", figure("bhattacharyya")
    if report.distortion is not None:
        ratio = "" if report.sdr_db is None else f"; SDR {report.sdr_db:.2f} dB"
        yield "distortion", figure("distortion") + ratio
    if report.information is not None:
        yield "information", f"{figure('information')} bit a reading, I(Y;J)"
    if limit := report.limit:
        caveat = "" if limit.binding else ", were the data Gaussian"
        yield "limit", f"{limit.figure} {limit.value:.5g}{caveat}; gap {limit.gap:.2g}"
    if isinstance(encoder, Intervals | Dither) and 0 < len(encoder.thresholds) <= _MOST_SHOWN:
        yield "thresholds", ", ".join(f"{round(at, 7) + 0:.5g}" for at in encoder.thresholds)
    if isinstance(encoder, Dither):
        yield "secret noise", f"standard deviation {encoder.sigma:.5g}"
