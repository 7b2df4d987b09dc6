"""The name and unit of every column of a result. A swept key's are in the scenario's schema."""

import re

from netsim.scenario.base import Label

ENDS = ("_low", "_high", "_exact", "_bound")
"""What follows a figure's name in the columns that qualify it."""

CAUSES_IN_WORDS = {
    "collision": "collision",
    "link_loss": "link loss",
    "weak_signal": "weak signal",
    "channel_busy": "busy channel",
    "queue_full": "full queue",
    "node_dead": "dead node",
    "no_route": "no route",
    "receiver_busy": "busy receiver",
}

_TRIALS, _STREAMS, _REPORTS = "share of trials", "share of streams", "share of reports"
_COLUMNS = {
    "centre": Label("centre"),
    "hypothesis": Label("truth"),
    "samples": Label("mean number of samples", "samples"),
    "time": Label("mean time to decide", "s"),
    "error": Label("error rate", _TRIALS),
    "undecided": Label("rate of undecided trials", _TRIALS),
    "first": Label("rate of deciding first", _TRIALS),
    "first_wrong": Label("first but wrong", _TRIALS),
    "forced_error_statistic": Label("wrong guesses by the statistic", "share of guesses"),
    "forced_error_last_symbol": Label("wrong guesses by the last symbol", "share of guesses"),
    "forced_error_best": Label("wrong when forced to guess", "share of guesses"),
    "broken": Label("breaks its error bounds"),
    "kind": Label("kind of centre"),
    "rule": Label("stopping rule"),
    "thresholds_lower": Label("lower threshold", "nats"),
    "thresholds_upper": Label("upper threshold", "nats"),
    "calibration": Label("calibration"),
    "gap": Label("gap to the legitimate centre", "samples"),
    "lead": Label("legitimate centre's lead", "s"),
    "summary": Label("who wins"),
    "heard": Label("reports heard", _REPORTS),
    "decisions_h0": Label("decisions for H0", "decisions"),
    "decisions_h1": Label("decisions for H1", "decisions"),
    "samples_per_decision": Label("samples per decision", "samples"),
    "false_alarms_count": Label("false alarms", "alarms"),
    "false_alarms_share": Label("false-alarm rate", "share of decisions"),
    "false_alarms_mean_time": Label("mean time between false alarms", "s"),
    "change_detected": Label("rate of noticing the change", _STREAMS),
    "change_delay": Label("mean delay after the change", "s"),
    "change_first": Label("rate of noticing first", _STREAMS),
    "windows_judged": Label("rate of windows judged", "share of windows"),
    "windows_false_alarms": Label("alarm rate with no injected fault", "share of windows"),
    "windows_caught": Label("catch rate of injected faults", "share of windows"),
    "health_named": Label("meters named as faulty", "meters"),
    "shown_false_alarms": Label("bound shown on false alarms", "probability"),
    "shown_misses": Label("bound shown on misses", "probability"),
    "score_mixed": Label("recorded decisions of mixed truth", "decisions"),
    "score_episodes": Label("recorded stretches of H1", "stretches"),
    "score_caught": Label("recorded stretches caught", "stretches"),
    "seed": Label("seed"),
    "trials": Label("number of trials", "trials"),
    "trials_run": Label("trials run", "trials"),
    "fingerprint": Label("fingerprint"),
    "title": Label("title"),
    "precise": Label("precision reached"),
    "failure": Label("failure"),
    "incidents": Label("number of incidents", "incidents"),
    "meter": Label("meter"),
    "rank": Label("rank"),
    "status": Label("status"),
    "fault": Label("fault"),
    "start": Label("since", "home's clock"),
    "raised": Label("raised", "home's clock"),
    "ended": Label("ended", "home's clock"),
    "factor": Label("readings over the true ones", "ratio"),
    "evidence": Label("evidence", "nats"),
    "alarms": Label("alarms", "windows"),
    "packets_sent": Label("reports made", "reports"),
    "packets_delivered": Label("reports delivered", "reports"),
    "packets_late": Label("reports too late for their window", "reports"),
    "network_delivery_ratio": Label("delivery ratio", _REPORTS),
    "network_in_flight": Label("reports in flight at the end", "reports"),
    "network_aggregated": Label("reports aggregated at relays", "reports"),
    "network_transmissions": Label("transmissions", "frames"),
    "network_collisions": Label("collisions", "frames"),
    "network_acknowledgements": Label("acknowledgements", "frames"),
    "network_out_of_range": Label("sensors out of range", "sensors"),
    "network_energy_per_decision": Label("energy per decision", "J"),
    "network_energy_per_report": Label("energy per delivered report", "J"),
    "network_died": Label("death of a node", _TRIALS),
    "network_lifetime": Label("time to the first death", "s"),
    "network_projected_lifetime": Label("projected lifetime", "s"),
    "network_first_death": Label("seen or projected lifetime", "s"),
}
for _cause, _words in CAUSES_IN_WORDS.items():
    _COLUMNS[f"network_dropped_{_cause}"] = Label(f"dropped: {_words}", "reports")
    _COLUMNS[f"drops_{_cause}"] = Label(_words, _REPORTS)

_FAMILIES = {
    r"network_latency_p(\d+)": Label("latency, {}th percentile", "s"),
    r"network_spreading_factors_(SF\d+)": Label("sensors at {}", "sensors"),
    r"score_h(\d)_decisions": Label("recorded decisions under H{}", "decisions"),
    r"score_h(\d)_wrong": Label("wrong recorded decisions under H{}", "decisions"),
    r"score_h(\d)_error": Label("recorded error rate under H{}", "share of decisions"),
    r"score_h(\d)_samples": Label("recorded samples per decision under H{}", "samples"),
}


def known_label(column: str) -> Label | None:
    """A figure's name and unit, if the table has them."""
    if label := _COLUMNS.get(column.removeprefix("overall_")):
        return label
    for pattern, label in _FAMILIES.items():
        if found := re.fullmatch(pattern, column):
            return Label(label.name.format(found[1]), label.unit)
    if column.endswith("_exact") and (label := known_label(column.removesuffix("_exact"))):
        return Label(f"exact {label.name}", label.unit)
    return None


def column_label(column: str) -> Label:
    """The same, or else the column's own words.

    >>> column_label("network_latency_p90").heading
    'Latency, 90th percentile (s)'
    """
    return known_label(column) or Label(column.replace("_", " "))
