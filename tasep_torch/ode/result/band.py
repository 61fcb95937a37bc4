"""A summary of many curves."""

from typing import NamedTuple

import torch

from ...core import diagnostics


class Band(NamedTuple):
    """A posterior mean, and the ends of a central interval."""

    mean: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor

    @staticmethod
    def of(draws: torch.Tensor, level: float) -> "Band":
        """Of draws [draws, ...], with an interval that holds `level` of them. NaNs are left out."""
        columns = draws.flatten(1)
        ends = diagnostics.interval(columns[None], level)
        is_known = ~columns.isnan()
        for column in (is_known.any(0) & ~is_known.all(0)).nonzero().flatten().tolist():
            ends[column] = diagnostics.interval(columns[None, is_known[:, column], column, None], level)[0]
        ends = ends.view(*draws.shape[1:], 2)
        return Band(mean=draws.nanmean(0), lower=ends[..., 0], upper=ends[..., 1])
