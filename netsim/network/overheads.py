"""What a packet takes on the air, with its cipher's share."""

from typing import NamedTuple

from netsim.clock import nanoseconds
from netsim.scenario.model import Model
from netsim.scenario.radio.kinds import Ieee802154, Lora
from netsim.scenario.sensors import NodeGroup

TAG_BYTES = 16
"""Of an authenticated cipher, whose nonce is the sensor and the number that a report has anyway."""


class Frame(NamedTuple):
    """One group's. Times are nanoseconds."""

    payload_bytes: int
    airtime: int
    pilot: int
    """Of the sensor's probes, and again of the centre's pilots, ahead of a packet's first try."""


def frame_of(model: Model, group: NodeGroup, radio: Ieee802154 | Lora) -> Frame:
    """An `airtime` of the user's is that of the plain frame, and overheads grow in proportion."""
    network = model.scenario.network
    plain = radio.payload_for(network.symbols_per_packet * (model.levels - 1).bit_length())
    payload = plain + TAG_BYTES * (group.cipher == "keyed")
    pilot = radio.pilot_seconds * network.symbols_per_packet * (group.cipher == "channel")
    seconds = radio.airtime(payload)
    if network.airtime is not None or not network.radio:
        scale = (network.airtime or 0) / radio.airtime(plain)
        seconds, pilot = (network.airtime or 0) * (seconds / radio.airtime(plain)), pilot * scale
    return Frame(payload, max(nanoseconds(seconds), network.collides), nanoseconds(pilot))


def rest_after(airtime: int, share: float | None) -> int:
    """The silence that keeps a sender within its share of the air."""
    return round(airtime * (1 / (share or 1) - 1))
