"""The gamma law of trials in continuous time.

A particle that hops at the rate r needs the free time t for its h hops with the density

    p(t | r) = t^(h − 1) r^h exp(−r t) / Γ(h).

Its odds are the mean wait, 1 / r. The conjugate prior of r is a gamma distribution too.
"""

import math

import numpy as np
import torch

from ..core.checks import Data, as_tensor
from ..core.random import Random

_LOG_RATE_LIMIT = 700  # within which a rate is finite and above 0 in float64


class Gamma:
    """The `Law` of continuous time."""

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
        """ln mix − r t + h ln r."""
        log_rate = -log_odds.clamp(-_LOG_RATE_LIMIT, _LOG_RATE_LIMIT)[..., None]
        weights = torch.addcmul(log_mix[..., None], log_rate, hops[..., None, :].double())
        return weights.addcmul(-log_rate.exp(), failures[..., None, :].double())

    def log_constant(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        # With no hops the likelihood is the chance of waiting so long, which has no constant.
        shape = hops.clamp(min=1).double()
        return torch.xlogy(shape - 1, failures) - shape.lgamma()

    def log_derivative(
        self, order: int, hops: torch.Tensor, failures: torch.Tensor, odds: torch.Tensor
    ) -> torch.Tensor:
        """Times r^order."""
        from_hops = -math.factorial(order - 1) * (-1) ** order * hops.double()
        if order == 1:
            return from_hops - failures / odds
        return from_hops

    def cdf(self, hops: np.ndarray, failures: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy import special  # slow to load, and only `identify` needs it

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
