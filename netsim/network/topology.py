"""Where the nodes stand, and the mean strength of each link that matters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from agents._jit import compiled
from agents.arrays import Floats, Ints
from agents.rng import draw, high_half, name_key, stream_key, uniform
from netsim.errors import InputError
from netsim.network.state import Routes
from netsim.scenario.centres import Centre
from netsim.scenario.model import Model
from netsim.scenario.network import Ieee802154, Lora
from netsim.scenario.placement import Position, Star
from netsim.scenario.schema import Scenario

MAX_LINKS = 3e7


@compiled
def _uniforms(seed: int, names: Ints, purpose: int) -> Floats:
    numbers = np.empty(len(names))
    for index in range(len(names)):
        numbers[index] = uniform(high_half(draw(stream_key(seed, names[index], purpose), 0)))
    return numbers


def _named_uniforms(seed: int, names: Ints, purpose: str) -> Floats:
    return _uniforms(draw(seed, 2), names, name_key(purpose))


@dataclass(frozen=True)
class Geometry:
    """Where a scenario's sensors and centres stand, in metres."""

    model: Model
    names: Ints
    """Each sensor's name for random streams."""
    positions: Floats
    """[sensor, axis]"""
    sites: Floats
    """[centre, axis]"""

    @classmethod
    def of(cls, model: Model, names: Ints) -> Self:
        """As the scenario places them."""
        scenario = model.scenario
        axes = [_named_uniforms(scenario.seed, names, axis) for axis in ("east", "north")]
        parts = np.split(np.column_stack(axes), [] if model.homes else model.registry.firsts[1:-1])
        pairs = zip(scenario.hardware, parts, strict=True)
        positions = np.concatenate([(g.placement or Star()).positions(part) for g, part in pairs])
        sites = [centre.position or (0, 0) for centre in scenario.centres.values()]
        return cls(model, names, positions, np.array(sites, float))

    @property
    def scenario(self) -> Scenario:
        """Whose nodes these are."""
        return self.model.scenario

    @property
    def radio(self) -> Ieee802154 | Lora:
        """The scenario's radio, or the one whose powers stand in for it."""
        return self.scenario.network.radio or Ieee802154()

    @cached_property
    def range(self) -> float:
        """The distance at which the mean power falls to the sensitivity."""
        path_loss = self.scenario.network.path_loss
        return float(10 ** (self._budget_db / 10 / path_loss.exponent)) if path_loss else np.inf

    def gains(self) -> Floats:
        """[sensor, centre]; zero from sensors that a centre does not tap."""
        gains = np.ones((len(self.sites), len(self.names)))
        for row, site, (name, centre) in zip(
            gains, self.sites, self.scenario.centres.items(), strict=True
        ):
            if self.scenario.network.path_loss:
                distances = np.hypot(*(self.positions - site).T)
                row[:] = _antenna(centre) * self._gains(distances, self.names, f"shadow {name}")
            if centre.taps is not None:
                tapped = np.zeros(len(row), bool)
                for sensors in centre.taps:
                    tapped[self.model.registry.numbers(sensors)] = True
                row *= tapped
        return gains.T

    def gains_from(self, position: Position, tx_dbm: float | None) -> tuple[Floats, Floats]:
        """An outsider's mean power at each centre and each sensor; zero where it is inaudible."""
        places = np.vstack([self.sites, self.positions])
        gains = np.ones(len(places))
        if self.scenario.network.path_loss:
            louder = 0 if tx_dbm is None else tx_dbm - self.radio.tx_dbm
            gains = 10 ** ((self._margins_db(np.hypot(*(places - position).T)) + louder) / 10)
            gains[: len(self.sites)] *= [_antenna(c) for c in self.scenario.centres.values()]
        gains[gains < 1] = 0
        return gains[: len(self.sites)], gains[len(self.sites) :]

    def routes(self) -> Routes:
        """Each sensor's neighbours within range, if sensors relay."""
        count = len(self.names) if self.scenario.network.routing == "tree" else 0
        ones, others = self._pairs_in_range() if count else np.empty((2, 0), np.int64)
        gains = np.empty(0)
        if count:
            distances = np.hypot(*(self.positions[ones] - self.positions[others]).T)
            uniforms = _named_uniforms(self.scenario.seed, self.names, "link")
            scrambled = (uniforms * 2**61).astype(np.int64)
            gains = self._gains(distances, scrambled[ones] + scrambled[others], "shadow")
        starts = np.searchsorted(ones, np.arange(count + 1))
        heap = np.empty((len(ones) + count, 3), np.int64)
        return Routes(starts, others, gains, np.empty(count, np.int64), heap)

    def grid(self) -> tuple[Ints, int, int]:
        """Each sensor's square, the columns and the squares; one square if few would do.

        A square is two ranges wide, which is as far apart as two senders can be and still clash.
        """
        count = len(self.names)
        extent = float(np.ptp(self.positions, axis=0).max()) if self.range < np.inf else 0
        if extent <= 6 * self.range:
            return np.zeros(count, np.int64), 0, 1
        width = max(2 * self.range, extent / np.sqrt(4 * count))
        places = ((self.positions - self.positions.min(axis=0)) // width).astype(np.int64) + 1
        columns, rows = (places.max(axis=0) + 2).tolist()
        return places[:, 1] * columns + places[:, 0], columns, columns * rows

    def _pairs_in_range(self) -> tuple[Ints, Ints]:
        from scipy.spatial import KDTree  # noqa: PLC0415

        tree = KDTree(self.positions)
        if (links := tree.count_neighbors(tree, self.range) - tree.n) > MAX_LINKS:
            raise InputError(
                f"network.routing: {links:.3g} links are in range, more than the limit of "
                f"{MAX_LINKS:g}; spread the sensors out, or lower the radio's tx_dbm"
            )
        pairs = tree.query_pairs(self.range, output_type="ndarray").astype(np.int64)
        both_ways = np.concatenate([pairs @ (tree.n, 1), pairs @ (1, tree.n)])
        return np.divmod(np.sort(both_ways), tree.n)

    @property
    def _budget_db(self) -> float:
        """How much a signal may lose beyond the first metre."""
        path_loss = self.scenario.network.path_loss
        given = path_loss.reference_db if path_loss else None
        reference_db = self.radio.free_space_db if given is None else given
        return self.radio.tx_dbm - reference_db - self.radio.sensitivity

    def _margins_db(self, distances: Floats) -> Floats:
        path_loss = self.scenario.network.path_loss
        assert path_loss
        return self._budget_db - 10 * path_loss.exponent * np.log10(np.maximum(distances, 1))

    def _gains(self, distances: Floats, links: Ints, purpose: str) -> Floats:
        from scipy.special import ndtri  # noqa: PLC0415

        path_loss = self.scenario.network.path_loss
        assert path_loss
        shadows = path_loss.shadowing_db * ndtri(
            _named_uniforms(self.scenario.seed, links, purpose)
        )
        return np.asarray(10 ** ((self._margins_db(distances) - shadows) / 10))


def _antenna(centre: Centre) -> float:
    return 10 ** (centre.link.antenna_db / 10) if centre.link else 1
