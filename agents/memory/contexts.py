"""What a centre remembers of one sensor, and the step that a symbol makes in that context.

Each symbol counts as a bit. A symbol's context is the bits of the REACH numbers before it: the last
two as they are (0, 1 or not received), and the share of ones in each of two earlier spans.

Invariant: the sum of a sensor's steps depends on which symbols have come, and not on their order.
A late symbol therefore also corrects the steps of those that overtook it. One that is more than
REACH numbers late makes no step.
"""

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled, count_ones, kernel, rule
from agents.arrays import Ints, Tape, unsigned
from agents.packet import MISSING

REACH = 32
SHAPE = (3, 3, 6, 6)
"""The values of a context's parts, nearest first."""
CONTEXTS = 324
LATE = -1
"""In place of the context of a symbol that a later one overtook."""

_NEXT, _ONES, _KNOWN, _RING = range(4)
PAST = _RING + REACH // 8
"""A sensor's past: its next number, 64 bits and which of them came, and any wider symbols."""

_NEAR, _FAR = 0xFC, 0xFFFFFF00
_GRADES = np.array(
    [
        1 + min(4, int(5 * (ones + 0.5) / (known + 1))) if known else 0
        for known in range(REACH)
        for ones in range(REACH)
    ],
    np.uint8,
)


@rule
def _grade(ones: int, known: int, span: int) -> int:
    return np.int64(_GRADES[unsigned(count_ones(known & span) * REACH + count_ones(ones & span))])  # type: ignore[return-value]


@rule
def context_of(ones: int, known: int) -> int:
    """The context after these bits, of which the lowest is the latest."""
    recent = 3 * ((known & 1) + (ones & 1)) + (known >> 1 & 1) + (ones >> 1 & 1)
    return (recent * 6 + _grade(ones, known, _NEAR)) * 6 + _grade(ones, known, _FAR)


@rule
def recall(past: Ints, llrs: Ints, seq: int, symbol: int, bit: int) -> tuple[int, int]:
    """Add a symbol to a sensor's past. Returns its step by LLRs [context, symbol], and context."""
    skipped = seq - past[_NEXT]
    if skipped < 0:
        return _recall_late(past, llrs, seq, symbol, bit), LATE
    ones, known = past[_ONES], past[_KNOWN]
    if skipped:
        ones, known = (ones << skipped, known << skipped) if skipped < 64 else (0, 0)
    context = context_of(ones, known)
    past[_NEXT], past[_ONES], past[_KNOWN] = seq + 1, ones << 1 | bit, known << 1 | 1
    if llrs.shape[1] > 2:
        _keep(past, seq, symbol)
    return llrs[unsigned(context), unsigned(symbol)], context


@rule
def clear(past: Ints) -> None:
    """Forget a sensor's symbols."""
    past[_NEXT] = past[_ONES] = past[_KNOWN] = 0


@rule
def _keep(past: Ints, seq: int, symbol: int) -> None:
    word, shift = unsigned(_RING + (seq % REACH >> 3)), 8 * (seq & 7)
    past[word] = past[word] & ~(255 << shift) | symbol << shift


@kernel
def _recall_late(past: Ints, llrs: Ints, seq: int, symbol: int, bit: int) -> int:
    age, ones, known = past[_NEXT] - 1 - seq, past[_ONES], past[_KNOWN]
    if age >= REACH or known >> age & 1:
        return 0
    all_ones, all_known = ones | bit << age, known | 1 << age
    step = llrs[context_of(ones >> age + 1, known >> age + 1), symbol]
    for later in range(1, age + 1):
        if known >> age - later & 1:
            number, shift = seq + later, age - later + 1
            its = past[_RING + (number % REACH >> 3)] >> 8 * (number & 7) & 255
            its = its if llrs.shape[1] > 2 else ones >> shift - 1 & 1
            step += llrs[context_of(all_ones >> shift, all_known >> shift), its]
            step -= llrs[context_of(ones >> shift, known >> shift), its]
    past[_ONES], past[_KNOWN] = all_ones, all_known
    _keep(past, seq, symbol)
    return int(step)


@compiled
def codes_of(tape: Tape, bits: Ints, episode: int) -> NDArray[np.int32]:
    """context * levels + symbol, or MISSING, for each symbol of a tape [turn, sensor].

    All is forgotten after each `episode` turns.
    """
    codes = np.empty(tape.shape, np.int32)
    ones, known = np.zeros(tape.shape[1], np.int64), np.zeros(tape.shape[1], np.int64)
    left = episode
    for turn in range(len(tape)):
        for sensor in range(tape.shape[1]):
            symbol, came = tape[turn, sensor], tape[turn, sensor] != MISSING
            code = context_of(ones[sensor], known[sensor]) * len(bits) + symbol
            codes[turn, sensor] = code if came else MISSING
            ones[sensor] = ones[sensor] << 1 | bits[symbol] & came
            known[sensor] = known[sensor] << 1 | came
        left -= 1
        if not left:
            ones[:], known[:], left = 0, 0, episode
    return codes


def bits_of(pmf: NDArray[np.float64]) -> Ints:
    """The bit that each symbol counts as, from pmfs [hypothesis, symbol].

    The symbols that speak most for H1 count as 1, and are as near half of all as can be.

    >>> bits_of(np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])[:, [2, 0, 1]]).tolist()
    [1, 0, 1]
    """
    if pmf.shape[1] == 2:
        return np.arange(2)
    order = np.argsort(np.arctan2(pmf[1], pmf[0]), kind="stable")
    below = pmf.mean(axis=0)[order].cumsum()[:-1]
    bits = np.ones(len(order), np.int64)
    bits[order[: np.argmin(abs(below - 0.5).round(9)) + 1]] = 0
    return bits
