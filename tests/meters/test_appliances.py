import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score, roc_auc_score

from agents.meters import hiding
from netsim import meters, quantizers
from netsim.errors import InputError


@pytest.fixture(scope="module")
def house():
    """A load of 150 W that runs for 30 steps at a time, under noise and unrelated peaks."""
    random = np.random.default_rng(0)
    appliance = 150.0 * np.repeat(random.random(200) < 0.2, 30)
    return random.gamma(4, 50, 6000) + 2500 * (random.random(6000) < 0.05) + appliance, appliance


def test_leakage_and_auc_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    on = random.random(3000) < 0.3
    symbols = random.integers(3, size=3000) + (on & (random.random(3000) < 0.5))
    chances = np.eye(4)[symbols]
    assert hiding.leakage(chances, on).value == pytest.approx(
        mutual_info_score(symbols, on) / np.log(2)
    )
    assert hiding.leakage(chances, None).value == pytest.approx(
        mutual_info_score(symbols, symbols) / np.log(2)
    )
    assert hiding.area_under_curve(symbols, on).value == pytest.approx(roc_auc_score(on, symbols))


def test_no_run_spans_a_gap():
    slots = np.array([0, 1, 2, 3, 7, 8, 9])
    assert hiding.run_starts(slots, slots > 7, 3, np.random.default_rng(0)).tolist() == [0, 1, 4]


def test_the_total_is_kept_and_the_appliance_hidden(house, tmp_path):
    frontier = meters.hide(*house, bits=3)
    assert frontier.before.auc.value > 0.95
    assert frontier.after.auc.low < 0.7 < frontier.one_symbol.auc.low
    assert "misses the aim" in str(replace(frontier, after=frontier.before))
    assert "misses the aim" not in str(replace(frontier, auc_wanted=0.99))
    frontier.save(tmp_path / "q.json")
    quantizer, later = quantizers.load(tmp_path / "q.json"), house[0][3000:]
    error = np.mean((quantizer.decode(quantizer.encode(later)) - later) ** 2)
    assert 10 < frontier.after.sdr_db == pytest.approx(10 * np.log10(later.var() / error), abs=0.01)
    meters.draw_frontier(frontier, tmp_path / "frontier.png")
    with pytest.raises(InputError, match="already exists"):
        frontier.save(tmp_path / "q.json")


def test_the_appliance_is_kept_and_the_total_hidden_from_channel_files(house, saved):
    total, appliance = house
    files = [
        saved("".join(f"{1303132920 + 60 * n} {v:.2f}\n" for n, v in enumerate(values)), name)
        for values, name in [(total - 50, "a.dat"), (0 * total + 50, "b.dat"), (appliance, "c.dat")]
    ]
    frontier = meters.hide(files[0], files[2], plus=[files[1]], report="appliance", bits=3)
    assert frontier.slots == 6000
    assert frontier.after.leakage < 0.6 * frontier.before.leakage
    assert frontier.after.sdr_db > 0.8 * frontier.before.sdr_db > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [({"on": 500}, "on in 0"), ({"bits": 0}, "--bits"), ({"report": "both"}, "--report")],
)
def test_bad_requests_are_refused(house, options, message):
    with pytest.raises(InputError, match=message):
        meters.hide(*house, **options)


def test_without_its_extra_the_command_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    with pytest.raises(InputError, match=r"pip install .\.\[privacy\]"):
        meters.hide("never-opened.csv", "washer")
