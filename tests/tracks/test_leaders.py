"""The same traffic gets the same labels on any road, and in any units."""

import numpy as np
import pandas as pd
import pytest

from tasep_torch.tracks.checks import checked_tracks
from tasep_torch.tracks.io.table import Options, Table
from tasep_torch.tracks.leaders import find_leaders
from tasep_torch.tracks.stretches import cut_into_stretches
from tests.support.tracks import TRACKS, labels_of, road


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
    one_row = pd.DataFrame({"id": ["one"], "time": 5, "x": 3})
    found = labels_of(pd.concat([TRACKS.sample(frac=0.8, random_state=0), one_row]))
    assert found["one"] == -1
    assert (found[expected.index] == expected).mean() > 0.9


def on_a_curve(tracks, radius, offset=0):
    angle = tracks.x / radius
    return tracks.assign(x=(radius + offset) * np.cos(angle), y=(radius + offset) * np.sin(angle))


@pytest.mark.parametrize(
    "place",
    [
        lambda t, lane: t.assign(y=3.5 * lane),
        lambda t, lane: on_a_curve(t, 400, 3.5 * lane),
        lambda t, lane: t.assign(x=(t.x - 500) * np.cos(lane), y=(t.x - 500) * np.sin(lane)),
        lambda t, lane: t.assign(x=1000 - t.x if lane else t.x, y=0.0),
    ],
    ids=["two lanes", "two curved lanes", "a crossing", "both ways"],
)
def test_the_leader_is_the_one_ahead_on_the_same_path(place):
    """In single file, that is the vehicle that set off just before."""
    parts = [place(road(vehicles=200, gap=3, seed=lane)[0].assign(run=0, way=lane), lane) for lane in (0, 1)]
    table = pd.concat(parts).assign(id=lambda t: t.id + "/" + t.way.astype(str))
    tracks = checked_tracks(Table.of_frame("", table), Options({})).tracks
    stretches = cut_into_stretches(tracks)
    leaders, _ = find_leaders(tracks, stretches)
    is_led = stretches.vehicle % 200 > 0
    found = np.where(leaders.stretch >= 0, stretches.vehicle[leaders.stretch], -1)
    assert np.mean((found == stretches.vehicle - 1)[is_led]) > 0.98
