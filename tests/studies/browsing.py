"""The reports that the browser tests share, and ways to use a page as its reader does."""

import json

from selenium.webdriver.support.select import Select

import netsim
from netsim.reports.page import read_page

CSS = "css selector"
TITLE = '</title></script><script>window.ran = 1</script><img src="x"> $title <!--'
DESKTOP, PHONE, HEIGHT = 1200, 375, 740

_CENTRES = {"spy": {"kind": "informed"}, "Base station": {}, "efc": {}}
_SOURCES = [{"kind": "gaussian", "shift": 1, "sigma": sigma} for sigma in (1, 1.25)]
_SWEEPS = {
    "flips": (
        "paper/optimal",
        {"title": TITLE, "trials": 1000},
        {"network.loss": [0, 0.2], "sensors.0.flip.1": [0, 0.05, 0.1]},
    ),
    "aloha": ("network/aloha", {}, {"sensors.0.count": [10, 35, 50, 100]}),
    "eavesdropper": (
        "network/eavesdropper",
        {"trials": 300},
        {"centres.efc.position.0": [-40, 0, 60]},
    ),
    "hidden": (
        "network/hidden",
        {"monitor.duration": 10},
        {"sensors.0.placement.radius": [20, 100]},
    ),
    "seeds": ("paper/plain", {"trials": 10}, {"seed": list(range(100, 130))}),
    "batteries": (
        "network/lifetime",
        {"trials": 5},
        {"sensors.0.period": [2], "sensors.0.battery": [0.3, 2400]},
    ),
    "many": (
        "paper/plain",
        {"trials": 30, "centres": _CENTRES},
        {"sensors.0.source": _SOURCES, "sensors.0.count": list(range(2, 24)), "seed": [1, 2]},
    ),
}
_RUNS = {
    "race": ("network/eavesdropper", {"trials": 300}),
    "relays": ("network/lifetime", {"trials": 20, "sensors.0.period": 2}),
    "alone": ("network/hidden", {"monitor.duration": 10}),
    "ties": ("paper/plain", {"trials": 50, "centres": {f"c{n}": {} for n in range(6)}}),
}


class Reports:
    """Each is made when a test first asks for it."""

    def __init__(self, folder):
        self._folder, self._made = folder, {}

    def study(self, name):
        if name not in self._made:
            out = self._folder / name
            if name in _RUNS:
                self._made[name] = netsim.run(*_RUNS[name], out=out)
            else:
                scenario, overrides, grid = _SWEEPS[name]
                self._made[name] = netsim.sweep(scenario, overrides, grid=grid, out=out)
        return self._made[name]

    def __getitem__(self, name):
        self.study(name)
        return self._folder / name / "report.html"


def showing(browser):
    """Yields a way to open a page, which must then log nothing and fetch nothing but itself."""
    opened = []

    def show(file, width=DESKTOP):
        screen = {"width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": width < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        opened.append(file.as_uri())
        browser.get(opened[-1])
        browser.execute_script("scrollTo(0, 0)")  # The same file again keeps its scroll.
        return browser

    yield show
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    asked = {each["request"]["url"] for each in sent if each["documentURL"] in opened}
    assert {address for address in asked if not address.startswith("data:")} == set(opened)


def titles(page):
    return page.execute_script(
        "return [...document.querySelectorAll('figure > svg')].map(each => each.ariaLabel)"
    )


def chart(page, title):
    return page.find_element(CSS, f'section [aria-label="{title}"]')


def texts(page, selector, within=None):
    return page.execute_script(
        "return [...(arguments[1] ?? document).querySelectorAll(arguments[0])].map(each =>"
        "  [...each.childNodes].map(part => part.textContent).join(' '))",
        selector,
        within,
    )


def menu(page, label, section="curves"):
    path = f'//section[@id="{section}"]//label[starts-with(., "{label}")]/select'
    return Select(page.find_element("xpath", path))


def choose(page, label, text, section="curves"):
    menu(page, label, section).select_by_visible_text(text)


def scroll_to(page, element):
    """Returns once the page has heard of the scrolling."""
    page.execute_async_script(
        "arguments[0].scrollIntoView({block: 'center'});"
        "requestAnimationFrame(() => requestAnimationFrame(arguments[1]))",
        element,
    )


def point_at(page, element):
    """The tooltip's text."""
    scroll_to(page, element)
    place = box(page, element)
    middle = {"x": place["x"] + place["width"] / 2, "y": place["y"] + place["height"] / 2}
    page.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", **middle})
    return page.find_element(CSS, "#tip").text


def tap(page, x, y):
    for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def box(page, element):
    return page.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element)


def stored_data(file):
    return read_page(file.read_text("utf-8"))[0]
