"""Rows of data, in groups. The rows of one group meet the same mixture weights."""

from dataclasses import dataclass

import numpy as np
import torch

from ..core.checks import Data


@dataclass(frozen=True)
class Groups:
    count: int  # with the empty ones
    of_row: torch.Tensor  # [rows]

    def for_rows(self, rows: torch.Tensor) -> "Groups":
        """The same groups, holding only the rows that have these indices."""
        return Groups(self.count, self.of_row[rows])

    def sum_rows(self, values: torch.Tensor) -> torch.Tensor:
        """Each group's total, [groups, ...], of values [rows, ...]."""
        return values.new_zeros(self.count, *values.shape[1:]).index_add_(0, self.of_row, values)


@dataclass(frozen=True)
class Grid:
    """A group for each time of each series. Its number is time index × `series_count` + series index."""

    times: torch.Tensor  # [times], counted from the origin
    series_count: int
    time_of_row: torch.Tensor  # [rows], an index into the times
    series_of_row: torch.Tensor  # [rows]

    @staticmethod
    def of(elapsed: torch.Tensor, series_of_row: torch.Tensor) -> "Grid":
        """On the distinct times of the rows, in order."""
        times, time_of_row = elapsed.unique(return_inverse=True)
        return Grid(times, int(series_of_row.max()) + 1, time_of_row, series_of_row)

    @property
    def groups(self) -> Groups:
        return Groups(len(self.times) * self.series_count, self.time_of_row * self.series_count + self.series_of_row)

    def for_rows(self, rows: torch.Tensor) -> "Grid":
        """Of some rows, by their indices or a mask, on only the times that they have."""
        kept, time_of_row = self.time_of_row[rows].unique(return_inverse=True)
        return Grid(self.times[kept], self.series_count, time_of_row, self.series_of_row[rows])

    def by_time(self, values: torch.Tensor) -> torch.Tensor:
        """[times, series, ...] from [groups, ...]."""
        return values.unflatten(0, (len(self.times), self.series_count))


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
