"""The kernel that makes some bursts of one leg."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from .....kernels.gpu import launch
from .....kernels.gpu.streams import next_bits, open_stream
from .....kernels.gpu.translate import to_triton
from .. import attempts
from ..attempts import Lattice
from ..records import Lattices
from .road import BOND, EXIT, Move, Options, Road, exchange, rear_in_tile
from .tallies import Tallies, count_flow, count_move, count_stays, own_tallies

WARP = tl.constexpr(launch.WARP)
BURST = tl.constexpr(attempts.BURST)
EVERY_BOND = tl.constexpr(attempts.EVERY_BOND)
SWEEPS_BETWEEN_LOOKS = tl.constexpr(attempts.SWEEPS_BETWEEN_LOOKS)

attempt_of = to_triton(attempts.attempt_of)
crossing_of = to_triton(attempts.crossing_of)
draw_words = to_triton(attempts.draw_words)
ends_of_tile = to_triton(attempts.ends_of_tile)
kind_of = to_triton(attempts.kind_of)
open_burst = to_triton(attempts.open_burst, open_stream=open_stream)
site_ahead = to_triton(attempts.site_ahead)

_SIZES = ["count", "width", "rows", "slots", "mixes", "species", "sites"]


class DeviceTables(NamedTuple):
    """The arrays of `Tables`. Inside a kernel, each thread points to those of its set and the mix."""

    limits: Any
    slot_tiles: Any
    mix_limits: Any


class Progress(NamedTuple):
    """Each field is int64."""

    attempts: Any  # [legs, lattices]
    first_bursts: Any  # [legs, lattices], the number of each leg's first burst
    crossings: Any  # [lattices], so far


@triton.jit(do_not_specialize=[*_SIZES, "cells", "seed", "leg", "mix", "first_burst", "stop_burst", "has_flows"])
def run_bursts(
    cells: tl.tensor,
    lattices: Lattices,
    by_set: Lattice,
    tables: DeviceTables,
    progress: Progress,
    tallies: Tallies,
    seed: tl.uint64,
    leg: tl.int64,
    mix: tl.int32,
    first_burst: tl.int64,
    stop_burst: tl.int64,
    has_flows: tl.int32,
    count: tl.int64,
    width: tl.int64,
    rows: tl.int64,
    slots: tl.int64,
    mixes: tl.int32,
    species: tl.int32,
    sites: tl.int64,
    OPTIONS: Options,
) -> None:
    """The bursts are counted from the start of the leg. Threads past the last lattice make no attempts."""
    thread = tl.program_id(0).to(tl.int64) * WARP + tl.arange(0, WARP)
    exists = thread < count
    index = tl.minimum(thread, count - 1)
    position = tl.load(lattices.positions + index)
    own_set = tl.load(lattices.sets + index)
    number = tl.load(lattices.numbers + index).to(tl.uint32)
    key = tl.load(lattices.keys + index).to(tl.uint32)
    counted_bond = tl.load(lattices.bonds + index).to(tl.int32)
    lattice = _load_lattice(by_set, own_set)
    road = Road(cells + position * width, lattice.length, lattice.reach)
    tables = DeviceTables(
        limits=tables.limits + (own_set * rows << 2 * OPTIONS.symbol_bits),
        slot_tiles=tables.slot_tiles + own_set * slots,
        mix_limits=tables.mix_limits + (own_set * mixes + mix) * (species - 1),
    )
    own = own_tallies(tallies, position, species, sites, OPTIONS)

    in_leg = tl.load(progress.attempts + leg * count + index, exists, 0)
    bursts_before = tl.load(progress.first_bursts + leg * count + index)
    most_in_leg = tl.max(in_leg)
    between_looks = SWEEPS_BETWEEN_LOOKS * tl.max(lattice.length).to(tl.int64)
    until_look = between_looks - first_burst * BURST % between_looks
    crossings = tl.zeros([WARP], tl.int64)
    symbol_bits = tl.full([], OPTIONS.symbol_bits, tl.int32)

    for burst in range(first_burst, tl.minimum(stop_burst, tl.cdiv(most_in_leg, BURST))):
        stream = open_burst(seed, number, key, bursts_before + burst)
        wanted = tl.minimum(tl.maximum(in_leg - burst * BURST, 0), BURST).to(tl.int32)
        in_burst = tl.zeros([WARP], tl.int32)
        for made in range(tl.max(wanted)):
            is_wanted = made < wanted
            move, stream = _draw_move(lattice, road, tables, species, stream, OPTIONS)
            pair = exchange(road, move, is_wanted, OPTIONS)
            crossing = crossing_of(move.kind, move.behind, move.ahead, lattice.length, pair, symbol_bits)
            in_burst += tl.where((crossing.bond == counted_bond) | (counted_bond == EVERY_BOND), crossing.sign, 0)
            if OPTIONS.has_tallies:
                count_move(own, move.kind, pair, is_wanted, OPTIONS)
                if has_flows != 0:
                    count_flow(own, crossing)
                until_look -= 1
                if until_look == 0:
                    count_stays(own, road, species, sites, is_wanted, OPTIONS)
                    until_look = between_looks
        crossings += in_burst
    tl.atomic_add(progress.crossings + index, crossings, exists, sem="relaxed")


@triton.jit
def _load_lattice(by_set: Lattice, own_set: tl.tensor) -> Lattice:
    return Lattice(
        up_to_entry=tl.load(by_set.up_to_entry + own_set),
        up_to_attach=tl.load(by_set.up_to_attach + own_set),
        up_to_exit=tl.load(by_set.up_to_exit + own_set),
        up_to_detach=tl.load(by_set.up_to_detach + own_set),
        slots=tl.load(by_set.slots + own_set),
        void_slots=tl.load(by_set.void_slots + own_set),
        void_sites=tl.load(by_set.void_sites + own_set),
        length=tl.load(by_set.length + own_set),
        reach=tl.load(by_set.reach + own_set),
        first_site=tl.load(by_set.first_site + own_set),
        last_site=tl.load(by_set.last_site + own_set),
        tile=tl.load(by_set.tile + own_set),
    )


@triton.jit
def _draw_move(
    lattice: Lattice, road: Road, tables: DeviceTables, species: tl.tensor, stream: tl.tuple, OPTIONS: Options
) -> tl.tuple:
    words, stream = draw_words(stream)
    attempt = attempt_of(lattice, kind_of(lattice, words), words)
    is_bond = attempt.kind == BOND
    tile = attempt.choice
    if OPTIONS.has_slots:
        tile = tl.load(tables.slot_tiles + attempt.choice, is_bond, 0)
    first, last = ends_of_tile(lattice, tile)
    site = tl.where(is_bond, rear_in_tile(road, first, last, is_bond, OPTIONS), attempt.choice)
    row = attempt.kind
    if OPTIONS.has_slots:
        row += tl.where(is_bond, site - lattice.first_site, 0)
    ahead = tl.where(is_bond, site_ahead(lattice, site, OPTIONS.is_ring), site)

    arriving = tl.full([WARP], 1, tl.int32)
    if OPTIONS.symbol_bits > 1:
        word, stream = next_bits(stream)
        arriving += _species_of(word, tables.mix_limits, species, attempt.kind < EXIT, OPTIONS)
    limits = tables.limits + (row.to(tl.int64) << 2 * OPTIONS.symbol_bits)
    return Move(attempt.kind, site, ahead, arriving, limits, attempt.draw), stream


@triton.jit
def _species_of(
    word: tl.tensor, mix_limits: tl.tensor, species: tl.tensor, is_arrival: tl.tensor, OPTIONS: Options
) -> tl.tensor:
    """By a binary search."""
    found = tl.zeros([WARP], tl.int32)
    for level in tl.static_range(OPTIONS.symbol_bits - 1, -1, -1):
        further = found + (1 << level)
        can_be = is_arrival & (further < species)
        found = tl.where(can_be & (word >> 1 >= tl.load(mix_limits + further - 1, can_be, 0)), further, found)
    return found
