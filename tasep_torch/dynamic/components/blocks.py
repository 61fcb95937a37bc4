"""A layout of unlabelled items that makes their likelihood quick.

Each group's items are cut into blocks of one width, and its last block is padded. A block's items all meet the same
weights, which can then be broadcast over it, and need not be gathered for each item.
"""

from typing import NamedTuple

import torch

from ..groups import Groups

_ITEMS_IN_A_CHUNK = 2**14  # bounds the memory of one evaluation and its derivatives
_WIDEST_BLOCK = 256
_BLOCK_OVERHEAD = 8  # in items. It trades few wide blocks, with much padding, against many narrow ones.


class Chunk(NamedTuple):
    """Blocks that are evaluated together."""

    items: torch.Tensor  # [blocks × width, ...]
    multiplicity: torch.Tensor  # [blocks, width], how many equal items each stands for; 0 for padding
    group: torch.Tensor  # [blocks]


def pack_into_chunks(items: torch.Tensor, groups: Groups) -> list[Chunk]:
    """Lay out items, [rows, ...], in blocks, and the blocks in chunks."""
    rows, multiplicity = _distinct_rows(items, groups.of_row)
    group = groups.of_row[rows]
    sizes = group.bincount(minlength=groups.count)
    width = _cheapest_width(sizes)
    block_counts = _blocks_needed(sizes, width)

    first_slot = (block_counts.cumsum(0) - block_counts) * width
    first_row = sizes.cumsum(0) - sizes
    place_in_group = torch.arange(len(rows), device=rows.device) - first_row[group]
    slot = first_slot[group] + place_in_group

    # The padding repeats a real item, so that its density is finite.
    slot_count = int(block_counts.sum()) * width
    row_in_slot = rows[:1].repeat(slot_count).scatter_(0, slot, rows).view(-1, width)
    multiplicity_in_slot = multiplicity.new_zeros(slot_count).scatter_(0, slot, multiplicity).view(-1, width)
    group_of_block = torch.repeat_interleave(block_counts)

    chunks = []
    blocks_in_a_chunk = _ITEMS_IN_A_CHUNK // width
    for first_block in range(0, len(group_of_block), blocks_in_a_chunk):
        blocks = slice(first_block, first_block + blocks_in_a_chunk)
        chunk_items = take_rows(items, row_in_slot[blocks].flatten())
        chunks.append(Chunk(chunk_items, multiplicity_in_slot[blocks], group_of_block[blocks]))
    return chunks


def take_rows(items: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """`items[rows]`, for sparse items too."""
    taken = items.index_select(0, rows)
    return taken.coalesce() if taken.is_sparse else taken


def _distinct_rows(items: torch.Tensor, group_of_row: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Indices of rows in order of group, and how many rows each stands for.

    Equal single numbers in one group, such as particles' trials, are evaluated once.
    """
    if items.ndim > 1:
        rows = group_of_row.argsort(stable=True)
        return rows, torch.ones_like(rows, dtype=torch.float64)
    by_value = items.argsort()
    rows = by_value[group_of_row[by_value].argsort(stable=True)]
    starts_a_run = torch.ones_like(rows, dtype=torch.bool)
    starts_a_run[1:] = (group_of_row[rows].diff() != 0) | (items[rows].diff() != 0)
    run_of_row = starts_a_run.cumsum(0) - 1
    return rows[starts_a_run], run_of_row.bincount().double()


def _cheapest_width(group_sizes: torch.Tensor) -> int:
    widths = torch.arange(1, _WIDEST_BLOCK + 1, device=group_sizes.device)
    sizes, groups_of_that_size = group_sizes.unique(return_counts=True)
    block_counts = (_blocks_needed(sizes, widths[:, None]) * groups_of_that_size).sum(1)
    costs = block_counts * (widths + _BLOCK_OVERHEAD)
    return int(widths[costs.argmin()])


def _blocks_needed(sizes: torch.Tensor, width: torch.Tensor | int) -> torch.Tensor:
    return (sizes + width - 1) // width
