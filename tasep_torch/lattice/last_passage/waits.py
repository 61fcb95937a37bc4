"""How random words become waits: the arithmetic that the Numba and the Triton kernels share, bit for bit.

A row is cut into blocks of `BLOCK` hops. Each (lattice, row, block) has a random stream of its own, so blocks can be
drawn in any order, on any device. The bodies here keep to the rules of `kernels.gpu.translate`.
"""

from typing import NamedTuple

import numpy as np

from ...core.random import HOP_STREAMS
from ...kernels.cpu.elementary import polynomial
from ...kernels.cpu.jit import inline
from ...kernels.cpu.simd import Vector, bitcast, cast, fma, where
from ...kernels.cpu.streams import Stream, next_word, open_stream

# log2(1 + f) / f on [-1/2, 0], highest power first: a minimax fit with a relative error of 1.7e-7.
# Hardware logarithms differ between devices, and fused multiply-adds do not. In float32 it is exactly 2 at
# -1/2, so that log2(1) is 0 and no wait falls below its offset.
_LOG2_SERIES = (-1.7569338, -1.6377335, -1.1824509, 0.039379396, -0.3952444, 0.4785907, -0.72140545, 1.4426948)

# The fields of a float32.
_MANTISSA_BITS = 23
_MANTISSA_MASK = 0x007FFFFF
_BITS_OF_A_HALF = 0x3F000000
# Its bias of 127, less 1 for a mantissa in [1/2, 1), and 31 more for the division by 2^31.
_EXPONENT_BIAS = 157


class BlockStart(NamedTuple):
    """A block's first two words, which only block 0 of an open lattice uses, and the stream of its hops' words."""

    species_word: Vector
    entry_word: Vector
    stream: Stream


@inline
def open_block(seed: np.uint64, lattice: Vector, row: Vector, block: Vector) -> BlockStart:
    stream = open_stream(seed, lattice, row, block, HOP_STREAMS)
    species_word, stream = next_word(stream)
    entry_word, stream = next_word(stream)
    return BlockStart(species_word, entry_word, stream)


@inline
def to_wait(word: Vector, scale: Vector, offset: np.float32, dtype: np.dtype) -> Vector:
    """floor(offset + scale × log2(u)) ticks, for the uniform number u = (word // 2 + 1/2) / 2^31.

    That inverts the distribution function of a geometric wait, or of an exponential one rounded to whole ticks.
    """
    return cast(fma(log2_of_uniform(word), scale, offset), dtype)


@inline
def log2_of_uniform(word: Vector) -> Vector:
    """In float32."""
    top_bits = bitcast(word >> 1, np.int32)
    bits = bitcast(cast(top_bits, np.float32) + 0.5, np.int32)
    # u = 2^exponent × (1 + fraction), with the fraction in [-1/2, 0), so that u near 1 loses nothing.
    exponent = cast(bits >> _MANTISSA_BITS, np.float32) - _EXPONENT_BIAS
    fraction = bitcast((bits & _MANTISSA_MASK) | _BITS_OF_A_HALF, np.float32) - 1
    return fma(polynomial(fraction, _LOG2_SERIES), fraction, exponent)


@inline
def scale_with_exit(scale: Vector, exit_scale: Vector, hop: int, hops_left: Vector) -> Vector:
    """A lattice's last hop is made at the exit rate. `hop` and `hops_left` count from the same column."""
    return where(hops_left == hop + 1, exit_scale, scale)


@inline
def wait_if_inside(wait: Vector, hop: int, hops_left: Vector) -> Vector:
    """Past the end of a lattice, hops take no time, and so block nobody. That lets unequal lattices run together."""
    return where(hops_left > hop, wait, 0)
