"""The coins of `bits.coins`, tossed in Triton. What each of several species has is a tuple."""

from typing import NamedTuple

import triton
import triton.language as tl

from .....kernels.gpu.streams import next_bits, open_stream
from .....kernels.gpu.translate import to_triton
from .. import coins
from ..coins import Pair
from ..tape import Tape
from .memory import BITS, named, no_bits, repeated
from .tables import DeviceTables

FIRST_DIGITS = tl.constexpr(coins.FIRST_DIGITS)
WORDS_OF_DIGITS = tl.constexpr(2 * (coins.DIGITS + 1))  # for one pair and species

open_coins = to_triton(coins.open_coins, open_stream=open_stream)
open_ties = to_triton(coins.open_ties, open_stream=open_stream)
with_coin = to_triton(coins.with_coin)
with_next_digit = to_triton(coins.with_next_digit, with_digit=to_triton(coins.with_digit))


class Source(NamedTuple):
    """What picks a block's random numbers."""

    seed: tl.tensor
    lanes: tl.tensor  # their numbers
    key: tl.tensor
    earlier_runs: tl.tensor


class Odds(NamedTuple):
    """The probabilities of the species that are stepped together."""

    tables: DeviceTables  # pointers to those of the set, the mix and the first of these species
    planes: tl.tensor  # the species in the tables
    rises: tl.tuple  # [species][FIRST_DIGITS + 1], each digit of site 0 less the digit before it


@triton.jit
def odds_of(tables: DeviceTables, planes: tl.tensor, first: tl.tensor, SPECIES: tl.constexpr) -> Odds:
    """For so many species from the `first`. `tables` are those of the set and the mix."""
    digits = tables.digits + first * WORDS_OF_DIGITS
    rises = ()
    for k in tl.static_range(SPECIES):
        rises = rises + (_rises_of(digits + k * WORDS_OF_DIGITS),)
    own_tables = DeviceTables(
        sites=tables.sites,
        digits=digits,
        digit_counts=tables.digit_counts,
        is_plain=tables.is_plain,
        entry_limits=tables.entry_limits + first,
        exit_limits=tables.exit_limits + first,
    )
    return Odds(own_tables, planes, rises)


@triton.jit
def toss_at_an_end(
    tape: Tape, is_tossed: tl.tensor, limits_at: tl.tensor, stream: tl.tuple, SPECIES: tl.constexpr
) -> tl.tuple:
    """A coin for each lattice and species, and the stream after them. All the species meet the same words."""
    limits = ()
    for k in tl.static_range(SPECIES):
        limits = limits + (tl.load(limits_at + k),)
    heads = repeated(no_bits(), SPECIES)
    bit = no_bits() + 1
    for _ in range(tl.where(is_tossed, tape.lattices_in_a_lane, 0)):
        word, stream = next_bits(stream)
        heads = _with_coins(heads, word, limits, bit)
        bit <<= tape.bits % BITS
    return heads, stream


@triton.jit
def race(source: Source, odds: Odds, step: tl.tensor, pair: tl.tensor, free: Pair, stream: tl.tuple) -> tl.tuple:
    """The coins of each species in one pair, and the stream after them."""
    SPECIES: tl.constexpr = len(odds.rises)
    digits = odds.tables.digits + tl.cast(pair, tl.int64) * odds.planes * WORDS_OF_DIGITS
    digit_count = tl.load(odds.tables.digit_counts + pair)
    tied = free.even | free.odd

    if tl.load(odds.tables.is_plain + pair) != 0:
        heads, tied, stream = _plain_race(odds.rises, tied, stream)
    else:
        heads = _load_digit(digits, 0, SPECIES)
        for digit in range(1, tl.minimum(digit_count, FIRST_DIGITS) + 1):
            heads, tied, stream = _race_on(heads, tied, stream, _load_digit(digits, digit, SPECIES))

    if (digit_count > FIRST_DIGITS) & _any_lane(tied):
        own_stream = open_ties(source.seed, source.lanes, source.key, step.to(tl.uint32), source.earlier_runs, pair)
        late_digit = FIRST_DIGITS + 1
        while (late_digit <= digit_count) & _any_lane(tied):
            heads, tied, own_stream = _race_on(heads, tied, own_stream, _load_digit(digits, late_digit, SPECIES))
            late_digit += 1
    return heads, stream


@triton.jit
def _rises_of(digits: tl.tensor) -> tl.tuple:
    rises = ()
    before = no_bits()
    for index in tl.static_range(FIRST_DIGITS + 1):
        digit = no_bits() + (tl.load(digits + 2 * index) & 1)
        rises = rises + (digit - before,)
        before = digit
    return rises


@triton.jit
def _plain_race(rises: tl.tuple, tied: tl.tensor, stream: tl.tuple) -> tl.tuple:
    """Where every bit has the same digits, both words get the same coins.

    A bit's coin is the sum of the rises that it meets while it is tied. That sum is always 0 or 1, so whole words can
    be added with no carry. That gives work to the multipliers, and spares the busier units for logic.
    """
    still_tied = (no_bits() - 1,)  # every bit
    for _ in tl.static_range(FIRST_DIGITS):
        word, stream = next_bits(stream)
        tied &= word
        still_tied = still_tied + (tied,)
    heads = ()
    for k in tl.static_range(len(rises)):
        own = no_bits()
        for digit in tl.static_range(FIRST_DIGITS + 1):
            own += still_tied[digit] * rises[k][digit]
        heads = heads + (Pair(own, own),)
    return named(heads), tied, stream


@triton.jit
def _race_on(heads: tl.tuple, tied: tl.tensor, stream: tl.tuple, digit: tl.tuple) -> tl.tuple:
    """Read one more word."""
    word, stream = next_bits(stream)
    tied &= word
    new_heads = ()
    for k in tl.static_range(len(heads)):
        new_heads = new_heads + (with_next_digit(heads[k], tied, digit[k]),)
    return named(new_heads), tied, stream


@triton.jit
def _load_digit(digits: tl.tensor, digit: tl.tensor, SPECIES: tl.constexpr) -> tl.tuple:
    by_species = ()
    for k in tl.static_range(SPECIES):
        even = digits + 2 * digit + k * WORDS_OF_DIGITS
        by_species = by_species + (Pair(no_bits() + tl.load(even), no_bits() + tl.load(even + 1)),)
    return named(by_species)


@triton.jit
def _with_coins(heads: tl.tuple, word: tl.tensor, limits: tl.tuple, bit: tl.tensor) -> tl.tuple:
    new_heads = ()
    for k in tl.static_range(len(heads)):
        new_heads = new_heads + (with_coin(heads[k], word, limits[k], bit),)
    return new_heads


@triton.jit
def _any_lane(bits: tl.tensor) -> tl.tensor:
    return tl.max(bits) != 0
