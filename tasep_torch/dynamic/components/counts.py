"""Items whose components are known, and so are only counted. Their likelihood is multinomial."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ...core.checks import Data, as_tensor
from ...core.random import Random
from ...ode.priors import SinglePrior
from ..groups import Groups
from ..items import Items, Parameters
from .base import MOST_COMPONENTS, Family, MixtureSample, require_counts


class Counts(Family):
    """Multinomial counts, [rows, components]: how many items of each component each row holds.

    An example is the number of sequences of each virus variant on each day. The data's columns give the number of
    components, from 2 to 32, and the components have no parameters.

    Args:
        total: The number of items in each row that `draw_ode_mixture` draws: one number, or [rows]. A fit ignores it.

    Example:
        >>> sample = tt.draw_ode_mixture(tt.constant_growth, range(3), [0, -2], [0.4], components=tt.Counts(50))
        >>> sample.data.sum(1).tolist()
        [50, 50, 50]
    """

    def __init__(self, total: Data = 100) -> None:
        self.total = as_tensor("total", total).double()
        is_bad = (self.total < 0) | (self.total.frac() != 0)
        if self.total.ndim > 1 or is_bad.any():
            raise ValueError("total must be a whole number from 0 up, or one for each row.")

    def read(self, data: Data) -> torch.Tensor:
        """Check that the data are counts, [rows, components], and return them as a float64 tensor."""
        counts = as_tensor("data", data).double()
        if counts.ndim != 2 or not 2 <= counts.shape[1] <= MOST_COMPONENTS:
            raise ValueError(
                f"data has shape {list(counts.shape)}; pass [rows, components], with 2 to {MOST_COMPONENTS} columns."
            )
        require_counts(counts)
        if not counts.any():
            raise ValueError("data holds only zeros; pass some counts.")
        return counts

    def bind(self, rows: torch.Tensor, groups: Groups) -> Items:
        """The multinomial likelihood of these counts."""
        return LabelledItems(rows, groups, component_count=rows.shape[1])

    def sample(self, weights: torch.Tensor, parameters: Parameters, random: Random) -> MixtureSample:
        """Draw multinomial counts for each row of weights, [rows, components]."""
        if self.total.numel() not in (1, len(weights)):
            raise ValueError(f"total has {len(self.total)} entries; pass one, or one for each of {len(weights)} rows.")
        # Each component in turn takes a binomial share of the items that the earlier ones left.
        items_left = self.total.to(weights).expand(len(weights))
        weights_left = weights.flip(1).cumsum(1).flip(1)
        columns = []
        for weight, weight_left in zip(weights.T, weights_left.T, strict=True):
            chance = (weight / weight_left).nan_to_num(0)
            taken = torch.binomial(items_left.contiguous(), chance, random.generator)
            columns.append(taken)
            items_left = items_left - taken
        return MixtureSample(data=torch.stack(columns, 1).long(), weights=weights, labels=None)


class LabelledItems(Items):
    """Counts, [rows, components]. There are no parameters to search for, and each column keeps its own state."""

    @cached_property
    def labelled_counts(self) -> torch.Tensor:
        return self.groups.sum_rows(self.rows)

    @cached_property
    def _cells(self) -> "_Cells":
        return _Cells.of(self.labelled_counts)

    def priors(self) -> Mapping[str, SinglePrior]:
        return {}

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        # In memory the chains come last, and a sum is quick only in that order.
        by_cell = log_weights.movedim((-1, -2), (0, 1))
        by_group = _SumOverItems.apply(by_cell.reshape(*by_cell.shape[:2], -1), self._cells)
        return by_group.unflatten(1, by_cell.shape[2:]).movedim(0, -1)

    def expected_counts(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        return self.rows

    @property
    def row_sizes(self) -> torch.Tensor:
        return self.rows.sum(1)

    def regrouped(self, groups: Groups) -> Self:
        return type(self)(self.rows, groups, self.component_count)

    @property
    def density_count(self) -> int:
        return 0

    def subsample(self, generator: np.random.Generator) -> Self:
        """All of them, since counts cost nothing for each item."""
        return self

    def default_order(self, parameters: Parameters) -> torch.Tensor:
        return torch.arange(self.component_count, device=self.rows.device)


class _Cells(NamedTuple):
    """A table of counts, [groups, components], with its cells that hold any items."""

    table: torch.Tensor
    places: torch.Tensor  # [cells], in the flattened table
    counts: torch.Tensor  # [cells]
    starts: torch.Tensor  # [groups], where each one's cells begin

    @staticmethod
    def of(table: torch.Tensor) -> "_Cells":
        places = table.flatten().nonzero()[:, 0]
        in_each_group = table.count_nonzero(1)
        return _Cells(table, places, table.flatten()[places], starts=in_each_group.cumsum(0) - in_each_group)


class _SumOverItems(torch.autograd.Function):
    """[groups, chains] from values [groups, components, chains], in one pass that never reads an empty cell's value."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, cells: _Cells) -> torch.Tensor:
        ctx.table = cells.table
        counts = cells.counts.to(values)
        return embedding_bag(cells.places, values.flatten(0, 1), cells.starts, mode="sum", per_sample_weights=counts)

    @staticmethod
    def backward(ctx: Any, importance: torch.Tensor) -> tuple[torch.Tensor, None]:
        """`embedding_bag` has a gradient of its own, but it is several times slower."""
        return ctx.table.to(importance)[..., None] * importance[:, None], None
