"""Which time and series each row belongs to."""

from typing import NamedTuple

import numpy as np
import torch

from ..core.checks import Data
from ..core.devices import like

MOST_SHARED_TIMES = 20_000


class Cells(NamedTuple):
    """A cell is one time of one series, numbered time × series count + series."""

    times: torch.Tensor  # sorted, counted from the first
    of_row: torch.Tensor
    series_of_row: torch.Tensor
    series: int
    pooled: bool  # whether each time is a window of items that have their own times

    @property
    def total(self) -> int:
        return len(self.times) * self.series


def number_series(series: Data, rows: int, device: torch.device) -> torch.Tensor:
    """Each row's series, numbered in the sorted order of their names."""
    if series is None:
        return torch.zeros(rows, dtype=torch.int64, device=device)
    names = np.asarray(series.cpu() if isinstance(series, torch.Tensor) else series)
    if names.shape != (rows,) or (names != names).any():
        raise ValueError(
            f"series has shape {list(names.shape)}, or NaN; pass one name or number for each of {rows} rows."
        )
    return torch.from_numpy(np.unique(names, return_inverse=True)[1]).to(device)


def cells_of(times: torch.Tensor, series: torch.Tensor, items: float) -> Cells:
    """Where most items have a time to themselves, neighbouring times are pooled into windows.

    A window's items count as met at its mean time. The error is of second order in its width, so with windows that
    grow in number as the cube root of the items, it stays below the statistical one.
    """
    count, since = int(series.max()) + 1, times - times.min()
    distinct, time_of_row = since.unique(return_inverse=True)
    pooled = items < 1.5 * len((time_of_row * count + series).unique())
    if pooled:
        windows = max(round(2.5 * items ** (1 / 3)), 48)
        progress = (torch.linspace(0, 1, len(distinct), **like(distinct)) + distinct / distinct[-1]) / 2
        window = (progress * windows).floor().clamp(max=windows - 1).unique(return_inverse=True)[1][time_of_row]
        means = window.bincount(since) / window.bincount()
        # The first and last times stay on the grid, with no items, so that the path covers every row.
        distinct, time_of_row = torch.cat([distinct[:1], means, distinct[-1:]]), window + 1
    elif len(distinct) > MOST_SHARED_TIMES:
        raise ValueError(f"times has over {MOST_SHARED_TIMES:,} distinct values that items share; round them to fewer.")
    return Cells(distinct, time_of_row * count + series, series, count, pooled)
