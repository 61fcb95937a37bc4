import gzip
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.cli.main import main
from tasep_torch.tracks.io.containers import read_file
from tests.support.paths import SHARED
from tests.support.tracks import TRACKS, road

TRAJECTORIES = SHARED / "data" / "trajectories"
needs_files = pytest.mark.skipif(not TRAJECTORIES.exists(), reason="no real trajectories")


def labels_of(source, **options):
    return tt.identify_tracks(source, seed=0, **options).to_frame().set_index("id")["species"].fillna(-1).sort_index()


@pytest.fixture(scope="module")
def expected():
    return labels_of(TRACKS)


@pytest.mark.parametrize("speeds", [(25,), (30, 20), (36, 25, 16)])
def test_free_drivers_are_labelled_and_the_held_up_are_not(speeds):
    tracks, species = road(speeds, 200, gap=5)
    found = tt.identify_tracks(tracks, seed=0)
    assert found.speed.tolist() == pytest.approx(speeds, rel=0.03)
    known = found.labels.numpy() >= 0
    assert 0.5 < known.mean() < 0.99
    assert (found.labels.numpy() == species)[known].mean() > 0.99
    assert found.probability[~known].isnan().all()


def test_vehicles_that_never_meet():
    time = np.arange(20)
    rows = [
        pd.DataFrame({"id": n, "t": 60 * n + time, "pos": (10, 25)[n % 2] * (1 + n / 2000) * time}) for n in range(30)
    ]
    tracks = pd.concat(rows).query("pos < 200")
    assert tt.identify_tracks(tracks).labels.tolist() == [1, 0] * 15


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t.assign(x=5000 - t.x),
        lambda t: t.assign(x=0.6 * t.x, y=-0.8 * t.x + 7),
        lambda t: t.assign(x=t.x * 100, time=t.time * 25 + 1.7e9),
        lambda t: t.assign(time=pd.Timestamp("2024-03-01") + pd.to_timedelta(t.time, "s")),
        lambda t: t.assign(frame=25 * t.time, speed=1, colour="red"),
        lambda t: t.rename(columns={"id": "Vehicle ID", "time": "Time (s)", "x": "Position/m"}),
        lambda t: t.set_index(["id", "time"]),
        lambda t: pd.concat([t, t.iloc[:5].assign(x=np.nan)]),
    ],
)
def test_the_same_traffic_told_another_way(change, expected):
    assert (labels_of(change(TRACKS)) == expected).mean() >= 0.98  # the stretches may fall a little differently


def test_lanes_directions_and_loops(expected):
    other, _ = road(seed=1)
    other["id"] += "b"
    for second in other.assign(lane="left"), other.assign(x=1000 - other.x, lane="right"):
        found = labels_of(pd.concat([TRACKS.assign(lane="right"), second]))
        assert (found[expected.index] == expected).mean() > 0.95
    angle = TRACKS.x / 1000 * 2 * np.pi
    around = labels_of(TRACKS.assign(x=159 * np.cos(angle), y=-159 * np.sin(angle)))
    assert (around == expected).mean() > 0.9
    assert (around == expected)[(around >= 0) & (expected >= 0)].all()


def test_skipped_frames_and_a_track_of_one_row(expected):
    found = labels_of(
        pd.concat([TRACKS.sample(frac=0.8, random_state=0), pd.DataFrame({"id": ["one"], "time": 5, "x": 3})])
    )
    assert found["one"] == -1
    assert (found[expected.index] == expected).mean() > 0.9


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
    "a.xml.gz": as_xml(TRACKS),
    "a.parquet": TRACKS.to_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name, expected):
    content = FILES[name] if name.endswith("parquet") else FILES[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    pd.testing.assert_series_equal(labels_of(tmp_path / name), expected)


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(["id", "time", "x", "note"]),
    st.integers(0, 3),
)
def test_any_layout_reads_to_the_same_table(tmp_path_factory, separator, ending, order, titles):
    path, some = tmp_path_factory.mktemp("layout") / "a.csv", TRACKS.head(70)
    text = f"Survey{ending}" * titles + some.assign(note="x")[list(order)].to_csv(
        sep=separator, index=False, lineterminator=ending
    )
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


def test_the_command_keeps_ids_as_text(tmp_path):
    odd = {"car0": "=1+1", "car1": "007", "car2": "123456789012345678901234567890", "car3": "NA", "car4": "@x"}
    TRACKS.replace(odd).rename(columns={"id": "who"}).to_csv(tmp_path / "a.csv")
    arguments = ["identify", str(tmp_path / "a.csv"), "--id", "who", "--out", str(tmp_path / "b.csv")]
    main([*arguments, "--plot", str(tmp_path / "c.png")])
    table = pd.read_csv(tmp_path / "b.csv", dtype=str, keep_default_na=False)
    assert list(table) == ["id", "species", "probability"]
    assert table.id[:5].tolist() == ["'=1+1", "007", odd["car2"], "NA", "'@x"]
    assert set(table.species) == {"0", "1", ""}
    assert (tmp_path / "c.png").exists()
    with pytest.raises(SystemExit, match="exists"):
        main(arguments)


def test_lattices_take_the_exact_route(tmp_path):
    run = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 300, seed=0, device="cpu")
    diagram = (run.diagram() > 0).numpy()
    exact = tt.identify(run.trials[0], 20, seed=0, device="cpu")
    np.save(tmp_path / "a.npy", diagram)
    np.savetxt(tmp_path / "b.txt", diagram)
    np.savetxt(tmp_path / "c.csv", diagram, "%d", ",")
    pd.DataFrame(diagram).to_csv(tmp_path / "d.csv")
    number, step, cell = tt.identify_tracks(diagram)._points.numpy()
    tracks = pd.DataFrame({"id": number, "time": step * 0.5, "x": 100 - 7.5 * cell})
    for source in diagram, tracks, *tmp_path.iterdir():
        found = tt.identify_tracks(source, seed=0, device="cpu")
        assert found.method == "lattice"
        assert torch.equal(found.labels, exact.labels)
        torch.testing.assert_close(found.probability, exact.probabilities.amax(1))


def test_a_lattice_ring():
    run = tt.simulate(tt.Ring(60, 20, [0.9, 0.5]), hops=200, seed=0, device="cpu")
    diagram = run.diagram(labels=torch.arange(20))
    step, cell = np.nonzero(diagram.numpy())
    tracks = pd.DataFrame({"id": diagram.numpy()[step, cell], "time": step, "cell": cell})
    assert labels_of(tracks).tolist() == run.species[0].tolist()


@needs_files
@pytest.mark.parametrize(("name", "share"), [("light", 0.85), ("dense", 0.45)])
def test_sumo_traffic(tmp_path, name, share):
    text = gzip.decompress((TRAJECTORIES / f"sumo_two_types_{name}.fcd.xml.gz").read_bytes()).decode()
    truth = pd.Series(dict(re.findall(r'id="(\w+)".*? type="(\w+)"', text))).sort_index() == "slow"
    (tmp_path / "a.xml").write_text(re.sub(r' type="\w+"', "", text))
    found = labels_of(tmp_path / "a.xml")
    assert (found >= 0).mean() >= share
    assert (found >= 0).groupby(truth).mean().min() > 0.85 * share
    assert (found == truth)[found >= 0].mean() >= 0.98


@needs_files
@pytest.mark.parametrize(
    "name", [*(f"croma_female_{n:02}_1.txt.gz" for n in (4, 8, 16, 24)), "UX_20_1.txt", "n34_cam2.csv", "n56_cam1.csv"]
)
def test_pedestrians_are_one_crowd(name):
    found = tt.identify_tracks(TRAJECTORIES / name, seed=0)
    assert found.species_count <= 1
    assert len(found.ids) == {"UX_2": 104, "n34_": 71, "n56_": 53}.get(
        name[:4], name[13:15].isdigit() and int(name[13:15])
    )
