"""The hop-time recursion of `rules` in Numba.

Both kernels fill `out`, [4, lattices, particles], with trials, species, entry times and exit times.
"""

import numpy as np
import torch

from ..cpu.jit import inline, kernel
from ..cpu.streams import next_word
from ..cpu.threads import run_in_chunks
from ..cpu.vectors import arange, cast, full, gather, repeat, scalars
from ..devices import CPU, empty
from .rules import BLOCK, Rules
from .waits_cpu import open_block, to_species, to_wait

LANES = 32
_TILE = 64  # particles held back, so that each lattice's results are written in runs
_FEWEST_LANES = 8  # with fewer busy, lattices are quicker one by one


def simulate(rules: Rules, lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    result = empty((4, lattices, particles), dtype, device)
    out = result.numpy()
    seconds = particles * (rules.length + 10) * 2e-10
    if _is_many(lattices):
        run_in_chunks(lambda *span: _across_lattices(rules, *span, out), lattices, seconds, LANES)
    else:
        no_diagram = np.empty(0, np.int8), np.empty((0, 0), np.int8)
        run_in_chunks(lambda *span: _along_lattices(rules, 0, *span, out, *no_diagram), lattices, 4 * seconds)
    return result


def replay(rules: Rules, lattice: int, dtype: torch.dtype, marks: torch.Tensor, diagram: torch.Tensor) -> None:
    """Paint one lattice's particles, each with its own mark, on a diagram of zeros."""
    _along_lattices(rules, lattice, 0, 1, empty((4, 1, len(marks)), dtype, CPU).numpy(), marks.numpy(), diagram.numpy())


def cells_in_flight(length: int, lattices: int) -> int:
    lanes = LANES if _is_many(lattices) else 1
    return (length + 2) * lanes * min(torch.get_num_threads(), -(-lattices // lanes))


def _is_many(lattices: int) -> bool:
    return lattices >= _FEWEST_LANES * torch.get_num_threads()


@kernel
def _across_lattices(rules: Rules, start: int, stop: int, out: np.ndarray) -> None:
    """One lattice in each lane."""
    length, particles, dtype = rules.length, out.shape[2], out.dtype
    zero, blocks = full(LANES, 0, dtype), full(LANES, 0, np.uint32)
    row, tile = repeat(zero, length + 2), repeat(zero, 4 * _TILE)
    for first in range(start, stop, LANES):
        lattice = arange(LANES, np.uint32) + first
        scalars(row)[:] = 0
        for n in range(particles):
            particle = full(LANES, n, np.uint32)
            species_word, entry_word, stream = open_block(rules, lattice, particle, blocks)
            species = to_species(species_word, rules.thresholds)
            scale = gather(rules.hop_scales, species)
            now = entry = row[1] + to_wait(entry_word, rules.entry_scale, dtype)
            trials = zero
            for done in range(0, length, BLOCK):
                if done:
                    _, _, stream = open_block(rules, lattice, particle, blocks + done // BLOCK)
                for cell in range(done + 1, min(done + BLOCK, length) + 1):
                    word, stream = next_word(stream)
                    wait = to_wait(word, scale, dtype)
                    trials += wait
                    row[cell] = now = max(now, row[cell + 1]) + wait
            held = n % _TILE
            for field, value in enumerate((trials, cast(species, dtype), entry, now + 1)):
                tile[field * _TILE + held] = value
            if held == _TILE - 1 or n == particles - 1:
                _write_tile(scalars(tile), out, first, min(LANES, stop - first), n - held, held + 1)


@inline
def _write_tile(tile: np.ndarray, out: np.ndarray, first: int, lanes: int, start: int, particles: int) -> None:
    for field in range(4):
        for lane in range(lanes):
            target = out[field, first + lane, start:]
            for held in range(particles):
                target[held] = tile[field * _TILE + held, lane]


@kernel
def _along_lattices(
    rules: Rules, offset: int, start: int, stop: int, out: np.ndarray, marks: np.ndarray, diagram: np.ndarray
) -> None:
    """One lattice at a time. Waits never depend on the traffic, so the lanes draw the blocks to come."""
    length, particles, dtype = rules.length, out.shape[2], out.dtype
    blocks = -(-length // BLOCK)
    row = np.zeros(length + 2, dtype)
    drawn = repeat(full(LANES, 0, dtype), BLOCK + 2)
    counters = repeat(full(LANES, 0, np.uint32), 2)
    waits = scalars(drawn)
    for lattice in range(start, stop):
        row[:] = 0
        lane = LANES
        for n in range(particles):
            now = trials = 0
            for block in range(blocks):
                if lane == LANES:
                    _draw_blocks(rules, offset + lattice, n, block, counters, drawn, dtype)
                    lane = 0
                if block == 0:
                    out[1, lattice, n] = waits[BLOCK, lane]
                    out[2, lattice, n] = row[0] = now = row[1] + waits[BLOCK + 1, lane]
                cells = row[block * BLOCK + 1 :]
                for hop in range(min(BLOCK, length - block * BLOCK)):
                    trials += waits[hop, lane]
                    # Written as max(now, ahead), this becomes a branch that the CPU cannot predict.
                    now += max(cells[hop + 1] - now, 0) + waits[hop, lane]
                    cells[hop] = now
                lane += 1
            out[0, lattice, n], out[3, lattice, n] = trials, now + 1
            if diagram.size:
                for cell in range(length):
                    diagram[row[cell] : row[cell + 1], cell] = marks[n]
                diagram[now, length] = marks[n]


@inline
def _draw_blocks(
    rules: Rules, lattice: int, n: int, block: int, counters: np.ndarray, drawn: np.ndarray, dtype: np.dtype
) -> None:
    """For LANES blocks from this one on, fill `drawn` with the hops' waits, the species and the entry wait."""
    words = scalars(counters)
    for lane in range(LANES):
        words[0, lane], words[1, lane] = n, block
        block += 1
        if block * BLOCK >= rules.length:
            n, block = n + 1, 0
    lattices = full(LANES, lattice, np.uint32)
    species_word, entry_word, stream = open_block(rules, lattices, counters[0], lattices * 0)
    if rules.length > BLOCK:
        _, _, stream = open_block(rules, lattices, counters[0], counters[1])
    species = to_species(species_word, rules.thresholds)
    scale = gather(rules.hop_scales, species)
    for hop in range(min(BLOCK, rules.length)):
        word, stream = next_word(stream)
        drawn[hop] = to_wait(word, scale, dtype)
    drawn[BLOCK] = cast(species, dtype)
    drawn[BLOCK + 1] = to_wait(entry_word, rules.entry_scale, dtype)
