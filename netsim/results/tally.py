"""Everything that a result needs from its trials, in constant space.

A tally is exact and additive. So a run gives the same figures and the same fingerprint however
its trials were split among batches, threads or machines.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from agents._jit import kernel, side_by_side
from agents.arrays import Ints
from agents.centre import Verdict
from agents.rng import draw, mix, skip
from agents.sequential import UNDECIDED
from netsim.clock import NEVER, SECOND
from netsim.engines import batch as fields
from netsim.engines.batch import Batch, outcome_word
from netsim.engines.plan import Plan
from netsim.estimates import Sums
from netsim.network.state import CAUSES

Key = tuple[str, int, int]
"""(what, centre, hypothesis)"""

_SMALL = ("sent", "delivered")
"""A plan limits a trial's reports, so a batch's cannot overflow."""
_STREAM_COUNTS = {
    "decided h0": fields.DECIDED_H0,
    "decided h1": fields.DECIDED_H1,
    "early decisions": fields.EARLY_DECISIONS,
    "false alarms": fields.FALSE_ALARMS,
    "samples": fields.SAMPLES,
}


@dataclass
class Tally:
    """Sums and counts over trials."""

    trials: int = 0
    """Under each hypothesis."""
    digest: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    """Of the traffic, and of whatever else the engine counted."""
    counts: Counter[Key] = field(default_factory=Counter)
    sums: defaultdict[Key, Sums] = field(default_factory=lambda: defaultdict(Sums))

    arrays: dict[str, Ints] = field(default_factory=dict)
    verdicts: dict[int, list[Verdict]] = field(default_factory=dict)
    """Under [meters], which has one trial: each fault detector's."""
    health: dict[int, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> Self:
        """The tally of one batch."""
        tally = cls(trials=0 if batch.hypothesis else len(batch), verdicts=batch.verdicts)
        tally.health = batch.health if plan.config.monitoring else {}
        traffic = dict(zip(("sent", "delivered", "time"), batch.traffic, strict=True))
        if plan.config.monitoring:
            traffic["time before change"] = np.minimum(traffic["time"], plan.config.change_at)
        for name, values in (traffic | batch.counts).items():
            tally.totals[name] = Sums.of(values).total if name not in _SMALL else int(values.sum())
        if plan.network:
            tally._add_network(batch)
        for centre, record in enumerate(batch.records):
            digest, errors, undecided = _outcomes(centre, batch.hypothesis, batch.first, record)
            tally.digest += digest
            if plan.config.monitoring:
                tally._add_streams(centre, batch, plan)
            else:
                tally.counts["error", centre, batch.hypothesis] = errors
                tally.counts["undecided", centre, batch.hypothesis] = undecided
                tally._add_trials(centre, batch, plan)
        return tally

    def _add_trials(self, centre: int, batch: Batch, plan: Plan) -> None:
        reference = plan.config.reference
        record, hypothesis = batch.records[centre], batch.hypothesis
        self.sums["samples", centre, hypothesis] = Sums.of(record[fields.SAMPLES])
        self.sums["time", centre, hypothesis] = Sums.of(record[fields.TIME])
        if centre != reference:
            gaps = record[fields.SAMPLES] - batch.records[reference, fields.SAMPLES]
            self.sums["gap", centre, hypothesis] = Sums.of(gaps)
            leads = gaps  # Fresh memory would cost more than the sums do.
            first, wrong = _pair_times(record, batch.records[reference], hypothesis, leads)
            self.sums["lead", centre, hypothesis] = Sums.of(leads)
            self.counts["first", centre, hypothesis] = first
            self.counts["first and wrong", centre, hypothesis] = wrong

        if plan.model.scenario.race:
            forced = record[:, record[fields.DECISION] == UNDECIDED]
            signs = plan.model.centres[centre].llrs.ravel()[forced[fields.LAST_CODE]]
            for what, leaning in (("statistic", forced[fields.STATISTIC]), ("last symbol", signs)):
                self.counts[what, centre, hypothesis] = int(((leaning > 0) != hypothesis).sum())

    def _add_network(self, batch: Batch) -> None:
        self.arrays = {name: values.copy() for name, values in batch.totals.items()}
        delivered, dropped = (
            batch.traffic[fields.DELIVERED],
            np.sum([batch.counts[c] for c in CAUSES], axis=0),
        )
        for what, values in {
            "delivered": delivered,
            "dropped": dropped,
            "settled": delivered + dropped,
            "energy": batch.counts["energy"],
            "energy to decision": batch.counts["energy_to_decision"][
                batch.counts["energy_to_decision"] > 0
            ],
            "first death": batch.counts["first_death"][batch.counts["deaths"] > 0],
        }.items():
            self.sums[what, 0, 0] = Sums.of(values)

    def _add_streams(self, centre: int, batch: Batch, plan: Plan) -> None:
        record = batch.records[centre]
        for what, row in _STREAM_COUNTS.items():
            self.counts[what, centre, 0] = int(record[row].sum())
        decisions = record[fields.DECIDED_H0] + record[fields.DECIDED_H1]
        self.sums["decisions", centre, 0] = Sums.of(decisions)
        delays = record[fields.DELAY]
        self.sums["delay", centre, 0] = Sums.of(delays[delays != fields.NOT_DETECTED])
        if centre != plan.config.reference and plan.config.change_at != NEVER:
            pair = batch.records[[centre, plan.config.reference], fields.DELAY]
            missed = pair == fields.NOT_DETECTED
            watched = np.maximum(batch.traffic[fields.END] - plan.config.change_at, 0)
            own, legitimate = np.where(missed, watched, pair)
            self.sums["lead", centre, 0] = Sums.of(own - legitimate)
            first = ~missed[0] & (missed[1] | (own < legitimate))
            self.counts["first", centre, 0] = int(first.sum())

    def add(self, other: "Tally") -> None:
        """Take in the tally of other trials of the same plan."""
        self.trials += other.trials
        self.verdicts |= other.verdicts
        self.health |= other.health
        self.digest += other.digest
        self.totals.update(other.totals)
        self.counts.update(other.counts)
        for key, sums in other.sums.items():
            self.sums[key] += sums
        for name, values in other.arrays.items():
            self.arrays[name] = self.arrays.get(name, 0) + values

    @property
    def fingerprint(self) -> str:
        """A digest of every trial's decisions and sample counts."""
        return f"{self.digest % 2**64:016x}"


@kernel
def _outcomes(centre: int, hypothesis: int, first: int, record: Ints) -> tuple[int, int, int]:
    """The sum of a hash of each trial's number and outcome; the errors; the undecided trials."""
    decisions, samples = record[fields.DECISION], record[fields.SAMPLES]
    monitored = len(record) > fields.DIGEST
    digests = record[fields.DIGEST if monitored else 0]
    total, errors, undecided = np.uint64(0), 0, 0
    place = skip(draw(centre, hypothesis), first)
    for trial in range(len(decisions)):
        decision = decisions[trial]
        outcome = digests[trial] if monitored else outcome_word(decision, samples[trial])
        total, place = total + np.uint64(mix(place ^ outcome)), skip(place, 1)
        errors, undecided = (
            errors + (decision == 1 - hypothesis),
            undecided + (decision == UNDECIDED),
        )
        side_by_side(8)
    return total, errors, undecided  # type: ignore[return-value]


@kernel
def _pair_times(record: Ints, legitimate: Ints, hypothesis: int, leads: Ints) -> tuple[int, int]:
    """Fill in each trial's lead. Count those that this centre decides first, and wrongly too."""
    decisions, times = record[fields.DECISION], record[fields.TIME]
    rivals, rival_times = legitimate[fields.DECISION], legitimate[fields.TIME]
    first = wrong = 0
    for trial in range(len(leads)):
        lead = times[trial] - rival_times[trial]
        sooner = (decisions[trial] != UNDECIDED) & ((lead < 0) | (rivals[trial] == UNDECIDED))
        leads[trial] = lead
        first += sooner
        wrong += sooner & (decisions[trial] != hypothesis)
        side_by_side(8)
    return first, wrong


_BITS = 11
_MOST_BARS = 64
_SHOWN = 0.999
"""The rest is a tail that would squeeze the picture."""


@dataclass(frozen=True)
class Histogram:
    """Exact and additive, as a bin is the least power of two wide that fits the largest value."""

    shift: int = 0
    """Bin i counts the values v with v >> shift == i."""
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, values: Ints) -> Self:
        """The histogram of some values."""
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
        return {"width": width, "counts": counts.tolist()}


@dataclass
class Histograms:
    """Of each centre's samples and seconds to a decision; in a stream, of its delay."""

    parts: defaultdict[tuple[str, int, int], Histogram] = field(
        default_factory=lambda: defaultdict(Histogram)
    )
    """By (what, centre, hypothesis)."""

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> Self:
        """Those of one batch."""
        found = cls()
        for centre, record in enumerate(batch.records):
            if plan.config.monitoring:
                rows, kept = {"delay": fields.DELAY}, record[fields.DELAY] != fields.NOT_DETECTED
            else:
                rows = {"samples": fields.SAMPLES, "time": fields.TIME}
                kept = record[fields.DECISION] != UNDECIDED
            for what, row in rows.items() if kept.any() else ():
                values = record[row] if kept.all() else record[row][kept]
                found.parts[what, centre, batch.hypothesis] = Histogram.of(values)
        return found

    def add(self, other: "Histograms") -> None:
        """Take in those of other trials."""
        for key, histogram in other.parts.items():
            self.parts[key] += histogram

    def bars(self, plan: Plan, trials: int) -> list[dict[str, Any]]:
        """Each histogram as a report draws it: out of all trials, those cut off included."""
        return [
            {
                "figure": what,
                "centre": list(plan.model.scenario.centres)[centre],
                "hypothesis": None if plan.config.monitoring else f"h{hypothesis}",
                **self.parts[what, centre, hypothesis].bars(1 if what == "samples" else SECOND),
                "total": trials,
            }
            for what, centre, hypothesis in sorted(self.parts)
        ]
