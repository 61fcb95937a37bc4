"""The recursion of `rules` for rings in Numba, with one ring in each lane of a vector."""

import numpy as np

from ....kernels.cpu.jit import copy_into, kernel
from ....kernels.cpu.simd import arange, cast, full, gather, repeat, scalars, where
from ....kernels.cpu.streams import next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, Lattices, LaunchParameters
from ..waits import open_block, to_wait
from .waits import LANES, lanes_of, load_sites, scale_on, site_vectors, to_species

_SPECIES_BLOCK = -1  # no row has such a block


@kernel
def draw_species(rules: LaunchParameters, lattices: Lattices, species: np.ndarray) -> None:
    """Fill [lattices, particles]."""
    drawn = repeat(full(LANES, 0, np.int32), species.shape[1])
    for first in range(0, len(species), LANES):
        lanes = lanes_of(rules, lattices, min(arange(LANES, np.int64) + first, len(species) - 1))
        for n in range(len(drawn)):
            word, _, _ = open_block(
                rules.seed, lanes.numbers, full(LANES, n, np.int32), full(LANES, _SPECIES_BLOCK, np.int32)
            )
            drawn[n] = to_species(word, rules.tables.thresholds, lanes.sets)
        copy_into(scalars(drawn).T, species[first:])


@kernel
def advance_rings(
    rules: LaunchParameters,
    lattices: Lattices,
    start: int,
    stop: int,
    signals: np.ndarray,
    rows: tuple[int, int],
    state: np.ndarray,
    marks: np.ndarray,
    sums: np.ndarray,
    record: np.ndarray,
    history: np.ndarray,
    all_species: np.ndarray,
    trials_out: np.ndarray,
) -> None:
    """A `Leg`. `record`, [rows, particles], gets the first ring's rows, if it has room."""
    zero, tables, around = full(LANES, 0, state.dtype), rules.tables, rules.ring_length
    count, interval = tables.hop_scales.shape[1], (rows[1] - rows[0]) // max(marks.shape[1], 1)
    row, trials, stays = repeat(zero, rules.width), repeat(zero, rules.width), repeat(zero, sums[0].size)
    species, own = repeat(cast(zero, np.int32), rules.width), repeat(cast(zero, np.float32), rules.width)
    sites, ends, slots = site_vectors(rules), repeat(zero, 1), repeat(cast(zero, np.int32), 1)
    for first in range(start, stop, LANES):
        index, used = min(arange(LANES, np.int64) + first, stop - 1), min(LANES, stop - first)
        lanes = lanes_of(rules, lattices, index)
        load_sites(rules, lanes, sites)
        holes = gather(tables.holes, lanes.sets)
        scalars(trials)[:], scalars(stays)[:] = 0, 0
        copy_into(state[first:stop].T, scalars(row))
        for n in range(lanes.width):
            species[n] = gather(all_species, index * all_species.shape[1] + n)
            own[n] = gather(tables.hop_scales, lanes.sets * count + species[n])
        slots[0] = holes
        for lane in range(LANES):
            scalars(slots)[0, lane] = rows[0] % scalars(slots)[0, lane]
        for hop in range(rows[0], rows[1]):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            now = gather(history, index * history.shape[1] + cast(slots[0], np.int64))
            site = hop % max(around, 1)
            for done in range(0, lanes.width, BLOCK):
                _, _, stream = open_block(rules.seed, lanes.numbers, holes * 0 + hop, holes * 0 + done // BLOCK)
                cells, scales, waited = row[done:], own[done:], trials[done:]
                for n in range(min(BLOCK, lanes.width - done)):
                    word, stream = next_word(stream)
                    scale = scale_on(site, species[done + n], sites, count) if around else scales[n]
                    exists = lanes.widths > done + n
                    wait = where(exists, to_wait(word, scale, rules.offset, state.dtype), 0)
                    now = max(now, cells[n]) + wait
                    if len(stays):
                        for k in range(count):
                            stays[k * around + site] += where(exists & (species[done + n] == k), now - cells[n], 0)
                    cells[n] = now
                    if trials_out.size:
                        waited[n] += wait
                    site -= rules.site_offset - (around if site < rules.site_offset else 0)
            ends[0] = now
            for lane in range(used):
                history[first + lane, scalars(slots)[0, lane]] = scalars(ends)[0, lane]
            slots[0] = where(slots[0] + 1 == holes, 0, slots[0] + 1)
            if marks.shape[1] and (hop + 1 - rows[0]) % interval == 0:
                copy_into(scalars(ends).T, marks[first:stop, (hop - rows[0]) // interval :])
            if len(record):
                copy_into(scalars(row).T[:1], record[hop - rows[0] :])
        copy_into(scalars(row)[: lanes.width].T, state[first:stop])
        copy_into(scalars(trials).T, trials_out[first:stop])
        for k in range(sums.shape[1]):
            copy_into(scalars(stays)[k * around :].T, sums[first:stop, k])
