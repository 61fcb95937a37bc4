"""Poisson and negative binomial counts.

A log-probability here is its *peak*, which it has where the mean equals the count, less half the *deviance*. Both are
written so that nothing large cancels, as in Loader's saddle-point form of the binomial. So they stay accurate for huge
counts, and as the negative binomial tends to the Poisson.
"""

from abc import abstractmethod

import torch

from ...core.random import Random
from .noise import LOG_ROOT_TWO_PI, Noise

_SERIES_FROM = 10  # from here on, four terms of Stirling's series are right to 1e-12
_LEAST_DISPERSION = 1e-30  # of a draw or a CDF, which cannot tell a smaller one from the Poisson


class CountNoise(Noise):
    """The prediction is the mean."""

    lowest = 0.0
    discrete = True

    @abstractmethod
    def half_deviance(self, count: torch.Tensor, mean: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """How far the log-probability lies below its peak."""

    def peak(self, count: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The log-probability where the mean equals the count."""
        positive = count.clamp(min=1)
        return torch.where(count > 0, -positive.log() / 2 - LOG_ROOT_TWO_PI - _stirling_error(positive), 0)

    def log_density(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return self.peak(observed, sigma) - self.half_deviance(observed, predicted, sigma)


class PoissonNoise(CountNoise):
    has_sigma = False

    def half_deviance(self, count: torch.Tensor, mean: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        excess = mean - count
        return excess.addcmul(count, _log_ratio(mean, count.clamp(min=1), excess), value=-1)

    def draw(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        return torch.poisson(predicted, random.generator)

    def cdf(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        return torch.special.gammaincc(observed + 1, predicted)


class NegativeBinomialNoise(CountNoise):
    """The variance is mean + sigma mean²."""

    def half_deviance(self, count: torch.Tensor, mean: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        shape = 1 / sigma
        excess = mean - count
        positive = count.clamp(min=1)
        per_count = _log_ratio(sigma + 1 / positive, sigma + mean.reciprocal(), (excess / mean).div_(positive))
        per_shape = _log_ratio(shape + mean, shape + count, excess)
        return per_shape.mul_(shape).addcmul_(count, per_count, value=-1)

    def peak(self, count: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        shape = 1 / sigma
        change = _stirling_error(count + shape).sub_(_stirling_error(shape)).sub_((sigma * count).log1p_(), alpha=0.5)
        return change.add_(super().peak(count, sigma))

    def draw(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        shape = 1 / sigma.clamp(min=_LEAST_DISPERSION).expand_as(predicted)
        return torch.poisson(predicted * random.gamma(shape) / shape, random.generator)

    def cdf(self, observed: torch.Tensor, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        from scipy import special  # torch has no incomplete beta function

        sigma = sigma.clamp(min=_LEAST_DISPERSION)
        odds = sigma * predicted
        arguments = (observed + 1, 1 / sigma, odds / (1 + odds))
        return predicted.new_tensor(special.betaincc(*(argument.cpu().numpy() for argument in arguments)))


def _log_ratio(top: torch.Tensor, bottom: torch.Tensor, difference: torch.Tensor) -> torch.Tensor:
    """log(top / bottom), given top − bottom. Dividing by the smaller keeps log1p from −1, where it has no digits."""
    return (difference / torch.minimum(top, bottom)).abs_().log1p_().copysign_(difference)


def _stirling_error(x: torch.Tensor) -> torch.Tensor:
    """log Γ(x) less Stirling's approximation to it. The gamma function is dear, so only rows that need it get it."""
    inverse = x.reciprocal()
    square = inverse.square()
    error = (square / -1680).add_(1 / 1260).mul_(square).sub_(1 / 360).mul_(square).add_(1 / 12).mul_(inverse)

    rows = x.amin(-1) < _SERIES_FROM
    small = x[rows].clamp(max=_SERIES_FROM)
    by_lgamma = small.lgamma() - (small - 0.5) * small.log() + small - LOG_ROOT_TWO_PI
    error[rows] = torch.where(small < _SERIES_FROM, by_lgamma, error[rows])
    return error
