"""Refine a transport map by the target's energies, and not only by where its points lie.

A fit to points alone loses half a nat for each of its coefficients, over the number of independent points. In dozens of
dimensions, chains take long to give enough. But a perfect map would give all points the same importance weight. So each
point, even one that no chain would accept, is an equation for the coefficients that has no noise. They are solved in
the least squares, by conjugate gradients, with the regressions of the fit to points as the preconditioner.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from ..core.random import Random
from .base import Target
from .conditionals import Conditionals
from .regression import Features, NestedRegression, score_rows
from .transport_map import MEAN_ROOT, TriangularMap, unskewed

_DRAWS_PER_COEFFICIENT = 4
_MOST_DRAWS = 32_768
_FEWEST_DRAWS = 4096
_DRAWS_PER_VISITED_POINT = 6
_WIDENING = 1.05  # of the draws, so that they reach a little beyond the map

# A draw counts by the root of its importance weight, which is between how the map and the target would have it.
_HEAVY_SHARE = 0.1  # of the draws count in full
_LEAST_RELEVANCE = 0.01  # the rest are dropped

_STEPS = 8  # of conjugate gradients. More fit the draws better, and other points hardly so.
_LARGEST_ERROR = 2  # nats. A point with more counts only linearly, as in Huber's loss.


def matched(
    transport: TriangularMap, target: Target, visited: torch.Tensor, weights: torch.Tensor, random: Random
) -> TriangularMap:
    """Matched at draws from the map itself, and at some of these weighted points, which show what it misses."""
    coefficients = sum(score_rows(len(visited), transport.conditionals.curved_axes))
    count = min(max(_DRAWS_PER_COEFFICIENT * coefficients, _FEWEST_DRAWS), _MOST_DRAWS)
    standard = random.normal(len(visited), count)
    drawn = transport.from_reference(_WIDENING * standard)
    points = torch.cat([drawn.points, visited[:, random.choice(weights, count // _DRAWS_PER_VISITED_POINT)]], 1)
    energy = target.evaluate(points).energy

    log_weights = (standard.square().sum(0) / 2 + drawn.log_volume - energy[:count]).nan_to_num(nan=-math.inf)
    heavy = log_weights.topk(int(_HEAVY_SHARE * count)).values[-1]
    relevance = torch.ones_like(energy)
    relevance[:count] = (log_weights - heavy).clamp(max=0).exp().sqrt()
    is_kept = (relevance > _LEAST_RELEVANCE) & energy.isfinite()
    return _LeastSquares(transport, points[:, is_kept], energy[is_kept], relevance[is_kept]).solved()


class _Change(NamedTuple):
    """To the map's coefficients and skews, with what it does at each point."""

    of_means: torch.Tensor
    of_log_sds: torch.Tensor
    skews: torch.Tensor
    means: torch.Tensor  # [dimensions, points]
    log_sds: torch.Tensor  # [dimensions, points]
    errors: torch.Tensor  # [points], to first order

    def plus(self, share: torch.Tensor, other: "_Change") -> "_Change":
        return _Change(*(own.addcmul(share, others) for own, others in zip(self, other, strict=True)))


class _Descent(NamedTuple):
    errors: torch.Tensor  # [points]: the log importance weights, less their mean
    weights: torch.Tensor  # [points]: how much each error counts
    direction: _Change  # that lessens them


class _LeastSquares:
    """Only a change to the map is found, so single precision serves, however thin the target is."""

    def __init__(
        self, transport: TriangularMap, points: torch.Tensor, energy: torch.Tensor, weights: torch.Tensor
    ) -> None:
        conditionals = transport.conditionals
        scores = transport.to_scores(points)
        residuals = conditionals.standardise(scores.points)
        log_density = scores.log_volume + residuals.log_volume - energy
        self._transport = transport
        self._residuals = residuals.points.float()
        self._log_density = (log_density - log_density.median()).float()  # the target's, of the residuals
        self._weights = (weights * weights.sum() / weights.square().sum()).float()
        self._features = Features.of(scores.points.float(), conditionals.curved_axes)
        self._inverse_sds = (-conditionals.of_log_sds.float() @ self._features.linear).exp_()
        self._typical_variances = (2 * conditionals.of_log_sds[:, :1]).exp().float()
        self._skews = torch.zeros_like(self._typical_variances) if transport.skews is None else transport.skews.float()
        self._of_means = NestedRegression.of_means(self._features, self._weights)
        self._of_log_sds = NestedRegression.of_log_sds(self._features, self._weights)

    def solved(self) -> TriangularMap:
        of_means, of_log_sds = self._transport.conditionals
        shapes = [of_means, of_log_sds, self._skews, self._residuals, self._residuals, self._weights]
        total = _Change(*(torch.zeros_like(shape, dtype=torch.float32) for shape in shapes))
        last = None
        for _ in range(_STEPS):
            errors, weights, direction = self._descent(total)
            if last is not None:
                direction = direction.plus(-_slope(direction.errors, last.errors, weights), last)
            total = total.plus(-_slope(errors, direction.errors, weights), direction)
            last = direction
        conditionals = Conditionals(of_means + total.of_means, of_log_sds + total.of_log_sds)
        return replace(self._transport, conditionals=conditionals, skews=(self._skews + total.skews).double())

    def _descent(self, total: _Change) -> _Descent:
        """From the map with this change."""
        skews = self._skews + total.skews
        narrowing = (-total.log_sds).exp_()
        residuals = self._residuals.addcmul(total.means, self._inverse_sds, value=-1).mul_(narrowing)
        reference, slopes = unskewed(residuals, skews)
        squares = reference.square()
        errors = self._log_density + squares.sum(0) / 2 + total.log_sds.sum(0) - slopes.prod(0).log()
        trust = (_LARGEST_ERROR / (errors - errors.median()).abs()).clamp(max=1)
        weights = self._weights * trust
        errors = _centred(errors, weights)

        # How each error rises with asinh(reference) and with a residual, and falls with a mean, a log sd and a skew.
        by_angle = (squares * reference).mul_(squares.add_(1).rsqrt_())
        shifted = residuals + MEAN_ROOT * skews.sinh()
        inverse_root = shifted.square().add_(1).rsqrt_()
        by_residual = by_angle.addcmul(shifted, inverse_root).mul_(inverse_root)
        by_mean = narrowing.mul_(self._inverse_sds).mul_(by_residual)
        by_log_sd = residuals.mul_(by_residual).sub_(1)
        by_skew = by_angle.addcmul_(by_residual, MEAN_ROOT * skews.cosh(), value=-1)

        # Each slope is divided by its variance.
        pull = errors * trust
        of_means = self._of_means.fit(by_mean * pull) * self._typical_variances
        of_log_sds = self._of_log_sds.fit(by_log_sd * pull) / 2
        of_skews = _slope(errors, by_skew, weights)[:, None]
        means = of_means @ self._features.quadratic
        log_sds = of_log_sds @ self._features.linear
        falls = by_mean.mul_(means).addcmul_(by_log_sd, log_sds).addcmul_(by_skew, of_skews).sum(0)
        direction = _Change(of_means, of_log_sds, of_skews, means, log_sds, errors=_centred(-falls, weights))
        return _Descent(errors, weights, direction)


def _centred(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return values - values @ weights / weights.sum()


def _slope(response: torch.Tensor, regressors: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """[...], of a line through the origin, for each of the regressors [..., points]."""
    return regressors @ (response * weights) / (regressors.square() @ weights)
