"""The last-passage recursion for rings in Triton. `cpu.ring` says what a ring's row and history are."""

from typing import NamedTuple

import triton
import triton.language as tl

from ....kernels.gpu.streams import next_word
from ..records import Lattices, Tables
from .layout import Tiling
from .scan import cross, late_starts, load_block, locate, record_checkpoint, store_block, writes_results
from .waits import open_block, to_wait, wait_if_inside

# These are single arguments, since Triton would compile anew for each special value of a number that comes in a tuple.
_ANY_VALUE = ["seed", "count", "first_row", "end_row", "interval", "passes", "species_count", "sites"]


class RingTensors(NamedTuple):
    """The rest of the rings' state, and what is recorded. The last four may be None."""

    history: tl.tensor  # [holes, lattices]
    species: tl.tensor  # laid out as memory is
    checkpoint_times: tl.tensor  # [checkpoints, lattices]
    total_trials: tl.tensor  # int64, [lattices]
    trials: tl.tensor  # laid out as memory is
    stays: tl.tensor  # [species, sites, lattices]
    blocked: tl.tensor  # [sites, lattices]
    tape: tl.tensor  # as in a `Segment`


class _Rates(NamedTuple):
    """What turns each thread's random words into waits."""

    hop_scales: tl.tensor  # points to those of its ring, [species]
    site_scales: tl.tensor  # and to [species, sites]
    sites: tl.tensor
    offset: tl.tensor


@triton.jit(do_not_specialize=[*_ANY_VALUE, "ring_length", "site_offset", "tape_blocks"])
def advance_rings(
    memory: tl.tensor,
    rings: RingTensors,
    lattices: Lattices,
    tables: Tables,
    offset: tl.tensor,
    seed: tl.uint64,
    count: tl.int64,
    first_row: tl.tensor,
    end_row: tl.tensor,
    interval: tl.tensor,
    passes: tl.tensor,
    species_count: tl.tensor,
    sites: tl.tensor,
    ring_length: tl.tensor,
    site_offset: tl.int64,
    tape_blocks: tl.tensor,
    TILING: Tiling,
    HAS_SITES: tl.constexpr,
) -> None:
    """Move the last rows of `count` rings on in `memory`, with a checkpoint after each `interval` of rows."""
    passes = passes if TILING.in_memory else 1
    thread = locate(passes, TILING)
    exists = thread.lattice < count
    position = tl.minimum(thread.lattice, count - 1)
    number = tl.load(lattices.numbers + position).to(tl.int32)
    its_set = tl.load(lattices.sets + position)
    width = tl.load(tables.widths + its_set)
    holes = tl.load(tables.holes + its_set)
    writes = writes_results(thread, count)
    first_kind = its_set * species_count
    rates = _Rates(tables.hop_scales + first_kind, tables.site_scales + first_kind * sites, sites, offset)
    row = load_block(memory + thread.place, thread.stride, TILING.columns)
    species = load_block(rings.species + thread.place, thread.stride, TILING.columns)
    total_trials = tl.zeros([TILING.threads], tl.int64)

    for hop in range(first_row, end_row):
        history_at = rings.history + hop % holes * count + thread.lattice
        now = tl.load(history_at, writes, 0)
        for turn in range(passes):
            place = thread.place + turn * TILING.blocks
            block = turn * TILING.blocks + thread.block
            first_particle = block * TILING.columns
            if TILING.in_memory:
                row = load_block(memory + place, thread.stride, TILING.columns)
                species = load_block(rings.species + place, thread.stride, TILING.columns)
            stream = open_block(seed, number, hop, block).stream
            on_sites = _sites(hop, first_particle, ring_length, site_offset, TILING.columns) if HAS_SITES else ()
            particles_left = width - first_particle
            waits = _waits(stream, species, on_sites, particles_left, rates, memory.dtype.element_ty)
            last_row = row
            row, now, trials, reached = cross(last_row, waits, now, memory + place, thread, TILING)
            total_trials += trials
            if rings.tape is not None:
                on_tape = position * (end_row - first_row) + hop - first_row
                blocked = ~late_starts(row, waits, reached)  # on a ring, the time before is that of the leader
                tl.store(rings.tape + on_tape * tape_blocks + block, blocked, exists & (particles_left > 0))

            for i in tl.static_range(TILING.columns):
                if rings.trials is not None:
                    tl.atomic_add(rings.trials + place + i * thread.stride, waits[i], sem="relaxed")
                if rings.stays is not None:
                    stay = row[i] - last_row[i]
                    is_particle = exists & (particles_left > i)
                    stay_at = rings.stays + (species[i] * ring_length + on_sites[i]) * count + thread.lattice
                    tl.atomic_add(stay_at, stay, is_particle, sem="relaxed")
                    blocked_at = rings.blocked + on_sites[i] * count + thread.lattice
                    tl.atomic_add(blocked_at, stay - waits[i], is_particle & (stay > waits[i]), sem="relaxed")
            if TILING.in_memory:
                store_block(memory + place, thread.stride, row, TILING.columns)
            if TILING.blocks > 1:
                tl.debug_barrier()
        tl.store(history_at, now, writes)
        record_checkpoint(rings.checkpoint_times, now, hop - first_row, interval, count, thread)
    tl.store(rings.total_trials + thread.lattice, total_trials, writes)
    if not TILING.in_memory:
        store_block(memory + thread.place, thread.stride, row, TILING.columns)


@triton.jit
def _sites(
    hop: tl.tensor, first_particle: tl.tensor, length: tl.tensor, site_offset: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tuple:
    """The site from which each particle of a block makes this hop. Each lies `site_offset` behind the one before."""
    site = ((hop + (length - site_offset) * first_particle) % length).to(tl.int32)
    offset = site_offset.to(tl.int32)
    sites = ()
    for _ in tl.static_range(COLUMNS):
        sites = sites + (site,)
        site = tl.where(site < offset, site + length, site) - offset
    return sites


@triton.jit
def _waits(
    stream: tl.tuple,
    species: tl.tuple,
    on_sites: tl.tuple,
    particles_left: tl.tensor,
    rates: _Rates,
    TICKS: tl.constexpr,
) -> tl.tuple:
    """The wait of each particle of a block. `on_sites` is empty for a ring without site rates."""
    waits = ()
    for i in tl.static_range(len(species)):
        word, stream = next_word(stream)
        if len(on_sites) == 0:
            scale = tl.load(rates.hop_scales + species[i])
        else:
            scale = tl.load(rates.site_scales + (species[i].to(tl.int64) * rates.sites + on_sites[i]))
        waits = waits + (wait_if_inside(to_wait(word, scale, rates.offset, TICKS), i, particles_left),)
    return waits
