"""`replay`: a fresh pass over a journal, with its own centres or with others."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from agents.sequential import MAX_THRESHOLD
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom, as_custom
from netsim.errors import InputError
from netsim.io.files import check_free, keeping, user_path
from netsim.mqtt.centre.journal import Journal, decision_row, summarise, tally
from netsim.mqtt.centre.records import CentreRecord, LiveCentre, chosen, decisions_of, records_of
from netsim.mqtt.centre.truth import Truth, label, save_refit
from netsim.results.scoring import score
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import load_model


def replay(
    journal: Path | str,
    scenario: ScenarioLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    centre: str | None = None,
    thresholds: tuple[float, float] | None = None,
    truth: Truth | str | Path | None = None,
    refit: Path | str | None = None,
    listed: bool = False,
    custom: Custom | None = None,
    on_decision: Callable[[Decision], None] | None = None,
) -> dict[str, Any]:
    """Recompute every decision from the symbols. The journal is not changed.

    The centres are the journal's own, or those of `scenario`, with any detectors of `custom` in
    their places. For each that is as the journal records it,
    "matches" says whether every decision equals the stored one; otherwise it is None. If `listed`,
    "decisions" has each of them. Of a pruned journal it covers what remains.

    With a `truth`, each centre has a "score". `refit` names a file to which the symbols and their
    truth are added, for a scenario's centre to learn from.
    """
    if refit is not None and truth is None:
        raise InputError("a refit needs the truth of the symbols; give --truth h0, h1 or FILE")
    check_free(refit, force=True)
    with Journal(journal) as stored:
        labels = None if truth is None else label(stored, truth)
        records, known = _records(stored, scenario, overrides), stored.records
        if custom:
            as_custom(custom).check_centres(records)
        records = chosen(records, centre, custom)
        _check_sides(stored, records)
        if thresholds is not None:
            records = {
                name: _with_thresholds(name, each, *thresholds) for name, each in records.items()
            }
        centres = [LiveCentre.at_start(stored, n, custom, each) for n, each in records.items()]
        pruned, rows = stored.cut.readings, list[dict[str, Any]]()
        originals = {
            name: _remaining(stored, name) for name in records if records[name] == known.get(name)
        }
        matches = dict.fromkeys(originals, True)
        counts: Counter[str] = Counter()
        verdicts: list[Decision] = []
        made: dict[str, list[tuple[int, int]]] = {name: [] for name in records}
        for block in stored.blocks():
            for decision in (decisions := decisions_of(centres, block)):
                if labels:
                    made[decision.centre].append(
                        (decision.reading - pruned, decision.hypothesis or 0)
                    )
                if decision.centre in originals:
                    matches[decision.centre] &= _same(
                        decision, next(originals[decision.centre], None)
                    )
                if on_decision:
                    on_decision(decision)
            rows += map(decision_row, decisions) if listed else ()
            verdicts += [each for each in decisions if each.verdict]
            counts.update(tally(decisions), readings=sum(len(batch.symbols) for batch in block))
        for name, rest in originals.items():
            matches[name] &= next(rest, None) is None
        summary = summarise(stored.counts(), {}) | {"readings": counts["readings"]}
        lead = min(centres, key=lambda each: not each.legitimate)
        health = {meter: its for meter, its in lead.health.items() if meter not in stored.retired}
    summary |= lead.findings(each for each in verdicts if each.centre == lead.name)
    results = summarise(counts, records)["centres"]
    for name, each in results.items():
        each["matches"] = matches.get(name)
        if labels:
            ends, hypotheses = np.array(made[name], np.int64).reshape(-1, 2).T
            each["score"] = score(labels.truth, ends, hypotheses).model_dump(mode="json")
    summary |= {"centres": results, "health": health, "pruned": pruned}
    summary |= {"decisions": rows} if listed else {}
    if labels and refit is not None:
        with keeping(summary):
            summary["refit"] = save_refit(stored, labels, user_path(refit))
    return summary


def _remaining(journal: Journal, centre: str) -> Iterator[Decision]:
    """The stored decisions that follow from the stored symbols."""
    start = (journal.origin(centre) or (-1, 0.0))[:2]
    return dropwhile(lambda each: (each.reading, each.time) <= start, journal.decisions(centre))


def _same(decision: Decision, stored: Decision | None) -> bool:
    """A stored verdict's coverage is rounded, and no doubt is stored."""
    if decision.verdict and stored and stored.verdict:
        return decision[:7] == stored[:7] and decision.verdict.to_dict() == stored.verdict.to_dict()
    return stored is not None and decision[:-1] == stored[:-1]


def _records(
    journal: Journal, scenario: ScenarioLike | None, overrides: Mapping[str, Any] | None
) -> dict[str, CentreRecord]:
    if scenario is None:
        if overrides:
            raise InputError("a journal does not hold its scenario; give --scenario with --set")
        return journal.records
    model = load_model(scenario, overrides)
    if cause := journal.registry.difference(model.registry):
        raise InputError(f"{journal.path}: {cause}; the scenario must have the same groups")
    return records_of(model)


def _check_sides(journal: Journal, names: Iterable[str]) -> None:
    strangers = [name for name in names if name not in journal.records]
    if strangers and any(group.side for group in journal.registry.groups):
        raise InputError(
            f"{journal.path}: it holds the side readings of {', '.join(journal.records)}, and not "
            f"of {strangers[0]}; choose one of those with --centre"
        )


def _with_thresholds(name: str, record: CentreRecord, lower: float, upper: float) -> CentreRecord:
    if not -MAX_THRESHOLD <= lower < 0 < upper <= MAX_THRESHOLD:
        raise InputError(
            f"thresholds must be lower < 0 < upper, and at most {MAX_THRESHOLD:g} in size"
        )
    if "thresholds" not in record:
        raise InputError(f"{name} has no such thresholds; give another centre with --scenario")
    if record["settings"].get("rule", "sprt") != "sprt":
        raise InputError(
            f"{name} has one threshold, not two; choose another with --centre, "
            "or use --scenario with --set"
        )
    return record | {"thresholds": [lower, upper]}
