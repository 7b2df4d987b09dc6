"""Against values that were computed independently of this code."""

import numpy as np
import pytest

from agents.quantization import joint as laws
from agents.quantization import limits
from agents.quantization.encoders import Intervals
from netsim import quantizers
from netsim.reproduce.thesis_tables import designed, distortion, of_y
from netsim.reproduce.thesis_tables import tested as with_test


@pytest.fixture
def entries(reference):
    def named(what):
        found = [each for each in reference("quantizers.json") if each["what"].startswith(what)]
        assert found
        return [(each["inputs"], each["recomputed"], each["tolerance"]) for each in found]

    return named


def assert_same_or_mirrored(quantizer, expected, tolerance):
    cuts = quantizer.intervals[0]
    assert any(each == pytest.approx(expected, abs=tolerance) for each in (cuts, -cuts[::-1]))


def test_one_bit_tables_3_1_and_3_2(entries):
    for given, expected, tolerance in entries("Table 3.1 R=1") + entries("Table 3.2 R=1"):
        found = designed("detect", 2, leakage=given["Delta"], rho_z=given["rho_Z"])
        assert_same_or_mirrored(found, [expected["threshold"]], tolerance["threshold"])
        assert found.report.bhattacharyya == pytest.approx(expected["d_B"], abs=tolerance["d_B"])
        assert found.report.leakage <= given["Delta"]
    for given, expected, tolerance in entries("Table 3.2 [Delta_min"):
        report = designed("detect", 2, rho_z=given["rho_Z"]).report
        assert [report.least_leakage, report.leakage] == pytest.approx(expected, abs=tolerance)
    for given, expected, tolerance in entries("Table 3.1 d_B^tau"):
        report = designed("detect", 2, leakage=given["Delta"]).report
        assert report.bhattacharyya ** given["tau"] == pytest.approx(expected, abs=tolerance)


def test_four_cells_reach_the_global_optimum(entries):
    for given, expected, tolerance in entries("Global optimum"):
        found = designed("detect", 4, leakage=given["Delta"])
        assert found.report.bhattacharyya == pytest.approx(expected["d_B"], abs=tolerance["d_B"])
        assert found.report.leakage == pytest.approx(expected["leak"], abs=tolerance["leak"])
        assert_same_or_mirrored(found, expected["thresholds"], tolerance["thresholds"])


def test_the_printed_thresholds_score_as_printed(entries):
    [(given, expected, tolerance)] = entries("Table 3.1 R=2 printed")
    encoder = Intervals(np.array(given["thresholds"]), np.arange(4), 4)
    scored = laws.gaussian(0.8, 0, 4).problem("detect").score(encoder)
    assert scored == pytest.approx((expected["d_B"], expected["Delta"]), abs=tolerance)


def test_randomised_bits(entries):
    for given, expected, tolerance in entries("Randomised one-bit"):
        asked = {"leakage": given["Delta"], "deterministic": False}
        best, noisy = (designed("detect", 2, **asked, encoder=kind) for kind in (None, "dither"))
        assert best.report.bhattacharyya == pytest.approx(expected["best_soft"], abs=tolerance)
        assert noisy.report.bhattacharyya == pytest.approx(expected["noise_sign"], abs=tolerance)
        assert noisy.encoder.sigma == pytest.approx(expected["sigma"], abs=tolerance)


def test_table_3_3(entries):
    for given, expected, tolerance in entries("Table 3.3 beta"):
        test = with_test(designed("detect", 2 ** (given["n"] // 2), dim=given["n"]), given["tau"])
        assert test.beta == pytest.approx(expected["beta"], abs=tolerance)
        assert test.alpha == pytest.approx(given["alpha"], rel=0.06)


@pytest.mark.parametrize("large", [False, True])
def test_tables_4_1_and_4_2(entries, large):
    for given, expected, tolerance in entries("Table 4."):
        if (given["R"] * given["n"] > 5) == large:
            loss = distortion(given["R"], given["n"])
            decibels = -10 * np.log10(of_y(loss) if given["rho"] else loss)
            most = expected["sdr_db"] + tolerance if given["n"] == 1 else expected["shannon_db"]
            assert expected["sdr_db"] - tolerance <= decibels <= most, given


def test_lloyd_max(entries):
    [(_, expected, tolerance)] = entries("Lloyd-Max")
    report = designed("recover-x", 4).report
    found = [report.distortion, report.leakage, designed("recover-y", 4).report.leakage]
    assert found == pytest.approx([expected["D_X"], expected["L_Y"], expected["H"]], abs=tolerance)


def test_algorithm_4(entries):
    for given, expected, tolerance in entries("Algorithm 4 D_X"):
        asked, bound = {"dim": given["n"], "leakage": given["L_Y"]}, expected["bound"]
        assert limits.least_distortion_x(9, given["L_Y"], 0.8) == pytest.approx(bound, abs=1e-6)
        report = designed("recover-x", 4, **asked, deterministic=False).report
        assert bound <= report.distortion <= bound + tolerance
        if given["n"] == 1:
            hard = designed("recover-x", 4, **asked).report
            assert hard.distortion == pytest.approx(expected["best_interval"], abs=tolerance)


def test_algorithms_3_and_5(entries):
    for given, expected, tolerance in entries("Algorithms 3 (no") + entries("Algorithm 3 with Z"):
        asked = {"leakage": given["Delta"], "rho_z": given["rho_Z"]}
        for kind, suffix in (("deterministic", ""), ("dither", "_noise_lloyd")):
            report = designed("recover-y", 4, **asked, deterministic=False, encoder=kind).report
            wanted = [expected[f"DY{suffix}"], expected[f"IY{suffix}"]]
            assert [report.distortion, report.information] == pytest.approx(
                wanted, abs=tolerance
            ), given
        assert report.limit.value == pytest.approx(expected["DY_bound"], abs=1e-6)
        most = limits.most_information(2, given["Delta"], 0.8, given["rho_Z"])
        assert most == pytest.approx(expected["IY_bound"], abs=1e-6)


def test_propositions_2_5_and_2_6(entries):
    for given, expected, tolerance in entries("Proposition 2.5"):
        found = quantizers.binary_limit(given["eps"], given["p"], rate=expected[0])
        assert found == pytest.approx(expected, abs=2 * tolerance)
        assert limits.binary_point(*given.values()) == pytest.approx(expected, abs=tolerance)
    for given, expected, tolerance in entries("Proposition 2.6"):
        rho_u, *rhos = np.sqrt([given["rhoU2"], given["rhoY2"], given["rhoZ2"]])
        assert limits.gaussian_point(rho_u, *rhos) == pytest.approx(expected, abs=tolerance)
        found = quantizers.gaussian_limit(*rhos, equivocation=expected[2])
        assert found == pytest.approx(expected, abs=2 * tolerance)


def test_a_dependence_that_the_mean_does_not_show(entries):
    [(_, expected, tolerance)] = entries("Y=X*N")
    rng = np.random.default_rng(0)
    x = rng.standard_normal(400_000)
    found = quantizers.fit(x, x * rng.standard_normal(len(x)), goal="detect", levels=2)
    assert found.intervals[1].tolist() == [0, 1, 0]
    assert found.report.information >= expected - tolerance
