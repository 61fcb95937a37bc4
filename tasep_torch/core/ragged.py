"""Lists of rows that differ in length, such as data sets or site rates: recognise them, read them and pad them."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from .checks import Data, as_tensor, is_table
from .devices import CPU


def is_list_of_rows(data: Data, name: str) -> TypeGuard[Sequence[Data]]:
    """Whether it is a list whose first item is a flat list, a 1-D array or a table of one column."""
    if not isinstance(data, Sequence) or isinstance(data, str | bytes) or not len(data):
        return False
    first = data[0]
    if isinstance(first, list | tuple):
        return not len(first) or as_tensor(name, first[0]).ndim == 0
    if is_table(first):
        return np.shape(first)[1:] == (1,)
    return isinstance(first, range) or getattr(first, "ndim", 0) == 1


def read_rows(name: str, data: Sequence[Data]) -> list[torch.Tensor]:
    rows = [as_flat(name, row) if is_table(row) else as_tensor(name, row) for row in data]
    if any(row.ndim != 1 for row in rows):
        raise ValueError(f"The rows of {name} differ in kind; pass a flat list of numbers for each.")
    return rows


def as_flat(name: str, data: Data) -> torch.Tensor:
    """As a tensor, in which one column is a flat list."""
    values = as_tensor(name, data)
    return values[:, 0] if values.shape[1:] == (1,) else values


def padded(rows: list[torch.Tensor], fill: float = 0) -> torch.Tensor:
    """[rows, the longest], with `fill` after the end of each."""
    dtype = torch.float64 if any(row.is_floating_point() for row in rows) else torch.int64
    device = rows[0].device if all(row.device == rows[0].device for row in rows) else CPU
    return pad_sequence([row.to(device, dtype) for row in rows], batch_first=True, padding_value=fill)
