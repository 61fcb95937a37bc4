"""Draw and make attempts with the help of `Classes`. To make one is to read two cells and look up their outcome."""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline, uncounted
from .....kernels.cpu.simd import (
    Vector,
    align_stack,
    any_lane,
    as_number,
    full,
    gather,
    keep_apart,
    keep_rolled,
    load,
    repeat,
    where,
)
from .....kernels.cpu.streams import BitStream
from ..attempts import BOND, KINDS, NEVER, Words, attempt_of, draw_words, kind_of
from ..classes import CELL_BITS, MOVE_BIT, SIGN_BIT, Classes
from .road import Lanes, Road, arriving_species, draw_species_word, is_counted
from .slate import AHEAD, BEHIND, LANES, MOVED, ROW, Slate, index_of, read
from .tallies import note_for_tallies

_IN_A_CELL = 2**CELL_BITS - 1
_IN_A_MOVE = 2 ** (SIGN_BIT - MOVE_BIT) - 1


class LaneClasses(NamedTuple):
    """The `Classes` of the lattices in the lanes."""

    cuts: np.ndarray  # of vectors, [(ranks − 1) × KINDS]
    outcomes: np.ndarray
    ranks: int
    in_a_set: int
    symbol_bits: int


@inline
def classes_in_lanes(classes: Classes, symbol_bits: int, lanes: Lanes) -> LaneClasses:
    ranks = classes.cuts.shape[1] + 1
    species = len(lanes.mix_limits) + 1
    cuts = repeat(full(LANES, 0, np.uint32), (ranks - 1) * KINDS)
    for cut in range(len(cuts)):
        keep_rolled()
        cuts[cut] = gather(classes.cuts, lanes.sets * len(cuts) + cut)
    return LaneClasses(cuts, classes.outcomes, ranks, species * KINDS * ranks, symbol_bits)


@uncounted
def draw(
    classes: LaneClasses,
    lanes: Lanes,
    road: Road,
    slate: Slate,
    stream: BitStream,
    wanted: Vector,
    drawn: int,
    makes_them: bool,
) -> Vector:
    """Write so many attempts of each lane on the slate. Those that it does not want are void.

    If it makes them too, it gives their crossings. It then makes one vector of attempts while it draws the next, since
    those jobs use different parts of a CPU.
    """
    align_stack()
    keep_apart()
    crossings = wanted * 0
    for at in range(drawn + 1):
        stream = _draw_next(classes, lanes, road, stream, wanted > at, slate.vectors, at)
        if makes_them and at:
            crossings += _make_vector(classes.outcomes, lanes, road, slate, at - 1)
    return crossings


@inline
def _draw_next(
    classes: LaneClasses, lanes: Lanes, road: Road, stream: BitStream, is_wanted: Vector, vectors: np.ndarray, at: int
) -> BitStream:
    words, stream = draw_words(stream)
    species_word, stream = draw_species_word(lanes, stream)
    words = Words(words.for_kind, words.for_choice, where(is_wanted, words.for_limit, NEVER))
    if any_lane(words.for_kind < lanes.lattice.up_to_detach):
        kind = kind_of(lanes.lattice, words)
        _write(classes, lanes, road, words, kind, arriving_species(lanes, kind, species_word), vectors, at)
    else:  # the usual case on a long lattice, in which the compiler can drop half of the work
        kind = full(LANES, BOND, np.int32)
        _write(classes, lanes, road, words, kind, kind * 0, vectors, at)
    return stream


@inline
def _write(
    classes: LaneClasses,
    lanes: Lanes,
    road: Road,
    words: Words,
    kind: Vector,
    species: Vector,
    vectors: np.ndarray,
    at: int,
) -> None:
    """On the slate: each attempt's place, and the row of its class. A ring also needs the place that follows."""
    attempt = attempt_of(lanes.lattice, kind, words)
    place = lanes.origins + attempt.choice
    vectors[BEHIND + at] = place
    if road.is_ring:
        closes_ring = (kind == BOND) & (attempt.choice == lanes.lattice.last_site)
        vectors[AHEAD + at] = where(closes_ring, lanes.origins, place + 1)

    first_class = lanes.sets * classes.in_a_set + (species * KINDS + kind) * classes.ranks
    # Each page of the outcomes has a part for every symbol of the next cell, and a row lies in the first.
    unpaged = (first_class + _rank_of(classes, kind, attempt.draw)) << classes.symbol_bits
    in_page = unpaged & _IN_A_CELL
    vectors[ROW + at] = (unpaged ^ in_page) << classes.symbol_bits | in_page


@inline
def _rank_of(classes: LaneClasses, kind: Vector, draw: Vector) -> Vector:
    rank = kind * 0
    for number in range(classes.ranks - 1):
        keep_rolled()
        cut = classes.cuts[np.uint64(number * KINDS + BOND)]
        for other in range(BOND):
            cut = where(kind == other, classes.cuts[np.uint64(number * KINDS + other)], cut)
        rank = where(draw >= cut, rank + 1, rank)
    return rank


@inline
def _make_vector(outcomes: np.ndarray, lanes: Lanes, road: Road, slate: Slate, at: int) -> Vector:
    """One attempt of each lane, and their crossings. On a long lattice, most vectors need no note of their outcomes."""
    bond = _bond_of(lanes, slate.vectors, at)
    may_close_ring = road.is_ring and any_lane(bond == lanes.lattice.last_site)
    if may_close_ring or any_lane(is_counted(lanes, bond)):
        _make_and_note(outcomes, road, slate.flat, at * LANES, LANES, 1)
        return where(is_counted(lanes, bond), slate.vectors[np.uint64(MOVED + at)] >> SIGN_BIT, 0)
    for lane in range(LANES):
        _make_on_neighbours(outcomes, road.cells, slate.flat, at * LANES + lane)
    return bond * 0


@inline
def _bond_of(lanes: Lanes, vectors: np.ndarray, at: int) -> Vector:
    return vectors[np.uint64(BEHIND + at)] - lanes.origins


@uncounted
def make(outcomes: np.ndarray, road: Road, flat: np.ndarray, first: int, count: int, step: int) -> None:
    """So many attempts of the flat slate, at even steps."""
    keep_apart()
    _make_and_note(outcomes, road, flat, first, count, step)


@inline
def _make_and_note(outcomes: np.ndarray, road: Road, flat: np.ndarray, first: int, count: int, step: int) -> None:
    if road.is_ring:
        for index in range(count):
            at = first + index * step
            flat[index_of(MOVED, at)] = _make_on_a_ring(outcomes, road.cells, flat, at)
    else:
        for index in range(count):
            at = first + index * step
            flat[index_of(MOVED, at)] = _make_on_neighbours(outcomes, road.cells, flat, at)


@inline
def _make_on_neighbours(outcomes: np.ndarray, cells: np.ndarray, flat: np.ndarray, at: int) -> int:
    """One load fetches both cells, and the compiler joins their stores."""
    place = read(flat, BEHIND, at)
    return _settle(outcomes, cells, flat, at, as_number(load(cells, place, 2)), place, place + np.uint64(1))


@inline
def _make_on_a_ring(outcomes: np.ndarray, cells: np.ndarray, flat: np.ndarray, at: int) -> int:
    place = read(flat, BEHIND, at)
    following = read(flat, AHEAD, at)
    both = np.uint8(cells[place]) | np.uint8(cells[following]) << CELL_BITS
    return _settle(outcomes, cells, flat, at, np.uint16(both), place, following)


@inline
def _settle(
    outcomes: np.ndarray,
    cells: np.ndarray,
    flat: np.ndarray,
    at: int,
    both: np.uint16,
    place: np.uint64,
    following: np.uint64,
) -> int:
    """Write the outcome for two cells that hold `both`, and return it."""
    outcome = outcomes.flat[np.uint32(read(flat, ROW, at) + both)]
    cells[place] = outcome & _IN_A_CELL
    cells[following] = outcome >> CELL_BITS & _IN_A_CELL
    return outcome


@inline
def count_crossings(lanes: Lanes, vectors: np.ndarray, drawn: int, has_tallies: bool) -> Vector:
    """Those of each lane's counted bond, after `make`."""
    total = lanes.bonds * 0
    for at in range(drawn):
        bond = _bond_of(lanes, vectors, at)
        outcome = vectors[MOVED + at]
        sign = outcome >> SIGN_BIT
        total += where(is_counted(lanes, bond), sign, 0)
        if has_tallies:
            note_for_tallies(vectors, at, outcome >> MOVE_BIT & _IN_A_MOVE, bond, sign)
    return total
