import subprocess
import sys

import pytest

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
    [[], ["--beta", "0.5"], ["--model", "ring", "--alpha", "0.5"], ["--model", "step", "--beta", "0.5"]],
)
def test_only_an_open_lattice_has_boundary_rates(tmp_path, arguments):
    with pytest.raises(SystemExit, match="needs --alpha"):
        main(["simulate", "--out", str(tmp_path / "run"), "--length", "5", "--particles", "2", *arguments])


def test_the_command_loads_without_torch():
    check = "import sys, tasep_torch.cli.main; assert not {'torch', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
