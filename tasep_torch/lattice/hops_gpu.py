"""The hop-time recursion of `rules` in Triton.

Each thread keeps one block of one lattice's row in registers. A lattice of several blocks spans several
threads, which join their blocks by a scan. Only a lattice too long for one program keeps its row in memory.

Every tensor is flat, with one element for each thread. Given any other shape, or `tl.gather`, Triton moves
the whole row through shared memory for each particle.
"""

import torch
import triton
import triton.language as tl

from ..gpu.launch import launch
from ..gpu.streams import next_word
from .rules import BLOCK, Rules
from .waits_gpu import open_block, to_species, to_wait

_MOST_BLOCKS = 256  # in one program; more threads would leave each too few registers
_THREADS_IN_FLIGHT = 2**21  # of lattices that need memory: several times what a GPU runs at once
_SLOTS = 3  # for each thread to pass values to others


def simulate(rules: Rules, lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Trials, species, entry times and exit times: [4, lattices, particles]."""
    blocks, segments, per_launch = _tiling(rules.length, lattices)
    threads = 128 if blocks == 1 else max(blocks, 32)  # within one warp, a scan needs no shared memory
    # Neighbouring threads hold neighbouring lattices, so that order is the quick one to write.
    out = torch.empty(4, particles, lattices, dtype=dtype, device=device)
    scratch = torch.empty(cells_in_flight(rules.length, lattices), dtype=dtype, device=device)
    tables = [torch.from_numpy(table).to(device) for table in (rules.thresholds, rules.hop_scales)]
    for start in range(0, lattices, per_launch):
        stop = min(start + per_launch, lattices)
        launch(
            _traffic,
            triton.cdiv((stop - start) * blocks, threads),
            *(out, scratch.zero_(), *tables, float(rules.entry_scale), int(rules.seed)),
            *(start, stop, lattices, particles, rules.length, segments),
            THREADS=threads,
            BLOCKS=blocks,
            CELLS=min(rules.length, BLOCK),
            SLOTS=_SLOTS,
            IN_MEMORY=segments > 1,
            SEARCH_DEPTH=len(rules.thresholds).bit_length() - 1,
            num_warps=threads // 32,
        )
    return out.mT


def cells_in_flight(length: int, lattices: int) -> int:
    blocks, segments, per_launch = _tiling(length, lattices)
    threads = triton.cdiv(per_launch * blocks, 32) * 32 if blocks > 1 else 1
    return threads * (_SLOTS + (segments * BLOCK if segments > 1 else 0))


def _tiling(length: int, lattices: int) -> tuple[int, int, int]:
    """A lattice's blocks in registers, the segments of that size in its row, and the lattices in a launch."""
    blocks = min(triton.next_power_of_2(triton.cdiv(length, BLOCK)), _MOST_BLOCKS)
    segments = triton.cdiv(length, blocks * BLOCK)
    return blocks, segments, lattices if blocks == 1 else min(lattices, _THREADS_IN_FLIGHT // blocks)


@triton.jit(do_not_specialize=["seed", "start", "stop", "lattices", "particles", "length", "segments"])
def _traffic(
    out: tl.tensor,
    scratch: tl.tensor,
    thresholds: tl.tensor,
    hop_scales: tl.tensor,
    entry_scale: tl.tensor,
    seed: tl.uint64,
    start: tl.tensor,
    stop: tl.tensor,
    lattices: tl.tensor,
    particles: tl.tensor,
    length: tl.tensor,
    segments: tl.tensor,
    THREADS: tl.constexpr,
    BLOCKS: tl.constexpr,
    CELLS: tl.constexpr,
    SLOTS: tl.constexpr,
    IN_MEMORY: tl.constexpr,
    SEARCH_DEPTH: tl.constexpr,
) -> None:
    DTYPE: tl.constexpr = out.dtype.element_ty
    thread = tl.arange(0, THREADS)
    block = thread % BLOCKS
    lattice = start + tl.program_id(0) * (THREADS // BLOCKS) + thread // BLOCKS
    slot = scratch + tl.program_id(0).to(tl.int64) * THREADS * (SLOTS + IN_MEMORY * segments * CELLS) + thread
    zero = tl.zeros([THREADS], DTYPE)
    row = (zero,) * CELLS  # row[i] is T[n - 1, block * CELLS + i + 1]
    for particle in range(particles):
        species_word, entry_word, stream = open_block(seed, lattice, particle, 0)
        species = to_species(species_word, thresholds, SEARCH_DEPTH)
        scale = tl.load(hop_scales + species)
        # The entry time is right only in block 0, which alone uses it.
        entry = (tl.load(slot + SLOTS * THREADS) if IN_MEMORY else row[0]) + to_wait(entry_word, entry_scale, DTYPE)
        if IN_MEMORY:
            now, trials = entry, zero
            cells = slot + SLOTS * THREADS
            for segment in range(segments):
                row = ()
                for i in tl.static_range(CELLS):
                    row = row + (tl.load(cells + i * THREADS),)
                beyond = tl.load(cells - block + CELLS * THREADS, segment + 1 < segments, 0)
                _, _, stream = open_block(seed, lattice, particle, segment * BLOCKS + block)
                hops = length - segment * BLOCKS * CELLS
                row, now, waited = _cross_blocks(row, beyond, now, stream, scale, hops, slot, BLOCKS)
                trials += waited
                for i in tl.static_range(CELLS):
                    tl.store(cells + i * THREADS, row[i])
                tl.debug_barrier()  # another thread reads row[0] as its `beyond`
                cells += CELLS * THREADS
        elif BLOCKS > 1:
            _, _, stream = open_block(seed, lattice, particle, block)
            row, now, trials = _cross_blocks(row, zero, entry, stream, scale, length, slot, BLOCKS)
        else:
            row, waited = _cross_block(row, zero, entry, stream, scale, CELLS)
            now, trials = row[CELLS - 1], waited[CELLS - 1]
        results = trials, species, entry, now + 1
        for field in tl.static_range(4):
            at = (field * particles.to(tl.int64) + particle) * lattices + lattice
            tl.store(out + at, results[field], (lattice < stop) & (block == 0))


@triton.jit
def _cross_block(
    row: tl.tuple, beyond: tl.tensor, now: tl.tensor, stream: tl.tuple, scale: tl.tensor, hops: tl.tensor
) -> tl.tuple:
    """A particle's times in one block, and the running sum of its waits.

    Cells past the last of `hops` take no time, so they repeat the last time and block nobody.
    """
    ahead = row + (beyond,)
    times, waited, total = (), (), now * 0
    for i in tl.static_range(len(row)):
        word, stream = next_word(stream)
        wait = tl.where(i < hops, to_wait(word, scale, now.dtype), 0)
        now = tl.maximum(now, ahead[i + 1]) + wait
        total += wait
        times, waited = times + (now,), waited + (total,)
    return times, waited


@triton.jit
def _cross_blocks(
    row: tl.tuple,
    beyond: tl.tensor,
    now: tl.tensor,
    stream: tl.tuple,
    scale: tl.tensor,
    hops: tl.tensor,
    slot: tl.tensor,
    BLOCKS: tl.constexpr,
) -> tl.tuple:
    """A particle's times in a run of blocks, the last of those times, and the sum of its waits.

    Each block is first crossed as though it had been reached at time 0. Reached at t, the time of a cell is
    the later of that one and t plus the waits so far.
    """
    CELLS: tl.constexpr = len(row)
    THREADS: tl.constexpr = now.shape[0]
    block = tl.arange(0, THREADS) % BLOCKS
    to_last = BLOCKS - 1 - block
    # Each barrier publishes one slot's values, and ends the reading of the other slots.
    tl.store(slot, row[0])
    tl.debug_barrier()
    beyond = tl.load(slot + 1, to_last > 0, beyond)
    early, waited = _cross_block(row, beyond, tl.where(block == 0, now, 0), stream, scale, hops - block * CELLS)
    _, total, end = tl.associative_scan(((block == 0).to(tl.int32), waited[CELLS - 1], early[CELLS - 1]), 0, _join)
    tl.store(slot + THREADS, end)
    tl.store(slot + 2 * THREADS, total)
    tl.debug_barrier()
    reached = tl.load(slot + THREADS - 1, block > 0, 0)
    times = ()
    for i in tl.static_range(CELLS):
        times = times + (tl.maximum(early[i], reached + waited[i]),)
    return times, tl.load(slot + THREADS + to_last), tl.load(slot + 2 * THREADS + to_last)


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
