"""Averages over independent replicas, with their standard errors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

PROFILES = "density", "species_density"


class Estimate(NamedTuple):
    """Arrays of one shape, [sets, ...]. `weight` is what the value counts for when it is pooled with others."""

    value: np.ndarray
    error: np.ndarray
    weight: np.ndarray

    @staticmethod
    def exactly(value: np.ndarray) -> "Estimate":
        return Estimate(value, np.zeros_like(value), np.ones_like(value))

    def take(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.error[index], self.weight[index])

    def scaled(self, factor: np.ndarray) -> "Estimate":
        return Estimate(self.value * factor, self.error * factor, self.weight)

    def missing(self, amount: np.ndarray) -> "Estimate":
        """Of a `ratio` whose upper sum may be off by this much, in a way that its scatter cannot show."""
        return self._replace(error=np.hypot(self.error, amount / np.where(self.weight > 0, self.weight, np.inf)))

    def widened_for_skew(self) -> "Estimate":
        """A variance that comes out low has a low error too, and its square root is nearer to normal.

        Two of these errors reach as far up as two of the root's.
        """
        relative = self.error / np.where(self.value > 0, self.value, np.inf)
        return self._replace(error=self.error * (1 + relative / 2))

    def is_within(self, share: float | np.ndarray) -> np.ndarray:
        """Whether the error is at most this share of the value, which a negative value never is."""
        return self.error <= share * self.value


def ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """The ratio of two sums over replicas, which are dimension 1."""
    replicas = above.shape[1]
    total = below.sum(1)
    with np.errstate(invalid="ignore"):  # a species that never came has no travel time
        value = above.sum(1) / total
        scatter = (above - value[:, None] * below).std(1, ddof=1)
        error = scatter * np.sqrt(replicas) / total * _student_factor(replicas)
    return Estimate(value, error, np.broadcast_to(total, value.shape))


def mean(values: np.ndarray, weights: np.ndarray) -> Estimate:
    """Of values [sets, replicas, ...], under weights [sets, replicas]."""
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - 2))
    return ratio(values * weights, weights)


def _student_factor(replicas: int) -> float:
    """A scatter is itself uncertain. Widened by this, two errors hold the truth as often as two known ones do."""
    freedom = replicas - 1
    return 1 + 5 / 4 / freedom + 49 / 32 / freedom**2  # Fisher's series for Student's quantile


def pooled(*parts: Estimate) -> Estimate:
    """The weighted mean of independent estimates, over dimension 0 of them all, which it keeps with size 1."""
    value, error, weight = (np.concatenate(field) for field in zip(*parts, strict=True))
    known = (weight > 0) & ~np.isnan(value)
    total = weight.sum(0, where=known, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = weight / total
        value = (share * value).sum(0, where=known, keepdims=True)
        error = np.sqrt(np.square(share * error).sum(0, where=known, keepdims=True))
    return Estimate(np.where(total > 0, value, np.nan), np.where(total > 0, error, np.nan), total)


@dataclass
class Averages:
    """The fields of a `Measurement`, for some sets of parameters."""

    estimates: dict[str, Estimate]
    burn_in: np.ndarray
    rows: np.ndarray

    @staticmethod
    def blank(sets: int, species: int, length: int) -> "Averages":
        shapes = {
            "current": (),
            "density": (length,),
            "species_density": (species, length),
            "travel_time": (),
            "species_travel_time": (species,),
            "current_variance": (),
        }
        estimates = {name: Estimate(*np.zeros((3, sets, *shape))) for name, shape in shapes.items()}
        return Averages(estimates, np.zeros(sets, np.int64), np.zeros(sets, np.int64))

    def put(self, sets: np.ndarray, found: "Averages") -> None:
        self.burn_in[sets] = found.burn_in
        self.rows[sets] = found.rows
        self.put_estimates(sets, found.estimates)

    def put_estimates(self, sets: np.ndarray, estimates: dict[str, Estimate]) -> None:
        """A shorter lattice's profiles fill the first cells."""
        for name, estimate in estimates.items():
            for field, values in zip(self.estimates[name], estimate, strict=True):
                target = field[..., : values.shape[-1]] if name in PROFILES else field
                target[sets] = values
