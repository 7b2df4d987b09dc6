"""A result as text for a terminal."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from netsim.estimates import Estimate, mean_text, share_text
from netsim.io.text import paragraphs, text_table
from netsim.meters.worklist import incident_text
from netsim.results.network import NetworkResult

if TYPE_CHECKING:
    from netsim.results.result import CentreResult, Result

_METHODS = {
    "wald": "Wald's",
    "explicit": "as given",
    "exact": "calibrated exactly",
    "simulated": "calibrated by simulation",
    "replayed": "calibrated by replay",
    "cautious": "cautious; the bounds that were asked for are not proved",
    "borrowed": "an informed centre's",
    "safe": "safe but cautious",
    "unproven": "Wald's; bounds not proved",
    "unattainable": "Wald's; bounds out of reach",
}


def as_text(result: "Result") -> str:
    """What `netsim run` prints."""
    scenario, packets = result.scenario, result.packets
    sensors = _counted(sum(group.count for group in scenario.sensors), "sensor")
    bounds = f"error bounds {scenario.test.alpha:g} and {scenario.test.beta:g}"
    if any(centre.calibration == "cautious" for centre in result.centres.values()):
        bounds = "error bounds as far as the notes show them"
    if scenario.meters:
        homes = {verdict.meter for verdict in [*(result.windows or ()), *(result.unchecked or ())]}
        about, table = f"{_counted(len(homes), 'home')} heard", _stream_table(result)
        about = about if homes or not packets.delivered else "The homes' readings"
    elif scenario.monitor:
        extent = f"{_counted(result.trials, 'stream')} of {scenario.monitor.duration:,.10g} s"
        alone = scenario.network_alone
        about = f"{sensors}, {extent}" + (": the network alone" if alone else f", {bounds}")
        table = "" if alone else _stream_table(result)
    else:
        extent = f"{_counted(result.trials, 'trial')} under each hypothesis"
        about, table = f"{sensors}, {extent}, {bounds}", _trial_table(result)
    late = "" if packets.late is None else f", {packets.late:,} of them too late for their window"
    engine = f"{result.engine} engine" + f" ({result.schedule})" * (
        result.schedule not in (None, "simpy")
    )
    lines = [
        *(
            f"Alarm: {v.start:%Y-%m-%d}  {v.meter}  {', '.join(v.tests)}"
            for v in result.windows or ()
            if v.alarm
        ),
        *(f"Incident: {incident_text(each)}" for each in result.incidents or ()),
        *(f"Not monitored: {meter}: {why}." for meter, why in (result.reasons or {}).items()),
        *(line for name, centre in result.centres.items() for line in _about(name, centre)),
        f"Packets: {packets.sent:,} sent, {packets.delivered:,} delivered{late}. "
        "Intervals are 95%.",
        *(f"Note: {note}" for note in result.notes),
    ]
    heading = paragraphs(*filter(None, [scenario.title]), about)
    summaries = [centre.summary for centre in result.centres.values() if centre.summary]
    ending = paragraphs(*lines, f"{engine}, seed {result.seed}, fingerprint {result.fingerprint}")
    return "\n".join(
        [
            heading,
            *filter(None, [table]),
            *_race_table(result),
            *_network_table(result.network),
            *([paragraphs(*summaries), ""] if summaries else []),
            ending,
        ]
    )


def named(health: Mapping[str, list[str]], most: int = 20) -> str:
    """Meters with their problems."""
    parts = [f"{meter} ({', '.join(its)})" for meter, its in islice(health.items(), most)]
    return "; ".join(parts) + "; ..." * (len(health) > most)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _trial_table(result: "Result") -> str:
    outcomes = [
        (name, truth, outcome)
        for name, centre in result.centres.items()
        for truth, outcome in (("H0", centre.h0), ("H1", centre.h1))
        if outcome
    ]
    headings = ["centre", "truth", "samples", "seconds", "wrong"]
    rows = [
        [name, truth, mean_text(each.samples), mean_text(each.time), share_text(each.error)]
        for name, truth, each in outcomes
    ]
    if any(each.undecided.value for *_, each in outcomes):
        headings.append("undecided")
        for row, (*_, each) in zip(rows, outcomes, strict=True):
            row.append(share_text(each.undecided))
    return text_table(headings, rows, labels=2)


def _stream_table(result: "Result") -> str:
    columns = [_stream_column(centre) for centre in result.centres.values()]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[label, *(column.get(label, "-") for column in columns)] for label in labels]
    return text_table(["", *result.centres], rows)


def _stream_column(centre: "CentreResult") -> dict[str, str]:
    assert centre.decisions
    if centre.windows:
        return {
            "verdicts": f"{centre.decisions.h0 + centre.decisions.h1:,}",
            "alarms": f"{centre.decisions.h1:,}",
            "windows judged": share_text(centre.windows.judged),
            "alarms with no injected fault": share_text(centre.windows.false_alarms),
            "injected faults caught": share_text(centre.windows.caught),
        }
    samples = centre.samples_per_decision
    column = {
        "decisions for H0": f"{centre.decisions.h0:,}",
        "decisions for H1": f"{centre.decisions.h1:,}",
    }
    if alarms := centre.false_alarms:
        column["samples used per decision"] = f"{samples:,.1f}" if samples else "-"
        column["false alarms"] = f"{alarms.count:,}"
        column["as a share of decisions"] = share_text(alarms.share)
        column["seconds for each"] = _time_between_text(alarms.mean_time)
    if centre.change:
        column["change detected"] = share_text(centre.change.detected)
        column["seconds after the change"] = mean_text(centre.change.delay)
        if centre.lead:
            column["first to notice it"] = share_text(centre.change.first)
            column["legitimate centre's lead (s)"] = mean_text(centre.lead)
    return column


def _time_between_text(estimate: Estimate | None) -> str:
    return f"> {estimate.low:.3g}" if estimate and estimate.high is None else share_text(estimate)


def _race_table(result: "Result") -> Iterator[str]:
    rows = [
        [name, mean_text(centre.lead), share_text(centre.h0.first), share_text(centre.h1.first)]
        for name, centre in result.centres.items()
        if centre.lead and centre.h0 and centre.h1
    ]
    if rows:
        headings = ["centre", "legitimate centre's lead (s)", "first under H0", "first under H1"]
        yield text_table(headings, rows)
    rows = [
        [name, truth, share_text(guesses.statistic), share_text(guesses.last_symbol)]
        for name, centre in result.centres.items()
        for truth, outcome in (("H0", centre.h0), ("H1", centre.h1))
        if outcome and (guesses := outcome.forced_error)
    ]
    if rows:
        headings = ["its guesses", "truth", "wrong by its statistic", "by the last symbol"]
        yield text_table(headings, rows, labels=2)


def _network_table(network: NetworkResult | None) -> Iterator[str]:
    if network is None:
        return
    drops = {cause.replace("_", " "): count for cause, count in network.dropped.items() if count}
    rows = {
        "delivery ratio": share_text(network.delivery_ratio),
        "transmissions": f"{network.transmissions:,}",
        "of which collided": f"{network.collisions:,}",
        **{f"reports dropped: {cause}": f"{count:,}" for cause, count in drops.items()},
        "reports still in flight": f"{network.in_flight:,}",
        **{f"latency, {name} (s)": share_text(each) for name, each in network.latency.items()},
    }
    if network.acknowledgements:
        rows["acknowledgements"] = f"{network.acknowledgements:,}"
    if network.out_of_range:
        rows["sensors out of range"] = f"{network.out_of_range:,}"
    rows |= {f"sensors at {sf}": f"{n:,}" for sf, n in (network.spreading_factors or {}).items()}
    if network.energy_per_report:
        rows["joules for each delivered report"] = f"{network.energy_per_report:.3g}"
    if network.aggregated:
        rows["reports aggregated at relays"] = f"{network.aggregated:,}"
    if network.energy_per_decision:
        rows["joules for each decision"] = mean_text(network.energy_per_decision)
    if network.lifetime:
        rows["trials in which a node died"] = share_text(network.died)
        rows["seconds to the first death"] = mean_text(network.lifetime)
    if network.projected_lifetime:
        rows["first empty battery, projected (s)"] = f"{network.projected_lifetime:.3g}"
    yield text_table(["network", ""], rows.items())


def _about(name: str, centre: "CentreResult") -> Iterator[str]:
    if centre.rule == "none":
        yield f"{name} heard {centre.heard or 0:.2%} of the reports."
        return
    if not (centre.thresholds and centre.calibration):
        yield f"{name}: {centre.kind}, {centre.rule}"
        return
    lower, upper = centre.thresholds
    levels = f"thresholds {lower:.4g} and {upper:.4g}"
    if centre.rule != "sprt":
        levels = f"{centre.rule}, threshold {upper:.4g}"
    method = _METHODS[centre.calibration]
    if centre.rule == "fixed":
        method = method.removeprefix("Wald's; ")
    yield f"{name}: {centre.kind}, {levels} ({method})"
    if centre.health:
        yield f"{name} has named {named(centre.health)}."
    if centre.score:
        yield f"{name} against the column of truth: {'; '.join(centre.score.lines())}."
    if centre.gap:
        yield f"Gap: {name} needs {mean_text(centre.gap)} samples more than the legitimate centre."
