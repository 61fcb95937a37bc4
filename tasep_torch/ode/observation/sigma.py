"""The user's `sigma`: a number or a prior for each column, or a number for each point."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import torch
from torch.distributions import Distribution, LogNormal

from ...core.checks import Data, as_tensor
from ..priors import Known, Prior, PriorLike, SinglePrior, Unknown, noise_prior_of
from .counts import CountNoise
from .noise import LogNormalNoise, Noise
from .record import name_of

SigmaLike: TypeAlias = PriorLike | Sequence[SinglePrior | None] | None
"""A number or a prior, a list with one for each column, or an array like the data. None is unknown."""

# The default priors are log-normal, and meant to be weak.
_SPREAD_OVER_NOISE = 10  # the median noise is this many times smaller than the data's spread
_MEDIAN_DISPERSION = 0.1  # of counts: large ones then scatter by a third of their mean
_LOG_SD_OF_NOISE = 2
_SMALLEST_SPREAD = 1e-300  # for data that are all zero


class Sigma(NamedTuple):
    prior: Prior  # with a value for each column: 0 where its noise has no sigma, and 1 where each point has its own
    scales: torch.Tensor | None  # [series, times, columns], each point's own factor


def read_sigma(sigma: SigmaLike, data: torch.Tensor, noises: Sequence[Noise]) -> Sigma:
    """For data [series, times, columns]."""
    scales = _read_scales(sigma, data, noises)
    if scales is not None:
        sigma = 1.0
    if isinstance(sigma, Mapping):
        sigma = list(sigma.values())
    all_have_a_sigma = all(noise.has_sigma for noise in noises)
    if all_have_a_sigma and sigma is not None and not _is_mixed_list(sigma):
        return Sigma(noise_prior_of(cast(PriorLike, sigma), len(noises), data.device), scales)

    is_logarithmic = data.new_tensor([isinstance(noise, LogNormalNoise) for noise in noises]).bool()
    spreads = spread_of(torch.where(is_logarithmic, data.log(), data).permute(1, 2, 0))
    parts: list[Known | Unknown] = []
    for column, (entry, noise) in enumerate(zip(_by_column(sigma, noises), noises, strict=True)):
        if not noise.has_sigma:
            parts.append(Known(data.new_zeros(1)))
            continue
        if entry is None:
            entry = _weak_prior(noise, spreads[column], is_seen=not data[..., column].isnan().all())
        parts += noise_prior_of(entry, 1, data.device).parts
    return Sigma(Prior(parts, data.device), scales)


def spread_of(values: torch.Tensor) -> torch.Tensor:
    """[columns], the sds of values [times, columns, series].

    A constant column takes its own size, and one that is unseen or zero takes the largest spread.
    """
    centre = values.nanmean((0, 2), keepdim=True)
    spread = (values - centre).square().nanmean((0, 2)).sqrt()
    spread = torch.where(spread > 0, spread, centre.flatten().abs()).nan_to_num(0)
    return torch.where(spread > 0, spread, spread.max().clamp(min=_SMALLEST_SPREAD))


def _is_mixed_list(sigma: SigmaLike) -> bool:
    """Whether it is a list that holds more than numbers."""
    return isinstance(sigma, list | tuple) and any(entry is None or isinstance(entry, Distribution) for entry in sigma)


def _read_scales(sigma: SigmaLike, data: torch.Tensor, noises: Sequence[Noise]) -> torch.Tensor | None:
    """None unless `sigma` has a number for each point. A flat list has one for each column, if there are several."""
    if sigma is None or isinstance(sigma, Distribution | Mapping) or _is_mixed_list(sigma):
        return None
    given = as_tensor("sigma", cast(Data, sigma)).to(data)
    series, times, columns = data.shape
    if given.ndim == 0 or given.shape in ((1,), (columns,)):
        return None
    by_point = given[:, None] if given.ndim == 1 and columns == 1 else given
    if by_point.shape not in ((series, times, columns), (times, columns), (times, 1)):
        shape = [series, times, columns] if series > 1 else [times, columns]
        raise ValueError(
            f"sigma has shape {list(given.shape)}; pass [{columns}] for one in each column, "
            f"or {shape} for one at each point."
        )
    is_needed = ~data.isnan() & data.new_tensor([noise.has_sigma for noise in noises]).bool()
    scales = torch.where(is_needed, by_point, 1)
    is_sound = scales.isfinite() & (scales > 0)
    if not is_sound.all():
        raise ValueError(f"sigma holds {float(scales[~is_sound][0]):g} at a point with data; pass positive numbers.")
    return scales


def _by_column(sigma: Any, noises: Sequence[Noise]) -> list[SinglePrior | None]:
    """A single entry serves each column that has a sigma. Where there is none, a number only keeps the place."""
    entries: list[SinglePrior | None]
    if isinstance(sigma, Distribution):
        is_single = (sigma.batch_shape + sigma.event_shape).numel() == 1
        if is_single and any(noise.has_sigma for noise in noises):
            return [sigma if noise.has_sigma else None for noise in noises]
        entries = [sigma] * len(noises)
    elif sigma is None:
        entries = [None] * len(noises)
    elif _is_mixed_list(sigma):
        entries = list(sigma)
    else:
        entries = list(as_tensor("sigma", sigma).expand(len(noises)))

    if len(entries) != len(noises):
        raise ValueError(f"sigma has {len(entries)} entries; pass {len(noises)}, one for each column.")
    for column, (entry, noise) in enumerate(zip(entries, noises, strict=True)):
        if isinstance(entry, Distribution) and not noise.has_sigma:
            raise ValueError(
                f"sigma has a prior for column {column}, but {name_of(noise)} noise has no sigma; "
                "pass a list with None there, or noise='negative_binomial' for counts that scatter more."
            )
    return entries


def _weak_prior(noise: Noise, spread: torch.Tensor, is_seen: bool) -> SinglePrior:
    if not is_seen:
        return float(spread)  # the noise of a column with no data has no bearing, and is not sampled
    median = spread.new_tensor(_MEDIAN_DISPERSION) if isinstance(noise, CountNoise) else spread / _SPREAD_OVER_NOISE
    return LogNormal(median.log(), _LOG_SD_OF_NOISE)
