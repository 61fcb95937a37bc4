"""Checks of what users pass in. Each error names the argument and the remedy."""

import math
import sys
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from .devices import CPU, require_memory

Data: TypeAlias = torch.Tensor | ArrayLike
"""A tensor, a NumPy array, a pandas column or table, a list or a number."""

Update: TypeAlias = Literal["parallel", "continuous"]
"""Whole steps in which every cell is updated at once, or continuous time."""

_Option = TypeVar("_Option", bound=str)


def as_tensor(name: str, data: Data) -> torch.Tensor:
    """Real numbers as a tensor, without a copy where possible and never with a loss of precision."""
    if isinstance(data, torch.Tensor):
        if data.is_complex():
            raise TypeError(f"{name} is complex; pass real numbers.")
        return _dense(name, data.detach())
    if is_table(data) or is_instance(data, "pandas", "Series"):
        data = _from_pandas(name, data)
    elif is_scipy_sparse(data):
        data = _from_scipy(name, data)
    try:
        array = _as_array(name, data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length; pass rows of one length.") from error
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} holds {array.dtype} values; pass numbers, such as a duration's total seconds.")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype} values; pass a tensor, array or list of plain numbers.")
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked entries; leave them out or fill them in.")
    # Torch takes neither read-only, reversed nor byte-swapped memory.
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def is_table(data: object) -> bool:
    """Whether it is a pandas DataFrame."""
    return is_instance(data, "pandas", "DataFrame")


def is_scipy_sparse(data: object) -> bool:
    return is_instance(data, "scipy.sparse", "sparray") or is_instance(data, "scipy.sparse", "spmatrix")


def is_instance(data: object, module: str, kind: str) -> bool:
    """Without importing the module, which is slow: nothing can be of its kind until someone has."""
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def _dense(name: str, values: torch.Tensor) -> torch.Tensor:
    if values.layout == torch.strided:
        return values
    _require_room(name, values.numel() * values.dtype.itemsize, values.device)
    return values.to_dense()


def _from_scipy(name: str, sparse: Any) -> np.ndarray:
    _require_room(name, math.prod(sparse.shape) * sparse.dtype.itemsize, CPU)
    return sparse.toarray()


def _require_room(name: str, size: int, device: torch.device) -> None:
    require_memory(size, device, f"{name}, with its zeros filled in,", "pass less of it at once")


def _from_pandas(name: str, data: Any) -> np.ndarray:
    """NumPy would read a table of nullable, Arrow-backed or mixed columns as objects."""
    data = data.infer_objects()
    columns = [column for _, column in data.items()] if is_table(data) else [data]
    if all(isinstance(column.dtype, np.dtype) for column in columns):
        array = np.asarray(data)
        if array.dtype != object:
            return array
    arrays = []
    for column in columns:
        marks_missing_with_na = getattr(column.dtype, "na_value", None) is sys.modules["pandas"].NA
        if marks_missing_with_na and column.hasnans:
            raise ValueError(
                f"{name} has a missing value (pd.NA); leave it out with dropna(), or fill it in. "
                "Where a call takes NaN for a gap, pass to_numpy(float, na_value=np.nan)."
            )
        arrays.append(column.to_numpy(getattr(column.dtype, "numpy_dtype", None)))
    return np.stack(arrays, 1) if is_table(data) else arrays[0]


def _as_array(name: str, data: Data) -> np.ndarray:
    try:
        return np.asarray(data)
    except (RuntimeError, TypeError):  # NumPy cannot read a tensor that has a gradient, is sparse or is on a GPU
        if not isinstance(data, list | tuple):
            raise
    items = [as_tensor(name, item).cpu() for item in data]
    return np.asarray([(item.double() if item.is_floating_point() else item).numpy() for item in items])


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


def one_of(name: str, value: _Option, options: Sequence[_Option]) -> _Option:
    if value not in options:
        raise ValueError(f"{name} is {value!r}; pass {' or '.join(map(repr, options))}.")
    return value


def check_update(update: Update) -> Update:
    if isinstance(update, str) and "sequential" in update.lower() and "random" in update.lower():
        raise ValueError(
            f"update is {update!r}; pass 'continuous', which is the same process, with a sweep as its unit."
        )
    return one_of("update", update, ["parallel", "continuous"])
