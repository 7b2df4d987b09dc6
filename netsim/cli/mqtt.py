"""`netsim mqtt ...`"""

import math
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from netsim.cli import common
from netsim.cli import mqtt_options as shared
from netsim.errors import InputError

commands = typer.Typer()
group = typer.Typer(help="Real and emulated meters over MQTT.", no_args_is_help=True)
commands.add_typer(group, name="mqtt")


@group.command()
def demo(
    scenario: common.ScenarioArgument = "paper/optimal",
    seconds: Annotated[float, typer.Option(help="How long the race lasts.")] = 8.0,
    hypothesis: Annotated[str, typer.Option(metavar="h0|h1", help="The truth.")] = "h0",
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Race a legitimate centre and an eavesdropper over a broker of their own."""
    from netsim.mqtt import race, text, view

    common.announce_compiling()
    with view.View(sys.stderr if as_json else sys.stdout) as screen:
        summary = race.demo(
            scenario,
            common.overrides_from(settings),
            seconds=seconds,
            hypothesis=hypothesis,
            on_decision=screen.on_decision,
            watch=shared.freezing(screen.watch),
            stop=shared.serve(),
        )
    shared.show(summary, as_json, text.centres_text)
    if not as_json:
        print(
            f"The truth was {hypothesis}. So few decisions are noisy: `netsim run` gives intervals."
        )


@group.command("broker")
def serve_broker(port: Annotated[int, typer.Option(help="0 takes a free one.")] = 1883) -> None:
    """Run the embedded broker, on loopback only, until Ctrl-C."""
    from netsim.mqtt.embedded import embedded_broker

    stop = shared.serve()
    with embedded_broker(port) as url:
        print(f"ready: {url}", file=sys.stderr)
        while not stop.is_set():
            time.sleep(0.1)


@group.command()
def meters(
    context: typer.Context,
    scenario: common.ScenarioArgument,
    broker: shared.Url,
    meter: Annotated[
        list[str] | None, typer.Option(metavar="ID|GROUP", help="Only these; may be repeated.")
    ] = None,
    hypothesis: Annotated[str | None, typer.Option(metavar="h0|h1", help="By default h0.")] = None,
    change_at: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="When the other one takes over.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop at this time of the scenario.")
    ] = None,
    symbols: Annotated[int | None, typer.Option(help="Stop each meter after this many.")] = None,
    speed: Annotated[float, typer.Option(help="The scenario's seconds in a real one.")] = 1.0,
    flat_out: Annotated[bool, typer.Option("--flat-out", help="As fast as acknowledged.")] = False,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Play a recording, a part for each meter.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The recording's column.")] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Apply the scenario's loss and delay.")
    ] = False,
    acks: Annotated[bool, typer.Option(help="Resend until a centre acknowledges.")] = True,
    linger: Annotated[
        float, typer.Option(metavar="SECONDS", help="At the end, how long to wait for an answer.")
    ] = 30.0,
    username: shared.Username = None,
    password_file: shared.PasswordFile = None,
    ca: shared.Ca = None,
    cert: shared.Cert = None,
    key: shared.Key = None,
    prefix: shared.Prefix = "netsim",
    patience: shared.Patience = 5.0,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Emulate a scenario's meters. Exits 1 if symbols are left unacknowledged."""
    from netsim.mqtt import fleet, text, view
    from netsim.mqtt.traffic import Traffic

    common.announce_compiling()
    stop = shared.serve()
    summary = fleet.meters(
        scenario,
        shared.broker_from(context),
        Traffic(meter or (), hypothesis, change_at, duration, symbols, replay, column, network),
        common.overrides_from(settings),
        speed=math.inf if flat_out else speed,
        acks=acks,
        linger=linger,
        watch=shared.freezing(view.logged(text.fleet_line)),
        stop=stop,
    )
    shared.show(summary, as_json, text.fleet_line)
    if summary["unacknowledged"] and not stop.is_set():
        shared.fail(f"no centre acknowledged {summary['unacknowledged']:,} of the symbols")


@group.command()
def gateway(
    context: typer.Context,
    scenario: common.ScenarioArgument,
    broker: shared.Url,
    meter: Annotated[str, typer.Option(metavar="ID", help="Which of the scenario's sensors.")],
    from_topic: Annotated[str, typer.Option(metavar="TOPIC", help="Where the device publishes.")],
    outbox: Annotated[Path, typer.Option(metavar="FILE", help="Keeps unacknowledged symbols.")],
    pointer: Annotated[
        str, typer.Option(metavar="JSON_POINTER", help="The number's place, as in /ENERGY/Power.")
    ] = "",
    time_pointer: Annotated[
        str | None,
        typer.Option(
            metavar="JSON_POINTER", help="Under [meters], the time's place; by default, on arrival."
        ),
    ] = None,
    scale: Annotated[float, typer.Option(help="Multiplies each reading.")] = 1.0,
    register: Annotated[
        bool, typer.Option("--register", help="The number is a running total: take its increases.")
    ] = False,
    from_broker: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The device's broker, if not --broker. Its password is in "
            "NETSIM_MQTT_FROM_PASSWORD or a file.",
        ),
    ] = None,
    from_password_file: shared.PasswordFile = None,
    from_ca: shared.Ca = None,
    from_cert: shared.Cert = None,
    from_key: shared.Key = None,
    duration: shared.Duration = None,
    username: shared.Username = None,
    password_file: shared.PasswordFile = None,
    ca: shared.Ca = None,
    cert: shared.Cert = None,
    key: shared.Key = None,
    prefix: shared.Prefix = "netsim",
    patience: shared.Patience = 5.0,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Turn an ordinary device's readings into one meter's symbols."""
    from netsim.mqtt import home, text, view
    from netsim.mqtt.address import Broker
    from netsim.mqtt.payloads import Device

    source, own_files = None, from_password_file or from_ca or from_cert or from_key
    if own_files or from_broker not in (None, broker):
        if from_broker is None:
            raise InputError("the --from-... files belong to --from-broker; add it")
        source = Broker(
            from_broker,
            password_file=from_password_file,
            password_variable="NETSIM_MQTT_FROM_PASSWORD",
            ca=from_ca,
            cert=from_cert,
            key=from_key,
            patience=patience,
        )
    common.announce_compiling()
    summary = home.gateway(
        scenario,
        shared.broker_from(context),
        meter,
        Device(from_topic, pointer, scale, register, source, time_pointer),
        outbox,
        common.overrides_from(settings),
        duration=duration,
        watch=view.logged(text.gateway_line),
        stop=shared.serve(),
    )
    shared.show(summary, as_json, text.gateway_line)


@group.command()
def fuse(
    context: typer.Context,
    scenario: common.ScenarioArgument,
    broker: shared.Url,
    journal: Annotated[Path, typer.Option(metavar="FILE", help="Made, or else carried on.")],
    centre: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all.")] = None,
    until: Annotated[
        int | None,
        typer.Option(metavar="DECISIONS", help="Stop after so many of the legitimate centre's."),
    ] = None,
    expect: Annotated[
        str | None, typer.Option(metavar="h0|h1", help="Exit 1 if a decision differs.")
    ] = None,
    duration: shared.Duration = None,
    accept_gaps: Annotated[
        bool, typer.Option("--accept-gaps", help="For meters that cannot resend.")
    ] = False,
    listen: Annotated[bool, typer.Option("--listen", help="Never acknowledge.")] = False,
    publish_decisions: Annotated[
        bool, typer.Option("--publish-decisions", help="On PREFIX/decisions/CENTRE.")
    ] = False,
    simulate: Annotated[
        list[str] | None,
        typer.Option(metavar="ID|GROUP", help="Simulate these with SimPy; may be repeated."),
    ] = None,
    hypothesis: Annotated[
        str, typer.Option(metavar="h0|h1", help="The truth for simulated sensors.")
    ] = "h0",
    speed: Annotated[float, typer.Option(help="Simulated seconds in a real one.")] = 1.0,
    username: shared.Username = None,
    password_file: shared.PasswordFile = None,
    ca: shared.Ca = None,
    cert: shared.Cert = None,
    key: shared.Key = None,
    prefix: shared.Prefix = "netsim",
    patience: shared.Patience = 5.0,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Run fusion centres on the live stream."""
    from netsim.mqtt import fusion, text, view

    simulation = None
    if simulate:
        from netsim.mqtt.mixed import Simulation

        simulation = Simulation(simulate, hypothesis, speed)
    elif (hypothesis, speed) != ("h0", 1):
        raise InputError(
            "--hypothesis and --speed need --simulate; to check decisions, use --expect"
        )
    common.announce_compiling()
    with view.View(sys.stderr if as_json else sys.stdout) as screen:
        summary = fusion.fuse(
            scenario,
            shared.broker_from(context),
            journal,
            common.overrides_from(settings),
            centre=centre,
            until=until,
            expect=expect,
            duration=duration,
            accept_gaps=accept_gaps,
            listen=listen,
            publish_decisions=publish_decisions,
            simulation=simulation,
            on_decision=screen.on_decision,
            watch=shared.freezing(screen.watch),
            stop=shared.serve(),
        )
    shared.show(summary, as_json, text.centres_text)
    if summary["failure"]:
        shared.fail(summary["failure"])


@group.command()
def status(journal: shared.JournalArgument, as_json: common.JsonOption = False) -> None:
    """Show what a journal holds. Its centre may be running."""
    from netsim.mqtt import text
    from netsim.mqtt.station import status

    shared.show(status(journal), as_json, text.status_text)


@group.command()
def replay(
    journal: shared.JournalArgument,
    centre: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all.")] = None,
    thresholds: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOWER UPPER", help="Try these, in natural-log units."),
    ] = None,
    scenario: Annotated[
        str | None, typer.Option("--scenario", metavar="SCENARIO", help="Try its centres.")
    ] = None,
    settings: common.SetOption = None,
    listed: Annotated[bool, typer.Option("--list", help="Print every decision.")] = False,
    as_json: common.JsonOption = False,
) -> None:
    """Recompute every decision from a journal. Exits 1 if they differ from the stored ones."""
    from netsim.mqtt import review, text

    output = sys.stderr if as_json else sys.stdout
    summary = review.replay(
        journal,
        scenario,
        common.overrides_from(settings),
        centre=centre,
        thresholds=thresholds,
        on_decision=(lambda each: print(text.decision_line(each), file=output)) if listed else None,
    )
    shared.show(summary, as_json, text.centres_text)
    if any(each["matches"] is False for each in summary["centres"].values()):
        shared.fail(f"{journal}: the stored decisions do not follow from the stored symbols")
