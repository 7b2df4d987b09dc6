"""What a finite recording adds to a result: wider intervals, the bounds shown, and a score.

Trials play the same held-out readings again and again. However many there are, they tell no more
of other readings than those do.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from agents.calibration.thresholds import Support
from agents.calibration.traffic import received
from agents.memory.processes import Recording, encoded
from agents.packet import MISSING, SymbolBatch
from netsim.engines.centres import RunningCentre
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.estimates import Estimate, share
from netsim.results.lead import overall
from netsim.results.result import CentreResult, Outcome
from netsim.results.scoring import Score, score
from netsim.scenario.beliefs.memory import support_of
from netsim.scenario.model import Model
from netsim.scenario.recorded import Recorded
from netsim.scenario.sources import Fitted

_STUDENT = 2.2
"""For the twelve blocks that a drift's standard error comes from."""


def as_recordings_allow(
    plan: Plan, trials: int, centres: dict[str, CentreResult], custom: Custom | None
) -> dict[str, CentreResult]:
    """The centres' figures, with intervals for other readings of the same kind."""
    model, found = plan.model, dict(centres)
    recorded = any(isinstance(sensor.process, Recording) for sensor in model.sensors)
    every = [
        support_of(c.traffic, c.settings, c.calibration, c.bounds) if recorded else ()
        for c in model.centres
    ]
    for index, (centre, supports) in enumerate(zip(model.centres, every, strict=True)):
        figures, changes = centres[centre.name], dict[str, object]()
        if centre.calibration.supports and figures.calibration:
            changes["shown"] = tuple(each.shown for each in centre.calibration.supports)
        if recorded:
            changes["score"] = _score(model, index, custom)
        if supports:  # A centre that a cipher blinds has none.
            for key, support in zip(("h0", "h1"), (supports[0], supports[-1]), strict=True):
                if outcome := getattr(figures, key):
                    changes[key] = _outcome(outcome, support, trials)
            for key in ("gap", "lead"):
                if paired := getattr(figures, key):
                    changes[key] = _widened(paired, max(s.drift_error for s in supports), -math.inf)
            if (alarms := figures.false_alarms) and alarms.share:
                rate = _share(alarms.share, supports[0].held_out_tests)
                mean_time = alarms.mean_time and _time_between(alarms.mean_time, alarms.share, rate)
                changes["false_alarms"] = alarms.model_copy(
                    update={"share": rate, "mean_time": mean_time}
                )
        found[centre.name] = figures.model_copy(update=changes)
    legitimate = found[model.centres[model.reference].name] if model.centres else None
    for centre, supports in zip(model.centres, every, strict=True):
        if (
            recorded
            and legitimate
            and legitimate.h0
            and not supports
            and (lead := found[centre.name].lead)
        ):
            time = overall(legitimate, "time", model.scenario.test.prior_h1)
            found[centre.name] = found[centre.name].model_copy(
                update={"lead": _no_surer(lead, time)}
            )
    return found


def _no_surer(lead: Estimate, time: Estimate) -> Estimate:
    """A lead over a blind centre is as unsure as the legitimate centre's own time."""
    if lead.low is None or lead.high is None or time.low is None or time.high is None:
        return lead
    low, high = lead.value - (time.high - time.value), lead.value + (time.value - time.low)
    return lead.model_copy(update={"low": min(lead.low, low), "high": max(lead.high, high)})


def _outcome(outcome: Outcome, support: Support, trials: int) -> Outcome:
    tests = 1 / (1 / trials + 1 / max(support.held_out_tests, 1))
    changes = {
        key: _widened(getattr(outcome, key), support.drift_error) for key in ("samples", "time")
    }
    for key in ("error", "first", "first_wrong"):
        if narrow := getattr(outcome, key):
            changes[key] = _share(narrow, tests)
    return outcome.model_copy(update=changes)


def _share(estimate: Estimate, tests: float) -> Estimate:
    wide = share(estimate.value * max(tests, 1), max(tests, 1))
    low, high = min(wide.low or 0, estimate.low or 0), max(wide.high or 0, estimate.high or 0)
    return Estimate(value=estimate.value, low=low * (low > 1e-4 * estimate.value), high=high)


def _time_between(mean: Estimate, narrow: Estimate, wide: Estimate) -> Estimate:
    low = (mean.low or 0) * (narrow.high or 1) / (wide.high or 1)
    if mean.high is None or not wide.low:
        return Estimate(value=low, low=low, bound="lower")
    return Estimate(value=mean.value, low=low, high=mean.high * (narrow.low or 0) / wide.low)


def _widened(estimate: Estimate, relative_error: float, least: float = 0) -> Estimate:
    if estimate.high is None:
        return estimate
    value = estimate.value
    margin = math.hypot(estimate.high - value, _STUDENT * relative_error * value)
    return estimate.model_copy(update={"low": max(least, value - margin), "high": value + margin})


def _score(model: Model, index: int, custom: Custom | None) -> Score | None:
    """One sensor plays the held-out readings as they came, over the centre's loss alone."""
    centre, sensor = model.centres[index], model.sensors[0]
    heard = centre.traffic[0] if centre.traffic else None
    if not (isinstance(sensor.process, Recording) and sensor.process.course and heard):
        return None
    (readings, truth), dim = sensor.process.course, sensor.quantizer.dim
    loss = model.scenario.network.seen_by(centre.settings.link).loss
    channel = sensor.flips if centre.settings.refit else np.array(heard.real.channel)
    tape = received(encoded(readings, sensor.quantizer), channel, loss, "course")[:, 0]
    turns = np.flatnonzero(tape != MISSING)
    batch = partial(SymbolBatch, model.registry.id_of(0), "", 0)
    batches = [
        batch(int(run[0]), 0, run[0] * model.groups[0].period, tape[run].astype(np.uint8).tobytes())
        for run in np.split(turns, np.flatnonzero(np.diff(turns) > 1) + 1)
        if len(run)
    ]
    make = (custom.detectors.get(centre.name) if custom else None) or centre.spec.new_centre
    decisions = RunningCentre(centre.name, make).take(batches)
    ends, hypotheses = (np.array([d[field] for d in decisions], np.int64) for field in (2, 1))
    return score(truth[dim - 1 :: dim][turns], ends, hypotheses)


def source_notes(model: Model) -> Iterator[str]:
    """What a reader must know about real readings."""
    sources = [group.source for group in model.scenario.sensors]
    if any(isinstance(sensor.process, Recording) for sensor in model.sensors):
        yield (
            "Trials play the last quarter of each recording, which calibration never saw. "
            "Intervals allow for how short that is."
        )
    if any(
        isinstance(s, Fitted) or (isinstance(s, Recorded) and s.order == "shuffled")
        for s in sources
    ):
        yield (
            "Readings are drawn independently, so these figures do not hold for real readings in "
            'their own order. For those, use a recorded source with order = "recorded".'
        )
