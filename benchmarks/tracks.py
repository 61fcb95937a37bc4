"""`identify_tracks` on a large file, beside pandas, which only reads it."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median

from .checks import agree, at_least
from .machine import threads
from .table import Row


def _free_driving(speed, steps):
    """Vehicles that set off a minute apart, and keep their speeds."""
    vehicle, step = np.indices((len(speed), steps)).reshape(2, -1)
    columns = {
        "id": vehicle,
        "time": 60 * vehicle + step,
        "x": (speed[vehicle] * step).round(2),
        "y": np.zeros(len(step)),
        "speed": speed[vehicle].round(2),
    }
    return pa.table(columns)


def ten_million_rows(vehicles=100_000, steps=100):
    random = np.random.default_rng(0)
    is_slow = random.random(vehicles) < 0.5
    speed = np.where(is_slow, 20, 30) * random.normal(1, 0.04, vehicles)
    rows = vehicles * steps

    with tempfile.TemporaryDirectory() as folder, threads(1):
        path = Path(folder, "tracks.csv")
        pyarrow.csv.write_csv(_free_driving(speed, steps), path)
        our_seconds, found = time_median(partial(tt.identify_tracks, path, seed=0, device="cpu"), repeats=3)
        their_seconds, table = time_median(partial(pd.read_csv, path), repeats=3)

    true_labels = np.where(is_slow, 1, 0)  # species are numbered fastest first
    at_least("Our accuracy", np.mean(found.labels.numpy() == true_labels), 0.99)
    agree("The number of rows that pandas read", len(table), rows, tolerance=0)
    job = f"identify_tracks, {rows:,} rows"
    yield Row(job, "rows/s", rows / our_seconds, "pandas.read_csv alone", rows / their_seconds, target=1 / 3)
