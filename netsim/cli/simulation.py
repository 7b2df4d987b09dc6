"""The commands on a scenario: run, analyze, design, compare, sweep, share, scenarios, reproduce."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import netsim
from netsim.cli import common
from netsim.io.text import listing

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
    with common.showing_unsaved(as_json), common.progress_bar("Running") as progress:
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
    common.show(result, as_json)


@commands.command()
def analyze(
    scenario: common.ScenarioArgument,
    settings: common.SetOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Compute each centre's exact errors, samples and stopping time, with no simulation."""
    from netsim import analysis

    common.announce_compiling()
    result = analysis.analyze(scenario, common.overrides_from(settings))
    common.show(result, as_json)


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
        float, typer.Option(help="How far the share of 1s on the wire stays from one half.")
    ] = 0.05,
    tip: Annotated[
        bool,
        typer.Option("--tip", help="The largest gap at the exact setting, not the best within 1%."),
    ] = False,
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
    with common.showing_unsaved(as_json), common.progress_bar("Searching") as progress:
        result = analysis.design(
            scenario,
            max_slowdown,
            common.overrides_from(settings),
            method=method,
            margin=margin,
            tip=tip,
            out=out,
            force=force,
            progress=progress,
        )
    common.show(result, as_json)
    if out and not as_json:
        print(f"Wrote {out}. Confirm it with: netsim run {shlex.quote(str(out))}")


@commands.command()
def compare(
    scenario: common.ScenarioArgument,
    trials: Annotated[
        int | None,
        typer.Option(
            parser=common.whole_number,
            metavar="N",
            help="Trials under each hypothesis. By default the scenario's, up to 2,000.",
        ),
    ] = None,
    max_slowdown: Annotated[
        tuple[float, float],
        typer.Option(metavar="K0 K1", help="The budget of the two designs, as for `design`."),
    ] = (0.265, 0.2077),
    margin: Annotated[float, typer.Option(help="Their margin, as for `design`.")] = 0.05,
    settings: common.SetOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save the figures, a picture and each scheme's scenario."),
    ] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Set five schemes of protection against three eavesdroppers, on the scenario's network."""
    common.announce_compiling()
    with common.showing_unsaved(as_json), common.progress_bar("Comparing") as progress:
        comparison = netsim.compare(
            scenario,
            common.overrides_from(settings),
            trials=trials,
            max_slowdown=max_slowdown,
            margin=margin,
            out=out,
            force=force,
            progress=progress,
        )
    common.show(comparison, as_json)
    if out and not as_json:
        print(f"The picture is {out / 'comparison.png'}")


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
        with common.showing_unsaved(as_json), common.progress_bar("Sweeping") as progress:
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


@commands.command()
def share(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out of a run or a sweep.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")],
    title: Annotated[str, typer.Option(help="Its heading. The scenario's is left out.")] = "",
    force: common.ForceOption = False,
) -> None:
    """Write a folder's report without its flips, thresholds, seeds and scenario."""
    print(f"Wrote {netsim.share(folder, out, title=title, force=force)}")


@commands.command()
def scenarios(
    name: Annotated[str | None, typer.Argument(help="The scenario to copy.")] = None,
    file: Annotated[Path | None, typer.Argument(help="Where to; by default, here.")] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """List the shipped scenarios, or copy one out to edit."""
    from netsim.scenario.shipped import copy_shipped, shipped_titles

    if name is None:
        titles = shipped_titles()
        answer: dict[str, object] = {"scenarios": titles}
        lines = [listing(titles.items())]
        lines.append(
            "\nRun one with `netsim run NAME`; copy one with `netsim scenarios NAME [FILE]`."
        )
    else:
        copy = copy_shipped(name, file, force)
        answer, lines = {"file": str(copy)}, [f"Wrote {copy}. Edit it, then: netsim run {copy}"]
    if as_json:
        common.print_json(answer)
    else:
        print("\n".join(lines))


@commands.command()
def reproduce(
    name: Annotated[str, typer.Argument(metavar="paper|thesis|networks", help="Which.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where its pictures and numbers go.")],
) -> None:
    """Compute the figures and tables of the paper or the thesis, or the radio studies, afresh."""
    import netsim.reproduce

    common.announce_compiling()
    with common.showing_unsaved(as_json=False), common.progress_bar("Computing") as progress:
        summary = netsim.reproduce.reproduce(name, out, progress)
    print(summary)
