"""Grids of times, and Lagrange interpolation from them."""

import numpy as np
import torch

_STENCIL = 6  # nodes. A quintic's error is of sixth order in the step, and so stays below that of RK4.
_MOST_NODES_FOR_A_MATRIX = 64  # a dense product does more arithmetic than six gathers, but in one call
_ON_A_NODE = 1e-9  # how near a time's weights must be to a single 1, which leaves room for rounding alone


def grid_over(times: torch.Tensor, steps: int) -> torch.Tensor:
    """`steps + 1` nodes from the first of the times to the last, spaced half by the data and half by the clock.

    For regular times they are regular too.
    """
    distinct = times.unique().cpu().numpy()
    share_of_times = np.linspace(0, 1, len(distinct))
    share_of_span = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    progress = (share_of_times + share_of_span) / 2
    return times.new_tensor(np.interp(np.linspace(0, 1, steps + 1), progress, distinct))


class Interpolation:
    """Values at `times` from values at sorted `nodes`, by the polynomial through the six nodes around each time."""

    def __init__(self, nodes: torch.Tensor, times: torch.Tensor) -> None:
        self._node_count = len(nodes)
        self._stencils = _stencils_around(times, nodes)  # [stencil, times], indices of nodes
        self._weights = _lagrange_weights(times, nodes[self._stencils])  # [stencil, times]
        if _each_picks_one_node(self._weights):
            self._stencils = self._stencils.gather(0, self._weights.argmax(0, keepdim=True))
            self._weights = torch.ones_like(self._weights[:1])

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        """[times, ...] from [nodes, ...]."""
        if len(self._stencils) == 1:
            return values[self._stencils[0]]
        if self._node_count <= _MOST_NODES_FOR_A_MATRIX:
            return torch.tensordot(self.matrix(), values, 1)
        trailing_ones = [1] * (values.ndim - 1)
        weights = self._weights.view(*self._weights.shape, *trailing_ones)
        total = values[self._stencils[0]] * weights[0]
        for node, weight in zip(self._stencils[1:], weights[1:], strict=True):
            total.addcmul_(values[node], weight)
        return total

    def matrix(self) -> torch.Tensor:
        """The same map as a dense matrix, [times, nodes]."""
        time_count = self._weights.shape[1]
        return self._weights.new_zeros(time_count, self._node_count).scatter_(1, self._stencils.T, self._weights.T)


def _stencils_around(times: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    width = min(_STENCIL, len(nodes))
    next_node = torch.searchsorted(nodes, times.contiguous())
    first_node = (next_node - width // 2).clamp(0, len(nodes) - width)
    return first_node + torch.arange(width, device=nodes.device)[:, None]


def _lagrange_weights(times: torch.Tensor, near_nodes: torch.Tensor) -> torch.Tensor:
    """Node i has the weight Π_{j≠i} (t − node_j) / (node_i − node_j). Nodes and weights are [stencil, times]."""
    factors = (times - near_nodes)[None] / (near_nodes[:, None] - near_nodes[None])
    factors.diagonal().fill_(1)
    return factors.prod(1)


def _each_picks_one_node(weights: torch.Tensor) -> bool:
    has_a_whole_weight = weights.amax(0) > 1 - _ON_A_NODE
    has_no_other = (weights.abs().sum(0) - 1).abs() < _ON_A_NODE
    return bool((has_a_whole_weight & has_no_other).all())
