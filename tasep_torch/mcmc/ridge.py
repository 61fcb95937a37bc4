"""A ridge along which the data fix only a sum or a difference of parameters, such as births less deaths.

Such a ridge is straight in the parameters, but its tails are light only in their logarithms, where it is bent. So the
balance of its two sides, Σ aᵢ mᵢ = c + Σ aⱼ mⱼ, is made a coordinate of its own, and the other coordinates stay
logarithms. The ridge is then straight from end to end, however thin it is. Each m is a monomial: a parameter, or a
product or ratio of them. A ridge of one monomial is straight in the logarithms already.
"""

import math
from typing import NamedTuple

import torch


class Mapped(NamedTuple):
    """Points on the other side of a map."""

    points: torch.Tensor  # [dimensions, points]
    log_volume: torch.Tensor  # [points]: log |∂ original / ∂ mapped|, in either direction

    def normal_entropy(self) -> float:
        """Minus the mean log density of the original points, up to a constant, under a normal fitted to these."""
        covariance = torch.atleast_2d(self.points.cov())
        entropy = torch.linalg.slogdet(covariance).logabsdet / 2 + self.log_volume.mean()
        return float(entropy.nan_to_num(nan=math.inf))


class Side(NamedTuple):
    """A sum of monomials, each of which is one at the ridge's centre. Offsets from that are [dimensions, points]."""

    slopes: torch.Tensor  # [terms, dimensions], of each monomial's logarithm. A constant's are zero.
    shares: torch.Tensor  # [terms], which sum to about one

    def log_sum(self, offsets: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.shares.log()[:, None], self.slopes, offsets).logsumexp(0)

    def mean_log(self, offsets: torch.Tensor) -> torch.Tensor:
        return self.shares @ self.slopes @ offsets


class Ridge(NamedTuple):
    """A map that scales the left side's terms together, until their mean logarithm is the sides' imbalance."""

    centre: torch.Tensor  # [dimensions, 1]
    left: Side
    right: Side
    scaling: torch.Tensor  # [dimensions]: the move that adds one to each left term's logarithm, and to no right term's
    narrowing: int = 0  # 1 if the data fix the difference of the sides, and 0 if they fix their ratio

    @property
    def involves(self) -> torch.Tensor:
        """[dimensions]"""
        return self.left.slopes.any(0) | self.right.slopes.any(0)

    def straighten(self, points: torch.Tensor) -> Mapped:
        offsets = points - self.centre
        log_right = self.right.log_sum(offsets)
        log_width = -self.narrowing * log_right
        imbalance = (self.left.log_sum(offsets) - log_right) / log_width.exp()
        return Mapped(points.addr(self.scaling, imbalance - self.left.mean_log(offsets)), log_width)

    def bend(self, straightened: torch.Tensor) -> Mapped:
        """The inverse of `straighten`."""
        offsets = straightened - self.centre
        log_right = self.right.log_sum(offsets)
        log_width = -self.narrowing * log_right
        log_left = log_right + self.left.mean_log(offsets) * log_width.exp()
        return Mapped(straightened.addr(self.scaling, log_left - self.left.log_sum(offsets)), log_width)
