"""Rows of data, grouped by time and series. The rows of one group meet the same mixture weights."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..core.checks import Data
from ..core.devices import like

MOST_SHARED_TIMES = 20_000  # a path is held at each of them, for every chain

# With fewer items than this for each occupied group, most items have a time to themselves, and times are pooled.
_FEWEST_ITEMS_TO_SHARE = 1.5
# More windows cost time, and fewer blur the path.
_FEWEST_WINDOWS = 48
_WINDOWS_PER_CUBE_ROOT = 2.5


@dataclass(frozen=True)
class Groups:
    """A group is one time of one series. Its number is time index × `series_count` + series index.

    Attributes:
        times: [times], sorted, and counted from the first.
        series_count: The number of series.
        of_row: [rows], each row's group.
        series_of_row: [rows], each row's series.
        pooled: Whether each time stands for a window of items that have times of their own.
    """

    times: torch.Tensor
    series_count: int
    of_row: torch.Tensor
    series_of_row: torch.Tensor
    pooled: bool

    @property
    def count(self) -> int:
        """The number of groups, empty ones included."""
        return len(self.times) * self.series_count

    def for_rows(self, rows: torch.Tensor) -> "Groups":
        """The same groups, holding only the rows that have these indices."""
        return replace(self, of_row=self.of_row[rows], series_of_row=self.series_of_row[rows])

    def sum_rows(self, values: torch.Tensor) -> torch.Tensor:
        """Each group's total, [groups, columns], of values [rows, columns]."""
        return values.new_zeros(self.count, values.shape[1]).index_add_(0, self.of_row, values)


def number_series(series: Data | None, rows: int, device: torch.device) -> torch.Tensor:
    """Each row's series, numbered in the sorted order of their names."""
    if series is None:
        return torch.zeros(rows, dtype=torch.int64, device=device)
    names = np.asarray(series.cpu() if isinstance(series, torch.Tensor) else series)
    has_nan = (names != names).any()  # np.isnan takes no strings
    if names.shape != (rows,) or has_nan:
        raise ValueError(
            f"series has shape {list(names.shape)}, or NaN; pass one name or number for each of {rows} rows."
        )
    _, numbers = np.unique(names, return_inverse=True)
    return torch.from_numpy(numbers).to(device)


def group_rows(times: torch.Tensor, series_of_row: torch.Tensor, item_count: float) -> Groups:
    """Group rows by their times and series, each [rows]. Times that few items share are pooled into windows."""
    series_count = int(series_of_row.max()) + 1
    elapsed = times - times.min()
    group_times, time_of_row = elapsed.unique(return_inverse=True)
    occupied_groups = len((time_of_row * series_count + series_of_row).unique())
    pooled = item_count < _FEWEST_ITEMS_TO_SHARE * occupied_groups
    if pooled:
        group_times, time_of_row = _pool_into_windows(group_times, time_of_row, item_count)
    elif len(group_times) > MOST_SHARED_TIMES:
        raise ValueError(f"times has over {MOST_SHARED_TIMES:,} distinct values that items share; round them to fewer.")
    return Groups(
        times=group_times,
        series_count=series_count,
        of_row=time_of_row * series_count + series_of_row,
        series_of_row=series_of_row,
        pooled=pooled,
    )


def _pool_into_windows(
    distinct_times: torch.Tensor, time_of_row: torch.Tensor, item_count: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The windows' mean times, and each row's index into them.

    A window's items count as seen at its mean time. That error is of second order in the window's width. So with
    windows that grow in number as the cube root of the items, it stays below the statistical error.
    """
    window_count = max(round(_WINDOWS_PER_CUBE_ROOT * item_count ** (1 / 3)), _FEWEST_WINDOWS)
    # The windows are spaced half by the data and half by the clock.
    share_of_times = torch.linspace(0, 1, len(distinct_times), **like(distinct_times))
    share_of_span = distinct_times / distinct_times[-1]
    progress = (share_of_times + share_of_span) / 2
    window_of_time = (progress * window_count).floor().clamp(max=window_count - 1)
    _, occupied_window_of_time = window_of_time.unique(return_inverse=True)
    window_of_row = occupied_window_of_time[time_of_row]
    mean_times = window_of_row.bincount(distinct_times[time_of_row]) / window_of_row.bincount()
    # The first and last times stay on the grid, with no items, so that the path covers every row.
    return torch.cat([distinct_times[:1], mean_times, distinct_times[-1:]]), window_of_row + 1
