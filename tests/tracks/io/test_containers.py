"""Files of every kind, as people save them."""

import gzip
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pytest

import tasep_torch as tt
from tests.support.tracks import TRACKS, labels_of


def as_xml(tracks):
    tags = '<vehicle id="' + tracks.id + '" x="' + tracks.x.astype(str) + '" y="-1.6"/>'
    steps = (f'<timestep time="{time}">{"".join(rows)}</timestep>' for time, rows in tags.groupby(tracks.time))
    return f"<fcd-export>{''.join(steps)}</fcd-export>"


CLEAN = TRACKS.to_csv(index=False)
FILES = {
    "a.csv": CLEAN,
    "a.CSV.gz": CLEAN,
    "a.tsv": TRACKS.to_csv(sep="\t"),
    "a.txt": "# framerate: 1\n# id frame x/m\n" + TRACKS.to_csv(sep=" ", index=False, header=False),
    "units.csv": CLEAN.replace("\n", "\n,(s),(m)\n", 1),
    "joined.csv": CLEAN.replace("\ncar7,", "\nid,time,x\ncar7,", 1),
    "twice.csv": TRACKS.set_index("time", drop=False).to_csv(),
    "classes.csv": TRACKS.assign(vehicle="car", no=range(len(TRACKS))).to_csv(index=False),
    "gap.csv": TRACKS.assign(y=1.6, lane=1, distance=TRACKS.time % 7).to_csv(index=False),
    "a.fzp": "$VISION\n* File: a.inpx\n$VEHICLE:NO;SIMSEC;POS\n" + TRACKS.to_csv(sep=";", index=False, header=False),
    "earth.csv": TRACKS.assign(lat=60, lon=(TRACKS.x / 55_597 + 359.99) % 360 - 180).drop(columns="x").to_csv(),
    "german.csv": "\ufeff"
    + TRACKS.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n"),
    "titled.csv": "Vehicle id by time and position\n,,\n" + CLEAN.replace("\ncar7,", "\n,,\n\ncar7,", 1) + ",,\n",
    "summed.csv": "```\n" + CLEAN + "car0,3,n/a\nTotal,123456,7890123\n",
    "spaced.csv": CLEAN.replace(",", " , "),
    "quoted.csv": TRACKS.assign(note="a, b").to_csv(index=False, quoting=1),
    "dated.csv": TRACKS.assign(time=pd.Timestamp("2024-03-01") + pd.to_timedelta(TRACKS.time, "s")).to_csv(
        date_format="%d/%m/%Y %H:%M:%S"
    ),
    "short_rows.csv": "id,time,x,note\n" + CLEAN.partition("\n")[2].replace("\n", ",slow\n", 7) + "# the end\n",
    "long_rows.csv": CLEAN.replace("\ncar7,", ",a remark\ncar7,"),
    "padded.csv": "note, " + CLEAN.replace("\ncar", '\n "a, b", car'),
    "aligned.txt": TRACKS.to_string(index=False),
    "a.xml.gz": as_xml(TRACKS),
    "a.parquet": TRACKS.to_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name, expected):
    content = FILES[name] if name.endswith("parquet") else FILES[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    pd.testing.assert_series_equal(labels_of(tmp_path / name), expected)


def test_workbooks_databases_and_archives(tmp_path, expected):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"Notes": ["Recorded on a Monday"]}).to_excel(workbook, sheet_name="About")
        TRACKS.to_excel(workbook, sheet_name="Data", startrow=2, startcol=1, index=False)
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as database:
        pd.DataFrame({"key": ["fps"]}).to_sql("metadata", database)
        TRACKS.to_sql('odd " name', database)
    (tmp_path / "b.db.gz").write_bytes(gzip.compress((tmp_path / "a.sqlite").read_bytes()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.xlsx", "data/a.xlsx")
        archive.writestr("__MACOSX/._a.xlsx", "")
    for path in tmp_path.iterdir():
        pd.testing.assert_series_equal(labels_of(path), expected)


def test_one_of_several_parts_must_be_chosen(tmp_path, expected):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("first.csv", TRACKS.head(50).to_csv())
        archive.writestr("second.csv", CLEAN)
    with pytest.raises(ValueError, match=r"\['first.csv', 'second.csv'\].*--table"):
        labels_of(tmp_path / "a.zip")
    pd.testing.assert_series_equal(labels_of(tmp_path / "a.zip", table="second.csv"), expected)


@pytest.mark.parametrize("ending", ["zip", "csv.gz", "csv.xz", "xlsx", "sqlite", "parquet", "xml"])
def test_damaged_files(tmp_path, ending):
    (tmp_path / f"a.{ending}").write_text(CLEAN)
    with pytest.raises(ValueError, match="damaged"):
        labels_of(tmp_path / f"a.{ending}")


@pytest.mark.parametrize(("ending", "kind"), [("json", "JSON"), ("h5", "HDF5")])
def test_formats_with_no_one_layout_are_refused_by_name(tmp_path, ending, kind):
    (tmp_path / f"a.{ending}").write_text("[]")
    with pytest.raises(ValueError, match=f"is {kind}.*recipe"):
        labels_of(tmp_path / f"a.{ending}")


def test_sumo_persons_are_read_unless_they_ride(tmp_path):
    step = '<vehicle id="0" x="{0}0" y="0"/><person id="0" x="{0}" y="5"/><person id="1" x="{0}0" y="0" vehicle="0"/>'
    steps = "".join(f'<timestep time="{time}">{step.format(time)}</timestep>' for time in range(3))
    (tmp_path / "a.xml").write_text(f"<fcd-export>{steps}</fcd-export>")
    found = tt.identify_tracks(tmp_path / "a.xml")
    assert found.ids == ["0", "person 0"]
    assert "3 rows of persons who ride" in found.reading


@pytest.mark.parametrize(
    ("prefix", "options"), [("x", {}), ("car ", {}), ("E_", {"position": "E"}), ("", {"position": "*"})]
)
def test_a_column_for_each_vehicle(tmp_path, prefix, options, expected):
    wide = TRACKS.assign(id=TRACKS.id.str.replace("car", prefix)).pivot(index="time", columns="id", values="x")
    wide.to_csv(tmp_path / "a.csv")
    for source in wide, tmp_path / "a.csv":
        assert labels_of(source, **options).tolist() == expected.tolist()


def test_columns_by_number(tmp_path, expected):
    TRACKS[["time", "id", "x"]].to_csv(tmp_path / "a.txt", sep=" ", header=False, index=False)
    pd.testing.assert_series_equal(labels_of(tmp_path / "a.txt", id=2, time="1", position=3), expected)
