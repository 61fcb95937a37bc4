"""The same traffic gets the same labels on any road, and in any units."""

import numpy as np
import pandas as pd
import pytest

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
