"""What the tests of dynamic mixtures share."""

import numpy as np
import torch
from torch.distributions import LogNormal, Poisson

import tasep_torch as tt
from tests.oracles.mixture_quadrature import INITIAL

TIMES = np.array([0, 1, 2.5, 3, 4, 6, 7, 9])
RATE = 0.4


class Poissons(tt.Components):
    """The manual's family of one's own, which has only the two methods that a fit needs."""

    def priors(self, items):
        return {"rate": LogNormal(1.0, 2.0)}

    def log_density(self, items, parameters):
        return Poisson(parameters["rate"][..., None], validate_args=False).log_prob(items)


def growing_abundances(t, x, theta):
    """Under the proportional link, the same model as `constant_growth` under the softmax."""
    return x * tt.constant_growth(t, x, theta)


def draw_growth(components, rows_per_time, parameters=None, times=TIMES, sigma=0.4):
    """The rows' times and a sample, in which the second of two components grows at `RATE`."""
    times = np.repeat(times, rows_per_time)
    options = {"components": components, "parameters": parameters, "sigma": sigma, "seed": 1, "device": "cpu"}
    return times, tt.draw_ode_mixture(tt.constant_growth, times, INITIAL, [RATE], **options)


def counts_of(labels):
    """One row of counts for each label."""
    return torch.nn.functional.one_hot(labels).numpy()


def assert_mean_and_sd(draws, mean, sd, *, within):
    """The draws have this mean and sd, each to within a share of that sd.

    The yardstick is the oracle's sd and not the fit's own, so a parameter that was left at its prior fails.
    """
    draws = draws.flatten(0, 1).cpu().numpy()
    np.testing.assert_allclose((draws.mean(0) - np.asarray(mean)) / np.asarray(sd), 0, atol=within)
    np.testing.assert_allclose(draws.std(0) / np.asarray(sd), 1, atol=within)
