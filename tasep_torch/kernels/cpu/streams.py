"""Random words on a CPU: Philox4x32-10 turns a counter into the state of a short xoshiro128+ stream."""

from typing import TypeAlias

import numpy as np

from .jit import inline
from .simd import Vector, cast

Stream: TypeAlias = tuple[Vector, Vector, Vector, Vector]

_LOW_WORD = 0xFFFFFFFF


@inline
def open_stream(seed: np.uint64, first: Vector, second: Vector, third: Vector, purpose: int) -> Stream:
    """The stream of each lane's counter. Equal to Triton's `philox`."""
    # Each word rides in the low half of 64 bits, where one multiplication gives both halves of a product.
    a, b, c = cast(first, np.uint64), cast(second, np.uint64), cast(third, np.uint64)
    d = a * 0 + purpose
    low_key, high_key = np.int64(seed) & _LOW_WORD, (np.int64(seed) >> 32) & _LOW_WORD
    for step in range(10):
        left, right = (a & _LOW_WORD) * 0xD2511F53, (c & _LOW_WORD) * 0xCD9E8D57
        a = (right >> 32) ^ b ^ (low_key + step * 0x9E3779B9)
        c = (left >> 32) ^ d ^ (high_key + step * 0xBB67AE85)
        b, d = right, left
    return cast(a, np.uint32), cast(b, np.uint32), cast(c, np.uint32), cast(d, np.uint32)


@inline
def next_word(stream: Stream) -> tuple[Vector, Stream]:
    a, b, c, d = stream
    e, f = c ^ a, d ^ b
    return a + d, (a ^ f, b ^ e, e ^ (b << 9), (f << 11) | (f >> 21))
