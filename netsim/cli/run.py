"""`netsim run`"""

from pathlib import Path
from typing import Annotated

import typer

import netsim
from netsim.cli import common

commands = typer.Typer()


@commands.command()
def run(
    scenario: common.ScenarioArgument,
    engine: Annotated[
        str | None, typer.Option(metavar="compiled|simpy", help="Both give the same result.")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(parser=common.whole_number, metavar="N", help="Trials under each hypothesis."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")] = None,
    threads: Annotated[int | None, typer.Option(help="By default, all cores.")] = None,
    settings: common.SetOption = None,
    rare: Annotated[
        bool, typer.Option("--rare", help="Measure tiny error rates by importance sampling.")
    ] = False,
    trace: Annotated[
        bool, typer.Option("--trace", help="With --out, save the first trial's transmissions.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each trial, the scenario and a picture."),
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Simulate a scenario: the samples, seconds and errors of each centre, or homes' verdicts."""
    common.announce_compiling()
    try:
        with common.progress_bar("Running") as progress:
            result = netsim.run(
                scenario,
                common.overrides_from(settings),
                engine=engine,
                trials=trials,
                seed=seed,
                threads=threads,
                rare=rare,
                trace=trace,
                out=out,
                progress=progress,
            )
    except netsim.Interrupted as interruption:
        result = interruption.result
    common.show(result, as_json)
    if result.interrupted:
        raise typer.Exit(130)
