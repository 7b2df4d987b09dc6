"""An eavesdropper that learns the design from the traffic of earlier decisions."""

import math

import numpy as np

from agents._jit import kernel
from agents.arrays import Floats, Ints
from agents.calibration.exponents import error_exponent
from agents.rng import draw, high_half, threshold_of
from agents.sensor import cdf_of, cell
from agents.sequential import (
    LLRS,
    SAMPLES,
    STATISTIC,
    UNDECIDED,
    UNIT,
    llr_table,
    new_learning_test,
    observe,
    wald_thresholds,
)

_LEARNERS = 101
_CHECKPOINTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_BUDGET = 3e8
_MOST_SAMPLES_IN_A_DECISION = 10**7


@kernel
def rehearse(test: Ints, code_cdf: Ints, prior_threshold: int, key: int, decisions: int) -> None:
    """Show a test the traffic of earlier decisions, from each hypothesis's CDF over its codes."""
    for decision in range(decisions):
        stream = draw(key, decision)
        cdf = code_cdf[int(high_half(draw(stream, 0)) < prior_threshold)]
        for counter in range(1, _MOST_SAMPLES_IN_A_DECISION):
            if observe(test, cell(high_half(draw(stream, counter)), cdf)) != UNDECIDED:
                break
        else:
            test[STATISTIC] = test[SAMPLES] = 0
            return


def decisions_to_close(
    belief: Floats, truth: Floats, alpha: float, beta: float, prior_h1: float
) -> int | None:
    """How many decisions the median learner needs to close nine tenths of the gap.

    Probabilities are [hypothesis, symbol]. Each learner is scored by the asymptotic mean samples of
    its LLRs at thresholds that meet the bounds. None if 256 decisions are not enough, or would
    take too long to simulate.
    """

    def samples(llrs: Ints) -> float:
        up, down = error_exponent(llrs, truth[0]), error_exponent(-llrs, truth[1])
        drifts = truth @ np.clip(llrs / UNIT, -1e3, 1e3)
        if not (up and down and drifts.all()):
            return math.inf
        under_h0, under_h1 = math.log(beta) / down / drifts[0], -math.log(alpha) / up / drifts[1]
        return float((1 - prior_h1) * under_h0 + prior_h1 * under_h1)

    best, naive = samples(llr_table(truth)), samples(llr_table(belief))
    if naive - best < 1e-6 * best:
        return 0
    enough = best + min(naive - best, 10 * best) / 10
    tests = np.tile(new_learning_test(belief[None], *wald_thresholds(alpha, beta)), (_LEARNERS, 1))
    for seen, checkpoint in zip((0, *_CHECKPOINTS), _CHECKPOINTS, strict=False):
        if _LEARNERS * checkpoint * best > _BUDGET:
            break
        for learner, test in enumerate(tests):
            rehearse(
                test, cdf_of(truth), threshold_of(prior_h1), draw(learner, seen), checkpoint - seen
            )
        if np.median([samples(test[LLRS:][: truth.shape[1]]) for test in tests]) <= enough:
            return checkpoint
    return None
