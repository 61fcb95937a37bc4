"""The recursion of `rules` for open lanes and steps in Triton, laid out as in `rows_gpu`."""

import triton
import triton.language as tl

from ....kernels.gpu.streams import next_word
from .scan import cross, load_row, locate, store_row, time_ahead
from .waits import open_block, scale_with_exit, to_species, to_wait, wait_if_inside

SIZES = ["seed", "count", "first", "end", "interval", "segments", "species_count", "sites", "mixes", "site_offset"]


@triton.jit(do_not_specialize=[*SIZES, "exit_delay", "out_lattices"])
def lanes(
    memory: tl.tensor,
    times_out: tl.tensor,
    species_out: tl.tensor,
    sums: tl.tensor,
    marks: tl.tensor,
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
    mixes: tl.tensor,
    site_offset: tl.int64,
    exit_delay: tl.tensor,
    out_lattices: tl.int64,
    THREADS: tl.constexpr,
    BLOCKS: tl.constexpr,
    CELLS: tl.constexpr,
    IN_MEMORY: tl.constexpr,
    GAP: tl.constexpr,
    SEARCH_DEPTH: tl.constexpr,
    SITES: tl.constexpr,
    EXIT: tl.constexpr,
    ENDS_EARLY: tl.constexpr,
    CHANGING_MIX: tl.constexpr,
    LEG: tl.constexpr,
) -> None:
    """Run a `Leg` from the rows in `memory`, or else fill the `Outputs`, which have lattices last, from empty.

    Each species' `sums` are laid out as `memory` is, with the entries' and the count in block 0's two slots.
    """
    DTYPE: tl.constexpr = memory.dtype.element_ty
    SPANS: tl.constexpr = BLOCKS > 1
    segments = segments if IN_MEMORY else 1
    block, lattice, place, stride = locate(segments, THREADS, BLOCKS, CELLS)
    writes, known = (lattice < count) & (block == 0), tl.minimum(lattice, count - 1)
    number, member = tl.load(lattices.numbers + known).to(tl.int32), tl.load(lattices.sets + known)
    width, entry_scale = tl.load(tables.widths + member), tl.load(tables.entry_scales + member)
    exit_scale, mix_step = tl.load(tables.exit_scales + member), tl.load(tables.mix_steps + member)
    zero, unit = tl.zeros([THREADS], DTYPE), tl.load(tables.units + member).to(times_out.dtype.element_ty)
    row = load_row(memory + place, stride, CELLS) if LEG else (zero,) * CELLS

    for particle in range(first, end):
        species_word, entry_word, stream = open_block(seed, number, particle, 0)
        entry = zero
        if GAP > 0:
            # The species may depend on the entry time, and then every block needs that.
            back = block * CHANGING_MIX
            entry = time_ahead(
                row,
                memory + place - back,
                stride,
                segments * BLOCKS - block + back,
                GAP - 1,
                SPANS,
                IN_MEMORY or (SPANS and CHANGING_MIX),
            )
            entry += to_wait(entry_word, entry_scale, offset, DTYPE)
        mix = member
        if CHANGING_MIX:
            mix = member * mixes + tl.minimum((entry.to(tl.float64) / mix_step).to(tl.int64), mixes - 1)
        species = to_species(species_word, tables.thresholds + (mix << SEARCH_DEPTH), SEARCH_DEPTH)
        kind = member * species_count + species
        own, own_sums = (
            tl.load(tables.hop_scales + kind),
            sums + species.to(tl.int64) * tl.num_programs(0) * (CELLS + 2) * stride + place,
        )

        now, trials = entry, zero
        for segment in range(segments):
            cells, done = memory + place + segment * BLOCKS, (segment * BLOCKS + block) * CELLS
            if SPANS:
                _, _, stream = open_block(seed, number, particle, segment * BLOCKS + block)
            ahead, waits = (), ()
            for i in tl.static_range(CELLS):
                ahead = ahead + (
                    time_ahead(row, cells, stride, (segments - segment) * BLOCKS - block, i + GAP, SPANS, IN_MEMORY),
                )
                word, stream = next_word(stream)
                scale = own
                if SITES:
                    site = done + i - particle * site_offset
                    scale = tl.load(tables.site_scales + kind * sites + site, (site >= 0) & (site < sites), own)
                if EXIT:
                    scale = scale_with_exit(scale, exit_scale, i, width - done)
                wait = to_wait(word, scale, offset, DTYPE)
                # Past the end of the lattice, cells take no time, and so block nobody.
                waits = waits + (wait_if_inside(wait, i, width - done) if ENDS_EARLY else wait,)
            row, now, waited = cross(ahead, waits, now, cells + CELLS * stride, stride, BLOCKS)
            trials += waited
            if SPANS:
                store_row(cells, stride, row, CELLS if IN_MEMORY else GAP)
                tl.debug_barrier()
            if LEG:
                for i in tl.static_range(CELLS):
                    tl.atomic_add(own_sums + segment * BLOCKS + i * stride, row[i], sem="relaxed")

        if LEG:
            tl.atomic_add(own_sums + CELLS * stride, entry, writes, sem="relaxed")
            tl.atomic_add(own_sums + (CELLS + 1) * stride, zero + 1, writes, sem="relaxed")
            if (particle + 1 - first) % interval == 0:
                tl.store(marks + (particle - first) // interval * count + lattice, now, writes)
        else:
            at, results = particle * out_lattices + lattice, (trials, entry, now + exit_delay)
            tl.store(species_out + at, species, writes)
            for field in tl.static_range(3):
                tl.store(times_out + out_lattices * end * field + at, results[field].to(unit.dtype) * unit, writes)
    if LEG and not IN_MEMORY:
        store_row(memory + place, stride, row, CELLS)
