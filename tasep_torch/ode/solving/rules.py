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

from . import functions
from .functions import at_least, cos, equal, exp, floor, kink, less, log, power, quotient, sin, sqrt, truncate
from .graph import Value, apply, divide, if_below, larger, smaller, where
from .packing import Untraceable, true_dtype

# These only move numbers about, as views do, so torch itself runs them.
MOVES = frozenset(
    [
        *["cat", "stack", "index", "index_select", "gather", "flip", "roll", "repeat", "clone", "copy_", "fill_"],
        *["zero_", "constant_pad_nd", "diag_embed", "diagonal_copy", "tril", "triu", "_unsafe_view"],
        *["zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_empty", "new_full"],
    ]
)

_Axes = int | Sequence[int] | None


def _clamp(value: Value, min: "Value | None" = None, max: "Value | None" = None) -> Value:
    if min is not None:
        value = larger(value, min)
    return value if max is None else smaller(value, max)


def _divide(numerator: Value, denominator: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return quotient(numerator, denominator)
    exact = apply("div", numerator, denominator)
    return floor(exact) if rounding_mode == "floor" else truncate(exact)


def _is_nonzero(value: Value) -> Value:
    return 1 - equal(value, 0.0)


def _convert(value: Value, dtype: torch.dtype) -> Value:
    if dtype.is_floating_point:
        return value
    return _is_nonzero(value) if true_dtype(dtype) == torch.bool else truncate(value)


def _each(rule: Callable[..., Value]) -> Callable[..., np.ndarray]:
    return np.vectorize(rule, otypes=[object])


convert = _each(_convert)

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
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "abs": abs,
    "pow": power,
    "sqrt": sqrt,
    "rsqrt": partial(power, exponent=-0.5),
    "hypot": lambda left, right: sqrt(left * left + right * right),
    "exp": exp,
    "exp2": lambda value: exp(math.log(2) * value),
    "expm1": functions.expm1,
    "log": log,
    "log2": lambda value: log(value) / math.log(2),
    "log10": lambda value: log(value) / math.log(10),
    "log1p": functions.log1p,
    "logaddexp": functions.log_add_exp,
    "sin": sin,
    "cos": cos,
    "tan": lambda value: divide(sin(value), cos(value)),
    "sinh": functions.sinh,
    "cosh": lambda value: (exp(value) + exp(-value)) / 2,
    "tanh": functions.tanh,
    "erf": functions.erf,
    "erfc": functions.erfc,
    "lgamma": functions.lgamma,
    "sigmoid": functions.sigmoid,
    "softplus": functions.softplus,
    "silu": lambda value: value * functions.sigmoid(value),
    "gelu": functions.gelu,
    "elu": functions.elu,
    "relu": lambda value: larger(value, 0.0),
    "leaky_relu": lambda value, slope=0.01: kink(value, 0.0, slope * value, value),
    "maximum": larger,
    "minimum": smaller,
    "clamp": _clamp,
    "clamp_min": larger,
    "clamp_max": smaller,
    "floor": floor,
    "ceil": lambda value: -floor(-value),
    "trunc": truncate,
    "frac": lambda value: value - truncate(value),
    "round": functions.round_to_even,
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "remainder": lambda value, period: value - period * _divide(value, period, "floor"),
    "fmod": lambda value, period: value - period * _divide(value, period, "trunc"),
    "sign": lambda value: less(0.0, value) - less(value, 0.0),
    "sgn": lambda value: less(0.0, value) - less(value, 0.0),
    "heaviside": lambda value, at_zero: if_below(value, 0.0, 0.0, if_below(0.0, value, 1.0, at_zero)),
    "lt": less,
    "gt": lambda left, right: less(right, left),
    "le": lambda left, right: at_least(right, left),
    "ge": at_least,
    "eq": equal,
    "ne": lambda left, right: 1 - equal(left, right),
    "where": where,
    "masked_fill": lambda value, mask, filling: where(mask, filling, value),
}

_ON_MASKS: dict[str, Callable[..., Value]] = {
    "and": operator.mul,
    "or": larger,
    "xor": lambda left, right: abs(left - right),
    "not": lambda mask: 1 - mask,
}


def _fold(combine: Callable[[Value, Value], Value]) -> Callable[..., Any]:
    """The rule that reduces over some axes, or over all if none is given."""

    def rule(values: np.ndarray, dim: _Axes = None, keepdim: bool = False, **_: Any) -> Any:
        if values.ndim == 0:
            return values
        axes = np.atleast_1d(range(values.ndim) if dim is None or dim == [] else dim)
        for axis in axes:
            values = np.frompyfunc(combine, 2, 1).reduce(values, axis, keepdims=True)
        return values if keepdim else values.squeeze(tuple(axes))

    return rule


_sum = _fold(operator.add)
_largest = _fold(larger)
_smallest = _fold(smaller)


def _mean(values: np.ndarray, dim: _Axes = None, keepdim: bool = False, **_: Any) -> Any:
    total = _sum(values, dim, keepdim)
    return total / (values.size / total.size)


def _norm(values: np.ndarray, order: float = 2, dim: _Axes = None, keepdim: bool = False, **_: Any) -> Any:
    if order == math.inf:
        return _largest(abs(values), dim, keepdim)
    if not 0 < order < math.inf:
        raise Untraceable(f"it uses a norm of order {order}")
    return _each(power)(_sum(_each(power)(abs(values), order), dim, keepdim), 1 / order)


def _log_sum_exp(values: np.ndarray, dim: _Axes, keepdim: bool = False) -> Any:
    total = _sum(_each(exp)(values - _largest(values, dim, keepdim=True)), dim, keepdim)
    return _each(log)(total) + _largest(values, dim, keepdim)


def _softmax(values: np.ndarray, dim: int, _: bool) -> np.ndarray:
    weights = _each(exp)(values - _largest(values, dim, keepdim=True))
    return _each(divide)(weights, _sum(weights, dim, keepdim=True))


def _extreme(is_beyond: Callable[[Value, Value], Value], fold: Callable[..., Any]) -> Callable[..., Any]:
    """The rule that also gives the first place of the extreme, if it is along an axis."""

    def rule(values: np.ndarray, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is None:
            return fold(values)
        falls_short = _each(is_beyond)(fold(values, dim, keepdim=True), values)
        return fold(values, dim, keepdim), _sum(falls_short.cumprod(dim), dim, keepdim)

    return rule


def _search_sorted(edges: np.ndarray, values: Any, *, right: bool = False, side: str = "left", **options: Any) -> Any:
    if edges.ndim != 1 or options.get("sorter") is not None:
        raise Untraceable("it searches an array that is not one sorted row")
    is_past = at_least if right or side == "right" else lambda value, edge: less(edge, value)
    return _sum(_each(is_past)(np.asarray(values, object)[..., None], edges), -1)


def _index_put(values: np.ndarray, indices: Sequence[Any], new: np.ndarray, accumulate: bool = False) -> np.ndarray:
    places: Any = tuple(slice(None) if index is None else index for index in indices)
    if accumulate:
        np.add.at(values, places, new)
    else:
        values[places] = new
    return values


def _index_add(values: np.ndarray, dim: int, index: np.ndarray, new: np.ndarray, alpha: float = 1) -> np.ndarray:
    np.add.at(np.moveaxis(values, dim, 0), index, alpha * np.moveaxis(new, dim, 0))
    return values


def _scatter_add(values: np.ndarray, dim: int, index: np.ndarray, new: np.ndarray) -> np.ndarray:
    sources = np.indices(index.shape)
    places = sources.copy()
    places[dim] = index
    np.add.at(values, tuple(places), new[tuple(sources)])
    return values


# The place of the argument that these take as plain indices.
INDICES = {"index_put": 1, "index_add": 2, "scatter_add": 2}

# For the operations that give a mask. Any that is not a mask among their operands is first made one.
MASK_RULES: dict[str, Callable[..., Any]] = {
    **{f"{kind}_{name}": _each(rule) for name, rule in _ON_MASKS.items() for kind in ("bitwise", "logical")},
    "add": _each(larger),
    "any": _largest,
    "all": _smallest,
}

RULES: dict[str, Callable[..., Any]] = {
    **{name: _each(rule) for name, rule in _ELEMENTWISE.items()},
    "mm": np.matmul,
    "bmm": np.matmul,
    "mv": np.matmul,
    "dot": np.matmul,
    "addmm": lambda start, left, right: start + left @ right,
    "sum": _sum,
    "mean": _mean,
    "prod": _fold(operator.mul),
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "amax": _largest,
    "amin": _smallest,
    "max": _extreme(lambda extreme, value: less(value, extreme), _largest),
    "min": _extreme(less, _smallest),
    "linalg_vector_norm": _norm,
    "logsumexp": _log_sum_exp,
    "_softmax": _softmax,
    "_log_softmax": lambda values, dim, _: values - _log_sum_exp(values, dim, keepdim=True),
    "searchsorted": _search_sorted,
    "bucketize": lambda values, edges, **options: _search_sorted(edges, values, **options),
    "index_put": _index_put,
    "index_add": _index_add,
    "scatter_add": _scatter_add,
}
