"""Measured links, between the stations of a scenario."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from agents.arrays import Floats, Ints, Records
from netsim.clock import NEVER, SECOND
from netsim.errors import InputError
from netsim.network.radio.air import LINK
from netsim.scenario.model import Model
from netsim.scenario.radio.measured import LinkFile

_AUDIBLE, _UNKNOWN = 4, 100
"""A link with a measured delivery has at least the first gain, at which noise adds no loss; and
the second if its power was not measured, so that it interferes and is sensed."""


@dataclass(frozen=True)
class Survey:
    """Each link's gain and delivery over time, in order of sender, receiver and time."""

    senders: Ints
    links: Records
    length: int
    """The nanoseconds after which it repeats; NEVER if nothing changes."""
    sensors: int
    stations: int

    @classmethod
    def of(cls, model: Model) -> Self:
        """A scenario's own. A node of the file may be several stations, or none."""
        network = model.scenario.network
        assert network.links
        assert network.radio
        stations = _nodes_of(model, file := network.links.read())
        # Stations at one node hear each other perfectly.
        shared = np.flatnonzero(np.bincount(stations) > 1)
        pairs = [np.concatenate([ends, shared]) for ends in (file.senders, file.receivers)]
        seconds, dbm, delivery = (
            np.concatenate([values, np.full(len(shared), perfect)])
            for values, perfect in ((file.seconds, 0), (file.dbm, np.nan), (file.delivery, 1))
        )
        rows, senders = _matches(pairs[0], stations)
        kept, receivers = _matches(pairs[1][rows], stations)
        rows, senders = rows[kept], senders[kept]
        gains = 10 ** ((dbm - network.radio.sensitivity) / 10)
        gains = np.where(delivery > 0, np.fmax(np.nan_to_num(gains, nan=_UNKNOWN), _AUDIBLE), gains)
        links = np.zeros(len(rows), LINK)
        links["receiver"], links["since"] = receivers, np.round(seconds[rows] * SECOND)
        links["gain"] = np.nan_to_num(gains[rows])
        links["delivery"] = np.nan_to_num(delivery[rows], nan=1.0)
        order = np.lexsort((links["since"], receivers, senders))
        order = order[senders[order] != receivers[order]]
        length = round(file.length * SECOND) or NEVER
        return cls(senders[order], links[order], length, model.registry.firsts[-1], len(stations))

    @cached_property
    def _means(self) -> tuple[Ints, Floats, Floats]:
        """Each link's number, and its mean gain and delivery over time."""
        links = self.links
        numbers, which = np.unique(self.senders * self.stations + links["receiver"], False, True)
        ends = np.where(np.diff(which, append=-1), self.length, np.roll(links["since"], -1))
        shares = (ends - links["since"]) / self.length
        gains, deliveries = (
            np.bincount(which, shares * links[key]) for key in ("gain", "delivery")
        )
        return numbers, gains.astype(float), deliveries.astype(float)

    def mean(self, senders: Ints, receivers: Ints) -> tuple[Floats, Floats]:
        """The mean gain and delivery of these links; 0 where there is none."""
        numbers, gains, deliveries = (np.append(values, -1) for values in self._means)
        wanted = senders * self.stations + receivers
        rows = np.searchsorted(numbers[:-1], wanted)
        found = numbers[rows] == wanted
        return gains[rows] * found + 0.0, deliveries[rows] * found + 0.0

    def at_gateways(self, first: int = 0, last: int | None = None) -> tuple[Floats, Floats]:
        """The same, [station, gateway]: by default from the sensors."""
        senders = np.arange(first, last or self.sensors)[:, None]
        return self.mean(senders, np.arange(self.sensors, self.stations))

    def round_trips(self) -> Floats:
        """[sensor, gateway]: the share of frames that arrive and are acknowledged."""
        back = self.mean(np.arange(self.sensors, self.stations), np.arange(self.sensors)[:, None])
        return self.at_gateways()[1] * back[1]

    def between_sensors(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Each pair's ends, its lesser gain, and the delivery of its round trip."""
        ones, others = np.divmod(self._means[0], self.stations)
        ones, others = np.compress(np.maximum(ones, others) < self.sensors, [ones, others], axis=1)
        there, back = self.mean(ones, others), self.mean(others, ones)
        return ones, others, np.minimum(there[0], back[0]), there[1] * back[1]


def _nodes_of(model: Model, file: LinkFile) -> Ints:
    """Each station's node. Sensors with no ids of their own take the spare nodes in order."""
    registry, centres = model.registry, model.scenario.centres
    gateways = [
        file.node(node, f"centres.{name}.nodes")
        for name, centre in centres.items()
        for node in centre.nodes or [name]
    ]
    if registry.firsts[-1] > len(file.nodes):
        raise InputError(f"{file.path} has only {len(file.nodes):,} nodes, for {registry}")
    ids = [each for group in range(len(registry.groups)) for each in registry.ids(group)]
    ids = list(model.homes.model.meters) if model.homes else ids
    spare = np.setdiff1d(range(len(file.nodes)), gateways)
    unnamed = not any(g.ids for g in model.groups) and set(ids).isdisjoint(file.nodes)
    if unnamed and len(spare) == len(ids):
        return np.append(spare, gateways)
    key = "the names of its nodes to those of the homes" if model.homes else "the group's ids"
    return np.array([file.node(each, key) for each in ids] + gateways)


def _matches(nodes: Ints, stations: Ints) -> tuple[Ints, Ints]:
    """Every pair of a place in `nodes` and a station that is at that node."""
    order = np.argsort(stations, kind="stable")
    first, last = (np.searchsorted(stations[order], nodes, side) for side in ("left", "right"))
    places = np.repeat(np.arange(len(nodes)), last - first)
    return places, order[first[places] + np.arange(len(places)) - np.searchsorted(places, places)]
