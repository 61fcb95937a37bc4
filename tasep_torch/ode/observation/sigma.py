"""The user's `sigma`: a number or a prior for each column, or a number for each point."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.distributions import Distribution, LogNormal

from ...core.checks import as_tensor
from ..priors import Known, Prior, PriorLike, SinglePrior, Unknown, noise_prior_of
from .counts import CountNoise
from .noise import LogNormalNoise, Noise
from .record import name_of

SigmaLike: TypeAlias = PriorLike | Sequence[SinglePrior | None] | None
"""A number or a prior, a list with one for each column, or an array like the data. None is unknown."""

_Entry: TypeAlias = SinglePrior | None  # of one column. Numbers are a tensor.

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
    if isinstance(sigma, Distribution) and all(noise.has_sigma for noise in noises):
        return Sigma(noise_prior_of(sigma, len(noises), data.device), scales=None)

    is_logarithmic = data.new_tensor([isinstance(noise, LogNormalNoise) for noise in noises]).bool()
    spreads = spread_of(torch.where(is_logarithmic, data.log(), data).permute(1, 2, 0))
    parts: list[Known | Unknown] = []
    scales = None
    for column, (entry, noise) in enumerate(zip(_by_column(sigma, data, noises), noises, strict=True)):
        if not noise.has_sigma:
            _require_no_prior(entry, noise, column)
            parts.append(Known(data.new_zeros(1)))
            continue
        if entry is None:
            entry = _weak_prior(noise, spreads[column], is_seen=not data[..., column].isnan().all())
        elif isinstance(entry, torch.Tensor) and entry.numel() > 1:
            scales = torch.ones_like(data) if scales is None else scales
            scales[..., column] = _by_point(entry, data[..., column])
            entry = 1.0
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


def _by_column(sigma: Any, data: torch.Tensor, noises: Sequence[Noise]) -> Sequence[_Entry]:
    if sigma is None:
        return [None] * len(noises)
    if isinstance(sigma, Distribution):
        is_single = (sigma.batch_shape + sigma.event_shape).numel() == 1
        if is_single and any(noise.has_sigma for noise in noises):
            return [sigma if noise.has_sigma else None for noise in noises]
        return [sigma] * len(noises)
    if not isinstance(sigma, Mapping | list | tuple):
        return _columns_of(as_tensor("sigma", sigma), data)

    entries = [_read_entry(entry) for entry in (sigma.values() if isinstance(sigma, Mapping) else sigma)]
    arrays = [entry for entry in entries if isinstance(entry, torch.Tensor)]
    is_one_array = len(arrays) == len(entries) and len({array.shape for array in arrays}) == 1
    if is_one_array and not isinstance(sigma, Mapping):
        return _columns_of(as_tensor("sigma", arrays), data)
    if len(entries) != len(noises):
        raise ValueError(f"sigma has {len(entries)} entries; pass {len(noises)}, one for each column.")
    return entries


def _read_entry(entry: SinglePrior | None) -> _Entry:
    return entry if entry is None or isinstance(entry, Distribution) else as_tensor("sigma", entry)


def _columns_of(given: torch.Tensor, data: torch.Tensor) -> Sequence[torch.Tensor]:
    """A flat array has a number for each column, unless there is only one: then it has one for each time."""
    series, times, columns = data.shape
    if given.shape == (times,) and columns == 1:
        return [given]
    if given.shape not in ((), (1,), (columns,), (times, 1), (times, columns), (series, times, columns)):
        shape = [series, times, columns] if series > 1 else [times, columns]
        raise ValueError(
            f"sigma has shape {list(given.shape)}; pass [{columns}] for one in each column, "
            f"or {shape} for one at each point."
        )
    return given.expand(*given.shape[:-1], columns).unbind(-1)


def _by_point(given: torch.Tensor, column: torch.Tensor) -> torch.Tensor:
    """[series, times], like this column of the data, with 1 in its gaps."""
    if given.shape not in (column.shape, column.shape[1:]):
        raise ValueError(
            f"sigma has an entry of shape {list(given.shape)}; pass a number, or one for each of the "
            f"{column.shape[1]} times."
        )
    scales = torch.where(column.isnan(), 1, given.to(column))
    is_sound = scales.isfinite() & (scales > 0)
    if not is_sound.all():
        raise ValueError(f"sigma holds {float(scales[~is_sound][0]):g} at a point with data; pass positive numbers.")
    return scales


def _require_no_prior(entry: _Entry, noise: Noise, column: int) -> None:
    """A number may keep the column's place in a list."""
    if isinstance(entry, Distribution):
        raise ValueError(
            f"sigma has a prior for column {column}, but {name_of(noise)} noise has no sigma; "
            "pass a list with None there, or noise='negative_binomial' for counts that scatter more."
        )


def _weak_prior(noise: Noise, spread: torch.Tensor, is_seen: bool) -> SinglePrior:
    if not is_seen:
        return float(spread)  # the noise of a column with no data has no bearing, and is not sampled
    median = spread.new_tensor(_MEDIAN_DISPERSION) if isinstance(noise, CountNoise) else spread / _SPREAD_OVER_NOISE
    return LogNormal(median.log(), _LOG_SD_OF_NOISE)
