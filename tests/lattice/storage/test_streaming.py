"""Runs on disk, and over several ranks."""

import json
import resource
import subprocess
import sys
import time

import pandas as pd
import pytest
import torch

import tasep_torch as tt
from tasep_torch.cli.main import main
from tests.support.lattices import PAPER, fields
from tests.support.paths import ROOT

COMMAND = "simulate --length 20 --alpha 0.8 --hop 0.9 0.6 --particles 100 --seed 3 --device cpu".split()  # noqa: SIM905
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


@pytest.mark.parametrize("chunk", [1, 4, None])
@pytest.mark.parametrize(
    ("model", "size"),
    [
        (tt.TASEP([20, 40, 7], [0.8, 0.1, 3], [0.9, 0.6], update="continuous"), {"particles": 30}),
        (tt.Ring(30, [5, 20, 9], [0.9, 0.6]), {"hops": 30}),
    ],
)
def test_chunks_change_nothing(tmp_path, model, size, chunk):
    whole = tt.simulate(model, **size, lattices=(3, 3), seed=1)
    tt.simulate_to(tmp_path, model, **size, lattices=(3, 3), seed=1, chunk=chunk)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path), whole.to_frame(), check_dtype=False)
    assert torch.equal(tt.load(tmp_path).exit_time, whole.exit_time)
    assert torch.equal(tt.load(tmp_path, lattices=range(3, 8)).diagram(2), whole.diagram(5))


def test_a_killed_run_resumes_to_the_same_result(tmp_path):
    arguments = [*COMMAND, "--lattices", "30000", "--chunk", "100", "--out", str(tmp_path)]
    process = subprocess.Popen([sys.executable, "-m", "tasep_torch", *arguments], cwd=ROOT)
    while len(list(tmp_path.glob("*.parquet"))) < 3 and process.poll() is None:
        time.sleep(0.002)
    process.kill()
    process.wait()
    (tmp_path / ".lattices-0000029900.parquet.0.partial").write_text("half")
    with pytest.raises(ValueError, match=r"unfinished.*resume"):
        tt.load(tmp_path)
    main(arguments)
    assert torch.equal(fields(tt.load(tmp_path)), fields(tt.simulate(PAPER, 100, 30_000, seed=3)))
    assert not list(tmp_path.glob(".*"))


def test_a_full_disk_keeps_the_finished_chunks(tmp_path):
    tt.simulate_to(tmp_path, PAPER, 100, 300, chunk=100)
    expected = fields(tt.load(tmp_path))
    (tmp_path / "lattices-0000000200.parquet").unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"no room.*Finished files are kept"):
            tt.simulate_to(tmp_path, PAPER, 100, 300)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(list(tmp_path.iterdir())) == 3
    tt.simulate_to(tmp_path, PAPER, 100, 300)
    assert torch.equal(fields(tt.load(tmp_path)), expected)


def test_other_settings_and_other_folders_are_refused(tmp_path):
    tt.simulate_to(tmp_path / "run", PAPER, 10, 5, seed=0)
    for change, message in (
        ({"seed": 1}, "seed"),
        ({"particles": 11}, "particles"),
        ({"model": tt.TASEP(20, 0.7)}, "model"),
    ):
        with pytest.raises(ValueError, match=f"another {message}"):
            tt.simulate_to(**{"folder": tmp_path / "run", "model": PAPER, "particles": 10, "lattices": 5, **change})
    with pytest.raises(FileExistsError, match="other files"):
        tt.simulate_to(tmp_path, PAPER, 10)
    (tmp_path / "run/_run.json").write_text(json.dumps({"format": "tasep_torch run", "version": 99}))
    with pytest.raises(ValueError, match="upgrade"):
        tt.load(tmp_path / "run")


def test_two_ranks_give_the_numbers_of_one(tmp_path, unused_port):
    script = ROOT / "tests" / "support" / "shared_job.py"
    for name, launcher in ("one", [sys.executable]), ("two", [*TORCHRUN, f"--master-port={unused_port}"]):
        subprocess.run([*launcher, script, tmp_path / name], cwd=ROOT, check=True, timeout=200)
    for rank in "01":
        for ours, alone in zip(torch.load(tmp_path / f"two-{rank}"), torch.load(tmp_path / "one-0"), strict=True):
            assert torch.equal(ours, alone)
    errors = [json.loads((tmp_path / f"two-errors-{rank}").read_text()) for rank in "01"]
    assert errors[1] == [
        "MemoryError: too large",
        "Unusual: 1 and 2",
        "RuntimeError: A species with a s",
        "OSError: no room",
        "OSError: no room",
    ]
    assert errors[0] == [
        "MemoryError: On rank 1: too large",
        "ValueError: On rank 1: 1 and 2",
        "RuntimeError: On rank 1: A speci",
        "OSError: On rank 1: no room",
        "OSError: On rank 1: no room",
    ]
    # Rank 0 wrote one chunk of its fifty, and stopped with the other.
    assert sorted(path.name for path in (tmp_path / "two-failed").iterdir()) == [
        "_run.json",
        "lattices-0000000000.parquet",
    ]
