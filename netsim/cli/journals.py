"""The `netsim mqtt` commands that take a journal."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from netsim import mqtt
from netsim.cli import common
from netsim.cli.live import fail, show
from netsim.errors import InputError

JournalArgument = Annotated[Path, typer.Argument(metavar="JOURNAL", help="A file that fuse wrote.")]
_TableOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file.")]


def status(journal: JournalArgument, as_json: common.JsonOption = False) -> None:
    """Show what a journal holds. Its centre may be running."""
    from netsim.mqtt import text

    show(mqtt.status(journal), as_json, text.status_text)


def replay(
    journal: JournalArgument,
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
    truth: Annotated[
        str | None, typer.Option(metavar="h0|h1|FILE", help="Score the decisions against this.")
    ] = None,
    truth_column: Annotated[str | None, typer.Option(metavar="NAME", help="Of that file.")] = None,
    truth_above: Annotated[float, typer.Option(help="H1 holds where it is over this.")] = 0.0,
    refit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the symbols and their truth, to learn from."),
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Recompute every decision from a journal. Exits 1 if they differ from the stored ones."""
    from netsim.mqtt import text

    prints, from_file = listed and not as_json, truth not in (None, "h0", "h1")
    if (truth_column or truth_above) and not from_file:
        raise InputError("--truth-column and --truth-above need --truth FILE")
    with common.showing_unsaved(as_json, partial(show, as_text=text.centres_text)):
        summary = mqtt.replay(
            journal,
            scenario,
            common.overrides_from(settings),
            centre=centre,
            thresholds=thresholds,
            truth=mqtt.Truth(truth, truth_column, truth_above) if truth and from_file else truth,
            refit=refit,
            listed=listed and as_json,
            on_decision=(lambda each: print(text.decision_line(each))) if prints else None,
        )
    show(summary, as_json, text.centres_text)
    if any(each["matches"] is False for each in summary["centres"].values()):
        fail(f"{journal}: the stored decisions do not follow from the stored symbols")


def export(
    journal: JournalArgument,
    decisions: _TableOption = None,
    symbols: _TableOption = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Write a journal's decisions or symbols as a table. Its centre may be running."""
    from netsim.mqtt import text

    written = mqtt.export(journal, decisions=decisions, symbols=symbols, force=force)
    show(written, as_json, text.export_text)


def prune(
    journal: JournalArgument,
    keep_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Keep the symbols of so many days.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Or remove those before this ISO time.")
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Remove old symbols for good. Running tests, numbering, totals and decisions stay."""
    from netsim.mqtt import text

    if (keep_days is None) == (before is None):
        raise InputError("give either --keep-days or --before")
    try:
        limit = datetime.fromisoformat(before or "") if keep_days is None else timedelta(keep_days)
    except (ValueError, OverflowError):
        raise InputError(
            "--keep-days takes a number of days, and --before a time such as 2025-03-04T18:00"
        ) from None
    show(mqtt.prune(journal, limit), as_json, text.prune_line)
