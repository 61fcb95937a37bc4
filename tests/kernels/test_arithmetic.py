"""The kernels' own arithmetic, against higher precision and published values."""

import itertools

import mpmath
import numba
import numpy as np
import pytest
import torch

from tasep_torch.kernels.cpu.elementary import exp32, exp64, log32, log64
from tasep_torch.kernels.cpu.simd import arange, cast, full, gather, repeat, scalars
from tasep_torch.kernels.cpu.streams import open_stream
from tasep_torch.lattice.last_passage.cpu.waits import to_wait
from tasep_torch.species.gibbs import cpu as gibbs_cpu

WIDTH = 8


@numba.njit
def philox(seed, a, b, c, d):
    words = open_stream(seed, full(1, a, np.uint32), full(1, b, np.uint32), full(1, c, np.uint32), d)
    return [scalars(repeat(word, 1))[0, 0] for word in words]


def test_philox_gives_the_known_answers_of_random123():
    assert philox(np.uint64(0), 0, 0, 0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    pi = philox(np.uint64(0x299F31D0A4093822), 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)
    assert pi == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@numba.njit
def waits_of(words, scale):
    out = repeat(full(WIDTH, 0, np.int64), len(words) // WIDTH)
    for i in range(len(out)):
        word = gather(words, arange(WIDTH, np.int64) + i * WIDTH)
        out[i] = to_wait(word, full(WIDTH, scale, np.float32), 1, np.int64)
    return scalars(out).ravel()


@pytest.mark.parametrize("hop", [0.999, 0.6, 1e-3, 1e-6, 1e-12])
def test_waits_invert_the_geometric_law(hop):
    ends = np.arange(4096)
    words = np.concatenate([ends, np.arange(0, 2**32, 1024), 2**32 - 1 - ends]).astype(np.uint32)
    waits, u = waits_of(words, np.log(2) / np.log1p(-hop)), (words + 0.5) / 2**32
    assert waits.min() == 1
    assert waits.max() <= 1 - 32.01 * np.log(2) / np.log1p(-hop)
    assert (u > np.exp(waits * np.log1p(-hop)) - 2e-7).all()
    assert (u < np.exp((waits - 1) * np.log1p(-hop)) + 2e-7).all()


@pytest.mark.parametrize(("log", "exp", "dtype"), [(log32, exp32, np.float32), (log64, exp64, np.float64)])
def test_log_and_exp(log, exp, dtype):
    @numba.njit
    def both(x):
        vector = full(1, x, dtype)
        return scalars(repeat(log(vector + 1, vector), 1))[0, 0], scalars(repeat(exp(0 - vector), 1))[0, 0]

    x = np.geomspace(1e-20, 1e20, 4000).astype(dtype)
    logs, exps = np.array([both(value) for value in x]).T
    np.testing.assert_allclose(logs, np.log1p(x.astype(float)), rtol=3 * np.finfo(dtype).eps)
    np.testing.assert_allclose(exps, np.exp(-x.astype(float)), rtol=0, atol=2 * np.finfo(dtype).eps)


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
    from tests.support.triton_probes import gibbs_weights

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
