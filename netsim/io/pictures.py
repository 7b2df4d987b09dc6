"""Making and saving pictures."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from netsim.errors import InputError
from netsim.io.files import File, check_free, writing

_DPI = 130


def new_figure(width: float, height: float, title: str = "") -> Figure:
    """A figure of this size in inches, which needs no screen."""
    figure = Figure(figsize=(width, height), layout="constrained")
    if title:
        figure.suptitle(title)
    return figure


def check_picture(path: File, force: bool = False) -> None:
    """Refuse a name that is taken, or that is not a picture's."""
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    check_free(path, force=force)


def save_figure(figure: Figure, path: File, force: bool = False, private: bool = True) -> None:
    """Save in the format that the name's ending says."""
    check_picture(path, force)
    with writing(path, force, private) as draft:
        figure.savefig(draft, dpi=_DPI)


@contextmanager
def picture(path: File, width: float, height: float, force: bool = False) -> Iterator[Figure]:
    """A figure that is saved when the block ends. Dollar signs in its text are not formulas."""
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        yield (figure := new_figure(width, height))
        save_figure(figure, path, force)


def inline_svg(figure: Figure) -> str:
    """The figure as an element for a page, with editable text and the same bytes every time."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "netsim", "svg.fonttype": "none"}):
        figure.savefig(text, format="svg", dpi=_DPI, metadata={"Date": None})
    return text.getvalue()[text.getvalue().index("<svg") :]
