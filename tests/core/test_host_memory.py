"""The memory check heeds the limits of the process and of its container."""

import resource

import psutil
import pytest

import tasep_torch as tt
from tasep_torch.core import host_memory
from tests.support.folders import JOB, LANE


@pytest.mark.parametrize(("limit", "used"), [(resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")])
def test_a_job_over_a_ulimit_is_refused(limit, used):
    tt.simulate(**JOB)
    before = resource.getrlimit(limit)
    resource.setrlimit(limit, (getattr(psutil.Process().memory_info(), used) + 2**28, before[1]))
    try:
        with pytest.raises(MemoryError, match=r"0\.[23] GiB are free"):
            tt.simulate(LANE, 1000, 50_000, device="cpu")
    finally:
        resource.setrlimit(limit, before)


@pytest.mark.parametrize(
    ("line", "tree", "limit", "usage"),
    [
        ("0::/job/step", "", "memory.max", "anon 300\nfile 600\nshmem 100"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_cache 600\ntotal_rss 400"),
    ],
)
def test_the_limit_of_a_cgroup_above_is_heeded(tmp_path, monkeypatch, line, tree, limit, usage):
    job = tmp_path / tree / "job"
    (job / "step").mkdir(parents=True)
    (job / "step" / limit).write_text("max\n")
    (job / limit).write_text("1000\n")
    (job / "memory.stat").write_text(usage)
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(host_memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(host_memory, "_CGROUP_MOUNT", tmp_path)
    assert host_memory.free_host_memory() == 600
