"""The answers to `analyze` and `design`. Their fields are the keys that `--json` prints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import Field

from agents.calibration import thresholds as calibration
from agents.encryption import stopping
from netsim.estimates import Estimate, Figures
from netsim.io.text import listing, paragraphs, text_table
from netsim.scenario.schema import Scenario


class ExactOutcome(Figures):
    """One centre under one hypothesis."""

    samples: Estimate
    error: Estimate


class CentreAnalysis(Figures):
    """One centre's exact figures."""

    kind: str
    thresholds: tuple[float, float]
    calibration: calibration.Method
    method: stopping.Method
    """How the figures were found."""
    within: float | None = None
    """For a bracket, the most that any figure can be off, as a share of it."""
    h0: ExactOutcome
    h1: ExactOutcome
    gap: Estimate | None = None
    """Mean samples beyond the legitimate centre's, weighted by the priors. Only if fair."""


class StoppingTime(Figures):
    """The distribution of a test's number of samples."""

    quantiles: dict[str, int]
    """For each share, the fewest samples by which that share of tests has stopped."""
    samples: list[int]
    stopped: list[float]
    """The chance of having stopped by each entry of `samples`."""


class Formula(Figures):
    """One of the paper's equations, evaluated."""

    equation: int
    figure: str
    """"samples" or "error"."""
    exact: bool
    value: float


class Answer(Figures):
    """What an analysis and a design both have."""

    notes: list[str]
    """What a reader must know before quoting the figures."""
    scenario: Scenario = Field(exclude=True, repr=False)
    """With every default resolved."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.model_dump(mode="json", exclude_none=True)


class Analysis(Answer):
    """The answer of `netsim.analyze`."""

    centres: dict[str, CentreAnalysis]
    stopping: dict[str, dict[str, StoppingTime]]
    """By centre, then "h0" and "h1"."""
    formulas: dict[str, dict[str, list[Formula]]]
    """Likewise."""

    def __str__(self) -> str:
        return _analysis_text(self)


class Asymptotic(Figures):
    """A design as equations 74 to 80 see it."""

    slowdown: tuple[float, float]
    gap: float


class Conditions(Figures):
    """Of Theorem 3. Unless both hold, the whole feasible region was searched."""

    c1: bool
    c2: bool


class Sensitivity(Figures):
    """The worst that was found with each parameter up to 1% off, and both centres recalibrated."""

    least_gap: float
    most_slowdown: tuple[float, float]


class Design(Answer):
    """The answer of `netsim.design`: the encryption, and what it achieves."""

    method: str
    flip: tuple[float, float]
    at: float | None = None
    """The threshold that the sensors use."""
    public_at: float | None = None
    """The one that the eavesdropper believes in."""
    exact: bool
    """False if `slowdown`, `gap` and `samples` are asymptotic, or simulated for their memory."""
    slowdown: tuple[float, float]
    """The legitimate centre's relative increase in samples, under H0 and H1."""
    gap: float
    """The eavesdropper's mean samples less the legitimate centre's, weighted by the priors."""
    samples: dict[str, tuple[float, float]]
    """Each of the two centres' mean samples under H0 and H1, within the same error bounds."""
    wire: tuple[float, float]
    """The probability of a 1 on the wire under H0 and H1."""
    learner_decisions: int | None = None
    """The decisions that a learner must overhear to close nine tenths of the gap, if found."""
    nearby: Sensitivity | None = None
    asymptotic: Asymptotic | None = None
    conditions: Conditions | None = None

    def __str__(self) -> str:
        return _design_text(self)


if TYPE_CHECKING:
    from netsim.analysis.results import Analysis, CentreAnalysis, Design, Formula

_SHOWN_SHARES = {"0.05": "5%", "0.5": "median", "0.95": "95%", "0.99": "99%", "0.999": "99.9%"}


def _analysis_text(analysis: Analysis) -> str:
    scenario = analysis.scenario
    headings = ["centre", "truth", "wrong", "mean samples", *_SHOWN_SHARES.values()]
    lines = [line for name, centre in analysis.centres.items() for line in _about(name, centre)]
    bounds = f"No simulation; error bounds {scenario.test.alpha:g} and {scenario.test.beta:g}"
    forms = ["centre", "truth", "dominant term", "leading term", "closed form", "wrong"]
    return "\n".join(
        [
            paragraphs(*filter(None, [scenario.title]), bounds),
            text_table(headings, _exact_rows(analysis), labels=2),
            "The paper's forms, with their equation numbers",
            text_table(forms, _formula_rows(analysis), labels=2),
            paragraphs(*lines, *(f"Note: {note}" for note in analysis.notes)),
        ]
    )


def _about(name: str, centre: CentreAnalysis) -> Iterator[str]:
    lower, upper = centre.thresholds
    yield (
        f"{name}: {centre.kind}, thresholds {lower:.4g} and {upper:.4g} ({centre.calibration}), "
        f"figures by {centre.method}"
    )
    if centre.gap:
        gap = _samples(centre.gap.value)
        yield f"Gap: {name} needs {gap} samples more than the legitimate centre."


def _exact_rows(analysis: Analysis) -> Iterator[list[str]]:
    for name, centre in analysis.centres.items():
        for truth, outcome in (("h0", centre.h0), ("h1", centre.h1)):
            time = analysis.stopping.get(name, {}).get(truth)
            yield [
                name,
                truth.upper(),
                f"{outcome.error.value:.4g}",
                _samples(outcome.samples.value),
                *(f"{time.quantiles[share]:,}" if time else "-" for share in _SHOWN_SHARES),
            ]


def _formula_rows(analysis: Analysis) -> Iterator[list[str]]:
    columns = ((13, 14, 52, 53), (74, 75, 76, 77), (36, 37, 38, 39), (46, 47))
    for name, by_truth in analysis.formulas.items():
        for truth, forms in by_truth.items():
            cells = [
                next((_formula(form) for form in forms if form.equation in column), "-")
                for column in columns
            ]
            yield [name, truth.upper(), *cells]


def _formula(form: Formula) -> str:
    value = _samples(form.value) if form.figure == "samples" else f"{form.value:.4g}"
    return f"{value} ({form.equation})"


def _samples(mean: float) -> str:
    return f"{mean:,.3f}" if mean < 1e4 else f"{mean:,.0f}"


def _design_text(design: Design) -> str:
    threshold = [] if design.at is None else [("threshold", f"{design.at:.10g}")]
    if design.at != design.public_at:
        threshold = [("secret threshold", f"{design.at:.10g} (public: {design.public_at:.10g})")]
    choices = [
        *threshold,
        ("flips", "0 to 1: {:.6g}; 1 to 0: {:.6g}".format(*design.flip)),
        ("gap", f"{_samples(design.gap)} samples"),
    ]
    rows = [
        ["probability of a 1 on the wire", *(f"{chance:.4f}" for chance in design.wire)],
        *([f"mean samples, {name}", *map(_samples, each)] for name, each in design.samples.items()),
        ["slowdown", *map(_percent, design.slowdown)],
    ]
    if design.nearby:
        choices.append(("least gap within 1%", f"{_samples(design.nearby.least_gap)} samples"))
        rows.append(["most slowdown within 1%", *map(_percent, design.nearby.most_slowdown)])
    if design.learner_decisions:
        choices.append(("a learner closes it", f"after about {design.learner_decisions} decisions"))
    if design.asymptotic:
        choices.append(("asymptotic gap", f"{_samples(design.asymptotic.gap)} samples"))
        rows.append(["asymptotic slowdown", *map(_percent, design.asymptotic.slowdown)])
    for name, holds in design.conditions or ():
        choices.append((f"condition {name.upper()}", "holds" if holds else "fails"))
    tables = listing(choices, " "), text_table(["", "H0", "H1"], rows)
    notes = paragraphs(*(f"Note: {note}" for note in design.notes))
    return "\n".join([paragraphs(design.scenario.title), "", *tables, notes])


def _percent(share: float) -> str:
    return f"{share:+.2%}"
