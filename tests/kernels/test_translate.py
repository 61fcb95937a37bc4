"""One body gives the same numbers through Numba and through Triton, and those that NumPy gives."""

import math
from typing import NamedTuple

import numba
import numpy as np
import pytest
import torch

from tasep_torch.kernels.cpu.elementary import polynomial
from tasep_torch.kernels.cpu.jit import inline
from tasep_torch.kernels.cpu.simd import Vector, arange, bitcast, cast, gather, repeat, scalars, sqrt, where

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
to_triton = pytest.importorskip("tasep_torch.kernels.gpu.translate").to_triton

WIDTH = 8
LOWEST = -2.5
HIGHEST = math.inf
SERIES = (0.5, -2.0, 1.0)
ALL_BUT_THE_SIGN = 0x7FFFFFFF


class Parts(NamedTuple):
    whole: Vector
    size: Vector


@inline
def parts_of(x: Vector) -> Parts:
    size = bitcast(bitcast(x, np.int32) & ALL_BUT_THE_SIGN, np.float32)
    return Parts(whole=cast(cast(x, np.int32), np.float32), size=size)


@inline
def body(x: Vector) -> Vector:
    """It uses every kind of name that the translation knows."""
    parts = parts_of(min(max(x, LOWEST), HIGHEST))
    arange = polynomial(parts.whole, SERIES)  # a local name hides the module's
    return where(x > 0, sqrt(parts.size), arange + parts.size * LOWEST**2)


triton_body = to_triton(body)


@triton.jit
def triton_kernel(values, WIDTH: tl.constexpr):
    at = values + tl.arange(0, WIDTH)
    tl.store(at, triton_body(tl.load(at)))


@numba.njit
def numba_kernel(values):
    return scalars(repeat(body(gather(values, arange(WIDTH, np.int64))), 1))[0]


def test_both_back_ends_run_one_body(with_triton):
    x = np.array([-9, -2.25, -1.5, -0.5, 0, 0.25, 6.25, 1024], np.float32)  # every result is exact in float32
    clipped = x.clip(LOWEST)
    expected = np.where(x > 0, np.sqrt(abs(clipped)), np.polyval(SERIES, np.trunc(clipped)) + abs(clipped) * LOWEST**2)

    def on_triton(device):
        values = torch.tensor(x, device=device)
        triton_kernel[(1,)](values, WIDTH)
        return values.cpu().numpy()

    np.testing.assert_array_equal(numba_kernel(x), expected)
    np.testing.assert_allclose(with_triton(on_triton), expected, rtol=2**-22)  # a GPU's square root is not exact


def test_a_name_that_triton_lacks_is_refused_or_replaced():
    def look_up(table, index):
        return gather(table, index)

    with pytest.raises(TypeError, match=r"look_up uses gather.*gather=\.\.\."):
        to_triton(look_up)
    assert to_triton(look_up, gather=triton_body).fn.__globals__["gather"] is triton_body
