"""`netsim mqtt ...`"""

import math
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from netsim import mqtt
from netsim.cli import bench, common, journals, keys
from netsim.cli.live import (
    Ca,
    Cert,
    Duration,
    HttpOption,
    Key,
    KeyringOption,
    PasswordFile,
    Url,
    fail,
    freezing,
    has_desktop,
    logs_in,
    opening,
    serve,
    show,
)
from netsim.errors import InputError

commands = typer.Typer()
group = typer.Typer(help="Real and emulated meters over MQTT.", no_args_is_help=True)
commands.add_typer(group, name="mqtt")

_PAGE_RATE, _TERMINAL_RATE = 50, 250
"""The demo's symbols a second: slow enough to watch."""


@group.command()
def demo(
    scenario: common.ScenarioArgument = "paper/optimal",
    seconds: Annotated[
        float | None,
        typer.Option(help="By default 8 or, once the live page is opened, until Ctrl-C."),
    ] = None,
    hypothesis: Annotated[str, typer.Option(metavar="h0|h1", help="The truth.")] = "h0",
    http: HttpOption = None,
    browser: Annotated[
        bool, typer.Option(help="On a desktop, and with no --seconds, open the live page.")
    ] = True,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Race a legitimate centre and an eavesdropper over a broker of their own."""
    from netsim.mqtt import text

    opens = browser and seconds is None and not as_json and has_desktop()
    common.announce_compiling()
    with text.View(sys.stderr if as_json else sys.stdout) as screen:
        summary = mqtt.demo(
            scenario,
            common.overrides_from(settings),
            seconds=seconds,
            hypothesis=hypothesis,
            rate=_PAGE_RATE if opens or http else _TERMINAL_RATE,
            http=http or 0,
            on_decision=screen.on_decision,
            watch=freezing(opening(screen.watch) if opens else screen.watch),
            stop=serve(),
        )
    show(summary, as_json, text.centres_text)
    if not as_json:
        print(
            f"The truth was {hypothesis}. So few decisions are noisy: `netsim run` gives intervals."
        )


@group.command("broker")
def serve_broker(port: Annotated[int, typer.Option(help="0 takes a free one.")] = 1883) -> None:
    """Run the embedded broker, for MQTT 3.1.1 on loopback only, until Ctrl-C."""
    stop = serve()
    with mqtt.embedded_broker(port) as url:
        print(f"ready: {url}", file=sys.stderr)
        while not stop.is_set():
            time.sleep(0.1)


@group.command()
@logs_in
def meters(
    scenario: common.ScenarioArgument,
    broker: Url,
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
    keyring: KeyringOption = None,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
    **login: Any,
) -> None:
    """Emulate a scenario's meters. Exits 1 if symbols are left unacknowledged."""
    from netsim.mqtt import text

    common.announce_compiling()
    stop = serve()
    summary = mqtt.meters(
        scenario,
        mqtt.Broker(broker, **login),
        mqtt.Traffic(
            meter or (), hypothesis, change_at, duration, symbols, replay, column, network
        ),
        common.overrides_from(settings),
        speed=math.inf if flat_out else speed,
        acks=acks,
        linger=linger,
        keyring=keyring,
        watch=freezing(text.logged(text.fleet_line)),
        stop=stop,
    )
    show(summary, as_json, text.fleet_line)
    if summary["unacknowledged"] and (summary["failure"] or not stop.is_set()):
        cause = f"; {summary['failure']}" if summary["failure"] else ""
        fail(f"no centre acknowledged {summary['unacknowledged']:,} of the symbols{cause}")


@group.command()
@logs_in
def gateway(
    scenario: common.ScenarioArgument,
    broker: Url,
    outbox: Annotated[Path, typer.Option(metavar="FILE", help="Keeps unacknowledged symbols.")],
    meter: Annotated[
        str | None, typer.Option(metavar="ID", help="Which of the scenario's sensors.")
    ] = None,
    from_topic: Annotated[
        str | None,
        typer.Option(
            metavar="TOPIC", help="Where the device publishes. With {id} in it, many devices."
        ),
    ] = None,
    devices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Many devices' topics and meters, in TOML.")
    ] = None,
    pointer: Annotated[
        str, typer.Option(metavar="JSON_POINTER", help="The number's place, as in /ENERGY/Power.")
    ] = "",
    time_pointer: Annotated[
        str | None,
        typer.Option(metavar="JSON_POINTER", help="The time's place; by default, on arrival."),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="A kind of device, such as tasmota.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The number's name, wherever it is.")
    ] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON_POINTER", help="Add this number too; may be repeated."),
    ] = None,
    hold: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long a value stands without another message."),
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
    from_password_file: PasswordFile = None,
    from_ca: Ca = None,
    from_cert: Cert = None,
    from_key: Key = None,
    keyring: KeyringOption = None,
    duration: Duration = None,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
    **login: Any,
) -> None:
    """Turn devices' readings into meters' symbols. Exits 1 if no centre takes them."""
    from netsim.mqtt import text

    if (devices is None) == (from_topic is None) or (devices and meter):
        raise InputError("give either --from-topic, with --meter or {id} in it, or --devices")
    source, own_files = None, from_password_file or from_ca or from_cert or from_key
    if own_files or from_broker not in (None, broker):
        if from_broker is None:
            raise InputError("the --from-... files belong to --from-broker; add it")
        source = mqtt.Broker(
            from_broker,
            password_file=from_password_file,
            password_variable="NETSIM_MQTT_FROM_PASSWORD",
            ca=from_ca,
            cert=from_cert,
            key=from_key,
            patience=login["patience"],
        )
    options: dict[str, Any] = {
        "pointer": pointer,
        "scale": scale,
        "register": register,
        "broker": source,
        "time_pointer": time_pointer,
        "preset": preset,
        "metric": metric,
        "add": tuple(add or ()),
        "hold": hold,
    }
    routes = (
        mqtt.read_devices(devices, **options)
        if devices
        else [(meter, mqtt.Device(from_topic or "", **options))]
    )
    common.announce_compiling()
    summary = mqtt.gateway(
        scenario,
        mqtt.Broker(broker, **login),
        None,
        routes,
        outbox,
        common.overrides_from(settings),
        duration=duration,
        keyring=keyring,
        watch=freezing(text.logged(text.gateway_line)),
        stop=serve(),
    )
    show(summary, as_json, text.gateway_line)
    if summary["failure"]:
        fail(summary["failure"])


@group.command()
@logs_in
def fuse(
    scenario: common.ScenarioArgument,
    broker: Url,
    journal: Annotated[Path, typer.Option(metavar="FILE", help="Made, or else carried on.")],
    centre: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all.")] = None,
    until: Annotated[
        int | None,
        typer.Option(metavar="DECISIONS", help="Stop after so many of the legitimate centre's."),
    ] = None,
    expect: Annotated[
        str | None,
        typer.Option(metavar="h0|h1", help="Exit 1 unless fresh, live readings say this."),
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="ID|GROUP", help="--expect must hear these; may be repeated."),
    ] = None,
    duration: Duration = None,
    accept_gaps: Annotated[
        bool, typer.Option("--accept-gaps", help="For meters that cannot resend.")
    ] = False,
    listen: Annotated[bool, typer.Option("--listen", help="Never acknowledge.")] = False,
    publish_decisions: Annotated[
        bool, typer.Option("--publish-decisions", help="On PREFIX/decisions/CENTRE.")
    ] = False,
    home_assistant: Annotated[
        bool, typer.Option("--home-assistant", help="Publish them, and announce them to it.")
    ] = False,
    home_assistant_in_clear: Annotated[
        bool,
        typer.Option("--home-assistant-in-clear", help="The same, unsealed despite a cipher."),
    ] = False,
    home_assistant_prefix: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Its discovery prefix, if it was changed.")
    ] = None,
    http: HttpOption = None,
    http_token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the page's token.")
    ] = None,
    http_name: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another host name of the page; may be repeated."),
    ] = None,
    simulate: Annotated[
        list[str] | None,
        typer.Option(metavar="ID|GROUP", help="Simulate these with SimPy; may be repeated."),
    ] = None,
    hypothesis: Annotated[
        str, typer.Option(metavar="h0|h1", help="The truth for simulated sensors.")
    ] = "h0",
    speed: Annotated[float, typer.Option(help="Simulated seconds in a real one.")] = 1.0,
    keyring: KeyringOption = None,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
    **login: Any,
) -> None:
    """Run fusion centres on the live stream."""
    from netsim.mqtt import text

    simulation = page = assistant = None
    if http is not None:
        page = replace(mqtt.Http.of(http), token_file=http_token_file, names=http_name or ())
    elif http_token_file or http_name:
        raise InputError("--http-token-file and --http-name belong to --http; add it")
    if home_assistant or home_assistant_in_clear:
        prefix = home_assistant_prefix or mqtt.HomeAssistant.prefix
        assistant = mqtt.HomeAssistant(prefix, home_assistant_in_clear)
    elif home_assistant_prefix:
        raise InputError("--home-assistant-prefix belongs to --home-assistant; add it")
    if simulate:
        simulation = mqtt.Simulation(simulate, hypothesis, speed)
    elif (hypothesis, speed) != ("h0", 1):
        raise InputError(
            "--hypothesis and --speed need --simulate; to check decisions, use --expect"
        )
    common.announce_compiling()
    with text.View(sys.stderr if as_json else sys.stdout) as screen:
        summary = mqtt.fuse(
            scenario,
            mqtt.Broker(broker, **login),
            journal,
            common.overrides_from(settings),
            centre=centre,
            until=until,
            expect=expect,
            require=require or (),
            duration=duration,
            accept_gaps=accept_gaps,
            listen=listen,
            publish_decisions=publish_decisions,
            home_assistant=assistant or False,
            http=page,
            keyring=keyring,
            simulation=simulation,
            on_decision=screen.on_decision,
            watch=freezing(screen.watch),
            stop=serve(),
        )
    show(summary, as_json, text.centres_text)
    if summary["failure"]:
        fail(summary["failure"])


for on_journal in (journals.status, journals.replay, journals.export, journals.prune):
    group.command()(on_journal)
for command in (bench.conform, keys.keygen, keys.keys, keys.decisions):
    group.command()(command)
