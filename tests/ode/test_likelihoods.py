"""A likelihood is added by one class, and its name in one table."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import LogNormal

import tasep_torch as tt
from tasep_torch.ode.likelihoods import LIKELIHOODS
from tasep_torch.ode.priors import Prior
from tests.support.odes import TIMES, assert_matches_quadrature, decay

COUNTS = np.array([21, 13, 17, 8, 9, 2, 0, 3, 1, 0])


class PoissonCounts:
    """Each count's mean is the state times θ's last entry. There is no nuisance parameter."""

    def __init__(self, times, data, sigma):
        self.times = times
        self.noise = Prior([], times.device)
        self.prior = self.noise
        self.counts = data[..., None]

    def residuals(self, path, theta, nuisance):
        counts = self.counts[: len(path)]
        mean = path * theta[-1]
        deviance = 2 * (torch.xlogy(counts, counts / mean) + mean - counts)
        return (mean - counts).sign() * deviance.clamp(min=0).sqrt()

    def energy(self, residuals, nuisance):
        return residuals.square().sum((0, 1, 2)) / 2


@pytest.fixture(autouse=True)
def poisson_has_a_name(monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, "poisson", PoissonCounts)


def test_a_likelihood_of_ones_own_gives_its_posterior():
    def f(t, x, theta):
        return -theta[..., :1] * x + 0 * theta[..., 1:]

    prior = [LogNormal(0, 1), LogNormal(0, 1)]
    fit = tt.fit_ode(f, TIMES, COUNTS, prior=prior, initial_prior=10, noise="poisson", seed=0)
    rate, gain = np.ix_(np.linspace(0.2, 1.8, 300), np.linspace(0.7, 4, 300))
    log_density = stats.lognorm.logpdf(rate, 1) + stats.lognorm.logpdf(gain, 1)
    for time, count in zip(TIMES, COUNTS, strict=True):
        log_density = log_density + stats.poisson.logpmf(count, 10 * gain * np.exp(-rate * time))
    assert_matches_quadrature(fit.theta[..., 0], rate, log_density)
    assert_matches_quadrature(fit.theta[..., 1], gain, log_density)
    assert list(fit.summary().index) == ["theta[0]", "theta[1]"]


def test_gradient_matching_alone_refuses_any_noise_but_its_own():
    with pytest.raises(ValueError, match="cannot fit noise='poisson'; pass solver=True"):
        tt.fit_ode(decay, TIMES, COUNTS, prior=LogNormal(0, 1), noise="poisson", solver=False)
