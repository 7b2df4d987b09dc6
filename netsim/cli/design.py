"""`netsim design`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from netsim.cli import common

commands = typer.Typer()


@commands.command()
def design(
    scenario: common.ScenarioArgument,
    max_slowdown: Annotated[
        tuple[float, float],
        typer.Option(
            metavar="K0 K1",
            help="The most that the legitimate centre's samples may grow under H0 and H1: "
            "0.2 is 20%.",
        ),
    ],
    method: Annotated[
        str,
        typer.Option(
            metavar="paper|exact|joint",
            help="The paper's flips, exactly scored flips, or those and a secret threshold.",
        ),
    ] = "joint",
    margin: Annotated[
        float, typer.Option(help="How far the chance of a 1 on the wire stays from one half.")
    ] = 0.05,
    settings: common.SetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the designed scenario to a file.")
    ] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Find the encryption that delays an eavesdropper most, within a budget."""
    from netsim import analysis

    common.announce_compiling()
    with common.progress_bar("Searching") as progress:
        result = analysis.design(
            scenario,
            max_slowdown,
            common.overrides_from(settings),
            method=method,
            margin=margin,
            out=out,
            force=force,
            progress=progress,
        )
    common.show(result, as_json)
    if out and not as_json:
        print(f"Wrote {out}. Confirm it with: netsim run {shlex.quote(str(out))}")
