"""Steps of any tape, whose planes lie in memory. Each sweep takes a few species, and draws the step's words again."""

import triton
import triton.language as tl

from ..coins import Pair
from ..tape import Tape
from .memory import load_pair, no_bits, row, store_pair
from .sweep import (
    Block,
    begin_step,
    begin_sweep,
    end_step,
    end_sweep,
    load_rears,
    look_at_pair,
    sites_of,
    store_rears,
    sweep_pair,
)
from .tosses import odds_of


@triton.jit
def run_in_memory(
    block: Block,
    first_step: tl.tensor,
    stop_step: tl.tensor,
    stream: tl.tuple,
    occupied: tl.tensor,
    SPECIES: tl.constexpr,
    LOOKS: tl.constexpr,
) -> tl.tuple:
    """Gives the stream after these steps. `occupied` is room for one plane."""
    tape = block.tape
    first_pair = tl.zeros([], tl.int32)
    for number in tl.range(first_step, stop_step, disable_licm=True):
        step = begin_step(block, number, LOOKS)
        _find_occupied(block, occupied, SPECIES)
        taken = _mirror_first_sites(tape, occupied)
        start = stream
        for first in tl.range(0, block.planes, SPECIES, disable_licm=True):
            odds = odds_of(block.tables, block.planes, first, SPECIES)
            sweep, front, taken = begin_sweep(block, step, odds, first, taken, start)
            for pair in range(tape.words // 2):
                rears = load_rears(block, first, pair, SPECIES)
                ahead = Pair(_ahead(tape, occupied, 2 * pair), _ahead(tape, occupied, 2 * pair + 1))
                here = load_pair(occupied, pair)
                if step.is_look:
                    look_at_pair(block, step, first, pair, rears, here, ahead)
                rears, front = sweep_pair(block, sweep, pair, rears, here, ahead, front)
                store_rears(block, first, pair, rears)
            first_rears = load_rears(block, first, first_pair, SPECIES)
            store_rears(block, first, first_pair, end_sweep(block, sweep, front, first_rears))
            stream = front.stream
        end_step(block, step, SPECIES)
    return stream


@triton.jit
def _find_occupied(block: Block, occupied: tl.tensor, SPECIES: tl.constexpr) -> None:
    """The sites that hold a rear of any species."""
    for pair in range(block.tape.words // 2):
        even = no_bits()
        odd = no_bits()
        for first in range(0, block.planes, SPECIES):
            rears = load_rears(block, first, pair, SPECIES)
            for k in tl.static_range(SPECIES):
                even |= rears[k].even
                odd |= rears[k].odd
        sites = sites_of(block, pair)
        store_pair(occupied, pair, Pair(even & sites.even, odd & sites.odd))


@triton.jit
def _mirror_first_sites(tape: Tape, occupied: tl.tensor) -> tl.tensor:
    """A ring's spare cells get them. Gives the lattices that have a rear there, which would block an entry."""
    taken = no_bits()
    for site in range(tape.reach):
        rears = tl.load(row(occupied, site % tape.words)) >> site // tape.words & tape.first_bits
        taken |= rears
        if tape.is_ring:
            spare = tape.length + site
            mirror = row(occupied, spare % tape.words)
            tl.store(mirror, tl.load(mirror) | rears << spare // tape.words)
    return taken


@triton.jit
def _ahead(tape: Tape, occupied: tl.tensor, word: tl.tensor) -> tl.tensor:
    """The rears that would block those of this word."""
    word_ahead = word + tape.at_reach.word
    wraps = (word_ahead >= tape.words).to(tl.int32)
    return tl.load(row(occupied, word_ahead - wraps * tape.words)) >> tape.at_reach.bit >> wraps
