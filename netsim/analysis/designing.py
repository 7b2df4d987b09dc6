"""`netsim.design`: from a scenario and a budget to its best encryption."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.arrays import Floats
from agents.encryption import paper
from agents.encryption.neighbourhood import Neighbourhood
from agents.encryption.problem import flipped
from agents.encryption.region import Setting
from agents.encryption.search import MAX_CELLS, best_design, sensitivity
from agents.learning import decisions_to_close
from agents.sequential import CERTAIN
from netsim.analysis.results import Asymptotic, Conditions, Design, Sensitivity
from netsim.analysis.spec import DesignSpec
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine, run_trials, thread_count
from netsim.errors import InputError, suggestion
from netsim.io.files import check_free, keeping, write_text
from netsim.results.recorded import source_notes
from netsim.results.result import Result
from netsim.results.summary import summarise
from netsim.results.tally import Tally
from netsim.scenario.files import ScenarioLike, as_toml, load, naming
from netsim.scenario.schema import Scenario

METHODS = ("paper", "exact", "joint")
MAX_SLOWDOWN = 1e6
_TRIALS = 10_000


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
    tip: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Design:
    """The encryption that delays a mismatched eavesdropper most, even if it is set 1% off.

    `max_slowdown` bounds the legitimate centre's relative increase in samples under H0 and H1.
    `margin` keeps the chance of a 1 on the wire that far from one half. `tip` asks for the
    largest gap at the exact setting, whatever happens beside it. `out` names a file for
    the designed scenario, which is also the result's `scenario`; only `force` replaces one.

    >>> [round(rate, 6) for rate in design("paper/plain", (0.265, 0.2077), method="paper").flip]
    [0.0, 0.099997]
    """
    budget = checked_budget(max_slowdown, method, margin)
    check_free(out, force=force)
    loaded = load(scenario, overrides)
    with naming(scenario):
        loaded.require_sensors("a design")
        if any(group.cipher for group in loaded.sensors):
            raise InputError(
                "a design is of flips, which add nothing under a cipher; remove cipher, or weigh "
                "the two with `netsim compare`"
            )
        spec = DesignSpec.of(loaded, budget, margin)
        result = _result(spec, _choose(spec, method, tip, progress or (lambda _: None)))
        if spec.plain.has_memory:
            result = _measured(spec, result)
    if out is not None:
        with keeping(result):
            write_text(out, as_toml(result.scenario), force)
    return result


def checked_budget(
    max_slowdown: Sequence[float], method: str, margin: float
) -> tuple[float, float]:
    """The budget of a request, which is refused if any part of it is out of range."""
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


def _choose(spec: DesignSpec, method: str, tip: bool, progress: Callable[[float], None]) -> Choice:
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
    around = None if tip else Neighbourhood(problem.public, secrets, spec.raw_at)
    found = best_design(problem, spec.reach(secrets), around, solution.flip, progress)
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
    secrets = np.array([] if choice.secret is None else [choice.secret])
    setting = Setting(len(secrets), choice.flip)
    wire = spec.reach(secrets).wire(setting)
    exact = problem.cells(wire) <= MAX_CELLS
    asymptotic = nearby = None
    score = problem.leading(wire)
    slowdown = problem.leading_slowdown(wire)
    if choice.conditions:
        asymptotic = Asymptotic(slowdown=slowdown.tolist(), gap=float(problem.gap(score)))
    if exact:
        score = problem.score(wire)
        slowdown = score.legitimate / problem.baseline - 1
    if not math.isfinite(gap := float(problem.gap(score))):
        raise InputError(
            f"even with no encryption {spec.names[1]} cannot meet the error bounds over its link, "
            "so there is no gap to widen"
        )
    if exact:
        scores = sensitivity(
            problem, Neighbourhood(problem.public, secrets, spec.raw_at), setting, wire
        )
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


def _tried(scenario: Scenario) -> Result:
    plan, tally = prepare(scenario.model_copy(update={"monitor": None, "race": None})), Tally()
    engine, digest = choose_engine(plan), partial(Tally.of, plan)
    if not run_trials(plan, engine, range(_TRIALS), thread_count(None), digest, tally.add):
        raise KeyboardInterrupt
    return summarise(plan, tally, engine.name)


def _measured(spec: DesignSpec, chosen: Design) -> Design:
    """A design that was chosen for independent readings, with its figures on those with memory."""
    plain, designed = (
        _tried(scenario) for scenario in (spec.scenario((0.0, 0.0), None, ""), chosen.scenario)
    )
    baseline, own, other = (
        np.array([outcome.samples.value for outcome in (centre.h0, centre.h1) if outcome])
        for centre in (plain.centres[spec.names[0]], *map(designed.centres.get, spec.names))
        if centre
    )
    prior, slowdown = spec.plain.scenario.test.prior_h1, own / baseline - 1
    notes = [
        "The readings have memory. The design was chosen as if they had none, and its figures "
        f"come from {_TRIALS:,} trials with it, so they are not exact. `netsim run` has intervals."
    ]
    if (slowdown > np.array(spec.budget)).any():
        notes.append("The measured slowdown is over the budget; ask for a smaller one.")
    if not designed.centres[spec.names[1]].gap:
        notes.append(
            "The centres are not shown to keep the same bounds, so the gap is not a fair one."
        )
    figures = {
        "exact": False,
        "slowdown": tuple(slowdown.tolist()),
        "gap": float((other - own) @ [1 - prior, prior]),
        "samples": dict(zip(spec.names, (tuple(own.tolist()), tuple(other.tolist())), strict=True)),
        "notes": [*notes, *designed.notes, chosen.notes[-1]],
    }
    return chosen.model_copy(
        update=figures | dict.fromkeys(("learner_decisions", "nearby", "asymptotic"))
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
            f"To keep {spec.names[1]}'s statistic drifting, the probability of H1's symbol was "
            f"held to at most {highest:.4g} under H0 and at least {lowest:.4g} under H1."
        )
    if spec.labels.step < 0:
        yield "A 1 speaks for H0 here, so the margin keeps its probability below 0.5 under H1."
    scenario = spec.plain.scenario
    if scenario.race or any(group.faults for group in scenario.sensors):
        yield "The figures leave out faults and any race; `netsim run` measures those."
    yield from source_notes(spec.plain)
    yield (
        f"The gap is a delay, not secrecy. It holds while {spec.names[1]} does not know the "
        "design; one that learns it is as fast as the legitimate centre."
    )
