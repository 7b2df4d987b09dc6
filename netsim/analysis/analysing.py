"""`netsim.analyze`: from a scenario to its exact figures."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from agents.calibration.thresholds import alike
from agents.encryption import asymptotic
from agents.encryption.stopping import Stopping, quantiles, stoppings
from agents.sequential import CERTAIN, UNIT
from netsim.analysis.results import Analysis, CentreAnalysis, ExactOutcome, Formula, StoppingTime
from netsim.errors import InputError
from netsim.estimates import Estimate
from netsim.results.recorded import source_notes
from netsim.scenario.beliefs.centres import CentreModel
from netsim.scenario.beliefs.ciphers import cipher_notes
from netsim.scenario.centres import Bounds
from netsim.scenario.files import ScenarioLike, naming
from netsim.scenario.model import Model, load_model

SHARES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999)
MAX_POINTS = 2000

_TAIL = 1e-9
_WIDEST_BRACKET = 0.1
_SIMULATE = "measure it with `netsim run`"

Pair = tuple[Stopping, Stopping]


def analyze(scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Analysis:
    """Each centre's error rates, mean samples and stopping time, beside the paper's forms.

    Raises `InputError` where no exact analysis applies.

    >>> round(analyze("paper/optimal").centres["efc"].gap.value, 2)
    6.89
    """
    model = load_model(scenario, overrides)
    with naming(scenario):
        return analyze_model(model)


def analyze_model(model: Model) -> Analysis:
    """The analysis of a model that is already built."""
    model.scenario.require_sensors("an exact analysis")
    if obstacle := next(_obstacles(model), None):
        raise InputError(f"there is no exact analysis, because {obstacle}; {_SIMULATE}")
    tests = {centre.name: _tests(centre) for centre in model.centres}
    times = {name: _stopping_times(pair) for name, pair in tests.items()}
    centres = {centre.name: _figures(model, centre, tests) for centre in model.centres}
    return Analysis(
        centres=centres,
        stopping={name: found for name, found in times.items() if found},
        formulas={c.name: formulas(c, model.scenario.test, tests[c.name]) for c in model.centres},
        notes=list(_notes(model, centres, times)),
        scenario=model.scenario,
    )


def _obstacles(model: Model) -> Iterator[str]:
    scenario = model.scenario
    if model.has_memory or any(centre.traffic for centre in model.centres):
        yield (
            "its readings have memory or are played in their own order (a recorded source takes "
            'them as independent only with order = "shuffled")'
        )
    if scenario.race:
        yield "a [race] cuts the tests short"
    if scenario.garbles:
        yield "stuck or inverted sensors change the distribution of the symbols"
    for name, centre in scenario.centres.items():
        if centre.rule != "sprt":
            yield f'{name} has rule = "{centre.rule}", not an SPRT'
        if centre.kind == "learning":
            yield f"{name} changes its test as it learns"
        if scenario.network.seen_by(centre.link).loss == 1:
            yield f"every packet is lost on the way to {name}"


def check_one_walk(centre: CentreModel) -> None:
    """Refuse a centre whose statistic is not one walk of two steps."""
    if centre.llrs.shape[1] != 2:
        raise InputError(
            "symbols of more than one bit, or with side information, have no exact analysis; "
            + _SIMULATE
        )
    if not alike(centre.llrs, centre.truth):
        raise InputError(
            "unlike sensors have no exact analysis, because the order of their reports matters; "
            + _SIMULATE
        )
    if not centre.llrs.min() < 0 < centre.llrs.max():
        raise InputError(
            f"{centre.name} believes that a symbol tells nothing, so it may never decide; "
            f"move the threshold that it believes in, or {_SIMULATE}"
        )


def _tests(centre: CentreModel) -> Pair:
    check_one_walk(centre)
    found = centre.calibration
    pair = stoppings(centre.llrs[0], centre.truth[0], found.lower, found.upper)
    if max(test.performance.within for test in pair) > _WIDEST_BRACKET:
        raise InputError(
            f"{centre.name} drifts too little between thresholds too far apart for an exact "
            f"analysis; set nearer thresholds, or {_SIMULATE}"
        )
    return pair


def _figures(model: Model, centre: CentreModel, tests: dict[str, Pair]) -> CentreAnalysis:
    both = [test.performance for test in tests[centre.name]]
    h0, h1 = (
        ExactOutcome(samples=Estimate(value=each.samples), error=Estimate(value=each.error))
        for each in both
    )
    loosest = max(both, key=lambda each: each.within)
    return CentreAnalysis(
        kind=centre.settings.kind,
        thresholds=(centre.calibration.lower, centre.calibration.upper),
        calibration=centre.calibration.method,
        method=loosest.method,
        within=loosest.within or None,
        h0=h0,
        h1=h1,
        gap=_gap(model, centre, tests),
    )


def _gap(model: Model, centre: CentreModel, tests: dict[str, Pair]) -> Estimate | None:
    reference, prior = model.centres[model.reference], model.scenario.test.prior_h1
    if not model.has_fair_gap(list(tests).index(centre.name)):
        return None
    own, other = ([test.performance for test in tests[c.name]] for c in (centre, reference))
    if any(each.within for each in own + other):
        return None
    h0, h1 = (a.samples - b.samples for a, b in zip(own, other, strict=True))
    return Estimate(value=(1 - prior) * h0 + prior * h1)


def _stopping_times(pair: Pair) -> dict[str, StoppingTime]:
    times = {}
    for hypothesis, test in enumerate(pair):
        if stopped_by := test.distribution():
            first, *middle, last = quantiles(stopped_by, np.array([_TAIL, *SHARES, 1 - _TAIL]))
            if last <= MAX_POINTS:
                samples = np.arange(1, last + 1)
            else:
                samples = np.unique(np.geomspace(first, last, MAX_POINTS).round().astype(np.int64))
            times[f"h{hypothesis}"] = StoppingTime(
                quantiles={f"{share:g}": int(n) for share, n in zip(SHARES, middle, strict=True)},
                samples=samples.tolist(),
                stopped=np.maximum.accumulate(stopped_by(samples)).tolist(),
            )
    return times


def _notes(
    model: Model, centres: dict[str, CentreAnalysis], times: dict[str, dict[str, StoppingTime]]
) -> Iterator[str]:
    if model.scenario.monitor:
        yield "The figures are for one decision under one hypothesis, not for a whole stream."
    if model.scenario.mortal or model.scenario.test.max_time:
        yield "The figures are for tests that run to their end, past any cap or death of sensors."
    yield from source_notes(model)
    yield from cipher_notes(model.scenario, model.groups)
    for centre in model.centres:
        yield from centre.notes()
        if within := centres[centre.name].within:
            yield (
                f"{centre.name} has too large a lattice to sum, so its figures are not exact: "
                f"Wald's identities prove them to within {100 * within:.2g}%."
            )
        if len(times[centre.name]) < 2:
            yield f"{centre.name} takes too many samples for the distribution of its stopping time."


def formulas(
    centre: CentreModel, bounds: Bounds, tests: tuple[Stopping, Stopping]
) -> dict[str, list[Formula]]:
    """By hypothesis. A form that has no finite, positive value here is left out."""
    errors = bounds.alpha, bounds.beta
    if centre.settings.thresholds != "calibrated":
        errors = tests[0].performance.error, tests[1].performance.error
    forms = _asymptotic_forms(centre, errors)
    found = {}
    for hypothesis, test in enumerate(tests):
        found[f"h{hypothesis}"] = [
            Formula(equation=first + hypothesis, figure="samples", exact=False, value=value)
            for first, values in forms.items()
            if 0 < (value := values[hypothesis]) < math.inf
        ]
        if centre.settings.kind == "mismatched":
            found[f"h{hypothesis}"] += _closed_forms(test, hypothesis)
    return found


def _asymptotic_forms(centre: CentreModel, errors: asymptotic.Errors) -> dict[int, list[float]]:
    """Values under H0 and H1, by the number of the equation for H0."""
    truth, llrs = centre.truth[0], centre.llrs[0] / UNIT
    if centre.settings.kind != "mismatched":
        return {
            13: asymptotic.matched_dominant(truth, errors).tolist(),
            74: asymptotic.matched_leading(truth, errors).tolist(),
        }
    if abs(centre.llrs).max() == CERTAIN:
        return {}
    return {
        52: asymptotic.mismatched_dominant(llrs, truth, errors).tolist(),
        76: asymptotic.mismatched_leading(llrs, truth, errors).tolist(),
    }


def _closed_forms(test: Stopping, hypothesis: int) -> Iterator[Formula]:
    if ruin := test.ruin:
        equation = 36 + 2 * hypothesis + (ruin.tilt == 0)
        yield Formula(equation=equation, figure="samples", exact=True, value=ruin.mean_samples)
        yield Formula(equation=46 + hypothesis, figure="error", exact=True, value=ruin.upper_chance)
