"""What the first release stored still opens, replays and resumes."""

import shutil

import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure

import tasep_torch as tt
from tasep_torch.cli.main import main
from tests.data.make_version_1 import OPTIONS, decay, digest, runs
from tests.support.paths import VERSION_1
from tests.support.stored import DIGESTS, assert_same_run, contents


@pytest.mark.parametrize("name", DIGESTS)
def test_a_saved_result_opens_whole(name, tmp_path):
    result = tt.load(VERSION_1 / f"{name}.pt", device="cpu")
    assert type(result).__name__ == name.removesuffix("-part")
    assert {field: digest(getattr(result, field)) for field in DIGESTS[name]} == DIGESTS[name]
    assert result.seed == OPTIONS["seed"]
    assert "\n" in repr(result)
    assert isinstance(result.plot(), Figure)
    result.save(tmp_path / "again.pt")
    pd.testing.assert_frame_equal(tt.load(tmp_path / "again.pt", device="cpu").to_frame(), result.to_frame())


def test_a_saved_fit_forecasts():
    forecast = tt.load(VERSION_1 / "ODEFit.pt", device="cpu").paths([5.0], f=decay)
    assert forecast.mean.item() == pytest.approx(2 * 2.718 ** (-0.7 * 5), rel=0.3)


def test_saved_runs_replay():
    whole = tt.simulate(**runs()["batch"][0], **OPTIONS)
    assert torch.equal(tt.load(VERSION_1 / "Run.pt", device="cpu")[1, 2].diagram(), whole.diagram(5))
    rings = tt.simulate(**runs()["ring"][0], **OPTIONS)
    part = tt.load(VERSION_1 / "Run-part.pt", device="cpu")
    assert part[1:].lattice_numbers.tolist() == [3, 4]
    assert torch.equal(part[1:].diagram(1), rings.diagram(4))


@pytest.mark.parametrize("name", ["lane", "batch", "ring", "step"])
def test_a_folder_opens_replays_and_is_left_alone(name, tmp_path):
    arguments, _ = runs()[name]
    fresh = tt.simulate(**arguments, **OPTIONS)
    folder = shutil.copytree(VERSION_1 / name, tmp_path / name)
    run = tt.load(folder, device="cpu")
    assert_same_run(run, fresh)
    assert torch.equal(run.diagram(4), fresh.diagram(4))
    pd.testing.assert_frame_equal(pd.read_parquet(folder), fresh.to_frame(), check_dtype=False)
    tt.simulate_to(folder, **arguments, device="cpu")
    assert contents(folder) == contents(VERSION_1 / name)


def test_an_unfinished_folder_resumes(tmp_path):
    arguments, _ = runs()["unfinished"]
    folder = shutil.copytree(VERSION_1 / "unfinished", tmp_path / "run")
    with pytest.raises(ValueError, match="unfinished"):
        tt.load(folder)
    tt.simulate_to(folder, **arguments, device="cpu")
    fresh = tt.simulate(**arguments, **OPTIONS)
    assert_same_run(tt.load(folder, device="cpu"), fresh)
    pd.testing.assert_frame_equal(pd.read_parquet(folder), fresh.to_frame(), check_dtype=False)
    assert contents(VERSION_1 / "unfinished").items() <= contents(folder).items()


def test_a_bench_file_compares(capsys):
    main(["bench", "--compare", str(VERSION_1 / "bench.json"), str(VERSION_1 / "bench.json")])
    assert "simulate, one small lattice" in capsys.readouterr().out
