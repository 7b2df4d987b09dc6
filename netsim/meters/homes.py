"""One home's part of a stored fault model, in each version."""

import zlib
from base64 import b64decode, b64encode
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat

from agents.arrays import Floats
from agents.meters.modulator import CHANGING, Modulator
from agents.meters.profile import CELLS, Profile
from agents.meters.version1 import FixedRungs
from netsim.io.files import Record

_FOR_EACH_SCORE = Field(min_length=CHANGING, max_length=CHANGING)


class Home(Record):
    """One home's profile, and what its scores are usually like."""

    offset: PositiveFloat
    profile: str
    """The bytes of its histograms, deflated, in base 64."""
    shares: Annotated[list[float], _FOR_EACH_SCORE]
    spreads: Annotated[list[PositiveFloat], _FOR_EACH_SCORE]
    stillness: Annotated[int, Field(ge=0, le=1_000_000)]

    @classmethod
    def of(cls, profile: Profile, shares: Floats, spreads: Floats, stillness: int) -> Self:
        """From what training found."""
        return cls(
            offset=profile.offset,
            profile=b64encode(zlib.compress(profile.to_bytes())).decode(),
            shares=shares.round(5).tolist(),
            spreads=spreads.round(5).tolist(),
            stillness=stillness,
        )

    def quantizer(self, slots_a_day: int) -> Modulator:
        """Raises ValueError if the profile is damaged."""
        try:
            cells = zlib.decompressobj().decompress(b64decode(self.profile), CELLS + 1)
        except zlib.error as error:
            raise ValueError(str(error)) from None
        return Modulator.of(Profile.from_bytes(self.offset, cells), slots_a_day)


class FixedRungHome(Record):
    """One home's thresholds in a model of version 1, and what its bits are usually like."""

    rungs: tuple[float, float, float]
    """What the quantizer compares with, in the readings' unit."""
    levels: tuple[float, float, float]
    spreads: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    pattern: list[float]

    def quantizer(self, slots_a_day: int) -> FixedRungs:
        """Its thresholds."""
        return FixedRungs(np.array(self.rungs), slots_a_day)
