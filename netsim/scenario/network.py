"""What lies between the sensors and the centres: links, media and radios."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from netsim.scenario.base import Label, Number, Probability, Seconds, Table, Whole
from netsim.scenario.radio.kinds import Radio
from netsim.scenario.radio.measured import MeasuredLinks

MacName = Literal["aloha", "csma", "slotted", "tdma", "ideal"]
"""Each is a module of `netsim.network.mac`."""
Burst = Annotated[Number, Field(ge=1, le=1e6)]
BitError = Annotated[Number, Field(ge=0, lt=0.5)]


class PathLoss(Table):
    """Log-distance path loss."""

    exponent: Annotated[Number, Field(ge=1, le=10), Label("path-loss exponent")] = 3.0
    """Power falls as distance to this power, beyond the reference distance."""
    reference_distance: Annotated[
        Number, Field(ge=1e-3, le=1e6), Label("reference distance", "m")
    ] = 1.0
    """In metres."""
    reference_db: Annotated[
        Annotated[Number, Field(ge=0, le=200)] | None, Label("loss at the reference distance", "dB")
    ] = None
    """The loss at that distance. By default, that of free space at the radio's frequency."""
    shadowing_db: Annotated[Number, Field(ge=0, le=30), Label("spread of shadowing", "dB")] = 0.0
    """The standard deviation of a loss that the seed fixes for each link."""
    fading: Literal["none", "rayleigh"] = "none"
    """With "rayleigh", each frame's power is drawn afresh for each receiver."""


class CentreLink(Table):
    """Replaces the settings of [network] for one centre."""

    loss: Annotated[Probability | None, Label("packet loss", "probability")] = None
    burst: Annotated[Burst | None, Label("mean burst of losses", "packets")] = None
    bit_error: Annotated[BitError | None, Label("bit error rate", "probability")] = None
    delay: Annotated[Seconds | None, Label("delay", "s")] = None
    jitter: Annotated[Seconds | None, Label("mean jitter", "s")] = None
    antenna_db: Annotated[Number, Field(ge=-100, le=100), Label("antenna gain", "dB")] = 0.0
    """The gain of its antenna, which counts under path loss."""
    correlation: Annotated[Probability | None, Label("correlation of fading", "correlation")] = None
    """Of its fading with the legitimate centre's, under cipher = "channel". By default Clarke's
    for the distance between them, and 0 if it has no position."""


class Network(Table):
    """Links from the sensors to the centres. Each packet's fate is drawn for each centre."""

    loss: Annotated[Probability, Label("packet loss", "probability")] = 0.0
    """The probability that a transmission is lost."""
    burst: Annotated[Burst | None, Label("mean burst of losses", "packets")] = None
    """The mean length of a run of losses on one link (Gilbert-Elliott). By default, no memory."""
    bit_error: Annotated[BitError, Label("bit error rate", "probability")] = 0.0
    """The probability that each bit of a symbol arrives inverted, unnoticed."""
    delay: Annotated[Seconds, Label("delay", "s")] = 0.0
    """Seconds that every packet takes, after its airtime."""
    jitter: Annotated[Seconds, Label("mean jitter", "s")] = 0.0
    """The mean of an exponential time that is added to the delay."""
    mac: Annotated[MacName | None, Label("MAC")] = None
    """How sensors share the medium. By default the radio's own, or "ideal": nothing collides."""
    airtime: Annotated[Annotated[Number, Field(ge=0, le=1e4)] | None, Label("airtime", "s")] = None
    """A packet's seconds on the air, and a slot's length. By default the radio's, or else 0."""
    retries: Annotated[Whole, Field(ge=0, le=255), Label("number of retries", "retries")] = 0
    """How often an unacknowledged packet is sent again, unchanged. Also `macMaxFrameRetries`."""
    macMinBE: Annotated[Whole, Field(ge=0, le=8), Label("least back-off exponent")] = 3
    """CSMA's first back-off exponent."""
    macMaxBE: Annotated[Whole, Field(ge=3, le=8), Label("greatest back-off exponent")] = 5
    """Its greatest."""
    macMaxCSMABackoffs: Annotated[
        Whole, Field(ge=0, le=5), Label("back-off limit", "back-offs")
    ] = 4
    """How often it backs off from a busy channel before it gives up."""
    backoff: Annotated[
        Annotated[Number, Field(ge=1e-9, le=1e4)] | None, Label("unit of back-off", "s")
    ] = None
    """The unit of random back-off, in seconds. By default, from the radio or the airtime."""
    ack_loss: Annotated[Probability, Label("acknowledgement loss", "probability")] = 0.0
    """The probability that an acknowledgement is lost, beyond what the air does to it."""
    queue: Annotated[
        Annotated[Whole, Field(ge=0, le=10**6)] | None, Label("queue length", "packets")
    ] = None
    """How many packets may wait at a node besides the one in hand. By default any; for LoRa 8."""
    symbols_per_packet: Annotated[Whole, Field(ge=1, le=256), Label("packet size", "reports")] = 1
    """A sensor gathers this many reports before it sends."""
    capture_db: Annotated[
        Annotated[Number, Field(gt=0, le=60)] | None, Label("capture margin", "dB")
    ] = None
    """A frame this much stronger than its interference survives. By default the radio decides, and
    with no radio none does."""
    routing: Literal["direct", "tree"] = "direct"
    """With "tree", sensors relay along the least-cost paths to the legitimate centre."""
    wake_interval: Annotated[Number, Field(ge=1e-6, le=1e6), Label("wake interval", "s")] = 1.0
    """Seconds in which a relay's listening repeats; see a group's listen_share."""
    radio: Radio | None = None
    """"802.15.4", "lora", or a table of that kind: gives airtime, sensitivity and power."""
    path_loss: PathLoss | None = None
    """Makes links depend on distance."""
    links: Annotated[MeasuredLinks | None, Label("measured links")] = None
    """A file of measured links, or a table with its `path`, in place of `path_loss`."""

    @model_validator(mode="before")
    @classmethod
    def _by_the_standards_name(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "macMaxFrameRetries" not in table:
            return table
        table = dict(table)
        retries = table.pop("macMaxFrameRetries")
        if table.get("retries", 0) not in (0, retries):
            raise ValueError("macMaxFrameRetries is another name for retries; set only one")
        return table | {"retries": retries}

    @field_validator("links", mode="before")
    @classmethod
    def _by_path(cls, links: Any) -> Any:
        return {"path": links} if isinstance(links, str | Path) else links

    @field_validator("radio", mode="before")
    @classmethod
    def _by_name(cls, radio: Any) -> Any:
        return {"kind": radio} if isinstance(radio, str) else radio

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.collides and not (self.airtime or (self.radio and self.airtime is None)):
            raise ValueError(f'mac = "{self.mac_name}" needs a positive airtime, or a radio')
        if self.links and self.path_loss:
            raise ValueError("links takes the place of path_loss; remove one of them")
        if self.links and not self.radio:
            raise ValueError('links needs the radio that was measured, such as radio = "802.15.4"')
        if self.routing == "tree" and not (self.path_loss or self.links):
            raise ValueError('routing = "tree" needs path_loss or links, to know who is in range')
        if self.capture_db and not (self.collides and (self.path_loss or self.radio)):
            raise ValueError("capture_db needs a mac and path_loss, so that frames differ in power")
        if self.macMinBE > self.macMaxBE:
            raise ValueError(f"macMinBE may be at most macMaxBE, which is {self.macMaxBE}")
        return self

    @property
    def mac_name(self) -> str:
        """The MAC in force."""
        own = self.radio.default_mac if self.radio and self.airtime != 0 else "ideal"
        return self.mac or own

    @property
    def collides(self) -> bool:
        """Whether frames disturb each other."""
        return self.mac_name != "ideal"

    def seen_by(self, link: CentreLink | None) -> Self:
        """These settings with one centre's own in their place."""
        own = (
            link.model_dump(exclude_none=True, exclude={"antenna_db", "correlation"})
            if link
            else {}
        )
        return self.model_copy(update=own)
