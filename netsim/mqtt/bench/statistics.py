"""The rules that rest on chance: a stuck symbol, no flips, the wrong rate, and a pattern.

Each fails when a likelihood ratio against the right law reaches 1 / alpha. By Ville's inequality a
sound device's does so with a chance of at most alpha, however long the run and however often it is
looked at. A pass needs evidence too: the same kind of ratio against the nearest defect.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import entr, gammaln, rel_entr, xlogy

from agents.arrays import Floats, Ints
from netsim.mqtt.bench.subject import Law
from netsim.mqtt.bench.verdicts import Verdict

STATISTICAL = ("not_stuck", "flips", "flip_rate", "no_pattern")
FALSE_ALARMS, MISSES = 0.002, 0.01
"""The chance that any of these rules fails a sound device, and that one passes its defect."""
TO_FAIL, TO_PASS = math.log(len(STATISTICAL) / FALSE_ALARMS), -math.log(MISSES)

_WRONG_FACTORS = (0, 0.25, 0.5, 0.75, 1.5, 2, 4)
_LONGEST_PERIOD, _LONGEST_LAG, _LONGEST_RUN, _SEARCHED = 128, 4096, 64, 50_000
_FEWEST, _PATTERN_COST = 200, 20.0
"""The cost, in nats, of finding one period and phase among all, and of learning its two rates."""
_SLIP = 1e-3
"""The chance of a bit that a quota forbids, as after a gap."""
_NEVER = 1e9
_STEADY = "hold the reading steady on a side that is flipped, and give it with --reading"


def judge_symbols(law: Law, symbols: Ints, numbers: Ints) -> dict[str, Verdict]:
    """The verdicts on a device's symbols, in the order of their first sending."""
    counts = np.bincount(symbols, minlength=len(law.pmf)).astype(float)
    return {
        "not_stuck": _not_stuck(law, symbols, numbers),
        "flips": _flips(law, counts),
        "flip_rate": _flip_rate(law, counts),
        "no_pattern": _no_pattern(law, symbols[:_SEARCHED], numbers[:_SEARCHED]),
    }


def _likelihood(counts: Floats, pmf: Floats) -> float:
    """Its logarithm. The floor keeps differences defined where a symbol is impossible."""
    return float(counts @ np.log(np.maximum(pmf, 1e-300)))


def _log_mean_exp(logs: Floats | list[float]) -> float:
    """The log likelihood under an even mixture."""
    most = np.max(logs)
    return float(most + np.log(np.exp(np.subtract(logs, most)).mean()))


def _any_law(counts: Floats) -> float:
    """The log likelihood under Jeffreys' mixture of all pmfs."""
    prior = len(counts) / 2
    each = gammaln(counts + 0.5) - gammaln(0.5)
    return float(each.sum() + gammaln(prior) - gammaln(counts.sum() + prior))


def _to_rule_out(law: Law, counts: Floats, rival: Floats) -> float:
    """How many more symbols rule out a rival pmf, 19 times in 20; 0 if it is ruled out."""
    lacking = TO_PASS - _likelihood(counts, law.pmf) + _likelihood(counts, rival)
    if lacking <= 0:
        return 0
    if (impossible := float(law.pmf[rival == 0].sum())) > 0:
        return 3 / impossible
    gain = float(rel_entr(law.pmf, rival).sum())
    # The ratio's variance is about twice its mean.
    return (1.16 + math.sqrt(1.35 + lacking)) ** 2 / gain if gain > 1 / _NEVER else math.inf


def _undecided(law: Law, evidence: str, more: float) -> Verdict:
    if more >= _NEVER:
        return Verdict("undecided", f"flips leave no trace in this state; {_STEADY}")
    slow = more > 5000 and law.flip_rate > 0 and not law.steady
    return Verdict("undecided", evidence + " (--reading would be quicker)" * slow, more)


def _not_stuck(law: Law, symbols: Ints, numbers: Ints) -> Verdict:
    starts = np.flatnonzero(np.diff(symbols, prepend=-1))
    lengths, chances = np.diff(starts, append=len(symbols)), law.pmf[symbols[starts]]
    # Each place where a run may start has a share of alpha. A lone symbol is no run.
    surprise = -xlogy(lengths - 1, np.maximum(chances, 1e-3)) - np.log(
        (starts + 1.0) * (starts + 2)
    )
    if surprise.max(initial=0) >= TO_FAIL:
        start, length = starts[worst := surprise.argmax()], lengths[worst]
        return Verdict(
            "failed",
            f"{length:,} symbols in a row from number {numbers[start]} are {symbols[start]}, "
            f"which should have a probability of {chances[worst]:.3g}",
        )
    if len(starts) > 1:
        return Verdict("passed", f"the longest run of one symbol is {lengths.max():,}")
    if (changes := 1 - law.pmf.max()) < 1 / _NEVER:
        remedy = _STEADY if law.flip_rate else "let the readings vary, and give --hypothesis alone"
        return Verdict("undecided", f"the right symbol never changes in this state; {remedy}")
    return Verdict("undecided", "it has not yet changed", 3 / changes)


def _flips(law: Law, counts: Floats) -> Verdict:
    if not law.flip_rate:
        return Verdict("skipped", "the scenario has no flips")
    none, half, right = (_likelihood(counts, law.scaled(factor)) for factor in (0, 0.5, 1))
    if max(right, half, _any_law(counts)) - none >= TO_PASS:
        return Verdict("passed", "they are not the unflipped symbols")
    if none - right >= TO_FAIL and none - half >= TO_PASS:
        return Verdict("failed", f"no flips: {_share(law, counts)}")
    return _undecided(law, "they may yet be unflipped", _to_rule_out(law, counts, law.raw))


def _share(law: Law, counts: Floats) -> str:
    """The symbol that is furthest from its rate, in words."""
    total = max(counts.sum(), 1)
    off = abs(counts / total - law.pmf) / np.sqrt(law.pmf * (1 - law.pmf) + 1e-12)
    symbol = 1 if len(counts) == 2 else int(off.argmax())
    return (
        f"{counts[symbol] / total:.2%} of {counts.sum():,.0f} symbols are {symbol}, for "
        f"{law.pmf[symbol]:.2%} expected"
    ) + f" ({law.raw[symbol]:.2%} unflipped)" * bool(law.flip_rate)


def _flip_rate(law: Law, counts: Floats) -> Verdict:
    wrong = [_likelihood(counts, law.scaled(factor)) for factor in _WRONG_FACTORS]
    mixture = np.logaddexp(_log_mean_exp(wrong), _any_law(counts)) - math.log(2)
    if mixture - _likelihood(counts, law.pmf) >= TO_FAIL:
        hint = "; check the flips and the threshold, and give a steady reading with --reading"
        return Verdict("failed", _share(law, counts) + hint * (not law.steady))
    rivals = [law.scaled(0.5), law.scaled(2)] if law.flip_rate else [(law.pmf + law.other) / 2]
    if law.flip_rate == 1:  # It cannot be any higher.
        rivals.pop()
    if more := max(_to_rule_out(law, counts, rival) for rival in rivals):
        return _undecided(law, _share(law, counts), more)
    return Verdict("passed", _share(law, counts))


def _no_pattern(law: Law, symbols: Ints, numbers: Ints) -> Verdict:
    common = int(law.pmf.argmax())
    rare, total = symbols != common, len(symbols)
    if 0 < (count := int(rare.sum())) < total:
        # Against the best fixed rate, so that a wrong rate alone is no pattern.
        patterns = _patterns(rare, numbers) | _quotas(rare, numbers, 1 - law.pmf[common])
        fixed = -total * _entropy(count / total)
        if _log_mean_exp([*patterns.values()]) - fixed >= TO_FAIL:
            hint = "; the readings must be independent too, or steady and given with --reading"
            best = max(patterns, key=patterns.__getitem__)
            return Verdict("failed", f"symbols can be told from {best}" + hint * (not law.steady))
    needed = float(_FEWEST)
    if rate := law.flip_rate:  # Enough to show flips that come by a counter, twice over.
        always, never = law.scaled(math.inf)[common], law.raw[common]
        told = _entropy(law.pmf[common]) - rate * _entropy(always) - (1 - rate) * _entropy(never)
        needed = max(needed, 2 * (TO_FAIL + _PATTERN_COST) / max(told, 1e-12)) if rate < 1 else 0
    if total < needed:
        more = needed - total if needed <= _SEARCHED else math.inf
        return _undecided(law, "too few symbols to show a pattern", more)
    return Verdict("passed", f"no period, echo, run or quota in {total:,} symbols")


def _entropy(chance: float) -> float:
    chance = min(max(chance, 0), 1)
    return float(entr(chance) + entr(1 - chance))


def _remainders(numbers: Ints, divisor: int) -> Ints:
    """NumPy vectorises `//` by one number, and not `%`."""
    return numbers - numbers // divisor * divisor


def _quotas(bits: Ints, numbers: Ints, rate: float) -> dict[str, float]:
    """Like `_patterns`, for bits dealt from a shuffled block that holds just its share of ones."""
    before, places, blocks = bits.cumsum() - bits, np.arange(len(bits)), []
    zeros = 1.0 - bits
    for size in range(2, _LONGEST_PERIOD + 1):
        dealt = _remainders(numbers, size)
        left = round(size * rate) - before + before.take(places - dealt, mode="clip")
        chances = (left / (size - dealt)).clip(_SLIP, 1 - _SLIP)
        blocks.append(np.log(abs(zeros - chances)).sum())
    best = f"the count so far in their block of {np.argmax(blocks) + 2}"
    return {best: _log_mean_exp(blocks)}


def _patterns(bits: Ints, numbers: Ints) -> dict[str, float]:
    """The log likelihood of the bits under each family of patterns, named after its best."""
    total, ones, places = len(bits), np.flatnonzero(bits), np.arange(len(bits))
    whole = np.arange(total + 1)
    halves, factorials = gammaln(whole + 0.5) - gammaln(0.5), gammaln(whole + 1)

    def learnt(hits: Ints, trials: Ints) -> Floats:
        """The log likelihood of bits under Jeffreys' mixture of all rates."""
        return np.asarray(halves[hits] + halves[trials - hits] - factorials[trials])

    def apart(hits: Ints, trials: Ints) -> Floats:
        """With one rate for these bits, and another for the rest."""
        return learnt(hits, trials) + learnt(len(ones) - hits, total - trials)

    def by_context(families: Iterable[Ints]) -> Floats:
        """With a rate for each context, or one for a single context and another for the rest."""
        all_hits, all_trials = [], []
        for contexts in families:
            all_trials.append(seen := np.bincount(contexts))
            all_hits.append(np.bincount(contexts[ones], minlength=len(seen)))
        starts = np.cumsum([0, *map(len, all_trials[:-1])])
        hits, trials = np.concatenate(all_hits), np.concatenate(all_trials)
        single = np.logaddexp.reduceat(apart(hits, trials), starts) - math.log(_LONGEST_PERIOD + 1)
        each = np.add.reduceat(learnt(hits, trials), starts)
        return np.asarray(np.logaddexp(each, single) - math.log(2))

    periods = by_context(_remainders(numbers, n) for n in range(2, _LONGEST_PERIOD + 1))
    spectrum = np.fft.rfft(bits.astype(float), size := 1 << (total + _LONGEST_LAG).bit_length())
    both = np.rint(np.fft.irfft(abs(spectrum) ** 2, size)[1 : _LONGEST_LAG + 1]).astype(int)
    before = np.concatenate([[0], bits.cumsum()])
    lags = apart(both, before[np.maximum(total - np.arange(1, _LONGEST_LAG + 1), 0)])
    latest = np.maximum.accumulate(np.where(bits, places, -1))
    since = np.minimum(places - np.concatenate([[-1], latest[:-1]]), _LONGEST_RUN)
    return {
        f"their number modulo {periods.argmax() + 2}": _log_mean_exp(periods),
        f"the symbol {lags.argmax() + 1} before": _log_mean_exp(lags),
        "the length of the run before them": float(by_context([since])[0]),
    }
