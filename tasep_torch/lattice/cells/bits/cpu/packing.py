"""Between rows of cells and the planes of one team. Planes are plain arrays, [species × words, lanes].

Neighbouring cells lie in neighbouring words. So here a vector holds neighbouring words of one lane, and a *tile* has
a vector of cells for each of their bits. Cells are contiguous, [lattices, columns, cells], and one column is used.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .....kernels.cpu.jit import inline, kernel
from .....kernels.cpu.simd import align_stack, full, repeat, scalars, where
from ..tape import BITS, Tape
from .lanes import Lanes

_WORDS_IN_A_TILE = 32


class _Tile(NamedTuple):
    """Where it lies."""

    first_lattice: int  # in the records
    lattices: int
    first_word: int
    words: int


@kernel
def pack(tape: Tape, lanes: Lanes, planes: np.ndarray, cells: np.ndarray, column: int) -> None:
    """Fill planes of zeros."""
    align_stack()
    empty = full(_WORDS_IN_A_TILE, 0, cells.dtype)
    by_bit = repeat(empty, BITS)
    words = repeat(full(_WORDS_IN_A_TILE, 0, np.uint32), 1)
    in_tile, by_word = scalars(by_bit), scalars(words)[0]
    for lane in range(len(lanes.counts)):
        for first in range(0, tape.words if lanes.counts[lane] else 0, _WORDS_IN_A_TILE):
            tile = _tile_at(tape, lanes, lane, first)
            bits = tile.lattices * tape.bits
            for bit in range(bits):
                by_bit[bit] = empty
            _copy_tile(tape, tile, in_tile, cells, column, True)
            for species in range(len(planes) // tape.words):
                rears = full(_WORDS_IN_A_TILE, 0, np.uint32)
                for bit in range(bits):
                    rears = where(by_bit[bit] == species + 1, rears | 1 << bit, rears)
                words[0] = rears
                for word in range(tile.words):
                    planes[np.uint64(species * tape.words + first + word), lane] = by_word[word]


@kernel
def unpack(tape: Tape, lanes: Lanes, planes: np.ndarray, cells: np.ndarray, column: int) -> None:
    align_stack()
    empty = full(_WORDS_IN_A_TILE, 0, cells.dtype)
    by_bit = repeat(empty, BITS)
    words = repeat(full(_WORDS_IN_A_TILE, 0, np.uint32), 1)
    in_tile, by_word = scalars(by_bit), scalars(words)[0]
    for lane in range(len(lanes.counts)):
        for first in range(0, tape.words if lanes.counts[lane] else 0, _WORDS_IN_A_TILE):
            tile = _tile_at(tape, lanes, lane, first)
            for species in range(len(planes) // tape.words):
                for word in range(tile.words):
                    by_word[word] = planes[np.uint64(species * tape.words + first + word), lane]
                rears = words[0]
                for bit in range(tile.lattices * tape.bits):
                    by_bit[bit] = where(rears & 1 << bit != 0, species + 1, by_bit[bit] if species else empty)
            _copy_tile(tape, tile, in_tile, cells, column, False)


@inline
def _tile_at(tape: Tape, lanes: Lanes, lane: int, first_word: int) -> _Tile:
    return _Tile(lanes.starts[lane], lanes.counts[lane], first_word, min(_WORDS_IN_A_TILE, tape.words - first_word))


@inline
def _copy_tile(tape: Tape, tile: _Tile, in_tile: np.ndarray, cells: np.ndarray, column: int, is_inward: bool) -> None:
    """Into `in_tile` [bits, words], or out of it."""
    _, columns, width = cells.shape
    for own_bit in range(tape.bits):
        first_cell = own_bit * tape.words + tile.first_word
        count = min(tile.words, min(width, tape.length + 1) - first_cell)
        for lattice in range(tile.lattices if count > 0 else 0):
            place_in_tile = (lattice * tape.bits + own_bit) * _WORDS_IN_A_TILE
            place = ((tile.first_lattice + lattice) * columns + column) * width + first_cell
            if is_inward:
                _copy(in_tile, place_in_tile, cells, place, count)
            else:
                _copy(cells, place, in_tile, place_in_tile, count)


@intrinsic
def _copy(_: Any, target: Any, target_start: Any, source: Any, source_start: Any, count: Any) -> Any:
    """C's `memcpy`, between the flat elements of two contiguous arrays. A loop would copy a short row cell by cell."""
    if target.dtype != source.dtype or not target.layout == source.layout == "C":
        return None

    def emit(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> None:
        to = builder.gep(context.make_array(target)(context, builder, values[0]).data, [values[1]])
        origin = builder.gep(context.make_array(source)(context, builder, values[2]).data, [values[3]])
        cgutils.raw_memcpy(builder, to, origin, values[4], target.dtype.bitwidth // 8)

    return types.none(target, types.intp, source, types.intp, types.intp), emit
