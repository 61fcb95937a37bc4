"""Sorting and running totals, for very many short rows.

Torch gives every row a block of a GPU's threads, and most of them idle in a row of a few species or bins. So these
functions work across the rows instead, a column at a time.
"""

import torch

_MANY_ROWS = 1024  # with fewer, the extra steps take longer than torch's one
_LONGEST_ROW_TO_COUNT = 16  # in a sort by counting, whose work grows as the square of the length
_LONGEST_ROW_FOR_A_THREAD = 256  # where the rows are few, so that nothing hides its waits for memory


def ascending_order(values: torch.Tensor) -> torch.Tensor:
    """`values.argsort(stable=True)`, for values that are not NaN."""
    length = values.shape[-1]
    if length > _LONGEST_ROW_TO_COUNT or values.numel() < _MANY_ROWS * length:
        return values.argsort(stable=True)
    columns = values.reshape(-1, length).T.contiguous()
    places = torch.arange(length, device=values.device)[:, None]
    # A value moves up a place for each later one that is smaller, and down for each earlier one that is larger.
    ranks = places.to(torch.int8).repeat(1, columns.shape[1])
    for gap in range(1, length):
        is_inverted = (columns[:-gap] > columns[gap:]).view(torch.int8)
        ranks[:-gap] += is_inverted
        ranks[gap:] -= is_inverted
    order = torch.empty_like(values, dtype=torch.int64, memory_format=torch.contiguous_format)
    order.view(-1, length).T.scatter_(0, ranks.long(), places.expand_as(ranks))
    return order


def running_counts(is_counted: torch.Tensor) -> torch.Tensor:
    """`is_counted.cumsum(1)` of a mask [rows, columns]."""
    if is_counted.shape[0] < _MANY_ROWS:
        return is_counted.cumsum(1)
    through_all_rows = is_counted.flatten().cumsum(0).view(is_counted.shape)
    in_earlier_rows = through_all_rows[:, :1] - is_counted[:, :1].long()
    return through_all_rows.sub_(in_earlier_rows)


def running_totals(columns: torch.Tensor) -> torch.Tensor:
    """`columns.cumsum(0)`, in which a GPU gives each row one thread. Rows that are long and few get a block each."""
    length = columns.shape[0]
    if length > _LONGEST_ROW_FOR_A_THREAD and columns.numel() < _MANY_ROWS * length:
        return columns.movedim(0, -1).cumsum(-1).movedim(-1, 0)
    return columns.cumsum(0)
