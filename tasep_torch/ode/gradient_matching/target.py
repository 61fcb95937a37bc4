"""Gradient matching as a target for HMC: whitened by the Hessian at its mode."""

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.base import Chains, Target
from ...mcmc.levenberg_marquardt import Quadratic
from ..inference.reparameterise import Straightening, best_straightening
from .density import Matching


class WhitenedMatching(Target):
    """A point is θ, the states, and any unknown noise."""

    def __init__(self, matching: Matching, mode: torch.Tensor, local: Quadratic, random: Random) -> None:
        self.matching, self.noise = matching, matching.data.noise
        blocks, links, shared = (factor[0] for factor in local.factors(mode.new_zeros(1)))
        self.theta_root, self.path_root = (
            torch.linalg.solve_triangular(root.mT, torch.eye(root.shape[-1], **like(root)), upper=True)
            for root in (shared, blocks)
        )
        self.follow = -(self.path_root @ links).flatten(0, 1) @ self.theta_root  # how the states move with θ
        self.sizes = [len(shared), len(self.follow), self.noise.size]
        self.theta_mode, self.path_mode = mode[:, None].split(self.sizes[:2])
        self.noise_mode = self.noise.locate(matching.sigma)[:, None]
        nudged = self.noise.values(self.noise_mode + 1e-4 * torch.eye(self.noise.size + 1, **like(mode))[1:]).log()
        gains = (nudged[:, 1:] - nudged[:, :1]) / 1e-4
        self.noise_sd = (1 + 2 * matching.data.counts @ gains.square()).rsqrt()[:, None]

        normal = random.normal(sum(self.sizes), 128)

        def energy(option: Straightening) -> torch.Tensor:
            self.straighten = option
            return self.evaluate(normal).energy

        sd = self.theta_root.norm(dim=1)
        self.straighten = best_straightening(self.theta_mode[:, 0], sd, matching.theta.log_scale, energy)

    def unwhiten(self, points: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """θ, the states and the noise in their own coordinates, and the energy of the change of variables."""
        common, own, noise = points.split(self.sizes)
        theta, volume = self.straighten(self.theta_mode + self.theta_root @ common)
        path = (self.path_root @ own.unflatten(0, (len(self.path_root), -1))).flatten(0, 1)
        return (
            theta,
            torch.addmm(path + self.path_mode, self.follow, common),
            self.noise_mode + self.noise_sd * noise,
            volume,
        )

    def evaluate(self, points: torch.Tensor) -> Chains:
        theta, path, noise, volume = self.unwhiten(points)
        sigma = self.noise.values(noise)
        energy = self.matching.energy(torch.cat([theta, path]), sigma) + volume
        if self.noise.size:
            energy = energy + self.noise.energy(noise) + self.matching.data.counts @ sigma.log()
        return Chains(points, energy.nan_to_num(torch.inf, torch.inf, torch.inf))

    def paths(self, points: torch.Tensor) -> torch.Tensor:
        """[series, states, nodes, chains], in the user's units."""
        theta, path, _, _ = self.unwhiten(points)
        return self.matching.states(self.matching.split(torch.cat([theta, path]))[1])

    def record(self, points: torch.Tensor) -> torch.Tensor:
        """θ and the noise in standard coordinates, with the initial states between them in the user's units."""
        theta, _, noise, _ = self.unwhiten(points)
        return torch.cat([theta, self.paths(points)[:, :, 0].flatten(0, 1), noise])
