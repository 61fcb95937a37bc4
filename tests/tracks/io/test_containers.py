"""Files of every kind, as people save them."""

import gzip

import pandas as pd
import pytest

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
    "bare.txt": "# no names\n" + TRACKS.assign(y=0, z=1.7).to_csv(sep="\t", index=False, header=False),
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
