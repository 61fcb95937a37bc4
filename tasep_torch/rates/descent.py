"""L-BFGS above lower bounds, one evaluation at a time, so that the caller can simulate many problems together."""

from collections import deque
from typing import NamedTuple

import numpy as np

_MEMORY = 40  # steps. Near a phase boundary the loss is very stiff in a few directions, which must not be forgotten.
_MOST_EVALUATIONS = 80
_SUFFICIENT_DECREASE = 1e-4  # Armijo's share of the fall that the gradient promises
_SHRINKING = 0.1, 0.5  # the least and the most that is kept of a step that failed
_MOST_FAILURES = 6  # in one direction
_QUIET_STEPS = 2  # in a row, for a descent to have arrived


class _Point(NamedTuple):
    """In units of the scales."""

    place: np.ndarray
    value: float
    gradient: np.ndarray


class _Secant(NamedTuple):
    step: np.ndarray
    change: np.ndarray  # of the gradient


class Descent:
    """Evaluate a loss that is never negative at `trial`, and `tell` the result, until the descent `is_over`.

    Args:
        start: The first trial.
        lowest: The bounds.
        scales: How far each unknown must move from the minimum to raise the loss by about 1/2.
        tolerance: The least gain that is worth a step.

    Attributes:
        has_stalled: Whether no step lowered the loss, although the gradient promised that one would.
    """

    def __init__(self, start: np.ndarray, lowest: np.ndarray, scales: np.ndarray, tolerance: float) -> None:
        self._scales = scales
        self._lowest = lowest / scales
        self._tolerance = tolerance
        self._best = _Point(np.maximum(start / scales, self._lowest), np.inf, np.zeros_like(start))
        self._step = np.zeros_like(start)
        self._secants: deque[_Secant] = deque(maxlen=_MEMORY)
        self._evaluations = 0
        self._failures = 0
        self._quiet_steps = 0
        self.has_stalled = False

    @property
    def trial(self) -> np.ndarray:
        return self._next_place() * self._scales

    @property
    def best(self) -> np.ndarray:
        return self._best.place * self._scales

    @property
    def least_value(self) -> float:
        return self._best.value

    @property
    def is_over(self) -> bool:
        return self._quiet_steps >= _QUIET_STEPS or self.has_stalled or self._evaluations >= _MOST_EVALUATIONS

    def tell(self, value: float, gradient: np.ndarray) -> None:
        self._evaluations += 1
        point = _Point(self._next_place(), value, gradient * self._scales)
        promise = self._best.gradient @ (self._best.place - point.place)
        gain = self._best.value - value
        if gain >= _SUFFICIENT_DECREASE * max(promise, 0):
            self._move_to(point, gain)
        else:
            self._shorten(promise, gain)

    def _next_place(self) -> np.ndarray:
        return np.maximum(self._best.place + self._step, self._lowest)

    def _move_to(self, point: _Point, gain: float) -> None:
        is_first = np.isinf(gain)
        if not is_first:
            self._secants.append(_Secant(point.place - self._best.place, point.gradient - self._best.gradient))
        self._best = point
        self._turn()
        is_quiet = self._expected_gain() < self._tolerance and (is_first or gain < self._tolerance)
        self._quiet_steps = self._quiet_steps + 1 if is_quiet else 0

    def _shorten(self, promise: float, gain: float) -> None:
        """To the lowest point of the parabola that has this slope and this end."""
        if self._quiet_steps:  # nothing was expected, and the roughness of a finite run may hide so little
            self._quiet_steps += 1
        self._step *= np.clip(promise / (2 * (promise - gain)), *_SHRINKING) if promise > 0 else _SHRINKING[0]
        self._failures += 1
        if self._failures == _MOST_FAILURES:
            self.has_stalled = not self._secants
            self._secants.clear()
            self._turn()

    def _expected_gain(self) -> float:
        return float(-self._best.gradient @ self._step) / 2

    def _turn(self) -> None:
        """An unknown that its gradient would press through its bound goes there, and the others take a Newton step."""
        place, value, gradient = self._best
        is_free = place - gradient > self._lowest
        self._step = np.where(is_free, self._newton_step(is_free), self._lowest - place)
        if self._expected_gain() > value:  # no more than the whole loss can be gained
            self._step *= max(value, 0) / self._expected_gain()
        self._failures = 0

    def _newton_step(self, is_free: np.ndarray) -> np.ndarray:
        """Nocedal's two loops. The usual rescaling between them would let one stiff direction slow all the others."""
        among_free = (_Secant(step * is_free, change * is_free) for step, change in self._secants)
        secants = [secant for secant in among_free if secant.step @ secant.change > 0]
        direction = -self._best.gradient * is_free
        shares = []
        for step, change in reversed(secants):
            shares.append(step @ direction / (step @ change))
            direction -= shares[-1] * change
        for step, change in secants:
            direction += (shares.pop() - change @ direction / (step @ change)) * step
        return direction
