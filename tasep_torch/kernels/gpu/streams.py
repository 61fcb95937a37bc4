"""Random words on a GPU, equal to those of `cpu.streams`."""

import triton
import triton.language as tl


@triton.jit
def open_stream(
    seed: tl.tensor, first: tl.tensor, second: tl.tensor, third: tl.tensor, purpose: tl.constexpr
) -> tl.tuple:
    zero = (first * 0 + second * 0 + third * 0).to(tl.uint32)
    return tl.philox(seed, zero + first, zero + second, zero + third, zero + purpose)


@triton.jit
def next_word(stream: tl.tuple) -> tl.tuple:
    a, b, c, d = stream
    e, f = c ^ a, d ^ b
    return a + d, (a ^ f, b ^ e, e ^ (b << 9), (f << 11) | (f >> 21))
