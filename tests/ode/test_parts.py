import math

import numpy as np
import pytest
import torch
from scipy import integrate, linalg
from torch import distributions as D

import tasep_torch as tt
from tasep_torch.core.devices import CPU
from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.gradient_matching.density import Matching
from tasep_torch.ode.gradient_matching.gaussian_process import covariances
from tasep_torch.ode.grids import Interpolation
from tasep_torch.ode.inference.posterior import Posterior
from tasep_torch.ode.likelihoods import NoisyStates
from tasep_torch.ode.priors import prior_of

KERNELS = {
    "rbf": lambda r: np.exp(-(r**2) / 2),
    "matern52": lambda r: (1 + 5**0.5 * abs(r) + 5 * r**2 / 3) * np.exp(-(5**0.5) * abs(r)),
}


def by_differences(kernel, times, length, h=1e-4):
    def k(first, second):
        return KERNELS[kernel]((times[:, None] + first - times - second) / length)

    return k(0, 0), (k(h, 0) - k(-h, 0)) / (2 * h), (k(h, h) - k(h, -h) - k(-h, h) + k(-h, -h)) / (4 * h * h)


@pytest.mark.parametrize("kernel", KERNELS)
def test_derivative_blocks_match_finite_differences(kernel):
    times, lengths = np.array([0, 0.1, 0.13, 0.5, 1]), [0.3, 1.7]
    ours = covariances(kernel, torch.tensor(times), torch.tensor(lengths, dtype=torch.float64))
    for index, length in enumerate(lengths):
        for block, expected in zip(ours, by_differences(kernel, times, length), strict=True):
            np.testing.assert_allclose(block[index], expected, atol=1e-4)


def test_the_posters_density_is_as_printed():
    times, sigma, gamma, length, amplitude = np.linspace(0, 6, 7), 0.2, 0.05, 0.9, 1.5
    random = np.random.default_rng(0)
    y = random.normal(size=(7, 2))
    data = NoisyStates(torch.tensor(times), torch.tensor(y)[..., None], False, sigma)
    theta = prior_of("prior", D.LogNormal(torch.zeros(3), 1), None, CPU)
    posterior = Posterior(Dynamics(tt.fitzhugh_nagumo, 0), theta, data.initial_prior(False), 1, data)
    matching = Matching(posterior, data, "rbf", 100, tt.PosterDensity(gamma, length, amplitude))
    values, mixed, slopes = (amplitude**2 * block for block in by_differences("rbf", times, length))
    derivative = mixed @ np.linalg.inv(values)
    scatter = slopes - derivative @ mixed.T + gamma * np.eye(7)

    def printed(log_theta, x):
        miss = tt.fitzhugh_nagumo(0, torch.tensor(x), torch.tensor(np.exp(log_theta))).numpy() - derivative @ x
        squares = (
            x * np.linalg.solve(values, x) + (y - x) ** 2 / sigma**2 + miss * np.linalg.solve(scatter, miss)
        ).sum()
        return (squares + log_theta @ log_theta) / 2

    for _ in range(3):
        log_theta, x = random.normal(size=3), random.normal(size=(7, 2))
        point = torch.tensor(np.concatenate([log_theta, x.T.ravel() / amplitude]))[:, None]
        assert matching.energy(point, matching.sigma[:, None]).item() == pytest.approx(printed(log_theta, x), rel=1e-3)


@pytest.mark.parametrize(
    ("distribution", "median", "mean"),
    [
        (D.Normal(1e9, 1e3), 1e9, 1e9),
        (D.Normal(-3e-9, 1e-10), -3e-9, -3e-9),
        (D.LogNormal(-20.0, 0.5), math.exp(-20), math.exp(-19.875)),
        (D.Uniform(100.0, 300.0), 200, 200),
        (D.Exponential(1e4), math.log(2) / 1e4, 1e-4),
        (D.HalfNormal(2.0), 1.34898, 1.59577),
        (D.Beta(2.0, 1.0), 0.5**0.5, 2 / 3),
        (D.Laplace(5.0, 0.01), 5, 5),
        (D.Pareto(2.0, 5.0), 2 * 2**0.2, 2.5),
        (D.TransformedDistribution(D.Exponential(1.0), D.AffineTransform(3.0, 1.0)), 3 + math.log(2), 4),
        (D.MixtureSameFamily(D.Categorical(torch.ones(2)), D.Normal(torch.tensor([4.0, 6]), 1)), 5, 5),
    ],
)
def test_any_prior_is_centred_and_keeps_its_density(distribution, median, mean):
    prior = prior_of("prior", distribution, None, CPU)
    points = torch.linspace(-40, 40, 80_001, dtype=torch.float64)[None]
    assert prior.values(points)[0, 40_000].item() == pytest.approx(median, rel=1e-2)
    assert (prior.values(points)[0] @ (-prior.energy(points)).softmax(0)).item() == pytest.approx(mean, rel=1e-3)
    assert (-prior.energy(points)).softmax(0)[39_000:41_000].sum().item() == pytest.approx(0.68, abs=0.05)


def test_a_correlated_prior_in_float32():
    given = D.MultivariateNormal(torch.tensor([100.0, -5]), torch.tensor([[4, 0.19], [0.19, 0.01]]))
    prior = prior_of("prior", given, None, CPU)
    np.testing.assert_allclose(np.stack(prior.middle_and_width()), [[100, -5], [2, 0.1]], rtol=1e-5)
    points = torch.tensor([[0.0, 1, -2], [0, 2, 1]], dtype=torch.float64)
    np.testing.assert_allclose(
        prior.energy(points).diff(), -given.log_prob(prior.values(points).T.float()).diff(), rtol=1e-3
    )


def test_interpolation_is_exact_for_quintics():
    for count in (9, 200):
        nodes, times = torch.linspace(0, 1, count).double() ** 1.3, torch.linspace(0, 1, 77).double()
        torch.testing.assert_close(Interpolation(nodes, times)(nodes**5 - nodes), times**5 - times)


def test_solve_ode_matches_a_matrix_exponential():
    matrix, times, starts = np.array([[-0.1, 2], [-2, -0.3]]), [5, 1, 2.5, 2.5, 11], np.array([[1, 0], [2, 3]])
    path = tt.solve_ode(lambda t, x, theta: x @ x.new_tensor(matrix).T * theta, times, starts, [1.0])
    np.testing.assert_allclose(
        path.cpu(), [[linalg.expm(matrix * (t - 1)) @ x for t in times] for x in starts], atol=1e-7
    )


@pytest.mark.parametrize("species", [1, 2, 5])
def test_competition_of_any_size(species):
    random = np.random.default_rng(species)
    rate, capacity, start = random.uniform(0.5, 2, (3, species))
    rivalry = np.where(np.eye(species), 1, random.uniform(0, 1, (species, species)))
    exact = integrate.solve_ivp(
        lambda t, x: rate * x * (1 - rivalry @ x / capacity), (0, 5), start, rtol=1e-10, atol=1e-12
    )
    theta = np.concatenate([rate, capacity, rivalry[~np.eye(species, dtype=bool)]])
    np.testing.assert_allclose(
        tt.solve_ode(tt.competitive_lotka_volterra(species), [0, 5], start, theta)[1].cpu(), exact.y[:, -1], rtol=1e-7
    )
