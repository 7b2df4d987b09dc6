from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import netsim
from netsim.engines.batch import DELIVERED, SENT
from netsim.engines.compiled import windows
from netsim.engines.plan import make_plan
from netsim.engines.runner import Engine, choose_engine
from netsim.network.state import CAUSES
from netsim.scenario.model import load_model

sources = st.one_of(
    st.fixed_dictionaries({"kind": st.just("gaussian"), "shift": st.sampled_from([-1, 0.7, 2])}),
    st.fixed_dictionaries(
        {
            "kind": st.just("bernoulli"),
            "p": st.sampled_from([0.6, 0.8, 1]),
            "q": st.sampled_from([0, 0.3]),
        }
    ),
)
centres = st.dictionaries(
    st.sampled_from(["a", "b", "c"]),
    st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["matched", "mismatched"]),
            "thresholds": st.sampled_from(["wald", "calibrated", [-0.1, 6]]),
        }
    ),
    min_size=1,
)


@st.composite
def scenarios(draw, in_lanes=False):
    # At a microsecond, many events share a nanosecond, so the order of ties matters.
    unit = draw(st.sampled_from([1e-6, 1e-6, 1.0, 1800]))
    orderly = in_lanes or draw(st.booleans())

    def time(*multiples):
        return st.sampled_from([unit * multiple for multiple in multiples])

    group = {
        "source": sources,
        "count": st.sampled_from([1, 2, 7, 60]),
        "flip": st.sampled_from([[0, 0], [0, 0.1], [0.2, 0.05]]),
        "period": time(1) if orderly else time(1, 1, 2.5),
        "arrivals": st.sampled_from(["periodic"] if orderly else ["periodic", "poisson"]),
    }
    table = {
        "seed": draw(st.integers(0, 2**63 - 1)),
        "trials": 3,
        "test": {"alpha": 0.01, "beta": 0.02},
        "sensors": draw(st.lists(st.fixed_dictionaries(group), min_size=1, max_size=4)),
        "centres": draw(centres),
    }
    if orderly:
        table["network"] = {
            "loss": draw(st.sampled_from([0, 0.3, 1])),
            "delay": draw(time(0, 0.3, 4)),
        }
    else:
        link = {
            "bit_error": st.sampled_from([0, 0, 0.1]),
            "loss": st.sampled_from([0, 0.3, 1]),
            "delay": time(0, 0.3, 4),
            "jitter": time(0, 2),
        }
        table["network"] = draw(st.fixed_dictionaries(link))
    if in_lanes or draw(st.integers(0, 2)):
        table["test"]["max_time"] = draw(time(0.4, 3.5, 30))
    else:
        table["monitor"] = {"duration": 20 * unit, "change_at": draw(st.none() | time(0, 9.5))}
        table["centres"]["alarm"] = {"rule": "cusum"}
    if not orderly and draw(st.booleans()):
        table["centres"]["learner"] = {"kind": "learning", "history": 6, "thresholds": "wald"}
        table["centres"]["fixed"] = {"rule": "fixed", "samples": 9, "thresholds": 0.5}
    if not orderly and not table["network"]["bit_error"] and draw(st.booleans()):
        table["sensors"][0]["source"] = {"kind": "correlated", "rho_y": 0.9, "rho_z": 0.5}
    return netsim.Scenario(**table)


@st.composite
def networks(draw):
    """Scenarios that use every model of a shared network, at loads where they all matter."""
    table = draw(scenarios()).model_dump()
    unit = table["sensors"][0]["period"]

    def some(**choices):
        return {key: draw(st.sampled_from(values)) for key, values in choices.items()}

    faults = [{"kind": "dead", "sensors": [0], "at": 2 * unit}, {"kind": "inverted", "at": unit}]
    for group in table["sensors"]:
        group |= some(
            count=[1, 4, 9],
            placement=[None, {"kind": "grid", "spacing": 40}, {"kind": "disc", "radius": 60}],
            battery=[None, None, 0.1 * unit, 0.003 * unit],
            listen_share=[None, 0.3],
            airtime_share=[1, 0.5],
            drift_ppm=[0, 1e4],
            mean_life=[None, None, 8 * unit],
            faults=[[], [], faults, [{"kind": "stuck", "symbol": 1}]],
        )
    network = table["network"]
    network |= some(
        mac=[None, "aloha", "slotted", "tdma", "csma", "csma"],
        airtime=[0.004 * unit, 0.02 * unit, 0.1 * unit],
        retries=[0, 1, 4],
        burst=[None, 3],
        ack_loss=[0, 0.3],
        queue=[None, 0, 2],
        symbols_per_packet=[1, 1, 3],
        wake_interval=[unit],
        path_loss=[None, {}, {"fading": "rayleigh", "shadowing_db": 2}],
    )
    if network["path_loss"] is not None:
        network |= some(
            routing=["direct", "tree", "tree"], capture_db=[None, 3 if network["mac"] else None]
        )
    table["centres"]["lfc"] = {"thresholds": "wald"}
    table["centres"]["eve"] = {"kind": "mismatched"} | some(
        position=[None, (70, 20)],
        taps=[None, ["sensor-0"]],
        link=[None, {"loss": 0.5, "antenna_db": 3}],
    )
    if not table["monitor"]:
        table |= some(race=[None, {"cover": 0}, {"cover": 5}])
    try:
        return make_plan(load_model(netsim.Scenario(**table)))
    except netsim.InputError:
        reject()


@st.composite
def radios(draw):
    """The same for each radio, at its own scale of time."""

    def some(**choices):
        return {key: draw(st.sampled_from(values)) for key, values in choices.items()}

    lora = draw(st.booleans())
    unit, metres = (8, 3000) if lora else (0.02, 50)
    network = some(
        mac=[None, None, "aloha", "slotted", "csma", "ideal"],
        retries=[0, 2],
        loss=[0, 0.2],
        ack_loss=[0, 0.3],
        queue=[None, 1],
        routing=["direct", "tree"],
        wake_interval=[unit],
        path_loss=[{}, {"fading": "rayleigh", "shadowing_db": 4}],
    )
    direct = network["routing"] == "direct"
    if lora:
        network["radio"] = {"kind": "lora"} | some(
            spreading_factor=["auto" if direct else 8, 7],
            channels=[1, 2],
            demodulators=[1, 8],
            region=["none", "EU868"],
            interference=["energy", "power"],
        )
    else:
        network["radio"] = {"kind": "802.15.4"} | some(cca=["end", "window"])
    groups = [
        {"source": {"kind": "gaussian"}, "period": unit}
        | some(
            count=[1, 9, 70],
            arrivals=["periodic", "poisson"],
            placement=[{"kind": "disc", "radius": 2 * metres}, {"kind": "star", "radius": metres}],
            radio=[None, {"tx_dbm": 3, "payload_bytes": 40}],
            listen_share=[None, 0.3],
            battery=[None, 0.01 * unit],
            mean_life=[None, 8 * unit],
        )
        for _ in range(draw(st.integers(1, 2)))
    ]
    sites = [None, [(0, 0), (metres, 0), (0, -metres)]]
    centres = {name: {"thresholds": "wald"} | some(gateways=sites) for name in ("lfc", "efc")}
    if not lora and draw(st.booleans()):
        centres["learner"] = {"kind": "learning", "history": 2, "thresholds": "wald"}
    table = {"sensors": groups, "centres": centres, "network": network} | some(seed=range(99))
    length = (
        some(monitor=[{"duration": 5 * unit}])
        if draw(st.booleans())
        else {"test": {"max_time": 5 * unit}}
    )
    return make_plan(load_model(netsim.Scenario(**table, **length)))


def assert_same(plan, one, other, trials):
    for hypothesis in plan.hypotheses:
        first, second = (engine.simulate(plan, hypothesis, trials) for engine in (one, other))
        np.testing.assert_array_equal(first.records, second.records)
        np.testing.assert_array_equal(first.traffic, second.traffic)
        np.testing.assert_equal(first.counts, second.counts)
        np.testing.assert_equal(first.totals, second.totals)
        if plan.network:
            settled = sum(first.counts[what] for what in (*CAUSES, "in_flight"))
            np.testing.assert_array_equal(first.traffic[SENT], first.traffic[DELIVERED] + settled)


@settings(max_examples=250)
@given(networks() | radios())
def test_both_engines_agree_on_shared_networks_and_account_for_every_report(plan):
    assert_same(plan, choose_engine(plan, "simpy"), choose_engine(plan, "compiled"), range(2))
    for group, spent in zip(
        plan.network.nodes["group"],
        choose_engine(plan).simulate(plan, 0, range(1)).totals["energy"],
        strict=True,
    ):
        assert 0 <= spent <= 1e9 * plan.network.groups["battery"][group] + 1


@settings(max_examples=200)
@given(scenarios())
def test_both_engines_write_the_same_record_of_every_trial(scenario):
    plan = make_plan(load_model(scenario))
    assert_same(plan, choose_engine(plan, "simpy"), choose_engine(plan, "compiled"), range(5, 8))


def test_the_event_queue_gives_independent_links_the_same_fates():
    queued = netsim.run("lossy-star", {"sensors.0.faults": [{"kind": "dead", "at": 1e6}]})
    plain = netsim.run("lossy-star")
    assert queued.network
    assert (queued.centres, queued.packets) == (plain.centres, plain.packets)


@settings(max_examples=80)
@given(scenarios(in_lanes=True))
def test_lanes_agree_with_windows_over_many_trials(scenario):
    plan = make_plan(load_model(scenario))
    chosen = choose_engine(plan)
    assert chosen.schedule == "lanes"
    assert_same(plan, chosen, Engine("windows", windows.simulate, 1), range(600))


FOUR_LEVELS = {"kind": "file", "path": Path(__file__).parent / "stored/q4.json"}


def unlike(groups, count=1):
    shifts = np.linspace(0.6, 1.4, groups).tolist()
    common = {"flip": [0.01, 0.1], "count": count}
    return [{"source": {"kind": "gaussian", "shift": s}, **common} for s in shifts]


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"sensors.0.count": 1, "sensors.0.flip": [0.05, 0]},
        {"sensors.0.count": 400},
        {"sensors.0.source.shift": -1},
        {"sensors.0.count": 33, "sensors.0.period": 1e-6},  # phases tie
        {"sensors.0.count": 400, "sensors.0.period": 1e6},  # only their top bits do
        {"sensors.0.count": 1000},  # from here on, only the first to report are listed
        {"sensors.0.count": 1000, "test.max_time": 0.07},  # a cap before the list's end
        {"sensors.0.count": 1000, "test.max_time": 0.16},  # and one after it
        {"sensors.0.count": 300, "sensors.0.period": 1e-6},
        {"sensors.0.count": 5000, "sensors.0.period": 1e-5},  # several tie in their top bits
        {"sensors.0.count": 16_384, "test": {"alpha": 0.1, "beta": 0.1}},
        {"sensors": unlike(3, 300), "network": {"loss": 0.3, "delay": 0.02}},
        {"test.max_time": 5.55},
        {"test.max_time": 3270},  # the last cap whose counts fit 16 bits
        {"test.max_time": 1e5},
        {"centres.lfc.thresholds": [-0.1, 0.1], "centres.efc.thresholds": [-30, 1e-3]},
        {"sensors.0.flip": [2**-32, 0.1]},
        {"sensors": unlike(3)},
        {"sensors": unlike(9), "network.loss": 0.3},
        {"sensors.0.quantizer": FOUR_LEVELS, "sensors.0.flip": [0, 0]},
    ],
)
def test_each_way_of_stepping_lanes_agrees_with_windows(overrides):
    wald = {"centres.lfc.thresholds": "wald", "centres.efc.thresholds": "wald"}
    plan = make_plan(load_model("paper/optimal", wald | overrides))
    chosen = choose_engine(plan)
    assert chosen.schedule == "lanes"
    assert_same(plan, chosen, Engine("windows", windows.simulate, 1), range(7, 4500))


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("paper/optimal", {}),
        ("lossy-star", {"sensors.0.count": 3000, "trials": 2}),
        ("lossy-star", {"monitor.duration": 150, "network.jitter": 30, "trials": 2}),
    ],
)
def test_the_result_depends_on_neither_engine_nor_threads(scenario, overrides):
    overrides = {"trials": 50} | overrides
    expected = netsim.run(scenario, overrides, engine="simpy").to_dict() | {"engine": "compiled"}
    for threads in (1, 2, 7):
        assert netsim.run(scenario, overrides, threads=threads).to_dict() == expected
    assert netsim.run(scenario, overrides, seed=2).fingerprint != expected["fingerprint"]


def test_adding_a_centre_or_a_sensor_leaves_other_streams_alone():
    alone = netsim.run("lossy-star", {"centres": {"lfc": {}}}, trials=200)
    group = netsim.load("lossy-star").sensors[0].model_dump()
    sleeper = group | {"name": "sleeper", "count": 1, "period": 1e7}
    more = {"centres": {"eve": {"kind": "mismatched"}, "lfc": {}}, "sensors": [sleeper, group]}
    assert netsim.run("lossy-star", more, trials=200).centres["lfc"] == alone.centres["lfc"]
