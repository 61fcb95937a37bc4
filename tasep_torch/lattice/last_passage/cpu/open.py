"""The recursion of `rules` for open lanes and steps in Numba, with one lattice in each lane of a vector."""

import numpy as np

from ....kernels.cpu.jit import copy_into, inline, kernel
from ....kernels.cpu.simd import Vector, any_lane, arange, cast, full, gather, repeat, scalars, where
from ....kernels.cpu.streams import next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, Lattices, LaunchParameters, Outputs
from ..waits import open_block, to_wait
from .waits import LANES, Lanes, lanes_of, load_sites, scale_on, site_vectors, to_species

_TILE = 64  # particles held back, so that each lattice's results are written in runs


@inline
def _cross(
    rules: LaunchParameters, lanes: Lanes, n: int, row: np.ndarray, sites: np.ndarray, dtype: np.dtype
) -> tuple[Vector, Vector]:
    """Turn the row of particle n − 1 into that of particle n. Gives its species and its trials.

    The flags are the same for every hop, so their branches cost nothing beside the vector work.
    """
    tables, particle, trials = rules.tables, full(LANES, n, np.int32), full(LANES, 0, dtype)
    species_word, entry_word, stream = open_block(rules.seed, lanes.numbers, particle, particle * 0)
    row[0] = now = (
        row[rules.gap] + to_wait(entry_word, lanes.entry_scales, rules.offset, dtype) if rules.has_entry else trials
    )
    mix, mixes, count = lanes.sets, tables.thresholds.shape[1], tables.hop_scales.shape[1]
    if mixes > 1:
        mix = mix * mixes + cast(min(cast(now, np.float64) / gather(tables.mix_steps, lanes.sets), mixes - 1), np.int32)
    species = to_species(species_word, tables.thresholds, mix)
    own = gather(tables.hop_scales, lanes.sets * count + species)
    for done in range(0, lanes.width, BLOCK):
        if done:
            _, _, stream = open_block(rules.seed, lanes.numbers, particle, particle * 0 + done // BLOCK)
        cells, ahead = row[done + 1 :], row[done + 1 + rules.gap :]
        hops = min(BLOCK, lanes.width - done)
        plain_hops = 0 if len(sites) else max(min(hops, lanes.plain_hops - done), 0)
        for hop in range(plain_hops):
            word, stream = next_word(stream)
            wait = to_wait(word, own, rules.offset, dtype)
            trials += wait
            cells[hop] = now = max(now, ahead[hop]) + wait
        for hop in range(plain_hops, hops):
            word, stream = next_word(stream)
            site = done + hop - n * rules.site_offset
            scale = scale_on(site, species, sites, count) if len(sites) and site >= 0 else own
            if rules.has_exit:
                scale = where(lanes.widths == done + hop + 1, lanes.exit_scales, scale)
            # Past the end of a shorter lattice, cells take no time, and so block nobody.
            wait = where(lanes.widths > done + hop, to_wait(word, scale, rules.offset, dtype), 0)
            trials += wait
            cells[hop] = now = max(now, ahead[hop]) + wait
    return species, trials


@kernel
def simulate_across(
    rules: LaunchParameters,
    lattices: Lattices,
    start: int,
    stop: int,
    signals: np.ndarray,
    dtype: np.dtype,
    out: Outputs,
) -> None:
    """`dtype` is that of the ticks."""
    particles, result = out.species.shape[1], out.times.dtype
    row, sites = repeat(full(LANES, 0, dtype), rules.width + rules.gap + 1), site_vectors(rules)
    times, kinds = repeat(full(LANES, 0, result), 3 * _TILE), repeat(full(LANES, 0, np.int32), _TILE)
    for first in range(start, stop, LANES):
        lanes = lanes_of(rules, lattices, min(arange(LANES, np.int64) + first, stop - 1))
        unit = cast(gather(rules.tables.units, lanes.sets), result)
        load_sites(rules, lanes, sites)
        scalars(row)[:] = 0
        for n in range(particles):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            held = n % _TILE
            kinds[held], trials = _cross(rules, lanes, n, row, sites, dtype)
            for field, ticks in enumerate((trials, row[0], row[lanes.width] + rules.exit_delay)):
                times[field * _TILE + held] = cast(ticks, result) * unit
            if held == _TILE - 1 or n == particles - 1:
                copy_into(scalars(kinds)[: held + 1].T, out.species[first:stop, n - held :])
                for field in range(3):
                    tile = scalars(times)[field * _TILE : field * _TILE + held + 1]
                    copy_into(tile.T, out.times[field, first:stop, n - held :])


@kernel
def advance_lanes(
    rules: LaunchParameters,
    lattices: Lattices,
    start: int,
    stop: int,
    signals: np.ndarray,
    rows: tuple[int, int],
    state: np.ndarray,
    marks: np.ndarray,
    particle_counts: np.ndarray,
    sums: np.ndarray,
    record: np.ndarray,
) -> None:
    """A `Segment`. `record`, [rows, columns], gets the first lattice's rows, if it has room."""
    zero, (_, count, columns) = full(LANES, 0, state.dtype), sums.shape
    columns += 1
    row, sites = repeat(zero, rules.width + rules.gap + 1), site_vectors(rules)
    totals, marked = repeat(zero, count * columns), repeat(zero, marks.shape[1])
    interval = (rows[1] - rows[0]) // max(len(marked), 1)
    for first in range(start, stop, LANES):
        lanes = lanes_of(rules, lattices, min(arange(LANES, np.int64) + first, stop - 1))
        load_sites(rules, lanes, sites)
        scalars(row)[:], scalars(totals)[:] = 0, 0
        copy_into(state[first:stop].T, scalars(row)[1 : lanes.width + 1])
        for n in range(rows[0], rows[1]):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            species, _ = _cross(rules, lanes, n, row, sites, state.dtype)
            for k in range(count):
                own, chosen = totals[k * columns :], species == k
                own[0] += where(chosen, zero + 1, 0)
                if any_lane(chosen):
                    for column in range(lanes.width + 1):
                        own[column + 1] = where(chosen, own[column + 1] + row[column], own[column + 1])
            if len(marked) and (n + 1 - rows[0]) % interval == 0:
                marked[(n - rows[0]) // interval] = row[lanes.width]
            if len(record):
                copy_into(scalars(row).T[:1], record[n - rows[0] :])
        copy_into(scalars(row)[1:].T, state[first:stop])
        copy_into(scalars(marked).T, marks[first:stop])
        for k in range(count):
            copy_into(scalars(totals)[k * columns :].T, particle_counts[first:stop, k : k + 1])
            copy_into(scalars(totals)[k * columns + 1 :].T, sums[first:stop, k])
