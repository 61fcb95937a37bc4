"""A *slate* holds a burst of attempts for each lane.

Its fields lie one after another, since an array for each would need more pointers than a CPU has registers.
"""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline
from .....kernels.cpu.simd import full, repeat, scalars
from ..attempts import BURST

LANES = 16  # enough lattices that an attempt seldom waits for an earlier one's cells

_FIELD = BURST + 1  # vectors. At a power of two, the fields would compete for the same lines of the cache.

# Where each field begins, in vectors.
BEHIND = 0 * _FIELD  # a place on the road
ROW = 1 * _FIELD  # where its limits or its outcomes begin in their flattened table
MOVED = 2 * _FIELD  # the pair, or 0 if the attempt failed. By class, it is the outcome.
KIND = 3 * _FIELD
AHEAD = 4 * _FIELD
SPAN = 5 * _FIELD  # from the first site of a tile to its last
DRAW = 6 * _FIELD
ARRIVING = 7 * _FIELD  # the symbol in its reservoir
MOVE = 8 * _FIELD  # a column of `Records.moves`
CROSSED = 9 * _FIELD  # a bond
SIGN = 10 * _FIELD
_VECTORS = 11 * _FIELD


class Slate(NamedTuple):
    """Two views of the same int32."""

    vectors: np.ndarray
    flat: np.ndarray


@inline
def new_slate() -> Slate:
    vectors = repeat(full(LANES, 0, np.int32), _VECTORS)
    return Slate(vectors, scalars(vectors).ravel())


@inline
def index_of(field: int, at: int) -> np.uint64:
    """In the flat view, where `at` counts the attempts of all the lanes."""
    return np.uint64(field * LANES + at)


@inline
def read(flat: np.ndarray, field: int, at: int) -> np.uint64:
    return np.uint64(np.uint32(flat[index_of(field, at)]))
