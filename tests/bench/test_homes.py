"""A home's flips, with the bits of its own encoder."""

import json

import numpy as np
import pytest

import netsim
from agents.meters.version1 import FixedRungs
from netsim import InputError, meters
from netsim.mqtt.bench.judge import Judge
from netsim.mqtt.bench.statistics import STATISTICAL
from netsim.mqtt.bench.subject import SteadyHome, subject_of
from netsim.mqtt.bench.transcript import Heard
from netsim.scenario.model import load_model

FIRST_SLOT = 949_728


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    """With flips, and without."""
    folder, models = tmp_path_factory.mktemp("street"), []
    meters.generate(folder / "street.csv", homes=6, days=42)
    for leakage in (0.5, None):
        file = folder / f"{leakage}.json"
        meters.train(folder / "street.csv", leakage=leakage, cipher=None).save(file)
        models.append(load_model(netsim.Scenario(meters={"model": file, "start": "2024-03-04"})))
    return models


def judged(street, flips, reading, given=True):
    """A home that was in use until the run began. `flips` says which bits it flips."""
    model, rng = street.homes.model, np.random.default_rng(0)
    encoder = model.encoder(name := model.meters[0])
    for slot in range(FIRST_SLOT - 48, FIRST_SLOT):
        encoder.bit_of(slot, rng.normal(-1, 0.1))
    slots = range(FIRST_SLOT, FIRST_SLOT + len(flips))
    bits = [encoder.bit_of(slot, reading, 0.5) for slot in slots] ^ flips
    judge = Judge(subject_of(street, name, None, reading if given else None), 0)
    for seq in range(0, len(slots), 100):
        part = {"symbols": bits[seq : seq + 100].tolist(), "slots": [*slots[seq : seq + 100]]}
        judge.take(Heard(1, json.dumps({"boot": "a", "seq": seq, "first": seq} | part).encode()))
    return {rule: judge.result()["rules"][rule] for rule in STATISTICAL}


def having(rules, status):
    return {name for name, rule in rules.items() if rule["status"] == status}


@pytest.mark.parametrize("reading", [0.0, 0.4])
def test_a_steady_reading_shows_a_homes_flips(streets, reading):
    draws, flip = np.random.default_rng(1).random(5000), streets[0].homes.model.flip
    assert having(judged(streets[0], draws < flip, reading), "passed") == {*STATISTICAL}
    assert having(judged(streets[0], draws < 0, reading), "failed") >= {"flips", "flip_rate"}
    assert having(judged(streets[0], draws < flip / 2, reading), "failed") == {"flip_rate"}
    assert having(judged(streets[0], np.arange(5000) % 9 == 0, reading), "failed") == {"no_pattern"}


def test_otherwise_they_never_pass(streets):
    rules = judged(streets[0], np.zeros(500, bool), 0.0, given=False)
    assert having(rules, "undecided") == {*STATISTICAL}
    assert "--reading 0" in rules["flips"]["evidence"]


def test_the_first_day_is_not_judged_and_is_counted_in_the_wait(streets):
    early, later = (judged(streets[0], np.zeros(n, bool), 0.0)["flips"] for n in (8, 48))
    assert early["status"] == later["status"] == "undecided"
    assert early["needs_symbols"] - later["needs_symbols"] == 40


def test_a_home_without_flips_has_none_to_show(streets):
    assert having(judged(streets[1], np.zeros(9, bool), 0.0, False), "skipped") == {*STATISTICAL}
    with pytest.raises(InputError, match="drop --reading"):
        judged(streets[1], np.zeros(9, bool), 0.0)


@pytest.mark.parametrize("modulated", [True, False])
def test_every_pick_is_0_across_gaps(streets, modulated):
    model, rng = streets[0].homes.model, np.random.default_rng(2)
    scheme, own = model.scheme, model.home(model.meters[0]).quantizer(48)
    home = SteadyHome(type(scheme)(scheme.calendar, scheme.flip, modulated))
    readings = np.where(rng.random(3000) < 0.3, np.nan, 5.0)
    readings[:100] = 1
    for start, length in zip(range(300, 3000, 300), range(44, 53), strict=True):
        readings[start : start + length] = np.nan
    bits = (own if modulated else FixedRungs(np.full(3, 0.1), 48)).bits(readings, 0)
    picked = [bits[slot] for slot in np.flatnonzero(readings == 5) if home.picks("a", slot)]
    assert len(picked) > 500
    assert not any(picked)
    assert not any(home.picks("b", slot) for slot in range(3000, 3048))
