"""A fault model reading by reading, on the home's own clock. A time is Unix seconds or a datetime.

The encoder and the centre can both be pickled between any two calls.
"""

import math
from datetime import datetime

from agents.centre import Verdict
from agents.meters.centre import FaultDetector
from netsim.errors import InputError
from netsim.meters.model import FaultModel
from netsim.meters.worklist import incidents_in


class Encoder:
    """One meter's quantizer, for readings that come one to a slot."""

    def __init__(self, model: FaultModel, meter: str) -> None:
        self._home, self._slots, self._clock = model.encoder(meter), model.slots, model.clock

    def slot(self, time: float | datetime) -> int:
        """The slot that a time falls in."""
        return self._slots.of(self._clock(time))

    def encode(self, time: float | datetime, reading: float, uniform: float | None = None) -> int:
        """The symbol to send. A simulation gives the `uniform` that decides a flip.

        Encode each reading once, and resend the symbol: a second draw would leak it.
        """
        if not math.isfinite(reading):
            raise InputError(f"a reading must be a finite number, not {reading}")
        return self._home.bit_of(self.slot(time), float(reading), uniform)


class Centre(FaultDetector):
    """The fault detector, which here also takes symbols by their meter's id and their time."""

    def __init__(
        self,
        model: FaultModel,
        start: float | datetime | None = None,
        horizon: int = 8,
        grace: float = 0.0,
        prompt: bool = True,
    ) -> None:
        model = model.with_keys(None)  # It may be pickled.
        self.model, self._places = model, {meter: n for n, meter in enumerate(model.meters)}
        super().__init__(model, None if start is None else self.slot(start), horizon, grace, prompt)
        self._incidents: list[Verdict] = []

    def slot(self, time: float | datetime) -> int:
        """The slot that a time falls in."""
        return self.model.slots.of(self.model.clock(time))

    @property
    def incidents(self) -> list[Verdict]:
        """The lasting faults that `receive` and `close` have found so far."""
        return incidents_in(self._incidents)

    def receive(self, meter: str, time: float | datetime, symbol: int) -> list[Verdict]:
        """Take one symbol. Returns the verdicts of any windows that it closes."""
        if symbol not in (0, 1):
            raise InputError(f"a symbol is 0 or 1, not {symbol!r}")
        if (home := self._places.get(meter)) is None:
            self.ignored["unmonitored"] += 1
            return []
        return self._windows(self.take(home, self.slot(time), symbol) + self._look_out())

    def close(self, until: float | datetime | None = None) -> list[Verdict]:
        """Judge the windows that have ended by `until`, or else all that are open."""
        return self._windows(self.close_before() if until is None else self.reach(self.slot(until)))

    def _windows(self, verdicts: list[Verdict]) -> list[Verdict]:
        if verdicts:
            self._incidents += [each for each in verdicts if each.raised]
            return [each for each in verdicts if not each.raised]
        return verdicts
