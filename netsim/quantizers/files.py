"""The quantizer file: plain JSON, which a device can apply without this program."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from pydantic_core import to_jsonable_python

from agents.arrays import Floats
from agents.quantization.encoders import Dither, Features, Intervals, Linear, RandomTable
from netsim.errors import InputError
from netsim.io.files import File, Record, Stored, versioned_json, write_text
from netsim.quantizers.quantizer import Quantizer, Report

MOST_LEVELS, MOST_DIM = 4096, 64
_KINDS = {Intervals: "intervals", Dither: "dither", RandomTable: "table", Linear: "linear"}


class _Intervals(Record):
    kind: Literal["intervals"]
    thresholds: list[float]
    symbols: list[Annotated[int, Field(ge=0, lt=MOST_LEVELS)]]

    def build(self, levels: int, dim: int) -> Intervals:
        thresholds = _thresholds(self.thresholds, dim)
        if len(self.symbols) != len(thresholds) + 1 or max(self.symbols) >= levels:
            raise ValueError(f"each interval needs one symbol below {levels}")
        return Intervals(thresholds, np.array(self.symbols, np.int64), levels)


class _Dither(Record):
    kind: Literal["dither"]
    thresholds: list[float]
    symbols: list[Annotated[int, Field(ge=0, lt=MOST_LEVELS)]]
    sigma: float = Field(gt=0)

    def build(self, levels: int, dim: int) -> Dither:
        plain = _Intervals(kind="intervals", thresholds=self.thresholds, symbols=self.symbols)
        built = plain.build(levels, dim)
        return Dither(built.thresholds, built.symbols, self.sigma, levels)


class _Table(Record):
    kind: Literal["table"]
    thresholds: list[float]
    chances: list[list[float]]

    def build(self, levels: int, dim: int) -> RandomTable:
        chances = _array(self.chances, "chances", len(self.thresholds) + 1, levels)
        if (chances < 0).any() or not np.allclose(chances.sum(axis=1), 1):
            raise ValueError("each row of chances must be positive and sum to 1")
        return RandomTable(_thresholds(self.thresholds, dim), chances)


class _Features(Record):
    centre: list[float]
    scale: list[Annotated[float, Field(gt=0)]]
    knots: list[list[float]]
    heights: list[list[float]]


class _Linear(Record):
    kind: Literal["linear"]
    features: _Features
    scores: list[list[float]]
    random: bool

    def build(self, levels: int, dim: int) -> Linear:
        if dim == 1:
            raise ValueError("a linear encoder needs dim 2 or more")
        given = self.features
        curves = (dim, max(len(given.knots[0]), 1)) if given.knots else (0,)
        width = dim + curves[0]
        features = Features(
            _array(given.centre, "centre", width),
            _array(given.scale, "scale", width),
            _array(given.knots, "knots", *curves),
            _array(given.heights, "heights", *curves),
        )
        return Linear(features, _array(self.scores, "scores", levels, width + 1), self.random)


class _File(Stored):
    KIND = "quantizer"

    goal: Literal["detect", "recover-x", "recover-y"]
    levels: int = Field(ge=2, le=MOST_LEVELS)
    dim: int = Field(ge=1, le=MOST_DIM)
    encoder: _Intervals | _Dither | _Table | _Linear = Field(discriminator="kind")
    codewords: list[list[float]] = Field(min_length=1)
    report: Report


def load(path: File) -> Quantizer:
    """Read a quantizer that `save` or `netsim quantizer design` wrote."""
    file = _File.load(path)
    try:
        words = _array(file.codewords, "codewords", file.levels, len(file.codewords[0]) or 1)
        encoder = file.encoder.build(file.levels, file.dim)
    except ValueError as error:
        raise InputError(f"{path}: a damaged quantizer file: {error}") from None
    return Quantizer(file.goal, file.dim, encoder, words, file.report)


def save(quantizer: Quantizer, path: File, force: bool = False) -> None:
    """Write a quantizer, readable by its owner alone.

    Symbols already sent mean nothing without their quantizer, so only `force` replaces a file.
    """
    fields = {key: value for key, value in asdict(quantizer.encoder).items() if key != "levels"}
    content = {
        "goal": quantizer.goal,
        "levels": quantizer.levels,
        "dim": quantizer.dim,
        "report": quantizer.report.model_dump(mode="json", exclude_none=True),
        "codewords": quantizer.codewords,
        "encoder": {"kind": _KINDS[type(quantizer.encoder)], **fields},
    }
    plain = to_jsonable_python(content, fallback=lambda array: array.tolist())
    write_text(path, versioned_json(_File.KIND, _File.VERSION, plain), force)


def _array(values: list[Any], name: str, *shape: int) -> Floats:
    if len(values) != shape[0] or (shape[1:] and {len(row) for row in values} != {shape[1]}):
        raise ValueError(f"{name} must hold {' by '.join(map(str, shape))} numbers")
    return np.array(values, float)


def _thresholds(values: list[float], dim: int) -> Floats:
    if dim != 1 or values != sorted(values):
        raise ValueError("thresholds must rise, and need dim 1")
    return np.array(values, float)
