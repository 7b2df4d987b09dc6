"""Options and terminal output that several commands share."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from netsim.errors import NotSaved

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or the name of a shipped scenario.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in network.loss=0.1."),
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_MAY_NAME_FILES = ("scenario", "truth", "appliance", "plus")
"""The parameters that are text, since they take either a file or a name."""
_PATIENCE = 1.0
_SECONDS_BETWEEN_LOG_LINES = 10


def shared_options(**options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that shows typer further options, which reach a command as its `**keywords`.

    Each is an annotation, or a pair of that and a default other than None.
    """
    pairs = {name: o if isinstance(o, tuple) else (o, None) for name, o in options.items()}
    shared = [
        Parameter(n, Parameter.KEYWORD_ONLY, annotation=a, default=d) for n, (a, d) in pairs.items()
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        command.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
        return command

    return decorate


def expand_paths(app: typer.Typer) -> None:
    """Let ~ be the home folder in every path of every command. No shell does so in `--out=~/x`."""
    for command in app.registered_commands:
        command.callback = command.callback and _expanding(command.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            expand_paths(group.typer_instance)


def _expanding(command: Callable[..., None]) -> Callable[..., None]:
    def expanded(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [expanded(name, each) for each in value]
        is_path = isinstance(value, Path) or (value and name in _MAY_NAME_FILES)
        return type(value)(os.path.expanduser(value)) if is_path else value

    @wraps(command)
    def call(**given: Any) -> None:
        command(**{name: expanded(name, value) for name, value in given.items()})

    return call


def overrides_from(settings: list[str] | None) -> dict[str, Any]:
    """The dotted keys and values of `--set`."""
    from netsim.scenario.files import parse_setting

    return dict(map(parse_setting, settings or []))


def check_outputs(file: Path | None, *pictures: Path | None, force: bool) -> None:
    """Refuse names that cannot be written before the work, so that none of it is lost."""
    from netsim.io.files import check_free

    check_free(file, force=force)
    for picture in filter(None, pictures):
        from netsim.io.pictures import check_picture

        check_picture(picture, force)


def print_json(content: dict[str, Any]) -> None:
    """Print one JSON object."""
    print(json.dumps(content, allow_nan=False))


def show(answer: Any, as_json: bool) -> None:
    """Print anything that has `to_dict` and a text of its own."""
    if as_json:
        print_json(answer.to_dict())
    else:
        print(answer)


@contextmanager
def showing_unsaved(as_json: bool, show: Callable[[Any, bool], None] = show) -> Iterator[None]:
    """Print the result that a failure to save, or an interruption, carries."""
    try:
        yield
    except (NotSaved, KeyboardInterrupt) as error:
        if (answer := getattr(error, "result", None)) is not None:
            show(answer, as_json)
        raise


@contextmanager
def saving(answer: Any, as_json: bool) -> Iterator[None]:
    """The block writes all of its files or none, and the answer is printed either way."""
    from netsim.io.files import keeping, together

    with showing_unsaved(as_json), keeping(answer), together():
        yield
    show(answer, as_json)


def whole_number(text: str) -> int:
    """Also as 1e6 or 1_000_000."""
    if not (number := float(text)).is_integer():
        raise ValueError(text)
    return int(number)


def announce_compiling() -> None:
    """Say once why the command waits, if numba finds no cached machine code."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                print("Compiling for this machine; later runs start at once.", file=sys.stderr)
            self.said = True

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """A function to call with the share that is done. It shows nothing for short work."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, next_line = bar.add_task(label, total=1), time.monotonic() + _PATIENCE
    with ExitStack() as stack:

        def show(done: float) -> None:
            nonlocal next_line
            bar.update(task, completed=done)
            if not done or bar.live.is_started or time.monotonic() < next_line:
                return
            if sys.stderr.isatty():
                stack.enter_context(bar)
            elif done < 1:
                print(f"{label}: {done:.0%}", file=sys.stderr)
                next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES

        yield show
