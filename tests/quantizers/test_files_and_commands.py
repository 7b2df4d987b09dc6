import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from netsim import quantizers
from netsim.errors import InputError
from netsim.reproduce import thesis, thesis_tables
from netsim.reproduce import thesis as thesis_figures

STORED = Path(__file__).parent / "stored"
X, NOISE = np.random.default_rng(0).standard_normal((2, 2000))
Y = 0.8 * X + 0.6 * NOISE


@pytest.mark.parametrize(
    ("kind", "readings", "chances"),
    [
        ("intervals", [-2, -1, 0, 1], [[1, 0], [0, 1], [0, 1], [1, 0]]),
        ("dither", [0, 2], [[0.5, 0.5], [0.158655, 0.841345]]),
        ("table", [-1, 0], [[0.9, 0.1], [0.25, 0.75]]),
        ("linear", [[1, 0], [3, 5]], [[0.5, 0.5], [0.047426, 0.952574]]),
    ],
)
def test_files_of_version_1_open_and_survive_saving(kind, readings, chances, tmp_path):
    stored = quantizers.load(STORED / f"{kind}-1.json")
    quantizers.save(stored, tmp_path / "again.json")
    for quantizer in (stored, quantizers.load(tmp_path / "again.json")):
        assert quantizer.probabilities(readings) == pytest.approx(np.array(chances), abs=1e-6)
        assert quantizer.report.leakage == 0.5
        assert (quantizer.intervals is None) == (kind != "intervals")
    with pytest.raises(InputError, match="already exists"):
        quantizers.save(stored, tmp_path / "again.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "reads quantizer version 1, not 2"),
        ("netsim quantizer", "netsim run", "not a quantizer file"),
        ("{", "[", "not a quantizer file"),
        ("0.9", "0.8", "sum to 1"),
        ("0.9", "NaN", "finite"),
        ('"levels": 2', '"levels": 3', "codewords must hold 3 by 1"),
    ],
)
def test_a_bad_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "q.json").write_text((STORED / "table-1.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        quantizers.load(tmp_path / "q.json")


def test_dither_is_secret_unless_a_generator_is_given():
    quantizer, readings = quantizers.load(STORED / "table-1.json"), np.zeros(100_000)
    first, second = quantizer.encode(readings), quantizer.encode(readings)
    assert [first.mean(), (first == second).mean()] == pytest.approx([0.75, 0.625], abs=0.01)
    seeded = [quantizer.encode(readings, np.random.default_rng(1)) for _ in range(2)]
    assert np.array_equal(*seeded)


def test_loading_and_encoding_import_nothing_heavy():
    code = (
        f"import sys, netsim.quantizers as q; q.load({str(STORED / 'table-1.json')!r}).encode([1]);"
        "print({'scipy', 'numba', 'matplotlib', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones(2000)}, r"x is constant \(1\)"),
        ({"x": np.c_[X, 0 * X], "dim": 2}, "coordinate 2 of x is constant"),
        ({"y": np.where(np.arange(2000) == 6, np.nan, Y)}, "y: row 7 is NaN"),
        ({"x": X[:300], "y": Y[:300], "levels": 64}, "64 levels need at least 640 rows"),
        ({"x": [], "y": []}, "too few rows"),
        ({"y": Y[:-1]}, "y has 1,999 rows"),
        ({"leakage": -0.1}, "least possible is 0 bit"),
        ({"leakage": 0.1, "z": Y}, r"least possible is 0\.7"),
        ({"goal": "recover_y"}, "did you mean 'recover-y'"),
        ({"levels": 10**9}, "levels must be a whole number from 2 to"),
        ({"at_most": 0.1}, "least with 4 levels is 0.4"),
    ],
)
def test_bad_training_data_are_refused_by_cause(change, message):
    with pytest.raises(InputError, match=message):
        quantizers.fit(**{"x": X, "y": Y, "goal": "recover-y", "levels": 4} | change)


def test_bad_readings_and_symbols_are_refused():
    quantizer = quantizers.load(STORED / "linear-1.json")
    with pytest.raises(InputError, match="leave 1 over"):
        quantizer.encode([1, 2, 3])
    with pytest.raises(InputError, match="row 2 is NaN"):
        quantizer.encode([1, np.nan])
    with pytest.raises(InputError, match="from 0 to 1"):
        quantizer.decode([-1])


def test_design_encode_and_decode_from_the_command_line(cli, tmp_path):
    np.savetxt(tmp_path / "train.csv", np.c_[X, Y], delimiter=",", header="a,b", comments="")
    design = "quantizer design --goal recover-x --levels 4 --data train.csv --x a --y b --json"
    printed = json.loads(cli(*design.split(), "--out", "q.json").stdout)
    assert printed["thresholds"] == pytest.approx([-0.98, 0, 0.98], abs=0.15)
    assert printed.keys() >= {"leakage", "distortion", "sdr_db"}
    (tmp_path / "new.csv").write_text("watts\n-3\n0.5\n3\n")
    symbols = cli("quantizer", "encode", "q.json", "new.csv").stdout
    assert symbols == "0\n2\n3\n"
    (tmp_path / "symbols.csv").write_text(symbols)
    decoded = cli("quantizer", "decode", "q.json", "symbols.csv").stdout.split()
    assert list(map(float, decoded)) == pytest.approx([-1.51, 0.45, 1.51], abs=0.15)
    (tmp_path / "new.csv").write_text("watts\n-3\nNaN\n3\n")
    refused = cli("quantizer", "encode", "q.json", "new.csv")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "row 2 of the readings is NaN" in refused.stderr


def test_a_budget_below_the_least_leakage_is_refused_with_it(cli):
    design = "quantizer design --goal detect --levels 2 --rho-y 0.8 --rho-z 0.6 --leakage 0.3"
    refused = cli(*design.split())
    assert refused.returncode == 2
    assert "least possible is 0.321928" in refused.stderr


def test_reproduce_writes_its_files_once(tmp_path, monkeypatch):
    monkeypatch.setattr(thesis_tables, "TABLES", [thesis_tables.table_3_2])
    monkeypatch.setattr(thesis_figures, "FIGURES", {"2.4": thesis_figures.FIGURES["2.4"]})
    text = thesis.reproduce(tmp_path)
    assert "±1.7848" in text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["figure-2.4.png", "thesis.txt"]
    with pytest.raises(InputError, match="already holds"):
        thesis.reproduce(tmp_path)
