"""The parts of a step that are the same whether the planes lie in registers or in memory.

A *sweep* takes a few species through one step, pair by pair. What each of them has is a tuple.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .....kernels.gpu.translate import to_triton
from .. import coins, tape
from ..coins import Pair
from ..tape import Tape
from .counters import Counters, carry_up_to, place_of_next
from .memory import load_pair, named, no_bits, repeated, row, store_pair
from .tables import DeviceTables
from .tosses import Odds, Source, race, toss_at_an_end

STEPS_BETWEEN_LOOKS = tl.constexpr(tape.STEPS_BETWEEN_LOOKS)
STAYS_AT_ONCE = tl.constexpr(4)  # words, in a carry

hop = to_triton(coins.hop)
without = to_triton(coins.without)


class Block(NamedTuple):
    """One block as it runs."""

    tape: Tape
    tables: DeviceTables  # pointers to those of the set and the mix
    source: Source
    has_exit_apart: tl.tensor
    planes: tl.tensor  # their number
    memory: tl.tensor  # points to them
    last_hops: Counters  # [planes]
    stays: Counters  # [(planes + 1) × words]


class Step(NamedTuple):
    number: tl.tensor
    is_look: tl.tensor
    place_of_hops: tl.tensor  # of this step's samples, in their counters
    place_of_stays: tl.tensor


class Sweep(NamedTuple):
    """What holds for all its pairs."""

    step: Step
    odds: Odds
    first: tl.tensor  # of its species
    entering: tl.tuple
    exit_heads: tl.tuple  # in the lattices' first bits, where the exit is tossed apart


class Front(NamedTuple):
    """What a sweep hands on from one pair to the next."""

    stream: tl.tuple
    arriving: tl.tuple
    last_hops: tl.tuple  # in the lattices' first bits


@triton.jit
def begin_step(block: Block, number: tl.tensor, LOOKS: tl.constexpr) -> Step:
    number = tl.cast(number, tl.int64)  # in the interpreter, a loop counts in Python's integers
    is_look = (number + 1) % STEPS_BETWEEN_LOOKS == 0 if LOOKS else tl.full([], False, tl.int1)
    place_of_stays = place_of_next(block.stays, number // STEPS_BETWEEN_LOOKS) if LOOKS else number * 0
    return Step(number, is_look, place_of_next(block.last_hops, number), place_of_stays)


@triton.jit
def end_step(block: Block, step: Step, SPECIES: tl.constexpr) -> None:
    carry_up_to(block.last_hops, step.place_of_hops, SPECIES)
    if step.is_look:
        carry_up_to(block.stays, step.place_of_stays, STAYS_AT_ONCE)


@triton.jit
def begin_sweep(block: Block, step: Step, odds: Odds, first: tl.tensor, taken: tl.tensor, stream: tl.tuple) -> tl.tuple:
    """Toss the coins at the ends. `taken` has the lattices that nothing more can enter, and is given back anew."""
    SPECIES: tl.constexpr = len(odds.rises)
    entry_heads, stream = toss_at_an_end(block.tape, ~block.tape.is_ring, odds.tables.entry_limits, stream, SPECIES)
    exit_heads, stream = toss_at_an_end(block.tape, block.has_exit_apart, odds.tables.exit_limits, stream, SPECIES)
    entering = ()
    for k in tl.static_range(SPECIES):
        entering = entering + (without(entry_heads[k], taken),)
        taken |= entry_heads[k]
    nothing = repeated(no_bits(), SPECIES)
    return Sweep(step, odds, first, entering, exit_heads), Front(stream, nothing, nothing), taken


@triton.jit
def sweep_pair(
    block: Block, sweep: Sweep, pair: tl.tensor, rears: tl.tuple, occupied: Pair, ahead: Pair, front: Front
) -> tl.tuple:
    """The pair's rears after the step, and the new front. `ahead` has the rears that would block them."""
    sites = sites_of(block, pair)
    free = Pair(without(occupied.even & sites.even, ahead.even), without(occupied.odd & sites.odd, ahead.odd))
    heads, stream = race(block.source, sweep.odds, sweep.step.number, pair, free, front.stream)
    last_hops = front.last_hops
    if pair == block.tape.last_site.word // 2:
        heads, last_hops = _at_last_site(block.tape, rears, free, heads, sweep.exit_heads)

    new_rears = ()
    leaving = ()
    for k in tl.static_range(len(rears)):
        own_rears, own_leaving = hop(rears[k], sites, free, heads[k], front.arriving[k])
        new_rears = new_rears + (own_rears,)
        leaving = leaving + (own_leaving,)
    return named(new_rears), Front(stream, leaving, last_hops)


@triton.jit
def end_sweep(block: Block, sweep: Sweep, front: Front, first_rears: tl.tuple) -> tl.tuple:
    """Count the hops from the last site, and give the first pair all that comes into it.

    On a ring such a hop also leaves a rear in the first spare cell, where nothing reads it.
    """
    new_rears = ()
    for k in tl.static_range(len(first_rears)):
        tl.store(row(block.last_hops.pending, sweep.step.place_of_hops + sweep.first + k), front.last_hops[k])
        into_first_cells = tl.where(block.tape.is_ring, front.last_hops[k], sweep.entering[k])
        even = first_rears[k].even | front.arriving[k] << 1 | into_first_cells
        new_rears = new_rears + (Pair(even, first_rears[k].odd),)
    return named(new_rears)


@triton.jit
def look_at_pair(
    block: Block, step: Step, first: tl.tensor, pair: tl.tensor, rears: tl.tuple, occupied: Pair, ahead: Pair
) -> None:
    """Write its part of a sample of the stays, for the species from the `first`. No count of a spare cell is read."""
    sample = row(block.stays.pending, step.place_of_stays)
    for k in tl.static_range(len(rears)):
        store_pair(row(sample, (first + k) * block.tape.words), pair, rears[k])
    blocked = Pair(occupied.even & ahead.even, occupied.odd & ahead.odd)
    store_pair(row(sample, block.planes * block.tape.words), pair, blocked)


@triton.jit
def load_rears(block: Block, first: tl.tensor, pair: tl.tensor, SPECIES: tl.constexpr) -> tl.tuple:
    """One pair of each of so many species, from the `first`."""
    rears = ()
    for k in tl.static_range(SPECIES):
        rears = rears + (load_pair(row(block.memory, (first + k) * block.tape.words), pair),)
    return named(rears)


@triton.jit
def store_rears(block: Block, first: tl.tensor, pair: tl.tensor, rears: tl.tuple) -> None:
    for k in tl.static_range(len(rears)):
        store_pair(row(block.memory, (first + k) * block.tape.words), pair, rears[k])


@triton.jit
def sites_of(block: Block, pair: tl.tensor) -> Pair:
    even = block.tables.sites + 2 * pair
    return Pair(tl.load(even), tl.load(even + 1))


@triton.jit
def on_last_site(tape: Tape, first_bits: tl.tensor) -> Pair:
    """One bit for each lattice, moved to the last site in its pair."""
    bits = first_bits << tape.last_site.bit
    is_even = tape.last_site.word % 2 == 0
    return Pair(tl.where(is_even, bits, 0), tl.where(is_even, 0, bits))


@triton.jit
def _at_last_site(tape: Tape, rears: tl.tuple, free: Pair, heads: tl.tuple, exit_heads: tl.tuple) -> tl.tuple:
    """The coins with those that were tossed apart, and the hops from the last site."""
    is_even = tape.last_site.word % 2 == 0
    all_heads = ()
    last_hops = ()
    for k in tl.static_range(len(rears)):
        apart = on_last_site(tape, exit_heads[k])
        own = Pair(heads[k].even | apart.even, heads[k].odd | apart.odd)
        hops = tl.where(is_even, rears[k].even & free.even & own.even, rears[k].odd & free.odd & own.odd)
        all_heads = all_heads + (own,)
        last_hops = last_hops + (hops >> tape.last_site.bit & tape.first_bits,)
    return named(all_heads), last_hops
