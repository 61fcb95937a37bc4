"""What checks of a fit take from its observations, against SciPy."""

import dataclasses

import numpy as np
import pytest
import torch
from scipy import stats

import tasep_torch as tt
from tasep_torch.ode.observation import Observations
from tasep_torch.ode.observation.record import NOISES
from tests.support.noises import HeavyTails
from tests.support.tolerances import assert_mean

MEAN = 3.5
SIGMA = 0.4
LAWS = {
    "normal": stats.norm(MEAN, SIGMA),
    "lognormal": stats.lognorm(SIGMA, scale=MEAN),
    "poisson": stats.poisson(MEAN),
    "negative_binomial": stats.nbinom(1 / SIGMA, 1 / (1 + SIGMA * MEAN)),
}
POINTS = 4000
PREDICTED = torch.full((1, 1, POINTS, 1), MEAN, dtype=torch.float64)
SIGMAS = torch.full((1, 1), SIGMA, dtype=torch.float64)


def as_saved(data, noise, scales=None):
    observations = Observations.of(torch.tensor(data, dtype=torch.float64).view(1, -1, 1), (noise,), scales)
    return dataclasses.replace(observations, own_noises=None)


@pytest.mark.parametrize("name", LAWS)
def test_a_built_in_noise_is_known_by_its_name(name):
    law = LAWS[name]
    data = law.rvs(POINTS, random_state=0)
    observations = as_saved(data, NOISES[name])
    random = tt.Random(0, torch.device("cpu"))

    expected = law.logpmf(data) if NOISES[name].discrete else law.logpdf(data)
    np.testing.assert_allclose(observations.log_likelihood(PREDICTED, SIGMAS).flatten(), expected, atol=1e-10)
    replicates = observations.draw(PREDICTED, SIGMAS, random)
    assert_mean(replicates, law.mean())
    assert_mean((replicates - law.mean()) ** 2, law.var())
    residuals = observations.standard_residuals(PREDICTED, SIGMAS, random)
    for level in 0.02, 0.3, 0.5, 0.9:
        assert_mean(residuals < stats.norm.ppf(level), level)


def test_each_point_has_its_own_scale_and_a_gap_has_no_value():
    scales = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64)
    observations = as_saved([3, np.nan, 5], NOISES["normal"], scales.view(1, 3, 1))
    found = observations.log_likelihood(PREDICTED[:, :, :3], SIGMAS).flatten()
    np.testing.assert_allclose(found, stats.norm.logpdf([3, np.nan, 5], MEAN, SIGMA * scales.numpy()))


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_a_mean_of_zero_is_sure_to_give_zero(name):
    found = as_saved([0, 0], NOISES[name]).log_likelihood(SIGMAS.new_tensor([0, -1e-12]).view(1, 1, 2, 1), SIGMAS)
    np.testing.assert_allclose(found, 0, atol=1e-50)


def test_a_saved_noise_of_ones_own_has_no_code():
    assert as_saved([3, 4], HeavyTails()).log_likelihood(PREDICTED[:, :, :2], SIGMAS).isnan().all()
