"""Reading a report, on a desk and on a phone: its answer, its charts, its map and its table."""

import re
from colorsys import rgb_to_hls
from xml.etree import ElementTree

import duckdb
import pytest
from matplotlib.colors import to_rgb

from tests.studies.browsing import (
    CSS,
    DESKTOP,
    HEIGHT,
    PHONE,
    box,
    chart,
    choose,
    menu,
    point_at,
    scroll_to,
    stored_data,
    tap,
    texts,
    titles,
)

RAW_KEY = re.compile(r"[a-z]_[a-z]|[a-z]\.\w+\.|\bnetwork\.\w|[{}]")
BLUE, VERMILION = "#0072b2", "#d55e00"


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def read(request, show, reports):
    return lambda name: show(reports[name], request.param)


def first_screen(page):
    """The answer, once it, the terms and one chart have been found in view."""
    assert len(page.find_elements(CSS, "#headline svg")) == 1
    for part in ("#answer", "#terms", "#headline .x-label"):
        assert 0 < box(page, page.find_element(CSS, part))["bottom"] <= HEIGHT
    assert page.execute_script("return document.body.scrollWidth <= innerWidth")
    return page.find_element(CSS, "#answer").text


def check_wording(page):
    """Nothing is named by a raw key, lacks a unit, or is drawn outside its chart."""
    named = texts(page, "svg text, thead th, label, option, #answer, #details, #notes li")
    assert [text for text in named if RAW_KEY.search(text)] == []
    for label in texts(page, ".y-label"):
        assert re.search(r"\(.+\)|samples|Share of|^$", label)
    outside = """return [...document.querySelectorAll("svg text")].filter(text => {
        const [a, b] = [text, text.ownerSVGElement].map(each => each.getBoundingClientRect());
        return a.left < b.left - 1 || a.right > b.right + 1 || a.bottom > b.bottom + 1;
      }).map(text => text.textContent)"""
    assert page.execute_script(outside) == []


def saved(page, picture, folder, wait_for):
    saving = {"behavior": "allow", "downloadPath": str(folder)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    picture.find_element("xpath", "..//button[. = 'Save SVG']").click()
    wait_for(lambda: any(file.stat().st_size for file in folder.glob("*.svg")))
    return words_in(next(folder.glob("*.svg")))


def words_in(file):
    nodes = ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")
    return " ".join(node.text or "" for node in nodes)


def test_the_first_screen_gives_the_best_point_and_the_terms(read, reports):
    page, frame = read("aloha"), reports.study("aloha").to_frame()
    times = frame[frame.centre == "lfc"].groupby("sensors.0.count").time.mean()
    answer = first_screen(page)
    assert f"falls from {times[10]:.3g} s to {times[50]:.3g} s, then rises to" in answer
    assert "It is lowest at 50 sensors." in answer
    assert "lfc wins the race against efc at every point" in answer
    assert len(page.find_elements(CSS, "#headline .best")) == 1
    terms = dict(zip(texts(page, "#terms dt"), texts(page, "#terms dd"), strict=True))
    assert list(terms) == ["lfc", "efc", "H0, H1"]
    assert terms["lfc"].startswith("legitimate")
    assert terms["efc"].startswith("eavesdropper")


def test_the_first_screen_says_where_the_eavesdropper_wins(read, reports):
    efc = reports.study("race").centres["efc"]
    first = f"first in {50 * (efc.h0.first.value + efc.h1.first.value):.3g}% of trials"
    page = read("race")
    assert first_screen(page).startswith(f"efc wins the race, being {first}")
    assert titles(page)[0] == "Who decides before lfc"
    answer = first_screen(read("eavesdropper"))
    assert f"efc wins the race at 0 m, being {first}; lfc wins at -40 and 60 m" in answer


def test_a_network_has_one_chart_of_drops_and_none_of_a_single_dot(read, reports):
    page, result = read("alone"), reports.study("alone")
    first_screen(page)
    assert [title for title in titles(page) if "hears" not in title] == [
        "Delivery to lfc, and drops by cause"
    ]
    dropped = result.network.dropped
    share = dropped["collision"] / (result.packets.delivered + sum(dropped.values()))
    tip = point_at(page, page.find_elements(CSS, "#headline .bar")[1])
    assert tip == f"Collision: {100 * share:.3g}% of reports"
    page = read("hidden")
    drops = "Drops by cause, on the way to lfc"
    assert titles(page).count(drops) == 1
    assert "Delivery ratio, to lfc" in titles(page)
    assert {"Collision", "Busy channel"} <= set(texts(page, ".legend text", chart(page, drops)))


def test_lifetimes_that_were_seen_and_projected_share_one_chart(read):
    page = read("batteries")
    check_wording(page)
    name = "Seen or projected lifetime"
    assert {title for title in titles(page) if "lifetime" in title or "death" in title} == {name}
    assert len(chart(page, name).find_elements(CSS, ".estimate, .bound")) == 2
    assert texts(page, ".y-label", chart(page, name)) == [f"{name} (days)"]
    assert any("Some nodes died" in note for note in texts(page, "#notes li"))


def test_seeds_label_their_own_axis_and_the_answers_point_is_drawn(read, reports):
    page, data = read("seeds"), stored_data(reports["seeds"])
    words = texts(page, "#headline svg text")
    assert "100" in words
    assert not any("1:" in each for each in words)
    assert len(data["pictures"]) == 12
    shown = menu(page, "Point (12 of the 30", "paths").first_selected_option.text
    assert shown == f"seed {100 + data['headline']['through']}"


def test_a_saved_chart_has_its_held_values_and_explains_its_marks(read, tmp_path, wait_for):
    page = read("flips")
    choose(page, "Packet loss", "0.2")
    words = saved(page, chart(page, "Error rate under H1"), tmp_path, wait_for)
    for part in ("Held at packet loss 0.2", "↓ Never seen", "Lines: exact values", "H1 is the"):
        assert part in words
    assert "efc (eavesdropper)" in words
    assert "Error rate (share of trials)" in words


def test_many_lines_and_tables_are_named_and_centres_keep_their_colours(read):
    page = read("many")
    check_wording(page)
    choose(page, "Figures", "Mean time to decide (s)")
    looks = """return [...arguments[0].querySelectorAll(".series")].map(series => [
        series.getAttribute("stroke"),
        series.querySelector(".estimate").getAttribute("d").replace(/^M[^m]*/, ""),
        series.querySelector(".line")?.getAttribute("stroke-dasharray")].join(" "))"""
    drawn = chart(page, "Mean time to decide under H0")
    before = page.execute_script(looks, drawn)
    assert len(set(before)) == len(before) == 6
    # The legitimate centre is drawn last, and the marks that it covers are larger.
    assert [before[n].split()[0] for n in (0, -1)] == [VERMILION, BLUE]
    sizes = [
        mark.get_dom_attribute("transform")
        for mark in drawn.find_elements(CSS, ".series > :last-child")
    ]
    assert [bool(sizes[n]) for n in (0, -1)] == [True, False]
    legend = " ".join(texts(page, ".legend text", drawn))
    assert "(standard deviation of readings 1.25)" in legend
    assert "mean under H1" not in legend
    choose(page, "Against", "Source")
    choose(page, "Number of sensors", "all")
    for centre, colour in (("Base station", BLUE), ("spy", VERMILION)):
        drawn = chart(page, f"Mean time to decide, {centre}, under H0")
        shades = [re.findall(r"\d+", look)[:3] for look in page.execute_script(looks, drawn)]
        hues, lights, _ = zip(
            *(rgb_to_hls(*(int(n) / 255 for n in each)) for each in shades), strict=True
        )
        assert hues == pytest.approx([rgb_to_hls(*to_rgb(colour))[0]] * 22, abs=0.01)
        assert list(lights) == sorted(set(lights), reverse=True)
        tags = texts(page, ".tag", drawn)
        assert len(set(tags)) == 22
        legend = texts(page, ".legend text", drawn)[1:]
        assert sorted(entry.partition(":")[0] for entry in legend) == sorted(tags)


def test_undecided_trials_are_marked_and_not_joined_as_means(read):
    page = read("eavesdropper")
    check_wording(page)
    rival, legitimate = chart(page, "Mean time to decide under H0").find_elements(CSS, ".series")
    assert len(legitimate.find_elements(CSS, ".estimate")) == 3
    assert [len(rival.find_elements(CSS, each)) for each in (".estimate", ".bound")] == [0, 3]
    assert not rival.find_element(CSS, ".line").get_attribute("d")
    assert [len(rival.find_elements(CSS, each)) for each in (".arrow", ".between-bounds")] == [3, 1]
    assert rival.find_element(CSS, ".bound").get_attribute("d").endswith("h6v6h-6z")  # its square
    stars = page.find_elements(CSS, "#map .site")
    assert [star.get_attribute("fill") for star in stars] == [BLUE, VERMILION, VERMILION, BLUE]
    tip = point_at(page, rival.find_elements(CSS, ".bound")[-1])
    assert re.search(r"efc: at least [\d.]+ s; [\d.]+% undecided", tip)
    assert "Undecided, and not drawn: efc" in " ".join(texts(page, "#distributions .notes"))


def test_the_map_leaves_out_reports_in_flight_and_names_a_sensor(read, reports, tmp_path, wait_for):
    page, result = read("relays"), reports.study("relays")
    delivery = result.network.delivery_ratio.value
    assert result.packets.delivered / result.packets.sent < delivery - 0.03
    nodes = duckdb.read_parquet(str(reports["relays"].with_name("nodes.parquet"))).df()
    assert nodes.in_flight.sum() == result.network.in_flight
    shares = stored_data(reports["relays"])["pictures"]["0"]["map"]["centres"][0]["shares"]
    settled = nodes.reports - nodes.in_flight
    assert (settled * shares).sum() / settled.sum() == pytest.approx(delivery, abs=1e-4)
    picture = chart(page, f"What lfc hears: {100 * delivery:.3g}% of reports no longer in flight")
    scroll_to(page, picture)
    corner = [box(page, each) for each in picture.find_elements(CSS, ".sensors")]
    tap(page, min(each["left"] for each in corner), max(each["bottom"] for each in corner))
    assert page.find_element(CSS, "#tip").text == (
        f"meter-0, at x -157.5 m, y -157.5 m: lfc hears {100 * shares[0]:.3g}% of its reports"
    )
    assert "x (m)" in saved(page, picture, tmp_path, wait_for)
    assert "x (m)" in words_in(reports["relays"].with_name("map.svg"))
    drawing = reports["race"].with_name("map.svg").read_text("utf-8")
    assert drawing.count(BLUE) == drawing.count(VERMILION) > 1


@pytest.mark.parametrize("name", ["eavesdropper", "hidden"])
def test_the_maps_of_a_sweep_agree_with_its_delivery(reports, name):
    pictures = stored_data(reports[name])["pictures"]
    assert len(pictures) > 1
    for point, picture in pictures.items():
        delivery = reports.study(name).points[int(point)].result.network.delivery_ratio
        assert picture["map"]["centres"][0]["overall"] == pytest.approx(delivery.value)


def test_after_back_the_menus_name_what_the_charts_show(read):
    page = read("flips")
    # A page that listens for this is loaded afresh, as one from a file often is.
    page.execute_script("addEventListener('unload', () => {})")
    choose(page, "Point", "packet loss 0.2, flip rate of ones 0.1", "distributions")
    choose(page, "Packet loss", "0.2")
    page.get("about:blank")
    page.back()
    point = menu(page, "Point", "distributions").first_selected_option.text
    assert texts(page, "#distributions .notes")[0].startswith(f"At {point}.")
    held = menu(page, "Packet loss").first_selected_option.text
    assert texts(page, "#curves .notes")[0].startswith("Held at packet loss") == (held != "all")


def test_a_tooltip_lists_every_mark_and_goes_with_its_chart(read):
    page = read("ties")
    tip, drawn = page.find_element(CSS, "#tip"), chart(page, "The first trial under H0")
    scroll_to(page, drawn)
    path = box(page, drawn.find_elements(CSS, "svg > path[fill-opacity]")[0])
    tap(page, path["right"], path["bottom"])
    assert re.findall(r"c\d", tip.text) == [f"c{n}" for n in range(6)]
    assert (
        0
        <= box(page, tip)["left"]
        < box(page, tip)["right"]
        <= page.execute_script("return innerWidth")
    )
    tap(page, 3, 300)
    assert not tip.is_displayed()
    tap(page, path["right"], path["bottom"])
    assert tip.is_displayed()
    page.execute_script("document.querySelector('select').dispatchEvent(new Event('change'))")
    assert not tip.is_displayed()


def test_the_table_keeps_its_labels_and_sorts_from_the_top(read):
    page = read("many")
    frame = page.find_element(CSS, "#table .scroll")
    page.execute_script("arguments[0].scrollTo(900, 1500)", frame)
    scroll_to(page, frame)
    seen = """const frame = arguments[0].getBoundingClientRect(), found = [new Set(), new Set()];
      for (let x = frame.left + 5; x < frame.right - 20; x += 10) {
        [frame.top + 10, (frame.top + frame.bottom) / 2].forEach((y, n) =>
          found[n].add(document.elementFromPoint(x, y).closest("th, td").innerText));
      }
      return found.map(texts => [...texts].join(" | "))"""
    headings, cells = page.execute_script(seen, frame)
    assert re.search(r"\((s|share of trials|nats)\)", headings)
    setting = "deviation of readings 1" if frame.size["width"] > PHONE else r"Source\s#1"
    assert re.search(setting + r".*(spy|Base station|efc).*H[01].*\| \d", cells, re.S)
    assert box(page, frame.find_element(CSS, "tbody .summary"))["width"] < frame.size["width"] / 3
    sort = page.find_element("xpath", "//th/button[. = 'Mean time to decide (s)']")
    page.execute_script("arguments[0].click()", sort)
    assert (frame.get_property("scrollTop"), frame.get_property("scrollLeft")) == (0, 900)


def test_on_paper_every_column_fits_beside_its_rows_names(read):
    page = read("hidden")
    on_screen = texts(page, "#table thead th:not(.label, .summary)")
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        page.execute_script("dispatchEvent(new Event('beforeprint'))")
        tables = page.find_elements(CSS, ".printed table")
        assert not page.find_element(CSS, "#table .scroll").is_displayed()
        left, right = (box(page, each) for each in page.find_elements(CSS, "#curves figure")[:2])
        assert left["top"] == right["top"]
        assert texts(page, ".printed thead th:not(:first-child)") == on_screen
        assert max(box(page, each)["right"] for each in tables) <= page.execute_script(
            "return innerWidth"
        )
        assert (
            texts(page, "tbody th", tables[-1])[0] == "radius of the placement 20 m, 0 retries, lfc"
        )
    finally:
        page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_the_recipe_can_be_copied_and_names_a_folder(read, wait_for):
    page = read("alone")
    page.execute_cdp_cmd(
        "Browser.grantPermissions",
        {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]},
    )
    for part in ("scenario", "command"):
        button = page.find_element(CSS, f"[data-copies={part}]")
        button.click()
        wait_for(lambda button=button: button.text == "Copied")
        copied = page.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
        assert copied == page.find_element(CSS, f"#{part}").get_property("textContent")
    assert copied.endswith(" --out reproduced")
