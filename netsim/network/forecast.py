"""What can be foretold of a network: whether it can work, and roughly what it delivers."""

from typing import NamedTuple

import numpy as np

from agents.arrays import Floats, Records
from agents.rng import HALF_RANGE
from netsim.clock import SECOND
from netsim.errors import InputError
from netsim.network.layout import Layout
from netsim.network.mac import MACS
from netsim.scenario.radio.kinds import Lora

_HOPELESS = 3e-3
"""A share so small that waiting for it by default would look like a hang."""
_LORAWAN_WAIT = 5
"""The most seconds from an uplink to its retry, apart from the duty cycle."""


class Forecast(NamedTuple):
    """For sizing the cap, never for reporting."""

    deliveries: Floats
    """[centre, group]: the share of all reports that come from there to here; 0 if hopeless."""
    latency: float
    """Seconds, erring long."""


def forecast(layout: Layout) -> Forecast:
    """Raises InputError for a network that cannot work."""
    settings, nodes = layout.settings[0], layout.nodes
    audible, radio = layout.audible, layout.geometry.scenario.network.radio
    own = SECOND / layout.groups["period"][nodes["group"]] / settings["symbols"]
    carried, hops = _carried(layout, own)
    _check_airtime(layout, own, carried)

    airtime, tries = settings["slot"] / SECOND, settings["retries"] + 1
    rests, reached = layout.rests / SECOND, audible[:, settings["reference"]]
    if isinstance(radio, Lora):
        carried = np.minimum(carried, 1 / np.maximum(layout.airtimes / SECOND + rests, 1e-9))
    gateways = (layout.geometry.owners == settings["reference"]).sum()
    parallel = gateways * (radio.channels if isinstance(radio, Lora) else 1)
    clear = _clear_share(settings, carried * layout.airtimes @ reached / SECOND / parallel)
    kept = 1 - layout.receivers["loss_threshold"] / HALF_RANGE
    hop = 1 - (1 - kept[settings["reference"]] * (0.6 if settings["fading"] else 1)) ** tries
    shares = np.minimum(carried @ audible / own.sum(), 1) * kept * clear * hop ** (hops - 1)
    hopeless = (shares < _HOPELESS * shares[settings["reference"]]) | (clear < _HOPELESS)

    cycle = MACS[settings["mac"]].cycle(len(nodes))
    wait = airtime * (cycle or 2)
    wait += rests.max() + _LORAWAN_WAIT * isinstance(radio, Lora)
    wait += settings["backoff"] / SECOND * (64 if settings["collides"] and not cycle else 0)
    if settings["tree"] and layout.groups["awake"].min() < settings["wake_interval"]:
        wait += settings["wake_interval"] / SECOND
    gathering = (settings["symbols"] - 1) * layout.groups["period"].max() / SECOND
    latency = min(hops * tries * wait + gathering, 1e8)
    origins = (np.ones_like(audible) if settings["tree"] else audible + 1e-300) * own[:, None]
    mixes = np.array(
        [np.bincount(nodes["group"], received) / received.sum() for received in origins.T]
    )
    return Forecast(np.where(hopeless, 0, shares)[:, None] * mixes, float(latency))


def _clear_share(settings: Records, load: float) -> float:
    """The share of packets that get past the other traffic, once retries have added to it."""
    tries, attempts, clear = int(settings["retries"]) + 1, 1.0, 1.0
    for _ in range(100):
        busy = load * attempts
        once = max(MACS[settings["mac"]].success(settings, busy), 1e-13)
        once = max(once, (settings["capture"] < 1e100) / (1 + busy) ** 2)
        clear = 1 - (1 - once) ** tries
        attempts, before = clear / once, attempts
        if attempts == before:
            break
    return clear


def _carried(layout: Layout, own: Floats) -> tuple[Floats, float]:
    """Packets a second through each node, and the mean number of hops."""
    carried = own.copy()
    if layout.settings["tree"][0]:
        parents, rates = layout.nodes["parent"].tolist(), own.tolist()
        for sensor in np.argsort(-layout.nodes["cost"]).tolist():
            if parents[sensor] >= 0:
                rates[parents[sensor]] += rates[sensor]
        carried = np.array(rates)
    return carried, float(carried.sum() / own.sum())


def _check_airtime(layout: Layout, own: Floats, carried: Floats) -> None:
    registry, settings = layout.geometry.model.registry, layout.settings[0]
    airtime, busiest = settings["slot"] / SECOND, int(carried.argmax())
    # A LoRaWAN device that is held back by its duty cycle drops reports, which are counted.
    rests = layout.rests * (not isinstance(layout.geometry.scenario.network.radio, Lora)) / SECOND
    if (shares := own * (layout.airtimes / SECOND + rests)).max() > 1 + 1e-9:
        sensor = int(shares.argmax())
        rest = f" and its rest of {rests[sensor]:.4g} s (airtime_share)" * bool(rests[sensor])
        raise InputError(
            f"the airtime of {layout.airtimes[sensor] / SECOND:.4g} s{rest} is longer than the "
            f"period of {1 / own[sensor]:.4g} s between the packets of {registry.id_of(sensor)}; "
            "lengthen the period, or raise network.symbols_per_packet"
        )
    if (cycle := MACS[settings["mac"]].cycle(len(own))) * airtime * carried[busiest] > 1 + 1e-9:
        raise InputError(
            f"the TDMA frame does not fit: {cycle:,} slots take {cycle * airtime:.4g} s, but "
            f"{registry.id_of(busiest)} has a packet to send every {1 / carried[busiest]:.4g} "
            "s; lengthen the period, or shorten the airtime"
        )
