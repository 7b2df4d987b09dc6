import gzip

import duckdb
import numpy as np
import pytest

from netsim.errors import InputError
from netsim.io import duck
from netsim.io.tables.table import open_table
from netsim.io.tables.values import read_column, read_columns


@pytest.mark.parametrize(
    "text",
    [
        "watts\n1.5\n1200\n-3\n",
        "watts\n1,5\n1200\n-3",
        "My home\n\nWATTS \n1.5\n\n1200\n?\n-3\n",
        "\ufeffn;Watts\r\n1;1,5\r\n2;1.200\r\n;\r\n3;-3\r\n",
        '"A title, quoted"\r\n\r\n\r\nMeter,12\r\n\r\nn,watts\r\n1,1.5\n2,"1,200"\n3,Null\n4,-3\n',
        "sep=;\nn;watts;\n1; 1,5 ;\n2;1 200,0;\n3;\u22123;\n",
        "Export\t\t\nday\twatts\tnote\n\tW\t\n1.2.2024\t1.5\n2.2.2024\t1200\tx\n3.2.2024\t-3\t\n",
        'n,watts,note\n1,1.5,"two\nlines"\n2,1.2e3,\n3,-3,\n',
        '"A title\nof two lines"\nn,watts\n1,1.5\n2,1200\n3,-3\n',
        "n;watts\n1;1,5\n2;1\u00a0200\n3;-3\nTotal;1198,5\n",
        "n,watts\r1,1.5\r2,1200\r3,-3\r",
        gzip.compress(b"n|watts\n1|1.5\n2|1200\n3|-3\n", mtime=0),
    ],
)
def test_spellings_of_one_column(saved, text):
    assert read_column(saved(text), "watts").tolist() == [1.5, 1200, -3]


@pytest.mark.parametrize(
    "text", ["1\n2\n", "t,w\n2024-01-01,1\n2024-01-02,2\n", "1303132929 1\n1303132930 2\n"]
)
def test_the_only_column_of_readings_needs_no_name(saved, text):
    assert read_column(saved(text), None).tolist() == [1, 2]


def test_empty_cells_are_kept_or_their_rows_skipped(saved):
    file = saved("a,b,c\n,,x\n1,2,x\n3,,x\nNA,4,x\n5,6,x\n")
    assert read_columns(file, ["b", "a"]).tolist() == [[2, 1], [6, 5]]
    kept = read_column(saved("a,b\n1,\n2,7\n3,oops\n4,8\n"), "b", keep_empty=True)
    np.testing.assert_array_equal(kept, [np.nan, 7, np.nan, 8])


def test_parquet(tmp_path):
    rows = "SELECT nullif(range, 1) / 2 AS \"Watts\", 'a' AS name FROM range(4)"
    duckdb.sql(rows).write_parquet(str(tmp_path / "a.parquet"))
    assert read_column(tmp_path / "a.parquet", "watts").tolist() == [0, 1, 1.5]
    assert read_column(tmp_path / "a.parquet", None).tolist() == [0, 1, 1.5]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("n,watts\n1,2\n2,oops\n3,4\n", "watts", "holds 'oops', which is not a number"),
        ("n,watts\n1,oops\n2,3\n3,4\n", "watts", "holds 'oops', which is not a number"),
        ("n,watts\n1,2\n2,inf\n3,4\n", "watts", "holds 'inf'"),
        ("n,watts\n1,2\n", "wats", "did you mean 'watts'"),
        ("n,watts\n1,2\n", None, "set column to one of 'n', 'watts'"),
        ("w,w\n1,2\n", "w", "2 columns are named"),
        ("n,watts\n1,2\n2,3,5\n3,4\n4,5\n", "watts", "more cells than the header"),
        ("n\twatts\n1\t1,200\n2\t900\n", "watts", "'1,200' may have a decimal mark"),
        ("n,watts\n1,\n", "watts", "holds no readings"),
        ("", None, "holds no readings"),
        ("n,watts\n1,2\n".encode("utf-16"), "watts", "not UTF-8"),
        (gzip.compress(b"watts\n1\n" * 50, mtime=0)[:-9], "watts", "not a readable table"),
    ],
)
def test_refusals_name_the_file_and_the_cause(saved, text, column, message):
    with pytest.raises(InputError, match=r"file\.csv: ") as refusal:
        read_column(saved(text), column)
    assert message in str(refusal.value)


def test_the_recordings_have_their_known_shares(data):
    for name, share in {"off": 0.1238, "on": 0.4446}.items():
        assert np.mean(read_column(data / f"recorded/washer_{name}.csv", None) >= 500) == share


@pytest.mark.parametrize("bad", ["#DIV/0!", "Infinity", "-inf", "approx 3", "oops", "NaN", '""'])
@pytest.mark.parametrize(
    ("form", "column"),
    [
        ("watts\n{}\n1\n2\n", None),
        ("My home\n\nwatts\n{}\n1\n2\n", None),
        ("My home\nwatts\nW\n{}\n1\n2\n", None),
        ("Active power\n{}\n1\n2\n", "active power"),
        ("watts,n\n{},1\n1,2\n2,3\n", "watts"),
        ("room,watts\nhall,{}\nloft,1\nshed,2\n", None),
    ],
)
def test_a_bad_first_reading_keeps_its_place(saved, form, column, bad):
    found = read_column(saved(form.format(bad)), column, keep_empty=True)
    np.testing.assert_array_equal(found, [np.nan, 1, 2])


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("watts\n  \n1\n\t\n\n2\n \n", None),
        ('n,watts\n,\n1,1\n , \n"",""\n2,2\n,\n', "watts"),
        ("My home\nwatts\n1\n2\n", None),
        ("sep=,\nwatts\n1\n2\n", None),
        (",watts\n0,1\n1,2\n", None),
        ("Export\nwatts\n1\n2\n", "watts"),
    ],
)
def test_blank_rows_and_titles_are_no_readings(saved, text, column):
    assert read_column(saved(text), column, keep_empty=True).tolist() == [1, 2]


def test_tables_that_are_open_at_once_stay_apart_and_leave_nothing(saved):
    with open_table(saved("a\n1\n", "a.csv")) as one, open_table(saved("a\n2\n", "b.csv")) as two:
        one.keep()
        two.keep()
        assert [each.numbers([0]).tolist() for each in (one, two)] == [[[1]], [[2]]]
    with duck.workspace() as database:
        assert database.sql("FROM duckdb_tables()").fetchall() == []


def test_a_fork_reads_tables_as_its_parent_did(saved, spawn):
    code = (
        "import os, sys; from netsim.io.tables.values import read_column\n"
        "read_column(sys.argv[1], 'a')\n"
        "if os.fork(): sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))\n"
        "print(read_column(sys.argv[1], 'a'))"
    )
    child = spawn("-c", code, saved("a\n1\n2\n"))
    assert (child.communicate(120)[0], child.returncode) == ("[1. 2.]\n", 0)
