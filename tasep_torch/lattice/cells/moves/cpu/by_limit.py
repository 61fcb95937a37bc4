"""Draw and make any attempt, as `attempts` describes it."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .....kernels.cpu.jit import inline, uncounted
from .....kernels.cpu.simd import (
    Vector,
    align_stack,
    any_lane,
    arange,
    cast,
    first_true,
    gather,
    keep_apart,
    keep_rolled,
    load,
    pick,
    where,
)
from .....kernels.cpu.streams import BitStream
from ..attempts import (
    BOND,
    EXIT,
    NEVER,
    WIDEST_TILE,
    attempt_of,
    crossing_of,
    draw_words,
    ends_of_tile,
    kind_of,
    site_ahead,
)
from ..tables import Tables
from .road import Lanes, Road, arriving_species, draw_species_word, is_counted
from .slate import AHEAD, ARRIVING, BEHIND, DRAW, KIND, LANES, MOVED, ROW, SPAN, Slate, index_of, read
from .tallies import note_for_tallies


@uncounted
def draw(tables: Tables, lanes: Lanes, road: Road, slate: Slate, stream: BitStream, wanted: Vector, drawn: int) -> None:
    """Write so many attempts of each lane on the slate. Those that it does not want are void."""
    align_stack()
    keep_apart()
    for at in range(drawn):
        stream = _draw_next(tables, lanes, road, stream, wanted > at, slate.vectors, at)
    if any_lane(lanes.lattice.up_to_detach > 0):  # there are arrivals or departures
        for at in range(drawn * LANES):
            road.cells[np.uint64(at)] = slate.flat[index_of(ARRIVING, at)]


@inline
def _draw_next(
    tables: Tables, lanes: Lanes, road: Road, stream: BitStream, is_wanted: Vector, vectors: np.ndarray, at: int
) -> BitStream:
    """On the bonds, its places and its row are those of its tile's first site."""
    lattice = lanes.lattice
    slots = tables.slot_tiles.shape[1]
    words, stream = draw_words(stream)
    species_word, stream = draw_species_word(lanes, stream)
    attempt = attempt_of(lattice, kind_of(lattice, words), words)
    is_bond = attempt.kind == BOND
    is_arrival = attempt.kind < EXIT
    tile = where(is_bond, attempt.choice, 0)
    row = lanes.sets * tables.limits.shape[1] + attempt.kind
    if slots:
        tile = gather(tables.slot_tiles, lanes.sets * slots + tile)
    first = tile
    if road.has_long_particles:
        first, last = ends_of_tile(lattice, tile)
        vectors[SPAN + at] = where(is_bond, last - first, 0)
        vectors[MOVED + at] = tile * 0  # only the few that succeed write there
    if slots:
        row += where(is_bond, first - lattice.first_site, 0)
    site = where(is_bond, first, attempt.choice)
    ahead = where(is_bond, site_ahead(lattice, site, tables.is_ring), site)

    symbol = cast(is_arrival, np.int32)
    if tables.has_arrivals:
        symbol += arriving_species(lanes, attempt.kind, species_word)

    reservoir = arange(LANES, np.int32) + at * LANES
    vectors[KIND + at] = attempt.kind
    vectors[BEHIND + at] = where(is_arrival, reservoir, lanes.origins + site)
    vectors[AHEAD + at] = where(is_bond | is_arrival, lanes.origins + ahead, reservoir)
    vectors[ROW + at] = row << 2 * tables.symbol_bits
    vectors[DRAW + at] = cast(where(is_wanted, attempt.draw, NEVER), np.int32)
    vectors[ARRIVING + at] = symbol
    return stream


@inline
def make(tables: Tables, road: Road, flat: np.ndarray, first: int, count: int, step: int) -> None:
    """So many attempts of the flat slate, at even steps."""
    if road.has_long_particles:
        row_step = tables.limits.shape[2] if tables.slot_tiles.size else 0
        _make_long(tables.limits, tables.symbol_bits, row_step, road, flat, first, count, step)
    else:
        _make_short(tables.limits, tables.symbol_bits, road.cells, flat, first, count, step)


@uncounted
def _make_short(
    limits: np.ndarray, symbol_bits: int, cells: np.ndarray, flat: np.ndarray, first: int, count: int, step: int
) -> None:
    """Every instruction counts here, and a constant shift and step save two."""
    keep_apart()
    if symbol_bits == 1 and step == 1:
        _exchange_each(limits, 1, cells, flat, first, count, 1)
    else:
        _exchange_each(limits, symbol_bits, cells, flat, first, count, step)


@inline
def _exchange_each(
    limits: np.ndarray, symbol_bits: int, cells: np.ndarray, flat: np.ndarray, first: int, count: int, step: int
) -> None:
    for index in range(count):
        at = first + index * step
        place_behind = read(flat, BEHIND, at)
        place_ahead = read(flat, AHEAD, at)
        behind = cells[place_behind]
        ahead = cells[place_ahead]
        pair = _pair_of(behind, ahead, symbol_bits)
        succeeds = read(flat, DRAW, at) < limits.flat[read(flat, ROW, at) + pair]
        cells[place_behind] = pick(succeeds, ahead, behind)
        cells[place_ahead] = pick(succeeds, behind, ahead)
        flat[index_of(MOVED, at)] = pick(succeeds, pair, 0)


@uncounted
def _make_long(
    limits: np.ndarray, symbol_bits: int, row_step: int, road: Road, flat: np.ndarray, first: int, count: int, step: int
) -> None:
    """`row_step` is from the limits of one bond to those of the next.

    Attempts on different lattices are all judged before any is made, which spares each an unpredictable branch.
    """
    keep_apart()
    together = LANES if step == 1 else 1
    for group in range(count // together):
        start = first + group * LANES
        succeeded = 0  # a bit for each
        for at in range(start + together - 1, start - 1, -1):
            offset, place_behind, place_ahead = _find_rear(road, flat, at)
            pair = _pair_of(road.cells[place_behind], road.cells[place_ahead], symbol_bits)
            row = read(flat, ROW, at) + offset * np.uint64(row_step)
            succeeded += succeeded + (read(flat, DRAW, at) < limits.flat[row + pair])
        while succeeded:
            _move_long_particles(symbol_bits, road, flat, start + trailing_zeros(succeeded))
            succeeded &= succeeded - 1


@inline
def _pair_of(behind: int, ahead: int, symbol_bits: int) -> np.uint64:
    return np.uint64((np.int64(behind) << symbol_bits) + ahead)


@inline
def _find_rear(road: Road, flat: np.ndarray, at: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Its offset in the attempt's tile, and the two places. A tile with no rear is tried at its last site."""
    first = read(flat, BEHIND, at)
    if not road.has_wide_tiles:
        return np.uint64(0), first, read(flat, AHEAD, at)
    offset = min(first_true(load(road.cells, first, WIDEST_TILE) != 0), read(flat, SPAN, at))
    return offset, first + offset, _beside(road, at, read(flat, AHEAD, at), offset)


@inline
def _move_long_particles(symbol_bits: int, road: Road, flat: np.ndarray, at: int) -> None:
    """If there is room. A long particle that changes places with a hole moves by only one cell."""
    cells = road.cells
    _, place_behind, place_ahead = _find_rear(road, flat, at)
    behind = cells[place_behind]
    ahead = cells[place_ahead]
    kind = read(flat, KIND, at)
    if kind < EXIT and _is_crowded(road, at, place_ahead):
        return
    flat[index_of(BEHIND, at)] = place_behind
    flat[index_of(MOVED, at)] = _pair_of(behind, ahead, symbol_bits)
    if kind == BOND and not ahead:
        place_ahead = _beside(road, at, place_behind, 1)
    elif kind == BOND and not behind:
        place_behind = _beside(road, at, place_ahead, -1)
    cells[place_behind] = ahead
    cells[place_ahead] = behind


@inline
def _is_crowded(road: Road, at: int, place: np.uint64) -> bool:
    """Whether a particle that arrived here would overlap another."""
    reach = road.reaches[at % LANES]
    symbols = 0
    for offset in range(1 - reach, reach):
        keep_rolled()
        symbols |= road.cells[_beside(road, at, place, offset)]
    return symbols != 0


@inline
def _beside(road: Road, at: int, place: np.uint64, offset: int | np.uint64) -> np.uint64:
    """On the lattice of an attempt, for an offset of at most a ring's length. A reservoir has only the offset 0."""
    other = np.int64(place) + np.int64(offset)
    if road.is_ring:
        origin = road.origins[at % LANES]
        length = road.lengths[at % LANES]
        other -= pick(other >= origin + length, length, 0)
        other += pick((other < origin) & (offset < 0), length, 0)
    return np.uint64(other)


@inline
def count_crossings(tables: Tables, lanes: Lanes, vectors: np.ndarray, drawn: int, has_tallies: bool) -> Vector:
    """Those of each lane's counted bond."""
    total = lanes.bonds * 0
    for at in range(drawn):
        kind = vectors[KIND + at]
        site = vectors[BEHIND + at] - lanes.origins
        ahead = vectors[AHEAD + at] - lanes.origins
        pair = vectors[MOVED + at]
        bond, sign = crossing_of(kind, site, ahead, lanes.lattice.length, pair, tables.symbol_bits)
        total += where(is_counted(lanes, bond), sign, 0)
        if has_tallies:
            note_for_tallies(vectors, at, (kind << 2 * tables.symbol_bits) + pair, bond, sign)
    return total
