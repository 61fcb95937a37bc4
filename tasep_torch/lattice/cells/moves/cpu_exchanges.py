"""The part of the Numba kernel that reads and writes cells, which it does one by one.

Indices are unsigned here, which spares each of them a test for a negative value.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import pick
from ..records import REPLICAS, Records
from .attempts import BOND, BURST, EXIT

LANES = 16  # enough lattices that an attempt seldom waits for an earlier one's cells
RESERVOIRS = BURST * LANES


class Road(NamedTuple):
    """The cells of the lattices that are running.

    Attributes:
        cells: First a reservoir for each attempt on the slate. Then each lattice, between two margins of empty cells.
        positions: [lattices], in the records.
        origins: [lanes], where site 0 lies among the cells.
    """

    cells: np.ndarray
    positions: np.ndarray
    origins: np.ndarray
    lengths: np.ndarray
    reaches: np.ndarray
    has_long_particles: bool
    is_ring: bool


class Slate(NamedTuple):
    """A burst of attempts in each lane: arrays of `BURST` vectors, or flat views of them. The last three are results."""

    kinds: np.ndarray
    behind: np.ndarray  # a place on the road
    ahead: np.ndarray
    rows: np.ndarray  # where its limits begin in the flattened table
    draws: np.ndarray
    arriving: np.ndarray  # the symbol in its reservoir
    moved: np.ndarray  # the pair, or 0 if the attempt failed
    bonds: np.ndarray
    signs: np.ndarray


@inline
def exchange(
    limits: np.ndarray, symbol_bits: int, road: Road, slate: Slate, start: int, stop: int, side_by_side: bool
) -> None:
    """Make the attempts from `start` to `stop` of every lane's burst, in each lattice's own order."""
    flat_limits = limits.flat
    if side_by_side:
        _exchange_each(flat_limits, symbol_bits, road, slate, start * LANES, stop * LANES, 1)
    else:
        for lane in range(LANES):
            _exchange_each(flat_limits, symbol_bits, road, slate, start * LANES + lane, stop * LANES, LANES)


@inline
def _exchange_each(
    limits: np.flatiter, symbol_bits: int, road: Road, slate: Slate, start: int, stop: int, step: int
) -> None:
    cells = road.cells
    for signed_at in range(start, stop, step):
        at = np.uint64(signed_at)
        behind = cells[slate.behind[at]]
        ahead = cells[slate.ahead[at]]
        pair = np.uint64(np.int64(behind) << symbol_bits | ahead)
        succeeds = slate.draws[at] < limits[slate.rows[at] + pair]
        if road.has_long_particles:
            succeeds = succeeds and _move_long_particles(road, slate, at)
        else:
            place_behind, place_ahead = slate.behind[at], slate.ahead[at]
            cells[place_behind] = pick(succeeds, ahead, behind)
            cells[place_ahead] = pick(succeeds, behind, ahead)
        slate.moved[at] = pick(succeeds, pair, np.uint64(0))


@inline
def _move_long_particles(road: Road, slate: Slate, at: np.uint64) -> bool:
    """Says whether there was room. A long particle that changes places with a hole moves by only one cell."""
    cells = road.cells
    lane = np.int64(at) % LANES
    place_behind = np.int64(slate.behind[at])
    place_ahead = np.int64(slate.ahead[at])
    behind = cells[place_behind]
    ahead = cells[place_ahead]
    if slate.kinds[at] < EXIT:
        for offset in range(1 - road.reaches[lane], road.reaches[lane]):
            if cells[_beside(road, lane, place_ahead, offset)]:
                return False
    elif slate.kinds[at] == BOND and not ahead:
        place_ahead = _beside(road, lane, place_behind, 1)
    elif slate.kinds[at] == BOND and not behind:
        place_behind = _beside(road, lane, place_ahead, -1)
    cells[place_behind] = ahead
    cells[place_ahead] = behind
    return True


@inline
def _beside(road: Road, lane: int, place: int, offset: int) -> int:
    """For an offset of at most a ring's length."""
    site = place + offset - road.origins[lane]
    if road.is_ring and site < 0:
        site += road.lengths[lane]
    elif road.is_ring and site >= road.lengths[lane]:
        site -= road.lengths[lane]
    return road.origins[lane] + site


@inline
def count_stays(road: Road, stays: np.ndarray) -> None:
    """Take one look at lattices that are neighbouring replicas of one block."""
    block, first_replica = divmod(road.positions[0], REPLICAS)
    counts = stays[block]
    blocked = counts[len(counts) - 1]
    for site in range(road.lengths[0]):
        site_ahead = _beside(road, 0, road.origins[0] + site, road.reaches[0]) - road.origins[0]
        for lane in range(LANES):
            symbol = np.int64(road.cells[np.uint64(road.origins[lane] + site)])
            is_ahead = road.cells[np.uint64(road.origins[lane] + site_ahead)] != 0
            replica = np.uint64(first_replica + lane)
            is_there = np.int64(symbol != 0)
            counts[np.uint64(symbol - is_there), np.uint64(site), replica] += is_there
            blocked[np.uint64(site), replica] += is_there & is_ahead


@inline
def count_moves(road: Road, slate: Slate, attempts: int, pairs: int, records: Records) -> None:
    """Those on the slate, for lattices as in `count_stays`."""
    block, first_replica = divmod(road.positions[0], REPLICAS)
    for at in range(np.uint64(attempts * LANES)):
        position = np.uint64(road.positions[0]) + at % np.uint64(LANES)
        records.moves[position, np.uint64(slate.kinds[at] * pairs + slate.moved[at])] += 1
    if len(records.flows):
        flows = records.flows[block]
        for at in range(np.uint64(attempts * LANES)):
            flows[np.uint64(slate.bonds[at]), np.uint64(first_replica) + at % np.uint64(LANES)] += slate.signs[at]
