"""What each lane of a team runs."""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline
from .....kernels.cpu.simd import Vector, full, repeat, scalars
from ...records import BlockArrays
from ..coins import Pair
from ..tape import LANES, Tape


class Lanes(NamedTuple):
    """Each field is int64, [LANES]."""

    sets: np.ndarray
    numbers: np.ndarray  # counted through all the blocks of a member
    keys: np.ndarray
    starts: np.ndarray  # where the first lattice lies in the records
    counts: np.ndarray  # of lattices, which is 0 in an idle lane


@inline
def lanes_of(tape: Tape, blocks: BlockArrays, team: np.ndarray) -> Lanes:
    """The team's blocks get equal shares of the lanes, and the last gets the rest too."""
    table = np.empty((5, LANES), np.int64)
    lanes = Lanes(table[0], table[1], table[2], table[3], table[4])
    share = LANES // len(team)
    for lane in range(LANES):
        place = min(lane // share, len(team) - 1)
        block = team[place]
        in_block = lane - place * share
        earlier_lattices = in_block * tape.lattices_in_a_lane
        lanes.sets[lane] = blocks.sets[block]
        lanes.numbers[lane] = blocks.indices[block] * LANES + in_block
        lanes.keys[lane] = blocks.keys[block]
        lanes.starts[lane] = blocks.starts[block] + earlier_lattices
        lanes.counts[lane] = min(max(blocks.counts[block] - earlier_lattices, 0), tape.lattices_in_a_lane)
    return lanes


@inline
def no_bits() -> Vector:
    return full(LANES, 0, np.uint32)


@inline
def by_lane(table: np.ndarray, sets: np.ndarray, start: int, count: int) -> np.ndarray:
    """So many vectors, in which each lane has a stretch of its set's row of a table [sets, entries]."""
    vectors = repeat(no_bits(), count)
    words = scalars(vectors)
    for entry in range(count):
        for lane in range(LANES):
            words[entry, lane] = table[np.uint64(sets[lane]), np.uint64(start + entry)]
    return vectors


@inline
def load_pair(words: np.ndarray, even: int) -> Pair:
    """From an array of vectors, or of words that all the lanes share. An unsigned index needs no test of its sign."""
    return Pair(no_bits() | words[np.uint64(even)], no_bits() | words[np.uint64(even + 1)])


@inline
def store_pair(words: np.ndarray, even: int, pair: Pair) -> None:
    words[np.uint64(even)] = pair.even
    words[np.uint64(even + 1)] = pair.odd
