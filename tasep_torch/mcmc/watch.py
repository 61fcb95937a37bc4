"""Watch over a sampler: show what it is at, stop it at a deadline, and keep the best that it has found until then."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ..core.progress import Bar, tally
from .base import Target
from .chains import Chains, concatenate

_LONGEST_SLICE = 0.25  # seconds between looks at the clock, roughly
_FEWEST_POINTS_PER_SLICE = 256


class OutOfTimeError(Exception):
    """The deadline has passed."""


STOPS = (OutOfTimeError, KeyboardInterrupt)


@dataclass
class Watch:
    points: torch.Tensor  # [dimensions, points] that follow the target, as well as any so far
    deadline: float = math.inf  # by `time.monotonic`
    bar: Bar | None = None  # it counts the points that are evaluated
    _points_per_slice: int = _FEWEST_POINTS_PER_SLICE

    def note(self, stage: str, points: torch.Tensor | None = None) -> None:
        """Say what the sampler is at, and keep any better points that it has."""
        if points is not None:
            self.points = points
        if self.bar is not None:
            self.bar.say(stage)

    def count(self, points: int) -> None:
        """Of points that are about to be evaluated. It raises `OutOfTimeError` if the deadline has passed."""
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        if self.bar is not None:
            self.bar.update(points)

    def over(self, target: Target) -> Target:
        """The same target, which raises `OutOfTimeError` once the deadline has passed."""
        return _Watched(target, self)

    def evaluate(self, target: Target, points: torch.Tensor) -> Chains:
        """In slices, if there is a deadline, since a whole batch of dear points could overrun it by far."""
        if self.deadline == math.inf:
            return self._evaluate_slice(target, points)
        parts = []
        while points.shape[1]:
            size = self._points_per_slice
            parts.append(self._evaluate_slice(target, points[:, :size]))
            points = points[:, size:]
        return concatenate(parts)

    def _evaluate_slice(self, target: Target, points: torch.Tensor) -> Chains:
        start = time.monotonic()
        self.count(points.shape[1])
        chains = target.evaluate(points)
        seconds = time.monotonic() - start
        if seconds > _LONGEST_SLICE:
            self._points_per_slice = max(self._points_per_slice // 2, _FEWEST_POINTS_PER_SLICE)
        elif seconds < _LONGEST_SLICE / 2 and points.shape[1] == self._points_per_slice:
            self._points_per_slice *= 2
        return chains


@contextmanager
def watching(deadline: float, points: torch.Tensor) -> Iterator[Watch]:
    """A watch that shows its progress, and starts with these points."""
    with tally("sampling", "proposals") as bar:
        yield Watch(points, deadline, bar)


@dataclass(frozen=True)
class _Watched:
    target: Target
    watch: Watch

    def evaluate(self, points: torch.Tensor) -> Chains:
        return self.watch.evaluate(self.target, points)
