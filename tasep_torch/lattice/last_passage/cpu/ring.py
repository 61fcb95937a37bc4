"""The last-passage recursion for rings in Numba, with one ring in each lane of a vector.

Row n holds the time of every particle's hop n. A particle may hop when it has made its last hop, and the particle ahead
has made this one. The first particle follows the last, which must have made hop n − holes: the history keeps that time.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import copy_into, inline, kernel
from ....kernels.cpu.simd import Vector, align_stack, cast, full, gather, repeat, scalars, scatter, where
from ....kernels.cpu.streams import Stream, next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, Lattices, LaunchParameters
from ..waits import open_block, to_wait, wait_if_inside
from .segments import SegmentArrays, load_columns, record_row, store_profiles, tape_places, with_bit
from .waits import LANES, Lanes, lanes_of, scale_on_site, site_vectors, to_species

_SPECIES_BLOCK = -1  # no row has such a block, so its streams are free


class _Rings(NamedTuple):
    """Arrays of vectors. The last three are empty unless they are recorded."""

    row: np.ndarray  # [particles]
    species: np.ndarray  # [particles]
    own_scales: np.ndarray  # [particles]
    site_scales: np.ndarray  # [sites × species]
    trials: np.ndarray  # [particles]
    stays: np.ndarray  # [species × sites], as `store_profiles` takes them
    waits: np.ndarray  # [sites]


@kernel
def draw_species(parameters: LaunchParameters, lattices: Lattices, species: np.ndarray) -> None:
    """Fill `species`, [lattices, particles], with independent draws from each ring's mix."""
    align_stack()
    count, particles = species.shape
    zero = full(LANES, 0, np.int32)
    drawn = repeat(zero, particles)
    for first in range(0, count, LANES):
        lanes = lanes_of(parameters, lattices, first, count)
        for particle in range(particles):
            word = open_block(parameters.seed, lanes.numbers, zero + particle, zero + _SPECIES_BLOCK).species_word
            drawn[particle] = to_species(word, parameters.tables.thresholds, lanes.sets)
        copy_into(scalars(drawn).T, species[first:])


@kernel
def advance_rings(
    parameters: LaunchParameters,
    lattices: Lattices,
    segment: SegmentArrays,
    tape: np.ndarray | None,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """Run a segment on the rings from `start` to `stop`. It is compiled with a tape or without, as needed."""
    align_stack()
    for first in range(start, stop, LANES):
        lanes = lanes_of(parameters, lattices, first, stop)
        rings = _load(parameters, lanes, segment)
        holes = cast(gather(parameters.tables.holes, lanes.sets), np.int64)
        history_start = lanes.positions * segment.history.shape[1]
        slot = segment.first_row % holes
        total_trials = full(LANES, 0, np.int64)

        for hop in range(segment.first_row, segment.end_row):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            first_may_hop = gather(segment.history, history_start + slot)
            last_time, trials = _hop_all(parameters, lanes, rings, hop, first_may_hop, segment, tape)
            total_trials += cast(trials, np.int64)
            scatter(segment.history, history_start + slot, last_time)
            slot = where(slot + 1 == holes, 0, slot + 1)
            record_row(segment, lanes, hop, rings.row, last_time)

        _store(rings, segment, first, stop)
        if len(segment.total_trials):
            scatter(segment.total_trials, lanes.positions, total_trials)


@inline
def _hop_all(
    parameters: LaunchParameters,
    lanes: Lanes,
    rings: _Rings,
    hop: int,
    now: Vector,
    segment: SegmentArrays,
    tape: np.ndarray | None,
) -> tuple[Vector, Vector]:
    """Let each particle in turn make this hop, the first no sooner than `now`.

    Gives the time of the last, and the sum of all the waits unless they are added up by site.
    """
    ticks = segment.last_row.dtype
    length = parameters.ring_length
    zero = full(LANES, 0, np.int32)
    site = hop % max(length, 1)
    all_trials = full(LANES, 0, ticks)
    for first in range(0, lanes.width, BLOCK):
        stream = open_block(parameters.seed, lanes.numbers, zero + hop, zero + first // BLOCK).stream
        if length:
            now, trials, blocked, site = _hop_on_sites(parameters, lanes, rings, first, stream, now, site, ticks)
            if tape is not None:
                scatter(tape, tape_places(tape, lanes, hop - segment.first_row, first // BLOCK), blocked)
        else:
            now, trials = _hop_anywhere(parameters, lanes, rings, first, stream, now, ticks)
        all_trials += trials
    return now, all_trials


@inline
def _hop_anywhere(
    parameters: LaunchParameters, lanes: Lanes, rings: _Rings, first: int, stream: Stream, now: Vector, ticks: np.dtype
) -> tuple[Vector, Vector]:
    """As `_hop_all`, for the block of particles from `first` on, where there are no site rates."""
    times = rings.row[first:]
    own_scales = rings.own_scales[first:]
    trials = rings.trials[first:]
    all_trials = full(LANES, 0, ticks)
    for n in range(min(BLOCK, lanes.width - first)):
        word, stream = next_word(stream)
        wait = to_wait(word, own_scales[n], parameters.offset, ticks)
        if first + n >= lanes.plain_hops:
            wait = wait_if_inside(wait, first + n, lanes.widths)
        now = max(now, times[n]) + wait
        times[n] = now
        all_trials += wait
        if len(trials):
            trials[n] += wait
    return now, all_trials


@inline
def _hop_on_sites(
    parameters: LaunchParameters,
    lanes: Lanes,
    rings: _Rings,
    first: int,
    stream: Stream,
    now: Vector,
    site: int,
    ticks: np.dtype,
) -> tuple[Vector, Vector, Vector, int]:
    """The same with site rates, from the first particle's site. It also gives a word of tape, and the next site."""
    blocked = full(LANES, 0, np.int32)
    species_count = parameters.tables.hop_scales.shape[1]
    length = parameters.ring_length
    times = rings.row[first:]
    species = rings.species[first:]
    trials = rings.trials[first:]
    all_trials = full(LANES, 0, ticks)
    for n in range(min(BLOCK, lanes.width - first)):
        word, stream = next_word(stream)
        scale = scale_on_site(rings.site_scales, species_count, site, species[n])
        wait = to_wait(word, scale, parameters.offset, ticks)
        arrival = times[n]
        if first + n >= lanes.plain_hops:  # past the last particle of a smaller ring, there is no wait and no stay
            wait = wait_if_inside(wait, first + n, lanes.widths)
            arrival = where(lanes.widths > first + n, arrival, now)
        blocked = with_bit(blocked, n, now >= arrival)
        now = max(now, arrival) + wait
        times[n] = now
        if len(rings.waits):
            stay = now - arrival
            rings.waits[site] += wait
            rings.stays[site] += stay
            for k in range(1, species_count):
                rings.stays[k * length + site] += where(species[n] == k, stay, 0)
        else:
            all_trials += wait
            if len(trials):
                trials[n] += wait
        site -= parameters.site_offset
        if site < 0:
            site += length
    return now, all_trials, blocked, site


@inline
def _load(parameters: LaunchParameters, lanes: Lanes, segment: SegmentArrays) -> _Rings:
    """The rings in the lanes, as the segment finds them."""
    hop_scales = parameters.tables.hop_scales
    zero = full(LANES, 0, segment.last_row.dtype)
    _, recorded_species, recorded_sites = segment.stays.shape
    rings = _Rings(
        row=repeat(zero, lanes.width),
        species=repeat(cast(zero, np.int32), lanes.width),
        own_scales=repeat(cast(zero, np.float32), lanes.width),
        site_scales=site_vectors(parameters, lanes),
        trials=repeat(zero, segment.trials.shape[1]),
        stays=repeat(zero, recorded_species * recorded_sites),
        waits=repeat(zero, recorded_sites),
    )
    load_columns(segment.last_row, lanes, rings.row)
    load_columns(segment.species, lanes, rings.species)
    for n in range(lanes.width):
        rings.own_scales[n] = gather(hop_scales, lanes.sets * hop_scales.shape[1] + rings.species[n])
    return rings


@inline
def _store(rings: _Rings, segment: SegmentArrays, first: int, stop: int) -> None:
    """Put the last row and the sums in the segment, for the rings from `first` on."""
    copy_into(scalars(rings.row).T, segment.last_row[first:stop])
    copy_into(scalars(rings.trials).T, segment.trials[first:stop])
    store_profiles(rings.stays, rings.waits, segment, first, stop)
