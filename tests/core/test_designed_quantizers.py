from statistics import NormalDist

import numpy as np
import pytest

import netsim
from netsim import quantizers
from netsim.scenario.model import load_model

FLIPS = (0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 1, axis=1)).tolist()
DESIGNS = {
    "scalar": {"goal": "detect", "deterministic": True},
    "randomised": {"goal": "recover-y", "leakage": 0.5},
    "vector": {"goal": "recover-x", "dim": 2, "deterministic": True},
}


@pytest.fixture(scope="module", params=DESIGNS)
def file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantizer") / "q.json"
    quantizers.save(quantizers.design(levels=4, rho_y=0.8, **DESIGNS[request.param]), path)
    return path


def scenario(file, source, **more):
    group = {"source": source, "quantizer": {"kind": "file", "path": file}, "flip": FLIPS}
    return netsim.Scenario(sensors=[group], test={"alpha": 0.02, "beta": 0.02}, **more)


def test_a_sensors_table_is_what_encoding_real_readings_gives(file):
    quantizer, rng = quantizers.load(file), np.random.default_rng(1)
    symbols = quantizer.encode(rng.normal(1, 1, (400_000, quantizer.dim)), rng)
    pmf = load_model(scenario(file, {"kind": "gaussian"})).sensors[0].raw_pmf[1]
    assert pmf == pytest.approx(np.bincount(symbols, minlength=4) / len(symbols), abs=0.003)


def test_a_source_that_forms_real_readings_needs_as_many_samples(file):
    shifted = scenario(file, {"kind": "gaussian"}, centres={"lfc": {}})
    custom = netsim.Custom(sources={"sensor": lambda _, h, u: NormalDist(h).inv_cdf(u)})
    formed = netsim.run(shifted, trials=300, custom=custom).centres["lfc"].h1.samples
    tabulated = netsim.run(shifted).centres["lfc"].h1.samples.value
    assert abs(formed.value - tabulated) < formed.high - formed.low


def test_testing_against_independence_keeps_its_bounds_on_both_engines(file):
    source = {"kind": "correlated", "rho_y": 0.8, "rho_z": 0.5}
    centres = {"lfc": {}, "efc": {}, "batch": {"rule": "fixed", "samples": 12}}
    correlated = scenario(file, source, centres=centres)
    simpy, compiled = (netsim.run(correlated, trials=40, engine=e) for e in ("simpy", "compiled"))
    assert simpy.fingerprint == compiled.fingerprint
    lfc, efc, batch = netsim.run(correlated, trials=50_000).centres.values()
    for error in (lfc.h0.error, lfc.h1.error, efc.h0.error, efc.h1.error, batch.h0.error):
        assert 0.016 < error.low <= 0.02
    assert efc.gap.low > 0


@pytest.mark.parametrize("flip", [FLIPS, [0, 0]])
def test_both_engines_agree_beside_one_bit_sensors(file, flip):
    designed = scenario(file, {"kind": "gaussian"}).sensors[0].model_dump() | {"flip": flip}
    groups = [designed, {"source": {"kind": "gaussian"}, "count": 3}]
    mixed = netsim.Scenario(sensors=groups, network={"loss": 0.2}, trials=60)
    assert netsim.run(mixed).to_dict() == netsim.run(mixed, engine="simpy").to_dict() | {
        "engine": "compiled"
    }


def test_flips_must_match_the_symbols(file):
    with pytest.raises(netsim.InputError, match="4 symbols, so flip must be a matrix"):
        netsim.run(scenario(file, {"kind": "gaussian"}), {"sensors.0.flip": [0, 0.1]})
