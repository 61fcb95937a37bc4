"""The data of a fit with their kinds of noise, from which its pointwise checks are made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import torch

from ...core.random import Random
from .counts import NegativeBinomialNoise, PoissonNoise
from .noise import LogNormalNoise, Noise, NormalNoise, within_range

NoiseName: TypeAlias = Literal["normal", "lognormal", "poisson", "negative_binomial"]

NOISES: dict[str, Noise] = {
    "normal": NormalNoise(),
    "lognormal": LogNormalNoise(),
    "poisson": PoissonNoise(),
    "negative_binomial": NegativeBinomialNoise(),
}

_LEAST_TAIL = 1e-16  # a probability nearer to 1 rounds to it, so standard residuals stop at about ±8.2

_Pointwise: TypeAlias = Callable[[Noise, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""From a kind of noise, and the observations, predictions and sigmas of its column, to a number for each."""


@dataclass(frozen=True, eq=False)
class Observations:
    """Each method takes predictions [draws, series, times, columns] and sigma [draws, columns].

    It gives the shape of the predictions, with NaN where there is no datum. A column is NaN throughout if its noise is
    the user's own, and that lacks the method or was not saved.
    """

    data: torch.Tensor  # [series, times, columns], in the user's order, with NaN where there are none
    noise_names: tuple[str, ...]  # of each column: a key of `NOISES`, or the name of the user's class
    scales: torch.Tensor | None = None  # in the shape of the data: each point's own factor on its column's sigma
    own_noises: tuple[Noise, ...] | None = field(metadata={"saved": False}, default=None)

    @staticmethod
    def of(data: torch.Tensor, noises: tuple[Noise, ...], scales: torch.Tensor | None) -> "Observations":
        return Observations(data, tuple(name_of(noise) for noise in noises), scales, noises)

    @property
    def noises(self) -> tuple[Noise | None, ...]:
        """Of each column. The user's own is None once it has been saved."""
        return self.own_noises or tuple(NOISES.get(name) for name in self.noise_names)

    def log_likelihood(self, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """Of each datum, normalised."""
        return self._by_column(lambda noise, *arguments: noise.log_density(*arguments), predicted, sigma)

    def draw(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        """Replicates of the data."""
        return self._by_column(lambda noise, _, *arguments: noise.draw(*arguments, random), predicted, sigma)

    def standard_residuals(self, predicted: torch.Tensor, sigma: torch.Tensor, random: Random) -> torch.Tensor:
        """Quantile residuals, which are standard normal at the truth, and positive for data above their predictions.

        A count takes a random place within its own step of the distribution function.
        """

        def residuals(noise: Noise, observed: torch.Tensor, mean: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
            level = noise.cdf(observed, mean, sigma)
            if noise.discrete:
                level = level - random.uniform(*mean.shape) * noise.log_density(observed, mean, sigma).exp()
            return torch.special.ndtri(level.clamp(_LEAST_TAIL, 1 - _LEAST_TAIL))

        return self._by_column(residuals, predicted, sigma)

    def _by_column(self, pointwise: _Pointwise, predicted: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        sigmas = sigma[:, None, None] if self.scales is None else sigma[:, None, None] * self.scales
        arguments = torch.broadcast_tensors(self.data, predicted, sigmas)
        result = torch.full_like(predicted, math.nan)
        for column, noise in enumerate(self.noises):
            if noise is None:
                continue
            observed, mean, column_sigma = (argument[..., column] for argument in arguments)
            is_there = observed.isfinite() & mean.isfinite()
            if not is_there.any():
                continue
            in_range = within_range(noise, mean[is_there])
            result[..., column][is_there] = pointwise(noise, observed[is_there], in_range, column_sigma[is_there])
        return result


def name_of(noise: Noise) -> str:
    names = {type(built_in): name for name, built_in in NOISES.items()}
    return names.get(type(noise), f"{type(noise).__name__}()")
