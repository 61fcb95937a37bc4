"""A hash table of the cells of a plane, for kernels. A row holds a cell's key and a number above 0, or else zeros."""

import numpy as np

from ..kernels.cpu.jit import inline

# Large odd numbers, which mix the bits of a key.
_FOR_X = np.int64(0x2545F4914F6CDD1D)
_FOR_Y = np.int64(0x5851F42D4C957F2D)
_FOR_KIND = np.int64(0x1B03738712FAD5C9)


@inline
def cell_key(column: int, row: int, kind: int) -> np.int64:
    return column * _FOR_X + row * _FOR_Y + kind * _FOR_KIND


@inline
def new_table(most_cells: int) -> np.ndarray:
    """Its pages take no memory until they are used."""
    return np.zeros((2 * most_cells + 1, 2), np.int64)


@inline
def find_slot(table: np.ndarray, key: np.int64) -> np.int64:
    """The key's row, or the empty one where it belongs."""
    slot = np.int64((np.uint64(key) >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + 1) % len(table)
    return slot
