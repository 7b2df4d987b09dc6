"""Naming the meters that misbehave, and bounding their weight.

Meters are compared in rounds, and never by the clock. A round ends once most of the active meters
have been heard in it. So a backlog, or reports that come in batches, make no meter look odd.

- Stuck: a run of one symbol that neither hypothesis explains.
- At odds: a CUSUM of the meter's evidence against the hypothesis that most meters are sure of.
- Chatty: in three rounds, far more numbers than the rest of its group, and not from a backlog.
- Silent: unheard while the rest of its group sent many.

A meter that is stuck or at odds has no weight, and a chatty one keeps about its fair share. That
holds only while the sound meters outnumber the named ones.
"""

import math
from typing import NamedTuple

import numpy as np

from agents._jit import kernel, rule
from agents.arrays import Floats, Records, record_type, unsigned

PROBLEMS = ("stuck", "at odds", "chatty", "silent")
_STUCK, _AT_ODDS, _CHATTY, _SILENT = (1 << place for place in range(4))

METER = record_type(
    i8="problems group round next advance taken symbol strikes",
    f8="evidence level odds surprise credit missed thinning rate",
)
FLEET = record_type(
    i8="round symbols rows known active named heard newcomers taken turns last consensus changes "
    "namings",
    f8="leniency",
)
_GROUP = record_type(f8="information active heard log_advances log_rates")

_SURE, _SUREST, _LARGEST_STEP = 3.0, 6.0, 4.0
"""In natural-log units: a meter's evidence counts as a vote from the first, up to the second."""
_FALSE_NAMING = 1e-4
_CHATTER, _STRIKES = 3.0, 3
_SILENT_ROUNDS, _SILENT_NUMBERS = 12, 40.0


class Screens(NamedTuple):
    """Each centre's view of the meters. The first axis is the centre's."""

    steps: Floats
    """[centre, group, context, bit, 2]: a bit's LLR, and its least surprise."""
    meters: Records
    groups: Records
    fleet: Records


def new_screens(ones: Floats, leniencies: Floats, sensors: int) -> Screens:
    """From the probability of a 1, [centre, group, context, hypothesis]."""
    pmf = np.clip(np.stack([1 - ones, ones], axis=-1), 1e-9, 1)
    llrs = np.clip(np.log(pmf[..., 1, :] / pmf[..., 0, :]), -_LARGEST_STEP, _LARGEST_STEP)
    surprises = np.minimum(-np.log(pmf.max(axis=-2)), _LARGEST_STEP)
    groups, fleet = np.zeros(ones.shape[:2], _GROUP), np.zeros(len(ones), FLEET)
    divergences = ((pmf[..., 1, :] - pmf[..., 0, :]) * llrs).sum(axis=-1)
    groups["information"], fleet["leniency"] = divergences.mean(axis=-1) + 1e-12, leniencies
    meters = np.zeros((len(ones), sensors), METER)
    return Screens(np.stack([llrs, surprises], axis=-1), meters, groups, fleet)


def named_problems(flags: int) -> list[str]:
    """A meter's problems in words."""
    return [name for place, name in enumerate(PROBLEMS) if flags >> place & 1]


@kernel
def restart(screens: Screens, centre: int, blank_meter: Records, blank_fleet: Records) -> None:
    """Forget every meter."""
    fleet, leniency = screens.fleet[centre], screens.fleet[centre].leniency
    for sensor in range(fleet.rows):
        screens.meters[centre, sensor] = blank_meter[0]
    screens.fleet[centre] = blank_fleet[0]
    fleet.leniency = leniency


@rule
def _limit(fleet: Records) -> float:
    """The evidence that names a meter. It grows just enough to hold for all time."""
    time = fleet.symbols / 16 + 100.0
    return float(fleet.leniency * math.log(time * math.log(time) ** 2 / _FALSE_NAMING))


@rule
def _mark(fleet: Records, meter: Records, problem: int, present: bool) -> None:
    before = meter.problems
    meter.problems = before | problem if present else before & ~problem
    if meter.problems != before:
        fleet.changes += 1
        fleet.namings += present and problem != _SILENT and not before
        fleet.active += int(before >= _SILENT) - int(meter.problems >= _SILENT)
        fleet.named += int(0 < meter.problems < _SILENT) - int(0 < before < _SILENT)


@rule
def admits(
    screens: Screens, centre: int, who: tuple[int, int, int], symbol: int, bit: int, context: int
) -> bool:
    """Take one symbol of (sensor, group, number), and say whether it has any weight."""
    sensor, group, seq = who
    fleet, meter = (
        screens.fleet[unsigned(centre)],
        screens.meters[unsigned(centre), unsigned(sensor)],
    )
    if sensor != fleet.last:
        fleet.last, fleet.turns = sensor, fleet.turns + 1
        quorum = fleet.heard > max(1, fleet.active // 2) and 8 * fleet.taken >= fleet.known
        if quorum or fleet.turns > 8 * fleet.known + 16:
            _close_round(screens, centre)
    if meter.round <= fleet.round:
        if not meter.round:
            meter.group, meter.next, meter.symbol, meter.credit = group, seq, -1, 4.0
            fleet.known, fleet.active = fleet.known + 1, fleet.active + 1
            fleet.rows, fleet.newcomers = max(fleet.rows, sensor + 1), fleet.newcomers + 1
        meter.round, meter.advance, meter.taken = fleet.round + 1, 0, 0
        meter.evidence = meter.missed = 0.0
        fleet.heard += 1
        _mark(fleet, meter, _SILENT, False)
    fleet.symbols, fleet.taken, meter.taken = fleet.symbols + 1, fleet.taken + 1, meter.taken + 1
    meter.advance += min(max(0, seq + 1 - meter.next), 1 << 20)
    meter.next = max(meter.next, seq + 1)
    if context >= 0:
        step = screens.steps[unsigned(centre), unsigned(group), unsigned(context), unsigned(bit)]
        meter.evidence += step[0]
        meter.level = min(max(meter.level + step[0] / fleet.leniency, -_SUREST), _SUREST)
        meter.surprise = (meter.surprise + step[1]) * (symbol == meter.symbol)
        meter.symbol = symbol
        if meter.surprise > 16 or meter.problems & _STUCK:
            stuck = meter.surprise > (0 if meter.problems & _STUCK else _limit(fleet))
            _mark(fleet, meter, _STUCK, stuck)
    if not meter.problems or 2 * fleet.named >= fleet.active:
        return True
    return bool(meter.problems == _CHATTY and seq % int(meter.thinning) == 0)


@kernel
def _close_round(screens: Screens, centre: int) -> None:
    fleet, meters, groups = screens.fleet[centre], screens.meters[centre], screens.groups[centre]
    for sensor in range(fleet.rows):
        group = groups[meters[sensor].group]
        group.active = group.heard = group.log_advances = group.log_rates = 0.0
    for_h0 = for_h1 = 0
    log_information = 0.0
    for sensor in range(fleet.rows):
        meter, group = meters[sensor], groups[meters[sensor].group]
        if meter.round and not meter.problems & _SILENT:
            advance = meter.advance * (meter.round > fleet.round)
            meter.rate += (advance - meter.rate) / 8 if meter.rate else max(advance, 1) / 2
            group.active, group.log_rates = (
                group.active + 1,
                group.log_rates + math.log(meter.rate + 0.01),
            )
        if meter.round > fleet.round:
            group.heard += 1
            group.log_advances += math.log(meter.advance) if meter.advance > 1 else 0.0
            log_information += math.log(meter.taken * group.information)
        if meter.round >= max(1, fleet.round - 1):  # A vote that is older may be out of date.
            for_h0, for_h1 = for_h0 + (meter.level <= -_SURE), for_h1 + (meter.level >= _SURE)
    consensus = int(2 * for_h1 > fleet.active) - int(2 * for_h0 > fleet.active)
    settled = consensus * (consensus == fleet.consensus)
    information, limit = math.exp(log_information / fleet.heard), _limit(fleet)
    for sensor in range(fleet.rows):
        meter, group = meters[sensor], groups[meters[sensor].group]
        if meter.round > fleet.round:
            # A meter that learns faster than the rest is the first to see a real change.
            pace = min(1.0, 2 * information / (meter.taken * group.information))
            against = min(-settled * meter.evidence * pace, limit / 4)
            meter.odds = min(max(meter.odds + against, 0), 1.25 * limit) * (fleet.active > 2)
            at_odds = meter.odds > limit * (0.5 if meter.problems & _AT_ODDS else 1)
            _mark(fleet, meter, _AT_ODDS, at_odds)
            _judge_pace(fleet, meter, group)
        elif meter.round and group.heard and 2 * fleet.newcomers <= fleet.heard:
            usual = math.exp(group.log_advances / group.heard)
            meter.credit, meter.missed = meter.credit + _CHATTER * usual, meter.missed + usual
            long_ago = fleet.round - meter.round >= _SILENT_ROUNDS
            if long_ago and meter.missed > max(_SILENT_NUMBERS, 8.0 * meter.advance):
                _mark(fleet, meter, _SILENT, True)
    fleet.round, fleet.consensus = fleet.round + 1, consensus
    fleet.heard = fleet.newcomers = fleet.taken = fleet.turns = 0


@rule
def _judge_pace(fleet: Records, meter: Records, group: Records) -> None:
    """Rounds in which a meter was not heard give it credit for a backlog."""
    if group.active < 3:
        meter.strikes = 0
    elif group.heard > 1:
        own = math.log(meter.advance) if meter.advance > 1 else 0.0
        usual = math.exp((group.log_advances - own) / (group.heard - 1))
        # The few that share a round may be the slowest. A meter is heard in about every other one.
        lately = math.exp((group.log_rates - math.log(meter.rate + 0.01)) / (group.active - 1))
        usual = max(usual, 2 * lately)
        meter.credit += _CHATTER * usual - meter.advance
        if meter.credit < 0:
            meter.credit, meter.strikes = 0.0, min(meter.strikes + 1, 2 * _STRIKES)
            meter.thinning = 2 * meter.advance / usual
        else:
            meter.strikes = max(meter.strikes - 1, 0)
            if meter.advance <= _CHATTER * usual:
                meter.credit = min(meter.credit, 8 * usual + 8)
    _mark(fleet, meter, _CHATTY, meter.strikes >= (1 if meter.problems & _CHATTY else _STRIKES))
