"""Find the ridges on which some points lie: sums of any number of parameters, and sums of two monomials.

The matrices are tiny and the steps are many, so the search runs in NumPy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch

from .ridge import Mapped, Ridge, Side

_THIN = 0.3  # a term's sd given the others, over its own sd, below which it may lie on a ridge
_LONG = 0.15  # the sd of a logarithm, below which its parameter is too well known to bend a ridge far
_NEEDED_TERM = 4  # a term stays in a sum if the ridge's variance would be so many times greater without it
_LEAST_GAIN = 0.2  # nats for each point. A ridge that gains less is wide enough for a proposal to follow its bend.
_MOST_FACTORS = 8  # the least known parameters, of which monomials are made. Their pairs grow as the fourth power.
_TRIMMINGS = 2  # of the points, so that strays do not tilt a ridge
_SHARE_TRIMMED = 0.05
_FARTHEST = 100  # of a logarithm from the centre, so that no square of a monomial overflows
_JITTER = 1e-12  # keeps a correlation matrix invertible
_ROUNDING = 1e-9  # of a solution for whole exponents
# A coordinate that is no logarithm is given one with so small a scale that its exponential is as good as linear.
_LOG_SCALE_OF_LINEAR = 1e-6


def find_ridges(points: torch.Tensor, log_scale: torch.Tensor) -> tuple[Ridge, ...]:
    """In the order in which to straighten them. `log_scale` is a `Straightening`'s."""
    if not (points.std(1) * log_scale > _LONG).any():
        return ()
    cloud = _Cloud.of(points, log_scale)
    free = cloud.varying_rows()
    ridges = []
    while len(free) > 1:
        candidates = [ridge for exponents in cloud.thin_sums(free) for ridge in cloud.ridges_of(exponents)]
        gains = [_gain(ridge, points) for ridge in candidates]
        if max(gains, default=0) < _LEAST_GAIN:
            break
        ridges.append(candidates[int(np.argmax(gains))])
        free = [row for row in free if not ridges[-1].scaling[row]]  # later ridges would see the others moved
    return tuple(ridges)


@dataclass(frozen=True)
class _Cloud:
    """Points without their strays. A sum of monomials is named by their exponents, [terms, dimensions]."""

    centre: torch.Tensor  # [dimensions, 1]
    log_scale: torch.Tensor  # [dimensions]
    log_values: np.ndarray  # [dimensions, points], of the parameters over their values at the centre

    @staticmethod
    def of(points: torch.Tensor, log_scale: torch.Tensor) -> "_Cloud":
        centre = points.median(1, keepdim=True).values
        log_scale = log_scale.where(log_scale > 0, _LOG_SCALE_OF_LINEAR)
        log_values = ((points - centre) * log_scale[:, None]).clamp(-_FARTHEST, _FARTHEST).cpu().numpy()
        for _ in range(_TRIMMINGS):
            scores = _standardised(np.exp(log_values))
            squared_distances = (_precision(scores) @ scores * scores).sum(0)
            log_values = log_values[:, squared_distances <= np.quantile(squared_distances, 1 - _SHARE_TRIMMED)]
        return _Cloud(centre, log_scale, log_values)

    def varying_rows(self) -> list[int]:
        """The least known first."""
        sds = self.log_values.std(1)
        return [int(row) for row in np.argsort(-sds) if sds[row] > _JITTER]

    def thin_sums(self, free: list[int]) -> Iterator[np.ndarray]:
        """Those of these rows that may be nearly constant."""
        is_long = self.log_values.std(1) > _LONG
        if not is_long[free].any():
            return
        singles = np.eye(len(self.log_values))[free]
        precision = _precision(_standardised(np.exp(self.log_values[free])))
        for terms in sorted({_terms_that_fix(pivot, precision) for pivot in range(len(free))}):
            if len(terms) > 1 and is_long[free][list(terms)].any():
                yield singles[list(terms)]
        factors = singles[(self.log_scale[free] > _LOG_SCALE_OF_LINEAR).cpu().numpy()][:_MOST_FACTORS]
        if len(factors) > 1:
            yield from self._straightest_pair(_monomials(factors))

    def _straightest_pair(self, monomials: np.ndarray) -> Iterator[np.ndarray]:
        """The two that follow each other most closely, beside how closely their logarithms do."""
        logarithms = monomials @ self.log_values
        unexplained = _unexplained(np.exp(logarithms))
        are_parallel = abs(monomials @ monomials.T) == (monomials**2).sum(1)[:, None]
        are_parallel &= are_parallel.T
        is_candidate = (unexplained < _THIN**2) & ~are_parallel
        if is_candidate.any():
            bend = np.where(is_candidate, _unexplained(logarithms) / unexplained, 0)
            yield monomials[list(np.unravel_index(bend.argmax(), bend.shape))]

    def ridges_of(self, exponents: np.ndarray) -> list[Ridge]:
        """With either narrowing. The coefficients come from the regression of the best fixed term on the rest."""
        terms = np.exp(exponents @ self.log_values)
        precision = _precision(_standardised(terms))
        coefficients = precision[precision.diagonal().argmax()] / terms.std(1)
        coefficients *= math.copysign(1, coefficients @ terms.mean(1))  # the constant goes on the right
        is_left = coefficients > 0
        coefficients /= coefficients[is_left].sum()
        scaling = np.linalg.pinv(exponents) @ is_left
        scaling[abs(scaling) < _ROUNDING] = 0

        tensor = self.centre.new_tensor
        left = Side(tensor(exponents[is_left]) * self.log_scale, tensor(coefficients[is_left]))
        right_exponents = np.vstack([exponents[~is_left], np.zeros_like(scaling)])
        right_shares = np.append(-coefficients[~is_left], abs(coefficients @ terms.mean(1)))
        right = Side(tensor(right_exponents) * self.log_scale, tensor(right_shares))
        return [Ridge(self.centre, left, right, tensor(scaling) / self.log_scale, narrowing) for narrowing in (0, 1)]


def _monomials(factors: np.ndarray) -> np.ndarray:
    """Each factor, the product and the ratio of each two, and the reciprocals of all those."""
    of_two = [first + sign * second for first, second in combinations(factors, 2) for sign in (1, -1)]
    half = np.vstack([factors, *of_two])
    return np.vstack([half, -half])


def _standardised(rows: np.ndarray) -> np.ndarray:
    """Scaled so that their products with each other are their correlations."""
    centred = rows - rows.mean(1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), _JITTER)


def _precision(scores: np.ndarray) -> np.ndarray:
    return np.linalg.inv(scores @ scores.T + _JITTER * np.eye(len(scores)))


def _unexplained(rows: np.ndarray) -> np.ndarray:
    """[rows, rows]: the share of one's variance that a line through the other leaves."""
    scores = _standardised(rows)
    return np.maximum(1 - (scores @ scores.T) ** 2, _JITTER)


def _terms_that_fix(pivot: int, precision: np.ndarray) -> tuple[int, ...]:
    """The pivot, and the terms that backward elimination leaves in its regression. None, unless they fix it closely."""
    others = [term for term in range(len(precision)) if term != pivot]
    while others and precision[pivot, pivot] > _THIN**-2:
        without_each = precision[pivot, pivot] - precision[pivot, others] ** 2 / precision[others, others]
        if precision[pivot, pivot] > _NEEDED_TERM * without_each.max():
            return tuple(sorted([pivot, *others]))
        idlest = others.pop(int(without_each.argmax()))
        precision = precision - np.outer(precision[idlest], precision[idlest]) / precision[idlest, idlest]
    return ()


def _gain(ridge: Ridge, points: torch.Tensor) -> float:
    """In nats for each point: how much better a normal fits the coordinates involved, once they are straightened."""
    rows = ridge.involves
    straightened, log_volume = ridge.straighten(points)
    before = Mapped(points[rows], torch.zeros_like(log_volume))
    after = Mapped(straightened[rows], log_volume)
    gain = before.normal_entropy() - after.normal_entropy()
    return gain if math.isfinite(gain) else 0
