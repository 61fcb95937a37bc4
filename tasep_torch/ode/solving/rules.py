"""What torch's operations do to the scalars of a graph. They take and give NumPy arrays of values.

To let one more operation trace, add it here under its name in `torch.ops.aten`, with the arguments that it has there.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from .graph import Node, Value, apply, divide, if_below, larger, smaller, where

_MOST_FACTORS = 16  # a whole or half power up to this is a product, which is quicker than an exponential

# These only move numbers about, as views do, so torch itself runs them.
MOVES = frozenset(
    [
        *["cat", "stack", "index", "index_select", "gather", "flip", "roll", "repeat", "clone", "copy_", "fill_"],
        *["zero_", "constant_pad_nd", "diag_embed", "tril", "triu", "_unsafe_view"],
        *["zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_empty", "new_full"],
    ]
)

_floor = partial(apply, "floor")
_sqrt = partial(apply, "sqrt")
_exp = partial(apply, "exp")
_log = partial(apply, "log")


def _less(left: Value, right: Value) -> Value:
    return if_below(left, right, 1.0, 0.0)


def _at_least(left: Value, right: Value) -> Value:
    return if_below(left, right, 0.0, 1.0)


def _differ(left: Value, right: Value) -> Value:
    return _less(left, right) + _less(right, left)


def _truncate(value: Value) -> Value:
    return if_below(value, 0.0, -_floor(-value), _floor(value))


def _power(base: Value, exponent: Value) -> Value:
    if isinstance(exponent, Node) or exponent % 0.5 or abs(exponent) > _MOST_FACTORS:
        return _any_power(base, exponent)
    if exponent < 0:
        return divide(1.0, _power(base, -exponent))
    product = _sqrt(base) if exponent % 1 else 1.0
    for _ in range(int(exponent)):
        product = product * base
    return product


def _any_power(base: Value, exponent: Value) -> Value:
    """As in torch, a negative base has only whole powers, and the power 0 is always 1."""
    is_fraction = _less(_floor(exponent), exponent)
    is_odd = exponent - 2 * _floor(exponent / 2)
    sign_of_negative = where(is_fraction, math.nan, 1 - 2 * is_odd)
    sign = apply("kink", base, 0.0, sign_of_negative, 1.0)
    return where(abs(exponent), sign * _exp(exponent * _log(abs(base))), 1.0)


def _clamp(value: Value, min: "Value | None" = None, max: "Value | None" = None) -> Value:
    if min is not None:
        value = larger(value, min)
    return value if max is None else smaller(value, max)


def _divide(numerator: Value, denominator: Value, rounding_mode: str | None = None) -> Value:
    quotient = divide(numerator, denominator)
    if rounding_mode is None:
        return quotient
    return _floor(quotient) if rounding_mode == "floor" else _truncate(quotient)


def _convert(value: Value, dtype: torch.dtype | None = None, **_: Any) -> Value:
    if dtype is None or dtype.is_floating_point:
        return value
    return _differ(value, 0.0) if dtype == torch.bool else _truncate(value)


def _sum(values: np.ndarray, axes: Sequence[int] | None = None, keepdim: bool = False, **_: Any) -> Any:
    return values.sum(tuple(axes) if axes else None, keepdims=keepdim)


def _mean(values: np.ndarray, axes: Sequence[int] | None = None, keepdim: bool = False, **_: Any) -> Any:
    total = _sum(values, axes, keepdim)
    return total * (np.size(total) / values.size)


_ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "add": lambda left, right, alpha=1: left + alpha * right,
    "sub": lambda left, right, alpha=1: left - alpha * right,
    "rsub": lambda left, right, alpha=1: right - alpha * left,
    "mul": operator.mul,
    "div": _divide,
    "neg": operator.neg,
    "reciprocal": partial(divide, 1.0),
    "addcmul": lambda start, left, right, value=1: start + value * left * right,
    "addcdiv": lambda start, left, right, value=1: start + value * divide(left, right),
    "abs": abs,
    "pow": _power,
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "sin": partial(apply, "sin"),
    "cos": partial(apply, "cos"),
    "sigmoid": lambda value: divide(1.0, 1 + _exp(-value)),
    "tanh": lambda value: 1 - divide(2.0, 1 + _exp(2 * value)),
    "floor": _floor,
    "ceil": lambda value: -_floor(-value),
    "trunc": _truncate,
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "remainder": lambda value, period: value - period * _divide(value, period, "floor"),
    "fmod": lambda value, period: value - period * _divide(value, period, "trunc"),
    "lt": _less,
    "gt": lambda left, right: _less(right, left),
    "le": lambda left, right: _at_least(right, left),
    "ge": _at_least,
    "ne": _differ,
    "eq": lambda left, right: 1 - _differ(left, right),
    "bitwise_and": operator.mul,
    "bitwise_or": larger,
    "bitwise_not": lambda mask: 1 - mask,
    "where": where,
    "maximum": larger,
    "minimum": smaller,
    "relu": lambda value: larger(value, 0.0),
    "clamp": _clamp,
    "_to_copy": _convert,
}

RULES: dict[str, Callable[..., Any]] = {
    **{name: np.vectorize(rule, otypes=[object]) for name, rule in _ELEMENTWISE.items()},
    "mm": np.matmul,
    "bmm": np.matmul,
    "mv": np.matmul,
    "dot": np.matmul,
    "addmm": lambda start, left, right: start + left @ right,
    "sum": _sum,
    "mean": _mean,
    "prod": lambda values, axis=None, keepdim=False: values.prod(axis, keepdims=keepdim),
    "cumsum": np.cumsum,
}
