"""Every outcome of an attempt, worked out beforehand, for particles of size 1 with few species and no site rates.

A kind of move has only a few different limits, which are its *cuts*. All that matters of a draw is its *rank*: the
number of cuts that it is not below. An attempt's *class* is its set, the species that would arrive, its kind and its
rank. The class, with the symbols on the attempt's site and the next, settles the outcome.
"""

from typing import Any, NamedTuple

import numpy as np

from ...models import Model
from ..records import CERTAIN
from .attempts import BOND, EXIT, KINDS
from .tables import Tables, symbol_bits_of

CELL_BITS = 8

# Where the fields of an outcome begin. Below them lie the new symbols of the two cells.
MOVE_BIT = 2 * CELL_BITS  # a column of `Records.moves`
SIGN_BIT = 30  # of the crossing

_MOST_SYMBOL_BITS = 2  # with more species there may be too many cuts to compare with each


class Classes(NamedTuple):
    """Classes are numbered as the elements of an array [sets, species, KINDS, ranks].

    Attributes:
        cuts: uint32, [sets, ranks − 1, KINDS], in order. Spare ones are `CERTAIN`, so a void attempt has the last rank.
        outcomes: int32, [pages, the next symbol, the classes of a page, the site's symbol]. The last two dimensions
            have 256 elements together. So two cells, read as one number of 16 bits, serve as an index.
    """

    cuts: Any
    outcomes: Any


def has_classes(tables: Tables) -> bool:
    has_long_particles = tables.lattices.reach.max() > 1
    has_site_rates = tables.slot_tiles.size > 0
    return tables.symbol_bits <= _MOST_SYMBOL_BITS and not has_long_particles and not has_site_rates


def bytes_of_classes(model: Model) -> int:
    """For one set, with their temporaries, at the most."""
    if symbol_bits_of(model) > _MOST_SYMBOL_BITS:
        return 0
    pairs = 4 ** symbol_bits_of(model)
    return 12 * model.species_count * KINDS * pairs * pairs


def classes_of(tables: Tables) -> Classes:
    symbols = 1 << tables.symbol_bits
    species = tables.mix_limits.shape[2] + 1
    arriving, kind, following, here = np.ix_(range(1, species + 1), range(KINDS), range(symbols), range(symbols))
    is_arrival = kind < EXIT
    is_bond = kind == BOND
    behind = np.where(is_arrival, arriving, here)
    ahead = np.where(is_arrival, here, following * is_bond)
    pair = behind * symbols + ahead
    sign = (np.sign(behind) - np.sign(ahead)) * (is_bond | (kind == EXIT))
    first_move = kind * symbols**2

    made = _outcome(np.where(is_arrival, behind, ahead), np.where(is_bond, here, following), first_move + pair, sign)
    failed = _outcome(here, following, first_move, sign * 0)
    cuts = _cuts_of(tables.limits)
    above_draws = np.pad(cuts, ((0, 0), (0, 0), (0, 1)), constant_values=CERTAIN + 1)
    limits = tables.limits[:, kind, pair]
    succeeds = limits[:, :, :, None] >= above_draws[:, None, :, :, None, None]
    outcomes = np.where(succeeds, made[:, :, None], failed[:, :, None])
    return Classes(cuts.swapaxes(1, 2).copy(), _in_pages(outcomes.reshape(-1, symbols, symbols)))


def _outcome(here: np.ndarray, following: np.ndarray, move: np.ndarray, sign: np.ndarray) -> np.ndarray:
    return (here | following << CELL_BITS | move << MOVE_BIT | sign << SIGN_BIT).astype(np.int32)


def _cuts_of(limits: np.ndarray) -> np.ndarray:
    """The different limits in each row, other than 0."""
    in_order = np.sort(limits)
    is_new = np.diff(in_order, prepend=0) > 0
    cuts = np.sort(np.where(is_new, in_order, CERTAIN))
    return cuts[..., : max(is_new.sum(-1).max(), 1)].astype(np.uint32)


def _in_pages(outcomes: np.ndarray) -> np.ndarray:
    """From [classes, the next symbol, the site's symbol]."""
    classes, symbols, _ = outcomes.shape
    in_a_page = 2**CELL_BITS // symbols
    padded = np.pad(outcomes, ((0, -classes % in_a_page), (0, 0), (0, 0)))
    return padded.reshape(-1, in_a_page, symbols, symbols).swapaxes(1, 2).copy()
