"""`netsim quantizer`"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from netsim.cli import common
from netsim.errors import InputError
from netsim.io.text import listing

commands = typer.Typer()
group = typer.Typer(help="Design and use quantizers that bound leakage.", no_args_is_help=True)
commands.add_typer(group, name="quantizer")

Stored = Annotated[Path, Argument(metavar="QUANTIZER", help="A file that `design` wrote.")]
Readings = Annotated[Path, Argument(metavar="FILE", help="A CSV, Excel or Parquet file.")]
RhoY = Annotated[float | None, Option(metavar="R", help="Unit Gaussians: correlation of X and Y.")]
RhoZ = Annotated[float, Option(metavar="R", help="That of X and the eavesdropper's Z.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="A table to learn from.")]
DataH1 = Annotated[
    Path | None, Option(metavar="FILE", help="The same columns under H1, if not independence.")
]
Column = Annotated[str | None, Option(metavar="COLUMN")]
SkipEmpty = Annotated[bool, Option("--skip-empty", help="Drop rows that have an empty cell.")]
Cells = Annotated[Path | None, Option(metavar="PICTURE", help="Draw the cells.")]


@group.command()
def design(
    goal: Annotated[str, Option(metavar="detect|recover-x|recover-y")],
    levels: Annotated[int, Option(metavar="M", help="Cells in all, whatever the dimension.")],
    dim: Annotated[int, Option(metavar="N", help="Successive readings in one symbol.")] = 1,
    leakage: Annotated[
        float | None, Option(metavar="BITS", help="The budget for each reading.")
    ] = None,
    at_most: Annotated[
        float | None, Option(help="Instead, leak least at this coefficient or distortion.")
    ] = None,
    deterministic: Annotated[bool, Option("--deterministic", help="Use no randomness.")] = False,
    encoder: Annotated[
        str | None, Option(metavar="dither|softmax", help="Allow only this kind.")
    ] = None,
    rho_y: RhoY = None,
    rho_z: RhoZ = 0,
    data: Data = None,
    x: Column = None,
    y: Column = None,
    z: Column = None,
    data_h1: DataH1 = None,
    skip_empty: SkipEmpty = False,
    seed: int = 0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the quantizer.")] = None,
    cells: Cells = None,
    frontier: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw utility against leakage.")
    ] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Design a quantizer from a Gaussian model or from data, within a leakage budget."""
    from netsim import quantizers

    common.check_outputs(out, cells, frontier, force=force)
    if dim > 1:
        common.announce_compiling()
    shape: dict[str, Any] = {"goal": goal, "levels": levels, "dim": dim, "seed": seed}
    if rows := _rows(bool(rho_y is not None or rho_z), data, data_h1, skip_empty, x=x, y=y, z=z):
        names = [f"{data}: column {name!r}" for name in (x, y, z)]
        make = partial(quantizers.fit, **rows, **shape, names=names)
    else:
        make = partial(quantizers.design, rho_y=rho_y, rho_z=rho_z, **shape)
    found = make(leakage=leakage, at_most=at_most, deterministic=deterministic, encoder=encoder)
    with common.saving(found, as_json):
        if out:
            quantizers.save(found, out, force)
        if cells:
            quantizers.plot_cells(found, cells, force)
        if frontier:
            curves = {
                "best encoder": quantizers.frontier(make),
                "deterministic": quantizers.frontier(make, deterministic=True),
            }
            quantizers.plot_frontier(curves | {"this design": [found]}, frontier, force)


@group.command()
def show(
    quantizer: Stored,
    cells: Cells = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Print a stored quantizer's report."""
    from netsim import quantizers

    found = quantizers.load(quantizer)
    with common.saving(found, as_json):
        if cells:
            quantizers.plot_cells(found, cells, force)


@group.command()
def encode(
    quantizer: Stored, file: Readings, column: Column = None, skip_empty: SkipEmpty = False
) -> None:
    """Print a symbol for each reading, or for each vector of successive readings."""
    from netsim import quantizers

    found = quantizers.load(quantizer)
    symbols = found.encode(quantizers.read(file, column, skip_empty=skip_empty)[0])
    _print_each([f"{symbol}\n" for symbol in range(found.levels)], symbols)


@group.command()
def decode(
    quantizer: Stored, file: Readings, column: Column = None, skip_empty: SkipEmpty = False
) -> None:
    """Print the readings, or the values of Y, that a file of symbols stands for."""
    from netsim import quantizers

    found = quantizers.load(quantizer)
    symbols = found.symbols(*quantizers.read(file, column, skip_empty=skip_empty))
    _print_each(["".join(f"{v:.10g}\n" for v in word) for word in found.codewords], symbols)


@group.command("test")
def set_up_test(
    quantizer: Stored,
    vectors: Annotated[int, Option(help="Symbols in one test.")] = 1,
    alpha: Annotated[float, Option(help="The probability of a false alarm.")] = 0.01,
    rho_y: RhoY = None,
    data: Data = None,
    x: Column = None,
    y: Column = None,
    data_h1: DataH1 = None,
    skip_empty: SkipEmpty = False,
    roc: Annotated[Path | None, Option(metavar="PICTURE", help="Draw both errors.")] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
) -> None:
    """Set up the Neyman-Pearson test on symbols and Y, and measure its errors."""
    from netsim import quantizers

    common.check_outputs(None, roc, force=force)
    rows = _rows(rho_y is not None, data, data_h1, skip_empty, x=x, y=y)
    found = quantizers.neyman_pearson(
        quantizers.load(quantizer), **rows, rho_y=rho_y, vectors=vectors, alpha=alpha
    )
    with common.saving(found, as_json):
        if roc:
            quantizers.plot_roc({f"{vectors} symbols": found}, roc, force)


@group.command()
def limit(
    rate: Annotated[float | None, Option(metavar="BITS", help="At most this.")] = None,
    equivocation: Annotated[float | None, Option(metavar="BITS", help="At least this.")] = None,
    rho_y: RhoY = None,
    rho_z: RhoZ = 0,
    erasure: Annotated[float | None, Option(help="How often Y loses a fair bit.")] = None,
    crossover: Annotated[float, Option(help="How often Z flips that bit.")] = 0.5,
    joint: Annotated[
        Path | None, Option(metavar="FILE", help="A joint pmf, in columns x, y, w and p.")
    ] = None,
    setting: Annotated[str, Option(metavar="independence|degraded|statistician")] = "independence",
    as_json: common.JsonOption = False,
) -> None:
    """The highest error exponent of any encoder, at a rate and an equivocation."""
    from netsim import quantizers

    bounds = {"rate": rate, "equivocation": equivocation}
    if [rho_y, erasure, joint].count(None) != 2:
        raise InputError("give one model: --rho-y, --erasure or --joint")
    if joint:
        table = quantizers.joint_table(*quantizers.read(joint, "x", "y", "w", "p"))
        point = quantizers.finite_limit(table, setting, **bounds)
    elif setting != "independence":
        raise InputError("--setting needs --joint")
    elif rho_y is not None:
        point = quantizers.gaussian_limit(rho_y, rho_z, **bounds)
    else:
        point = quantizers.binary_limit(erasure or 0, crossover, **bounds)
    if as_json:
        common.print_json(point._asdict())
    else:
        print(listing((name, f"{value:.6g} bit") for name, value in point._asdict().items()))


def _rows(
    has_model: bool, data: Path | None, h1: Path | None, skip_empty: bool, **columns: str | None
) -> dict[str, Any]:
    """The arrays that the options name, by argument; nothing for a Gaussian model."""
    from netsim import quantizers

    named = {argument: name for argument, name in columns.items() if name is not None}
    if has_model and not (data or h1 or named):
        return {}
    if has_model or not data or "x" not in named:
        raise InputError("give either --rho-y, or --data FILE with --x COLUMN and --y COLUMN")
    arrays = quantizers.read(data, *named.values(), skip_empty=skip_empty)
    rows: dict[str, Any] = dict(zip(named, arrays, strict=True))
    if h1:
        rows["alternative"] = quantizers.read(h1, columns["x"], columns["y"], skip_empty=skip_empty)
    return rows


def _print_each(lines: list[str], symbols: Any) -> None:
    for start in range(0, len(symbols), 1 << 16):
        sys.stdout.write("".join([lines[s] for s in symbols[start : start + (1 << 16)].tolist()]))
