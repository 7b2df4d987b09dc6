"""Scoring decisions that follow one another against the truth."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Ints
from agents.calibration.replay import design_effect
from netsim.estimates import Estimate, Figures, share, share_text

UNKNOWN = -1


class Scored(Figures):
    """The tests that ran wholly under one hypothesis."""

    decisions: int
    wrong: int
    error: Estimate | None
    """The share that is wrong. Its interval allows for errors that come in clusters."""
    samples: float | None
    """For each decision."""


class Score(Figures):
    """Decisions against the truth."""

    h0: Scored
    h1: Scored
    mixed: int
    """Tests during which the truth changed, or was not known. Neither decision is wrong."""
    episodes: int
    """Unbroken stretches of H1."""
    caught: int
    """Those in which a test that decided for H1 took some of its symbols."""

    def lines(self) -> Iterator[str]:
        """The same in words."""
        for name, part in (("false alarms", self.h0), ("misses", self.h1)):
            rate = f": {share_text(part.error)}" if part.error else ""
            yield f"{name} {part.wrong:,} of {part.decisions:,}{rate}"
        yield f"{self.mixed:,} decisions across a change or of unknown truth"
        yield f"{self.caught:,} of {self.episodes:,} stretches of H1 caught" + (
            " (the bound on misses is for a stretch that outlasts a test, and few do)"
            * (self.h1.decisions < self.episodes / 2)
        )


def score(truth: NDArray[np.integer], ends: Ints, hypotheses: Ints) -> Score:
    """From each symbol's truth (0, 1 or UNKNOWN), and how many had come at each decision."""
    starts = np.append(0, ends[:-1])[: len(ends)]
    parts, whole = [], np.zeros(len(ends), bool)
    for hypothesis in (0, 1):
        counts = np.append(0, np.cumsum(truth == hypothesis))
        under = (counts[ends] - counts[starts] == ends - starts) & (ends > starts)
        wrong, whole = hypotheses[under] != hypothesis, whole | under
        tests = len(wrong) / design_effect(wrong)
        parts.append(
            Scored(
                decisions=len(wrong),
                wrong=int(wrong.sum()),
                error=share(wrong.mean() * tests, tests) if tests else None,
                samples=float((ends - starts)[under].mean()) if tests else None,
            )
        )
    episode = np.cumsum(np.diff(truth == 1, prepend=False) & (truth == 1)) * (truth == 1)
    alarmed = np.repeat(hypotheses == 1, ends - starts)
    caught = np.unique(episode[: len(alarmed)][alarmed])
    return Score(
        h0=parts[0],
        h1=parts[1],
        mixed=int((~whole).sum()),
        episodes=int(episode.max(initial=0)),
        caught=int(np.count_nonzero(caught)),
    )
