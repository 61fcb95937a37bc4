"""A Gaussian process for each state: its kernels, and their hyperparameters by maximum marginal likelihood."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from ...core.devices import like

_FEWEST_VALUES = 3  # one for each hyperparameter
_LONGEST_LENGTH = 2  # in spans of the data. The shortest is the mean spacing of the times.
_AMPLITUDE_DECADES = 1.25  # to either side of the data's root mean square


class Covariances(NamedTuple):
    """Each [..., times, times], for an amplitude of one."""

    values: torch.Tensor  # C
    slopes_with_values: torch.Tensor  # C′
    slopes: torch.Tensor  # C″


def _matern52(lags: torch.Tensor) -> Covariances:
    distances = math.sqrt(5) * lags.abs()
    decay = (-distances).exp()
    return Covariances(
        values=(1 + distances + distances**2 / 3) * decay,
        slopes_with_values=-5 / 3 * lags * (1 + distances) * decay,
        slopes=5 / 3 * (1 + distances - distances**2) * decay,
    )


def _rbf(lags: torch.Tensor) -> Covariances:
    values = (-(lags**2) / 2).exp()
    return Covariances(values, slopes_with_values=-lags * values, slopes=(1 - lags**2) * values)


class Kernel(NamedTuple):
    at_lags: Callable[[torch.Tensor], Covariances]  # for a length scale of one
    jitter: float  # on the diagonal of the values' covariance; a smoother kernel is nearer to singular


KERNELS = {"matern52": Kernel(_matern52, jitter=1e-10), "rbf": Kernel(_rbf, jitter=1e-6)}


class Fineness(NamedTuple):
    """Of the search for the hyperparameters: how many values of each are tried, at a cost in proportion."""

    lengths: int
    amplitudes: int
    sigmas: int
    times: int  # the most that are used, which cost their cube


class Hyperparameters(NamedTuple):
    """A series with too few values of a state has NaN for its length and amplitude."""

    length: torch.Tensor  # [states, series]
    amplitude: torch.Tensor  # [states, series]
    sigma: torch.Tensor  # [states], the noise's sd, which the series share


def covariances(kernel: str, times: torch.Tensor, lengths: torch.Tensor) -> Covariances:
    """Of a process and its slope at these times, for each length scale."""
    lengths = lengths[..., None, None]
    unit = KERNELS[kernel].at_lags((times[:, None] - times) / lengths)
    return Covariances(unit.values, unit.slopes_with_values / lengths, unit.slopes / lengths**2)


def choose_hyperparameters(
    kernel: str,
    times: torch.Tensor,
    values: torch.Tensor,
    sigmas: torch.Tensor,
    sigma_energy: torch.Tensor,
    fineness: Fineness,
) -> Hyperparameters:
    """Maximise the marginal likelihood over a grid, which has no false optima.

    Args:
        kernel: Its name.
        times: [times], from 0 to 1.
        values: [times, states, series], less the process's mean, with NaN where there is none.
        sigmas: [states, options], the noise sds to try.
        sigma_energy: [options], minus the logarithm of their prior.
        fineness: Of the grid, which is regular in the logarithms.
    """
    shortest_decade = -math.log10(min(len(times), fineness.times))
    lengths = torch.logspace(shortest_decade, math.log10(_LONGEST_LENGTH), fineness.lengths, **like(times))
    root_mean_square = values.square().nanmean((0, 2)).sqrt()
    factors = torch.logspace(-_AMPLITUDE_DECADES, _AMPLITUDE_DECADES, fineness.amplitudes, **like(times))
    amplitudes = root_mean_square[:, None] * factors
    energies = _marginal_energies(kernel, times, values, _Grid(sigmas, lengths, amplitudes), fineness.times)

    # For each noise, every series takes its own best kernel. Then each state takes the best noise over its series.
    lowest_energy, kernel_for_sigma = energies.flatten(3).min(-1)  # [states, series, sigmas]
    best_sigma = (lowest_energy.sum(1) + sigma_energy).argmin(1, keepdim=True)
    best_kernel = kernel_for_sigma.take_along_dim(best_sigma[..., None], 2)[..., 0]
    length = lengths[best_kernel // fineness.amplitudes]
    amplitude = amplitudes.gather(1, best_kernel % fineness.amplitudes)

    has_too_few = (~values.isnan()).sum(0) < _FEWEST_VALUES
    return Hyperparameters(
        length=length.masked_fill(has_too_few, torch.nan),
        amplitude=amplitude.masked_fill(has_too_few, torch.nan),
        sigma=sigmas.gather(1, best_sigma)[:, 0],
    )


class _Grid(NamedTuple):
    sigmas: torch.Tensor  # [states, sigmas]
    lengths: torch.Tensor  # [lengths]
    amplitudes: torch.Tensor  # [states, amplitudes]


def _marginal_energies(
    kernel: str, times: torch.Tensor, values: torch.Tensor, grid: _Grid, most_times: int
) -> torch.Tensor:
    """Minus the log marginal likelihood: [states, series, sigmas, lengths, amplitudes].

    In the eigenbasis of the kernel the values are independent, with variances amplitude² × eigenvalue + σ². So one
    eigendecomposition for each length serves all amplitudes and noises, and all values that are seen at the same times.
    """
    _, state_count, series_count = values.shape
    energies = times.new_zeros(
        state_count, series_count, grid.sigmas.shape[1], len(grid.lengths), grid.amplitudes.shape[1]
    )
    patterns, pattern_numbers = (~values.isnan()).flatten(1).unique(dim=1, return_inverse=True)
    pattern_numbers = pattern_numbers.view(state_count, series_count)
    for pattern_number, is_seen in enumerate(patterns.T):
        rows = is_seen.nonzero()[:, 0]
        stride = len(rows) // most_times + 1
        rows = rows[::stride]
        if len(rows) < _FEWEST_VALUES:
            continue
        eigenvalues, eigenvectors = torch.linalg.eigh(covariances(kernel, times[rows], grid.lengths).values)
        for state in range(state_count):
            series = (pattern_numbers[state] == pattern_number).nonzero()[:, 0]
            if not len(series):
                continue
            power = (eigenvectors.mT @ values[rows, state][:, series]).square()  # [lengths, rows, series]
            signal = grid.amplitudes[state, :, None] ** 2 * eigenvalues.clamp(min=0)[:, None]
            variance = signal + grid.sigmas[state, :, None, None, None] ** 2  # [sigmas, lengths, amplitudes, rows]
            energy = (variance.reciprocal() @ power + variance.log().sum(-1, keepdim=True)) / 2
            energies[state, series] = energy.movedim(-1, 0)
    return energies
