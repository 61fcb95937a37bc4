"""The coins of `bits.coins`, tossed in Numba.

Those of two species, a *couple*, fit in registers. Running a race again for the next couple is quicker than keeping it.
"""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline
from .....kernels.cpu.simd import Vector, any_lane
from .....kernels.cpu.streams import BitStream, next_bits
from ..coins import DIGITS, FIRST_DIGITS, Pair, open_ties, with_coin, with_digit, with_next_digit
from ..tables import Tables
from ..tape import BITS, Tape
from .lanes import by_lane, load_pair, no_bits

_WORDS_OF_DIGITS = 2 * (DIGITS + 1)  # for one pair and species
_PLAIN_DIGITS = FIRST_DIGITS + 1  # for one species


class Source(NamedTuple):
    """What picks a team's random numbers."""

    seed: np.uint64
    lanes: Vector  # their numbers
    key: Vector
    earlier_runs: Vector


class Odds(NamedTuple):
    """A team's part of the `Tables`. Each array is flat."""

    species: int
    digits: np.ndarray  # of the first lane's set
    digits_by_lane: np.ndarray  # vectors, or none if all the lanes have one set
    plain_digits: np.ndarray  # vectors
    digit_counts: np.ndarray  # the most of any lane
    is_plain: np.ndarray  # in every lane
    exit_limits: np.ndarray  # vectors


class Couple(NamedTuple):
    """Two species, or the last one twice."""

    first: int
    second: int


class Heads(NamedTuple):
    """The coins of a couple in one pair."""

    first: Pair
    second: Pair


@inline
def odds_of(tables: Tables, sets: np.ndarray) -> Odds:
    """`sets` is [LANES]."""
    digit_counts = tables.digit_counts[sets[0]].copy()
    is_plain = tables.is_plain[sets[0]].copy()
    has_one_set = True
    for own_set in sets:
        if own_set != sets[0]:
            has_one_set = False
            for pair in range(len(is_plain)):
                digit_counts[pair] = max(digit_counts[pair], tables.digit_counts[own_set, pair])
                is_plain[pair] &= tables.is_plain[own_set, pair]
    digits = _by_set(tables.digits)
    plain_digits = _by_set(tables.plain_digits)
    return Odds(
        species=tables.digits.shape[2],
        digits=digits[sets[0]],
        digits_by_lane=by_lane(digits, sets, 0, 0 if has_one_set else digits.shape[1]),
        plain_digits=by_lane(plain_digits, sets, 0, plain_digits.shape[1]),
        digit_counts=digit_counts,
        is_plain=is_plain,
        exit_limits=by_lane(tables.exit_limits, sets, 0, tables.exit_limits.shape[1]),
    )


@inline
def entry_limits_of(tables: Tables, sets: np.ndarray, mix: int) -> np.ndarray:
    """Vectors, [species]."""
    species = tables.entry_limits.shape[2]
    return by_lane(_by_set(tables.entry_limits), sets, mix * species, species)


@inline
def _by_set(table: np.ndarray) -> np.ndarray:
    return table.reshape(len(table), table.size // len(table))


@inline
def couple_from(first: int, species: int) -> Couple:
    return Couple(first, min(first + 1, species - 1))


@inline
def toss_at_an_end(tape: Tape, limits: np.ndarray, start: BitStream, heads: np.ndarray) -> BitStream:
    """A coin for each lattice and limit. All the limits meet the same words."""
    stream = start
    for index in range(0, len(limits), 2):
        couple = couple_from(index, len(limits))
        first, second = np.uint64(couple.first), np.uint64(couple.second)
        stream = start
        first_heads = second_heads = no_bits()
        bit = no_bits() + 1
        for _ in range(tape.lattices_in_a_lane):
            word, stream = next_bits(stream)
            first_heads = with_coin(first_heads, word, limits[first], bit)
            second_heads = with_coin(second_heads, word, limits[second], bit)
            bit <<= tape.bits % BITS
        heads[first] = first_heads
        heads[second] = second_heads
    return stream


@inline
def race(
    source: Source, odds: Odds, couple: Couple, step: int, pair: int, free: Pair, stream: BitStream
) -> tuple[Heads, BitStream]:
    digit_count = int(odds.digit_counts[np.uint64(pair)])
    places = Couple(
        (pair * odds.species + couple.first) * _WORDS_OF_DIGITS,
        (pair * odds.species + couple.second) * _WORDS_OF_DIGITS,
    )
    tied = free.even | free.odd

    if odds.is_plain[np.uint64(pair)]:
        heads, tied, stream = _plain_race(odds.plain_digits, couple, tied, stream)
    else:
        heads = _digit(odds, places, 0)
        for digit in range(1, min(digit_count, FIRST_DIGITS) + 1):
            heads, tied, stream = _race_on(heads, tied, stream, _digit(odds, places, digit))

    if digit_count > FIRST_DIGITS and any_lane(tied != 0):
        own_stream = open_ties(source.seed, source.lanes, source.key, no_bits() + step, source.earlier_runs, pair)
        for digit in range(FIRST_DIGITS + 1, digit_count + 1):
            heads, tied, own_stream = _race_on(heads, tied, own_stream, _digit(odds, places, digit))
            if not any_lane(tied != 0):
                break
    return heads, stream


@inline
def _plain_race(digits: np.ndarray, couple: Couple, tied: Vector, stream: BitStream) -> tuple[Heads, Vector, BitStream]:
    """Where every site has the same digits, both words get the same coins."""
    first = np.uint64(couple.first * _PLAIN_DIGITS)
    second = np.uint64(couple.second * _PLAIN_DIGITS)
    first_heads = digits[first]
    second_heads = digits[second]
    for digit in range(1, _PLAIN_DIGITS):
        word, stream = next_bits(stream)
        tied &= word
        first_heads = with_digit(first_heads, tied, digits[first + np.uint64(digit)])
        second_heads = with_digit(second_heads, tied, digits[second + np.uint64(digit)])
    return Heads(Pair(first_heads, first_heads), Pair(second_heads, second_heads)), tied, stream


@inline
def _race_on(heads: Heads, tied: Vector, stream: BitStream, digit: Heads) -> tuple[Heads, Vector, BitStream]:
    """Read one more word."""
    word, stream = next_bits(stream)
    tied &= word
    first = with_next_digit(heads.first, tied, digit.first)
    second = with_next_digit(heads.second, tied, digit.second)
    return Heads(first, second), tied, stream


@inline
def _digit(odds: Odds, places: Couple, digit: int) -> Heads:
    """The coins of a race that ends at this digit. `places` are those of the couple's first digits."""
    first = places.first + 2 * digit
    second = places.second + 2 * digit
    if len(odds.digits_by_lane):
        return Heads(load_pair(odds.digits_by_lane, first), load_pair(odds.digits_by_lane, second))
    return Heads(load_pair(odds.digits, first), load_pair(odds.digits, second))
