"""Whole fits of many components, against logistic regression on the true labels."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal

import tasep_torch as tt
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixture_starts import found_start
from tests.support.mixtures import assert_mean_and_sd, counts_of

TIMES = np.linspace(0, 10, 10)


def draw_growth(times, count, components, parameters=None):
    """Every component has about its even share at the middle time."""
    rates = np.random.default_rng(count).normal(0, 0.08, count - 1)
    initial = np.append(0, -rates * TIMES.mean())
    options = {"components": components, "parameters": parameters, "sigma": 0, "seed": 0, "device": "cpu"}
    return tt.draw_ode_mixture(tt.constant_growth, times, initial, rates, **options)


def flat_model(count, components):
    return {"components": components, "prior": Normal(torch.zeros(count - 1), 5), "sigma": 1e-3, "seed": 0}


@pytest.mark.parametrize("count", [12, 32])
def test_counts(count):
    counts = draw_growth(TIMES, count, tt.Counts(20 * count)).data
    fit = tt.fit_ode_mixture(tt.constant_growth, TIMES, counts, **flat_model(count, tt.Counts()))
    assert_mean_and_sd(fit.theta, *logistic_regression(TIMES, counts), within=0.15)


def test_twelve_species():
    """They are so far apart that the items are as good as their labels."""
    species = tt.Species(12, hops=5000)
    times = np.repeat(TIMES, 80)
    sample = draw_growth(times, 12, species, {"hop": 0.95 * 0.8 ** np.arange(12)})
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, **flat_model(12, species))
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert_mean_and_sd(fit.theta, *logistic_regression(times, counts_of(sample.labels)), within=0.15)


def test_the_start_of_32_gaussians():
    """Their sampling takes too long for a test."""
    gaussians = tt.Gaussians(32)
    times = np.repeat(TIMES, 200)
    sample = draw_growth(times, 32, gaussians, {"mean": 10.0 * np.arange(32), "sd": np.ones(32)})
    found = found_start(tt.constant_growth, times, sample.data, **flat_model(32, gaussians))
    exact = logistic_regression(TIMES, counts_of(sample.labels).reshape(len(TIMES), -1, 32).sum(1))
    np.testing.assert_allclose((found.theta - exact.rates) / exact.standard_errors, 0, atol=0.15)
