"""What an engine writes down about a range of trials, and the rule that it writes by."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from agents import sequential
from agents._jit import rule
from agents.arrays import Ints
from agents.centre import Verdict
from agents.rng import draw
from agents.sequential import UNDECIDED
from agents.trust.health import named_problems
from netsim.clock import NEVER
from netsim.engines.plan import EVERYONE, Plan, Stateful
from netsim.network.state import COUNTS, Net

DECISION, SAMPLES, TIME = range(3)
"""A centre's record of a trial. If it is undecided, the samples and the time are at the cap."""

STATISTIC, LAST_CODE, LOG_WEIGHT = range(3, 6)
"""Further fields, from its test at the end, for a race or for importance sampling."""

DECIDED_H0, DECIDED_H1, EARLY_DECISIONS, FALSE_ALARMS, DELAY, DIGEST = range(3, 9)
"""Further fields for a monitored stream, where SAMPLES sums over all its decisions.

Early decisions come before the change, and false alarms are those of them for H1. DELAY runs from
the change to the next decision for H1, and is NOT_DETECTED if there is none.
"""

LADDER = DIGEST + 1
"""Where the ladder starts, if a weighing test keeps one. A stream's record is just this long."""

NOT_DETECTED = -1

SENT, DELIVERED, END = range(3)
"""The record of a trial's traffic, counted up to and including the instant of its END."""

STOP, CLOCK = range(2)
"""A running batch's controls: set STOP to end it soon; CLOCK is its simulated time."""


@dataclass
class Batch:
    """The records of some successive trials under one hypothesis."""

    hypothesis: int
    first: int
    """The number of its first trial."""
    records: Ints
    """[centre, field, trial]"""
    traffic: Ints
    """[field, trial]"""
    controls: Ints
    counts: dict[str, Ints] = field(default_factory=dict)
    """Whatever else an engine counts in each trial, by name."""
    totals: dict[str, Ints] = field(default_factory=dict)
    """Arrays that it sums over all the batch's trials, by name."""
    verdicts: dict[int, list[Verdict]] = field(default_factory=dict)
    """Under [meters], those of each centre that runs the fault model."""
    health: dict[int, dict[str, list[str]]] = field(default_factory=dict)
    """The meters that each screening centre had named at the end of the scenario's last trial."""

    @classmethod
    def blank(
        cls,
        plan: Plan,
        hypothesis: int,
        trials: range,
        controls: Ints,
        spent: Self | None = None,
        clear: bool = True,
    ) -> Self:
        """Takes over a spent batch's memory if it fits: fresh pages cost a third of a fast run.

        It need not be `clear` for an engine that writes every field.
        """
        detailed = plan.model.scenario.race or plan.config.focus != EVERYONE
        last_field = DIGEST if plan.config.monitoring else LOG_WEIGHT if detailed else TIME
        test = plan.tests[0]
        if test[sequential.MODE] == sequential.WEIGHING and (room := test[sequential.LADDER_ROOM]):
            last_field = DIGEST + sequential.ladder_width(room)
        shape = len(plan.tests), 1 + last_field, len(trials)
        if spent is not None and spent.records.shape == shape:
            records, traffic = spent.records, spent.traffic
        else:
            records, traffic = np.empty(shape, np.int64), np.empty((3, len(trials)), np.int64)
        if clear:
            records[:, DECISION], records[:, SAMPLES:], traffic[:] = UNDECIDED, 0, 0
        if plan.config.monitoring:
            records[:, DELAY] = NOT_DETECTED
        return cls(hypothesis, trials.start, records, traffic, controls)

    def for_kernel(self) -> tuple[int, int, Ints, Ints, Ints]:
        """The arguments that every compiled schedule ends with."""
        return self.hypothesis, self.first, self.records, self.traffic, self.controls

    def begun(self) -> Self:
        """Only the trials that had started when the batch was stopped."""
        count = np.count_nonzero(self.traffic[END])
        return replace(
            self,
            records=self.records[..., :count].copy(),
            traffic=self.traffic[:, :count].copy(),
            counts={name: values[:count] for name, values in self.counts.items()},
        )

    def add_verdicts(self, plan: Plan, centre: int, verdicts: list[Verdict], late: int) -> None:
        """Record what a fault detector found in the one trial, and how many symbols were late."""
        self.verdicts[centre], record = verdicts, self.records[centre, :, 0]
        for verdict in (each for each in verdicts if each.hypothesis is not None):
            record_decision(record, int(bool(verdict.alarm)), verdict.samples, 0, NEVER)
        if centre == plan.config.reference:
            self.counts["late"] = np.array([late])

    def add_health(self, plan: Plan, state: Stateful | None) -> None:
        """Record whom a compiled schedule's centres had named, if this batch ends the scenario."""
        if state is not None and self.first + len(self) == plan.model.scenario.trials:
            for centre, problems in enumerate(state.senders.screens.meters["problems"]):
                self.health[centre] = {
                    plan.model.registry.id_of(sensor): named_problems(problems[sensor])
                    for sensor in np.flatnonzero(problems).tolist()
                }

    def __len__(self) -> int:
        return int(self.traffic.shape[1])


def new_controls() -> Ints:
    """A batch's STOP and CLOCK, both clear."""
    return np.zeros(2, np.int64)


@rule
def outcome_word(decision: int, samples: int) -> int:
    """What a fingerprint takes from one decision."""
    return 4 * samples + decision + 1


@rule
def record_decision(record: Ints, decision: int, samples: int, time: int, change_at: int) -> None:
    """Write a decision into one centre's record of one trial."""
    record[DECISION], record[TIME] = decision, time
    record[SAMPLES] += samples
    if len(record) == LADDER:
        record[DECIDED_H0 + decision] += 1
        record[DIGEST] = draw(record[DIGEST], outcome_word(decision, samples))
        if time < change_at:
            record[EARLY_DECISIONS] += 1
            record[FALSE_ALARMS] += decision
        elif decision == 1 and record[DELAY] == NOT_DETECTED:
            record[DELAY] = time - change_at


@rule
def close_record(record: Ints, test: Ints, horizon: int) -> None:
    """Finish a centre's record of a trial."""
    if len(record) == LADDER:
        return
    decided = record[DECISION] != UNDECIDED
    if not decided:
        record[SAMPLES], record[TIME] = test[sequential.SAMPLES], horizon
    if len(record) > LOG_WEIGHT:
        record[STATISTIC] = test[sequential.FINAL_STATISTIC if decided else sequential.STATISTIC]
        record[LAST_CODE], record[LOG_WEIGHT] = (
            test[sequential.LAST_CODE],
            test[sequential.LOG_WEIGHT],
        )
        for place in range(LADDER - len(record), 0):
            record[place] = test[place]


class Accounts:
    """What either engine counts about a batch's network."""

    def __init__(self, net: Net, batch: Batch) -> None:
        self._batch = batch
        self.counts: Ints = np.zeros((len(COUNTS), len(batch)), np.int64)
        """[count, trial]"""
        self.by_node: Ints = np.zeros((3, len(net.nodes)), np.int64)
        """Each node's reports, its energy, and its reports that were in flight at the end."""

    def close(self, net: Net) -> None:
        """Write the counts so far into the batch."""
        self._batch.counts |= dict(zip(COUNTS, self.counts, strict=True))
        self._batch.totals = {
            "latencies": net.latencies,
            "made": self.by_node[0],
            "energy": self.by_node[1],
            "in_flight": self.by_node[2],
            "received": net.paths["received"].copy(),
        }
