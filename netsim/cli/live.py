"""What the long-running MQTT commands share: their options, their signals and their output."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread
from typing import Annotated, Any

import typer

from netsim.cli import common

Url = Annotated[
    str,
    typer.Option(
        "--broker", metavar="URL", help="mqtt://[user@]host:port, mqtts://, ws:// or wss://."
    ),
]
PasswordFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Holds the password.")]
Ca = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Trusted certificates, if not the system's.")
]
Cert = Annotated[Path | None, typer.Option(metavar="FILE", help="A client certificate.")]
Key = Annotated[Path | None, typer.Option(metavar="FILE", help="The client certificate's key.")]
_USERNAME = typer.Option(
    envvar="NETSIM_MQTT_USERNAME", help="Its password is in NETSIM_MQTT_PASSWORD or a file."
)
_PATIENCE = typer.Option(min=0, metavar="SECONDS", help="How long to try for the first connection.")
logs_in = common.shared_options(
    username=Annotated[str | None, _USERNAME],
    password_file=PasswordFile,
    ca=Ca,
    cert=Cert,
    key=Key,
    client_id=Annotated[
        str | None, typer.Option(metavar="ID", help="The MQTT client id; by default a random one.")
    ],
    prefix=(Annotated[str, typer.Option(help="The first level of every topic.")], "netsim"),
    patience=(Annotated[float, _PATIENCE], 5.0),
)
Duration = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long.")]
KeyringOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Keyed meters' keys, from `mqtt keygen`.")
]
HttpOption = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve the live page and /metrics. Off loopback, set NETSIM_HTTP_TOKEN.",
    ),
]


class _StandardError(logging.Handler):
    """Looks the stream up for each line, because the live view replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {record.getMessage()}\n")


def serve() -> Event:
    """Log to standard error, and return an event that the first Ctrl-C or SIGTERM sets."""
    logger, stop = logging.getLogger("netsim.mqtt"), Event()
    logger.setLevel(logging.INFO)
    logger.addHandler(_StandardError())

    def request_stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, request_stop)
    return stop


def freezing(watch: Callable[[Any], None]) -> Callable[[Any], None]:
    """Once the command is ready, spare the garbage collector its walks over numba's objects."""
    frozen = False

    def watch_frozen(state: Any) -> None:
        nonlocal frozen
        if not frozen:
            frozen = True
            gc.freeze()
        watch(state)

    return watch_frozen


def has_desktop() -> bool:
    """Whether someone is at a terminal beside which a browser could open."""
    screen = (
        sys.platform in ("darwin", "win32") or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    )
    return bool(screen) and sys.stderr.isatty() and not os.getenv("SSH_CONNECTION")


def opening(watch: Callable[[Any], None]) -> Callable[[Any], None]:
    """Once the command is ready, open its live page in a browser."""
    import webbrowser

    opened = False

    def watch_opened(snapshot: Any) -> None:
        nonlocal opened
        if not opened:
            opened = True
            Thread(target=webbrowser.open, args=[snapshot.page], daemon=True).start()
        watch(snapshot)

    return watch_opened


def show(summary: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], str]) -> None:
    """Print a summary."""
    if as_json:
        common.print_json(summary)
    else:
        print(as_text(summary))


def fail(cause: str) -> None:
    """Exit 1, for a check that has failed."""
    print(f"netsim: {cause}", file=sys.stderr)
    raise typer.Exit(1)
