"""What real devices send, through the adapter that a gateway uses."""

import base64
import json
import struct
from collections import Counter
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pytest

from agents.meters.encoding import HomeEncoder, Slots
from agents.meters.version1 import FixedRungs
from netsim import InputError, meters
from netsim.io.tables.times import clock_time
from netsim.mqtt.meter.device import Adapter, Device
from netsim.mqtt.wire import Dropped

TEN = datetime(2024, 3, 4, 10)
UNIX_TEN = TEN.replace(tzinfo=UTC).timestamp()
LATER = UNIX_TEN + 400 * 86_400
HALF_HOUR = 1_800_000
THRESHOLDS = np.array([0.1, 0.3, 0.6])


class Spy:
    """A custom encoder that notes what it is given."""

    def __init__(self, usual=None):
        self.usual, self.seen = usual, []

    def encode(self, time, reading):
        self.seen.append((time, reading))
        return self.usual.encode(time, reading) if self.usual else []


class Bench:
    """An adapter, with what it skipped and what it gave its encoder."""

    def __init__(self, *options, home=False, zone=None, reading_step=HALF_HOUR, **more):
        self.device, self.spy = Device("t", *options, **more), Spy()
        self.home = home and partial(
            HomeEncoder,
            FixedRungs(THRESHOLDS, 48),
            Slots(reading_step, HALF_HOUR),
            0,
            partial(clock_time, zone=zone),
            self.device.register,
            zoned=zone is not None,
        )
        self.skipped, self.symbols, self.adapter = Counter(), [], self._new()

    def _new(self):
        self.spy.usual = self.home() if self.home else None
        return Adapter(self.device, self.spy.usual or Spy(), self.spy)

    def restart(self):
        state, self.adapter = json.dumps(self.adapter.state, allow_nan=False), self._new()
        self.adapter.state = json.loads(state)

    def send(self, payload, arrival=LATER):
        if not isinstance(payload, bytes):
            payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        try:
            self.symbols += self.adapter.take(payload, arrival)
        except Dropped as dropped:
            self.skipped[reason := dropped.args[0]] += 1
            self.hint = self.adapter.explain(reason, payload)
        return self

    def play(self, payloads):
        for payload in payloads:
            self.send(payload)
        return self

    def live(self, minutes_and_payloads):
        for minute, payload in minutes_and_payloads:
            self.send(payload, UNIX_TEN + 60 * minute)
        return self

    @property
    def readings(self):
        return [reading for _, reading in self.spy.seen]

    @property
    def slots(self):
        """Each slot's reading, by its minutes after ten."""
        assert len(self.symbols) == len(self.spy.seen)
        return {(time - TEN) // timedelta(minutes=1): value for time, value in self.spy.seen}

    @property
    def outcome(self):
        return self.readings[0] if self.readings else next(iter(self.skipped))


def stamped(minute, value):
    return {"at": (TEN + timedelta(minutes=minute)).isoformat(), "v": value}


def home(**options):
    return Bench("/v", home=True, time_pointer="/at", **options)


# Payloads


def test_real_devices_payloads(data):
    for line in (data / "payloads.jsonl").read_text().splitlines():
        case = json.loads(line)
        found = Bench(case["pointer"] or "").send(case["payload"]).readings
        assert found == ([] if case["value"] is None else [case["value"]]), case


@pytest.mark.parametrize(
    ("pointer", "payload", "expected"),
    [
        ("", " +5. \r\n", 5),
        ("", '"0"', 0),
        ("", "-1.5e3", -1500),
        ("/a~1b/~01/1", '{"a/b": {"~1": [7, "8"]}}', 8),
        ("//p", '{"": {"p": 3}}', 3),
        *(("", text, "not_a_number") for text in ("nan", "NaN", "inf", "1e999", "true", "null")),
        *(("", text, "not_a_number") for text in ("", "1,5", "1_0", "5 W", "[1]", "9" * 5000)),
        ("/p", '{"p": false}', "not_a_number"),
        ("/p", '{"p": NaN}', "not_a_number"),
        ("/p", '{"p": nan}', "not_a_number"),
        ("/nan", '{"pf": -nan, "x": [inf], "nan": 41}', 41),
        ("/p", '{"q": 1}', "no_value"),
        ("/p", "5", "no_value"),
        ("/-1", "[1]", "no_value"),
        *(("/p", text, "not_json") for text in ("Online", '{"p": 1', "p=1", b"\x08\xff\x01")),
        ("", " " * 300_000, "oversized"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_only_numbers_are_readings(pointer, payload, expected):
    assert Bench(pointer).send(payload).outcome == expected


def test_a_hint_says_where_to_look_and_holds_no_reading():
    assert "not JSON" in Bench("/p").send("p=7351").hint
    hint = Bench("/p").send({"a": {"w": 7351}, "all": [{"name": "P", "value": 7351}]}).hint
    assert hint.endswith("--pointer '/a/w', --metric 'P'")


def test_a_metric_is_found_by_name_wherever_it_moves():
    power, volts = {"name": "W", "value": 9}, {"name": "V", "value": 228}
    bench = Bench(metric="W").play(
        {"metrics": m} for m in ([power, volts], [volts], [volts, power])
    )
    assert (bench.readings, bench.skipped) == ([9, 9], {"no_value": 1})
    two = {"in": {"W": 1}, "out": {"W": {"value": 2, "unit": "W"}}}
    assert Bench(metric="W").send(two).outcome == "ambiguous_metric"
    assert Bench("/out", metric="W").send(two).outcome == 2


def test_phases_are_added_only_when_all_are_there():
    bench = Bench("/a", add=["/b", "c"]).play(
        [{"a": 0.1, "b": 0.2, "x": {"c": 1}}, {"a": 5, "b": 1}]
    )
    assert (bench.readings, bench.skipped) == ([1.3], {"no_value": 1})


@pytest.mark.parametrize(
    ("preset", "power", "energy"),
    [
        ("tasmota", {"ENERGY": {"Power": [100, 20, 5]}}, lambda kwh: {"ENERGY": {"Total": kwh}}),
        ("shelly-gen1", "125.0", lambda kwh: kwh * 1000),
        (
            "shelly",
            {"params": {"ts": UNIX_TEN, "pm1:0": {"apower": 125}}},
            lambda kwh: {"params": {"switch:0": {"aenergy": {"total": kwh * 1000}}}},
        ),
        ("shelly", {"id": 0, "total_act_power": 125}, lambda kwh: {"total_act": kwh * 1000}),
        ("zigbee2mqtt", {"power": 125}, lambda kwh: {"energy": kwh, "last_seen": None}),
        ("esphome", "125", str),
        ("home-assistant", "125", str),
        (
            "dsmr-reader",
            {"electricity_currently_delivered": "0.125"},
            lambda kwh: {"electricity_delivered_1": "7.5", "electricity_delivered_2": str(kwh)},
        ),
    ],
)
def test_a_preset_reads_watts_and_kilowatt_hours(preset, power, energy):
    assert Bench(preset=preset).send(power).readings == [125]
    assert Bench(preset=preset, register=True).play(map(energy, (50, 52, 55))).readings == [2, 3]


FRAME = base64.b64encode(struct.pack(">H", 513)).decode()
UPLINKS = {
    "things-stack": {
        "received_at": "2024-03-04T10:00:00.123456789Z",
        "uplink_message": {
            "frm_payload": FRAME,
            "decoded_payload": {"rssi": 4},
            "rx_metadata": [{"rssi": -90}],
        },
    },
    "chirpstack": {
        "time": "2024-03-04T10:00:00.123+00:00",
        "data": FRAME,
        "object": {"rssi": 4},
        "rxInfo": [{"rssi": -90}],
    },
}


@pytest.mark.parametrize("preset", UPLINKS)
def test_lorawan_uplinks(preset):
    uplink = UPLINKS[preset]
    bench = Bench(preset=preset, metric="rssi").play([uplink, uplink, {"join_accept": {}}])
    assert (bench.readings, bench.skipped) == ([4], {"copy": 1, "no_value": 1})
    assert Bench(preset=preset, decoder=int.from_bytes).send(uplink).readings == [513]
    with pytest.raises(InputError, match="--metric"):
        Device("t", preset=preset)


def test_a_decoder_reads_any_format_and_may_fail():
    def decoder(payload):
        return dict(zip("tw", struct.unpack(">IH", payload), strict=True)) if payload else None

    frame = struct.pack(">IH", int(UNIX_TEN), 77)
    bench = Bench("/w", time_pointer="/t", decoder=decoder).play([b"?", b"", frame, frame])
    assert bench.readings == [77]
    assert bench.skipped == {"decoder_failed": 1, "no_value": 1, "copy": 1}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [({"preset": "tasmotta"}, "'tasmota'"), ({"hold": 0}, "hold"), ({"add": ["/~"]}, "Pointer")],
)
def test_options_are_checked(bad, cause):
    with pytest.raises(InputError, match=cause):
        Device("t", **bad)


def test_copies_count_once_only_where_there_is_a_time():
    burst = [stamped(0, 3)] * 4 + [stamped(0, 4), stamped(1, 4), stamped(0, 3)]
    assert len(Bench("/v").play(burst).readings) == 7
    bench = Bench("/v", time_pointer="/at").play(burst)
    bench.restart()
    assert bench.send(burst[-2]).readings == [3, 4, 4]


# Registers

RISING = [70.0, 70.1, 70.2, 70.3]
REGISTERS = {
    "zeros first": ([0, 0, 0, 912.4, 912.5, 912.6], 0.2),
    "zeros, then a small total": ([0, 0, 3.1, 3.2, 3.3, 3.4], 0.3),
    "a new meter": ([0, 0.1, 0.2, 0.3], 0.3),
    "a dip": ([*RISING, 55, 55, 55, 70.7, 70.8], 0.8),
    "a long dip to zero": ([*RISING, *[0] * 120, 70.4, 70.5, 70.6, 70.7], 0.6),
    "a dip that counts": ([*RISING, 65, 65, 65.1, 70.7, 70.8], 0.8),
    "a spike": ([*RISING, 300, 70.5, 70.6], 0.6),
    "a long spike": ([*RISING, 300, 300, 300.1, 300.2, 70.8, 70.9], 0.9),
    "a wild spike": ([*RISING, 300, 900, 4000, 70.7, 70.8], 0.8),
    "a spike first": ([300, *RISING, 70.4], 0.4),
    "a spike second": ([69.9, 300, *RISING], 0.4),
    "a stale total": ([*RISING, 70.1, 70.5, 70.6], 0.6),
    "a frozen total": ([69.9, *RISING, *[70.3] * 6, 71.0, 71.1], 1.2),
    "a reset": ([*RISING, 0, 0.1, 0.2, 0.3, 0.4], 0.7),
    "a rollover": ([99999.7, 99999.8, 99999.9, 0.1, 0.2, 0.3, 0.4], 0.5),
    "another meter": ([*RISING, *(round(8000 + n / 10, 1) for n in range(15))], 1.7),
}


def read_file(folder, totals):
    rows = (f"{TEN + timedelta(minutes=5 * n)},{total}\n" for n, total in enumerate(totals))
    (folder / "register.csv").write_text("time,total\n" + "".join(rows))
    return meters.read(folder / "register.csv", register=True)


@pytest.mark.parametrize("case", REGISTERS)
def test_no_fault_of_a_register_is_a_reading(case, tmp_path):
    totals, used = REGISTERS[case]
    readings = Bench(register=True).play(totals).readings
    assert 0.04 < min(readings) <= max(readings) < 0.21
    filed = read_file(tmp_path, totals).values
    assert (filed.sum(), filed.min()) == pytest.approx((used, 0.1))


def test_a_dip_that_outlasts_the_wait_returns_as_no_reading():
    totals = [5000, 5000.1, 5000.2, *(4990 + n / 10 for n in range(8)), 5001.1, 5001.2]
    assert max(Bench(register=True).play(totals).readings) < 0.11


def test_a_load_that_is_switched_off_reads_zero():
    bench = Bench(register=True).play([69.9, *RISING, *[70.3] * 13, 70.4, 70.4])
    assert bench.readings == [0.1] * 4 + [0] * 13 + [0.1, 0]


@pytest.mark.parametrize(
    ("totals", "asks"),
    [
        ([900 + n // 5 for n in range(40)], True),
        ([900 + n * n / 10 for n in range(14)], True),
        ([900] * 40, False),
        (list(range(40)), True),
        ([n % 7 for n in range(40)], False),
    ],
)
def test_a_short_or_coarse_register_in_a_file_is_asked_about(totals, asks, tmp_path):
    read_file(tmp_path, totals)
    with pytest.raises(InputError, match="--register") if asks else nullcontext():
        assert meters.read(tmp_path / "register.csv").values.tolist() == totals


def test_real_use_is_kept_however_uneven(tmp_path):
    """Standby, kettles thousands of times larger, and hours of nothing."""
    rng = np.random.default_rng(1)
    uses = rng.choice([0, 0.0001, 0.2], 600, p=[0.5, 0.48, 0.02])
    uses[:50] = 0.0001
    totals = (140 + np.cumsum([0, *uses, *[0] * 15])).round(4).tolist()
    assert Bench(register=True).play(totals).readings[:600] == uses.tolist()
    assert read_file(tmp_path, totals).values[:600].tolist() == uses.tolist()


def test_increases_are_decimal_and_never_span_an_outage():
    bench = Bench(scale=1000, register=True)
    bench.live(enumerate(["812.407", "812.507", "812.607"]))
    bench.adapter.forget()
    bench.live([(3, "812.9"), (4, "813"), (60, "815"), (61, "815.1")])
    assert bench.readings == [100] * 4
    assert bench.skipped["register_gap"] == 1


def test_a_silent_register_fills_only_its_whole_slots():
    minutes = [*range(10, 76, 5), *range(310, 391, 5)]
    bench = home(register=True).play(stamped(m, round(90 + m / 50, 2)) for m in minutes)
    assert bench.slots == {30: 0.6, 330: 0.6, 360: 0.6}


def test_a_slow_register_is_shared_among_its_slots():
    bench = home(register=True).play(stamped(60 * n + 0.2, 800 + n) for n in range(5))
    assert bench.slots == dict.fromkeys(range(0, 240, 30), 0.5)
    daily = home(register=True).play(stamped(1440 * n, 800 + n) for n in range(6))
    assert (daily.slots, "--hold" in daily.hint) == ({}, True)


def test_a_glitch_costs_a_home_no_slot():
    totals = {m: round(90 + m / 50, 2) for m in range(0, 91, 5)} | {25: 0, 30: 0, 65: 700}
    assert home(register=True).play(map(stamped, totals, totals.values())).slots == {
        0: 0.6,
        30: 0.6,
        60: 0.6,
    }


# Slots

KETTLE = [(0, 0), *((10 + n / 12, 2000) for n in range(24)), (12, 0), (31, 0)]


def test_a_mean_is_weighted_by_time():
    expected = {0: pytest.approx(2000 * 2 / 30)}
    assert Bench(home=True).live(KETTLE).slots == expected
    assert home().play(stamped(*each) for each in KETTLE).slots == expected


def test_a_value_stands_for_its_hold_unless_messages_were_missed():
    changes = [(0, 10), (105, 30), (121, 0)]
    assert Bench(home=True, hold=7200).live(changes).slots == {0: 10, 30: 10, 60: 10, 90: 20}
    assert Bench(home=True).live(changes).slots == {}
    bench = Bench(home=True, hold=7200).live(changes[:1])
    bench.adapter.forget()
    assert bench.live(changes[1:]).slots == {}


def test_a_part_of_a_slot_is_not_whole():
    minutes = [*range(20, 70), *range(200, 240)]
    assert Bench(home=True).live((m, 5) for m in minutes).slots == {30: 5, 210: 5}


def test_a_stuck_meter_has_equal_slots_whenever_it_reports():
    minutes = np.cumsum(np.random.default_rng(0).uniform(0.1, 4, 500))
    assert set(Bench(home=True).live((m, 0.7) for m in minutes).readings) == {0.7}


@pytest.mark.parametrize("register", [False, True])
@pytest.mark.parametrize(
    ("parts", "late"), [(1, 0), (1, 0.3), (1, -0.3), (1, 12), (6, 0), (6, 0.1)]
)
def test_regular_readings_give_the_bits_of_the_file(register, parts, late):
    values = np.random.default_rng(2).integers(1, 9, 150 * parts) / 10
    sent = (500 + np.cumsum([0, *values])).round(1) if register else values
    bench = home(register=register, reading_step=HALF_HOUR // parts)
    for n, value in enumerate(sent.tolist()):
        bench.send(stamped(30 * n / parts + late, value))
        if n % 7 == 3:
            bench.restart()
    first = int(UNIX_TEN * 1000) // HALF_HOUR
    means = np.bincount(np.arange(len(values)) // parts, values) / parts
    bits = FixedRungs(THRESHOLDS, 48).bits(means, first).tolist()
    assert bench.symbols == [slot << 8 | bit for slot, bit in enumerate(bits, first)]


def test_a_slot_never_gets_a_second_bit():
    messages = [stamped(30 * n, n) for n in range(20)]
    bench = home().play(messages + messages[3:] + [stamped(600, 20)])
    assert bench.readings == list(range(21))


def test_the_state_of_a_version_1_outbox_is_taken_up():
    before = home().play(stamped(30 * n, n) for n in range(6))
    slot = before.symbols[-1] >> 8
    bench = home()
    bench.adapter.state = {
        "encoder": [before.adapter.state["encoder"][0], slot, 0, 0.0, slot * HALF_HOUR]
    }
    more = [stamped(30 * n, 3) for n in range(5, 14)]
    assert bench.play(more).symbols == before.play(more[1:]).symbols[6:]


@pytest.mark.parametrize("held", [1, 2])
@pytest.mark.parametrize("reading_step", [HALF_HOUR, HALF_HOUR // 3])
def test_the_open_slot_of_a_version_1_outbox_keeps_its_readings(held, reading_step):
    values, slot = [1, 2, 9, 5, 5, 5, 7], int(UNIX_TEN * 1000) // HALF_HOUR
    bench = home(reading_step=reading_step)
    memory, time = bench.adapter.state["encoder"][0], slot * HALF_HOUR + (held - 1) * 600_000
    bench.adapter.state = {"encoder": [memory, slot, held, sum(values[:held]), time]}
    bench.play(stamped(10 * n, value) for n, value in enumerate(values) if n >= held)
    assert bench.slots == pytest.approx({0: 4, 30: 5})


def test_the_open_slot_of_a_version_1_outbox_keeps_a_registers_use():
    bench, slot = home(register=True), int(UNIX_TEN * 1000) // HALF_HOUR
    memory = bench.adapter.state["encoder"][0]
    bench.adapter.state = {"encoder": [memory, slot, 10, 20.0, slot * HALF_HOUR + 600_000]}
    bench.play(stamped(minute, 500 + 2 * minute) for minute in range(11, 65))
    assert bench.slots == pytest.approx({0: 60, 30: 60})


# Clocks

EIGHT_SLOTS = dict.fromkeys(range(0, 240, 30), 4)
WRONG = {
    "once ahead": lambda m: 180 * (m == 35),
    "twice ahead": lambda m: 180 * (m in (35, 40)),
    "once behind": lambda m: -180 * (m == 35),
    "a year ahead": lambda m: 525_600 * (m == 35),
    "flips": lambda m: 60 * (m % 10 == 5),
    "ahead at first": lambda m: 180 * (m == -5),
    "1970 for a while": lambda m: -28_490_000 * (35 <= m <= 45),
}


@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize("backlog", [False, True])
@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_clock_neither_silences_nor_misplaces(case, backlog, zone):
    minutes = range(-5 * (case == "ahead at first"), 240, 5)
    sent = [(m, stamped(m + WRONG[case](m), 4)) for m in minutes]
    bench = home(zone=zone)
    assert (bench.play(p for _, p in sent) if backlog else bench.live(sent)).slots == EIGHT_SLOTS


@pytest.mark.parametrize(
    "shown",
    [
        lambda m: m + 180,
        lambda m: m + 180 * (40 < m < 150),
        lambda m: min(m, 2),
        lambda m: m - 180 * (m > 40),
    ],
)
def test_arrival_stands_in_for_a_clock_that_stays_wrong(shown, caplog):
    sent = [(m, stamped(shown(m), 4 + m * 1e-12)) for m in range(240)]
    assert home(zone="UTC").live(sent).slots == pytest.approx(EIGHT_SLOTS)
    assert caplog.text.count("is wrong") == 1


def test_a_clock_that_was_never_set_gives_no_time():
    unset = [(m, {"at": f"1970-01-02T03:{m:02}:00", "v": 4}) for m in range(60)]
    bench = home().live(unset)
    assert (bench.slots, bench.skipped) == ({}, {"no_time": 60})
    preset = Bench(home=True, preset="shelly")
    preset.live((m, {"params": {"ts": 90.0 + m, "pm1:0": {"apower": 4}}}) for m in range(31))
    assert preset.slots == {0: 4}


@pytest.mark.parametrize(
    ("start", "hours"),
    [("2024-03-30T23:00Z", [0, 1, 3, 4, 5]), ("2024-10-26T23:00Z", [1, 2, 3, 4])],
)
def test_summer_time(start, hours):
    bench, first = home(zone="Europe/Paris"), datetime.fromisoformat(start).timestamp()
    for second in range(0, 5 * 3600, 60):
        bench.send({"at": first + second, "v": 1}, first + second + 1)
    assert [time.hour for time, _ in bench.spy.seen] == sorted(hours * 2)


@pytest.mark.parametrize(
    "written",
    [
        "240304110000W",
        "240304120000S",
        "240304100000",
        20240304100000,
        "2024-03-04 10:00Z",
        UNIX_TEN,
        UNIX_TEN * 1e3,
        UNIX_TEN * 1e9,
    ],
)
def test_spellings_of_time(written):
    time = Device("t", time_pointer="/at").time_in(json.dumps({"at": written}).encode())
    assert clock_time(time, "UTC") == UNIX_TEN * 1000


# Reported cases

FULL = dict.fromkeys(range(0, 240, 30), 400)
HOURLY = dict.fromkeys(range(0, 150, 30), 400)
TIMED = {"home": True, "zone": "Europe/Amsterdam", "time_pointer": "/Time"}
DSMR = TIMED | {"time_pointer": "/timestamp"}


@pytest.mark.parametrize(
    ("name", "pointer", "options", "expected"),
    [
        ("starts_zero", "/energy", {"register": True}, [0.1, 0.1]),
        ("dip_two", "/energy", {"register": True}, [0.1, 0.1 / 3, 0.1]),
        ("spike", "/energy", {"register": True}, [0.1, 0.05, 0.1]),
        ("burst", "/power", {"time_pointer": "/last_seen"}, [2.5]),
        ("by_exception", "", {"metric": "Power"}, [0.2]),
        ("bare_nan", "/ENERGY/Power", {}, [76]),
        ("clock_ahead_once", "/P", TIMED, FULL),
        ("clock_flips", "/P", TIMED, FULL),
        ("clock_1970", "/P", TIMED, {}),
        ("dsmr_time", "/P", DSMR, HOURLY),
        ("dsmr_digits", "/P", DSMR, HOURLY),
        (
            "silent_device",
            "/Total",
            TIMED | {"register": True},
            dict.fromkeys([0, 30, 300, 330], 0.3),
        ),
        (
            "hourly_register",
            "/tPI",
            TIMED | {"register": True},
            dict.fromkeys(range(0, 480, 30), 0.3),
        ),
    ],
)
def test_reported_cases(data, name, pointer, options, expected):
    if not (file := data.parent / "cases" / "devices" / f"{name}.txt").exists():
        pytest.skip(f"no {file.name}")
    bench = Bench(pointer, **options).play(file.read_text().splitlines())
    assert (bench.slots if bench.home else bench.readings) == expected
