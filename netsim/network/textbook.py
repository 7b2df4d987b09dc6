"""The medium with no radio: frames that overlap are lost, and acknowledgements take no air.

A centre tracks the total power on the air and the one frame, if any, that is still clear of the
rest. Relays and carrier sense look only at the senders in nearby squares of a grid. So the cost
of a frame does not depend on the size of the network.
"""

from agents._jit import inner
from agents.arrays import Floats, Records, unsigned
from agents.rng import draw, exponential, high_half
from netsim.network.state import (
    BEYOND_ANY_FADE,
    COLLISION,
    FADING,
    NOBODY,
    RECEIVED,
    SINK,
    UNACKNOWLEDGED,
    WEAK_SIGNAL,
    Net,
    ack_is_lost,
    node_key,
)


@inner
def reset(net: Net) -> None:
    """Empty the air."""
    net.cells[:] = NOBODY
    for centre in range(len(net.receivers)):
        receiver = net.receivers[centre]
        receiver.on_air, receiver.clear, receiver.power = 0, NOBODY, 0.0


@inner
def begin_frame(net: Net, sensor: int, time: int) -> None:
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
def end_frame(net: Net, sensor: int, time: int) -> None:
    """Take a frame off the air."""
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


@inner
def reception(net: Net, sensor: int, centre: int, time: int) -> int:
    """RECEIVED, or why not."""
    settings, node = net.settings[0], net.nodes[unsigned(sensor)]
    if centre == settings.reference and node.receiver != SINK:
        audible, clear = _faded(net, sensor, 0, node.uplink) > 0, not node.damaged
    else:
        audible = net.paths[unsigned(sensor), unsigned(centre)].power > 0
        clear = not settings.collides or net.receivers[unsigned(centre)].clear == sensor
    return (RECEIVED if clear else COLLISION) if audible else WEAK_SIGNAL


@inner
def answer(net: Net, sensor: int, time: int, outcome: int) -> int:
    """The sender knows the outcome at once."""
    node = net.nodes[unsigned(sensor)]
    node.free_at = time + net.groups[unsigned(node.group)].rest
    return UNACKNOWLEDGED if ack_is_lost(net, sensor) and outcome == RECEIVED else outcome


@inner
def await_ack(net: Net, sensor: int, time: int, stage: int) -> int:
    """No event asks for this."""
    return RECEIVED


@inner
def may_retry(net: Net, sensor: int, outcome: int) -> bool:
    """After any failure."""
    return True


@inner
def get_ready(net: Net, sensor: int, time: int) -> None:
    """Waking and waiting cost nothing."""


@inner
def expect(net: Net, sensor: int) -> None:
    """All of its state is the node's."""


@inner
def sending_until(net: Net, sensor: int) -> int:
    """A node sends nothing but its packets."""
    return 0


@inner
def channel_busy(net: Net, sensor: int, time: int) -> bool:
    """Whether any sender or jammer is within range."""
    settings, node = net.settings[0], net.nodes[unsigned(sensor)]
    for square in range(9 if settings.grid_columns else 1):
        other = net.cells[_square_near(settings, node, square)]
        while other != NOBODY:
            if _squared_distance(node, net.nodes[unsigned(other)]) <= settings.squared_range:
                return True
            other = net.nodes[unsigned(other)].later
    return bool(node.jamming)


@inner
def jam(net: Net, time: int, powers: Floats, starting: bool) -> None:
    """Start or end interference of this power at each centre."""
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
    if net.settings[0].fading and gain >= BEYOND_ANY_FADE:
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
