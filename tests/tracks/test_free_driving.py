"""Species from speeds: on simulated roads, on SUMO's, and among real pedestrians."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tasep_torch as tt
from tests.support.tracks import TRAJECTORIES, labels_of, needs_trajectories, road


@pytest.mark.parametrize("speeds", [(25,), (30, 20), (36, 25, 16)])
def test_free_drivers_are_labelled_and_the_held_up_are_not(speeds):
    tracks, species = road(speeds, 200, gap=5)
    found = tt.identify_tracks(tracks, seed=0)
    assert found.speed.tolist() == pytest.approx(speeds, rel=0.03)
    known = found.labels.numpy() >= 0
    is_right = found.labels.numpy() == species
    assert known.mean() > 0.5
    assert is_right[found.probability > 0.99].all()
    expected_errors = (1 - found.probability[known]).sum().item()
    assert (~is_right[known]).sum() <= stats.poisson.isf(1e-4, expected_errors)
    assert (found.probability[known] < 1).all()
    assert found.probability[~known].isnan().all()


def test_vehicles_that_never_meet():
    time = np.arange(20)
    rows = []
    for number, usual_speed in enumerate([10, 25] * 15):
        speed = usual_speed * (1 + number / 2000)
        rows.append(pd.DataFrame({"id": number, "t": 60 * number + time, "pos": speed * time}))
    tracks = pd.concat(rows).query("pos < 200")
    assert tt.identify_tracks(tracks).labels.tolist() == [1, 0] * 15


@needs_trajectories
@pytest.mark.parametrize(("name", "share"), [("light", 0.9), ("dense", 0.6)])
def test_sumo_traffic(tmp_path, name, share):
    text = gzip.decompress((TRAJECTORIES / f"sumo_two_types_{name}.fcd.xml.gz").read_bytes()).decode()
    truth = pd.Series(dict(re.findall(r'id="(\w+)".*? type="(\w+)"', text))).sort_index() == "slow"
    (tmp_path / "a.xml").write_text(re.sub(r' type="\w+"', "", text))
    found = labels_of(tmp_path / "a.xml")
    assert (found >= 0).mean() >= share
    assert (found >= 0).groupby(truth).mean().min() > 0.85 * share
    assert (found == truth)[found >= 0].mean() >= 0.98


@needs_trajectories
def test_four_pedestrians_on_an_oval_are_one_species():
    found = tt.identify_tracks(TRAJECTORIES / "croma_female_04_1.txt.gz", seed=0)
    assert found.labels.tolist() == [0] * 4
    frames_per_second = 25
    assert found.speed.item() * frames_per_second == pytest.approx(1.11, rel=0.1)  # their mean, by the files' source


@needs_trajectories
@pytest.mark.parametrize(
    ("name", "people"),
    [
        ("croma_female_16_1.txt.gz", 16),
        ("UX_20_1.txt", 104),
        ("n56_cam1.csv", 53),
        ("croma_female_24_1.txt.gz", 24),
        ("n34_cam2.csv", 71),
    ],
)
def test_a_crowd_in_which_nobody_walks_freely_is_undetermined(name, people):
    found = tt.identify_tracks(TRAJECTORIES / name, seed=0)
    assert found.species_count == 0
    assert found.labels.tolist() == [-1] * people
    assert "No vehicle was seen to drive freely" in repr(found)
