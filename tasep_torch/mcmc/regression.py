"""The regression of each of a point's scores on those before it, from which a transport map is made."""

from typing import NamedTuple

import torch

from ..core.devices import slices

CLIP = 6  # sds. Scores are clipped here inside the nonlinear terms, which would otherwise extrapolate wildly.

_RIDGE_PENALTY = 3  # on features of order one, this is worth about three points
_ROWS_PER_BAND = 72  # of a Gram matrix. Narrower bands skip more of its upper half, and multiply more slowly.


class Features(NamedTuple):
    """The regressors, [features, points]. Each axis's come after those of the axes before it.

    The curved axes are the leading ones, whose products shape the later means, and which shape the later sds.
    """

    quadratic: torch.Tensor  # one, then each score, followed if its axis is curved by its products with those so far
    linear: torch.Tensor  # one, then the clipped score of each curved axis
    dimensions: int

    @staticmethod
    def of(scores: torch.Tensor, curved_axes: int) -> "Features":
        clipped = scores[:curved_axes].clamp(-CLIP, CLIP)
        *curved_rows, first_straight_row = score_rows(curved_axes + 1, curved_axes)
        quadratic = scores.new_empty(first_straight_row + len(scores) - curved_axes, scores.shape[1])
        quadratic[0] = 1
        for axis, row in enumerate(curved_rows):
            quadratic[row] = scores[axis]
            torch.mul(clipped[axis], clipped[: axis + 1], out=quadratic[row + 1 : row + axis + 2])
        quadratic[first_straight_row:] = scores[curved_axes:]
        return Features(quadratic, linear=torch.cat([quadratic[:1], clipped]), dimensions=len(scores))


def score_rows(dimensions: int, curved_axes: int) -> list[int]:
    """Each score's row among the quadratic features, which is also how many of them its mean may depend on."""
    rows = []
    for axis in range(dimensions):
        curved_before = min(axis, curved_axes)
        products_before = curved_before * (curved_before + 1) // 2
        rows.append(1 + axis + products_before)
    return rows


def ridge_gram(features: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """[features, features], with the penalty on its diagonal. Only its lower half is multiplied out."""
    count = len(features)
    gram = features.new_zeros(count, count)
    for some in slices(len(weights), count, weights.device):
        scaled = features[:, some] * weights[some].sqrt()
        for start in range(0, count, _ROWS_PER_BAND):
            end = start + _ROWS_PER_BAND
            gram[start:end, :end].addmm_(scaled[start:end], scaled[:end].T)
    gram.diagonal().add_(_RIDGE_PENALTY)
    return gram.tril() + gram.tril(-1).T


class NestedRegression:
    """Ridge regression of each response on its own number of leading features. One Cholesky factor serves them all."""

    def __init__(self, features: torch.Tensor, weights: torch.Tensor, feature_counts: list[int]) -> None:
        self._features = features
        self._weights = weights
        self._root = torch.linalg.cholesky_ex(ridge_gram(features, weights)).L
        rows = torch.arange(len(features), device=features.device)
        self._is_unused = rows[:, None] >= features.new_tensor(feature_counts)

    @staticmethod
    def of_means(features: Features, weights: torch.Tensor) -> "NestedRegression":
        curved_axes = len(features.linear) - 1
        return NestedRegression(features.quadratic, weights, score_rows(features.dimensions, curved_axes))

    @staticmethod
    def of_log_sds(features: Features, weights: torch.Tensor) -> "NestedRegression":
        return NestedRegression(features.linear, weights, list(range(1, features.dimensions + 1)))

    def fit(self, responses: torch.Tensor) -> torch.Tensor:
        """The coefficients, [responses, features]."""
        products = self._features @ (responses * self._weights).T
        projections = torch.linalg.solve_triangular(self._root, products, upper=False)
        projections.masked_fill_(self._is_unused, 0)
        return torch.linalg.solve_triangular(self._root.T, projections, upper=True).T.contiguous()
