import gzip
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pytest

from netsim.errors import InputError
from netsim.meters import read

TIMES = [datetime(2024, 3, 12, 22) + timedelta(minutes=30 * n) for n in range(40)]
VALUES = [round(0.25 + (n * 7 % 11) / 8, 3) for n in range(40)]


def text(header, row, order=1):
    rows = [row(time, value) for time, value in zip(TIMES, VALUES, strict=True)]
    return "\n".join([header, *rows[::order]]) + "\n"


def unix(time):
    return int(time.replace(tzinfo=UTC).timestamp())


def comma(value):
    return str(value).replace(".", ",")


CLEAN = text("time,kwh", lambda t, v: f"{t},{v}")
DATES = [
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.0000000", "%Y/%m/%d %H:%M", "%Y%m%d%H%M"),
    *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M:%S", "%d-%b-%Y %H:%M"),
    *("%b %d, %Y %I:%M:%S %p", "%d %B %Y %H:%M", "%Y-%m-%d %I:%M:%S %p", "%d-%m-%Y, %H:%M"),
    *("%Y-%m-%d %H:%M:%S +0100", "%Y-%m-%dT%H:%M-05:00", "%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%SZ"),
]
RESPELLINGS = {
    **{f: text("when,kwh", lambda t, v, f=f: f'"{t.strftime(f)}",{v}') for f in DATES},
    "european": "\ufeff" + text("Zeit;kWh", lambda t, v: f"{t:%d.%m.%Y %H:%M};{comma(v)}"),
    "quoted commas": text("time,kwh", lambda t, v: f'{t},"{comma(v)}"'),
    "two columns": text("Time\tDate\tkWh", lambda t, v: f"{t:%I:%M %p}\t{t:%d/%m/%Y}\t{v}"),
    "intervals": text("day,slot,kwh", lambda t, v: f"{t:%Y-%m-%d},{t:%H:%M},{v}"),
    "start and end": text("end,start,kwh", lambda t, v: f"{t + timedelta(hours=0.5)},{t},{v}"),
    "ends first": text("To time,From date,From time,kwh", lambda t, v: f"0:01,{t:%F,%R},{v}"),
    "newest first": text("time,kwh", lambda t, v: f"{t},{v}", order=-1),
    "titled": "Usage report\nExported,today\n\n" + CLEAN + "\nTotal,99\n",
    "no header": CLEAN.partition("\n")[2],
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "twice over": CLEAN + CLEAN,
    "unix": text("timestamp,kwh", lambda t, v: f"{unix(t)},{v}"),
    "unix ms": text("kwh,ts", lambda t, v: f"{v},{unix(t)}000"),
    "channel": text("", lambda t, v: f"{unix(t)} {v}").lstrip(),
    "spreadsheet": text("date,kwh", lambda t, v: f"{unix(t) / 86400 + 25569:.8f},{v}"),
    "index": text(",time,kwh", lambda t, v: f"{TIMES.index(t)},{t},{v}"),
    "remarks": text("time,kwh,unit,src", lambda t, v: f"{t},{v},kWh,{'AE'[v > 1]}"),
}


@pytest.mark.parametrize("name", RESPELLINGS)
def test_a_respelling_gives_the_same_readings(saved, name):
    readings = read(saved(RESPELLINGS[name]))
    times, values = readings.series(*readings.meters)
    assert (times.tolist(), values.tolist()) == (TIMES, VALUES)


def test_long_wide_and_parquet_agree(saved, tmp_path):
    long = saved(text("Home ID,time,kwh", lambda t, v: f"7,{t},{v}\n12,{t},{2 * v}"), "long.csv")
    wide = saved(text("time,12,7", lambda t, v: f"{t},{2 * v},{v}"), "wide.csv")
    for file in (long, wide):
        duckdb.read_csv(str(file)).write_parquet(str(file.with_suffix(".parquet")))
    for file in tmp_path.iterdir():
        readings = read(file)
        assert sorted(readings.meters) == ["12", "7"]
        assert readings.series("7")[0].tolist() == TIMES
        assert readings.series("12")[1].tolist() == [2 * value for value in VALUES]


def test_what_is_dropped_is_counted_by_cause(saved, caplog):
    extra = f"{TIMES[0]},{VALUES[0]}\n{TIMES[1]},9\nsoon,1\n2024-04-01,?\n2024-04-02,oops\n,\n"
    readings = read(saved(CLEAN + extra))
    causes = ["duplicate", "superseded", "unreadable time", "missing value", "not a number"]
    assert readings.dropped == dict.fromkeys(causes, 1)
    assert "1 not a number" in caplog.text
    assert readings.values.tolist() == [VALUES[0], 9, *VALUES[2:]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    ("form", "zone"),
    [
        ("%F %R", None),
        ("%F %R", "Europe/Paris"),
        ("%FT%T%z", None),
        ("iso", None),
        (None, "Europe/Paris"),
    ],
)
def test_the_repeated_hour_is_kept_in_order(saved, order, copies, form, zone):
    instants = [datetime(2023, 10, 28, 20, tzinfo=UTC) + timedelta(hours=n / 2) for n in range(20)]
    local = [instant.astimezone(ZoneInfo("Europe/Paris")) for instant in instants]
    values = [5, 1, 4, 2, 7, 3, 8, 1, 6, 0, 2, 0, 9, 3, 5, 1, 4, 2, 7, 3]  # 02:30 is 0 both times
    stamps = [time.strftime(form) if form else int(time.timestamp()) for time in local]
    stamps = [time.isoformat() for time in local] if form == "iso" else stamps
    rows = [f"{stamp},{value}\n" for stamp, value in zip(stamps, values, strict=True)]
    readings = read(saved("time,kwh\n" + "".join(rows[::order] * copies)), timezone=zone)
    times, found = readings.series(*readings.meters)
    assert found.tolist() == values
    assert times.tolist() == [time.replace(tzinfo=None) for time in local]


def test_a_register_survives_a_dip_a_spike_and_a_reset(saved):
    register = [100, 101, 0, 0, 104, 106, 9999, 109, 110, 2, 5, *range(6, 30)]
    rows = "".join(f"{time},{value}\n" for time, value in zip(TIMES, register, strict=False))
    readings = read(saved("time,total\n" + rows), register=True)
    assert readings.values.sum() == (110 - 100) + (29 - 2)
    assert readings.dropped == {"register glitch": 3, "register reset": 1}


def test_a_running_total_is_not_summed_unasked(saved):
    totals = np.cumsum(np.random.default_rng(0).random(60))
    file = saved(
        "time,kwh\n" + "".join(f"{1700000000 + 60 * n},{v}\n" for n, v in enumerate(totals))
    )
    with pytest.raises(InputError, match="--register"):
        read(file)
    assert read(file, register=True).values.sum() == pytest.approx(totals[-1] - totals[0])
    assert len(read(file, register=False).values) == 60


def test_a_day_to_a_row(saved):
    readings = read(saved("meter,day,08:00,16:00,00:00\na,2024-05-01,3,1,2\n"))
    assert readings.series("a")[0][-1] == np.datetime64("2024-05-02T00:00")
    assert readings.values.tolist() == [3, 1, 2]


def test_dates_settle_an_ambiguous_file(saved):
    file = saved("time,kwh\n01/02/2024 00:00,1\n01/02/2024 01:00,2\n")
    with pytest.raises(InputError, match=r"'01/02/2024 01:00'.*--dates day-first"):
        read(file)
    assert read(file, dates="day-first").to_dict()["first"] == "2024-02-01T00:00:00"
    assert read(file, dates="month-first").to_dict()["first"] == "2024-01-02T00:00:00"


TWO_SERIES = text("time,register,kwh", lambda t, v: f"{t},in's,{v}\n{t},out,0")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (text("time,kwh,volts", lambda t, v: f"{t},{v},230"), {}, "'kwh', 'volts'.*--value"),
        (text("read,billed,kwh", lambda t, v: f"{t},{t},{v}"), {}, "'read', 'billed'.*--time"),
        (TWO_SERIES, {}, "--where.*'register' holds in's, out"),
        (TWO_SERIES, {"where": ["register=gas"]}, "no row has register=gas"),
        (TWO_SERIES, {"where": ["register"]}, "COLUMN=PATTERN"),
        ("a,b\nx,1\ny,2\n", {}, "no column holds dates"),
        (CLEAN, {"value": "kw"}, "did you mean 'kwh'"),
        (CLEAN, {"register": True}, "no --register"),
        (CLEAN, {"timezone": "Europe/Londres"}, "did you mean 'Europe/London'"),
        (CLEAN, {"start": "2030-01-01"}, "no readings"),
        (CLEAN, {"colour": "red"}, "no option 'colour'"),
        (RESPELLINGS["%d/%m/%Y %H:%M"], {"dates": "month-first"}, "no readable month-first"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_what_settles_it(saved, content, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(content), **options)


def test_where_is_a_glob_and_stays_text(saved):
    assert read(saved(TWO_SERIES), where=["Register=IN'*"]).values.tolist() == VALUES


@pytest.mark.parametrize(
    ("file", "options", "count", "total"),
    [
        ("exports/london_raw_rows.csv", {}, 3995, 1015.131),
        ("exports/fluvius.csv", {"where": ["Register=Offtake*"]}, 999, 215.765),
        ("appliance/uci_household.txt", {"value": "Global_active_power"}, 15920, 29847.246),
        ("exports/shelly.csv.gz", {"value": "Active energy Wh (A)"}, 52838, None),
        ("exports/edistribuzione.csv", {}, 2880, 269.281),
        ("exports/home_assistant.csv", {"register": True}, None, 1722.007),
    ],
)
def test_real_exports(data, file, options, count, total):
    found = read(data / file, **options).to_dict()
    assert count in (None, found["readings"])
    assert total in (None, round(found["total"], 3))


def test_the_layout_that_refit_publishes(saved):
    rows = text("Time,Unix,Aggregate,Appliance1,Issues", lambda t, v: f"{t},{unix(t)},{v},0,0")
    assert read(saved(rows), value="Aggregate").values.tolist() == VALUES


def test_a_first_row_with_a_bad_time_is_counted(saved):
    readings = read(saved(CLEAN.replace("kwh\n", "kwh\nsoon,1.5\n")))
    assert (readings.values.tolist(), readings.dropped) == (VALUES, {"unreadable time": 1})
