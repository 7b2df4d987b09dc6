"""What lies between the sensors and the centres."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from netsim.scenario.base import Number, Probability, Seconds, Table, Whole
from netsim.scenario.radios import Radio

MacName = Literal["aloha", "slotted", "tdma", "csma"]
"""Each is a module of `netsim.network.mac`."""
Burst = Annotated[Number, Field(ge=1, le=1e6)]
BitError = Annotated[Number, Field(ge=0, lt=0.5)]


class PathLoss(Table):
    """Log-distance path loss. A frame is heard if its power reaches the radio's sensitivity."""

    exponent: Annotated[Number, Field(ge=1, le=10)] = 3.0
    """Power falls as distance to this power, beyond one metre."""
    reference_db: Annotated[Number, Field(ge=0, le=200)] | None = None
    """The loss at one metre. By default, that of free space at the radio's frequency."""
    shadowing_db: Annotated[Number, Field(ge=0, le=30)] = 0.0
    """The standard deviation of a loss that the seed fixes for each link."""
    fading: Literal["none", "rayleigh"] = "none"
    """With "rayleigh", each frame's power is drawn afresh for each receiver."""


class CentreLink(Table):
    """Replaces the settings of [network] for one centre."""

    loss: Probability | None = None
    burst: Burst | None = None
    bit_error: BitError | None = None
    delay: Seconds | None = None
    jitter: Seconds | None = None
    antenna_db: Annotated[Number, Field(ge=-100, le=100)] = 0.0
    """The gain of its antenna, which counts under path loss."""


class Network(Table):
    """Links from the sensors to the centres. Each packet's fate is drawn for each centre."""

    loss: Probability = 0.0
    """The chance that a transmission is lost."""
    burst: Burst | None = None
    """The mean length of a run of losses on one link (Gilbert-Elliott). By default, no memory."""
    bit_error: BitError = 0.0
    """The chance that each bit of a symbol arrives inverted, unnoticed."""
    delay: Seconds = 0.0
    """Seconds that every packet takes, after its airtime."""
    jitter: Seconds = 0.0
    """The mean of an exponential time that is added to the delay."""
    mac: MacName | None = None
    """How sensors share the medium. With none, nothing collides."""
    airtime: Annotated[Number, Field(ge=0, le=1e4)] | None = None
    """A packet's seconds on the air, and a slot's length. By default the radio's, or else 0."""
    retries: Annotated[Whole, Field(ge=0, le=255)] = 0
    """How often an unacknowledged packet is sent again, unchanged."""
    backoff: Annotated[Number, Field(ge=1e-9, le=1e4)] | None = None
    """The unit of random back-off, in seconds. By default, from the radio or the airtime."""
    ack_loss: Probability = 0.0
    """The chance that an acknowledgement is lost."""
    queue: Annotated[Whole, Field(ge=0, le=10**6)] | None = None
    """How many packets may wait at a node besides the one being sent. By default, any number."""
    symbols_per_packet: Annotated[Whole, Field(ge=1, le=256)] = 1
    """A sensor gathers this many reports before it sends."""
    capture_db: Annotated[Number, Field(gt=0, le=60)] | None = None
    """A frame this much stronger than its interference survives. By default, none does."""
    routing: Literal["direct", "tree"] = "direct"
    """With "tree", sensors relay along the least-cost paths to the legitimate centre."""
    wake_interval: Annotated[Number, Field(ge=1e-6, le=1e6)] = 1.0
    """Seconds in which a relay's listening repeats; see a group's duty_cycle."""
    radio: Radio | None = None
    """"802.15.4", "lora", or a table of that kind: gives airtime, sensitivity and power."""
    path_loss: PathLoss | None = None
    """Makes links depend on distance."""

    @field_validator("radio", mode="before")
    @classmethod
    def _by_name(cls, radio: Any) -> Any:
        return {"kind": radio} if isinstance(radio, str) else radio

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mac and not (self.airtime or (self.radio and self.airtime is None)):
            raise ValueError(f'mac = "{self.mac}" needs a positive airtime, or a radio')
        if self.routing == "tree" and not self.path_loss:
            raise ValueError('routing = "tree" needs path_loss, to know which nodes are in range')
        if self.capture_db and not (self.mac and self.path_loss):
            raise ValueError("capture_db needs a mac and path_loss, so that frames differ in power")
        return self

    def seen_by(self, link: CentreLink | None) -> Self:
        """These settings with one centre's own in their place."""
        own = link.model_dump(exclude_none=True, exclude={"antenna_db"}) if link else {}
        return self.model_copy(update=own)
