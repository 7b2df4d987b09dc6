import numpy as np
import pytest

import netsim
from netsim.studies.spec import read_spec
from netsim.studies.sweeping import sweep


def settings(path, **changes):
    return [tuple(point.settings.values()) for point in read_spec(path, {}, changes).points]


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ("[3, 1, 2]", [3, 1, 2]),
        ("{ from = 0.1, to = 0.7, step = 0.2 }", [0.1, 0.3, 0.5, 0.7]),
        ("{ from = 1, to = 2, step = 0.4 }", [1, 1.4, 1.8]),
        ("{ from = 3, to = 1, step = 1 }", [3, 2, 1]),
        ("{ from = 0.1, to = 0.4, points = 4 }", [0.1, 0.2, 0.3, 0.4]),
        ("{ from = 1e-3, to = 10, points = 5, log = true }", [0.001, 0.01, 0.1, 1, 10]),
        ("{ from = 1, to = 4, points = 7, log = true, whole = true }", [1, 2, 3, 4]),
    ],
)
def test_lists_and_ranges(write_scenario, entry, values):
    path = write_scenario(f'[sweep]\n"network.delay" = {entry}')
    assert settings(path) == [(value,) for value in values]


def test_the_last_axis_moves_fastest_and_keys_move_together(write_scenario):
    path = write_scenario("""[sweep]
        "test.alpha" = [0.1, 0.01]
        network.loss = [0, 0.5]
        "test.beta" = [0.2, 0.02]
        together = ["test.alpha", "test.beta"]""")
    assert settings(path) == [(0.1, 0, 0.2), (0.1, 0.5, 0.2), (0.01, 0, 0.02), (0.01, 0.5, 0.02)]


def test_a_whole_table_is_set_before_the_keys_inside_it(write_scenario):
    grid = {
        "sensors.0.source.sigma": np.array([2.0]),
        "sensors.0.source": [netsim.Gaussian(shift=3)],
    }
    (point,) = read_spec(write_scenario(), {}, grid).points
    assert point.scenario().sensors[0].source == netsim.Gaussian(shift=3, sigma=2)


def test_a_swept_key_may_be_one_that_the_scenario_needs(write_scenario):
    path = write_scenario('[monitor]\nchange_at = 5\n[sweep]\n"monitor.duration" = [10, 20]')
    assert settings(path) == [(10,), (20,)]


def test_overrides_and_changes_replace_the_files_entries(write_scenario):
    path = write_scenario('[sweep]\n"network.loss" = [0]\nseed = [1]')
    design = read_spec(path, {"sweep.network.loss": [0.5]}, {"seed": range(7, 9)})
    assert [tuple(point.settings.values()) for point in design.points] == [(0.5, 7), (0.5, 8)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('"network.los" = [0]', "unknown key 'los'; did you mean 'loss'"),
        ('"network.loss" = [0, 1.5]', "at network.loss = 1.5: network.loss: should be less"),
        ('"sensors.0.source.shift" = [1, 0]', "at sensors.0.source.shift = 0: .*told apart"),
        ('"network.delay" = [0, 1e7]', "packets in flight"),
        ('"sensors.2.count" = [1]', "the list has no '2'"),
        ("seed = 4", "seed must be a list"),
        ("seed = []", "seed must be a list"),
        ("seed = { start = 1, stop = 3 }", "a range such as { from = 0"),
        ("seed = { to = 3, step = 1 }", "both from and to"),
        ("seed = { from = 1, to = 3 }", "either step or points"),
        ("seed = { from = 1, to = 3, stpe = 1 }", "did you mean 'step'"),
        ("seed = { from = 1, to = 3, step = 0 }", "step: should be greater than 0"),
        ("seed = { from = nan, to = 3, step = 1 }", "from: should be a finite"),
        ("seed = { from = 0, to = 3, points = 3, log = true }", "ends above zero"),
        ("seed = { from = 0, to = 1e300, step = 1e-300 }", "limit of 100,000"),
        ("seed = { from = 0, to = 999, step = 1 }\ntrials = { from = 1, to = 1000, step = 1 }",
         "1,000 x 1,000 = 1,000,000 points are more than the limit of 100,000"),
        ('"test.beta" = [0.1]\ntest.beta = [0.2]', "test.beta is listed twice"),
        ('seed = [1]\ntogether = [["seed", "trial"]]', "'trial' is not swept"),
        ('seed = [1]\ntrials = [1, 2]\ntogether = ["seed", "trials"]', "seed has 1, trials has 2"),
        ("rare = [true]", "expected true or false"),
        ("rare = true\nmonitor.duration = [5]", "cannot be combined with"),
        ("together = 3", "sweep.together: expected keys"),
        ('"sweep.seed" = [[1]]', "cannot be swept"),
        ("precision = 0.1", "sweep.precision: expected a table"),
        ("precision.sample = 0.1", "did you mean 'samples'"),
        ('precision.samples = "-1%"', "a positive number"),
        ("precision.max_trials = 100", "needs a goal"),
        ("precision = { samples = 1, max_trials = 1e11 }", "max_trials: expected a whole number"),
    ],
)  # fmt: skip
def test_bad_sweeps_are_refused_before_anything_is_made(write_scenario, tmp_path, lines, message):
    with pytest.raises(netsim.InputError, match=f"study.toml: .*{message}"):
        sweep(write_scenario(f"[sweep]\n{lines}"), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_key_cannot_be_both_set_and_swept(write_scenario):
    with pytest.raises(netsim.InputError, match="seed is both set and swept"):
        sweep(write_scenario("[sweep]\nseed = [1, 2]"), {"seed": 3})
