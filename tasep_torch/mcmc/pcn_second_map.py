"""More warm-up, for a target that even a matched map fits poorly.

Such a map has light tails somewhere. Chains enter them so seldom that all can agree on sds that are too small. But a
map in other coordinates errs in other places. So the chains step under both, and both are made afresh from where the
chains have got to.
"""

from dataclasses import replace

import torch

from ..core.random import Random
from .base import Target, Thinned
from .chains import Chains, concatenate
from .energy_matching import matched
from .independence import weigh
from .pcn import MOST_CURVED_AXES, PCN, favouring_tails
from .straightening import Straightening
from .transport_map import TriangularMap
from .watch import Watch

_POOR_FIT = 1.7  # the sd of log importance weights at which, if they are normal, only one in 18 is effective
_MOST_ROUNDS = 3
_DRAWS_TO_JUDGE_BY = 6
_DRAWS_PER_ROUND = 16
_STEPS_PER_DRAW = 4
_MATCHINGS = 2  # of a map that is made afresh
_MOST_EXTRA_MISFIT = 3  # nats for each point. Under a map that is worse by more, a step is wasted.


def reach_tails(kernel: PCN, target: Target, chains: Chains, random: Random, watch: Watch) -> tuple[PCN, Chains]:
    """A kernel whose map fits well, or is not matched, is left as it is."""
    if not kernel.proposal.transport.is_matched:
        return kernel, chains
    visited = _walk(kernel, target, chains, _DRAWS_TO_JUDGE_BY, random)
    for round_ in range(_MOST_ROUNDS):
        if _excess_weight(kernel, visited[-_DRAWS_TO_JUDGE_BY:]) < _POOR_FIT:
            break
        watch.note(f"warm-up of the tails, round {round_ + 1}", visited[-1].points)
        kernel = _with_both_maps(kernel, target, concatenate(visited).points, random)
        visited = _walk(kernel, target, visited[-1], _DRAWS_PER_ROUND, random)
    return kernel, visited[-1]


def _walk(kernel: PCN, target: Target, chains: Chains, draws: int, random: Random) -> list[Chains]:
    """The chains after each draw."""
    thinned = Thinned(kernel, _STEPS_PER_DRAW)
    state = kernel.state_at(chains)
    visited = []
    for _ in range(draws):
        state, _ = thinned.step(target, state, random)
        visited.append(state.chains)
    return visited


def _excess_weight(kernel: PCN, visited: list[Chains]) -> float:
    """The sd of the log importance weights, by their upper half alone. A chain sticks only where its weight is high."""
    log_weights = weigh(concatenate(visited), kernel.proposal).log_weight
    excess = (log_weights - log_weights.median()).clamp(min=0)
    return float(2 * excess.square().mean()) ** 0.5


def _with_both_maps(kernel: PCN, target: Target, visited: torch.Tensor, random: Random) -> PCN:
    """Neither is taken if it fits far worse than the map that the kernel has."""
    points = torch.cat([kernel.history, visited], 1)
    weights = favouring_tails(points)
    present = kernel.proposal.transport
    most_misfit = present.misfit(points, weights) + _MOST_EXTRA_MISFIT
    proposals = []
    for straightening in present.straightening, _opposite(present.straightening, points):
        transport = TriangularMap.fit(points, weights, straightening, MOST_CURVED_AXES)
        if not transport.misfit(points, weights) < most_misfit:
            continue
        for _ in range(_MATCHINGS):
            transport = matched(transport, target, points, weights, random)
        if transport.misfit(points, weights) < most_misfit:
            proposals.append(kernel.proposal.with_map(transport).with_mixture_fitted(points, weights))
    first, *others = proposals or [kernel.proposal]
    return replace(kernel, proposal=first, second_proposal=others[0] if others else None)


def _opposite(straightening: Straightening, points: torch.Tensor) -> Straightening:
    logarithmic, straightest = straightening.extremes(points.std(1))
    return logarithmic if straightening.steps else straightest
