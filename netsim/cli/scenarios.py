"""`netsim scenarios`"""

from pathlib import Path
from typing import Annotated

import typer

from netsim.cli import common
from netsim.io.text import listing

commands = typer.Typer()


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
