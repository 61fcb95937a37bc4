"""The Jacobian of a posterior's residuals, by finite differences in one batched solve.

So f need not be differentiable by torch. Series do not affect one another, so one nudge serves the same initial state
of them all, and the work grows only in proportion to their number.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch

from ...core.devices import like
from .posterior import Posterior

_NUDGE = 1e-7  # in standard coordinates: near the root of float64's precision, as suits a forward difference
_NUMBERS_PER_BATCH = 2**22  # in the paths of all the nudged points, to bound the memory


class Linearised(NamedTuple):
    residuals: torch.Tensor  # [times, columns, series, starts]
    slopes: torch.Tensor  # [times, columns, series, nudges, starts]


class Nudges:
    """The moves that give the Jacobian by the first `size` coordinates, and the chain rule through it.

    Attributes:
        starts_per_batch: How many starts to linearise at once.
    """

    def __init__(self, posterior: Posterior, size: int, *, central: bool) -> None:
        """Central differences take twice the solves. They stay true where the ODE amplifies a nudge, as chaos does."""
        layout = posterior.layout
        per_series = posterior.initial_prior.size // posterior.series
        coordinates = torch.arange(size, device=posterior.likelihood.times.device)
        among_initial = (coordinates - layout.initial.start).clamp(0, posterior.initial_prior.size)
        is_initial = (coordinates >= layout.initial.start) & (coordinates < layout.initial.stop)
        earlier_series = (among_initial // max(per_series, 1)).clamp(max=posterior.series - 1)
        self._nudge = coordinates - earlier_series * per_series

        # Sums over residuals are tabled for all the series together, then for each, and last for none.
        self._slot = torch.where(is_initial, 1 + earlier_series, 0)
        are_of_two_series = is_initial & is_initial[:, None] & (self._slot != self._slot[:, None])
        self._pair_slot = torch.where(are_of_two_series, -1, torch.maximum(self._slot, self._slot[:, None]))

        count = size - (posterior.series - 1) * per_series
        moves = posterior.likelihood.times.new_zeros(posterior.prior.size, 1 + count, 1)  # the first is none
        moves[coordinates, 1 + self._nudge] = _NUDGE
        self._moves = torch.cat([moves, -moves[:, 1:]], 1) if central else moves
        self._central = central
        self.starts_per_batch = max(_NUMBERS_PER_BATCH // (self._moves.shape[1] * posterior.numbers_per_path), 1)

    def linearise(self, posterior: Posterior, points: torch.Tensor) -> Linearised:
        """About points [coordinates, starts]."""
        return self.linearise_function(posterior.residuals, points)

    def linearise_function(self, function: Callable[[torch.Tensor], torch.Tensor], points: torch.Tensor) -> Linearised:
        """The same for another function of the points, whose values are laid out as residuals are."""
        nudged = (points[:, None] + self._moves).flatten(1)
        residuals = function(nudged).unflatten(-1, (-1, points.shape[1]))
        if self._central:
            ahead, behind = residuals[..., 1:, :].chunk(2, -2)
            return Linearised(residuals[..., 0, :], (ahead - behind) / (2 * _NUDGE))
        return Linearised(residuals[..., 0, :], (residuals[..., 1:, :] - residuals[..., :1, :]) / _NUDGE)

    def pull_back(self, linear: Linearised, by_residual: torch.Tensor) -> torch.Tensor:
        """Jᵀ V, [starts, size, vectors], for derivatives by the residuals [times, columns, series, vectors, starts]."""
        by_series = _products(linear.slopes, by_residual)
        return torch.cat([by_series.sum(1, keepdim=True), by_series], 1)[:, self._slot, self._nudge]

    def gram(self, linear: Linearised, weights: torch.Tensor) -> torch.Tensor:
        """Jᵀ W J, [starts, size, size], for weights in the shape of the residuals."""
        by_series = _products(linear.slopes, linear.slopes * weights[..., None, :])
        total = by_series.sum(1, keepdim=True)
        table = torch.cat([total, by_series, torch.zeros_like(total)], 1)
        return table[:, self._pair_slot, self._nudge[:, None], self._nudge]


def with_gradient(
    energy: Callable[[torch.Tensor], torch.Tensor], points: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """A cheap energy at points [coordinates, starts], and its gradient, [starts, coordinates].

    One call on a larger batch costs a third as much as autograd.
    """
    moves = _NUDGE * torch.eye(len(points) + 1, **like(points))[1:, :, None]  # the first is none
    energies = energy((points[:, None] + moves).flatten(1)).view(-1, points.shape[1])
    return energies[0], (energies[1:] - energies[0]).T / _NUDGE


def _products(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Summed over each series' residuals, [starts, series, m, n], from [times, columns, series, m or n, starts]."""
    return left.flatten(0, 1).permute(3, 1, 2, 0) @ right.flatten(0, 1).permute(3, 1, 0, 2)
