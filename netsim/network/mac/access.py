"""What a MAC must offer, and the waits that several of them share."""

from collections.abc import Callable
from typing import NamedTuple

from agents._jit import inner
from agents.arrays import Records, unsigned
from agents.rng import draw, high_half, uniform
from netsim.network.hints import out_of_line
from netsim.network.links import phase
from netsim.network.state import BODY, Net, access_word, node_key
from netsim.scenario.network import Network


@inner
def _fail(net: Net, sensor: int, time: int) -> bool:
    return False


class Mac(NamedTuple):
    """A rule for sharing the medium. Its state belongs in `NODE`, and it draws by `access_word`."""

    attempt: Callable[[Net, int, int], None]
    """Compiled: schedule a START or a SENSE for the node's packet, from this time on."""
    assess: Callable[[Net, int, int], bool] = _fail
    """Compiled: at a SENSE, schedule the next event; or return False, a channel-access failure."""
    senses: bool = False
    """Whether it asks `channel_busy`."""
    backoff_unit: Callable[[Network, float], float] = lambda network, airtime: airtime
    """The default of `network.backoff`, in seconds."""
    success: Callable[[Records, float], float] = lambda settings, load: 1.0
    """Roughly the chance that a try gets past this load. It only sizes a trial's cap."""
    cycle: Callable[[int], int] = lambda nodes: 0
    """How many slots lie between one node's turns, if it must wait for its turn."""


@inner
def after_backoff(net: Net, sensor: int, time: int) -> int:
    """Binary exponential back-off: retry n waits up to 2**(n + 2) units, and at most 256."""
    attempts = net.nodes[unsigned(sensor)].attempts
    if attempts:
        window = net.settings[0].backoff << min(2 + attempts, 8)
        return time + int(uniform(high_half(access_word(net, sensor))) * window)
    return time


@inner
def when_awake(net: Net, sensor: int, time: int) -> int:
    """Now if the next hop is listening, or else a random moment of its next waking."""
    relay = net.nodes[unsigned(sensor)].parent
    if relay < 0 or net.nodes[unsigned(sensor)].follows:
        return time
    return _rendezvous(net, sensor, relay, time)


@inner
def _rendezvous(net: Net, sensor: int, relay: int, time: int) -> int:
    out_of_line()
    interval = net.settings[0].wake_interval
    awake = net.groups[unsigned(net.nodes[unsigned(relay)].group)].awake
    if awake >= interval:
        return time
    since_waking = (time - phase(draw(node_key(net, relay, BODY), 2), interval)) % interval
    if since_waking < awake:
        return time
    moment = int(uniform(high_half(access_word(net, sensor))) * awake)
    net.nodes[unsigned(sensor)].waited = wait = interval - since_waking + moment
    return int(time + wait)
