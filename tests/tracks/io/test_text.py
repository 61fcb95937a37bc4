"""Text files in any dialect, and those that cannot be read."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasep_torch.cli.main import main
from tests.support.tracks import TRACKS, read_file

SOME = TRACKS.head(70)
NUMBERED = SOME.assign(id=SOME["id"].str.removeprefix("car"))
HASHED = SOME.assign(id="#" + NUMBERED["id"])
any_separator = pytest.mark.parametrize("separator", ",;\t| ")


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_file(tmp_path / "a.csv")


def assert_reads_as(tmp_path, text, expected):
    pd.testing.assert_frame_equal(read(tmp_path, text), expected, check_dtype=False)


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(["id", "time", "x", "note"]),
    st.integers(0, 3),
)
def test_any_layout_reads_to_the_same_table(tmp_path_factory, separator, ending, order, titles):
    path = tmp_path_factory.mktemp("layout") / "a.csv"
    table = SOME.assign(note="x")[list(order)]
    text = f"Survey{ending}" * titles + table.to_csv(sep=separator, index=False, lineterminator=ending)
    path.write_bytes(text.encode())
    pd.testing.assert_frame_equal(read_file(path), SOME, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,track_id,time,x\n1,1,0,0\n1,2,1,1\n2,2,2,1\n", r"\['id', 'track_id'\].*--id"),
        ("id,time,frame,x\n1,0,5,0\n1,1,2,1\n1,2,9,2\n", r"\['time', 'frame'\].*--time"),
        ("id,time,where\n1,0,0\n", "No column holds the position.*--position"),
        ("id,time,x\n1,0,far\n", "'x' holds 'far'"),
        ("id,time,x\n1,01/02/2024 10:00,0\n1,02/02/2024 10:00,0\n", "day and month"),
        ("id,time,x,x\n1,0,0,1\n", r"\['x', 'x'\] could each hold the position.*--position 3"),
        ("id,time,x\n1,0,30,5\n1,1,61,0\n", "more cells than its header.*row 1 .*'5' left over"),
        ("id,time,x,note\n1,0,30,ok\n1,1,61,5,ok\n", "more cells than its header.*row 2 .*'ok' left over"),
        ("id,time,x,lane,note\n1,0,5,30,5,,ok\n", "'ok' left over"),
        ("id,time,x\n0,a,0,1\n1,a,1,2\n0,b,0,1\n", "left over.*row labels"),
        ("time,id,x\n0,a,1,9\n2,a,3,9\n", "'9' left over"),
        ("id,time,x,note\n0,a,0,1,\n1,a,1,2,\n", "starts with a row label, or each ends with a separator"),
        ("id time (s) x speed\n1 0 5 30\n", "4 cells under the 5 names.*quotes"),
        ('id,time,x\n1,0,916\n1,1,"1,234"\n', "'1,234', in which ',' may separate thousands"),
        ("id\ttime\tx\n1\t0\t916\n1\t1\t1,234\n", "'1,234', in which ',' may separate thousands"),
        ("id;time;x\n1;0;916\n1;1;1.234\n", "'1.234', in which '.' may separate thousands"),
        ("a,b,c\n5,6,7\n", r"No column holds the id.*\['a', 'b', 'c'\]"),
        ("# camera 2\n0 1 0.5 0.4\n10 1 0.7 0.4\n", "columns have no names.*--id 1"),
        ("id,time,x\n1,0,5\n1,1,6\n1,2,7\nid,x,time\n2,5,0\n", "second header"),
        ("id,time,x [m]\n1,0,5\n1,1,6\n1,2,7\nid,time,x [ft]\n2,0,5\n", "second header.*same units"),
        ("id,time,x\n,s,m\n1,0,5\n1,1,6\n1,2,7\n1,3,8\nid,time,x\n,ms,m\n2,0,5\n", "second header, with 'ms'"),
        ("id;time;x\n1;0,5;5,5\n1;1,5;6,5\n2;0.5;5.5\n", "holds '0.5'"),
        ('id,time,x,note\n1,0,5,"\n1,1,6,\n1,2,7,"\n1,3,8,\n', "2 lines.*inside quotes"),
        ("id,time,x\n", "no rows"),
        ("", "no rows"),
        ("id,time,x\n1,,\n", "No row has"),
        ("\0\1\2\x81", "not text"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text, encoding="latin-1")
    with pytest.raises(SystemExit, match=message):
        main(["identify", str(tmp_path / "a.csv")])


@any_separator
@pytest.mark.parametrize("order", [["id", "time", "x"], ["time", "x", "id", "note"]])
def test_row_labels_and_trailing_separators_shift_nothing(tmp_path, separator, order):
    table = NUMBERED.assign(note="ok")[order]
    assert_reads_as(tmp_path, table.to_csv(sep=separator, index_label=False), NUMBERED)
    as_r_writes = table.rename(index=lambda row: str(row + 1)).to_csv(sep=separator, index_label=False, quoting=2)
    assert_reads_as(tmp_path, as_r_writes, NUMBERED)
    rows = table.to_csv(sep=separator, index=False, header=False, lineterminator=separator + "\n")
    assert_reads_as(tmp_path, separator.join(order) + "\n" + rows, NUMBERED)


@any_separator
@pytest.mark.parametrize("title", ["", "Vehicle,time,position,Main,Street\n", "id,time,x,of,today\nDay,3,4\n"])
@pytest.mark.parametrize("notes", [0, 1])
def test_rows_may_omit_the_last_column(tmp_path, separator, title, notes):
    rows = NUMBERED.to_csv(index=False, header=False).rstrip() + ",brake" * notes
    assert_reads_as(tmp_path, f"{title}id,time,x,note\n{rows}\n".replace(",", separator), NUMBERED)


@any_separator
def test_decimal_commas(tmp_path, separator):
    assert_reads_as(tmp_path, SOME.to_csv(sep=separator, index=False, decimal=","), SOME)
    text = 'id time x\na 0 "1,234"\na 1 "0,125"\n'.replace(" ", separator)
    assert read(tmp_path, text)["x"].tolist() == [1.234, 0.125]


def test_commas_in_other_columns_are_not_decimal(tmp_path):
    assert_reads_as(tmp_path, SOME.assign(note="1,5").to_csv(sep=";", index=False), SOME)


@any_separator
def test_ids_may_start_like_comments(tmp_path, separator):
    rows = HASHED.to_csv(index=False, header=False)
    text = f"# survey\nid,time,x\n#,25,fps\n#,1,2,3\n{rows}".replace(",", separator)
    assert_reads_as(tmp_path, text, HASHED)


@any_separator
def test_quoted_names_of_several_words(tmp_path, separator):
    table = SOME.assign(id="my " + SOME["id"])
    text = table.to_csv(sep=separator, index=False, header=["Vehicle ID", "Time (s)", "Position [m]"], quoting=2)
    assert_reads_as(tmp_path, text, table)


def test_wide_rows_far_below_the_header(tmp_path):
    with pytest.raises(ValueError, match="row 300001 of the data has '5' left over"):
        read(tmp_path, "id,time,x\n" + "a,0,1\n" * 300_000 + "a,1,30,5\n")
    crowd = "".join(f"{person},{time},1,9\n" for time in range(2) for person in range(6000))
    with pytest.raises(ValueError, match="first cells repeat"):
        read(tmp_path, "id,time,x\n" + crowd)


def test_ids_that_all_look_like_numbers_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,x\n007,0,0\n7,0,1\n7.0,0,2\n")
    assert read_file(tmp_path / "a.csv")["id"].tolist() == ["007", "7", "7.0"]


def test_untidy_rows_far_below_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,x\n" + "a,0,1\n" * 6000 + "b,1, NA\nc,2, \nd,3\n e ,4, 5,more\n")
    expected = pd.DataFrame({"id": list("bcde"), "time": [1.0, 2, 3, 4], "x": [np.nan, np.nan, np.nan, 5]})
    last_rows = read_file(tmp_path / "a.csv").tail(4).reset_index(drop=True)
    pd.testing.assert_frame_equal(last_rows, expected)


@pytest.mark.parametrize(
    ("cell", "time", "value"),
    [
        ('"1,234.5"', "1", 1234.5),
        ('"1,234"', "0.5", 1234),
        ('"1.234,5"', "1", 1234.5),
        ("1.234", '"0,5"', 1234),
        ('"1,234,567"', "1", 1234567),
        ("1 234.5", "1", 1234.5),
        ("1'234.5", "1", 1234.5),
        ("−12.5", "1", -12.5),
    ],
)
def test_thousands(tmp_path, cell, time, value):
    assert read(tmp_path, f"id,time,x\na,0,916\na,{time},{cell}\n")["x"].tolist() == [916, value]


@pytest.mark.parametrize(
    "times",
    [
        ["23:59.5", "24:01.0"],
        ["9:59:59.5", "10:00:01"],
        ['"09:59:59,5"', '"10:00:01,0"'],
        ["2024-02-29T23:59:59.5Z", "2024-03-01T01:00:01+01:00"],
        ["31/01/2024 23:59:59.5", "01/02/2024 00:00:01.0"],
        ["01/31/2024 11:59:59.5 PM", "02/01/2024 12:00:01.0 AM"],
        ["31.01.2024 23:59:59.5", "01.02.2024 00:00:01.0"],
        ["3 Mar 2024 10:00:59.5", "3 Mar 2024 10:01:01"],
    ],
)
def test_clocks(tmp_path, times):
    assert read(tmp_path, "id,time,x\na,{},0\na,{},9\n".format(*times))["time"].diff()[1] == 1.5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müllwagen", "vélo à côté", "Æ€ß", "ñ"])
def test_no_id_is_garbled(tmp_path, encoding, name):
    (tmp_path / "a.csv").write_text("id,time,x\n" + "a,0,1\n" * 3000 + f"{name},1,2\n", encoding=encoding)
    assert read_file(tmp_path / "a.csv")["id"].iloc[-1] == name


def test_a_row_that_was_commented_out_is_no_vehicle(tmp_path):
    assert read(tmp_path, "id,time,x\n0,0,1\n#0,1,30.5\n0,2,3\n0,3,4\n")["time"].tolist() == [0, 2, 3]
