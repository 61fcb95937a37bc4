import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Normal

import tasep_torch as tt
from tests.oracles.logistic_regression import logistic_regression
from tests.oracles.mixture_quadrature import (
    PRIORS,
    log_posterior_of_items,
    mean_and_sd_of_rate,
)
from tests.support.mixtures import assert_mean_and_sd, counts_of, draw_growth


def test_the_priors_decide_which_component_is_which():
    truth = {"mean": [[5, 0], [0, 1]], "sd": [[1, 1], [0.5, 2]], "correlation": [[[1, 0], [0.8, 0.6]], np.eye(2)]}
    times, sample = draw_growth(tt.Gaussians(2), 40, truth)
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, components=tt.Gaussians(2), **PRIORS, seed=0)
    assert (fit.labels.cpu() == sample.labels).double().mean() > 0.99
    assert "correlation[0,1,0]" in repr(fit)

    # The clusters are so far apart that the items are nearly as good as their labels.
    exact = log_posterior_of_items(times, counts_of(sample.labels))
    assert_mean_and_sd(fit.theta, *mean_and_sd_of_rate(exact), within=0.15)
    points = sample.data[sample.labels == 0].numpy()
    root_count = np.sqrt(len(points))
    mean = fit.components["mean"][..., 0, 0]
    assert_mean_and_sd(mean, points[:, 0].mean(), points[:, 0].std() / root_count, within=0.15)
    # A correlation's posterior is skewed, so its mean lies about a fifth of an sd below the sample's.
    sample_correlation = np.corrcoef(points.T)[0, 1]
    correlation = fit.components["correlation"][..., 0, 1, 0]
    assert_mean_and_sd(correlation, sample_correlation, (1 - sample_correlation**2) / root_count, within=0.4)


def test_swaps_find_the_order_of_five_components():
    # The search starts with the fastest first. Only the known start and the rates' priors say that two must swap.
    hops = [0.95, 0.15, 0.45, 0.28, 0.68]
    rates = torch.tensor([-0.3, -0.15, 0.15, 0.3])
    initial = [0, 1, 0.5, -0.5, -1]
    times = np.repeat([0, 2, 4, 6], 400)
    species = tt.Species(5, hops=400)
    sample = tt.draw_ode_mixture(
        tt.constant_growth, times, initial, rates, components=species, parameters={"hop": hops}, seed=0, device="cpu"
    )
    prior = Normal(rates, 0.1)
    fit = tt.fit_ode_mixture(
        tt.constant_growth,
        times,
        sample.data,
        components=species,
        prior=prior,
        initial_prior=initial,
        sigma=0.01,
        seed=0,
    )
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert fit.components["hop"].mean((0, 1)).tolist() == pytest.approx(hops, abs=0.01)
    assert fit.theta.mean((0, 1)).tolist() == pytest.approx(rates.tolist(), abs=0.1)
    assert fit.theta.std((0, 1)).max() < 0.04


def test_all_items_count_where_the_search_sees_only_some():
    """The components are found among 20,000 of the items, and then fitted again to all of them."""
    hops = 60
    species = tt.Species(2, hops)
    times, sample = draw_growth(species, 10_000, {"hop": [0.9, 0.3]}, sigma=0)
    fit = tt.fit_ode_mixture(
        tt.constant_growth, times, sample.data, components=species, prior=Normal(0, 1), sigma=1e-4, seed=0
    )
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert_mean_and_sd(fit.theta, *logistic_regression(times, counts_of(sample.labels)), within=0.15)
    slow_trials = sample.data[sample.labels == 1].double().numpy()
    conjugate = stats.beta(1.0 + hops * len(slow_trials), 1 + (slow_trials - hops).sum())
    assert_mean_and_sd(fit.components["hop"][..., 1], conjugate.mean(), conjugate.std(), within=0.15)
