"""The arithmetic that the Numba and the Triton kernels share. The bodies keep to the rules of `kernels.gpu.translate`.

Every move exchanges the contents of two places, one *behind* the other. On a bond they are a site and the site that
would block it: a particle and a hole make a hop, a hole and a particle a backward hop, and two particles an overtaking.
In an arrival the place behind is a reservoir that holds a particle, and in a departure the place ahead is an empty one.
So an attempt picks a kind of move and a site, and looks up the limit for the *pair* that it finds there.

Most sites under long particles hold no rear. So an attempt on the bonds picks a *tile*: a stretch of sites so short
that it holds at most one rear. The attempt's site is that rear's, and with none it fails. Where particles have the size
1, or can hop back, a tile is one site.

Every back end must draw the same words, by this contract. A lattice's attempts in each leg are cut into *bursts*, and
each burst has a random stream of its own. An attempt draws a word for its kind, one for its site or tile, one to meet
the limit, and if there are several species, one for the species that would arrive.
"""

from typing import NamedTuple

import numpy as np

from ....core.random import ATTEMPT_STREAMS
from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import Vector, cast, where
from ....kernels.cpu.streams import BitStream, next_bits, open_stream

BURST = 64  # attempts
WIDEST_TILE = 16  # sites, which a CPU searches in one step
SWEEPS_BETWEEN_LOOKS = 2  # for the profile. A sweep is as many attempts as there are sites.
EVERY_BOND = -1  # in place of the bond whose crossings are counted

# The kinds of move. The first two are arrivals, and the next two departures.
ENTRY = 0
ATTACH = 1
EXIT = 2
DETACH = 3
BOND = 4
KINDS = 5

NEVER = 0x80000000  # a draw that is below no limit
_BURST_BITS_IN_A_RUN = 40
_PURPOSE_BITS = 8  # of a counter's last word; the burst's high bits take the rest


class Lattice(NamedTuple):
    """What an attempt needs to know of its lattice. The first four are the limits of the kinds, each with those before.

    A random word picks one of n choices by the high half of its product with n. Where the low half is below 2³² mod n
    the attempt is void, so that every choice has just the same chance (Lemire 2019).
    """

    up_to_entry: Vector  # uint32
    up_to_attach: Vector
    up_to_exit: Vector
    up_to_detach: Vector
    slots: Vector  # the choices among the tiles, of which a fast one has several
    void_slots: Vector
    void_sites: Vector
    length: Vector  # int32
    reach: Vector  # how far ahead lies the rear that would block a particle
    first_site: Vector  # of the bonds. It is negative where a long particle near the entrance can hop back.
    last_site: Vector
    tile: Vector  # the sites in each but the last


class Words(NamedTuple):
    """An attempt's random words, in uint32. Those that meet limits are halved."""

    for_kind: Vector
    for_choice: Vector
    for_limit: Vector


class Attempt(NamedTuple):
    kind: Vector  # int32
    choice: Vector  # int32: a slot on a bond, and else a site
    draw: Vector  # uint32, which must be below the limit


class Crossing(NamedTuple):
    bond: Vector  # int32
    sign: Vector  # int32: 1 forward, −1 backward, or 0 if nothing crossed on balance


@inline
def first_burst(earlier_runs: int) -> int:
    """A lattice's bursts are numbered on from here, through all the legs of a run."""
    return earlier_runs << _BURST_BITS_IN_A_RUN


@inline
def open_burst(seed: np.uint64, number: Vector, key: Vector, burst: Vector) -> BitStream:
    """`burst` is int64."""
    purpose = cast((burst >> 32 << _PURPOSE_BITS) + ATTEMPT_STREAMS, np.uint64)
    x, y, z, _ = open_stream(seed, number, key, cast(burst, np.uint32), purpose)
    return x, y, z


@inline
def draw_words(stream: BitStream) -> tuple[Words, BitStream]:
    kind_word, stream = next_bits(stream)
    choice_word, stream = next_bits(stream)
    limit_word, stream = next_bits(stream)
    return Words(kind_word >> 1, choice_word, limit_word >> 1), stream


@inline
def kind_of(lattice: Lattice, words: Words) -> Vector:
    kind = where(words.for_kind < lattice.up_to_detach, DETACH, lattice.length * 0 + BOND)
    kind = where(words.for_kind < lattice.up_to_exit, EXIT, kind)
    kind = where(words.for_kind < lattice.up_to_attach, ATTACH, kind)
    return where(words.for_kind < lattice.up_to_entry, ENTRY, kind)


@inline
def attempt_of(lattice: Lattice, kind: Vector, words: Words) -> Attempt:
    is_bond = kind == BOND
    choices = where(is_bond, lattice.slots, cast(lattice.length, np.uint32))
    choice = cast(cast(words.for_choice, np.uint64) * cast(choices, np.uint64) >> 32, np.int32)
    choice = where(kind == ENTRY, 0, where(kind == EXIT, lattice.length - 1, choice))
    is_void = words.for_choice * choices < where(is_bond, lattice.void_slots, lattice.void_sites)
    return Attempt(kind, choice, where(is_void, NEVER, words.for_limit))


@inline
def ends_of_tile(lattice: Lattice, tile: Vector) -> tuple[Vector, Vector]:
    """Its first site and its last."""
    first = lattice.first_site + tile * lattice.tile
    return first, min(first + lattice.tile - 1, lattice.last_site)


@inline
def site_ahead(lattice: Lattice, site: Vector, is_ring: bool) -> Vector:
    """The one that would block a particle. Past the end of a lane lie empty cells."""
    ahead = site + lattice.reach
    if is_ring:
        ahead = where(ahead >= lattice.length, ahead - lattice.length, ahead)
    return ahead


@inline
def crossing_of(kind: Vector, site: Vector, ahead: Vector, length: Vector, pair: Vector, symbol_bits: int) -> Crossing:
    """For the pair that moved, which is 0 if none did."""
    was_behind = cast(pair >> symbol_bits != 0, np.int32)
    was_ahead = cast(pair & (1 << symbol_bits) - 1 != 0, np.int32)
    sign = where((kind == BOND) | (kind == EXIT), was_behind - was_ahead, 0)
    before_ahead = where(ahead == 0, length, ahead) - 1
    return Crossing(where(sign < 0, before_ahead, site), sign)
