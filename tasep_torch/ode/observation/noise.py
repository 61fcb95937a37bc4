"""The base class of every kind of noise, and normal noise on the data or on their logarithms."""

import math
from abc import ABC, abstractmethod

import torch

from ...core.random import Random

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2

_NEAREST_TO_ZERO = 1e-100  # of a prediction to its bound, which leaves room to divide by it


class Noise(ABC):
    """A kind of noise: how an observation scatters about its prediction. Pass an instance as `noise` in `fit_ode`.

    A kind of your own needs only `log_density`. Each method works element by element, on tensors that broadcast.

    Attributes:
        has_sigma: Whether it has a positive parameter, which `fit_ode` takes and reports as `sigma`.
        lowest: The lowest prediction that it takes. A path that goes below this cannot have given the data.
        highest: Likewise the highest, such as 1 for a probability.
        discrete: Whether the observations are counts.

    Example:
        >>> from torch.distributions import LogNormal, StudentT
        >>> class HeavyTails(tt.Noise):
        ...     def log_density(self, observed, predicted, sigma):
        ...         return StudentT(4, predicted, sigma).log_prob(observed)
        >>> data = [2.0, 1.2, 0.7, 9.0, 0.3]
        >>> options = {"prior": LogNormal(0, 1), "initial_prior": 2, "sigma": 0.03, "seed": 0}
        >>> fit = tt.fit_ode(lambda t, x, theta: -theta * x, range(5), data, noise=HeavyTails(), **options)
        >>> round(fit.theta.mean().item(), 1)
        0.5
    """

    has_sigma: bool = True
    lowest: float = -math.inf
    highest: float = math.inf
    discrete: bool = False

    @abstractmethod
    def log_density(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The logarithm of each observation's density or probability, in plain torch.

        Args:
            observed: The data, without their gaps.
            predicted: Finite, and strictly between `lowest` and `highest`.
            sigma: The noise's parameter.
        """

    def draw(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        """An observation for each prediction. Without this method, a fit's predictive draws are NaN.

        Args:
            predicted: As for `log_density`.
            sigma: As for `log_density`.
            random: The source of every random number.
        """
        return torch.full_like(predicted, math.nan)

    def cdf(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The probability of a value no higher than each observation. Without this method, residuals are not checked.

        Args:
            observed: As for `log_density`.
            predicted: As for `log_density`.
            sigma: As for `log_density`.
        """
        return torch.full_like(predicted, math.nan)


class NormalNoise(Noise):
    """`sigma` is its sd."""

    def log_density(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return -((observed - predicted) / sigma).square() / 2 - sigma.log() - LOG_ROOT_TWO_PI

    def draw(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        return predicted + sigma * random.normal(*predicted.shape)

    def cdf(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return torch.special.log_ndtr((observed - predicted) / sigma).exp()  # `ndtr` loses the lower tail


class LogNormalNoise(NormalNoise):
    """Normal noise on the logarithms, so that the prediction is the median."""

    lowest = 0.0

    def log_density(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return super().log_density(observed.log(), predicted.log(), sigma) - observed.log()

    def draw(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        return super().draw(predicted.log(), sigma, random).exp()

    def cdf(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return super().cdf(observed.log(), predicted.log(), sigma)


def within_range(noise: Noise, predicted: torch.Tensor) -> torch.Tensor:
    """The predictions, with any that are on or beyond a bound put just inside it."""
    lowest = math.nextafter(noise.lowest + _NEAREST_TO_ZERO, math.inf)
    highest = math.nextafter(noise.highest - _NEAREST_TO_ZERO, -math.inf)
    return predicted.clamp(lowest, highest)
