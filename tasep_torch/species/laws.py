"""The law of a particle's trials under each update: negative binomial in parallel time, gamma in continuous time.

A *trial* is a step at which the way ahead of a particle was free. Both laws have the same sufficient statistics: the
hops, and the *failures*, which are the trials at which it did not hop. In continuous time a hop takes no time, so the
failures are the whole time for which the way was free.

Under either law a species is carried as its *odds*, the mean failures for each hop: (1 − p) / p for a hop probability
p, or 1 / rate. The probability or rate itself is called `hop`.
"""

from typing import Protocol

import numpy as np
import torch

from ..core.checks import Data, Update, check_update
from ..core.random import Random
from .gamma import Gamma
from .negative_binomial import NegativeBinomial


class Law(Protocol):
    """The likelihood of one species, and its conjugate prior, which has seen `eta_hop` hops and as many failures."""

    continuous: bool  # whether the trials are times
    highest_hop: float
    hop_name: str  # for messages

    def trials(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        """The trials of particles with these hops and failures."""

    def failures(self, hops: torch.Tensor, trials: torch.Tensor) -> torch.Tensor:
        """The inverse of `trials`."""

    def hop(self, odds: torch.Tensor) -> torch.Tensor:
        """The hop probability or rate of species with these odds."""

    def log_odds(self, hop: torch.Tensor) -> torch.Tensor:
        """The logarithm of the inverse of `hop`."""

    def check_hop(self, name: str, hop: Data) -> None:
        """Refuse a flat list that holds a value which `hop` cannot have."""

    def log_weights(
        self, hops: torch.Tensor, failures: torch.Tensor, log_mix: torch.Tensor, log_odds: torch.Tensor
    ) -> torch.Tensor:
        """ln(mix × likelihood) less `log_constant`: [..., species, bins], for data [..., bins]."""

    def log_constant(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        """The part of the log-likelihood that no parameter changes."""

    def log_derivative(
        self, order: int, hops: torch.Tensor, failures: torch.Tensor, odds: torch.Tensor
    ) -> torch.Tensor:
        """That derivative of the log-likelihood in `hop`, on a scale on which one hop's is of order 1."""

    def cdf(self, hops: np.ndarray, failures: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability of fewer failures than these, and of no more, by the last of these hops."""

    def position(self, odds: torch.Tensor) -> torch.Tensor:
        """The variance-stabilising transform. On its scale the particles of every species have the sd 1 / (2 √hops)."""

    def odds_at(self, position: torch.Tensor) -> torch.Tensor:
        """The inverse of `position`."""

    def log_prior_constant(self, eta_hop: float) -> float:
        """What normalises the prior, as a density of the log-odds."""

    def log_conjugate_density(self, hop: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
        """Up to a constant, the beta or gamma density of `hop` that has this mean and sd."""

    def draw_log_odds(self, hops: torch.Tensor, failures: torch.Tensor, random: Random) -> torch.Tensor:
        """From the posterior of species with these totals, the prior's included."""

    def draw_trials(self, hops: int, hop: torch.Tensor, random: Random) -> torch.Tensor:
        """The trials that particles with this `hop` take to make so many hops."""


_LAWS: dict[Update, Law] = {"parallel": NegativeBinomial(), "continuous": Gamma()}


def law_of(update: Update) -> Law:
    """The law under this update, which is checked."""
    return _LAWS[check_update(update)]
