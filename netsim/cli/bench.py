"""`netsim mqtt conform`"""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from netsim import mqtt
from netsim.cli import common
from netsim.cli.live import KeyringOption, Url, fail, logs_in, serve, show


@logs_in
def conform(
    scenario: common.ScenarioArgument,
    broker: Url,
    meter: Annotated[str, typer.Option(metavar="ID", help="The device's id in the scenario.")],
    duration: Annotated[float, typer.Option(metavar="SECONDS", help="How long to judge it.")],
    hypothesis: Annotated[
        str | None, typer.Option(metavar="h0|h1", help="Its readings are drawn under this.")
    ] = None,
    reading: Annotated[
        float | None, typer.Option(metavar="VALUE", help="Instead, its reading is always this.")
    ] = None,
    send_only: Annotated[
        bool, typer.Option("--send-only", help="It neither resends nor takes answers.")
    ] = False,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="End once a rule fails, or all are decided.")
    ] = False,
    link: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Relay the device from here, to cut its link."),
    ] = None,
    keyring: KeyringOption = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    force: common.ForceOption = False,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
    **login: Any,
) -> None:
    """Judge one device's firmware. Exits 1 if a rule is failed or undecided."""
    from netsim.mqtt.bench.verdicts import as_text

    place, stop = mqtt.Broker(broker, **login), serve()
    with ExitStack() as stack, common.showing_unsaved(as_json, partial(show, as_text=as_text)):
        relay = None if link is None else stack.enter_context(mqtt.FaultyLink(place, link))
        if relay:
            print(f"connect the device to {relay.url}", file=sys.stderr)
        result = mqtt.conform(
            scenario,
            place,
            meter,
            hypothesis,
            common.overrides_from(settings),
            duration=duration,
            reading=reading,
            send_only=send_only,
            until_decided=until_decided,
            link=relay,
            keyring=keyring,
            junit=junit,
            force=force,
            stop=stop,
        )
    show(result, as_json, as_text)
    if result["failure"]:
        fail(result["failure"])
