"""t-preconditioned Crank-Nicolson (tpCN; Grumitt and others, 2024) under a triangular transport map.

The map, learnt from the chains themselves, takes a curved ridge to about N(0, I). There the proposal is

    z′ = √(1 − β²) z + β s ξ,        ξ ~ N(0, I)

with a random scale s that makes it leave a Student-t distribution unchanged. So only the target's departure from that
is ever rejected, and the step size β can be anything up to 1, which is a wholly new draw. No gradient is needed.

Some steps are jumps instead: independence Metropolis from a `Proposal`, which can cross between modes. Where many are
accepted they do most of the work, and the other steps free a chain from any tail that the proposal covers poorly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import torch

from ..core.random import Random
from .base import Info, Kernel, Target, has_no_energy
from .chains import Chains, select, take, without_strays
from .independence import IndependenceMetropolis
from .proposal import Proposal
from .watch import Watch

_DEGREES_OF_FREEDOM = 24  # fewer reach further into the tails, and are rejected more often where the map is good
_FIRST_STEP_SIZE = 0.5
_STEP_SIZE_SPREAD = 0.9  # the sd of each step's log size, since no one size suits all of a ridge
_LEAST_JUMP_SHARE = 0.05  # of the steps. After warm-up it is the jumps' acceptance, within these limits.
_MOST_JUMP_SHARE = 0.5
_PROPOSALS_PER_JUMP = 4  # after warm-up. They are evaluated as one batch.
_MOST_COMPONENTS = 8  # that warm-up adds to the jumps' proposal
_MOST_CURVED_AXES = 22  # the map's features grow as the square of this
_HISTORY = 32_768  # the most points that the map is fitted to

_WARM_UP_ROUNDS = 24
_STEPS_PER_ROUND = 20
_STEPS_PER_TUNING = 5  # the step size is tuned, and the points are kept for the map, this often
_TARGET_ACCEPTANCE = 0.3
# Chains creep outward along a ridge far more slowly than they fall back, so they start too wide, by being hot.
_HOT_ROUNDS = 16
_HOT_TEMPERATURE = 1.4
_AFFINE_ROUNDS = 2  # until then the points are too few to show a curve
_RESTART_ROUNDS = (0, 1, 2, 3, 4, 5, 20)  # strays are moved early on, and once more after the chains have cooled
_RETUNE_ROUNDS = range(2, _WARM_UP_ROUNDS, 4)
_SPARE_ROUNDS = range(7, _WARM_UP_ROUNDS, 2)  # are left out while the map is so good that the steps are long
_LONG_STEP_SIZE = 0.9
_FORGETTING_DIVISOR = 5  # each round drops the oldest fifth of the history, as the chains are still spreading

SomeTarget = TypeVar("SomeTarget", bound=Target)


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
    jump_share: float = _LEAST_JUMP_SHARE
    proposals_per_jump: int = 1

    @property
    def name(self) -> str:
        return "t-preconditioned Crank-Nicolson"

    @staticmethod
    def around(points: torch.Tensor, proposal: Proposal, random: Random) -> "PCN":
        """Before warm-up: with an affine map, fitted to rough points [dimensions, points]."""
        proposal = proposal.with_map_fitted(points, torch.ones_like(points[0]), curved_axes=0, random=random)
        return PCN(proposal, history=points[:, :0])

    def init(self, target: Target, points: torch.Tensor) -> PCNState:
        return self.state_at(target.evaluate(points))

    def step(self, target: Target, state: PCNState, random: Random) -> tuple[PCNState, Info]:
        if self.jumps_next(random):
            return self.jump_step(target, state, random)
        return self.crank_nicolson_step(target, state, random)

    def resume(self, target: Target, state: PCNState, chains: Chains) -> PCNState:
        return self.state_at(chains)

    def adapt(self, points: torch.Tensor, random: Random, curved_axes: int = _MOST_CURVED_AXES) -> Self:
        """Refit the map and the jumps' proposal."""
        history = torch.cat([self.history, points], 1)[:, -_HISTORY:]
        proposal = self.proposal.with_map_fitted(history, torch.ones_like(history[0]), curved_axes, random)
        return replace(self, proposal=proposal.with_mixture_fitted(points, torch.ones_like(points[0])), history=history)

    def state_at(self, chains: Chains) -> PCNState:
        reference, log_volume = self.proposal.transport.to_reference(chains.points)
        return PCNState(chains, reference, log_volume)

    @property
    def steps_per_draw(self) -> int:
        """Draws that were closer together would be much alike."""
        return round(1 / self.jump_share)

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


def _student_spread(reference: torch.Tensor) -> torch.Tensor:
    """ν + |z|². The Student-t density is this to the power −(ν + dimensions) / 2."""
    return _DEGREES_OF_FREEDOM + reference.square().sum(0)


class WarmedUp(NamedTuple, Generic[SomeTarget]):
    kernel: PCN
    target: SomeTarget
    points: torch.Tensor  # [dimensions, chains]


def warm_up(
    kernel: PCN,
    target: SomeTarget,
    points: torch.Tensor,
    random: Random,
    watch: Watch,
    retune: Callable[[SomeTarget, torch.Tensor], SomeTarget] | None = None,
) -> WarmedUp[SomeTarget]:
    """Spread the chains over the target from these points, in rounds that each tune the step size and refit the map.

    A target that is only accurate near the points it was made for can follow the chains: every few rounds, it is
    replaced by `retune(target, points)`.
    """
    chains = watch.over(target).evaluate(points)
    acceptance = points.new_zeros(())
    for round_ in range(_WARM_UP_ROUNDS):
        if round_ in _SPARE_ROUNDS and kernel.step_size > _LONG_STEP_SIZE:
            continue
        kernel = replace(kernel, temperature=_HOT_TEMPERATURE if round_ < _HOT_ROUNDS else 1.0)
        kernel, chains, visited, acceptance = _tune_step_size(kernel, watch.over(target), chains, acceptance, random)
        watch.note(f"warm-up round {round_ + 1} of {_WARM_UP_ROUNDS}", chains.points)
        if round_ in _RESTART_ROUNDS:
            chains = take(chains, without_strays(chains, random))
        if retune and round_ in _RETUNE_ROUNDS:
            target = retune(target, chains.points)
            chains = watch.over(target).evaluate(chains.points)
        forgotten = kernel.history.shape[1] // _FORGETTING_DIVISOR
        kernel = replace(kernel, history=kernel.history[:, forgotten:])
        kernel = kernel.adapt(visited, random, curved_axes=0 if round_ < _AFFINE_ROUNDS else _MOST_CURVED_AXES)
    return WarmedUp(_tune_jumps(kernel, watch.over(target), chains, random), target, chains.points)


def _tune_jumps(kernel: PCN, target: Target, chains: Chains, random: Random) -> PCN:
    """With their proposal fitted to the whole history, and as many of them as its acceptance deserves."""
    history = kernel.history
    weights = torch.ones_like(history[0])
    proposal = kernel.proposal
    added = min(proposal.room_for_components(len(weights)), _MOST_COMPONENTS)
    if added > 0:
        proposal = proposal.with_components_at(history[:, random.choice(weights, added)])
    kernel = replace(kernel, proposal=proposal.with_mixture_fitted(history, weights).with_best_tails(history))
    _, info = kernel.jump_step(target, kernel.state_at(chains), random)
    acceptance = float(info.accepted.double().mean())
    if acceptance < _LEAST_JUMP_SHARE:
        return kernel
    return replace(kernel, jump_share=min(acceptance, _MOST_JUMP_SHARE), proposals_per_jump=_PROPOSALS_PER_JUMP)


class _Round(NamedTuple):
    kernel: PCN
    chains: Chains
    visited: torch.Tensor  # [dimensions, points]
    acceptance: torch.Tensor  # of the latest step that was not a jump


def _tune_step_size(kernel: PCN, target: Target, chains: Chains, acceptance: torch.Tensor, random: Random) -> _Round:
    """One round of steps. Jumps say nothing about the step size, so their acceptance is passed over."""
    state = kernel.state_at(chains)
    visited = []
    for step in range(1, _STEPS_PER_ROUND + 1):
        if kernel.jumps_next(random):
            state, _ = kernel.jump_step(target, state, random)
        else:
            state, info = kernel.crank_nicolson_step(target, state, random)
            acceptance = info.accepted.double().mean()
        if step % _STEPS_PER_TUNING == 0:
            step_size = kernel.step_size * (1 - _TARGET_ACCEPTANCE + float(acceptance))
            kernel = replace(kernel, step_size=min(step_size, 1.0))
            visited.append(state.chains.points)
    return _Round(kernel, state.chains, torch.cat(visited, 1), acceptance)
