"""The cell moves in Numba. Attempts are drawn in vectors, and then made one by one, in `cpu_exchanges`.

A vector's lanes hold one burst of each of several lattices, or several bursts of one lattice. The results are the same.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline, kernel, uncounted
from ....kernels.cpu.simd import Vector, align_stack, any_lane, arange, cast, full, gather, repeat, scalars, where
from ....kernels.cpu.streams import BitStream, next_bits
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import NO_STOP, Legs, Records
from .attempts import (
    BOND,
    BURST,
    EVERY_BOND,
    EXIT,
    NEVER,
    SWEEPS_BETWEEN_LOOKS,
    Lattice,
    crossing_of,
    draw_attempt,
    first_burst,
    open_burst,
    site_ahead,
)
from .cpu_exchanges import (
    AHEAD,
    ARRIVING,
    BEHIND,
    CROSSED,
    DRAW,
    KIND,
    LANES,
    MOVED,
    RESERVOIRS,
    ROW,
    SIGN,
    SLATE,
    Road,
    count_moves,
    count_stays,
    exchange,
    fill_reservoirs,
)
from .records import Lattices
from .tables import Tables

_BURST_BITS = BURST.bit_length() - 1


class _Lanes(NamedTuple):
    """The lattices in the lanes of a vector."""

    lattice: Lattice
    sets: Vector  # int32
    first_rows: Vector  # int32, among the limits of all the sets
    numbers: Vector  # uint32
    keys: Vector  # uint32
    bonds: Vector  # int32
    origins: Vector  # int32, where site 0 lies on the road
    mix_limits: np.ndarray  # of vectors, [species − 1]


@kernel
def run_lattices(
    tables: Tables,
    seed: np.uint64,
    lattices: Lattices,
    legs: Legs,
    records: Records,
    side_by_side: bool,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """Run the lattices from `start` to `stop`. Their moves are [KINDS × pairs], where the pair 0 means nothing.

    Tallies need them side by side, and the lattices of a block in one set, with equal legs of whole looks.
    """
    align_stack()
    vectors = repeat(full(LANES, 0, np.int32), SLATE)
    slate = scalars(vectors).ravel()
    lane = arange(LANES, np.int64)
    for first in range(start, stop, LANES if side_by_side else 1):
        count = min(stop - first, LANES) if side_by_side else 1
        indices = min(lane, count - 1) + first
        road = _new_road(tables, lattices, records, first, count)
        lanes = _lanes_of(tables, lattices, indices, road)
        bursts_before = lane * 0 + first_burst(legs.earlier)
        crossings = repeat(lane * 0, 1)

        for leg in range(len(legs.stops)):
            _load_mix(tables, legs.mixes[leg], lanes)
            attempts = gather(legs.updates, indices * len(legs.stops) + leg)
            if side_by_side:
                attempts = where(lane < count, attempts, 0)
            crossings[0] += _run_leg(
                tables, seed, lanes, road, vectors, slate, records, bursts_before, attempts, side_by_side, signals
            )
            bursts_before += (attempts + (BURST - 1)) >> _BURST_BITS
            if signals[HALT]:
                return
            if legs.stops[leg] != NO_STOP:
                _record_stop(road, scalars(crossings)[0], records, legs.stops[leg])
        for own in range(count):
            _copy_sites(road, own, records.cells[road.positions[own]])


@inline
def _new_road(tables: Tables, lattices: Lattices, records: Records, first: int, count: int) -> Road:
    """With the cells of so many lattices. Lanes that have none of their own repeat the last."""
    origins = np.empty(LANES, np.int32)
    lengths = np.empty(LANES, np.int32)
    reaches = np.empty(LANES, np.int32)
    end = RESERVOIRS
    for lane in range(LANES):
        own_set = lattices.sets[first + min(lane, count - 1)]
        lengths[lane] = tables.lattices.length[own_set]
        reaches[lane] = tables.lattices.reach[own_set]
        if lane < count:
            end += lengths[lane] + 2 * reaches[lane]
        origins[lane] = end - lengths[lane] - reaches[lane]

    cells = np.zeros(end, records.cells.dtype)
    positions = lattices.positions[first : first + count]
    for own in range(count):
        for site in range(np.uint64(lengths[own])):
            cells[np.uint64(origins[own]) + site] = records.cells[np.uint64(positions[own]), site]
    return Road(cells, positions, origins, lengths, reaches, reaches.max() > 1, tables.is_ring)


@inline
def _lanes_of(tables: Tables, lattices: Lattices, indices: Vector, road: Road) -> _Lanes:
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
    )
    return _Lanes(
        lattice=lattice,
        sets=cast(sets, np.int32),
        first_rows=cast(sets * tables.limits.shape[1], np.int32),
        numbers=cast(gather(lattices.numbers, indices), np.uint32),
        keys=cast(gather(lattices.keys, indices), np.uint32),
        bonds=cast(gather(lattices.bonds, indices), np.int32),
        origins=gather(road.origins, arange(LANES, np.int32)),
        mix_limits=repeat(full(LANES, 0, np.uint32), tables.mix_limits.shape[2]),
    )


@inline
def _load_mix(tables: Tables, mix: int, lanes: _Lanes) -> None:
    _, mixes, later_species = tables.mix_limits.shape
    for k in range(later_species):
        lanes.mix_limits[k] = gather(tables.mix_limits, (cast(lanes.sets, np.int64) * mixes + mix) * later_species + k)


@uncounted
def _run_leg(
    tables: Tables,
    seed: np.uint64,
    lanes: _Lanes,
    road: Road,
    vectors: np.ndarray,
    slate: np.ndarray,
    records: Records,
    bursts_before: Vector,
    attempts: Vector,
    side_by_side: bool,
    signals: np.ndarray,
) -> Vector:
    """Gives the crossings in each lane."""
    align_stack()
    crossings = attempts * 0
    burst = attempts * 0 if side_by_side else arange(LANES, np.int64)
    between_looks = SWEEPS_BETWEEN_LOOKS * int(road.lengths[0])
    until_look = between_looks if len(records.stays) else np.iinfo(np.int64).max
    while any_lane(burst * BURST < attempts) and not signals[HALT]:
        wanted = cast(max(min(attempts - burst * BURST, BURST), 0), np.int32)
        drawn = _draw_burst(tables, seed, lanes, bursts_before + burst, wanted, vectors)
        if any_lane(lanes.lattice.up_to_detach > 0):  # there are arrivals or departures
            fill_reservoirs(road, slate, drawn)

        made = 0
        while made < drawn:
            stretch = min(drawn - made, until_look)
            exchange(tables.limits, tables.symbol_bits, road, slate, made, made + stretch, side_by_side)
            made += stretch
            until_look -= stretch
            if not until_look:
                count_stays(road, records.stays)
                until_look = between_looks

        crossings += cast(_count_crossings(tables, lanes, vectors, drawn, len(records.flows) > 0), np.int64)
        if len(records.moves):
            count_moves(road, slate, drawn, tables.limits.shape[2], records)
        burst += 1 if side_by_side else LANES
    signals[ROWS_DONE] += 1
    return crossings


@inline
def _draw_burst(
    tables: Tables, seed: np.uint64, lanes: _Lanes, burst: Vector, wanted: Vector, slate: np.ndarray
) -> int:
    """Says how many attempts the busiest lane has."""
    stream = open_burst(seed, lanes.numbers, lanes.keys, burst)
    drawn = BURST
    while not any_lane(wanted >= drawn):
        drawn -= 1
    for at in range(drawn):
        stream = _draw(tables, lanes, stream, wanted > at, slate, at)
    return drawn


@inline
def _draw(tables: Tables, lanes: _Lanes, stream: BitStream, is_wanted: Vector, slate: np.ndarray, at: int) -> BitStream:
    """Write each lane's next attempt on the slate. Where a leg has ended it is void."""
    lattice = lanes.lattice
    slots = tables.slot_bonds.shape[1]
    attempt, stream = draw_attempt(lattice, stream)
    is_bond = attempt.kind == BOND
    is_arrival = attempt.kind < EXIT
    bond = attempt.choice
    row = attempt.kind
    if slots:
        bond = gather(tables.slot_bonds, lanes.sets * slots + where(is_bond, attempt.choice, 0))
        row += where(is_bond, bond, 0)
    site = where(is_bond, bond + lattice.first_site, attempt.choice)
    ahead = where(is_bond, site_ahead(lattice, site, tables.is_ring), site)

    symbol = cast(is_arrival, np.int32)
    if len(lanes.mix_limits):
        word, stream = next_bits(stream)
        for k in range(np.uint64(len(lanes.mix_limits) if tables.has_arrivals else 0)):
            symbol += cast(is_arrival & (word >> 1 >= lanes.mix_limits[k]), np.int32)

    reservoir = arange(LANES, np.int32) + at * LANES
    slate[KIND + at] = attempt.kind
    slate[BEHIND + at] = where(is_arrival, reservoir, lanes.origins + site)
    slate[AHEAD + at] = where(is_bond | is_arrival, lanes.origins + ahead, reservoir)
    slate[ROW + at] = (lanes.first_rows + row) << 2 * tables.symbol_bits
    slate[DRAW + at] = cast(where(is_wanted, attempt.draw, NEVER), np.int32)
    slate[ARRIVING + at] = symbol
    return stream


@inline
def _count_crossings(tables: Tables, lanes: _Lanes, slate: np.ndarray, drawn: int, keeps_all: bool) -> Vector:
    """Those of each lane's counted bond. If it keeps all, those of every bond go on the slate."""
    total = full(LANES, 0, np.int32)
    for at in range(drawn):
        site = slate[BEHIND + at] - lanes.origins
        ahead = slate[AHEAD + at] - lanes.origins
        moved = slate[MOVED + at]
        bond, sign = crossing_of(slate[KIND + at], site, ahead, lanes.lattice.length, moved, tables.symbol_bits)
        total += where((bond == lanes.bonds) | (lanes.bonds == EVERY_BOND), sign, 0)
        if keeps_all:
            slate[CROSSED + at] = where(sign != 0, bond, 0)
            slate[SIGN + at] = sign
    return total


@inline
def _record_stop(road: Road, crossings: np.ndarray, records: Records, stop: int) -> None:
    """`crossings` is [lanes]."""
    for own, position in enumerate(road.positions):
        records.crossings[position, stop] = crossings.sum() if len(road.positions) == 1 else crossings[own]
        if len(records.snapshots):
            _copy_sites(road, own, records.snapshots[position, stop])


@inline
def _copy_sites(road: Road, own: int, row: np.ndarray) -> None:
    for site in range(np.uint64(road.lengths[own])):
        row[site] = road.cells[np.uint64(road.origins[own]) + site]
