"""Items at their own times: the answer must not depend on the windows that pool them."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.distributions import Normal

import tasep_torch as tt
from tasep_torch.core.random import Random
from tasep_torch.dynamic import centring, inference, pooling, resolution
from tasep_torch.dynamic.exact import ExactDensity
from tasep_torch.dynamic.resolution import BIAS_AFTER_A_RUN, BIAS_BEFORE_A_RUN, resolved
from tasep_torch.dynamic.windows import Windows
from tasep_torch.ode.inference import plan
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixture_posteriors import CPU, centred_posterior
from tests.support.mixtures import assert_mean_and_sd

YEARLY = 2 * np.pi
AMPLITUDE = 1.5
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(30)


def season(t, x, theta):
    """The log odds are θ sin(2π t)."""
    return torch.stack([0 * x[..., 0], theta[..., 0] * YEARLY * torch.cos(YEARLY * t)], -1)


def own_times(count, end):
    return np.append(0, np.random.default_rng(0).uniform(0, end, count - 1))


def draw_labels(log_odds):
    """One row of counts for each item."""
    is_second = np.random.default_rng(1).random(len(log_odds)) < special.expit(log_odds)
    return np.eye(2)[is_second.astype(int)]


def assert_energy_is_the_sum_over_items(f, times, log_odds_at, truth, **options):
    """Over four sds either way of θ, whose prior is N(0, 1). `log_odds_at(θ)` are the items'."""
    sigma = 0.5
    counts = draw_labels(log_odds_at(truth))
    posterior, modes = centred_posterior(f, times, counts, prior=Normal(0, 1), sigma=sigma, **options)
    points = modes.points + modes.hessians[0].rsqrt() * torch.linspace(-4, 4, 9)
    density = ExactDensity(posterior.with_tolerance(1e-9))
    energy = density.energy(density.start(points, Random(0, CPU))).numpy()

    theta = points.numpy().T
    towards_own_label = log_odds_at(theta) * (2 * counts[:, 1] - 1)
    weights = special.expit(towards_own_label[..., None] + sigma * 2**0.5 * NODES) @ NODE_WEIGHTS
    log_posterior = np.log(weights).sum(1) + stats.norm.logpdf(theta[:, 0])
    # A slope of the error in θ, for each sd, moves the mean by that many sds.
    assert abs(np.diff(energy + log_posterior)).max() < 0.03
    assert posterior.likelihood.model.pooling.windows.count < len(times) / 2


def with_three_windows(posterior, modes):
    fine = posterior.likelihood.model.pooling
    row_sizes = posterior.likelihood.model.mixture.items.row_sizes
    coarse = replace(fine, windows=Windows.of(fine.windows.grid, row_sizes, 3))
    return centring.with_pooling(posterior, coarse, modes.points[0])


@pytest.fixture
def coarse_windows(monkeypatch):
    monkeypatch.setattr(pooling, "_FIRST_WINDOWS", 3)


@pytest.mark.usefixtures("coarse_windows")
def test_the_energy_on_either_side_of_a_dose_in_two_series():
    times = own_times(1000, 10)
    series = np.arange(len(times)) % 2

    def log_odds_at(rate):
        return series - 2 + rate * times - 3 * (times > 6.3)

    options = {"series": series, "initial_prior": np.array([[0, -2.0], [0, -1.0]]), "doses": [(6.3, 0, 3.0)]}
    assert_energy_is_the_sum_over_items(tt.constant_growth, times, log_odds_at, 0.4, **options)


def test_no_series_is_passed_over_where_only_some_rows_are_checked(monkeypatch):
    """The rows of two series alternate, and only the second has a dose."""
    times = np.repeat(np.linspace(0, 10, 500), 2)
    series = np.arange(len(times)) % 2
    counts = draw_labels(0.4 * times - 2 - 3 * series * (times > 6.3))
    options = {"series": series, "initial_prior": [0, -2], "doses": [[], [(6.3, 0, 3.0)]], "sigma": 1e-3}
    posterior, modes = centred_posterior(tt.constant_growth, times, counts, prior=Normal(0, 1), **options)
    posterior = with_three_windows(posterior, modes)
    monkeypatch.setattr(resolution, "_NUMBERS_TO_CHECK", len(times) * 4)  # for every other row
    nodes = resolved(posterior, modes.points.T, BIAS_AFTER_A_RUN).windows.means
    assert (nodes - 6.3).abs().min() < 0.1


@pytest.mark.usefixtures("coarse_windows")
def test_the_energy_over_forty_seasons():
    times = own_times(4000, 40)
    phases = np.sin(YEARLY * times)
    assert_energy_is_the_sum_over_items(season, times, lambda theta: theta * phases, AMPLITUDE, initial_prior=[0, 0])


@pytest.fixture
def short_runs(monkeypatch):
    """With no more draws than convergence needs."""
    monkeypatch.setitem(plan._PROPOSALS_PER_BATCH, "cpu", 256)


def assert_season_matches_logistic_regression(times):
    phases = np.sin(YEARLY * times)
    counts = draw_labels(AMPLITUDE * phases)
    model = {"components": tt.Counts(), "prior": Normal(0, 5), "sigma": 0.01}
    fit = tt.fit_ode_mixture(season, times, counts, **model, seed=0)
    assert_mean_and_sd(fit.theta, *logistic_regression(phases, counts), within=0.25)
    log_odds = fit.initial.diff().mean().item() + fit.theta.mean().item() * phases
    np.testing.assert_allclose(fit.weights[:, 1].cpu(), special.expit(log_odds), atol=0.01)


@pytest.mark.usefixtures("short_runs")
def test_forty_seasons():
    """The first windows are most of a year long, and hide the season."""
    assert_season_matches_logistic_regression(own_times(300, 40))


@pytest.mark.usefixtures("short_runs")
def test_a_run_whose_draws_need_more_nodes_is_repeated(monkeypatch):
    """Only the check after a run can add any."""
    monkeypatch.setattr(pooling, "_FIRST_WINDOWS", 5)
    monkeypatch.setattr(centring, "resolved", lambda posterior, *_: posterior.likelihood.model.pooling)
    with mock.patch.object(inference, "_sample", wraps=inference._sample) as sample:
        assert_season_matches_logistic_regression(own_times(300, 1))
    assert sample.call_count > 1


def test_no_run_is_repeated_for_the_sake_of_the_surrogate():
    """Straight scores are exact between any nodes, however badly their windows pool the items."""
    times = own_times(1000, 10)
    options = {"prior": Normal(0, 1), "initial_prior": [0, -5], "sigma": 1e-3}
    posterior, modes = centred_posterior(tt.constant_growth, times, draw_labels(times - 5), **options)
    posterior = with_three_windows(posterior, modes)
    coarse = posterior.likelihood.model.pooling
    assert resolved(posterior, modes.points.T, BIAS_BEFORE_A_RUN) is not coarse
    assert resolved(posterior, modes.points.T, BIAS_AFTER_A_RUN) is coarse
