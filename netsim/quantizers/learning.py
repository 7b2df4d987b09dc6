"""Design from data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agents.arrays import Floats
from agents.quantization import estimates, scalar
from agents.quantization import joint as laws
from agents.quantization.encoders import EncodingRule, Linear
from agents.quantization.estimates import LeakageAudit, Measured, least_leakage
from agents.quantization.rows import Rows
from agents.quantization.scalar import Judge
from netsim.errors import InputError
from netsim.estimates import student_margin
from netsim.quantizers.quantizer import Quantizer, Report, numbers
from netsim.quantizers.request import MOST_AUDITED, Request, decibels, request

_MARGIN = 2.0
"""Standard errors by which a leakage measured on data must clear the budget."""
_MODEL_MARGINS = {False: 1.0, True: 0.2}
"""The same for a model's quasi-random rows, which err far less if the encoder is random."""
_FEWEST_RUNS = 30
"""Standard errors come from at least so many runs of rows."""


@dataclass(frozen=True)
class Source:
    """Parts are for training, judging and scoring; `alternative` has the same under H1.

    `rhos` are the correlations of Y and Z with the readings, if all are independent Gaussians.
    """

    parts: list[Rows]
    floor: float
    rhos: tuple[float, float] | None
    is_data: bool
    alternative: list[Rows] | None = None


def solve(asked: Request, source: Source) -> Quantizer:
    """The quantizer that a request asks for, designed and scored on separate rows."""
    training, budget = source.parts[0], asked.spare(source.floor)
    judge = _judge(asked, source)
    encoder: EncodingRule
    if asked.dim == 1:
        problem = _law(asked, source).problem(asked.goal)
        encoder = scalar.design(problem, asked.levels, budget, asked.kinds, judge)
    else:
        from agents.quantization import vector  # noqa: PLC0415

        rng = np.random.default_rng(asked.seed)
        encoder = vector.design(
            training, asked.goal, asked.levels, budget, asked.kinds, judge, rng, source.is_data
        )
    words = estimates.codewords(encoder, training.x, training.target(asked.goal))
    return Quantizer(asked.goal, asked.dim, encoder, words, _report(asked, source, encoder, words))


def _law(asked: Request, source: Source) -> laws.JointDistribution:
    rows, other = source.parts[0], None
    if source.alternative:
        other = source.alternative[0].x[:, 0], source.alternative[0].target("detect")[:, 0]
    plain = asked.goal == "recover-x" and asked.leakage is None
    bins = max(6 * asked.levels, 600 if plain else min(96, len(rows) // 40))
    z = None if rows.z is None else rows.z[:, 0]
    return laws.from_sample(rows.x[:, 0], rows.target("detect")[:, 0], z, bins, other)


def _judge(asked: Request, source: Source) -> Judge[EncodingRule]:
    goal, audit = asked.goal, LeakageAudit(source.parts[1], asked.levels, source.is_data)
    x, target = audit.rows.x, audit.rows.target(goal)

    @cache
    def judge(encoder: EncodingRule) -> tuple[float, float]:
        leak, error = audit.leakage(encoder, goal)
        margin = error * (_MARGIN if source.is_data else _MODEL_MARGINS[encoder.random])
        if source.alternative:
            loss = estimates.overlap(encoder, audit.rows, source.alternative[1]).value
        elif goal == "detect" and asked.dim == 1:
            loss = audit.dependence(encoder)[1].value
        else:
            words = estimates.codewords(encoder, x, target)
            loss = estimates.distortion(encoder, words, x, target).value / (target.var() or 1)
        return loss, leak + margin

    return judge


def _figures(
    asked: Request, source: Source, encoder: EncodingRule, words: Any
) -> dict[str, Measured]:
    rows, goal = source.parts[2], asked.goal
    audit = LeakageAudit(rows, asked.levels, source.is_data)
    if asked.levels > MOST_AUDITED and isinstance(encoder, Linear):
        leak = estimates.entropy(encoder, rows.x)
    else:
        leak = audit.leakage(encoder, goal)
    figures = {"leakage": Measured(leak.value + source.floor, leak.error)}
    if source.alternative:
        figures["bhattacharyya"] = estimates.overlap(encoder, audit.rows, source.alternative[2])
    elif goal == "detect":
        figures["information"], figures["bhattacharyya"] = audit.dependence(encoder)
    else:
        figures["distortion"] = estimates.distortion(encoder, words, rows.x, rows.target(goal))
    return figures


def _intervals(
    asked: Request, source: Source, encoder: EncodingRule, figures: dict[str, Measured]
) -> dict[str, tuple[float, float]]:
    """A fitted I(Y;J) errs high by about what it finds in a shuffled Y, so its low end is lower."""
    rows, bias = source.parts[2], {}
    fitted = "leakage" if asked.goal == "recover-x" else "information"
    if source.is_data and rows.y is not None and fitted in figures and asked.levels <= MOST_AUDITED:
        shuffled = replace(rows, y=np.random.default_rng(0).permutation(rows.y))
        bias[fitted] = LeakageAudit(shuffled, asked.levels, True).dependence(encoder)[0].value
    intervals = {}
    for name, (value, error) in figures.items():
        margin = student_margin(error**2, _FEWEST_RUNS)
        # A sample that missed the rare large errors has a low mean, and a low spread with it.
        stretch = 1 / (1 - min(margin / value, 0.5)) if name == "distortion" and value > 0 else 1
        intervals[name] = max(value - margin - bias.get(name, 0), 0), value + stretch * margin
    return intervals


def _report(asked: Request, source: Source, encoder: EncodingRule, words: Any) -> Report:
    figures, rows = _figures(asked, source, encoder, words), source.parts[2]
    values: dict[str, Any] = {name: figure.value for name, figure in figures.items()}
    intervals = _intervals(asked, source, encoder, figures)
    variance = float(rows.target(asked.goal).var(axis=0).mean()) if source.is_data else 1.0
    if "distortion" in values:
        values["sdr_db"] = decibels(variance, values["distortion"])
    if source.rhos:
        values["limit"] = asked.limit(values, *source.rhos, variance, binding=not source.is_data)
    notes = []
    hides_y = asked.goal == "recover-x"
    if hides_y and rows.y is None:
        notes.append("With no y to hide, the leakage is the symbols' entropy.")
    elif asked.levels > MOST_AUDITED and (hides_y or rows.z is not None):
        notes.append(f"Above {MOST_AUDITED} levels, the leakage is only an upper bound.")
        intervals["leakage"] = (source.floor, intervals["leakage"][1])
    if asked.leakage is not None and intervals["leakage"][0] > asked.leakage + 1e-9:
        notes.append("The held-out rows leak more than the budget: they differ from the others.")
    if asked.leakage is not None and figures["leakage"].value <= source.floor < asked.leakage:
        notes.append("No encoder that says anything could be shown to meet the budget.")
    return Report(
        method="held-out" if source.is_data else "simulated",
        held_out_rows=len(rows),
        budget=asked.leakage,
        least_leakage=source.floor,
        intervals=intervals,
        notes=notes,
        **values,
    )


_ROWS_A_CELL, _LEAST_ROWS = 10, 240
_LARGEST = 1e100


def fit(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    goal: str,
    levels: int,
    dim: int = 1,
    leakage: float | None = None,
    deterministic: bool = False,
    seed: int = 0,
    z: ArrayLike | None = None,
    alternative: tuple[ArrayLike, ArrayLike] | None = None,
    encoder: str | None = None,
    at_most: float | None = None,
    names: Sequence[str] = ("x", "y", "z"),
) -> Quantizer:
    """Learn a quantizer of the readings `x`, and score it on rows that it never saw.

    Flat arrays are cut into vectors of `dim` successive readings. `z` is the eavesdropper's side
    information. `alternative` holds x and y under H1, where that is not independence. `names` are
    what messages call the three arrays. The other arguments are those of `design`.
    """
    asked = request(goal, levels, dim, leakage, deterministic, encoder, seed, at_most)
    budgeted = leakage is not None or at_most is not None
    if y is None and (budgeted or goal != "recover-x"):
        raise InputError("y is needed, except to recover x with no leakage budget")
    if z is not None and goal == "recover-x":
        raise InputError("recover-x bounds I(Y;J), in which side information z plays no part")
    if alternative is not None and (goal != "detect" or dim > 1):
        raise InputError("rows under H1 are for the goal detect with dim 1")
    rows = checked(asked.dim, x, y, z, names)
    others = None
    if alternative is not None:
        under_h1 = [f"{name} under H1" for name in names]
        others = _parts(checked(1, *alternative, None, under_h1), asked, budgeted)
    parts = _parts(rows, asked, budgeted)
    floor = 0.0 if rows.z is None else least_leakage(rows.x, rows.z)
    rhos = None if others else _gaussian_correlations(rows)
    source = Source(parts, floor, rhos, True, others)
    return asked.solved(lambda each: solve(each, source))


def checked(
    dim: int, x: ArrayLike, y: ArrayLike | None, z: ArrayLike | None, names: Sequence[str]
) -> Rows:
    """A user's arrays as rows of vectors, or a refusal."""
    readings = numbers(x, names[0])
    if readings.ndim == 2 and readings.shape[1] not in (1, dim):
        raise InputError(f"{names[0]} has {readings.shape[1]} columns, but dim is {dim}")
    flat = readings.size == len(readings)

    def vectors(given: ArrayLike, name: str) -> Floats:
        values = readings if given is x else numbers(given, name)
        if len(values) != len(readings):
            raise InputError(f"{name} has {len(values):,} rows, and {names[0]} {len(readings):,}")
        values = values[:, None] if values.ndim == 1 else values
        if values.shape[1] not in ((1,) if flat else (1, dim)):
            raise InputError(f"{name} needs one value for each reading, or for each vector")
        if flat:
            values = values[: len(values) // dim * dim].reshape(-1, dim)
        _check_varies(values, name)
        return values

    pairs = zip((y, z), names[1:], strict=True)
    return Rows(vectors(x, names[0]), *(None if v is None else vectors(v, n) for v, n in pairs))


def _check_varies(values: Floats, name: str) -> None:
    if len(values) < 2:
        return
    if max(values.max(), -values.min()) > _LARGEST:
        raise InputError(f"{name} holds numbers beyond {_LARGEST:g}; rescale it")
    for index in np.flatnonzero((values[:100] == values[0]).all(axis=0)):
        if (values[:, index] == values[0, index]).all():
            which = f"coordinate {index + 1} of {name}" if np.ptp(values) else name
            raise InputError(f"{which} is constant ({values[0, index]:g}): nothing can be learnt")


def _parts(rows: Rows, asked: Request, budgeted: bool) -> list[Rows]:
    if len(rows) < (needed := max(_ROWS_A_CELL * asked.levels, _LEAST_ROWS)):
        unit = "rows" if asked.dim == 1 else f"vectors of {asked.dim}"
        raise InputError(
            f"too few rows: {asked.levels} levels need at least {needed:,} {unit}, and there are "
            f"{len(rows):,}; give more data or fewer levels"
        )
    if budgeted or (asked.dim == 1 and asked.goal != "recover-x"):
        return rows.split("abac")
    training, scoring = rows.split("aaaaabaaaa")
    return [training, training[:0], scoring]


def _gaussian_correlations(rows: Rows) -> tuple[float, float] | None:
    """Those of Y and Z with the readings, if the moments are those of independent Gaussians."""
    some, dim = rows.thinned(20_000), rows.x.shape[1]
    slack = 0.02 + 4 / np.sqrt(len(some))
    standard = [
        None
        if part is None
        else (part - part.mean(axis=0)) / (np.sqrt(part.var(axis=0).mean()) or 1)
        for part in (some.x, some.y, some.z)
    ]
    rhos = []
    for part in standard:
        if part is None:
            rhos.append(0.0)
            continue
        if part.shape[1] != dim:
            return None
        cross, squares = part.T @ standard[0] / len(part), part * part
        rhos.append(float(np.clip(np.trace(cross) / dim, -0.9999, 0.9999)))
        misfits = (
            np.abs(cross - rhos[-1] * np.eye(dim)).max(),
            abs((squares * part).mean()) / 4,
            abs((squares * squares).mean() - 3) / 10,
        )
        if max(misfits) > slack:
            return None
    return rhos[1], rhos[2]
