"""Grids of times, and interpolation from them."""

import numpy as np
import torch

_STENCIL = 6


def grid_over(times: torch.Tensor, steps: int) -> torch.Tensor:
    """Nodes from the first of the sorted times to the last, spaced half by the clock and half by the data.

    For regular times they are regular too.
    """
    distinct = times.unique().cpu().numpy()
    progress = (np.linspace(0, 1, len(distinct)) + (distinct - distinct[0]) / (distinct[-1] - distinct[0])) / 2
    return times.new_tensor(np.interp(np.linspace(0, 1, steps + 1), progress, distinct))


class Interpolation:
    """Values at `times` from values at `nodes`, by the polynomial through the six nearest."""

    def __init__(self, nodes: torch.Tensor, times: torch.Tensor) -> None:
        width = min(_STENCIL, len(nodes))
        first = (torch.searchsorted(nodes, times.contiguous()) - width // 2).clamp(0, len(nodes) - width)
        self.index = first + torch.arange(width, device=nodes.device)[:, None]
        near = nodes[self.index]
        factors = (times - near)[None] / (near[:, None] - near[None])
        factors.diagonal().fill_(1)
        self.weights = factors.prod(1)
        self.nodes = len(nodes)
        if ((self.weights.abs().sum(0) - 1).abs() < 1e-9).all() and (self.weights.amax(0) > 1 - 1e-9).all():
            self.index, self.weights = self.index.gather(0, self.weights.argmax(0)[None]), self.weights[:1] * 0 + 1

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        """[times, ...] from [nodes, ...]."""
        if len(self.index) == 1:
            return values[self.index[0]]
        if self.nodes <= 64:
            return torch.tensordot(self.matrix(), values, 1)
        weights = self.weights.view(*self.weights.shape, *[1] * (values.ndim - 1))
        total = values[self.index[0]] * weights[0]
        for index, weight in zip(self.index[1:], weights[1:], strict=True):
            total.addcmul_(values[index], weight)
        return total

    def matrix(self) -> torch.Tensor:
        return self.weights.new_zeros(self.index.shape[1], self.nodes).scatter_(1, self.index.T, self.weights.T)
