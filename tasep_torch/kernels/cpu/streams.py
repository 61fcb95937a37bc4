"""Random words on a CPU, from streams that can be opened in any order.

The counter-based generator Philox4x32-10 (Salmon et al. 2011) turns a seed and a counter of four words into the state
of a short stream. The stream's words then come from xoshiro128+ (Blackman and Vigna 2021), which is far cheaper.
"""

from typing import TypeAlias

import numpy as np

from .jit import inline
from .simd import Vector, cast

Stream: TypeAlias = tuple[Vector, Vector, Vector, Vector]  # of uint32
BitStream: TypeAlias = tuple[Vector, Vector, Vector]

_LOW_WORD = 0xFFFFFFFF

# The published constants of Philox4x32-10.
_ROUNDS = 10
_MULTIPLIER_A = 0xD2511F53
_MULTIPLIER_C = 0xCD9E8D57
_LOW_KEY_STEP = 0x9E3779B9
_HIGH_KEY_STEP = 0xBB67AE85

_ROMU_MULTIPLIER = 3323815723


@inline
def open_stream(seed: np.uint64, first: Vector, second: Vector, third: Vector, purpose: int) -> Stream:
    """The stream of each lane's counter, (first, second, third, purpose). Equal to Triton's `philox`."""
    # Each word rides in the low half of 64 bits, where one multiplication gives both halves of a product.
    a = cast(first, np.uint64)
    b = cast(second, np.uint64)
    c = cast(third, np.uint64)
    d = a * 0 + purpose
    low_key = np.int64(seed) & _LOW_WORD
    high_key = (np.int64(seed) >> 32) & _LOW_WORD
    for step in range(_ROUNDS):
        product_a = (a & _LOW_WORD) * _MULTIPLIER_A
        product_c = (c & _LOW_WORD) * _MULTIPLIER_C
        a = (product_c >> 32) ^ b ^ (low_key + step * _LOW_KEY_STEP)
        c = (product_a >> 32) ^ d ^ (high_key + step * _HIGH_KEY_STEP)
        b = product_c
        d = product_a
    return cast(a, np.uint32), cast(b, np.uint32), cast(c, np.uint32), cast(d, np.uint32)


@inline
def next_word(stream: Stream) -> tuple[Vector, Stream]:
    """One step of xoshiro128+: a word of 32 random bits, and the stream after it. Triton shares this body."""
    a, b, c, d = stream
    c_xor_a = c ^ a
    d_xor_b = d ^ b
    return a + d, (a ^ d_xor_b, b ^ c_xor_a, c_xor_a ^ (b << 9), (d_xor_b << 11) | (d_xor_b >> 21))


@inline
def next_bits(stream: BitStream) -> tuple[Vector, BitStream]:
    """One step of RomuTrio32 (Overton 2020), from the first three words of an opened stream. Triton shares this body.

    It serves kernels that use every bit of a word. The low bits of xoshiro128+ are weak, and xoshiro128++ takes nearly
    twice the instructions.
    """
    x, y, z = stream
    y_less_x = y - x
    z_less_y = z - y
    return x, (z * _ROMU_MULTIPLIER, (y_less_x << 6) | (y_less_x >> 26), (z_less_y << 22) | (z_less_y >> 10))
