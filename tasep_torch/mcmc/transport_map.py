"""A triangular transport map, which takes a curved distribution to about N(0, I).

Points are first straightened, turned to their principal axes and scaled, which gives their scores. Then each score in
turn is standardised by a mean that is quadratic in the scores before it, and by a log sd that is linear in them. Both
come from ridge regression. As each coordinate depends only on earlier ones, the map is easy to invert, and its Jacobian
is the product of the sds (Parno and Marzouk, 2018). Last, each may be unskewed (Jones and Pewsey, 2009). The
coordinates that result are called the reference.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..core.devices import like
from .conditionals import Conditionals
from .regression import Features, NestedRegression, ridge_gram, score_rows
from .ridge import Mapped
from .straightening import Straightening

MEAN_ROOT = 1.3545  # the mean of √(1 + z²) for a standard normal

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
    conditionals: Conditionals  # of the scores
    skews: torch.Tensor | None = None  # [dimensions, 1], of the scores' residuals

    @staticmethod
    def identity(straightening: Straightening) -> "TriangularMap":
        """No more than the straightening."""
        dimensions = len(straightening.origin)
        identity = torch.eye(dimensions, **like(straightening.origin))
        zeros = identity.new_zeros(dimensions, dimensions + 1)
        return TriangularMap(straightening, zeros[:, :1], identity, identity, Conditionals(zeros, zeros[:, :1]))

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
        features = Features.of(scores, curved_axes)
        means = NestedRegression.of_means(features, weights).fit(scores)
        squared_residuals = (scores - means @ features.quadratic).square_()
        log_sds = _fit_log_sds(squared_residuals, weights, features, _SCORING_STEPS if curved_axes else 0)
        return TriangularMap(straightening, centre, into_scores, out_of_scores, Conditionals(means, log_sds))

    @property
    def is_matched(self) -> bool:
        """To the target's energies, by `energy_matching`, which alone gives a map skews."""
        return self.skews is not None

    @cached_property
    def _log_volume_of_scores(self) -> torch.Tensor:
        return self.out_of_scores.norm(dim=0).log().sum()

    def to_scores(self, points: torch.Tensor) -> Mapped:
        straightened = self.straightening.straighten(points)
        scores = self.into_scores @ (straightened.points - self.centre)
        return Mapped(scores, straightened.log_volume + self._log_volume_of_scores)

    def to_reference(self, points: torch.Tensor) -> Mapped:
        scores = self.to_scores(points)
        residuals = self.conditionals.standardise(scores.points)
        log_volume = scores.log_volume + residuals.log_volume
        if self.skews is None:
            return Mapped(residuals.points, log_volume)
        reference, slopes = unskewed(residuals.points, self.skews)
        return Mapped(reference, log_volume - slopes.prod(0).log())

    def misfit(self, points: torch.Tensor, weights: torch.Tensor) -> float:
        """Minus the weighted mean log-likelihood of these points, up to a constant, if the reference is N(0, s² I).

        The scale s is the best one, so a map that was fitted to hot chains is judged by its shape alone.
        """
        reference, log_volume = self.to_reference(points)
        shares = weights / weights.sum()
        return float(len(points) / 2 * (reference.square().mean(0) @ shares).log() + log_volume @ shares)

    def from_reference(self, reference: torch.Tensor) -> Mapped:
        """The inverse of `to_reference`."""
        residuals = reference
        log_volume = self._log_volume_of_scores
        if self.skews is not None:
            residuals, slopes = _sinh_arcsinh(reference, self.skews)
            residuals -= MEAN_ROOT * self.skews.sinh()
            log_volume = log_volume + slopes.prod(0).log()
        scores = self.conditionals.restore(residuals)
        bent = self.straightening.bend(torch.addmm(self.centre, self.out_of_scores, scores.points))
        return Mapped(bent.points, bent.log_volume + scores.log_volume + log_volume)


def unskewed(residuals: torch.Tensor, skews: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The reference, and its slope by each residual. A skew leaves the residuals' mean at zero."""
    return _sinh_arcsinh(residuals + MEAN_ROOT * skews.sinh(), -skews)


def _sinh_arcsinh(values: torch.Tensor, skews: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """sinh(asinh(values) + skews), and its slopes. The opposite skews undo it."""
    root = values.square().add_(1).sqrt_()
    slopes = torch.addcmul(skews.cosh(), values / root, skews.sinh())
    return root.mul_(skews.sinh()).addcmul_(values, skews.cosh()), slopes


def _principal_axes(centred: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The axes as columns, widest first, and the sd along each."""
    variances, axes = torch.linalg.eigh((centred * weights) @ centred.T / weights.sum())
    floor = _SMALLEST_RELATIVE_VARIANCE * variances[-1] + _SMALLEST_VARIANCE
    return axes.flip(-1), variances.flip(-1).clamp(min=floor).sqrt()


def _best_order(scores: torch.Tensor, weights: torch.Tensor) -> list[int]:
    """Bring axes forward while that leaves less unexplained. Along a U, the widest axis follows from a narrower."""
    axes = len(scores)
    gram = ridge_gram(Features.of(scores, axes).quadratic, weights).cpu()
    row_of_score = score_rows(axes, axes)

    def log_unexplained_volume(order: list[int]) -> float:
        """Every order has the same features. A Cholesky factor's diagonal is what earlier ones leave of each."""
        rows = [0]
        for place, axis in enumerate(order):
            rows.append(row_of_score[axis])
            rows += [row_of_score[max(axis, other)] + 1 + min(axis, other) for other in order[: place + 1]]
        root = np.linalg.cholesky(gram.numpy()[np.ix_(rows, rows)])
        return float(np.log(root.diagonal()[row_of_score]).sum())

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
    squared_residuals: torch.Tensor, weights: torch.Tensor, features: Features, scoring_steps: int
) -> torch.Tensor:
    """The coefficients of the log sds: constant at first, then improved by Fisher scoring."""
    linear = features.linear
    variances = squared_residuals @ weights / weights.sum()
    coefficients = linear.new_zeros(len(variances), len(linear))
    coefficients[:, 0] = variances.clamp(min=_SMALLEST_RESIDUAL_VARIANCE).log() / 2
    regression = NestedRegression.of_log_sds(features, weights)
    for _ in range(scoring_steps):
        standardised = (-2 * coefficients @ linear).exp_().mul_(squared_residuals)
        coefficients += regression.fit(standardised.clamp_(max=_LARGEST_SQUARE).sub_(1)) / 2
    return coefficients
