"""The carry-save counters of `cpu.counters`, in Triton."""

from typing import NamedTuple

import triton
import triton.language as tl

from .memory import LANES, row


class Counters(NamedTuple):
    """One block's, in memory [blocks, 2, levels, words, lanes]."""

    sums: tl.tensor
    pending: tl.tensor
    levels: tl.tensor
    words: tl.tensor


@triton.jit
def counters_of(memory: tl.tensor, block: tl.tensor, lane: tl.tensor, levels: tl.tensor, words: tl.tensor) -> Counters:
    rows = levels.to(tl.int64) * words
    sums = row(memory + lane, 2 * block * rows)
    return Counters(sums, row(sums, rows), levels, words)


@triton.jit
def place_of_next(counters: Counters, samples: tl.tensor) -> tl.tensor:
    """The row of `pending` at which to write the sample that comes after so many: on the lowest level that is free."""
    place = tl.zeros([], tl.int64)
    while samples & 1 != 0:
        samples >>= 1
        place += counters.words
    return place


@triton.jit
def carry_up_to(counters: Counters, place: tl.tensor, AT_ONCE: tl.constexpr) -> None:
    """Take in the sample at this place. Several words are loaded before any is stored, so that their waits overlap."""
    for level in range(0, place, counters.words):
        for word in range(0, counters.words, AT_ONCE):
            sums = row(counters.sums, level + word)
            lower = row(counters.pending, level + word)
            upper = row(counters.pending, place + word)
            terms = ()
            for i in tl.static_range(AT_ONCE):
                terms = terms + ((tl.load(sums + i * LANES), tl.load(lower + i * LANES), tl.load(upper + i * LANES)),)
            for i in tl.static_range(AT_ONCE):
                old, first, second = terms[i]
                tl.store(sums + i * LANES, old ^ first ^ second)
                tl.store(upper + i * LANES, (old & first) | (second & (old | first)))


@triton.jit
def count_of(counters: Counters, word: tl.tensor, bits: tl.tensor, samples: tl.tensor) -> tl.tensor:
    """int64, the total of some of a word's bits, after so many samples."""
    total = tl.zeros(bits.shape, tl.int64)
    for level in range(counters.levels):
        place = level * counters.words.to(tl.int64) + word
        sums = tl.load(row(counters.sums, place))
        pending = tl.load(row(counters.pending, place))
        total += (_ones_in(sums & bits) + _ones_in(pending & bits) * (samples >> level & 1)) << level
    return total


@triton.jit
def _ones_in(word: tl.tensor) -> tl.tensor:
    """int64. Triton's interpreter has no such instruction, so the bits are added in twos, fours and eights."""
    twos = word - (word >> 1 & 0x55555555)
    fours = (twos & 0x33333333) + (twos >> 2 & 0x33333333)
    eights = (fours + (fours >> 4)) & 0x0F0F0F0F
    return (eights * 0x01010101 >> 24).to(tl.int64)
