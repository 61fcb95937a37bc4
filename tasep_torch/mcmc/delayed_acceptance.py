"""Delayed acceptance (Christen and Fox, 2005): exact draws from a dear density, by steps on a cheap surrogate of it.

An inner kernel, which must be reversible, moves the chains on the surrogate. Where they end up is only a proposal. A
second Metropolis test accepts it with probability

    min(1, w(new) / w(old)),        w = exact density / surrogate density

So the exact density is found once for a whole run of inner steps. A poor surrogate costs rejections, but no bias.

The exact density may also have latent variables, which the surrogate has integrated out. They are held during the
test, and are updated after it, as in a Gibbs sampler.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import torch

from ..core.random import Random
from .base import Info, Kernel, KernelState, Target, has_no_energy
from .chains import Chains, select

Latent = TypeVar("Latent")


class Correction(Protocol[Latent]):
    """The exact density. Points are [dimensions, chains].

    Its `Latent` is a record, with the chains last, of the latent variables and of the exact density's costly terms.
    """

    def start(self, points: torch.Tensor, random: Random) -> Latent:
        """First values of the latent variables, with their terms at these points."""

    def carry_to(self, points: torch.Tensor, latent: Latent) -> Latent:
        """The same latent variables, with their terms at other points."""

    def energy(self, latent: Latent) -> torch.Tensor:
        """[chains], from those terms. It is infinite where the density is zero or cannot be found."""

    def confirm(
        self, points: torch.Tensor, latent: Latent, new_points: torch.Tensor, new_latent: Latent, random: Random
    ) -> tuple[torch.Tensor, Latent]:
        """A last test of a move, for latent variables that follow the points.

        It returns whether each chain's move stands, and the latent variables where the chain then is.
        """

    def update(self, points: torch.Tensor, latent: Latent, random: Random) -> Latent:
        """Move the latent variables, so that their exact distribution given the points is kept."""


class DelayedState(NamedTuple):
    inner: KernelState
    latent: Any  # the correction's record, or None before the first step

    @property
    def chains(self) -> Chains:
        """Their by-products are the latent variables."""
        return self.inner.chains._replace(by_products=self.latent)


@dataclass(frozen=True)
class DelayedAcceptance(Kernel[DelayedState]):
    """The kernel. Its target is the surrogate, which has no by-products, and its draws follow the exact density."""

    inner: Kernel
    correction: Correction

    @property
    def name(self) -> str:
        return f"{self.inner.name} with delayed acceptance"

    def init(self, target: Target, points: torch.Tensor) -> DelayedState:
        return DelayedState(self.inner.init(target, points), latent=None)

    def step(self, target: Target, state: DelayedState, random: Random) -> tuple[DelayedState, Info]:
        """A proposal of the inner kernel counts as accepted only if it also passes the second test."""
        moved, inner_info = self.inner.step(target, state.inner, random)
        old = state.inner.chains
        new = moved.chains

        old_latent = self.correction.start(old.points, random) if state.latent is None else state.latent
        new_latent = self.correction.carry_to(new.points, old_latent)
        exact_energy = self.correction.energy(new_latent)
        log_ratio = (new.energy - exact_energy) - (old.energy - self.correction.energy(old_latent))
        accepted = random.accepts(log_ratio)
        reached = torch.where(accepted, new.points, old.points)
        latent = select(accepted, new_latent, old_latent)
        confirmed, latent = self.correction.confirm(old.points, old_latent, reached, latent, random)
        accepted &= confirmed
        inner = self.inner.keep_or_undo(target, accepted, moved, state.inner)

        latent = self.correction.update(inner.chains.points, latent, random)
        # Where the exact density has no energy, it is the inner proposals that led there that have diverged.
        divergent = inner_info.divergent | (inner_info.accepted & has_no_energy(exact_energy))
        info = Info(inner_info.accepted & accepted, divergent)
        return DelayedState(inner, latent), info

    def resume(self, target: Target, state: DelayedState, chains: Chains) -> DelayedState:
        inner_chains = chains._replace(by_products=None)
        return DelayedState(self.inner.resume(target, state.inner, inner_chains), latent=chains.by_products)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        return replace(self, inner=self.inner.adapt(points, random))
