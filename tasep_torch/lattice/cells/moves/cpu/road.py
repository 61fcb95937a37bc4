"""The cells of the lattices that are running, and what the lanes of a vector know of them."""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline
from .....kernels.cpu.simd import Vector, arange, cast, full, gather, keep_rolled, repeat
from .....kernels.cpu.streams import BitStream, next_bits
from ...records import Records
from ..attempts import BURST, EVERY_BOND, EXIT, WIDEST_TILE, Lattice
from ..records import Lattices
from ..tables import Tables
from .slate import LANES

RESERVOIRS = BURST * LANES


class Road(NamedTuple):
    """A *place* is an index into its cells.

    Attributes:
        cells: First a reservoir for each attempt on the slate. Then each lattice, between two margins. On an open
            lattice they are empty. A look at a ring copies its first cells into the margin after it.
        positions: [lattices], in the records.
        origins: [lanes], the place of site 0.
    """

    cells: np.ndarray
    positions: np.ndarray
    origins: np.ndarray
    lengths: np.ndarray
    reaches: np.ndarray
    has_long_particles: bool
    has_wide_tiles: bool
    is_ring: bool


class Lanes(NamedTuple):
    """The lattices in the lanes of a vector."""

    lattice: Lattice
    sets: Vector  # int32
    numbers: Vector  # uint32
    keys: Vector  # uint32
    bonds: Vector  # int32
    origins: Vector  # int32
    mix_limits: np.ndarray  # of vectors, [species − 1]


@inline
def new_road(tables: Tables, lattices: Lattices, records: Records, first: int, count: int) -> Road:
    """With the cells of so many lattices. Lanes that have none of their own repeat the last."""
    origins = np.empty(LANES, np.int32)
    lengths = np.empty(LANES, np.int32)
    reaches = np.empty(LANES, np.int32)
    has_wide_tiles = False
    end = RESERVOIRS
    for lane in range(LANES):
        own_set = lattices.sets[first + min(lane, count - 1)]
        lengths[lane] = tables.lattices.length[own_set]
        reaches[lane] = tables.lattices.reach[own_set]
        has_wide_tiles |= tables.lattices.tile[own_set] > 1
        if lane < count:
            end += lengths[lane] + 2 * reaches[lane]
        origins[lane] = end - lengths[lane] - reaches[lane]

    cells = np.zeros(end + WIDEST_TILE, records.cells.dtype)
    positions = lattices.positions[first : first + count]
    for own in range(count):
        for site in range(np.uint64(lengths[own])):
            cells[np.uint64(origins[own]) + site] = records.cells[np.uint64(positions[own]), site]
    return Road(cells, positions, origins, lengths, reaches, reaches.max() > 1, has_wide_tiles, tables.is_ring)


@inline
def copy_sites(road: Road, own: int, row: np.ndarray) -> None:
    cells = road.cells[road.origins[own] :]
    for site in range(np.uint64(road.lengths[own])):
        row[site] = cells[site]


@inline
def lanes_of(tables: Tables, lattices: Lattices, indices: Vector, road: Road) -> Lanes:
    sets = gather(lattices.sets, indices)
    by_set = tables.lattices
    lattice = Lattice(
        up_to_entry=gather(by_set.up_to_entry, sets),
        up_to_attach=gather(by_set.up_to_attach, sets),
        up_to_exit=gather(by_set.up_to_exit, sets),
        up_to_detach=gather(by_set.up_to_detach, sets),
        slots=gather(by_set.slots, sets),
        void_slots=gather(by_set.void_slots, sets),
        void_sites=gather(by_set.void_sites, sets),
        length=gather(by_set.length, sets),
        reach=gather(by_set.reach, sets),
        first_site=gather(by_set.first_site, sets),
        last_site=gather(by_set.last_site, sets),
        tile=gather(by_set.tile, sets),
    )
    return Lanes(
        lattice=lattice,
        sets=cast(sets, np.int32),
        numbers=cast(gather(lattices.numbers, indices), np.uint32),
        keys=cast(gather(lattices.keys, indices), np.uint32),
        bonds=cast(gather(lattices.bonds, indices), np.int32),
        origins=gather(road.origins, arange(LANES, np.int32)),
        mix_limits=repeat(full(LANES, 0, np.uint32), tables.mix_limits.shape[2]),
    )


@inline
def load_mix(tables: Tables, mix: int, lanes: Lanes) -> None:
    _, mixes, later_species = tables.mix_limits.shape
    for k in range(later_species):
        lanes.mix_limits[k] = gather(tables.mix_limits, (cast(lanes.sets, np.int64) * mixes + mix) * later_species + k)


@inline
def draw_species_word(lanes: Lanes, stream: BitStream) -> tuple[Vector, BitStream]:
    """With one species it means nothing, and the stream stays where it is."""
    word, later = next_bits(stream)
    return word, later if len(lanes.mix_limits) else stream


@inline
def arriving_species(lanes: Lanes, kind: Vector, word: Vector) -> Vector:
    """It is 0 unless the attempt is an arrival."""
    species = kind * 0
    for k in range(np.uint64(len(lanes.mix_limits))):
        keep_rolled()
        species += cast((kind < EXIT) & (word >> 1 >= lanes.mix_limits[k]), np.int32)
    return species


@inline
def is_counted(lanes: Lanes, bond: Vector) -> Vector:
    return (bond == lanes.bonds) | (lanes.bonds == EVERY_BOND)
