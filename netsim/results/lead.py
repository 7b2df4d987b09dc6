"""Who wins: the legitimate centre's lead in seconds, and the outcome in a sentence."""

from collections.abc import Iterator

from netsim.clock import NEVER, SECOND
from netsim.engines.plan import Plan
from netsim.estimates import (
    Estimate,
    bound_of_sum,
    mean_text,
    percent_text,
    student_margin,
    weighted_sum,
)
from netsim.results.result import CentreResult, Outcome
from netsim.results.tally import Tally


def has_lead(plan: Plan, centre: int) -> bool:
    """Whether a legitimate centre races this one: to a decision, or to notice a change."""
    config, kinds = plan.config, [each.kind for each in plan.model.scenario.centres.values()]
    timed = not config.monitoring or config.change_at != NEVER
    return timed and centre != config.reference and kinds[config.reference] == "matched"


def _weights(plan: Plan) -> list[tuple[int, float]]:
    prior = plan.model.scenario.test.prior_h1
    return [(0, 1.0)] if plan.config.monitoring else [(0, 1 - prior), (1, prior)]


def paired_mean(
    plan: Plan, tally: Tally, what: str, centre: int, unit: float = 1, jump: float = 0
) -> Estimate:
    """The mean of a difference from the legitimate centre in each trial, weighted by the priors."""
    terms = [(weight, tally.sums[what, centre, h]) for h, weight in _weights(plan)]
    value = sum(weight * sums.total / sums.count for weight, sums in terms) / unit
    if tally.trials < 2:
        return Estimate(value=value)
    variance = sum(weight**2 * sums.variance_of_mean for weight, sums in terms)
    margin = student_margin(variance, tally.trials, jump) / unit
    return Estimate(value=value, low=value - margin, high=value + margin)


def lead_of(plan: Plan, tally: Tally, centre: int) -> Estimate | None:
    """A centre that is cut off counts as deciding then, which makes the lead a bound."""
    if not has_lead(plan, centre):
        return None

    def cut_off(each: int, hypothesis: int) -> bool:
        if plan.config.monitoring:
            return tally.sums["delay", each, 0].count < tally.trials
        return tally.counts["undecided", each, hypothesis] > 0

    bound = bound_of_sum(
        (sign * weight, "lower")
        for sign, each in ((1, centre), (-1, plan.config.reference))
        for hypothesis, weight in _weights(plan)
        if cut_off(each, hypothesis)
    )
    return paired_mean(plan, tally, "lead", centre, SECOND).censored(bound)


def by_priors(centre: CentreResult, prior_h1: float) -> list[tuple[float, Outcome]]:
    """A centre's outcome under each hypothesis, after that one's weight."""
    pairs = (1 - prior_h1, centre.h0), (prior_h1, centre.h1)
    return [(weight, outcome) for weight, outcome in pairs if outcome]


def overall(centre: CentreResult, figure: str, prior_h1: float) -> Estimate:
    """One figure of a centre's outcomes, weighted by the priors."""
    return weighted_sum((w, getattr(outcome, figure)) for w, outcome in by_priors(centre, prior_h1))


def with_summaries(plan: Plan, centres: dict[str, CentreResult]) -> dict[str, CentreResult]:
    """The centres' figures, with a sentence for each that has a lead."""
    legitimate = list(centres)[plan.config.reference]
    say = _stream_summary if plan.config.monitoring else _trial_summary
    return {
        name: centre.model_copy(update={"summary": say(plan, legitimate, name, centres)})
        if centre.lead
        else centre
        for name, centre in centres.items()
    }


def _trial_summary(plan: Plan, legitimate: str, name: str, centres: dict[str, CentreResult]) -> str:
    centre, prior = centres[name], plan.model.scenario.test.prior_h1
    first, first_wrong, error, undecided = (
        overall(centre, figure, prior).value
        for figure in ("first", "first_wrong", "error", "undecided")
    )
    stalled = overall(centres[legitimate], "undecided", prior).value
    end = "the silence" if plan.model.scenario.race and not stalled else "the cap"
    if undecided == stalled == 1:
        return f"Neither {legitimate} nor {name} decides before {end}."

    def clauses() -> Iterator[str]:
        if undecided == 1:
            yield f"never decides before {end}"
        else:
            often = f"is first in {percent_text(first)} of trials" if first else "is never first"
            if first_wrong:
                often += f" (but wrong in {percent_text(first_wrong / first)} of those)"
            yield often
            if error > first_wrong:
                yield f"is wrong in {percent_text(error)} of all trials"
            if undecided:
                yield f"is undecided at {end} in {percent_text(undecided)}"
        guesses = [
            (weight * each.undecided.value, each.forced_error.best.value)
            for weight, each in by_priors(centre, prior)
            if each.forced_error
        ]
        if guesses and undecided:
            wrong = sum(weight * share for weight, share in guesses) / undecided
            yield f"then gets {percent_text(wrong)} of its guesses wrong"

    opening = _on_average(centre.lead, legitimate, name, ("decides", "decide"), end)
    if stalled == 1:
        opening = f"{legitimate} never decides before {end}"
    return _sentence(opening, name, list(clauses()))


def _stream_summary(_: Plan, legitimate: str, name: str, centres: dict[str, CentreResult]) -> str:
    centre, verbs = centres[name], ("notices the change", "notice the change")
    assert centre.change
    assert centre.change.first
    first, missed = centre.change.first.value, 1 - centre.change.detected.value
    clauses = [f"is first in {percent_text(first)} of streams" if first else "is never first"]
    if missed:
        clauses.append(f"misses the change in {percent_text(missed)} of streams")
    if centre.false_alarms and (alarms := centre.false_alarms.count):
        clauses.append(f"raised {alarms:,} false alarm{'s' * (alarms > 1)}")
    opening = _on_average(centre.lead, legitimate, name, verbs, "the stream's end")
    return _sentence(opening, name, clauses)


def _on_average(
    lead: Estimate | None, legitimate: str, name: str, verbs: tuple[str, str], end: str
) -> str:
    """Only an interval that is clear of zero, and not censored towards it, names a winner."""
    assert lead
    low, high = (lead.value if each is None else each for each in (lead.low, lead.high))
    for ahead, behind, clear, sign, safe in (
        (legitimate, name, low > 0, 1, "lower"),
        (name, legitimate, high < 0, -1, "upper"),
    ):
        # With no cover, the silence follows the decision by a nanosecond, which is no lead.
        if clear and lead.bound in (None, safe) and not (lead.bound and abs(lead.value) < 1e-8):
            seconds = mean_text(weighted_sum([(sign, lead)]).censored(None))
            least = "at least " * bool(lead.bound)
            return f"{ahead} {verbs[0]} {least}{seconds} s before {behind} on average"
    if lead.bound:
        return f"{end.capitalize()} hides whether {legitimate} or {name} is quicker on average"
    if low == high:
        return f"{legitimate} and {name} {verbs[1]} at the same moment"
    return f"Neither {legitimate} nor {name} is measurably quicker on average"


def _sentence(opening: str, name: str, clauses: list[str]) -> str:
    listed = ", ".join(clauses[:-1]) + " and " * (len(clauses) > 1) + clauses[-1]
    return f"{opening}; {name} {listed}."
