"""When a sensor reports, and when its report arrives over an independent link."""

from typing import NamedTuple

import numpy as np

from agents._jit import rule
from agents.arrays import Ints
from agents.rng import draw, exponential, high_half, low_half
from netsim.clock import NEVER


class LinkSpec(NamedTuple):
    """The link from any sensor to one centre. Times are nanoseconds."""

    purpose: int
    """Names the centre's own random streams."""
    loss_threshold: int
    delay: int
    jitter: int


PHASE_BITS = 53


@rule
def phase_fraction(timing_key: int) -> int:
    """A periodic sensor's phase as a share of its period, with PHASE_BITS after the point."""
    return draw(timing_key, 0) & ((1 << PHASE_BITS) - 1)


@rule
def phase(timing_key: int, period: int) -> int:
    """The time of a periodic sensor's first report: uniform over one period."""
    fraction = phase_fraction(timing_key) / (1 << PHASE_BITS)
    return min(int(fraction * period), period - 1)


@rule
def gap_before(counter: int, timing_key: int, period: int, poisson: bool) -> int:
    """The wait for report number `counter`, from the one before it or from time zero."""
    if poisson:
        return 1 + int(exponential(high_half(draw(timing_key, counter))) * period)
    return period if counter else phase(timing_key, period)


@rule
def transit(link_key: int, counter: int, loss_threshold: int, delay: int, jitter: int) -> int:
    """How long report number `counter` takes over a link; NEVER if it is lost."""
    word = draw(link_key, counter)
    flight = delay + int(exponential(high_half(word)) * jitter) if jitter else delay
    return NEVER if low_half(word) < loss_threshold else flight


class DelayLine:
    """Reports in flight, as columns of an array. Its first row is their times of arrival."""

    def __init__(self, rows: int) -> None:
        self._flying: Ints = np.empty((rows, 0), np.int64)
        self.lost = 0

    @property
    def next_time(self) -> int:
        """When the next one arrives; NEVER if it is empty."""
        return int(self._flying[0].min(initial=NEVER))

    def exchange(self, reports: Ints, until: int) -> Ints:
        """Take reports, of which those due at NEVER are lost; give all that come before `until`."""
        kept = reports[:, reports[0] != NEVER]
        self.lost += reports.shape[1] - kept.shape[1]
        flying = np.concatenate([self._flying, kept], axis=1)
        there = flying[0] < until
        arrived, self._flying = flying[:, there], flying[:, ~there]
        return arrived[:, np.argsort(arrived[0], kind="stable")]
