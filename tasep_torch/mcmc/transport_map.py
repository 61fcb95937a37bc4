"""A triangular transport map, which takes a curved distribution to about N(0, I).

Points are first straightened, turned to their principal axes and scaled, which gives their scores. Then each score in
turn is standardised by a mean that is quadratic in the scores before it, and by a log sd that is linear in them. Both
come from ridge regression. As each coordinate depends only on earlier ones, the map is easy to invert, and its Jacobian
is the product of the sds (Parno and Marzouk, 2018). The standardised coordinates are called the reference.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ..core.devices import like
from .ridge import Mapped
from .straightening import Straightening

_CLIP = 6  # sds. Scores are clipped here inside the nonlinear terms, which would otherwise extrapolate wildly.
_RIDGE_PENALTY = 3  # on features of order one, this is worth about three points
_SCORING_STEPS = 3  # of Fisher scoring, for the log sds
_LARGEST_SQUARE = 16  # of a standardised residual in Fisher scoring, so that one outlier cannot decide an sd

# Floors, for a cloud of points that is flat in some direction.
_SMALLEST_RELATIVE_VARIANCE = 1e-15
_SMALLEST_VARIANCE = 1e-300
_SMALLEST_RESIDUAL_VARIANCE = 1e-12

# The search for a good order of the axes costs a factorisation for each order tried, so it is kept small.
_AXES_TO_ORDER = 8
_PLACES_TO_FILL = 3
_CANDIDATES_PER_PLACE = 4


@dataclass(frozen=True)
class TriangularMap:
    straightening: Straightening
    centre: torch.Tensor  # [dimensions, 1]
    into_scores: torch.Tensor  # [dimensions, dimensions]
    out_of_scores: torch.Tensor  # its inverse
    curved_axes: int  # the leading axes, whose products shape the later means, and which shape the later sds
    mean_coefficients: torch.Tensor  # [dimensions, quadratic features]
    log_sd_coefficients: torch.Tensor  # [dimensions, linear features]

    @staticmethod
    def identity(straightening: Straightening) -> "TriangularMap":
        """No more than the straightening."""
        dimensions = len(straightening.origin)
        identity = torch.eye(dimensions, **like(straightening.origin))
        zeros = identity.new_zeros(dimensions, dimensions + 1)
        return TriangularMap(straightening, zeros[:, :1], identity, identity, 0, zeros, zeros[:, :1])

    @staticmethod
    def fit(
        points: torch.Tensor, weights: torch.Tensor, straightening: Straightening, curved_axes: int
    ) -> "TriangularMap":
        """To weighted points, [dimensions, points]. With no curved axes, only the straightening bends."""
        points = straightening.straighten(points).points
        weights = weights * weights.sum() / weights.square().sum()  # they sum to the effective number of points
        dimensions = len(points)
        curved_axes = min(curved_axes, dimensions)
        centre = (points @ weights / weights.sum())[:, None]
        centred = points - centre
        axes, widths = _principal_axes(centred, weights)
        into_scores = (axes / widths).T
        out_of_scores = axes * widths
        if curved_axes:
            order = _best_order(into_scores[:_AXES_TO_ORDER] @ centred, weights)
            order += range(len(order), dimensions)
            into_scores = into_scores[order]
            out_of_scores = out_of_scores[:, order]

        scores = into_scores @ centred
        features = _features(scores, curved_axes)
        means = _NestedRegression(features.quadratic, weights, _score_rows(dimensions, curved_axes)).fit(scores)
        squared_residuals = (scores - means @ features.quadratic).square_()
        log_sds = _fit_log_sds(squared_residuals, weights, features.linear, _SCORING_STEPS if curved_axes else 0)
        return TriangularMap(
            straightening=straightening,
            centre=centre,
            into_scores=into_scores,
            out_of_scores=out_of_scores,
            curved_axes=curved_axes,
            mean_coefficients=means,
            log_sd_coefficients=log_sds,
        )

    @cached_property
    def _log_volume_of_scores(self) -> torch.Tensor:
        return self.out_of_scores.norm(dim=0).log().sum()

    def to_reference(self, points: torch.Tensor) -> Mapped:
        straightened = self.straightening.straighten(points)
        scores = self.into_scores @ (straightened.points - self.centre)
        features = _features(scores, self.curved_axes)
        log_sds = self.log_sd_coefficients @ features.linear
        residuals = scores - self.mean_coefficients @ features.quadratic
        return Mapped(residuals / log_sds.exp(), straightened.log_volume + log_sds.sum(0) + self._log_volume_of_scores)

    def misfit(self, points: torch.Tensor, weights: torch.Tensor) -> float:
        """Minus the weighted mean log-likelihood of these points, up to a constant, if the reference is N(0, I)."""
        reference, log_volume = self.to_reference(points)
        return float((reference.square().sum(0) / 2 + log_volume) @ weights / weights.sum())

    def from_reference(self, reference: torch.Tensor) -> Mapped:
        """The inverse of `to_reference`. It fills in the rows of `_features` for one curved axis at a time."""
        curved = self.curved_axes
        score_rows = _score_rows(curved + 1, curved)
        quadratic = reference.new_empty(score_rows[-1], reference.shape[1])
        linear = reference.new_ones(curved + 1, reference.shape[1])
        quadratic[0] = 1
        for axis, row in enumerate(score_rows[:-1]):
            mean = self.mean_coefficients[axis, :row] @ quadratic[:row]
            sd = (self.log_sd_coefficients[axis, : axis + 1] @ linear[: axis + 1]).exp_()
            score = torch.addcmul(mean, reference[axis], sd, out=quadratic[row])
            clipped = torch.clamp(score, -_CLIP, _CLIP, out=linear[axis + 1])
            torch.mul(clipped, linear[1 : axis + 2], out=quadratic[row + 1 : row + axis + 2])

        # The other axes depend on each other only linearly.
        filled = len(quadratic)
        residuals = (self.log_sd_coefficients[curved:] @ linear).exp_().mul_(reference[curved:])
        residuals.addmm_(self.mean_coefficients[curved:, :filled], quadratic)
        couplings = -self.mean_coefficients[curved:, filled:]
        others = torch.linalg.solve_triangular(couplings, residuals, upper=False, unitriangular=True)

        scores = torch.cat([quadratic[score_rows[:-1]], others])
        bent = self.straightening.bend(torch.addmm(self.centre, self.out_of_scores, scores))
        log_sds = self.log_sd_coefficients.sum(0) @ linear
        return Mapped(bent.points, bent.log_volume + log_sds + self._log_volume_of_scores)


class _Features(NamedTuple):
    """The regressors, [features, points]. Each axis's come after those of the axes before it."""

    quadratic: torch.Tensor  # one, then each score, followed if its axis is curved by its products with those so far
    linear: torch.Tensor  # one, then the clipped score of each curved axis


def _features(scores: torch.Tensor, curved_axes: int) -> _Features:
    clipped = scores[:curved_axes].clamp(-_CLIP, _CLIP)
    score_rows = _score_rows(curved_axes + 1, curved_axes)
    quadratic = scores.new_empty(score_rows[-1] + len(scores) - curved_axes, scores.shape[1])
    quadratic[0] = 1
    for axis, row in enumerate(score_rows[:-1]):
        quadratic[row] = scores[axis]
        torch.mul(clipped[axis], clipped[: axis + 1], out=quadratic[row + 1 : row + axis + 2])
    quadratic[score_rows[-1] :] = scores[curved_axes:]
    return _Features(quadratic, linear=torch.cat([quadratic[:1], clipped]))


def _score_rows(dimensions: int, curved_axes: int) -> list[int]:
    """Each score's row among the quadratic features, which is also how many of them its mean may depend on."""
    rows = []
    for axis in range(dimensions):
        curved_before = min(axis, curved_axes)
        products_before = curved_before * (curved_before + 1) // 2
        rows.append(1 + axis + products_before)
    return rows


def _principal_axes(centred: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The axes as columns, widest first, and the sd along each."""
    variances, axes = torch.linalg.eigh((centred * weights) @ centred.T / weights.sum())
    floor = _SMALLEST_RELATIVE_VARIANCE * variances[-1] + _SMALLEST_VARIANCE
    return axes.flip(-1), variances.flip(-1).clamp(min=floor).sqrt()


def _best_order(scores: torch.Tensor, weights: torch.Tensor) -> list[int]:
    """Bring axes forward while that leaves less unexplained. Along a U, the widest axis follows from a narrower."""
    axes = len(scores)
    features = _features(scores, axes).quadratic
    gram = _ridge_gram(features * weights, features).cpu()
    score_rows = _score_rows(axes, axes)

    def log_unexplained_volume(order: list[int]) -> float:
        """Every order has the same features. A Cholesky factor's diagonal is what earlier ones leave of each."""
        rows = [0]
        for place, axis in enumerate(order):
            rows.append(score_rows[axis])
            rows += [score_rows[max(axis, other)] + 1 + min(axis, other) for other in order[: place + 1]]
        root = np.linalg.cholesky(gram.numpy()[np.ix_(rows, rows)])
        return float(np.log(root.diagonal()[score_rows]).sum())

    order = list(range(axes))
    for place in range(min(axes - 1, _PLACES_TO_FILL)):
        candidates = [_moved_to(place, axis, order) for axis in order[place : place + _CANDIDATES_PER_PLACE]]
        order = min(candidates, key=log_unexplained_volume)
    return order


def _moved_to(place: int, axis: int, order: list[int]) -> list[int]:
    moved = [other for other in order if other != axis]
    moved.insert(place, axis)
    return moved


def _fit_log_sds(
    squared_residuals: torch.Tensor, weights: torch.Tensor, linear: torch.Tensor, scoring_steps: int
) -> torch.Tensor:
    """The coefficients of the log sds: constant at first, then improved by Fisher scoring."""
    dimensions = len(squared_residuals)
    variances = squared_residuals @ weights / weights.sum()
    coefficients = linear.new_zeros(dimensions, len(linear))
    coefficients[:, 0] = variances.clamp(min=_SMALLEST_RESIDUAL_VARIANCE).log() / 2
    regression = _NestedRegression(linear, weights, list(range(1, dimensions + 1)))
    for _ in range(scoring_steps):
        standardised = (-2 * coefficients @ linear).exp_().mul_(squared_residuals)
        coefficients += regression.fit(standardised.clamp_(max=_LARGEST_SQUARE).sub_(1)) / 2
    return coefficients


def _ridge_gram(weighted_features: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    gram = weighted_features @ features.T
    gram.diagonal().add_(_RIDGE_PENALTY)
    return gram


class _NestedRegression:
    """Ridge regression of each response on its own number of leading features. One Cholesky factor serves them all."""

    def __init__(self, features: torch.Tensor, weights: torch.Tensor, feature_counts: list[int]) -> None:
        self._weighted = features * weights
        self._root = torch.linalg.cholesky_ex(_ridge_gram(self._weighted, features)).L
        rows = torch.arange(len(features), device=features.device)
        self._is_unused = rows[:, None] >= features.new_tensor(feature_counts)

    def fit(self, responses: torch.Tensor) -> torch.Tensor:
        """The coefficients, [responses, features]."""
        projections = torch.linalg.solve_triangular(self._root, self._weighted @ responses.T, upper=False)
        projections.masked_fill_(self._is_unused, 0)
        return torch.linalg.solve_triangular(self._root.T, projections, upper=True).T.contiguous()
