"""The kernels that go between the records and a run's planes and counters.

Each has many like *jobs*, of which a program takes `JOBS_IN_A_PROGRAM`. The last program repeats the last job where
it has no other, but writes nothing for it.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ...records import BlockArrays
from ..tape import Tape
from .counters import count_of, counters_of
from .memory import BITS, LANES, row
from .sweep import STEPS_BETWEEN_LOOKS
from .tables import load_tape

JOBS_IN_A_PROGRAM = tl.constexpr(1024)

_OF_CELLS = ["jobs", "cells", "lattice_stride", "width", "species", "planes"]
_OF_COUNTERS = ["jobs", "totals", "species", "planes", "levels", "steps"]


class _Word(NamedTuple):
    """One of a lane's. Neighbouring jobs have neighbouring words, and so touch neighbouring cells."""

    index: tl.tensor  # in its plane
    in_first_plane: tl.tensor  # a pointer
    first_lattice: tl.tensor  # of its lane, in the records
    lattices: tl.tensor  # from that one to the end of the block


@triton.jit(do_not_specialize=_OF_CELLS)
def pack(
    tape_numbers: tl.tensor,
    jobs: tl.int64,
    memory: tl.tensor,
    blocks: BlockArrays,
    cells: tl.tensor,
    lattice_stride: tl.int64,
    width: tl.int32,
    species: tl.int32,
    planes: tl.int32,
) -> None:
    """Fill the planes from the first `width` cells of each lattice. A job is one word of one lane."""
    tape = load_tape(tape_numbers)
    job, exists = _own_jobs(jobs)
    word = _word_of(job, memory, tape, blocks, planes)
    for k in range(species):
        rears = tl.zeros(job.shape, tl.uint32)
        for bit in range(BITS):
            place, is_cell = _cell_of(bit, word, tape, lattice_stride, width)
            rears |= (tl.load(cells + place, exists & is_cell, 0) == k + 1).to(tl.uint32) << bit
        tl.store(row(word.in_first_plane, k * tape.words), rears, exists)


@triton.jit(do_not_specialize=_OF_CELLS)
def unpack(
    tape_numbers: tl.tensor,
    jobs: tl.int64,
    memory: tl.tensor,
    blocks: BlockArrays,
    cells: tl.tensor,
    lattice_stride: tl.int64,
    width: tl.int32,
    species: tl.int32,
    planes: tl.int32,
) -> None:
    """The inverse of `pack`. The first species writes the empty cells too."""
    tape = load_tape(tape_numbers)
    job, exists = _own_jobs(jobs)
    word = _word_of(job, memory, tape, blocks, planes)
    for k in range(species):
        rears = tl.load(row(word.in_first_plane, k * tape.words))
        for bit in range(BITS):
            place, is_cell = _cell_of(bit, word, tape, lattice_stride, width)
            is_there = rears >> bit & 1 != 0
            tl.store(cells + place, tl.where(is_there, k + 1, 0), exists & is_cell & (is_there | (k == 0)))


@triton.jit(do_not_specialize=[*_OF_COUNTERS, "lattice_stride", "species_stride"])
def add_last_hops(
    tape_numbers: tl.tensor,
    jobs: tl.int64,
    memory: tl.tensor,
    blocks: BlockArrays,
    totals: tl.tensor,
    lattice_stride: tl.int64,
    species_stride: tl.int64,
    species: tl.int32,
    planes: tl.int32,
    levels: tl.int32,
    steps: tl.tensor,
) -> None:
    """To totals [lattices, species], after `steps` [blocks]. A job is one lattice of a full block."""
    tape = load_tape(tape_numbers)
    job, exists = _own_jobs(jobs)
    block_size = LANES * tape.lattices_in_a_lane
    block = job // block_size
    lattice = (job % block_size).to(tl.int32)
    exists &= lattice < tl.load(blocks.counts + block)
    counters = counters_of(memory, block, lattice // tape.lattices_in_a_lane, levels, planes)
    first_bit = tl.full(job.shape, 1, tl.uint32) << lattice % tape.lattices_in_a_lane * tape.bits
    total = totals + (tl.load(blocks.starts + block) + lattice) * lattice_stride
    samples = tl.load(steps + block)
    for k in range(species):
        tl.atomic_add(total + k * species_stride, count_of(counters, k, first_bit, samples), exists, sem="relaxed")


@triton.jit(do_not_specialize=[*_OF_COUNTERS, "sites", "words_of_stays"])
def add_stays(
    tape_numbers: tl.tensor,
    jobs: tl.int64,
    memory: tl.tensor,
    totals: tl.tensor,
    sites: tl.int64,
    species: tl.int32,
    planes: tl.int32,
    words_of_stays: tl.int32,
    levels: tl.int32,
    steps: tl.tensor,
) -> None:
    """To totals [blocks, species + 1, sites, lanes], after `steps` [blocks]. A job is one site of one lane."""
    tape = load_tape(tape_numbers)
    job, exists = _own_jobs(jobs)
    block = job // LANES // tape.length
    site = (job // LANES % tape.length).to(tl.int32)
    lane = job % LANES
    counters = counters_of(memory, block, lane, levels, words_of_stays)
    in_every_lattice = tape.first_bits << site // tape.words
    samples = tl.load(steps + block) // STEPS_BETWEEN_LOOKS
    for k in range(species + 1):
        plane = tl.where(k < species, k, planes)  # the blocked rears are counted after all the planes
        count = count_of(counters, plane * tape.words + site % tape.words, in_every_lattice, samples)
        tl.atomic_add(row(totals + lane, (block * (species + 1) + k) * sites + site), count, exists, sem="relaxed")


@triton.jit
def _own_jobs(jobs: tl.tensor) -> tl.tuple:
    """Their numbers, and whether they are more than repeats."""
    job = tl.program_id(0).to(tl.int64) * JOBS_IN_A_PROGRAM + tl.arange(0, JOBS_IN_A_PROGRAM)
    return tl.minimum(job, jobs - 1), job < jobs


@triton.jit
def _word_of(job: tl.tensor, memory: tl.tensor, tape: Tape, blocks: BlockArrays, planes: tl.tensor) -> _Word:
    block = job // tape.words // LANES
    lane = (job // tape.words % LANES).to(tl.int32)
    index = (job % tape.words).to(tl.int32)
    earlier_lattices = lane * tape.lattices_in_a_lane
    return _Word(
        index=index,
        in_first_plane=row(memory + lane, block * planes * tape.words + index),
        first_lattice=tl.load(blocks.starts + block) + earlier_lattices,
        lattices=tl.load(blocks.counts + block).to(tl.int32) - earlier_lattices,
    )


@triton.jit
def _cell_of(bit: tl.tensor, word: _Word, tape: Tape, lattice_stride: tl.tensor, width: tl.tensor) -> tl.tuple:
    """Its place among the cells, and whether it has one."""
    lattice = bit * tape.lattices_in_a_lane // BITS
    cell = (bit & tape.bits - 1) * tape.words + word.index
    return (word.first_lattice + lattice) * lattice_stride + cell, (lattice < word.lattices) & (cell < width)
