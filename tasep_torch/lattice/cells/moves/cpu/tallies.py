"""The tallies of `Records`, for lattices that are neighbouring replicas of one block."""

import numpy as np

from .....kernels.cpu.jit import inline, uncounted
from .....kernels.cpu.simd import Vector, keep_apart, where
from ...records import REPLICAS, Records
from .road import RESERVOIRS, Road
from .slate import CROSSED, LANES, MOVE, SIGN, index_of, read


@inline
def note_for_tallies(vectors: np.ndarray, at: int, move: Vector, bond: Vector, sign: Vector) -> None:
    vectors[MOVE + at] = move
    vectors[CROSSED + at] = where(sign != 0, bond, 0)
    vectors[SIGN + at] = sign


@uncounted
def count_moves(flat: np.ndarray, drawn: int, position: int, moves: np.ndarray, flows: np.ndarray) -> None:
    """Those that are noted on the slate. `position` is that of the first lattice."""
    keep_apart()
    for at in range(drawn):
        for lane in range(LANES):
            moves[np.uint64(position + lane), read(flat, MOVE, at * LANES + lane)] += 1
    if len(flows):
        block, first_replica = divmod(position, REPLICAS)
        for at in range(drawn * LANES):
            replica = np.uint64(first_replica + at % LANES)
            flows[np.uint64(block), read(flat, CROSSED, at), replica] += flat[index_of(SIGN, at)]


@inline
def new_stays(road: Road, records: Records) -> np.ndarray:
    """[species + 1, the places after the reservoirs]. In the order of the road, a look takes whole vectors of cells."""
    places = road.origins[LANES - 1] + road.lengths[0] - RESERVOIRS
    return np.zeros((records.stays.shape[1] if len(records.stays) else 0, places), np.int64)


@uncounted
def take_a_look(road: Road, stays: np.ndarray) -> None:
    """What it counts in the margins is never read."""
    keep_apart()
    reach = road.reaches[0]
    if road.is_ring:
        for origin in road.origins:
            for place in range(origin, origin + reach):
                road.cells[np.uint64(place + road.lengths[0])] = road.cells[np.uint64(place)]

    cells = road.cells[RESERVOIRS:]
    cells_ahead = cells[reach:]
    species = len(stays) - 1
    for k in range(species):
        counts = stays[k]
        for place in range(len(counts)):
            counts[place] += cells[place] == k + 1
    blocked = stays[species]
    for place in range(len(blocked)):
        blocked[place] += (cells[place] != 0) & (cells_ahead[place] != 0)


@inline
def record_stays(road: Road, stays: np.ndarray, records: Records) -> None:
    block, first_replica = divmod(road.positions[0], REPLICAS)
    for row in range(len(stays)):
        for site in range(road.lengths[0]):
            for lane in range(LANES):
                records.stays[block, row, site, first_replica + lane] += stays[
                    row, road.origins[lane] + site - RESERVOIRS
                ]
