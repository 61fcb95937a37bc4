import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

from tasep_torch.cli.main import main
from tests.support.paths import ROOT


def test_the_demo_identifies_the_traffic_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("tasep-demo.png").write_text("mine")
    main(["demo"])
    scores = re.findall(r"^(?:EM|Gibbs) .* (\d+)$", capsys.readouterr().out, re.MULTILINE)
    assert len(scores) == 2
    assert all(int(score) >= 90 for score in scores)
    assert Path("tasep-demo.png").read_text() == "mine"
    assert imread("tasep-demo-2.png").std() > 0.1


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


def test_the_command_loads_without_torch():
    check = "import sys, tasep_torch.cli.main; assert not {'torch', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_the_paper_is_reproduced(tmp_path):
    figure = tmp_path / "figure.png"
    command = [sys.executable, "-X", "utf8", "-m", "scripts.reproduce_paper", "--diagrams", "200", "--figure", figure]
    printed = subprocess.check_output(command, cwd=ROOT, encoding="utf-8")
    right, error = map(float, re.search(r"the last sweep +([\d.]+) ± ([\d.]+) +95.7", printed).groups())
    assert abs(right - 95.1) < 4 * error
    assert figure.exists()


def test_bench_writes_and_compares(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tasep_torch.cli.bench._SECONDS_EACH", 0)
    main(["bench", "--only", "L = 20", "small", "--out", "a.json"])
    report = json.loads(Path("a.json").read_text())
    assert list(report["jobs"]) == ["simulate, L = 20", "simulate, one small lattice"]
    assert report["jobs"]["simulate, L = 20"]["peak_bytes"] > 2**24
    report["jobs"]["simulate, L = 20"]["rate"] *= 50
    report["machine"]["torch"] = "99"
    Path("b.json").write_text(json.dumps(report))
    main(["bench", "--compare", "a.json", "b.json"])
    assert re.search(r"torch: .* -> 99\n.*\n.*L = 20.* 50.00\n.*1.00 \(noise\)", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="not a benchmark"):
        main(["bench", "--compare", "a.json", __file__])
