"""The compiled schedule for recorded homes on independent links: many slots at a time."""

import numpy as np

from agents._jit import kernel
from agents.arrays import Ints
from agents.centre import Verdict
from agents.packet import MISSING
from agents.rng import stream_key, trial_key
from netsim.clock import NEVER
from netsim.engines.batch import CLOCK, DELIVERED, END, SENT, STOP, Batch
from netsim.engines.plan import ObservationModel, Plan
from netsim.engines.trial import observed
from netsim.network.links import DelayLine, LinkSpec, transit

_SYMBOLS_AT_ONCE = 1 << 18


class Detectors:
    """A batch's fault detectors, fed with arrays by either compiled schedule."""

    def __init__(self, plan: Plan) -> None:
        assert plan.model.homes
        self._plan, self._first_slot = plan, plan.model.homes.first_slot
        self._centres = [plan.model.homes.new_centre() for _ in plan.links]
        self._verdicts: list[list[Verdict]] = [[] for _ in plan.links]

    def take(self, centre: int, homes: Ints, turns: Ints, symbols: Ints) -> None:
        """Give one centre symbols in their order of arrival."""
        slots = self._first_slot + turns
        self._verdicts[centre] += self._centres[centre].take_all(homes, slots, symbols)

    def close(self, batch: Batch) -> None:
        """Judge the windows that are still open, and record all verdicts."""
        for number, centre in enumerate(self._centres):
            verdicts = self._verdicts[number] + centre.close_before()
            batch.add_verdicts(self._plan, number, verdicts, centre.ignored["late"])


def simulate(plan: Plan, batch: Batch) -> None:
    """Fill in the one trial. Every symbol leaves at the start of its slot."""
    assert plan.model.homes
    detectors, lines = Detectors(plan), [DelayLine(4) for _ in plan.links]
    period, (count, length) = int(plan.fleet.periods[0]), plan.recording.shape
    names = plan.fleet.name_offsets + np.arange(count)
    start = trial_key(plan.config.seed, batch.first, batch.hypothesis), plan.model.homes.first_slot
    for first in range(0, length, stride := _SYMBOLS_AT_ONCE // count + 1):
        block = plan.recording[:, first : first + stride].T
        turns, homes = np.nonzero(block != MISSING)
        sent = np.stack([(first + turns) * period, homes, first + turns, block[turns, homes]])
        until = (first + stride) * period if first + stride < length else plan.config.horizon
        batch.traffic[SENT] += len(homes)
        for centre, (link, line) in enumerate(zip(plan.links, lines, strict=True)):
            _cross(reports := sent.copy(), names, *start, link, plan.observation, centre)
            arrived = line.exchange(reports, until)
            detectors.take(centre, *arrived[1:])
            batch.traffic[DELIVERED] += arrived.shape[1] * (centre == plan.config.reference)
        batch.traffic[END] = batch.controls[CLOCK] = until
        if batch.controls[STOP]:
            break
    detectors.close(batch)


@kernel
def _cross(
    reports: Ints,
    names: Ints,
    trial: int,
    first_slot: int,
    link: LinkSpec,
    observation: ObservationModel,
    centre: int,
) -> None:
    """Turn columns of (time, home, turn, symbol) into what arrives at a centre, and when."""
    times, homes, turns, symbols = reports[0], reports[1], reports[2], reports[3]
    for n in range(len(times)):
        key = stream_key(trial, names[homes[n]], link.purpose)
        flight = transit(key, first_slot + turns[n], link.loss_threshold, link.delay, link.jitter)
        times[n] = NEVER if flight == NEVER else times[n] + flight
        if observation.view_span:
            key = stream_key(trial, names[homes[n]], observation.view_purposes[centre])
            symbols[n] = observed(observation.view_cdf[centre, 0], 2, key, turns[n], symbols[n])
