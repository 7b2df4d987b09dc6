"""`netsim mqtt keygen`, `keys` and `decisions`"""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from netsim import mqtt
from netsim.cli import common
from netsim.cli.live import Duration, Url, logs_in, serve, show

KeysArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A keyring, or a keyed model.")]


def keygen(
    scenario: common.ScenarioArgument,
    out: Annotated[Path, typer.Option(metavar="KEYRING", help="A new file.")],
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Make a keyring, with a key for each keyed meter."""
    show(mqtt.keygen(scenario, out, common.overrides_from(settings)), as_json, _keys_line)


def _meters(text: str) -> Any:
    return typer.Option(metavar="ID", help=f"{text}; may be repeated.")


def keys(
    file: KeysArgument,
    add: Annotated[list[str] | None, _meters("Give a new or a revoked meter a key")] = None,
    rotate: Annotated[list[str] | None, _meters("Add a key beside the old; takes globs")] = None,
    retire: Annotated[list[str] | None, _meters("Keep only the newest key; takes globs")] = None,
    revoke: Annotated[list[str] | None, _meters("Remove all its keys; takes globs")] = None,
    meter: Annotated[list[str] | None, _meters("Write these keys to --out; takes globs")] = None,
    out: Annotated[Path | None, typer.Option(metavar="KEYRING", help="For --meter.")] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Hand out, rotate or revoke keys. Running commands follow the file."""
    changes = {"add": add, "rotate": rotate, "retire": retire, "revoke": revoke, "meters": meter}
    names: dict[str, Any] = {change: ids or () for change, ids in changes.items()}
    show(mqtt.keys(file, **names, out=out, force=force), as_json, _keys_line)


def _keys_line(summary: dict[str, Any]) -> str:
    old, revoked = len(summary["rotating"]), len(summary["revoked"])
    counts = f"{summary['meters']:,} meters with keys, {old:,} with old ones, {revoked:,} revoked"
    return f"{summary['file']}: {counts}" + f"; wrote {summary.get('out')}" * ("out" in summary)


@logs_in
def decisions(file: KeysArgument, broker: Url, duration: Duration = None, **login: Any) -> None:
    """Print the sealed decisions that a keyed centre publishes, as lines of JSON."""
    summary = mqtt.decisions(
        file,
        mqtt.Broker(broker, **login),
        lambda decision: print(json.dumps(decision), flush=True),
        duration=duration,
        stop=serve(),
    )
    print(json.dumps(summary), file=sys.stderr)
