"""Species are not places."""

import numpy as np
import pandas as pd
import pytest

import tasep_torch as tt


def free_vehicles(speeds, beyond=lambda speed: speed, joins=lambda number: False, y=0.0):
    """A minute apart on 1 km. Past the middle, where some join, each has the speed `beyond` its own."""
    random = np.random.default_rng(0)
    parts = []
    for number, speed in enumerate(np.asarray(speeds) * random.normal(1, 0.03, len(speeds))):
        marks = [0, 500, 1000]
        passing = np.cumsum([0, 500 / speed, 500 / beyond(speed)])
        times = np.arange(passing[1] if joins(number) else 0, passing[2], 0.5)
        x = np.interp(times, passing, marks) + random.normal(0, 0.05, len(times))
        parts.append(pd.DataFrame({"id": f"{y}/{number}", "time": 60 * number + times, "x": x, "y": y}))
    return pd.concat(parts)


def test_one_type_under_two_limits():
    found = tt.identify_tracks(free_vehicles([30] * 60, lambda speed: speed / 2, lambda number: number % 2), seed=0)
    assert found.speed.tolist() == pytest.approx([30], rel=0.02)
    assert (found.labels == 0).all()
    assert "Speed goes with the place" in found.reading


def test_a_hill_that_keeps_the_ratios_still_shows_the_species():
    tracks = free_vehicles([30, 20] * 40, lambda speed: speed / 1.5, lambda number: number % 4 < 2)
    assert tt.identify_tracks(tracks, seed=0).labels.tolist() == [0, 1] * 40


def test_a_limit_that_caps_everyone_shows_nothing():
    tracks = free_vehicles([30, 20] * 40, lambda speed: 14, lambda number: number % 4 < 2)
    assert tt.identify_tracks(tracks, seed=0).labels.tolist() == [-1, -1, 0, 1] * 20


@pytest.mark.parametrize(
    ("speeds", "labels"),
    [([20, 13.3] * 20, [0, 1] * 20), ([20] * 40, [1] * 40), ([12] * 40, [-1] * 40)],
    ids=["both types, slower", "only the slow type", "either type"],
)
def test_a_road_that_shares_no_vehicle(speeds, labels):
    tracks = pd.concat([free_vehicles([30, 20] * 20), free_vehicles(speeds, y=500)])
    assert tt.identify_tracks(tracks, seed=0).labels.tolist() == [0, 1] * 20 + labels


def test_types_that_set_off_together_follow_nobody():
    assert (
        tt.identify_tracks(free_vehicles([20] * 5 + [30] * 8 + [20] * 7), seed=0).labels.tolist()
        == [1] * 5 + [0] * 8 + [1] * 7
    )


def test_a_lone_stranger_is_undetermined():
    assert tt.identify_tracks(free_vehicles([30] * 40 + [9]), seed=0).labels.tolist() == [0] * 40 + [-1]


def test_bad_receivers_are_no_species():
    tracks = free_vehicles([28] * 60)
    is_bad = tracks.id.str.endswith(("1", "4", "7"))
    tracks.loc[is_bad, "x"] += np.random.default_rng(1).normal(0, 5, is_bad.sum())
    found = tt.identify_tracks(tracks, seed=0)
    assert found.speed.tolist() == pytest.approx([28], rel=0.02)
    assert (found.labels == 0).sum() >= 42


@pytest.mark.parametrize("y", [-3.5, 3.5])
def test_lanes_side_by_side_are_one_place(y):
    tracks = pd.concat([free_vehicles([30] * 20), free_vehicles([20] * 20, y=y)])
    assert tt.identify_tracks(tracks, seed=0).labels.tolist() == [0] * 20 + [1] * 20
