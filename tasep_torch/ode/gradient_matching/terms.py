"""The Gaussian factors of the gradient-matching density, each as a sum of squares in the path.

A path is [series, states, nodes, chains]: the states on the grid, less their process's mean and over its amplitude.
Matrices are [series, states, nodes, nodes]. Time runs from 0 to 1. The symbols are those of `density`.
"""

from typing import NamedTuple

import torch

from ...core.devices import like
from ..grids import Interpolation
from ..likelihoods import NoisyStates
from .gaussian_process import KERNELS, covariances

_SLOPE_JITTER = 1e-8  # over the squared length scale, on the diagonal of A, which rounding can leave indefinite


class ProcessOnGrid(NamedTuple):
    """What a Gaussian process says about a path and its slopes."""

    whitening: torch.Tensor  # the inverse of the Cholesky factor of C
    derivative: torch.Tensor  # D
    slope_covariance: torch.Tensor  # A


def process_on_grid(kernel: str, nodes: torch.Tensor, lengths: torch.Tensor) -> ProcessOnGrid:
    """For length scales [series, states]."""
    identity = torch.eye(len(nodes), **like(nodes))
    covariance = covariances(kernel, nodes, lengths)
    whitening = _inverse_root(covariance.values + KERNELS[kernel].jitter * identity)
    explained = covariance.slopes_with_values @ whitening.mT
    jitter = _SLOPE_JITTER / lengths[..., None, None] ** 2 * identity
    return ProcessOnGrid(
        whitening=whitening,
        derivative=explained @ whitening,
        slope_covariance=covariance.slopes - explained @ explained.mT + jitter,
    )


def _inverse_root(covariance: torch.Tensor) -> torch.Tensor:
    identity = torch.eye(covariance.shape[-1], **like(covariance))
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)


class SlopeTerm:
    """N(f | D x, A + γ I), by which the ODE's slopes must match the process's. The slack γ is [series, states]."""

    def __init__(self, process: ProcessOnGrid, slack: torch.Tensor) -> None:
        self._process = process
        self._slack = slack
        identity = torch.eye(process.derivative.shape[-1], **like(slack))
        self.whitening = _inverse_root(process.slope_covariance + slack[..., None, None] * identity)
        self.whitened_derivative = self.whitening @ process.derivative

    def residuals(self, slopes: torch.Tensor, path: torch.Tensor) -> torch.Tensor:
        """Whitened, and in the shape of the path."""
        return self.whitening @ slopes - self.whitened_derivative @ path

    def loosened(self, factor: float) -> "SlopeTerm":
        """With this many times the slack."""
        return SlopeTerm(self._process, factor * self._slack)


class InitialTerm(NamedTuple):
    """The prior of the initial states, as a normal at the first node."""

    centre: torch.Tensor  # [series, states, 1]
    inverse_width: torch.Tensor  # [series, states, 1]

    def residuals(self, path: torch.Tensor) -> torch.Tensor:
        """[series, states, chains]"""
        return (path[:, :, 0] - self.centre) * self.inverse_width


class DataTerm:
    """N(y | x, σ²), with the path interpolated to the data's times. Mean and amplitude are [series, states, 1, 1]."""

    def __init__(self, data: NoisyStates, nodes: torch.Tensor, mean: torch.Tensor, amplitude: torch.Tensor) -> None:
        self._amplitude = amplitude
        self._to_times = Interpolation(nodes, data.times).matrix()
        # Both are [series, states, times, 1], and zero where there is no value.
        self._mask = data.seen.permute(2, 1, 0)[..., None].double()
        values = data.values.permute(2, 1, 0)[..., None]
        self._observed = (values - mean).nan_to_num(0) / amplitude * self._mask
        self._normal_matrix = self._to_times.T @ (self._mask * self._to_times)

    def sum_of_squares(self, path: torch.Tensor) -> torch.Tensor:
        """Of the residuals, in the data's units: [states, chains]."""
        residuals = (self._to_times @ path - self._observed) * (self._mask * self._amplitude)
        return residuals.square().sum((0, 2))

    def hessian(self, sigma: torch.Tensor) -> torch.Tensor:
        """Of this term's energy in the path, for noise sds [states]."""
        return self._precision(sigma) * self._normal_matrix

    def pull(self, sigma: torch.Tensor) -> torch.Tensor:
        """Minus the gradient of this term's energy at a path of zeros: [series, states, nodes, 1]."""
        return self._precision(sigma) * (self._to_times.T @ self._observed)

    def regression(self, prior_precision: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The most probable path, [series, states, nodes, 1], given the data and a normal prior of mean zero."""
        return torch.linalg.solve(prior_precision + self.hessian(sigma), self.pull(sigma))

    def _precision(self, sigma: torch.Tensor) -> torch.Tensor:
        return (self._amplitude / sigma[:, None, None]) ** 2
