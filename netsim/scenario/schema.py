"""The scenario as a whole."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from netsim.errors import InputError
from netsim.scenario.base import Name, Number, Table, Whole
from netsim.scenario.centres import DEFAULT_KINDS, Bounds, Centre, Duration, Race, default_centres
from netsim.scenario.homes import Meters
from netsim.scenario.network import Network
from netsim.scenario.registry import SensorRegistry
from netsim.scenario.sensors import MAX_SENSORS, Hardware, SensorGroup

FORMAT_VERSION = 1
MAX_TRIALS = 10**10
MAX_GROUPS = 10_000
MAX_CENTRES = 64


class Monitor(Table):
    """Makes each trial one long stream, on which every test starts afresh after each decision."""

    duration: Duration
    """The stream's length in seconds."""
    change_at: Annotated[Number, Field(ge=0)] | None = None
    """The second at which H0 gives way to H1. By default, never."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.change_at is not None and self.change_at >= self.duration:
            raise ValueError("change_at must come before the end of the stream, at duration")
        return self


class Scenario(Table):
    """Sensors, a network and fusion centres, and how often to try them."""

    version: Whole = FORMAT_VERSION
    """The version of the file format."""
    title: Annotated[str, Field(max_length=500)] = ""
    """One line that says what the scenario is about."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """Names every random number of the run."""
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 10_000
    """Trials under each hypothesis. Under [monitor] it counts streams, and defaults to 1."""
    test: Bounds = Field(default_factory=Bounds)
    sensors: Annotated[tuple[SensorGroup, ...], Field(max_length=MAX_GROUPS)] = ()
    meters: Meters | None = None
    """Real homes under a fault model, in place of `sensors`."""
    centres: Annotated[dict[Name, Centre], Field(min_length=1, max_length=MAX_CENTRES)] = Field(
        default_factory=lambda: {name: {} for name in DEFAULT_KINDS}, validate_default=True
    )
    network: Network = Field(default_factory=Network)
    monitor: Monitor | None = None
    race: Race | None = None
    sweep: dict[str, Any] | None = None
    """A grid of values for other keys, which only `netsim sweep` reads."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_one_stream(cls, table: Any) -> Any:
        if not isinstance(table, dict) or (
            table.get("meters") is None and not table.get("monitor")
        ):
            return table
        if table.get("meters") is not None and table.get("sensors"):
            raise ValueError("a scenario has [[sensors]] or [meters], not both; remove one")
        return {"trials": 1, "centres": default_centres(table), **table}

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this netsim reads format version {FORMAT_VERSION}, not {version}")
        return version

    @field_validator("centres", mode="before")
    @classmethod
    def _default_kinds(cls, centres: Any) -> Any:
        if not isinstance(centres, dict):
            return centres
        return {name: _with_default_kind(name, centre) for name, centre in centres.items()}

    @field_validator("centres")
    @classmethod
    def _check_taps(cls, centres: dict[str, Centre]) -> dict[str, Centre]:
        for name, centre in centres.items():
            if centre.taps is not None and centre.kind == "matched":
                raise ValueError(f'{name}: taps are for eavesdroppers; try kind = "informed"')
        return centres

    @field_validator("sensors")
    @classmethod
    def _check_sensors(cls, groups: tuple[SensorGroup, ...]) -> tuple[SensorGroup, ...]:
        if not groups:
            return groups
        if (total := sum(group.count for group in groups)) > MAX_SENSORS:
            raise ValueError(f"{total:,} sensors are more than the limit of {MAX_SENSORS:,}")
        named = tuple(
            group
            if "name" in group.model_fields_set or not index
            else group.model_copy(update={"name": f"{group.name}{index + 1}"})
            for index, group in enumerate(groups)
        )
        name, uses = Counter(group.name for group in named).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"{uses} groups are named {name!r}; give each a name of its own")
        if twice := SensorRegistry(group.members for group in named).ambiguous_id():
            raise ValueError(f"two sensors, or a sensor and a group, are named {twice!r}")
        return named

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not (self.sensors or self.meters):
            raise ValueError("sensors: there are no sensors; add a [[sensors]] table with a source")
        if self.meters:
            return self._check_meters()
        if self.monitor and self.test.max_time:
            raise ValueError("test.max_time caps trials; under [monitor], set monitor.duration")
        if self.race and self.monitor:
            raise ValueError("a [race] ends at one decision, so it cannot run under [monitor]")
        if self.race and not any(centre.kind == "matched" for centre in self.centres.values()):
            raise ValueError("a [race] needs a matched centre, whose decision silences the sensors")
        for name, centre in self.centres.items():
            if centre.rule == "cusum" and not self.monitor:
                raise ValueError(f"centres.{name}: CUSUM only raises alarms, so it needs [monitor]")
            for sensors in centre.taps or ():
                SensorRegistry(g.members for g in self.sensors).numbers(sensors)
        return self

    def _check_meters(self) -> Self:
        for present, key, remedy in (
            (self.trials != 1, "trials", "the readings are played once; sweep seed for repeats"),
            (self.monitor, "[monitor]", "set meters.start and meters.end"),
            (self.race, "[race]", "homes never fall silent"),
            (self.test != Bounds(), "[test]", "give --alpha to `netsim meters train`"),
        ):
            if present:
                raise ValueError(f"{key} does not apply under [meters]: {remedy}")
        for name, centre in self.centres.items():
            keys = centre.model_dump(exclude_defaults=True).keys() - {
                "kind",
                "position",
                "link",
                "taps",
            }
            if keys or centre.kind not in ("matched", "informed"):
                raise ValueError(
                    f"centres.{name}: under [meters] each centre runs the fault model, so it takes "
                    'only position, link, taps, and kind = "matched" or "informed"'
                )
        return self

    def require_sensors(self, purpose: str) -> None:
        """Refuse [meters] where only a test between two hypotheses makes sense."""
        if self.meters:
            raise InputError(f"{purpose} needs [[sensors]] in place of [meters]")

    @property
    def hardware(self) -> tuple[Hardware, ...]:
        """The tables that describe its nodes."""
        return (self.meters,) if self.meters else self.sensors

    @property
    def interacts(self) -> bool:
        """Whether it needs more than independent links with no memory."""
        network, centres = self.network, self.centres.values()
        return bool(
            self.race
            or (network.airtime or network.radio or network.retries or network.path_loss)
            or network.symbols_per_packet > 1
            or any(network.seen_by(c.link).burst or c.taps is not None for c in centres)
            or self.mortal
            or any(group.drift_ppm or group.faults for group in self.sensors)
        )

    @property
    def garbles(self) -> bool:
        """Whether some sensor breaks the distribution of its symbols."""
        return any(fault.kind != "dead" for group in self.sensors for fault in group.faults)

    @property
    def mortal(self) -> bool:
        """Whether a sensor can die."""
        dead = (fault.kind == "dead" for group in self.sensors for fault in group.faults)
        return any(dead) or any(group.battery or group.mean_life for group in self.hardware)

    def idle_keys(self) -> Iterator[str]:
        """A sentence for each key that is set, but has no effect without another."""
        network, groups, centres = self.network, self.hardware, self.centres.values()
        placed = any(g.placement for g in groups) or any(c.position for c in centres)
        if not network.path_loss and (placed or any(c.link and c.link.antenna_db for c in centres)):
            yield "Positions and antennas have no effect without network.path_loss."
        if network.ack_loss and not network.retries:
            yield "network.ack_loss has no effect without retries."
        timed = any(g.duty_cycle is not None or g.airtime_share < 1 for g in groups)
        if not (network.airtime or network.radio) and (timed or network.queue is not None):
            yield "queue, duty_cycle and airtime_share need an airtime or a radio to matter."


def _with_default_kind(name: str, centre: Any) -> Any:
    table = centre.model_dump(exclude_unset=True) if isinstance(centre, Centre) else centre
    if name in DEFAULT_KINDS and isinstance(table, dict):
        return {"kind": DEFAULT_KINDS[name], **table}
    return centre
