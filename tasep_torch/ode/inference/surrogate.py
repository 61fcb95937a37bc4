"""A likelihood that is a cheap stand-in for a dear one.

The search and the inner MCMC steps use the surrogate like any `Likelihood`. The sampler then wraps its kernel in
`mcmc.delayed_acceptance`, with the surrogate's `correction`, so that the draws follow the exact likelihood. The one
example is a mixture's, in `dynamic/likelihood.py`.
"""

from abc import abstractmethod
from typing import NamedTuple, Self

import torch

from ...mcmc.delayed_acceptance import Correction
from ..likelihoods import Likelihood


class SurrogateTerms(NamedTuple):
    """The by-products of a posterior under a surrogate. With them, the correction need not solve the ODE again."""

    residuals: torch.Tensor  # [times, columns, series, chains]
    nuisance: torch.Tensor  # [size, chains]
    refinement: torch.Tensor  # [chains]


class Surrogate(Likelihood):
    """An approximate likelihood, which is best near the points that it was centred on."""

    steps_per_correction: int  # so many steps on the surrogate cost about as much as one correction

    @abstractmethod
    def refinement(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """[chains]: a log-likelihood that samplers add, to come nearer the exact one. It need not be a parabola."""

    @abstractmethod
    def recentred(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> Self:
        """The surrogate that is best near these chains."""

    @abstractmethod
    def correction(self) -> Correction:
        """What delayed acceptance needs, for chains whose by-products are `SurrogateTerms`."""
