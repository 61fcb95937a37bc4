"""The kernel, which takes lattices through their legs, burst by burst."""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline, kernel, uncounted
from .....kernels.cpu.simd import Vector, align_stack, any_lane, arange, cast, gather, repeat, scalars, where
from .....kernels.cpu.threads import HALT, ROWS_DONE
from ...records import NO_STOP, Legs, Records
from ..attempts import BURST, SWEEPS_BETWEEN_LOOKS, first_burst, open_burst
from ..classes import Classes
from ..records import Lattices
from ..tables import Tables
from . import by_class, by_limit
from .by_class import LaneClasses
from .road import Lanes, Road, copy_sites, lanes_of, load_mix, new_road
from .slate import LANES, Slate, new_slate
from .tallies import count_moves, new_stays, record_stays, take_a_look

_BURST_BITS = BURST.bit_length() - 1


class _Running(NamedTuple):
    """The lattices that share a road."""

    road: Road
    lanes: Lanes
    slate: Slate
    stays: np.ndarray  # with no rows unless there are tallies
    side_by_side: bool


@kernel
def run_lattices(
    tables: Tables,
    classes: Classes | None,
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
    It is compiled with `classes` or without, as needed.
    """
    align_stack()
    slate = new_slate()
    lane = arange(LANES, np.int64)
    for first in range(start, stop, LANES if side_by_side else 1):
        count = min(stop - first, LANES) if side_by_side else 1
        indices = min(lane, count - 1) + first
        road = new_road(tables, lattices, records, first, count)
        lanes = lanes_of(tables, lattices, indices, road)
        own_classes = None if classes is None else by_class.classes_in_lanes(classes, tables.symbol_bits, lanes)
        running = _Running(road, lanes, slate, new_stays(road, records), side_by_side)
        bursts_before = lane * 0 + first_burst(legs.earlier)
        crossings = repeat(lane * 0, 1)

        for leg in range(len(legs.stops)):
            load_mix(tables, legs.mixes[leg], lanes)
            attempts = gather(legs.updates, indices * len(legs.stops) + leg)
            if side_by_side:
                attempts = where(lane < count, attempts, 0)
            crossings[0] += _run_leg(tables, own_classes, seed, running, records, bursts_before, attempts, signals)
            bursts_before += (attempts + (BURST - 1)) >> _BURST_BITS
            if signals[HALT]:
                return
            if legs.stops[leg] != NO_STOP:
                _record_stop(road, scalars(crossings)[0], records, legs.stops[leg])
        record_stays(road, running.stays, records)
        for own in range(count):
            copy_sites(road, own, records.cells[road.positions[own]])


@uncounted
def _run_leg(
    tables: Tables,
    classes: LaneClasses | None,
    seed: np.uint64,
    running: _Running,
    records: Records,
    bursts_before: Vector,
    attempts: Vector,
    signals: np.ndarray,
) -> Vector:
    """Gives the crossings in each lane."""
    align_stack()
    road, lanes, slate, stays, side_by_side = running
    has_tallies = len(stays) > 0
    crossings = attempts * 0
    burst = attempts * 0 if side_by_side else arange(LANES, np.int64)
    until_look = _between_looks(running)
    while any_lane(burst * BURST < attempts) and not signals[HALT]:
        stream = open_burst(seed, lanes.numbers, lanes.keys, bursts_before + burst)
        wanted = cast(max(min(attempts - burst * BURST, BURST), 0), np.int32)
        drawn = _most_of(wanted)
        if classes is None:
            by_limit.draw(tables, lanes, road, slate, stream, wanted, drawn)
            until_look = _make_and_look(tables, classes, running, drawn, until_look)
            crossed = by_limit.count_crossings(tables, lanes, slate.vectors, drawn, has_tallies)
        elif side_by_side and not has_tallies:
            crossed = by_class.draw(classes, lanes, road, slate, stream, wanted, drawn, makes_them=True)
        else:
            by_class.draw(classes, lanes, road, slate, stream, wanted, drawn, makes_them=False)
            until_look = _make_and_look(tables, classes, running, drawn, until_look)
            crossed = by_class.count_crossings(lanes, slate.vectors, drawn, has_tallies)
        crossings += cast(crossed, np.int64)
        if has_tallies:
            count_moves(slate.flat, drawn, road.positions[0], records.moves, records.flows)
        burst += 1 if side_by_side else LANES
    signals[ROWS_DONE] += 1
    return crossings


@inline
def _most_of(wanted: Vector) -> int:
    most = BURST
    while not any_lane(wanted >= most):
        most -= 1
    return most


@inline
def _between_looks(running: _Running) -> int:
    return SWEEPS_BETWEEN_LOOKS * int(running.road.lengths[0]) if len(running.stays) else np.iinfo(np.int64).max


@inline
def _make_and_look(tables: Tables, classes: LaneClasses | None, running: _Running, drawn: int, until_look: int) -> int:
    """Make the attempts on the slate, in each lattice's own order. Gives how many more come before the next look."""
    step = 1 if running.side_by_side else LANES
    made = 0
    while made < drawn:
        stretch = min(drawn - made, until_look)
        count = stretch * LANES if running.side_by_side else stretch
        for first in range(made * LANES, made * LANES + step):
            if classes is None:
                by_limit.make(tables, running.road, running.slate.flat, first, count, step)
            else:
                by_class.make(classes.outcomes, running.road, running.slate.flat, first, count, step)
        made += stretch
        until_look -= stretch
        if not until_look:
            take_a_look(running.road, running.stays)
            until_look = _between_looks(running)
    return until_look


@inline
def _record_stop(road: Road, crossings: np.ndarray, records: Records, stop: int) -> None:
    """`crossings` is [lanes]."""
    for own, position in enumerate(road.positions):
        records.crossings[position, stop] = crossings.sum() if len(road.positions) == 1 else crossings[own]
        if len(records.snapshots):
            copy_sites(road, own, records.snapshots[position, stop])
