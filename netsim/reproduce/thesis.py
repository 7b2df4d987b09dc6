"""M. Mhanna's thesis (2017), chapters 2 to 4: its tables beside ours, and its figures redrawn."""

from collections.abc import Callable
from pathlib import Path

from netsim.io.files import check_folder_free, write_text
from netsim.io.pictures import save_figure
from netsim.reproduce import thesis_figures, thesis_tables


def reproduce(out: Path, progress: Callable[[float], None] = lambda _: None) -> str:
    """Write the figures and the comparison into `out`, and return the comparison."""
    figures = {f"figure-{number}.png": draw for number, draw in thesis_figures.FIGURES.items()}
    check_folder_free(out, [*figures, "thesis.txt"])
    sections, steps = [], len(thesis_tables.TABLES) + len(figures)
    for table in thesis_tables.TABLES:
        sections.append(table())
        progress(len(sections) / steps)
    for name, draw in figures.items():
        figure, remark = draw()
        save_figure(figure, out / name)
        sections.append(thesis_tables.wrapped(f"{name}: {remark}"))
        progress(len(sections) / steps)
    text = "\n\n".join(sections)
    write_text(out / "thesis.txt", text + "\n")
    return text
