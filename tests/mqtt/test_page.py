"""The live page in a real browser, and its server's guards, over a real broker."""

import base64
import json
import os
import re
import socket
import sqlite3
import threading
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import ANY
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from netsim import InputError, meters, mqtt
from netsim.mqtt.centre.page.server import MOST_CONNECTIONS
from netsim.mqtt.centre.status import JournalledCentres
from tests.mqtt.rig import LEADS, by_hand, eventually, free_port, listening
from tests.mqtt.test_doubts import RUNS
from tests.mqtt.test_homes import START, homes, model, street  # noqa: F401

MARKUP = '<img src=x onerror="window.ran=1"><b>&amp;\''
TOKEN = "0123456789abcdef-token"
SYMBOLS = [1] * 9 + [0] * 3 + [1]


def get(port, path="/", method="GET", address="127.0.0.1", **headers):
    connection = HTTPConnection(address, port, timeout=60)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as answer:
        answer.text = answer.read().decode()
    connection.close()
    return answer


def series(port):
    families = text_string_to_metric_families(get(port, "/metrics").text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def serving(rig, overrides=None, http=0):
    centre = rig.job(mqtt.fuse, rig.journal, overrides, http=http)
    return centre, urlsplit(centre.latest.page).port


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def open(self, address, width):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.browser.get(address)
        self.says("link", "Live")

    def says(self, where, text):
        eventually(lambda: text in self.run(f"return byId('{where}').innerText"), pause=0.1)

    def rows(self, where):
        rows = f"[...document.querySelectorAll('#{where} tbody tr')]"
        return self.run(f"return {rows}.map(row => [...row.cells].map(cell => cell.textContent))")

    def search(self, text):
        self.run("byId('find').value = ''")
        self.browser.find_element("id", "find").send_keys(text)

    def fits(self, width, name):
        if folder := os.getenv("NETSIM_SCREENSHOTS"):
            shot = {"captureBeyondViewport": True}
            data = self.browser.execute_cdp_cmd("Page.captureScreenshot", shot)["data"]
            Path(folder, f"{name}-{width}.png").write_bytes(base64.b64decode(data))
        return self.run("return document.documentElement.scrollWidth") <= width


@pytest.fixture
def page(browser):
    """Afterwards it must have raised nothing, broken no policy and asked no other server."""
    for kind in ("browser", "performance"):
        browser.get_log(kind)
    yield Page(browser)
    origin = urlsplit(browser.current_url).port
    browser.get("about:blank")
    assert [each for each in browser.get_log("browser") if each["source"] != "network"] == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    asked = {urlsplit(e["request"]["url"]) for e in sent if e["documentURL"].startswith("http")}
    assert {(each.hostname, each.port) for each in asked if each.netloc} == {("127.0.0.1", origin)}


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_follows_a_centre_through_a_restart(live, page, width):
    settings = {"title": MARKUP, "sensors.0.ids": [MARKUP, "b", "c", "d" * 128]}
    (centre, port), meter = serving(live, settings), live.peer()
    page.open(centre.latest.page, width)
    page.says("answer", "No meter has reported")
    meter.report(MARKUP, 0, SYMBOLS)
    counts = {name: len(by_hand(SYMBOLS, lead)) for name, lead in LEADS.items()}
    page.says(
        "answer", f"lfc, a legitimate centre, is ahead in decisions: 4 to efc's {counts['efc']}"
    )
    page.says("paths", "lfc: 1.05")  # The logarithm of 0.74 / 0.26.
    page.says("fleet", "3 never heard")
    assert [row[:3] for row in page.rows("centres")] == [["lfc", "1", "3"], ["efc", "0", "2"]]
    assert len(page.rows("recent")) == sum(counts.values())
    assert [row[:2] for row in page.rows("meters")][2:] == [
        ["d" * 128, "never heard"],
        [MARKUP, ANY],
    ]
    assert page.run("return [document.title, window.ran, document.images.length]") == [
        MARKUP,
        None,
        0,
    ]
    assert page.fits(width, "race")

    centre.stop()
    page.says("link", "No centre")
    serving(live, settings, port)
    page.says("link", "Live")
    meter.report("b", 0, RUNS)
    page.says("figures", f"{len(SYMBOLS + RUNS):,}")
    page.says("doubt", "does not fit the model")
    page.says("centres", "repeated values")
    page.search("<IMG")
    eventually(lambda: [(row[0], row[3]) for row in page.rows("meters")] == [(MARKUP, "13")])
    assert page.fits(width, "doubt")


def test_a_restart_keeps_the_latest_decisions_and_hides_no_doubt(live, page):
    (centre, port), meter = serving(live), live.peer()
    meter.report("meter-0", 0, SYMBOLS)
    page.open(centre.latest.page, 1200)
    page.says("answer", "lfc last decided H0 at")
    before = page.rows("recent")
    centre.stop()
    centre, _ = serving(live, http=port)
    page.open(centre.latest.page, 1200)
    assert page.rows("recent") == before
    meter.report("meter-1", 0, RUNS)
    page.says("answer", "(doubt: ")
    centre.stop()
    serving(live, http=port)
    page.says("answer", "(doubt: unknown)")


def test_silence_outlasts_a_restart(live):
    slow = {"sensors.0.period": 600}
    (centre, _), meter = serving(live, slow), live.peer()
    for name in ("meter-0", "meter-1"):
        meter.report(name, 0, [1])
    centre.stop()
    with closing(sqlite3.connect(live.journal)) as db, db:
        db.execute("UPDATE streams SET heard = heard - 3600 WHERE sensor = 'meter-0'")
    centre, port = serving(live, slow)
    assert centre.latest.some_silent == ["meter-0", "meter-2", "meter-3"]
    assert series(port)["netsim_silent_meters",] == 3
    meter.report("meter-0", 1, [1])
    eventually(lambda: series(port)["netsim_silent_meters",] == 2)


def test_a_home_is_not_sound_until_it_is_judged(homes, page):  # noqa: F811
    centre, _ = serving(homes)
    mqtt.meters(homes.scenario, homes.url, mqtt.Traffic(symbols=5), speed=float("inf"))
    page.open(centre.latest.page, 1200)
    page.says("fleet", "6 not judged.")
    page.says("figures", "0\nof 6 meters flagged")
    assert {row[1] for row in page.rows("meters")} == {"not judged"}


def test_ten_thousand_meters_are_searched_and_never_all_sent(live, page):
    centre, port = serving(live, {"sensors.0.count": 10_000, "sensors.0.period": 600})
    live.peer().report("meter-9876", 0, [1, 0])
    page.open(centre.latest.page, 1200)
    page.says("position", "1 to 50 of 10,000")
    page.browser.find_element("id", "forward").click()
    page.says("position", "51 to 100 of")
    page.search("r-987")
    page.says("position", "1 to 11 of 11")
    assert page.rows("meters")[-1][:2] == ["meter-9876", "sound"]
    page.search("sound")
    page.says("position", "1 to 1 of 1")
    page.search("never")
    page.says("position", "of 9,999")
    assert len(get(port, "/meters?page=999999").text) < 10_000
    assert len(series(port)) < 70


def test_a_fault_model_shows_homes_and_alarms_even_after_a_restart(homes, page, model, street):  # noqa: F811
    centre, port = serving(homes)
    mqtt.meters(homes.scenario, homes.url, speed=float("inf"))
    checked = meters.check(model, street, start=START).to_dict()
    windows, [incident] = checked["windows"], checked["incidents"]
    alarms = {w["meter"]: w["tests"] for w in windows if w["alarm"] and w["start"] > "2024-02-19"}
    assert alarms
    centre.stop()
    serving(homes, http=port)
    for width in (1200, 360):
        page.open(centre.latest.page, width)
        page.says("answer", f"Homes with an alarm now: {len(alarms)} of 6")
        rows = page.rows("meters")
        assert {row[0] for row in rows} == set(model.meters)
        for home, health, *_ in rows[: len(alarms)]:
            assert all(f"alarm: {test}" in health for test in alarms[home])
        assert {row[0] for row in page.rows("recent")} >= set(alarms)
        assert rows[0][3] == f"{incident['tests'][0]} since {incident['start'][:10]}"
        assert page.fits(width, "homes")
    page.says("fleet", f"{incident['tests'][0]} (alarm)")
    page.search("incident")
    eventually(lambda: [row[0] for row in page.rows("meters")] == [incident["meter"]])
    assert series(port)["netsim_alarmed_homes",] == len(alarms)


def test_the_demo_goes_on_once_its_page_is_open(page, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.demonstration._SECONDS", 0.2)
    assert mqtt.demo(http=0)["readings"]
    stop, port = threading.Event(), free_port()
    monkeypatch.setattr("netsim.mqtt.demonstration._SECONDS", 60)
    demo = threading.Thread(target=mqtt.demo, kwargs={"http": port, "stop": stop})
    demo.start()
    try:
        eventually(lambda: listening(port))
        page.open(f"http://127.0.0.1:{port}/", 1200)
        eventually(
            lambda: {row[1] for row in page.rows("recent")[:30] if row[1:]} == {"lfc", "efc"}
        )
        page.says("fleet", "10 sound")
        monkeypatch.setattr("netsim.mqtt.demonstration._SECONDS", 0)
        enough = series(port)["netsim_readings_total",] + 200
        eventually(lambda: series(port)["netsim_readings_total",] > enough)
    finally:
        stop.set()
        demo.join()


def test_metrics_from_the_command_line(live):
    centre, meter = (
        live.command("fuse", "--journal", live.journal, "--http", 0).ready(),
        live.peer(),
    )
    port = int(re.search(r"http://127.0.0.1:(\d+)/", centre.stderr)[1])
    before = series(port)
    for number in range(50):
        meter.send(f"netsim/reports/stranger-{number}", "{}")
    meter.report("meter-0", 0, SYMBOLS)
    eventually(lambda: series(port)["netsim_readings_total",] == len(SYMBOLS))
    found = series(port)
    assert [found["netsim_decisions_total", "lfc", h] for h in ("h0", "h1")] == [1, 3]
    assert found["netsim_dropped_messages_total", "unknown_sensor"] == 50
    assert found["netsim_threshold", "efc", "upper"] == 5
    assert {key[0] for key in found.keys() - before.keys()} == {"netsim_mean_samples"}
    assert centre.stop() == 0
    assert "Traceback" not in centre.stderr


def test_it_is_read_only_and_answers_only_to_its_own_names(live, caplog):
    _, port = serving(live)
    assert "default-src 'none'; script-src 'self';" in get(port).headers["Content-Security-Policy"]
    for path in ("/", "/state", "/meters", "/metrics"):
        assert get(port, path, Host=f"localhost:{port}").status == 200
        for name in ("example.org", f"localhost.example.org:{port}", "192.0.2.1"):
            assert get(port, path, Host=name).status == 403
        assert get(port, path, "POST").status == 405
    assert get(port, "/../server.py").status == 404
    assert [get(port, f"/meters?{each}").status for each in ("page=-1", "find=%ff")] == [400, 400]
    with pytest.raises(ConnectionRefusedError):
        get(port, address="127.0.0.2")
    assert not caplog.records


@pytest.mark.parametrize("host", ["127.0.0.2", "0.0.0.0"])
def test_any_other_address_needs_a_token(live, monkeypatch, host):
    with pytest.raises(InputError, match="needs a token"):
        serving(live, http=f"{host}:0")
    monkeypatch.setenv("NETSIM_HTTP_TOKEN", "short")
    with pytest.raises(InputError, match="at least 16"):
        serving(live, http=f"{host}:0")
    assert not live.journal.exists()
    (file := live.folder / "token").write_text(f"{TOKEN}\n")
    _, port = serving(live, http=mqtt.Http(0, host, file, ["Centre.lan"]))
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    for path in ("/", "/live.js", "/state", "/meters", "/metrics"):
        for given, status in {
            **dict.fromkeys(["", "Bearer ", f"Bearer {TOKEN[:-1]}", "Basic é", "Basic a"], 401),
            **dict.fromkeys([f"Bearer {TOKEN}", basic], 200),
        }.items():
            assert get(port, path, address="127.0.0.2", Authorization=given).status == status
    for name, status in {"centre.lan:80": 200, "example.org": 403}.items():
        assert get(port, address="127.0.0.2", Host=name, Authorization=basic).status == status


def test_a_browser_logs_in_with_the_token(live, page, monkeypatch):
    monkeypatch.setenv("NETSIM_HTTP_TOKEN", TOKEN)
    _, port = serving(live)
    assert get(port).status == 401
    page.open(f"http://me:{TOKEN}@127.0.0.1:{port}/", 1200)
    page.says("fleet", "4 never heard")


def test_bad_addresses_are_explained(live):
    for http, cause in {live.port: "cannot listen", "web": "PORT or HOST", 70_000: "65535"}.items():
        with pytest.raises(InputError, match=cause):
            serving(live, http=http)


def test_the_centre_does_nothing_for_a_page_that_nobody_reads(live, monkeypatch):
    made, summary = [], JournalledCentres.summary
    monkeypatch.setattr(JournalledCentres, "summary", lambda self: made.append(1) or summary(self))
    stop, port, meter = threading.Event(), free_port(), live.peer()
    options = {"http": port, "stop": stop}
    centre = threading.Thread(
        target=mqtt.fuse, args=(live.scenario, live.url, live.journal), kwargs=options
    )
    centre.start()
    live.callback(centre.join)
    live.callback(stop.set)
    report = {"boot": "b", "seq": 0, "symbols": [1]}
    eventually(lambda: meter.send("netsim/reports/meter-0", report) and meter.inbox.qsize() > 60)
    assert not made
    assert json.loads(get(port, "/state").text)["readings"] == 1


def test_stalled_browsers_hold_up_neither_the_centre_nor_other_readers(live):
    centre, port = serving(live)
    for number in range(MOST_CONNECTIONS + 20):
        stalled = live.enter_context(socket.socket())
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", port))
        asks = b"GET /live.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000
        stalled.sendall(asks if number % 40 == 39 else b"GET /sta")
    assert live.peer().report("meter-0", 0, [1]) == 1
    eventually(lambda: series(port)["netsim_readings_total",] == 1)
    centre.stop()
    assert not listening(port)
