"""A result as text for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from netsim.estimates import Estimate, mean_text, share_text
from netsim.io.text import paragraphs, text_table
from netsim.results.network import NetworkResult

if TYPE_CHECKING:
    from netsim.results.result import CentreResult, Result

_METHODS = {
    "wald": "Wald's",
    "explicit": "as given",
    "exact": "calibrated exactly",
    "simulated": "calibrated by simulation",
    "borrowed": "an informed centre's",
    "safe": "safe but cautious",
    "unproven": "Wald's; bounds not proved",
    "unattainable": "Wald's; bounds out of reach",
}


def as_text(result: "Result") -> str:
    """What `netsim run` prints."""
    scenario, packets = result.scenario, result.packets
    sensors = _counted(sum(group.count for group in scenario.sensors), "sensor")
    if scenario.monitor:
        extent = f"{_counted(result.trials, 'stream')} of {scenario.monitor.duration:,.10g} s"
        table = _stream_table(result)
    else:
        extent = f"{_counted(result.trials, 'trial')} under each hypothesis"
        table = _trial_table(result)
    engine = f"{result.engine} engine" + f" ({result.schedule})" * (
        result.schedule not in (None, "simpy")
    )
    bounds = f"error bounds {scenario.test.alpha:g} and {scenario.test.beta:g}"
    lines = [
        *(line for name, centre in result.centres.items() for line in _about(name, centre)),
        f"Packets: {packets.sent:,} sent, {packets.delivered:,} delivered. Intervals are 95%.",
        *(f"Note: {note}" for note in result.notes),
    ]
    heading = paragraphs(*filter(None, [scenario.title]), f"{sensors}, {extent}, {bounds}")
    ending = paragraphs(*lines, f"{engine}, seed {result.seed}, fingerprint {result.fingerprint}")
    return "\n".join(
        [heading, table, *_race_table(result), *_network_table(result.network), ending]
    )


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
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return text_table(["", *result.centres], rows)


def _stream_column(centre: "CentreResult") -> dict[str, str]:
    assert centre.decisions
    assert centre.false_alarms
    samples = centre.samples_per_decision
    column = {
        "decisions for H0": f"{centre.decisions.h0:,}",
        "decisions for H1": f"{centre.decisions.h1:,}",
        "samples used per decision": f"{samples:,.1f}" if samples else "-",
        "false alarms": f"{centre.false_alarms.count:,}",
        "as a share of decisions": share_text(centre.false_alarms.share),
        "seconds for each": _time_between_text(centre.false_alarms.mean_time),
    }
    if centre.change:
        column["change detected"] = share_text(centre.change.detected)
        column["seconds after the change"] = mean_text(centre.change.delay)
    return column


def _time_between_text(estimate: Estimate | None) -> str:
    return f"> {estimate.low:.3g}" if estimate and estimate.high is None else share_text(estimate)


def _race_table(result: "Result") -> Iterator[str]:
    rows = [
        [name, truth, share_text(guesses.statistic), share_text(guesses.last_symbol)]
        for name, centre in result.centres.items()
        for truth, outcome in (("H0", centre.h0), ("H1", centre.h1))
        if outcome and (guesses := outcome.forced_error)
    ]
    if rows:
        headings = ["forced to guess", "truth", "wrong by its statistic", "by the last symbol"]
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
    if network.energy_per_decision:
        rows["joules for each decision"] = mean_text(network.energy_per_decision)
    if network.lifetime:
        rows["trials in which a node died"] = share_text(network.died)
        rows["seconds to the first death"] = mean_text(network.lifetime)
    if network.projected_lifetime:
        rows["first empty battery, projected (s)"] = f"{network.projected_lifetime:.3g}"
    yield text_table(["network", ""], rows.items())


def _about(name: str, centre: "CentreResult") -> Iterator[str]:
    lower, upper = centre.thresholds
    levels = f"thresholds {lower:.4g} and {upper:.4g}"
    if centre.rule != "sprt":
        levels = f"{centre.rule}, threshold {upper:.4g}"
    yield f"{name}: {centre.kind}, {levels} ({_METHODS[centre.calibration]})"
    if centre.gap:
        yield f"Gap: {name} needs {mean_text(centre.gap)} samples more than the legitimate centre."
