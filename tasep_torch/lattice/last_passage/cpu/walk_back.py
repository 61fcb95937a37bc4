"""The walk back through a segment in Numba, with one lattice in each lane of a vector. All have the same set.

See `gradients` for the method, and `open` and `ring` for the recursions that this reverses.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import copy_into, inline, kernel
from ....kernels.cpu.simd import Vector, align_stack, fma, full, gather, repeat, scalars, scatter, where
from ....kernels.cpu.streams import Stream, next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..gradients.step import Passed, pass_back, wait_of
from ..records import BLOCK, Lattices, LaunchParameters, Walk
from ..waits import open_block
from .segments import load_columns, tape_places
from .waits import LANES, lanes_of, to_species


class _Sites(NamedTuple):
    """What the hops on each site take and give."""

    waiting_weights: np.ndarray  # [species, sites]
    blocked_weights: np.ndarray
    sums: np.ndarray  # vectors, [species × sites]


@kernel
def walk_back_open(
    parameters: LaunchParameters, lattices: Lattices, walk: Walk, start: int, stop: int, signals: np.ndarray
) -> None:
    """For the lattices from `start` to `stop`."""
    align_stack()
    zero = full(LANES, 0, np.float64)
    int_zero = full(LANES, 0, np.int32)
    waits = repeat(zero, BLOCK)
    gap = parameters.gap
    for first in range(start, stop, LANES):
        lanes = lanes_of(parameters, lattices, first, stop)
        sites = _sites_of(walk, lattices.sets[first])
        row = repeat(zero, lanes.width + gap)  # of each hop. A particle hands it on `gap` places further.
        load_columns(walk.row_adjoints, lanes, row)
        entry_sum = gather(walk.entry_sums, lanes.positions)

        for particle in range(walk.end_row - 1, walk.first_row - 1, -1):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            number = int_zero + particle
            species_word, entry_word, first_stream = open_block(parameters.seed, lanes.numbers, number, int_zero)
            species = to_species(species_word, parameters.tables.thresholds, lanes.sets)
            from_later_hop = zero
            for block in range((lanes.width - 1) // BLOCK, -1, -1):
                stream = first_stream
                if block:
                    stream = open_block(parameters.seed, lanes.numbers, number, int_zero + block).stream
                first_hop = block * BLOCK
                hops = _draw_waits(stream, lanes.width - first_hop, waits)
                bits = gather(walk.tape, tape_places(walk.tape, lanes, particle - walk.first_row, block))
                for hop in range(hops - 1, -1, -1):
                    site = np.uint64(first_hop + hop)
                    adjoint = row[site] + from_later_hop
                    passed = _undo_hop(sites, site, species, adjoint, bits, hop, waits[np.uint64(hop)])
                    row[site + np.uint64(gap)] = passed.to_leader
                    from_later_hop = passed.to_arrival
            entry_sum = fma(from_later_hop, wait_of(entry_word), entry_sum)
            row[: gap - 1] = zero
            row[gap - 1] = from_later_hop

        scatter(walk.entry_sums, lanes.positions, entry_sum)
        copy_into(scalars(row)[: lanes.width].T, walk.row_adjoints[first:stop])
        _add_sums(sites, walk.hop_sums[first : first + LANES])


@kernel
def walk_back_rings(
    parameters: LaunchParameters, lattices: Lattices, walk: Walk, start: int, stop: int, signals: np.ndarray
) -> None:
    """For the rings from `start` to `stop`, which have site rates."""
    align_stack()
    zero = full(LANES, 0, np.float64)
    int_zero = full(LANES, 0, np.int32)
    waits = repeat(zero, BLOCK)
    length = parameters.ring_length
    for first in range(start, stop, LANES):
        lanes = lanes_of(parameters, lattices, first, stop)
        sites = _sites_of(walk, lattices.sets[first])
        holes = parameters.tables.holes[lattices.sets[first]]
        row = repeat(zero, lanes.width)
        species = repeat(int_zero, lanes.width)
        load_columns(walk.row_adjoints, lanes, row)
        load_columns(walk.species, lanes, species)

        for hop in range(walk.end_row - 1, walk.first_row - 1, -1):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            in_history = lanes.positions * walk.history_adjoints.shape[1] + hop % holes
            from_follower = gather(walk.history_adjoints, in_history)
            site = (hop - (lanes.width - 1) * parameters.site_offset) % length
            for block in range((lanes.width - 1) // BLOCK, -1, -1):
                stream = open_block(parameters.seed, lanes.numbers, int_zero + hop, int_zero + block).stream
                particles = _draw_waits(stream, lanes.width - block * BLOCK, waits)
                bits = gather(walk.tape, tape_places(walk.tape, lanes, hop - walk.first_row, block))
                for n in range(particles - 1, -1, -1):
                    particle = np.uint64(block * BLOCK + n)
                    adjoint = row[particle] + from_follower
                    passed = _undo_hop(sites, np.uint64(site), species[particle], adjoint, bits, n, waits[np.uint64(n)])
                    row[particle] = passed.to_arrival
                    from_follower = passed.to_leader
                    site += parameters.site_offset
                    if site >= length:
                        site -= length
            scatter(walk.history_adjoints, in_history, from_follower)

        copy_into(scalars(row).T, walk.row_adjoints[first:stop])
        _add_sums(sites, walk.hop_sums[first : first + LANES])


@inline
def _sites_of(walk: Walk, own_set: int) -> _Sites:
    weights = walk.waiting_weights[own_set]
    return _Sites(weights, walk.blocked_weights[own_set], repeat(full(LANES, 0, np.float64), weights.size))


@inline
def _draw_waits(stream: Stream, hops_left: int, waits: np.ndarray) -> int:
    """Those of one block, whose stream runs only forward. Gives their number."""
    hops = min(BLOCK, hops_left)
    for hop in range(hops):
        word, stream = next_word(stream)
        waits[hop] = wait_of(word)
    return hops


@inline
def _undo_hop(
    sites: _Sites, site: np.uint64, species: Vector, adjoint: Vector, bits: Vector, bit: int, wait: Vector
) -> Passed:
    """An unsigned `site` spares Numba's test for an index from the end."""
    species_count, length = sites.waiting_weights.shape
    was_blocked = bits & (1 << bit) != 0
    if species_count == 1:
        sites.sums[site] = fma(adjoint + sites.waiting_weights[0, site], wait, sites.sums[site])
        return pass_back(adjoint, was_blocked, full(LANES, sites.blocked_weights[0, site], np.float64))

    blocked_weight = adjoint
    for k in range(species_count):
        is_own = species == k
        place = site + np.uint64(k * length)
        added = fma(adjoint + sites.waiting_weights[k, site], wait, sites.sums[place])
        sites.sums[place] = where(is_own, added, sites.sums[place])
        blocked_weight = where(is_own, sites.blocked_weights[k, site], blocked_weight)
    return pass_back(adjoint, was_blocked, blocked_weight)


@inline
def _add_sums(sites: _Sites, hop_sums: np.ndarray) -> None:
    sums = scalars(sites.sums)
    lattices, species_count, length = hop_sums.shape
    for lane in range(lattices):
        for k in range(species_count):
            for site in range(length):
                hop_sums[lane, k, site] += sums[k * length + site, lane]
