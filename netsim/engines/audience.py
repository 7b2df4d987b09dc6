"""The rules on a centre's side of a trial, which every engine shares."""

from agents.arrays import Ints
from agents.jit import rule
from agents.learning import rehearse
from agents.sensor import cell, hypothesis_at
from agents.streams import draw, exponential, high_half, name_key, stream_key
from netsim.engines.plan import COVER, EVERYONE, Audience, Silence

_SILENCE = name_key("silence")


@rule
def start_test(audience: Audience, centre: int, fresh: Ints, test: Ints, trial: int) -> None:
    """Reset a centre's test, and show a learning one the decisions that came before."""
    for field in range(len(fresh)):
        test[field] = fresh[field]
    if audience.histories[centre]:
        key = stream_key(trial, 0, audience.view_purposes[centre])
        cuts = audience.history_cuts[centre]
        rehearse(test, cuts, audience.prior_cut, key, audience.histories[centre])


@rule
def regime_at(time: int, first: int, change_at: int, cover_from: int) -> int:
    """What a report made at this time follows: a hypothesis, or COVER."""
    return COVER if time >= cover_from else hypothesis_at(time, first, change_at)


@rule
def listens(centre: int, focus: int) -> bool:
    return focus in (EVERYONE, centre)


@rule
def observed(cuts: Ints, span: int, key: int, counter: int, code: int) -> int:
    """The code that a centre observes, with its bit errors or its side information."""
    outcomes: int = cuts.shape[1] + 1
    return code // span * outcomes + cell(high_half(draw(key, counter)), cuts[code])


@rule
def silence_after(decided_at: int, silence: Silence, trial: int) -> tuple[int, int]:
    """When the sensors fall silent, and the trial's new horizon.

    Cover lasts half its mean and then an exponential time, so it is neither short nor predictable.
    """
    stretch = (1 + exponential(high_half(draw(stream_key(trial, 0, _SILENCE), 0)))) / 2
    quiet_at = decided_at + 1 + int(stretch * silence.cover)
    return quiet_at, quiet_at + silence.drain
