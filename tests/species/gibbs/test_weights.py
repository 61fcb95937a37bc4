"""The float32 weights of the Gibbs sampler, against 60-digit arithmetic."""

import itertools

import mpmath
import numba
import numpy as np
import pytest
import torch

from tasep_torch.kernels.cpu.simd import arange, cast, full, gather, repeat, scalars
from tasep_torch.species.em.totals import Totals
from tasep_torch.species.gibbs.weights import Particle, log_weight

SPECIES = 8
SIZES = np.array([[0, 1, 2, 30, 5000, 500_000, 10**6, 10**6], [0, 0, 1, 1, 2, 3, 5, 8], [10**6] * SPECIES])
PRIORS = [Totals(1.0, 1.0, 1.0), Totals(1e-12, 1e-12, 1e-12), Totals(50.0, 0.3, 0.3)]


@numba.njit
def by_numba(species, particle, prior):
    k = arange(SPECIES, np.int32)
    weights = log_weight(
        Totals(gather(species.particles, k), gather(species.hops, k), gather(species.failures, k)),
        Particle(full(SPECIES, particle.hops, np.int64), full(SPECIES, particle.failures, np.int64)),
        Totals(prior.particles, prior.hops, full(SPECIES, prior.failures, np.float32)),
    )
    return scalars(repeat(cast(weights, np.float64), 1))[0]


def by_triton(species, particle, prior, device):
    from tests.support.gibbs_weight_probe import log_weights

    out = torch.empty(SPECIES, dtype=torch.float32, device=device)
    log_weights[(1,)](
        torch.tensor(np.stack(species), device=device),
        torch.tensor(particle, device=device),
        torch.tensor(prior, dtype=torch.float32, device=device),
        out,
        SPECIES,
    )
    return out.double().cpu().numpy()


@mpmath.workdps(60)
def exactly(species, particle, prior):
    """Less the largest of them."""
    logs = []
    for particles, hops, failures in np.stack(species, 1).tolist():
        h = mpmath.mpf(prior.hops) + hops
        g = mpmath.mpf(prior.failures) + failures
        ratio = mpmath.beta(h + particle.hops, g + particle.failures) / mpmath.beta(h, g)
        logs.append(mpmath.log((particles + prior.particles) * ratio))
    return np.array([float(value - max(logs)) for value in logs])


@pytest.fixture(params=["numba", "triton"])
def log_weights(request):
    if request.param == "numba":
        return by_numba
    with_triton = request.getfixturevalue("with_triton")
    return lambda *arguments: with_triton(by_triton, *arguments)


@pytest.mark.parametrize(
    ("hops", "hop"), [(20, 0.6), (20, 1), (1, 0.3), (1000, 0.9), (20, 1e-6), (20, 1e-11), (100_000, 0.5)]
)
def test_the_weights_hold_at_a_million_particles(log_weights, hops, hop):
    random = np.random.default_rng(0)
    for sizes, prior in itertools.product(SIZES, PRIORS):
        total_failures = np.array([random.negative_binomial(hops * size, hop) if size else 0 for size in sizes])
        species = Totals(sizes, sizes * hops, total_failures)
        for failures in random.negative_binomial(hops, hop, 3).tolist():
            particle = Particle(hops, failures)
            ours = log_weights(species, particle, prior)
            expected = exactly(species, particle, prior)
            error = ours - ours[expected.argmax()] - expected
            # A species that is hardly ever drawn need only stay so.
            is_likely = expected > -15
            assert np.abs(error[is_likely]).max() < 1e-5 + 1e-6 * np.sqrt(hops)
            assert (ours - ours.max())[~is_likely].max(initial=-99) < -14.9
