"""The last-passage recursion in Numba, for open lattices that are too few to fill a vector.

Waits never depend on where the other particles are. So each lane of a vector draws one of the blocks to come, and only
the recursion itself is scalar.
"""

import numpy as np

from ....kernels.cpu.jit import inline, kernel
from ....kernels.cpu.simd import Vector, align_stack, cast, first_lane, full, gather, repeat, scalars, where
from ....kernels.cpu.streams import next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, ENTRY_TIME, EXIT_TIME, TRIALS, Lattices, LaunchParameters, Outputs
from ..waits import open_block, scale_with_exit, to_wait
from .waits import LANES, Lanes, lanes_of, scale_of_species, to_species

# What is drawn for a block: the waits of its hops, and after them these two.
_SPECIES = BLOCK
_ENTRY_WAIT = BLOCK + 1


@kernel
def simulate_one_by_one(
    parameters: LaunchParameters,
    lattices: Lattices,
    ticks: np.dtype,
    out: Outputs,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """As `simulate_open`, for a mix that does not change.

    A particle's time is split into `trials`, the sum of its waits so far, and `delay`, the time of its entry plus all
    that it has spent blocked. Then only a maximum has to wait for the hop before. That is taken in a short vector,
    because LLVM turns a scalar maximum into a branch that no CPU can predict.
    """
    align_stack()
    row = np.zeros(1 + parameters.width + parameters.gap, ticks)
    drawn_vectors = repeat(full(LANES, 0, ticks), _ENTRY_WAIT + 1)
    drawn = scalars(drawn_vectors)
    counters = repeat(full(LANES, 0, np.int32), 2)
    for lattice in range(start, stop):
        lanes = lanes_of(parameters, lattices, lattice, lattice + 1)
        unit = out.times.dtype.type(parameters.tables.units[lattices.sets[lattice]])
        row[:] = 0
        lane = LANES  # that of the next block
        for particle in range(out.species.shape[1]):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            delay = full(4, 0, ticks)
            trials = 0
            for first_hop in range(0, lanes.width, BLOCK):
                if lane == LANES:
                    particles, blocks = _blocks_to_come(particle, first_hop // BLOCK, lanes.width, counters)
                    _draw_blocks(parameters, lanes, particles, blocks, drawn_vectors, ticks)
                    lane = 0
                if first_hop == 0:
                    if parameters.has_entry:
                        delay += row[parameters.gap] + drawn[_ENTRY_WAIT, lane]
                    out.species[lattice, particle] = drawn[_SPECIES, lane]
                    out.times[ENTRY_TIME, lattice, particle] = first_lane(delay) * unit
                times = row[first_hop + 1 :]
                ahead = row[first_hop + 1 + parameters.gap :]
                for hop in range(min(BLOCK, lanes.width - first_hop)):
                    delay = max(delay, ahead[hop] - trials)
                    trials += drawn[hop, lane]
                    times[hop] = first_lane(delay) + trials
                lane += 1
            out.times[TRIALS, lattice, particle] = trials * unit
            out.times[EXIT_TIME, lattice, particle] = (first_lane(delay) + trials + parameters.exit_delay) * unit


@inline
def _blocks_to_come(particle: int, block: int, width: int, counters: np.ndarray) -> tuple[Vector, Vector]:
    """The particle and the block for each lane, from this one on. `counters` is room for those two vectors."""
    by_lane = scalars(counters)
    for lane in range(LANES):
        by_lane[0, lane] = particle
        by_lane[1, lane] = block
        block += 1
        if block * BLOCK >= width:
            particle += 1
            block = 0
    return counters[0], counters[1]


@inline
def _draw_blocks(
    parameters: LaunchParameters, lanes: Lanes, particles: Vector, blocks: Vector, drawn: np.ndarray, ticks: np.dtype
) -> None:
    """Fill `drawn` for each lane's block. All the lanes hold the same lattice."""
    tables = parameters.tables
    _, species_count, sites = tables.site_scales.shape
    species_word, entry_word, stream = open_block(parameters.seed, lanes.numbers, particles, blocks * 0)
    if lanes.width > BLOCK:
        stream = open_block(parameters.seed, lanes.numbers, particles, blocks).stream
    species = to_species(species_word, tables.thresholds, lanes.sets)
    drawn[_SPECIES] = cast(species, ticks)
    drawn[_ENTRY_WAIT] = to_wait(entry_word, lanes.entry_scales, parameters.offset, ticks)

    kind = cast(lanes.sets, np.int64) * species_count + cast(species, np.int64)
    own_scale = gather(tables.hop_scales, kind)
    exit_scale = scale_of_species(tables.exit_scales, lanes.exit_scales, lanes.sets, species)
    hops_left = lanes.widths - blocks * BLOCK
    first_site = cast(blocks, np.int64) * BLOCK - cast(particles, np.int64) * parameters.site_offset
    for hop in range(min(BLOCK, lanes.width)):
        word, stream = next_word(stream)
        scale = own_scale
        if sites:
            site = first_site + hop
            nearest_site = min(max(site, 0), sites - 1)  # a gather checks no bounds
            scale = where(site >= 0, gather(tables.site_scales, kind * sites + nearest_site), own_scale)
        if parameters.has_exit:
            scale = scale_with_exit(scale, exit_scale, hop, hops_left)
        drawn[hop] = to_wait(word, scale, parameters.offset, ticks)
