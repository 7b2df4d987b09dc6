"""Who hears a frame, and which frames destroy each other.

A centre tracks the total power on the air and the one frame, if any, that is still clear of the
rest. Relays and carrier sense look only at the senders in nearby squares of a grid. So the cost
of a frame does not depend on the size of the network.
"""

from agents._jit import inner, kernel, rule
from agents.arrays import Floats, Records, unsigned
from agents.rng import draw, exponential, high_half
from netsim.clock import NEVER
from netsim.network.links import transit
from netsim.network.state import (
    COLLISION,
    FADING,
    LINK_LOSS,
    NOBODY,
    RECEIVED,
    SINK,
    WEAK_SIGNAL,
    Net,
    node_key,
)

_BEYOND_ANY_FADE = 1 / 23


@inner
def begin_frame(net: Net, sensor: int) -> None:
    """Put a node's frame on the air, at every receiver."""
    settings, node = net.settings[0], net.nodes[unsigned(sensor)]
    for centre in range(len(net.receivers)):
        receiver, path = net.receivers[centre], net.paths[unsigned(sensor), centre]
        path.power = _faded(net, sensor, receiver.purpose, path.gain)
        if path.power and settings.collides and _add_power(net, centre, path.power):
            receiver.clear = sensor
    if settings.tree and settings.collides:
        node.damaged = _jammed(net, node)
        _interfere_at_relays(net, node)
    if _lists_senders(settings):
        node.earlier, node.later = NOBODY, net.cells[unsigned(node.cell)]
        if node.later != NOBODY:
            net.nodes[unsigned(node.later)].earlier = sensor
        net.cells[unsigned(node.cell)] = sensor


@inner
def end_frame(net: Net, sensor: int) -> None:
    """Take a frame off the air. Ask `fate` about it first."""
    settings, node = net.settings[0], net.nodes[unsigned(sensor)]
    for centre in range(len(net.receivers) if settings.collides else 0):
        receiver, power = net.receivers[centre], net.paths[unsigned(sensor), centre].power
        if power:
            _remove_power(receiver, power)
            receiver.clear = NOBODY if receiver.clear == sensor else receiver.clear
    if _lists_senders(settings):
        if node.later != NOBODY:
            net.nodes[unsigned(node.later)].earlier = node.earlier
        if node.earlier == NOBODY:
            net.cells[unsigned(node.cell)] = node.later
        else:
            net.nodes[unsigned(node.earlier)].later = node.later
    node.sends += 1


@inner
def fate(net: Net, sensor: int, centre: int) -> tuple[int, int]:
    """RECEIVED or why not, and the delay to follow. For the sink, a relay may stand in."""
    settings, node, receiver = (
        net.settings[0],
        net.nodes[unsigned(sensor)],
        net.receivers[unsigned(centre)],
    )
    if centre == settings.reference and node.receiver != SINK:
        audible, clear = _faded(net, sensor, 0, node.uplink) > 0, not node.damaged
    else:
        path = net.paths[unsigned(sensor), unsigned(centre)]
        if path.gain < _BEYOND_ANY_FADE:
            return WEAK_SIGNAL, NEVER
        audible, clear = path.power > 0, not settings.collides or receiver.clear == sensor
    # Gilbert-Elliott: the chance of a loss depends on whether this link lost its last frame.
    threshold = (
        receiver.loss_after_loss if node.last_lost >> centre & 1 else receiver.loss_after_success
    )
    key = node_key(net, sensor, receiver.purpose)
    flight = transit(
        key,
        node.sends,
        threshold if node.sends else receiver.loss_threshold,
        receiver.delay,
        receiver.jitter,
    )
    node.last_lost = node.last_lost & ~(1 << centre) | (flight == NEVER) << centre
    if not audible:
        return WEAK_SIGNAL, NEVER
    if not clear:
        return COLLISION, NEVER
    return LINK_LOSS if flight == NEVER else RECEIVED, flight


@rule
def channel_busy(net: Net, sensor: int) -> bool:
    """Whether any sender or jammer is within range."""
    settings, node = net.settings[0], net.nodes[unsigned(sensor)]
    for square in range(9 if settings.grid_columns else 1):
        other = net.cells[_square_near(settings, node, square)]
        while other != NOBODY:
            if _squared_distance(node, net.nodes[unsigned(other)]) <= settings.squared_range:
                return True
            other = net.nodes[unsigned(other)].later
    return bool(node.jamming)


@kernel
def jam(net: Net, powers: Floats, starting: bool) -> None:
    """Start or end interference of this power at each centre. Set the nodes' `jamming` first."""
    for centre in range(len(powers)):
        if powers[centre] and starting:
            _add_power(net, centre, powers[centre])
        elif powers[centre]:
            _remove_power(net.receivers[centre], powers[centre])
    for sensor in range(len(net.nodes) if net.settings[0].tree else 0):
        net.nodes[sensor].damaged |= _jammed(net, net.nodes[sensor])


@inner
def _add_power(net: Net, centre: int, power: float) -> bool:
    """Put a signal on the air at a centre, and say whether it is clear of what was there."""
    receiver, capture = net.receivers[centre], net.settings[0].capture
    if receiver.clear != NOBODY:
        wanted = net.paths[unsigned(receiver.clear), centre].power
        if wanted < capture * max(receiver.power - wanted + power, 1.0):
            receiver.clear = NOBODY
    clear = power >= capture * receiver.power
    receiver.on_air += 1
    receiver.power += power
    return bool(clear)


@inner
def _remove_power(receiver: Records, power: float) -> None:
    receiver.on_air -= 1
    receiver.power = max(receiver.power - power, 1.0) if receiver.on_air else 0.0


@inner
def _jammed(net: Net, sender: Records) -> bool:
    jamming = 0.0 if sender.receiver == SINK else net.nodes[unsigned(sender.receiver)].jamming
    return bool(sender.uplink < net.settings[0].capture * jamming)


@inner
def _interfere_at_relays(net: Net, node: Records) -> None:
    settings = net.settings[0]
    for square in range(9 if settings.grid_columns else 1):
        other = net.cells[_square_near(settings, node, square)]
        while other != NOBODY:
            rival = net.nodes[unsigned(other)]
            node.damaged |= _drowns(net, rival, node)
            rival.damaged |= _drowns(net, node, rival)
            other = rival.later


@inner
def _drowns(net: Net, interferer: Records, sender: Records) -> bool:
    """At the sender's relay, by mean powers. A relay that is sending drowns all that it gets."""
    if sender.receiver == SINK:
        return False
    settings, relay = net.settings[0], net.nodes[unsigned(sender.receiver)]
    near, wanted = _squared_distance(interferer, relay), _squared_distance(sender, relay)
    captured = near > settings.capture_squared_distances * max(wanted, 1.0)
    return bool(near <= settings.squared_range and not captured)


@inner
def _faded(net: Net, sensor: int, purpose: int, gain: float) -> float:
    """This frame's power at one receiver, or 0 if that is below the sensitivity."""
    if net.settings[0].fading and gain >= _BEYOND_ANY_FADE:
        word = draw(node_key(net, sensor, FADING + purpose), net.nodes[unsigned(sensor)].sends)
        gain *= exponential(high_half(word))
    return gain if gain >= 1 else 0.0


@inner
def _lists_senders(settings: Records) -> bool:
    return bool(settings.senses or (settings.tree and settings.collides))


@inner
def _square_near(settings: Records, node: Records, square: int) -> int:
    """One of the nine squares around a node. The grid has an empty border, or a single square."""
    step = (square // 3 - 1) * settings.grid_columns + square % 3 - 1
    return unsigned(node.cell + step if settings.grid_columns else 0)


@inner
def _squared_distance(one: Records, other: Records) -> float:
    return float((one.x - other.x) ** 2 + (one.y - other.y) ** 2)
