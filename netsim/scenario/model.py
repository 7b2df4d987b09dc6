"""A scenario made concrete: its sensors' distributions, and its centres' beliefs and thresholds.

Every driver, simulated or live, starts from a `Model`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agents.memory.processes import MarkovBits
from agents.sensor import SensorDesign
from netsim.errors import InputError
from netsim.scenario.beliefs.centres import CentreModel, build_centres
from netsim.scenario.files import ScenarioLike, load, naming
from netsim.scenario.registry import Group, SensorRegistry, home_id
from netsim.scenario.schema import Scenario
from netsim.scenario.sensors import Hardware, NodeGroup, Threshold

if TYPE_CHECKING:
    from netsim.scenario.playback import Homes

_LEAST_DIFFERENCE = 1e-9


@dataclass(frozen=True)
class Model:
    """A scenario with its sources read and its centres calibrated."""

    scenario: Scenario
    """With every default resolved."""
    sensors: tuple[SensorDesign, ...] = ()
    """Each group's design."""
    centres: tuple[CentreModel, ...] = ()
    """Each centre's test."""
    homes: "Homes | None" = None
    """Under [meters], in place of both."""

    @cached_property
    def groups(self) -> tuple[NodeGroup, ...]:
        """The nodes of each of the registry's groups. Every home is a group of one."""
        if not self.homes:
            return self.scenario.sensors
        hardware = {key: getattr(self.homes.table, key) for key in Hardware.model_fields}
        period, cipher = self.homes.model.step_seconds, self.homes.model.cipher
        group = NodeGroup(name="meters", period=period, cipher=cipher, **hardware)
        return (group,) * len(self.homes.model.meters)

    @cached_property
    def registry(self) -> SensorRegistry:
        """The sensors by id."""
        if self.homes:
            return SensorRegistry(Group(home_id(m), 1, home=True) for m in self.homes.model.meters)
        sided = self.centres[0].directions
        return SensorRegistry(
            group.members._replace(
                levels=sensor.levels, side=sensor.quantizer.dim * (number in sided)
            )
            for number, (group, sensor) in enumerate(zip(self.groups, self.sensors, strict=True))
        )

    @cached_property
    def levels(self) -> int:
        """The most symbols that any group has. A report's code is group * levels + symbol."""
        return max((sensor.levels for sensor in self.sensors), default=2)

    @property
    def side_cells(self) -> int:
        """How many cells of side information a centre tells apart; 1 if there is none."""
        return int(self.centres[0].llrs.shape[1]) // self.levels if self.centres else 1

    @property
    def report_rate(self) -> float:
        """Reports a second, from all sensors."""
        return sum(group.count / group.period for group in self.groups)

    @cached_property
    def has_memory(self) -> bool:
        """Whether any sensor's readings depend on others."""
        return any(sensor.process for sensor in self.sensors)

    @cached_property
    def reference(self) -> int:
        """The index of the legitimate centre: the first matched one, or else the first."""
        kinds = [centre.kind for centre in self.scenario.centres.values()]
        return kinds.index("matched") if "matched" in kinds else 0

    def has_fair_gap(self, centre: int) -> bool:
        """Whether a centre's samples may be set against those of a legitimate one.

        Both must buy the same error bounds with the fewest samples, on sound sensors, to the end.
        """
        pair = self.centres[self.reference], self.centres[centre]
        return (
            centre != self.reference
            and pair[0].settings.kind == "matched"
            and not (self.scenario.race or self.scenario.garbles)
            and all(each.settings.rule == "sprt" for each in pair)
            and all(each.calibration.method in ("exact", "simulated", "replayed") for each in pair)
        )

    def sensor_named(self, name: str) -> str:
        """The id of what a user calls `name`, which for a home is its name in the meter file."""
        if not self.homes:
            return name
        self.homes.model.home(name)
        return home_id(name)

    def public_digest(self, group: int) -> str:
        """Tells apart a group's public quantizers, for a meter and a centre to compare.

        It rests on no secret rate or threshold, since those could be guessed from it.
        """
        if model := self.homes and self.homes.model:
            text = f"slots {model.step_seconds} {model.timezone}"
            # Bits mean nothing under another profile, whose thousands of counts cannot be guessed.
            if profile := getattr(model.homes[model.meters[group]], "profile", None):
                text += f" {profile}"
        elif isinstance(quantizer := self.scenario.sensors[group].quantizer, Threshold):
            text = f"at {quantizer.at if quantizer.public_at is None else quantizer.public_at:.6g}"
        else:
            text = json.dumps(json.loads(quantizer.path.read_bytes()), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def traffic_digest(self, groups: Iterable[int]) -> str:
        """Tells scenarios apart by their symbols' pmf, which anyone on the wire can estimate."""
        if model := self.homes and self.homes.model:
            # Journals and outboxes hold digests of this very spelling.
            slots = f"Slots(reading_step={model.slots.reading_step}, step={model.slots.step})"
            text = f"{slots} {model.timezone} {model.flip:.9f}" + " scores" * bool(model.tail)
        else:
            pmf = (
                (s.whole_pmf @ s.flips).ravel().tolist()
                for s in map(self.sensors.__getitem__, groups)
            )
            text = ";".join(",".join(f"{abs(chance):.9f}" for chance in each) for each in pmf)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def load_model(
    scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None, *, deciding: bool = True
) -> Model:
    """Load a scenario, read its recordings and calibrate its centres."""
    loaded = load(scenario, overrides)
    with naming(scenario):
        return build_model(loaded, deciding=deciding)


def build_model(scenario: Scenario, *, deciding: bool = True) -> Model:
    """The model of a checked scenario. A meter is not `deciding`, so calibrates no centre."""
    if scenario.meters:
        from netsim.scenario.playback import Homes  # noqa: PLC0415

        model = Model(scenario, homes=Homes(scenario.meters, scenario.seed))
        for name in (name for centre in scenario.centres.values() for name in centre.taps or ()):
            model.registry.require(name)
        return model
    known = {(group.source, group.count): group for group in scenario.sensors}
    distributions = {key: group.distributions() for key, group in known.items()}
    groups = tuple(g.resolved(distributions[g.source, g.count]) for g in scenario.sensors)
    sensors = tuple(g.build(distributions[g.source, g.count]) for g in groups)
    resolved = scenario.model_copy(update={"sensors": groups})
    centres = build_centres(resolved, sensors, deciding=deciding)
    chains = (s.process.changes for s in sensors if isinstance(s.process, MarkovBits))
    if all(h0 == h1 for h0, h1 in chains) and all(
        abs(c.truth[:, 1] - c.truth[:, 0]).max() < _LEAST_DIFFERENCE for c in centres
    ):
        pmf = ", ".join(f"{chance:.4g}" for chance in sensors[0].wire_pmf[0, :4])
        raise InputError(
            "sensors: the hypotheses cannot be told apart, because every symbol has the same "
            f"probability under both ({pmf}); change the source, or move the quantizer's threshold "
            "to where the readings differ"
        )
    return Model(resolved, sensors, centres)
