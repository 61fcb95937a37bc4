"""Bayes' rule for the labels of items that lie in blocks, in few passes over their densities.

Logarithms are in bits, since torch raises two to a power more quickly than e, and most of all where that underflows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

BITS_PER_NAT = 1 / math.log(2)

# Of a float's range of exponents. Smaller odds are raised to this, since subnormal numbers are slow.
_USED_RANGE = 0.9


class Labels(NamedTuple):
    """The products of weight and density, with the largest of each item's scaled to one."""

    odds: torch.Tensor  # [..., components, width, blocks]
    total: torch.Tensor  # [..., width, blocks], their sum
    scale: torch.Tensor  # [..., width, blocks], in bits

    @staticmethod
    def of(log_density: torch.Tensor, log_weights: torch.Tensor) -> "Labels":
        """From [..., components, width, blocks] and [..., components, blocks], in the precision of the second."""
        of_weights = BITS_PER_NAT * log_weights.double().unsqueeze(-2)
        return Labels.overwriting(torch.add(of_weights, log_density, alpha=BITS_PER_NAT), log_weights.dtype)

    @staticmethod
    def overwriting(bits: torch.Tensor, dtype: torch.dtype) -> "Labels":
        """From the logarithms of the products, whose memory it takes over."""
        scale = bits.amax(-3)
        bits = bits.sub_(scale.unsqueeze(-3)).to(dtype)
        odds = bits.clamp_(min=_USED_RANGE * math.log2(torch.finfo(dtype).tiny)).exp2_()
        return Labels(odds, odds.sum(-3), scale)

    def log_likelihood(self) -> torch.Tensor:
        """[..., blocks]. A total is at most the number of components, so a block's product cannot overflow."""
        # An impossible item has a scale of −∞, and no odds.
        of_totals = over_blocks(torch.prod, self.total.double()).log().nan_to_num_(nan=0)
        return of_totals.add_(over_blocks(torch.sum, self.scale), alpha=1 / BITS_PER_NAT)

    def into_counts(self, multiplicity: torch.Tensor) -> torch.Tensor:
        """The labels' probabilities, times a multiplicity that is [..., blocks]. They overwrite the odds."""
        factor = multiplicity.to(self.total).unsqueeze(-2) / self.total
        return self.odds.mul_(factor.unsqueeze(-3))

    def into_probabilities(self) -> torch.Tensor:
        return self.odds.div_(self.total.unsqueeze(-3))


def over_blocks(reduction: Callable[[torch.Tensor, int], torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    """[..., blocks] from [..., width, blocks]. Torch is slow to reduce a dimension of one."""
    return values.squeeze(-2) if values.shape[-2] == 1 else reduction(values, -2)
