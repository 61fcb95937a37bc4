"""The walk back through a segment in Triton. Each thread has one lattice, and a program's lattices have the same set.

See `gradients` for the method. The adjoints and the sums of a `Walk` come with their lattices last.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ....kernels.gpu import launch
from ....kernels.gpu.streams import next_word
from ....kernels.gpu.translate import to_triton
from .. import records
from ..gradients import step
from ..records import Lattices
from .waits import open_block, to_species

BLOCK = tl.constexpr(records.BLOCK)
WARP = tl.constexpr(launch.WARP)

pass_back = to_triton(step.pass_back)
wait_of = to_triton(step.wait_of)

_ANY_VALUE = ["seed", "count", "first_row", "end_row", "tape_blocks", "species_count", "sites"]


class WalkTensors(NamedTuple):
    """Those of a `Walk`, the tables that go with them, and room to work in."""

    tape: tl.tensor
    waiting_weights: tl.tensor
    blocked_weights: tl.tensor
    row_adjoints: tl.tensor  # [width + gap, lattices]
    hop_sums: tl.tensor  # [species, sites, lattices]
    widths: tl.tensor
    waits: tl.tensor  # float64, [BLOCK, lattices]


class _Walker(NamedTuple):
    """A thread's lattice, and the sizes that it needs to find its places in the tensors."""

    position: tl.tensor
    number: tl.tensor
    set: tl.tensor
    width: tl.tensor
    count: tl.tensor
    species_count: tl.tensor
    sites: tl.tensor


@triton.jit(do_not_specialize=[*_ANY_VALUE, "gap"])
def walk_back_open(
    entry_sums: tl.tensor,
    walk: WalkTensors,
    lattices: Lattices,
    thresholds: tl.tensor,
    seed: tl.uint64,
    count: tl.int64,
    first_row: tl.tensor,
    end_row: tl.tensor,
    tape_blocks: tl.tensor,
    species_count: tl.tensor,
    sites: tl.tensor,
    gap: tl.tensor,
    SEARCH_DEPTH: tl.constexpr,
) -> None:
    walker = _locate(walk, lattices, count, species_count, sites)
    row = walk.row_adjoints + walker.position
    zero = tl.zeros([WARP], tl.float64)
    entry_sum = tl.load(entry_sums + walker.position)

    for particle in range(end_row - 1, first_row - 1, -1):
        species_word, entry_word, _ = open_block(seed, walker.number, particle, 0)
        species = to_species(species_word, thresholds + (walker.set << SEARCH_DEPTH), SEARCH_DEPTH)
        tape = walk.tape + (walker.position * (end_row - first_row) + particle - first_row) * tape_blocks
        from_later_hop = zero
        for block in range((walker.width - 1) // BLOCK, -1, -1):
            hops = _draw_waits(walk, walker, seed, particle, block)
            bits = tl.load(tape + block)
            for hop in range(hops - 1, -1, -1):
                site = block * BLOCK + hop
                adjoint = tl.load(row + site * count) + from_later_hop
                passed = _undo_hop(walk, walker, site, species, adjoint, bits, hop)
                tl.store(row + (site + gap) * count, passed.to_leader)
                from_later_hop = passed.to_arrival
        entry_sum += from_later_hop * wait_of(entry_word)
        for column in range(gap - 1):
            tl.store(row + column * count, zero)
        tl.store(row + (gap - 1) * count, from_later_hop)
    tl.store(entry_sums + walker.position, entry_sum)


@triton.jit(do_not_specialize=[*_ANY_VALUE, "ring_length", "site_offset"])
def walk_back_rings(
    history_adjoints: tl.tensor,
    walk: WalkTensors,
    lattices: Lattices,
    species: tl.tensor,
    holes: tl.tensor,
    seed: tl.uint64,
    count: tl.int64,
    first_row: tl.tensor,
    end_row: tl.tensor,
    tape_blocks: tl.tensor,
    species_count: tl.tensor,
    sites: tl.tensor,
    ring_length: tl.tensor,
    site_offset: tl.int64,
) -> None:
    """The rings have site rates. `history_adjoints` and `species` have their lattices last."""
    walker = _locate(walk, lattices, count, species_count, sites)
    row = walk.row_adjoints + walker.position
    own_holes = tl.load(holes + walker.set)

    for hop in range(end_row - 1, first_row - 1, -1):
        in_history = history_adjoints + hop % own_holes * count + walker.position
        tape = walk.tape + (walker.position * (end_row - first_row) + hop - first_row) * tape_blocks
        from_follower = tl.load(in_history)
        for block in range((walker.width - 1) // BLOCK, -1, -1):
            particles = _draw_waits(walk, walker, seed, hop, block)
            bits = tl.load(tape + block)
            for n in range(particles - 1, -1, -1):
                particle = block * BLOCK + n
                site = (hop + (ring_length - site_offset) * particle) % ring_length
                own_species = tl.load(species + particle * count + walker.position)
                adjoint = tl.load(row + particle * count) + from_follower
                passed = _undo_hop(walk, walker, site, own_species, adjoint, bits, n)
                tl.store(row + particle * count, passed.to_arrival)
                from_follower = passed.to_leader
        tl.store(in_history, from_follower)


@triton.jit
def _locate(
    walk: WalkTensors, lattices: Lattices, count: tl.tensor, species_count: tl.tensor, sites: tl.tensor
) -> _Walker:
    first = tl.program_id(0).to(tl.int64) * WARP
    position = first + tl.arange(0, WARP)
    number = tl.load(lattices.numbers + position).to(tl.int32)
    its_set = tl.load(lattices.sets + first)
    return _Walker(position, number, its_set, tl.load(walk.widths + its_set), count, species_count, sites)


@triton.jit
def _draw_waits(walk: WalkTensors, walker: _Walker, seed: tl.tensor, row: tl.tensor, block: tl.tensor) -> tl.tensor:
    """Those of one block, whose stream runs only forward. Gives their number."""
    stream = open_block(seed, walker.number, row, block).stream
    hops = tl.minimum(walker.width - block * BLOCK, BLOCK)
    for hop in range(hops):
        word, stream = next_word(stream)
        tl.store(walk.waits + hop * walker.count + walker.position, wait_of(word))
    return hops


@triton.jit
def _undo_hop(
    walk: WalkTensors,
    walker: _Walker,
    site: tl.tensor,
    species: tl.tensor,
    adjoint: tl.tensor,
    bits: tl.tensor,
    bit: tl.tensor,
) -> step.Passed:
    in_weights = (walker.set * walker.species_count + species) * walker.sites + site
    in_sums = (species.to(tl.int64) * walker.sites + site) * walker.count + walker.position
    wait = tl.load(walk.waits + bit * walker.count + walker.position)
    added = (adjoint + tl.load(walk.waiting_weights + in_weights)) * wait
    tl.atomic_add(walk.hop_sums + in_sums, added, sem="relaxed")  # so that the thread need not wait for the sum
    return pass_back(adjoint, (bits >> bit) & 1 != 0, tl.load(walk.blocked_weights + in_weights))
