"""A mixture of multivariate Student-t distributions, which EM fits to weighted points."""

from dataclasses import dataclass
from functools import cached_property

import torch

from ..core.devices import like
from ..core.random import Random

_MOST_COMPONENTS = 8  # more fit a curved target better, and make each density dearer
_FEWEST_DEGREES_OF_FREEDOM = 8  # fewer give heavier tails, and waste more proposals in them
_NEGLIGIBLE_WEIGHT = 0.02  # of the mean weight. Lighter points are left out of a fit, to save their cost.
_EM_STEPS = 3  # after the first, if there are several components
_EVEN_SHARE = 0.1  # of the weight is spread evenly over the components, so that none dies out


@dataclass(frozen=True)
class StudentMixture:
    weights: torch.Tensor  # [components]
    means: torch.Tensor  # [components, dimensions]
    roots: torch.Tensor  # [components, dimensions, dimensions], Cholesky factors of the scale matrices

    @staticmethod
    def standard(dimensions: int, device: torch.device) -> "StudentMixture":
        """One component at the origin, with unit scale."""
        identity = torch.eye(dimensions, dtype=torch.float64, device=device)
        return StudentMixture(identity.new_ones(1), identity.new_zeros(1, dimensions), identity[None])

    @property
    def dimensions(self) -> int:
        return self.means.shape[1]

    @property
    def degrees_of_freedom(self) -> int:
        # In many dimensions, few degrees of freedom would put most draws far inside or outside a normal's shell.
        return max(_FEWEST_DEGREES_OF_FREEDOM, self.dimensions // 2)

    def draw(self, count: int, random: Random) -> torch.Tensor:
        """[dimensions, count]"""
        labels = random.choice(self.weights, count)
        noise = random.normal(count, self.dimensions)
        shape = self.degrees_of_freedom / 2
        noise *= (shape / random.gamma(noise.new_full((count, 1), shape))).sqrt()
        points = torch.empty_like(noise)
        for component, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            (members,) = (labels == component).nonzero(as_tuple=True)
            points[members] = torch.addmm(mean, noise[members], root.T)
        return points.T.contiguous()

    def log_density(self, points: torch.Tensor) -> torch.Tensor:
        """[points], up to a constant, for points [dimensions, points]."""
        return self._log_joint(points).logsumexp(0)

    def mixed_with(self, other: "StudentMixture", share: float) -> "StudentMixture":
        """The components of both, with this share of the weight on the other's."""
        return StudentMixture(
            weights=torch.cat([self.weights * (1 - share), other.weights * share]),
            means=torch.cat([self.means, other.means]),
            roots=torch.cat([self.roots, other.roots]),
        )

    def refitted(self, points: torch.Tensor, weights: torch.Tensor, random: Random) -> "StudentMixture":
        """After a few steps of EM, with as many more components as the points can support. The weights sum to one."""
        effective_points = 1 / float(weights.square().sum())
        matters = weights > _NEGLIGIBLE_WEIGHT / len(weights)
        points = points[:, matters]
        weights = weights[matters] / weights[matters].sum()

        mixture = self._em_step(points, weights, effective_points)
        points_per_component = (self.dimensions + 4) ** 1.5  # fewer would fit each covariance to noise
        supported = min(int(effective_points / points_per_component), _MOST_COMPONENTS)
        missing = supported - len(self.weights)
        if missing > 0:
            centres = points[:, random.choice(weights, missing)]
            mixture = mixture.mixed_with(mixture._components_at(centres), missing / supported)
        if len(mixture.weights) > 1:
            for _ in range(_EM_STEPS):
                mixture = mixture._em_step(points, weights, effective_points)
        return mixture

    @cached_property
    def _inverse_roots(self) -> torch.Tensor:
        identity = torch.eye(self.dimensions, **like(self.roots))
        return torch.linalg.solve_triangular(self.roots, identity, upper=False)

    @cached_property
    def _log_peaks(self) -> torch.Tensor:
        """[components, 1]: each one's weight times its density at its mean, up to a constant."""
        log_determinants = self.roots.diagonal(dim1=1, dim2=2).log().sum(1)
        return (self.weights.log() - log_determinants)[:, None]

    def _log_joint(self, points: torch.Tensor) -> torch.Tensor:
        """[components, points]: each component's weight times its density, up to a constant."""
        squared_distances = [
            (inverse_root @ (points - mean[:, None])).square_().sum(0)
            for inverse_root, mean in zip(self._inverse_roots, self.means, strict=True)
        ]
        exponent = (self.degrees_of_freedom + self.dimensions) / 2
        return self._log_peaks - exponent * (torch.stack(squared_distances) / self.degrees_of_freedom).log1p()

    def _components_at(self, centres: torch.Tensor) -> "StudentMixture":
        """Equal components at centres [dimensions, count], each shaped like the one that is likeliest there."""
        likeliest = self._log_joint(centres).argmax(0)
        weights = torch.ones_like(centres[0]) / centres.shape[1]
        return StudentMixture(weights, centres.T, self.roots[likeliest])

    def _em_step(self, points: torch.Tensor, weights: torch.Tensor, effective_points: float) -> "StudentMixture":
        """Each scale becomes the whole covariance of its points, which leaves the tails wider than theirs."""
        responsibilities = self._log_joint(points).softmax(0) * weights
        mass = responsibilities.sum(1)
        # A component keeps its last shape as a prior, so one with few points cannot collapse.
        prior_mass = (self.dimensions + 2) / effective_points
        total_mass = mass + prior_mass
        means = (responsibilities @ points.T + prior_mass * self.means) / total_mass[:, None]

        scatters = []
        for mean, responsibility in zip(means, responsibilities, strict=True):
            centred = points - mean[:, None]
            scatters.append((centred * responsibility) @ centred.T)
        scales = (torch.stack(scatters) + prior_mass * self.roots @ self.roots.mT) / total_mass[:, None, None]
        roots, failures = torch.linalg.cholesky_ex(scales)
        return StudentMixture(
            weights=(1 - _EVEN_SHARE) * mass + _EVEN_SHARE / len(mass),
            means=means,
            roots=torch.where(failures[:, None, None] > 0, self.roots, roots),
        )
