"""The likelihood that the search descends: the deviance of each component's count in each window.

A parabola in the scores would pull a component that has no items towards some small share. The deviance lets it be as
rare as the path asks, at no cost.
"""

from collections.abc import Callable

import torch

from ...ode.likelihoods import Likelihood
from ...ode.priors import Prior
from .tally import Tally


class Deviance(Likelihood):
    """Its residuals are the signed roots of the counts' Poisson deviances. It has no nuisance parameters."""

    def __init__(self, scores: Callable[[torch.Tensor], torch.Tensor], times: torch.Tensor, tally: Tally) -> None:
        """`scores` gives them from a path, and the times are the windows' means."""
        self.times = times
        self.prior = Prior([], times.device)
        self.noise = self.prior
        self.tally = tally
        self._scores = scores
        self._log_sizes = (tally.sizes / tally.seen).log()
        self._log_background = (tally.background / tally.seen).log() if tally.background.any() else None
        self._scale = (2 * tally.seen / tally.dispersion).sqrt()

    def with_tally(self, tally: Tally) -> "Deviance":
        return Deviance(self._scores, self.times, tally)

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
