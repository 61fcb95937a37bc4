"""Neighbouring times, pooled into windows. They make the search and the proposals cheap, and never the answer."""

from dataclasses import dataclass, replace

import torch

from ..core.devices import like
from .groups import Grid, Groups

_LEAST_WEIGHT = 1e-9  # of a time with no items, so that a window of such times has a mean


@dataclass(frozen=True)
class Windows:
    """The first time and the last are windows by themselves, so the windows' mean times span all the others."""

    grid: Grid  # on the times that are pooled, in order
    sizes: torch.Tensor  # [times], the number of items at each
    opens_window: torch.Tensor  # [times], whether each is the first of its window

    @staticmethod
    def of(grid: Grid, row_sizes: torch.Tensor, count: int) -> "Windows":
        """About so many, spaced half by the data and half by the clock. If the times are fewer, each is a window."""
        times = grid.times
        sizes = Groups(len(times), grid.time_of_row).sum_rows(row_sizes)
        opens_window = torch.ones_like(times, dtype=torch.bool)
        if len(times) > count:
            share_of_times = torch.linspace(0, 1, len(times), **like(times))
            share_of_span = (times - times[0]) / (times[-1] - times[0])
            place = (count * (share_of_times + share_of_span) / 2).floor()
            opens_window[2:-1] = place[1:-1].diff() > 0
        return Windows(grid, sizes, opens_window)

    @property
    def count(self) -> int:
        return int(self.opens_window.sum())

    @property
    def of_time(self) -> torch.Tensor:
        """[times], the window of each."""
        return self.opens_window.cumsum(0) - 1

    @property
    def are_single_times(self) -> bool:
        return bool(self.opens_window.all())

    @property
    def pooled(self) -> Grid:
        """The grid in which each row counts as seen at the mean time of its window's items."""
        return replace(self.grid, times=self.means, time_of_row=self.of_time[self.grid.time_of_row])

    @property
    def means(self) -> torch.Tensor:
        """[windows]. They are counted from each window's first time, so that one of a single time has just that."""
        weights = self.sizes + _LEAST_WEIGHT
        firsts = self.grid.times[self.opens_window]
        lags = self.grid.times - firsts[self.of_time]
        return firsts + self.sum_times(weights * lags) / self.sum_times(weights)

    def sum_times(self, values: torch.Tensor) -> torch.Tensor:
        """Each window's total, [windows, ...], of values [times, ...]."""
        return Groups(self.count, self.of_time).sum_rows(values)

    def halved(self, is_chosen: torch.Tensor) -> "Windows":
        """With each chosen window, [windows], cut in two at its mean time. One of a single time stays."""
        window = self.of_time
        is_late = (self.grid.times > self.means[window]) & is_chosen[window]
        is_first_late = is_late & ~is_late.roll(1)
        return replace(self, opens_window=self.opens_window | is_first_late)
