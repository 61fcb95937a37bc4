"""A mixture of multivariate Student-t distributions, which EM fits to weighted points."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ..core.devices import like, slices
from ..core.random import Random

_FIRST_DEGREES_OF_FREEDOM = 8
_DEGREES_OF_FREEDOM = (4, 8, 16, 32, 64)  # to choose from. Fewer reach further, and waste more draws there.
_FREEDOM_PER_DIMENSION = 3  # gives one more choice, which many dimensions need to come near a normal
_EVEN_SHARE = 0.05  # of the weight is spread evenly over the components, so that none dies out
_REACH_BACK = 0.3  # the sd of an added component towards its parent, as a share of the way there
_NUDGE = 1e-3  # sds, for the slope of a map. A chord over more would point off a thin ridge.
_COPIES_IN_CACHE = 3  # of the points' scores under every component


@dataclass(frozen=True)
class StudentMixture:
    weights: torch.Tensor  # [components]
    means: torch.Tensor  # [components, dimensions]
    roots: torch.Tensor  # [components, dimensions, dimensions], Cholesky factors of the scale matrices
    degrees_of_freedom: int = _FIRST_DEGREES_OF_FREEDOM

    @staticmethod
    def standard(dimensions: int, device: torch.device) -> "StudentMixture":
        """One component at the origin, with unit scale."""
        identity = torch.eye(dimensions, dtype=torch.float64, device=device)
        return StudentMixture(identity.new_ones(1), identity.new_zeros(1, dimensions), identity[None])

    @property
    def dimensions(self) -> int:
        return self.means.shape[1]

    def draw(self, count: int, random: Random) -> torch.Tensor:
        """[dimensions, count], grouped by component. Like points then lie together, which suits a vector solver."""
        noise = random.normal(self.dimensions, count)
        shape = self.degrees_of_freedom / 2
        noise *= (shape / random.gamma(noise.new_full((count,), shape))).sqrt()
        groups = noise.split(random.host.multinomial(count, self._chances).tolist(), 1)
        parts = zip(self.means[..., None], self.roots, groups, strict=True)
        return torch.cat([torch.addmm(mean, root, group) for mean, root, group in parts], 1)

    def log_density(self, points: torch.Tensor) -> torch.Tensor:
        """[points], for points [dimensions, points]."""
        return self._log_joint(self._squared_distances(points)).logsumexp(0)

    def merged(self) -> "StudentMixture":
        """One component, with the mean and the spread of them all."""
        mean = self.weights @ self.means
        spreads = torch.cat([self.roots, (self.means - mean)[..., None]], 2) * self.weights.sqrt()[:, None, None]
        root = _triangular(spreads.transpose(0, 1).flatten(1))
        return StudentMixture(mean.new_ones(1), mean[None], root[None], self.degrees_of_freedom)

    def with_components_at(self, centres: torch.Tensor) -> "StudentMixture":
        """Each, from centres [dimensions, count], is shaped like the likeliest there, and stretched towards that."""
        parents = self._log_joint(self._squared_distances(centres)).argmax(0)
        reach = _REACH_BACK * self.inverse_roots[parents] @ (centres.T - self.means[parents])[..., None]
        stretch = torch.linalg.cholesky_ex(torch.eye(self.dimensions, **like(reach)) + reach @ reach.mT).L
        weights = torch.cat([self.weights, self.weights.new_full((len(parents),), 1 / len(self.weights))])
        return replace(
            self,
            weights=weights / weights.sum(),
            means=torch.cat([self.means, centres.T]),
            roots=torch.cat([self.roots, self.roots[parents] @ stretch]),
        )

    def with_standard(self, share: float) -> "StudentMixture":
        """With this share of the weight moved to one more component, at the origin and of unit scale."""
        standard = StudentMixture.standard(self.dimensions, self.means.device)
        return replace(
            self,
            weights=torch.cat([(1 - share) * self.weights, share * standard.weights]),
            means=torch.cat([self.means, standard.means]),
            roots=torch.cat([self.roots, standard.roots]),
        )

    def carried(self, move: Callable[[torch.Tensor], torch.Tensor]) -> "StudentMixture":
        """Through a smooth map of points [dimensions, points], which is taken to be linear over each component."""
        means = self.means[..., None]
        points = torch.cat([means, means + _NUDGE * self.roots], 2).transpose(0, 1)
        moved = move(points.flatten(1)).view(points.shape).transpose(0, 1)
        roots = _triangular((moved[..., 1:] - moved[..., :1]) / _NUDGE)
        return replace(self, means=moved[..., 0], roots=roots)

    def with_best_tails(self, points: torch.Tensor) -> "StudentMixture":
        """With the degrees of freedom that make these points likeliest."""
        squared_distances = self._squared_distances(points)
        choices = (*_DEGREES_OF_FREEDOM, _FREEDOM_PER_DIMENSION * self.dimensions)
        options = [replace(self, degrees_of_freedom=choice) for choice in choices]
        log_densities = torch.stack([option._log_joint(squared_distances).logsumexp(0) for option in options])
        return options[int(log_densities.sum(1).argmax())]

    def after_em_step(self, points: torch.Tensor, weights: torch.Tensor) -> "StudentMixture":
        """Each scale becomes the whole covariance of its points, which leaves the tails wider than theirs.

        The moments are taken of each component's own scores, which keeps them precise however narrow it is.
        """
        mass = torch.zeros_like(self.weights)
        squared_mass = torch.zeros_like(self.weights)
        sums = torch.zeros_like(self.means)
        products = torch.zeros_like(self.roots)
        for some, scores in self._scores(points):
            shares = self._log_joint(scores.square().sum(1)).softmax(0) * weights[some]
            weighted = scores * shares[:, None]
            mass += shares.sum(1)
            squared_mass += shares.square().sum(1)
            sums += weighted.sum(2)
            products.baddbmm_(weighted, scores.mT)

        # A component keeps its last shape as a prior, so one with few effective points cannot collapse.
        prior_mass = ((self.dimensions + 2) * squared_mass / mass).nan_to_num(nan=1).clamp(min=torch.finfo().tiny)
        total_mass = (mass + prior_mass)[:, None, None]
        products.diagonal(dim1=1, dim2=2).add_(prior_mass[:, None])
        shifts = sums[..., None] / total_mass
        stretch, failures = torch.linalg.cholesky_ex(products / total_mass - shifts @ shifts.mT)
        return replace(
            self,
            weights=(1 - _EVEN_SHARE) * mass / mass.sum() + _EVEN_SHARE / len(mass),
            means=self.means + (self.roots @ shifts)[..., 0],
            roots=torch.where(failures[:, None, None] > 0, self.roots, self.roots @ stretch),
        )

    @cached_property
    def inverse_roots(self) -> torch.Tensor:
        identity = torch.eye(self.dimensions, **like(self.roots))
        return torch.linalg.solve_triangular(self.roots, identity, upper=False).contiguous()

    @cached_property
    def _chances(self) -> np.ndarray:
        weights = self.weights.cpu().numpy()
        return weights / weights.sum()

    @cached_property
    def _log_peaks(self) -> torch.Tensor:
        """[components, 1]: each one's weight times its density at its mean."""
        half_freedom = self.degrees_of_freedom / 2
        log_gamma_ratio = math.lgamma(half_freedom + self.dimensions / 2) - math.lgamma(half_freedom)
        constant = log_gamma_ratio - self.dimensions / 2 * math.log(math.pi * self.degrees_of_freedom)
        log_determinants = self.roots.diagonal(dim1=1, dim2=2).log().sum(1)
        return (constant + self.weights.log() - log_determinants)[:, None]

    def _scores(self, points: torch.Tensor) -> Iterator[tuple[slice, torch.Tensor]]:
        """Slices of the points, each whitened by every component: [components, dimensions, points]."""
        whitening = self.inverse_roots.flatten(0, 1)
        offsets = -(self.inverse_roots @ self.means[..., None]).flatten(0, 1)
        for some in slices(points.shape[1], _COPIES_IN_CACHE * len(whitening), points.device, fewest=256):
            yield some, torch.addmm(offsets, whitening, points[:, some]).unflatten(0, self.means.shape)

    def _squared_distances(self, points: torch.Tensor) -> torch.Tensor:
        """[components, points]"""
        return torch.cat([scores.square_().sum(1) for _, scores in self._scores(points)], 1)

    def _log_joint(self, squared_distances: torch.Tensor) -> torch.Tensor:
        """[components, points]: each component's weight times its density."""
        exponent = (self.degrees_of_freedom + self.dimensions) / 2
        log_falls = (squared_distances / self.degrees_of_freedom).add_(1).log_()
        return torch.add(self._log_peaks, log_falls, alpha=-exponent)


def _triangular(factor: torch.Tensor) -> torch.Tensor:
    """The Cholesky factor of `factor @ factor.mT`. That product itself can be singular to rounding."""
    root = torch.linalg.qr(factor.mT, mode="r").R.mT
    return root * root.diagonal(dim1=-2, dim2=-1).sign()[..., None, :]
