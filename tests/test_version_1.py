"""What the first release stored still opens, replays and resumes."""

import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from data.make_version_1 import OPTIONS, decay, digest, runs
from matplotlib.figure import Figure

import tasep_torch as tt
from tasep_torch.cli import main

STORED = Path(__file__).parent / "data" / "version-1"
DIGESTS = json.loads((STORED / "digests.json").read_text())


def contents(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}


def assert_same_run(run, fresh):
    for name in "trials", "species", "entry_time", "exit_time":
        torch.testing.assert_close(getattr(run, name), getattr(fresh, name), rtol=0, atol=0)


@pytest.mark.parametrize("name", DIGESTS)
def test_a_saved_result_opens_whole(name, tmp_path):
    result = tt.load(STORED / f"{name}.pt", device="cpu")
    assert type(result).__name__ == name.removesuffix("-part")
    assert {field: digest(getattr(result, field)) for field in DIGESTS[name]} == DIGESTS[name]
    assert result.seed == OPTIONS["seed"]
    assert "\n" in repr(result)
    assert isinstance(result.plot(), Figure)
    result.save(tmp_path / "again.pt")
    pd.testing.assert_frame_equal(tt.load(tmp_path / "again.pt", device="cpu").to_frame(), result.to_frame())


def test_a_saved_fit_forecasts():
    forecast = tt.load(STORED / "ODEFit.pt", device="cpu").paths([5.0], f=decay)
    assert forecast.mean.item() == pytest.approx(2 * 2.718 ** (-0.7 * 5), rel=0.3)


def test_saved_runs_replay():
    whole = tt.simulate(**runs()["batch"][0], **OPTIONS)
    assert torch.equal(tt.load(STORED / "Run.pt", device="cpu")[1, 2].diagram(), whole.diagram(5))
    rings = tt.simulate(**runs()["ring"][0], **OPTIONS)
    part = tt.load(STORED / "Run-part.pt", device="cpu")
    assert part[1:].lattice_numbers.tolist() == [3, 4]
    assert torch.equal(part[1:].diagram(1), rings.diagram(4))


@pytest.mark.parametrize("name", ["lane", "batch", "ring", "step"])
def test_a_folder_opens_replays_and_is_left_alone(name, tmp_path):
    arguments, _ = runs()[name]
    fresh = tt.simulate(**arguments, **OPTIONS)
    folder = shutil.copytree(STORED / name, tmp_path / name)
    run = tt.load(folder, device="cpu")
    assert_same_run(run, fresh)
    assert torch.equal(run.diagram(4), fresh.diagram(4))
    pd.testing.assert_frame_equal(pd.read_parquet(folder), fresh.to_frame(), check_dtype=False)
    tt.simulate_to(folder, **arguments, device="cpu")
    assert contents(folder) == contents(STORED / name)


def test_an_unfinished_folder_resumes(tmp_path):
    arguments, _ = runs()["unfinished"]
    folder = shutil.copytree(STORED / "unfinished", tmp_path / "run")
    with pytest.raises(ValueError, match="unfinished"):
        tt.load(folder)
    tt.simulate_to(folder, **arguments, device="cpu")
    fresh = tt.simulate(**arguments, **OPTIONS)
    assert_same_run(tt.load(folder, device="cpu"), fresh)
    pd.testing.assert_frame_equal(pd.read_parquet(folder), fresh.to_frame(), check_dtype=False)
    assert contents(STORED / "unfinished").items() <= contents(folder).items()


def test_a_bench_file_compares(capsys):
    main(["bench", "--compare", str(STORED / "bench.json"), str(STORED / "bench.json")])
    assert "simulate, one small lattice" in capsys.readouterr().out
