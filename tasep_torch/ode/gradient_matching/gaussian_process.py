"""A Gaussian process for each state: GPyTorch's kernels, and their hyperparameters by maximum marginal likelihood."""

import math
from typing import NamedTuple

import torch
from gpytorch import kernels

from ...core.devices import like


class Kernel(NamedTuple):
    """GPyTorch's two classes for one kernel. Autograd through the first would be wrong at distance zero."""

    of_values: type
    of_values_and_slopes: type
    jitter: float  # on the diagonal of the values' covariance; a smoother kernel is nearer to singular


KERNELS = {
    "matern52": Kernel(kernels.MaternKernel, kernels.Matern52KernelGrad, jitter=1e-10),
    "rbf": Kernel(kernels.RBFKernel, kernels.RBFKernelGrad, jitter=1e-6),
}

_MOST_TIMES = 160  # for choosing the hyperparameters, which costs their cube
_FEWEST_VALUES = 3  # one for each hyperparameter

# The grid of hyperparameters, each regular in its logarithm. A finer one costs time in proportion.
_LENGTH_OPTIONS = 24  # from the mean spacing of the times to the longest
_LONGEST_LENGTH = 2  # in spans of the data
_AMPLITUDE_OPTIONS = 21
_AMPLITUDE_DECADES = 1.25  # to either side of the data's root mean square


class Covariances(NamedTuple):
    """Each [..., times, times], for an amplitude of one."""

    values: torch.Tensor  # C
    slopes_with_values: torch.Tensor  # C′
    slopes: torch.Tensor  # C″


class Hyperparameters(NamedTuple):
    """A series with too few values of a state has NaN for its length and amplitude."""

    length: torch.Tensor  # [states, series]
    amplitude: torch.Tensor  # [states, series]
    sigma: torch.Tensor  # [states], the noise's sd, which the series share


def covariances(kernel: str, times: torch.Tensor, lengths: torch.Tensor) -> Covariances:
    """Of a process and its slope at these times, for each length scale."""
    interleaved = _gram_matrices(KERNELS[kernel].of_values_and_slopes, times, lengths)
    return Covariances(
        values=interleaved[..., ::2, ::2],
        slopes_with_values=interleaved[..., 1::2, ::2],
        slopes=interleaved[..., 1::2, 1::2],
    )


def _gram_matrices(kernel_class: type, times: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    inputs = times[:, None].expand(lengths.numel(), -1, 1)
    with times.device, torch.no_grad():
        kernel = kernel_class(batch_shape=torch.Size([lengths.numel()])).double()
        kernel.lengthscale = lengths.reshape(-1, 1, 1)
        return kernel.forward(inputs, inputs).unflatten(0, lengths.shape)


def choose_hyperparameters(
    kernel: str, times: torch.Tensor, values: torch.Tensor, sigmas: torch.Tensor, sigma_energy: torch.Tensor
) -> Hyperparameters:
    """Maximise the marginal likelihood over a grid, which has no false optima.

    Args:
        kernel: Its name.
        times: [times], from 0 to 1.
        values: [times, states, series], less the process's mean, with NaN where there is none.
        sigmas: [states, options], the noise sds to try.
        sigma_energy: [options], minus the logarithm of their prior.
    """
    shortest_decade = -math.log10(min(len(times), _MOST_TIMES))
    lengths = torch.logspace(shortest_decade, math.log10(_LONGEST_LENGTH), _LENGTH_OPTIONS, **like(times))
    root_mean_square = values.square().nanmean((0, 2)).sqrt()
    factors = torch.logspace(-_AMPLITUDE_DECADES, _AMPLITUDE_DECADES, _AMPLITUDE_OPTIONS, **like(times))
    amplitudes = root_mean_square[:, None] * factors
    energies = _marginal_energies(kernel, times, values, _Grid(sigmas, lengths, amplitudes))

    # For each noise, every series takes its own best kernel. Then each state takes the best noise over its series.
    lowest_energy, kernel_for_sigma = energies.flatten(3).min(-1)  # [states, series, sigmas]
    best_sigma = (lowest_energy.sum(1) + sigma_energy).argmin(1, keepdim=True)
    best_kernel = kernel_for_sigma.take_along_dim(best_sigma[..., None], 2)[..., 0]
    length = lengths[best_kernel // _AMPLITUDE_OPTIONS]
    amplitude = amplitudes.gather(1, best_kernel % _AMPLITUDE_OPTIONS)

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


def _marginal_energies(kernel: str, times: torch.Tensor, values: torch.Tensor, grid: _Grid) -> torch.Tensor:
    """Minus the log marginal likelihood: [states, series, sigmas, lengths, amplitudes].

    In the eigenbasis of the kernel the values are independent, with variances amplitude² × eigenvalue + σ². So one
    eigendecomposition for each length serves all amplitudes and noises, and all values that are seen at the same times.
    """
    _, state_count, series_count = values.shape
    energies = times.new_zeros(state_count, series_count, grid.sigmas.shape[1], _LENGTH_OPTIONS, _AMPLITUDE_OPTIONS)
    patterns, pattern_numbers = (~values.isnan()).flatten(1).unique(dim=1, return_inverse=True)
    pattern_numbers = pattern_numbers.view(state_count, series_count)
    for pattern_number, is_seen in enumerate(patterns.T):
        rows = is_seen.nonzero()[:, 0]
        stride = len(rows) // _MOST_TIMES + 1
        rows = rows[::stride]
        if len(rows) < _FEWEST_VALUES:
            continue
        eigenvalues, eigenvectors = torch.linalg.eigh(
            _gram_matrices(KERNELS[kernel].of_values, times[rows], grid.lengths)
        )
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
