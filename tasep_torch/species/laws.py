"""The law of a particle's trials under each update: negative binomial in parallel time, gamma in continuous time.

Both have the same sufficient statistics, the hops and the *failures*, which are the trials that hops did not take up.
In continuous time a hop takes no time, so the failures are the whole free time. Under either law a species is carried
as its *odds*, the mean failures for each hop: (1 − p) / p for a hop probability p, or 1 / rate.
"""

import math
from abc import ABC, abstractmethod
from typing import Literal, TypeAlias

import numpy as np
import torch

from ..core.checks import Data, as_tensor, one_of, probabilities
from ..core.random import Random
from .negative_binomial import LOG_ODDS_LIMIT, log_binomial, log_weights

Update: TypeAlias = Literal["parallel", "continuous"]


class Law(ABC):
    """The prior of a species is the conjugate one that has seen `eta_hop` hops and as many failures."""

    continuous: bool
    highest_hop: float
    hop_name: str

    @abstractmethod
    def trials(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def failures(self, hops: torch.Tensor, trials: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def hop(self, odds: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def log_odds(self, hop: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def check_hop(self, name: str, hop: Data) -> None:
        """Refuse a flat list that holds a value which `hop` cannot have."""

    @abstractmethod
    def log_weights(
        self, hops: torch.Tensor, failures: torch.Tensor, log_mix: torch.Tensor, log_odds: torch.Tensor
    ) -> torch.Tensor:
        """ln(mix × likelihood) less `log_constant`: [..., species, bins], for data [..., bins]."""

    @abstractmethod
    def log_constant(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        """The part of the log-likelihood that no parameter changes."""

    @abstractmethod
    def log_derivative(
        self, order: int, hops: torch.Tensor, failures: torch.Tensor, odds: torch.Tensor
    ) -> torch.Tensor:
        """That derivative of the log-likelihood in `hop`, on a scale on which one hop's is of order 1."""

    @abstractmethod
    def distribution(self, hops: np.ndarray, failures: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability of fewer failures than these, and of no more, by the last of these hops."""

    @abstractmethod
    def position(self, odds: torch.Tensor) -> torch.Tensor:
        """The variance-stabilising scale, on which the particles of every species have the sd 1 / (2 √hops)."""

    @abstractmethod
    def odds_at(self, position: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def log_prior_constant(self, eta_hop: float) -> float:
        """What normalises the prior, as a density of the log-odds."""

    @abstractmethod
    def log_conjugate_density(self, hop: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
        """Up to a constant, the beta or gamma density of `hop` that has this mean and sd."""

    @abstractmethod
    def draw_log_odds(self, hops: torch.Tensor, failures: torch.Tensor, random: Random) -> torch.Tensor:
        """From the posterior of species with these totals, the prior's included."""

    @abstractmethod
    def draw_trials(self, hops: int, hop: torch.Tensor, random: Random) -> torch.Tensor: ...


class NegativeBinomial(Law):
    continuous = False
    highest_hop = 1.0
    hop_name = "hop probabilities"

    def trials(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        return failures + hops

    def failures(self, hops: torch.Tensor, trials: torch.Tensor) -> torch.Tensor:
        return trials - hops

    def hop(self, odds: torch.Tensor) -> torch.Tensor:
        return 1 / (1 + odds)

    def log_odds(self, hop: torch.Tensor) -> torch.Tensor:
        return -hop.logit()

    def check_hop(self, name: str, hop: Data) -> None:
        probabilities(name, hop)

    def log_weights(
        self, hops: torch.Tensor, failures: torch.Tensor, log_mix: torch.Tensor, log_odds: torch.Tensor
    ) -> torch.Tensor:
        return log_weights(hops, failures, log_mix, log_odds)

    def log_constant(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        return log_binomial(hops, failures)

    def log_derivative(
        self, order: int, hops: torch.Tensor, failures: torch.Tensor, odds: torch.Tensor
    ) -> torch.Tensor:
        hop = self.hop(odds)
        failure = odds * hop
        return -math.factorial(order - 1) * (hops * (-failure) ** order + failures * hop**order)

    def distribution(self, hops: np.ndarray, failures: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy import special  # slow to load, and only `identify` needs it

        hop = 1 / (1 + odds)
        fewer = np.where(failures > 0, special.betainc(hops, np.maximum(failures, 1), hop), 0)
        return fewer, special.betainc(hops, failures + 1, hop)

    def position(self, odds: torch.Tensor) -> torch.Tensor:
        return odds.sqrt().asinh()

    def odds_at(self, position: torch.Tensor) -> torch.Tensor:
        return position.sinh().square()

    def log_prior_constant(self, eta_hop: float) -> float:
        return math.lgamma(2 * eta_hop) - 2 * math.lgamma(eta_hop)

    def log_conjugate_density(self, hop: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
        size = (mean * (1 - mean) / sd**2 - 1).clamp(min=1e-3)
        return (mean * size - 1) * hop.log() + ((1 - mean) * size - 1) * (-hop).log1p()

    def draw_log_odds(self, hops: torch.Tensor, failures: torch.Tensor, random: Random) -> torch.Tensor:
        return random.log_gamma(failures) - random.log_gamma(hops)

    def draw_trials(self, hops: int, hop: torch.Tensor, random: Random) -> torch.Tensor:
        mean_failures = random.gamma(torch.full_like(hop, hops)) * (1 / hop - 1)
        return hops + torch.poisson(mean_failures, random.generator).long()


class Gamma(Law):
    continuous = True
    highest_hop = math.inf
    hop_name = "hop rates"

    def trials(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        return failures

    def failures(self, hops: torch.Tensor, trials: torch.Tensor) -> torch.Tensor:
        return trials

    def hop(self, odds: torch.Tensor) -> torch.Tensor:
        return 1 / odds

    def log_odds(self, hop: torch.Tensor) -> torch.Tensor:
        return -hop.log()

    def check_hop(self, name: str, hop: Data) -> None:
        rates = as_tensor(name, hop)
        impossible = ~(rates.isfinite() & (rates > 0))
        if impossible.any():
            raise ValueError(f"{name} holds {rates[impossible][0].item()}; pass a finite rate above 0.")

    def log_weights(
        self, hops: torch.Tensor, failures: torch.Tensor, log_mix: torch.Tensor, log_odds: torch.Tensor
    ) -> torch.Tensor:
        log_rate = -log_odds.clamp(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)[..., None]
        weights = torch.addcmul(log_mix[..., None], -log_rate.exp(), failures[..., None, :].double())
        return weights.addcmul_(log_rate, hops[..., None, :].double())

    def log_constant(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        # With no hops the likelihood is the chance of waiting so long, which has no constant.
        shape = hops.clamp(min=1).double()
        return torch.xlogy(shape - 1, failures) - shape.lgamma()

    def log_derivative(
        self, order: int, hops: torch.Tensor, failures: torch.Tensor, odds: torch.Tensor
    ) -> torch.Tensor:
        of_hops = -math.factorial(order - 1) * (-1) ** order * hops.double()
        return of_hops - failures / odds if order == 1 else of_hops

    def distribution(self, hops: np.ndarray, failures: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy import special

        sooner = special.gammainc(hops, failures / odds)
        return sooner, sooner

    def position(self, odds: torch.Tensor) -> torch.Tensor:
        return odds.log() / 2

    def odds_at(self, position: torch.Tensor) -> torch.Tensor:
        return (2 * position).exp()

    def log_prior_constant(self, eta_hop: float) -> float:
        return eta_hop * math.log(eta_hop) - math.lgamma(eta_hop)

    def log_conjugate_density(self, hop: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
        shape = (mean / sd).square()
        return (shape - 1) * hop.log() - shape * hop / mean

    def draw_log_odds(self, hops: torch.Tensor, failures: torch.Tensor, random: Random) -> torch.Tensor:
        return failures.log() - random.log_gamma(hops)

    def draw_trials(self, hops: int, hop: torch.Tensor, random: Random) -> torch.Tensor:
        return random.gamma(torch.full_like(hop, hops)) / hop


_LAWS = {"parallel": NegativeBinomial(), "continuous": Gamma()}


def law_of(update: str) -> Law:
    return _LAWS[one_of("update", update, list(_LAWS))]
