"""Each chunk of a batch is a part of the whole run, and costs only its share."""

import numpy as np
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.lattice.last_passage import engine
from tests.support.folders import JOB, write
from tests.support.stored import assert_same_run


def test_a_chunk_plans_only_its_own_members(tmp_path, monkeypatch):
    planned = []
    plan = engine.Plan

    def counted(geometry, members, seed):
        planned.append(len(members))
        return plan(geometry, members, seed)

    monkeypatch.setattr(engine, "Plan", counted)
    tt.simulate_to(tmp_path, tt.TASEP(5, np.linspace(0.1, 1, 2000)), 3, chunk=100)
    assert sum(planned) <= 2 * 2000


@given(
    model=st.sampled_from(
        [
            tt.TASEP([3, 40, 9], [[0.5], [1e-8]], [0.9, 0.6]),  # only the second row needs 64 bits
            tt.Step([3, 40, 9], [0.9, 0.6], particle_size=[[1], [2]], update="continuous"),
            tt.Ring([[50], [90]], [2, 40, 9], [0.9, 0.6]),
        ]
    ),
    repeats=st.integers(1, 2),
    chunk=st.integers(1, 13),
)
def test_every_chunk_has_the_schema_and_the_numbers_of_the_whole(tmp_path_factory, model, repeats, chunk):
    rows = {"particles": None, "hops": 6} if isinstance(model, tt.Ring) else {"particles": 6}
    job = {"model": model, "lattices": (repeats, 1, 1), **rows}
    folder = write(tmp_path_factory.mktemp("run"), chunk=chunk, **job)
    assert len({str(pq.read_schema(path).types) for path in folder.glob("*.parquet")}) == 1
    assert_same_run(tt.load(folder, device="cpu"), tt.simulate(**JOB | job, seed=0))
