"""The recursion of `rules` in Numba for lattices too few to fill a vector.

Waits never depend on the traffic, so the lanes of a vector draw the blocks to come, and only the recursion is scalar.
"""

import numpy as np

from ....kernels.cpu.jit import inline, kernel
from ....kernels.cpu.simd import cast, first_lane, full, gather, repeat, scalars, where
from ....kernels.cpu.streams import next_word
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import BLOCK, Lattices, LaunchParameters, Outputs
from ..waits import open_block, to_wait
from .waits import LANES, Lanes, lanes_of, to_species


@kernel
def simulate_along(
    rules: LaunchParameters,
    lattices: Lattices,
    start: int,
    stop: int,
    signals: np.ndarray,
    dtype: np.dtype,
    out: Outputs,
) -> None:
    """As `simulate_across`, for a mix that does not change."""
    row, times = np.zeros(rules.width + rules.gap + 1, dtype), out.times
    drawn, counters = repeat(full(LANES, 0, dtype), BLOCK + 2), repeat(full(LANES, 0, np.int32), 2)
    waits = scalars(drawn)
    for lattice in range(start, stop):
        lanes, lane = lanes_of(rules, lattices, full(LANES, lattice, np.int64)), LANES
        unit = times.dtype.type(rules.tables.units[lattices.sets[lattice]])
        row[:] = 0
        for n in range(times.shape[2]):
            if signals[HALT]:
                return
            signals[ROWS_DONE] += 1
            # The time is `held + trials`. Apart, only the maximum has to wait for the last hop. It is taken in a
            # vector, because LLVM turns a scalar one into a branch that no CPU can predict.
            held, trials = full(4, 0, dtype), 0
            for block in range(-(-lanes.width // BLOCK)):
                if lane == LANES:
                    _draw_blocks(rules, lanes, n, block, counters, drawn, dtype)
                    lane = 0
                if block == 0:
                    held += row[rules.gap] + waits[BLOCK + 1, lane] if rules.has_entry else 0
                    out.species[lattice, n], times[1, lattice, n] = waits[BLOCK, lane], first_lane(held) * unit
                cells, ahead = row[block * BLOCK + 1 :], row[block * BLOCK + 1 + rules.gap :]
                for hop in range(min(BLOCK, lanes.width - block * BLOCK)):
                    held = max(held, ahead[hop] - trials)
                    trials += waits[hop, lane]
                    cells[hop] = first_lane(held) + trials
                lane += 1
            times[0, lattice, n], times[2, lattice, n] = (
                trials * unit,
                (first_lane(held) + trials + rules.exit_delay) * unit,
            )


@inline
def _draw_blocks(
    rules: LaunchParameters, lanes: Lanes, n: int, block: int, counters: np.ndarray, drawn: np.ndarray, dtype: np.dtype
) -> None:
    """For LANES blocks from this one on, fill `drawn` with the hops' waits, the species and the entry wait."""
    tables, words = rules.tables, scalars(counters)
    for lane in range(LANES):
        words[0, lane], words[1, lane] = n, block
        block += 1
        if block * BLOCK >= lanes.width:
            n, block = n + 1, 0
    particles, blocks, (_, count, sites) = counters[0], counters[1], tables.site_scales.shape
    species_word, entry_word, stream = open_block(rules.seed, lanes.numbers, particles, blocks * 0)
    if lanes.width > BLOCK:
        _, _, stream = open_block(rules.seed, lanes.numbers, particles, blocks)
    species = to_species(species_word, tables.thresholds, lanes.sets)
    kind = cast(lanes.sets, np.int64) * count + cast(species, np.int64)
    own = gather(tables.hop_scales, kind)
    first_site = cast(blocks, np.int64) * BLOCK - cast(particles, np.int64) * rules.site_offset
    for hop in range(min(BLOCK, lanes.width)):
        word, stream = next_word(stream)
        scale = own
        if sites:
            site = first_site + hop
            scale = where(site >= 0, gather(tables.site_scales, kind * sites + min(max(site, 0), sites - 1)), own)
        if rules.has_exit:
            scale = where(blocks * BLOCK + hop + 1 == lanes.width, lanes.exit_scales, scale)
        drawn[hop] = to_wait(word, scale, rules.offset, dtype)
    drawn[BLOCK] = cast(species, dtype)
    drawn[BLOCK + 1] = to_wait(entry_word, lanes.entry_scales, rules.offset, dtype)
