"""Shares of a fault detector's verdicts. One home's alarms recur, so homes are the clusters."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from agents.centre import Verdict
from agents.meters.tallies import COVERAGE
from netsim.estimates import Estimate, share
from netsim.meters.shares import clustered_share
from netsim.results.result import Windows

if TYPE_CHECKING:
    from netsim.scenario.playback import Homes


def window_figures(homes: "Homes", verdicts: list[Verdict], networked: bool) -> Windows:
    """One centre's shares. On a network, a home that goes unheard tends to stay so."""
    decided = [each for each in verdicts if each.hypothesis is not None]
    # A home that is reported for missing symbols does miss them, whoever lost them.
    judged = [each for each in decided if each.coverage >= COVERAGE]
    sound = _alarms(each for each in judged if homes.is_faulty(each) is False)
    faulty = _alarms(each for each in decided if homes.is_faulty(each))
    return Windows(judged=_judged(homes, judged, networked), false_alarms=sound, caught=faulty)


def _alarms(verdicts: Iterable[Verdict]) -> Estimate | None:
    rows = [(each.alarm, each.meter, each.start.isoformat()) for each in verdicts]
    return clustered_share(*map(np.array, zip(*rows, strict=True))) if rows else None


def _judged(homes: "Homes", judged: list[Verdict], networked: bool) -> Estimate | None:
    if not (possible := homes.judgeable_windows()):
        return None
    hits = min(len(judged), possible)
    # At worst a network loses all of a home's windows or none.
    count = min(len(homes.model.meters), possible) if networked else possible
    return share(hits * count / possible, count).model_copy(update={"value": hits / possible})
