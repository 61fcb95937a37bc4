"""Words in memory. A *row* has one for each lane, and each thread has a pointer to its own word of the first row."""

import triton
import triton.language as tl

from .. import tape
from ..coins import Pair

LANES = tl.constexpr(tape.LANES)
BITS = tl.constexpr(tape.BITS)


@triton.jit
def row(words: tl.tensor, index: tl.tensor) -> tl.tensor:
    return words + tl.cast(index, tl.int64) * LANES


@triton.jit
def load_pair(words: tl.tensor, pair: tl.tensor) -> Pair:
    even = row(words, 2 * pair)
    return Pair(tl.load(even), tl.load(even + LANES))


@triton.jit
def store_pair(words: tl.tensor, pair: tl.tensor, values: Pair) -> None:
    even = row(words, 2 * pair)
    tl.store(even, values.even)
    tl.store(even + LANES, values.odd)


@triton.jit
def no_bits() -> tl.tensor:
    return tl.zeros([LANES], tl.uint32)


@triton.jit
def repeated(value: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    values = ()
    for _ in tl.static_range(COUNT):
        values = values + (value,)
    return values


@triton.jit
def named(pairs: tl.tuple) -> tl.tuple:
    """Triton 3.6 forgets the names of a `Pair`'s words when + puts it in a tuple."""
    return [Pair(pair[0], pair[1]) for pair in pairs]
