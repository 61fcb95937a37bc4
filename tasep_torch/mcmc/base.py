"""The state of a batch of chains, and what a sampler asks of its target."""

from typing import NamedTuple

import torch

from ..core.random import Random


class Chains(NamedTuple):
    points: torch.Tensor  # [dimensions, chains]
    energy: torch.Tensor  # [chains]
    extras: tuple[torch.Tensor, ...] = ()  # whatever else belongs to each point

    def take(self, index: torch.Tensor | slice) -> "Chains":
        return Chains(self.points[:, index], self.energy[index], tuple(extra[..., index] for extra in self.extras))

    def where(self, accepted: torch.Tensor, proposed: "Chains") -> "Chains":
        points, energy, *extras = (
            torch.where(accepted, new, old)
            for new, old in zip((*proposed[:2], *proposed.extras), (*self[:2], *self.extras), strict=True)
        )
        return Chains(points, energy, tuple(extras))


Latent = tuple[torch.Tensor, ...]


class Target:
    """A density to sample. Only `evaluate` is needed.

    Where the true density is dear, `evaluate` may give a cheap likeness of it. Then `correct` judges the outcome of
    several steps by the true one, which keeps the chains exact. It costs about as much as `thin` steps.
    """

    thin = 1

    def evaluate(self, points: torch.Tensor) -> Chains:
        """The energy is infinite where the density is zero or cannot be found."""
        raise NotImplementedError

    def record(self, points: torch.Tensor) -> torch.Tensor:
        """The part of the points that is kept, and judged for convergence."""
        return points

    def retune(self, points: torch.Tensor) -> bool:
        """A chance in warm-up to fit `evaluate` to the points better. True if it has changed."""
        return False

    def correct(self, old: Chains, new: Chains, latent: Latent, random: Random) -> tuple[Chains, Latent]:
        """`latent` is any further state of the chains, and is empty at first."""
        return new, latent
