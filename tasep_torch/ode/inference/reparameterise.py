"""Coordinates in which positive parameters are nearly linear.

Ridges such as x + a y = η are straight in the parameters and curved in their logarithms. So near the mode a positive
parameter is sampled as it is, and only towards zero by its logarithm: as a softplus.
"""

from collections.abc import Callable

import torch
from torch.nn.functional import softplus


class Straightening:
    """Equal to the standard coordinates at `mode`, to first order. The knee is a share of the value at the mode."""

    def __init__(self, mode: torch.Tensor, log_scale: torch.Tensor, knee: torch.Tensor) -> None:
        (self.rows,) = (log_scale * knee > 0).nonzero(as_tuple=True)
        self.mode, self.log_scale, self.knee = (values[self.rows, None] for values in (mode, log_scale, knee))
        self.offset = 1 / self.knee + (-torch.expm1(-1 / self.knee)).log()
        self.gain = self.log_scale / (self.knee * self.offset.sigmoid())

    def __call__(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The standard coordinates, and the energy that the change of variables adds."""
        inner = self.offset + self.gain * (points[self.rows] - self.mode)
        log_ratio = (self.knee * softplus(inner, threshold=40)).log()
        standard = points.index_copy(0, self.rows, self.mode + log_ratio / self.log_scale)
        return standard, (log_ratio + softplus(-inner, threshold=40)).sum(0)


def for_ridges(mode: torch.Tensor, sd: torch.Tensor, log_scale: torch.Tensor) -> Straightening:
    """Linear far towards zero. A parameter that is left near its prior would gain only a long tail by that."""
    return Straightening(mode, log_scale, (sd * log_scale).clamp(max=1) * torch.where(sd * log_scale < 0.8, 0.1, 0))


def best_straightening(
    mode: torch.Tensor, sd: torch.Tensor, log_scale: torch.Tensor, energy: Callable[[Straightening], torch.Tensor]
) -> Straightening:
    """None, or a knee at one sd: whichever gives normal draws about the mode the lower energy."""
    options = [Straightening(mode, log_scale, (sd * log_scale).clamp(max=1) * on) for on in (0, 1)]

    def typical(option: Straightening) -> float:
        ascending = energy(option).nan_to_num(1e30, 1e30).sort().values
        return float(ascending[: int(0.95 * len(ascending))].mean())

    return min(options, key=typical) if log_scale.any() else options[0]
