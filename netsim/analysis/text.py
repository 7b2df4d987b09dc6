"""An analysis or a design as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from netsim.io.text import listing, paragraphs, text_table

if TYPE_CHECKING:
    from netsim.analysis.results import Analysis, CentreAnalysis, Design, Formula

_SHOWN_SHARES = {"0.05": "5%", "0.5": "median", "0.95": "95%", "0.99": "99%", "0.999": "99.9%"}


def analysis_text(analysis: Analysis) -> str:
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


def design_text(design: Design) -> str:
    threshold = [] if design.at is None else [("threshold", f"{design.at:.10g}")]
    if design.at != design.public_at:
        threshold = [("secret threshold", f"{design.at:.10g} (public: {design.public_at:.10g})")]
    choices = [
        *threshold,
        ("flips", "0 to 1: {:.6g}; 1 to 0: {:.6g}".format(*design.flip)),
        ("gap", f"{_samples(design.gap)} samples"),
    ]
    rows = [
        ["chance of a 1 on the wire", *(f"{chance:.4f}" for chance in design.wire)],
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
