"""The recursion of `rules` for rings in Triton, laid out as in `rows_gpu`."""

import triton
import triton.language as tl

from ....kernels.gpu.streams import next_word
from .scan import cross, load_row, locate, store_row
from .waits import open_block, to_wait

SIZES = ["seed", "count", "first", "end", "interval", "segments", "species_count", "sites", "around", "site_offset"]


@triton.jit(do_not_specialize=SIZES)
def rings(
    memory: tl.tensor,
    trials: tl.tensor,
    sums: tl.tensor,
    marks: tl.tensor,
    history: tl.tensor,
    all_species: tl.tensor,
    lattices: tl.tuple,
    tables: tl.tuple,
    offset: tl.tensor,
    seed: tl.uint64,
    count: tl.int64,
    first: tl.tensor,
    end: tl.tensor,
    interval: tl.tensor,
    segments: tl.tensor,
    species_count: tl.tensor,
    sites: tl.tensor,
    around: tl.tensor,
    site_offset: tl.int64,
    THREADS: tl.constexpr,
    BLOCKS: tl.constexpr,
    CELLS: tl.constexpr,
    IN_MEMORY: tl.constexpr,
    SITES: tl.constexpr,
    STAYS: tl.constexpr,
    TRIALS: tl.constexpr,
) -> None:
    """Run a `Leg`. `trials` and `all_species` are laid out as `memory` is. `history` and `sums` have lattices last."""
    DTYPE: tl.constexpr = memory.dtype.element_ty
    segments = segments if IN_MEMORY else 1
    block, lattice, place, stride = locate(segments, THREADS, BLOCKS, CELLS)
    exists, known = lattice < count, tl.minimum(lattice, count - 1)
    number, member = tl.load(lattices.numbers + known).to(tl.int32), tl.load(lattices.sets + known)
    width, holes = tl.load(tables.widths + member), tl.load(tables.holes + member)
    row, species = load_row(memory + place, stride, CELLS), load_row(all_species + place, stride, CELLS)

    for hop in range(first, end):
        past = history + hop % holes * count + lattice
        now = tl.load(past, exists & (block == 0), 0)
        for segment in range(segments):
            at, done = place + segment * BLOCKS, (segment * BLOCKS + block) * CELLS
            if IN_MEMORY:
                row, species = load_row(memory + at, stride, CELLS), load_row(all_species + at, stride, CELLS)
            _, _, stream = open_block(seed, number, hop, segment * BLOCKS + block)
            site = ((hop + (around - site_offset) * done) % around).to(tl.int32) if SITES else block
            waits, on = (), ()
            for i in tl.static_range(CELLS):
                word, stream = next_word(stream)
                kind = member * species_count + species[i]
                scale = tl.load(tables.site_scales + kind * sites + site if SITES else tables.hop_scales + kind)
                waits, on = waits + (tl.where(width - done > i, to_wait(word, scale, offset, DTYPE), 0),), on + (site,)
                if SITES:
                    site = (tl.where(site < site_offset, site + around, site) - site_offset).to(tl.int32)
            before = row
            row, now, _waited = cross(row, waits, now, memory + at + CELLS * stride, stride, BLOCKS)
            for i in tl.static_range(CELLS):
                if TRIALS:
                    tl.atomic_add(trials + at + i * stride, waits[i], sem="relaxed")
                if STAYS:
                    stay = sums + (species[i] * around + on[i]) * count + lattice
                    tl.atomic_add(stay, row[i] - before[i], exists & (width - done > i), sem="relaxed")
            if IN_MEMORY:
                store_row(memory + at, stride, row, CELLS)
            if BLOCKS > 1:
                tl.debug_barrier()
        tl.store(past, now, exists & (block == 0))
        if (hop + 1 - first) % interval == 0:
            tl.store(marks + (hop - first) // interval * count + lattice, now, exists & (block == 0))
    if not IN_MEMORY:
        store_row(memory + place, stride, row, CELLS)
