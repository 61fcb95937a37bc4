"""The choices that make one gradient-matching density, and their presets: default, guide and poster."""

from dataclasses import dataclass, replace

import torch

from ...core.checks import Data, as_tensor
from .gaussian_process import Fineness


@dataclass(frozen=True)
class PosterDensity:
    """Gradient matching exactly as S. Miyazawa's poster prints it, for the `poster` argument of `fit_ode`.

    Each state has a Gaussian process of mean zero, on the data's own times. With C the covariance of the states x, and
    D x and A the mean and covariance of their slopes given x, the density is::

        p(x, θ | y) ∝ p(θ) N(x | 0, C) N(y | x, σ²) N(f(x, θ) | D x, A + γ I)

    No one γ brings it near the true posterior, so it serves to reproduce the poster, and not to analyse data.

    Args:
        gamma: γ, the variance by which slopes may miss the ODE. One number, or [states].
        length_scale: The kernel's, in units of time. One number, or [states]. By maximum likelihood if left out.
        amplitude: The kernel's sd. One number, or [states]. By maximum likelihood if left out.

    Example:
        >>> tt.PosterDensity(gamma=0.01, length_scale=2.0)
        PosterDensity(gamma=0.01, length_scale=2.0, amplitude=None)
    """

    gamma: Data
    length_scale: Data | None = None
    amplitude: Data | None = None


@dataclass(frozen=True)
class MatchingSettings:
    """How a density departs from the printed one. The docstring of `density` gives the reasons.

    Attributes:
        refines_grid: Whether the grid is denser than the data, or is their times.
        fits_mean: Whether each process has the mean of its data, or zero.
        smoothing_weight: The weight of the logarithm of N(x | 0, C).
        uses_initial_prior: Whether the first node is held to the prior of the initial states.
        corrects_volume: Whether ½ ∫ div f dt is added to the energy.
        loose_slack_factors: Factors on γ for the searches that come before the one with γ itself.
        fineness: Of the search for the hyperparameters.
        given: γ, and any of the kernel's hyperparameters, as the user fixed them. If None, all come from the data.
    """

    refines_grid: bool
    fits_mean: bool
    smoothing_weight: float
    uses_initial_prior: bool
    corrects_volume: bool
    loose_slack_factors: tuple[float, ...]
    fineness: Fineness
    given: PosterDensity | None


DEFAULT_SETTINGS = MatchingSettings(
    refines_grid=True,
    fits_mean=True,
    smoothing_weight=0.001,
    uses_initial_prior=True,
    corrects_volume=True,
    loose_slack_factors=(1e3,),  # a loose match has fewer false modes
    fineness=Fineness(lengths=24, amplitudes=21, sigmas=33, times=160),
    given=None,
)

# To lead the search for the true posterior's modes, a rough match will do.
GUIDE_SETTINGS = replace(DEFAULT_SETTINGS, fineness=Fineness(lengths=8, amplitudes=6, sigmas=13, times=64))


def poster_settings(poster: PosterDensity) -> MatchingSettings:
    return MatchingSettings(
        refines_grid=False,
        fits_mean=False,
        smoothing_weight=1,
        uses_initial_prior=False,
        corrects_volume=False,
        loose_slack_factors=(),
        fineness=DEFAULT_SETTINGS.fineness,
        given=poster,
    )


def given_by_state(name: str, given: Data | None, default: torch.Tensor) -> torch.Tensor:
    """One of the user's numbers for each state, in the shape of the default, [states, series]."""
    if given is None:
        return default
    values = as_tensor(name, given).to(default).reshape(-1, 1)
    is_positive = (values > 0) & values.isfinite()
    if len(values) not in (1, len(default)) or not is_positive.all():
        raise ValueError(f"{name} is {given!s}; pass one positive number, or one for each state.")
    return values.expand_as(default)
