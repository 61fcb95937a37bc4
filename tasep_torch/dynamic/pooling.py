"""The times at which a fit solves the ODE, and how each row's weights follow from the path there.

Items that share a time and a series share their noise, and the ODE is solved at that time. A *lone* item has its noise
to itself, so it simply meets the mean weights over that noise, which are smooth in time. Those are found at *nodes*,
the mean times of some windows, and are interpolated to each lone item's own time. `resolution` adds nodes until that is
as accurate as the solver. Only the surrogate pools a window's items at its node.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch.nn.functional import embedding_bag

from ..ode.grids import Interpolation
from .blur import blurred_scores
from .groups import Grid, Groups
from .items import Items
from .noise import items_beside
from .windows import Windows

MOST_SHARED_TIMES = 20_000  # each chain holds its noise at all of them

# A lone item may also be given noise to sample, like any group. That is as exact, and is the quicker way for a few.
_FEWEST_LONE_ROWS = 64
_FIRST_WINDOWS = 48


@dataclass(frozen=True)
class Pooling:
    is_lone: torch.Tensor  # [rows]
    shared: Grid  # of the other rows
    windows: Windows | None  # over the lone rows, if there are any

    @staticmethod
    def of(grid: Grid, items: Items) -> "Pooling":
        """For items in the groups of a grid on their own times."""
        is_lone = items_beside(items) <= 1
        shared_groups = len(items.groups.of_row[~is_lone].unique())
        if is_lone.sum() < max(_FEWEST_LONE_ROWS, shared_groups):
            is_lone = torch.zeros_like(is_lone)
        shared = grid.for_rows(~is_lone)
        if len(shared.times) > MOST_SHARED_TIMES:
            raise ValueError(
                f"times has over {MOST_SHARED_TIMES:,} distinct values that items share; round them to fewer."
            )
        if not is_lone.any():
            return Pooling(is_lone, shared, windows=None)
        return Pooling(is_lone, shared, Windows.of(grid.for_rows(is_lone), items.row_sizes[is_lone], _FIRST_WINDOWS))

    @cached_property
    def grid(self) -> Grid:
        """The surrogate's: the shared times, and then the nodes."""
        if self.windows is None:
            return self.shared
        pooled = self.windows.pooled
        return replace(
            self.shared,
            times=torch.cat([self.shared.times, pooled.times]),
            time_of_row=self._by_row(self.shared.time_of_row, len(self.shared.times) + pooled.time_of_row),
            series_of_row=self._by_row(self.shared.series_of_row, pooled.series_of_row),
        )

    @property
    def shared_count(self) -> int:
        """The number of groups at shared times. They come first, in the grid and among the true groups."""
        return len(self.shared.times) * self.shared.series_count

    @cached_property
    def true_groups(self) -> Groups:
        """Those at shared times, and then one for each lone row."""
        lone_count = int(self.is_lone.sum())
        own_groups = self.shared_count + torch.arange(lone_count, device=self.is_lone.device)
        return Groups(self.shared_count + lone_count, self._by_row(self.shared.groups.of_row, own_groups))

    def by_group(self, scores: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """[groups of the grid, components, chains], from a path's [times, components, series, chains].

        At the nodes they are blurred by the noise, [chains].
        """
        if self.windows is not None:
            at_shared_times, at_nodes = scores.tensor_split([len(self.shared.times)])
            scores = torch.cat([at_shared_times, blurred_scores(at_nodes, sigma)])
        return scores.transpose(1, 2).flatten(0, 1)

    def in_true_groups(self, scores: torch.Tensor) -> torch.Tensor:
        """[true groups, ...], from scores in the groups of the grid."""
        if self.windows is None:
            return scores
        at_shared_times, at_nodes = scores.tensor_split([self.shared_count])
        at_own_times = self._interpolation(at_nodes)
        return torch.cat([at_shared_times, at_own_times]) if self.shared_count else at_own_times

    @cached_property
    def _interpolation(self) -> "SeriesInterpolation":
        assert self.windows is not None
        return SeriesInterpolation(self.windows.means, self.windows.grid)

    def _by_row(self, of_shared: torch.Tensor, of_lone: torch.Tensor) -> torch.Tensor:
        values = torch.empty_like(self.is_lone, dtype=torch.int64)
        values[~self.is_lone] = of_shared
        values[self.is_lone] = of_lone
        return values


class SeriesInterpolation:
    """From values at the nodes of every series to values at the time of each row of a grid, in its own series."""

    def __init__(self, nodes: torch.Tensor, grid: Grid) -> None:
        in_time = Interpolation(nodes, grid.times)
        self._groups = in_time.stencils.T[grid.time_of_row] * grid.series_count + grid.series_of_row[:, None]
        self._weights = in_time.weights.T[grid.time_of_row]

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        """[rows, ...] from [nodes × series, ...]."""
        weights = self._weights.to(values.dtype)
        # A weighted sum of some rows of a table, in one pass.
        sums = embedding_bag(self._groups, values.flatten(1), mode="sum", per_sample_weights=weights)
        return sums.unflatten(1, values.shape[1:])
