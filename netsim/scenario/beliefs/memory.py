"""What a centre believes and where it stops, when its sensors' readings have memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.replay import Goal, calibrate_by_replay, supports_at
from agents.calibration.tables import learn
from agents.calibration.thresholds import Calibration, Support, unmet
from agents.calibration.traffic import GroupTraffic
from agents.centre import Memory
from agents.memory.contexts import CONTEXTS, bits_of, codes_of
from agents.packet import MISSING
from agents.sensor import SensorDesign
from agents.trust.model_check import Tolerance, tolerance_for
from netsim.errors import InputError
from netsim.scenario.beliefs import ciphers
from netsim.scenario.beliefs.refit import load_refit
from netsim.scenario.centres import Centre
from netsim.scenario.schema import Scenario

MAX_SENSORS, MAX_KINDS = 1_000_000, 64
_ERRORS = ("false alarms", "misses")
_SAMPLE, _MOST_IN_A_SAMPLE = 1 << 19, 4096


class Heard(NamedTuple):
    """One group's traffic as it reaches a centre, and as that centre takes it to be."""

    real: GroupTraffic
    believed: GroupTraffic


def traffic_of(
    scenario: Scenario, sensors: Sequence[SensorDesign], centre: Centre
) -> list[Heard | None]:
    """For each group; None where its readings are independent, or a cipher makes them so."""
    refitted = load_refit(centre.refit, scenario, sensors) if centre.refit else {}
    found: list[Heard | None] = []
    for group, design in zip(scenario.sensors, sensors, strict=True):
        if ciphers.is_blind(scenario, group, centre):
            found.append(None)
        elif real := refitted.get(group.name):
            found.append(Heard(real, real))
        elif design.process:
            channel = design.flips @ ciphers.reception(scenario, group, centre, design.levels)
            real = GroupTraffic.through(design.process, design.quantizer, channel, group.count)
            public = GroupTraffic.through(
                design.process, design.public_quantizer, np.eye(design.levels), group.count
            )
            found.append(Heard(real, real if centre.kind in ("matched", "informed") else public))
        else:
            found.append(None)
    if any(found) and sum(group.count for group in scenario.sensors) > MAX_SENSORS:
        raise InputError(f"sources with memory are limited to {MAX_SENSORS:,} sensors")
    if len(set(found)) > MAX_KINDS:
        raise InputError(f"sources with memory are limited to {MAX_KINDS} unlike groups")
    return found


def beliefs(traffic: Sequence[Heard | None], independent: Floats) -> tuple[Floats, Memory]:
    """The belief with no context, in which a recording rules nothing out, and that with them."""
    belief, bits = independent.copy(), np.array([bits_of(pmf) for pmf in independent])
    pmf = np.repeat(belief[:, :, None], CONTEXTS, axis=2)
    for group, heard in enumerate(traffic):
        if heard:
            learnt, levels = learn(heard.believed), heard.believed.levels
            pmf[group, ..., :levels], bits[group, :levels] = learnt.pmf, learnt.bits
            if heard.believed.recorded:
                belief[group, :, :levels] = learnt.shares
    return belief, Memory(pmf, bits)


def calibrated(
    traffic: Sequence[Heard],
    others: Calibration | None,
    centre: Centre,
    bounds: tuple[float, float],
) -> Calibration:
    """Thresholds that are wide enough for each kind of group, and for the independent `others`."""
    goal, learning = Goal(centre.rule, bounds, centre.samples), centre.kind == "learning"
    each = [
        calibrate_by_replay(
            real.essential(),
            (real if learning else believed).essential(),
            goal,
            centre.memory and not learning,
        )
        for real, believed in dict.fromkeys(traffic)
    ]
    parts = [*each, *filter(None, [others])]
    if failed := [part for part in parts if part.method in ("unattainable", "unproven")]:
        reason = "on some sensors' reports its statistic drifts the wrong way"
        return failed[0] if len(failed) == len(parts) else unmet("unproven", reason, *bounds)
    upper = max(part.upper for part in parts)
    lower = upper if centre.samples else min(part.lower for part in parts)
    supports = _weakest(part.supports for part in each)
    found = Calibration(lower, upper, parts[0].method, "", supports, max(p.spread for p in parts))
    if learning:
        note = "takes readings for independent, so it may break the bounds as it learns."
        return replace(found, method="borrowed", note=note)
    if any(part.method == "cautious" for part in parts):
        found = replace(found, method="cautious")
    elif len(parts) > 1:
        found = replace(found, method="safe")
    return replace(found, note=" ".join(_remarks(found, any(h.real.recorded for h in traffic))))


def support_of(
    traffic: Sequence[Heard | None], centre: Centre, found: Calibration, bounds: tuple[float, float]
) -> tuple[Support, ...]:
    """What the recordings show of these thresholds, however they were found."""
    goal, contexts = (
        Goal(centre.rule, bounds, centre.samples),
        centre.memory and centre.kind != "learning",
    )
    return found.supports or _weakest(
        supports_at(heard.real, heard.believed, goal, contexts, found.lower, found.upper)
        for heard in dict.fromkeys(traffic)
        if heard and heard.real.recorded
    )


def _weakest(groups: Iterable[tuple[Support, ...]]) -> tuple[Support, ...]:
    sides = (np.array(side).T.tolist() for side in zip(*filter(None, groups), strict=True))
    return tuple(Support(max(shown), min(tests), max(error)) for shown, tests, error in sides)


def _remarks(found: Calibration, recorded: bool) -> Iterator[str]:
    pairs = zip(_ERRORS, found.supports, strict=False)
    shown = " and ".join(
        f"{name} below {support.shown:.2g}" if support.shown < 0.5 else f"no bound on {name}"
        for name, support in sorted(pairs, key=lambda pair: pair[1].shown >= 0.5)
    )
    if found.method == "cautious" and recorded:
        yield (
            "has cautious thresholds, because the recording is too short or too changeable to show "
            "the bounds that were asked for. On readings that it did not learn from, it shows "
            f"{shown}."
        )
    elif found.method == "cautious":
        yield f"has cautious thresholds: its tests are too long to simulate many. It shows {shown}."
    elif recorded:
        yield f"is calibrated by replay. On readings that it did not learn from, it shows {shown}."
    else:
        yield (
            "is calibrated by simulating the source's memory. Errors rarer than about 1e-3 follow "
            "from the exponential tail that was fitted there."
        )
    if found.method == "safe":
        yield "It has the widest thresholds that any group needs, so it shows no gap."


def tolerance_of(traffic: Sequence[Heard | None], ones: Floats, contexts: bool) -> Tolerance:
    """The misfit that a live check must allow, from the probability of a 1 in each context."""
    found = [Tolerance()]
    for heard, group in {heard: group for group, heard in enumerate(traffic)}.items():
        if heard:
            real, bits = heard.real, learn(heard.real).bits
            sensors = min(real.sensors, _MOST_IN_A_SAMPLE) if real.shared else 1
            tapes = [real.learnt(hypothesis, _SAMPLE, sensors, "check") for hypothesis in (0, 1)]
            tapes += [real.held_out(hypothesis) for hypothesis in (0, 1) if real.recorded]
            samples = [_as_heard(codes_of(tape, bits, len(tape)), bits, contexts) for tape in tapes]
            found.append(tolerance_for(ones[group], samples))
    return Tolerance(*np.max(found, axis=0).tolist())


def _as_heard(codes: np.ndarray, bits: Ints, contexts: bool) -> tuple[Ints, Ints, Ints]:
    came = codes != MISSING
    context, symbol = np.divmod(codes[came].astype(np.int64), len(bits))
    return np.nonzero(came)[1].copy(), context * contexts, bits[symbol]
