import json
import re
from pathlib import Path

import pytest

import tasep_torch as tt
from tasep_torch.cli.bench.workloads import _hops_from_empty
from tasep_torch.cli.main import main
from tests.support.paths import VERSION_1

STORED = VERSION_1 / "bench.json"


def test_bench_writes_and_compares(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tasep_torch.cli.bench.timing._SECONDS_EACH", 0)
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


def test_the_hops_of_evolve_are_counted_rightly():
    length = 6
    states = tt.evolve(tt.TASEP(length, 0.8, [0.9, 0.6]), range(15), lattices=10, seed=0)
    is_full = states.cells[..., :length] > 0
    departures = is_full[:, :-1] & ~is_full[:, 1:]  # no cell is left and filled again in one step
    assert _hops_from_empty(states) == pytest.approx(departures.sum().item() / 10)


def test_a_written_file_has_the_fields_of_version_1(tmp_path, monkeypatch):
    monkeypatch.setattr("tasep_torch.cli.bench.timing._SECONDS_EACH", 0)
    main(["bench", "--only", "small", "--out", str(tmp_path / "a.json")])
    written = json.loads((tmp_path / "a.json").read_text())
    stored = json.loads(STORED.read_text())
    job = "simulate, one small lattice"
    assert written["format"] == stored["format"]
    assert written["version"] == 1
    assert list(written["machine"]) == list(stored["machine"])
    assert list(written["jobs"][job]) == list(stored["jobs"][job])


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"format": "tasep_torch run"}, {"machine": None}, {"jobs": []}, {"jobs": {"a": {}}}]
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change):
    path = tmp_path / "a.json"
    path.write_text(json.dumps(json.loads(STORED.read_text()) | change))
    with pytest.raises(SystemExit, match="not a benchmark"):
        main(["bench", "--compare", str(STORED), str(path)])
