"""The species and waits of particles, drawn in Triton."""

import triton
import triton.language as tl

from ....kernels.gpu.streams import open_stream
from ....kernels.gpu.translate import to_triton
from .. import waits

open_block = to_triton(waits.open_block, open_stream=open_stream)
to_wait = to_triton(waits.to_wait)
scale_with_exit = to_triton(waits.scale_with_exit)
wait_if_inside = to_triton(waits.wait_if_inside)


@triton.jit
def to_species(word: tl.tensor, thresholds: tl.tensor, SEARCH_DEPTH: tl.constexpr) -> tl.tensor:
    """By a binary search in a row of 2^SEARCH_DEPTH thresholds."""
    species = tl.zeros(word.shape, tl.int32)
    for level in tl.static_range(SEARCH_DEPTH - 1, -1, -1):
        further = species + (1 << level)
        species = tl.where(word >> 1 >= tl.load(thresholds + further), further, species)
    return species
