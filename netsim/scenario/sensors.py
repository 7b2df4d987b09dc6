"""A group of like sensors: its quantizer, its flips and its hardware."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from agents.arrays import Floats
from agents.calibration.replay import quickest_threshold
from agents.distributions import Distribution
from agents.memory.processes import Autoregression, Process, Recording
from agents.packet import MISSING
from agents.quantizer import DesignedQuantizer, SensorQuantizer, Thresholds
from agents.sensor import SensorDesign, bit_flips
from netsim.clock import MAX_SECONDS
from netsim.errors import InputError
from netsim.scenario.base import InputFile, Label, Name, Number, Probability, Seconds, Table, Whole
from netsim.scenario.ids import Ids, checked_ids
from netsim.scenario.placement import Coordinates, Placement
from netsim.scenario.radio.kinds import Sender
from netsim.scenario.recorded import Recorded
from netsim.scenario.registry import Group
from netsim.scenario.sources import Blank, SourceTable

MAX_SENSORS = 10_000_000
MAX_LEVELS = 256

if TYPE_CHECKING:
    Source = SourceTable
else:  # Importing a kind of source above is all that it takes to register it.
    Source = Annotated[reduce(or_, SourceTable.__subclasses__()), Field(discriminator="kind")]

_ZeroToOne = Annotated[Probability, Label("flip rate of zeros", "probability")]
_OneToZero = Annotated[Probability, Label("flip rate of ones", "probability")]
Flip = Annotated[
    Annotated[tuple[_ZeroToOne, _OneToZero], Tag("[pair]")]
    | Annotated[tuple[tuple[Probability, ...], ...], Tag("[matrix]")],
    Discriminator(lambda flip: "[matrix]" if _is_matrix(flip) else "[pair]"),
]


def _is_matrix(flip: Any) -> bool:
    return isinstance(flip, list | tuple | np.ndarray) and any(map(np.iterable, flip))


class Threshold(Table):
    """One bit: 1 if the reading is at least `at`."""

    kind: Literal["threshold"] = "threshold"
    at: Annotated[Number | None, Label("quantizer threshold", "reading's unit")] = None
    """The threshold. By default, the one that best tells the hypotheses apart."""
    public_at: Annotated[Number | None, Label("public threshold", "reading's unit")] = None
    """The threshold that a mismatched centre believes in, if `at` is a secret."""

    def build(self) -> tuple[SensorQuantizer, SensorQuantizer]:
        """The real quantizer and the public one."""
        assert self.at is not None, "resolve the group first"
        public_at = self.at if self.public_at is None else self.public_at
        return Thresholds((self.at,)), Thresholds((public_at,))


class QuantizerFile(Table):
    """A quantizer that `netsim quantizer design` wrote."""

    kind: Literal["file"] = "file"
    path: InputFile

    def build(self) -> tuple[SensorQuantizer, SensorQuantizer]:
        """The real quantizer and the public one, which are the same."""
        from netsim.quantizers.files import load  # noqa: PLC0415

        quantizer = DesignedQuantizer(load(self.path))
        if quantizer.levels > MAX_LEVELS:
            raise InputError(f"{self.path}: a sensor may have at most {MAX_LEVELS} symbols")
        return quantizer, quantizer


class Fault(Table):
    """Something that goes wrong at a set time. Calibration knows nothing of it."""

    kind: Literal["dead", "stuck", "inverted", "lying", "chatty"]
    """A sensor stops for good, always sends `symbol`, sends its symbols mirrored, reports as under
    the other hypothesis, or reports `factor` times too often."""
    sensors: Annotated[tuple[Annotated[Whole, Field(ge=0)], ...] | None, Label("sensors of {}")] = (
        None
    )
    """Their numbers within the group. By default, all of it."""
    at: Annotated[Number, Field(ge=0, le=MAX_SECONDS), Label("start of {}", "s")] = 0.0
    """The second from which it holds."""
    symbol: Annotated[Whole, Field(ge=0, lt=MAX_LEVELS), Label("stuck symbol of {}")] = 0
    factor: Annotated[Whole, Field(ge=2, le=1000), Label("haste of {}", "times")] = 30


class Hardware(Table):
    """Where nodes stand, and what limits them."""

    placement: Placement | None = None
    """Where they stand. By default, around a circle of 10 m."""
    battery: Annotated[Annotated[Number, Field(gt=0, le=1e7)] | None, Label("battery", "J")] = None
    """Each one's joules. By default they never run out."""
    listen_share: Annotated[Probability | None, Label("listening share", "share of idle time")] = (
        None
    )
    """The share of idle time that the radio listens. By default 1 with routing, and otherwise 0."""
    airtime_share: Annotated[
        Annotated[Number, Field(ge=1e-4, le=1)] | None, Label("duty cycle", "share of time")
    ] = None
    """The most that a sensor may use of the air: its duty cycle. By default 1; for LoRa, 0.01."""
    radio: Sender | None = None
    """Its own settings of the network's radio."""
    mean_life: Annotated[
        Annotated[Number, Field(ge=1e-6, le=MAX_SECONDS)] | None,
        Label("mean life of a sensor", "s"),
    ] = None
    """Each sensor fails for good after an exponential time of this mean."""


class NodeGroup(Hardware):
    """Like nodes, as the network sees them."""

    name: Name = "sensor"
    """Their ids are NAME-0, NAME-1 and so on, unless `ids` is set. Random streams follow this."""
    count: Annotated[Whole, Field(ge=1, le=MAX_SENSORS), Label("number of sensors", "sensors")] = 1
    """How many there are. By default 1, or as many as a file of positions or links has."""
    ids: Ids | None = None
    """Their own ids, from which `count` follows: a list, a file with one on each line, or
    `{ file = "meters.csv", column = "serial" }`."""
    period: Annotated[Seconds, Field(ge=1e-6), Label("reporting period", "s")] = 1.0
    """Seconds between one sensor's reports. Each starts at a random phase."""
    arrivals: Literal["periodic", "poisson"] = "periodic"
    """With "poisson", the gaps are exponential, with mean `period`."""
    drift_ppm: Annotated[Number, Field(ge=0, le=1e5), Label("clock drift", "ppm")] = 0.0
    """Each sensor's period is off by a uniform amount up to this, in parts per million."""
    faults: Annotated[tuple[Fault, ...], Label("fault")] = ()
    cipher: Literal["keyed", "channel"] | None = None
    """Encrypt with a key, or invert by the fading gain. By default, `flip` alone protects."""
    reciprocity: Annotated[
        Number, Field(gt=0, le=1), Label("channel reciprocity", "correlation")
    ] = 1.0
    """Under "channel": the correlation of the sensor's and the centre's estimates of the gain."""

    @model_validator(mode="after")
    def _count_ids(self) -> Self:
        if isinstance(self.placement, Coordinates) and not self.is_counted:
            rows, ids = self.placement.read()
            self.__dict__ |= {"count": len(rows), "ids": ids and checked_ids(tuple(ids))}
        if self.ids and self.count not in (1, len(self.ids)):
            raise ValueError(
                f"count is {self.count}, but there are {len(self.ids)} ids; drop count"
            )
        self.__dict__["count"] = len(self.ids) if self.ids else self.count
        return self

    @property
    def is_counted(self) -> bool:
        """Whether the scenario says how many there are."""
        return bool(self.ids) or "count" in self.model_fields_set

    @property
    def members(self) -> Group:
        """Its sensors, for a registry."""
        return Group(self.name, self.count, ids=self.ids or ())

    @model_validator(mode="after")
    def _check_faults(self) -> Self:
        garbled: set[int] = set()
        hurried: set[int] = set()
        for fault in self.faults:
            sensors = range(self.count) if fault.sensors is None else fault.sensors
            if max(sensors, default=0) >= self.count:
                raise ValueError(f"faults: the group's sensors are 0 to {self.count - 1}")
            if fault.kind != "dead":
                earlier = hurried if fault.kind == "chatty" else garbled
                if earlier.intersection(sensors):
                    raise ValueError(
                        "faults: a sensor may be stuck, inverted, lying or chatty only once"
                    )
                earlier.update(sensors)
        return self


class SensorGroup(NodeGroup):
    """Sensors that share a source, a quantizer, flip rates and a period."""

    source: Source = Field(default_factory=Blank)
    """Where the readings come from. With none, only the network is studied."""
    quantizer: Threshold | QuantizerFile = Field(default_factory=Threshold, discriminator="kind")
    """How a reading becomes a symbol."""
    flip: Annotated[Flip, Label("flip rates", "probability")] = (0.0, 0.0)
    """How often 0 is sent as 1, and 1 as 0; or a matrix, whose row i is what i is sent as."""

    @field_validator("quantizer", mode="before")
    @classmethod
    def _default_kind(cls, quantizer: Any) -> Any:
        if isinstance(quantizer, dict):
            return {"kind": "file" if "path" in quantizer else "threshold", **quantizer}
        return quantizer

    @field_validator("flip")
    @classmethod
    def _check_flip(cls, flip: Any) -> Any:
        if _is_matrix(flip):
            if any(len(row) != len(flip) or abs(sum(row) - 1) > 1e-6 for row in flip):
                raise ValueError("a matrix of flips must be square, and each row must sum to 1")
        elif abs(sum(flip) - 1) < 1e-9:
            raise ValueError("flips that sum to 1 erase the signal for everyone; lower one of them")
        return flip

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        source = self.source
        return (
            source.distributions(self.count)
            if isinstance(source, Recorded)
            else source.distributions()
        )

    def resolved(self, distributions: tuple[Distribution, Distribution]) -> Self:
        """The same group with its default threshold filled in."""
        if not isinstance(self.quantizer, Threshold) or self.quantizer.at is not None:
            return self
        at = self.source.default_threshold(distributions)
        if isinstance(process := self.source.process(self.count), Recording):
            others = distributions[1].reading(np.arange(1, 10) / 10).tolist()
            at = quickest_threshold(process, (at, *others))
        return self.model_copy(update={"quantizer": self.quantizer.model_copy(update={"at": at})})

    def build(self, distributions: tuple[Distribution, Distribution]) -> SensorDesign:
        """The design that its sensors share."""
        quantizer, public = self.quantizer.build()
        if any(fault.symbol >= quantizer.levels for fault in self.faults):
            raise InputError(f"{self.name}: a fault's symbol must be below {quantizer.levels}")
        if process := self.source.process(self.count):
            self._check_memory(process, quantizer)
        return SensorDesign(
            distributions, quantizer, public, self._flips(quantizer.levels), process
        )

    def _check_memory(self, process: Process, quantizer: SensorQuantizer) -> None:
        if isinstance(process, Recording):
            if any(
                (process.tape(quantizer, h, part) == MISSING).all()
                for h in (0, 1)
                for part in (False, True)
            ):
                raise InputError(
                    f"{self.name}: its recordings have too few runs of {quantizer.dim} successive "
                    "readings for this quantizer"
                )
        elif not quantizer.intervals:
            raise InputError(
                f"{self.name}: a source with memory needs a quantizer that cuts single readings at "
                "thresholds; for any other, use a recorded source"
            )
        shared = isinstance(process, Autoregression) and process.cross_correlation
        if (shared or getattr(process, "side_by_side", False)) and self.arrivals == "poisson":
            raise InputError(
                f'{self.name}: sensors that share each period\'s noise need arrivals = "periodic"'
            )

    def _flips(self, levels: int) -> Floats:
        flips = np.array(self.flip)
        if not flips.any():
            return np.eye(levels)
        if len(flips) != levels:
            raise InputError(
                f"{self.name}: its quantizer has {levels} symbols, so flip must be a matrix of "
                f"{levels} rows"
            )
        return bit_flips(*flips) if flips.ndim == 1 else flips / flips.sum(axis=1, keepdims=True)
