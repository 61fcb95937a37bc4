"""The part of the Numba kernel that reads and writes cells, which it does one by one.

Indices are unsigned here, which spares each of them a test for a negative value.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline, uncounted
from ....kernels.cpu.simd import keep_apart, pick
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


# A *slate* holds a burst of attempts for each lane, as one array of int32 vectors, or as a flat view of them. These are
# where its fields begin, in vectors. An array for each field would need more pointers than the CPU has registers.
KIND = 0 * BURST
BEHIND = 1 * BURST  # a place on the road
AHEAD = 2 * BURST
ROW = 3 * BURST  # where its limits begin in the flattened table
DRAW = 4 * BURST
ARRIVING = 5 * BURST  # the symbol in its reservoir
MOVED = 6 * BURST  # the pair, or 0 if the attempt failed
CROSSED = 7 * BURST  # a bond
SIGN = 8 * BURST
SLATE = 9 * BURST


@inline
def _index(field: int, at: int) -> np.uint64:
    return np.uint64(field * LANES + at)


@inline
def _read(slate: np.ndarray, field: int, at: int) -> np.uint32:
    return np.uint32(slate[_index(field, at)])


@inline
def fill_reservoirs(road: Road, slate: np.ndarray, attempts: int) -> None:
    for at in range(attempts * LANES):
        road.cells[np.uint64(at)] = slate[_index(ARRIVING, at)]


@inline
def exchange(
    limits: np.ndarray, symbol_bits: int, road: Road, slate: np.ndarray, start: int, stop: int, side_by_side: bool
) -> None:
    """Make the attempts from `start` to `stop` of every lane's burst, in each lattice's own order."""
    step = 1 if side_by_side else LANES
    for first in range(start * LANES, start * LANES + step):
        count = (stop - start) * (LANES if side_by_side else 1)
        if road.has_long_particles:
            _exchange_long(limits, symbol_bits, road, slate, first, count, step)
        else:
            _exchange_short(limits, symbol_bits, road.cells, slate, first, count, step)


@uncounted
def _exchange_short(
    limits: np.ndarray, symbol_bits: int, cells: np.ndarray, slate: np.ndarray, first: int, count: int, step: int
) -> None:
    """Every instruction counts here, and a constant shift or step saves one."""
    keep_apart()
    if symbol_bits == 1 and step == 1:
        _exchange_each(limits, 1, cells, slate, first, count, 1)
    elif symbol_bits == 2 and step == 1:
        _exchange_each(limits, 2, cells, slate, first, count, 1)
    else:
        _exchange_each(limits, symbol_bits, cells, slate, first, count, step)


@inline
def _exchange_each(
    limits: np.ndarray, symbol_bits: int, cells: np.ndarray, slate: np.ndarray, first: int, count: int, step: int
) -> None:
    for index in range(count):
        at = first + index * step
        place_behind = _read(slate, BEHIND, at)
        place_ahead = _read(slate, AHEAD, at)
        behind = cells[place_behind]
        ahead = cells[place_ahead]
        pair, succeeds = _judge(limits, symbol_bits, slate, at, behind, ahead)
        cells[place_behind] = pick(succeeds, ahead, behind)
        cells[place_ahead] = pick(succeeds, behind, ahead)
        slate[_index(MOVED, at)] = pick(succeeds, pair, 0)


@uncounted
def _exchange_long(
    limits: np.ndarray, symbol_bits: int, road: Road, slate: np.ndarray, first: int, count: int, step: int
) -> None:
    for at in range(first, first + count * step, step):
        behind = road.cells[_read(slate, BEHIND, at)]
        ahead = road.cells[_read(slate, AHEAD, at)]
        pair, succeeds = _judge(limits, symbol_bits, slate, at, behind, ahead)
        slate[_index(MOVED, at)] = pair if succeeds and _move_long_particles(road, slate, at) else 0


@inline
def _judge(
    limits: np.ndarray, symbol_bits: int, slate: np.ndarray, at: int, behind: int, ahead: int
) -> tuple[np.int64, bool]:
    """The pair, and whether its attempt meets the limit."""
    pair = (np.int64(behind) << symbol_bits) + ahead
    return pair, _read(slate, DRAW, at) < limits.flat[_read(slate, ROW, at) + np.uint64(pair)]


@inline
def _move_long_particles(road: Road, slate: np.ndarray, at: int) -> bool:
    """Says whether there was room. A long particle that changes places with a hole moves by only one cell."""
    cells = road.cells
    lane = at % LANES
    place_behind = np.int64(_read(slate, BEHIND, at))
    place_ahead = np.int64(_read(slate, AHEAD, at))
    behind = cells[place_behind]
    ahead = cells[place_ahead]
    kind = _read(slate, KIND, at)
    if kind < EXIT:
        for offset in range(1 - road.reaches[lane], road.reaches[lane]):
            if cells[_beside(road, lane, place_ahead, offset)]:
                return False
    elif kind == BOND and not ahead:
        place_ahead = _beside(road, lane, place_behind, 1)
    elif kind == BOND and not behind:
        place_behind = _beside(road, lane, place_ahead, -1)
    cells[place_behind] = ahead
    cells[place_ahead] = behind
    return True


@inline
def _beside(road: Road, lane: int, place: np.int64, offset: int) -> np.int64:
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
def count_moves(road: Road, slate: np.ndarray, attempts: int, pairs: int, records: Records) -> None:
    """Those on the slate, for lattices as in `count_stays`."""
    block, first_replica = divmod(road.positions[0], REPLICAS)
    moves = records.moves[road.positions[0] :]
    for at in range(attempts * LANES):
        move = _read(slate, KIND, at) * pairs + _read(slate, MOVED, at)
        moves[np.uint64(at % LANES), np.uint64(move)] += 1
    if len(records.flows):
        flows = records.flows[block]
        for at in range(attempts * LANES):
            flows[_read(slate, CROSSED, at), np.uint64(first_replica + at % LANES)] += slate[_index(SIGN, at)]
