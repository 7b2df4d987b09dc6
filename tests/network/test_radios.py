"""The radios against their standards, and against answers worked out by hand."""

import math

import duckdb
import numpy as np
import pytest
from scipy.stats import poisson

import netsim
from netsim.engines.importance import prepare
from netsim.network.radio.curves import ISOLATION_DB, NOISE, bit_error_rate
from netsim.scenario.radio.kinds import Lora

FREE = {"exponent": 2, "reference_db": 55}
"""802.15.4 reaches 100 m."""
CITY = {"exponent": 3, "reference_db": 30}


def study(network, duration, *groups, centres=None):
    return netsim.Scenario(
        sensors=list(groups),
        centres=centres or {"lfc": {}},
        network=network,
        monitor={"duration": duration},
    )


def at(x, y=0, **group):
    return {"placement": {"kind": "star", "radius": 1e-3, "around": [x, y]}, **group}


def delivered(scenario):
    return netsim.run(scenario).network.delivery_ratio.value


def frames(scenario, folder):
    result = netsim.run(scenario, out=folder, trace=True)
    return result, duckdb.read_parquet(str(folder / "packets.parquet")).order("time").fetchnumpy()


def lora(**radio):
    return {"kind": "lora", **radio}


def test_one_frame_in_a_hundred_is_lost_at_the_sensitivity():
    assert (1 - bit_error_rate(1 / NOISE)) ** 160 == pytest.approx(0.99, abs=2e-4)
    network = {"radio": {"kind": "802.15.4", "payload_bytes": 3}, "path_loss": FREE}
    assert delivered(study(network, 1e5, at(100))) == pytest.approx(0.99, abs=0.001)


def test_interferers_too_weak_to_hear_add_up():
    """Each is 10 dB under the noise, on the air all the time, and stands at the same distance."""

    def ratio(rivals):
        talkers = at(0, 331.3, count=rivals, period=4.9e-3, radio={"payload_bytes": 116})
        network = {"radio": "802.15.4", "mac": "aloha", "path_loss": FREE}
        plan = prepare(study(network, 60, at(100, period=0.01), talkers))
        totals = netsim.engines.runner.choose_engine(plan).simulate(plan, 0, range(20)).totals
        return totals["received"][0, 0] / totals["made"][0]

    def expected(rivals):
        return (1 - bit_error_rate(1 / (NOISE + rivals * 0.0911 * 4256 / 4900))) ** 176

    assert ratio(1) == pytest.approx(expected(1), abs=0.01)
    assert ratio(6) == pytest.approx(expected(6), abs=0.05)
    assert ratio(6) < 0.7


def test_a_receiver_keeps_the_first_frame_unless_capture_is_asked_for(tmp_path):
    near, far = (at(x, arrivals="poisson", period=0.01, name=f"at{x}") for x in (5, 50))
    network = {"radio": "802.15.4", "mac": "aloha", "path_loss": FREE}

    def losses(**more):
        _, sent = frames(study(network | more, 200, near, far), tmp_path / str(len(more)))
        return np.mean(sent["outcome"][sent["sender"] == "at5-0"] != "received")

    assert losses() == pytest.approx(0.0704 * (1 - 0.0704), rel=0.1)
    assert losses(capture_db=10) == 0


@pytest.mark.parametrize(
    ("payload", "settings", "microseconds"),
    [
        (7, {}, 192 + 768 + 192),  # turnaround, frame, SIFS
        (8, {}, 192 + 800 + 640),  # LIFS
        (8, {"retries": 1}, 192 + 800 + 192 + 352 + 640),  # the acknowledgement, then LIFS
        (8, {"retries": 9, "loss": 1}, 192 + 800 + 864),  # macAckWaitDuration
    ],
)
def test_a_saturated_sender_keeps_the_standards_times(payload, settings, microseconds, tmp_path):
    radio = {"kind": "802.15.4", "payload_bytes": payload}
    network = {"radio": radio, "macMinBE": 0, **settings}
    _, sent = frames(study(network, 0.2, {"period": 9e-4}), tmp_path)
    assert np.diff(sent["time"]) == pytest.approx((128 + microseconds) * 1e-6)


@pytest.mark.parametrize("backoffs", [0, 4])
def test_a_channel_access_failure_drops_the_frame_without_a_retry(backoffs):
    def jammer(world):
        yield world.jam(100)

    network = {"radio": "802.15.4", "macMaxFrameRetries": 7, "macMaxCSMABackoffs": backoffs}
    group = {"listen_share": 0, "radio": {"sleep_watts": 0, "wake_seconds": 0}, "battery": 1}
    result = netsim.run(study(network, 50, group), custom=netsim.Custom(processes=[jammer]))
    assert (result.network.dropped["channel_busy"], result.network.transmissions) == (50, 0)
    watts = (backoffs + 1) * 128e-6 * 0.0564
    assert result.network.projected_lifetime == pytest.approx(1 / watts, rel=1e-3)


def test_a_relay_cannot_hear_while_it_sends(tmp_path):
    network = {"radio": "802.15.4", "mac": "aloha", "path_loss": FREE, "routing": "tree"}
    groups = (at(x, arrivals="poisson", period=0.01, name=f"at{x}") for x in (60, 120))
    _, sent = frames(study(network, 20, *groups), tmp_path)
    relay, leaf = (sent["time"][sent["sender"] == f"at{x}-0"] for x in (60, 120))
    nearest = relay[np.abs(relay - leaf[:, None]).argmin(axis=1)]
    deaf = np.abs(nearest - leaf) < 704e-6 + 192e-6 - 1e-9
    outcomes = sent["outcome"][sent["sender"] == "at120-0"]
    forwarded_at_once = np.isclose(nearest - leaf, 704e-6 + 192e-6)
    assert set(outcomes[deaf & ~forwarded_at_once][:-1]) == {"receiver_busy"}
    assert np.mean(outcomes[~deaf] == "received") > 0.97


@pytest.mark.parametrize("mac", ["slotted", "tdma"])
def test_a_slot_holds_its_acknowledgement(mac):
    network = {"radio": "802.15.4", "mac": mac, "retries": 3}
    result = netsim.run(study(network, 20, {"count": 100, "period": 0.16 if mac == "tdma" else 1}))
    assert result.network.delivery_ratio.value > 0.99
    assert result.network.acknowledgements == pytest.approx(result.packets.delivered, abs=1)


def test_each_lora_sensor_takes_the_least_factor_at_its_best_gateway(tmp_path):
    gateways = [[0, 0], [6000, 0]]
    group = {"count": 500, "period": 900, "placement": {"kind": "disc", "radius": 12_000}}
    network = {"radio": lora(spreading_factor="auto"), "path_loss": CITY}
    result = netsim.run(
        study(network, 9000, group, centres={"lfc": {"gateways": gateways}}), out=tmp_path
    )
    nodes = duckdb.read_parquet(str(tmp_path / "nodes.parquet")).fetchnumpy()
    distances = np.min([np.hypot(nodes["x"] - x, nodes["y"] - y) for x, y in gateways], axis=0)
    dbm = 13 - 30 - 30 * np.log10(distances)
    too_weak = (dbm[:, None] < [-123, -126, -129, -132, -133, -136]).sum(axis=1)
    np.testing.assert_array_equal(nodes["spreading_factor"], np.minimum(7 + too_weak, 12))
    assert result.network.out_of_range == (too_weak == 6).sum() > 0
    assert result.network.dropped["weak_signal"] == pytest.approx(10 * (too_weak == 6).sum(), abs=3)
    assert "Out of range" in str(result)


@pytest.mark.parametrize("channels", [1, 3])
def test_lora_without_capture_is_aloha_on_each_channel(channels):
    radio = lora(channels=channels, interference="overlap", region="none")
    group = {"count": 2000, "period": 300, "arrivals": "poisson"}
    load = 2000 * Lora().airtime(5) / 300 / channels
    assert delivered(study({"radio": radio}, 3e4, group)) == pytest.approx(
        math.exp(-2 * load), abs=0.005
    )


@pytest.mark.parametrize("demodulators", [1, 4, 8])
def test_a_gateways_demodulators_block_by_erlangs_formula(demodulators):
    radio = lora(demodulators=demodulators, isolation_db=[[-200] * 6] * 6)
    group = {"count": 20_000, "period": 200, "arrivals": "poisson"}
    load = 100 * Lora().airtime(5)
    blocked = poisson.pmf(demodulators, load) / poisson.cdf(demodulators, load)
    result = netsim.run(study({"radio": radio}, 1500, group))
    assert result.network.dropped["receiver_busy"] / result.packets.sent == pytest.approx(
        blocked, abs=0.005
    )


@pytest.mark.parametrize(("excess_db", "survives"), [(-0.5, True), (0.5, False)])
def test_a_factor_survives_another_up_to_the_isolation(excess_db, survives):
    """Short SF7 frames lie wholly within an SF12 sender's, which fill nearly all the time."""
    loud = {"spreading_factor": 12, "tx_dbm": -ISOLATION_DB[0][5] + excess_db, "payload_bytes": 200}
    radio = lora(tx_dbm=0, channels=1, region="none", receive_windows=False)
    groups = {"period": 1.01}, {"period": Lora(spreading_factor=12).airtime(200), "radio": loud}
    result = netsim.run(study({"radio": radio}, 1000, *groups))
    assert result.network.dropped["collision"] == pytest.approx(0 if survives else 990, abs=10)


def test_eu868_holds_a_sender_to_one_percent_and_counts_what_it_drops():
    result = netsim.run(study({"radio": "lora"}, 3600, {"period": 1}))
    assert result.network.transmissions * Lora().airtime(5) == pytest.approx(36, abs=0.06)
    assert result.network.dropped["queue_full"] > 2800
    assert "duty cycle" in str(result)


def test_a_thousand_lora_sensors_a_second_mostly_fail():
    assert delivered(study({"radio": "lora"}, 300, {"count": 1000})) < 0.05
    free = {"radio": lora(region="none", receive_windows=False), "mac": "ideal"}
    assert delivered(study(free, 30, {"count": 1000})) == 1


def test_an_unconfirmed_uplink_pays_for_both_windows():
    network = {"radio": lora(sleep_watts=0)}
    joules = netsim.run(study(network, 6000, {"period": 60})).network.energy_per_report
    listening = 3 * 0.4e-3 + 8 * 2**7 / 125e3 + 8 * 2**12 / 125e3
    assert joules == pytest.approx(0.051456 * 0.0957 + listening * 0.03564, rel=1e-3)


def test_a_confirmed_uplink_is_repeated_after_its_windows_and_the_timeout(tmp_path):
    network = {"radio": lora(region="none"), "retries": 1, "loss": 1}
    _, sent = frames(study(network, 6e4, {"period": 60}), tmp_path)
    waits = np.diff(sent["time"])[::2] - 0.051456
    assert (waits.min(), waits.max()) == pytest.approx((3, 5), abs=0.02)


def test_a_gateways_duty_cycle_limits_its_acknowledgements():
    result = netsim.run(study({"radio": "lora", "retries": 2}, 3600, {"count": 200, "period": 60}))
    most = 3600 * (0.01 / 0.041216 + 0.1 / 0.991232)
    assert 0.85 * most < result.network.acknowledgements <= most + 2
    assert result.network.transmissions > 2.5 * result.packets.sent
    assert result.network.dropped["receiver_busy"] > 0


@pytest.mark.parametrize("radio", ["802.15.4", "lora"])
def test_any_of_a_centres_gateways_will_do_and_a_packet_counts_once(radio):
    network = {"radio": lora(sensitivity_dbm=-95, tx_dbm=0) if radio == "lora" else radio}
    network["path_loss"] = FREE | {"fading": "rayleigh"}
    ring = [[100, 0], [0, 100], [-100, 0]]
    centres = {"lfc": {"gateways": ring}, "one": {"kind": "informed", "position": ring[0]}}
    centres["two"] = {"kind": "mismatched", "gateways": ring[1:]}
    result = netsim.run(study(network, 1e6, at(0, period=10), centres=centres))
    heard = {name: centre.heard for name, centre in result.centres.items()}
    if radio == "lora":
        assert heard["one"] == pytest.approx(math.exp(-1), abs=0.005)
    assert heard["two"] == pytest.approx(1 - (1 - heard["one"]) ** 2, abs=0.007)
    assert heard["lfc"] == pytest.approx(1 - (1 - heard["one"]) ** 3, abs=0.007)


def test_the_reference_distance_only_restates_the_law():
    def gains(**path_loss):
        network = {"radio": "lora", "path_loss": {"exponent": 2.08, **path_loss}}
        return prepare(study(network, 1, at(500, period=60))).network.geometry.gains

    assert gains(reference_distance=40, reference_db=127.41) == pytest.approx(
        gains(reference_db=94.087), rel=1e-3
    )


def test_a_relay_hears_the_shadowing_that_its_route_was_chosen_by():
    network = {"radio": lora(sensitivity_dbm=-95, tx_dbm=0), "mac": "ideal", "routing": "tree"}
    network["path_loss"] = FREE | {"shadowing_db": 8}
    group = {"count": 300, "period": 1e4, "placement": {"kind": "disc", "radius": 400}}
    result = netsim.run(study(network, 1e5, group))
    assert result.network.transmissions > 1.5 * result.packets.delivered > 0
    assert result.network.dropped["weak_signal"] == 0


def test_transmit_power_costs_energy():
    def joules(dbm):
        radio = lora(tx_dbm=dbm, receive_windows=False, sleep_watts=0, wake_seconds=0)
        return netsim.run(study({"radio": radio}, 600, {"period": 60})).network.energy_per_report

    assert joules(20) / joules(13) == pytest.approx(120 / 29)


def test_low_power_listening_has_an_optimum():
    def joules(interval):
        network = {
            "radio": "802.15.4",
            "path_loss": FREE,
            "routing": "tree",
            "wake_interval": interval,
        }
        groups = (
            at(x, period=30, arrivals="poisson", listen_share=1e-3 / interval) for x in (60, 120)
        )
        return netsim.run(study(network, 3e5, *groups)).network.energy_per_report

    # Two nodes wake for 2.2 ms in each interval, and one waits half an interval every 30 s.
    best = math.sqrt(2 * 2.2e-3 * 2 * 30)
    assert joules(best) < min(joules(best / 1.5), joules(best * 1.5))


def test_a_relay_stays_awake_for_all_that_a_sender_holds():
    network = {"radio": "802.15.4", "path_loss": FREE, "routing": "tree", "retries": 3}
    result = netsim.run(
        study(network, 500, *(at(x, period=0.2, listen_share=1e-3) for x in (60, 120)))
    )
    assert result.network.in_flight < 8
    assert result.network.latency["p99"].value < 1.1


def test_queues_that_grow_are_named():
    assert "not keeping up" in str(netsim.run(study({"radio": "802.15.4"}, 1, {"period": 1e-3})))


def test_a_margin_raises_the_chosen_factor():
    def factors(margin):
        network = {"radio": lora(spreading_factor="auto", margin_db=margin), "path_loss": CITY}
        return prepare(study(network, 1, at(3000, period=900))).network.spreading_factors

    assert [*factors(0), *factors(5), *factors(40)] == [7, 9, 12]  # it arrives at -121.3 dBm


def test_a_study_of_the_network_alone_shows_no_decisions(tmp_path):
    scenario = {"sensors": [{"count": 5, "period": 2}], "network": {"radio": "802.15.4"}}
    result = netsim.run(netsim.Scenario(**scenario), out=tmp_path)
    assert (result.centres["lfc"].decisions, result.packets.sent) == (None, 500)
    assert "H0" not in str(result)
    assert netsim.run(tmp_path / "scenario.toml").to_dict() == result.to_dict()


def test_a_textbook_sensor_out_of_range_is_counted():
    result = netsim.run(study({"path_loss": FREE}, 100, at(50), at(500)))
    assert (result.network.out_of_range, result.network.dropped["weak_signal"]) == (1, 100)
    assert delivered(study({"path_loss": FREE, "routing": "tree"}, 100, at(500))) == 0


def test_a_stored_duty_cycle_is_still_the_share_of_listening():
    group = {"duty_cycle": 0.25, "period": 60}
    assert study({"radio": "802.15.4"}, 1, group).sensors[0].listen_share == 0.25
    written_out = study({"radio": "lora"}, 1, group | {"airtime_share": 1.0})
    assert written_out.sensors[0].listen_share == 0.25


@pytest.mark.parametrize(
    ("network", "group", "message"),
    [
        ({"radio": "lora"}, {"duty_cycle": 0.01}, "airtime_share for the limit on sending"),
        ({"radio": lora(spreading_factor=10, payload_bytes=52)}, {}, "EU868 allows 51 at SF10"),
        ({"radio": lora(payload_bytes=116)}, {"radio": {"spreading_factor": 9}}, "115 at SF9"),
        ({"radio": lora(spreading_factor="auto", sensitivity_dbm=-130)}, {}, "six values"),
        ({"radio": lora(sensitivity_dbm=[-120, -130])}, {}, "six for SF7 to SF12"),
        ({"radio": "802.15.4"}, {"radio": {"spreading_factor": 9}}, "has no spreading_factor"),
        ({"airtime": 0.1}, {"radio": {"tx_dbm": 9}}, "settings of network.radio"),
        ({"radio": "802.15.4", "macMinBE": 6}, {}, "at most macMaxBE"),
        (
            {"radio": "802.15.4", "path_loss": {}, "routing": "tree"},
            {"listen_share": 1e-7},
            "needs 0.000128 s",
        ),
        ({"loss": 0.1}, {}, "has no source"),
        ({"radio": "lora", "duty_cycle": 0.01}, {}, "airtime_share limits sending"),
        ({"radio": "802.15.4", "retries": 1, "macMaxFrameRetries": 3}, {}, "only one"),
    ],
)
def test_a_mistake_is_named(network, group, message):
    with pytest.raises(netsim.InputError, match=message):
        prepare("network/lr-wpan", {"network": network, "sensors": [{"period": 60} | group]})
