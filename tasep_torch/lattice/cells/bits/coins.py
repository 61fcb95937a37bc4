"""The arithmetic that the Numba and the Triton kernels share. The bodies keep to the rules of `kernels.gpu.translate`.

Each bit tosses a coin by a race. It reads its own bit of one random word after another, and stays *tied* until it reads
a 0. That happens at word d with the chance 2⁻ᵈ. The coin is then the d-th binary digit of its probability, so heads has
just that probability. Neighbouring cells are never both free to hop, so two words share one race.

Every back end must draw the same words, by this contract. A lane opens its stream once for each run of the kernel. In
each step it draws:

1. in an open lattice, a word for each of its lattices' entries, and if the exit is tossed apart, one for each exit;
2. for each pair of words, one word for each digit that the pair's probabilities have, up to `FIRST_DIGITS`.

The few races that last longer go on with a stream of their own. So no lattice's coins depend on any state, and a
back end may stop a race as soon as it knows the result.
"""

from typing import NamedTuple

import numpy as np

from ....core.random import COIN_STREAMS, TIE_STREAMS
from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import Vector, where
from ....kernels.cpu.streams import BitStream, open_stream

DIGITS = 31  # of a probability, as in a limit
FIRST_DIGITS = 14  # each costs a word, and halves the chance that one of a block's races needs a stream of its own

_ALL_BITS = 0xFFFFFFFF
_PURPOSE_BITS = 8  # of a counter's last word; the pair takes the rest
_RUN_MULTIPLIER = 0x9E3779B1  # 2³² over the golden ratio, which sets the steps of different runs far apart


class Pair(NamedTuple):
    """Two neighbouring words."""

    even: Vector
    odd: Vector


@inline
def open_coins(seed: np.uint64, lane: Vector, key: Vector, earlier_runs: Vector) -> BitStream:
    """`lane` counts through all the blocks of a member."""
    x, y, z, _ = open_stream(seed, lane, key, earlier_runs, COIN_STREAMS)
    return x, y, z


@inline
def open_ties(seed: np.uint64, lane: Vector, key: Vector, step: Vector, earlier_runs: Vector, pair: int) -> BitStream:
    moment = step + earlier_runs * _RUN_MULTIPLIER
    x, y, z, _ = open_stream(seed, lane, key, moment, TIE_STREAMS + (pair << _PURPOSE_BITS))
    return x, y, z


@inline
def without(bits: Vector, removed: Vector) -> Vector:
    return bits & (removed ^ _ALL_BITS)


@inline
def with_digit(heads: Vector, tied: Vector, digit: Vector) -> Vector:
    """The coins so far, in which those that are still tied take the next digit."""
    return heads ^ (tied & (heads ^ digit))


@inline
def with_next_digit(heads: Pair, tied: Vector, digit: Pair) -> Pair:
    return Pair(with_digit(heads.even, tied, digit.even), with_digit(heads.odd, tied, digit.odd))


@inline
def with_coin(heads: Vector, word: Vector, limit: Vector, bit: Vector) -> Vector:
    """Add a coin that has a whole word to itself. That is quicker than a race for the few bits at a lane's ends."""
    return where(word >> 1 < limit, heads | bit, heads)


@inline
def hop(rears: Pair, sites: Pair, free: Pair, heads: Pair, arriving: Vector) -> tuple[Pair, Vector]:
    """One species' rears after a step, and those that hop into the next pair. What lay in the spare cells is gone."""
    even_hops = rears.even & free.even & heads.even
    odd_hops = rears.odd & free.odd & heads.odd
    even = (rears.even & sites.even) ^ even_hops ^ arriving
    odd = (rears.odd & sites.odd) ^ odd_hops ^ even_hops
    return Pair(even, odd), odd_hops
