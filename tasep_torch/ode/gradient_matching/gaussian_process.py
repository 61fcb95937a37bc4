"""Gaussian processes for the states: GPyTorch's kernels, and their parameters by marginal likelihood."""

import math
from typing import NamedTuple

import torch
from gpytorch import kernels

from ...core.devices import like

# Each kernel for values alone, and for values with slopes. Autograd through the first is wrong at distance zero.
KERNELS = {
    "matern52": (kernels.MaternKernel, kernels.Matern52KernelGrad),
    "rbf": (kernels.RBFKernel, kernels.RBFKernelGrad),
}

_MOST_TIMES = 160  # for choosing the kernel's parameters, which costs their cube
_FEWEST_VALUES = 3


class Covariances(NamedTuple):
    """Each [..., times, times], for an amplitude of one."""

    values: torch.Tensor
    slopes_with_values: torch.Tensor
    slopes: torch.Tensor


def _gram(kind: type, times: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    inputs = times[:, None].expand(lengths.numel(), -1, 1)
    with times.device, torch.no_grad():
        kernel = kind(batch_shape=torch.Size([lengths.numel()])).double()
        kernel.lengthscale = lengths.reshape(-1, 1, 1)
        return kernel.forward(inputs, inputs).unflatten(0, lengths.shape)


def covariances(kernel: str, times: torch.Tensor, lengths: torch.Tensor) -> Covariances:
    interleaved = _gram(KERNELS[kernel][1], times, lengths)
    return Covariances(interleaved[..., ::2, ::2], interleaved[..., 1::2, ::2], interleaved[..., 1::2, 1::2])


def choose_parameters(
    kernel: str, times: torch.Tensor, values: torch.Tensor, noises: torch.Tensor, noise_energy: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Length scales and amplitudes, [states, series], and each state's noise, for centred values on times in [0, 1].

    `noises` are the sds to try, [states, options], and `noise_energy` is their prior. A grid has no false optima, and
    needs one eigendecomposition for each length. A series with too few values gets NaN.
    """
    states, series = values.shape[1:]
    lengths = torch.logspace(-math.log10(min(len(times), _MOST_TIMES)), math.log10(2), 24, **like(times))
    amplitudes = values.square().nanmean((0, 2)).sqrt()[:, None] * torch.logspace(-1.25, 1.25, 21, **like(times))
    energies = times.new_zeros(states, series, noises.shape[1], len(lengths), amplitudes.shape[1])
    patterns, pattern_of = (~values.isnan()).flatten(1).unique(dim=1, return_inverse=True)
    for number, seen in enumerate(patterns.T):
        (rows,) = seen.nonzero(as_tuple=True)
        rows = rows[:: len(rows) // _MOST_TIMES + 1]
        if len(rows) < _FEWEST_VALUES:
            continue
        spectrum, axes = torch.linalg.eigh(_gram(KERNELS[kernel][0], times[rows], lengths))
        for state in range(states):
            (members,) = (pattern_of.view(states, series)[state] == number).nonzero(as_tuple=True)
            if len(members):
                power = (axes.mT @ values[rows, state][:, members]).square()  # [lengths, rows, members]
                variance = amplitudes[state, :, None] ** 2 * spectrum.clamp(min=0)[:, None]
                variance = variance + noises[state, :, None, None, None] ** 2
                energy = (variance.reciprocal() @ power + variance.log().sum(-1, keepdim=True)) / 2
                energies[state, members] = energy.movedim(-1, 0)
    lowest, best = energies.flatten(3).min(-1)
    noise = (lowest.sum(1) + noise_energy).argmin(1)
    best = best.take_along_dim(noise[:, None, None], 2)[..., 0]
    unknown = torch.where((~values.isnan()).sum(0) < _FEWEST_VALUES, torch.nan, 0)
    length, amplitude = lengths[best // amplitudes.shape[1]], amplitudes.gather(1, best % amplitudes.shape[1])
    return length + unknown, amplitude + unknown, noises.gather(1, noise[:, None])[:, 0]
