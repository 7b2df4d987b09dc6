"""From a tally to a result: the estimates, and what may honestly be claimed from them."""

import math
from collections.abc import Container, Iterator
from itertools import product
from typing import Any

from agents.memory.processes import Recording
from agents.rng import draw, name_key
from netsim.clock import NEVER, SECOND
from netsim.engines.custom import Custom
from netsim.engines.importance import TiltedRun, Weights, cost_of_a_trial
from netsim.engines.plan import Plan
from netsim.engines.runner import choose_engine
from netsim.errors import InputError
from netsim.estimates import Bound, Estimate, share
from netsim.results import result
from netsim.results.frames import BREAKS_BOUNDS
from netsim.results.lead import has_lead, lead_of, paired_mean, with_summaries
from netsim.results.network import alarm_spacing, network_figures, network_notes, share_heard
from netsim.results.recorded import as_recordings_allow, source_notes
from netsim.results.replicates import Replicates, replicate
from netsim.results.result import Result
from netsim.results.tally import Tally
from netsim.results.windows import window_figures
from netsim.scenario.beliefs.ciphers import cipher_notes


def summarise(
    plan: Plan,
    tally: Tally,
    engine: str,
    *,
    interrupted: bool = False,
    custom: Custom | None = None,
    widened: bool = True,
    replicated: bool = True,
    threads: int = 1,
) -> result.Result:
    """The result of the trials in a tally. If `widened`, it allows for short recordings.

    Only if `replicated` does it make the further runs behind the intervals of delivery and latency.
    """
    model, centres = plan.model, {}
    replicated_now = replicated and not (custom or interrupted)
    replicates = replicate(plan, tally, threads) if replicated_now else None
    tests = {
        index: centre
        for index, centre in enumerate(model.centres)
        if centre.sequential
        and not (custom and centre.name in custom.detectors)
        and not model.scenario.network_alone
    }
    for index, (name, settings) in enumerate(model.scenario.centres.items()):
        if model.scenario.network_alone:
            heard = share_heard(tally, index)
            centres[name] = result.CentreResult(kind=settings.kind, rule="none", heard=heard)
            continue
        rule = (
            "custom"
            if custom and name in custom.detectors
            else "faults"
            if model.homes
            else settings.rule
        )
        if plan.config.monitoring:
            figures = _stream_figures(plan, tally, index, replicates)
        else:
            figures = {f"h{h}": _outcome(plan, tally, index, h) for h in plan.hypotheses}
            figures["gap"] = None if custom else _gap(plan, tally, index)
        figures["lead"] = lead_of(plan, tally, index)
        if test := tests.get(index):
            figures |= {"thresholds": test.spec.thresholds, "calibration": test.calibration.method}
            if test.screens and (health := tally.health.get(index)) is not None:
                figures["health"] = dict(
                    sorted(health.items(), key=lambda item: (len(item[0]), item[0]))
                )
        centres[name] = result.CentreResult(kind=settings.kind, rule=rule, **figures)
    if widened:
        centres = as_recordings_allow(plan, tally.trials, centres, custom)
    centres = with_summaries(plan, centres)
    network = network_figures(plan, tally, replicates)
    if network and network.energy_per_decision and _undecided(tally, plan.config.reference):
        energy = network.energy_per_decision.censored("lower")
        network = network.model_copy(update={"energy_per_decision": energy})
    traffic = {key: tally.totals[key] for key in ("sent", "delivered")}
    return result.Result(
        engine=engine,
        schedule=choose_engine(plan, engine).schedule,
        seed=plan.config.seed,
        trials=tally.trials,
        fingerprint=tally.fingerprint,
        packets=result.Packets(**traffic, late=tally.totals["late"] if model.homes else None),
        centres=centres,
        network=network,
        notes=[
            *_notes(plan, tally, tests, interrupted, bool(custom)),
            *network_notes(plan, tally, replicated and not replicates),
        ],
        interrupted=interrupted,
        scenario=model.scenario,
        **_verdicts(plan, tally),
    )


def _verdicts(plan: Plan, tally: Tally) -> dict[str, Any]:
    if not (homes := plan.model.homes):
        return {}
    from netsim.meters.checking import Checked  # noqa: PLC0415 - it loads the table readers

    checked = Checked.of(tally.verdicts.get(plan.config.reference, []), homes.unmonitored)
    return {
        "windows": checked.windows,
        "unchecked": checked.unchecked,
        "incidents": checked.incidents,
        "unmonitored": list(homes.unmonitored),
        "reasons": homes.unmonitored,
    }


_DETOUR = 2
"""The samples that a report against the drift costs: itself, and one to undo it."""


def _outcome(plan: Plan, tally: Tally, centre: int, hypothesis: int) -> result.Outcome:
    jump = 0 if plan.model.centres[centre].settings.samples else _DETOUR
    bound: Bound | None = "lower" if tally.counts["undecided", centre, hypothesis] else None

    def share_of(what: str) -> Estimate:
        return share(tally.counts[what, centre, hypothesis], tally.trials)

    return result.Outcome(
        samples=tally.sums["samples", centre, hypothesis].mean(jump=jump).censored(bound),
        time=tally.sums["time", centre, hypothesis].mean(SECOND).censored(bound),
        error=share_of("error"),
        undecided=share_of("undecided"),
        first=share_of("first") if has_lead(plan, centre) else None,
        first_wrong=share_of("first and wrong") if has_lead(plan, centre) else None,
        forced_error=_guesses(plan, tally, centre, hypothesis),
    )


def _guesses(plan: Plan, tally: Tally, centre: int, hypothesis: int) -> result.Guesses | None:
    guesses = tally.counts["undecided", centre, hypothesis]
    if not (plan.model.scenario.race and guesses) or centre == plan.config.reference:
        return None
    prior, ways = plan.model.scenario.test.prior_h1, ("statistic", "last symbol")
    wrong = {way: [tally.counts[way, centre, h] for h in (0, 1)] for way in ways}
    best = min(ways, key=lambda way: (1 - prior) * wrong[way][0] + prior * wrong[way][1])
    statistic, last, least = (share(wrong[way][hypothesis], guesses) for way in (*ways, best))
    return result.Guesses(statistic=statistic, last_symbol=last, best=least)


def _undecided(tally: Tally, centre: int) -> int:
    return tally.counts["undecided", centre, 0] + tally.counts["undecided", centre, 1]


def _breaks_bounds(plan: Plan, tally: Tally, centre: int) -> bool:
    """Whether its errors pass a bound by far more than chance allows."""
    test, fixed = plan.model.scenario.test, plan.model.centres[centre].settings.samples
    allowed = [bound * tally.trials for bound in (test.alpha, 1 if fixed else test.beta)]
    if any(isinstance(sensor.process, Recording) for sensor in plan.model.sensors):
        return (
            False  # Its trials repeat a few tests, and the calibration's note says what they show.
        )
    return any(
        tally.counts["error", centre, hypothesis] > mean + 5 * math.sqrt(mean) + 3
        for hypothesis, mean in enumerate(allowed)
    )


def _gap(plan: Plan, tally: Tally, centre: int) -> Estimate | None:
    """Only where it is fair, and where the run itself shows nothing to the contrary."""
    pair = (centre, plan.config.reference)
    if not plan.model.has_fair_gap(centre) or any(
        _undecided(tally, each) or _breaks_bounds(plan, tally, each) for each in pair
    ):
        return None
    return paired_mean(plan, tally, "gap", centre, jump=_DETOUR)


def _stream_figures(
    plan: Plan, tally: Tally, centre: int, replicates: Replicates | None
) -> dict[str, Any]:
    def count(what: str) -> int:
        return tally.counts[what, centre, 0]

    figures: dict[str, Any] = {
        "decisions": result.Decisions(h0=count("decided h0"), h1=count("decided h1"))
    }
    if homes := plan.model.homes:
        verdicts = tally.verdicts.get(centre)
        windows = None if verdicts is None else window_figures(homes, verdicts, bool(plan.network))
        return figures | {"windows": windows}
    alarms, early = count("false alarms"), count("early decisions")
    watched = tally.totals["time before change"] / SECOND
    only_alarms = plan.model.centres[centre].settings.rule == "cusum"
    figures["false_alarms"] = result.FalseAlarms(
        count=alarms,
        share=share(alarms, early) if early and not only_alarms else None,
        mean_time=alarm_spacing(alarms, watched, centre, replicates) if watched else None,
    )
    if decisions := count("decided h0") + count("decided h1"):
        figures["samples_per_decision"] = count("samples") / decisions
    if plan.config.change_at != NEVER:
        delays = tally.sums["delay", centre, 0]
        bound: Bound | None = "lower" if delays.count < tally.trials else None
        figures["change"] = result.Change(
            detected=share(delays.count, tally.trials),
            delay=delays.mean(SECOND).censored(bound) if delays.count else None,
            first=share(count("first"), tally.trials) if has_lead(plan, centre) else None,
        )
    return figures


def _notes(
    plan: Plan, tally: Tally, tests: Container[int], interrupted: bool, customised: bool
) -> Iterator[str]:
    if interrupted and plan.config.monitoring:
        yield f"Interrupted after {tally.totals['time'] / SECOND:,.6g} simulated seconds in all."
    elif interrupted:
        yield f"Interrupted after {tally.trials:,} of {plan.model.scenario.trials:,} trials."
    if plan.model.scenario.sweep:
        yield "This is the scenario's own point; `netsim sweep` runs its grid."
    yield from plan.model.scenario.idle_keys()
    if plan.model.scenario.garbles:
        yield "Thresholds take no account of faulty sensors, whose weight only screening bounds."
    yield from source_notes(plan.model)
    yield from cipher_notes(plan.model.scenario, plan.model.groups)
    lost = tally.totals["collision"] + tally.totals["channel_busy"]
    if lost > 9 * tally.totals["delivered"]:
        yield "The medium is overloaded: it loses over nine reports for each that it delivers."
    if customised and not plan.model.homes:
        yield "Thresholds come from the scenario alone, so your own parts may break the bounds."
    for index, centre in enumerate(plan.model.centres):
        yield from centre.notes() if index in tests else ()
        if _breaks_bounds(plan, tally, index):
            yield BREAKS_BOUNDS.format(centre.name)
        if undecided := _undecided(tally, index):
            cap = plan.config.horizon / SECOND
            trials = f"{undecided:,} trial{'s' * (undecided > 1)}"
            when = f"in {trials} at the cap of {cap:,.6g} s (test.max_time)"
            if plan.model.scenario.race and index != plan.config.reference:
                when = "at the silence in some trials"
            yield (
                f"{centre.name} was undecided {when}, so its mean samples and time are lower "
                "bounds (≥)."
            )


_WANTED_MARGIN = 0.01
_DOUBTFUL_MARGIN = 0.05
_TRIALS_IN_A_ROUND = 10_000
_MOST_ROUNDS = 40
_BUDGET = 1e8


def check_measurable(plan: Plan, customised: bool) -> None:
    """Refuse a run whose errors importance sampling cannot measure."""
    scenario = plan.model.scenario
    for present, what in (
        (scenario.network_alone, "sensors that have no source"),
        (scenario.monitor, "[monitor]"),
        (scenario.meters, "[meters]"),
        (scenario.race, "[race]"),
        (scenario.garbles, "stuck, inverted, lying or chatty sensors"),
        (any(centre.traffic for centre in plan.model.centres), "a source with memory"),
        (customised, "your own parts"),
    ):
        if present:
            raise InputError(f"importance sampling (--rare) cannot be combined with {what}")


def with_rare_errors(plan: Plan, result: Result) -> Result:
    """After Ctrl-C the result is marked as interrupted, and the errors left are plain counts."""
    centres, notes = dict(result.centres), ["Errors are measured by importance sampling."]
    interrupted = False
    for (index, centre), hypothesis in product(enumerate(plan.model.centres), (0, 1)):
        weights, key = Weights(), f"h{hypothesis}"
        try:
            if (
                not interrupted
                and centre.settings.rule == "sprt"
                and centre.settings.kind != "learning"
            ):
                weights = _measure(plan, index, hypothesis)
        except KeyboardInterrupt:
            interrupted = True
        # A wide interval means a few heavy weights, and then the interval itself cannot be trusted.
        if not weights.total or weights.margin > _DOUBTFUL_MARGIN * weights.mean:
            notes.append(
                f"{centre.name}'s error under H{hypothesis} could only be counted plainly."
            )
            continue
        low, high = weights.mean - weights.margin, min(weights.mean + weights.margin, 1)
        error = Estimate(value=weights.mean, low=low, high=high)
        outcome = getattr(centres[centre.name], key).model_copy(update={"error": error})
        centres[centre.name] = centres[centre.name].model_copy(update={key: outcome})
    changes = {"centres": centres, "notes": result.notes + notes, "interrupted": interrupted}
    return result.model_copy(update=changes)


def _measure(plan: Plan, centre: int, hypothesis: int) -> Weights:
    run = TiltedRun(plan, centre, hypothesis, seed=draw(plan.config.seed, name_key("rare")))
    calibration = plan.model.centres[centre].calibration
    affordable = max(200, int(_BUDGET / cost_of_a_trial(plan)))
    size, weights = min(_TRIALS_IN_A_ROUND, affordable), Weights()
    for start in range(0, min(affordable, _MOST_ROUNDS * size), size):
        weights += run.weigh(calibration.lower, calibration.upper, range(start, start + size))
        if not weights.total or weights.margin <= _WANTED_MARGIN * weights.mean:
            break
    return weights
