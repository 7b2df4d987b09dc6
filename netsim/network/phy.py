"""What the protocol asks of a medium. Only the rules of a network's own are compiled."""

from agents._jit import inner, kernel
from agents.arrays import Floats, unsigned
from netsim.clock import NEVER
from netsim.network import textbook
from netsim.network.hints import out_of_line, seldom
from netsim.network.links import transit
from netsim.network.radio import frames, ieee802154, lorawan
from netsim.network.radio.air import by_medium
from netsim.network.state import LINK_LOSS, RECEIVED, Net, node_key

reset = by_medium(textbook.reset, frames.reset)
"""(net): empty the air."""
expect = by_medium(textbook.expect, frames.expect)
"""(net, sensor): this node will soon act."""
get_ready = by_medium(textbook.get_ready, frames.get_ready)
"""(net, sensor, time): pay for what comes before a try."""
assess = by_medium(textbook.channel_busy, frames.channel_busy)
"""(net, sensor, time): whether the channel is busy."""
sending_until = by_medium(textbook.sending_until, frames.sending_until)
"""(net, sensor): when it has finished acknowledging another's frame."""
begin_frame = by_medium(textbook.begin_frame, frames.begin_frame)
"""(net, sensor, time): put its packet on the air, after the turnaround."""
reception = by_medium(textbook.reception, frames.reception)
"""(net, sensor, centre, time): RECEIVED, or why not. For the sink, a relay may stand in."""
end_frame = by_medium(textbook.end_frame, frames.end_frame)
"""(net, sensor, time): take its frame off the air, after `reception`."""
answer = by_medium(textbook.answer, ieee802154.answer, lorawan.answer)
"""(net, sensor, time, outcome): the outcome as its sender knows it, or PENDING. Sets `free_at`."""
await_ack = by_medium(textbook.await_ack, ieee802154.await_ack, lorawan.await_ack)
"""(net, sensor, time, stage): the same, at an event that `answer` asked for."""
may_retry = by_medium(textbook.may_retry, frames.may_retry)
"""(net, sensor, outcome): whether such a failure is followed by another try."""
_jam = by_medium(textbook.jam, frames.jam)


@inner
def fate(net: Net, sensor: int, centre: int, time: int) -> tuple[int, int]:
    """What becomes of a frame in the air and then on a centre's link, and the delay to follow."""
    link = net.receivers[unsigned(centre)]
    outcome, flight = reception(net, sensor, centre, time), link.delay
    if link.loss_threshold or link.jitter:
        seldom()
        flight = _cross_link(net, sensor, centre)
    return LINK_LOSS if outcome == RECEIVED and flight == NEVER else outcome, flight


@inner
def _cross_link(net: Net, sensor: int, centre: int) -> int:
    """Gilbert-Elliott: the chance of a loss depends on whether this link lost its last frame."""
    out_of_line()
    node, link = net.nodes[unsigned(sensor)], net.receivers[unsigned(centre)]
    lost_last = node.last_lost >> centre & 1
    threshold = link.loss_after_loss if lost_last else link.loss_after_success
    threshold = threshold if node.sends else link.loss_threshold
    key = node_key(net, sensor, link.purpose)
    flight = transit(key, node.sends, threshold, link.delay, link.jitter)
    node.last_lost = node.last_lost & ~(1 << centre) | (flight == NEVER) << centre
    return flight


@kernel
def channel_busy(net: Net, sensor: int, time: int) -> bool:
    """Whether a node finds a sender or a jammer on the air."""
    return bool(assess(net, sensor, time))


@kernel
def jam(net: Net, time: int, powers: Floats, starting: bool) -> None:
    """Start or end interference of this power at each gateway. Set the nodes' `jamming` first."""
    _jam(net, time, powers, starting)
