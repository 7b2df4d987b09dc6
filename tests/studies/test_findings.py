"""The answer in words claims only what the intervals support, and every figure has a name."""

from typing import Annotated, get_args, get_origin

import numpy as np
import pytest
from pydantic import BaseModel

import netsim
from netsim.estimates import Estimate
from netsim.network.state import CAUSES
from netsim.results.columns import CAUSES_IN_WORDS, known_label
from netsim.results.findings import answer
from netsim.results.frames import FlatTable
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
        ([5, 2, 4], {"margin": 3}, "does not measurably change (2 to 5 s). Error"),
        ([5, 3, 4, 1], {}, "falls unevenly from 5 s to 1 s. It is lowest at 40 sensors."),
        ([1, 5, 3], {"counts": [30, 10, 20]}, "from 10 to 30, hub's mean time to decide falls"),
        ([5, 4, 1], {"bounds": [2]}, "It is lowest at 20 or 30 sensors, which are too close"),
        ([5, 4, 1], {"bounds": [0, 1, 2]}, "trials that were cut off hide any trend. Error"),
    ],
)
def test_a_trend_and_a_best_point_need_intervals_that_are_apart(times, options, expected):
    assert expected in said(times, **options)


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
