import re
import subprocess
import sys
from pathlib import Path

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


def test_the_paper_is_reproduced(tmp_path):
    figure = tmp_path / "figure.png"
    command = [sys.executable, "-X", "utf8", "-m", "scripts.reproduce_paper", "--diagrams", "200", "--figure", figure]
    printed = subprocess.check_output(command, cwd=ROOT, encoding="utf-8")
    right, error = map(float, re.search(r"the last sweep +([\d.]+) ± ([\d.]+) +95.7", printed).groups())
    assert abs(right - 95.1) < 4 * error
    assert figure.exists()
