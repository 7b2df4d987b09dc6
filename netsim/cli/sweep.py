"""`netsim sweep`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from netsim.cli import common

commands = typer.Typer()

_MOST_FAILURES_SHOWN = 20


@commands.command()
def sweep(
    scenario: common.ScenarioArgument,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Keeps the results. A rerun does what is missing.")
    ],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help='Sweep a key, as in "network.loss=[0, 0.1]".'),
    ] = None,
    settings: common.SetOption = None,
    precision: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIGURE=MARGIN", help="Go on until then, as in samples=0.1% or error=1e-4."
        ),
    ] = None,
    max_trials: Annotated[int | None, typer.Option(help="The cap for --precision.")] = None,
    rare: Annotated[
        bool, typer.Option("--rare", help="Measure errors by importance sampling.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, as tcp://host:8786.")
    ] = None,
    threads: Annotated[int | None, typer.Option(help="By default, all cores.")] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Run a grid of scenarios, and write its tables and a report. Exits 1 if a point fails."""
    from netsim.io.text import printable
    from netsim.results.frames import settings_text
    from netsim.studies import sweeping

    cap = {} if max_trials is None else {"max_trials": max_trials}
    common.announce_compiling()
    try:
        with common.progress_bar("Sweeping") as progress:
            study = sweeping.sweep(
                scenario,
                common.overrides_from(settings),
                grid=_pairs("--vary", vary) | ({"rare": True} if rare else {}),
                precision=_pairs("--precision", precision) | cap,
                out=out,
                scheduler=scheduler,
                threads=threads,
                progress=progress,
            )
    except KeyboardInterrupt:
        print("Interrupted. Finished points are kept; run it again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    common.show(study, as_json)
    for point in study.failures[:_MOST_FAILURES_SHOWN]:
        place = settings_text(point.settings) or "its only point"
        print(printable(f"netsim: failed at {place}: {point.failure}"), file=sys.stderr)
    if study.failures:
        raise typer.Exit(1)


def _pairs(option: str, given: list[str] | None) -> dict[str, object]:
    for each in given or []:
        if "=" not in each.strip().strip("="):
            raise typer.BadParameter(f"expected NAME=VALUE, not {each!r}", param_hint=option)
    return common.overrides_from(given)
