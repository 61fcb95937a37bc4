"""How the initial states and θ move together in the posterior, by Laplace's approximation at the best point."""

from typing import NamedTuple

import torch

from ...core.devices import like
from .estimate import Estimate

_DETERMINED_VARIANCE = 0.25  # as a share of the prior's, below which the data determine a combination of θ
_NEARLY_FLAT = 1e-4  # the share of its curvature that is left to the initial prior, to see what the data alone say

_UNSEEN = 0.5  # items, in a whole series
_SQUARES_AT_A_WALL = 2  # the deviance of seeing no item where one is expected
_REACH_OF_A_PRIOR = 2.5  # in its widths
_LARGEST_LIFT = 100  # of a logarithm, which leaves the count that stands for none as good as none


class Coupling(NamedTuple):
    """How far each initial state moves as some orthogonal combinations of θ each move by one posterior sd.

    Each is [series, states, combinations], in the units of the widths that it was given.
    """

    to_determined: torch.Tensor  # for the combinations that the data determine
    to_all: torch.Tensor

    @staticmethod
    def of(estimate: Estimate, widths: torch.Tensor) -> "Coupling":
        """The initial states have independent normal or log-normal priors, of these widths, [series, states]."""
        theta = estimate.posterior.layout.theta
        initial = estimate.posterior.layout.initial
        covariance = _inverse(_hessian(_with_walls(estimate, widths)))

        def along(combinations: torch.Tensor) -> torch.Tensor:
            variances, axes = torch.linalg.eigh(combinations.T @ covariance[theta, theta] @ combinations)
            per_sd = covariance[initial, theta] @ combinations @ axes * variances.rsqrt()
            return per_sd.nan_to_num(0, 0, 0).unflatten(0, widths.shape) * widths[..., None]

        by_data = _hessian(estimate)
        by_data[initial, initial] -= (1 - _NEARLY_FLAT) * torch.eye(widths.numel(), **like(widths))
        variances, axes = torch.linalg.eigh(_inverse(by_data)[theta, theta])
        return Coupling(to_determined=along(axes[:, variances < _DETERMINED_VARIANCE]), to_all=along(axes))

    def relative_to(self, is_reference: torch.Tensor) -> "Coupling":
        """Of the differences from each series' reference state, [series, states], in those series that have one."""
        return Coupling._make(moves - (moves * is_reference[..., None]).sum(1, keepdim=True) for moves in self)


def _with_walls(estimate: Estimate, widths: torch.Tensor) -> Estimate:
    """A component that a series never shows is bounded by a wall, which has no curvature a few units away.

    So if the prior reaches that wall, the component's residuals are weighted as if it stood there.
    """
    likelihood = estimate.posterior.likelihood
    tally = likelihood.tally
    squares = likelihood.residuals_of(estimate.path(likelihood.times)).square().sum(0)
    reach = (_REACH_OF_A_PRIOR * widths.T[..., None]).clamp(max=_LARGEST_LIFT)
    lift = (_SQUARES_AT_A_WALL / squares).minimum(reach.exp()).clamp(min=1)
    dispersion = torch.where(tally.seen.sum(0) < _UNSEEN, tally.dispersion / lift, tally.dispersion)
    return estimate.with_likelihood(likelihood.with_tally(tally._replace(dispersion=dispersion)))


def _hessian(estimate: Estimate) -> torch.Tensor:
    return estimate.fit.expand(estimate.points[:1]).shared[0]


def _inverse(hessian: torch.Tensor) -> torch.Tensor:
    """Rounding may have left it a curvature that is too small."""
    curvatures, axes = torch.linalg.eigh(hessian)
    return axes / curvatures.clamp(min=_NEARLY_FLAT) @ axes.T
