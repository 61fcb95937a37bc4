"""Tracks for the tests."""

import numpy as np
import pandas as pd
import pytest

import tasep_torch as tt
from tasep_torch.tracks.io.columns import columns_of
from tasep_torch.tracks.io.containers import open_file
from tasep_torch.tracks.io.table import Options
from tests.support.paths import SHARED

TRAJECTORIES = SHARED / "data" / "trajectories"
needs_trajectories = pytest.mark.skipif(not TRAJECTORIES.exists(), reason="no real trajectories")


def road(speeds=(30, 20), vehicles=60, gap=9, seed=0):
    """1 km of one lane, on which followers keep 1.5 s behind, by Newell's rule. Gives the tracks and the species."""
    random = np.random.default_rng(seed)
    species = random.integers(len(speeds), size=vehicles)
    free_speeds = np.take(speeds, species) * random.normal(1, 0.04, vehicles)
    starts = np.cumsum(2 + random.exponential(gap, vehicles))
    marks = np.linspace(0, 1000, 101)
    passing_times = np.zeros(len(marks))  # of the latest vehicle
    rows = []
    for number, (start, speed) in enumerate(zip(starts, free_speeds, strict=True)):
        if_free = start + np.cumsum(10 / speed * random.normal(1, 0.02, len(marks)))
        passing_times = np.maximum(if_free, passing_times + 1.5)
        times = np.arange(np.ceil(passing_times[0]), passing_times[-1]).astype(int)
        positions = np.interp(times, passing_times, marks).round(2)
        rows.append(pd.DataFrame({"id": f"car{number}", "time": times, "x": positions}))
    return pd.concat(rows, ignore_index=True), species


TRACKS, _ = road()


def labels_of(source, **options):
    """Each vehicle's species by its id, and −1 where that is undetermined."""
    table = tt.identify_tracks(source, seed=0, **options).to_frame()
    return table.set_index("id")["species"].fillna(-1).sort_index()


def read_file(path):
    """Its columns, before the tracks are checked."""
    options = Options(columns={})
    return pd.DataFrame(columns_of(open_file(path, options), options).values).astype({"id": str})
