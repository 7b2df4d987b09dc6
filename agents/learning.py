"""An eavesdropper that learns both hypotheses from traffic: an SPRT on steps that it has fitted.

It reads three views: each packet's code; the pace, or how many packets came in each beat of its
clock, which includes silence; and how many repeated frames it heard before each packet. In a race
it also reads how long the sensors went on.

Its test is one array. After the fields of any test come a step for each outcome of the views, the
fields below, the present episode's row, the public steps, room for the fit and, on a stream, the
rows of earlier episodes. Times are nanoseconds.
"""

import base64
import math

import numpy as np

from agents._jit import inner, kernel
from agents.arrays import Floats, Ints
from agents.calibration.exponents import error_exponent, rough_samples
from agents.centre import CentreSpec, Learning
from agents.fusion import code_of, statistic_of
from agents.mixture import LENGTH, OUTCOME, PACES, REPEATS, ROW_FIELDS, UNKNOWN, WEIGHT, fit
from agents.packet import Packet
from agents.sequential import (
    CODES,
    FINAL_SAMPLES,
    FINAL_STATISTIC,
    GROUPS,
    LAST_CODE,
    LEARNING,
    LLRS,
    LOWER,
    SAMPLES,
    STATISTIC,
    UNDECIDED,
    UNIT,
    UPPER,
    llr_table,
    new_test,
    verdict,
    wald_thresholds,
)

_BEAT, _BEAT_ENDS, _IN_BEAT, _REPEATS_SEEN, _LAST_HEARD, _DECIDED_AT, _RESTING = range(7)
_EPISODE, _HEARD, _ROOM, _STORED, _OLDEST, _PRIOR, _SLOPE, _MIDDLE, _FIELDS = range(7, 16)

_SECOND, _NEVER, _UNSET = 10**9, (1 << 63) - 1, -1
_WORK_ROWS = 5
_STREAM_ROOM = 64
_SHORTEST_EPISODE, _BLIND_EPISODE, _LONGEST_EPISODE = 48, 128, 20_000
_MOST_IN_A_PERIOD, _IN_A_SHORT_BEAT, _LEAST_BEATS = 64, 16, 4
_LARGEST_STEP = 50.0


def episode_length(wire: Floats, alpha: float, beta: float) -> int:
    """About the reports of one legitimate decision, from pmfs [group, hypothesis, symbol]."""
    llrs, thresholds = llr_table(wire), wald_thresholds(alpha, beta)
    need = max(rough_samples(llrs, wire[:, h] / len(wire), *thresholds)[0] for h in (0, 1))
    if need == math.inf:
        return _BLIND_EPISODE
    return min(max(math.ceil(need), _SHORTEST_EPISODE), _LONGEST_EPISODE)


def learning_for(reports: int, rate: float, period: float, prior_h1: float) -> Learning:
    """For episodes of so many reports, at this rate from sensors with this longest period.

    A beat is that period, so that the sensors' phases do not matter, unless the fleet is large.
    """
    beat = period if rate * period <= _MOST_IN_A_PERIOD else _IN_A_SHORT_BEAT / rate
    return Learning(max(reports, math.ceil(_LEAST_BEATS * beat * rate)), beat, prior_h1)


def row_width(codes: int) -> int:
    """How many numbers a learner keeps of one episode."""
    return codes + PACES + REPEATS + ROW_FIELDS


def overhearing_width(codes: int) -> int:
    """How much of its test a learner needs while it only counts an episode."""
    return LLRS + 2 * row_width(codes) - ROW_FIELDS + _FIELDS


def new_learner(spec: CentreSpec, stream: bool, history: int = 0) -> Ints:
    """The test of a learner that knows nothing. On a stream it goes on learning."""
    assert spec.learning
    codes, room = spec.llrs.size, (history + _STREAM_ROOM) * stream
    cells, prior = codes + PACES + REPEATS, min(max(spec.learning.prior_h1, 1e-9), 1 - 1e-9)
    test = np.zeros(
        overhearing_width(codes) + codes + (_WORK_ROWS + 1) * cells + room * row_width(codes),
        np.int64,
    )
    test[:LLRS] = new_test(spec.llrs, *spec.thresholds, LEARNING)[:LLRS]
    test[overhearing_width(codes) :][:codes] = np.clip(spec.llrs.ravel(), -10 * UNIT, 10 * UNIT)
    own = test[LLRS + cells :]
    own[_BEAT] = own[_BEAT_ENDS] = max(1, round(min(spec.learning.beat, 1e9) * _SECOND))
    own[_EPISODE], own[_ROOM] = spec.learning.episode, room
    own[_PRIOR], own[_DECIDED_AT] = round(math.log(prior / (1 - prior)) * UNIT), _UNSET
    return test


def as_overhearing(test: Ints) -> Ints:
    """A learner's test that only counts one episode: it has no steps, and stores no others."""
    copy = test[: overhearing_width(test[CODES])].copy()
    copy[LLRS + test[CODES] + PACES + REPEATS + _ROOM] = 0
    return copy


def rows_of(tests: Ints, codes: int) -> Floats:
    """The episodes that overhearing tests [episode, field] have counted."""
    end = overhearing_width(codes)
    return tests[:, end - row_width(codes) : end].copy().view(np.float64)


@inner
def _cells(test: Ints) -> int:
    return int(test[CODES] + PACES + REPEATS)


@inner
def _own(test: Ints) -> slice:
    return slice(LLRS + _cells(test), len(test))


@inner
def _row(test: Ints) -> slice:
    start = LLRS + _cells(test) + _FIELDS
    return slice(start, start + _cells(test) + ROW_FIELDS)


@inner
def _stored(test: Ints) -> slice:
    start = _row(test).stop + test[CODES] + (_WORK_ROWS + 1) * _cells(test)
    return slice(start, start + test[_own(test)][_ROOM] * (_cells(test) + ROW_FIELDS))


@kernel
def _refit(test: Ints, rows: Floats) -> None:
    own, cells, codes = test[_own(test)], _cells(test), test[CODES]
    rest = test[_row(test).stop :]
    spare = rest[codes : codes + (_WORK_ROWS + 1) * cells].view(np.float64)
    steps, work = spare[:cells], spare[cells:].reshape(_WORK_ROWS, cells)
    slope, middle = fit(rows, rest[:codes], codes // test[GROUPS], own[_PRIOR] / UNIT, steps, work)
    own[_SLOPE], own[_MIDDLE] = round(slope * UNIT), round(middle * UNIT)
    for cell in range(cells):
        test[LLRS + cell] = round(steps[cell] * UNIT)


@kernel
def teach(tests: Ints, rows: Floats) -> None:
    """Fit learners [learner, field] to their earlier episodes [learner, episode, column]."""
    for learner in range(len(tests)):
        test, earlier = tests[learner], rows[learner]
        _refit(test, earlier)
        if test[_own(test)][_ROOM]:
            stored = test[_stored(test)].view(np.float64)
            test[_own(test)][_STORED] = len(earlier)
            for place, count in enumerate(earlier.flat):
                stored[place] = count


@kernel
def _next_episode(test: Ints) -> None:
    """Store the present episode of a stream, and fit again."""
    own, row = test[_own(test)], test[_row(test)].view(np.float64)
    stored = test[_stored(test)].view(np.float64).reshape(own[_ROOM], len(row))
    place = own[_STORED]
    if place == len(stored):
        # The oldest of the larger component goes, so that a rare hypothesis is not forgotten.
        # One whose outcome is known stays.
        lead, place = 0, own[_OLDEST]
        for other in stored:
            lead += (other[OUTCOME] == UNKNOWN) * (1 if other[WEIGHT] > 0.5 else -1)
        while stored[place, OUTCOME] != UNKNOWN or (stored[place, WEIGHT] > 0.5) != (lead > 0):
            place = (place + 1) % len(stored)
        own[_OLDEST] = (place + 1) % len(stored)
    row[OUTCOME] = UNKNOWN
    for column in range(len(row)):
        stored[place, column], row[column] = row[column], 0.0
    own[_STORED], own[_HEARD] = max(own[_STORED], place + 1), 0
    _refit(test, stored[: own[_STORED]])


@inner
def _conclude(test: Ints) -> int:
    decision = verdict(test[STATISTIC], test[LOWER], test[UPPER])
    if decision != UNDECIDED:
        test[FINAL_STATISTIC], test[FINAL_SAMPLES] = test[STATISTIC], test[SAMPLES]
        test[STATISTIC] = test[SAMPLES] = 0
    return decision


@inner
def _pace(test: Ints) -> int:
    """The present beat's outcome. Classes widen as the noise of a count does."""
    return int(test[CODES] + min(int(4 * math.sqrt(test[_own(test)][_IN_BEAT])), PACES - 1))


@kernel
def silence_decides_at(test: Ints) -> int:
    """When the test will decide if no more packets come. One silence decides only once."""
    own, empty = test[_own(test)], test[LLRS + test[CODES]]
    statistic = test[STATISTIC] + test[LLRS + _pace(test)]
    if own[_RESTING]:
        return _NEVER
    if verdict(statistic, test[LOWER], test[UPPER]) != UNDECIDED:
        return int(own[_BEAT_ENDS])
    if not empty:
        return _NEVER
    beats = -((statistic - test[UPPER if empty > 0 else LOWER]) // empty)
    if beats > (_NEVER - own[_BEAT_ENDS]) // own[_BEAT]:
        return _NEVER
    return int(own[_BEAT_ENDS] + beats * own[_BEAT])


@kernel
def wait_until(test: Ints, time: int) -> int:
    """Take in the beats that have ended by this time, and return the verdict."""
    own, row, empty = test[_own(test)], test[_row(test)].view(np.float64), test[CODES]
    if time < own[_BEAT_ENDS]:
        return UNDECIDED
    due, pace = silence_decides_at(test), _pace(test)
    if not own[_RESTING]:
        silent = (min(time, due) - own[_BEAT_ENDS]) // own[_BEAT]
        test[STATISTIC] += test[LLRS + pace] + silent * test[LLRS + empty]
    silent = (time - own[_BEAT_ENDS]) // own[_BEAT]
    row[pace] += 1
    row[empty] += silent
    own[_BEAT_ENDS], own[_IN_BEAT] = own[_BEAT_ENDS] + (silent + 1) * own[_BEAT], 0
    if due > time:
        return UNDECIDED
    own[_DECIDED_AT], own[_RESTING] = due, 1
    return _conclude(test)


@kernel
def overhear(test: Ints, code: int, time: int, repeats: int) -> int:
    """Take in a packet, after so many repeated frames in all, and return the verdict.

    If the silence before it has decided, the packet belongs to the next test.
    """
    own, row, decision = test[_own(test)], test[_row(test)].view(np.float64), wait_until(test, time)
    tries = test[CODES] + PACES + min(repeats - own[_REPEATS_SEEN], REPEATS - 1)
    row[code] += 1
    row[tries] += 1
    own[_IN_BEAT] += 1
    own[_HEARD] += 1
    own[_REPEATS_SEEN], own[_LAST_HEARD], own[_RESTING], test[LAST_CODE] = repeats, time, 0, code
    test[STATISTIC] += test[LLRS + code] + test[LLRS + tries]
    test[SAMPLES] += 1
    if decision == UNDECIDED:
        decision = _conclude(test)
    if own[_ROOM] and own[_HEARD] >= own[_EPISODE]:
        _next_episode(test)
    return decision


@kernel
def note_silence(test: Ints) -> None:
    """A race is over: add to the statistic what its length says."""
    own, row = test[_own(test)], test[_row(test)].view(np.float64)
    row[LENGTH] = math.log1p(own[_LAST_HEARD] / own[_BEAT])
    step = own[_SLOPE] / UNIT * (row[LENGTH] - own[_MIDDLE] / UNIT)
    test[STATISTIC] += round(min(max(step, -_LARGEST_STEP), _LARGEST_STEP) * UNIT)


@inner
def decided_at(test: Ints, noticed_at: int) -> int:
    """When a test decided: silence may have done it before the packet that showed that."""
    return (
        noticed_at
        if test[_own(test)][_DECIDED_AT] == _UNSET
        else int(test[_own(test)][_DECIDED_AT])
    )


class Learner:
    """The learner as a `FusionCentre`, on a stream whose outcomes it is never told."""

    persistent = True

    def __init__(self, spec: CentreSpec) -> None:
        self._spec, self.array = spec, new_learner(spec, stream=True)
        self._own = self.array[LLRS + spec.llrs.size + PACES + REPEATS :]
        self._own[_LAST_HEARD] = _UNSET

    @property
    def statistic(self) -> float:
        """The log-likelihood ratio after the latest packet."""
        return statistic_of(self.array)

    @property
    def deadline(self) -> float | None:
        """When silence would decide."""
        due = silence_decides_at(self.array)
        return None if due == _NEVER else due / _SECOND

    @property
    def state(self) -> str:
        """All that packets change."""
        return base64.b64encode(self.array.tobytes()).decode()

    @state.setter
    def state(self, state: str) -> None:
        self.array[:] = np.frombuffer(base64.b64decode(state), np.int64)

    def tick(self, time: float) -> int | None:
        """Decide from the silence that has lasted until the deadline."""
        decision = wait_until(self.array, silence_decides_at(self.array))
        return None if decision == UNDECIDED else decision

    def update(self, packet: Packet) -> int | None:
        """Take one packet. The first starts its clock, in the middle of a beat."""
        time, own = round(packet.time * _SECOND), self._own
        if own[_LAST_HEARD] == _UNSET:
            own[_BEAT_ENDS] = time + own[_BEAT] // 2
        decision = overhear(self.array, code_of(packet, self._spec), time, 0)
        return None if decision == UNDECIDED else decision


_LEARNERS = 101
_CHECKPOINTS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


def decisions_to_close(
    belief: Floats, truth: Floats, alpha: float, beta: float, prior_h1: float
) -> int | None:
    """How many decisions the median learner needs to close nine tenths of the gap.

    Probabilities are [hypothesis, symbol]. A learner hears as many symbols of each decision as the
    legitimate centre needs, and is told no outcome. It is scored by the asymptotic mean samples of
    its steps at thresholds that meet the bounds. None if 256 decisions are not enough.
    """

    def samples(llrs: Ints) -> float:
        up, down = error_exponent(llrs, truth[0]), error_exponent(-llrs, truth[1])
        drifts = truth @ np.clip(llrs / UNIT, -1e3, 1e3)
        if not (up and down and drifts.all()):
            return math.inf
        under_h0, under_h1 = math.log(beta) / down / drifts[0], -math.log(alpha) / up / drifts[1]
        return float((1 - prior_h1) * under_h0 + prior_h1 * under_h1)

    best, naive = samples(llr_table(truth)), samples(llr_table(belief))
    if best == math.inf or naive - best < 1e-6 * best:
        return 0
    enough, levels = best + min(naive - best, 10 * best) / 10, truth.shape[1]
    random, learning = np.random.default_rng(0), Learning(math.ceil(best), 1.0, prior_h1)
    spec = CentreSpec("sprt", belief[None], llr_table(belief[None]), (-1, 1), (0, 0), learning)
    tests = np.tile(new_learner(spec, stream=False), (_LEARNERS, 1))
    rows = np.zeros((_LEARNERS, _CHECKPOINTS[-1], row_width(levels)))
    hypotheses = random.binomial(1, prior_h1, rows.shape[:2])
    rows[..., :levels] = random.multinomial(learning.episode, truth[hypotheses])
    rows[..., OUTCOME] = UNKNOWN
    for checkpoint in _CHECKPOINTS:
        teach(tests, rows[:, :checkpoint].copy())
        if np.median([samples(test[LLRS:][:levels]) for test in tests]) <= enough:
            return checkpoint
    return None
