"""The compiled engine's short cuts leave its answers alone."""

import numpy as np
import pytest

import netsim
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine
from netsim.network.radio import tables

ALOHA = {"mac": "aloha", "airtime": 0.01, "retries": 2}
ORDERS = {
    "more frames at once than the shortlist holds": (
        [{"count": 600, "period": 3, "arrivals": "poisson"}],
        ALOHA | {"retries": 5, "backoff": 0.05},
        4,
    ),
    "many frames in one instant": ([{"count": 100, "period": 0.1}], ALOHA | {"mac": "slotted"}, 1),
    "more reports in one turn of the wheel than it holds": (
        [{"count": 60, "period": 100, "faults": [{"kind": "chatty", "at": 0, "factor": 100}]}],
        ALOHA,
        120,
    ),
    "longer times than a packed event has room for": (
        [{"count": 70, "period": 1e6, "arrivals": "poisson"}],
        {"mac": "csma", "airtime": 1e4, "retries": 2},
        3e7,
    ),
    "reports that wait for many rounds of the wheel": (
        [{"count": 1, "period": 0.05}, {"count": 5, "period": 9, "arrivals": "poisson"}],
        ALOHA,
        50,
    ),
    "arrivals that overtake each other": (
        [{"count": 30, "period": 1}],
        ALOHA | {"delay": 0.1, "jitter": 2},
        40,
    ),
}


@pytest.mark.parametrize(("sensors", "network", "seconds"), ORDERS.values(), ids=ORDERS)
def test_events_come_in_the_order_of_simpys_queue(sensors, network, seconds):
    plan = prepare(netsim.Scenario(sensors=sensors, network=network, monitor={"duration": seconds}))
    ours, theirs = (
        choose_engine(plan, name).simulate(plan, 0, range(1)) for name in ("compiled", "simpy")
    )
    assert ours.counts["transmissions"] > 1000
    assert ours.counts["collisions"] > 10
    np.testing.assert_equal(
        [ours.records, ours.counts, ours.totals], [theirs.records, theirs.counts, theirs.totals]
    )


def shadowed_tree():
    keys = {"network.routing": "tree", "network.path_loss.shadowing_db": 6, "monitor.duration": 20}
    plan = prepare(netsim.load("network/hidden", keys))
    return plan.network, choose_engine(plan).simulate(plan, 0, range(1))


def test_remembered_gains_are_those_that_would_be_worked_out(monkeypatch):
    layout, remembering = shadowed_tree()
    monkeypatch.setattr(tables, "_FEW", 0)
    bare, forgetting = shadowed_tree()
    assert layout.air.pairs.any()
    assert not bare.air.pairs.size
    np.testing.assert_equal(
        [remembering.counts, remembering.totals], [forgetting.counts, forgetting.totals]
    )


def test_routes_are_chosen_by_the_gains_that_frames_meet():
    layout, _ = shadowed_tree()
    routes = layout.routes
    senders = np.repeat(np.arange(len(layout.nodes)), np.diff(routes.starts))
    met = layout.air.pairs[senders, routes.neighbours]
    assert np.count_nonzero(met) > 50
    assert met[met > 0] == pytest.approx(routes.gains[met > 0], rel=0.02)
