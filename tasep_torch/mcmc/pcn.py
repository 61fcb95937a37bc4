"""t-preconditioned Crank-Nicolson (tpCN; Grumitt and others, 2024) under a triangular transport map.

The map, learnt from the chains themselves, takes a curved ridge to about N(0, I). There the proposal is

    z′ = √(1 − β²) z + β s ξ,        ξ ~ N(0, I)

with a random scale s that makes it leave a Student-t distribution unchanged. So only the target's departure from that
is ever rejected, and the step size β can be anything up to 1, which is a wholly new draw. No gradient is needed.

Some steps are jumps instead: independence Metropolis from a `Proposal`, which can cross between modes. Where many are
accepted they do most of the work, and the other steps free a chain from any tail that the proposal covers poorly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch

from ..core.random import Random
from .base import Info, Kernel, Target, has_no_energy
from .chains import Chains, select
from .independence import IndependenceMetropolis
from .proposal import Proposal
from .straightening import Straightening
from .transport_map import TriangularMap

LEAST_JUMP_SHARE = 0.05  # of the steps
MOST_CURVED_AXES = 22  # the map's features grow as the square of this

_DEGREES_OF_FREEDOM = 12  # fewer reach further into the tails, and are rejected more often where the map is good
_FIRST_STEP_SIZE = 0.5
_STEP_SIZE_SPREAD = 0.9  # the sd of each step's log size, since no one size suits all of a ridge
_SECOND_SHARE = 0.4  # of the steps, if there is a second map
_HISTORY = 32_768  # the most points that the map is fitted to
_TAIL = (2.0, 4.5)  # sds, over which the weight of a point in a fit grows...
_TAIL_POWER = 4  # ... as this power


class PCNState(NamedTuple):
    chains: Chains
    reference: torch.Tensor  # [dimensions, chains], the points under the map
    log_volume: torch.Tensor  # [chains], of the map there


@dataclass(frozen=True)
class PCN(Kernel[PCNState]):
    """The kernel."""

    proposal: Proposal  # of the jumps. Its transport map is that of the other steps too.
    history: torch.Tensor  # [dimensions, points], the chains' latest points, to refit the map to
    step_size: float = _FIRST_STEP_SIZE  # the median of β
    temperature: float = 1.0  # above 1 only in warm-up
    jump_share: float = LEAST_JUMP_SHARE
    proposals_per_jump: int = 1
    second_proposal: Proposal | None = None  # whose map is in other coordinates. Some steps use it instead.

    @property
    def name(self) -> str:
        return "t-preconditioned Crank-Nicolson"

    @staticmethod
    def around(points: torch.Tensor, proposal: Proposal) -> "PCN":
        """Before warm-up: with an affine map, fitted to rough points [dimensions, points]."""
        affine = TriangularMap.fit(points, torch.ones_like(points[0]), proposal.transport.straightening, curved_axes=0)
        return PCN(proposal.with_map(affine), history=points[:, :0])

    def init(self, target: Target, points: torch.Tensor) -> PCNState:
        return self.state_at(target.evaluate(points))

    def step(self, target: Target, state: PCNState, random: Random) -> tuple[PCNState, Info]:
        if self.second_proposal is not None and random.host.random() < _SECOND_SHARE:
            second = replace(self, proposal=self.second_proposal, second_proposal=None)
            moved, info = second.step(target, second.state_at(state.chains), random)
            return self.state_at(moved.chains), info
        if self.jumps_next(random):
            return self.jump_step(target, state, random)
        return self.crank_nicolson_step(target, state, random)

    def resume(self, target: Target, state: PCNState, chains: Chains) -> PCNState:
        return self.state_at(chains)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        """A matched map is kept, since so few points would only make it worse."""
        if self.proposal.transport.is_matched:
            return self.remembering(points)._with_mixture_fitted(points)
        return self.refitted(points, self.proposal.transport.straightening, MOST_CURVED_AXES)

    def remembering(self, points: torch.Tensor) -> Self:
        return replace(self, history=torch.cat([self.history, points], 1)[:, -_HISTORY:])

    def refitted(self, points: torch.Tensor, straightening: Straightening, curved_axes: int) -> Self:
        """With the map fitted to the history, which these points join, and the jumps' mixture to them alone."""
        kernel = self.remembering(points)
        transport = TriangularMap.fit(kernel.history, favouring_tails(kernel.history), straightening, curved_axes)
        return replace(kernel, proposal=self.proposal.with_map(transport))._with_mixture_fitted(points)

    def _with_mixture_fitted(self, points: torch.Tensor) -> Self:
        return replace(self, proposal=self.proposal.with_mixture_fitted(points, favouring_tails(points)))

    def state_at(self, chains: Chains) -> PCNState:
        reference, log_volume = self.proposal.transport.to_reference(chains.points)
        return PCNState(chains, reference, log_volume)

    def steps_per_draw(self, fewest_proposals: int = 1) -> int:
        """With a jump between most draws, which would otherwise be much alike, and about so many proposals."""
        proposals_per_step = 1 + self.jump_share * (self.proposals_per_jump - 1)
        return round(max(1 / self.jump_share, fewest_proposals / proposals_per_step))

    def jumps_next(self, random: Random) -> bool:
        return random.host.random() < self.jump_share

    def jump_step(self, target: Target, state: PCNState, random: Random) -> tuple[PCNState, Info]:
        """It counts as accepted if any of its proposals is, and otherwise as divergent if any is."""
        jump = IndependenceMetropolis(self.proposal, batch=self.proposals_per_jump * len(state.log_volume))
        walk = jump.walk(target, jump.state_at(state.chains), self.proposals_per_jump, random)
        accepted = walk.info.accepted.any(0)
        return self.state_at(walk.state.chains), Info(accepted, walk.info.divergent.any(0) & ~accepted)

    def crank_nicolson_step(self, target: Target, state: PCNState, random: Random) -> tuple[PCNState, Info]:
        dimensions, count = state.reference.shape
        step_size = (self.step_size * (_STEP_SIZE_SPREAD * random.normal(count)).exp()).clamp(max=1)
        # A Student-t is a normal whose variance is inverse gamma. Draw that variance, given the point.
        exponent = (_DEGREES_OF_FREEDOM + dimensions) / 2
        spread = _student_spread(state.reference)
        scale = (spread / 2 / random.gamma(torch.full_like(spread, exponent))).sqrt()
        reference = (1 - step_size**2).sqrt() * state.reference + step_size * scale * random.normal(dimensions, count)
        points, log_volume = self.proposal.transport.from_reference(reference)
        proposed = PCNState(target.evaluate(points), reference, log_volume)

        log_target_ratio = (state.chains.energy - proposed.chains.energy) / self.temperature
        log_student_ratio = -exponent * (_student_spread(reference) / spread).log()
        accepted = random.accepts(log_target_ratio + log_volume - state.log_volume - log_student_ratio)
        return select(accepted, proposed, state), Info(accepted, divergent=has_no_energy(proposed.chains.energy))


def favouring_tails(points: torch.Tensor) -> torch.Tensor:
    """Weights for a fit. One that suits only the bulk strays from the tails, and the chains cannot follow them out."""
    sd, mean = torch.std_mean(points, 1, keepdim=True)
    farthest = ((points - mean) / sd).nan_to_num(nan=0).abs().amax(0)
    return farthest.clamp(*_TAIL) ** _TAIL_POWER


def _student_spread(reference: torch.Tensor) -> torch.Tensor:
    """ν + |z|². The Student-t density is this to the power −(ν + dimensions) / 2."""
    return _DEGREES_OF_FREEDOM + reference.square().sum(0)
