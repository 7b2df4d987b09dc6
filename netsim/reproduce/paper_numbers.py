"""The numbers behind the paper's figures: its own forms, exact values, and simulations."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.arrays import Floats
from agents.encryption import asymptotic
from agents.encryption.problem import Flip, Problem, flipped
from agents.sequential import UNIT
from netsim.analysis.spec import DesignSpec
from netsim.api import run
from netsim.results.result import Result
from netsim.scenario.files import load

Row = dict[str, Any]

SCENARIO = "paper/plain"
BUDGET = (0.265, 0.2077)
FIGURE_1 = {"sensors.0.source": {"kind": "bernoulli", "p": 0.7, "q": 0.3}}
AXIS = np.linspace(0, 0.2, 41).round(3)

_EXPONENTS = np.linspace(-10, -3, 141).round(2).tolist()
_TRIALS = 10_000


def problem_of(overrides: dict[str, Any]) -> Problem:
    """The paper's example as a design problem. The paper asks for no margin."""
    return DesignSpec.of(load(SCENARIO, overrides), BUDGET, margin=0).problem


def curves(model: dict[str, Any], flips: list[Flip]) -> list[Row]:
    """Mean samples against the error bound, with a simulation at each power of ten."""
    rows: list[Row] = []
    for exponent in _EXPONENTS:
        keys = {**model, "test.alpha": 10**exponent, "test.beta": 10**exponent}
        problem = problem_of(keys)
        for flip in flips:
            simulated = _simulated(keys, flip) if exponent.is_integer() else {}
            rows += (row | simulated.get(row["centre"], {}) for row in _computed(problem, flip))
    return sorted(rows, key=lambda row: (row["psi0"], row["psi1"], row["centre"] == "efc"))


def _computed(problem: Problem, flip: Flip) -> Iterator[Row]:
    wire = flipped(problem.public, np.array(flip))
    dominant = (
        asymptotic.matched_dominant(wire, problem.errors),
        asymptotic.mismatched_dominant(problem.belief / UNIT, wire, problem.errors),
    )
    exact = problem.score(wire)
    for centre, form, samples in zip(("lfc", "efc"), dominant, exact, strict=True):
        yield {
            "psi0": flip[0],
            "psi1": flip[1],
            "centre": centre,
            "bound": problem.errors[0],
            "asymptotic": float(problem.weighted(form)),
            "exact": float(problem.weighted(samples)),
            **dict.fromkeys(("simulated", "low", "high")),
        }


def _simulated(keys: dict[str, Any], flip: Flip) -> dict[str, Row]:
    result = run(SCENARIO, {**keys, "sensors.0.flip": flip}, trials=_TRIALS)
    assert isinstance(result, Result)
    rows = {}
    for name, centre in result.centres.items():
        means = [outcome.samples for outcome in (centre.h0, centre.h1) if outcome]
        value = sum(mean.value for mean in means) / 2
        # The two hypotheses run on separate streams, so their margins add in squares.
        margin = math.hypot(*(mean.high - mean.value for mean in means if mean.high)) / 2
        rows[name] = {"simulated": value, "low": value - margin, "high": value + margin}
    return rows


def flip_grid() -> Floats:
    """[psi1, psi0, (psi0, psi1)]"""
    return np.stack(np.meshgrid(AXIS, AXIS), axis=-1)


def surfaces(problem: Problem) -> dict[str, list[Row]]:
    """The slowdown under each hypothesis and the gap, over the plane of flips."""
    flips = flip_grid().reshape(-1, 2)
    wires = flipped(problem.public, flips)
    exact = problem.score(wires)
    slowdowns = np.array([problem.leading_slowdown(wires), exact.legitimate / problem.baseline - 1])
    values = {
        "h0": slowdowns[..., 0],
        "h1": slowdowns[..., 1],
        "gap": np.array([problem.gap(problem.leading(wires)), problem.gap(exact)]),
    }
    columns = ("psi0", "psi1", "asymptotic", "exact")
    return {
        name: [dict(zip(columns, row, strict=True)) for row in np.hstack([flips, pair.T]).tolist()]
        for name, pair in values.items()
    }
