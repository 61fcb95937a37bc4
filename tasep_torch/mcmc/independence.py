"""Independence Metropolis-Hastings: proposals that do not depend on where the chain is.

So they can be evaluated ahead, in large batches and without gradients. A proposal is accepted with the ratio of its
importance weight to the chain's. That works only if the proposal is close to the target: see `importance_sampling`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch

from ..core.random import Random
from .base import Info, Target, has_no_energy
from .chains import Chains, select, take
from .student_mixture import StudentMixture


class Weighted(NamedTuple):
    """Points with their importance weights, the target's density over the proposal's."""

    chains: Chains
    log_weight: torch.Tensor  # [chains]


def weigh(chains: Chains, proposal: StudentMixture) -> Weighted:
    return Weighted(chains, log_weight=-chains.energy - proposal.log_density(chains.points))


class IndependenceState(NamedTuple):
    current: Weighted
    waiting: tuple[Weighted, ...]  # the proposals of the next steps, already evaluated

    @property
    def chains(self) -> Chains:
        return self.current.chains


@dataclass(frozen=True)
class IndependenceMetropolis:
    """The kernel. It evaluates about `batch` proposals at once, and never fewer than one for each chain."""

    proposal: StudentMixture
    batch: int = 1

    name = "independence Metropolis"

    def init(self, target: Target, points: torch.Tensor) -> IndependenceState:
        return self.state_at(target.evaluate(points))

    def step(self, target: Target, state: IndependenceState, random: Random) -> tuple[IndependenceState, Info]:
        waiting = state.waiting or self._propose_ahead(target, len(state.chains.energy), random)
        proposed = waiting[0]
        accepted = random.accepts(proposed.log_weight - state.current.log_weight)
        current = select(accepted, proposed, state.current)
        return IndependenceState(current, waiting[1:]), Info(accepted, divergent=has_no_energy(proposed.chains))

    def resume(self, target: Target, state: IndependenceState, chains: Chains) -> IndependenceState:
        return state._replace(current=weigh(chains, self.proposal))

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        """The proposal stays as it is, so those that are waiting stay valid."""
        return self

    def state_at(self, chains: Chains) -> IndependenceState:
        return IndependenceState(weigh(chains, self.proposal), waiting=())

    def _propose_ahead(self, target: Target, chain_count: int, random: Random) -> tuple[Weighted, ...]:
        count = max(self.batch // chain_count, 1) * chain_count
        proposals = weigh(target.evaluate(self.proposal.draw(count, random)), self.proposal)
        return tuple(take(proposals, slice(first, first + chain_count)) for first in range(0, count, chain_count))
