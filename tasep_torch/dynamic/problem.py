"""What a fit of a dynamic mixture is asked, once the user's arguments have been read and checked."""

from dataclasses import dataclass

import torch

from ..ode.dynamics import Dynamics
from ..ode.priors import Prior
from .groups import Grid
from .links import scores_of
from .mixture import Mixture


@dataclass(frozen=True)
class Problem:
    dynamics: Dynamics
    theta_prior: Prior
    initial_prior: Prior | None  # None for the default, which depends on what the search finds
    noise: Prior  # of σ
    grid: Grid  # on the rows' own times
    mixture: Mixture  # whose items are in the groups of that grid
    guesses: torch.Tensor  # [guesses, coordinates of θ], from the user, with NaN for what was left out

    @property
    def logarithmic(self) -> bool:
        """Whether the scores are the logarithms of the states."""
        return self.dynamics.logarithms_matter

    def scores(self, path: torch.Tensor) -> torch.Tensor:
        """The weights are their softmax. Both are [times, states, series, chains]."""
        return scores_of(path, self.logarithmic)
