"""`netsim.compare`: five schemes against three eavesdroppers, on a scenario's own network."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from netsim.analysis.designing import checked_budget, design
from netsim.analysis.spec import remove_design
from netsim.clock import SECOND
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine, run_trials, thread_count
from netsim.errors import InputError
from netsim.estimates import Estimate, share, weighted_sum
from netsim.io.files import (
    check_free,
    keeping,
    together,
    user_path,
    versioned_json,
    write_text,
)
from netsim.results.lead import by_priors, overall
from netsim.results.result import Outcome, Result
from netsim.results.summary import summarise
from netsim.results.tally import Tally
from netsim.scenario.files import ScenarioLike, as_table, as_toml, load, naming, validated
from netsim.scenario.schema import Scenario
from netsim.studies.comparison import Comparison, Contender, Scheme

SCHEMES = {
    "none": "no protection",
    "paper": "the paper's flips",
    "joint": "the joint design",
    "channel": "each symbol is inverted by its fading gain to the legitimate centre",
    "keyed": "reports are sealed with a key",
}
EAVESDROPPERS = {"naive": "mismatched", "learning": "learning", "informed": "informed"}
"""The `kind` of each."""
PAPER_SLOWDOWN = (0.265, 0.2077)

_DESIGNS: dict[str, dict[str, Any]] = {"paper": {"method": "paper"}, "joint": {}}
_TRIALS = 2000
_PLACE = ("position", "gateways", "nodes", "link", "taps", "memory")
_DATA, _PICTURE = "comparison.json", "comparison.png"
_KIND, _VERSION = "comparison", 1


def compare(
    scenario: ScenarioLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    trials: int | None = None,
    max_slowdown: Sequence[float] = PAPER_SLOWDOWN,
    margin: float = 0.05,
    out: str | Path | None = None,
    force: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Comparison:
    """No protection, the paper's flips, the joint design, and the channel and keyed ciphers.

    Each takes the place of the scenario's own protection, and meets a naive, a learning and an
    informed eavesdropper where the scenario's first one stands. `trials` is by default the
    scenario's, up to 2,000. `max_slowdown` and `margin` are those of `design`. `out` names a folder
    for the figures, a picture and each scheme's scenario; only `force` replaces them.
    """
    budget = checked_budget(max_slowdown, "joint", margin), margin
    folder = None if out is None else user_path(out)
    if folder:
        names = _DATA, _PICTURE, *(f"{name}.toml" for name in SCHEMES)
        check_free(*(folder / name for name in names), force=force)
    overrides = {**(overrides or {}), **({} if trials is None else {"trials": trials})}
    given = load(scenario, overrides)
    schemes: dict[str, Scheme] = {}
    said: defaultdict[str, dict[str, None]] = defaultdict(dict)
    with naming(scenario):
        plain = _unprotected(given, keep_trials="trials" in overrides)
        for number, name in enumerate(SCHEMES):
            try:
                protected, description, notes = _protected(given, plain, name, *budget)
                results = {}
                for step, (label, result) in enumerate(_runs(protected, given), 1):
                    results[label] = result
                    if progress:
                        progress((number + step / len(EAVESDROPPERS)) / len(SCHEMES))
            except InputError as error:
                reason = str(error).removeprefix("scenario: ")
                if not schemes:
                    raise InputError(reason) from None
                schemes[name] = Scheme(description=SCHEMES[name], reason=reason)
                continue
            schemes[name] = _scheme(description, results, schemes.get("none"))
            for note in (*notes, *_shared_notes(results["informed"])):
                said[note][name] = None
    ran = sum(not scheme.reason for scheme in schemes.values())
    comparison = Comparison(
        seed=plain.seed,
        trials=plain.trials,
        guess=max(plain.test.prior_h1, 1 - plain.test.prior_h1),
        schemes=schemes,
        notes=[
            *_notes(given, schemes),
            *(n if len(of) == ran else f"Under {', '.join(of)}: {n}" for n, of in said.items()),
        ],
        scenario=plain,
    )
    if folder:
        with keeping(comparison):
            _save(comparison, folder, force)
    return comparison


def _eavesdropper(scenario: Scenario) -> str | None:
    return next((name for name, c in scenario.centres.items() if c.kind != "matched"), None)


def _unprotected(scenario: Scenario, keep_trials: bool) -> Scenario:
    """Single decisions by two calibrated SPRTs: the legitimate one, then the naive eavesdropper.

    Both keep their names, which name their links' noise.
    """
    scenario.require_sensors("a comparison")
    table = as_table(scenario)
    centres = table["centres"]
    legitimate = next((name for name, c in centres.items() if c["kind"] == "matched"), None)
    if legitimate is None:
        raise InputError('a comparison needs a legitimate centre; add one with kind = "matched"')

    def placed_as(name: str) -> dict[str, Any]:
        nodes = {"nodes": [name]} if scenario.network.links else {}
        return nodes | {key: value for key, value in centres[name].items() if key in _PLACE}

    other = _eavesdropper(scenario)
    place = placed_as(other or legitimate)
    if other is None:
        other = "efc2" if legitimate == "efc" else "efc"
        place["link"] = place.get("link", {}) | {"correlation": 0}
    table["centres"] = {
        legitimate: {"kind": "matched", **placed_as(legitimate)},
        other: {"kind": EAVESDROPPERS["naive"], **place},
    }
    remove_design(table["sensors"])
    for group in table["sensors"]:
        group.update(cipher=None, reciprocity=1)
    if not keep_trials:
        table["trials"] = _TRIALS if scenario.monitor else min(scenario.trials, _TRIALS)
    return validated(table | {"monitor": None, "sweep": None}, Path())


def _protected(
    given: Scenario, plain: Scenario, name: str, max_slowdown: Sequence[float], margin: float
) -> tuple[Scenario, str, list[str]]:
    """The scenario under a scheme, the scheme in words, and notes on it."""
    if name in _DESIGNS:
        found = design(plain, max_slowdown, margin=margin, **_DESIGNS[name])
        words = f"{SCHEMES[name]}, with flip = [{found.flip[0]:.4g}, {found.flip[1]:.4g}]"
        if found.at != found.public_at:
            words += f" and a secret threshold of {found.at:.4g} in place of {found.public_at:.4g}"
        notes = []
        if any(s > most + 1e-9 for s, most in zip(found.slowdown, max_slowdown, strict=True)):
            notes.append("The slowdown is over the budget; `netsim design` says why.")
        return found.scenario, words, notes
    if name == "none":
        return plain, SCHEMES[name], []
    table = _under(name, given, plain)
    if not plain.test.max_time:
        # On noise the others would run on far beyond the cap that suits the best of them. Both
        # ciphers get one cap, or their leads would differ by their caps alone.
        caps, informed = [], {f"centres.{list(plain.centres)[1]}.kind": "informed"}
        for cipher in ("channel", "keyed"):
            with suppress(InputError):
                ciphered = validated(_under(cipher, given, plain), Path())
                caps.append(prepare(ciphered, informed).config.horizon / SECOND)
        table["test"]["max_time"] = max(caps, default=None)
    return validated(table, Path()), SCHEMES[name], []


def _under(cipher: str, given: Scenario, plain: Scenario) -> dict[str, Any]:
    table = as_table(plain)
    for group, own in zip(table["sensors"], given.sensors, strict=True):
        group.update(cipher=cipher, reciprocity=own.reciprocity if cipher == "channel" else 1)
    return table


def _runs(protected: Scenario, given: Scenario) -> Iterator[tuple[str, Result]]:
    """A run for each eavesdropper, so that all three meet the very same link."""
    _, name = protected.centres
    own = given.centres.get(name, protected.centres[name])
    learnt = own.model_dump(include={"history", "outcomes"})
    for label, kind in EAVESDROPPERS.items():
        keys = {"kind": kind} | (learnt if kind == "learning" else {})
        plan = prepare(protected, {f"centres.{name}.{key}": v for key, v in keys.items()})
        engine, tally, trials = choose_engine(plan), Tally(), range(protected.trials)
        digest = partial(Tally.of, plan)
        if not run_trials(plan, engine, trials, thread_count(None), digest, tally.add):
            raise KeyboardInterrupt  # One run's figures are no part of a comparison.
        yield label, summarise(plan, tally, engine.name, replicated=False)


def _scheme(description: str, results: dict[str, Result], unprotected: Scheme | None) -> Scheme:
    naive = results["naive"]
    legitimate, other = naive.centres
    eavesdroppers = {}
    for label, result in results.items():
        lead, added = result.centres[other].lead, None
        base = unprotected.eavesdroppers[label].lead if unprotected else lead
        if unprotected and lead and base:
            added = weighted_sum([(1, lead), (-1, base)])
        eavesdroppers[label] = _contender(result, other, network_lead=base, scheme_lead=added)
    energy = naive.network.energy_per_decision if naive.network else None
    return Scheme(
        description=description,
        legitimate=_contender(naive, legitimate, energy=energy),
        eavesdroppers=eavesdroppers,
        scenario=naive.scenario,
    )


def _contender(result: Result, name: str, **more: Estimate | None) -> Contender:
    centre, prior = result.centres[name], result.scenario.test.prior_h1
    figures = ["samples", "time", "error", "undecided"] + ["first"] * bool(centre.lead)
    return Contender(
        **{figure: overall(centre, figure, prior) for figure in figures},
        right=weighted_sum(
            (w, _right(each, result.trials)) for w, each in by_priors(centre, prior)
        ),
        lead=centre.lead,
        summary=centre.summary,
        **more,
    )


def _right(outcome: Outcome, trials: int) -> Estimate:
    """All trials less those decided wrongly, guessed wrongly or left open."""
    error, guesses = outcome.error, outcome.forced_error
    lost = error.value + outcome.undecided.value * (guesses.best.value if guesses else 1)
    right = share(round((1 - lost) * trials), trials)
    # A short recording widens the interval of the errors, and so this one.
    low = min(right.low or 0, right.value - ((error.high or 0) - error.value))
    high = max(right.high or 1, right.value + (error.value - (error.low or 0)))
    return Estimate(value=right.value, low=max(low, 0), high=min(high, 1))


def _shared_notes(result: Result) -> Iterator[str]:
    """The table shows how the eavesdropper fares."""
    _, other = result.centres
    return (note for note in result.notes if not note.startswith(f"{other} "))


def _notes(given: Scenario, schemes: dict[str, Scheme]) -> Iterator[str]:
    if other := _eavesdropper(given):
        yield f"Each eavesdropper has the place and the link of {other}."
    else:
        yield (
            "The scenario has no eavesdropper, so each stands beside the legitimate centre, far "
            "enough from it to have fading of its own."
        )
    yield (
        "Every centre runs an SPRT that is calibrated for the scheme where it can be, which for "
        "the naive eavesdropper is a best case, since it could not do that."
    )
    if given.monitor:
        yield "The figures are of single decisions, so [monitor] is left out."
    everyone = [each for scheme in schemes.values() for each in scheme.contenders.values()]
    if given.race:
        yield "An eavesdropper that is undecided at the silence guesses, and may be right."
    if any(each.undecided.value for each in everyone):
        yield (
            "Undecided trials cut a mean off: ≥ and ≤ mark a bound, and ~ a difference of two "
            "such means, which bounds nothing."
        )
    if not any(each.energy for each in everyone):
        yield "Energy needs a network.radio or a network.airtime."


def _save(comparison: Comparison, folder: Path, force: bool) -> None:
    from netsim.studies.comparison_picture import draw_comparison  # noqa: PLC0415

    with together():
        write_text(folder / _DATA, versioned_json(_KIND, _VERSION, comparison.to_dict()), force)
        for name, scheme in comparison.schemes.items():
            if scheme.scenario:
                write_text(folder / f"{name}.toml", as_toml(scheme.scenario), force)
        draw_comparison(comparison, folder / _PICTURE, force)
