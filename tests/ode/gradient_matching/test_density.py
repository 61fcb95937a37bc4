import numpy as np
import pytest
import torch
from torch import distributions as D

import tasep_torch as tt
from tasep_torch.core.devices import CPU
from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.gradient_matching.density import build_matching
from tasep_torch.ode.gradient_matching.settings import poster_settings
from tasep_torch.ode.inference.posterior import Posterior
from tasep_torch.ode.likelihoods import NoisyStates
from tasep_torch.ode.priors import prior_of
from tests.oracles.gaussian_processes import covariances_by_differences


def test_the_posters_density_is_as_printed():
    times = np.linspace(0, 6, 7)
    sigma = 0.2
    gamma = 0.05
    length = 0.9
    amplitude = 1.5
    random = np.random.default_rng(0)
    y = random.normal(size=(7, 2))
    data = NoisyStates(torch.tensor(times), torch.tensor(y)[..., None], sigma, logarithmic=False)
    theta = prior_of("prior", D.LogNormal(torch.zeros(3), 1), None, CPU)
    posterior = Posterior.of(
        Dynamics(tt.fitzhugh_nagumo, 0), theta, prior_of("initial_prior", D.Normal(0, 5), (1, 2), CPU), 1, data
    )
    settings = poster_settings(tt.PosterDensity(gamma, length, amplitude))
    matching = build_matching(posterior, data, settings, kernel="rbf", most_steps=100)

    values, mixed, slopes = (amplitude**2 * block for block in covariances_by_differences("rbf", times, length))
    derivative = mixed @ np.linalg.inv(values)
    slope_covariance = slopes - derivative @ mixed.T + gamma * np.eye(7)

    def printed(log_theta, x):
        miss = tt.fitzhugh_nagumo(0, torch.tensor(x), torch.tensor(np.exp(log_theta))).numpy() - derivative @ x
        of_process = x * np.linalg.solve(values, x)
        of_data = (y - x) ** 2 / sigma**2
        of_slopes = miss * np.linalg.solve(slope_covariance, miss)
        squares = (of_process + of_data + of_slopes).sum()
        return (squares + log_theta @ log_theta) / 2

    for _ in range(3):
        log_theta = random.normal(size=3)
        x = random.normal(size=(7, 2))
        point = torch.tensor(np.concatenate([log_theta, x.T.ravel() / amplitude]))[:, None]
        assert matching.energy(point, matching.sigma[:, None]).item() == pytest.approx(printed(log_theta, x), rel=1e-3)
