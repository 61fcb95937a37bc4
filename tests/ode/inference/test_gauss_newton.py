import numpy as np
import pytest
import torch
from torch.distributions import Normal

from tasep_torch.core.devices import CPU
from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.inference.gauss_newton import GaussNewton
from tasep_torch.ode.inference.posterior import Posterior
from tasep_torch.ode.inference.tempering import TemperedFit
from tasep_torch.ode.likelihoods import NoisyStates
from tasep_torch.ode.priors import prior_of

SERIES = 3
TIMES = torch.linspace(0, 2, 5, dtype=torch.float64)


def posterior_of_lines(sigma):
    """Each state is a straight line, so that the residuals are linear and Gauss-Newton's Hessian is exact."""
    data = torch.tensor(np.random.default_rng(0).normal(size=(len(TIMES), 2, SERIES)))
    data[2, 1, 0] = torch.nan
    theta = prior_of("prior", Normal(torch.zeros(2), 2), None, CPU)
    initial = prior_of("initial_prior", Normal(0, 3), (SERIES, 2), CPU)
    likelihood = NoisyStates(TIMES, data, sigma, logarithmic=False)
    return Posterior.of(Dynamics(lambda t, x, theta: theta + 0 * x, 0), theta, initial, SERIES, likelihood)


def test_the_expansion_matches_autograd_through_the_formula():
    posterior = posterior_of_lines(sigma=None)

    def energy(point):
        initial, theta = posterior.unpack(point[:, None])
        path = initial + TIMES[:, None, None, None] * theta[:, None]
        of_data = posterior.likelihood.energy_of(path, theta, point[posterior.layout.nuisance, None])
        return (of_data + posterior.prior.energy(point[:, None]))[0]

    points = torch.tensor(np.random.default_rng(1).normal(size=(2, posterior.prior.size)))
    local = GaussNewton(posterior)(points)
    ode = posterior.layout.ode
    for index, point in enumerate(points):
        assert local.energy[index].item() == pytest.approx(energy(point).item())
        gradient = torch.autograd.functional.jacobian(energy, point)
        torch.testing.assert_close(local.gradient[index], gradient, rtol=1e-5, atol=1e-4)
        hessian = torch.autograd.functional.hessian(energy, point)
        torch.testing.assert_close(local.shared[index, ode, ode], hessian[ode, ode], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("sigma", [0.01, [0.01, 100]])
def test_the_tempered_gradient_is_that_of_the_tempered_energy(sigma):
    posterior = posterior_of_lines(sigma)
    fit = TemperedFit(posterior, nuisance=TIMES[:0])
    start = torch.tensor(np.random.default_rng(1).normal(size=(1, posterior.prior.size)))
    moves = 1e-5 * torch.eye(start.shape[1], dtype=torch.float64)
    differences = (fit.energy(start + moves) - fit.energy(start - moves)) / 2e-5
    torch.testing.assert_close(fit.expand(start).gradient[0], differences, rtol=1e-4, atol=1e-4)
