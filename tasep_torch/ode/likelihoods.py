"""How the states are seen."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch.distributions import Distribution, LogNormal, Normal

from ..core.random import Random
from ..mcmc.base import Chains, Latent
from .priors import Prior, PriorLike, noise_prior_of, prior_of


class Observations(ABC):
    """The likelihood of a path. Its own unknowns, in standard coordinates, are the noise's and then any others."""

    times: torch.Tensor  # sorted, from 0
    prior: Prior
    noise: Prior
    thin = 1
    exact = True  # else `energy` is a likeness, and `correct` makes up for it

    @abstractmethod
    def misfit(self, path: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        """[times, any, series, chains], near zero where the fit is good. The path may stop short of the last time."""

    @abstractmethod
    def energy(self, misfit: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        """[chains]. A sum of one parabola for each element of the misfit, and a function of `own`."""

    def refinement(self, misfit: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        """[chains], by which samplers lower the energy of a likeness, to bring it nearer the truth."""
        return misfit.new_zeros(misfit.shape[-1])

    def recentre(self, misfit: torch.Tensor, own: torch.Tensor) -> None:  # noqa: B027
        """Make the likeness best near these chains."""

    def correct(self, old: Chains, new: Chains, latent: Latent, random: Random) -> tuple[Chains, Latent]:
        """As `Target.correct`, on chains whose extras are their misfit, their own unknowns and their refinement."""
        return new, latent


class NoisyStates(Observations):
    """The states themselves, or their logarithms, with normal noise."""

    def __init__(self, times: torch.Tensor, values: torch.Tensor, logarithmic: bool, sigma: PriorLike) -> None:
        """`values` is [times, states, series], with NaN where there is none."""
        self.times, self.logarithmic = times, logarithmic
        self.values = values.log() if logarithmic else values
        self.seen = ~self.values.isnan()
        self.counts = self.seen.sum((0, 2)).double()
        self.complete = bool(self.seen.all())
        self._filled = self.values.nan_to_num(0)[..., None]
        centre = self.values.nanmean((0, 2), keepdim=True)
        spread = (self.values - centre).square().nanmean((0, 2)).sqrt()
        self.spread = torch.where(spread > 0, spread, centre.flatten().abs()).nan_to_num(0)
        self.spread = torch.where(self.spread > 0, self.spread, self.spread.max().clamp(min=1e-300))
        self.prior = self.noise = self._noise_prior(sigma)

    def _noise_prior(self, sigma: PriorLike) -> Prior:
        states = len(self.spread)
        if sigma is None or (isinstance(sigma, Sequence) and any(entry is None for entry in sigma)):
            given = [None] * states if sigma is None else sigma
            # The noise of a state that is never seen has no bearing, and is not sampled.
            weak = [
                LogNormal(s.log() - math.log(10), 2) if n else float(s)
                for s, n in zip(self.spread, self.counts, strict=True)
            ]
            sigma = [weak[state % states] if entry is None else entry for state, entry in enumerate(given)]
        return noise_prior_of(sigma, states, self.spread.device)

    def initial_prior(self, positive: bool) -> Prior:
        """Weak: several times the data's spread, about each series' first value."""
        first = self.values.gather(0, self.seen.long().argmax(0, keepdim=True))[0]
        first = torch.where(first.isnan(), self.values.nanmean((0, 2))[:, None], first)
        typical = self.values.nanmean() if self.logarithmic else self.values.square().nanmean().sqrt()
        noise = self.noise.middle_and_width()[0]
        parts: list[Distribution] = []
        for centres in first.T:
            for centre, spread in zip(centres, 5 * torch.maximum(self.spread, noise), strict=True):
                if self.logarithmic:
                    parts.append(LogNormal(typical, 3) if centre.isnan() else LogNormal(centre, spread.clamp(min=1)))
                elif centre.isnan():
                    parts.append(LogNormal(typical.log(), 2) if positive else Normal(0 * typical, 3 * typical))
                else:
                    parts.append(Normal(centre, spread))
        return prior_of("initial_prior", parts, None, first.device)

    def misfit(self, path: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        misfit = (path.log() if self.logarithmic else path) - self._filled[: len(path)]
        return misfit if self.complete else torch.where(self.seen[: len(path), ..., None], misfit, 0)

    def energy(self, misfit: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        sigma = self.noise.values(own)
        return (misfit.square().sum((0, 2)) / (2 * sigma**2) + self.counts[:, None] * sigma.log()).sum(0)
