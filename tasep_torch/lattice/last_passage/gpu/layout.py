"""How lattices are spread over a GPU's threads and memory.

Each thread holds one block of one lattice's row, in its registers. A wide lattice spans several threads of one program.
A lattice that is wider than a whole program keeps its row in memory, and its threads go over that in several *passes*.

Memory is [programs, columns + 2, lattices, blocks], for a block's columns and a program's lattices, so that
neighbouring threads touch neighbouring addresses. The two further slots of each block are spare.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch.nn.functional import pad

from ....kernels.gpu.launch import WARP
from ..records import BLOCK

SPARE_SLOTS = 2

_THREADS_FOR_NARROW_LATTICES = 128
_MOST_BLOCKS = 256  # in one program; more threads would leave each too few registers


class Tiling(NamedTuple):
    """What a kernel must know of the layout as it compiles."""

    threads: tl.constexpr  # in a program
    blocks: tl.constexpr  # of one lattice, in one pass
    columns: tl.constexpr  # in a block
    in_memory: tl.constexpr  # whether there are several passes


class Layout:
    """For so many lattices of one width."""

    def __init__(self, width: int, lattices: int) -> None:
        self.width = width
        self.lattices = lattices
        self.columns = min(width, BLOCK)
        self.blocks = min(triton.next_power_of_2(triton.cdiv(width, BLOCK)), _MOST_BLOCKS)
        self.passes = triton.cdiv(width, self.blocks * BLOCK)
        # Within one warp, a scan over the blocks needs no shared memory.
        self.threads = _THREADS_FOR_NARROW_LATTICES if self.blocks == 1 else max(self.blocks, WARP)
        self.warps = self.threads // WARP
        self.programs = triton.cdiv(lattices * self.blocks, self.threads)
        self.blocks_in_a_row = self.passes * self.blocks
        self.memory_shape = self.programs, self.columns + SPARE_SLOTS, self.threads // self.blocks, self.blocks_in_a_row

    def tiling(self) -> Tiling:
        return Tiling(
            threads=tl.constexpr(self.threads),
            blocks=tl.constexpr(self.blocks),
            columns=tl.constexpr(self.columns),
            in_memory=tl.constexpr(self.passes > 1),
        )

    def spread(self, rows: torch.Tensor) -> torch.Tensor:
        """Lay [lattices, width] out as memory, with zeros for padding."""
        programs, _, lattices, blocks = self.memory_shape
        padded = pad(rows, (0, blocks * self.columns - self.width, 0, programs * lattices - self.lattices))
        by_block = padded.reshape(programs, lattices, blocks, self.columns)
        return pad(by_block, (0, SPARE_SLOTS)).movedim(-1, 1).contiguous()

    def collect(self, memory: torch.Tensor) -> torch.Tensor:
        """The inverse of `spread`: [..., lattices, width]."""
        return self._by_lattice(memory)[..., : self.columns].flatten(-2)[..., : self.width]

    def spare_slots(self, memory: torch.Tensor) -> torch.Tensor:
        """Those of each lattice's first block: [..., lattices, 2]."""
        return self._by_lattice(memory)[..., 0, self.columns :]

    def _by_lattice(self, memory: torch.Tensor) -> torch.Tensor:
        """[..., lattices, blocks, columns + 2]"""
        return memory.movedim(-3, -1).flatten(-4, -3)[..., : self.lattices, :, :]
