"""Adaptive importance sampling: a pilot run that fits a Student-t mixture to a target.

Each round draws from the mixture, weighs the draws by the target, and refits the mixture to them. The weights also
tell whether the mixture is close enough to the target to propose for independence Metropolis.
"""

import math
from collections import deque
from typing import NamedTuple

import torch

from ..core.devices import like
from ..core.random import Random
from .base import Target
from .independence import weigh
from .student_mixture import StudentMixture

_MOST_ROUNDS = 10
_POINTS_PER_DIMENSION = 256  # in a round, at least, so that covariances can be fitted
_ROUNDS_REMEMBERED = 3  # older rounds add points, but were drawn from a poorer mixture
_DEFENSIVE_SHARE = 0.02  # of proposals come from a wide distribution, which may find what the rest miss

# Weights are tempered until they are worth this share of the points, so that no few points decide the fit.
_LEAST_EFFECTIVE_SHARE = 0.1
_TEMPERING_FACTOR = 0.8

# A proposal is trusted within these limits. From a Pareto shape of 0.7, part of the target is barely being reached
# (Vehtari and others, 2024).
_LOWEST_ACCEPTANCE = 0.2
_HIGHEST_PARETO_SHAPE = 0.7

# The rounds stop early, which saves their cost, once a trusted proposal is this good...
_GOOD_ACCEPTANCE = 0.5
_GOOD_PARETO_SHAPE = 0.25
# ... or has stopped improving by this factor...
_ROUNDS_BEFORE_STALLING = 5
_LEAST_IMPROVEMENT = 1.03
# ... or once the acceptance has grown too slowly for any proposal to be trusted in the end.
_ROUNDS_BEFORE_GIVING_UP = 2
_LEAST_ACCEPTANCE_PER_ROUND = 0.03


class Pilot(NamedTuple):
    """The last round."""

    proposal: StudentMixture
    points: torch.Tensor  # [dimensions, points], resampled to follow the target as well as the weights allow
    acceptance: float  # that independence Metropolis would have
    pareto_shape: float  # of the upper tail of the weights

    @property
    def trusted(self) -> bool:
        return self.acceptance > _LOWEST_ACCEPTANCE and self.pareto_shape < _HIGHEST_PARETO_SHAPE


def learn_proposal(target: Target, mixture: StudentMixture, wide: StudentMixture, batch: int, random: Random) -> Pilot:
    """Improve a first `mixture`, in rounds of at least `batch` points. A few of them always come from `wide`."""
    count = max(batch, _POINTS_PER_DIMENSION * mixture.dimensions)
    best_acceptance = 0.0
    recent_points: deque[torch.Tensor] = deque(maxlen=_ROUNDS_REMEMBERED)
    recent_weights: deque[torch.Tensor] = deque(maxlen=_ROUNDS_REMEMBERED)
    for rounds in range(1, _MOST_ROUNDS + 1):
        proposal = mixture.mixed_with(wide, _DEFENSIVE_SHARE)
        drawn, log_weights = weigh(target.evaluate(proposal.draw(count, random)), proposal)
        weights = _tempered(log_weights)
        pilot = Pilot(
            proposal=proposal,
            points=drawn.points[:, random.choice(weights, count)],
            acceptance=_expected_acceptance(log_weights),
            pareto_shape=_pareto_shape(log_weights),
        )
        if _is_finished(pilot, rounds, best_acceptance) or _is_hopeless(pilot, rounds, best_acceptance):
            break
        best_acceptance = max(best_acceptance, pilot.acceptance)

        # A round counts in proportion to its effective number of points.
        recent_points.append(drawn.points)
        recent_weights.append(weights / weights.square().sum())
        pooled_weights = torch.cat(list(recent_weights))
        mixture = mixture.refitted(torch.cat(list(recent_points), 1), pooled_weights / pooled_weights.sum(), random)
    return pilot


def _is_finished(pilot: Pilot, rounds: int, best_acceptance: float) -> bool:
    is_good = pilot.pareto_shape < _GOOD_PARETO_SHAPE and pilot.acceptance > _GOOD_ACCEPTANCE
    has_stalled = rounds > _ROUNDS_BEFORE_STALLING and pilot.acceptance < _LEAST_IMPROVEMENT * best_acceptance
    return pilot.trusted and (is_good or has_stalled)


def _is_hopeless(pilot: Pilot, rounds: int, best_acceptance: float) -> bool:
    acceptance = max(best_acceptance, pilot.acceptance)
    return rounds > _ROUNDS_BEFORE_GIVING_UP and acceptance < _LEAST_ACCEPTANCE_PER_ROUND * rounds


def _expected_acceptance(log_weights: torch.Tensor) -> float:
    """The mean over pairs of points of the lesser weight, over the mean weight.

    Unlike Kish's effective sample size, it is not upset by a single large weight.
    """
    count = len(log_weights)
    ascending = log_weights.softmax(0).sort().values
    pairs_in_which_it_is_lesser = torch.arange(2 * count - 1, 0, -2, **like(ascending))
    return float(ascending @ pairs_in_which_it_is_lesser) / count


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
