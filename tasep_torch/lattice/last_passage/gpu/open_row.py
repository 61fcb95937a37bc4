"""One particle's way through an open lattice or a step, in Triton: a row of the last-passage recursion."""

from typing import NamedTuple

import triton
import triton.language as tl

from ....kernels.gpu.streams import next_word
from ..records import Lattices, Tables
from .layout import Tiling
from .scan import SPARE_SLOTS, Thread, cross, late_starts, store_block
from .waits import open_block, scale_with_exit, to_species, to_wait, wait_if_inside


class OpenOptions(NamedTuple):
    """What a kernel must know of the model as it compiles."""

    gap: tl.constexpr  # 0 for a step, whose particles do not wait to enter
    search_depth: tl.constexpr  # log2 of the padded number of species
    has_sites: tl.constexpr
    has_exit: tl.constexpr
    exits_differ: tl.constexpr  # by species
    ends_early: tl.constexpr  # whether a lattice may end within a thread's block
    mix_changes: tl.constexpr


class Lattice(NamedTuple):
    """Each thread's lattice, and its entries in the tables."""

    number: tl.tensor
    set: tl.tensor
    width: tl.tensor
    entry_scale: tl.tensor
    exit_scale: tl.tensor  # where the species share one
    mix_step: tl.tensor


class Setting(NamedTuple):
    """All that is the same for every particle."""

    memory: tl.tensor
    thread: Thread
    lattice: Lattice
    tables: Tables
    seed: tl.tensor
    offset: tl.tensor
    passes: tl.tensor
    species_count: tl.tensor
    sites: tl.tensor
    mixes: tl.tensor
    site_offset: tl.tensor


class Passage(NamedTuple):
    """One particle's results, in ticks."""

    species: tl.tensor
    entry_time: tl.tensor
    last_time: tl.tensor
    trials: tl.tensor
    waits: tl.tuple  # of the thread's block, in the last pass


class TapeRow(NamedTuple):
    """Where one particle's part of the tape goes."""

    words: tl.tensor  # points to that of the lattice's first block
    exists: tl.tensor  # false for a thread beyond the last lattice


class _Hops(NamedTuple):
    """What sets the waits of one particle in one block."""

    own_scale: tl.tensor  # of a hop that has no site rate and is no exit
    exit_scale: tl.tensor
    site_scales: tl.tensor  # points to those of the particle's species
    first_hop: tl.tensor
    sites_behind: tl.tensor  # how far behind site 0 the particle starts
    sites: tl.tensor
    hops_left: tl.tensor  # in the lattice, from the start of this block
    offset: tl.tensor


@triton.jit
def load_lattice(lattices: Lattices, tables: Tables, position: tl.tensor) -> Lattice:
    number = tl.load(lattices.numbers + position).to(tl.int32)
    its_set = tl.load(lattices.sets + position)
    return Lattice(
        number=number,
        set=its_set,
        width=tl.load(tables.widths + its_set),
        entry_scale=tl.load(tables.entry_scales + its_set),
        exit_scale=tl.load(tables.exit_scales + its_set),
        mix_step=tl.load(tables.mix_steps + its_set),
    )


@triton.jit
def pass_through(
    particle: tl.tensor,
    row: tl.tuple,
    sums: tl.tensor,
    tape: tl.tuple,
    setting: Setting,
    TILING: Tiling,
    OPTIONS: OpenOptions,
) -> tl.tuple:
    """From the row of the particle before, give that of the one with this number, and its `Passage`.

    Unless `sums` is None, the row is added to those of the particle's species, and in several passes the waits too.
    `tape` is None, or a `TapeRow`.
    """
    thread = setting.thread
    species_word, entry_word, stream = open_block(setting.seed, setting.lattice.number, particle, 0)
    entry_time = _entry_time(entry_word, row, setting, TILING, OPTIONS)
    species = _draw_species(species_word, entry_time, setting, OPTIONS)
    kind = setting.lattice.set * setting.species_count + species  # its place in [sets, species]
    own_scale = tl.load(setting.tables.hop_scales + kind)
    exit_scale = tl.load(setting.tables.exit_scales + kind) if OPTIONS.exits_differ else setting.lattice.exit_scale
    sums_at = None if sums is None else sums_of(species, sums, thread, TILING)
    # Where every lattice fills its one block, the compiler can tell which hop is the exit.
    width = setting.lattice.width if OPTIONS.ends_early else TILING.columns

    now = entry_time
    trials = tl.zeros_like(now)
    waits = row  # a value that outlasts a loop needs its type before it
    for turn in range(setting.passes):
        earlier_blocks = turn * TILING.blocks
        block = earlier_blocks + thread.block
        block_at = setting.memory + thread.place + earlier_blocks
        blocks_left = (setting.passes - turn) * TILING.blocks - thread.block
        if TILING.blocks > 1:
            stream = open_block(setting.seed, setting.lattice.number, particle, block).stream
        hops = _Hops(
            own_scale=own_scale,
            exit_scale=exit_scale,
            site_scales=setting.tables.site_scales + kind * setting.sites,
            first_hop=block * TILING.columns,
            sites_behind=particle * setting.site_offset,
            sites=setting.sites,
            hops_left=width - block * TILING.columns,
            offset=setting.offset,
        )
        ahead = ()
        waits = ()
        for i in tl.static_range(TILING.columns):
            ahead = ahead + (_time(row, block_at, thread.stride, blocks_left, i + OPTIONS.gap, TILING),)
            word, stream = next_word(stream)
            waits = waits + (_wait(word, hops, i, now.dtype, OPTIONS),)
        row, now, waited, reached = cross(ahead, waits, now, block_at, thread, TILING)
        trials += waited
        if tape is not None:
            tl.store(tape.words + block, late_starts(row, waits, reached), tape.exists & (hops.hops_left > 0))
        if TILING.blocks > 1:
            # The thread behind reads the first `gap` columns of this block.
            store_block(block_at, thread.stride, row, TILING.columns if TILING.in_memory else OPTIONS.gap)
            tl.debug_barrier()
        if sums is not None:
            for i in tl.static_range(TILING.columns):
                tl.atomic_add(sums_at + earlier_blocks + i * thread.stride, row[i], sem="relaxed")
            if TILING.in_memory:
                waits_at = sums_of(setting.species_count, sums, thread, TILING) + earlier_blocks
                for i in tl.static_range(TILING.columns):
                    tl.atomic_add(waits_at + i * thread.stride, waits[i], sem="relaxed")
    return row, Passage(species, entry_time, now, trials, waits)


@triton.jit
def sums_of(species: tl.tensor, sums: tl.tensor, thread: Thread, TILING: Tiling) -> tl.tensor:
    """The thread's place in the sums of a species, each of which has the shape of the whole memory."""
    start = species.to(tl.int64) * tl.num_programs(0) * (TILING.columns + SPARE_SLOTS) * thread.stride
    return sums + start + thread.place


@triton.jit
def _entry_time(word: tl.tensor, row: tl.tuple, setting: Setting, TILING: Tiling, OPTIONS: OpenOptions) -> tl.tensor:
    """It is right in a lattice's first block. If the mix changes, all the blocks need it, and read the first's row."""
    thread = setting.thread
    entry_time = tl.zeros_like(row[0])
    if OPTIONS.gap > 0:
        back = thread.block if OPTIONS.mix_changes else 0
        block_at = setting.memory + thread.place - back
        blocks_left = setting.passes * TILING.blocks - thread.block + back
        room_time = _time(row, block_at, thread.stride, blocks_left, OPTIONS.gap - 1, TILING, OPTIONS.mix_changes)
        entry_time = room_time + to_wait(word, setting.lattice.entry_scale, setting.offset, room_time.dtype)
    return entry_time


@triton.jit
def _draw_species(word: tl.tensor, entry_time: tl.tensor, setting: Setting, OPTIONS: OpenOptions) -> tl.tensor:
    """From the mix that holds at the particle's entry. The last mix holds for ever."""
    mix = setting.lattice.set
    if OPTIONS.mix_changes:
        period = (entry_time.to(tl.float64) / setting.lattice.mix_step).to(tl.int64)
        mix = mix * setting.mixes + tl.minimum(period, setting.mixes - 1)
    return to_species(word, setting.tables.thresholds + (mix << OPTIONS.search_depth), OPTIONS.search_depth)


@triton.jit
def _wait(word: tl.tensor, hops: _Hops, HOP: tl.constexpr, TICKS: tl.constexpr, OPTIONS: OpenOptions) -> tl.tensor:
    """The wait before one of the block's hops."""
    scale = hops.own_scale
    if OPTIONS.has_sites:
        site = hops.first_hop + HOP - hops.sites_behind
        has_rate = (site >= 0) & (site < hops.sites)  # the queue behind a step has none
        scale = tl.load(hops.site_scales + site, has_rate, scale)
    if OPTIONS.has_exit:
        scale = scale_with_exit(scale, hops.exit_scale, HOP, hops.hops_left)
    wait = to_wait(word, scale, hops.offset, TICKS)
    if OPTIONS.ends_early:
        wait = wait_if_inside(wait, HOP, hops.hops_left)
    return wait


@triton.jit
def _time(
    row: tl.tuple,
    block_at: tl.tensor,
    stride: tl.tensor,
    blocks_left: tl.tensor,
    COLUMN: tl.constexpr,
    TILING: Tiling,
    OF_FIRST_BLOCK: tl.constexpr = False,
) -> tl.tensor:
    """The last row's time in a column, counted from the start of the block at `block_at`. Beyond the row it is 0.

    That block is the thread's own, unless it asks for a time `OF_FIRST_BLOCK`.
    """
    IN_REGISTERS: tl.constexpr = TILING.blocks == 1 or not (TILING.in_memory or OF_FIRST_BLOCK)
    if COLUMN < TILING.columns and IN_REGISTERS:
        time = row[COLUMN]
    elif TILING.blocks > 1:
        BLOCKS_ON: tl.constexpr = COLUMN // TILING.columns
        time = tl.load(block_at + COLUMN % TILING.columns * stride + BLOCKS_ON, BLOCKS_ON < blocks_left, 0)
    else:
        time = tl.zeros_like(row[0])
    return time
