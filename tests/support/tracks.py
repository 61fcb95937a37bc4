"""Tracks for the tests."""

import numpy as np
import pandas as pd


def road(speeds=(30, 20), vehicles=60, gap=9, seed=0):
    """Followers keep 1.5 s behind, by Newell's rule. Gives the tracks and the species."""
    random = np.random.default_rng(seed)
    species = random.integers(len(speeds), size=vehicles)
    wishes = np.take(speeds, species) * random.normal(1, 0.04, vehicles)
    marks, ahead, rows = np.linspace(0, 1000, 101), 0, []
    for number, (start, wish) in enumerate(zip(np.cumsum(2 + random.exponential(gap, vehicles)), wishes, strict=True)):
        ahead = np.maximum(start + np.cumsum(10 / wish * random.normal(1, 0.02, 101)), ahead + 1.5)
        times = np.arange(np.ceil(ahead[0]), ahead[-1]).astype(int)
        rows.append(pd.DataFrame({"id": f"car{number}", "time": times, "x": np.interp(times, ahead, marks).round(2)}))
    return pd.concat(rows, ignore_index=True), species


TRACKS, SPECIES = road()
