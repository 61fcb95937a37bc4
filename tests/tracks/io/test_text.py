"""Text files in any dialect, and those that cannot be read."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasep_torch.cli.main import main
from tasep_torch.tracks.io.containers import read_file
from tests.support.tracks import TRACKS


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(["id", "time", "x", "note"]),
    st.integers(0, 3),
)
def test_any_layout_reads_to_the_same_table(tmp_path_factory, separator, ending, order, titles):
    path = tmp_path_factory.mktemp("layout") / "a.csv"
    some = TRACKS.head(70)
    table = some.assign(note="x")[list(order)]
    text = f"Survey{ending}" * titles + table.to_csv(sep=separator, index=False, lineterminator=ending)
    path.write_bytes(text.encode())
    pd.testing.assert_frame_equal(read_file(path, {}).astype({"id": str}), some, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,track_id,time,x\n1,1,0,0\n1,2,1,1\n", r"\['id', 'track_id'\].*--id"),
        ("id,time,frame,x\n1,0,5,0\n1,1,2,1\n1,2,9,2\n", r"\['time', 'frame'\].*--time"),
        ("id,time,where\n1,0,0\n", "No column holds the position.*--position"),
        ("id,time,x\n1,0,far\n", "'x' holds 'far'"),
        ("id,time,x\n1,01/02/2024 10:00,0\n1,02/02/2024 10:00,0\n", "day and month"),
        ("id,time,x,x\n1,0,0,1\n", "two columns of one name"),
        ("a,b,c\n5,6,7\n", "no header"),
        ("id,time,x\n", "no rows"),
        ("", "no rows"),
        ("id,time,x\n1,,\n", "No row has"),
        ("id,time,x\n".encode("utf-16").decode("latin-1"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text, encoding="latin-1")
    with pytest.raises(SystemExit, match=message):
        main(["identify", str(tmp_path / "a.csv")])


def test_ids_that_all_look_like_numbers_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,x\n007,0,0\n7,0,1\n7.0,0,2\n")
    assert read_file(tmp_path / "a.csv", {})["id"].tolist() == ["007", "7", "7.0"]


def test_untidy_rows_far_below_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,x\n" + "a,0,1\n" * 6000 + "b,1, NA\nc,2, \nd,3\n e ,4, 5,more\n")
    expected = pd.DataFrame({"id": list("bcde"), "time": [1.0, 2, 3, 4], "x": [np.nan, np.nan, np.nan, 5]})
    last_rows = read_file(tmp_path / "a.csv", {}).tail(4).reset_index(drop=True)
    pd.testing.assert_frame_equal(last_rows.astype({"id": str}), expected)
