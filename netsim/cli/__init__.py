"""The command line. It only parses, calls the Python API and prints.

Each module here adds its `commands`. A command imports the API inside its function, so that
`netsim --help` loads no heavy library.
"""

import gc
import io
import os
import pkgutil
import sys
from importlib import import_module

import typer

from netsim.cli.common import expand_paths
from netsim.errors import InputError
from netsim.io.signals import terminating_gently

app = typer.Typer(
    help="Emulate a sensor network, its fusion centre and an eavesdropper.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for found in pkgutil.iter_modules(__path__):
    if commands := getattr(import_module(f"{__name__}.{found.name}"), "commands", None):
        app.add_typer(commands)
expand_paths(app)


def main() -> None:
    """Run the command line. Bad input exits 2, with its cause and no traceback."""
    gc.set_threshold(50_000)  # At the usual 700, imports spend a third of a second collecting.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    os.umask(os.umask(0o077) & 0o077)  # No umask may shut the owner out of a temporary folder.
    try:
        with terminating_gently():
            app(prog_name="netsim")
    except (InputError, OSError) as error:
        print(f"netsim: {error}", file=sys.stderr)
        sys.exit(2)
