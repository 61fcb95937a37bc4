"""Cut a job's lattices into chunks of bounded memory, and each chunk into the engine's blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..engine import Blocks


class Chunk(NamedTuple):
    """The same lattices of some consecutive members: all of them, or whole blocks of a single member."""

    members: slice
    lattices: slice

    @property
    def member_indices(self) -> np.ndarray:
        return np.arange(self.members.start, self.members.stop)

    @property
    def shape(self) -> tuple[int, int]:
        """The members, and the lattices of each."""
        return self.members.stop - self.members.start, self.lattices.stop - self.lattices.start

    @property
    def size(self) -> int:
        members, lattices = self.shape
        return members * lattices

    def blocks(self, block_sizes: np.ndarray, keys: np.ndarray) -> Blocks:
        """Member by member. The arguments are [the whole batch's members]."""
        members = self.member_indices
        _, lattices = self.shape
        blocks_each = -(-lattices // block_sizes[members])
        owners = members.repeat(blocks_each)
        earlier_blocks = (blocks_each.cumsum() - blocks_each).repeat(blocks_each)
        sizes = block_sizes[owners]
        indices = self.lattices.start // sizes + np.arange(len(owners)) - earlier_blocks
        counts = np.minimum(sizes, self.lattices.stop - indices * sizes)
        return Blocks(members=owners, indices=indices, counts=counts, keys=keys[owners])


def chunks_of(block_sizes: np.ndarray, lattices: int, most: int) -> Iterator[Chunk]:
    """Chunks of at most `most` lattices, or of one block, for members that have so many lattices each."""
    members = len(block_sizes)
    if lattices <= most:
        step = most // lattices
        for first in range(0, members, step):
            yield Chunk(slice(first, min(first + step, members)), slice(0, lattices))
        return
    for member, size in enumerate(block_sizes.tolist()):
        step = max(most // size, 1) * size
        for first in range(0, lattices, step):
            yield Chunk(slice(member, member + 1), slice(first, min(first + step, lattices)))
