"""Random words on a GPU, equal to those of `cpu.streams`."""

import triton
import triton.language as tl

from ..cpu import streams
from .translate import to_triton

next_word = to_triton(streams.next_word)
next_bits = to_triton(streams.next_bits)


@triton.jit
def open_stream(seed: tl.tensor, first: tl.tensor, second: tl.tensor, third: tl.tensor, purpose: tl.tensor) -> tl.tuple:
    """The stream of each thread's counter, whose words may be tensors or single numbers."""
    zero = (first * 0 + second * 0 + third * 0).to(tl.uint32)  # gives all four words one shape and dtype
    return tl.philox(seed, zero + first, zero + second, zero + third, (zero + purpose).to(tl.uint32))
