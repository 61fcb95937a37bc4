"""The rates of lattices in continuous time, in the form that the kernels read.

Each kind of move is attempted as often as its fastest case needs. So is each tile, since a fast one has more slots.
A limit is then a move's rate over the rate of its attempts, which is known exactly, however those were rounded.
"""

from typing import Any, NamedTuple

import numpy as np

from ...models import Model
from ..rates import entry_rates, is_ring, reaches, shares_up_to
from ..records import CERTAIN, to_limits
from .attempts import ATTACH, BOND, DETACH, ENTRY, EXIT, KINDS, WIDEST_TILE, Lattice

_WORDS = 2**32
_SLOTS_OF_A_MEAN_TILE = 4  # at least, with site rates. Rounding up to whole slots then wastes under a fifth of them.
_ROOM_FOR_ROUNDING = 1 + 16 / CERTAIN  # each kind's share of the attempts is rounded up


class Tables(NamedTuple):
    """A cell's *symbol* is 0 or its species + 1, and a pair is the symbol behind, shifted up, with the symbol ahead.

    Attributes:
        lattices: A `Lattice` of arrays, [sets].
        limits: uint32, [sets, rows, pairs]. There is a row for each kind of move. With site rates, each bond has a row
            of its own, from row `BOND` on.
        slot_tiles: int32, [sets, slots]. Without site rates it has no slots, and each tile is one.
        mix_limits: uint32, [sets, mixes, species − 1], from which on each later species arrives.
        symbol_bits: How far the symbol behind is shifted.
        has_arrivals: Whether particles enter or attach in any set.
    """

    lattices: Lattice
    limits: Any
    slot_tiles: Any
    mix_limits: Any
    symbol_bits: int
    is_ring: bool
    has_arrivals: bool


class Schedule:
    """How often the lattices of some members attempt each move. Arrays are [members, ...].

    Attributes:
        rate: The attempts in a unit of time.
        lattices: A `Lattice` of arrays.
        rates_of_kinds: [members, KINDS], the attempts that are not void, at one site or in one slot.
        slot_counts: [members, tiles], or with one column that stands for all the tiles.
        tile_of_bond: [members, bonds], or with one such column.
    """

    def __init__(self, model: Model, members: np.ndarray) -> None:
        moves = model.move_rates(members)
        length = model.flat("length", members)
        reach = reaches(model, members)
        first_site = np.where(moves.back.any(1) & (not is_ring(model)), 1 - reach, 0)
        bonds = length if is_ring(model) else length - 1 - first_site
        last_site = first_site + np.maximum(bonds, 1) - 1  # a lane of one site gets a bond on which nothing happens
        tile = np.where(moves.back.any(1), 1, np.minimum(reach, WIDEST_TILE))
        tiles = (last_site - first_site) // tile + 1

        self.hop_rates = _hop_rates_on_bonds(model, members, first_site, bonds)
        self.exit_rates = model.last_hop_rates(members) * (not is_ring(model))
        fastest = np.maximum(self.hop_rates.max(1), np.maximum(moves.back.max(1), moves.overtake.max((1, 2)))[:, None])
        self.tile_of_bond = np.arange(fastest.shape[1]) // tile[:, None]
        fastest_in_tile = np.zeros_like(fastest)
        np.maximum.at(fastest_in_tile, (np.arange(len(members))[:, None], self.tile_of_bond), fastest)
        slot_rate, self.slot_counts, slots = _slots_of(fastest_in_tile, tiles, model.has_site_rates)

        needed = np.empty((len(members), KINDS))
        needed[:, ENTRY] = entry_rates(model, members)
        needed[:, ATTACH] = moves.attach
        needed[:, EXIT] = self.exit_rates.max(1)
        needed[:, DETACH] = moves.detach.max(1)
        needed[:, BOND] = slot_rate
        chances = _chances_within_kinds(length, slots)
        self.rate = (needed / chances).sum(1) * _ROOM_FOR_ROUNDING
        widths = np.ceil(needed / chances / self.rate[:, None] * CERTAIN)
        widths[:, BOND] = CERTAIN - widths[:, :BOND].sum(1)
        self.rates_of_kinds = self.rate[:, None] * widths / CERTAIN * chances

        unsigned = np.array([*widths.cumsum(1).T[:BOND], slots, _WORDS % slots, _WORDS % length], np.uint32)
        self.lattices = Lattice(*unsigned, *np.array([length, reach, first_site, last_site, tile], np.int32))


def _hop_rates_on_bonds(model: Model, members: np.ndarray, first_site: np.ndarray, bonds: np.ndarray) -> np.ndarray:
    """[members, species, bonds], with zeros where there is none. Without site rates, one bond stands for all."""
    rates = model.hop_rates(members)
    bond = np.arange(max(bonds.max(), 1) if model.has_site_rates else 1)
    sites = (bond + first_site[:, None]).clip(0, rates.shape[-1] - 1)
    return np.take_along_axis(rates, sites[:, None], 2) * (bond < bonds[:, None, None])


def _slots_of(
    fastest: np.ndarray, tiles: np.ndarray, has_site_rates: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rate of a slot, each tile's slots, and their number, from each tile's fastest move."""
    top = np.where(fastest.any(1), fastest.max(1), np.finfo(np.float32).tiny)
    if not has_site_rates:
        return top, np.ones_like(fastest, int), tiles
    is_tile = np.arange(fastest.shape[1]) < tiles[:, None]
    shares_of_top = np.where(is_tile, np.maximum(fastest / top[:, None], 1 / _WORDS), 0)
    # A running sum, since NumPy's own adds in an order that depends on the longest member.
    slots_of_top = np.ceil(_SLOTS_OF_A_MEAN_TILE * tiles / shares_of_top.cumsum(1)[:, -1].clip(min=1))
    counts = np.ceil(shares_of_top * slots_of_top[:, None]).astype(int)
    return top / slots_of_top, counts, counts.sum(1)


def _chances_within_kinds(length: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """[members, KINDS], that an attempt of each kind falls on a given site or slot, and is not void."""
    on_a_site = _WORDS // length / _WORDS
    chances = np.empty((len(length), KINDS))
    chances[:, [ENTRY, EXIT]] = (on_a_site * length)[:, None]
    chances[:, [ATTACH, DETACH]] = on_a_site[:, None]
    chances[:, BOND] = _WORDS // slots / _WORDS
    return chances


def symbol_bits_of(model: Model) -> int:
    return model.species_count.bit_length()


def bytes_of_tables(model: Model) -> int:
    """For one set, with their temporaries in float64."""
    rows = BOND + (2 * model.longest_length if model.has_site_rates else 1)
    return 24 * rows * 4 ** symbol_bits_of(model)


def tables_of(model: Model, members: np.ndarray, schedule: Schedule) -> Tables:
    return Tables(
        lattices=schedule.lattices,
        limits=to_limits(_chances_of_pairs(model, members, schedule)).reshape(
            len(members), -1, 4 ** symbol_bits_of(model)
        ),
        slot_tiles=_slot_tiles(schedule) if model.has_site_rates else np.empty((len(members), 0), np.int32),
        mix_limits=to_limits(shares_up_to(model, members)[..., :-1]),
        symbol_bits=symbol_bits_of(model),
        is_ring=is_ring(model),
        has_arrivals=bool(schedule.lattices.up_to_attach.any()),
    )


def _chances_of_pairs(model: Model, members: np.ndarray, schedule: Schedule) -> np.ndarray:
    """[members, rows, symbol behind, symbol ahead], that an attempt succeeds."""
    moves = model.move_rates(members)
    symbols = 1 << symbol_bits_of(model)
    bonds = schedule.hop_rates.shape[-1]
    particle = slice(1, model.species_count + 1)
    rates = np.zeros((len(members), BOND + bonds, symbols, symbols))
    rates[:, ENTRY, particle, 0] = entry_rates(model, members)[:, None]
    rates[:, ATTACH, particle, 0] = moves.attach[:, None]
    rates[:, EXIT, particle, 0] = schedule.exit_rates
    rates[:, DETACH, particle, 0] = moves.detach
    rates[:, BOND:, particle, 0] = schedule.hop_rates.swapaxes(1, 2)
    rates[:, BOND:, 0, particle] = moves.back[:, None]
    rates[:, BOND:, particle, particle] = moves.overtake[:, None]

    of_kinds = schedule.rates_of_kinds
    slots_on_bonds = np.take_along_axis(schedule.slot_counts, schedule.tile_of_bond, 1)
    attempts = np.concatenate([of_kinds[:, :BOND], of_kinds[:, BOND:] * slots_on_bonds], 1)
    return rates / np.where(attempts > 0, attempts, np.inf)[..., None, None]


def _slot_tiles(schedule: Schedule) -> np.ndarray:
    members, tiles = schedule.slot_counts.shape
    slots = schedule.lattices.slots
    table = np.zeros((members, slots.max()), np.int32)
    is_slot = np.arange(slots.max()) < slots[:, None]
    table[is_slot] = np.tile(np.arange(tiles), members).repeat(schedule.slot_counts.ravel())
    return table
