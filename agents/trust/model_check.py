"""A running check that traffic fits one hypothesis, the other, or a change between them.

It is an e-process (Ramdas, Grünwald, Vovk and Shafer, 2023). The model predicts each bit, allowing
for changes. Four rivals predict it too, each by what it has learnt of one kind of misfit, and the
evidence is the likelihood ratio of a rival to the model since its best starting point. Starting
points share a prior that sums to one, so by Ville's inequality traffic that fits is ever doubted
with a probability below FALSE_DOUBT, however long it runs. The proof covers one change in any
1 / hazard symbols. Capping or clearing the evidence only lowers it, so the bound stands.
"""

import math
from typing import NamedTuple

import numpy as np

from agents._jit import compiled, rule
from agents.arrays import Floats, Ints, Records, unsigned

FALSE_DOUBT = 5e-4
CAUSES = ("drift", "dependence", "repeated values", "dependence between meters")
FITS = -1
MUTED, NAMED = -2, -3
"""In place of a context: the symbol has no weight; or a meter has just been named for it."""

_RIVALS, _CELLS, _BLOCK = 4, 16, 8
_MEMORIES = (256.0, 1024.0, 1024.0, 1024.0)
_PRIOR_COUNT = 2.0
_HEADROOM, _RECOVERY, _DRAIN = 15.0, 5.0, 0.005
"""A doubt ends once its evidence has drained or fallen from the cap to below the limit."""
_FADING, _FEW_SINGLES = 0.995, 0.05

_STATE = np.dtype(
    [(name, "i8") for name in ("symbols", "sender", "batch", "latest", "cause")]
    + [(name, "f8") for name in ("share_h1", "room", "peak", "runs", "singles")]
    + [("evidence", "f8", _RIVALS), ("ratios", "f8", _RIVALS), ("lately", "f8", _RIVALS)]
)
SENDER = np.dtype([("bits", "i8"), ("run", "i8"), ("room", "f8")])


class Tolerance(NamedTuple):
    """How far an approximate model may be from its own traffic, in natural-log units."""

    for_each_symbol: float = 0.0
    in_all: float = 0.0


class Check(NamedTuple):
    """A running check."""

    ones: Floats
    """The model's probability of a 1: [group, context, hypothesis]."""
    hazard: float
    information: float
    """The most that a symbol tells, on average."""
    tolerance: Tolerance
    state: Records
    cells: Floats
    """[group, rival, leaning and feature, (ones, zeros, expected ones, expected zeros)]"""
    senders: Records


def new_check(ones: Floats, tolerance: Tolerance, sensors: int) -> Check:
    """A check that has seen nothing."""
    ones = np.clip(ones, 1e-6, 1 - 1e-6)
    odds = np.log(ones / (1 - ones))
    divergences = ((ones[..., 1] - ones[..., 0]) * (odds[..., 1] - odds[..., 0])).mean(axis=1) / 2
    state = np.zeros(1, _STATE)
    state["share_h1"], state["ratios"], state["evidence"] = 0.5, 1, -np.inf
    state["cause"] = state["sender"] = FITS
    hazard = float(np.clip(divergences.mean() / 100, 1e-7, 1 / 500))
    cells = np.zeros((len(ones), _RIVALS, 2 * _CELLS, 4))
    return Check(
        ones, hazard, float(divergences.max()), tolerance, state, cells, np.zeros(sensors, SENDER)
    )


@compiled
def run_check(check: Check, senders: Ints, groups: Ints, contexts: Ints, bits: Ints) -> Ints:
    """Take some symbols. Gives a row of (symbol's place, cause or FITS) for each change of mind."""
    state, changes, count = check.state[0], np.empty((len(bits) // _BLOCK + 1, 2), np.int64), 0
    for place in range(len(bits)):
        if contexts[place] == NAMED:
            state.evidence[:] = -np.inf  # What it sent before it was named is no fault of the rest.
        if contexts[place] < 0:
            continue
        _allow_for_batches(check, state, senders[place])
        _predict(check, state, senders[place], groups[place], contexts[place], bits[place])
        state.symbols += 1
        cause = state.cause if state.symbols % _BLOCK else _judge(check, state)
        if cause != state.cause:
            state.cause, changes[count, 0], changes[count, 1] = cause, place, cause
            count += 1
    return changes[:count]


@rule
def _allow_for_batches(check: Check, state: Records, sender: int) -> None:
    """One change of hypothesis falls inside every meter's batch, and so looks like many."""
    if sender != state.sender:
        if state.sender >= 0:
            earlier = check.senders[state.sender]
            room = min(-2 * math.log(check.hazard), state.batch * check.information)
            room = max(room, 0.9 * earlier.room)
            state.room, earlier.room = state.room + room - earlier.room, room
        state.sender, state.batch = sender, 0
    state.batch += 1


@rule
def _predict(check: Check, state: Records, sender: int, group: int, context: int, bit: int) -> None:
    ones, own, share = check.ones[group, context], check.senders[sender], state.share_h1
    under_h0 = (1 - share + check.hazard * share) * (ones[0] if bit else 1 - ones[0])
    under_h1 = (share + check.hazard * (1 - share)) * (ones[1] if bit else 1 - ones[1])
    inverse, leaning = 1 / (under_h0 + under_h1), int(share > 0.5)
    one, others = ones[leaning], state.latest
    shared = (others & 1) + (others >> 1 & 1) + (others >> 2 & 1) + (others >> 3 & 1)
    features = 0, own.bits & 3, 2 * own.run + (own.bits & 1), shared
    for rival in range(_RIVALS):
        cell = check.cells[group, rival, unsigned(leaning * _CELLS + features[rival])]
        for_one = one * (cell[0] + _PRIOR_COUNT) * (cell[3] + _PRIOR_COUNT)
        for_zero = (1 - one) * (cell[1] + _PRIOR_COUNT) * (cell[2] + _PRIOR_COUNT)
        state.ratios[rival] *= (for_one if bit else for_zero) / (for_one + for_zero) * inverse
        kept = 0.5 if cell[0] + cell[1] > _MEMORIES[rival] else 1.0
        cell[0], cell[1] = kept * cell[0] + bit, kept * cell[1] + 1 - bit
        cell[2], cell[3] = kept * cell[2] + one, kept * cell[3] + 1 - one
    state.share_h1, state.latest = under_h1 * inverse, (others << 1 | bit) & 15
    if bit != own.bits & 1:
        state.runs, state.singles = (
            _FADING * state.runs + 1,
            _FADING * state.singles + (own.run == 0),
        )
    own.run = min(own.run + 1, _CELLS // 2 - 1) * (bit == own.bits & 1)
    own.bits = (own.bits << 1 | bit) & 3


@rule
def _judge(check: Check, state: Records) -> int:
    blocks, change = state.symbols / _BLOCK + 2, -math.log(check.hazard)
    prior = -math.log(blocks * math.log(blocks) ** 2 * 1.5)
    limit = math.log(_RIVALS / FALSE_DOUBT) + change + max(change, state.room)
    limit, best = limit + check.tolerance.in_all, 0
    for rival in range(_RIVALS):
        gain = math.log(state.ratios[rival]) - _BLOCK * check.tolerance.for_each_symbol
        evidence = (
            max(state.evidence[rival], prior) + gain - _BLOCK * _DRAIN * (state.cause != FITS)
        )
        state.evidence[rival], state.ratios[rival] = evidence, 1.0
        lately = state.lately[rival] = _FADING * state.lately[rival] + gain
        if lately > 1.1 * max(state.lately[best], 0) + 3:  # The simpler cause, unless beaten.
            best = rival
    most = max(state.evidence[0], state.evidence[1], state.evidence[2], state.evidence[3])
    state.peak = max(state.peak, most - limit)
    for rival in range(_RIVALS if most > limit + _HEADROOM else 0):
        state.evidence[rival] -= most - limit - _HEADROOM
    if most >= limit - _RECOVERY * (state.cause != FITS):
        repeats = state.singles < _FEW_SINGLES * state.runs
        return 1 + int(repeats) if best in (1, 2) else best
    if state.cause != FITS:
        state.evidence[:] = -np.inf
    return FITS


def tolerance_for(ones: Floats, samples: list[tuple[Ints, Ints, Ints]]) -> Tolerance:
    """What lets an approximate model pass on samples of (senders, contexts, bits) of one group.

    It is twice the evidence that they raise, at the least allowance under which that stays small.
    """
    for allowance in 0.002 * 2.0 ** np.arange(9):
        peaks = []
        for senders, contexts, bits in samples:
            check = new_check(ones[None], Tolerance(allowance, 1e6), int(senders.max()) + 1)
            check.state["peak"] = -np.inf
            run_check(check, senders, np.zeros_like(senders), contexts, bits)
            peaks.append(float(check.state["peak"][0]) + 1e6)
        if max(peaks) < 60:
            break
    return Tolerance(float(2 * allowance), round(max(0, 2 * max(peaks) + 40), 1))
