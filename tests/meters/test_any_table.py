"""Tables in every form, with a surprise past the first rows: the same numbers, or a refusal."""

import gzip
import random
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from netsim.errors import InputError
from netsim.meters import read
from tests.meters.test_exports import workbook, zipped

COUNT, LATE = 1248, 1100
TIMES = [datetime(2024, 1, 1) + timedelta(minutes=30 * n) for n in range(COUNT)]
SPELLINGS = ["%F %T", "%FT%TZ", "%d/%m/%Y %R", "%m/%d/%Y %I:%M %p", "%d.%m.%y %R", "%Y%m%d%H%M"]
HARMLESS = ["none", "header", "swap", "line ends", "two lines", "blank", "totals", "marks", "text"]
SURPRISES = [*HARMLESS, "thousandths", "quote", "quotes", "extra cell", "other mark", "other date"]
FORMS = ["text", "gzip", "zip", "spaces", "workbook", "parquet", "nem12", "green button"]


def table(rng, form, surprise):
    """The file's rows, its separator, and the readings that they hold."""
    separator = " " if form == "spaces" else rng.choice(",;\t|")
    mark = rng.choice(".,") if separator in ";\t|" else "."
    spelling = "%FT%T" if form == "spaces" else rng.choice(SPELLINGS)
    values = [rng.randrange(4000) / 1000 for _ in TIMES]
    if surprise in ("marks", "thousandths"):
        values[:LATE] = map(round, values[:LATE])
    if surprise == "thousandths":
        values[LATE:] = [1 + value for value in values[LATE:]]
    written = [f"{value:.3f}".removesuffix(".000").replace(".", mark) for value in values]
    header = ["time", "kwh", "note"]
    rows = [[f"{t:{spelling}}", text, "ok"] for t, text in zip(TIMES, written, strict=True)]
    expected, at = dict(zip(TIMES, values, strict=True)), rng.randrange(LATE, COUNT - 9)
    match surprise:
        case "header":
            rows.insert(at, header)
        case "swap":
            rows[at:] = [[b, a, c] for a, b, c in [header, *rows[at:]]]
        case "line ends":
            rows[at][2] += "\r"
        case "two lines":
            rows[at][2] = '"read\nagain"'
        case "blank":
            rows[at:at] = [[], ["", "", ""]]
        case "totals":
            rows.append(["Total", str(round(sum(values)))])
        case "text":
            rows[at][1] = "fault"
            del expected[TIMES[at]]
        case "quote" | "quotes":
            rows[at][2] = '"check'
            rows[at + 5][2] += '"' * (surprise == "quotes")
        case "extra cell":
            rows[at].insert(1, "7")
        case "other mark":
            for row in rows[at:]:
                row[1] = f'"{row[1].translate(str.maketrans(".,", ",."))}"'
        case "other date":
            for row, time in zip(rows[at:], TIMES[at:], strict=True):
                row[0] = f'"{time:%d %b %Y %R}"'
    titles = rng.choice([[], [["Usage"], []], [["From", "2024-01-01", ""], ['"My" home']]])
    return [*titles, header, *rows], separator, expected


def content(rng, form, surprise, folder):
    rows, separator, expected = table(rng, form, surprise)
    text = "".join(separator.join(row) + "\n" for row in rows)
    clean = [expected.get(time, "") for time in TIMES]
    match form:
        case "gzip":
            return gzip.compress(text.encode()), expected
        case "zip":
            return zipped(**{"use.csv": text, "readme.txt": "Your use"}), expected
        case "workbook":
            return workbook(Use=[[cell.strip('"') for cell in row] for row in rows]), expected
        case "parquet":
            columns = {"t": list(expected), "v": list(expected.values())}
            query = duckdb.sql("SELECT unnest($t) AS time, unnest($v) AS kwh", params=columns)
            query.write_parquet(str(folder / "a.parquet"))
            return (folder / "a.parquet").read_bytes(), expected
        case "nem12":
            days = (
                f"300,{TIMES[n]:%Y%m%d},{','.join(map(str, clean[n : n + 48]))},A\n"
                for n in range(0, COUNT, 48)
            )
            return "100,NEM12\n200,N1,E1,1,E1,N1,M,kWh,30\n" + "".join(days) + "900\n", expected
        case "green button":
            readings = "".join(
                f"<IntervalReading><timePeriod><start>{time.replace(tzinfo=UTC).timestamp():.0f}"
                f"</start></timePeriod><value>{value}</value></IntervalReading>"
                for time, value in expected.items()
            )
            return f"<IntervalBlock>{readings}</IntervalBlock>", expected
    return text, expected


@pytest.mark.parametrize("surprise", SURPRISES)
def test_the_same_numbers_or_a_refusal(saved, tmp_path, surprise):
    for form in FORMS if surprise in ("none", "text") else FORMS[:5]:
        written, expected = content(random.Random(surprise + form), form, surprise, tmp_path)
        try:
            readings = read(saved(written))
        except InputError:
            if surprise in HARMLESS:
                raise
            continue
        times, values = readings.series(*readings.meters)
        found = dict(zip(times.tolist(), values.tolist(), strict=True))
        assert found == pytest.approx(expected), form
        if surprise in ("header", "swap", "totals"):
            assert sum(readings.dropped.values()) == 1, form
