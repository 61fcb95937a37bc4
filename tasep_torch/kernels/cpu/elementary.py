"""Logarithms and exponentials of vectors. LLVM's own would call the C library once for each lane."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .jit import inline
from .simd import Vector, bitcast, cast, fma, where


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Highest power first."""
    total = fma(x, coefficients[0], coefficients[1])
    for power in range(2, len(coefficients)):
        total = fma(total, x, coefficients[power])
    return total


def _define_log(real: Any, integer: Any, terms: int) -> Callable[[Vector, Vector], Vector]:
    digits = np.finfo(real).nmant
    root_half = int(real(math.sqrt(0.5)).view(integer))
    atanh_series = tuple(2 / (2 * power + 1) for power in reversed(range(terms)))

    @inline
    def log(x: Vector, excess: Vector) -> Vector:
        """ln x, for x > 0. `excess` is x − 1, from which the digits come when x is near 1."""
        bits = bitcast(x, integer)
        exponent = (bits - root_half) >> digits
        fraction = where(exponent == 0, excess, bitcast(bits - (exponent << digits), real) - 1)
        ratio = fraction / (fraction + 2)
        return fma(cast(cast(exponent, np.int32), real), math.log(2), ratio * polynomial(ratio * ratio, atanh_series))

    return log


def _define_exp(real: Any, integer: Any, terms: int, lowest: float) -> Callable[[Vector], Vector]:
    digits = np.finfo(real).nmant
    rounder = 1.5 * 2.0**digits  # adding it leaves a number's nearest integer in the low bits
    series = tuple(1 / math.factorial(power) for power in reversed(range(terms)))

    @inline
    def exp(x: Vector) -> Vector:
        """e^x, for x ≤ 0. It stops falling well above the subnormal numbers, which are slow."""
        x = max(x, lowest)
        exponent = fma(x, 1 / math.log(2), rounder)
        mantissa = polynomial(fma(exponent - rounder, -math.log(2), x), series)
        return bitcast(bitcast(mantissa, integer) + (bitcast(exponent, integer) << digits), real)

    return exp


log32 = _define_log(np.float32, np.int32, terms=5)
log64 = _define_log(np.float64, np.int64, terms=10)
exp32 = _define_exp(np.float32, np.int32, terms=8, lowest=-60)
exp64 = _define_exp(np.float64, np.int64, terms=13, lowest=-600)
