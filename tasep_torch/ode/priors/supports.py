"""A user's torch distribution, made ready for use: a copy in float64, and the map from all reals onto its support."""

import copy
from typing import Any

import torch
from torch.distributions import (
    ComposeTransform,
    Distribution,
    Independent,
    MixtureSameFamily,
    Transform,
    TransformedDistribution,
    biject_to,
)
from torch.distributions.constraints import Constraint
from torch.distributions.transforms import _InverseTransform


def working_copy(distribution: Distribution, device: torch.device) -> Distribution:
    """The distribution in float64 on the device, giving NaN for a bad value where the original would raise.

    Dimensions that `Independent` made into one event are parted again, so that each is measured by itself.
    """
    distribution = _converted(distribution, device)
    while isinstance(distribution, Independent):
        distribution = distribution.base_dist
    return distribution


def _converted(value: Any, device: torch.device) -> Any:
    """A distribution has no `to` method, so this copies it attribute by attribute."""
    if isinstance(value, torch.Tensor):
        dtype = torch.float64 if value.is_floating_point() else value.dtype
        return value.detach().to(device, dtype)
    if type(value) in (list, tuple):
        return type(value)(_converted(item, device) for item in value)
    if type(value) is dict:
        return {key: _converted(item, device) for key, item in value.items()}
    if not isinstance(value, Distribution | Transform | Constraint):
        return value
    if isinstance(value, _InverseTransform):  # a copy of it would forget what it is the inverse of
        return _converted(value.inv, device).inv
    clone = copy.copy(value)
    attributes = {name: _converted(attribute, device) for name, attribute in vars(clone).items()}
    vars(clone).update(attributes, _validate_args=False)
    return clone


def onto_support(distribution: Distribution) -> Transform:
    """The bijection from unconstrained reals onto the support. A discrete one raises `NotImplementedError`."""
    if isinstance(distribution, MixtureSameFamily):
        return onto_support(distribution.component_distribution)
    # A transformed distribution claims the whole range of its last transform, such as all reals for a shifted gamma.
    inherits_its_support = type(distribution).support is TransformedDistribution.support
    if isinstance(distribution, TransformedDistribution) and inherits_its_support:
        return ComposeTransform([onto_support(distribution.base_dist), *distribution.transforms])
    return biject_to(distribution.support)


def is_half_line(support: Constraint | None) -> bool:
    """Whether it is bounded on just one side, so that a value is the bound plus or minus an exponential."""
    return hasattr(support, "lower_bound") != hasattr(support, "upper_bound")
