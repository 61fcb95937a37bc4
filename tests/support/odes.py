"""What the tests of ODE fits share."""

import numpy as np
import pytest
import torch
from scipy import special

from tasep_torch.mcmc.run import SUPERCHAINS
from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.model import read_model
from tasep_torch.ode.observation.reading import read_data
from tasep_torch.ode.priors import prior_of
from tests.oracles import reference_problems
from tests.support.tolerances import assert_mean

TIMES = np.array([0, 0.3, 0.4, 1.1, 1.5, 2.6, 3, 3.2, 4.4, 5])
NOISE = np.random.default_rng(0).standard_normal(len(TIMES))
DECAY = 2 * np.exp(-0.7 * TIMES) + 0.1 * NOISE
needs_references = pytest.mark.skipif(not reference_problems.FOLDER.exists(), reason="no reference problems")


def decay(t, x, theta):
    return -theta * x


def assert_matches_quadrature(draws, grid, log_density):
    """A fit's draws have the mean and variance of `grid` under this density, to within their Monte Carlo error."""
    weights = special.softmax(log_density).ravel()
    grid = np.broadcast_to(grid, log_density.shape).ravel()
    mean = weights @ grid
    by_superchain = draws.reshape(SUPERCHAINS, -1)
    assert_mean(by_superchain.mean(1), mean)
    assert_mean((by_superchain - mean).square().mean(1), weights @ (grid - mean) ** 2)


def model_of(times, data, *, f=decay, prior=1.0, start_time=None, **options):
    """What `fit_ode` reads from these arguments, on the CPU."""
    times = torch.from_numpy(np.asarray(times, float))
    defaults = {"initial_prior": None, "observe": None, "noise": "normal", "sigma": None}
    return read_model(
        Dynamics.starting_at(f, times, start_time),
        times,
        read_data(torch.from_numpy(np.asarray(data, float))),
        theta_prior=prior_of("prior", prior, None, times.device),
        doses=None,
        switches=None,
        **defaults | options,
    )
