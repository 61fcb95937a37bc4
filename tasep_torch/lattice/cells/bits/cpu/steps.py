"""Steps of one team. A *sweep* takes a couple of species through one step, pair by pair."""

from typing import NamedTuple

import numpy as np

from .....kernels.cpu.jit import inline, uncounted
from .....kernels.cpu.simd import Vector, align_stack, repeat
from .....kernels.cpu.streams import BitStream
from .....kernels.cpu.threads import HALT, ROWS_DONE
from ..coins import Pair, hop, without
from ..tape import STEPS_BETWEEN_LOOKS, Place, Tape
from .counters import Counters, carry_up_to, new_counters, place_of_next
from .lanes import load_pair, no_bits, store_pair
from .tosses import Couple, Odds, Source, couple_from, race, toss_at_an_end


class State(NamedTuple):
    """One team as it runs. Its arrays hold vectors.

    `occupied` has two rows, of the sites that hold a rear of any species. Each step reads one and fills the other.
    After a row come its first words again, one bit on, so that a particle always finds the word ahead further on.
    """

    planes: np.ndarray  # [species × words]
    occupied: np.ndarray
    arriving: np.ndarray  # [species], the particles that hop out of the last word, into the next bit of the first
    entering: np.ndarray  # [species]
    leaving: np.ndarray  # [species], where the exit is tossed apart
    last_hops: Counters  # [species]
    stays: Counters  # [(species + 1) × words], or none


class _Step(NamedTuple):
    number: int
    before: int  # where its row of `occupied` begins
    after: int  # and that of the next step


@inline
def new_state(tape: Tape, species: int, steps: int, looks: int) -> State:
    return State(
        planes=repeat(no_bits(), species * tape.words),
        occupied=repeat(no_bits(), 2 * (tape.words + tape.at_reach.word)),
        arriving=repeat(no_bits(), species),
        entering=repeat(no_bits(), species),
        leaving=repeat(no_bits(), species),
        last_hops=new_counters(species, steps),
        stays=new_counters((species + 1) * tape.words if looks else 0, looks),
    )


@inline
def find_occupied(tape: Tape, sites: np.ndarray, state: State) -> None:
    """For step 0."""
    for plane in range(0, len(state.planes), tape.words):
        for word in range(tape.words):
            state.occupied[word] |= state.planes[plane + word] & sites[word]


@uncounted
def run_steps(
    tape: Tape,
    sites: np.ndarray,
    source: Source,
    odds: Odds,
    entry_limits: np.ndarray,
    state: State,
    first: int,
    steps: int,
    stream: BitStream,
    signals: np.ndarray,
) -> BitStream:
    align_stack()
    row = len(state.occupied) // 2
    for number in range(first, first + steps):
        if signals[HALT]:
            break
        before = row * (number & 1)
        step = _Step(number, before, after=row - before)
        _extend_occupied(tape, state.occupied, step)
        if state.stays.words and (number + 1) % STEPS_BETWEEN_LOOKS == 0:
            _count_stays(tape, state, step)
        if not tape.is_ring:
            stream = _toss_entries(tape, state, step, entry_limits, stream)
            stream = _toss_exits(tape, state, odds.exit_limits, stream)
        start = stream
        for species in range(0, odds.species, 2):
            stream = _sweep(tape, sites, source, odds, state, step, couple_from(species, odds.species), start)
        _finish_step(tape, sites, state, step)
        signals[ROWS_DONE] += 1
    return stream


@inline
def _cell(tape: Tape, words: np.ndarray, row: int, place: Place) -> Vector:
    """One cell of every lattice, moved to their first bits. `row` is where the plane begins among the words."""
    return words[np.uint64(row + place.word)] >> place.bit & tape.first_bits


@inline
def _flip_cell(words: np.ndarray, row: int, place: Place, first_bits: Vector) -> None:
    words[np.uint64(row + place.word)] ^= first_bits << place.bit


@inline
def _after(tape: Tape, place: Place) -> Place:
    if place.word + 1 == tape.words:
        return Place(place.bit + 1, 0)
    return Place(place.bit, place.word + 1)


@inline
def _extend_occupied(tape: Tape, occupied: np.ndarray, step: _Step) -> None:
    """Mirror a ring's first sites in its spare cells, and repeat the first words."""
    if tape.is_ring:
        site = Place(0, 0)
        mirror = tape.first_spare
        for _ in range(tape.reach):
            _flip_cell(occupied, step.before, mirror, _cell(tape, occupied, step.before, site))
            site = _after(tape, site)
            mirror = _after(tape, mirror)
    for word in range(step.before, step.before + tape.at_reach.word):
        occupied[np.uint64(word + tape.words)] = occupied[np.uint64(word)] >> 1


@inline
def _ahead(tape: Tape, state: State, step: _Step, even: int) -> Pair:
    """The rears that would block those of a pair."""
    words = load_pair(state.occupied, step.before + even + tape.at_reach.word)
    return Pair(words.even >> tape.at_reach.bit, words.odd >> tape.at_reach.bit)


@inline
def _toss_entries(tape: Tape, state: State, step: _Step, limits: np.ndarray, stream: BitStream) -> BitStream:
    taken = no_bits()
    site = Place(0, 0)
    for _ in range(tape.reach):
        taken |= _cell(tape, state.occupied, step.before, site)
        site = _after(tape, site)
    stream = toss_at_an_end(tape, limits, stream, state.entering)
    for k in range(len(limits)):
        up_to_this_species = state.entering[k]
        state.entering[k] = without(up_to_this_species, taken)
        taken |= up_to_this_species
    return stream


@inline
def _toss_exits(tape: Tape, state: State, limits: np.ndarray, stream: BitStream) -> BitStream:
    stream = toss_at_an_end(tape, limits, stream, state.leaving)
    for k in range(len(limits)):
        state.leaving[k] &= _cell(tape, state.planes, k * tape.words, tape.last_site)
    return stream


@inline
def _sweep(
    tape: Tape,
    all_sites: np.ndarray,
    source: Source,
    odds: Odds,
    state: State,
    step: _Step,
    couple: Couple,
    stream: BitStream,
) -> BitStream:
    """Move the free particles whose coins are heads."""
    first_arriving = second_arriving = no_bits()
    for pair in range(tape.words // 2):
        even = 2 * pair
        sites = load_pair(all_sites, even)
        here = load_pair(state.occupied, step.before + even)
        ahead = _ahead(tape, state, step, even)
        free = Pair(without(here.even & sites.even, ahead.even), without(here.odd & sites.odd, ahead.odd))
        heads, stream = race(source, odds, couple, step.number, pair, free, stream)

        first_place = couple.first * tape.words + even
        second_place = couple.second * tape.words + even
        first, first_arriving = hop(load_pair(state.planes, first_place), sites, free, heads.first, first_arriving)
        second, second_arriving = hop(load_pair(state.planes, second_place), sites, free, heads.second, second_arriving)
        store_pair(state.planes, first_place, first)
        store_pair(state.planes, second_place, second)

        occupied = Pair((first.even | second.even) & sites.even, (first.odd | second.odd) & sites.odd)
        if couple.first:
            by_earlier_species = load_pair(state.occupied, step.after + even)
            occupied = Pair(occupied.even | by_earlier_species.even, occupied.odd | by_earlier_species.odd)
        store_pair(state.occupied, step.after + even, occupied)
    state.arriving[np.uint64(couple.first)] = first_arriving
    state.arriving[np.uint64(couple.second)] = second_arriving
    return stream


@inline
def _finish_step(tape: Tape, sites: np.ndarray, state: State, step: _Step) -> None:
    """Make the hops that the sweeps have left, and count those from the last site."""
    planes, occupied, last_hops = state.planes, state.occupied, state.last_hops
    place = place_of_next(last_hops, step.number)
    for k in range(len(state.arriving)):
        plane = k * tape.words
        into_first_word = state.arriving[k] << 1 | state.entering[k]
        planes[np.uint64(plane)] |= into_first_word
        _flip_cell(planes, plane, tape.last_site, state.leaving[k])
        _flip_cell(planes, plane, tape.first_spare, state.leaving[k])
        _flip_cell(occupied, step.after, tape.last_site, state.leaving[k])
        past_the_end = _cell(tape, planes, plane, tape.first_spare)
        last_hops.pending[np.uint64(place + k)] = past_the_end
        if tape.is_ring:
            _flip_cell(planes, plane, tape.first_spare, past_the_end)
            planes[np.uint64(plane)] |= past_the_end
            into_first_word |= past_the_end
        occupied[np.uint64(step.after)] |= into_first_word & sites[0]
    carry_up_to(last_hops, place)


@inline
def _count_stays(tape: Tape, state: State, step: _Step) -> None:
    """No count of a spare cell is read."""
    stays = state.stays
    place = place_of_next(stays, step.number // STEPS_BETWEEN_LOOKS)
    for word in range(len(state.planes)):
        stays.pending[np.uint64(place + word)] = state.planes[word]
    for even in range(0, tape.words, 2):
        here = load_pair(state.occupied, step.before + even)
        ahead = _ahead(tape, state, step, even)
        store_pair(stays.pending, place + len(state.planes) + even, Pair(here.even & ahead.even, here.odd & ahead.odd))
    carry_up_to(stays, place)
