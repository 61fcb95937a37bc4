"""Mathematical functions, written with the few operations of a graph. A small argument keeps its relative accuracy."""

import math
from collections.abc import Sequence
from functools import cache, partial

import torch
from numpy.polynomial import chebyshev

from .graph import STATE, Node, Value, apply, dependence, divide, if_below, larger, where

_MOST_FACTORS = 16  # a whole or half power up to this is a product, which is quicker than an exponential
_SMALL = 0.01  # below it a few terms of a series are exact, and above it a difference loses under two digits
_ERFC_MIDDLE = 3  # the argument that is mapped to the middle of the polynomial's range
_ERFC_DEGREE = 22  # for 14 digits
_STIRLING_FROM = 10  # where these terms of the series give 14 digits
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]

floor = partial(apply, "floor")
sqrt = partial(apply, "sqrt")
exp = partial(apply, "exp")
log = partial(apply, "log")
sin = partial(apply, "sin")
cos = partial(apply, "cos")
kink = partial(apply, "kink")


def polynomial(coefficients: Sequence[Value], value: Value) -> Value:
    """The lowest power comes first."""
    total: Value = 0.0
    for coefficient in reversed(coefficients):
        total = total * value + coefficient
    return total


def less(left: Value, right: Value) -> Value:
    return if_below(left, right, 1.0, 0.0)


def at_least(left: Value, right: Value) -> Value:
    if any(isinstance(side, float) and math.isnan(side) for side in (left, right)):
        return 0.0
    return if_below(left, right, 0.0, 1.0)


def equal(left: Value, right: Value) -> Value:
    return at_least(left, right) * at_least(right, left)


def quotient(numerator: Value, denominator: Value) -> Value:
    """A reciprocal is quicker, but 49 × (1 / 49) is under 1, and a number of days may be rounded down next."""
    if dependence(numerator) & STATE:
        return divide(numerator, denominator)
    return apply("div", numerator, denominator)


def truncate(value: Value) -> Value:
    return if_below(value, 0.0, -floor(-value), floor(value))


def round_to_even(value: Value) -> Value:
    nearest = floor(value + 0.5)
    is_tie = at_least(nearest - value, 0.5)
    return nearest - is_tie * _is_odd(nearest)


def _is_odd(whole: Value) -> Value:
    return whole - 2 * floor(whole / 2)


def power(base: Value, exponent: Value) -> Value:
    if isinstance(exponent, Node) or exponent % 0.5 or abs(exponent) > _MOST_FACTORS:
        return _any_power(base, exponent)
    if exponent < 0:
        return divide(1.0, power(base, -exponent))
    product = sqrt(base) if exponent % 1 else 1.0
    for _ in range(int(exponent)):
        product = product * base
    return product


def _any_power(base: Value, exponent: Value) -> Value:
    """As in torch, a negative base has only whole powers, and the power 0 is always 1."""
    is_fraction = less(floor(exponent), exponent)
    sign_of_negative = where(is_fraction, math.nan, 1 - 2 * _is_odd(exponent))
    sign = kink(base, 0.0, sign_of_negative, 1.0)
    return where(abs(exponent), sign * exp(exponent * log(abs(base))), 1.0)


def _with_series(value: Value, over_value: Sequence[float], otherwise: Value) -> Value:
    """The series is that of the function over its argument."""
    return kink(abs(value), _SMALL, value * polynomial(over_value, value), otherwise)


def log1p(value: Value) -> Value:
    return _with_series(value, [(-1) ** n / (n + 1) for n in range(8)], log(1 + value))


def expm1(value: Value) -> Value:
    return _with_series(value, [1 / math.factorial(n + 1) for n in range(7)], exp(value) - 1)


def sinh(value: Value) -> Value:
    return _with_series(value, [1, 0, 1 / 6, 0, 1 / 120, 0, 1 / 5040], (exp(value) - exp(-value)) / 2)


def tanh(value: Value) -> Value:
    return _with_series(value, [1, 0, -1 / 3, 0, 2 / 15, 0, -17 / 315], 1 - divide(2.0, 1 + exp(2 * value)))


def sigmoid(value: Value) -> Value:
    return divide(1.0, 1 + exp(-value))


def log_add_exp(left: Value, right: Value) -> Value:
    return larger(left, right) + log1p(exp(-abs(left - right)))


def softplus(value: Value, beta: float = 1, threshold: float = 20) -> Value:
    return kink(threshold, beta * value, value, log1p(exp(beta * value)) / beta)


def elu(value: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return scale * kink(0.0, value, value, alpha * expm1(input_scale * value))


def gelu(value: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return value * sigmoid(math.sqrt(8 / math.pi) * (value + 0.044715 * power(value, 3)))
    return value * erfc(-value / math.sqrt(2)) / 2


def erf(value: Value) -> Value:
    series = [2 / math.sqrt(math.pi) * term for term in (1, 0, -1 / 3, 0, 1 / 10, 0, -1 / 42)]
    return _with_series(value, series, 1 - erfc(value))


def erfc(value: Value) -> Value:
    """Scaled as by Shepherd and Laframboise, it is nearly a polynomial in a ratio that lies between ±1."""
    size = abs(value)
    scaled = polynomial(_erfc_coefficients(), divide(size - _ERFC_MIDDLE, size + _ERFC_MIDDLE))
    tail = exp(-(value * value)) * divide(scaled, 1 + 2 * size)
    return kink(value, 0.0, 2 - tail, tail)


@cache
def _erfc_coefficients() -> list[float]:
    ratios = chebyshev.chebpts1(_ERFC_DEGREE + 1)
    sizes = _ERFC_MIDDLE * (1 + ratios) / (1 - ratios)
    scaled = (1 + 2 * sizes) * torch.special.erfcx(torch.from_numpy(sizes)).numpy()
    return chebyshev.cheb2poly(chebyshev.chebfit(ratios, scaled, _ERFC_DEGREE)).tolist()


def lgamma(value: Value) -> Value:
    """By Stirling's series, further up. A negative argument is reflected."""
    positive = kink(value, 0.0, 1 - value, value)
    shifted = positive + _STIRLING_FROM
    inverse = divide(1.0, shifted)
    stirling = (shifted - 0.5) * log(shifted) - shifted + math.log(2 * math.pi) / 2
    factors = math.prod((positive + shift for shift in range(1, _STIRLING_FROM)), start=positive)
    of_positive = stirling + inverse * polynomial(_STIRLING, inverse * inverse) - log(factors)
    return kink(value, 0.0, math.log(math.pi) - log(abs(sin(math.pi * value))) - of_positive, of_positive)
