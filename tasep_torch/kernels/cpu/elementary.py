"""Logarithms and exponentials of vectors. LLVM's own would call the C library once for each lane.

Each splits off a power of two, which is the exponent field of a float, and sums a short series for the rest.
Triton shares the bodies of `polynomial` and `log32`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .jit import inline
from .simd import Vector, bitcast, cast, fma, where

_LN_2 = math.log(2)


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """By Horner's rule. The coefficients come with the highest power first."""
    total = fma(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        total = fma(total, x, coefficients[index])
    return total


def _define_log(real: Any, integer: Any, terms: int) -> Callable[[Vector, Vector], Vector]:
    """For the dtype `real`. The dtype `integer` has as many bits."""
    mantissa_bits = int(np.finfo(real).nmant)
    bits_of_root_half = int(real(math.sqrt(0.5)).view(integer))
    atanh_series = tuple(2 / (2 * power + 1) for power in reversed(range(terms)))

    @inline
    def log(x: Vector, excess: Vector) -> Vector:
        """ln x, for x > 0. `excess` is x − 1, from which the digits come when x is near 1."""
        # x = 2^exponent × (1 + fraction), where 1 + fraction lies between √½ and √2.
        bits = bitcast(x, integer)
        exponent = (bits - bits_of_root_half) >> mantissa_bits
        fraction = where(exponent == 0, excess, bitcast(bits - (exponent << mantissa_bits), real) - 1)
        # ln(1 + fraction) = 2 atanh(ratio)
        ratio = fraction / (fraction + 2)
        log_mantissa = ratio * polynomial(ratio * ratio, atanh_series)
        return fma(cast(cast(exponent, np.int32), real), _LN_2, log_mantissa)

    return log


def _define_exp(real: Any, integer: Any, terms: int, lowest: float) -> Callable[[Vector], Vector]:
    """For the dtype `real`. The dtype `integer` has as many bits."""
    mantissa_bits = int(np.finfo(real).nmant)
    rounder = 1.5 * 2.0**mantissa_bits  # adding it leaves a number's nearest integer in the low bits
    taylor_series = tuple(1 / math.factorial(power) for power in reversed(range(terms)))

    @inline
    def exp(x: Vector) -> Vector:
        """e^x, for x ≤ 0. It stops falling well above the subnormal numbers, which are slow."""
        x = max(x, lowest)
        # x = exponent × ln 2 + remainder, for a whole exponent.
        rounded = fma(x, 1 / _LN_2, rounder)
        exponent = rounded - rounder
        remainder = fma(exponent, -_LN_2, x)
        mantissa = polynomial(remainder, taylor_series)
        return bitcast(bitcast(mantissa, integer) + (bitcast(rounded, integer) << mantissa_bits), real)

    return exp


# Each series is long enough for an error of a few units in the last place.
log32 = _define_log(np.float32, np.int32, terms=5)
log64 = _define_log(np.float64, np.int64, terms=10)
exp32 = _define_exp(np.float32, np.int32, terms=8, lowest=-60)
exp64 = _define_exp(np.float64, np.int64, terms=13, lowest=-600)
