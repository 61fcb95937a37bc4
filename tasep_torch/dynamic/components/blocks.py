"""A layout of unlabelled items that makes their likelihood quick.

Each group's items are cut into wide blocks, and those that are left over into narrower ones. A block's items all meet
the same weights, which can then be broadcast over it, and need not be gathered for each item. Nothing is padded, so an
item costs about the same in a group of any size.
"""

from typing import NamedTuple

import torch

from ...core.devices import slices
from ..groups import Groups

_WIDTHS = (32, 4, 1)  # each divides the one before
# A chunk is so small that a few chains' densities stay in cache together. For narrow blocks it takes more chains, since
# the weights are then most of the work, and are quick to gather for many chains at once.
_CHAINS_IN_CACHE = 4
_LEAST_COST_OF_A_BLOCK = 8  # items


class Chunk(NamedTuple):
    """Blocks of one width that are evaluated together."""

    items: torch.Tensor  # [width × blocks, ...]
    rows: torch.Tensor  # [width, blocks], the items' places in the data
    multiplicity: torch.Tensor  # [blocks], how many equal items each item of the block stands for
    group: torch.Tensor  # [blocks]


class Layout(NamedTuple):
    chunks: list[Chunk]
    stand_in: torch.Tensor  # [rows], the row in the chunks that stands for each


def lay_out(items: torch.Tensor, groups: Groups, component_count: int) -> Layout:
    """Put items, [rows, ...], in blocks, and the blocks in chunks."""
    stand_in = _stand_ins(items, groups.of_row)
    multiplicity = stand_in.bincount(minlength=len(items))
    distinct = multiplicity.nonzero()[:, 0]
    # Items may share a block if they have both their group and their multiplicity in common.
    kind, order = (groups.of_row * (len(items) + 1) + multiplicity)[distinct].sort(stable=True)
    rows_in_order = distinct[order]
    widths = _block_widths(kind)

    chunks = []
    for width in _WIDTHS:
        blocks = rows_in_order[widths == width].view(-1, width)
        cost = max(width, _LEAST_COST_OF_A_BLOCK) * component_count * _CHAINS_IN_CACHE
        for some in slices(len(blocks), cost, items.device):
            rows = blocks[some].T.contiguous()
            own_items = take_rows(items, rows.flatten())
            chunks.append(Chunk(own_items, rows, multiplicity[rows[0]].double(), groups.of_row[rows[0]]))
    return Layout(chunks, stand_in)


def take_rows(items: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """`items[rows]`, for sparse items too."""
    taken = items.index_select(0, rows)
    return taken.coalesce() if taken.is_sparse else taken


def _stand_ins(items: torch.Tensor, group_of_row: torch.Tensor) -> torch.Tensor:
    """Equal single numbers in one group, such as particles' trials, are evaluated once."""
    if items.ndim > 1:
        return torch.arange(len(items), device=items.device)
    by_value = items.argsort(stable=True)
    rows = by_value[group_of_row[by_value].argsort(stable=True)]
    starts_a_run = torch.ones_like(rows, dtype=torch.bool)
    starts_a_run[1:] = (group_of_row[rows].diff() != 0) | (items[rows].diff() != 0)
    first_of_run = rows[starts_a_run][starts_a_run.cumsum(0) - 1]
    return torch.empty_like(rows).scatter_(0, rows, first_of_run)


def _block_widths(kind: torch.Tensor) -> torch.Tensor:
    """For items in order of their kind: the widest block that each can be in, with others of its kind."""
    _, run, lengths = kind.unique_consecutive(return_inverse=True, return_counts=True)
    place = torch.arange(len(kind), device=kind.device) - (lengths.cumsum(0) - lengths)[run]
    widths = torch.empty_like(kind)
    for width in reversed(_WIDTHS):
        in_whole_blocks = lengths - lengths % width
        widths.masked_fill_(place < in_whole_blocks[run], width)
    return widths
