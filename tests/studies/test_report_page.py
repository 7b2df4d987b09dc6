"""The report in a real browser: its safety, its figures and its recipe."""

import hashlib
import re
import tomllib
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import numpy as np
import pytest
from matplotlib.image import imread

import netsim
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine, run_trials
from netsim.reports.page import run_report, shareable_toml
from netsim.studies.jobs import Evidence
from netsim.studies.sweeping import sweep
from tests.studies.browsing import CSS, TITLE, chart, choose, point_at, stored_data, titles


@pytest.fixture
def study(reports):
    return reports.study("flips")


def test_a_title_stays_text(show, study):
    page = show(study.folder / "report.html")
    assert page.title == page.find_element(CSS, "h1").text == TITLE
    assert page.execute_script("return [window.ran, document.images.length]") == [None, 0]


def test_swept_text_stays_text(show, tmp_path):
    sweep("paper/optimal", {"trials": 10}, grid={"title": [TITLE, "=1+1"]}, out=tmp_path)
    page = show(tmp_path / "report.html")
    cells = page.find_elements(CSS, "td:first-of-type")
    assert (cells[0].text, cells[-1].text) == (TITLE, "=1+1")
    assert page.execute_script("return [window.ran, document.images.length]") == [None, 0]


def test_exact_values_are_drawn_over_the_intervals_and_shown_on_hover(show, study):
    page = show(study.folder / "report.html")
    choose(page, "Packet loss", "0.2")
    drawn = chart(page, "Mean number of samples under H1")
    counts = [
        len(drawn.find_elements(CSS, f".{kind}")) for kind in ("estimate", "interval", "exact")
    ]
    assert counts == [6, 6, 2]
    tip = point_at(page, drawn.find_elements(CSS, ".estimate")[2])
    row = study.to_frame().iloc[-1]
    assert "Mean number of samples under H1, at flip rate of ones 0.1\n" in tip
    assert f"efc: {row.samples:.5g} samples (95% interval {row.samples_low:.5g} to " in tip
    assert f"exact {row.samples_exact:.5g}" in tip


def test_every_choice_of_every_menu_draws(show, study):
    page = show(study.folder / "report.html")
    broken = page.execute_script("""
        const broken = [];
        for (let n = 0; n < document.querySelectorAll("select").length; n++) {
          const select = document.querySelectorAll("select")[n];
          for (let index = select.length - 1; index >= 0; index--) {
            select.selectedIndex = index;
            select.dispatchEvent(new Event("change"));
            const charts = select.closest("section").querySelector(".charts").innerHTML;
            if (!charts || /NaN|Infinity|undefined/.test(charts)) broken.push(select.value);
          }
        }
        return broken;""")
    assert broken == []


def test_the_table_sorts_by_number(show, study):
    page = show(study.folder / "report.html")
    expected = sorted(study.to_frame().time)
    heading = page.find_element("xpath", "//th/button[. = 'Mean time to decide (s)']")
    for order in (expected, expected[::-1]):
        heading.click()
        cells = page.execute_script(
            "const n = arguments[0].parentNode.cellIndex;"
            "return [...document.querySelectorAll('tbody tr')].map(row => row.cells[n].innerText)",
            heading,
        )
        assert [float(cell.split()[0]) for cell in cells] == pytest.approx(order, rel=1e-4)


def test_charts_save_as_svg_and_png(show, study, tmp_path, wait_for):
    page = show(study.folder / "report.html")
    name = "mean-number-of-samples"
    saving = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    for button, kind in zip(page.find_elements(CSS, "figure button"), ("svg", "png"), strict=False):
        button.click()
        wait_for((tmp_path / f"{name}.{kind}").exists)
    drawing = ElementTree.parse(tmp_path / f"{name}.svg").getroot()
    assert drawing.tag == "{http://www.w3.org/2000/svg}svg"
    assert "Flip rate of ones (probability)" in drawing.itertext()
    picture = imread(tmp_path / f"{name}.png")
    assert picture.shape[1] == 2000
    assert (abs(picture[..., :3] * 255 - (0, 0x72, 0xB2)).max(axis=-1) < 1).sum() > 1000


def test_it_fits_a_phone_with_text_of_full_size(show, study):
    page = show(study.folder / "report.html", width=360)
    assert page.execute_script("return [innerWidth, document.body.scrollWidth]") == [360, 360]
    scales = "return [...document.querySelectorAll('figure > svg')].map(s => s.getScreenCTM().a)"
    assert min(page.execute_script(scales)) > 0.95


def test_the_scenario_on_the_page_reproduces_the_table(show, study, tmp_path):
    text = (
        show(study.folder / "report.html")
        .find_element(CSS, "#scenario")
        .get_property("textContent")
    )
    (tmp_path / "scenario.toml").write_text(text, "utf-8")
    assert "sweep scenario.toml --out reproduced" in (study.folder / "report.html").read_text(
        "utf-8"
    )
    again = sweep(tmp_path / "scenario.toml", out=tmp_path / "again")
    assert (again.folder / "results.csv").read_bytes() == (
        study.folder / "results.csv"
    ).read_bytes()


def report_of_run(scenario, overrides, file):
    plan, seen = prepare(scenario, overrides), Evidence()
    trials, digest = range(plan.model.scenario.trials), partial(Evidence.of, plan)
    run_trials(plan, choose_engine(plan), trials, 2, digest, seen.add)
    page = run_report(plan, netsim.run(scenario, overrides), seen.tally, seen.histograms)
    file.write_text(page, "utf-8")
    return plan


@pytest.mark.parametrize(
    ("scenario", "overrides", "drawn"),
    [
        ("paper/optimal", {}, ["Number of samples under H0", "The first trial under H1"]),
        ("paper/optimal", {"trials": 1}, ["Mean number of samples"]),
        ("paper/optimal", {"network.loss": 1, "trials": 5}, ["Rate of undecided trials"]),
        ("monitor", {"trials": 3}, ["False-alarm rate", "The first stream"]),
    ],
)
def test_a_single_run_has_a_report(show, tmp_path, scenario, overrides, drawn):
    report_of_run(scenario, overrides, tmp_path / "report.html")
    page = show(tmp_path / "report.html")
    assert set(drawn) <= set(titles(page))
    assert page.find_element(CSS, "header").text.count("In this run, lfc") == 1
    assert tomllib.loads(page.find_element(CSS, "#scenario").text)["seed"] == 1


def test_the_distributions_are_those_of_the_trials(tmp_path):
    plan = report_of_run("paper/optimal", {"trials": 3000}, tmp_path / "report.html")
    (bars,) = (
        each
        for each in stored_data(tmp_path / "report.html")["histograms"]["0"]
        if (each["figure"], each["centre"], each["hypothesis"]) == ("samples", "efc", "h1")
    )
    samples = choose_engine(plan, "compiled").simulate(plan, 1, range(3000)).records[1, 1]
    edges = bars["width"] * np.arange(len(bars["counts"]) + 1) - 0.5
    assert bars["counts"] == np.histogram(samples, edges)[0].tolist()
    assert sum(bars["counts"]) >= 0.999 * bars["total"] == 0.999 * 3000


def test_censored_means_are_drawn_and_listed_as_bounds(show, tmp_path):
    netsim.run("paper/optimal", {"race": {}}, trials=300, out=tmp_path)
    for file in (tmp_path / "report.html", netsim.share(tmp_path, tmp_path / "shared.html")):
        page = show(file)
        drawn = chart(page, "Mean time to decide")
        assert [len(drawn.find_elements(CSS, each)) for each in (".estimate", ".bound")] == [2, 2]
        assert "↑ Only a lower bound" in drawn.text
        assert "Legitimate centre's lead, efc\nat least" in page.find_element(CSS, ".facts").text
        rows = [row.text for row in page.find_elements(CSS, "tbody tr")]
        assert [row.count("at least") for row in rows] == [0, 0, 3, 3]
    bars = stored_data(tmp_path / "report.html")["histograms"]["0"]
    heard = {each["centre"]: sum(each["counts"]) / each["total"] for each in bars}
    assert heard["efc"] < 0.8 < heard["lfc"]


def test_a_centre_that_breaks_its_bounds_is_marked_and_a_silent_one_has_no_errors(show, tmp_path):
    settings = {"trials": 50, "sensors.0.flip.1": 0.5, "test.max_time": 1000}
    sweep("paper/optimal", settings, grid={"centres.efc.link.loss": [0, 1]}, out=tmp_path)
    for file in (tmp_path / "report.html", netsim.share(tmp_path, tmp_path / "shared.html")):
        page = show(file)
        assert "efc breaks its error bounds at efc's" in page.find_element(CSS, "#answer").text
        drawn = chart(page, "Mean time to decide under H0")
        (cross,) = drawn.find_elements(CSS, ".broken")
        assert re.search("efc: .*; breaks its error bounds", point_at(page, cross))
        errors = chart(page, "Error rate under H0")
        assert len(errors.find_elements(CSS, ".estimate, .bound")) == 3
        assert "decided nothing: efc" in " ".join(errors.text.split())
    heights = page.execute_script("return widened([1773.095, 1773.097], LEAST_SPAN.without)")
    assert max(heights) - min(heights) > 50


def test_a_released_report_of_a_race_is_shared_with_its_bounds_marked(tmp_path):
    page = netsim.share(Path(__file__).parent / "stored/race-v1", tmp_path / "shared.html")
    columns = {column["name"]: column["cells"] for column in stored_data(page)["columns"]}
    assert columns["time_bound"] == [None, None, "lower", "lower"]
    assert "forced_error_best" not in columns


def test_input_files_that_share_no_folder_appear_by_name():
    files = {"model": "/home/ann/model.json", "readings": "/data/client/homes.csv"}
    shown = shareable_toml(files, list(map(Path, files.values())))
    assert tomllib.loads(shown) == {"model": "model.json", "readings": "homes.csv"}


def test_input_files_appear_by_name_and_digest_and_not_by_place(write_scenario, recorded, tmp_path):
    scenario = netsim.load(write_scenario(base=recorded))
    report_of_run(scenario, {}, tmp_path / "report.html")
    sweep(scenario, out=tmp_path / "out")
    for file in ("report.html", "out/report.html"):
        page = (tmp_path / file).read_text("utf-8")
        assert hashlib.sha256((tmp_path / "on.csv").read_bytes()).hexdigest() in page
        assert "h1 = &quot;on.csv&quot;" in page
        assert str(tmp_path) not in page


def test_a_shared_report_draws_its_figures_and_has_no_recipe(show, study, tmp_path):
    page = show(netsim.share(study.folder, tmp_path / "shared.html", title=TITLE))
    assert page.title == TITLE
    assert "Mean number of samples under H0" in titles(page)
    shown = [each.text for each in page.find_elements(CSS, "h2") if each.is_displayed()]
    assert shown == ["Results", "Table"]


def test_a_work_list_shows_its_homes_names_as_text(show, tmp_path):
    netsim.meters.generate(file := tmp_path / "a.csv", homes=6, days=42, faults=["2=stuck"])
    name = "@SUM(1)</script><img src=x onerror=alert(1)> $title"
    file.write_text(file.read_text().replace("synthetic-2", name))
    model = netsim.meters.train(file, end="2024-01-29")
    netsim.save_work_list(netsim.meters.check(model, file, start="2024-01-29"), tmp_path / "out")
    page = show(tmp_path / "out/report.html")
    assert name in page.find_element(CSS, "#answer").text
    assert [cell.text for cell in page.find_elements(CSS, "td")[:3]] == ["1", name, "ongoing"]
    assert titles(page) == [
        "Level, against its own past",
        "Likeness to its usual day and appliances",
        "Order in its readings",
        "Bits received",
        "Ones received: none from a stuck meter",
    ]
    assert not page.find_elements(CSS, "img")
    assert f",'{name}," in (tmp_path / "out/work-list.csv").read_text()


def test_a_scenario_of_homes_lists_its_incidents(show, tmp_path):
    netsim.meters.generate(file := tmp_path / "a.csv", homes=6, days=42, faults=["2=stuck"])
    netsim.meters.train(file, end="2024-01-29").save(tmp_path / "model.json")
    scenario = tmp_path / "homes.toml"
    scenario.write_text("[meters]\nmodel = 'model.json'\nreadings = 'a.csv'\nstart = 2024-01-29")
    found = netsim.run(scenario, out=tmp_path / "run").to_dict()["incidents"]
    assert "synthetic-2" in [each["meter"] for each in found]
    stored = duckdb.read_parquet(str(tmp_path / "run/incidents.parquet")).select("meter, raised")
    assert stored.fetchall() == [(each["meter"], each["raised"]) for each in found]
    study = sweep(scenario, grid={"network.loss": [0, 0.9]}, out=tmp_path / "sweep")
    assert study.to_frame().incidents[0] == len(found)
    for folder in ("run", "sweep"):
        page = show(tmp_path / folder / "report.html")
        meters = [cell.text for cell in page.find_elements(CSS, "#incidents td:first-of-type")]
        assert meters == [each["meter"] for each in found]
        assert "stuck at one reading" in page.find_element(CSS, "#incidents").text
        shared = netsim.share(tmp_path / folder, tmp_path / f"{folder}.html")
        assert "synthetic" not in shared.read_text("utf-8")
