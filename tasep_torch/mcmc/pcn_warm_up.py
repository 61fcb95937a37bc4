"""The warm-up of t-preconditioned Crank-Nicolson, in rounds that each tune the step size and refit the map.

Chains go only where their map suits the target, and the map is learnt from where they have been. So that this does not
close them in, they start hot, the fit favours the tails, and the early rounds change coordinates in turn.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import torch

from ..core.random import Random
from .base import Target
from .chains import Chains, take, without_strays
from .pcn import LEAST_JUMP_SHARE, MOST_CURVED_AXES, PCN, favouring_tails
from .straightening import Straightening
from .transport_map import TriangularMap
from .watch import Watch

_ROUNDS = 24
_STEPS_PER_ROUND = 20
_STEPS_PER_TUNING = 5  # the step size is tuned, and the points are kept for the map, this often
_TARGET_ACCEPTANCE = 0.3
_LARGEST_STEP_SIZE = 0.6  # where longer ones would be accepted, jumps are too, and the tails need short ones
# Chains creep outward along a ridge far more slowly than they fall back, so they start too wide, by being hot.
_HOT_ROUNDS = 16
_HOT_TEMPERATURE = 1.6
_AFFINE_ROUNDS = 2  # until then the points are too few to show a curve
_ALTERNATING_ROUNDS = 10  # after these, one straightening is chosen, and kept
_POINTS_TO_CHOOSE_BY = 4096
# In nats for each point. Logarithms can fit the points that were seen, and yet hide a long, bent tail towards zero.
_LOGARITHMS_HANDICAP = 1.0
_RESTART_ROUNDS = (0, 1, 2, 3, 4, 5, 21)  # strays are moved early on, and once more after the chains have cooled
_RETUNE_ROUNDS = range(1, _ROUNDS, 4)
_FORGETTING_DIVISOR = 5  # each round drops the oldest fifth of the history, as the chains are still spreading

# After warm-up, the share of steps that are jumps is their acceptance, up to a limit.
_MOST_JUMP_SHARE = 0.5
_PROPOSALS_PER_JUMP = 4  # they are evaluated as one batch
_MOST_ADDED_COMPONENTS = 8

SomeTarget = TypeVar("SomeTarget", bound=Target)


class WarmedUp(NamedTuple, Generic[SomeTarget]):
    kernel: PCN
    target: SomeTarget
    points: torch.Tensor  # [dimensions, chains], to start from. Many are in the tails, to show if a chain sticks there.


def warm_up(
    kernel: PCN,
    target: SomeTarget,
    points: torch.Tensor,
    random: Random,
    watch: Watch,
    retune: Callable[[SomeTarget, torch.Tensor], SomeTarget] | None = None,
) -> WarmedUp[SomeTarget]:
    """Spread the chains over the target from these points.

    A target that is only accurate near the points it was made for can follow the chains: every few rounds, it is
    replaced by `retune(target, points)`.
    """
    chains = watch.over(target).evaluate(points)
    for round_ in range(_ROUNDS):
        kernel = replace(kernel, temperature=_HOT_TEMPERATURE if round_ < _HOT_ROUNDS else 1.0)
        kernel, chains, visited = _tune_step_size(kernel, watch.over(target), chains, random)
        watch.note(f"warm-up round {round_ + 1} of {_ROUNDS}", chains.points)
        if round_ in _RESTART_ROUNDS:
            chains = take(chains, without_strays(chains, random))
        if retune and round_ in _RETUNE_ROUNDS:
            target = retune(target, chains.points)
            chains = watch.over(target).evaluate(chains.points)
        forgotten = kernel.history.shape[1] // _FORGETTING_DIVISOR
        kernel = replace(kernel, history=kernel.history[:, forgotten:])
        curved_axes = 0 if round_ < _AFFINE_ROUNDS else MOST_CURVED_AXES
        kernel = kernel.refitted(visited, _next_straightening(kernel, visited, round_), curved_axes)
    kernel = _tune_jumps(kernel, watch.over(target), chains, random)
    return WarmedUp(kernel, target, chains.points[:, random.choice(favouring_tails(chains.points), points.shape[1])])


class _Round(NamedTuple):
    kernel: PCN
    chains: Chains
    visited: torch.Tensor  # [dimensions, points]


def _tune_step_size(kernel: PCN, target: Target, chains: Chains, random: Random) -> _Round:
    """One round of steps. Jumps say nothing about the step size, so their acceptance is passed over."""
    state = kernel.state_at(chains)
    acceptance = chains.energy.new_tensor(_TARGET_ACCEPTANCE)
    visited = []
    for step in range(1, _STEPS_PER_ROUND + 1):
        if kernel.jumps_next(random):
            state, _ = kernel.jump_step(target, state, random)
        else:
            state, info = kernel.crank_nicolson_step(target, state, random)
            acceptance = info.accepted.double().mean()
        if step % _STEPS_PER_TUNING == 0:
            step_size = kernel.step_size * (1 - _TARGET_ACCEPTANCE + float(acceptance))
            kernel = replace(kernel, step_size=min(step_size, _LARGEST_STEP_SIZE))
            visited.append(state.chains.points)
    return _Round(kernel, state.chains, torch.cat(visited, 1))


def _next_straightening(kernel: PCN, visited: torch.Tensor, round_: int) -> Straightening:
    """Logarithms let the chains reach large values, and straightened coordinates let them reach zero."""
    straightening = kernel.proposal.transport.straightening
    if round_ > _ALTERNATING_ROUNDS:
        return straightening
    logarithmic, straightest = straightening.extremes(visited.std(1))
    if round_ < _ALTERNATING_ROUNDS:
        return logarithmic if round_ % 2 else straightest
    points = torch.cat([kernel.history, visited], 1)[:, -_POINTS_TO_CHOOSE_BY:]
    weights = favouring_tails(points)

    def misfit(option: Straightening) -> float:
        handicap = 0 if option.steps else _LOGARITHMS_HANDICAP
        transport = TriangularMap.fit(points, weights, option, MOST_CURVED_AXES)
        return transport.misfit(points, weights) + handicap - option.head_start

    return min([straightest, logarithmic, *straightening.options_along_ridges(points)], key=misfit)


def _tune_jumps(kernel: PCN, target: Target, chains: Chains, random: Random) -> PCN:
    """With their proposal fitted to the whole history, and as many of them as its acceptance deserves."""
    history = kernel.history
    weights = favouring_tails(history)
    proposal = kernel.proposal
    added = min(proposal.room_for_components(len(weights)), _MOST_ADDED_COMPONENTS)
    if added > 0:
        proposal = proposal.with_components_at(history[:, random.choice(weights, added)])
    kernel = replace(kernel, proposal=proposal.with_mixture_fitted(history, weights).with_best_tails(history))
    _, info = kernel.jump_step(target, kernel.state_at(chains), random)
    acceptance = float(info.accepted.double().mean())
    if acceptance < LEAST_JUMP_SHARE:
        return kernel
    return replace(kernel, jump_share=min(acceptance, _MOST_JUMP_SHARE), proposals_per_jump=_PROPOSALS_PER_JUMP)
