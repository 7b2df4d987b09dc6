"""`netsim meters ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from netsim import meters
from netsim.cli import common
from netsim.errors import InputError


def _text(metavar: str, text: str) -> Any:
    return Annotated[str | None, typer.Option(metavar=metavar, help=text)]


_OPTIONS = {
    "value": _text("COLUMN", "The column of readings."),
    "time": _text("COLUMN", "The column of times, or DATE,TIME for two."),
    "meter": _text("COLUMN", "The column of meter ids, or none."),
    "where": Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=PATTERN", help="Keep the rows that match a glob."),
    ],
    "wide": Annotated[bool, typer.Option("--wide", help="Each column of numbers is a meter.")],
    "register": Annotated[
        bool | None, typer.Option(help="The values are a running total, to be differenced.")
    ],
    "dates": _text("ORDER", "01/02/03 is day-first, month-first or year-first."),
    "sheet": _text("NAME", "One sheet of a workbook."),
    "decimal": _text(".|,", "The decimal mark."),
    "timezone": _text("ZONE", "The homes' zone, such as Europe/London."),
    "start": Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="Leave out earlier readings.")
    ],
    "end": Annotated[
        str | None, typer.Option("--until", metavar="DATE", help="Leave out this time and later.")
    ],
}


reads_meter_file = common.shared_options(**_OPTIONS)
group = typer.Typer(
    help="Read meter files, find faulty meters, and hide an appliance.", no_args_is_help=True
)
commands = typer.Typer()
commands.add_typer(group, name="meters")

FileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, Excel, Parquet, NEM12 or Green Button.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="From netsim meters train.")]
PlotOption = Annotated[Path | None, typer.Option(metavar="PICTURE", help="Draw a PNG, SVG or PDF.")]
SeedOption = Annotated[int, typer.Option(help="For whatever is drawn at random.")]
HomeOption = Annotated[str | None, typer.Option(metavar="ID", help="One meter of several.")]
AlphaOption = Annotated[float, typer.Option(help="False alarms for one home in one window.")]
WindowOption = Annotated[str, typer.Option(help="Whole days for each verdict.")]
IncidentsOption = Annotated[
    float, typer.Option(help="Lasting false alarms for one home in a year.")
]
LeakageOption = Annotated[
    float | None, typer.Option(metavar="BITS", help="The most that a symbol may tell.")
]
StepOption = Annotated[
    str | None, typer.Option(help="Average the readings over slots such as 15min.")
]


def _homes(file: Path, options: dict[str, Any]) -> Any:
    common.announce_compiling()
    return meters.read(file, many_homes=True, **options)


@group.command()
@reads_meter_file
def inspect(
    file: FileArgument,
    plot: PlotOption = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
    **options: Any,
) -> None:
    """Show what is understood of a meter file, and what is dropped."""
    readings = meters.read(file, **options)
    with common.saving(readings, as_json):
        if plot:
            meters.draw_readings(readings, plot, force)


@group.command()
@reads_meter_file
def fit(
    file: FileArgument,
    law: Annotated[str | None, typer.Option(help="Fit only this distribution.")] = None,
    home: HomeOption = None,
    others: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="COLUMN", help="Fit jointly with this column or meter."),
    ] = None,
    with_mean: Annotated[
        bool, typer.Option("--with-mean", help="Fit jointly with the mean of the file's homes.")
    ] = False,
    successive: Annotated[int, typer.Option(help="Fit runs of this many readings.")] = 1,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the closest.")] = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
    **options: Any,
) -> None:
    """Fit distributions to readings, and rank them by their Kolmogorov-Smirnov statistics."""
    common.check_outputs(out, force=force)
    shape: dict[str, Any] = {
        "others": others or (),
        "with_mean": with_mean,
        "successive": successive,
    }
    fits = meters.fit(file, law=law, home=home, **shape, **options)
    with common.saving(fits, as_json):
        if out:
            fits.best.save(out, force)


@group.command()
@reads_meter_file
def train(
    file: FileArgument,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    alpha: AlphaOption = 0.05,
    window: WindowOption = "7d",
    leakage: LeakageOption = None,
    step: StepOption = None,
    false_incidents: IncidentsOption = 0.5,
    cipher: Annotated[
        str, typer.Option(metavar="keyed|none", help="Whether live reports are sealed.")
    ] = "keyed",
    seed: SeedOption = 0,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
    **options: Any,
) -> None:
    """Learn each home's one-bit quantizer and habits, and calibrate the alarms."""
    common.check_outputs(out, force=force)
    settings: dict[str, Any] = {"alpha": alpha, "window": window, "leakage": leakage, "step": step}
    settings["cipher"] = None if cipher == "none" else cipher
    model = meters.train(
        _homes(file, options), **settings, false_incidents=false_incidents, seed=seed
    )
    with common.saving(model, as_json):
        model.save(out, force)


@group.command()
def part(
    model: ModelArgument,
    home: Annotated[list[str], typer.Option(metavar="ID", help="May be repeated.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the part.")],
    force: common.ForceOption = False,
) -> None:
    """Write a model with only one home's thresholds and key, for its gateway."""
    from netsim.io.files import user_path

    if user_path(model).resolve() == user_path(out).resolve():
        raise InputError(f"{out} would lose its other homes; name another file for --out")
    meters.FaultModel.load(model).part(home).save(out, force)
    print(f"Wrote the part of {', '.join(home)} to {out}.")


@group.command()
@reads_meter_file
def check(
    model: ModelArgument,
    file: FileArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the work list and its report.")
    ] = None,
    fail_on_alarm: Annotated[
        bool,
        typer.Option("--fail-on-alarm", help="Exit 1 if any home is listed, or all stop early."),
    ] = False,
    seed: SeedOption = 0,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
    **options: Any,
) -> None:
    """Give a verdict on each home in each window of new readings, and list the homes to visit."""
    if out:
        from netsim.reports import worklist

        worklist.check_folder(out, force)
    trained = meters.FaultModel.load(model)
    options["timezone"] = options["timezone"] or trained.timezone
    checked = meters.check(trained, _homes(file, options), seed=seed)
    with common.saving(checked, as_json):
        if out:
            worklist.save_work_list(checked, out, force)
    if fail_on_alarm and (checked.work_list or checked.stopped):
        raise typer.Exit(1)


@group.command()
@reads_meter_file
def audit(
    file: FileArgument,
    alpha: AlphaOption = 0.05,
    window: WindowOption = "7d",
    leakage: LeakageOption = None,
    step: StepOption = None,
    false_incidents: IncidentsOption = 0.5,
    faults: Annotated[
        list[str] | None,
        typer.Option("--fault", metavar="KIND", help="Inject only these, such as '35% low'."),
    ] = None,
    seed: SeedOption = 0,
    plot: PlotOption = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
    **options: Any,
) -> None:
    """Train on the first half, inject faults into the second, and report what is caught."""
    common.check_outputs(None, plot, force=force)
    settings: dict[str, Any] = {"alpha": alpha, "window": window, "leakage": leakage, "step": step}
    settings |= {"false_incidents": false_incidents, "faults": faults or ()}
    found = meters.audit(_homes(file, options), **settings, seed=seed)
    with common.saving(found, as_json):
        if plot:
            meters.draw_roc(found, plot, force)


@group.command()
@reads_meter_file
def hide(
    file: FileArgument,
    appliance: Annotated[
        str, typer.Option(metavar="COLUMN|FILE", help="The appliance; --value names the total.")
    ],
    report: Annotated[
        str, typer.Option(metavar="total|appliance", help="What to report; the other is hidden.")
    ] = "total",
    bits: Annotated[int, typer.Option(help="Bits for each reading.")] = 4,
    leakage: LeakageOption = None,
    auc: Annotated[float, typer.Option(help="The classifier's AUC to aim at; 1 for any.")] = 0.7,
    run: Annotated[int, typer.Option(help="Successive symbols that the classifier sees.")] = 15,
    on: Annotated[
        float | None, typer.Option(help="On is above this. By default, 1% of its peak.")
    ] = None,
    plus: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN|FILE", help="Another part of the total.")
    ] = None,
    home: HomeOption = None,
    step: StepOption = None,
    seed: SeedOption = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the chosen quantizer.")
    ] = None,
    plot: PlotOption = None,
    force: common.ForceOption = False,
    as_json: common.JsonOption = False,
    **options: Any,
) -> None:
    """Report the total and hide an appliance, or the other way round."""
    common.check_outputs(out, plot, force=force)
    aims: dict[str, Any] = {
        "report": report,
        "bits": bits,
        "leakage": leakage,
        "auc": auc,
        "run": run,
    }
    rows: dict[str, Any] = {"on": on, "plus": plus or (), "home": home, "step": step}
    frontier = meters.hide(file, appliance, **aims, **rows, seed=seed, **options)
    with common.saving(frontier, as_json):
        if out:
            frontier.save(out, force)
        if plot:
            meters.draw_frontier(frontier, plot, force)


@group.command()
def generate(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .csv.gz or .parquet.")],
    homes: Annotated[int | None, typer.Option(help="20, or 1 with --appliances.")] = None,
    days: Annotated[int, typer.Option(help="The length of the record.")] = 112,
    step: Annotated[str | None, typer.Option(help="30min, or 1min with --appliances.")] = None,
    start: Annotated[str, typer.Option(metavar="DATE", help="The first day.")] = "2024-01-01",
    appliances: Annotated[
        bool, typer.Option("--appliances", help="Watts of the total and of each appliance.")
    ] = False,
    faults: Annotated[
        list[str] | None,
        typer.Option("--fault", metavar="HOME=KIND", help="Spoil a last week, as in 3=halved."),
    ] = None,
    seed: SeedOption = 0,
    force: common.ForceOption = False,
) -> None:
    """Write a file of synthetic homes, to try the other commands on."""
    size: dict[str, Any] = {"homes": homes, "days": days, "step": step, "start": start}
    rows = meters.generate(
        out, **size, appliances=appliances, faults=faults or (), seed=seed, force=force
    )
    print(f"Wrote {rows:,} rows of synthetic readings to {out}.")
