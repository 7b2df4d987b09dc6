"""What a user's process can do to a SimPy world, against the compiled engine or theory."""

import math

import pytest
import simpy

import netsim
from netsim import Custom, InputError

LINE = {"kind": "grid", "spacing": 50, "columns": 3, "around": [100, 0]}
"""Sensors at 50, 100 and 150 m. The radio reaches 67 m."""
TREE = {"radio": "802.15.4", "mac": "csma", "retries": 2, "routing": "tree", "path_loss": {}}


def scenario(network, duration=20, centres=None, **group):
    return netsim.Scenario(
        sensors=[{"name": "m", "count": 3, "source": {"kind": "gaussian"}, **group}],
        centres=centres or {"lfc": {}},
        network=network,
        monitor={"duration": duration},
    )


def run(scenario, *processes, **parts):
    result = netsim.run(scenario, custom=Custom(processes=processes, **parts))
    if network := result.network:
        settled = sum(network.dropped.values()) + network.in_flight + (network.aggregated or 0)
        assert result.packets.sent == result.packets.delivered + settled
    return result


def off(sensor, start, end=None):
    def process(world):
        yield world.wait(start)
        world.sensor(sensor).on = False
        if end:
            yield world.wait(end - start)
            world.sensor(sensor).on = True

    return process


def measured(result):
    """The network's figures without the intervals from replicates, which own parts do not get."""
    ends = {"low", "high"}
    return result.network.model_dump(exclude={"delivery_ratio": ends, "latency": {"__all__": ends}})


def test_a_relay_that_is_switched_off_is_as_one_that_died():
    dead = netsim.run(
        scenario(TREE, placement=LINE, faults=[{"kind": "dead", "sensors": [0], "at": 5}])
    )
    switched = run(scenario(TREE, placement=LINE), off("m-0", 5))
    assert switched.network.dropped["no_route"] == 2 * 15
    assert (switched.packets, switched.fingerprint) == (dead.packets, dead.fingerprint)
    assert switched.network.energy_per_decision == dead.network.energy_per_decision
    assert switched.network.died is None


def test_a_relay_that_returns_relays_again():
    result = run(scenario(TREE, placement=LINE), off("m-0", 5, 12))
    assert (result.packets.sent, result.packets.delivered) == (60 - 7, 60 - 3 * 7)


def test_a_battery_is_spared_while_its_node_is_off():
    draining = scenario({"radio": "802.15.4"}, 60, count=1, battery=1.0, duty_cycle=1)
    plain, rested = netsim.run(draining), run(draining, off("m-0", 5, 25))
    assert rested.network.lifetime.value == pytest.approx(
        plain.network.lifetime.value + 20, abs=0.01
    )
    assert measured(run(draining, off("m-0", 30, 31))) == measured(plain)


def test_switching_in_mid_frame_keeps_the_accounts():
    def flicker(world):
        while True:
            sensor = world.sensors[0].random.choice(world.sensors)
            sensor.on = not sensor.on
            yield world.wait(sensor.random.expovariate(1500))

    result = run(scenario(TREE, 1, placement=LINE, period=0.004), flicker)
    assert result.network.dropped["node_dead"] > 20
    assert result.packets.delivered > 0


@pytest.mark.parametrize("who", ["lfc", "efc", "m-0"])
def test_a_node_that_moves_at_the_start_is_as_one_placed_there(who, tmp_path):
    def placed(spots):
        (tmp_path / "xy.csv").write_text("x,y\n{},{}\n100,0\n150,0\n".format(*spots["m-0"]))
        centres = {name: {"position": spots[name]} for name in ("lfc", "efc")}
        place = {"kind": "file", "path": tmp_path / "xy.csv"}
        return scenario(TREE, 60, centres, placement=place).model_copy(update={"trials": 2})

    def move(world):
        node = world.centres.get(who) or world.sensor(who)
        assert node.position == before[who]
        node.position = after[who]

    before = {"lfc": (0, 0), "efc": (900, 0), "m-0": (50, 0)}
    after = before | {who: {"lfc": (200, 0), "efc": (160, 0), "m-0": (45, 30)}[who]}
    expected, moved = netsim.run(placed(after)), run(placed(before), move)
    assert (moved.fingerprint, measured(moved)) == (expected.fingerprint, measured(expected))


def test_a_mac_that_sends_at_once_is_aloha():
    crowded = scenario({"mac": "aloha", "airtime": 0.1}, 100, arrivals="poisson")
    aloha, own = netsim.run(crowded), run(crowded, mac=lambda sensor: None)
    assert aloha.network.collisions > 50
    assert (own.fingerprint, measured(own)) == (aloha.fingerprint, measured(aloha))


def test_a_mac_that_listens_first_never_collides():
    def listen(sensor):
        while sensor.radio.channel_busy:
            yield sensor.world.wait(sensor.random.uniform(0, 0.1))

    crowded = scenario({"mac": "aloha", "airtime": 0.1}, 100, arrivals="poisson")
    assert run(crowded, mac=listen).network.collisions == 0
    refused = run(crowded, mac=lambda sensor: False)
    assert refused.network.dropped["channel_busy"] == refused.packets.sent


def test_a_mac_may_return_an_event_or_a_process():
    def refuse(sensor):
        yield sensor.world.wait(0.2)
        return False

    quiet = scenario({"mac": "aloha", "airtime": 0.001})
    waited = run(quiet, mac=lambda sensor: sensor.world.wait(0.2))
    assert waited.network.latency["p50"].value == pytest.approx(0.2, rel=0.05)
    refused = run(quiet, mac=lambda sensor: sensor.world.env.process(refuse(sensor)))
    assert refused.packets.delivered == 0


@pytest.mark.parametrize(
    ("mac", "position", "cause"),
    [("aloha", (100, 5), "collision"), ("csma", (150, 5), "channel_busy")],
)
def test_a_faint_jammer_beside_one_radio_stops_only_that_one(mac, position, cause):
    line = scenario(TREE | {"mac": mac}, placement=LINE)
    result = run(line, lambda world: world.jam(100, position, tx_dbm=-20))
    assert (result.packets.delivered, result.network.dropped[cause]) == (40, 20)


def test_a_jammer_takes_its_share_of_the_air():
    def pulses(world):
        while True:
            yield world.jam(0.03)
            yield world.wait(0.07)

    alone = scenario(
        {"mac": "aloha", "airtime": 0.01}, 750, count=1, arrivals="poisson", period=0.25
    )
    assert run(alone, pulses).network.delivery_ratio.value == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize(
    ("mac", "position", "cause", "delivered"),
    [
        ("aloha", (160, 0), "collision", 40),
        ("csma", (200, 0), "channel_busy", 40),
        ("csma", (900, 0), None, 60),
    ],
)
def test_a_jammer_reaches_relays_and_carrier_sense_within_its_range(
    mac, position, cause, delivered
):
    line = scenario(TREE | {"mac": mac, "radio": None, "airtime": 704e-6}, placement=LINE)
    result = run(line, lambda world: world.jam(100, position))
    assert result.packets.delivered == delivered
    assert [name for name, count in result.network.dropped.items() if count] == [cause] * bool(
        cause
    )


def test_relays_that_pass_everything_on_change_nothing():
    def wire(world):
        for sensor in world.sensors:
            sensor.radio.out = sensor.radio

    line = scenario(TREE | {"loss": 0.3}, placement=LINE)
    plain, wired = netsim.run(line), run(line, wire)
    assert (wired.fingerprint, measured(wired)) == (plain.fingerprint, measured(plain))


def test_what_a_relay_keeps_is_counted():
    class Keep(list):
        put = list.append

    kept = Keep()
    result = run(scenario(TREE, placement=LINE), lambda w: setattr(w.sensors[0].radio, "out", kept))
    assert result.network.aggregated == len(kept) == 40
    assert {packet.sensor for packet in kept} == {"m-1", "m-2"}


@pytest.mark.parametrize("network", [{"loss": 0.2, "jitter": 1}, {"mac": "aloha", "airtime": 0.05}])
def test_an_encoder_that_passes_readings_on_changes_nothing(network):
    flipping = scenario(network, 100, flip=[0.1, 0.2])
    assert (
        run(flipping, encoders={"m": lambda usual: usual}).fingerprint
        == netsim.run(flipping).fingerprint
    )


def test_a_world_in_your_own_environment_is_the_runs_trial():
    class Counting(simpy.Environment):
        steps = 0

        def step(self):
            self.steps += 1
            super().step()

    world = netsim.build_world("lossy-star", env=(env := Counting()), hypothesis="h1")
    env.run()
    expected = netsim.run("lossy-star", trials=1).centres
    for name, centre in world.centres.items():
        (decision,) = centre.decisions
        assert (decision.samples, decision.time) == (
            expected[name].h1.samples.value,
            expected[name].h1.time.value,
        )
        assert centre.process.value == decision.hypothesis
    assert env.steps > 100
    assert not any(sensor.process.is_alive for sensor in world.sensors)


def test_a_centre_refuses_a_setting_that_it_does_not_have():
    with pytest.raises(AttributeError, match="'on'"):
        netsim.build_world(scenario({})).centres["lfc"].on = False


def test_interrupting_a_sensor_ends_its_reports():
    def stop(world):
        yield world.wait(5)
        world.sensors[0].process.interrupt()

    assert run(scenario({}), stop).packets.sent == 60 - 15


@pytest.mark.parametrize(
    ("network", "parts", "cause"),
    [
        ({}, {"processes": [lambda w: setattr(w.sensors[0], "position", (1, 1))]}, "path_loss"),
        (
            TREE,
            {"processes": [lambda w: setattr(w.sensors[0], "position", (math.inf, 1))]},
            "a position is",
        ),
        ({"airtime": 0.1}, {"processes": [lambda w: w.jam(1)]}, "needs network.mac"),
        (TREE, {"processes": [lambda w: w.jam(1, tx_dbm=math.nan)]}, "finite number"),
        ({}, {"processes": [lambda w: w.sensor("m-3")]}, "the sensors are m-0 to m-2"),
        ({}, {"mac": lambda sensor: None}, "set network.airtime"),
        ({}, {"encoders": {"n": lambda usual: usual}}, "no sensor group 'n'"),
        ({}, {"environment": lambda: simpy.Environment(5)}, "starts at time 0"),
    ],
)
def test_mistakes_are_named(network, parts, cause):
    with pytest.raises(InputError, match=cause):
        netsim.run(scenario(network), custom=Custom(**parts))
