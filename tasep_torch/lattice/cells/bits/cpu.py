"""The cell bits in Numba. A vector holds one word of each of a block's lanes."""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline, kernel, uncounted
from ....kernels.cpu.simd import Vector, align_stack, any_lane, arange, full, repeat, scalars
from ....kernels.cpu.streams import BitStream, next_bits
from ....kernels.cpu.threads import HALT, ROWS_DONE
from ..records import NO_STOP, BlockArrays, Legs, Records
from .coins import FIRST_DIGITS, Pair, hop, open_coins, open_ties, with_coin, with_next_digit, without
from .counters import Counters, carry_up_to, count_of, new_counters, place_of_next
from .packing import pack, unpack
from .tables import Tables
from .tape import BITS, LANES, STEPS_BETWEEN_LOOKS, Place, Tape


class _Block(NamedTuple):
    """One block as it runs. Its arrays hold vectors."""

    seed: np.uint64
    lanes: Vector  # their numbers
    key: Vector
    earlier_runs: Vector
    planes: np.ndarray  # [species × words]
    occupied: np.ndarray  # [words], the sites that hold a rear of any species
    free: np.ndarray  # [words], those rears that have room to hop
    arriving: np.ndarray  # [species], the particles that hop out of the last word, into the next bit of the first
    entering: np.ndarray  # [species]
    leaving: np.ndarray  # [species], where the exit is tossed apart
    last_hops: Counters  # [species]
    stays: Counters  # [(species + 1) × words], or none


@kernel
def run_blocks(
    tape: Tape,
    tables: Tables,
    seed: np.uint64,
    blocks: BlockArrays,
    legs: Legs,
    records: Records,
    start: int,
    stop: int,
    signals: np.ndarray,
) -> None:
    """Run the blocks from `start` to `stop`. Their moves are the last hops of each species."""
    align_stack()
    species = tables.digits.shape[2]
    for index in range(start, stop):
        steps = legs.updates[index].sum()
        looks = steps // STEPS_BETWEEN_LOOKS if len(records.stays) else 0
        own_set = blocks.sets[index]
        lattices = slice(blocks.starts[index], blocks.starts[index] + blocks.counts[index])
        block = _new_block(tape, species, seed, blocks.indices[index], blocks.keys[index], legs.earlier, steps, looks)
        pack(tape, records.cells[lattices], scalars(block.planes))
        stream = open_coins(seed, block.lanes, block.key, block.earlier_runs)

        step = 0
        for leg in range(len(legs.stops)):
            own_tables = _tables_of_set(tables, own_set, legs.mixes[leg])
            stream = _run_steps(tape, own_tables, block, step, legs.updates[index, leg], stream, signals)
            step += legs.updates[index, leg]
            if legs.stops[leg] != NO_STOP:
                for k in range(species):
                    _add_by_lattice(tape, block.last_hops, k, step, records.crossings[lattices, legs.stops[leg]])
                if len(records.snapshots):
                    unpack(
                        tape, scalars(block.planes), records.snapshots, lattices.start, lattices.stop, legs.stops[leg]
                    )

        unpack(
            tape,
            scalars(block.planes),
            records.cells.reshape(len(records.cells), 1, -1),
            lattices.start,
            lattices.stop,
            0,
        )
        if len(records.stays):
            _add_stays(tape, block.stays, looks, records.stays[index])
            for k in range(species):
                _add_by_lattice(tape, block.last_hops, k, step, records.moves[lattices, k])


@inline
def _new_block(
    tape: Tape, species: int, seed: np.uint64, index: int, key: int, earlier_runs: int, steps: int, looks: int
) -> _Block:
    zero = full(LANES, 0, np.uint32)
    return _Block(
        seed=seed,
        lanes=arange(LANES, np.uint32) + index * LANES,
        key=zero + key,
        earlier_runs=zero + earlier_runs,
        planes=repeat(zero, species * tape.words),
        occupied=repeat(zero, tape.words),
        free=repeat(zero, tape.words),
        arriving=repeat(zero, species),
        entering=repeat(zero, species),
        leaving=repeat(zero, species),
        last_hops=new_counters(species, steps),
        stays=new_counters((species + 1) * tape.words if looks else 0, looks),
    )


@inline
def _tables_of_set(tables: Tables, own_set: int, mix: int) -> Tables:
    """Without their dimensions for the sets and the mixes."""
    return Tables(
        sites=tables.sites,
        digits=tables.digits[own_set],
        digit_counts=tables.digit_counts[own_set],
        entry_limits=tables.entry_limits[own_set, mix],
        exit_limits=tables.exit_limits[own_set],
    )


@uncounted
def _run_steps(
    tape: Tape, tables: Tables, block: _Block, first: int, steps: int, stream: BitStream, signals: np.ndarray
) -> BitStream:
    align_stack()
    for step in range(first, first + steps):
        if signals[HALT]:
            break
        _look_ahead(tape, tables.sites, block)
        if block.stays.words and (step + 1) % STEPS_BETWEEN_LOOKS == 0:
            _count_stays(tape, block, step // STEPS_BETWEEN_LOOKS)
        if not tape.is_ring:
            stream = _toss_entries(tape, block, tables.entry_limits, stream)
            stream = _toss_exits(tape, block, tables.exit_limits, stream)
        stream = _hop(tape, tables, block, step, stream)
        _finish_step(tape, block, step)
        signals[ROWS_DONE] += 1
    return stream


@inline
def _cell(tape: Tape, words: np.ndarray, place: Place) -> Vector:
    """One cell of every lattice, moved to their first bits."""
    return words[np.uint64(place.word)] >> place.bit & tape.first_bits


@inline
def _flip_cell(words: np.ndarray, place: Place, first_bits: Vector) -> None:
    words[np.uint64(place.word)] ^= first_bits << place.bit


@inline
def _after(tape: Tape, place: Place) -> Place:
    if place.word + 1 == tape.words:
        return Place(place.bit + 1, 0)
    return Place(place.bit, place.word + 1)


@inline
def _look_ahead(tape: Tape, sites: np.ndarray, block: _Block) -> None:
    """Find the occupied sites, and the particles that are free."""
    words = np.uint64(tape.words)
    planes, occupied, free = block.planes, block.occupied, block.free
    for word in range(words):
        any_species = planes[word]
        for place in range(word + words, np.uint64(len(planes)), words):
            any_species |= planes[place]
        occupied[word] = any_species & sites[word]
    if tape.is_ring:
        site = Place(0, 0)
        mirror = tape.first_spare
        for _ in range(tape.reach):
            _flip_cell(occupied, mirror, _cell(tape, occupied, site))
            site = _after(tape, site)
            mirror = _after(tape, mirror)

    bits_ahead, words_ahead = tape.at_reach
    for word in range(tape.words - words_ahead):
        free[word] = without(occupied[word] & sites[word], occupied[word + words_ahead] >> bits_ahead)
    for word in range(tape.words - words_ahead, tape.words):
        ahead = occupied[word + words_ahead - tape.words] >> bits_ahead >> 1
        free[word] = without(occupied[word] & sites[word], ahead)


@inline
def _toss_entries(tape: Tape, block: _Block, limits: np.ndarray, stream: BitStream) -> BitStream:
    taken = full(LANES, 0, np.uint32)
    site = Place(0, 0)
    for _ in range(tape.reach):
        taken |= _cell(tape, block.occupied, site)
        site = _after(tape, site)
    stream = _toss_at_an_end(tape, limits, stream, block.entering)
    for k in range(len(limits)):
        up_to_this_species = block.entering[k]
        block.entering[k] = without(up_to_this_species, taken)
        taken |= up_to_this_species
    return stream


@inline
def _toss_exits(tape: Tape, block: _Block, limits: np.ndarray, stream: BitStream) -> BitStream:
    stream = _toss_at_an_end(tape, limits, stream, block.leaving)
    for k in range(len(limits)):
        block.leaving[k] &= _cell(tape, block.planes[k * tape.words :], tape.last_site)
    return stream


@inline
def _toss_at_an_end(tape: Tape, limits: np.ndarray, start: BitStream, heads: np.ndarray) -> BitStream:
    """A coin for each lattice and limit. All the limits meet the same words."""
    stream = start
    for first in range(0, len(limits), 2):
        second = min(first + 1, len(limits) - 1)
        stream = start
        first_heads = second_heads = full(LANES, 0, np.uint32)
        bit = full(LANES, 1, np.uint32)
        for _ in range(tape.lattices_in_a_lane):
            word, stream = next_bits(stream)
            first_heads = with_coin(first_heads, word, limits[np.uint64(first)], bit)
            second_heads = with_coin(second_heads, word, limits[np.uint64(second)], bit)
            bit <<= tape.bits % BITS
        heads[first] = first_heads
        heads[second] = second_heads
    return stream


@inline
def _hop(tape: Tape, tables: Tables, block: _Block, step: int, stream: BitStream) -> BitStream:
    """Move the free particles whose coins are heads.

    The coins of two species fit in registers. Running the race again for the next two is quicker than keeping it.
    """
    species = len(block.arriving)
    start = stream
    for first in range(0, species, 2):
        second = min(first + 1, species - 1)
        stream = start
        first_arriving = second_arriving = full(LANES, 0, np.uint32)
        for pair in range(tape.words // 2):
            first_heads, second_heads, stream = _race(tables, block, step, pair, first, second, stream)
            first_arriving = _hop_in_pair(tape, tables, block, pair, first, first_heads, first_arriving)
            if second != first:
                second_arriving = _hop_in_pair(tape, tables, block, pair, second, second_heads, second_arriving)
        block.arriving[second] = second_arriving
        block.arriving[first] = first_arriving
    return stream


@inline
def _race(
    tables: Tables, block: _Block, step: int, pair: int, first: int, second: int, stream: BitStream
) -> tuple[Pair, Pair, BitStream]:
    """The coins of two species."""
    first_digits = tables.digits[np.uint64(pair), np.uint64(first)]
    second_digits = tables.digits[np.uint64(pair), np.uint64(second)]
    first_heads = _digit(first_digits, 0)
    second_heads = _digit(second_digits, 0)
    free = _pair(block.free, 0, pair)
    tied = free.even | free.odd
    digit_count = int(tables.digit_counts[np.uint64(pair)])

    for digit in range(1, min(digit_count, FIRST_DIGITS) + 1):
        word, stream = next_bits(stream)
        tied &= word
        first_heads = with_next_digit(first_heads, tied, _digit(first_digits, digit))
        second_heads = with_next_digit(second_heads, tied, _digit(second_digits, digit))

    if digit_count > FIRST_DIGITS and any_lane(tied != 0):
        own_stream = open_ties(block.seed, block.lanes, block.key, block.key * 0 + step, block.earlier_runs, pair)
        for digit in range(FIRST_DIGITS + 1, digit_count + 1):
            word, own_stream = next_bits(own_stream)
            tied &= word
            first_heads = with_next_digit(first_heads, tied, _digit(first_digits, digit))
            second_heads = with_next_digit(second_heads, tied, _digit(second_digits, digit))
            if not any_lane(tied != 0):
                break
    return first_heads, second_heads, stream


@inline
def _digit(digits: np.ndarray, digit: int) -> Pair:
    row = np.uint64(digit)
    return Pair(full(LANES, digits[row, 0], np.uint32), full(LANES, digits[row, 1], np.uint32))


@inline
def _pair(words: np.ndarray, start: int, pair: int) -> Pair:
    even = np.uint64(start + 2 * pair)
    return Pair(words[even], words[even + np.uint64(1)])


@inline
def _hop_in_pair(
    tape: Tape, tables: Tables, block: _Block, pair: int, species: int, heads: Pair, arriving: Vector
) -> Vector:
    """Gives the particles that hop out of it."""
    plane = species * tape.words
    rears, leaving = hop(
        _pair(block.planes, plane, pair), _pair(tables.sites, 0, pair), _pair(block.free, 0, pair), heads, arriving
    )
    even = np.uint64(plane + 2 * pair)
    block.planes[even] = rears.even
    block.planes[even + np.uint64(1)] = rears.odd
    return leaving


@inline
def _finish_step(tape: Tape, block: _Block, step: int) -> None:
    """Make the hops that the pairs have left, and count those from the last site."""
    last_hops = block.last_hops
    place = place_of_next(last_hops, step)
    for k in range(len(block.arriving)):
        plane = block.planes[k * tape.words :]
        plane[0] |= block.arriving[k] << 1 | block.entering[k]
        _flip_cell(plane, tape.last_site, block.leaving[k])
        _flip_cell(plane, tape.first_spare, block.leaving[k])
        past_the_end = _cell(tape, plane, tape.first_spare)
        last_hops.pending[place + k] = past_the_end
        if tape.is_ring:
            _flip_cell(plane, tape.first_spare, past_the_end)
            plane[0] |= past_the_end
    carry_up_to(last_hops, place)


@inline
def _count_stays(tape: Tape, block: _Block, looks: int) -> None:
    stays = block.stays
    place = place_of_next(stays, looks)
    for word in range(len(block.planes)):
        stays.pending[place + word] = block.planes[word]
    for word in range(tape.words):
        stays.pending[place + len(block.planes) + word] = without(block.occupied[word], block.free[word])
    carry_up_to(stays, place)


@inline
def _add_stays(tape: Tape, stays: Counters, looks: int, totals: np.ndarray) -> None:
    """To totals [species + 1, sites, lanes]."""
    sum_of_lattices = repeat(full(LANES, 0, np.int64), 1)
    by_lane = scalars(sum_of_lattices)[0]
    for row in range(len(totals)):
        for site in range(tape.length):
            own_bit, word = divmod(site, tape.words)
            sum_of_lattices[0] = full(LANES, 0, np.int64)
            for bit in range(own_bit, BITS, tape.bits):
                sum_of_lattices[0] += count_of(stays, row * tape.words + word, bit, looks)
            for lane in range(LANES):
                totals[row, site, lane] += by_lane[lane]


@inline
def _add_by_lattice(tape: Tape, last_hops: Counters, species: int, steps: int, totals: np.ndarray) -> None:
    """To totals [the block's lattices]."""
    counts = repeat(full(LANES, 0, np.int64), 1)
    by_lane = scalars(counts)[0]
    for first in range(min(tape.lattices_in_a_lane, len(totals))):
        counts[0] = count_of(last_hops, species, first * tape.bits, steps)
        for lane, lattice in enumerate(range(first, len(totals), tape.lattices_in_a_lane)):
            totals[lattice] += by_lane[lane]
