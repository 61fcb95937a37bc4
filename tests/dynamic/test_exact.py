"""The exact density is the model's, whatever surrogate lends it its coordinates."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.core.random import Random
from tasep_torch.dynamic.exact import ExactDensity, Latent
from tasep_torch.dynamic.likelihood import LaplaceSurrogate
from tests.oracles import noise_quadrature
from tests.support.mixture_posteriors import CPU, centred_posterior
from tests.support.tolerances import assert_mean

TIMES = np.array([0, 1, 2.5, 4])
COUNTS = np.array([[9, 2, 0], [0, 0, 0], [1, 0, 0], [3, 12, 5]])
INITIAL = np.array([0, -1.0, -2.0])

# The standard coordinates of the two rates and of σ, [coordinates, points].
POINTS = torch.tensor([[0.4, 0.3, 0], [-0.2, 0.9, -3], [0.8, -0.5, 1.2], [0, 0, 0.6]], dtype=torch.float64).T
Z_GRID = torch.cartesian_prod(*[torch.linspace(-16, 16, 65)] * 2).T  # [axes, nodes]


@pytest.fixture(scope="module")
def centred():
    priors = {"prior": Normal(torch.zeros(2), 1), "sigma": LogNormal(-1, 1), "initial_prior": INITIAL}
    return centred_posterior(tt.constant_growth, TIMES, COUNTS, **priors).posterior


@pytest.fixture(params=[0.0, 1.0], ids=["well centred", "badly centred"])
def density(centred, request):
    surrogate = centred.likelihood
    centre = surrogate.centre_scores + request.param * POINTS.new_tensor([0.7, -0.7, 0])
    surrogate = LaplaceSurrogate(surrogate.model, centre[None], surrogate.centre_point)
    return ExactDensity(replace(centred, likelihood=surrogate), z_update_share=1)


def energies_on_the_grid(density, point):
    """[groups + 1, nodes]. The groups are independent, so all can be at the same node."""
    points = point[:, None].expand(-1, Z_GRID.shape[1])
    latent = Latent(Z_GRID.expand(len(TIMES), -1, -1), {}, energies=points[:1])
    return density.carry_to(points, latent).energies


def log_posterior(points):
    rates = np.pad(points[:2], [(1, 0), (0, 0)])
    scores = INITIAL[:, None, None] + rates[:, None] * TIMES[:, None]
    groups, labels = COUNTS.nonzero()
    evidence = noise_quadrature.Evidence(groups, COUNTS[groups, labels], np.eye(3)[:, labels, None])
    return stats.norm.logpdf(points).sum(0) + noise_quadrature.log_likelihood(scores, np.exp(points[2] - 1), evidence)


def test_the_integral_over_z_is_the_posterior(density):
    energies = torch.stack([energies_on_the_grid(density, point) for point in POINTS.T]).numpy()
    log_marginal = special.logsumexp(-energies[:, :-1], 2).sum(1) - energies[:, -1, 0]
    assert np.ptp(log_marginal - log_posterior(POINTS.numpy())) < 1e-3


def test_updates_keep_the_distribution_of_z_and_its_energies(density):
    """The chains start from that distribution, so a wrong ratio moves them off it."""
    point = POINTS[:, 2]
    chains = 4000
    random = Random(0, CPU)
    masses = (-energies_on_the_grid(density, point)[:-1]).softmax(1)
    first_z = Z_GRID[:, masses.multinomial(chains, replacement=True, generator=random.generator)].transpose(0, 1)
    points = point[:, None].expand(-1, chains)
    latent = density.carry_to(points, Latent(first_z, {}, energies=points[:1]))
    for _ in range(25):
        latent = density.update(points, latent, random)

    assert (latent.z != first_z).double().mean() > 0.9
    np.testing.assert_allclose(latent.energies, density.carry_to(points, latent).energies, atol=1e-5)
    for group, axis in np.ndindex(latent.z.shape[:2]):
        for power in 1, 2:
            assert_mean(latent.z[group, axis] ** power, float(masses[group] @ Z_GRID[axis].double() ** power))
