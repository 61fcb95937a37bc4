"""Waits, against the distribution function that they invert."""

import numba
import numpy as np
import pytest

from tasep_torch.kernels.cpu.simd import arange, full, gather, repeat, scalars
from tasep_torch.lattice.last_passage.waits import to_wait

WIDTH = 8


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
    waits = waits_of(words, np.log(2) / np.log1p(-hop))
    u = (words + 0.5) / 2**32
    assert waits.min() == 1
    assert waits.max() <= 1 - 32.01 * np.log(2) / np.log1p(-hop)
    assert (u > np.exp(waits * np.log1p(-hop)) - 2e-7).all()
    assert (u < np.exp((waits - 1) * np.log1p(-hop)) + 2e-7).all()
