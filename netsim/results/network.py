"""What the network did to the reports on their way to the legitimate centre, and what it cost."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from agents.distributions import normal_margin
from netsim.clock import SECOND
from netsim.engines.plan import Plan
from netsim.estimates import Estimate, Figures, Sums, share, student_margin, time_between
from netsim.network.state import CAUSES, RECEIVER_BUSY, latency_edges
from netsim.results.replicates import REPLICATES, Replicates, phases_matter
from netsim.results.tally import Tally
from netsim.scenario.placement import Disc, Rectangle

if TYPE_CHECKING:
    from netsim.network.layout import Layout

_WAITING = 2
"""Packets for each node, beyond which its queue is taken to be growing."""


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
    acknowledgements: int | None = None
    """Those that a radio put on the air."""
    out_of_range: int | None = None
    """Sensors with no route to the legitimate centre at the start. Their reports are lost."""
    spreading_factors: dict[str, int] | None = None
    """How many LoRa sensors use each."""
    latency: dict[str, Estimate]
    """Seconds from making a report to its delivery: p50, p90 and p99."""
    energy_per_decision: Estimate | None = None
    """All sensors' joules for each decision of the legitimate centre."""
    energy_per_report: float | None = None
    """With a radio or no source: all sensors' joules for each report that was delivered."""
    died: Estimate | None = None
    """The share of trials in which a node died."""
    lifetime: Estimate | None = None
    """Seconds to the first death, in those trials."""
    projected_lifetime: float | None = None
    """If none died: when the first battery would empty at its mean power so far."""


def network_figures(
    plan: Plan, tally: Tally, replicates: Replicates | None
) -> NetworkResult | None:
    """The network's part of a result; None over independent links."""
    if not plan.network:
        return None
    deaths, runs = tally.sums["first death", 0, 0], tally.sums["energy", 0, 0].count
    percents = (50, 90, 99) if tally.arrays["latencies"].any() else ()
    causes = CAUSES if plan.network.air else CAUSES[:RECEIVER_BUSY]
    factors, alone = plan.network.spreading_factors, plan.model.scenario.network_alone
    timed = plan.network.settings["airtime"][0]
    return NetworkResult(
        delivery_ratio=_delivery(plan, tally, replicates),
        dropped={cause: tally.totals[cause] for cause in causes},
        acknowledgements=tally.totals["acknowledgements"] if plan.network.air else None,
        out_of_range=len(plan.network.out_of_range) or None,
        spreading_factors=None
        if factors is None
        else {f"SF{f}": n for f, n in sorted(Counter(factors.tolist()).items())},
        in_flight=tally.totals["in_flight"],
        aggregated=tally.totals["aggregated"] or None,
        transmissions=tally.totals["transmissions"],
        collisions=tally.totals["collisions"],
        latency=_latencies(tally, percents, replicates),
        energy_per_decision=_energy(plan, tally) if timed and not alone else None,
        energy_per_report=_energy_per_report(plan, tally)
        if timed and (alone or plan.network.air)
        else None,
        died=share(deaths.count, runs) if deaths.count else None,
        lifetime=deaths.mean(SECOND) if deaths.count else None,
        projected_lifetime=None if deaths.count else _projected_lifetime(plan, tally),
    )


def network_notes(plan: Plan, tally: Tally, lacks_replicates: bool) -> Iterator[str]:
    """What a reader must know about the intervals of a network run."""
    scenario = plan.model.scenario
    if plan.network and lacks_replicates:
        figures = "Latency has" if tally.trials > 1 else "Delivery and latency have"
        yield f"{figures} no interval: packets are not independent, and no replicates were run."
    if plan.network:
        yield from _condition_notes(plan, plan.network, tally)
    scattered = any(isinstance(group.placement, Disc | Rectangle) for group in scenario.hardware)
    if scenario.network.path_loss and (scattered or scenario.network.path_loss.shadowing_db):
        yield "Intervals hold for this seed's deployment; sweep seed to average over deployments."


def _condition_notes(plan: Plan, layout: "Layout", tally: Tally) -> Iterator[str]:
    scenario, totals = plan.model.scenario, tally.totals
    if links := scenario.network.links:
        cut = scenario.monitor and scenario.monitor.duration * tally.trials < links.read().length
        yield f"{links.read()}." + " The run plays only part of that." * bool(cut)
    if len(stranded := layout.out_of_range):
        others = f" and {len(stranded) - 1:,} more" * (len(stranded) > 1)
        reach = layout.reach(stranded[0])
        yield (
            f"Out of range: {plan.model.registry.id_of(stranded[0])}{others}, whose reports count "
            "as lost." + f" Its radio reaches {reach:.4g} m before shadowing." * (reach < math.inf)
        )
    if tally.sums["first death", 0, 0].count:
        yield "Some nodes died. The delivery ratio leaves out the reports that they never made."
    room = _WAITING * len(layout.nodes) * scenario.network.symbols_per_packet * tally.trials
    if plan.config.monitoring and totals["in_flight"] > max(room, totals["sent"] / 100):
        yield (
            f"The network is not keeping up: {totals['in_flight'] / totals['sent']:.0%} of the "
            "reports were still waiting at the end. The delivery ratio leaves them out, and "
            "latency depends on the length of the run."
        )
    if layout.senders and layout.spreading_factors is not None:
        if totals["queue_full"]:
            yield (
                "Sensors made reports faster than their duty cycle (airtime_share) and their "
                "receive windows let them send, and dropped some as queue_full."
            )
        confirmed, packets = layout.senders.each("acknowledged").all(), totals["delivered"]
        if (
            confirmed
            and 1.1 * totals["acknowledgements"] < packets / scenario.network.symbols_per_packet
        ):
            yield "The gateways' duty cycle left many uplinks that they received unacknowledged."


def alarm_spacing(
    alarms: int, seconds: float, centre: int, replicates: Replicates | None
) -> Estimate:
    """The mean time between false alarms, whose rate varies as a centre's share of reports does."""
    poisson = time_between(alarms, seconds)
    if not replicates:
        return poisson

    def heard(tally: Tally) -> float:
        return float(tally.arrays["received"][:, centre].sum())

    mean = np.mean([heard(each) for each in replicates.tallies])
    margin = replicates.margin_of(heard) / mean if mean else 0

    def widened(end: float | None, sign: int) -> float | None:
        if end is None:
            return None
        return poisson.value * math.exp(sign * math.hypot(math.log(end / poisson.value), margin))

    low, high = widened(poisson.low, -1), widened(poisson.high, 1)
    return Estimate(value=poisson.value if alarms else low, low=low, high=high, bound=poisson.bound)


def _delivery(plan: Plan, tally: Tally, replicates: Replicates | None) -> Estimate | None:
    """The widest of the intervals from the packets, the trials' spread and the replicates'."""
    delivered, dropped, settled = (tally.sums[k, 0, 0] for k in ("delivered", "dropped", "settled"))
    if not settled.total:
        return None
    packets, trials, margins = share(delivered.total, settled.total), settled.count, []
    if replicates and trials < REPLICATES:
        margins.append(replicates.margin(_delivered))
        trials += REPLICATES
    elif tally.trials > 1:
        margins.append(_margin_over_trials(delivered, dropped, settled))
    else:
        return Estimate(value=packets.value)
    if phases_matter(plan) and (sensors := int(plan.fleet.first[-1])) > 1:
        # Two sensors in step lose every report, which so few draws of their phases may not show.
        margins.append(share(0, trials * sensors / 2).high or 0)
    assert packets.low is not None
    assert packets.high is not None
    low = min(packets.low, packets.value - max(margins))
    high = max(packets.high, packets.value + max(margins))
    return Estimate(value=packets.value, low=max(low, 0), high=min(high, 1))


def _delivered(tally: Tally) -> tuple[int, int]:
    return tally.sums["delivered", 0, 0].total, tally.sums["settled", 0, 0].total


def _margin_over_trials(delivered: Sums, dropped: Sums, settled: Sums) -> float:
    products, trials = (settled.squares - delivered.squares - dropped.squares) // 2, settled.count
    residuals = (
        dropped.total**2 * delivered.squares
        - 2 * dropped.total * delivered.total * products
        + delivered.total**2 * dropped.squares
    )
    return student_margin(residuals / settled.total**4 * trials / (trials - 1), trials)


def _latencies(
    tally: Tally, percents: Sequence[int], replicates: Replicates | None
) -> dict[str, Estimate]:
    """No quantile is below the quickest packet, nor below the lower end of one before it."""
    least, found = latency_edges()[np.argmax(tally.arrays["latencies"] > 0)] / SECOND, {}
    for percent in percents:
        estimate = _latency(tally, percent, replicates)
        if estimate.low is not None:
            least = max(least, estimate.low)
            estimate = estimate.model_copy(update={"low": min(float(least), estimate.value)})
        found[f"p{percent}"] = estimate
    return found


def _latency(tally: Tally, percent: int, replicates: Replicates | None) -> Estimate:
    """Woodruff's interval, from that of the share of packets below, out to the bins' edges."""
    below, edges = np.cumsum(tally.arrays["latencies"]), latency_edges() / SECOND
    total, value = int(below[-1]), _quantile(tally, percent)
    if not replicates:
        return Estimate(value=value)
    rank = total * percent / 100
    middle = int(np.searchsorted(below, max(rank, 1)))
    spread = max(
        normal_margin(math.sqrt(rank * (1 - percent / 100))),
        *(total * replicates.margin(partial(_quicker, bins)) for bins in (middle, middle + 1)),
    )
    first, last = np.searchsorted(below, np.clip([rank - spread, rank + spread], 1, total))
    low, high = edges[first], edges[last + 1] if last else 0
    if tally.trials < REPLICATES:  # so few trials may have no packet as slow as the quantile
        margin = replicates.margin_of(partial(_quantile, percent=percent))
        low, high = min(low, max(value - margin, 0)), max(high, value + margin)
    return Estimate(value=value, low=low, high=high)


def _quicker(bins: int, tally: Tally) -> tuple[int, int]:
    histogram = tally.arrays["latencies"]
    return int(histogram[:bins].sum()), int(histogram.sum())


def _quantile(tally: Tally, percent: int) -> float:
    """The middle of the bin that holds it, in seconds."""
    below = np.cumsum(tally.arrays["latencies"])
    middle = int(np.searchsorted(below, max(below[-1] * percent / 100, 1))) if below[-1] else 0
    return float(latency_edges()[middle : middle + 2].mean() / SECOND) if middle else 0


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


def _energy_per_report(plan: Plan, tally: Tally) -> float | None:
    assert plan.network
    joules, delivered = (
        tally.totals["energy"] / plan.network.units_in_joule,
        tally.totals["delivered"],
    )
    return joules / delivered if delivered else None


def share_heard(tally: Tally, centre: int) -> float | None:
    """Of the reports that were no longer in flight."""
    settled = tally.totals["sent"] - tally.totals["in_flight"]
    return min(float(tally.arrays["received"][:, centre].sum()) / settled, 1) if settled else None


def _projected_lifetime(plan: Plan, tally: Tally) -> float | None:
    assert plan.network
    batteries = plan.network.groups["battery"][plan.network.nodes["group"]]
    fastest_drain = float((tally.arrays["energy"] / plan.network.units_in_joule / batteries).max())
    return tally.totals["time"] / SECOND / fastest_drain if fastest_drain else None
