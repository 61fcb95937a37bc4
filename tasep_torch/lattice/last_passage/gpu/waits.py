"""The species and waits of particles, drawn on a GPU as `rules` lays down."""

import triton
import triton.language as tl

from ....core import random as seeds
from ....kernels.gpu.elementary import polynomial
from ....kernels.gpu.streams import next_word, open_stream
from .. import records as rules

HOP_STREAMS = tl.constexpr(seeds.HOP_STREAMS)
LOG2_SERIES = tl.constexpr(rules.LOG2_SERIES)


@triton.jit
def open_block(seed: tl.tensor, lattice: tl.tensor, particle: tl.tensor, block: tl.tensor) -> tl.tuple:
    species_word, stream = next_word(open_stream(seed, lattice, particle, block, HOP_STREAMS))
    entry_word, stream = next_word(stream)
    return species_word, entry_word, stream


@triton.jit
def to_species(word: tl.tensor, thresholds: tl.tensor, SEARCH_DEPTH: tl.constexpr) -> tl.tensor:
    species = tl.zeros(word.shape, tl.int32)
    for level in tl.static_range(SEARCH_DEPTH - 1, -1, -1):
        further = species + (1 << level)
        species = tl.where(word >> 1 >= tl.load(thresholds + further), further, species)
    return species


@triton.jit
def to_wait(word: tl.tensor, scale: tl.tensor, offset: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    bits = ((word >> 1).to(tl.int32).to(tl.float32) + 0.5).to(tl.int32, bitcast=True)
    # u = 2^exponent * (1 + fraction), with the fraction in [-1/2, 0), so that u near 1 loses nothing.
    exponent = (bits >> 23).to(tl.float32) - 157
    fraction = ((bits & 0x007FFFFF) | 0x3F000000).to(tl.float32, bitcast=True) - 1
    return tl.fma(tl.fma(polynomial(fraction, LOG2_SERIES), fraction, exponent), scale, offset).to(DTYPE)
