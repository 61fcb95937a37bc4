"""Lists of data sets that differ in size: recognise them, sort them into groups, and pad each group."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ..core.checks import Data, as_tensor, is_table
from ..core.devices import CPU

_FREE_PADDING = 2**16  # particles, which cost less than a second call of a fit would


def is_list_of_rows(data: Data) -> TypeGuard[Sequence[Data]]:
    """Whether it is a list whose first item is a flat list, a 1-D array or a table of one column."""
    if not isinstance(data, Sequence) or isinstance(data, str | bytes) or not len(data):
        return False
    first = data[0]
    if isinstance(first, list | tuple):
        return not len(first) or as_tensor("trials", first[0]).ndim == 0
    if is_table(first):
        return np.shape(first)[1:] == (1,)
    return isinstance(first, range) or getattr(first, "ndim", 0) == 1


def read_rows(name: str, data: Sequence[Data]) -> list[torch.Tensor]:
    rows = [as_flat(name, row) if is_table(row) else as_tensor(name, row) for row in data]
    if any(row.ndim != 1 for row in rows):
        raise ValueError(f"The rows of {name} differ in kind; pass a flat list of numbers for each data set.")
    return rows


def as_flat(name: str, data: Data) -> torch.Tensor:
    """As a tensor, in which one column is a flat list."""
    values = as_tensor(name, data)
    return values[:, 0] if values.shape[1:] == (1,) else values


def group_by_size(sizes: list[int]) -> list[list[int]]:
    """The rows' numbers, in groups whose padding at most about doubles them."""
    if len(sizes) * max(sizes) <= 2 * sum(sizes) + _FREE_PADDING:
        return [list(range(len(sizes)))]
    by_magnitude: dict[int, list[int]] = {}
    for row, size in enumerate(sizes):
        by_magnitude.setdefault(size.bit_length(), []).append(row)
    return list(by_magnitude.values())


def padded(rows: list[torch.Tensor]) -> torch.Tensor:
    """[rows, the longest], with zeros after the end of each."""
    dtype = torch.float64 if any(row.is_floating_point() for row in rows) else torch.int64
    device = rows[0].device if all(row.device == rows[0].device for row in rows) else CPU
    return pad_sequence([row.to(device, dtype) for row in rows], batch_first=True)
