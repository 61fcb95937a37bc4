"""Means over independent replicas, with their standard errors.

The replicas' values are tensors on any device. Only what they add up to comes to the host, as an `Estimate`.
"""

from typing import NamedTuple, TypeVar

import numpy as np
import torch

from .ordered_sums import ordered_mean, ordered_sum

_Array = TypeVar("_Array", np.ndarray, torch.Tensor)


class Estimate(NamedTuple):
    """Three arrays of one shape, whose first dimension is the set of parameters."""

    value: np.ndarray
    error: np.ndarray
    weight: np.ndarray  # what the value counts for, when it is pooled with others

    @staticmethod
    def zeros(shape: tuple[int, ...]) -> "Estimate":
        """One to be filled in by `put`. Until then it has no weight."""
        return Estimate(np.zeros(shape), np.zeros(shape), np.zeros(shape))

    @staticmethod
    def exactly(value: np.ndarray) -> "Estimate":
        return Estimate(value, np.zeros_like(value), np.ones_like(value))

    def take(self, index: np.ndarray | int | tuple | None) -> "Estimate":
        """Each array, indexed as NumPy would."""
        return Estimate(self.value[index], self.error[index], self.weight[index])

    def put(self, index: np.ndarray | tuple, part: "Estimate") -> None:
        self.value[index] = part.value
        self.error[index] = part.error
        self.weight[index] = part.weight

    def scaled(self, factor: np.ndarray) -> "Estimate":
        return Estimate(self.value * factor, self.error * factor, self.weight)

    def allowing_for(self, unseen: np.ndarray) -> "Estimate":
        """Widen the error of a `ratio` whose numerator may be off by `unseen`, in a way that no scatter can show."""
        denominator = np.where(self.weight > 0, self.weight, np.inf)
        return self._replace(error=np.hypot(self.error, unseen / denominator))

    def widened_for_skew(self) -> "Estimate":
        """Widen the error of a variance, so that two errors reach as far up as two of its square root's.

        A variance that comes out low has a low error too. Its square root is nearer to normal.
        """
        relative_error = self.error / np.where(self.value > 0, self.value, np.inf)
        return self._replace(error=self.error * (1 + relative_error / 2))

    def is_within(self, share: float) -> np.ndarray:
        """Whether the error is at most this share of the value, which for a negative value it never is."""
        return self.error <= share * self.value


def ratio(numerators: torch.Tensor, denominators: torch.Tensor) -> Estimate:
    """The ratio of two sums over replicas, which are dimension 1. Its error is by the delta method."""
    replicas = numerators.shape[1]
    total = ordered_sum(denominators, 1)
    value = ordered_sum(numerators, 1) / total  # NaN for the travel time of a species that never came
    residuals = numerators - value[:, None] * denominators
    residuals -= ordered_mean(residuals, 1)[:, None]  # what rounding has left, so that equal replicas have no error
    squares = ordered_sum(residuals.mul_(residuals), 1)

    weight = total.cpu().numpy()
    error = np.sqrt(squares.cpu().numpy())
    error *= np.sqrt(replicas / (replicas - 1)) * _student_factor(replicas)
    error /= weight
    return Estimate(value.cpu().numpy(), error, np.broadcast_to(weight, error.shape))


def mean(values: torch.Tensor, weights: torch.Tensor) -> Estimate:
    """Of values [sets, replicas, ...], under weights [sets, replicas]."""
    weights = with_dimensions(weights, values.ndim)
    return ratio(values * weights, weights)


def with_dimensions(values: _Array, dimensions: int) -> _Array:
    """The same values, with last dimensions of size 1 added until there are so many."""
    return values.reshape(values.shape + (1,) * (dimensions - values.ndim))


def _student_factor(replicas: int) -> float:
    """A scatter is itself uncertain. Widened by this, two errors hold the truth as often as two known ones do."""
    freedom = replicas - 1
    return 1 + 5 / 4 / freedom + 49 / 32 / freedom**2  # Fisher's series for Student's quantile


def pooled(*parts: Estimate) -> Estimate:
    """The weighted mean of independent estimates, over dimension 0 of them all, which it keeps with size 1."""
    values = np.concatenate([part.value for part in parts])
    errors = np.concatenate([part.error for part in parts])
    weights = np.concatenate([part.weight for part in parts])
    is_known = (weights > 0) & ~np.isnan(values)
    total = weights.sum(0, where=is_known, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = weights / total
        value = (shares * values).sum(0, where=is_known, keepdims=True)
        error = np.sqrt(np.square(shares * errors).sum(0, where=is_known, keepdims=True))
    return Estimate(np.where(total > 0, value, np.nan), np.where(total > 0, error, np.nan), total)
