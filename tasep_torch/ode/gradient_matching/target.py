"""Gradient matching as a target for HMC: whitened by the Hessian at its mode, so that it is about N(0, I)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.base import infinite_unless_finite
from ...mcmc.chains import Chains
from ...mcmc.levenberg_marquardt import Quadratic
from ..inference.reparameterise import SoftplusCoordinates, most_normal
from ..likelihoods import NoisyStates
from .density import Matching

_NUDGE = 1e-4  # in standard coordinates, for the slope of log σ, which needs no great precision
_PROBES = 128  # normal draws by which coordinates for θ are compared


class Unwhitened(NamedTuple):
    """The parts of a point, each [coordinates, chains]."""

    theta: torch.Tensor  # in standard coordinates
    path: torch.Tensor  # the states on the grid, centred and scaled as `Matching` takes them
    noise: torch.Tensor  # in standard coordinates
    jacobian_energy: torch.Tensor  # [chains], of the softplus coordinates for θ


@dataclass(frozen=True)
class WhitenedMatching:
    """A point is θ, the path, and any unknown noise. Each is its mode plus a root of its covariance times the point."""

    matching: Matching
    theta_mode: torch.Tensor  # [θ, 1]
    theta_root: torch.Tensor  # [θ, θ]
    theta_coordinates: SoftplusCoordinates
    path_mode: torch.Tensor  # [path, 1]
    path_roots: torch.Tensor  # [series, size, size], given θ
    path_by_theta: torch.Tensor  # [path, θ]: how the path's mean moves with the whitened θ
    noise_mode: torch.Tensor  # [noise, 1]
    noise_sd: torch.Tensor  # [noise, 1]

    @staticmethod
    def about(matching: Matching, mode: torch.Tensor, local: Quadratic, random: Random) -> "WhitenedMatching":
        """From the mode of θ and the path, and the expansion there."""
        factor = local.cholesky(damping=mode.new_zeros(1))
        theta_root = _covariance_root(factor.shared[0])
        path_roots = _covariance_root(factor.blocks[0])
        theta_mode = mode[: len(theta_root)]
        noise_mode = matching.data.noise.locate(matching.sigma)[:, None]
        log_scale = matching.theta_prior.log_scale
        plain = WhitenedMatching(
            matching=matching,
            theta_mode=theta_mode[:, None],
            theta_root=theta_root,
            theta_coordinates=SoftplusCoordinates.unchanged(theta_mode),
            path_mode=mode[len(theta_root) :, None],
            path_roots=path_roots,
            path_by_theta=-(path_roots @ factor.coupling[0]).flatten(0, 1) @ theta_root,
            noise_mode=noise_mode,
            noise_sd=_noise_sd(matching.data, noise_mode),
        )
        normal_draws = random.normal(plain.dimensions, _PROBES)

        def energy(coordinates: SoftplusCoordinates) -> torch.Tensor:
            return replace(plain, theta_coordinates=coordinates).evaluate(normal_draws).energy

        return replace(plain, theta_coordinates=most_normal(theta_mode, theta_root.norm(dim=1), log_scale, energy))

    @property
    def dimensions(self) -> int:
        return len(self.theta_mode) + len(self.path_mode) + len(self.noise_mode)

    def unwhiten(self, points: torch.Tensor) -> Unwhitened:
        of_theta, of_path, of_noise = points.split([len(self.theta_mode), len(self.path_mode), len(self.noise_mode)])
        theta, jacobian_energy = self.theta_coordinates.to_standard(self.theta_mode + self.theta_root @ of_theta)
        by_series = of_path.unflatten(0, (len(self.path_roots), -1))
        path_at_theta_mode = (self.path_roots @ by_series).flatten(0, 1) + self.path_mode
        return Unwhitened(
            theta=theta,
            path=torch.addmm(path_at_theta_mode, self.path_by_theta, of_theta),
            noise=self.noise_mode + self.noise_sd * of_noise,
            jacobian_energy=jacobian_energy,
        )

    def evaluate(self, points: torch.Tensor) -> Chains[None]:
        data = self.matching.data
        parts = self.unwhiten(points)
        sigma = data.noise.values(parts.noise)
        energy = self.matching.energy(torch.cat([parts.theta, parts.path]), sigma) + parts.jacobian_energy
        if data.noise.size:
            energy = energy + data.noise.energy(parts.noise) + data.counts @ sigma.log()
        return Chains(points, infinite_unless_finite(energy), by_products=None)

    def record(self, points: torch.Tensor) -> torch.Tensor:
        """θ and the noise in standard coordinates, with the initial states between them in the user's units."""
        parts = self.unwhiten(points)
        initial = self.states(parts)[:, :, 0].flatten(0, 1)
        return torch.cat([parts.theta, initial, parts.noise])

    def states(self, parts: Unwhitened) -> torch.Tensor:
        """[series, states, nodes, chains], in the user's units."""
        _, path = self.matching.split(torch.cat([parts.theta, parts.path]))
        return self.matching.states(path)


def _covariance_root(hessian_root: torch.Tensor) -> torch.Tensor:
    """R with R Rᵀ = H⁻¹, from the Cholesky factor of H."""
    identity = torch.eye(hessian_root.shape[-1], **like(hessian_root))
    return torch.linalg.solve_triangular(hessian_root.mT, identity, upper=True)


def _noise_sd(data: NoisyStates, mode: torch.Tensor) -> torch.Tensor:
    """[noise, 1], from the Fisher information: 1 for the prior, and 2 about log σ for each observation."""
    nudges = _NUDGE * torch.eye(len(mode) + 1, **like(mode))[1:]  # the first column is zero
    log_sigma = data.noise.values(mode + nudges).log()
    slopes = (log_sigma[:, 1:] - log_sigma[:, :1]) / _NUDGE
    information = 1 + 2 * data.counts @ slopes.square()
    return information.rsqrt()[:, None]
