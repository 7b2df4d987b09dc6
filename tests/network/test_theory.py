"""Each network model against its textbook answer."""

import math

import duckdb
import numpy as np
import pytest

import netsim
from netsim.engines.batch import DELIVERED, SENT
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine
from netsim.network.state import CAUSES
from netsim.scenario.radio.kinds import Ieee802154, Lora

COIN = {"kind": "bernoulli", "p": 0.7, "q": 0.3}
LFC_ALONE = {"centres": {"lfc": {}}}


def stream(network, duration, centres=None, **group):
    return netsim.Scenario(
        seed=3,
        trials=20,
        sensors=[{"source": COIN, **group}],
        centres=centres or {"lfc": {}},
        network=network,
        monitor={"duration": duration},
    )


def covers(estimate, exact):
    """Within twice the 95% interval, which must itself be narrow."""
    margin = max(estimate.high - estimate.value, estimate.value - estimate.low)
    return abs(estimate.value - exact) <= 2 * margin < 0.05 * exact


def traced(scenario, folder):
    result = netsim.run(scenario, trials=1, out=folder, trace=True)
    return result, duckdb.read_parquet(str(folder / "packets.parquet"))


@pytest.mark.parametrize("load", [0.1, 0.5, 1.0])
@pytest.mark.parametrize(("mac", "vulnerable_airtimes"), [("aloha", 2), ("slotted", 1)])
def test_aloha_delivers_exp_minus_the_load(mac, vulnerable_airtimes, load):
    scenario = stream({"mac": mac, "airtime": load / 2000}, 10, count=2000, arrivals="poisson")
    ratio = netsim.run(scenario).network.delivery_ratio
    assert covers(ratio, math.exp(-vulnerable_airtimes * load))


def test_tdma_never_collides_and_waits_half_a_frame():
    network = netsim.run(stream({"mac": "tdma", "airtime": 1e-3}, 30, count=1000)).network
    assert network.collisions == sum(network.dropped.values()) == 0
    assert network.latency["p50"].value == pytest.approx(0.501, rel=0.03)


def test_csma_beats_aloha_until_its_senders_are_hidden():
    def ratio(mac, radius):
        network = {"mac": mac, "airtime": 704e-6, "backoff": 320e-6, "path_loss": {}}
        placement = {"kind": "star", "radius": radius}
        scenario = stream(network, 20, count=300, arrivals="poisson", placement=placement)
        return netsim.run(scenario).network.delivery_ratio.value

    assert ratio("aloha", 10) + 0.05 < ratio("csma", 65) < ratio("csma", 10) - 0.1


def test_with_capture_the_near_sensors_lose_only_to_each_other():
    groups = [
        {
            "source": COIN,
            "count": 500,
            "arrivals": "poisson",
            "placement": {"kind": "star", "radius": r},
        }
        for r in (2, 60)
    ]
    network = {"mac": "aloha", "airtime": 5e-4, "path_loss": {}, "capture_db": 10}
    scenario = netsim.Scenario(sensors=groups, network=network, monitor={"duration": 20}, trials=20)
    assert covers(netsim.run(scenario).network.delivery_ratio, (math.exp(-0.5) + math.exp(-1)) / 2)


@pytest.mark.parametrize("retries", [0, 1, 3])
def test_retries_deliver_one_minus_loss_to_the_power_of_the_tries(retries):
    scenario = stream({"loss": 0.6, "retries": retries, "airtime": 1e-3}, 1000, count=10)
    assert covers(netsim.run(scenario).network.delivery_ratio, 1 - 0.6 ** (retries + 1))


def test_each_retry_is_another_chance_to_overhear_but_never_counts_twice(tmp_path):
    centres = {"lfc": {}, "efc": {"link": {"loss": 0.7}}}
    network = {"retries": 2, "ack_loss": 1, "airtime": 1e-3}
    result = netsim.run(stream(network, 500, centres, count=10), out=tmp_path)
    nodes = duckdb.read_parquet(str(tmp_path / "nodes.parquet"))
    [(made, lfc, efc)] = nodes.aggregate(
        "sum(reports), sum(heard_by_lfc), sum(heard_by_efc)"
    ).fetchall()
    assert result.network.transmissions == pytest.approx(3 * made, abs=30)
    assert lfc == made - result.network.in_flight
    assert efc / made == pytest.approx(1 - 0.7**3, abs=0.005)


def test_gilbert_elliott_has_its_mean_loss_and_burst_length(tmp_path):
    _, trace = traced(stream({"loss": 0.2, "burst": 6}, 400_000), tmp_path)
    lost = trace.order("time").select("outcome = 'link_loss' AS lost").fetchnumpy()["lost"]
    bursts = np.count_nonzero(np.diff(lost.astype(int)) == 1)
    assert (lost.mean(), lost.sum() / bursts) == pytest.approx((0.2, 6), rel=0.03)


def test_rayleigh_outage():
    network = {"path_loss": {"exponent": 3, "reference_db": 40, "fading": "rayleigh"}}
    scenario = stream(network, 1000, count=10, placement={"kind": "star", "radius": 50})
    mean_margin = 10 ** ((0 - 40 - 30 * math.log10(50) + 95) / 10)
    assert covers(netsim.run(scenario).network.delivery_ratio, math.exp(-1 / mean_margin))


def test_shadowing_has_its_deviation():
    scenario = stream({"path_loss": {"shadowing_db": 6}}, 1, count=5000)
    assert np.std(10 * np.log10(prepare(scenario).network.geometry.gains)) == pytest.approx(
        6, rel=0.04
    )


@pytest.mark.parametrize(
    ("spreading_factor", "payload", "milliseconds"),
    [(7, 0, 46.336), (7, 10, 61.696), (9, 10, 205.824), (10, 51, 698.368), (12, 10, 1482.752)],
)
def test_lora_airtime_by_semtechs_formula(spreading_factor, payload, milliseconds):
    assert Lora(spreading_factor=spreading_factor).airtime(payload) == pytest.approx(
        milliseconds / 1e3
    )


def test_the_longest_802154_frame_takes_4256_microseconds():
    assert Ieee802154().airtime(116) == pytest.approx(4.256e-3)


def test_a_matched_centre_accounts_for_bit_errors():
    overrides = {"network.bit_error": 0.05} | LFC_ALONE
    noisy = netsim.run("paper/plain", overrides, trials=100_000).centres["lfc"]
    assert noisy.thresholds == pytest.approx(
        netsim.run("paper/symmetric").centres["lfc"].thresholds
    )
    assert covers(noisy.h1.samples, 58.0328)


@pytest.mark.parametrize(
    "network",
    [{"loss": 0.5, "burst": 10}, {"mac": "aloha", "airtime": 0.05}, {"symbols_per_packet": 7}],
)
def test_a_network_that_ignores_the_symbols_only_stretches_time(network):
    overrides = {"network": network, "sensors.0.arrivals": "poisson", "test": {"alpha": 1e-3}}
    lfc = netsim.run("paper/optimal", overrides | LFC_ALONE, trials=30_000).centres["lfc"]
    assert covers(lfc.h0.samples, 28.4292)
    assert covers(lfc.h1.samples, 26.9566)
    assert lfc.h0.error.low < 0.000986 < lfc.h0.error.high
    assert lfc.h0.time.low > 1.2 * 2.843


def test_energy_is_what_the_trace_adds_up_to(tmp_path):
    network = {"radio": "802.15.4", "mac": "ideal", "retries": 2, "loss": 0.3}
    _, trace = traced(stream(network, 200, count=5, listen_share=0.01), tmp_path)
    frames = trace.aggregate("sender, count(*), count_if(outcome = 'received')").fetchall()
    spent = dict(duckdb.sql(f"SELECT sensor, joules FROM '{tmp_path}/nodes.parquet'").fetchall())
    airtime, waking, listening = 22 * 32e-6, 1.2e-3, 0.01 + 1.2e-3
    idle = listening * 0.0564 + (1 - listening) * 60e-6
    for sensor, sent, answered in frames:
        receiving = sent * waking + answered * 544e-6 + (sent - answered) * 864e-6
        busy = sent * airtime * 0.0522 + receiving * 0.0564
        assert spent[sensor] == pytest.approx(
            busy + idle * (200 - sent * airtime - receiving), 1e-4
        )


def test_a_battery_lasts_its_joules_over_its_mean_power():
    watts = 0.01 * 0.0522 + 0.99 * 60e-6
    short, long = (stream({"airtime": 0.01}, seconds, battery=1.0) for seconds in (500, 5000))
    assert netsim.run(short).network.projected_lifetime == pytest.approx(1 / watts, rel=0.005)
    assert netsim.run(long).network.lifetime.value == pytest.approx(1 / watts, abs=1)


def test_the_first_of_random_failures_is_exponential():
    network = netsim.run(stream({}, 200, count=10, mean_life=50, period=10), trials=20_000).network
    assert covers(network.lifetime, 5)


def test_clocks_drift_within_their_tolerance(tmp_path):
    _, trace = traced(stream({}, 10, count=500, drift_ppm=100), tmp_path)
    spans = trace.aggregate("(max(time) - min(time)) / (count(*) - 1) AS period", "sender")
    errors = (spans.fetchnumpy()["period"] - 1) * 1e6
    assert (errors.min(), errors.max()) == pytest.approx((-100, 100), abs=2)


def test_faulty_sensors_mislead_the_centre():
    def decisions(fault):
        return netsim.run(stream({}, 1000, faults=[fault])).centres["lfc"].decisions

    assert decisions({"kind": "stuck", "symbol": 1}).h1 == 20 * (1000 // 9)
    halfway = decisions({"kind": "inverted", "at": 500})
    assert halfway.h1 == pytest.approx(halfway.h0, rel=0.2)


def test_an_eavesdropper_hears_only_its_taps():
    centres = {"lfc": {}, "efc": {"kind": "informed", "taps": ["sensor-1", "sensor-4"]}}
    lfc, efc = netsim.run(stream({}, 2000, centres, count=10)).centres.values()
    assert efc.decisions.h0 == pytest.approx(lfc.decisions.h0 / 5, rel=0.03)


def test_a_full_queue_drops_what_the_link_cannot_carry():
    scenario = stream({"airtime": 0.5, "queue": 0}, 5000, arrivals="poisson")
    network = netsim.run(scenario).network
    assert covers(network.delivery_ratio, 1 / 1.5)  # Erlang's loss formula
    assert network.dropped["queue_full"] == sum(network.dropped.values())


def test_a_tree_is_rebuilt_when_a_relay_dies(tmp_path):
    (tmp_path / "xy.csv").write_text("x,y\n50,0\n50,30\n100,0\n150,0\n")
    faults = [
        {"kind": "dead", "sensors": [0], "at": 10},
        {"kind": "dead", "sensors": [1], "at": 20},
    ]
    placement = {"kind": "file", "path": tmp_path / "xy.csv"}
    network = {"routing": "tree", "path_loss": {}, "airtime": 1e-6}
    scenario = stream(network, 30, count=4, placement=placement, faults=faults)
    result, trace = traced(scenario, tmp_path / "out")
    hops = trace.filter("origin = 'sensor-3'").aggregate(
        "time // 10 >= 1, sender, receiver, count(*)"
    )
    assert sorted(hops.fetchall()) == [
        (False, "sensor-0", "lfc", 10),
        (False, "sensor-2", "sensor-0", 10),
        (False, "sensor-3", "sensor-2", 10),
        (True, "sensor-1", "lfc", 10),
        (True, "sensor-2", "sensor-1", 10),
        (True, "sensor-3", "sensor-2", 10),
    ]
    assert result.network.dropped["no_route"] == 20
    assert "<svg" in (tmp_path / "out/map.svg").read_text()


def test_the_tree_has_the_least_costs():
    from scipy.sparse.csgraph import dijkstra

    network = {"routing": "tree", "path_loss": {"fading": "rayleigh"}}
    layout = prepare(
        stream(network, 1, count=400, placement={"kind": "disc", "radius": 250})
    ).network
    places = np.vstack([[0, 0], layout.geometry.positions])
    lengths = (
        np.maximum(np.linalg.norm(places[:, None] - places, axis=2), 1) / layout.geometry.range
    )
    costs = np.where(lengths <= 1, np.exp(np.minimum(lengths, 1) ** 3), 0)
    assert layout.nodes["cost"] / 2**20 == pytest.approx(dijkstra(costs, indices=0)[1:], rel=1e-5)


def test_the_grid_finds_the_same_clashes_as_comparing_all_senders():
    network = {"routing": "tree", "path_loss": {}, "mac": "csma", "airtime": 7e-4, "retries": 2}
    plan = prepare(
        stream(network, 5, count=900, period=5, placement={"kind": "grid", "spacing": 45})
    )
    assert plan.network.settings["grid_columns"][0] > 3
    gridded = choose_engine(plan).simulate(plan, 0, range(2))
    plan.network.settings["grid_columns"] = plan.network.nodes["cell"] = 0
    whole = choose_engine(plan).simulate(plan, 0, range(2))
    assert gridded.counts["collisions"].min() > 100
    np.testing.assert_array_equal(gridded.totals["received"], whole.totals["received"])
    settled = sum(gridded.counts[what] for what in (*CAUSES, "in_flight"))
    np.testing.assert_array_equal(gridded.traffic[SENT], gridded.traffic[DELIVERED] + settled)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"network.airtime": 11}, "airtime of 11 s is longer than the period of 10 s"),
        ({"network.mac": "tdma", "network.airtime": 0.1}, "TDMA frame does not fit"),
        ({"network": {"mac": "aloha"}}, "needs a positive airtime"),
        ({"network.radio": "zigbee"}, "network.radio: unknown kind 'zigbee'"),
        ({"network.loss": 0.9, "network.burst": 2}, "needs a burst of at least 9"),
        ({"centres.efc.taps": ["meter-64"]}, "no sensor or group 'meter-64'"),
        ({"sensors.0.faults": [{"kind": "dead", "sensors": [64]}]}, "sensors are 0 to 63"),
        ({"network.radio": {"kind": "802.15.4", "payload_bytes": 117}}, "does not fit"),
    ],
)
def test_a_network_that_cannot_work_is_named_before_the_run(overrides, message):
    with pytest.raises(netsim.InputError, match=message):
        prepare("network/lifetime", overrides)


@pytest.mark.parametrize("count", [1, 2])
def test_the_smallest_networks_have_a_map(count, tmp_path):
    netsim.run(stream({"path_loss": {}}, 5, count=count), out=tmp_path)
    assert "<svg" in (tmp_path / "map.svg").read_text()


def test_a_century_of_energy_does_not_overflow():
    scenario = stream({"airtime": 1e-3}, 4e9, count=1000, period=1e7, listen_share=1)
    result = netsim.run(scenario, trials=1)
    decisions = sum(dict(result.centres["lfc"].decisions).values())
    assert result.network.energy_per_decision.value * decisions == pytest.approx(4e12 * 0.0564)


def test_keys_that_have_no_effect_are_named():
    result = netsim.run("network/retries", {"centres.efc.position": [1e5, 0]}, trials=1)
    assert "no effect without network.path_loss" in str(result)


def test_a_battery_still_empties_after_the_sensors_fall_silent():
    group = {"source": {"kind": "bernoulli", "p": 1, "q": 0}, "battery": 0.564, "listen_share": 1}
    centres = {"lfc": {}, "efc": {"link": {"loss": 1, "delay": 5}}}
    scenario = netsim.Scenario(sensors=[group], centres=centres, race={"cover": 0}, trials=3)
    assert netsim.run(scenario).network.lifetime.value == pytest.approx(10)
