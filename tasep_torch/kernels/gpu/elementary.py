"""Elementary functions that Triton lacks, or has only outside its interpreter."""

import math

import triton
import triton.language as tl

LN_2 = tl.constexpr(math.log(2))
ROOT_HALF_BITS = tl.constexpr(0x3F3504F3)
ATANH_SERIES = tl.constexpr((2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0))


@triton.jit
def polynomial(x: tl.tensor, COEFFICIENTS: tl.constexpr) -> tl.tensor:
    """Highest power first."""
    total = tl.full(x.shape, COEFFICIENTS[0], x.dtype)
    for power in tl.static_range(1, len(COEFFICIENTS.value)):
        total = tl.fma(total, x, COEFFICIENTS[power])
    return total


@triton.jit
def log32(x: tl.tensor, excess: tl.tensor) -> tl.tensor:
    """ln x, for x > 0. `excess` is x − 1, from which the digits come when x is near 1."""
    bits = x.to(tl.int32, bitcast=True)
    exponent = (bits - ROOT_HALF_BITS) >> 23
    fraction = tl.where(exponent == 0, excess, (bits - (exponent << 23)).to(tl.float32, bitcast=True) - 1)
    ratio = fraction / (fraction + 2)
    return exponent.to(tl.float32) * LN_2 + ratio * polynomial(ratio * ratio, ATANH_SERIES)


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    rounded = 1 + x
    return tl.log(rounded) + (x - (rounded - 1)) / rounded
