import runpy

import numpy as np
import pandas as pd
import pytest

import tasep_torch as tt
from tests.support.paths import ROOT

EXAMPLES = ROOT / "scripts" / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example", "counts.csv"])
    return lambda name: runpy.run_path(EXAMPLES / f"{name}.py")


def scores(fit, truth):
    draws = fit.theta.flatten(0, 1).cpu().numpy()
    return abs(draws.mean(0) - np.asarray(truth)) / draws.std(0)


def test_changing_traffic(example):
    names = example("changing_traffic")
    assert scores(names["fit"], names["RATE"]) < 4
    assert names["fit"].theta.std() < 0.1 * names["RATE"]


def test_competing_clusters(example):
    names = example("competing_clusters")
    assert scores(names["fit"], names["theta"]).max() < 4
    assert (names["fit"].labels == names["sample"].labels).double().mean() > 0.9


def test_virus_variants(example):
    drawn = tt.draw_ode_mixture(
        tt.constant_growth, range(40), [0, -3, -4], [0.08, 0.12], components=tt.Counts(), sigma=0.1, seed=0
    )
    table = pd.DataFrame(drawn.data.cpu().numpy(), pd.date_range("2022-04-17", periods=40, name="date"), list("ABC"))
    table.melt(var_name="variant", value_name="sequences", ignore_index=False).to_csv("counts.csv")
    assert scores(example("virus_variants")["fit"], [0.08, 0.12]).max() < 4
