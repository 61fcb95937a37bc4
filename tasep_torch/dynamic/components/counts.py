"""Items whose components are known, and so are only counted."""

import torch

from ...core.checks import Data, as_tensor
from ...core.random import Random
from .base import MOST_COMPONENTS, check_counts


class Counts:
    """How many items of each component there were, [rows, components].

    Args:
        total: The items in each row that is drawn: one number, or one for each row.
    """

    def __init__(self, total: Data = 100) -> None:
        self.total = as_tensor("total", total).double()
        if self.total.ndim > 1 or ((self.total < 0) | (self.total.frac() != 0)).any():
            raise ValueError("total must be a whole number from 0 up, or one for each row.")

    def read(self, data: Data) -> torch.Tensor:
        counts = as_tensor("data", data).double()
        if counts.ndim != 2 or not 2 <= counts.shape[1] <= MOST_COMPONENTS:
            raise ValueError(
                f"data has shape {list(counts.shape)}; pass [rows, components], with 2 to {MOST_COMPONENTS} columns."
            )
        check_counts(counts)
        if not counts.any():
            raise ValueError("data holds only zeros; pass some counts.")
        return counts

    def draw(self, weights: torch.Tensor, random: Random) -> torch.Tensor:
        if self.total.numel() not in (1, len(weights)):
            raise ValueError(f"total has {len(self.total)} entries; pass one, or one for each of {len(weights)} rows.")
        left, counts = self.total.to(weights).expand(len(weights)), []
        for weight, remaining in zip(weights.T, weights.flip(1).cumsum(1).flip(1).T, strict=True):
            counts.append(torch.binomial(left.contiguous(), (weight / remaining).nan_to_num(0), random.generator))
            left = left - counts[-1]
        return torch.stack(counts, 1).long()
