"""How well other orders would fit, by one step of Gauss-Newton from the fit of one.

The scores are linearised in θ and the initial states, and each count becomes a normal observation of its score. That is
exact for scores that are linear, as under `constant_growth`. Otherwise it holds for swaps of similar components, which
are the ones that are hard to tell apart.
"""

from typing import NamedTuple

import torch

from ....core.devices import slices
from ....ode.inference.jacobian import Linearised, Nudges, with_gradient
from ....ode.inference.posterior import Posterior
from ...problem import Problem
from ..deviance import Deviance
from ..initial_prior import InitialPrior
from ..paths import Order

_LOWEST_SCORE = -1e4  # stands for that of a state which is zero, or a path which is lost
_LOOSENING = 1e-3  # of the energy of a default prior on the first scores, which follows them wherever they are
_MISFIT = 2  # the factor by which a fitted count may differ from the seen one, and still be the centre of its parabola
_TINY = 1e-30  # items. It keeps logarithms finite.


class Predicted(NamedTuple):
    energies: torch.Tensor  # [orders], up to a constant
    points: torch.Tensor  # [orders, coordinates]


class Prediction:
    """About a point, [coordinates], that fits this order. The posterior's counts are in the default order."""

    def __init__(self, problem: Problem, posterior: Posterior[Deviance], order: Order, point: torch.Tensor) -> None:
        def scores_at(points: torch.Tensor) -> torch.Tensor:
            scores = problem.scores(posterior.solver.solve(*posterior.unpack(points)).states)
            return scores.nan_to_num(nan=_LOWEST_SCORE).clamp(min=_LOWEST_SCORE)

        self._point = point
        self._nudges = Nudges(posterior, len(point), central=False)
        self._scores, self._slopes = self._nudges.linearise_function(scores_at, point[:, None])

        counts = posterior.likelihood.tally.counts.clamp(min=0)
        fitted = torch.empty_like(counts)
        fitted[:, order] = self._scores.softmax(1) * counts.sum(1, keepdim=True)
        self._precisions = fitted.clamp(counts / _MISFIT, _MISFIT * counts + 1).clamp(min=_TINY)
        self._seen_scores = self._precisions.log() + counts / self._precisions - 1

        strength = torch.ones_like(point)
        if problem.initial_prior is None and InitialPrior.usual(problem).is_of_scores:
            strength[posterior.layout.initial] = _LOOSENING
        _, gradient = with_gradient(posterior.prior.energy, point[:, None])
        self._prior_gradient = strength * gradient
        self._prior_curvature = strength * posterior.prior.curvature

    def of(self, orders: list[Order]) -> Predicted:
        batches = slices(len(orders), self._slopes.numel(), self._point.device)
        parts = [self._of_batch(torch.tensor(orders[batch], device=self._point.device)) for batch in batches]
        return Predicted._make(torch.cat(fields) for fields in zip(*parts, strict=True))

    def _of_batch(self, orders: torch.Tensor) -> Predicted:
        """Values here are [times, states, series, orders], and slopes have the nudges before the last."""
        precisions = self._precisions[:, orders.T, :, 0].movedim(2, 3)
        residuals = self._scores - self._seen_scores[:, orders.T, :, 0].movedim(2, 3)

        # The items do not see the common level of a group's scores.
        shares = precisions / precisions.sum(1, keepdim=True)
        residuals = residuals - (shares * residuals).sum(1, keepdim=True)
        linear = Linearised(residuals, self._slopes - (shares[..., None, :] * self._slopes).sum(1, keepdim=True))

        gradient = self._nudges.pull_back(linear, (precisions * residuals)[..., None, :])[..., 0] + self._prior_gradient
        hessian = self._nudges.gram(linear, precisions) + self._prior_curvature
        steps = -torch.linalg.solve_ex(hessian, gradient).result.nan_to_num(0, 0, 0)
        energies = ((precisions * residuals.square()).sum((0, 1, 2)) + (steps * gradient).sum(1)) / 2
        return Predicted(energies.nan_to_num(nan=torch.inf), self._point + steps)
