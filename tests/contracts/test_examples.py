import runpy

import numpy as np
import pandas as pd
import pytest

import tasep_torch as tt
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixtures import assert_mean_and_sd
from tests.support.paths import ROOT

EXAMPLES = ROOT / "scripts" / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example", "counts.csv"])
    return lambda name: runpy.run_path(EXAMPLES / f"{name}.py")


def assert_covers(fit, truth):
    """This alone would pass for θ left at its prior, so each test also checks what the data add."""
    draws = fit.theta.flatten(0, 1).cpu().numpy()
    assert (abs(draws.mean(0) - np.asarray(truth)) < 4 * draws.std(0)).all()


@pytest.mark.parametrize("update", ["parallel", "continuous"])
def test_changing_traffic(example, update):
    names = example("changing_traffic")
    run = names["simulate_traffic"](update)
    assert run.entry_time.max() < names["MIX_END"]
    fit = names["learn_rate"](run.diagram(interval=names["INTERVALS"][update]) > 0, update)
    assert_covers(fit, names["RATE"])
    hops = fit.summary().loc[["hop[0]", "hop[1]"]]
    assert (abs(hops["mean"] - run.model.hop) < 4 * hops["sd"]).all()

    # The true labels tell more, though not much. The two estimates differ by the variance that hiding them adds.
    is_species = np.eye(2)[run.species[0].cpu()]
    (rate,), (error,) = logistic_regression(run.entry_time[0].cpu().numpy(), is_species)
    sd = fit.theta.std().item()
    assert error < sd < 1.5 * error
    assert abs(fit.theta.mean().item() - rate) < 4 * np.sqrt(sd**2 - error**2)


def test_competing_clusters(example):
    names = example("competing_clusters")
    fit = names["fit"]
    assert_covers(fit, names["theta"])
    assert (fit.labels == names["sample"].labels).double().mean() > 0.9
    # A softmax does not tell all of θ, but the weights that θ gives must beat a count of one time's 100 true labels.
    true_weights = tt.solve_ode(names["system"], fit.times, names["starts"], names["theta"]).softmax(-1)
    counting_variance = (true_weights * (1 - true_weights)).mean() / 100
    draws = fit.path_draws().softmax(-1)
    assert (draws - true_weights).square().mean() < counting_variance


def test_virus_variants(example):
    days = range(40)
    rates = [0.08, 0.12]
    drawn = tt.draw_ode_mixture(tt.constant_growth, days, [0, -3, -4], rates, components=tt.Counts(), sigma=0.1, seed=0)
    counts = drawn.data.cpu().numpy()
    table = pd.DataFrame(counts, pd.date_range("2022-04-17", periods=len(days), name="date"), list("ABC"))
    table.melt(var_name="variant", value_name="sequences", ignore_index=False).to_csv("counts.csv")
    fit = example("virus_variants")["fit"]
    order = ["ABC".index(name) for name in fit.states]
    counts = counts[:, order]
    growth = np.array([0, *rates])[order]
    assert_covers(fit, growth[1:] - growth[0])
    # The regression has no σ, which widens the posterior a little.
    assert_mean_and_sd(fit.theta, *logistic_regression(days, counts), within=0.4)


def test_beside_the_theory(example, tmp_path):
    comparisons = example("beside_the_theory")["comparisons"]
    assert len(comparisons) == 5
    assert (tmp_path / "beside-the-theory.png").exists()
    for comparison in comparisons:
        assert comparison.misfit() <= 1
        assert comparison._replace(theory=0.85 * comparison.theory).misfit() > 1  # so the check can fail
