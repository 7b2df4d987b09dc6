"""The answer to `netsim compare`: what each scheme buys and costs."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from netsim.analysis.results import Answer
from netsim.estimates import BOUND_SIGNS, Estimate, Figures, percent_text, rounded_text
from netsim.io.frames import as_frame
from netsim.io.text import paragraphs, text_table
from netsim.results.frames import FlatTable
from netsim.scenario.schema import Scenario


class Contender(Figures):
    """One centre under one scheme. Every figure is weighted by the priors."""

    samples: Estimate
    time: Estimate
    """Seconds to its decision."""
    right: Estimate
    """The share of all trials that it decides rightly or, at a race's silence, guesses rightly."""
    error: Estimate
    """The share of all trials that it decides wrongly."""
    undecided: Estimate
    energy: Estimate | None = None
    """Of the legitimate centre: all sensors' joules for a decision, with a radio or an airtime."""
    first: Estimate | None = None
    """The share of all trials that it decides strictly before the legitimate centre."""
    lead: Estimate | None = None
    """Seconds by which the legitimate centre decides before it."""
    network_lead: Estimate | None = None
    """The lead over the same eavesdropper with no protection."""
    scheme_lead: Estimate | None = None
    """What the scheme adds to that."""
    summary: str | None = None
    """Who wins, in a sentence."""


class Scheme(Figures):
    """One way to protect the reports."""

    description: str
    reason: str | None = None
    """Why it does not apply to the scenario. It then has no figures."""
    legitimate: Contender | None = None
    eavesdroppers: dict[str, Contender] = Field(default_factory=dict)
    """Under "naive", "learning" and "informed"."""
    scenario: Scenario | None = Field(default=None, exclude=True, repr=False)
    """With the naive eavesdropper, ready for `netsim.run`."""

    @property
    def contenders(self) -> dict[str, Contender]:
        """The legitimate centre and then the eavesdroppers; none if the scheme does not apply."""
        return {"legitimate": self.legitimate, **self.eavesdroppers} if self.legitimate else {}


class Comparison(Answer):
    """The answer of `netsim.compare`. Its fields are the keys of `netsim compare --json`."""

    seed: int
    trials: int
    guess: float
    """How often a guess from the priors alone is right."""
    schemes: dict[str, Scheme]
    """Under "none", "paper", "joint", "channel" and "keyed"."""

    @property
    def contenders(self) -> list[Contender]:
        """Every centre under every scheme."""
        return [each for scheme in self.schemes.values() for each in scheme.contenders.values()]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each scheme and centre."""
        table = FlatTable()
        for name, scheme in self.schemes.items():
            centres = {n: c.model_dump(exclude_none=True) for n, c in scheme.contenders.items()}
            table.add({"scheme": name}, {"centres": centres or {"legitimate": {}}} | _why(scheme))
        columns = table.columns()
        del columns["hypothesis"]
        return as_frame(columns)

    def __str__(self) -> str:
        test = self.scenario.test
        about = (
            f"{self.trials:,} trials under each hypothesis, error bounds {test.alpha:g} and "
            f"{test.beta:g}, seed {self.seed}"
        )
        lines = [
            *(f"{name}: {_about(scheme)}" for name, scheme in self.schemes.items()),
            "",
            "The lead is the seconds by which the legitimate centre decides sooner: the network "
            "gives that with no protection, and the scheme adds the rest. It means little against "
            f"one whose decisions are no better than a guess ({percent_text(self.guess)}).",
            *self._precision(),
            *(f"Note: {note}" for note in self.notes),
        ]
        heading = paragraphs(*filter(None, [self.scenario.title]), about)
        return "\n".join([heading, self._table(), paragraphs(*lines)])

    def _precision(self) -> Iterator[str]:
        if self.trials > 1:
            times = max(_margin(each.time) / (each.time.value or 1) for each in self.contenders)
            shares = max(_margin(each.right) for each in self.contenders)
            yield (
                f"With 95% confidence, each time is within {percent_text(times)} and each share "
                f"right within {100 * shares:.2g} points. --json has every interval."
            )

    def _table(self) -> str:
        decimals = max(0, 2 - math.floor(math.log10(self.contenders[0].time.value or 1)))
        rows = [row for name, each in self.schemes.items() for row in _rows(name, each, decimals)]
        headings = [heading for heading in _HEADINGS if any(row.get(heading) for row in rows)]
        return text_table(headings, ([row.get(h, "") for h in headings] for row in rows), labels=2)


_HEADINGS = ["scheme", "centre", "seconds", "joules", "right", "undecided", "first"]
_HEADINGS += ["lead", "network", "scheme adds"]


def _margin(estimate: Estimate) -> float:
    return max(abs((end or 0) - estimate.value) for end in (estimate.low, estimate.high))


def _why(scheme: Scheme) -> dict[str, str]:
    return {"reason": scheme.reason} if scheme.reason else {}


def _about(scheme: Scheme) -> str:
    return f"does not apply: {scheme.reason}" if scheme.reason else scheme.description


def _rows(name: str, scheme: Scheme, decimals: int) -> Iterator[dict[str, str]]:
    """All seconds have the same decimals, so that a lead of next to nothing looks like it."""
    if scheme.reason:
        yield {"scheme": name, "centre": "n/a: see below"}
    for centre, each in scheme.contenders.items():
        means = {"seconds": each.time, "lead": each.lead}
        means |= {"network": each.network_lead, "scheme adds": each.scheme_lead}
        joules = each.energy and BOUND_SIGNS[each.energy.bound] + rounded_text(each.energy.value)
        shares = {"right": each.right, "first": each.first}
        shares["undecided"] = each.undecided if each.undecided.value else None
        yield {
            "scheme": name if each is scheme.legitimate else "",
            "centre": centre,
            "joules": joules or "",
            **{h: f"{BOUND_SIGNS[m.bound]}{m.value:z,.{decimals}f}" for h, m in means.items() if m},
            **{heading: percent_text(share.value) for heading, share in shares.items() if share},
        }
