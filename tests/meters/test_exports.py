"""Files shaped as real exports are, with invented values."""

import gzip
import io
import zipfile
from pathlib import Path

import pytest

from netsim import quantizers
from netsim.errors import InputError
from netsim.io.tables.series import read_series
from netsim.io.tables.table import open_table
from netsim.meters import read, read_column, read_columns

EXPORTS = Path(__file__).parent / "exports"
REGISTER = {"register": True}


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    """Tuples are dates, as days since 1900. Text that starts with < is a sheet's own XML."""

    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        dated = isinstance(value, tuple)
        return f'<c r="{place}" s="{int(dated)}"><v>{value[0] if dated else value}</v></c>'

    def sheet(rows):
        lines = (
            f'<row r="{n}">{"".join(cell(v, f"{chr(65 + c)}{n}") for c, v in enumerate(row))}</row>'
            for n, row in enumerate(rows, 1)
        )
        data = rows if isinstance(rows, str) else "".join(lines)
        return f"<worksheet><sheetData>{data}</sheetData></worksheet>"

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="r{{0}}" Type="{kind}/{{1}}" Target="{{2}}"/>'.format
    names = "".join(
        f'<sheet name="{s}" sheetId="{n + 1}" r:id="r{n}"/>' for n, s in enumerate(sheets)
    )
    links = "".join(link(n, "worksheet", f"worksheets/{n}.xml") for n in range(len(sheets)))
    book = link(0, "officeDocument", "xl/workbook.xml")
    styles = '<xf numFmtId="0"/><xf numFmtId="22"/>'
    parts = {
        "_rels/.rels": f"<Relationships>{book}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>",
    }
    return zipped(
        **parts, **{f"xl/worksheets/{n}.xml": sheet(r) for n, r in enumerate(sheets.values())}
    )


@pytest.mark.parametrize(
    ("name", "options", "meters", "count", "total", "first"),
    [
        ("register_mostly_flat.csv", REGISTER, 1, 95, 27.85, "2024-06-03T00"),
        ("register_one_month.csv", REGISTER, 1, 30, 260.6, "2024-06-03T00"),
        ("whole_register.csv", REGISTER, 1, 199, 39, "2024-01-01T00"),
        ("register_starts_zero.csv", REGISTER, 1, 3, 0.3, "2024-06-03T02"),
        ("dated_totals_row.csv", {}, 1, 5, 37.5, "2024-06-03T00"),
        ("joined_wide.csv", {"value": "m1"}, 1, 6, 6, "2024-01-01T00"),
        ("joined_wide.csv", {}, 2, 12, 306, "2024-01-01T00"),
        ("interval_column.csv", {}, 1, 96, 19.2, "2024-01-01T00"),
        ("late_commas.tsv", {"decimal": ","}, 1, 1200, 123.4, "2024-01-01T00"),
        ("time_utc.csv", {"timezone": "Europe/Paris"}, 1, 4, 0.8, "2024-01-01T01"),
        ("year_first.csv", {"dates": "year-first"}, 1, 50, 10, "2024-01-01T00"),
        ("title_block_padded.csv", {}, 1, 8, 10.8, "2024-06-03T00:15"),
        ("title_block_wider.csv", {"value": "Valeur"}, 1, 6, 2637, "2024-06-03T01"),
        ("no_ct_column.csv", {}, 1, 4, 5.34, "2024-06-13T00"),
        ("starts_empty.csv", REGISTER, 1, 9, 0.09, "2024-06-13T10"),
        ("empty_events_column.csv", {}, 1, 12, 6.12, "2024-06-03T00"),
        ("late_multiline.csv", {}, 1, 2016, 378.21, "2024-01-01T00"),
        ("hour_numbers.csv", {"value": "Consumo_kWh"}, 1, 48, 11.448, "2024-06-13T00"),
        ("two_usage_columns.csv", {"value": "Usage#2"}, 1, 4, 1, "2024-06-13T00"),
        ("stacked_header.csv", {"value": "Yield.Total"} | REGISTER, 1, 4, 3600, "2024-06-13T00"),
        ("nem12.csv", {}, 1, 144, 36.084, "2024-06-03T00"),
        ("green_button.xml", {}, 1, 3, 930, "2024-06-03T00"),
    ],
)
def test_the_right_answer(name, options, meters, count, total, first):
    readings = read(EXPORTS / name, **options)
    found = readings.to_dict()
    assert (found["meters"], found["readings"]) == (meters, count)
    assert found["total"] == pytest.approx(total)
    assert found["first"].startswith(first)
    assert "No CT" not in readings.meters


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("register_mostly_flat.csv", "--register"),
        ("register_one_month.csv", "--register"),
        ("whole_register.csv", "--register"),
        ("stray_quote.csv", "line 3 opens a quote"),
        ("late_commas.tsv", "line 1,102: '1,234'.*--decimal"),
        ("year_first.csv", "--dates year-first"),
        ("two_usage_columns.csv", "'Usage#1', 'Usage#2'"),
    ],
)
def test_what_is_ambiguous_is_asked_about(name, message):
    with pytest.raises(InputError, match=message):
        read(EXPORTS / name)


def test_a_blank_row_moves_no_symbol():
    with pytest.raises(InputError, match="line 3: row 2 of the readings"):
        quantizers.read(EXPORTS / "blank_row.csv", None)
    assert len(quantizers.read(EXPORTS / "blank_row.csv", None, skip_empty=True)[0]) == 2


@pytest.mark.parametrize("header", ["time,w", "n,w"])
def test_a_bad_cell_gives_its_line(saved, header):
    first = (lambda n: f"2024-01-{n:02}") if "time" in header else str
    file = saved(
        f'Title\n\n{header}\n{first(1)},1\n\n{first(2)},"2"\n{first(3)},oops\n{first(4)},1\n'
    )
    for reader in (lambda: read_column(file, "w"), lambda: read_series(file, ["w"], None, 1, 4)):
        with pytest.raises(InputError, match="line 7: column 'w' holds 'oops'"):
            reader()


@pytest.mark.parametrize(
    ("day", "zone", "hours"),
    [
        ("2024-10-27", None, [0, 1, 2, 2, *range(3, 24)]),
        ("2024-03-31", None, [0, 1, *range(3, 24)]),
        ("2024-11-03", None, [0, 1, 1, *range(2, 24)]),
        ("2024-10-27", "Europe/Lisbon", [0, 1, 1, *range(2, 24)]),
        ("2024-06-01", None, list(range(23))),
    ],
)
@pytest.mark.parametrize("form", ["{}", "{:02}:00", "across"])
def test_numbered_hours_follow_the_clocks(saved, day, zone, hours, form):
    days = {"2024-01-20": 24, day: len(hours)}
    if form == "across":
        text = "date," + ",".join(f"H{n}" for n in range(1, 26)) + "\n"
        text += "".join(f"{d},{','.join(str(n % 3) for n in range(k))}\n" for d, k in days.items())
    else:
        rows = (f"{d},{form.format(n + 1)},{n % 3}\n" for d, k in days.items() for n in range(k))
        text = "date,hour,kwh\n" + "".join(rows)
    readings = read(saved(text), timezone=zone).select(start=day)
    times, values = readings.series(*readings.meters)
    assert [time.hour for time in times.tolist()] == hours
    assert values.tolist() == [n % 3 for n in range(len(hours))]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 21.5 23\n2 24.5 20\n", ["column2", "column3"]),
        ("  1   21.5\t23\r\n  2   24.5  20 \r\n", ["column2", "column3"]),
        ("# id x y\n1 21.5 23\n2 24.5 20\n", ["x", "y"]),
        ("node x y\nhall 21,5 23\nloft 24,5 20\n", ["x", "y"]),
        (
            '{"site": "a", "nodes": 2, "to": [1, 2], "by": "b"}\nid,x,y\na,21.5,23\nb,24.5,20\n',
            "xy",
        ),
    ],
)
def test_positions(saved, text, names):
    assert read_columns(saved(text), names).tolist() == [[21.5, 23], [24.5, 20]]
    with open_table(saved(text)) as table:
        assert len(table.texts(0)) == 2


def test_a_workbook_its_sheets_and_its_rows(saved):
    use = [["Report"], [], ["time", "kwh"], *([(45444 + n / 48,), n % 3 + 0.25] for n in range(6))]
    readings = read(saved(workbook(Notes=[["Read me"]], Use=use)))
    assert readings.values.tolist() == [0.25, 1.25, 2.25] * 2
    assert readings.to_dict()["last"] == "2024-06-01T02:30:00"
    both = saved(workbook(Gas=[*use, [(45445,), "oops"]], Power=use))
    with pytest.raises(InputError, match="sheets 'Gas', 'Power'; choose one with --sheet"):
        read(both)
    assert read(both, sheet="gas").dropped == {"not a number": 1}
    with pytest.raises(InputError, match="row 10: column 'kwh' holds 'oops'"):
        read_column(saved(workbook(Gas=[*use, [(45445,), "oops"]])), "kwh")


def test_nem12_channels_meters_and_null_data(saved):
    def day(date, value, quality="A", count=48):
        return f"300,{date},{f'{value},' * count}{quality},,,20240701000000,\n"

    text = "100,NEM12,202407010000,A,B\n200,NMI1,E1B1,1,E1,N1,M1,KWH,30,\n"
    text += day(20240601, 2) + day(20240602, 1, "V") + "400,1,40,A,,\n400,41,48,N,,\n"
    text += day(20240603, 0, "N") + "500,O,S1,20240604000000,\n"
    text += "200,NMI1,E1B1,2,B1,N2,M1,KWH,30,\n" + day(20240501, 5)
    text += "200,NMI2,E1,1,E1,N1,M2,kWh,15,\n" + day(20240601, 0.5, "S14", 96) + "900\n"
    for reader in (read, lambda file: read_column(file, None)):
        with pytest.raises(InputError, match="channels 'B1 kwh', 'E1 kwh'"):
            reader(saved(text))
    readings = read(saved(zipped(**{"a/use.csv": text})), where=["channel=E1*"])
    assert [readings.series(meter)[1].sum() for meter in ("NMI1", "NMI2")] == [136, 48]
    assert readings.dropped == {"not selected": 48, "missing value": 56}
    with pytest.raises(InputError, match=r"line 3.*48 numbers"):
        read(saved(text.replace("20240601,2,", "20240601,", 1)))


def test_green_button_follows_its_links(saved):
    def entry(content, own, *related):
        links = f'<link rel="self" href="{own}"/><link rel="up" href="{own.rpartition("/")[0]}"/>'
        links += "".join(f'<link rel="related" href="{to}"/>' for to in related)
        return f"<entry><content>{content}</content>{links}</entry>"

    def series(point, number, kind, value):
        own = f"U/{point}/MR/{number}"
        readings = f"<e:IntervalReading><e:value>{value}</e:value></e:IntervalReading>" * 2
        start = "<e:interval><e:start>1717372800</e:start></e:interval>"
        block = entry(f"<e:IntervalBlock>{start}{readings}</e:IntervalBlock>", f"{own}/IB/1")
        return block + entry("<e:MeterReading/>", own, f"{own}/IB", f"RT/{kind}")

    def kind(number, flow, power):
        facts = {
            "uom": 72,
            "flowDirection": flow,
            "powerOfTenMultiplier": power,
            "intervalLength": 900,
        }
        inner = "".join(f"<e:{key}>{value}</e:{key}>" for key, value in facts.items())
        return entry(f"<e:ReadingType>{inner}</e:ReadingType>", f"RT/{number}")

    feed = "".join(entry("<e:UsagePoint/>", f"U/{point}", f"U/{point}/MR") for point in "ab")
    feed += series("a", 1, 1, 1500) + series("a", 2, 2, 7) + series("b", 1, 3, 2)
    feed += kind(1, 1, -3) + kind(2, 19, 0) + kind(3, 1, 3)
    file = saved(
        f'<feed xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi">{feed}</feed>'
    )
    with pytest.raises(InputError, match="'Wh delivered', 'Wh received'"):
        read(file)
    readings = read(file, where=["channel=*delivered"])
    assert (readings.meters, readings.values.tolist()) == (["a", "b"], [1.5, 1.5, 2000, 2000])
    assert readings.to_dict()["last"] == "2024-06-03T00:15:00"


FAR = '<row r="1"><c r="A1"><v>1</v></c></row><row r="999999"><c r="XFD999999"><v>1</v></c></row>'
ENTITY = '<!DOCTYPE a [<!ENTITY b "bb">]><a xmlns="http://naesb.org/espi">&b;</a>'
DAYS = "".join(f"2024-01-{n:02},{n % 3}\n" for n in range(1, 29))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("%PDF-1.7\n", "a PDF document"),
        ('[\n  {"time": 1, "kwh": 2}\n]', "JSON"),
        ('{"time": 1, "kwh": 2}\n{"time": 2, "kwh": 2}\n', "JSON"),
        ("<html><table>", "a web page"),
        ('<?xml version="1.0"?><use/>', "XML other than Green Button"),
        ("100,NEM13,202407010000,A,B\n", "NEM13"),
        (ENTITY, "XML entities"),
        (gzip.compress(b'<feed xmlns="http://naesb.org/espi"><entry>'), "not readable XML"),
        (zipped(**{"a.csv": "1", "b.csv": "2"}), "holds 'a.csv', 'b.csv'"),
        (zipped(**{"a.zip": zipped(**{"a.csv": "1"})}), "a zip in a zip"),
        (zipped(**{"a.csv": "1"})[:-9], "cannot be unpacked"),
        (workbook(Far=FAR), "spans over"),
        (f"time,kwh\n{DAYS}time,gas\n2024-02-01,1\n", "line 30 starts a table with other columns"),
        ("time,kwh\n13/01/2024,1\n14/01/2024,3\n01/15/2024,2\n", "two orders"),
        (
            f"time,kwh,flow\n{DAYS}2024-01-05,9,out\n".replace("2\n", "2,in\n"),
            "'flow' holds in, out",
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_is_not_read_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_a_zip_that_grows_too_much_is_not_unpacked(saved, monkeypatch):
    monkeypatch.setattr("netsim.io.tables.formats.ALWAYS_UNPACKED", 1000)
    with pytest.raises(InputError, match="over 200 times its size"):
        read(saved(zipped(**{"a.csv": "0\n" * 500_000})))


def test_a_title_a_stacked_header_and_a_note_in_joined_files(saved):
    head = "sep=;\n\n;A;A;B;B\n;Yield;Power;Yield;Power\ndd/MM/yyyy;kWh;kW;kWh;kW\n"
    text = f"{head}01/05/2024;9;3;8;1\n{head}02/05/2024;9;2;8;1\nMade; by; us; for; you; today\n"
    readings = read(saved(text), value="A kW")
    assert (readings.values.tolist(), readings.to_dict()["last"][:10]) == ([3, 2], "2024-05-02")
    assert readings.dropped == {"repeated header": 4, "row of text": 1}


def test_what_the_first_rows_do_not_show(saved):
    def late(header, row):
        stamps = (f"2024-01-{1 + n // 48:02} {n % 48 // 2:02}:{n % 2 * 3}0" for n in range(1200))
        return saved("\n".join([header, *(row(t, n % 3, n > 1100) for n, t in enumerate(stamps))]))

    with pytest.raises(InputError, match="several columns hold numbers: 'in', 'out'"):
        read(late("time,in,out", lambda t, v, after: f"{t},{v},{'1' * after}"))
    with pytest.raises(InputError, match=r"no readable time.*line 1,103"):
        read(late("time,kwh", lambda t, v, after: f"{t}{'+02:00' * after},{v}"))
    assert len(read(late("time,kwh,by", lambda t, v, after: f"{t},{v},{'AE'[after]}")).meters) == 1
