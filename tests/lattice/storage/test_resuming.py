"""Resuming finds damaged and foreign chunks and settings, and loses nothing."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice import simulate as simulation
from tests.support.folders import JOB, SECOND, assert_holds, each_version, replace_text, write
from tests.support.stored import contents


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


def test_stray_chunks_are_refused_and_kept(tmp_path):
    name = "lattices-0000000012.parquet"
    write(tmp_path)
    stray = shutil.copy(tmp_path / SECOND, tmp_path / name)
    for call in tt.load, write:
        with pytest.raises(ValueError, match=f"{name}.*move them out"):
            call(tmp_path)
    stray.rename(stray.with_name(f"_{stray.name}"))
    assert len(tt.load(tmp_path)) == 10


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
