"""One row of the recursion in Triton.

Each thread holds one block of one lattice's row. A lattice of several blocks spans several threads, which join their
blocks by a scan, and pass values through memory. `cells` points at a thread's first cell there, and its others follow
`stride` apart, so that neighbouring threads touch neighbouring addresses. Two more such slots serve the scan.

Every tensor is flat, with one element for each thread. Given any other shape, or `tl.gather`, Triton moves the whole
row through shared memory each time.
"""

import triton
import triton.language as tl


@triton.jit
def locate(segments: tl.tensor, THREADS: tl.constexpr, BLOCKS: tl.constexpr, CELLS: tl.constexpr) -> tl.tuple:
    """Each thread's block, lattice and place in memory, and the stride from one of its cells to the next."""
    block = tl.arange(0, THREADS) % BLOCKS
    lattice = tl.program_id(0).to(tl.int64) * (THREADS // BLOCKS) + tl.arange(0, THREADS) // BLOCKS
    stride = THREADS * segments
    place = tl.program_id(0).to(tl.int64) * (CELLS + 2) * stride + tl.arange(0, THREADS)
    return block, lattice, place, stride


@triton.jit
def time_ahead(
    row: tl.tuple,
    cells: tl.tensor,
    stride: tl.tensor,
    blocks_left: tl.tensor,
    AT: tl.constexpr,
    SPANS: tl.constexpr,
    IN_MEMORY: tl.constexpr,
) -> tl.tensor:
    """The last row's time, AT cells after the first of this block."""
    CELLS: tl.constexpr = len(row)
    if AT < CELLS and not IN_MEMORY:
        time = row[AT]
    elif SPANS:
        time = tl.load(cells + AT % CELLS * stride + AT // CELLS, AT // CELLS < blocks_left, 0)
    else:
        time = tl.zeros_like(row[0])
    return time


@triton.jit
def cross(
    ahead: tl.tuple, waits: tl.tuple, now: tl.tensor, slots: tl.tensor, stride: tl.tensor, BLOCKS: tl.constexpr
) -> tl.tuple:
    """The times of a run of blocks that is reached at `now`, the last of them, and the sum of the waits.

    Each block is first crossed as though it had been reached at time 0. Reached at t, the time of a cell is the later
    of that one and t plus the waits so far.
    """
    block = tl.arange(0, now.shape[0]) % BLOCKS
    now, total = tl.where(block == 0, now, 0), tl.zeros_like(now)
    times, waited = (), ()
    for i in tl.static_range(len(waits)):
        now = tl.maximum(now, ahead[i]) + waits[i]
        total += waits[i]
        times, waited = times + (now,), waited + (total,)
    if BLOCKS > 1:
        _, total, now = tl.associative_scan(((block == 0).to(tl.int32), total, now), 0, _join)
        tl.store(slots, now)
        tl.store(slots + stride, total)
        tl.debug_barrier()
        reached, early, times = tl.load(slots - 1, block > 0, 0), times, ()
        for i in tl.static_range(len(waits)):
            times = times + (tl.maximum(early[i], reached + waited[i]),)
        now, total = tl.load(slots + (BLOCKS - 1 - block)), tl.load(slots + stride + (BLOCKS - 1 - block))
    return times, now, total


@triton.jit
def _join(
    left_first: tl.tensor,
    left_waits: tl.tensor,
    left_end: tl.tensor,
    first: tl.tensor,
    waits: tl.tensor,
    end: tl.tensor,
) -> tl.tuple:
    """Two neighbouring runs of blocks as one. Nothing carries into the first block of a lattice."""
    return (
        left_first | first,
        tl.where(first != 0, waits, left_waits + waits),
        tl.where(first != 0, end, tl.maximum(left_end + waits, end)),
    )


@triton.jit
def load_row(cells: tl.tensor, stride: tl.tensor, CELLS: tl.constexpr) -> tl.tuple:
    row = ()
    for i in tl.static_range(CELLS):
        row = row + (tl.load(cells + i * stride),)
    return row


@triton.jit
def store_row(cells: tl.tensor, stride: tl.tensor, row: tl.tuple, FIRST: tl.constexpr) -> None:
    """Its first cells."""
    for i in tl.static_range(min(FIRST, len(row))):
        tl.store(cells + i * stride, row[i])
