"""`demo`: a broker, a fleet, a legitimate centre and an eavesdropper, all in one process."""

import logging
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from netsim.engines.centres import Decision
from netsim.errors import check_positive
from netsim.io.keyring import Keyring
from netsim.mqtt.centre.fuse import fuse
from netsim.mqtt.centre.metrics import Snapshot
from netsim.mqtt.centre.page import live_page
from netsim.mqtt.centre.page.address import Http
from netsim.mqtt.embedded import embedded_broker
from netsim.mqtt.keying import keyed_groups
from netsim.mqtt.meter.emulator import meters
from netsim.mqtt.meter.traffic import Traffic
from netsim.scenario.files import ScenarioLike, load
from netsim.scenario.model import build_model

log = logging.getLogger(__name__)

_SECONDS = 8.0


def demo(
    scenario: ScenarioLike = "paper/optimal",
    overrides: Mapping[str, Any] | None = None,
    *,
    seconds: float | None = None,
    hypothesis: str = "h0",
    rate: float = 250,
    http: Http | int | str | None = None,
    on_decision: Callable[[Decision], None] | None = None,
    watch: Callable[[Snapshot], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Race the scenario's centres, each with its own connection and journal, and sum them up.

    The meters make `rate` symbols a second in all. With no `seconds` it lasts 8 or, once the live
    page on the port `http` has been opened, until `stop`.
    """
    check_positive(seconds=seconds, rate=rate)
    loaded, stop, finished = load(scenario, overrides), stop or Event(), Event()
    loaded.require_sensors("the demo")
    model = build_model(loaded)
    speed, keyed = rate / model.report_rate, [model.groups[n].name for n in keyed_groups(model)]
    keyring = Keyring.generate(model.registry.choose(keyed)) if keyed else None
    open_ended, ended = seconds is None and http is not None, Event()
    duration = None if open_ended else (seconds or _SECONDS) * speed
    traffic = Traffic(hypothesis=hypothesis, duration=duration)
    names = sorted(loaded.centres, key=lambda name: loaded.centres[name].kind != "matched")
    acks = loaded.centres[names[0]].kind == "matched"
    latest: dict[str, Snapshot] = {}

    def note(name: str, snapshot: Snapshot) -> None:
        latest[name] = snapshot
        if name == names[0] and len(latest) == len(names):
            merged = _merged([latest[name] for name in names])._replace(page=address)
            if board:
                board.show(merged)
            if watch:
                watch(merged)

    def decided(decision: Decision) -> None:
        if board:
            board.decided([decision])
        if on_decision:
            on_decision(decision)

    def end_when_due(fleet: dict[str, Any]) -> None:
        if stop.is_set() or (board and math.isinf(board.looked) and fleet["seconds"] > _SECONDS):
            ended.set()

    with (
        TemporaryDirectory() as folder,
        live_page(http, model, Path(folder, "0"), names[0]) as (board, address),
        embedded_broker() as url,
    ):
        run = partial(fuse, loaded, url, on_decision=decided, stop=finished)
        with ThreadPoolExecutor(len(names)) as pool:
            try:
                centres = [
                    pool.submit(
                        run,
                        Path(folder, str(i)),
                        centre=name,
                        listen=i > 0,
                        keyring=keyring if loaded.centres[name].kind == "matched" else None,
                        watch=partial(note, name),
                    )
                    for i, name in enumerate(names)
                ]
                while len(latest) < len(names):
                    stop.wait(0.02)
                    for failed in (centre for centre in centres if centre.done()):
                        failed.result()
                if address:
                    log.info("the live page is at %s", address)
                fleet = meters(
                    loaded,
                    url,
                    traffic,
                    speed=speed,
                    acks=acks,
                    linger=5,
                    keyring=keyring,
                    watch=end_when_due if open_ended else None,
                    stop=ended if open_ended else stop,
                )
                stop.wait(0.3)  # Nobody waits for a listener, which may be a moment behind.
            finally:
                finished.set()
        for centre in centres:
            centre.result()
    return _merged([latest[name] for name in names]).summary | {"fleet": fleet}


def _merged(snapshots: list[Snapshot]) -> Snapshot:
    centres = {name: each for s in snapshots for name, each in s.summary["centres"].items()}
    standings = {name: each for s in snapshots for name, each in s.standings.items()}
    first = snapshots[0]
    return first._replace(summary=first.summary | {"centres": centres}, standings=standings)
