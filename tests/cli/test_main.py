import subprocess
import sys

import pytest

import tasep_torch as tt
from tasep_torch.cli.main import main
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", str(ROOT / "docs/demo.png")], "exists"),
        (["--out", "picture"], "names no format"),
        (["--out", "nowhere/picture.png"], "does not exist"),
        (["--seed", "-1"], "seed is -1"),
        (["--device", "abacus"], "device is 'abacus'"),
    ],
)
def test_errors_have_no_traceback(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=f"tasep-torch: .*{message}"):
        main(["demo", *arguments])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--beta", "0.5"],
        ["--model", "ring", "--alpha", "0.5"],
        ["--model", "step", "--beta", "0.5"],
        ["--model", "ring", "--species-beta", "0.5"],
    ],
)
def test_only_an_open_lattice_has_boundary_rates(tmp_path, arguments):
    with pytest.raises(SystemExit, match="needs --alpha"):
        main(["simulate", "--out", str(tmp_path / "run"), "--length", "5", "--particles", "2", *arguments])


def test_rates_by_species_reach_the_model(tmp_path):
    lane = "--length 2 --particles 3 --alpha 0.5 --hop 1 0.5 --species-beta 0.2 0.4 --species-site-rates 0.5 1"
    command = ["simulate", "--out", str(tmp_path / "run"), *lane.split()]
    with pytest.raises(SystemExit, match="once for each of the 2 species"):
        main(command)
    main([*command, "--species-site-rates", "2", "1"])
    expected = tt.TASEP(2, 0.5, [1, 0.5], species_beta=[0.2, 0.4], species_site_rates=[[0.5, 1], [2, 1]])
    assert tt.load(tmp_path / "run").model.settings() == expected.settings()


def test_the_command_loads_without_torch():
    check = "import sys, tasep_torch.cli.main; assert not {'torch', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
