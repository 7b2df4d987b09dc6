"""Reading meter files, training and checking; with the real data, what the detectors achieve.

`--accuracy` prints only the figures of docs/meter-faults.md and docs/quantizers.md.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, Usage, command, process, report
from netsim import meters
from netsim.io.duck import connect, literal

YEAR = 17_520
BY_HAND = (
    "import sys, pandas; "
    "pandas.read_csv(sys.argv[1], parse_dates=['time'], dtype={'meter': 'category'})"
    ".dropna().drop_duplicates(['meter', 'time']).sort_values(['meter', 'time']).kwh.sum()"
)
SPELLINGS = {
    "long": ("FROM rows", ""),
    "european": (
        "SELECT meter, strftime(time, '%d.%m.%Y') AS day, strftime(time, '%H:%M') AS clock, "
        "replace(kwh::VARCHAR, '.', ',') AS kwh FROM rows",
        "(DELIMITER ';')",
    ),
    "american": ("SELECT meter, strftime(time, '%m/%d/%Y %I:%M %p') AS time, kwh FROM rows", ""),
}


def used(usage: Usage) -> str:
    return f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"


def apart(work, *arguments):
    """In another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def warm(file: Path) -> None:
    meters.check(meters.train(file), file)


def write(folder: Path, homes: int, spelling: str) -> str:
    """A year of half-hours: scaled copies of 25 synthetic homes, which are quicker to make."""
    seed, file = folder / "seed.parquet", folder / f"{spelling}-{homes}.csv"
    if not seed.exists():
        meters.generate(seed, homes=25, days=365)
    query, options = SPELLINGS[spelling]
    with connect() as database:
        for copy in range(homes // 25):
            database.execute(
                f"{'INSERT INTO rows' if copy else 'CREATE TABLE rows AS'} "
                f"SELECT meter || '-{copy}' AS meter, time, round(kwh * {1 + copy / 50}, 3) AS kwh "
                f"FROM {literal(str(seed))}"
            )
        database.execute(f"COPY ({query}) TO {literal(str(file))} {options}")
    return str(file)


def reading(folder: Path) -> None:
    for spelling in SPELLINGS:
        file = apart(write, folder, 575, spelling)
        usage = command("meters", "inspect", file)
        report(f"inspect, {575 * YEAR:,} rows, {spelling}", used(usage), "under 10 s")
        if spelling == "long":
            report("  pandas, told the layout", used(process("-c", BY_HAND, file)))
        Path(file).unlink()


def training(folder: Path) -> None:
    apart(warm, folder / "seed.parquet")
    for homes, target in [(100, ""), (1000, "under 60 s and 2000 MB")]:
        file, model = apart(write, folder, homes, "long"), str(folder / f"{homes}.json")
        usage = command("meters", "train", file, "--out", model)
        report(f"train, {homes:,} homes for a year", used(usage), target)
        report("  check the same", used(command("meters", "check", model, file, "--json")))


def streaming(folder: Path) -> None:
    model = meters.FaultModel.load(folder / "100.json")
    encoders = {meter: meters.Encoder(model, meter) for meter in model.meters}
    centre, start = meters.Centre(model), time.perf_counter()
    for moment in range(1_704_067_200, 1_704_067_200 + 1000 * 1800, 1800):
        for meter, encoder in encoders.items():
            centre.receive(meter, moment, encoder.encode(moment, moment % 7 / 10))
    rate = 1000 * len(encoders) / (time.perf_counter() - start)
    report("encoder and centre, one reading at a time", f"{rate:,.0f} readings/s")


def shares(faults: dict, key: str) -> str:
    found = {name: getattr(each, key) for name, each in faults.items()}
    return ", ".join(f"{name} {each.value:.1%}" for name, each in found.items() if each)


def detection() -> None:
    targets = "90% monitored, 1.5% false; shuffled 97, flat and dead 99, scaled 70, swapped 50"
    for file in sorted((DATA / "homes").glob("*.csv.gz")):
        readings, place = meters.read(file), file.name.partition("_")[0]
        names = readings.meters
        for part, chosen in {"first": names[::2], "second": names[1::2], "all": names}.items():
            for alpha in (0.05, 0.01):
                audit = meters.audit(readings.select(chosen), alpha=alpha)
                for name, found in list(audit.detectors.items())[: 1 + (part == "all")]:
                    report(
                        f"{place}, {part} homes, alpha {alpha}, {name}",
                        f"{audit.monitored}/{len(chosen)}, {found.false_alarms.value:.1%} false of "
                        f"{found.windows}; {shares(found.faults, 'caught')}",
                        targets * (alpha == 0.01 and name == "netsim"),
                    )
            found = audit.detectors["netsim"]
            report("  false incidents a home and year", f"{found.false_incidents.value:.2f}", "0.5")
            report("  an incident in 4 weeks", shares(found.faults, "within_4_weeks"), "90%")
            report("  in 12 weeks", shares(found.faults, "within_12_weeks"))


def other_options() -> None:
    for file in sorted((DATA / "homes").glob("*.csv.gz")):
        for options in ({"leakage": 0.5}, {"window": "1d"}):
            audit = meters.audit(file, **options)
            found = audit.detectors["netsim"]
            report(
                f"{file.name.partition('_')[0]}, {options}",
                f"{audit.monitored}, {found.false_alarms.value:.1%} false; "
                f"{shares(found.faults, 'caught')}",
            )


def other_splits() -> None:
    """False alarms under other spans of history, with days reversed, and in smaller streets."""
    london, swiss = (meters.read(file) for file in sorted((DATA / "homes").glob("*.csv.gz")))
    random = np.random.default_rng(0)

    def some(readings, most):
        count = random.integers(10, most + 1)
        return readings.select(random.choice(readings.meters, count, replace=False).tolist())

    def weeks(first, count):
        start = np.datetime64("2013-01-01") + 7 * first
        file = DATA / "homes/london_21_homes_2013.csv.gz"
        return meters.read(file, start=str(start), end=str(start + 7 * count))

    def reversed_days(readings):
        days, clock = np.divmod(readings.times, 86_400_000)
        times = (days.min() + days.max() - days) * 86_400_000 + clock
        owners = np.repeat(np.arange(len(readings.meters)), np.diff(readings.starts))
        order = np.lexsort((times, owners))
        return replace(readings, times=times[order], values=readings.values[order])

    for name, streets, step in [
        ("london, days reversed", [reversed_days(london)], None),
        ("swiss, days reversed", [reversed_days(swiss)], None),
        ("london, 6 weeks of history", [weeks(n, 12) for n in range(1, 41, 6)], None),
        ("london, 16 weeks of history", [weeks(n, 32) for n in range(1, 20, 6)], None),
        ("london, 10 to 15 homes", [some(london, 15) for _ in range(10)], None),
        ("swiss, 10 to 50 homes", [some(swiss, 50) for _ in range(20)], None),
        ("swiss, at 30 minutes", [swiss], "30min"),
    ]:
        for alpha in (0.01, 0.05):
            found = [
                meters.audit(each, alpha=alpha, step=step, faults=["halved"]).detectors["netsim"]
                for each in streets
            ]
            rates = [
                (each.false_alarms.value, each.faults["halved"].caught.value) for each in found
            ]
            false, caught = np.average(rates, axis=0, weights=[each.windows for each in found])
            report(f"{name}, alpha {alpha}", f"{false:.1%} false; halved {caught:.1%}")


def faulty_history() -> None:
    """Each London home in turn is halved for the last 8 of the 26 weeks of history."""
    readings, cut = meters.read(DATA / "homes/london_21_homes_2013.csv.gz"), "2013-07-02"
    days = readings.times.astype("datetime64[ms]")
    late = (days >= np.datetime64(cut) - 56) & (days < np.datetime64(cut))
    found, caught = [], []
    for home in [None, *range(len(readings.meters))]:
        values = readings.values.copy()
        if home is not None:
            values[readings.rows(home)] /= 1 + late[readings.rows(home)]
        history = replace(readings, values=np.where(days < np.datetime64(cut), values, np.nan))
        model = meters.train(history, alpha=0.01)
        if home is None or readings.meters[home] in model.homes:
            audit = meters.audit(replace(readings, values=values), alpha=0.01, faults=["halved"])
            caught.append(audit.detectors["netsim"].faults["halved"].caught.value)
            left_out = model.left_out.get(readings.meters[home or 0], {})
            found.append(sum(day >= "2013-05-07" for day in left_out) / 8)
    report("halved weeks of the history that are left out", f"{np.mean(found[1:]):.0%}")
    spread = f"{caught[0]:.1%}; then {np.mean(caught[1:]):.1%}, at worst {min(caught[1:]):.1%}"
    report("  later halved weeks caught, with a clean history", spread)


def privacy() -> None:
    start, file = time.perf_counter(), DATA / "appliance/refit_house20.csv.gz"
    found = meters.hide(file, "WashingMachine", value="Aggregate")
    report("hide, a year of minutes", f"{time.perf_counter() - start:.1f} s")
    for point, target in [
        (found.before, ""),
        (found.one_symbol, "50%, 10 dB, 1 dB above noise, with --auc 1"),
        (found.after, "the same, by default"),
        (found.best_at_auc, "the best at AUC 0.7"),
    ]:
        figures = (
            f"leaks {point.leakage / found.before.leakage:.0%}, {point.sdr_db:.2f} dB "
            f"(noise: {found.noise_sdr_db(point):.2f}), AUC {point.auc.value:.3f}"
        )
        report(f"  {point.name}", figures, target)


def main() -> None:
    if "--accuracy" not in sys.argv:
        with tempfile.TemporaryDirectory() as folder:
            for part in (reading, training, streaming):
                part(Path(folder))
    if DATA.is_dir():
        detection()
        other_options()
        other_splits()
        faulty_history()
        privacy()
    else:
        report("detection and privacy on real homes", "skipped; set NETSIM_DATA")


if __name__ == "__main__":
    main()
