"""Checks of what users pass in. Each error names the argument and the remedy."""

from typing import Any, TypeAlias

import numpy as np
import torch

Data: TypeAlias = Any
"""A tensor, a NumPy array, a list or a number."""


def as_tensor(name: str, data: Data) -> torch.Tensor:
    """Real numbers as a tensor, without a copy where possible and never with a loss of precision."""
    if isinstance(data, torch.Tensor):
        if data.is_complex():
            raise TypeError(f"{name} is complex; pass real numbers.")
        return data.detach()
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length; pass rows of one length.") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype} values; pass a tensor, array or list of plain numbers.")
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked entries; leave them out or fill them in.")
    # Torch takes neither read-only, reversed nor byte-swapped memory.
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def _scalar(name: str, value: Any) -> int | float:
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(plain, bool) or not isinstance(plain, int | float):
        raise TypeError(f"{name} is {value!r}; pass one number.")
    return plain


def whole_number(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    plain = _scalar(name, value)
    if plain % 1 != 0 or not low <= plain <= high:
        raise ValueError(f"{name} is {plain}; pass a whole number from {low:,} to {high:,}.")
    return int(plain)


def number(name: str, value: Any, low: float, high: float) -> float:
    plain = _scalar(name, value)
    if not low <= plain <= high:
        raise ValueError(f"{name} is {plain}; pass a number from {low:g} to {high:g}.")
    return float(plain)


def probabilities(name: str, data: Data) -> tuple[float, ...]:
    """One probability, or a flat list of them."""
    values = as_tensor(name, data)
    if values.ndim > 1 or values.numel() == 0:
        raise ValueError(f"{name} has shape {list(values.shape)}; pass a number or a flat list of numbers.")
    result = tuple(values.double().reshape(-1).tolist())
    for value in result:
        if not 0 < value <= 1:
            raise ValueError(f"{name} holds {value}; pass a probability in (0, 1]: above 0, and at most 1.")
    return result


def one_of(name: str, value: str, options: list[str]) -> str:
    if value not in options:
        raise ValueError(f"{name} is {value!r}; pass {' or '.join(map(repr, options))}.")
    return value
