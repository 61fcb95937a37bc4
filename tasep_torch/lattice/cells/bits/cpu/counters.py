"""Count, for every bit of some words, how often it was set: a streaming carry-save adder (Harley and Seal).

Level n of a counter stands for 2ⁿ. It has a word of sums, and a word that is pending while digit n of the number of
samples is 1. Two pending words and the sums make new sums and a carry, so a sample costs one such addition on average.
"""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline
from .....kernels.cpu.simd import Vector, cast, full, repeat
from ..tape import LANES


class Counters(NamedTuple):
    """Arrays of vectors, [levels × words]."""

    sums: np.ndarray
    pending: np.ndarray
    words: int


@inline
def new_counters(words: int, most_samples: int) -> Counters:
    levels = 1
    while most_samples >> levels:
        levels += 1
    zero = full(LANES, 0, np.uint32)
    return Counters(repeat(zero, levels * words), repeat(zero, levels * words), words)


@inline
def place_of_next(counters: Counters, samples: int) -> int:
    """Where in `pending` to write the sample that comes after so many: on the lowest level that is free."""
    level = 0
    while samples >> level & 1:
        level += 1
    return level * counters.words


@inline
def carry_up_to(counters: Counters, place: int) -> None:
    """Take in the sample at this place. It gathers the pending words of all lower levels."""
    sums, pending, words = counters
    for level in range(0, place, words):
        for word in range(words):
            lower = np.uint64(level + word)
            upper = np.uint64(place + word)
            old, first, second = sums[lower], pending[lower], pending[upper]
            sums[lower] = old ^ first ^ second
            pending[upper] = (old & first) | (second & (old | first))


@inline
def count_of(counters: Counters, word: int, bit: int, samples: int) -> Vector:
    """int64, after so many samples."""
    total = full(LANES, 0, np.int64)
    level = 0
    while samples >> level:
        place = level * counters.words + word
        is_pending = samples >> level & 1
        on_level = (counters.sums[place] >> bit & 1) + (counters.pending[place] >> bit & is_pending)
        total += cast(on_level, np.int64) << level
        level += 1
    return total
