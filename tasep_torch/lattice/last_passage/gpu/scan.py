"""One row of the last-passage recursion in Triton, for the threads and the memory of `layout`.

The threads of a lattice cross their blocks at the same time, and then join them by a parallel scan. A thread's part of
a row is a tuple of tensors, which stays in registers. In memory, its columns lie `stride` apart.

Every tensor is flat, with one element for each thread. Given any other shape, or `tl.gather`, Triton moves the whole
row through shared memory each time. Names in capitals are known as a kernel compiles.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from . import layout
from .layout import Tiling

SPARE_SLOTS = tl.constexpr(layout.SPARE_SLOTS)


class Thread(NamedTuple):
    """Where each thread works."""

    block: tl.tensor  # within its lattice, in the first pass
    lattice: tl.tensor  # among those of the launch; in the last program it may lie beyond them
    place: tl.tensor  # in memory, of the first column of that block
    stride: tl.tensor


class Crossing(NamedTuple):
    """What a particle did in the blocks of one pass."""

    times: tl.tuple  # in this thread's block
    last_time: tl.tensor  # in the last block
    trials: tl.tensor  # the sum of the waits of all the blocks
    reached: tl.tensor  # the time at the start of this thread's block


@triton.jit
def locate(passes: tl.tensor, TILING: Tiling) -> Thread:
    thread = tl.arange(0, TILING.threads)
    program = tl.program_id(0).to(tl.int64)
    stride = TILING.threads * passes
    return Thread(
        block=thread % TILING.blocks,
        lattice=program * (TILING.threads // TILING.blocks) + thread // TILING.blocks,
        place=program * (TILING.columns + SPARE_SLOTS) * stride + thread,
        stride=stride,
    )


@triton.jit
def writes_results(thread: Thread, count: tl.tensor) -> tl.tensor:
    """True for one thread of each of the launch's `count` lattices."""
    return (thread.lattice < count) & (thread.block == 0)


@triton.jit
def cross(
    ahead: tl.tuple, waits: tl.tuple, now: tl.tensor, block_at: tl.tensor, thread: Thread, TILING: Tiling
) -> Crossing:
    """Cross the blocks of one pass, of which the first is reached at `now`. `block_at` points to each one's memory.

    Each later block is first crossed as though it had been reached at time 0. Reached at t, the time of a hop is the
    later of that one and t plus the waits so far.
    """
    block = thread.block
    now = tl.where(block == 0, now, 0)
    reached = now
    trials = tl.zeros_like(now)
    times = ()
    waits_so_far = ()
    for i in tl.static_range(TILING.columns):
        now = tl.maximum(now, ahead[i]) + waits[i]
        trials += waits[i]
        times = times + (now,)
        waits_so_far = waits_so_far + (trials,)

    if TILING.blocks > 1:
        _, trials, now = tl.associative_scan(((block == 0).to(tl.int32), trials, now), 0, _join)
        # Threads read one another's results from the spare slots.
        end_at = block_at + TILING.columns * thread.stride
        trials_at = end_at + thread.stride
        tl.store(end_at, now)
        tl.store(trials_at, trials)
        tl.debug_barrier()
        reached = tl.load(end_at - 1, block > 0, reached)
        times_from_zero = times
        times = ()
        for i in tl.static_range(TILING.columns):
            times = times + (tl.maximum(times_from_zero[i], reached + waits_so_far[i]),)
        to_last_block = TILING.blocks - 1 - block
        now = tl.load(end_at + to_last_block)
        trials = tl.load(trials_at + to_last_block)
    return Crossing(times, now, trials, reached)


@triton.jit
def late_starts(times: tl.tuple, waits: tl.tuple, reached: tl.tensor) -> tl.tensor:
    """A bit for each column of a crossed block, which is set where the wait began later than the time before it."""
    bits = (times[0] - waits[0] > reached).to(tl.int32)
    for i in tl.static_range(1, len(times)):
        bits |= (times[i] - waits[i] > times[i - 1]).to(tl.int32) << i
    return bits


@triton.jit
def _join(
    left_has_first: tl.tensor,
    left_trials: tl.tensor,
    left_end: tl.tensor,
    has_first: tl.tensor,
    trials: tl.tensor,
    end: tl.tensor,
) -> tl.tuple:
    """Two neighbouring runs of blocks as one. Nothing carries into a run that has the first block of a lattice."""
    return (
        left_has_first | has_first,
        tl.where(has_first != 0, trials, left_trials + trials),
        tl.where(has_first != 0, end, tl.maximum(left_end + trials, end)),
    )


@triton.jit
def load_block(block_at: tl.tensor, stride: tl.tensor, COLUMNS: tl.constexpr) -> tl.tuple:
    values = ()
    for i in tl.static_range(COLUMNS):
        values = values + (tl.load(block_at + i * stride),)
    return values


@triton.jit
def store_block(block_at: tl.tensor, stride: tl.tensor, values: tl.tuple, MOST: tl.constexpr) -> None:
    """Store the first `MOST` columns, or all if they are fewer."""
    for i in tl.static_range(min(MOST, len(values))):
        tl.store(block_at + i * stride, values[i])


@triton.jit
def record_checkpoint(
    times: tl.tensor, time: tl.tensor, earlier_rows: tl.tensor, interval: tl.tensor, count: tl.tensor, thread: Thread
) -> None:
    """Store a row's last time in `times`, [checkpoints, count lattices], if the row ends an interval."""
    if (earlier_rows + 1) % interval == 0:
        tl.store(times + earlier_rows // interval * count + thread.lattice, time, writes_results(thread, count))
