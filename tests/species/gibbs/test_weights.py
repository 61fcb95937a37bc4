"""The float32 weights of the Gibbs sampler, against 60-digit arithmetic."""

import itertools

import mpmath
import numba
import numpy as np
import pytest
import torch

from tasep_torch.kernels.cpu.simd import arange, cast, full, gather, repeat, scalars
from tasep_torch.species.gibbs import cpu as gibbs_cpu

WIDTH = 8


@numba.njit
def _numba_weights(given, eta_mix, prior_hops, prior_failures):
    prior = eta_mix, prior_hops, full(WIDTH, prior_failures, np.float32)
    lanes = arange(WIDTH, np.int32)
    species = gather(given[0], lanes), gather(given[1], lanes), gather(given[2], lanes)
    weights = gibbs_cpu.log_weight(species, (gather(given[3], lanes), gather(given[4], lanes)), prior)
    return scalars(repeat(cast(weights, np.float64), 1))[0]


def numba_weights(given, prior, device):
    return _numba_weights(given, *prior)


def triton_weights(given, prior, device):
    from tests.species.gibbs.triton_probe import gibbs_weights

    out = torch.empty(WIDTH, dtype=torch.float32, device=device)
    priors = torch.tensor(prior, dtype=torch.float32, device=device)
    gibbs_weights[(1,)](torch.tensor(given, device=device), priors, out, WIDTH)
    return out.double().cpu().numpy()


@pytest.mark.parametrize("back_end", ["numba", "triton"])
@pytest.mark.parametrize(
    ("hops", "hop"), [(20, 0.6), (20, 1), (1, 0.3), (1000, 0.9), (20, 1e-6), (20, 1e-11), (100_000, 0.5)]
)
def test_gibbs_weights_hold_at_a_million_particles(request, back_end, hops, hop):
    @mpmath.workdps(60)
    def exact(n, g, f, eta_mix, eta_hop):
        h, g = mpmath.mpf(eta_hop) + hops * int(n), mpmath.mpf(eta_hop) + int(g)
        return mpmath.log((int(n) + eta_mix) * mpmath.beta(h + hops, g + f) / mpmath.beta(h, g))

    random = np.random.default_rng(0)
    all_sizes = [0, 1, 2, 30, 5000, 500_000, 10**6, 10**6], [0, 0, 1, 1, 2, 3, 5, 8], [10**6] * 8
    for sizes, (eta_mix, eta_hop) in itertools.product(np.array(all_sizes), [(1.0, 1.0), (1e-12, 1e-12), (50.0, 0.3)]):
        sums = np.array([random.negative_binomial(hops * n, hop) if n else 0 for n in sizes])
        for failures in random.negative_binomial(hops, hop, 3).tolist():
            given = (
                np.stack(np.broadcast_arrays(sizes, sizes * hops, sums, hops, failures)),
                (eta_mix, eta_hop, eta_hop),
            )
            ours = (
                numba_weights(*given, "cpu")
                if back_end == "numba"
                else request.getfixturevalue("with_triton")(triton_weights, *given)
            )
            logs = [exact(n, g, failures, eta_mix, eta_hop) for n, g in zip(sizes, sums, strict=True)]
            expected = np.array([float(value - max(logs)) for value in logs])
            likely = expected > -15
            error = (ours - ours[expected.argmax()] - expected)[likely]
            assert np.abs(error).max() < 1e-5 + 1e-6 * np.sqrt(hops)
            assert (ours - ours.max())[~likely].max(initial=-99) < -14.9
