"""The two ciphers in simulation."""

from functools import cache, lru_cache

import numpy as np
import pytest

import netsim
from agents.encryption.channel import deciphered, overheard

EAVESDROPPERS = {"lfc": {}, "naive": {"kind": "mismatched"}, "informed": {"kind": "informed"}}
FADING = {"radio": "802.15.4", "retries": 3, "path_loss": {"fading": "rayleigh"}}


def run(cipher, trials=4000, centres=EAVESDROPPERS, **settings):
    keys = {"sensors.0.cipher": cipher, "centres": centres, "test.max_time": 60}
    keys |= {key.replace("group_", "sensors.0."): value for key, value in settings.items()}
    return netsim.run("paper/plain", keys, trials=trials)


@pytest.fixture(scope="module")
def gains():
    """From a correlation to the quantiles of the powers of Rayleigh fading at two places."""
    normals = np.random.default_rng(1).normal(size=(2, 2, 2_000_000))
    one, noise = normals[:, 0], normals[:, 1]

    def quantiles(real, imaginary):
        return -np.expm1(-(real**2 + imaginary**2) / 2)

    @lru_cache(maxsize=1)
    def at(correlation):
        return sensor, quantiles(*correlation * one + np.sqrt(1 - correlation**2) * noise)

    sensor = quantiles(*one)
    return at


def ranges(quantiles, count):
    return (quantiles * count).astype(np.int8)


@pytest.mark.parametrize("levels", [2, 4])
@pytest.mark.parametrize("correlation", [0.3, 0.9, 0.99, 0.9999])
def test_the_chance_of_a_wrong_key_is_that_of_real_fading(gains, correlation, levels):
    sensor, centre = gains(correlation)
    wrong = np.bincount(
        (ranges(sensor, levels) - ranges(centre, levels)) % levels, minlength=levels
    )
    assert deciphered(correlation, levels)[0] == pytest.approx(wrong / len(sensor), abs=1e-3)
    seen = np.bincount(ranges(sensor, levels) * 8 + ranges(centre, 8), minlength=8 * levels)
    assert overheard(correlation, levels, 8)[0].ravel() == pytest.approx(
        seen / len(sensor), abs=1e-3
    )


@pytest.mark.parametrize("cipher", ["keyed", "channel"])
def test_the_wire_tells_nothing_and_the_legitimate_centre_loses_nothing(cipher):
    plain, (lfc, naive, informed) = run(None).centres["lfc"], run(cipher).centres.values()
    assert (lfc.h0, lfc.h1, lfc.thresholds) == (plain.h0, plain.h1, plain.thresholds)
    assert informed.h0.undecided.value == informed.h1.undecided.value == 1
    for_h1 = naive.h0.error.value, 1 - naive.h1.error.value - naive.h1.undecided.value
    assert for_h1[0] == pytest.approx(for_h1[1], abs=0.04)


class Ones:
    def __init__(self):
        self.symbols = []

    def update(self, packet):
        self.symbols.append(packet.symbol)
        return int(sum(self.symbols) > 7) if len(self.symbols) == 15 else None


@cache
def error_of_counting_ones(cipher):
    keys = {
        "network": FADING,
        # A trial lasts until both have decided, and only the eavesdropper matters.
        "centres": {
            "lfc": {"thresholds": [-0.1, 0.1]},
            "efc": {"kind": "informed", "position": [30, 0]},
        },
        "sensors.0.placement": {"kind": "star", "radius": 60},
        "sensors.0.cipher": cipher,
    }
    custom = netsim.Custom(detectors={"efc": Ones})
    efc = netsim.run("paper/plain", keys, trials=200, custom=custom).centres["efc"]
    return (efc.h0.error.value + efc.h1.error.value) / 2


@pytest.mark.parametrize("cipher", ["keyed", "channel"])
def test_retries_under_fading_give_nothing_away(cipher):
    assert error_of_counting_ones(None) < 0.1
    assert error_of_counting_ones(cipher) == pytest.approx(0.5, abs=0.07)


def test_an_error_in_the_estimate_acts_as_its_bit_error(gains):
    sensor, centre = gains(0.97)
    bit_error = float(np.mean(ranges(sensor, 2) != ranges(centre, 2)))
    test = {"alpha": 0.01, "beta": 0.01}
    noisy = run("channel", 100_000, {"lfc": {}}, group_reciprocity=0.97, test=test)
    same = run(None, 100_000, {"lfc": {}}, network={"bit_error": bit_error}, test=test)
    lfc = noisy.centres["lfc"]
    assert lfc.h1.samples.value == pytest.approx(same.centres["lfc"].h1.samples.value, rel=0.015)
    assert max(lfc.h0.error.low, lfc.h1.error.low) <= 0.01
    assert f"{bit_error:.2g}"[:4] in str(noisy)


def test_an_eavesdropper_beside_the_centre_shares_its_key():
    def at(metres):
        return {"kind": "informed", "position": [metres, 0]}

    centres = {"lfc": {}, "on": at(0), "near": at(0.01), "far": at(5)}
    lfc, on, near, far = run("channel", 2000, centres).centres.values()
    assert on.h1.samples.value == pytest.approx(lfc.h1.samples.value, rel=0.03)
    assert far.h1.undecided.value == 1
    assert lfc.calibration == "exact"
    # Its own gain says how sure each inversion is, so it beats one that only inverts back.
    outright = run("channel", 2000, {"lfc": {}}, group_reciprocity=0.9352).centres["lfc"]
    assert 1.2 * lfc.h1.samples.value < near.h1.samples.value < 0.95 * outright.h1.samples.value


@pytest.mark.parametrize("source", [{}, {"autocorrelation": 0.5}])
def test_the_engines_agree_under_both_ciphers(source):
    groups = [
        {
            "source": {"kind": "gaussian", **source},
            "count": 3,
            "cipher": cipher,
            "reciprocity": 0.98,
        }
        for cipher in ("keyed", "channel")
    ]
    near = {"kind": "informed", "link": {"correlation": 0.9}}
    centres = {
        name: own | {"thresholds": "wald"} for name, own in (EAVESDROPPERS | {"near": near}).items()
    }
    scenario = netsim.Scenario(sensors=groups, centres=centres, test={"max_time": 40}, trials=10)
    compiled, simpy = (netsim.run(scenario, engine=engine) for engine in ("compiled", "simpy"))
    assert compiled.centres == simpy.centres


@pytest.mark.parametrize(
    ("cipher", "sending", "receiving"),
    [(None, 704, 0), ("keyed", 704 + 512, 0), ("channel", 704 + 192, 192)],
)
@pytest.mark.parametrize("medium", ["radio", "textbook"])
def test_a_cipher_costs_airtime_and_energy(cipher, sending, receiving, medium):
    radio = {"kind": "802.15.4", "wake_seconds": 0}
    network = {"radio": radio, "mac": "aloha"} if medium == "radio" else {"airtime": 704e-6}
    scenario = netsim.Scenario(sensors=[{"cipher": cipher}], network=network)
    figures, turnaround = netsim.run(scenario).network, 192 * (medium == "radio")
    microjoules = sending * 0.0522 + receiving * 0.0564 + 60
    assert figures.energy_per_report * 1e6 == pytest.approx(microjoules, rel=0.002)
    assert figures.latency["p50"].value * 1e6 == pytest.approx(
        turnaround + sending + receiving, rel=0.016
    )


@pytest.mark.parametrize(
    ("cipher", "network", "message"),
    [
        ("channel", {"path_loss": {}, "routing": "tree"}, "direct link"),
        ("keyed", {"bit_error": 0.01}, "as loss"),
        ("keyed", {"radio": {"kind": "802.15.4", "payload_bytes": 110}}, "126 bytes does not fit"),
    ],
)
def test_a_cipher_that_cannot_work_is_refused(cipher, network, message):
    with pytest.raises(netsim.InputError, match=message):
        run(cipher, network=network)


def test_flips_are_not_designed_under_a_cipher():
    with pytest.raises(netsim.InputError, match="netsim compare"):
        netsim.design("paper/plain", (0.2, 0.2), {"sensors.0.cipher": "keyed"})


def test_a_lead_over_a_blind_centre_is_no_surer_than_the_recording(tmp_path):
    rng, source = np.random.default_rng(2), {"kind": "recorded"}
    for key, mean in (("h0", 0), ("h1", 1)):
        np.savetxt(file := tmp_path / f"{key}.csv", rng.normal(mean, 1, 3000))
        source[key] = file
    lfc, efc = run(
        "keyed",
        5000,
        {"lfc": {}, "efc": {"kind": "informed"}},
        group_source=source,
        group_quantizer={},
    ).centres.values()
    assert efc.lead.high - efc.lead.low >= 0.49 * max(
        o.time.high - o.time.low for o in (lfc.h0, lfc.h1)
    )
