"""The last-passage recursion for rings in Numba, with one ring in each lane of a vector.

Row n holds the time of every particle's hop n. A particle may hop when it has made its last hop, and the particle ahead
has made this one. The first particle follows the last, which must have made hop n − holes: the history keeps that time.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import copy_into, inline, kernel
from ....kernels.cpu.simd import Vector, align_stack, cast, full, gather, repeat, scalars, scatter, where
from ....kernels.cpu.streams import next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, Lattices, LaunchParameters
from ..waits import open_block, to_wait, wait_if_inside
from .segments import SegmentArrays, load_columns, record_row
from .waits import LANES, Lanes, lanes_of, scale_on_site, site_vectors, to_species

_SPECIES_BLOCK = -1  # no row has such a block, so its streams are free


class _Rings(NamedTuple):
    """Arrays of vectors. `trials` and `stays` are empty unless they are recorded."""

    row: np.ndarray  # [particles]
    species: np.ndarray  # [particles]
    own_scales: np.ndarray  # [particles]
    site_scales: np.ndarray  # [sites × species]
    trials: np.ndarray  # [particles]
    stays: np.ndarray  # [species × sites]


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
    parameters: LaunchParameters, lattices: Lattices, segment: SegmentArrays, start: int, stop: int, signals: np.ndarray
) -> None:
    """Run a segment on the rings from `start` to `stop`."""
    align_stack()
    for first in range(start, stop, LANES):
        lanes = lanes_of(parameters, lattices, first, stop)
        rings = _load(parameters, lanes, segment)
        holes = cast(gather(parameters.tables.holes, lanes.sets), np.int64)
        history_start = lanes.positions * segment.history.shape[1]
        slot = segment.first_row % holes

        for hop in range(segment.first_row, segment.end_row):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            first_may_hop = gather(segment.history, history_start + slot)
            last_time = _hop_all(parameters, lanes, rings, hop, first_may_hop, segment.last_row.dtype)
            scatter(segment.history, history_start + slot, last_time)
            slot = where(slot + 1 == holes, 0, slot + 1)
            record_row(segment, lanes, hop, rings.row, last_time)

        _store(rings, segment, first, stop)


@inline
def _hop_all(
    parameters: LaunchParameters, lanes: Lanes, rings: _Rings, hop: int, now: Vector, ticks: np.dtype
) -> Vector:
    """Let each particle in turn make this hop, the first no sooner than `now`. Gives the time of the last."""
    species_count = parameters.tables.hop_scales.shape[1]
    length = parameters.ring_length
    zero = full(LANES, 0, np.int32)
    site = hop % max(length, 1)
    for first in range(0, lanes.width, BLOCK):
        stream = open_block(parameters.seed, lanes.numbers, zero + hop, zero + first // BLOCK).stream
        times = rings.row[first:]
        own_scales = rings.own_scales[first:]
        species = rings.species[first:]
        trials = rings.trials[first:]
        for n in range(min(BLOCK, lanes.width - first)):
            word, stream = next_word(stream)
            scale = scale_on_site(rings.site_scales, species_count, site, species[n]) if length else own_scales[n]
            wait = wait_if_inside(to_wait(word, scale, parameters.offset, ticks), first + n, lanes.widths)
            now = max(now, times[n]) + wait
            if len(rings.stays):
                stay = wait_if_inside(now - times[n], first + n, lanes.widths)
                for k in range(species_count):
                    rings.stays[k * length + site] += where(species[n] == k, stay, 0)
            times[n] = now
            if len(trials):
                trials[n] += wait
            site -= parameters.site_offset
            if site < 0:
                site += length
    return now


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
    _, recorded_species, recorded_sites = segment.stays.shape
    for k in range(recorded_species):
        copy_into(scalars(rings.stays)[k * recorded_sites :].T, segment.stays[first:stop, k])
