"""The default prior of the initial states, where each column of the data is a state.

It is meant to be weak: several times wider than what the data suggest.
"""

import math
from collections.abc import Sequence

import torch
from torch.distributions import Cauchy, Distribution, LogNormal, Normal, Uniform

from ..observation import Noise
from ..observation.noise import NormalNoise
from ..observation.sigma import spread_of
from ..priors import Prior, prior_of

_SPREADS = 5  # the sd of an initial state, in units of the data's spread or of the noise
_LEAST_LOG_SD = 1
_LEAST_LOG_SD_OF_COUNTS = 3  # a count of 0 allows a mean far below 1
_SD_OF_UNSEEN = 3  # of a state with no data: in units of the others' size, or in the logarithm if they are positive
_LOG_SD_OF_UNSEEN_ABUNDANCE = 2


def default_initial_prior(
    data: torch.Tensor, noises: Sequence[Noise], sigma: torch.Tensor, lead: float, positive: bool
) -> Prior:
    """About each series' first value.

    Args:
        data: [times, states, series], in the order of time.
        noises: Of each state. One that takes no negative prediction gives a log-normal prior.
        sigma: [states], typical.
        lead: The time from the start to the data, as a share of the time that they span.
        positive: Whether unseen states are abundances.
    """
    columns = data.unbind(1)
    values = torch.stack([_on_own_scale(column, noise) for column, noise in zip(columns, noises, strict=True)], 1)
    first_seen = (~values.isnan()).long().argmax(0, keepdim=True)
    first_values = values.gather(0, first_seen)[0]  # [states, series]
    first_values = torch.where(first_values.isnan(), values.nanmean((0, 2))[:, None], first_values)

    sigma_is_an_sd = data.new_tensor([isinstance(noise, NormalNoise) for noise in noises])
    # Before the data, a state may change as quickly as it does within them.
    widths = _SPREADS * torch.maximum(spread_of(values), sigma * sigma_is_an_sd) * (1 + lead)

    parts: list[Distribution] = []
    for centres in first_values.T:
        for centre, width, noise in zip(centres, widths, noises, strict=True):
            if centre.isnan():
                parts.append(_prior_of_unseen_state(data, values, noises, positive))
            else:
                parts.append(_prior_of_seen_state(centre, width, noise, lead))
    return prior_of("initial_prior", parts, None, data.device)


def _is_logarithmic(noise: Noise) -> bool:
    return noise.lowest == 0 and noise.highest == math.inf


def _on_own_scale(column: torch.Tensor, noise: Noise) -> torch.Tensor:
    """A datum of 0 has no logarithm, and is taken as half the smallest that is positive."""
    if not _is_logarithmic(noise):
        return column
    positive = column[column > 0]
    smallest = 1 if noise.discrete or not len(positive) else float(positive.min())
    return column.clamp(min=smallest / 2).log()


def _prior_of_seen_state(centre: torch.Tensor, width: torch.Tensor, noise: Noise, lead: float) -> Distribution:
    if _is_logarithmic(noise):
        return LogNormal(centre, width.clamp(min=_LEAST_LOG_SD_OF_COUNTS if noise.discrete else _LEAST_LOG_SD))
    if math.isfinite(noise.highest - noise.lowest):
        return Uniform(centre.new_tensor(noise.lowest), centre.new_tensor(noise.highest))
    if lead:
        return Cauchy(centre, width)  # a decay may have begun orders of magnitude above the data
    return Normal(centre, width)


def _prior_of_unseen_state(
    data: torch.Tensor, values: torch.Tensor, noises: Sequence[Noise], positive: bool
) -> Distribution:
    """It takes its scale from the states that are seen."""
    if all(map(_is_logarithmic, noises)):
        return LogNormal(values.nanmean(), _SD_OF_UNSEEN)
    size = data.square().nanmean().sqrt()
    if positive:
        return LogNormal(size.log(), _LOG_SD_OF_UNSEEN_ABUNDANCE)
    return Normal(torch.zeros_like(size), _SD_OF_UNSEEN * size)
