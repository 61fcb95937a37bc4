"""Small runs on disk, for the tests of storage."""

import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

import tasep_torch as tt
from tests.support.stored import assert_same_run

LANE = tt.TASEP(20, 0.8, [0.9, 0.6])
JOB = {"model": LANE, "particles": 12, "lattices": 10, "device": "cpu"}
SECOND = "lattices-0000000004.parquet"
each_version = pytest.mark.parametrize("version", [1, 2])


def write(folder, version=2, chunk=4, seed=0, **job):
    """A run's folder. For version 1, what version 2 adds is taken out."""
    tt.simulate_to(folder, **JOB | job, chunk=chunk, seed=seed)
    if version == 1:
        settings = json.loads((folder / "_run.json").read_text())
        del settings["identity"]
        (folder / "_run.json").write_text(json.dumps(settings | {"version": 1}))
        for path in folder.glob("*.parquet"):
            pq.write_table(pq.read_table(path).replace_schema_metadata(), path, write_page_checksum=True)
    return folder


def assert_holds(folder, seed=0, **job):
    fresh = tt.simulate(**JOB | job, seed=seed)
    assert_same_run(tt.load(folder, device="cpu"), fresh)
    pd.testing.assert_frame_equal(pd.read_parquet(folder), fresh.to_frame(), check_dtype=False)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
