"""The likelihood that the search descends: the deviance of each component's count in each group.

A parabola in the scores would pull a component that has no items towards some small share. The deviance lets it be as
rare as the path asks, at no cost.
"""

from typing import NamedTuple

import torch

from ...ode.likelihoods import Likelihood
from ...ode.priors import Prior
from ..problem import Problem
from ..windows import Windows

_LEAST_INFORMATION = 0.02  # as a share of what labels would give. It keeps the background finite.
_TINY = 1e-100  # items. It keeps logarithms finite.


class Tally(NamedTuple):
    """What the items say of the weights. Each is [times, components, series, 1], at the mean times of some windows."""

    counts: torch.Tensor  # expected, if the items are unlabelled
    background: torch.Tensor  # as many more items as would blur a count as the overlap of the components does
    dispersion: torch.Tensor  # the factor by which the noise σ raises a count's variance

    @staticmethod
    def of(problem: Problem, windows: Windows, row_counts: torch.Tensor) -> "Tally":
        """From each row's expected counts, [rows, components]."""
        grid = windows.pooled
        sizes = row_counts.sum(1, keepdim=True).clamp(min=_TINY)
        counts = grid.groups.sum_rows(row_counts).clamp(min=_TINY)
        shares = counts / counts.sum(1, keepdim=True)

        # The variance of the labels is the information that is missing. Whole counts have none.
        doubt = grid.groups.sum_rows((row_counts * (1 - row_counts)).clamp(min=0))
        missing = doubt / (counts * (1 - shares)).clamp(min=_TINY)
        information = (1 - missing).clamp(min=_LEAST_INFORMATION)

        # Only the items of one time and series share their noise.
        _, own_group = problem.grid.groups.of_row.unique(return_inverse=True)
        beside = own_group.bincount(sizes[:, 0])[own_group, None]
        crowd = grid.groups.sum_rows(sizes * beside) / counts.sum(1, keepdim=True)
        sigma = problem.noise.middle_and_width().centre
        dispersion = 1 + sigma.square() * crowd * shares * information

        by_group = (counts, counts * (1 / information - 1), dispersion)
        return Tally._make(grid.by_time(values).mT[..., None].contiguous() for values in by_group)

    def with_counts(self, counts: torch.Tensor) -> "Tally":
        return self._replace(counts=counts.clamp(min=_TINY))

    def in_order(self, order: tuple[int, ...]) -> "Tally":
        return Tally._make(values[:, order] for values in self)


class Deviance(Likelihood):
    """Its residuals are the signed roots of the counts' Poisson deviances. It has no nuisance parameters."""

    def __init__(self, problem: Problem, times: torch.Tensor, tally: Tally) -> None:
        self.times = times
        self.prior = Prior([], times.device)
        self.noise = self.prior
        self.tally = tally
        self._scores = problem.scores
        seen = tally.counts + tally.background
        self._log_sizes = (tally.counts.sum(1, keepdim=True) / seen).log()
        self._log_background = (tally.background / seen).log() if tally.background.any() else None
        self._scale = (2 * seen / tally.dispersion).sqrt()

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        return self.residuals_of(path)

    def residuals_of(self, path: torch.Tensor) -> torch.Tensor:
        """In the shape of the path, [times, states, series, chains]."""
        reached = slice(len(path))
        log_ratio = self._scores(path).log_softmax(1).add_(self._log_sizes[reached])  # of predicted to seen
        if self._log_background is not None:
            log_ratio = log_ratio.logaddexp(self._log_background[reached])
        root = log_ratio.expm1().sub_(log_ratio).clamp_(min=0).sqrt_()
        return root.copysign_(log_ratio).mul_(self._scale[reached])

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        return residuals.square().sum((0, 1, 2)) / 2
