"""`identify_tracks` on a large file, beside merely reading it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import tasep_torch as tt

from .harness import Row, agree, threads, timed


def ten_million_rows(vehicles=100_000, steps=100):
    random = np.random.default_rng(0)
    slow = random.random(vehicles) < 0.5
    vehicle, step = np.indices((vehicles, steps)).reshape(2, -1)
    speed = np.where(slow, 20, 30) * random.normal(1, 0.04, vehicles)
    columns = {
        "id": vehicle,
        "time": 60 * vehicle + step,
        "x": (speed[vehicle] * step).round(2),
        "y": step * 0.0,
        "speed": speed[vehicle].round(2),
    }
    with tempfile.TemporaryDirectory() as folder, threads(1):
        path = Path(folder, "tracks.csv")
        pyarrow.csv.write_csv(pa.table(columns), path)
        ours, found = timed(lambda: tt.identify_tracks(path, seed=0, device="cpu"), 3)
        theirs, _ = timed(lambda: pd.read_csv(path), 3)
    agree("accuracy", (found.labels.numpy() == slow).mean(), 1, 0.01)
    yield Row(
        "identify_tracks, ten million rows", "rows/s", len(step) / ours, "pandas.read_csv", len(step) / theirs, 0.5
    )
