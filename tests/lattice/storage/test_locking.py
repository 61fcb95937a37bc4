"""Two writers cannot mix a folder, and one that fails leaves nothing behind."""

import multiprocessing
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.storage import streaming
from tests.support.folders import JOB, assert_holds, write
from tests.surveys import storage as survey


def test_a_second_writer_is_turned_away(tmp_path, monkeypatch):
    at_work = threading.Event()
    may_go_on = threading.Event()
    write_chunk = streaming.write_chunk

    def slowly(*arguments):
        at_work.set()
        assert may_go_on.wait(60)
        write_chunk(*arguments)

    monkeypatch.setattr(streaming, "write_chunk", slowly)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(write, tmp_path)
        assert at_work.wait(60)
        try:
            with pytest.raises(FileExistsError, match="Another writer"):
                write(tmp_path, seed=None)
            with pytest.raises(ValueError, match="another seed"):
                write(tmp_path, seed=1)
        finally:
            may_go_on.set()
        first.result()
    assert_holds(tmp_path)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a process that has used a GPU cannot fork")
@pytest.mark.parametrize("locks", [True, False], ids=["locks", "locks ignored"])
def test_racing_writers_never_mix_a_folder(tmp_path, monkeypatch, locks):
    if not locks:
        monkeypatch.setattr("fcntl.flock", lambda *arguments: None)
    outcomes = survey.race_writers(tmp_path, 4, multiprocessing.get_context("fork").Process)
    # Without a lock the writers may stop each other, and the survey resumes their run.
    assert set(outcomes) <= ({"one run"} if locks else {"one run", "resumed"})


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"particles": 10**5, "lattices": 10**9, "chunk": 10**9}, MemoryError, "pass a smaller chunk"),
        ({"model": tt.Ring(10, [5, 10]), "particles": None, "hops": 5, "lattices": 1}, ValueError, "empty or full"),
        ({"model": tt.Ring(10, 5), "particles": None, "hops": 2**31}, ValueError, "hops is 2147483648"),
        ({"lattices": ()}, ValueError, r"lattices is \(\)"),
        ({"chunk": 0}, ValueError, "chunk is 0"),
    ],
)
def test_a_refused_job_leaves_nothing(tmp_path, change, error, message):
    with pytest.raises(error, match=message):
        write(tmp_path / "new" / "run", **{"chunk": 1} | change)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", ["new/run", "."])
@pytest.mark.parametrize("room", [10, 1000], ids=["no settings", "no chunk"])
def test_a_job_that_fails_before_its_first_chunk_leaves_nothing(tmp_path, folder, room):
    tt.simulate(**JOB)  # so that no kernel is being cached under the limit
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="no room"):
            write(tmp_path / folder, chunk=10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_the_default_chunk_fits_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("tasep_torch.core.devices.free_host_memory", lambda: 2**25)
    job = {"particles": 100, "lattices": 30_000}
    with pytest.raises(MemoryError):
        write(tmp_path, chunk=30_000, **job)
    write(tmp_path, chunk=None, **job)
    assert len(pd.read_parquet(tmp_path, columns=["lattice"])) == 3_000_000
