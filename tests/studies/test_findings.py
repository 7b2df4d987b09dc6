"""The answer in words claims only what the intervals support, and every figure has a name."""

from itertools import product
from typing import Annotated, get_args, get_origin

import numpy as np
import pytest
from pydantic import BaseModel

import netsim
from netsim.estimates import Estimate, share
from netsim.network.state import CAUSES
from netsim.reports.page import ReportPage
from netsim.results.columns import CAUSES_IN_WORDS, known_label
from netsim.results.figures import FigureGrid
from netsim.results.findings import answer, finding
from netsim.results.frames import BREAKS_BOUNDS, FlatTable
from netsim.results.result import CentreResult, Outcome, Result
from netsim.scenario.labels import key_label, value_texts
from netsim.scenario.schema import Scenario


def said(times, margin=0.1, bounds=(), counts=None):
    """The answer of a sweep of the number of sensors with these mean times."""
    table = FlatTable([["sensors.0.count"]], [len(times)])
    for place, time in enumerate(times):
        mean = {"value": time, "low": time - margin, "high": time + margin}
        outcome = {
            "samples": {"value": 9, "low": 8, "high": 10},
            "time": mean | {"bound": "lower" if place in bounds else None},
            "error": {"value": 0, "low": 0, "high": 0.01},
        }
        centre = {"kind": "matched", "h0": outcome, "h1": outcome}
        count = counts[place] if counts else 10 * (place + 1)
        table.add({"sensors.0.count": count}, {"centres": {"hub": centre}})
    return answer(table)


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        ([5, 2, 4], {}, "falls from 5 s to 2 s, then rises to 4 s. It is lowest at 20 sensors."),
        ([2, 5, 4], {}, "rises from 2 s to 5 s, then falls to 4 s. It is lowest at 10 sensors."),
        (
            [5, 2.05, 2],
            {},
            "from 5 s to 2 s. It is lowest at 20 or 30 sensors, which are too close",
        ),
        ([5, 2, 2.05], {}, "falls from 5 s to 2.05 s. It is lowest at 20 or 30 sensors"),
        ([5, 2, 4], {"margin": 3}, "does not measurably change (2 to 5 s). The upper"),
        ([5, 3, 4, 1], {}, "falls unevenly from 5 s to 1 s. It is lowest at 40 sensors."),
        ([5, 1, 9, 3], {}, "from 5 s to 3 s, with a peak of 9 s at 30 and a dip of 1 s at 20."),
        ([1, 5, 3], {"counts": [30, 10, 20]}, "from 10 to 30, hub's mean time to decide falls"),
        ([5, 4, 1], {"bounds": [2]}, "It is lowest at 20 or 30 sensors, which are too close"),
        ([5, 4, 1], {"bounds": [0, 1, 2]}, "1 to 5 s or more, but trials that were cut off hide"),
    ],
)
def test_a_trend_and_a_best_point_need_intervals_that_are_apart(times, options, expected):
    assert expected in said(times, **options)


LOSS, COUNT = "network.loss", "sensors.0.count"


def raced(grid, at):
    """A sweep's finding. `at` gives a point's shares of 1,000 trials, and any other figures."""
    table = FlatTable([[key] for key in grid], [len(values) for values in grid.values()])
    for values in product(*grid.values()):
        given = {"first": 0.1, "time": 5, "lead": 1} | at(*values)

        def centre(kind, prefix, given=given):
            error, undecided = (given.get(prefix + name, 0) for name in ("error", "undecided"))
            time, bound = given["time"], "lower" if undecided else None
            mean = {"value": time, "low": time - 0.1, "high": time + 0.1, "bound": bound}
            shares = {"error": error, "undecided": undecided}
            if not prefix:
                shares |= {"first": given["first"], "first_wrong": error * given["first"]}
            outcome = {name: share(1000 * each, 1000).model_dump() for name, each in shares.items()}
            outcome |= {"time": mean, "samples": {"value": 9, "low": 8, "high": 10, "bound": bound}}
            if "guesses" in given and not prefix:
                outcome["forced_error"] = {"best": share(given["guesses"], 100).model_dump()}
            return {"kind": kind, "h0": outcome, "h1": outcome}

        lead = {"value": given["lead"], "low": given["lead"] - 0.1, "high": given["lead"] + 0.1}
        lead["bound"] = "neither" if given.get("hub_undecided") else None
        centres = {"hub": centre("matched", "hub_"), "spy": centre("informed", "") | {"lead": lead}}
        notes = [BREAKS_BOUNDS.format(name) for name in given.get("broken", ())]
        result = {"centres": centres, "notes": notes, "network": given.get("network", {})}
        table.add(dict(zip(grid, values, strict=True)), result)
    found = finding(FigureGrid(table))
    return " ".join(found.headline), " ".join(found.details)


@pytest.mark.parametrize(
    ("at_the_last", "expected"),
    [
        ({"first": 0.9}, "spy wins the race at packet loss 0.5, being first in 90%"),
        (
            {"first": 0.9, "error": 0.05, "broken": ["spy"]},
            "hub wins the race against spy at packet loss 0, where spy is first in 10% of trials. "
            "spy breaks its error bounds at packet loss 0.5, being wrong in 5% of H1 trials, so "
            "its speed there is no win. The upper 95% confidence limit on errors is 0.368% for "
            "hub.",
        ),
        ({"hub_error": 0.3, "broken": ["hub"]}, "hub wins the race against spy at packet loss 0,"),
        ({"first": 0.9, "error": 0.6}, "hub wins the race against spy at packet loss 0,"),
        ({"hub_undecided": 0.04, "undecided": 0.1}, "hub wins the race against spy at every point"),
        ({"hub_undecided": 0.5, "undecided": 0.6}, "against spy at packet loss 0,"),
        ({"undecided": 1, "first": 0}, "spy decides nothing at packet loss 0.5."),
        ({"undecided": 0.5, "guesses": 26}, "spy gets up to 26% of its forced guesses wrong."),
    ],
)
def test_the_verdict_allows_for_errors_and_undecided_trials(at_the_last, expected):
    headline, _ = raced({LOSS: [0, 0.5]}, lambda loss: at_the_last if loss else {})
    assert expected in headline


def test_no_limit_on_errors_hides_what_was_seen():
    headline, details = raced({LOSS: [0, 0.5]}, lambda _: {"undecided": 1, "first": 0})
    assert "errors is 0.368% for hub. spy decides nothing at every point." in headline
    assert "on average and never decides." in details
    _, details = raced({LOSS: [0, 0.5]}, lambda _: {"error": 1})
    assert "is wrong in up to 100% of trials." in details
    assert "is never seen to err (upper 95% limit 0.368%)" in details


@pytest.mark.parametrize(
    ("wins", "expected"),
    [
        (lambda loss, _: loss > 0, "race wherever the packet loss is above 0, being"),
        (lambda loss, _: loss > 0, "hub wins wherever the packet loss is 0."),
        (lambda loss, _: 0 < loss < 0.6, "wherever the packet loss is 0.2 or 0.4, being"),
        (
            lambda loss, count: loss > 0.2 and count < 16,
            "wherever the packet loss is above 0.2 and the number of sensors is below 16, being "
            "first in 90% of trials; hub wins everywhere else.",
        ),
        (lambda loss, count: loss * count > 2, "spy wins the race at 6 of 12 points"),
    ],
)
def test_winning_points_are_named_by_the_values_that_pick_them_out(wins, expected):
    grid = {LOSS: [0.6, 0, 0.2, 0.4], COUNT: [4, 8, 16]}
    assert expected in raced(grid, lambda *point: {"first": 0.9} if wins(*point) else {})[0]


def test_each_sentence_stands_whatever_comes_before_it():
    def at(count, _):
        network = {"projected_lifetime": 1773.095 + count / 1e4}
        return {"time": 40 / count, "lead": count, "hub_undecided": 0.1, "network": network}

    grid = {COUNT: [4, 8, 16, 32], "centres.spy.position": [[0, 0], [0, 1], [0, 2]]}
    text = " ".join(raced(grid, lambda *point: at(*point) | {"hub_undecided": 0}))
    assert "is not measurably lowest at any one setting of spy's position." in text
    assert "sensors goes from 4 to 32, the projected lifetime stays at 1,773 s." in text
    assert "same line" not in text
    _, details = raced(grid, at)
    assert "(1.25 to 10 s or more) on average" in details
    assert "lead over spy is 4 to 32 s up to the cut-off" in details


@pytest.mark.parametrize(
    ("lives", "expected"),
    [
        ([20, 35, 17], "from 20 days to 17 days, with a peak of 35 days at 8 (with no intervals)"),
        ([37, 0.5, 38], "from 37 days to 38 days, with a dip of 12 hours at 8"),
        ([-0.5, -2, 18], "the seen or projected lifetime goes from 12 hours to 18 days"),
    ],
)
def test_a_lifetime_that_alone_changes_is_the_answer_with_its_turns(lives, expected):
    def at(count):
        seconds = 86_400 * lives[[4, 8, 16].index(count)]
        seen = {"died": share(9, 9).model_dump(), "lifetime": {"value": -seconds}}
        return {"network": {"projected_lifetime": seconds} if seconds > 0 else seen}

    headline, _ = raced({COUNT: [4, 8, 16]}, at)
    assert expected in headline.partition(". ")[0]


def test_the_quickest_rule_stands_beside_its_false_alarms():
    grid = {"test.alpha": [0.1, 1e-3, 1e-9], "centres.lfc.rule": ["sprt", "cusum"]}
    monitor = {"duration": 300, "change_at": 200}
    study = netsim.sweep("paper/plain", {"trials": 20, "monitor": monitor}, grid=grid)
    centres = [point.result.centres["lfc"] for point in study.points]
    spacing = min(centres, key=lambda each: each.change.delay.value).false_alarms.mean_time
    found = finding(FigureGrid(study.table))
    assert f"averages {spacing.value:.3g} s between false alarms" in " ".join(found.headline)
    assert f"elsewhere goes at least {spacing.low:.3g} s between" in " ".join(found.details)
    assert [each.false_alarms.mean_time.bound for each in centres[::4]] == [None, "lower"]


def test_notes_that_differ_only_in_their_numbers_are_said_once():
    study = netsim.sweep("paper/plain", {"trials": 20}, grid={"test.max_time": [1, 2, 3, 4, 5]})
    capped = [note for note in study.notes if "was undecided" in note]
    assert [note.split()[7] for note in capped] == ["lfc", "efc"]
    assert all(note.endswith("with other figures, at 4 more points.") for note in capped)


def test_notes_on_centres_with_numbered_names_stay_apart():
    names = [f"spy-{n}" for n in range(4)]
    deaf = {"kind": "informed", "link": {"loss": 0.99}}
    grid = {"centres": [{"hub": {}, name: deaf} for name in names]}
    study = netsim.sweep("paper/plain", {"trials": 50, "test.max_time": 500}, grid=grid)
    assert all(any(f"{name} was undecided" in note for note in study.notes) for name in names)


def test_notes_and_the_printed_table_give_settings_in_words():
    grid = {"sensors.0.source": [{"kind": "gaussian", "shift": shift} for shift in (3, 0.5)]}
    grid["centres.efc.kind"] = ["informed", "mismatched"]
    settings = {"trials": 20, "test.max_time": 20}
    study = netsim.sweep("paper/plain", settings, grid=grid)
    assert any(note.startswith("At source (mean under H1 0.5), efc's") for note in study.notes)
    assert "{" not in str(study)


def test_a_shared_copy_withholds_a_note_whose_setting_has_no_digit(tmp_path):
    page = ReportPage("", FlatTable(), ["At kind of source laplace: The medium is overloaded."])
    page.table.add({}, netsim.run("paper/plain", trials=5).to_dict())
    (tmp_path / "report.html").write_text(page.html(), "utf-8")
    assert "laplace" not in netsim.share(tmp_path, tmp_path / "copy.html").read_text("utf-8")


def test_noise_over_many_points_is_no_trend():
    rng = np.random.default_rng(1)
    # The two hypotheses' margins add in quadrature, to 1.96 deviations of their mean.
    answers = [said(rng.normal(50, 1, 100).tolist(), 1.96 * 2**0.5) for _ in range(20)]
    assert sum("does not measurably change" in each for each in answers) >= 18


def test_the_hypotheses_are_weighted_by_the_priors():
    study = netsim.sweep("paper/optimal", {"trials": 200, "test.prior_h1": 0.9})
    lfc = study.points[0].result.centres["lfc"]
    samples = 0.1 * lfc.h0.samples.value + 0.9 * lfc.h1.samples.value
    assert f"lfc needs {samples:.3g} samples" in study.to_dict()["answer"]


def test_a_winner_is_named_however_many_centres_come_before_it():
    deaf = {f"far{n}": {"kind": "informed", "link": {"loss": 0.9}} for n in range(4)}
    centres = {"hub": {"link": {"loss": 0.5}}, **deaf, "near": {"kind": "informed"}}
    study = netsim.sweep("paper/plain", {"trials": 50, "centres": centres})
    assert "near wins the race" in study.to_dict()["answer"]


def test_centres_that_always_tie_have_no_winner():
    assert "The race is a tie" in netsim.sweep("paper/plain", {"trials": 50}).to_dict()["answer"]


def test_a_study_of_the_network_alone_prints_its_delivery(reports):
    study = reports.study("hidden")
    assert "Delivery ratio" in str(study)
    assert f"{study.points[-1].result.network.delivery_ratio.value:.3g} (" in str(study)


def leaves(kind, path=()):
    """The path to each value in a model, and its type."""
    origin, inner = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and issubclass(kind, BaseModel) and kind is not Estimate:
        for name, field in kind.model_fields.items():
            yield from leaves(field.annotation, (*path, name))
    elif origin in (dict, tuple, list):
        yield from leaves(inner[origin is dict], (*path, "0"))
    elif inner:
        for each in inner[:1] if origin is Annotated else inner:
            yield from leaves(each, path)
    else:
        yield path, kind


def test_every_number_in_a_scenario_has_a_unit_unless_it_is_a_mere_number():
    keys = {".".join(path) for path, kind in leaves(Scenario) if kind in (int, float)}
    assert len(keys) > 100
    bare = {key.removesuffix(".0").rpartition(".")[2] for key in keys if not key_label(key).unit}
    assert bare == {
        "version", "seed", "exponent", "macMinBE", "macMaxBE", "channel", "column", "symbol",
        "sensors",
    }  # fmt: skip


def test_every_figure_of_a_result_has_a_name_and_a_unit():
    paths = [
        path
        for model in (Result, CentreResult, Outcome)
        for path, kind in leaves(model)
        if kind in (int, float, Estimate) and "0" not in path
        if path[0] not in ("scenario", "seed", "h0", "h1")
    ]
    assert len(paths) > 50
    assert [p for p in paths if not getattr(known_label("_".join(p)), "unit", "")] == []
    assert list(CAUSES_IN_WORDS) == CAUSES


@pytest.mark.parametrize(
    ("key", "heading"),
    [
        ("sensors.far.flip.0", "Flip rate of zeros of group far (probability)"),
        ("centres.my hub.link.delay", "my hub's delay (s)"),
        ("centres.lfc.gateways.2.1", "lfc's y gateway position 3 (m)"),
        ("sensors.0.faults.0.at", "Start of fault 1 of group near (s)"),
        ("network.radio.kind", "Kind of radio"),
        ("network.macMaxFrameRetries", "Number of retries"),
        ("sensors.1.source.h1.scale", "Parameter scale of the source under H1 of group far"),
    ],
)
def test_keys_are_named_from_the_schema(key, heading):
    assert key_label(key, ("near", "far")).heading == heading


def test_values_that_differ_read_differently():
    assert value_texts("network.delay", [0.1000001, 0.1000002]) == ["0.1000001 s", "0.1000002 s"]
    assert value_texts("network.links", ["/a/x.csv", "/b/y.csv"]) == ["x.csv", "y.csv"]
    assert value_texts("sensors.0.faults", [[], [{"kind": "dead", "at": 5}]]) == [
        "none",
        "kind of fault 1 dead, start of fault 1 5 s",
    ]
