"""Files whose plain sum would be a wrong answer."""

from datetime import datetime, timedelta

import pytest

from netsim import InputError, mqtt
from netsim.meters import read, read_column

USE = [1 + n * 7 % 11 for n in range(96)]


def hourly(header, cells, separator=","):
    times = (datetime(2024, 1, 1) + timedelta(hours=n) for n in range(len(cells)))
    return header + "".join(f"\n{t}{separator}{c}" for t, c in zip(times, cells, strict=True))


@pytest.mark.parametrize("totals", [[120, 410, 790], [1200, 1510, 1510, 1790, 2050]])
def test_a_short_rising_series_is_asked_about(saved, totals):
    file = saved(hourly("time,kWh", totals))
    with pytest.raises(InputError, match="--register"):
        read(file)
    assert read(file, register=True).values.sum() == totals[-1] - totals[0]
    assert read(saved(hourly("time,power_w", totals))).values.tolist() == totals


def test_a_total_that_starts_afresh_each_day_is_asked_about(saved):
    file = saved(hourly("time,state", [sum(USE[n // 24 * 24 : n + 1]) for n in range(96)]))
    with pytest.raises(InputError, match="--register"):
        read(file)
    readings = read(file, register=True)
    assert readings.values.tolist() == [use for n, use in enumerate(USE) if n % 24]
    assert readings.dropped == {"register reset": 3}


def test_a_load_that_runs_once_a_day_is_no_total(saved):
    watts = [2000 * (n % 24 in (6, 7)) for n in range(96)]
    assert read(saved(hourly("time,state", watts))).values.tolist() == watts


def test_one_meter_has_one_unit(saved):
    cells = [f"{use},kWh" for use in USE[:50]] + [f"{use}000,Wh" for use in USE[50:]]
    with pytest.raises(InputError, match=r"in 'kwh' and in 'wh'.*--where \"unit=kwh"):
        read(saved(hourly("time,value,unit", cells)))
    each = [f"{cell},{'ab'[n >= 50]}" for n, cell in enumerate(cells)]
    assert read(saved(hourly("time,value,unit,meter", each))).meters == ["a", "b"]
    spelt = [f"{use},{['kWh', 'KWH', '-'][use % 3]}" for use in USE]
    assert read(saved(hourly("time,value,unit", spelt))).values.tolist() == USE


def test_a_word_that_ends_in_id_names_no_meter(saved):
    header = "tijd,Hoeveelheid,Eenheid"
    gas = hourly("", [f"{use % 3},m3" for use in USE])
    file = saved(hourly(header, [f"{use},kWh" for use in USE]) + gas)
    with pytest.raises(InputError, match="in 'kwh' and in 'm3'"):
        read(file)
    readings = read(file, where=["Eenheid=kWh"])
    assert readings.unnamed
    assert readings.values.tolist() == USE


@pytest.mark.parametrize("form", ["{} kW", "({})"])
def test_many_numbers_with_marks_are_not_dropped(saved, form):
    with pytest.raises(InputError, match=r"line 5: column 'w' holds .* and 8 more rows"):
        read(saved(hourly("time,w", [form.format(u) if u == 11 else u for u in USE])))
    words = saved(hourly("time,w", ["offline" if use == 11 else use for use in USE]))
    assert read(words).dropped == {"not a number": 9}


def test_dots_between_semicolons_may_mark_thousands(saved):
    file = saved(hourly("Zeit;Wh", [f"{use}.250" for use in USE], ";"))
    with pytest.raises(InputError, match="--decimal"):
        read(file)
    assert read(file, decimal=",").values.tolist() == [1000 * use + 250 for use in USE]


@pytest.mark.parametrize("form", ["%H:%M", "%I %p"])
def test_a_day_to_a_row_with_its_total(saved, form):
    hours = [datetime(2024, 1, 1, hour).strftime(form) for hour in range(24)]
    rows = [["Date", *hours, "Daily Total"]]
    rows += [[f"2024-01-0{n + 1}", *(day := USE[24 * n :][:24]), sum(day)] for n in range(4)]
    readings = read(saved("\n".join(",".join(map(str, row)) for row in rows)))
    clean = read(saved(hourly("time,kwh", USE)))
    assert (readings.times.tolist(), readings.values.tolist()) == (clean.times.tolist(), USE)


def test_a_tilde_is_the_home_folder(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved(hourly("time,kwh", USE), "use.csv")
    saved('[[devices]]\ntopic = "a"\nmeter = "b"\n', "devices.toml")
    assert read("~/use.csv").values.tolist() == read_column("~/use.csv", "kwh").tolist() == USE
    assert mqtt.read_devices("~/devices.toml")[0][0] == "b"


@pytest.mark.parametrize("code", [-9999, -999.9, 65535])
def test_a_loggers_code_for_a_missing_value_is_no_reading(code, saved):
    readings = read(saved(hourly("time,kWh", [0.5, 0.25, code, 0.5, 0.25])))
    assert (readings.values.sum(), sum(readings.dropped.values())) == (1.5, 1)


def test_an_export_of_999_watts_is_a_reading(saved):
    assert read(saved(hourly("time,W", [500, -999, 800, 20]))).values.sum() == 321


def test_a_column_of_totals_is_no_meter(saved):
    file = saved(hourly("time,north,south,Total", ["1,4,5", "3,2,5", "2,3,5"]))
    assert read(file, wide=True).meters == ["north", "south"]


def test_a_credit_that_counts_down_is_asked_about(saved):
    file = saved(hourly("time,kWh", [50 - n % 60 / 4 for n in range(100)]))
    with pytest.raises(InputError, match="counts down"):
        read(file)
