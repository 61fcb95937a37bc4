"""Nothing that is stored can be mixed, damaged or lost unnoticed."""

import errno
import json
import multiprocessing
import os
import resource
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.core import host_memory
from tasep_torch.core.files import new_file
from tasep_torch.lattice import simulate as simulation
from tasep_torch.lattice.last_passage import engine
from tasep_torch.lattice.storage import streaming
from tests.support.paths import VERSION_1
from tests.support.stored import assert_same_run, contents
from tests.surveys import storage as survey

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


@pytest.fixture
def simulated(monkeypatch):
    """The number of waits in each call to the kernels."""
    waits = []
    run = simulation.Simulator.run

    def counted(self, numbers):
        waits.append(len(numbers) * self.job.rows * self.width)
        return run(self, numbers)

    monkeypatch.setattr(simulation.Simulator, "run", counted)
    return waits


# Writers


def test_a_second_writer_is_turned_away(tmp_path, monkeypatch):
    at_work, may_go_on = threading.Event(), threading.Event()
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


@pytest.mark.parametrize("links", [True, False], ids=["links", "no links"])
def test_a_file_never_replaces_one_that_appeared_meanwhile(tmp_path, monkeypatch, links):
    def unsupported(*arguments):
        raise PermissionError(errno.EPERM, "no links here")

    def race(path):
        with new_file(path) as file:
            file.write(b"ours")
            (tmp_path / "taken").write_text("theirs")

    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    with pytest.raises(FileExistsError, match="taken exists; remove it"):
        race(tmp_path / "taken")
    race(tmp_path / "free")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"taken": "theirs", "free": "ours"}


# Chunks


def from_another_run(**change):
    return lambda folder, version: (write(folder.with_name("other"), version, **change) / SECOND).read_bytes()


SPOILERS = {
    "seed": from_another_run(seed=1),
    "model": from_another_run(model=tt.TASEP(20, 0.7, [0.9, 0.6])),
    "particles": from_another_run(particles=6),
    "chunk": from_another_run(chunk=2),
    "renamed": lambda folder, version: (folder / "lattices-0000000000.parquet").read_bytes(),
    "cut": lambda folder, version: (folder / SECOND).read_bytes()[:-9],
    "empty": lambda folder, version: b"",
    "other table": lambda folder, version: pd.DataFrame({"mine": [1]}).to_parquet(),
}


@each_version
@pytest.mark.parametrize("how", SPOILERS)
def test_a_bad_chunk_is_named_redone_and_kept(tmp_path, version, how, caplog):
    folder = write(tmp_path / "run", version)
    bad = SPOILERS[how](folder, version)
    (folder / SECOND).write_bytes(bad)
    with pytest.raises(ValueError, match=f"{SECOND}.*call simulate_to again"):
        tt.load(folder)
    assert len(tt.load(folder, lattices=range(4))) == 4
    tt.simulate_to(folder, **JOB)
    assert SECOND in caplog.text
    assert_holds(folder)
    assert [path.read_bytes() for path in folder.glob("*.set-aside")] == [bad]


def one_slow_member(hop):
    hops = np.full((200, 1), 0.5)
    hops[77] = hop
    return hops


RARELY_RANDOM = tt.TASEP(500, 1, [1, 0.5], [1 - 1e-4, 1e-4])
LATE_MIX = {"length": 2000, "alpha": 0.5, "hop": [0.9, 0.6], "mix_step": 20_000}


@pytest.mark.parametrize(
    ("job", "change"),
    [
        ({"model": RARELY_RANDOM, "particles": 200}, {"seed": 1}),
        ({"model": tt.TASEP(1, 1, 0.99), "particles": 1}, {"model": tt.TASEP(1, 1, 0.9)}),
        (
            {"model": tt.TASEP(500, 0.5, one_slow_member(0.5)), "particles": 200},
            {"model": tt.TASEP(500, 0.5, one_slow_member(0.4))},
        ),
        (
            {"model": tt.Ring(1000, 300, one_slow_member(0.5)), "particles": None, "hops": 300},
            {"model": tt.Ring(1000, 300, one_slow_member(0.4))},
        ),
        (
            {"model": tt.TASEP(**LATE_MIX, mix=[[0.5, 0.5], [0.5, 0.5]]), "particles": 10_000, "lattices": 1},
            {"model": tt.TASEP(**LATE_MIX, mix=[[0.5, 0.5], [0.1, 0.9]])},
        ),
    ],
    ids=["nearly deterministic", "short", "one lane differs", "one ring differs", "late rows differ"],
)
def test_a_replay_finds_what_one_lattice_would_not_show(tmp_path, job, change):
    job = {"lattices": 200, "chunk": 200} | job
    folder = write(tmp_path / "run", 1, **job)
    tt.load(folder)
    shutil.copy(write(tmp_path / "other", 1, **job | change) / "lattices-0000000000.parquet", folder)
    with pytest.raises(ValueError, match="belongs to another run"):
        tt.load(folder)


@pytest.mark.parametrize(("version", "most"), [(1, 0.1), (2, 0)])
def test_a_finished_folder_is_not_simulated_again(tmp_path, simulated, version, most):
    job = {"model": tt.TASEP(500, 0.5, 0.5), "particles": 256, "lattices": 512}
    write(tmp_path, version, chunk=256, **job)
    whole = sum(simulated)
    simulated.clear()
    tt.simulate_to(tmp_path, **job)
    assert sum(simulated) <= most * whole


@pytest.mark.parametrize("name", ["labels.parquet", "lattices-4.parquet", "old/table"])
def test_a_users_own_tables_are_noticed_and_do_not_stop_a_run(tmp_path, name, caplog):
    write(tmp_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "notes.txt").write_text("harmless")
    shutil.copy(tmp_path / SECOND, tmp_path / name)
    write(tmp_path)
    assert len(tt.load(tmp_path)) == 10
    assert [name in message and "notes" not in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize("spoil", [Path.mkdir, lambda path: path.symlink_to("nowhere")])
def test_a_chunk_that_is_no_file_is_redone(tmp_path, spoil):
    write(tmp_path)
    expected = tt.load(tmp_path).trials
    (tmp_path / SECOND).unlink()
    spoil(tmp_path / SECOND)
    write(tmp_path)
    assert torch.equal(tt.load(tmp_path).trials, expected)


def test_a_result_may_have_the_longest_name(tmp_path):
    tt.simulate(tt.TASEP(3, 0.5), 2).save(tmp_path / ("n" * 255))
    assert len(tt.load(tmp_path / ("n" * 255))) == 1


def test_stray_chunks_are_refused_and_kept(tmp_path):
    name = "lattices-0000000012.parquet"
    write(tmp_path)
    stray = shutil.copy(tmp_path / SECOND, tmp_path / name)
    for call in tt.load, write:
        with pytest.raises(ValueError, match=f"{name}.*move them out"):
            call(tmp_path)
    stray.rename(stray.with_name(f"_{stray.name}"))
    assert len(tt.load(tmp_path)) == 10


# Settings


@each_version
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"seed": 0', '"seed": 1'),
        ("0.8", "0.9"),
        ('"chunk": 4', '"chunk": 2'),
        ('"chunk": 4', '"chunk": 0'),
        ('"rows": 12', '"rows": 13'),
        ('"seed"', '"seec"'),
        ("TASEP", "TASEQ"),
        ("[10]", "[11]"),
        ("4}", "4"),
    ],
)
def test_damaged_settings_cost_no_chunk(tmp_path, version, old, new):
    write(tmp_path, version)
    replace_text(tmp_path / "_run.json", old, new)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"_run\.json"):
        tt.load(tmp_path)
    with pytest.raises(ValueError, match=r"_run\.json"):
        tt.simulate_to(tmp_path, **JOB)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("text", [b"", b"[1]", b"null", b"{}", b"\xff\xfe\x00"])
def test_settings_that_are_no_object_are_refused(tmp_path, text):
    (write(tmp_path) / "_run.json").write_bytes(text)
    with pytest.raises(ValueError, match=r"_run\.json is damaged.*restore"):
        tt.load(tmp_path)


def test_chunks_that_any_seed_would_give_do_not_vouch_for_a_damaged_one(tmp_path):
    job = {"model": tt.TASEP(5, 1, 0.99), "particles": 2, "lattices": 60}
    write(tmp_path, 1, chunk=1, **job)
    replace_text(tmp_path / "_run.json", '"seed": 0', '"seed": 4')
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="pass that as seed"):
        tt.simulate_to(tmp_path, **job)
    assert contents(tmp_path) == before


@each_version
def test_the_caller_settles_whether_a_lone_chunk_or_the_settings_are_foreign(tmp_path, version):
    folder = write(tmp_path / "run", version, chunk=10)
    shutil.copy(write(tmp_path / "other", version, chunk=10, seed=1) / "lattices-0000000000.parquet", folder)
    with pytest.raises(ValueError, match="pass that as seed"):
        tt.simulate_to(folder, **JOB)
    tt.simulate_to(folder, **JOB, seed=0)
    assert_holds(folder)


# Flipped and missing bytes


@pytest.mark.parametrize("name", survey.TARGETS)
def test_no_flip_or_cut_changes_what_is_loaded(tmp_path, name):
    outcomes = survey.damage(survey.target(name, tmp_path), 60, np.random.default_rng(0))
    # Version 1 has bytes that mean nothing, such as padding.
    assert set(outcomes) <= ({"refused", "unchanged"} if "version 1" in name else {"refused"})


def test_each_flip_in_the_headers_of_an_old_result_is_harmless_or_refused(tmp_path):
    target = survey.target("result, version 1", tmp_path)
    entry = target.content.rindex(b"PK\x01\x02", 0, target.content.rindex(b"data/0"))
    flips = [survey.flipped(target.content, bit) for bit in range(8 * entry, 8 * (entry + 46))]
    assert {survey.outcome(target, content) for content in flips} == {"refused", "unchanged"}


def test_results_load_whatever_torch_says_of_checksums(tmp_path):
    run = tt.simulate(**JOB)
    torch.serialization.set_crc32_options(False)
    try:
        run.save(tmp_path / "new.pt")
        torch.save(torch.load(VERSION_1 / "Run.pt"), tmp_path / "old.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same_run(tt.load(tmp_path / "new.pt", device="cpu"), run)
    assert_same_run(tt.load(tmp_path / "old.pt"), tt.load(VERSION_1 / "Run.pt"))


def test_load_names_what_it_cannot_do(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.pt does not exist"):
        tt.load(tmp_path / "nothing.pt")
    with pytest.raises(ValueError, match="holds a Measurement; leave it out"):
        tt.load(VERSION_1 / "Measurement.pt", lattices=range(1))
    with pytest.raises(ValueError, match=r"within range\(6\)"):
        tt.load(VERSION_1 / "Run.pt", lattices=range(7))


def test_a_range_of_a_file_is_that_of_a_folder():
    of_file, of_folder = (tt.load(VERSION_1 / name, lattices=range(2, 5)) for name in ("Run.pt", "batch"))
    pd.testing.assert_frame_equal(of_file.to_frame(), of_folder.to_frame())
    assert torch.equal(of_file.diagram(2), of_folder.diagram(2))


# Refused jobs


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


# Batches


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
