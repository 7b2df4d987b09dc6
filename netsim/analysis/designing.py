"""`netsim.design`: from a scenario and a budget to its best encryption."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.arrays import Floats
from agents.encryption import paper
from agents.encryption.problem import Score, flipped
from agents.encryption.search import MAX_CELLS, best_design, sensitivity
from agents.learning import decisions_to_close
from agents.sequential import CERTAIN
from netsim.analysis.results import Asymptotic, Conditions, Design, Sensitivity
from netsim.analysis.spec import DesignSpec
from netsim.errors import InputError, suggestion
from netsim.io.files import check_free, write_text
from netsim.scenario.files import ScenarioLike, as_toml, load, naming
from netsim.scenario.sources import Recorded

METHODS = ("paper", "exact", "joint")
MAX_SLOWDOWN = 1e6


class Choice(NamedTuple):
    """What a method chose. Its flips carry the problem's labels."""

    method: str
    flip: Floats
    secret: float | None = None
    conditions: Conditions | None = None
    note: str = ""


def design(
    scenario: ScenarioLike,
    max_slowdown: Sequence[float],
    overrides: Mapping[str, Any] | None = None,
    *,
    method: str = "joint",
    margin: float = 0.05,
    out: str | Path | None = None,
    force: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Design:
    """The encryption that delays a mismatched eavesdropper most.

    `max_slowdown` bounds the legitimate centre's relative increase in samples under H0 and H1.
    `margin` keeps the chance of a 1 on the wire that far from one half. `out` names a file for
    the designed scenario, which is also the result's `scenario`; only `force` replaces one.

    >>> [round(rate, 6) for rate in design("paper/plain", (0.265, 0.2077), method="paper").flip]
    [0.0, 0.099997]
    """
    budget = _checked(max_slowdown, method, margin)
    check_free(out, force=force)
    loaded = load(scenario, overrides)
    with naming(scenario):
        loaded.require_sensors("a design")
        spec = DesignSpec.of(loaded, budget, margin)
        result = _result(spec, _choose(spec, method, progress or (lambda _: None)))
    if out is not None:
        write_text(out, as_toml(result.scenario), force, private=True)
    return result


def _checked(max_slowdown: Sequence[float], method: str, margin: float) -> tuple[float, float]:
    if method not in METHODS:
        raise InputError(f"--method: no method {method!r}; {suggestion(method, METHODS)}")
    if not 0 <= margin < 0.5:
        raise InputError(f"--margin must be at least 0 and below 0.5, not {margin:g}")
    if np.shape(max_slowdown) != (2,):
        raise InputError("--max-slowdown takes two numbers: the budgets under H0 and under H1")
    for budget in max_slowdown:
        if not 0 <= budget <= MAX_SLOWDOWN:
            fault = "negative" if budget < 0 else "out of range"
            raise InputError(
                f"--max-slowdown: a budget of {budget:g} is {fault}; give a share from 0 to "
                f"{MAX_SLOWDOWN:g}, such as 0.2 for 20% more samples"
            )
    return float(max_slowdown[0]), float(max_slowdown[1])


def _choose(spec: DesignSpec, method: str, progress: Callable[[float], None]) -> Choice:
    problem = spec.problem
    if abs(problem.belief).max() == CERTAIN:
        note = (
            "One symbol settles the question, so the eavesdropper either runs the legitimate test "
            "or cannot meet the bounds. Choose a public threshold that both hypotheses can cross."
        )
        return Choice(method, np.zeros(2), note=note)
    solution = paper.solve(problem)
    if method == "paper":
        conditions = Conditions(c1=solution.c1, c2=solution.c2)
        failed = " and ".join(name.upper() for name, holds in conditions if not holds)
        note = f"Theorem 3 fails at {failed}, so the whole feasible region of (78) was searched."
        return Choice(method, solution.flip, None, conditions, note if failed else "")
    if problem.cells(flipped(problem.public, np.array([0, 1e-3]))) > MAX_CELLS:
        raise InputError(
            "the signal is too weak to score designs exactly; use --method paper, whose asymptotic "
            "forms are accurate for such long tests"
        )
    secrets = spec.secrets() if method == "joint" else np.empty(0)
    found = best_design(problem, spec.reach(secrets), solution.flip, progress)
    threshold, flip = found.setting
    note = "Designs that make the tests too long to score exactly were passed over."
    return Choice(
        "joint" if len(secrets) else "exact",
        flip,
        float(secrets[threshold - 1]) if threshold else None,
        note="" if found.complete else note,
    )


def _result(spec: DesignSpec, choice: Choice) -> Design:
    problem = spec.problem

    def wire_of(parameters: Floats) -> Floats:
        raw = problem.public if choice.secret is None else spec.raw_at(parameters[2:])[0]
        return flipped(raw, np.minimum(parameters[:2], 1))

    parameters = np.array([*choice.flip, choice.secret or 0])
    wire = wire_of(parameters)
    exact = problem.cells(wire) <= MAX_CELLS
    asymptotic = nearby = None
    score = problem.leading(wire)
    slowdown = problem.leading_slowdown(wire)
    if choice.conditions:
        asymptotic = Asymptotic(slowdown=slowdown.tolist(), gap=float(problem.gap(score)))
    if exact:
        score = Score(problem.legitimate(wire), problem.eavesdropper(wire))
        slowdown = score.legitimate / problem.baseline - 1
    if not math.isfinite(gap := float(problem.gap(score))):
        raise InputError(
            f"even with no encryption {spec.names[1]} cannot meet the error bounds over its link, "
            "so there is no gap to widen"
        )
    if exact:
        scores = sensitivity(problem, parameters, wire_of)
        nearby = Sensitivity(
            least_gap=float(np.nanmin(problem.gap(scores))),
            most_slowdown=(scores.legitimate.max(axis=0) / problem.baseline - 1).tolist(),
        )
    bounds = spec.plain.scenario.test
    learner = decisions_to_close(problem.public, wire, bounds.alpha, bounds.beta, bounds.prior_h1)
    flip = tuple(choice.flip[spec.labels].tolist())
    title = f"The {choice.method} design for slowdowns of {spec.budget[0]:g} and {spec.budget[1]:g}"
    return Design(
        method=choice.method,
        flip=flip,
        at=spec.public_at if choice.secret is None else choice.secret,
        public_at=spec.public_at,
        exact=exact,
        slowdown=slowdown.tolist(),
        gap=gap,
        samples={name: each.tolist() for name, each in zip(spec.names, score, strict=True)},
        wire=wire[:, spec.labels][:, 1].tolist(),
        learner_decisions=learner,
        nearby=nearby,
        asymptotic=asymptotic,
        conditions=choice.conditions,
        notes=list(_notes(spec, choice, exact, slowdown)),
        scenario=spec.scenario(flip, choice.secret, title),
    )


def _notes(spec: DesignSpec, choice: Choice, exact: bool, slowdown: Floats) -> Iterator[str]:
    if choice.note:
        yield choice.note
    if spec.default_at is not None:
        yield (
            f"The default threshold, {spec.default_at:.6g}, misses the margin. The public one is "
            f"{spec.public_at:.6g}, which keeps the widest, and slowdowns are measured from there."
        )
    if not exact:
        yield "The tests are too long to score exactly, so the figures are asymptotic."
    if (slowdown > np.array(spec.budget) + 1e-9).any():
        yield (
            "The paper bounds the asymptotic slowdown, and here the exact one is over the budget. "
            "--method exact bounds the exact one."
        )
    highest, lowest = spec.problem.limits
    encrypted = choice.flip.any() or choice.secret is not None
    if max(0.5 - highest, lowest - 0.5) > spec.margin + 1e-9 and encrypted:
        yield (
            f"To keep {spec.names[1]}'s statistic drifting, the chance of the symbol for H1 was "
            f"held to at most {highest:.4g} under H0 and at least {lowest:.4g} under H1."
        )
    if spec.labels.step < 0:
        yield "A 1 speaks for H0 here, so the margin keeps its chance below one half under H1."
    scenario = spec.plain.scenario
    if scenario.race or any(group.faults for group in scenario.sensors):
        yield "The figures leave out faults and any race; `netsim run` measures those."
    if isinstance(scenario.sensors[0].source, Recorded):
        yield "The recordings are taken as the whole law. On other readings the gap will differ."
    yield (
        f"The gap is a delay, not secrecy. It holds while {spec.names[1]} does not know the "
        "design; one that learns it is as fast as the legitimate centre."
    )
