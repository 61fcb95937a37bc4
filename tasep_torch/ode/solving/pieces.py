"""Fit functions of the time by pieces of polynomials, to nearly all their digits.

A piece is halved until a polynomial fits. One of low degree, as in a table or a spline, is then continued until it
parts from the function, and bisection finds where. So a jump, a kink or a knot is the end of a piece.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from .functions import polynomial
from .graph import Node, Value, if_below
from .packing import Untraceable

_POINTS = (1 - np.cos(np.linspace(0, np.pi, 15))) / 2  # Chebyshev's, as shares of a piece
_SPARE_TERMS = 3  # the last of the series, which must be negligible
_LOW_DEGREE = 5

# The error that is allowed, as shares of a function's size on the piece, of its peak so far, and of the time.
_BY_SIZE = 1e-13
_BY_PEAK = 2e-15
_BY_TIME = 1e-15
_BY_HIGHEST = 1e-30  # of its peak over the whole span, so that the foot of a pulse is not followed for ever
_SLACK = 8  # times that error, at the points where a piece is checked

# Noise, as from float32, is what is left of a series over a stretch too brief for the function to bend.
_NOISE_STRETCH = 1e-5  # of the span
_NOISE_PLACES = np.arange(1, 17) * (np.sqrt(5) - 1) / 2 % 1  # shares of the span, which avoid regular knots
_BY_NOISE = 4
_MOST_NOISE = 1e-5  # of the peak

_BISECTIONS = 60  # enough to reach neighbouring numbers
_NARROWEST = 1e-13  # of the time

# A function that would need more is given up early.
_MOST_PIECES = 1000  # over the whole span
_SPARE_PIECES = 100

Functions = Callable[[float], np.ndarray]


class Piece(NamedTuple):
    """Polynomials in (t - middle) / radius, from the end of the piece before."""

    end: float
    middle: float
    radius: float
    series: np.ndarray  # [terms, functions], of Chebyshev polynomials
    allowed: np.ndarray  # [functions], their errors

    def misses(self, times: np.ndarray | float, values: np.ndarray) -> np.ndarray:
        """[times], from the true values, [times, functions]."""
        fitted = chebyshev.chebval((times - self.middle) / self.radius, self.series).T
        return ~(abs(fitted - values) <= _SLACK * self.allowed).all(-1)


def fit_pieces(values_at: Functions, scan: np.ndarray, scanned: np.ndarray) -> list[Piece]:
    """Over the span of the scan, whose values are [times, functions].

    Raises:
        Untraceable: If too many pieces are needed.
    """
    pieces: list[Piece] = []
    start = scan[0]
    width = span = scan[-1] - scan[0]
    if not np.isfinite(scanned).all():
        raise Untraceable("it is not finite at all times")
    floors = _floors(values_at, start, span, highest=abs(scanned).max(0))
    while scan[-1] - start > _NARROWEST * abs(start):
        is_hopeless = len(pieces) > _SPARE_PIECES + _MOST_PIECES * (start - scan[0]) / span
        if is_hopeless or width <= _NARROWEST * max(abs(start), _NARROWEST * span):
            raise Untraceable("it is too rough in time")
        width = min(width, scan[-1] - start)
        piece = _fit(values_at, start, width, floors + _BY_PEAK * abs(scanned[scan <= start]).max(0))
        is_inside = (scan > start) & (scan < start + width)
        if piece is None or piece.misses(scan[is_inside], scanned[is_inside]).any():
            width /= 2
            continue
        if len(piece.series) <= _LOW_DEGREE + 1:
            piece = _continued(piece, values_at, scan, scanned)
        pieces.append(piece)
        width = 1.5 * (piece.end - start)  # halves of it do not fall on the next of some regular knots
        start = piece.end + _NARROWEST * abs(piece.end)
    return pieces


def _floors(values_at: Functions, start: float, span: float, highest: np.ndarray) -> np.ndarray:
    """The errors that are allowed everywhere."""
    pieces = [_interpolate(values_at, start + span * place, span * _NOISE_STRETCH) for place in _NOISE_PLACES]
    tails = [abs(piece.series[-_SPARE_TERMS:]).max(0) - piece.allowed for piece in pieces]
    noise = np.sort(tails, axis=0)[-2].clip(min=0)  # the largest may hold a kink
    if (noise > _MOST_NOISE * highest).any():
        raise Untraceable("it is too rough in time")
    return _BY_NOISE * noise + _BY_HIGHEST * highest


def _interpolate(values_at: Functions, start: float, width: float) -> Piece:
    times = start + width * _POINTS
    values = np.stack([values_at(time) for time in times])
    if not np.isfinite(values).all():
        raise Untraceable("it is not finite at all times")
    rates = np.ptp(values, axis=0) / width
    allowed = _BY_SIZE * abs(values).max(0) + _BY_TIME * abs(times).max() * rates

    radius = width / 2
    middle = start + radius
    series = np.linalg.solve(chebyshev.chebvander((times - middle) / radius, len(times) - 1), values - values[0])
    series[0] += values[0]  # so that a constant is exact
    return Piece(times[-1], middle, radius, series, allowed)


def _fit(values_at: Functions, start: float, width: float, floors: np.ndarray) -> Piece | None:
    """With no more terms than it needs."""
    piece = _interpolate(values_at, start, width)
    allowed = piece.allowed + floors
    is_needed = np.logical_or.accumulate((abs(piece.series) > allowed)[::-1])[::-1]
    if is_needed[-_SPARE_TERMS:].any():
        return None
    terms = max(is_needed.any(1).sum(), 1)
    return piece._replace(series=(piece.series * is_needed)[:terms], allowed=allowed)


def _continued(piece: Piece, values_at: Functions, scan: np.ndarray, scanned: np.ndarray) -> Piece:
    is_missed = (scan > piece.end) & piece.misses(scan, scanned)
    if not is_missed.any():
        return piece._replace(end=scan[-1])
    late = scan[is_missed][0]
    early = max(piece.end, scan[scan < late][-1])
    for _ in range(_BISECTIONS):
        middle = (early + late) / 2
        if not early < middle < late:
            break
        if piece.misses(middle, values_at(middle)):
            late = middle
        else:
            early = middle
    return piece._replace(end=late)


def in_graph(pieces: list[Piece], time: Node) -> list[Value]:
    """The functions. Only their coefficients jump, so a step looks those up once."""

    def looked_up(numbers: np.ndarray) -> Value:
        value: Value = float(numbers[-1])
        for piece, number in zip(pieces[-2::-1], numbers[-2::-1], strict=True):
            value = if_below(time, piece.end, number, value)
        return value

    powers = np.zeros((max(len(piece.series) for piece in pieces), len(pieces[0].allowed), len(pieces)))
    for place, piece in enumerate(pieces):
        for function, series in enumerate(piece.series.T):
            coefficients = chebyshev.cheb2poly(series)
            powers[: len(coefficients), function, place] = coefficients
    middle = looked_up(np.array([piece.middle for piece in pieces]))
    share = (time - middle) / looked_up(np.array([piece.radius for piece in pieces]))
    return [polynomial([looked_up(term) for term in terms], share) for terms in powers.transpose(1, 0, 2)]
