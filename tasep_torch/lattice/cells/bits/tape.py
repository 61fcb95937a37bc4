"""Where the cells of a block of lattices lie among the bits.

A block has 32 *lanes*, each with a random stream of its own. For each species, a lane has a *plane* of words, in
which a bit is set where a particle of that species has its rear. A lattice takes the same few bits of every word. Its
cell c is in word c % words, at its own bit c // words. So the next cell is nearly always the same bit of the next word.

So short lattices lie 32 to a lane, with one bit of each word, and a long one has the lane to itself. The lattices of a
block fill one lane after another.

Spare cells follow a lattice's last site. A hop from that site ends in the first of them, which in a lane is the extra
last cell. On a ring the particle moves from there to cell 0, and the spare cells mirror the first sites.
"""

import math
from typing import NamedTuple

import numpy as np

from ..records import REPLICAS

LANES = REPLICAS
BITS = 32  # in a word
# For the profile. Neighbouring steps are so alike that more looks would cost more than they tell.
STEPS_BETWEEN_LOOKS = 2


class Place(NamedTuple):
    """Where a cell lies."""

    bit: int  # among its lattice's own
    word: int


class Tape(NamedTuple):
    """The layout that all the blocks of one launch share."""

    length: int
    reach: int  # how far ahead a particle looks, and so the fewest spare cells
    words: int  # in a plane. It is even, since two words share their coins.
    bits: int  # of each word, for one lattice. It is a power of two.
    lattices_in_a_lane: int
    first_bits: int  # a word that has each lattice's first bit set
    is_ring: bool
    # These spare the kernels a division.
    last_site: Place
    first_spare: Place
    at_reach: Place  # of the cell that would block cell 0

    @staticmethod
    def of(length: int, reach: int, bits: int, is_ring: bool) -> "Tape":
        words = 2 * math.ceil((length + reach) / (2 * bits))
        return Tape(
            length=length,
            reach=reach,
            words=words,
            bits=bits,
            lattices_in_a_lane=BITS // bits,
            first_bits=sum(1 << bit for bit in range(0, BITS, bits)),
            is_ring=is_ring,
            last_site=Place(*divmod(length - 1, words)),
            first_spare=Place(*divmod(length, words)),
            at_reach=Place(*divmod(reach, words)),
        )

    def words_of(self, flags: np.ndarray) -> np.ndarray:
        """uint32, [..., words, last], from 0 or 1 for each site of a lattice, [..., length, last]."""
        *batch, _, last = flags.shape
        cells = np.zeros((*batch, self.bits * self.words, last), np.uint32)
        cells[..., : self.length, :] = flags
        in_every_lattice = np.uint32(self.first_bits) << np.arange(self.bits, dtype=np.uint32)
        return np.einsum("...bwl,b->...wl", cells.reshape(*batch, self.bits, self.words, last), in_every_lattice)


def bits_for(cells: np.ndarray, most_words: int) -> np.ndarray:
    """The fewest bits of each word that lay so many cells in so many words, if any can."""
    return 2 ** np.ceil(np.log2(cells / most_words)).clip(0, np.log2(BITS)).astype(int)
