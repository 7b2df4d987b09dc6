"""Design on rows: one part shapes the encoder, one holds it to its budget, and one scores it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from agents.confidence import normal_interval
from agents.quantization import estimates, laws, scalar
from agents.quantization.budgets import Judge
from agents.quantization.encoders import Encoder, Linear
from agents.quantization.estimates import Audit, Figure
from agents.quantization.rows import Rows
from netsim.quantizers.quantizer import Quantizer, Report
from netsim.quantizers.request import MOST_AUDITED, Request, decibels

_MARGIN = 2.0
"""Standard errors by which a leakage measured on data must clear the budget."""
_MODEL_MARGINS = {False: 1.0, True: 0.2}
"""The same for a model's quasi-random rows, which err far less if the encoder is random."""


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
    training, budget = source.parts[0], asked.spare(source.floor)
    judge = _judge(asked, source)
    encoder: Encoder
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


def _law(asked: Request, source: Source) -> laws.Law:
    rows, other = source.parts[0], None
    if source.alternative:
        other = source.alternative[0].x[:, 0], source.alternative[0].target("detect")[:, 0]
    plain = asked.goal == "recover-x" and asked.leakage is None
    bins = max(6 * asked.levels, 600 if plain else min(96, len(rows) // 40))
    z = None if rows.z is None else rows.z[:, 0]
    return laws.from_sample(rows.x[:, 0], rows.target("detect")[:, 0], z, bins, other)


def _judge(asked: Request, source: Source) -> Judge[Encoder]:
    goal, audit = asked.goal, Audit(source.parts[1], asked.levels, source.is_data)
    x, target = audit.rows.x, audit.rows.target(goal)

    @cache
    def judge(encoder: Encoder) -> tuple[float, float]:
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


def _figures(asked: Request, source: Source, encoder: Encoder, words: Any) -> dict[str, Figure]:
    rows, goal = source.parts[2], asked.goal
    audit = Audit(rows, asked.levels, source.is_data)
    if asked.levels > MOST_AUDITED and isinstance(encoder, Linear):
        leak = estimates.entropy(encoder, rows.x)
    else:
        leak = audit.leakage(encoder, goal)
    figures = {"leakage": Figure(leak.value + source.floor, leak.error)}
    if source.alternative:
        figures["bhattacharyya"] = estimates.overlap(encoder, audit.rows, source.alternative[2])
    elif goal == "detect":
        figures["information"], figures["bhattacharyya"] = audit.dependence(encoder)
    else:
        figures["distortion"] = estimates.distortion(encoder, words, rows.x, rows.target(goal))
    return figures


def _report(asked: Request, source: Source, encoder: Encoder, words: Any) -> Report:
    figures, rows = _figures(asked, source, encoder, words), source.parts[2]
    values: dict[str, Any] = {name: figure.value for name, figure in figures.items()}
    intervals = {name: normal_interval(*figure) for name, figure in figures.items()}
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
