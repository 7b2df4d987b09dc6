"""How a radio must fit the rest of a scenario."""

from collections.abc import Iterator, Mapping, Sequence

from netsim.scenario.centres import Centre
from netsim.scenario.network import Network
from netsim.scenario.radio.kinds import Lora
from netsim.scenario.sensors import Hardware

_EU868_DBM = 16


def check_radios(
    network: Network, groups: Sequence[Hardware], centres: Mapping[str, Centre]
) -> None:
    """Refuse what cannot work."""
    radio = network.radio
    for name, centre in centres.items():
        if len(centre.sites) > 1 and not radio:
            raise ValueError(f'centres.{name}: gateways need a network.radio, such as "lora"')
        if centre.nodes and not network.links:
            raise ValueError(f"centres.{name}: nodes are those of network.links; set that")
        if network.links and len(centre.sites) != len(centre.nodes or "1"):
            raise ValueError(f"centres.{name}: with network.links, name its gateways in nodes")
    for own in (group.radio for group in groups):
        if own and not radio:
            raise ValueError("a group's radio changes settings of network.radio; set that")
        given = own.model_dump(exclude_none=True) if own else {}
        if radio and (foreign := sorted(given.keys() - type(radio).model_fields)):
            raise ValueError(f"a group's radio: {radio.kind} has no {foreign[0]}")
        if isinstance(radio, Lora):
            chooses = radio.used_by(own).checked().spreading_factor == "auto"
            if chooses and network.routing == "tree":
                raise ValueError('spreading_factor = "auto" is for routing = "direct"')


def doubtful_radio_keys(network: Network, groups: Sequence[Hardware]) -> Iterator[str]:
    """A sentence for each setting that runs, but is unlikely to be meant."""
    radios = [network.radio.used_by(group.radio) for group in groups] if network.radio else []
    loras = [radio for radio in radios if isinstance(radio, Lora)]
    if any(radio.region == "EU868" and radio.tx_dbm > _EU868_DBM for radio in loras):
        yield f"tx_dbm is above the {_EU868_DBM} dBm that EU868 allows."
    if network.retries and loras and all(radio.confirmed is False for radio in loras):
        yield "network.retries has no effect on uplinks that are not confirmed."
    if any(8 * (radio.payload_bytes or 256) < network.symbols_per_packet for radio in radios):
        yield "payload_bytes is too small to hold symbols_per_packet, so the airtime flatters."
