"""Files of synthetic homes, so that everything can be tried without a download."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agents.arrays import Floats
from agents.meters import homes as simulation
from agents.meters.faults import Fault
from netsim.errors import InputError
from netsim.io.duck import literal, workspace
from netsim.io.files import File, check_free, writing
from netsim.io.tables.times import DAY_MS, HOUR_MS, LATEST, MINUTE_MS, duration, iso_time
from netsim.meters.monitoring import named_fault

MOST_READINGS = 100_000_000
MOST_DAYS = 3660


def generate(
    out: File,
    *,
    homes: int | None = None,
    days: int = 112,
    step: str | None = None,
    start: str = "2024-01-01",
    appliances: bool = False,
    faults: Sequence[str] = (),
    seed: int = 0,
    force: bool = False,
) -> int:
    """Write CSV, gzipped CSV or Parquet, by the file's name, and return the number of rows.

    By default it is kWh each half hour for 20 homes; with `appliances`, watts each minute for one
    home and its appliances. A fault such as "3=halved" spoils that home's last week.
    """
    homes = (1 if appliances else 20) if homes is None else homes
    length, first_day = (
        duration(step or ("1min" if appliances else "30min")),
        iso_time(start) // DAY_MS,
    )
    _check(homes, days, length, first_day, seed)
    spoilt = dict(_fault(text, homes) for text in faults)
    check_free(out, force=force)
    weather = simulation.cold(days, first_day, np.random.default_rng([seed, 0]))
    names = ["total", *simulation.APPLIANCES] if appliances else ["total"]
    loads = {name: np.empty((homes, days * DAY_MS // length)) for name in names}
    for home in range(homes):
        watts = simulation.home(weather, first_day, np.random.default_rng([seed, home + 1]))
        for name, load in loads.items():
            load[home] = watts[name].reshape(-1, length // MINUTE_MS).mean(axis=1)
    last_week = loads["total"][:, -7 * DAY_MS // length :]
    for home, fault in spoilt.items():
        random = np.random.default_rng([seed, home, 1])
        last_week[home] = fault(last_week, random, DAY_MS // length)[home]
    if appliances:
        columns = {name: load.round(1) for name, load in loads.items()}
    else:
        columns = {"kwh": (loads.pop("total") * (length / HOUR_MS / 1000)).round(3)}
    with writing(out, force, private=False) as draft:
        _write(draft, columns, first_day * DAY_MS, length)
    return int(np.isfinite(next(iter(columns.values()))).sum())


def _check(homes: int, days: int, length: int, first_day: int, seed: int) -> None:
    if DAY_MS % length or length % MINUTE_MS:
        raise InputError("--step must be whole minutes that divide a day, such as 15min")
    if homes < 1 or not 1 <= days <= MOST_DAYS or seed < 0:
        raise InputError(f"--homes is at least 1, --days from 1 to {MOST_DAYS}, --seed at least 0")
    if not 0 < first_day < LATEST // DAY_MS - days:
        raise InputError("--start and --days must stay between 1970 and 2100")
    if homes * days * max(48, DAY_MS // length) > MOST_READINGS:
        raise InputError(
            f"that is over {MOST_READINGS:,} readings; ask for fewer --homes or --days"
        )


def _fault(text: str, homes: int) -> tuple[int, Fault]:
    home, _, kind = text.lower().removeprefix("synthetic-").partition("=")
    if not home.isdecimal() or not 1 <= int(home) <= homes:
        raise InputError(f"--fault takes HOME=KIND, with a home from 1 to {homes}, not {text!r}")
    if kind == "swapped" and homes < 2:
        raise InputError("a swap needs two homes")
    return int(home) - 1, named_fault(kind)


def _write(path: Path, columns: dict[str, Floats], start: int, step: int) -> None:
    homes, slots = next(iter(columns.values())).shape
    name, digits = path.name.lower(), len(str(homes))
    form = "parquet" if name.endswith(".parquet") else "csv"
    form += ", COMPRESSION gzip" * name.endswith(".gz")
    rows = {"n": np.arange(homes * slots)} | {key: v.ravel() for key, v in columns.items()}
    with workspace() as database:
        database.register("readings", rows)
        database.execute(f"""COPY (
            SELECT 'synthetic-' || lpad((n // {slots} + 1)::VARCHAR, {digits}, '0') AS meter,
                epoch_ms({start} + n % {slots} * {step}) AS time, {", ".join(columns)}
            FROM readings WHERE isfinite({next(iter(columns))})
            ) TO {literal(str(path.absolute()))} (FORMAT {form})""")
