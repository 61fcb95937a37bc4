"""The kernel that takes some teams through all the legs."""

from typing import Any

import numpy as np

from .....kernels.cpu.jit import inline, kernel
from .....kernels.cpu.simd import align_stack, arange, cast, full, gather, repeat, scalars
from ...records import NO_STOP, BlockArrays, Legs, Records
from ..coins import open_coins
from ..tables import Tables
from ..tape import BITS, LANES, STEPS_BETWEEN_LOOKS, Tape
from .counters import Counters, count_of
from .lanes import Lanes, lanes_of
from .packing import pack, unpack
from .steps import find_occupied, new_state, run_steps
from .teams import Teams
from .tosses import Source, entry_limits_of, odds_of

_ONLY_COLUMN: Any = np.int64(0)  # for Python's 0, Numba would compile `unpack` a second time


@kernel
def run_teams(
    tape: Tape,
    tables: Tables,
    seed: np.uint64,
    blocks: BlockArrays,
    teams: Teams,
    legs: Legs,
    records: Records,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """Run the teams from `start` to `stop`. Their moves are the last hops of each species.

    Tallies need a team for each block.
    """
    align_stack()
    species = tables.digits.shape[2]
    cells = records.cells.reshape(len(records.cells), 1, -1)
    for index in range(start, stop):
        team = teams.blocks[teams.starts[index] : teams.starts[index + 1]]
        lanes = lanes_of(tape, blocks, team)
        source = _source_of(seed, lanes, legs.earlier)
        odds = odds_of(tables, lanes.sets)
        steps = legs.updates[team[0]]
        looks = steps.sum() // STEPS_BETWEEN_LOOKS if len(records.stays) else 0
        state = new_state(tape, species, steps.sum(), looks)
        planes = scalars(state.planes)
        pack(tape, lanes, planes, cells, _ONLY_COLUMN)
        find_occupied(tape, tables.sites, state)
        stream = open_coins(seed, source.lanes, source.key, source.earlier_runs)

        step = 0
        for leg in range(len(steps)):
            entry_limits = entry_limits_of(tables, lanes.sets, legs.mixes[leg])
            stream = run_steps(tape, tables.sites, source, odds, entry_limits, state, step, steps[leg], stream, signals)
            step += steps[leg]
            if legs.stops[leg] != NO_STOP:
                for k in range(species):
                    _add_last_hops(tape, lanes, state.last_hops, k, step, records.crossings, legs.stops[leg])
                if len(records.snapshots):
                    unpack(tape, lanes, planes, records.snapshots, legs.stops[leg])

        unpack(tape, lanes, planes, cells, _ONLY_COLUMN)
        if len(records.stays):
            _add_stays(tape, state.stays, looks, records.stays[team[0]])
            for k in range(species):
                _add_last_hops(tape, lanes, state.last_hops, k, step, records.moves, k)


@inline
def _source_of(seed: np.uint64, lanes: Lanes, earlier_runs: int) -> Source:
    each = arange(LANES, np.int32)
    return Source(
        seed=seed,
        lanes=cast(gather(lanes.numbers, each), np.uint32),
        key=cast(gather(lanes.keys, each), np.uint32),
        earlier_runs=full(LANES, earlier_runs, np.uint32),
    )


@inline
def _add_stays(tape: Tape, stays: Counters, looks: int, totals: np.ndarray) -> None:
    """To totals [species + 1, sites, lanes]."""
    sum_of_lattices = repeat(full(LANES, 0, np.int64), 1)
    by_lane = scalars(sum_of_lattices)[0]
    for row in range(len(totals)):
        for site in range(tape.length):
            own_bit, word = divmod(site, tape.words)
            sum_of_lattices[0] = full(LANES, 0, np.int64)
            for bit in range(own_bit, BITS, tape.bits):
                sum_of_lattices[0] += count_of(stays, row * tape.words + word, bit, looks)
            for lane in range(LANES):
                totals[row, site, lane] += by_lane[lane]


@inline
def _add_last_hops(
    tape: Tape, lanes: Lanes, last_hops: Counters, species: int, steps: int, totals: np.ndarray, column: int
) -> None:
    """To totals[:, column]."""
    counts = repeat(full(LANES, 0, np.int64), tape.lattices_in_a_lane)
    for lattice in range(len(counts)):
        counts[lattice] = count_of(last_hops, species, lattice * tape.bits, steps)
    by_lane = scalars(counts)
    for lane in range(LANES):
        for lattice in range(lanes.counts[lane]):
            totals[np.uint64(lanes.starts[lane] + lattice), np.uint64(column)] += by_lane[lattice, lane]
