"""The user's starting values."""

from collections.abc import Mapping
from typing import TypeAlias

import torch

from ...core.checks import Data
from ..priors import Prior

Guess: TypeAlias = Data | Mapping[str, float]


def read_guess(guess: Guess | None, theta_prior: Prior, names: tuple[str, ...]) -> torch.Tensor:
    """[guesses, coordinates of θ], in standard coordinates, with NaN where the search is to choose."""
    if guess is None:
        return theta_prior.log_scale.new_zeros(0, theta_prior.size)
    raise NotImplementedError
