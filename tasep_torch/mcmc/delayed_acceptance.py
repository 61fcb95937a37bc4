"""Delayed acceptance (Christen and Fox, 2005): exact draws from a dear density, by steps on a cheap surrogate of it.

An inner kernel, which must be reversible, moves the chains on the surrogate. Where they end up is only a proposal. A
second Metropolis test accepts it with probability

    min(1, w(new) / w(old)),        w = exact density / surrogate density

So the exact density is found once for a whole run of inner steps. A poor surrogate costs rejections, but no bias.

The exact density may also have latent variables, which the surrogate has integrated out. They are held during the
test, and are updated after it, as in a Gibbs sampler.
"""

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import torch

from ..core.random import Random
from .base import Info, Kernel, KernelState, Target
from .chains import ByProducts, Chains, select

Latent = TypeVar("Latent")


class Correction(Protocol[Latent]):
    """How the exact density differs from the surrogate.

    Its `Latent` is a record, with the chains last, of the latent variables and of the exact density's costly terms.
    """

    def start(self, chains: Chains, random: Random) -> Latent:
        """First values of the latent variables, with their terms at these chains."""

    def carry_to(self, chains: Chains, latent: Latent) -> Latent:
        """The same latent variables, with their terms at other chains."""

    def log_weight(self, chains: Chains, latent: Latent) -> torch.Tensor:
        """[chains]: the exact log density less the surrogate's, up to a constant, from the terms at these chains."""

    def update(self, chains: Chains, latent: Latent, is_first: bool, random: Random) -> Latent:
        """Move the latent variables, so that their exact distribution given the chains is kept."""


class WithLatent(NamedTuple, Generic[ByProducts, Latent]):
    """The by-products of a chain under delayed acceptance."""

    surrogate: ByProducts
    latent: Latent


class DelayedState(NamedTuple):
    inner: KernelState
    latent: Any  # the correction's record, or None before the first step

    @property
    def chains(self) -> Chains[WithLatent]:
        chains = self.inner.chains
        return Chains(chains.points, chains.energy, WithLatent(chains.by_products, self.latent))


@dataclass(frozen=True)
class DelayedAcceptance(Kernel[DelayedState]):
    """The kernel. The target that it is given is the surrogate, and its draws follow the exact density."""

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

        is_first = state.latent is None
        old_latent = self.correction.start(old, random) if is_first else state.latent
        new_latent = self.correction.carry_to(new, old_latent)
        log_ratio = self.correction.log_weight(new, new_latent) - self.correction.log_weight(old, old_latent)
        accepted = random.accepts(log_ratio)
        chains = select(accepted, new, old)
        latent = select(accepted, new_latent, old_latent)

        latent = self.correction.update(chains, latent, is_first, random)
        # Where the exact density is NaN, it is the inner proposals that led there that have diverged.
        divergent = inner_info.divergent | (inner_info.accepted & log_ratio.isnan())
        info = Info(inner_info.accepted & accepted, divergent)
        return DelayedState(self.inner.resume(target, moved, chains), latent), info

    def resume(self, target: Target, state: DelayedState, chains: Chains[WithLatent]) -> DelayedState:
        inner_chains = Chains(chains.points, chains.energy, chains.by_products.surrogate)
        return DelayedState(self.inner.resume(target, state.inner, inner_chains), chains.by_products.latent)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        return replace(self, inner=self.inner.adapt(points, random))
