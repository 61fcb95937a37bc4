"""A triangular transport map, which takes a curved distribution to about N(0, I).

Points are first turned to their principal axes and scaled, which gives their scores. Then each score in turn is
standardised by a mean that is quadratic in the scores before it, and by a log sd that is linear in them. Both come
from ridge regression. As each coordinate depends only on earlier ones, the map is easy to invert, and its Jacobian is
the product of the sds (Parno and Marzouk, 2018). The standardised coordinates are called the reference.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch

_CLIP = 4.5  # sds. Scores are clipped here inside the nonlinear terms, which would otherwise extrapolate wildly.
_RIDGE_PENALTY = 3  # on features of order one, this is worth about three points
_SCORING_STEPS = 3  # of Fisher scoring, for the log sds
_LARGEST_SQUARE = 16  # of a standardised residual in Fisher scoring, so that one outlier cannot decide an sd

# Floors, for a cloud of points that is flat in some direction.
_SMALLEST_RELATIVE_VARIANCE = 1e-15
_SMALLEST_VARIANCE = 1e-300
_SMALLEST_RESIDUAL_VARIANCE = 1e-12

# The search for a good order of the axes costs a regression for each order tried, so it is kept small.
_POINTS_TO_ORDER = 4096
_AXES_TO_ORDER = 8
_PLACES_TO_FILL = 3
_CANDIDATES_PER_PLACE = 4


class Mapped(NamedTuple):
    """Points on the other side of the map."""

    points: torch.Tensor  # [dimensions, points]
    log_volume: torch.Tensor  # [points]: log |∂ original / ∂ reference|, up to a constant, in either direction


@dataclass(frozen=True)
class TriangularMap:
    centre: torch.Tensor  # [dimensions, 1]
    into_scores: torch.Tensor  # [dimensions, dimensions]
    out_of_scores: torch.Tensor  # its inverse
    curved_axes: int  # the leading axes, whose products shape the later ones
    mean_coefficients: torch.Tensor  # [dimensions, quadratic features]
    log_sd_coefficients: torch.Tensor  # [dimensions, linear features]

    @staticmethod
    def fit(points: torch.Tensor, curved_axes: int) -> "TriangularMap":
        """To points [dimensions, points]. With no curved axes the map is affine."""
        dimensions = len(points)
        curved_axes = min(curved_axes, dimensions)
        centre = points.mean(1, keepdim=True)
        centred = points - centre
        axes, widths = _principal_axes(points)
        into_scores = (axes / widths).T
        out_of_scores = axes * widths
        if curved_axes:
            order = _best_order(into_scores @ centred[:, -_POINTS_TO_ORDER:])
            into_scores = into_scores[order]
            out_of_scores = out_of_scores[:, order]

        scores = into_scores @ centred
        features = _features(scores, curved_axes)
        means = _nested_regression(features.quadratic, scores, _score_rows(dimensions, curved_axes))
        squared_residuals = (scores - means @ features.quadratic).square()
        log_sds = _fit_log_sds(squared_residuals, features.linear, _SCORING_STEPS if curved_axes else 0)
        return TriangularMap(
            centre=centre,
            into_scores=into_scores,
            out_of_scores=out_of_scores,
            curved_axes=curved_axes,
            mean_coefficients=means,
            log_sd_coefficients=log_sds,
        )

    def to_reference(self, points: torch.Tensor) -> Mapped:
        scores = self.into_scores @ (points - self.centre)
        features = _features(scores, self.curved_axes)
        log_sds = self.log_sd_coefficients @ features.linear
        residuals = scores - self.mean_coefficients @ features.quadratic
        return Mapped(residuals / log_sds.exp(), log_volume=log_sds.sum(0))

    def from_reference(self, reference: torch.Tensor) -> Mapped:
        """The inverse of `to_reference`. It fills in the rows of `_features` one axis at a time."""
        dimensions, count = reference.shape
        score_rows = _score_rows(dimensions, self.curved_axes)
        quadratic = reference.new_ones(self.mean_coefficients.shape[1], count)
        linear = reference.new_ones(dimensions + 1, count)
        for axis, row in enumerate(score_rows):
            mean = self.mean_coefficients[axis, :row] @ quadratic[:row]
            sd = (self.log_sd_coefficients[axis, : axis + 1] @ linear[: axis + 1]).exp_()
            score = torch.addcmul(mean, reference[axis], sd, out=quadratic[row])
            clipped = torch.clamp(score, -_CLIP, _CLIP, out=linear[axis + 1])
            if axis < self.curved_axes:
                torch.mul(clipped, linear[1 : axis + 2], out=quadratic[row + 1 : row + axis + 2])
        points = self.centre + self.out_of_scores @ quadratic[score_rows]
        return Mapped(points, log_volume=self.log_sd_coefficients.sum(0) @ linear)


class _Features(NamedTuple):
    """The regressors, [features, points]. Each axis's come after those of the axes before it."""

    quadratic: torch.Tensor  # one, then each score, followed if its axis is curved by its products with those so far
    linear: torch.Tensor  # one, then each clipped score


def _features(scores: torch.Tensor, curved_axes: int) -> _Features:
    clipped = scores.clamp(-_CLIP, _CLIP)
    ones = torch.ones_like(scores[:1])
    rows = [ones]
    for axis in range(len(scores)):
        rows.append(scores[axis : axis + 1])
        if axis < curved_axes:
            rows.append(clipped[axis] * clipped[: axis + 1])
    return _Features(quadratic=torch.cat(rows), linear=torch.cat([ones, clipped]))


def _score_rows(dimensions: int, curved_axes: int) -> list[int]:
    """Each score's row among the quadratic features, which is also how many of them its mean may depend on."""
    rows = []
    for axis in range(dimensions):
        curved_before = min(axis, curved_axes)
        products_before = curved_before * (curved_before + 1) // 2
        rows.append(1 + axis + products_before)
    return rows


def _principal_axes(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The axes as columns, widest first, and the sd along each."""
    variances, axes = torch.linalg.eigh(torch.atleast_2d(points.cov()))
    floor = _SMALLEST_RELATIVE_VARIANCE * float(variances[-1]) + _SMALLEST_VARIANCE
    return axes.flip(-1), variances.flip(-1).clamp(min=floor).sqrt()


def _best_order(scores: torch.Tensor) -> list[int]:
    """Bring axes forward while that leaves less unexplained. Along a U, the widest axis follows from a narrower."""
    leading = min(len(scores), _AXES_TO_ORDER)

    def log_unexplained_volume(order: list[int]) -> float:
        ordered = scores[order]
        features = _features(ordered, leading).quadratic
        means = _nested_regression(features, ordered, _score_rows(leading, leading))
        return float((ordered - means @ features).var(1).log().sum())

    order = list(range(leading))
    for place in range(min(leading - 1, _PLACES_TO_FILL)):
        candidates = [_moved_to(place, axis, order) for axis in order[place : place + _CANDIDATES_PER_PLACE]]
        order = min(candidates, key=log_unexplained_volume)
    return order + list(range(leading, len(scores)))


def _moved_to(place: int, axis: int, order: list[int]) -> list[int]:
    moved = [other for other in order if other != axis]
    moved.insert(place, axis)
    return moved


def _fit_log_sds(squared_residuals: torch.Tensor, linear: torch.Tensor, scoring_steps: int) -> torch.Tensor:
    """The coefficients of the log sds: constant at first, then improved by Fisher scoring."""
    dimensions = len(squared_residuals)
    coefficients = linear.new_zeros(dimensions, dimensions + 1)
    coefficients[:, 0] = squared_residuals.mean(1).clamp(min=_SMALLEST_RESIDUAL_VARIANCE).log() / 2
    for _ in range(scoring_steps):
        standardised = squared_residuals * (-2 * coefficients @ linear).exp()
        excess = standardised.clamp(max=_LARGEST_SQUARE) - 1
        coefficients += _nested_regression(linear, excess, list(range(1, dimensions + 1))) / 2
    return coefficients


def _nested_regression(features: torch.Tensor, responses: torch.Tensor, feature_counts: list[int]) -> torch.Tensor:
    """Ridge regression of each response on its own number of leading features. One Cholesky factor serves them all."""
    gram = features @ features.T
    gram.diagonal().add_(_RIDGE_PENALTY)
    root = torch.linalg.cholesky(gram)
    projections = torch.linalg.solve_triangular(root, features @ responses.T, upper=False)
    is_unused = torch.arange(len(features), device=root.device)[:, None] >= root.new_tensor(feature_counts)
    projections.masked_fill_(is_unused, 0)
    return torch.linalg.solve_triangular(root.T, projections, upper=True).T.contiguous()
