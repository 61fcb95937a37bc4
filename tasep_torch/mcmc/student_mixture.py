"""A mixture of multivariate Student-t distributions, which can be fitted to weighted points."""

import math
from dataclasses import dataclass

import torch

from ..core.devices import like
from ..core.random import Random

_MOST_PARTS = 8


@dataclass(frozen=True)
class Students:
    weights: torch.Tensor  # [parts]
    means: torch.Tensor  # [parts, dimensions]
    roots: torch.Tensor  # [parts, dimensions, dimensions], Cholesky factors of the scales

    @property
    def freedom(self) -> int:
        # In many dimensions, few degrees of freedom would put most draws far inside or outside a normal's shell.
        return max(8, self.means.shape[1] // 2)

    def draw(self, count: int, random: Random) -> torch.Tensor:
        parts, dimensions = self.means.shape
        part = random.choice(self.weights, count)
        noise = random.normal(count, dimensions)
        noise *= (self.freedom / 2 / random.gamma(noise.new_full((count, 1), self.freedom / 2))).sqrt()
        points = torch.empty_like(noise)
        for k in range(parts):
            (chosen,) = (part == k).nonzero(as_tuple=True)
            points[chosen] = torch.addmm(self.means[k], noise[chosen], self.roots[k].T)
        return points.T.contiguous()

    def log_parts(self, points: torch.Tensor) -> torch.Tensor:
        """Each part's weighted log density, up to a constant: [parts, points]."""
        identity = torch.eye(len(points), **like(points))
        whiten = torch.linalg.solve_triangular(self.roots, identity, upper=False)
        distances = torch.stack(
            [
                (inverse @ (points - mean[:, None])).square_().sum(0)
                for inverse, mean in zip(whiten, self.means, strict=True)
            ]
        )
        heights = self.weights.log() - self.roots.diagonal(dim1=1, dim2=2).log().sum(1)
        return heights[:, None] - (self.freedom + len(points)) / 2 * (distances / self.freedom).log1p()

    def log_density(self, points: torch.Tensor) -> torch.Tensor:
        return self.log_parts(points).logsumexp(0)

    def plus(self, other: "Students", share: float) -> "Students":
        weights = torch.cat([self.weights * (1 - share), other.weights * share])
        return Students(weights, torch.cat([self.means, other.means]), torch.cat([self.roots, other.roots]))

    def refitted(self, points: torch.Tensor, weights: torch.Tensor, random: Random) -> "Students":
        """A few steps of EM, with as many more parts as the points can support."""
        dimensions, effective = len(points), 1 / float(weights.square().sum())
        kept = weights > 0.02 / len(weights)
        points, weights = points[:, kept], weights[kept] / weights[kept].sum()
        fitted = self._stepped(points, weights, effective)
        wanted = min(int(effective / (dimensions + 4) ** 1.5), _MOST_PARTS)
        if wanted > len(self.weights):
            seeds = points[:, random.choice(weights, wanted - len(self.weights))]
            roots = fitted.roots[fitted.log_parts(seeds).argmax(0)]
            new = Students(torch.ones_like(seeds[0]) / seeds.shape[1], seeds.T, roots)
            fitted = fitted.plus(new, seeds.shape[1] / wanted)
        for _ in range(3 if len(fitted.weights) > 1 else 0):
            fitted = fitted._stepped(points, weights, effective)
        return fitted

    def _stepped(self, points: torch.Tensor, weights: torch.Tensor, effective: float) -> "Students":
        # A part keeps its last shape as a prior, so one with few points cannot collapse. Its scale is the points'
        # whole covariance, which leaves the tails wider than theirs.
        shares = self.log_parts(points).softmax(0) * weights
        mass, inertia = shares.sum(1), (len(points) + 2) / effective
        means = (shares @ points.T + inertia * self.means) / (mass + inertia)[:, None]
        scatter = torch.stack(
            [
                ((centred := points - mean[:, None]) * share) @ centred.T
                for mean, share in zip(means, shares, strict=True)
            ]
        )
        scales = (scatter + inertia * self.roots @ self.roots.mT) / (mass + inertia)[:, None, None]
        roots, failed = torch.linalg.cholesky_ex(scales)
        return Students(0.9 * mass + 0.1 / len(mass), means, torch.where(failed[:, None, None] > 0, self.roots, roots))


def tempered(log_weights: torch.Tensor, share: float) -> torch.Tensor:
    """Importance weights, flattened until they are worth `share` of the points that have any."""
    wanted = share * int((log_weights > -math.inf).sum())
    while 1 / (weights := log_weights.softmax(0)).square().sum() < wanted:
        log_weights = log_weights * 0.8
    return weights
