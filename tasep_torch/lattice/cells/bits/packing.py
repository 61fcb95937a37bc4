"""Between rows of cells and the planes of one block, in Numba. Planes are plain arrays, [species × words, lanes]."""

import numpy as np

from ....kernels.cpu.jit import kernel
from .tape import Tape


@kernel
def pack(tape: Tape, cells: np.ndarray, planes: np.ndarray) -> None:
    """Fill planes of zeros from cells [lattices, cells]."""
    width = min(cells.shape[1], tape.length + 1)
    words = np.empty(tape.words, np.uint32)
    for lane, first in enumerate(range(0, len(cells), tape.lattices_in_a_lane)):
        for species in range(len(planes) // tape.words):
            words[:] = 0
            for lattice in range(first, min(first + tape.lattices_in_a_lane, len(cells))):
                for own_bit, first_cell in enumerate(range(0, width, tape.words)):
                    bit = np.uint32(1 << (lattice - first) * tape.bits + own_bit)
                    for word in range(np.uint64(min(tape.words, width - first_cell))):
                        is_there = cells[np.uint64(lattice), np.uint64(first_cell) + word] == species + 1
                        words[word] |= bit * np.uint32(is_there)
            for word in range(tape.words):
                planes[species * tape.words + word, lane] = words[word]


@kernel
def unpack(tape: Tape, planes: np.ndarray, snapshots: np.ndarray, start: int, stop: int, column: int) -> None:
    """Into snapshots[start:stop, column]."""
    width = min(snapshots.shape[2], tape.length + 1)
    words = np.empty(tape.words, np.uint32)
    for lane, first in enumerate(range(start, stop, tape.lattices_in_a_lane)):
        for species in range(len(planes) // tape.words):
            for word in range(tape.words):
                words[word] = planes[species * tape.words + word, lane]
            for lattice in range(first, min(first + tape.lattices_in_a_lane, stop)):
                row = snapshots[lattice, column]
                for own_bit, first_cell in enumerate(range(0, width, tape.words)):
                    bit = np.uint32(1 << (lattice - first) * tape.bits + own_bit)
                    for word in range(np.uint64(min(tape.words, width - first_cell))):
                        cell = np.uint64(first_cell) + word
                        otherwise = row[cell] if species else 0
                        row[cell] = species + 1 if words[word] & bit else otherwise
