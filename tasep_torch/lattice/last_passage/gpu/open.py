"""The Triton kernels for open lattices and steps: one fills the `Outputs`, and one runs a `Segment`.

Their whole numbers are single arguments, since Triton would compile a kernel anew for each special value (1, or a
multiple of 16) of a number that comes in a tuple.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .. import records
from ..records import Lattices, Outputs, Tables
from .layout import Tiling
from .open_row import OpenOptions, Setting, TapeRow, load_lattice, pass_through, sums_of
from .scan import load_block, locate, record_checkpoint, store_block, writes_results

TRIALS = tl.constexpr(records.TRIALS)
ENTRY_TIME = tl.constexpr(records.ENTRY_TIME)
EXIT_TIME = tl.constexpr(records.EXIT_TIME)

_ANY_VALUE = ["seed", "count", "passes", "species_count", "sites", "mixes", "site_offset"]


class OpenRecords(NamedTuple):
    """What `advance_open` records.

    Attributes:
        checkpoint_times: [checkpoints, lattices].
        sums: [species + 1, ...], laid out as memory is: the sum of each column's times. The spare slots of a lattice's
            first block get the sum of the entry times, and the count of the particles. After the species come the sums
            of each column's waits.
    """

    checkpoint_times: tl.tensor
    sums: tl.tensor


@triton.jit(do_not_specialize=[*_ANY_VALUE, "particles", "exit_delay", "out_lattices"])
def simulate_open(
    memory: tl.tensor,
    out: Outputs,
    lattices: Lattices,
    tables: Tables,
    offset: tl.tensor,
    seed: tl.uint64,
    count: tl.int64,
    particles: tl.tensor,
    passes: tl.tensor,
    species_count: tl.tensor,
    sites: tl.tensor,
    mixes: tl.tensor,
    site_offset: tl.int64,
    exit_delay: tl.tensor,
    out_lattices: tl.int64,
    TILING: Tiling,
    OPTIONS: OpenOptions,
) -> None:
    """Run `count` lattices from empty. `memory` is zeros, in the dtype of the ticks. `out` has its lattices last."""
    passes = passes if TILING.in_memory else 1
    thread = locate(passes, TILING)
    writes = writes_results(thread, count)
    lattice = load_lattice(lattices, tables, tl.minimum(thread.lattice, count - 1))
    setting = Setting(memory, thread, lattice, tables, seed, offset, passes, species_count, sites, mixes, site_offset)
    unit = tl.load(tables.units + lattice.set).to(out.times.dtype.element_ty)
    row = ()
    for _ in tl.static_range(TILING.columns):
        row = row + (tl.zeros([TILING.threads], memory.dtype.element_ty),)
    field = out_lattices * particles
    at = thread.lattice

    for particle in range(particles):
        row, passage = pass_through(particle, row, None, None, setting, TILING, OPTIONS)
        tl.store(out.species + at, passage.species, writes)
        tl.store(out.times + field * TRIALS + at, passage.trials.to(unit.dtype) * unit, writes)
        tl.store(out.times + field * ENTRY_TIME + at, passage.entry_time.to(unit.dtype) * unit, writes)
        tl.store(out.times + field * EXIT_TIME + at, (passage.last_time + exit_delay).to(unit.dtype) * unit, writes)
        at += out_lattices


@triton.jit(do_not_specialize=[*_ANY_VALUE, "first_row", "end_row", "interval", "tape_blocks"])
def advance_open(
    memory: tl.tensor,
    recorded: OpenRecords,
    tape: tl.tensor,
    tape_blocks: tl.tensor,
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
    mixes: tl.tensor,
    site_offset: tl.int64,
    TILING: Tiling,
    OPTIONS: OpenOptions,
) -> None:
    """Move the last rows of `count` lattices on in `memory`, with a checkpoint after each `interval` of rows."""
    passes = passes if TILING.in_memory else 1
    thread = locate(passes, TILING)
    writes = writes_results(thread, count)
    lattice = load_lattice(lattices, tables, tl.minimum(thread.lattice, count - 1))
    setting = Setting(memory, thread, lattice, tables, seed, offset, passes, species_count, sites, mixes, site_offset)
    row = load_block(memory + thread.place, thread.stride, TILING.columns)
    wait_sums = ()  # in registers, which spares an atomic addition for each hop
    for _ in tl.static_range(TILING.columns):
        wait_sums = wait_sums + (tl.zeros_like(row[0]),)

    for particle in range(first_row, end_row):
        on_tape = thread.lattice * (end_row - first_row) + particle - first_row
        tape_row = None if tape is None else TapeRow(tape + on_tape * tape_blocks, thread.lattice < count)
        row, passage = pass_through(particle, row, recorded.sums, tape_row, setting, TILING, OPTIONS)
        earlier_sums = wait_sums
        wait_sums = ()
        for i in tl.static_range(TILING.columns):
            wait_sums = wait_sums + (earlier_sums[i] + passage.waits[i],)
        sums_at = sums_of(passage.species, recorded.sums, thread, TILING)
        tl.atomic_add(sums_at + TILING.columns * thread.stride, passage.entry_time, writes, sem="relaxed")
        tl.atomic_add(sums_at + (TILING.columns + 1) * thread.stride, 1, writes, sem="relaxed")
        record_checkpoint(recorded.checkpoint_times, passage.last_time, particle - first_row, interval, count, thread)
    if not TILING.in_memory:
        store_block(memory + thread.place, thread.stride, row, TILING.columns)
        store_block(sums_of(species_count, recorded.sums, thread, TILING), thread.stride, wait_sums, TILING.columns)
