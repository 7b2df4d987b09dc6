"""Where the nodes stand, and the mean strength of each link that matters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from agents._jit import compiled
from agents.arrays import Floats, Ints
from agents.rng import draw, name_key, uniform
from netsim.errors import InputError
from netsim.network import heap
from netsim.network.radio.survey import Survey
from netsim.network.routing import link_costs
from netsim.network.state import SHADOW, Routes, lasting_half
from netsim.scenario.centres import Centre
from netsim.scenario.model import Model
from netsim.scenario.network import PathLoss
from netsim.scenario.placement import Coordinates, Position, Star
from netsim.scenario.radio.kinds import Ieee802154, Lora
from netsim.scenario.schema import Scenario
from netsim.scenario.sensors import Hardware

MAX_LINKS = 3e7
MAX_PATHS = 5e7
_RING_BUDGET_DB = 70
"""With no path loss, a radio's sensors stand on the default ring, 40 dB above the sensitivity."""


def layout_key(seed: int) -> int:
    """The key of what a scenario draws once for all its trials."""
    return draw(seed, 2)


@compiled
def _uniforms(key: int, names: Ints, purpose: int) -> Floats:
    numbers = np.empty(len(names))
    for index in range(len(names)):
        numbers[index] = uniform(lasting_half(key, names[index], purpose))
    return numbers


def _named_uniforms(seed: int, names: Ints, purpose: int) -> Floats:
    return _uniforms(layout_key(seed), names, purpose)


def _positions(model: Model, group: Hardware, uniforms: Floats) -> Floats:
    if isinstance(group.placement, Coordinates):
        ids = model.homes.model.meters if model.homes else getattr(group, "ids", None)
        return group.placement.positions(uniforms, ids)
    return (group.placement or Star()).positions(uniforms)


@dataclass(frozen=True)
class Geometry:
    """Where a scenario's sensors and gateways stand, in metres.

    A gain is the mean power of the network's radio at the far end, over its sensitivity.
    """

    model: Model
    names: Ints
    """Each sensor's name for random streams."""
    positions: Floats
    """[sensor, axis]"""
    sites: Floats
    """[gateway, axis]. A centre that lists no gateways has one."""
    owners: Ints
    """Each gateway's centre."""
    survey: Survey | None
    """Measured links, which leave positions without effect."""

    @classmethod
    def of(cls, model: Model, names: Ints) -> Self:
        """As the scenario places them."""
        scenario, network = model.scenario, model.scenario.network
        each = [centre.sites for centre in scenario.centres.values()]
        sites, owners = (
            np.concatenate(each, dtype=float),
            np.repeat(range(len(each)), [*map(len, each)]),
        )
        if len(sites) * (len(names) + len(sites)) > MAX_PATHS:
            raise InputError(
                f"sensors times gateways may be at most {MAX_PATHS:g} in such a network"
            )
        axes = [_named_uniforms(scenario.seed, names, name_key(axis)) for axis in ("east", "north")]
        uniforms = np.column_stack(axes)
        if network.radio and not (network.path_loss or network.links):
            return cls(model, names, Star().positions(uniforms), 0 * sites, owners, None)
        parts = np.split(uniforms, [] if model.homes else model.registry.firsts[1:-1])
        pairs = zip(scenario.hardware, parts, strict=True)
        positions = np.concatenate([_positions(model, group, part) for group, part in pairs])
        return cls(
            model, names, positions, sites, owners, Survey.of(model) if network.links else None
        )

    @property
    def scenario(self) -> Scenario:
        """Whose nodes these are."""
        return self.model.scenario

    @property
    def radio(self) -> Ieee802154 | Lora:
        """The scenario's radio, or the one whose powers stand in for it."""
        return self.scenario.network.radio or Ieee802154()

    @cached_property
    def path_loss(self) -> PathLoss | None:
        """None if distance does not matter."""
        network = self.scenario.network
        if network.path_loss or network.links or not network.radio:
            return network.path_loss
        loss = self.radio.tx_dbm - self.radio.sensitivity - _RING_BUDGET_DB
        return PathLoss().model_copy(update={"reference_db": loss})

    @property
    def fading(self) -> bool:
        """Whether each frame's power is drawn afresh."""
        return bool(self.path_loss and self.path_loss.fading == "rayleigh")

    @cached_property
    def range(self) -> float:
        """The distance at which the mean power falls to the sensitivity."""
        if not (loss := self.path_loss):
            return np.inf
        return float(loss.reference_distance * 10 ** (self._budget_db / 10 / loss.exponent))

    @cached_property
    def gains(self) -> Floats:
        """[sensor, gateway]; zero from sensors that its centre does not tap."""
        gains = np.ones((len(self.sites), len(self.names)))
        for row, site, (name, centre) in zip(gains, self.sites, self.gateways, strict=True):
            if self.path_loss:
                distances = np.hypot(*(self.positions - site).T)
                row[:] = self._antenna(centre) * self._gains(
                    distances, self.names, name_key(f"shadow {name}")
                )
        if self.survey:
            gains = self.survey.at_gateways()[0].T
        return np.asarray(gains.T * self.taps)

    @cached_property
    def taps(self) -> Floats | float:
        """[sensor, gateway]: 1 where it may hear."""
        centres, registry = self.scenario.centres.values(), self.model.registry
        if all(centre.taps is None for centre in centres):
            return 1.0
        tapped = np.tile([centre.taps is None for centre in centres], (len(self.names), 1))
        for column, centre in zip(tapped.T, centres, strict=True):
            for sensors in centre.taps or ():
                column[registry.numbers(sensors)] = True
        return np.asarray(tapped[:, self.owners], float)

    @cached_property
    def gateways(self) -> list[tuple[str, Centre]]:
        """Each one's name, which for the first is its centre's, and that centre."""
        return [
            (f"{name}/{number}" if number else name, centre)
            for name, centre in self.scenario.centres.items()
            for number in range(len(centre.sites))
        ]

    def at_best_gateways(self, figures: Floats) -> Floats:
        """[sensor, centre]: the greatest of a figure for each gateway."""
        firsts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        return np.asarray(np.maximum.reduceat(figures, firsts, axis=1))

    @property
    def deliveries(self) -> Floats | float:
        """[sensor, gateway]: the measured share of lone frames that arrive."""
        return self.survey.at_gateways()[1] if self.survey else 1.0

    def gains_from(self, position: Position, tx_dbm: float | None) -> tuple[Floats, Floats]:
        """An outsider's mean power at each gateway and each sensor."""
        network, places = self.scenario.network, np.vstack([self.sites, self.positions])
        louder = 1 if tx_dbm is None else 10 ** ((tx_dbm - self.radio.tx_dbm) / 10)
        gains = np.full(len(places), louder * 1e4 if self.survey else 1.0)
        if self.path_loss:
            offsets = places - (position if network.path_loss else 0)
            gains = louder * self.mean_gains(np.hypot(*offsets.T))
            gains[: len(self.sites)] *= [self._antenna(centre) for _, centre in self.gateways]
        gains[gains < (not network.radio)] = 0
        return gains[: len(self.sites)], gains[len(self.sites) :]

    def routes(self, margins: Floats) -> Routes:
        """Each sensor's neighbours within range, if sensors relay.

        A sensor's margin is what its own settings multiply a gain by. A link must work both ways.
        """
        count = len(self.names) if self.scenario.network.routing == "tree" else 0
        (ones, others), gains = np.empty((2, 0), np.int64), np.empty(0)
        deliveries: Floats | float = 1.0
        if count and self.survey:
            ones, others, gains, deliveries = self.survey.between_sensors()
        elif count:
            ones, others = self._pairs_in_range(float(margins.max()))
            distances = np.hypot(*(self.positions[ones] - self.positions[others]).T)
            gains = self._gains(distances, self.link_names[ones] + self.link_names[others], SHADOW)
        gains = gains * np.minimum(margins[ones], margins[others])
        sink = self.owners == self.model.reference
        to_sink = self.gains[:count, sink] * margins[:count, None]
        both_ways = self.survey.round_trips()[:count, sink] if self.survey else 1.0
        return Routes(
            starts=np.searchsorted(ones, np.arange(count + 1)),
            neighbours=others,
            gains=gains,
            costs=link_costs(gains, self.fading, deliveries),
            sink_gains=to_sink.max(axis=1),
            sink_costs=link_costs(to_sink, self.fading, both_ways).min(axis=1),
            orphans=np.empty(count, np.int64),
            heap=np.empty(len(ones) + count + 1, heap.ROW),
        )

    @cached_property
    def link_names(self) -> Ints:
        """The sum of two sensors' names the shadowing between them."""
        uniforms = _named_uniforms(self.scenario.seed, self.names, name_key("link"))
        return (uniforms * 2**61).astype(np.int64)

    def grid(self) -> tuple[Ints, int, int]:
        """Each sensor's square, the columns and the squares; one square if few would do.

        A square is two ranges wide, which is as far apart as two senders can be and still clash.
        """
        count = len(self.names)
        extent = float(np.ptp(self.positions, axis=0).max()) if self.range < np.inf else 0
        if extent <= 6 * self.range or self.scenario.network.radio:
            return np.zeros(count, np.int64), 0, 1
        width = max(2 * self.range, extent / np.sqrt(4 * count))
        places = ((self.positions - self.positions.min(axis=0)) // width).astype(np.int64) + 1
        columns, rows = (places.max(axis=0) + 2).tolist()
        return places[:, 1] * columns + places[:, 0], columns, columns * rows

    def mean_gains(self, distances: Floats) -> Floats:
        """Without shadowing."""
        return np.asarray(10 ** (self._margins_db(distances) / 10))

    def _pairs_in_range(self, margin: float) -> tuple[Ints, Ints]:
        from scipy.spatial import KDTree  # noqa: PLC0415

        assert self.path_loss
        tree, reach = KDTree(self.positions), self.range * margin ** (1 / self.path_loss.exponent)
        if (links := tree.count_neighbors(tree, reach) - tree.n) > MAX_LINKS:
            raise InputError(
                f"network.routing: {links:.3g} links are in range, more than the limit of "
                f"{MAX_LINKS:g}; spread the sensors out, or lower the radio's tx_dbm"
            )
        pairs = tree.query_pairs(reach, output_type="ndarray").astype(np.int64)
        both_ways = np.concatenate([pairs @ (tree.n, 1), pairs @ (1, tree.n)])
        return np.divmod(np.sort(both_ways), tree.n)

    @property
    def _budget_db(self) -> float:
        """How much a signal may lose beyond the reference distance."""
        assert self.path_loss
        given, distance = self.path_loss.reference_db, self.path_loss.reference_distance
        loss = self.radio.free_space_db + 20 * np.log10(distance) if given is None else given
        return float(self.radio.tx_dbm - loss - self.radio.sensitivity)

    def _margins_db(self, distances: Floats) -> Floats:
        assert self.path_loss
        beyond = np.maximum(distances / self.path_loss.reference_distance, 1)
        return self._budget_db - 10 * self.path_loss.exponent * np.log10(beyond)

    def _gains(self, distances: Floats, links: Ints, purpose: int) -> Floats:
        assert self.path_loss
        margins = self._margins_db(distances)
        if self.path_loss.shadowing_db:
            margins -= self.shadows_db(_named_uniforms(self.scenario.seed, links, purpose))
        return np.asarray(10 ** (margins / 10))

    def shadows_db(self, uniforms: Floats) -> Floats:
        """The quantiles of the loss by shadowing."""
        from scipy.special import ndtri  # noqa: PLC0415

        assert self.path_loss
        return np.asarray(self.path_loss.shadowing_db * ndtri(uniforms))

    def _antenna(self, centre: Centre) -> float:
        placed = centre.link and self.scenario.network.path_loss
        return 10 ** (centre.link.antenna_db / 10) if placed and centre.link else 1
