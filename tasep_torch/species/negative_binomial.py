"""The negative binomial law of trials in parallel time.

A particle with the hop probability p fails f times before its h-th hop with the probability

    P(f | p) = C(f + h − 1, h − 1) p^h (1 − p)^f.

Its odds of failure, (1 − p) / p, keep their digits at both ends of p. The conjugate prior of p is a beta distribution.
"""

import math

import numpy as np
import torch
from torch.nn.functional import logsigmoid

from ..core.checks import Data, probabilities
from ..core.random import Random

_LOG_ODDS_LIMIT = 700  # within which the odds and their inverse are finite in float64
_STIRLING_FROM = 1e4  # failures, beyond which a difference of two lnΓ loses digits
_LEAST_BETA_SIZE = 1e-3  # stands in where an sd is wider than any beta distribution's


class NegativeBinomial:
    """The `Law` of parallel time."""

    continuous = False
    highest_hop = 1.0
    hop_name = "hop probabilities"

    def trials(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        return failures + hops

    def failures(self, hops: torch.Tensor, trials: torch.Tensor) -> torch.Tensor:
        return trials - hops

    def hop(self, odds: torch.Tensor) -> torch.Tensor:
        return (1 + odds).reciprocal()

    def log_odds(self, hop: torch.Tensor) -> torch.Tensor:
        return -hop.logit()

    def check_hop(self, name: str, hop: Data) -> None:
        probabilities(name, hop)

    def log_weights(
        self, hops: torch.Tensor, failures: torch.Tensor, log_mix: torch.Tensor, log_odds: torch.Tensor
    ) -> torch.Tensor:
        """ln mix + f ln(1 − p) + h ln p."""
        log_odds = log_odds.clamp(-_LOG_ODDS_LIMIT, _LOG_ODDS_LIMIT)[..., None]
        log_failure = logsigmoid(log_odds)
        log_hop = logsigmoid(-log_odds)
        weights = torch.addcmul(log_mix[..., None], log_hop, hops[..., None, :].double())
        return weights.addcmul(log_failure, failures[..., None, :].double())

    def log_constant(self, hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
        return log_binomial(hops, failures)

    def log_derivative(
        self, order: int, hops: torch.Tensor, failures: torch.Tensor, odds: torch.Tensor
    ) -> torch.Tensor:
        """Times (p (1 − p))^order."""
        hop = self.hop(odds)
        failure = odds * hop
        return -math.factorial(order - 1) * (hops * (-failure) ** order + failures * hop**order)

    def cdf(self, hops: np.ndarray, failures: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy import special  # slow to load, and only `identify` needs it

        hop = 1 / (1 + odds)
        fewer = np.where(failures > 0, special.betainc(hops, np.maximum(failures, 1), hop), 0)
        no_more = special.betainc(hops, failures + 1, hop)
        return fewer, no_more

    def position(self, odds: torch.Tensor) -> torch.Tensor:
        return odds.sqrt().asinh()

    def odds_at(self, position: torch.Tensor) -> torch.Tensor:
        return position.sinh().square()

    def log_prior_constant(self, eta_hop: float) -> float:
        return math.lgamma(2 * eta_hop) - 2 * math.lgamma(eta_hop)

    def log_conjugate_density(self, hop: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
        size = (mean * (1 - mean) / sd**2 - 1).clamp(min=_LEAST_BETA_SIZE)
        alpha = mean * size
        beta = (1 - mean) * size
        return (alpha - 1) * hop.log() + (beta - 1) * (-hop).log1p()

    def draw_log_odds(self, hops: torch.Tensor, failures: torch.Tensor, random: Random) -> torch.Tensor:
        """The odds of a beta variate are the ratio of two gamma variates."""
        return random.log_gamma(failures) - random.log_gamma(hops)

    def draw_trials(self, hops: int, hop: torch.Tensor, random: Random) -> torch.Tensor:
        """A negative binomial variate is a Poisson one whose mean is a gamma variate."""
        mean_failures = random.gamma(torch.full_like(hop, hops)) * (1 / hop - 1)
        return hops + torch.poisson(mean_failures, random.generator).long()


def log_binomial(hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
    """ln C(f + h − 1, h − 1). With no hops there is one way to fail."""
    earlier_hops = (hops - 1).clamp(min=0).double()
    low = failures.double() + 1
    high = low + earlier_hops
    log_rising_factorial = high.lgamma() - low.lgamma()
    if low.max() > _STIRLING_FROM:
        leading = (low - 0.5) * torch.log1p(earlier_hops / low)
        stirling = leading + earlier_hops * (high.log() - 1 - 1 / (12 * low * high))
        log_rising_factorial = torch.where(low > _STIRLING_FROM, stirling, log_rising_factorial)
    return log_rising_factorial - (earlier_hops + 1).lgamma()
