"""Split and merge, which take EM away from a false peak.

At such a peak one component covers two true ones, while elsewhere two share one. So a move merges a pair, and splits
another component, or else the merged pair itself. Splits and merges are rated with all else held still, for all the
components at once. The moves that rate best are then judged by EM.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ....core.random import Random
from ...items import Parameters
from .em import WIDEST_LOG_RATIO, Em, Estimate
from .geometry import cuts, standardise

_WORTHWHILE = 1.0  # nats that a move must gain
_TOLERANCE = 0.1  # nats, of EM after a move
_CYCLES = 12  # of EM after a move
_MOST_ROUNDS_PER_COMPONENT = 2

_STEPS_FOR_EVERY_CUT = 3  # of EM
_STEPS_FOR_THE_BEST_CUT = 8

# Once neighbours make way, a merge costs less than its rating. So a few moves that rate as losses are tried too.
_GAMBLES = 3
_MOST_RELIEF = 10  # the factor by which the cost of a merge may fall


class _Merges(NamedTuple):
    """Each component with the one that it overlaps most."""

    partner: list[int]
    cost: list[float]  # nats


class _Splits(NamedTuple):
    far_side: torch.Tensor  # [components, items], the share of each member that the second half takes
    gain: list[float]  # nats


class _Move(NamedTuple):
    kept: int  # which takes the members of the next
    freed: int  # which takes the far side of the next
    split: int  # it may be the first
    far_side: torch.Tensor  # [items]
    gain: float  # nats, of the split
    cost: float  # nats, of the merge

    @property
    def components(self) -> set[int]:
        return {self.kept, self.freed, self.split}


def split_and_merge(em: Em, estimate: Estimate, random: Random) -> Estimate:
    """Climb, and then move for as long as that helps."""
    points = standardise(em.rows).points
    estimate = em.climb(estimate, _CYCLES, _TOLERANCE)
    for _ in range(_MOST_ROUNDS_PER_COMPONENT * len(estimate.membership)):
        to_beat = estimate.log_likelihood + _WORTHWHILE
        for trial in _trials(em, estimate, points, random):
            moved = em.climb(trial, _CYCLES, _TOLERANCE, to_beat)
            if moved.log_likelihood > to_beat:
                estimate = moved
                break
        else:
            break
    return estimate


def _trials(em: Em, estimate: Estimate, points: torch.Tensor, random: Random) -> Iterator[Estimate]:
    for moves in _plans(_rated_moves(em, estimate, points, random)):
        yield _after(moves, em, estimate)
    # A wide component that lies under several others merges well with none. So it keeps only the items that it leads.
    leads = estimate.membership == estimate.membership.amax(0)
    yield em.step(leads / leads.sum(0, dtype=torch.float64), estimate.parameters)


def _plans(moves: list[_Move]) -> list[list[_Move]]:
    """What to try in turn: all the moves that rate as gains and share no component, and then single gambles."""
    moves = sorted(moves, key=lambda move: move.cost - move.gain)
    gains = _disjoint([move for move in moves if move.gain - move.cost > _WORTHWHILE])
    hopeful = [move for move in moves if move.split != move.kept and _MOST_RELIEF * move.gain > move.cost]
    gambles: list[list[_Move]] = []
    for move in hopeful:
        if not any(move.split == other.split or move.kept in (other.kept, other.freed) for (other,) in gambles):
            gambles.append([move])
    return [plan for plan in [gains, *gambles[:_GAMBLES]] if plan]


def _disjoint(moves: list[_Move]) -> list[_Move]:
    chosen = []
    taken: set[int] = set()
    for move in moves:
        if taken.isdisjoint(move.components):
            chosen.append(move)
            taken |= move.components
    return chosen


def _after(moves: list[_Move], em: Em, estimate: Estimate) -> Estimate:
    membership = estimate.membership.clone()
    parent = list(range(len(membership)))
    for move in moves:
        membership[move.kept] += membership[move.freed]
        membership[move.freed] = membership[move.split] * move.far_side
        membership[move.split] *= 1 - move.far_side
        parent[move.freed] = move.split
    return em.step(membership, {name: values[:, parent] for name, values in estimate.parameters.items()})


def _rated_moves(em: Em, estimate: Estimate, points: torch.Tensor, random: Random) -> list[_Move]:
    membership = estimate.membership
    overlap = membership @ membership.T
    norms = overlap.diagonal().sqrt()
    partner = (overlap / norms).fill_diagonal_(-1).argmax(1)
    pairs = membership + membership[partner]

    merged = em.m_step.fit(pairs[None], estimate.parameters)
    costs = (-_gain(em.log_joint(pairs[None], merged)[0], pairs, estimate)).tolist()
    of_singles = _split(em, estimate, membership, estimate.parameters, points, random)
    of_pairs = _split(em, estimate, pairs, merged, points, random)
    moves = []
    for kept, freed in enumerate(partner.tolist()):
        moves.append(_Move(kept, freed, kept, of_pairs.far_side[kept], of_pairs.gain[kept], cost=0))
        for split, (far_side, gain) in enumerate(zip(*of_singles, strict=True)):
            if split not in (kept, freed):
                moves.append(_Move(kept, freed, split, far_side, gain, costs[kept]))
    return moves


def _gain(log_joint: torch.Tensor, replaced: torch.Tensor, estimate: Estimate) -> torch.Tensor:
    """[..., components], in nats, if each of these weights × densities took the place of each of these memberships."""
    of_others = (1 - replaced).clamp_(min=0).log_()
    return of_others.logaddexp(log_joint - estimate.by_item).sum(-1).nan_to_num(nan=-torch.inf)


def _split(
    em: Em, estimate: Estimate, wholes: torch.Tensor, parameters: Parameters, points: torch.Tensor, random: Random
) -> _Splits:
    """The best cut of each of these memberships, [components, items], which have these parameters."""
    is_far = cuts(points, em.group_of_row.double(), wholes, random)
    ways, count, _ = is_far.shape
    halves = {name: values.expand(2 * ways, *values.shape[1:]) for name, values in parameters.items()}
    far_sides, halves, log_joint = _fit_halves(em, wholes, is_far.double(), halves, _STEPS_FOR_EVERY_CUT)

    best = _gain(log_joint, wholes, estimate).argmax(0)
    each = torch.arange(count, device=best.device)
    halves = {name: values[torch.stack([best, ways + best]), each] for name, values in halves.items()}
    far_sides, _, log_joint = _fit_halves(em, wholes, far_sides[best, each][None], halves, _STEPS_FOR_THE_BEST_CUT)
    return _Splits(far_sides[0], _gain(log_joint[0], wholes, estimate).tolist())


def _fit_halves(
    em: Em, wholes: torch.Tensor, far_sides: torch.Tensor, halves: Parameters, steps: int
) -> tuple[torch.Tensor, Parameters, torch.Tensor]:
    """EM within each whole, from far sides [ways, components, items]. The near halves are the first draws.

    It returns the far sides, the halves' parameters, and the log of the sum of their weights × densities.
    """
    for _ in range(steps):
        membership = torch.cat([1 - far_sides, far_sides]).mul_(wholes)
        halves = em.m_step.fit(membership, halves)
        near, far = em.log_joint(membership, halves).chunk(2)
        far_sides = (far - near).nan_to_num_(0).clamp_(-WIDEST_LOG_RATIO, WIDEST_LOG_RATIO).sigmoid_()
    return far_sides, halves, near.logaddexp(far)
