"""Independence Metropolis-Hastings: proposals that do not depend on where the chain is.

So they can be evaluated ahead, in large batches and without gradients. A proposal is accepted with the ratio of its
importance weight to the chain's. That works only if the proposal is close to the target: see `importance_sampling`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch

from ..core.random import Random
from .base import Info, Kernel, Target, Walk, has_no_energy
from .chains import Chains, select, take
from .proposal import Density


class Weighted(NamedTuple):
    """Points with their importance weights, the target's density over the proposal's."""

    chains: Chains
    log_weight: torch.Tensor  # [chains]


def weigh(chains: Chains, proposal: Density) -> Weighted:
    return Weighted(chains, log_weight=-chains.energy - proposal.log_density(chains.points))


class IndependenceState(NamedTuple):
    current: Weighted
    proposals: Weighted  # already evaluated
    waiting: torch.Tensor  # [steps, chains]: which of them each chain will be offered

    @property
    def chains(self) -> Chains:
        return self.current.chains


@dataclass(frozen=True)
class IndependenceMetropolis(Kernel[IndependenceState]):
    """The kernel. It evaluates about `batch` proposals at once, and never fewer than one for each chain."""

    proposal: Density
    batch: int = 1

    @property
    def name(self) -> str:
        return "independence Metropolis"

    def init(self, target: Target, points: torch.Tensor) -> IndependenceState:
        return self.state_at(target.evaluate(points))

    def step(self, target: Target, state: IndependenceState, random: Random) -> tuple[IndependenceState, Info]:
        walk = self.walk(target, state, 1, random)
        return walk.state, Info(walk.info.accepted[0], walk.info.divergent[0])

    def walk(
        self, target: Target, state: IndependenceState, most_steps: int, random: Random
    ) -> Walk[IndependenceState]:
        """Only the weights are carried from step to step. The points are gathered afterwards, all at once."""
        if not len(state.waiting):
            state = self._with_proposals(target, state.current, random)
        current, proposals, waiting = state
        offered = waiting[:most_steps]
        accepted = _accept_in_turn(current.log_weight, proposals.log_weight[offered], random)

        steps = torch.arange(len(offered), device=offered.device)[:, None]
        latest_accepted = torch.where(accepted, steps, -1).cummax(0).values
        has_moved = latest_accepted >= 0
        held = offered.gather(0, latest_accepted.clamp(min=0))
        points = proposals.chains.points.index_select(1, held.flatten()).unflatten(1, held.shape)
        return Walk(
            state=IndependenceState(
                select(has_moved[-1], take(proposals, held[-1]), current), proposals, waiting[most_steps:]
            ),
            points=torch.where(has_moved, points, current.chains.points[:, None]),
            info=Info(accepted, divergent=has_no_energy(proposals.chains.energy[offered])),
        )

    def resume(self, target: Target, state: IndependenceState, chains: Chains) -> IndependenceState:
        return state._replace(current=weigh(chains, self.proposal))

    def keep_or_undo(
        self, target: Target, is_kept: torch.Tensor, after: IndependenceState, before: IndependenceState
    ) -> IndependenceState:
        return after._replace(current=select(is_kept, after.current, before.current))

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        """The proposal stays as it is, so those that are waiting stay valid."""
        return self

    def state_at(self, chains: Chains) -> IndependenceState:
        current = weigh(chains, self.proposal)
        nothing = chains.energy.new_zeros(0, len(chains.energy), dtype=torch.long)
        return IndependenceState(current, proposals=current, waiting=nothing)

    def _with_proposals(self, target: Target, current: Weighted, random: Random) -> IndependenceState:
        chains = len(current.log_weight)
        count = max(self.batch // chains, 1) * chains
        proposals = weigh(target.evaluate(self.proposal.draw(count, random)), self.proposal)
        shuffled = torch.randperm(count, generator=random.generator, device=random.device)
        return IndependenceState(current, proposals, waiting=shuffled.view(-1, chains))


def _accept_in_turn(log_weight: torch.Tensor, offered: torch.Tensor, random: Random) -> torch.Tensor:
    """[steps, chains]: which of the offered log weights are accepted, by chains that start with these, [chains]."""
    heaviest_to_accept = offered - random.uniform(*offered.shape).log()
    accepted = []
    for offer, limit in zip(offered, heaviest_to_accept, strict=True):
        accepted.append(log_weight < limit)
        log_weight = torch.where(accepted[-1], offer, log_weight)
    return torch.stack(accepted)
