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

from agents._jit import compiled, count_ones, rule
from agents.arrays import Floats, Ints, Records, unsigned

FALSE_DOUBT = 5e-4
CAUSES = ("drift", "dependence", "repeated values", "dependence between meters")
FITS = -1
MUTED, NAMED = -2, -3
"""In place of a context: the symbol has no weight; or a meter has just been named for it."""

_RIVALS, _CELLS, _BLOCK = 4, 16, 16
_MEMORIES = (256.0, 1024.0, 1024.0, 1024.0)
_PRIOR_COUNT = 2.0
_HEADROOM, _RECOVERY, _DRAIN = 15.0, 5.0, 0.005
"""A doubt ends once its evidence has drained or fallen from the cap to below the limit."""
_CALM, _EXCUSES, _MOST_RELAPSES = 50_000, 3, 4.0
_FADING, _FEW_SINGLES = 0.995, 0.05

_STATE = np.dtype(
    [(name, "i8") for name in ("symbols", "sender", "batch", "latest", "cause", "excused_until")]
    + [(name, "f8") for name in ("share_h1", "room", "peak", "runs", "singles", "relapses")]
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
    """[group, rival, leaning and feature, seen or expected, bit]"""
    senders: Records


def new_check(ones: Floats, tolerance: Tolerance, sensors: int) -> Check:
    """A check that has seen nothing."""
    ones = np.clip(ones, 1e-6, 1 - 1e-6, order="C")  # Another layout would be compiled anew.
    odds = np.log(ones / (1 - ones))
    divergences = ((ones[..., 1] - ones[..., 0]) * (odds[..., 1] - odds[..., 0])).mean(axis=1) / 2
    state = np.zeros(1, _STATE)
    state["share_h1"], state["ratios"], state["evidence"] = 0.5, 1, -np.inf
    state["cause"] = state["sender"] = FITS
    hazard = float(np.clip(divergences.mean() / 100, 1e-7, 1 / 500))
    cells = np.zeros((len(ones), _RIVALS, 2 * _CELLS, 2, 2))
    return Check(
        ones, hazard, float(divergences.max()), tolerance, state, cells, np.zeros(sensors, SENDER)
    )


@compiled
def run_check(check: Check, senders: Ints, groups: Ints, contexts: Ints, bits: Ints) -> Ints:
    """Take some symbols. Gives a row of (symbol's place, cause or FITS) for each change of mind."""
    state, changes, count = check.state[0], np.empty((len(bits) // _BLOCK + 1, 2), np.int64), 0
    for place in range(len(bits)):
        if contexts[place] == NAMED:
            _excuse(state)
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
def _excuse(state: Records) -> None:
    """What a meter sent before it was named is no fault of the rest, unless namings keep coming."""
    excused_until = max(state.excused_until, state.symbols) + _CALM
    if excused_until <= state.symbols + _EXCUSES * _CALM:
        state.evidence[:], state.excused_until = -np.inf, excused_until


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
    ones, own = check.ones[unsigned(group), unsigned(context)], check.senders[unsigned(sender)]
    share, others, cells = state.share_h1, state.latest, check.cells[unsigned(group)]
    # Bits are coin tosses to the processor, so nothing here branches on one.
    under_h0 = (1 - share + check.hazard * share) * abs(1 - bit - ones[0])
    under_h1 = (share + check.hazard * (1 - share)) * abs(1 - bit - ones[1])
    leaning = int(share > 0.5)
    expected, came, other = abs(1 - bit - ones[unsigned(leaning)]), unsigned(bit), unsigned(1 - bit)
    features = 0, own.bits & 3, 2 * own.run + (own.bits & 1), count_ones(others)
    for rival in range(_RIVALS):
        cell = unsigned(leaning * _CELLS + features[rival])
        seen, due = cells[rival, cell, 0], cells[rival, cell, 1]
        for_it = expected * (seen[came] + _PRIOR_COUNT) * (due[other] + _PRIOR_COUNT)
        against = (1 - expected) * (seen[other] + _PRIOR_COUNT) * (due[came] + _PRIOR_COUNT)
        state.ratios[rival] *= for_it / ((for_it + against) * (under_h0 + under_h1))
        if seen[0] + seen[1] > _MEMORIES[rival]:
            seen[0], seen[1], due[0], due[1] = seen[0] / 2, seen[1] / 2, due[0] / 2, due[1] / 2
        seen[came] += 1
        due[came] += expected
        due[other] += 1 - expected
    state.share_h1, state.latest = under_h1 / (under_h0 + under_h1), (others << 1 | bit) & 15
    changed = bit ^ own.bits & 1
    fading = 1 - changed * (1 - _FADING)
    state.runs = fading * state.runs + changed
    state.singles = fading * state.singles + (changed & (own.run == 0))
    own.run = min(own.run + 1, _CELLS // 2 - 1) * (1 - changed)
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
    cap = limit + _HEADROOM * (1 + state.relapses**2)
    for rival in range(_RIVALS if most > cap else 0):
        state.evidence[rival] -= most - cap
    if most >= limit - _RECOVERY * (state.cause != FITS):
        repeats = state.singles < _FEW_SINGLES * state.runs
        return 1 + int(repeats) if best in (1, 2) else best
    state.relapses *= 1 - _BLOCK / _CALM
    if state.cause != FITS:  # If it comes back, it will be slower to go.
        state.evidence[:], state.relapses = -np.inf, min(state.relapses + 1, _MOST_RELAPSES)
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
