"""The last-passage recursion for open lattices and steps in Numba, with one lattice in each lane of a vector.

A row is an array of vectors. Its column 0 is the time at which a particle enters, and column j that of its hop j. One
array serves all the particles, since each overwrites only columns that it has already read. It ends in `gap` zeros,
which let a particle near the exit go unblocked.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import copy_into, inline, kernel
from ....kernels.cpu.simd import Vector, align_stack, any_lane, cast, full, gather, repeat, scalars, scatter, where
from ....kernels.cpu.streams import Stream, next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, ENTRY_TIME, EXIT_TIME, TRIALS, Lattices, LaunchParameters, Outputs, Tables
from ..waits import open_block, scale_with_exit, to_wait, wait_if_inside
from .segments import SegmentArrays, load_columns, record_row, store_profiles, tape_places, with_bit
from .waits import LANES, Lanes, lanes_of, scale_of_species, scale_on_site, site_vectors, to_species

_TILE = 64  # particles held back, so that each lattice's results are written in runs


class _Particle(NamedTuple):
    """The particle with one number, in each lane's lattice."""

    number: int
    species: Vector
    own_scale: Vector  # of a hop that has no site rate and is no exit
    exit_scale: Vector


class _Sums(NamedTuple):
    """Over the particles of a segment, as arrays of vectors. They are empty unless the profiles are recorded."""

    times: np.ndarray  # [species × columns], with all the species in place of the first, which then needs no mask
    waits: np.ndarray  # [sites]
    particle_counts: np.ndarray  # [species], likewise


class _Tile(NamedTuple):
    """The results of the latest particles, as arrays of `_TILE` vectors."""

    trials: np.ndarray
    entry_times: np.ndarray
    exit_times: np.ndarray
    species: np.ndarray


@kernel
def simulate_open(
    parameters: LaunchParameters,
    lattices: Lattices,
    ticks: np.dtype,
    out: Outputs,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """Run the lattices from `start` to `stop` from empty, and fill their part of `out`."""
    align_stack()
    particles = out.species.shape[1]
    time_dtype = out.times.dtype
    tile = _new_tile(time_dtype)
    for first in range(start, stop, LANES):
        lanes = lanes_of(parameters, lattices, first, stop)
        site_scales = site_vectors(parameters, lanes)
        unit = cast(gather(parameters.tables.units, lanes.sets), time_dtype)
        row = _empty_row(parameters, ticks)
        no_sums = _Sums(row[:0], row[:0], row[:0])
        for particle in range(particles):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            species, trials = _pass_through(parameters, lanes, site_scales, particle, row, no_sums, ticks, None, 0)
            slot = particle % _TILE
            tile.species[slot] = species
            tile.trials[slot] = cast(trials, time_dtype) * unit
            tile.entry_times[slot] = cast(row[0], time_dtype) * unit
            tile.exit_times[slot] = cast(row[lanes.width] + parameters.exit_delay, time_dtype) * unit
            if slot == _TILE - 1 or particle == particles - 1:
                _write_tile(tile, out, first, stop, particle - slot)


@kernel
def advance_open(
    parameters: LaunchParameters,
    lattices: Lattices,
    segment: SegmentArrays,
    tape: np.ndarray | None,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """Run a segment on the lattices from `start` to `stop`. It is compiled with a tape or without, as needed."""
    align_stack()
    ticks = segment.last_row.dtype
    zero = full(LANES, 0, ticks)
    recorded_species = segment.stays.shape[1]
    for first in range(start, stop, LANES):
        lanes = lanes_of(parameters, lattices, first, stop)
        site_scales = site_vectors(parameters, lanes)
        row = _empty_row(parameters, ticks)
        load_columns(segment.last_row, lanes, row[1:])
        columns = lanes.width + 1
        sums = _Sums(
            times=repeat(zero, recorded_species * columns),
            waits=repeat(zero, lanes.width if recorded_species else 0),
            particle_counts=repeat(zero, recorded_species),
        )

        for particle in range(segment.first_row, segment.end_row):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            on_tape = particle - segment.first_row
            species, _ = _pass_through(parameters, lanes, site_scales, particle, row, sums, ticks, tape, on_tape)
            if recorded_species:
                sums.particle_counts[0] += 1
                sums.times[0] += row[0]
            for k in range(1, recorded_species):
                is_k = species == k
                sums.particle_counts[k] = where(is_k, sums.particle_counts[k] + 1, sums.particle_counts[k])
                _add_where(is_k, row[:columns], sums.times[k * columns :])
            record_row(segment, lanes, particle, row, row[lanes.width])

        copy_into(scalars(row)[1:].T, segment.last_row[first:stop])
        if recorded_species:
            _store_sums(sums, segment, first, stop)


@inline
def _pass_through(
    parameters: LaunchParameters,
    lanes: Lanes,
    site_scales: np.ndarray,
    number: int,
    row: np.ndarray,
    sums: _Sums,
    ticks: np.dtype,
    tape: np.ndarray | None,
    row_on_tape: int,
) -> tuple[Vector, Vector]:
    """Turn the row of the particle before into that of the one with this number. Gives its species, and its trials."""
    zero = full(LANES, 0, np.int32)
    species_word, entry_word, stream = open_block(parameters.seed, lanes.numbers, zero + number, zero)
    if parameters.has_entry:
        row[0] = row[parameters.gap] + to_wait(entry_word, lanes.entry_scales, parameters.offset, ticks)
    particle = _draw_particle(parameters.tables, lanes, number, species_word, row[0])

    trials = full(LANES, 0, ticks)
    for first_hop in range(0, lanes.width, BLOCK):
        if first_hop:
            stream = open_block(parameters.seed, lanes.numbers, zero + number, zero + first_hop // BLOCK).stream
        waited, blocked = _cross_block(parameters, lanes, site_scales, particle, first_hop, stream, row, sums, ticks)
        trials += waited
        if tape is not None:
            scatter(tape, tape_places(tape, lanes, row_on_tape, first_hop // BLOCK), blocked)
    return particle.species, trials


@inline
def _draw_particle(tables: Tables, lanes: Lanes, number: int, word: Vector, entry_time: Vector) -> _Particle:
    """Its species comes from the mix that holds at its entry. The last mix holds for ever."""
    mixes = tables.thresholds.shape[1]
    mix = lanes.sets
    if mixes > 1:
        period = min(cast(entry_time, np.float64) / gather(tables.mix_steps, lanes.sets), mixes - 1)
        mix = lanes.sets * mixes + cast(period, np.int32)
    species = to_species(word, tables.thresholds, mix)
    return _Particle(
        number=number,
        species=species,
        own_scale=scale_of_species(tables.hop_scales, lanes.hop_scales, lanes.sets, species),
        exit_scale=scale_of_species(tables.exit_scales, lanes.exit_scales, lanes.sets, species),
    )


@inline
def _cross_block(
    parameters: LaunchParameters,
    lanes: Lanes,
    site_scales: np.ndarray,
    particle: _Particle,
    first_hop: int,
    stream: Stream,
    row: np.ndarray,
    sums: _Sums,
    ticks: np.dtype,
) -> tuple[Vector, Vector]:
    """Write the times of one block's hops into the row. Gives the sum of their waits, and their word of a tape.

    The compiler drops the work for whichever is not used.
    """
    now = row[first_hop]
    times = row[first_hop + 1 :]
    ahead = row[first_hop + 1 + parameters.gap :]
    hops = min(BLOCK, lanes.width - first_hop)
    # Sums that are taken as each hop is made cost little, since the CPU loads and stores while it draws the next wait.
    time_sums = sums.times[first_hop + 1 :]
    wait_sums = sums.waits[first_hop:]
    trials = full(LANES, 0, ticks)
    blocked = full(LANES, 0, np.int32)

    # Most hops have no site rate, are no exit, and lie inside every lattice. They have a shorter loop.
    plain_hops = 0 if len(site_scales) else max(min(hops, lanes.plain_hops - first_hop), 0)
    for hop in range(plain_hops):
        word, stream = next_word(stream)
        wait = to_wait(word, particle.own_scale, parameters.offset, ticks)
        trials += wait
        blocked = with_bit(blocked, hop, ahead[hop] > now)
        now = max(now, ahead[hop]) + wait
        times[hop] = now
        if len(wait_sums):
            time_sums[hop] += now
            wait_sums[hop] += wait

    # The conditions are the same for nearly every hop, so their branches cost nothing beside the vector work.
    for hop in range(plain_hops, hops):
        word, stream = next_word(stream)
        scale = particle.own_scale
        site = first_hop + hop - particle.number * parameters.site_offset
        if len(site_scales) and site >= 0:  # the queue behind a step has no site rates
            scale = scale_on_site(site_scales, parameters.tables.hop_scales.shape[1], site, particle.species)
        is_near_end = first_hop + hop >= lanes.plain_hops
        if is_near_end and parameters.has_exit:
            scale = scale_with_exit(scale, particle.exit_scale, first_hop + hop, lanes.widths)
        wait = to_wait(word, scale, parameters.offset, ticks)
        if is_near_end:
            wait = wait_if_inside(wait, first_hop + hop, lanes.widths)
        trials += wait
        blocked = with_bit(blocked, hop, ahead[hop] > now)
        now = max(now, ahead[hop]) + wait
        times[hop] = now
        if len(wait_sums):
            time_sums[hop] += now
            wait_sums[hop] += wait
    return trials, blocked


@inline
def _empty_row(parameters: LaunchParameters, ticks: np.dtype) -> np.ndarray:
    return repeat(full(LANES, 0, ticks), 1 + parameters.width + parameters.gap)


@inline
def _add_where(chosen: Vector, times: np.ndarray, sums: np.ndarray) -> None:
    if any_lane(chosen):
        for column in range(len(times)):
            sums[column] = where(chosen, sums[column] + times[column], sums[column])


@inline
def _store_sums(sums: _Sums, segment: SegmentArrays, first: int, stop: int) -> None:
    """Fill the segment's records, for the lattices from `first` on. It overwrites the sums."""
    species_count = len(sums.particle_counts)
    sites = len(sums.waits)
    for k in range(1, species_count):
        sums.particle_counts[0] -= sums.particle_counts[k]
    copy_into(scalars(sums.particle_counts).T, segment.particle_counts[first:stop])

    # A particle stays on a site from the time in one column to the time in the next. A sum of times may have wrapped
    # around, but the difference of two neighbours is still right.
    stays = sums.times
    for k in range(species_count):
        for site in range(sites):
            column = k * (sites + 1) + site
            stays[k * sites + site] = sums.times[column + 1] - sums.times[column]
    store_profiles(stays, sums.waits, segment, first, stop)


@inline
def _new_tile(time_dtype: np.dtype) -> _Tile:
    zero = full(LANES, 0, time_dtype)
    return _Tile(
        trials=repeat(zero, _TILE),
        entry_times=repeat(zero, _TILE),
        exit_times=repeat(zero, _TILE),
        species=repeat(full(LANES, 0, np.int32), _TILE),
    )


@inline
def _write_tile(tile: _Tile, out: Outputs, first: int, stop: int, first_particle: int) -> None:
    """For the lattices from `first` on. Slots beyond the last particle have no place in `out`, and are left out."""
    copy_into(scalars(tile.species).T, out.species[first:stop, first_particle:])
    for field, times in (TRIALS, tile.trials), (ENTRY_TIME, tile.entry_times), (EXIT_TIME, tile.exit_times):
        copy_into(scalars(times).T, out.times[field, first:stop, first_particle:])
