"""The distributions of stopping times, gathered from batches in constant space.

Like a tally they are exact and additive: a bin's width is the least power of two that fits the
largest value, so it does not matter how the trials were split or in which order they were added.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from agents.arrays import Ints
from agents.sequential import UNDECIDED
from netsim.clock import SECOND
from netsim.engines import batch as fields
from netsim.engines.batch import Batch
from netsim.engines.plan import Plan

_BITS = 11
_MOST_BARS = 64
_SHOWN = 0.999
"""The rest is a tail that would squeeze the picture."""


@dataclass(frozen=True)
class Histogram:
    shift: int = 0
    """Bin i counts the values v with v >> shift == i."""
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, values: Ints) -> Self:
        shift = max(0, int(values.max(initial=0)).bit_length() - _BITS)
        return cls(shift, np.bincount(values >> shift))

    def __add__(self, other: Self) -> Self:
        if not len(self.counts):
            return other
        shift = max(self.shift, other.shift)
        short, long = sorted((self._counts_at(shift), other._counts_at(shift)), key=len)
        long[: len(short)] += short
        return type(self)(shift, long)

    def _counts_at(self, shift: int) -> Ints:
        starts = np.arange(0, len(self.counts), 1 << (shift - self.shift))
        return np.add.reduceat(self.counts, starts)

    def bars(self, unit: float) -> dict[str, Any]:
        """A few dozen bars for a picture."""
        last = int(np.searchsorted(self.counts.cumsum(), _SHOWN * self.counts.sum()))
        merged = (last // _MOST_BARS).bit_length()
        counts = self._counts_at(self.shift + merged)[: (last >> merged) + 1]
        width = (1 << self.shift + merged) / unit
        return {"width": width, "counts": counts.tolist(), "total": int(self.counts.sum())}


@dataclass
class Histograms:
    """Of each centre's samples and seconds to a decision; in a stream, of its delay."""

    parts: defaultdict[tuple[str, int, int], Histogram] = field(
        default_factory=lambda: defaultdict(Histogram)
    )
    """By (what, centre, hypothesis)."""

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> Self:
        found = cls()
        for centre, record in enumerate(batch.records):
            if plan.rules.monitoring:
                rows, kept = {"delay": fields.DELAY}, record[fields.DELAY] != fields.NOT_DETECTED
            else:
                rows = {"samples": fields.SAMPLES, "time": fields.TIME}
                kept = record[fields.DECISION] != UNDECIDED
            for what, row in rows.items() if kept.any() else ():
                values = record[row] if kept.all() else record[row][kept]
                found.parts[what, centre, batch.hypothesis] = Histogram.of(values)
        return found

    def add(self, other: "Histograms") -> None:
        for key, histogram in other.parts.items():
            self.parts[key] += histogram

    def bars(self, plan: Plan) -> list[dict[str, Any]]:
        return [
            {
                "figure": what,
                "centre": list(plan.model.scenario.centres)[centre],
                "hypothesis": None if plan.rules.monitoring else f"h{hypothesis}",
                **self.parts[what, centre, hypothesis].bars(1 if what == "samples" else SECOND),
            }
            for what, centre, hypothesis in sorted(self.parts)
        ]
