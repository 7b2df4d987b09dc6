"""How every driver runs a `FusionCentre`: in SimPy, in `fuse` and in `replay`."""

import inspect
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple

from agents.centre import FusionCentre, Judgement, Verdict
from agents.packet import Packet, SymbolBatch
from netsim.errors import InputError


class Decision(NamedTuple):
    """One decision of one centre, as a journal keeps it."""

    centre: str
    hypothesis: int | None
    """0 or 1. Of a verdict, 1 is an alarm, and None is an incident or too few symbols."""
    reading: int
    """How many symbols had come, up to and including the one that decided."""
    sensor: str
    """Who sent that symbol; empty if time alone decided."""
    time: float
    samples: int
    """How many symbols it rests on."""
    statistic: float
    verdict: Verdict | None = None
    """A fault model's verdict on one home."""
    doubt: str = ""
    """Why the traffic that it rests on did not fit the model; empty if it did."""


class RunningCentre:
    """Feeds a centre, keeps its deadlines, counts its samples and restarts it after a decision."""

    def __init__(
        self,
        name: str,
        make: Callable[[], FusionCentre],
        hears: Callable[[SymbolBatch], bool] | None = None,
    ) -> None:
        self.name, self._make, self._hears = name, make, hears
        self.agent: Any = make()
        self.persistent = bool(getattr(self.agent, "persistent", False))
        self.timed = hasattr(self.agent, "tick")
        self.readings = self.samples = 0
        """The symbols that have come in all, and those that it has taken since it last decided."""
        self.decided_at = 0
        """Symbols up to this number are passed over, as a decision already accounts for them."""
        if not callable(getattr(self.agent, "update", None)):
            raise InputError(f"{self._title} has no method update(packet)")
        if not self.timed and getattr(self.agent, "deadline", None) is not None:
            raise InputError(f"{self._title} has a deadline, but no method tick(time)")

    @property
    def deadline(self) -> float | None:
        """When the centre next wants to be told the time."""
        return getattr(self.agent, "deadline", None) if self.timed else None

    def update(self, packet: Packet) -> Sequence[Decision]:
        """The decisions that one packet brings. Call `tick` with its time first, if `timed`."""
        self.readings += 1
        self.samples += 1
        try:
            judgement = self.agent.update(packet)
        except TypeError:
            if len(inspect.signature(self.agent.update).parameters) != 1:
                raise InputError(
                    f"{self._title} must have update(self, packet), and read packet.symbol and "
                    "packet.group"
                ) from None
            raise
        return () if judgement is None else self.conclude(judgement, packet.sensor, packet.time)

    def tick(self, time: float) -> list[Decision]:
        """The decisions that fall due by this time. Each is made at its deadline."""
        decisions: list[Decision] = []
        while (deadline := self.deadline) is not None and deadline <= time:
            if (judgement := self.agent.tick(deadline)) is not None:
                decisions += self.conclude(judgement, "", deadline)
            if (following := self.deadline) is not None and following <= deadline:
                raise InputError(
                    f"{self._title} must put off its deadline in tick, or set it to None"
                )
        return decisions

    def take(self, batches: Sequence[SymbolBatch]) -> list[Decision]:
        """The decisions that batches bring. How they are cut into calls makes no difference."""
        if self.persistent and hasattr(self.agent, "update_many"):
            return self._take_at_once(batches)
        decisions: list[Decision] = []
        for batch in batches:
            decisions += self.tick(batch.time) if self.timed else ()
            unheard = self._hears and not self._hears(batch)
            if unheard or self.readings + len(batch.symbols) <= self.decided_at:
                self.readings += len(batch.symbols)
                continue
            for packet in batch.packets():
                if self.readings < self.decided_at:
                    self.readings += 1
                else:
                    decisions += self.update(packet)
                    decisions += self.tick(batch.time) if self.timed else ()
        return decisions

    def conclude(
        self, judgement: Judgement, sensor: str, time: float, statistic: float | None = None
    ) -> list[Decision]:
        """The decisions in a judgement that the centre has just made."""
        where = self.readings, sensor, time
        if isinstance(judgement, list) and all(isinstance(v, Verdict) for v in judgement):
            return [Decision(self.name, v.hypothesis, *where, v.samples, 0.0, v) for v in judgement]
        if judgement not in (0, 1):
            raise InputError(f"{self._title} returned {judgement!r:.60}, not 0, 1 or None")
        statistic = self.statistic if statistic is None else statistic
        decision = Decision(self.name, 1 if judgement else 0, *where, self.samples, statistic)
        self.samples = 0
        if not self.persistent:
            self.agent = self._make()
        return [decision]

    @property
    def statistic(self) -> float:
        """The centre's own, or 0 if it shows none that is a finite number."""
        statistic = getattr(self.agent, "statistic", None)
        return float(statistic) if isinstance(statistic, Real) and math.isfinite(statistic) else 0.0

    @property
    def _title(self) -> str:
        return f"centre {self.name!r} ({type(self.agent).__name__})"

    def _take_at_once(self, batches: Sequence[SymbolBatch]) -> list[Decision]:
        *starts, end = accumulate((len(b.symbols) for b in batches), initial=self.readings)
        if hears := self._hears:
            received = [n for n, batch in enumerate(batches) if not batch.symbols or hears(batch)]
            batches, starts = [batches[n] for n in received], [starts[n] for n in received]
        *counts, total = accumulate((len(b.symbols) for b in batches), initial=0)
        decisions, counted = [], 0
        for number, taken, judgement, statistic in self.agent.update_many(batches):
            batch, upto = batches[number], counts[number] + taken
            self.readings, self.samples, counted = (
                starts[number] + taken,
                self.samples + upto - counted,
                upto,
            )
            decisions += self.conclude(judgement, batch.sensor, batch.time, statistic)
        self.readings, self.samples = end, self.samples + total - counted
        return decisions
