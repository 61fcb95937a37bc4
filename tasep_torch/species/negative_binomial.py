"""The negative binomial law of trials: P(f failures | p) = C(f + h − 1, h − 1) p^h (1 − p)^f, for h hops.

A species is carried as its odds of failure, (1 − p) / p, which keep their digits at both ends of p.
"""

import torch
from torch.nn.functional import logsigmoid

MOST_SPECIES = 64  # the GPU kernels hold every species in registers
LOG_ODDS_LIMIT = 700  # within which the odds and their inverse are finite in float64

_STIRLING_FROM = 1e4


def log_weights(
    hops: torch.Tensor, failures: torch.Tensor, log_mix: torch.Tensor, log_odds: torch.Tensor
) -> torch.Tensor:
    """ln(mix p^h (1 − p)^f), [..., species, bins], for h and f [..., bins] and parameters [..., species]."""
    log_odds = log_odds.clamp(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)[..., None]
    weights = torch.addcmul(log_mix[..., None], logsigmoid(log_odds), failures[..., None, :].double())
    return weights.addcmul_(logsigmoid(-log_odds), hops[..., None, :].double())


def log_binomial(hops: torch.Tensor, failures: torch.Tensor) -> torch.Tensor:
    """ln C(f + h − 1, h − 1), which no parameter changes. With no hops there is one way to fail."""
    low, others = failures.double() + 1, (hops - 1).clamp(min=0).double()
    high = low + others
    rising = high.lgamma() - low.lgamma()
    if low.max() > _STIRLING_FROM:  # where the difference above cancels
        series = (low - 0.5) * torch.log1p(others / low) + others * (high.log() - 1 - 1 / (12 * low * high))
        rising = torch.where(low > _STIRLING_FROM, series, rising)
    return rising - (others + 1).lgamma()
