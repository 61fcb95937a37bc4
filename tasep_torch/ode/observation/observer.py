"""What is seen of a path: the states themselves, or what the user's `observe` makes of them."""

import math
from collections.abc import Callable
from typing import TypeAlias

import torch

Observe: TypeAlias = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""observe(t, x, theta): from [times], [..., times, states] and [..., 1, parameters] to [..., times, columns]."""


class Observer:
    """A *row* is one of the data's times, in rising order. If the ODE starts before them, a blank row comes first.

    A path is [rows, states, series, chains], and θ is [parameters, chains].

    Attributes:
        observe: The user's function, or None if the columns are the states.
        times: [rows], counted from the origin.
        distinct_times: On the user's clock. `observe` gets each time once, so that replicates share their differences.
    """

    def __init__(self, observe: Observe | None, times: torch.Tensor, origin: float) -> None:
        """`times` are on the user's clock, in any order."""
        if observe is not None and not callable(observe):
            raise TypeError(f"observe is a {type(observe).__name__}; pass a function observe(t, x, theta).")
        self.observe = observe
        ascending, order = times.sort(stable=True)
        blank_rows = int(ascending[0] > origin)
        clock = torch.cat([times.new_full((blank_rows,), origin), ascending])
        self.times = clock - origin
        self._row_of_time = order.argsort() + blank_rows
        self.distinct_times, self._distinct_of_row = clock.unique_consecutive(return_inverse=True)
        self._row_of_distinct = torch.searchsorted(clock, self.distinct_times)

    def by_row(self, values: torch.Tensor) -> torch.Tensor:
        """[rows, columns, series], from values in the data's shape, [series, times, columns]. A blank row is NaN."""
        series, _, columns = values.shape
        rows = values.new_full((len(self.times), columns, series), math.nan)
        rows[self._row_of_time] = values.permute(1, 2, 0)
        return rows

    def predict(self, path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """[chains, series, times, columns], with the times in the user's order."""
        return self.columns(path, theta)[self._row_of_time].permute(3, 2, 0, 1)

    def columns(self, path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """[rows, columns, series, chains]. Where the path is NaN, so are they."""
        if self.observe is None:
            return path
        has_repeats = len(self.distinct_times) < len(self.times)
        if has_repeats:
            path = path[self._row_of_distinct]

        seen = self.call(path, theta)
        if seen.ndim < path.ndim:
            seen = seen[..., None]
        seen = seen.permute(2, 3, 0, 1)
        first = len(path) - len(seen)  # a difference has no value at the first time
        columns = path.new_empty(len(path), *seen.shape[1:])
        columns[:first] = math.nan
        torch.add(seen, 0 * path[first:, :1], out=columns[first:])  # a comparison in `observe` could hide a NaN
        return columns[self._distinct_of_row] if has_repeats else columns

    def call(self, path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """What `observe` returns for a path at the distinct times. Its leading dimensions are [series, chains]."""
        assert self.observe is not None
        x = path.permute(2, 3, 0, 1)
        parameters = theta.T[:, None].expand(*x.shape[:2], 1, -1)
        return self.observe(self.distinct_times.clone(), x, parameters)
