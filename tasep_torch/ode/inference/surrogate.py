"""A likelihood that is a cheap stand-in for a dear one.

The polish and the inner MCMC steps use the surrogate like any `Likelihood`. The sampler then wraps its kernel in
`mcmc.delayed_acceptance`, with the surrogate's `correction`, so that the draws follow the exact likelihood. The one
example is a mixture's, in `dynamic/likelihood.py`.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Self

import torch

from ...mcmc.delayed_acceptance import Correction
from ..likelihoods import Likelihood

if TYPE_CHECKING:
    from .posterior import Posterior


class Surrogate(Likelihood):
    """An approximate likelihood, which is best near the points that it was centred on.

    Its times need not be sorted.
    """

    is_refined: bool  # whether `energy_of` goes beyond the parabolas, at the cost of a correction or two
    cost_of_correction: float  # of the exact likelihood, in solves of a small problem

    @property
    @abstractmethod
    def steps_per_correction(self) -> int:
        """So many steps on the surrogate cost about as much as one correction."""

    @abstractmethod
    def recentred(self, path: torch.Tensor, nuisance: torch.Tensor) -> Self:
        """The surrogate that is best near the chains that have these paths."""

    @abstractmethod
    def correction(self, posterior: "Posterior") -> Correction:
        """The exact density, for a posterior that has this likelihood."""
