"""Grids of times, and Lagrange interpolation from them."""

import numpy as np
import torch
from torch.nn.functional import pad

_STENCIL = 6  # nodes, for a quintic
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
    """Values at `times` from values at sorted `nodes`, by the polynomial through the six nodes around each time.

    A node that is repeated is a break, which no polynomial spans. A time at a break gets the first of its values.
    """

    def __init__(self, nodes: torch.Tensor, times: torch.Tensor) -> None:
        self._node_count = len(nodes)
        self.stencils, is_used = _stencils_around(times, nodes)  # [stencil, times], indices of nodes
        self.weights = _lagrange_weights(times, nodes[self.stencils], is_used)  # [stencil, times]
        if _each_picks_one_node(self.weights):
            self.stencils = self.stencils.gather(0, self.weights.argmax(0, keepdim=True))
            self.weights = torch.ones_like(self.weights[:1])

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        """[times, ...] from [nodes, ...]."""
        trailing_ones = [1] * (values.ndim - 1)
        weights = self.weights.view(*self.weights.shape, *trailing_ones)
        total = values[self.stencils[0]] * weights[0]
        for node, weight in zip(self.stencils[1:], weights[1:], strict=True):
            total.addcmul_(values[node], weight)
        return total

    def matrix(self) -> torch.Tensor:
        """The same map as a dense matrix, [times, nodes]."""
        time_count = self.weights.shape[1]
        return self.weights.new_zeros(time_count, self._node_count).scatter_add_(1, self.stencils.T, self.weights.T)


def _stencils_around(times: torch.Tensor, nodes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The indices of nodes, and which are used. Where under six lie between two breaks, the last fills the rest."""
    piece_of_node = pad((nodes.diff() == 0).cumsum(0), (1, 0))
    next_node = torch.searchsorted(nodes, times.contiguous()).clamp(max=len(nodes) - 1)
    piece = piece_of_node[next_node]
    start = torch.searchsorted(piece_of_node, piece)
    end = torch.searchsorted(piece_of_node, piece, right=True)
    first_node = (next_node - _STENCIL // 2).clamp(max=end - _STENCIL).clamp(min=start)
    stencils = first_node + torch.arange(_STENCIL, device=nodes.device)[:, None]
    return stencils.clamp(max=end - 1), stencils < end


def _lagrange_weights(times: torch.Tensor, near_nodes: torch.Tensor, is_used: torch.Tensor) -> torch.Tensor:
    """Node i has the weight Π_{j≠i} (t − node_j) / (node_i − node_j). All but the times are [stencil, times]."""
    factors = (times - near_nodes)[None] / (near_nodes[:, None] - near_nodes[None])
    factors.diagonal().fill_(1)
    return factors.masked_fill_(~is_used, 1).prod(1).masked_fill_(~is_used, 0)


def _each_picks_one_node(weights: torch.Tensor) -> bool:
    has_a_whole_weight = weights.amax(0) > 1 - _ON_A_NODE
    has_no_other = (weights.abs().sum(0) - 1).abs() < _ON_A_NODE
    return bool((has_a_whole_weight & has_no_other).all())
