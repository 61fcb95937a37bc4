"""The lattices of a launch, one by one, since each has random streams of its own."""

from typing import Any, NamedTuple

import numpy as np

from ..records import BlockArrays


class Lattices(NamedTuple):
    """Each field is int64, [lattices]."""

    positions: Any  # in the records
    sets: Any
    numbers: Any  # among those of their member
    keys: Any
    bonds: Any

    @staticmethod
    def of(blocks: BlockArrays, block_sizes: np.ndarray) -> "Lattices":
        """`block_sizes` is [sets]."""
        block = np.arange(len(blocks.counts)).repeat(blocks.counts)
        within_block = np.arange(len(block)) - (blocks.counts.cumsum() - blocks.counts)[block]
        return Lattices(
            positions=blocks.starts[block] + within_block,
            sets=blocks.sets[block],
            numbers=(blocks.indices * block_sizes[blocks.sets])[block] + within_block,
            keys=blocks.keys[block],
            bonds=blocks.bonds[block],
        )
