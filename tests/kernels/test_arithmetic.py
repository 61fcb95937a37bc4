"""The kernels' own arithmetic, against higher precision and published values."""

import numba
import numpy as np
import pytest

from tasep_torch.kernels.cpu.elementary import exp32, exp64, log32, log64
from tasep_torch.kernels.cpu.simd import arange, full, gather, repeat, scalars
from tasep_torch.kernels.cpu.streams import open_stream
from tasep_torch.lattice.last_passage.waits import to_wait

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
