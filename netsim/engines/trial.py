"""The rules of a trial that every engine shares: sensing, observing, and falling silent."""

from agents._jit import rule
from agents.arrays import Floats, Ints, unsigned
from agents.fusion import forget, hear
from agents.learning import decided_at, note_silence, overhear, wait_until
from agents.memory.processes import INDEPENDENT, Processes, next_symbol
from agents.packet import MISSING
from agents.rng import (
    READING,
    draw,
    draw_reading,
    exponential,
    high_half,
    name_key,
    stream_key,
)
from agents.sensor import cell, emit, flip, hypothesis_at
from agents.sequential import FINAL_SAMPLES, LEARNING, MODE, UNDECIDED, observe_plain
from netsim.engines.batch import DECISION, LADDER, TIME, close_record, record_decision
from netsim.engines.plan import COVER, EVERYONE, Fleet, Learners, Silence, Stateful

_SILENCE = name_key("silence")


@rule
def trial_number(learners: Learners | None, first: int, index: int) -> int:
    """The number of a batch's trial. The episodes that learners overhear are not in a row."""
    if learners is None:
        return first + index
    return int(learners.numbers[index])


@rule
def start_test(learners: Learners | None, index: int, centre: int, fresh: Ints, test: Ints) -> None:
    """Reset a centre's test for a batch's trial, with whatever it has learnt before that."""
    if learners is not None:
        fresh = learners.tests[index, centre]
    for field in range(len(fresh)):
        test[field] = fresh[field]


@rule
def end_test(
    learners: Learners | None,
    index: int,
    centre: int,
    test: Ints,
    record: Ints,
    end: int,
    change_at: int,
) -> None:
    """Finish a centre's record of a batch's trial. A learner first reads the last silence."""
    if learners is not None:  # noqa: SIM102 (numba drops only a branch of its own)
        if test[MODE] == LEARNING:
            streaming = len(record) == LADDER
            if learners.racing:
                note_silence(test)
            elif streaming or record[DECISION] == UNDECIDED:
                decision = wait_until(test, end)
                if decision != UNDECIDED:
                    when = decided_at(test, end)
                    record_decision(record, decision, test[FINAL_SAMPLES], when, change_at)
            if not streaming:
                record[TIME] = decided_at(test, record[TIME])
            for field in range(len(test)):
                learners.tests[index, centre, field] = test[field]
    close_record(record, test, end)


@rule
def sense(
    fleet: Fleet,
    processes: Processes,
    states: Floats,
    sensor: int,
    group: int,
    when: tuple[int, int, int],
) -> int:
    """A sensor's symbol on the wire at (trial, turn, regime), or MISSING, whatever its source."""
    trial, turn, regime = when
    first = fleet.first[unsigned(group)]
    name, flip_cdf = fleet.name_offsets[unsigned(group)] + first, fleet.flip_cdf[unsigned(group)]
    if regime == COVER or processes.kinds[unsigned(group)] == INDEPENDENT:
        word = draw_reading(stream_key(trial, name + sensor - first, READING), turn)
        return emit(word, fleet.reading_cdf[unsigned(group), unsigned(regime)], flip_cdf)
    who = sensor, group, name, sensor - first
    symbol, word = next_symbol(processes, states, who, trial, turn, regime)
    return MISSING if symbol == MISSING else flip(symbol, word, flip_cdf)


@rule
def take(
    state: Stateful | None,
    learners: Learners | None,
    centre: int,
    test: Ints,
    packet: tuple[int, int, int, int],
    repeats: int,
) -> int:
    """A centre's verdict on a packet's (sender, number, code, arrival), after so many repeats."""
    sensor, seq, code, time = packet
    if learners is not None:  # noqa: SIM102
        if test[MODE] == LEARNING:
            return overhear(test, code, time, repeats)
    if state is None:
        return observe_plain(test, code)
    return hear(state.senders, centre, test, sensor, state.groups[unsigned(sensor)], seq, code)[0]


@rule
def start_state(state: Stateful | None, centre: int) -> None:
    """Make a centre forget its senders."""
    if state is not None:
        forget(state.senders, centre)


@rule
def regime_at(time: int, first: int, change_at: int, cover_from: int) -> int:
    """What a report made at this time follows: a hypothesis, or COVER."""
    return COVER if time >= cover_from else hypothesis_at(time, first, change_at)


@rule
def listens(centre: int, focus: int) -> bool:
    """Whether a centre takes part, when only the `focus` may."""
    return focus in (EVERYONE, centre)


@rule
def observed(cdf: Ints, span: int, key: int, counter: int, code: int) -> int:
    """The code that a centre observes, with its bit errors, deciphering or side information."""
    outcomes: int = cdf.shape[1] + 1
    return code // span * outcomes + cell(high_half(draw(key, counter)), cdf[code])


@rule
def silence_after(decided_at: int, silence: Silence, trial: int) -> tuple[int, int]:
    """When the sensors fall silent, and the trial's new horizon.

    Cover lasts half its mean and then an exponential time, so it is neither short nor predictable.
    """
    stretch = (1 + exponential(high_half(draw(stream_key(trial, 0, _SILENCE), 0)))) / 2
    quiet_at = decided_at + 1 + int(stretch * silence.cover)
    return quiet_at, quiet_at + silence.drain
