"""The likelihood's term for the columns that share a kind of noise, as residuals and as an energy.

Predictions and residuals are [rows, columns, series, chains], and sigma is [columns, 1, chains]. The energy is a
parabola in the residuals by construction: any noise but the normal has *deviance residuals*, whose half square is how
far a datum's log density lies below its peak. Samplers take the energy straight from the predictions, so the draws are
right even where that peak is only roughly known.
"""

import math
from abc import ABC, abstractmethod

import torch

from .counts import CountNoise
from .noise import LogNormalNoise, Noise, NormalNoise, within_range
from .peaks import best_predictions, require_gradient

# A prediction that leaves its range by this share of the data's size is the solver's error, and is put on the bound.
_SOLVER_ERROR = 1e-4
_SIGMA_RANGE = (1e-300, 1e300)  # torch's distributions refuse a scale that has underflowed


class Term(ABC):
    """Data and their `scales` are [rows, columns, series], and each column has some data."""

    def __init__(self, data: torch.Tensor, scales: torch.Tensor | None) -> None:
        gaps = data.isnan()[..., None]
        self._gaps = gaps if gaps.any() else None
        self._data = _filled(data)
        self._scales = None if scales is None else _filled(scales.masked_fill(data.isnan(), math.nan))

    @abstractmethod
    def residuals(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """Zero where there is no datum."""

    @abstractmethod
    def energy(self, squares: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """[chains], from each column's sum of squared residuals, [columns, chains]."""

    @abstractmethod
    def energy_of(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The same energy, without the residuals."""

    def _without_gaps(self, values: torch.Tensor) -> torch.Tensor:
        """In place."""
        return values if self._gaps is None else values.masked_fill_(self._gaps, 0)


class NormalTerm(Term):
    """Its residuals are plain differences, of the values or of their logarithms."""

    def __init__(self, data: torch.Tensor, scales: torch.Tensor | None, logarithmic: bool) -> None:
        super().__init__(data.log() if logarithmic else data, scales)
        self._logarithmic = logarithmic
        self._counts = (~data.isnan()).sum((0, 2)).double()

    def residuals(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        residuals = predicted.log().sub_(self._data) if self._logarithmic else predicted - self._data
        if self._scales is not None:
            residuals /= self._scales
        return self._without_gaps(residuals)

    def energy(self, squares: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        sd = sigma[:, 0]
        return (squares / sd.square()).sum(0) / 2 + self._counts @ sd.log()

    def energy_of(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return self.energy(sum_by_column(self.residuals(predicted, sigma).square_()), sigma)


class DevianceTerm(Term):
    """For any noise, from its log density alone."""

    def __init__(
        self, noise: Noise, data: torch.Tensor, scales: torch.Tensor | None, sigma: torch.Tensor, sigma_varies: bool
    ) -> None:
        """`sigma` is typical, for one chain."""
        super().__init__(data, scales)
        self._noise = noise
        self._best = self._best_predictions(self._by_point(sigma))
        slack = _SOLVER_ERROR * self._best.abs().amax((0, 2), keepdim=True).clamp(min=_SOLVER_ERROR)
        self._floor = noise.lowest - slack
        self._ceiling = noise.highest + slack
        self._known_peak_energy = None if sigma_varies else -_total(self._peaks(sigma))
        if sigma_varies and not isinstance(noise, CountNoise):
            require_gradient(noise, self._data, self._best, self._by_point(sigma))

    def residuals(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        sizes = self._half_deviances(predicted, sigma).clamp_(min=0).mul_(2).sqrt_()
        return self._without_gaps(sizes.copysign_(predicted - self._best))

    def energy(self, squares: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return squares.sum(0) / 2 + self._peak_energy(sigma)

    def energy_of(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return -_total(self._without_gaps(self._log_densities(predicted, sigma)))

    def _half_deviances(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return self._peaks(sigma) - self._log_densities(predicted, sigma)

    def _peak_energy(self, sigma: torch.Tensor) -> torch.Tensor:
        return self._varying_peak_energy(sigma) if self._known_peak_energy is None else self._known_peak_energy

    def _varying_peak_energy(self, sigma: torch.Tensor) -> torch.Tensor:
        return -_total(self._peaks(sigma))

    def _peaks(self, sigma: torch.Tensor) -> torch.Tensor:
        peaks = self._noise.log_density(*torch.broadcast_tensors(self._data, self._best, self._by_point(sigma)))
        return self._without_gaps(peaks.clone())

    def _log_densities(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """NaN where the prediction is not finite, or out of range. The user's noise never meets such a one.

        Also where the density overflows, which would pass for a perfect fit.
        """
        is_sound = (predicted > self._floor) & (predicted < self._ceiling)
        sound = torch.where(is_sound, within_range(self._noise, predicted), self._best)
        densities = self._noise.log_density(*torch.broadcast_tensors(self._data, sound, self._by_point(sigma)))
        return torch.where(is_sound & (densities < math.inf), densities, math.nan)

    def _by_point(self, sigma: torch.Tensor) -> torch.Tensor:
        if self._noise.has_sigma:
            sigma = sigma.nan_to_num(nan=1).clamp(*_SIGMA_RANGE)
        return sigma if self._scales is None else sigma * self._scales

    def _best_predictions(self, sigma: torch.Tensor) -> torch.Tensor:
        return best_predictions(self._noise, self._data, sigma.expand_as(self._data))


class CountTerm(DevianceTerm):
    """The same for the built-in counts, and quicker: their deviance needs no gamma function."""

    _noise: CountNoise

    def __init__(
        self, noise: Noise, data: torch.Tensor, scales: torch.Tensor | None, sigma: torch.Tensor, sigma_varies: bool
    ) -> None:
        super().__init__(noise, data, scales, sigma, sigma_varies)
        self._tallies = [column[~column.isnan()].unique(return_counts=True) for column in data.unbind(1)]

    def energy_of(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return _total(self._without_gaps(self._half_deviances(predicted, sigma))) + self._peak_energy(sigma)

    def _half_deviances(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        mean = within_range(self._noise, predicted)
        half_deviances = self._noise.half_deviance(self._data, mean, self._by_point(sigma))
        return half_deviances.masked_fill_(predicted < self._floor, math.nan)

    def _varying_peak_energy(self, sigma: torch.Tensor) -> torch.Tensor:
        """Once for each distinct count of a column."""
        by_column = [
            repeats.double() @ self._noise.peak(counts[:, None], column_sigma)
            for (counts, repeats), column_sigma in zip(self._tallies, sigma, strict=True)
        ]
        return -torch.stack(by_column).sum(0)

    def _best_predictions(self, sigma: torch.Tensor) -> torch.Tensor:
        return within_range(self._noise, self._data)


def term_for(
    noise: Noise, data: torch.Tensor, scales: torch.Tensor | None, sigma: torch.Tensor, sigma_varies: bool
) -> Term:
    """The quickest that serves this noise."""
    if isinstance(noise, NormalNoise):
        return NormalTerm(data, scales, logarithmic=isinstance(noise, LogNormalNoise))
    kind = CountTerm if isinstance(noise, CountNoise) else DevianceTerm
    return kind(noise, data, scales, sigma, sigma_varies)


def sum_by_column(values: torch.Tensor) -> torch.Tensor:
    """[columns, chains]. Two sums over one dimension each are quicker than one over both."""
    return values.sum(0).sum(1)


def _total(values: torch.Tensor) -> torch.Tensor:
    """[chains]"""
    return values.flatten(0, 2).sum(0)


def _filled(values: torch.Tensor) -> torch.Tensor:
    """With a dimension for the chains, and in each gap a value that its column does have."""
    largest = values.nan_to_num(nan=-math.inf).amax((0, 2), keepdim=True)
    return torch.where(values.isnan(), largest, values)[..., None]
