"""The law of a particle's trials: P(f failures | p) = C(f + L − 1, L − 1) p^L (1 − p)^f, for L hops.

A species is carried as its odds of failure, (1 − p) / p, which keep their digits at both ends of p.
"""

import math

import torch

MOST_SPECIES = 64  # the GPU kernels hold every species in registers

_STIRLING_FROM = 1e4


def log_weights(failures: torch.Tensor, hops: int, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
    """ln(mix p^L (1 − p)^f), [..., species, bins], for failures [..., bins] and parameters [..., species]."""
    logsigmoid = torch.nn.functional.logsigmoid
    intercept, slope = log_mix + hops * logsigmoid(-log_odds), logsigmoid(log_odds)
    return torch.addcmul(intercept[..., None], slope[..., None], failures[..., None, :].double())


def log_binomial(failures: torch.Tensor, hops: int) -> torch.Tensor:
    """ln C(f + L − 1, L − 1), which no parameter changes."""
    low = failures.double() + 1
    high = low + (hops - 1)
    rising = high.lgamma() - low.lgamma()
    if low.max() > _STIRLING_FROM:  # where the difference above cancels
        series = (low - 0.5) * torch.log1p((hops - 1) / low) + (hops - 1) * (high.log() - 1 - 1 / (12 * low * high))
        rising = torch.where(low > _STIRLING_FROM, series, rising)
    return rising - math.lgamma(hops)


def position(odds: torch.Tensor) -> torch.Tensor:
    """A scale on which the particles of every species have one spread, 1 / (2 √hops)."""
    return odds.sqrt().asinh()
