"""From the priors that a user passes to a `Prior`. Each error names the argument."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import torch
from torch.distributions import Distribution

from ...core.checks import Data, as_tensor
from .joint import Prior
from .parts import Known, Unknown, limit_unknowns

SinglePrior: TypeAlias = Distribution | Data
"""A torch distribution, or known values."""

PriorLike: TypeAlias = SinglePrior | Sequence[SinglePrior] | Mapping[str, SinglePrior]
"""One of those for all the values, or a list or dict with one for each."""

_FAR_TAIL = 20  # in widths of the prior. A noise sd must be positive that far out, where no chain goes.


def prior_of(name: str, given: PriorLike, shape: Sequence[int] | None, device: torch.device) -> Prior:
    """A prior over values of this shape, or over a flat vector of whatever length it has."""
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple) and any(isinstance(entry, Distribution) for entry in given):
        return Prior(_part_for_each_entry(name, given, shape, device), device)
    single = cast(SinglePrior, given)  # a list without a distribution in it is data
    return Prior([part_of(name, single, shape, device)], device)


def _part_for_each_entry(
    name: str, entries: Sequence[SinglePrior], shape: Sequence[int] | None, device: torch.device
) -> list[Known | Unknown]:
    """The entries run along the last dimension of the shape, and are repeated over the others."""
    distribution_count = sum(isinstance(entry, Distribution) for entry in entries)
    if shape is None:
        limit_unknowns(distribution_count)
        return [part_of(name, entry, None, device) for entry in entries]
    repeats = math.prod(shape[:-1])
    limit_unknowns(repeats * distribution_count)
    if len(entries) != shape[-1]:
        raise ValueError(f"{name} has {len(entries)} entries; pass {shape[-1]}.")
    return [part_of(name, entry, (1,), device) for entry in entries] * repeats


def part_of(name: str, given: SinglePrior, shape: Sequence[int] | None, device: torch.device) -> Known | Unknown:
    """One part, broadcast to this shape, or flat if there is none."""
    if isinstance(given, Distribution):
        given_shape = given.batch_shape + given.event_shape
        return Unknown(name, given, _broadcast_shape(name, given_shape, shape), device)
    values = as_tensor(name, given).to(device, torch.float64)
    if not values.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinity; pass finite numbers, or a torch distribution.")
    return Known(values.expand(_broadcast_shape(name, values.shape, shape)))


def _broadcast_shape(name: str, given: torch.Size, wanted: Sequence[int] | None) -> torch.Size:
    wanted = torch.Size([given.numel()] if wanted is None else wanted)
    from_the_end = zip(reversed(given), reversed(wanted), strict=False)
    sizes_fit = all(size in (1, wanted_size) for size, wanted_size in from_the_end)
    if len(given) > len(wanted) or not sizes_fit:
        raise ValueError(f"{name} has shape {list(given)}; pass one of shape {list(wanted)}.")
    return wanted


def noise_prior_of(sigma: PriorLike, count: int, device: torch.device) -> Prior:
    """The prior of `count` noise sds, which must be positive."""
    prior = prior_of("sigma", sigma, (count,), device)
    low, middle, high = prior.values_at([-_FAR_TAIL, 0, _FAR_TAIL]).unbind(1)
    if not ((low >= 0) & (middle > 0) & (high >= 0)).all():  # the tail of a vague prior underflows to zero
        raise ValueError("sigma can be zero or negative; pass a positive number, or a prior such as LogNormal.")
    return prior
