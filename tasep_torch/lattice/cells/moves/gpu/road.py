"""The cells of each thread's lattice, and how an attempt changes them."""

from typing import NamedTuple

import triton
import triton.language as tl

from .. import attempts

EXIT = tl.constexpr(attempts.EXIT)
BOND = tl.constexpr(attempts.BOND)


class Options(NamedTuple):
    """What the kernel must know as it compiles."""

    symbol_bits: tl.constexpr
    is_ring: tl.constexpr
    has_slots: tl.constexpr
    has_long_particles: tl.constexpr
    widest_tile: tl.constexpr
    has_tallies: tl.constexpr


class Road(NamedTuple):
    cells: tl.tensor  # points to site 0
    length: tl.tensor
    reach: tl.tensor


class Move(NamedTuple):
    """An attempt, with its places found."""

    kind: tl.tensor
    behind: tl.tensor  # a site
    ahead: tl.tensor  # the same site, unless the move is on a bond
    arriving: tl.tensor  # the symbol in its reservoir
    limits: tl.tensor  # points to its row
    draw: tl.tensor


@triton.jit
def exchange(road: Road, move: Move, is_wanted: tl.tensor, OPTIONS: Options) -> tl.tensor:
    """Gives the pair that moved, or 0 if the attempt failed."""
    is_arrival = move.kind < EXIT
    is_bond = move.kind == BOND
    has_cell_ahead = is_arrival | is_bond
    behind = tl.where(is_arrival, move.arriving, symbol_at(road, move.behind, is_wanted & ~is_arrival))
    ahead = symbol_at(road, move.ahead, is_wanted & has_cell_ahead)
    pair = behind << OPTIONS.symbol_bits | ahead
    succeeds = is_wanted & (move.draw < tl.load(move.limits + pair))

    site_behind = move.behind
    site_ahead = move.ahead
    if OPTIONS.has_long_particles:
        succeeds &= ~_is_crowded(road, move.ahead, succeeds & is_arrival, OPTIONS)
        # A long particle that changes places with a hole moves by only one cell.
        site_ahead = tl.where(is_bond & (ahead == 0), beside(road, move.behind, 1, OPTIONS), site_ahead)
        site_behind = tl.where(is_bond & (behind == 0), beside(road, move.ahead, -1, OPTIONS), site_behind)
    tl.store(road.cells + site_behind, ahead, succeeds & ~is_arrival)
    tl.store(road.cells + site_ahead, behind, succeeds & has_cell_ahead)
    return tl.where(succeeds, pair, 0)


@triton.jit
def symbol_at(road: Road, site: tl.tensor, is_wanted: tl.tensor) -> tl.tensor:
    """Past the ends of a lane lie empty cells."""
    return tl.load(road.cells + site, is_wanted & (site >= 0) & (site < road.length), 0).to(tl.int32)


@triton.jit
def rear_in_tile(road: Road, first: tl.tensor, last: tl.tensor, is_wanted: tl.tensor, OPTIONS: Options) -> tl.tensor:
    """Its site, or the tile's last site if there is none."""
    found = last
    for offset in tl.static_range(OPTIONS.widest_tile - 1):
        site = first + offset
        found = tl.where(tl.load(road.cells + site, is_wanted & (site < last), 0) != 0, site, found)
    return found


@triton.jit
def beside(road: Road, site: tl.tensor, offset: tl.tensor, OPTIONS: Options) -> tl.tensor:
    """For an offset of at most a ring's length."""
    other = site + offset
    if OPTIONS.is_ring:
        other += tl.where(other < 0, road.length, tl.where(other >= road.length, -road.length, 0))
    return other


@triton.jit
def _is_crowded(road: Road, site: tl.tensor, is_wanted: tl.tensor, OPTIONS: Options) -> tl.tensor:
    """Whether a particle that arrived here would overlap another. The loop is empty unless some thread asks."""
    reach = tl.where(is_wanted, road.reach, 0)
    symbols = tl.zeros_like(site)
    for offset in range(1, tl.max(reach)):
        symbols |= symbol_at(road, beside(road, site, offset, OPTIONS), offset < reach)
        symbols |= symbol_at(road, beside(road, site, -offset, OPTIONS), offset < reach)
    return symbols != 0
