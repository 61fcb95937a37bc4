"""Each kind of noise gives one energy to the search and to the samplers, and that is SciPy's."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import LogNormal

from tests.support.noises import DETECTION_LIMIT, Censored, HeavyTails, Positives
from tests.support.odes import model_of

ROWS = 6
CHAINS = 5


def censored(y, mean, sigma):
    below = stats.norm.logcdf(DETECTION_LIMIT, mean, sigma)
    return np.where(y > DETECTION_LIMIT, stats.norm.logpdf(y, mean, sigma), below)


LOG_DENSITIES = {
    "normal": stats.norm.logpdf,
    "lognormal": lambda y, mean, sigma: stats.lognorm.logpdf(y, sigma, scale=mean),
    "poisson": lambda y, mean, sigma: stats.poisson.logpmf(y, mean),
    "negative_binomial": lambda y, mean, sigma: stats.nbinom.logpmf(y, 1 / sigma, 1 / (1 + sigma * mean)),
    HeavyTails(): lambda y, mean, sigma: stats.t.logpdf(y, 4, mean, sigma),
    Censored(): censored,
}


def energies(likelihood, path, nuisance):
    """By the residuals, and straight from the path."""
    theta = path.new_ones(1, path.shape[-1])
    by_residuals = likelihood.energy(likelihood.residuals(path, theta, nuisance), nuisance)
    return by_residuals.numpy(), likelihood.energy_of(path, theta, nuisance).numpy()


@pytest.mark.parametrize("sigma_kind", ["unknown", "known", "by point"])
def test_a_mix_of_every_noise_has_the_right_energy(sigma_kind):
    random = np.random.default_rng(0)
    noises = [*LOG_DENSITIES, *LOG_DENSITIES, "poisson"]
    data = random.choice([0, 0, 1, 3, 3, 9, 10, 40], (2, ROWS, len(noises))).astype(float)
    data[..., [noise == "lognormal" for noise in noises]] += 0.5
    data[random.random(data.shape) < 0.2] = np.nan
    data[..., -1] = np.nan
    by_point = random.uniform(0.5, 2, data.shape)
    sigma = {"unknown": LogNormal(0, 1), "known": 0.7, "by point": by_point}[sigma_kind]
    model = model_of(range(ROWS), data, noise=noises, sigma=sigma, initial_prior=LogNormal(0, 1))

    path = random.uniform(0.1, 12, (ROWS, len(noises), 2, CHAINS))
    nuisance = torch.tensor(random.normal(size=(model.likelihood.prior.size, CHAINS)))
    sigmas = model.likelihood.noise.values(nuisance).numpy()
    expected = np.zeros(CHAINS)
    for series, row, column in np.argwhere(~np.isnan(data)):
        scale = by_point[series, row, column] if sigma_kind == "by point" else 1
        log_density = LOG_DENSITIES[noises[column]]
        expected -= log_density(data[series, row, column], path[row, column, series], scale * sigmas[column])

    by_residuals, straight = energies(model.likelihood, torch.tensor(path), nuisance)
    np.testing.assert_allclose(by_residuals, straight, rtol=1e-6)
    np.testing.assert_allclose(straight - straight[0], expected - expected[0], atol=1e-8)


def test_one_column_may_have_an_sd_for_each_point_and_another_a_prior():
    model = model_of(range(3), np.ones((3, 2)), noise=["normal", "negative_binomial"], sigma=[[1, 2, 3], None])
    assert model.observations.scales[0].tolist() == [[1, 1], [2, 1], [3, 1]]
    assert model.likelihood.noise.sizes == [0, 1]


def test_a_flat_sigma_is_for_the_columns_even_if_there_are_as_many_times():
    model = model_of(range(3), np.ones((3, 3)), sigma=np.array([1, 2, 3]))
    assert model.observations.scales is None
    assert model.likelihood.noise.values_at([0]).flatten().tolist() == [1, 2, 3]


def test_a_binomials_residual_is_zero_at_the_observed_share():
    likelihood = model_of(range(3), [0, 7, 50], noise=Positives(), sigma=[10, 20, 50]).likelihood
    shares = torch.tensor([0, 7 / 20, 1], dtype=torch.float64).view(3, 1, 1, 1)
    residuals = likelihood.residuals(shares, shares.new_ones(1, 1), shares.new_zeros(0, 1))
    np.testing.assert_allclose(residuals, 0, atol=1e-5)


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial", Positives()], ids=["poisson", "negative", "own"])
def test_a_negative_mean_is_forgiven_only_as_the_solvers_error(noise):
    likelihood = model_of(range(3), [40, 9, 0], noise=noise, sigma=50).likelihood
    path = torch.full((3, 1, 1, 4), 0.5, dtype=torch.float64)
    path[2, 0, 0] = path.new_tensor([0, -1e-7, -0.5, np.nan])
    for at_zero, rounded, negative, unsolved in energies(likelihood, path, path.new_zeros(0, 4)):
        assert rounded == at_zero
        assert np.isnan([negative, unsolved]).all()


def test_no_tensor_is_made_on_the_default_device():
    """On a GPU, such a tensor would be on the wrong device."""
    data = np.ones((ROWS, len(LOG_DENSITIES)))
    options = {"noise": list(LOG_DENSITIES), "initial_prior": [lambda theta: theta] * data.shape[1], "start_time": -1}
    path = torch.ones(ROWS + 1, data.shape[1], 1, CHAINS, dtype=torch.float64)
    with torch.device("meta"):
        model = model_of(range(ROWS), data, observe=lambda t, x, theta: x, **options)
        found = energies(model.likelihood, path, path.new_zeros(model.likelihood.prior.size, CHAINS))
        model_of(range(ROWS), data, noise=list(LOG_DENSITIES), sigma=data, start_time=-1)
    assert np.isfinite(found).all()
