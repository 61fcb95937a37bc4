"""Solve a batch with torchdiffeq's Dormand-Prince method. All its paths take the same steps, as f takes one time.

The step is that which the worst path needs, by the allowed error of `step`. A path is set aside if it keeps the rest
waiting, or if no step is short enough for it. So is the whole batch if it is slow, as it is when it is stiff.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torchdiffeq import odeint

from .allowances import allowed_error
from .course import Course, Leg, Limits
from .records import Mode
from .schedule import Batch, Solution

_TINY = 1e-290  # keeps the allowed error of a state that is zero from being zero
_ROUNDING = 4e-15  # of a time, with room to spare
_BRIEF = 1e-3  # of the clock. In a longer step its rounding is harmless.
_LEAST_ADVANCE = 1e-14  # of the time in the leg
_FIRST_STEP = 0.01  # of the course
_UNACCEPTABLE = 1e30  # an excess of error for a step that left the domain of f

_LIMITING = 0.1  # a step with less of the allowed error is limited by something else
_NEGLIGIBLE = 1e-3  # of the allowed error
_NEAR_THE_WORST = 0.03  # of the worst path's error. A path with less could take a step that is twice as long.
_FEW = 0.1  # of the paths
_PATIENCE = 4  # steps that only a few paths need
_PATIENCE_EARNED = 0.25  # by a step that many need
_STRETCH = 0.2  # of the most steps ahead: those over which the pace is judged


class Visit(NamedTuple):
    """A step that was accepted, and where it began."""

    leg: Leg
    time: float
    size: float
    state: torch.Tensor


class Lockstep:
    """One solve. torchdiffeq calls it for the slopes, and before and after each step.

    The batch is slow if its pace foretells over `most_ahead` steps.

    Attributes:
        visits: They are kept only if it waits for all paths.
    """

    def __init__(
        self, course: Course, batch: Batch, limits: Limits, *, most_ahead: int, waits_for_all: bool = False
    ) -> None:
        self._course = course
        self._batch = batch
        self._limits = limits
        self._most_ahead = most_ahead + len(course.legs)
        self._stretch = round(_STRETCH * most_ahead)
        self._waits_for_all = waits_for_all
        self._peaks = batch.initial.detach().abs()
        self.visits: list[Visit] = []

        self._modes = torch.full_like(batch.series, Mode.EXPLICIT, dtype=torch.int8)
        self._reached = torch.full_like(batch.series, math.inf, dtype=torch.float64)
        self._has_left = torch.zeros_like(batch.series, dtype=torch.bool)
        self._running = len(batch.series)
        self._tries = 0
        self._patience: float = _PATIENCE
        self._time_when_judged = 0.0

    def solve(self, marks: Sequence[float] = ()) -> Solution:
        """A path that is set aside is `POSTPONED`. Steps also end at the marks, which are times."""
        state = self._batch.initial
        recorded = [state[None]]
        self._longest_size = _FIRST_STEP * self._course.end
        for leg in self._course.legs:
            if leg.doses is not None:
                state = state + leg.doses[:, self._batch.series]
            path = self._solve_leg(leg, state, [mark - leg.start for mark in marks if leg.start < mark < leg.end])
            recorded.append(path[1 : 1 + leg.stops.stop - leg.stops.start])
            state = path[-1]
        is_missed = self._course.stops[:, None, None] > self._reached
        tries = torch.full_like(self._modes, self._tries, dtype=torch.int32)
        return Solution(torch.cat(recorded).masked_fill(is_missed, math.nan), self._modes, tries)

    def _solve_leg(self, leg: Leg, state: torch.Tensor, marks: list[float]) -> torch.Tensor:
        """The states at its start, at its stops, and at its end if that is no stop."""
        self._leg = leg
        self._time = 0.0
        length = leg.end - leg.start
        stops = self._course.stops[leg.stops] - leg.start
        times, places = torch.cat([stops.new_zeros(1), stops, stops.new_tensor([length])]).unique(return_inverse=True)

        with torch.no_grad():
            self._set_aside(~self(0.0, state).isfinite().all(0), Mode.POSTPONED)
            peaks = torch.maximum(self._peaks, state.abs())
            self._peaks = self._course.with_scale(peaks, leg, self._batch.theta, self._limits.tolerance)
        options = {"norm": self._excess, "first_step": self._longest_size, "step_t": sorted({*marks, length})}
        self._longest_size = 0.0
        # With these tolerances the norm is given the errors themselves.
        return odeint(self, state, times, rtol=0, atol=1, method="dopri5", options=options)[places]

    def __call__(self, time: torch.Tensor | float, state: torch.Tensor) -> torch.Tensor:
        self._last_time = float(time)
        self._last_state = state
        if not self._running:
            return torch.zeros_like(state)
        slopes = self._course.slopes(self._leg, self._leg.start + self._last_time, state, self._batch.theta)
        return slopes if self._running == len(self._modes) else slopes.masked_fill(self._has_left, 0)

    def callback_step(self, time: torch.Tensor, state: torch.Tensor, size: torch.Tensor) -> None:
        self._time = float(time)
        self._state = state.detach()
        self._wanted_size = float(size)
        self._tries += bool(self._running)
        if self._tries > self._limits.most_tries:
            self._set_aside(~self._has_left, Mode.UNSOLVED)
        elif self._tries % self._stretch == 0:
            now = self._leg.start + self._time
            advance = now - self._time_when_judged
            self._time_when_judged = now
            if self._stretch * (self._course.end - now) > self._most_ahead * advance:
                self._set_aside(~self._has_left, Mode.POSTPONED)

    def callback_accept_step(self, time: torch.Tensor, state: torch.Tensor, size: torch.Tensor) -> None:
        self._peaks = torch.maximum(self._peaks, self._last_state.detach().abs().masked_fill_(self._has_left, 0))
        self._longest_size = min(max(self._longest_size, self._wanted_size), self._course.end)
        if self._waits_for_all and self._running:
            self.visits.append(Visit(self._leg, self._leg.start + self._time, float(size), self._state))

    @torch.no_grad()
    def _excess(self, errors: torch.Tensor) -> torch.Tensor:
        """The worst error over what is allowed. The method's last stage was at the end of the step."""
        limits = self._limits
        sizes = torch.maximum(self._state.abs(), self._last_state.abs())
        highest = torch.maximum(self._peaks, sizes).amax(0)
        allowed = allowed_error(sizes, self._peaks, highest, limits.tolerance, limits.floor) + _TINY
        excesses = self._excess_of_each(errors, allowed)
        worst = float(excesses.max())

        size = self._last_time - self._time
        clock = abs(self._course.dynamics.origin) + self._leg.start + self._time
        if worst > 1 and size < _BRIEF * clock:
            excesses = self._excess_of_each(errors, allowed + self._errors_of_rounded_times(clock))
            worst = float(excesses.max())

        # A step is also tiny after one that happened to end just short of a mark, but then its error is too.
        if worst > _NEGLIGIBLE and self._wanted_size < max(_LEAST_ADVANCE * self._time, _TINY):
            self._set_aside(excesses >= _NEAR_THE_WORST * worst, Mode.POSTPONED)
        elif worst > _LIMITING and not self._waits_for_all:
            self._lose_patience_with(excesses >= _NEAR_THE_WORST * worst)
        if not self._last_state.sum().isfinite() and not self._last_state.isfinite().all():
            return errors.new_tensor(_UNACCEPTABLE)  # torchdiffeq refuses it, even in a path that has left
        return excesses.masked_fill_(self._has_left, 0).max()

    def _excess_of_each(self, errors: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
        excesses = (errors.abs() / allowed).amax(0).nan_to_num_(_UNACCEPTABLE, _UNACCEPTABLE)
        return excesses.masked_fill_(self._has_left, 0)

    def _errors_of_rounded_times(self, clock: float) -> torch.Tensor:
        """No step can undo them. Both the time in the leg and f's own clock are rounded."""
        first, last = (
            self._course.slopes(self._leg, self._leg.start + time, self._state, self._batch.theta)
            for time in (self._time, self._last_time)
        )
        return _ROUNDING * (self._time * first.abs() + clock * (last - first).abs()).nan_to_num_(posinf=0)

    def _lose_patience_with(self, is_limiting: torch.Tensor) -> None:
        if is_limiting.sum() > _FEW * self._running:
            self._patience += _PATIENCE_EARNED
        elif self._patience >= 1:
            self._patience -= 1
        else:
            self._set_aside(is_limiting, Mode.POSTPONED)

    def _set_aside(self, paths: torch.Tensor, mode: Mode) -> None:
        """Their slopes are zero from here on."""
        leaving = paths & ~self._has_left
        self._modes[leaving] = mode
        self._reached[leaving] = self._leg.start + self._time
        self._has_left = self._has_left | leaving
        self._running -= int(leaving.sum())
