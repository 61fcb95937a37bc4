"""The tallies of `Records`, for a warp whose lattices are the replicas of one block.

No two threads share a count. They add atomically only because a thread then need not wait for the old value.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ... import records
from .. import attempts
from ..attempts import Crossing
from .road import Options, Road, beside, symbol_at

REPLICAS = tl.constexpr(records.REPLICAS)
KINDS = tl.constexpr(attempts.KINDS)


class Tallies(NamedTuple):
    """The last three of the `Records`. Inside a kernel, each thread points to its own first count."""

    stays: tl.tensor
    moves: tl.tensor
    flows: tl.tensor


@triton.jit
def own_tallies(
    tallies: Tallies, position: tl.tensor, species: tl.tensor, sites: tl.tensor, OPTIONS: Options
) -> Tallies:
    block = position // REPLICAS
    replica = position % REPLICAS
    return Tallies(
        stays=tallies.stays + block * (species + 1) * sites * REPLICAS + replica,
        moves=tallies.moves + (position * KINDS << 2 * OPTIONS.symbol_bits),
        flows=tallies.flows + block * sites * REPLICAS + replica,
    )


@triton.jit
def count_move(tallies: Tallies, kind: tl.tensor, pair: tl.tensor, is_wanted: tl.tensor, OPTIONS: Options) -> None:
    tl.atomic_add(tallies.moves + (kind << 2 * OPTIONS.symbol_bits | pair), 1, is_wanted, sem="relaxed")


@triton.jit
def count_flow(tallies: Tallies, crossing: Crossing) -> None:
    flow = tallies.flows + crossing.bond.to(tl.int64) * REPLICAS
    tl.atomic_add(flow, crossing.sign.to(tl.int64), crossing.sign != 0, sem="relaxed")


@triton.jit
def count_stays(
    tallies: Tallies, road: Road, species: tl.tensor, sites: tl.tensor, is_wanted: tl.tensor, OPTIONS: Options
) -> None:
    """Take one look."""
    for site in range(tl.max(road.length)):
        symbol = symbol_at(road, site, is_wanted)
        is_blocked = (symbol != 0) & (symbol_at(road, beside(road, site, road.reach, OPTIONS), is_wanted) != 0)
        tl.atomic_add(tallies.stays + ((symbol - 1) * sites + site) * REPLICAS, 1, symbol != 0, sem="relaxed")
        tl.atomic_add(tallies.stays + (species * sites + site) * REPLICAS, 1, is_blocked, sem="relaxed")
