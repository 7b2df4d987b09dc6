"""Pictures of cells, frontiers and error curves. Each goes into a new file or onto given axes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from agents.arrays import Floats
from agents.quantization.encoders import Dither, Linear, RandomTable
from netsim.io.pictures import picture
from netsim.quantizers.quantizer import Quantizer

if TYPE_CHECKING:
    from netsim.quantizers.detection import NeymanPearson

Canvas = str | Path | Axes
_LABELS = {
    "distortion": "distortion (mean squared error)",
    "information": "error exponent I(Y;J) (bits a reading)",
    "bhattacharyya": "Bhattacharyya coefficient",
}


@contextmanager
def _axes(canvas: Canvas, force: bool) -> Iterator[Axes]:
    if isinstance(canvas, Axes):
        yield canvas
        return
    with picture(canvas, 6.4, 4.8, force) as figure:
        yield figure.subplots()


def plot_cells(quantizer: Quantizer, canvas: Canvas, force: bool = False) -> None:
    """Which symbol a reading gets. Of a longer vector, the plane of its first two readings."""
    with _axes(canvas, force) as axes:
        if isinstance(quantizer.encoder, Linear):
            _plane(quantizer, quantizer.encoder, axes)
        else:
            _line(quantizer, axes)
        axes.set_title(f"{quantizer.kind}, leakage {quantizer.report.leakage:.3g} bit")


def _colours(levels: int) -> Floats:
    if levels <= 10:
        return np.asarray(colormaps["tab10"](np.arange(levels))[:, :3])
    return np.asarray(colormaps["turbo"](0.1 + 0.8 * (np.arange(levels) * 0.618 % 1))[:, :3])


def _line(quantizer: Quantizer, axes: Axes) -> None:
    encoder = quantizer.encoder
    assert not isinstance(encoder, Linear)
    marks = encoder.thresholds if len(encoder.thresholds) else np.zeros(1)
    room = 0.0 if isinstance(encoder, RandomTable) else np.ptp(marks) / 4 or abs(marks[0]) or 1.0
    room += 3 * encoder.sigma if isinstance(encoder, Dither) else 0
    readings = np.linspace(marks[0] - room, marks[-1] + room, 2000)
    pmf = quantizer.probabilities(readings).T
    labels = [f"symbol {symbol}" for symbol in range(quantizer.levels)]
    axes.stackplot(readings, pmf, colors=_colours(quantizer.levels).tolist(), labels=labels)
    axes.set(xlabel="reading", ylabel="probability of each symbol", ylim=(0, 1), xmargin=0)
    if quantizer.levels <= 8:
        axes.legend(loc="center right")


def _plane(quantizer: Quantizer, encoder: Linear, axes: Axes) -> None:
    centre, reach, side = encoder.features.centre, 3.5 * encoder.features.scale[0], 300
    across, up = (np.linspace(at - reach, at + reach, side) for at in centre[:2])
    line, colours, image = np.tile(centre[: quantizer.dim], (side, 1)), _colours(encoder.levels), []
    line[:, 0] = across
    for height in up:
        line[:, 1] = height
        image.append(quantizer.probabilities(line) @ colours)
    extent = (across[0], across[-1], up[0], up[-1])
    axes.imshow(0.25 + 0.75 * np.clip(image, 0, 1), origin="lower", extent=extent)
    if quantizer.dim == 2 == quantizer.codewords.shape[1]:
        axes.plot(*quantizer.codewords.T, "wo", markersize=4, markeredgecolor="black")
    axes.set(xlabel="first reading", ylabel="second reading", xlim=extent[:2], ylim=extent[2:])


def plot_frontier(
    frontiers: Mapping[str, Sequence[Quantizer]], canvas: Canvas, force: bool = False
) -> None:
    """Utility against leakage for each named list of designs, beside the limit of the first."""
    first = [quantizer.report for quantizer in next(iter(frontiers.values()))]
    name = "bhattacharyya" if first[0].distortion is None else "distortion"
    if limit := first[0].limit:
        name = limit.figure
    with _axes(canvas, force) as axes:
        for label, designs in frontiers.items():
            points = sorted((one.report.leakage, getattr(one.report, name)) for one in designs)
            axes.plot(*zip(*points, strict=True), "o-", markersize=4, label=label)
        if limit:
            points = sorted((one.leakage, one.limit.value) for one in first if one.limit)
            label = "limit" if limit.binding else "limit for Gaussians"
            axes.plot(*zip(*points, strict=True), "k--", linewidth=1, label=label)
        axes.set(xlabel="leakage (bits a reading)", ylabel=_LABELS[name])
        axes.grid(alpha=0.3)
        axes.legend()


def plot_roc(tests: Mapping[str, "NeymanPearson"], canvas: Canvas, force: bool = False) -> None:
    """Misses against false alarms for each named test; a dot marks its threshold."""
    with _axes(canvas, force) as axes:
        for label, test in tests.items():
            (line,) = axes.plot(*np.vstack([test.roc, [1, 0]]).T, label=label)
            axes.plot(test.alpha, test.beta, "o", markersize=4, color=line.get_color())
        axes.set(xlabel="false alarms (type I error)", ylabel="misses (type II error)")
        axes.grid(alpha=0.3)
        axes.legend()
