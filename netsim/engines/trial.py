"""The rules of a trial that every engine shares: sensing, observing, and falling silent."""

from agents._jit import rule
from agents.arrays import Floats, Ints, unsigned
from agents.fusion import forget, hear
from agents.learning import rehearse
from agents.memory.processes import INDEPENDENT, Processes, next_symbol
from agents.packet import MISSING
from agents.rng import (
    READING,
    draw,
    exponential,
    high_half,
    name_key,
    stream_key,
)
from agents.sensor import cell, emit, flip, hypothesis_at
from agents.sequential import observe
from netsim.engines.plan import COVER, EVERYONE, Fleet, ObservationModel, Silence, Stateful

_SILENCE = name_key("silence")


@rule
def start_test(
    observation: ObservationModel, centre: int, fresh: Ints, test: Ints, trial: int
) -> None:
    """Reset a centre's test, and show a learning one the decisions that came before."""
    for field in range(len(fresh)):
        test[field] = fresh[field]
    if observation.histories[centre]:
        key = stream_key(trial, 0, observation.view_purposes[centre])
        cdf = observation.history_cdf[centre]
        rehearse(test, cdf, observation.prior_threshold, key, observation.histories[centre])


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
        word = draw(stream_key(trial, name + sensor - first, READING), turn)
        return emit(word, fleet.reading_cdf[unsigned(group), unsigned(regime)], flip_cdf)
    who = sensor, group, name, sensor - first
    symbol, word = next_symbol(processes, states, who, trial, turn, regime)
    return MISSING if symbol == MISSING else flip(symbol, word, flip_cdf)


@rule
def take(state: Stateful | None, centre: int, test: Ints, sensor: int, seq: int, code: int) -> int:
    """A centre's verdict on a packet with this sender and number."""
    if state is None:
        return observe(test, code)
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
