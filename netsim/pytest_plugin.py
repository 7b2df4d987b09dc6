"""Fixtures for hardware tests. pytest loads this in every run, so it imports only when they do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import netsim

if TYPE_CHECKING:
    from netsim.mqtt import Broker, FaultyLink, Running
    from netsim.scenario.files import ScenarioLike


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options that say where the hardware is."""
    group = parser.getgroup("netsim")
    group.addoption(
        "--netsim-broker", metavar="URL", help="The broker; by default one for each test."
    )
    group.addoption(
        "--netsim-link",
        metavar="[HOST:]PORT",
        default="0",
        help="Where the faulty link listens; by default a free port on loopback.",
    )


@pytest.fixture
def netsim_broker(request: pytest.FixtureRequest) -> Iterator[Broker | str]:
    """The URL of --netsim-broker, or else of an embedded broker on loopback."""
    if url := request.config.getoption("--netsim-broker"):
        yield url
    else:
        with netsim.mqtt.embedded_broker() as url:
            yield url


@pytest.fixture
def netsim_link(
    request: pytest.FixtureRequest, netsim_broker: Broker | str
) -> Iterator[FaultyLink]:
    """A way to the broker at `.url`, with `.loss`, `.delay`, `.cut(seconds)` and `.restore()`."""
    with netsim.mqtt.FaultyLink(netsim_broker, request.config.getoption("--netsim-link")) as link:
        yield link


@pytest.fixture
def _netsim_start(netsim_broker: Broker | str) -> Iterator[Callable[..., Running]]:
    """Starts a function on the broker, and ends it with the test."""
    with ExitStack() as stack:

        def start(function: Any, scenario: ScenarioLike, **options: Any) -> Running:
            running = netsim.mqtt.Running(function, scenario, **{"broker": netsim_broker} | options)
            stack.callback(running.close)
            return running

        yield start


@pytest.fixture
def netsim_centre(_netsim_start: Callable[..., Running], tmp_path: Path) -> Callable[..., Running]:
    """Starts `mqtt.fuse` on a scenario, with any of its options, by default on a new journal."""
    journals = (tmp_path / f"journal-{number}.db" for number in count())

    def start(scenario: ScenarioLike, **options: Any) -> Running:
        return _netsim_start(netsim.mqtt.fuse, scenario, **{"journal": next(journals)} | options)

    return start


@pytest.fixture
def netsim_fleet(_netsim_start: Callable[..., Running]) -> Callable[..., Running]:
    """Starts `mqtt.meters` on a scenario, with any of its options and of `mqtt.Traffic`'s."""

    def start(scenario: ScenarioLike, **options: Any) -> Running:
        names = options.keys() & netsim.mqtt.Traffic.__dataclass_fields__
        traffic = netsim.mqtt.Traffic(**{name: options.pop(name) for name in names})
        return _netsim_start(netsim.mqtt.meters, scenario, **{"traffic": traffic} | options)

    return start


@pytest.fixture
def netsim_conform(_netsim_start: Callable[..., Running]) -> Callable[..., Running]:
    """Starts `mqtt.conform` on a scenario, with any of its options."""
    return lambda scenario, **options: _netsim_start(netsim.mqtt.conform, scenario, **options)
