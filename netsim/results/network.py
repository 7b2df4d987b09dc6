"""What the network did to the reports on their way to the legitimate centre, and what it cost."""

import math

import numpy as np

from agents.arrays import Ints
from agents.distributions import normal_margin
from netsim.clock import SECOND
from netsim.engines.plan import Plan
from netsim.estimates import Estimate, Figures, Sums, share, student_margin
from netsim.network.state import CAUSES, latency_edges
from netsim.results.tally import Tally


class NetworkResult(Figures):
    """Reports sent = delivered + dropped + in_flight + aggregated, summed over all trials."""

    delivery_ratio: Estimate | None
    """Of the reports that were no longer in flight."""
    dropped: dict[str, int]
    """By the cause of the last attempt's failure."""
    in_flight: int
    aggregated: int | None = None
    """Reports that a user's relay took and did not send on."""
    transmissions: int
    """Frames sent, with retries and relaying."""
    collisions: int
    """Frames that their own receiver lost to another frame."""
    latency: dict[str, Estimate]
    """Seconds from making a report to its delivery: p50, p90 and p99."""
    energy_per_decision: Estimate | None = None
    """All sensors' joules for each decision of the legitimate centre."""
    died: Estimate | None = None
    """The share of trials in which a node died."""
    lifetime: Estimate | None = None
    """Seconds to the first death, in those trials."""
    projected_lifetime: float | None = None
    """If none died: when the first battery would empty at its mean power so far."""


def network_figures(plan: Plan, tally: Tally) -> NetworkResult | None:
    """The network's part of a result; None over independent links."""
    if not plan.network:
        return None
    deaths, runs = tally.sums["first death", 0, 0], tally.sums["energy", 0, 0].count
    return NetworkResult(
        delivery_ratio=_ratio(*(tally.sums[k, 0, 0] for k in ("delivered", "dropped", "settled"))),
        dropped={cause: tally.totals[cause] for cause in CAUSES},
        in_flight=tally.totals["in_flight"],
        aggregated=tally.totals["aggregated"] or None,
        transmissions=tally.totals["transmissions"],
        collisions=tally.totals["collisions"],
        latency=_quantiles(tally.arrays["latencies"]),
        energy_per_decision=_energy(plan, tally) if plan.network.settings["airtime"][0] else None,
        died=share(deaths.count, runs) if deaths.count else None,
        lifetime=deaths.mean(SECOND) if deaths.count else None,
        projected_lifetime=None if deaths.count else _projected_lifetime(plan, tally),
    )


def _ratio(delivered: Sums, dropped: Sums, settled: Sums) -> Estimate | None:
    """The wider of two intervals: as if packets were independent, and from the trials' spread."""
    if not settled.total:
        return None
    packets, trials = share(delivered.total, settled.total), settled.count
    if trials < 2:
        return packets
    assert packets.low is not None
    assert packets.high is not None
    products = (settled.squares - delivered.squares - dropped.squares) // 2
    residuals = (
        dropped.total**2 * delivered.squares
        - 2 * dropped.total * delivered.total * products
        + delivered.total**2 * dropped.squares
    )
    margin = student_margin(residuals / settled.total**4 * trials / (trials - 1), trials)
    low, high = min(packets.low, packets.value - margin), max(packets.high, packets.value + margin)
    return Estimate(value=packets.value, low=max(low, 0), high=min(high, 1))


def _quantiles(histogram: Ints) -> dict[str, Estimate]:
    """Intervals span the order statistics of independent packets, out to their bins' edges."""
    total, below, edges = int(histogram.sum()), np.cumsum(histogram), latency_edges() / SECOND
    quantiles = {}
    for percent in (50, 90, 99) if total else ():
        rank = total * percent / 100
        spread = normal_margin(math.sqrt(rank * (1 - percent / 100)))
        low, middle, high = np.searchsorted(
            below, np.clip([rank - spread, rank, rank + spread], 1, total)
        )
        value = (edges[middle] + edges[middle + 1]) / 2 if middle else 0
        quantiles[f"p{percent}"] = Estimate(
            value=value, low=edges[low], high=edges[high + 1] if high else 0
        )
    return quantiles


def _energy(plan: Plan, tally: Tally) -> Estimate | None:
    assert plan.network
    if not plan.config.monitoring:
        spent = tally.sums["energy to decision", 0, 0]
        return spent.mean(plan.network.units_in_joule) if spent.count else None
    decisions = tally.sums["decisions", plan.config.reference, 0]
    if not decisions.total:
        return None
    spent = tally.sums["energy", 0, 0]
    value = spent.total / decisions.total / plan.network.units_in_joule
    if spent.count < 2:
        return Estimate(value=value)
    # Adding the two relative errors holds whatever their correlation.
    error = sum(
        math.sqrt(s.variance_of_mean) * s.count / max(s.total, 1) for s in (spent, decisions)
    )
    margin = value * student_margin(error**2, spent.count)
    return Estimate(value=value, low=max(0, value - margin), high=value + margin)


def _projected_lifetime(plan: Plan, tally: Tally) -> float | None:
    assert plan.network
    batteries = plan.network.groups["battery"][plan.network.nodes["group"]]
    fastest_drain = float((tally.arrays["energy"] / plan.network.units_in_joule / batteries).max())
    return tally.totals["time"] / SECOND / fastest_drain if fastest_drain else None
