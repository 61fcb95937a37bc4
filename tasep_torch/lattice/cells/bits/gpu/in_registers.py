"""Steps of a short tape, with a few species of particles that cover one cell. Its planes never leave the registers.

They are a tuple of `PAIRS` pairs, each a tuple of the species. The tape may have fewer, so that one compiled kernel
serves many lengths. A loop cannot index a tuple, so it works on the first pair and then moves that to the back. Only
the sweep is unrolled, since Triton's time to compile grows with the length of a kernel times its loads and stores.
"""

import triton
import triton.language as tl

from ..coins import Pair
from ..tape import Tape
from .memory import named, no_bits, repeated
from .sweep import (
    Block,
    Step,
    begin_step,
    begin_sweep,
    end_step,
    end_sweep,
    load_rears,
    look_at_pair,
    on_last_site,
    store_rears,
    sweep_pair,
    without,
)
from .tosses import Odds, odds_of


@triton.jit
def run_in_registers(
    block: Block,
    first_step: tl.tensor,
    stop_step: tl.tensor,
    stream: tl.tuple,
    PAIRS: tl.constexpr,
    SPECIES: tl.constexpr,
    LOOKS: tl.constexpr,
) -> tl.tuple:
    """Gives the stream after these steps."""
    odds = odds_of(block.tables, block.planes, 0, SPECIES)
    nothing = named(repeated(Pair(no_bits(), no_bits()), SPECIES))
    planes = ()
    for _ in tl.static_range(PAIRS):
        planes = planes + (nothing,)
    for pair in range(PAIRS):
        rears = nothing
        if 2 * pair < block.tape.words:
            rears = load_rears(block, 0, pair, SPECIES)
        planes = planes[1:] + (rears,)

    # Left to itself, the compiler would keep every pair's addresses and masks in registers too.
    for number in tl.range(first_step, stop_step, disable_licm=True):
        step = begin_step(block, number, LOOKS)
        if LOOKS and step.is_look:
            planes = _look(block, step, planes)
        planes, stream = _sweep(block, step, odds, planes, stream)
        end_step(block, step, SPECIES)

    for pair in range(block.tape.words // 2):
        store_rears(block, 0, pair, named(planes[0]))
        planes = planes[1:] + planes[:1]
    return stream


@triton.jit
def _look(block: Block, step: Step, planes: tl.tuple) -> tl.tuple:
    """Gives the planes back, so that they need no copy while they go round."""
    first_word = _first_word(block, planes)
    for pair in range(len(planes)):
        if 2 * pair < block.tape.words:
            rears = named(planes[0])
            ahead = _ahead(block.tape, pair, rears, named(planes[1]), first_word)
            look_at_pair(block, step, 0, pair, rears, _any_species(rears), ahead)
        planes = planes[1:] + planes[:1]
    return planes


@triton.jit
def _sweep(block: Block, step: Step, odds: Odds, planes: tl.tuple, stream: tl.tuple) -> tl.tuple:
    first_word = _first_word(block, planes)
    sweep, front, _ = begin_sweep(block, step, odds, 0, first_word & block.tape.first_bits, stream)
    for index in tl.static_range(len(planes)):
        pair = tl.full([], index, tl.int32)  # as a constant, it would make Triton translate the functions below anew
        rears = named(planes[0])
        if 2 * pair < block.tape.words:
            ahead = _ahead(block.tape, pair, rears, named(planes[1]), first_word)
            rears, front = sweep_pair(block, sweep, pair, rears, _any_species(rears), ahead, front)
        planes = planes[1:] + (rears,)
    first_rears = end_sweep(block, sweep, front, named(planes[0]))
    return planes[:0] + (first_rears,) + planes[1:], front.stream


@triton.jit
def _first_word(block: Block, planes: tl.tuple) -> tl.tensor:
    """Its sites that hold a rear."""
    return _any_species(named(planes[0])).even & tl.load(block.tables.sites)


@triton.jit
def _ahead(tape: Tape, pair: tl.tensor, rears: tl.tuple, next_rears: tl.tuple, first_word: tl.tensor) -> Pair:
    """The rears that would block the pair's. After the last site comes an empty cell, or on a ring cell 0."""
    is_last = 2 * pair + 2 == tape.words
    ahead = Pair(_any_species(rears).odd, tl.where(is_last, first_word >> 1, _any_species(next_rears).even))
    if pair == tape.last_site.word // 2:
        last_site = on_last_site(tape, tape.first_bits)
        mirror = on_last_site(tape, tl.where(tape.is_ring, first_word & tape.first_bits, 0))
        ahead = Pair(without(ahead.even, last_site.even) | mirror.even, without(ahead.odd, last_site.odd) | mirror.odd)
    return ahead


@triton.jit
def _any_species(rears: tl.tuple) -> Pair:
    occupied = rears[0]
    for k in tl.static_range(1, len(rears)):
        occupied = Pair(occupied.even | rears[k].even, occupied.odd | rears[k].odd)
    return occupied
