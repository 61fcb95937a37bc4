"""Adaptive importance sampling: a pilot run that fits a proposal to a target.

Each round draws from the proposal, weighs the draws by the target, adds components where the weights are greatest
(Raftery and Bao, 2010), and refits them all. So the proposal grows along ridges and tails, and the rounds go on for as
long as they find mass there. The weights also tell whether the proposal will serve independence Metropolis.

A far region can hold much of the variance and next to none of the mass. So the proposal is fitted to, and judged by,
the points' influence: their weight, and more where they are far out.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import torch

from ..core.devices import like
from ..core.random import Random
from .base import Target
from .independence import Weighted, weigh
from .proposal import Proposal
from .run import KnownSd
from .transport_map import TriangularMap
from .watch import Watch

_MOST_ROUNDS = 16
_POINTS_PER_DIMENSION = 256  # in a round, at least, so that covariances can be fitted
_ROUNDS_REMEMBERED = 3  # older rounds add points, but were drawn from a poorer mixture
_FAR_OUT = 2.5  # sds, beyond which a point's influence grows as its square
_COMPONENTS_PER_ROUND = 4
_SUPPORT_TO_EXPLORE = 0.25  # of the points that one component needs. With them a round adds one, room or no room.
_FEWEST_POINTS_TO_FIT = 8192
_POINTS_TO_CHOOSE_BY = 2048  # the tails, and the straightening
_MOST_CURVED_AXES = 10
_POINTS_PER_PRODUCT = 4  # effective ones, for each quadratic term of the map
_SCOUTING = 0.12  # the share of scouts, which is larger than in a run
_POINTS_KEPT = 8192

# Weights are tempered until they are worth this share of the points, so that no few points decide the fit.
_LEAST_EFFECTIVE_SHARE = 0.1
_TEMPERING_FACTOR = 0.8

# A proposal is trusted within these limits. From a Pareto shape of 0.7, part of the target is barely being reached
# (Vehtari and others, 2024).
_LOWEST_EFFICIENCY = 0.25
_HIGHEST_PARETO_SHAPE = 0.7

# The rounds stop, once a trusted proposal finds no more mass, if it is this efficient...
_GOOD_EFFICIENCY = 0.6
# ... or has stopped improving by this factor.
_ROUNDS_BEFORE_STALLING = 4
_LEAST_IMPROVEMENT = 1.05
# No more mass is being found when every sd's error, and half of its growth in a round, is at most so many times the
# error that exact draws of a normal would leave.
_SETTLED_SD = 3.2
# They also stop if the acceptance grows too slowly, since chains are then the better explorers. In few dimensions the
# scouts explore well, and in many the chains are slow.
_ROUNDS_BEFORE_GIVING_UP = 2
_DIMENSIONS_THAT_SUIT_CHAINS = range(6, 31)
_BRISK_GROWTH = 0.1  # of the acceptance, in a round
_SLOW_GROWTH = 0.025
_PROMISING_ACCEPTANCE = 0.45  # is enough in any round


class Pilot(NamedTuple):
    """A round."""

    proposal: Proposal
    points: torch.Tensor  # [dimensions, points], resampled to follow the target as well as the weights allow
    acceptance: float  # that independence Metropolis would have
    efficiency: float  # Kish's effective share of the points, by their influence
    pareto_shape: float  # of the upper tail of the influences
    sd: KnownSd

    @property
    def trusted(self) -> bool:
        return self.efficiency > _LOWEST_EFFICIENCY and self.pareto_shape < _HIGHEST_PARETO_SHAPE


def learn_proposal(target: Target, proposal: Proposal, batch: int, random: Random, watch: Watch) -> Pilot:
    """Improve a first proposal, in rounds of at least `batch` points. It returns the last round."""
    count = max(batch, _POINTS_PER_DIMENSION * proposal.mixture.dimensions)
    scouting_in_a_run = proposal.scouting
    proposal = replace(proposal, scouting=_SCOUTING)
    rounds: list[Pilot] = []
    pool = _Pool()
    while True:
        drawn = weigh(watch.over(target).evaluate(proposal.draw(count, random)), proposal)
        pilot, log_influence = _judge(proposal, drawn, random)
        rounds.append(pilot)
        watch.note(f"pilot round {len(rounds)}, {pilot.acceptance:.0%} accepted", pilot.points)
        if _is_finished(rounds, count) or _is_hopeless(rounds) or len(rounds) == _MOST_ROUNDS:
            return pilot._replace(proposal=replace(proposal, scouting=scouting_in_a_run))
        influence = _tempered(log_influence)
        pool.add(drawn.chains.points, influence)
        # The tails are chosen by points that the proposal was not fitted to.
        proposal = proposal.with_best_tails(drawn.chains.points[:, random.choice(influence, _POINTS_TO_CHOOSE_BY)])
        proposal = _grown(proposal, drawn.chains.points, log_influence, pool, random)


def _judge(proposal: Proposal, drawn: Weighted, random: Random) -> tuple[Pilot, torch.Tensor]:
    """With the log of each point's influence."""
    points = drawn.chains.points
    weights = drawn.log_weight.softmax(0)
    tempered = _tempered(drawn.log_weight)
    squares = (points - (points @ tempered)[:, None]).square_()
    variance = squares @ weights
    farthest = (squares / (squares @ tempered)[:, None]).amax(0)
    log_influence = drawn.log_weight + (farthest / _FAR_OUT**2).clamp(min=1).log()
    error_of_variance = (squares.sub_(variance[:, None]).square_() @ weights.square()).sqrt()
    pilot = Pilot(
        proposal=proposal,
        points=points[:, random.choice(tempered, _POINTS_KEPT)],
        acceptance=_expected_acceptance(weights),
        efficiency=1 / float(log_influence.softmax(0).square().sum()) / len(weights),
        pareto_shape=_pareto_shape(log_influence),
        sd=KnownSd(variance.sqrt(), error=error_of_variance / variance / 2),
    )
    return pilot, log_influence


class _Pool:
    """The latest rounds' points. A round counts in proportion to its effective number of them."""

    def __init__(self) -> None:
        self._points: deque[torch.Tensor] = deque(maxlen=_ROUNDS_REMEMBERED)
        self._weights: deque[torch.Tensor] = deque(maxlen=_ROUNDS_REMEMBERED)

    def add(self, points: torch.Tensor, weights: torch.Tensor) -> None:
        self._points.append(points)
        self._weights.append(weights / weights.square().sum())

    @property
    def effective_points(self) -> float:
        return float(torch.cat(list(self._weights)).sum())

    def thinned(self, most: int, random: Random) -> tuple[torch.Tensor, torch.Tensor]:
        """Points and weights that stand for them all. Light points are dropped at random, and the rest make up."""
        weights = torch.cat(list(self._weights))
        least_weight = weights.sum() / min(most, len(weights))
        (kept,) = (random.uniform(len(weights)) * least_weight < weights).nonzero(as_tuple=True)
        return torch.cat(list(self._points), 1).index_select(1, kept), weights[kept].clamp(min=least_weight)


def _grown(
    proposal: Proposal, drawn: torch.Tensor, log_influence: torch.Tensor, pool: _Pool, random: Random
) -> Proposal:
    """After a round that has drawn these points. The map and the mixture grow as far as the pool can support."""
    effective_points = pool.effective_points
    fewest_added = int(effective_points > _SUPPORT_TO_EXPLORE * proposal.points_per_component)
    added = min(max(proposal.room_for_components(effective_points), fewest_added), _COMPONENTS_PER_ROUND)
    needed = proposal.points_per_component * (len(proposal.mixture.weights) + added)
    points, weights = pool.thinned(max(needed, _FEWEST_POINTS_TO_FIT), random)

    products_per_axis = effective_points / len(drawn) / _POINTS_PER_PRODUCT
    curved_axes = min(int(math.sqrt(2 * products_per_axis)), _MOST_CURVED_AXES)
    straightening = proposal.transport.straightening.refitted(points[:, random.choice(weights, _POINTS_TO_CHOOSE_BY)])
    proposal = proposal.with_map(TriangularMap.fit(points, weights, straightening, curved_axes))
    if added:
        # Gumbel's trick draws without replacement, here by the squares of the influences.
        keys = 2 * log_influence - (-random.uniform(len(log_influence)).log()).log()
        proposal = proposal.with_components_at(drawn[:, keys.topk(added).indices])
    return proposal.with_mixture_fitted(points, weights)


def _is_finished(rounds: list[Pilot], count: int) -> bool:
    *earlier, pilot = rounds
    if not earlier or not pilot.trusted:
        return False
    growth = pilot.sd.value / earlier[-1].sd.value - 1
    if (torch.maximum(pilot.sd.error, growth / 2) > _SETTLED_SD / math.sqrt(2 * count)).any():
        return False
    best_before = max(before.acceptance for before in earlier)
    has_stalled = len(rounds) > _ROUNDS_BEFORE_STALLING and pilot.acceptance < _LEAST_IMPROVEMENT * best_before
    return pilot.efficiency > _GOOD_EFFICIENCY or has_stalled


def _is_hopeless(rounds: list[Pilot]) -> bool:
    if len(rounds) <= _ROUNDS_BEFORE_GIVING_UP or any(pilot.trusted for pilot in rounds):
        return False
    growth = _BRISK_GROWTH if len(rounds[0].points) in _DIMENSIONS_THAT_SUIT_CHAINS else _SLOW_GROWTH
    least_acceptance = min(growth * len(rounds), _PROMISING_ACCEPTANCE)
    return max(pilot.acceptance for pilot in rounds) < least_acceptance


def _expected_acceptance(weights: torch.Tensor) -> float:
    """The mean over pairs of points of the lesser weight, over the mean weight.

    Unlike Kish's effective sample size, it is not upset by a single large weight.
    """
    count = len(weights)
    pairs_in_which_it_is_lesser = torch.arange(2 * count - 1, 0, -2, **like(weights))
    return float(weights.sort().values @ pairs_in_which_it_is_lesser) / count


def _pareto_shape(log_weights: torch.Tensor) -> float:
    """Hill's estimate, from the 3 √n largest weights, which Pareto-smoothed importance sampling also takes."""
    largest = log_weights.topk(3 * math.isqrt(len(log_weights))).values
    return float((largest - largest[-1]).mean())


def _tempered(log_weights: torch.Tensor) -> torch.Tensor:
    """The normalised weights, raised to a power under one if too few points would carry them."""
    least_effective = _LEAST_EFFECTIVE_SHARE * int((log_weights > -math.inf).sum())
    weights = log_weights.softmax(0)
    while 1 / weights.square().sum() < least_effective:
        log_weights = log_weights * _TEMPERING_FACTOR
        weights = log_weights.softmax(0)
    return weights
