"""The scenario as a whole."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from netsim.clock import MAX_SECONDS
from netsim.errors import InputError
from netsim.scenario.base import Label, Name, Number, Table, Whole
from netsim.scenario.centres import DEFAULT_KINDS, Bounds, Centre, Duration, Race, default_centres
from netsim.scenario.homes import Meters
from netsim.scenario.ids import checked_ids
from netsim.scenario.network import Network
from netsim.scenario.radio.checks import check_radios, doubtful_radio_keys
from netsim.scenario.registry import SensorRegistry
from netsim.scenario.sensors import MAX_SENSORS, Hardware, SensorGroup
from netsim.scenario.sources import Blank

FORMAT_VERSION = 1
MAX_TRIALS = 10**10
MAX_GROUPS = 10_000
MAX_CENTRES = 64
_PERIODS = 100
"""How long a study of the network alone runs by default."""


class Monitor(Table):
    """Makes each trial one long stream, on which every test starts afresh after each decision."""

    duration: Annotated[Duration, Label("length of the stream", "s")]
    """The stream's length in seconds."""
    change_at: Annotated[
        Annotated[Number, Field(ge=0)] | None, Label("time of the change", "s")
    ] = None
    """The second at which H0 gives way to H1. By default, never."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.change_at is not None and self.change_at >= self.duration:
            raise ValueError("change_at must come before the end of the stream, at duration")
        return self


class Scenario(Table):
    """Sensors, a network and fusion centres, and how often to try them."""

    version: Annotated[Whole, Label("format version")] = FORMAT_VERSION
    """The version of the file format."""
    title: Annotated[str, Field(max_length=500)] = ""
    """One line that says what the scenario is about."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63), Label("seed")] = 0
    """Names every random number of the run."""
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS), Label("number of trials", "trials")] = (
        10_000
    )
    """Trials under each hypothesis. Under [monitor] it counts streams, and defaults to 1."""
    test: Bounds = Field(default_factory=Bounds)
    sensors: Annotated[tuple[SensorGroup, ...], Field(max_length=MAX_GROUPS)] = ()
    meters: Meters | None = None
    """Real homes under a fault model, in place of `sensors`."""
    centres: Annotated[
        dict[Name, Centre], Field(min_length=1, max_length=MAX_CENTRES), Label("centre")
    ] = Field(default_factory=lambda: {name: {} for name in DEFAULT_KINDS}, validate_default=True)
    network: Network = Field(default_factory=Network)
    monitor: Monitor | None = None
    race: Race | None = None
    sweep: dict[str, Any] | None = None
    """A grid of values for other keys, which only `netsim sweep` reads."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_one_stream(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        if table.get("meters") is not None and table.get("sensors"):
            raise ValueError("a scenario has [[sensors]] or [meters], not both; remove one")
        one_stream = (
            {"trials": 1} if table.get("meters") is not None or table.get("monitor") else {}
        )
        return {**one_stream, "centres": default_centres(table), **table}

    @model_validator(mode="before")
    @classmethod
    def _migrate_duty_cycle(cls, table: Any) -> Any:
        """Stored scenarios have `duty_cycle` for `listen_share`."""
        if not isinstance(table, dict):
            return table
        network, groups = table.get("network"), table.get("sensors")
        radio = network.get("radio") if isinstance(network, dict) else getattr(network, "radio", 0)
        kind = radio.get("kind") if isinstance(radio, dict) else getattr(radio, "kind", radio)
        if isinstance(groups, list | tuple):
            table = table | {"sensors": [_with_listen_share(g, kind == "lora") for g in groups]}
        if "meters" in table:
            table = table | {"meters": _with_listen_share(table["meters"], kind == "lora")}
        return table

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
            raise ValueError("sensors: there are no sensors; add a [[sensors]] table")
        check_radios(self.network, self.hardware, self.centres)
        self._settle_network_alone()
        self._check_ciphers()
        self._count_measured_nodes()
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

    def _settle_network_alone(self) -> None:
        """With no source it is one stream, which plays a measured trace whole."""
        blank = [group for group in self.sensors if isinstance(group.source, Blank)]
        if blank and (self.race or not (self.network_alone and self.interacts)):
            raise ValueError(
                f'sensors: {blank[0].name} has no source, such as {{ kind = "gaussian" }}. Only '
                "a study of a shared [network] needs none, and then no group has one"
            )
        if blank:
            seconds = _PERIODS * max(group.period for group in blank)
            seconds = max(seconds, self.network.links.read().length if self.network.links else 0)
            self.__dict__ |= {
                "monitor": self.monitor or Monitor(duration=min(seconds, MAX_SECONDS)),
                "trials": self.trials if "trials" in self.model_fields_set else 1,
            }

    def _check_ciphers(self) -> None:
        ciphers = {group.cipher for group in self.sensors}
        if "channel" in ciphers and self.network.routing == "tree":
            raise ValueError(
                'cipher = "channel" needs a direct link to the centre; over relays, use "keyed"'
            )
        legitimate = (c for c in self.centres.values() if c.kind == "matched")
        if "keyed" in ciphers and any(self.network.seen_by(c.link).bit_error for c in legitimate):
            raise ValueError(
                'cipher = "keyed" notices every bit error and drops the report; '
                "give their share as loss, in place of bit_error"
            )

    def _count_measured_nodes(self) -> None:
        """A lone group of no stated size is every node of the links' file that is no centre."""
        links, groups = self.network.links, self.sensors
        if links and len(groups) == 1 and not groups[0].is_counted:
            taken = {n for name, c in self.centres.items() for n in c.nodes or [name]}
            ids = checked_ids(tuple(n for n in links.read().nodes if n not in taken))
            group = groups[0].model_copy(update={"ids": ids, "count": len(ids)})
            self.__dict__["sensors"] = (group,) if ids else groups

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
                "gateways",
                "nodes",
                "link",
                "taps",
            }
            if keys or centre.kind not in ("matched", "informed"):
                raise ValueError(
                    f"centres.{name}: under [meters] each centre runs the fault model, so it takes "
                    'only position, gateways, nodes, link, taps, and kind = "matched" or "informed"'
                )
        return self

    def require_sensors(self, purpose: str) -> None:
        """Refuse [meters] where only a test between two hypotheses makes sense."""
        if self.meters:
            raise InputError(f"{purpose} needs [[sensors]] in place of [meters]")
        if self.network_alone:
            raise InputError(f"{purpose} needs a source for each group of sensors")

    @property
    def network_alone(self) -> bool:
        """Whether its reports say nothing, so that only the network's figures count."""
        return bool(self.sensors) and all(isinstance(g.source, Blank) for g in self.sensors)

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
        placed = any(g.placement for g in groups) or any(c.position or c.gateways for c in centres)
        aimed = any(c.link and c.link.antenna_db for c in centres)
        matter = network.links or any(group.cipher == "channel" for group in self.sensors)
        if not network.path_loss and (aimed or (placed and not matter)):
            yield "Positions and antennas have no effect without network.path_loss."
        if any(group.reciprocity < 1 and group.cipher != "channel" for group in self.sensors):
            yield 'reciprocity has no effect without cipher = "channel".'
        yield from doubtful_radio_keys(network, groups)
        if network.ack_loss and not network.retries:
            yield "network.ack_loss has no effect without retries."
        timed = any(g.listen_share is not None or (g.airtime_share or 1) < 1 for g in groups)
        if not (network.airtime or network.radio) and (timed or network.queue is not None):
            yield "queue, listen_share and airtime_share need an airtime or a radio to matter."


def _with_listen_share(group: Any, lora: bool) -> Any:
    if not isinstance(group, dict) or "duty_cycle" not in group:
        return group
    if lora and "airtime_share" not in group:
        raise ValueError(
            "duty_cycle could mean two things under LoRa. Write airtime_share for the limit on "
            "sending, which is 0.01 by default, or listen_share for the time spent listening"
        )
    group = dict(group)
    return group | {"listen_share": group.pop("duty_cycle")}


def _with_default_kind(name: str, centre: Any) -> Any:
    table = centre.model_dump(exclude_unset=True) if isinstance(centre, Centre) else centre
    if name in DEFAULT_KINDS and isinstance(table, dict):
        return {"kind": DEFAULT_KINDS[name], **table}
    return centre
