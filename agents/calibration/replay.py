"""Thresholds for traffic with memory, found by replaying symbols that the LLRs never saw.

Tests follow one another, as they do live. Each runs on until it decides rightly, and its peak is
the furthest that it strayed the wrong way: a threshold below that would have made an error. Peaks
have an exponential tail (Cramér and Lundberg), which carries a threshold past what a sample shows.

The thresholds are the widest that several ways of hearing the traffic need: with and without loss,
from a fresh start anywhere, and from one sensor or all. So they do not rest on a network.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled
from agents.arrays import Floats, Ints, Tape
from agents.calibration.starts import Playback
from agents.calibration.tables import Learnt, fold_edges, learn
from agents.calibration.thresholds import Calibration, Support, unmet
from agents.calibration.traffic import GroupTraffic, received
from agents.distributions import binomial_interval
from agents.memory.contexts import codes_of
from agents.memory.processes import Recording
from agents.packet import MISSING
from agents.quantizer import Thresholds
from agents.sequential import MAX_THRESHOLD

_PILOT, _MOST_SYMBOLS, _WANTED_TESTS, _LEAST_TESTS = 1 << 18, 1 << 23, 10_000, 1000
_LOSS, _SHALLOW = 0.5, 2.0
_MODEL_MARGIN, _RECORDING_MARGIN = 0.7, 0.5
"""The share of a bound that is aimed at. A home's next months differ from its last."""
_BLOCKS, _CLEARLY_LESS = 12, 0.75


@dataclass(frozen=True)
class Goal:
    """The rule that is to be calibrated."""

    rule: str
    bounds: tuple[float, float]
    samples: int | None = None
    """The length of a fixed test."""


class _Tests(NamedTuple):
    peaks: Floats
    lengths: Ints
    """The last test has not ended."""


class _Errors(NamedTuple):
    """Which tests erred, in order, and how many such tests would fit end to end."""

    wrong: NDArray[np.bool_]
    room: float

    @property
    def tests(self) -> float:
        """How many independent tests they are worth."""
        return min(self.room, len(self.wrong) / design_effect(self.wrong))

    @property
    def bound(self) -> float:
        """The upper end of the error's interval."""
        tests = self.tests
        return binomial_interval(self.wrong.mean() * tests, tests)[1] if tests else 1.0


@compiled
def _one_after_another(steps: Floats, depth: float, height: float) -> tuple[Floats, Ints]:
    """The peak and the length of each test, which ends on falling to -depth or reaching height."""
    peaks, lengths = np.empty(len(steps) + 1), np.empty(len(steps) + 1, np.int64)
    count, statistic, peak, length = 0, 0.0, 0.0, 0
    for step in steps:
        statistic, length = statistic + step, length + 1
        peak = max(peak, statistic)
        if statistic <= -depth or statistic >= height:
            peaks[count], lengths[count] = peak, length
            count, statistic, peak, length = count + 1, 0.0, 0.0, 0
    peaks[count], lengths[count] = peak, length
    return peaks[: count + 1].copy(), lengths[: count + 1].copy()


def _tests(steps: Floats, depth: float, height: float = math.inf) -> _Tests:
    return _Tests(*_one_after_another(steps, float(depth), float(height)))


def _tail(peaks: Floats) -> tuple[float, float, float]:
    """A level, the share of peaks above it, and a cautious mean for their excess."""
    top = min(len(peaks) - 1, max(8, len(peaks) // 16))
    if top < 1:
        return float(peaks.max(initial=0)), 1.0, 1.0
    highest = np.sort(peaks)[-top - 1 :]
    excess = max(float(np.mean(highest[1:] - highest[0])), 1e-6)
    return float(highest[0]), top / len(peaks), excess * (1 + 2 / math.sqrt(top))


def _fitted(peaks: Floats, bound: float, depth: float = math.inf) -> float:
    """The level that the tail passes with this probability.

    Tests that end at a shallow `depth` are many. A longer one has a chance in each of them.
    """
    level, share, excess = _tail(peaks)
    return level + excess * math.log(max(share / -math.expm1(-depth / excess) / bound, 1))


def _counted(peaks: Floats, errors: float) -> float:
    """The least threshold that makes no more errors than this."""
    return float(np.sort(peaks)[-min(int(errors) + 1, len(peaks))]) + 1e-3


def _modelled(peaks: Floats, bound: float, fitted: float) -> float:
    """By counting, less two standard errors, where the sample has errors enough."""
    errors = bound * len(peaks)
    return _counted(peaks, errors - 2 * math.sqrt(errors)) if errors > 50 else fitted


class _Replay:
    """One hypothesis's steps, signed so that the error lies upward."""

    def __init__(self, real: GroupTraffic, belief: Learnt, hypothesis: int, symbols: int) -> None:
        self._real, self._belief, self._hypothesis = real, belief, hypothesis
        sensors = real.simulated if real.shared else 1
        self._tape = real.learnt(hypothesis, symbols, sensors, "calibration")
        self._whole = self._steps(self._tape)
        self.plain = _heard(self._whole)
        """All the sensors that depend on each other, with nothing lost."""
        lossy = received(self._tape, None, _LOSS, "calibration")
        self.streams = [self.plain, _heard(self._steps(lossy))]
        if real.recorded and real.shared:
            self.streams.append(_heard(self._whole.T))
        elif real.recorded and real.sensors > 1:
            starts = np.random.default_rng(0).integers(len(self._whole), size=real.simulated)
            turns = np.arange(min(len(self._whole), _PILOT))[:, None]
            self.streams.append(_heard(self._whole[(turns + starts) % len(self._whole), 0]))

    def _steps(self, tape: Tape, episode: int = 0, crossed: bool = True) -> Floats:
        """NaN where nothing came. Each part of a recording meets the LLRs of the other parts."""
        codes = codes_of(tape, self._belief.bits, episode or len(tape))
        if not (self._real.recorded and crossed):
            return np.asarray(self._table(self._belief.pmf)[codes])
        parts = np.split(codes, fold_edges(self._tape)[1:-1])
        tables = map(self._table, self._belief.folds)
        return np.concatenate([table[part] for table, part in zip(tables, parts, strict=True)])

    def _table(self, pmf: Floats) -> Floats:
        llrs = np.log(pmf[1 - self._hypothesis] / pmf[self._hypothesis])
        return np.append(llrs, np.nan).astype(np.float32)  # MISSING is the last index

    def held_out(self) -> Floats:
        """The steps of the rest of a recording."""
        return _heard(self._steps(self._real.held_out(self._hypothesis), crossed=False))

    @cached_property
    def _playback(self) -> Playback:
        parts = np.searchsorted(fold_edges(self._tape)[1:-1], np.arange(len(self._tape)), "right")
        llrs = np.array([self._table(pmf) for pmf in self._belief.folds])
        return Playback(self._tape, self._belief.bits, llrs, parts, self._real.simulated)

    def started_anywhere(self, goal: Goal, depth: float, height: float) -> list["_Errors"]:
        """Of tests from random starts: in a recording's first part, and in the rest."""
        rest, llrs = self._real.held_out(self._hypothesis), self._table(self._belief.pmf)[None]
        unseen = self._playback._replace(tape=rest, llrs=llrs, parts=np.zeros(len(rest), np.int64))
        density, found = self._playback.enough(depth, height, goal.samples) / len(self._tape), []
        for part in (self._playback, unseen):
            symbols = np.count_nonzero(part.tape != MISSING)
            count = math.ceil(density * min(len(part.tape), len(self._tape)))
            peaks, lengths = part.tests(count, depth, height, goal.samples)
            found.append(_Errors(peaks >= height, symbols / max(lengths.mean(), 1)))
        return found

    def height(self, goal: Goal, depth: float) -> float:
        """The threshold on this side, when the other is `depth` away."""
        recorded, heights = self._real.recorded, []
        bound = goal.bounds[self._hypothesis] * (_RECORDING_MARGIN if recorded else _MODEL_MARGIN)
        for steps in filter(len, self.streams):
            rate = bound
            if goal.samples:
                fitted = _fitted(peaks := _sums(steps, goal.samples), rate)
            elif goal.rule == "cusum":
                peaks, lengths = _tests(steps, depth)
                fitted = _fitted(peaks, rate := min(bound * lengths.mean(), 0.5))
            else:
                peaks, shallow = _tests(steps, depth).peaks, _SHALLOW if recorded else depth / 3
                fitted = _fitted(_tests(steps, shallow).peaks, rate, shallow)
            counted = _counted(peaks, rate * len(peaks))
            heights.append(max(fitted, counted) if recorded else _modelled(peaks, rate, fitted))
        return max([*heights, *self._fresh_heights(goal, depth, bound)])

    def _fresh_heights(self, goal: Goal, depth: float, bound: float) -> Iterator[float]:
        """A trial starts with no contexts, at the start of a period."""
        if goal.rule == "cusum":
            return
        if self._real.recorded:
            ends = depth, math.inf, goal.samples
            peaks = self._playback.tests(self._playback.enough(*ends), *ends).peaks
            yield _counted(peaks, bound * len(peaks))
            return
        sensors = self._tape.shape[1]
        length = goal.samples or 1.5 * float(_tests(self.plain, depth).lengths.mean())
        turns = min(math.ceil(length / sensors), len(self._tape))
        steps = self._steps(self._tape[: len(self._tape) // turns * turns], turns)
        walks = steps.reshape(-1, turns * sensors)[:, : goal.samples].cumsum(axis=1)
        peaks = walks[:, -1] if goal.samples else walks.max(axis=1)
        yield _modelled(peaks, bound, _fitted(peaks, bound))

    def spread(self) -> float:
        """How much further one sensor's statistic strays than an exact model's would."""
        return max(1.0, _tail(_tests(_heard(self._whole.T), 10).peaks)[2])


def _heard(steps: Floats) -> Floats:
    flat = steps.ravel()
    lost = np.isnan(flat)
    return flat.compress(~lost) if lost.any() else flat


def _sums(steps: Floats, samples: int) -> Floats:
    if len(steps) < samples:
        return np.array([steps.mean() * samples])
    return np.asarray(steps[: len(steps) // samples * samples].reshape(-1, samples).sum(axis=1))


@lru_cache(maxsize=256)
def calibrate_by_replay(
    real: GroupTraffic, believed: GroupTraffic, goal: Goal, contexts: bool = True
) -> Calibration:
    """The thresholds of a centre that learnt from `believed` traffic, and receives `real`."""
    belief, sides = learn(believed, contexts), range(1 + (goal.rule == "sprt"))
    replays = [_Replay(real, belief, side, _PILOT) for side in sides]
    for side, replay in enumerate(replays):
        if not goal.samples and not replay.plain.sum() < 0:
            reason = f"under H{side} its statistic does not drift {('down', 'up')[side]}ward"
            return unmet(
                "unattainable", reason + " on readings that it did not learn from", *goal.bounds
            )
    heights = _settled(replays, goal, [-math.log(bound) for bound in goal.bounds], 3)
    if not real.recorded:
        longest = max(_length(each.plain, goal, heights[1 - n]) for n, each in enumerate(replays))
        symbols = min(_MOST_SYMBOLS, 1 << int(longest * _WANTED_TESTS).bit_length())
        replays = [_Replay(real, belief, side, max(symbols, _PILOT)) for side in sides]
        heights = _settled(replays, goal, heights, 1)
        if symbols >= longest * _LEAST_TESTS:
            copies = real.sensors / real.simulated if real.shared else 1
            return _calibration(goal, [each * copies for each in heights], "simulated")
    if not goal.samples:
        heights = [max(h, -math.log(bound)) for h, bound in zip(heights, goal.bounds, strict=True)]
    supports = [_support(each, goal, heights, n, real.recorded) for n, each in enumerate(replays)]
    shown = all(each.shown <= bound for each, bound in zip(supports, goal.bounds, strict=False))
    copies = real.sensors / real.simulated if real.shared and not real.recorded else 1
    found = _calibration(
        goal, [each * copies for each in heights], "replayed" if shown else "cautious"
    )
    return replace(found, supports=tuple(supports), spread=max(r.spread() for r in replays))


@lru_cache(maxsize=16)
def quickest_threshold(recording: Recording, candidates: tuple[float, ...]) -> float:
    """Where to cut a recording: at the first candidate, unless another makes far shorter tests.

    The one that best parts single readings may sit on a level that drifts, such as a base load.
    """

    def samples(at: float) -> float:
        sensors = recording.readings[0].shape[1]
        traffic = GroupTraffic.through(recording, Thresholds((at,)), np.eye(2), sensors)
        replays = [_Replay(traffic, learn(traffic), side, 0) for side in (0, 1)]
        drifts = np.array([-each.plain.mean() for each in replays])
        if drifts.min() <= 0:
            return math.inf
        heights = _settled(replays, Goal("sprt", (0.01, 0.01)), [5.0, 5.0], 2)
        return float(np.sum(np.maximum(heights[::-1], 5) / drifts))

    costs = {at: samples(at) for at in dict.fromkeys(candidates)}
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < _CLEARLY_LESS * costs[candidates[0]] else candidates[0]


def supports_at(
    real: GroupTraffic,
    believed: GroupTraffic,
    goal: Goal,
    contexts: bool,
    lower: float,
    upper: float,
) -> tuple[Support, ...]:
    """What a recording shows of thresholds that were found in another way."""
    belief, sides = learn(believed, contexts), range(1 + (goal.rule == "sprt"))
    return tuple(
        _support(_Replay(real, belief, side, 0), goal, [upper, -lower], side, True)
        for side in sides
    )


def _settled(replays: list[_Replay], goal: Goal, heights: list[float], rounds: int) -> list[float]:
    if goal.rule != "sprt":
        return [replays[0].height(goal, 1e-9), 1e-9]
    for _ in range(rounds):
        heights = [max(each.height(goal, heights[1 - n]), 1e-3) for n, each in enumerate(replays)]
    return heights


def _length(steps: Floats, goal: Goal, depth: float) -> float:
    return goal.samples or max(20.0, float(_tests(steps, depth).lengths.mean()))


def _calibration(goal: Goal, heights: list[float], method: str) -> Calibration:
    upper, depth = (min(math.ceil(each * 1000) / 1000, MAX_THRESHOLD) for each in heights)
    lower = upper if goal.samples else 0 if goal.rule == "cusum" else -depth
    return Calibration(lower, upper, method)  # type: ignore[arg-type]


def _support(
    replay: _Replay, goal: Goal, heights: list[float], side: int, recorded: bool
) -> Support:
    rest = replay.held_out() if recorded else replay.plain[:0]
    steps, height = np.concatenate([replay.plain, rest]), heights[side]
    depth, share = 1e-9 if goal.rule == "cusum" else heights[1 - side], len(rest) / len(steps)
    if goal.samples:
        wrong = _sums(steps, goal.samples)[: len(steps) // goal.samples] >= height
        ends = goal.samples * np.arange(1, len(wrong) + 1)
    else:
        peaks, lengths = _tests(steps, depth, height)
        wrong, ends = peaks[:-1] >= height, lengths[:-1].cumsum()
    errors, unseen = _Errors(wrong, len(wrong)), wrong[ends > len(replay.plain)]
    shown, tests = _shown(errors, _Errors(unseen, len(unseen))), errors.tests * share
    if goal.rule == "cusum":
        shown = errors.bound * len(wrong) / len(steps)
    elif recorded:
        first, last = replay.started_anywhere(goal, depth, height)
        errors = _Errors(np.append(first.wrong, last.wrong), first.room + last.room)
        shown, tests = max(shown, _shown(errors, last)), min(tests, errors.tests * share)
    drifts = np.array(
        [part.mean() for part in np.array_split(steps, _BLOCKS) if len(part)]
        * (1 + (len(steps) < 2))
    )
    relative = (
        drifts.std(ddof=1) / max(abs(drifts.mean()), 1e-12) / math.sqrt(_BLOCKS * (share or 1))
    )
    return Support(shown, tests, float(relative))


def _shown(whole: _Errors, held_out: _Errors) -> float:
    """The whole recording's bound, unless the held-out part, which a run plays, breaks it."""
    broken = held_out.wrong.sum() > whole.bound * len(held_out.wrong)
    return max(whole.bound, held_out.bound) if broken else whole.bound


def design_effect(errors: NDArray[np.bool_]) -> float:
    """How many tests are worth one independent test, by the spread of errors among long blocks."""
    if len(errors) < 2 * _BLOCKS or errors.min() == errors.max():
        return 1.0
    shares = np.array([block.mean() for block in np.array_split(errors, _BLOCKS)])
    return max(1.0, float(shares.var(ddof=1) * len(errors) / _BLOCKS / errors.var()))
