"""Solve the paths that are stiff, slow or failing, with SciPy's LSODA, which chooses its own method.

A group of paths is one system with a banded Jacobian. LSODA's norm is the maximum, so each path's error is controlled.
"""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.integrate import LSODA

from .allowances import allowed_error
from .course import Course, Leg, Limits
from .records import Mode
from .schedule import Batch, Solution

_TIGHTER = 0.1  # a multistep method makes more error than Dormand-Prince at the same tolerance
_LEAST_TOLERANCE = 2.5e-14  # that SciPy takes
_TINY = 1e-100

# The terms of f cannot be seen. So once rounding in them seems to hold a group up, each state is allowed this error.
_ROUNDING_BY_OWN_PEAK = 1e-15
_ROUNDING_BY_HIGHEST_PEAK = 1e-18
_HELD_UP = 20_000  # steps that the pace foretells

_LEAST_ADVANCE = 1e-13  # of the time, by a step that has not stalled
_SUDDEN = 1e-8  # of the time. A state that grows by its own size this soon, when the steps stall, is blowing up.
_SHRINKING = 0.1  # of a step that left the domain of f

# An implicit step may have no solution across a jump in the state, so LSODA can creep along it for ever.
_STEPS_BETWEEN_PUSHES = 32
_PUSH = 4  # times its step: the size of an Euler step that takes it across
_PUSH_EXCESS = 100  # times the allowed error, which that may make
_CROSSED = 0.1  # times the allowed error, from which a path is taken to have crossed
_MOST_PUSHES = 10  # in a row. A path that needs more slides along the jump.

# The pace is judged over stretches that double from the first length to the last. Only the last can end a path.
_FIRST_STRETCH = 500
_LAST_STRETCH = 8000


@dataclass
class _Group:
    """Paths that have all come this far."""

    paths: np.ndarray
    state: np.ndarray  # [paths, states]
    leg: int = -1
    time: float = 0.0
    tries: int = 0
    first_step: float | None = None  # of its next run
    allows_rounding: bool = False
    time_when_judged: float = 0.0
    tries_when_judged: int = 0

    def only(self, some: np.ndarray | slice) -> "_Group":
        return replace(self, paths=self.paths[some], state=self.state[some])


class Lsoda:
    """One solve."""

    def __init__(self, course: Course, batch: Batch, limits: Limits) -> None:
        self._course = course
        self._batch = batch
        self._limits = limits
        self._tolerance = max(_TIGHTER * limits.tolerance, _LEAST_TOLERANCE)
        self._stops = course.stops.cpu().numpy()
        self._peaks = np.zeros(batch.initial.T.shape)
        self._states = np.full((len(self._stops), *self._peaks.shape), math.nan)
        self._modes = np.full(len(self._peaks), Mode.STIFF, np.int8)
        self._tries = np.zeros(len(self._peaks), np.int32)
        self._pushes = np.zeros(len(self._peaks), np.int32)

    def solve(self) -> Solution:
        self._states[0] = self._batch.initial.T.cpu().numpy()
        waiting = [_Group(np.arange(len(self._peaks)), self._states[0].copy())]
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "lsoda:")  # of a failed step, which its status also tells
            while waiting:
                group = waiting.pop()
                self._tries[group.paths] = group.tries
                if len(group.paths) and group.time < self._course.end:
                    waiting += self._run(group)
        fields = (self._states.transpose(0, 2, 1), self._modes, self._tries)
        return Solution(*(torch.from_numpy(field).to(self._batch.initial.device) for field in fields))

    def _run(self, group: _Group) -> list[_Group]:
        """Step to the end of a leg, or into trouble. It returns what is left to go on with."""
        leg = self._enter_leg(group)
        start = group.time
        system = _System(self._course, leg, start, self._batch.theta[:, group.paths])
        system(0.0, group.state.ravel())
        if system.is_outside.any():
            return self._without(group, system.is_outside, Mode.BLEW_UP)

        stepper = self._stepper(system, group, leg.end - start)
        earlier_size = 0.0
        while stepper.status == "running":
            if group.tries >= self._limits.most_tries:
                return self._without(group, np.ones(len(group.paths), bool), Mode.UNSOLVED)
            if remedy := self._judge_pace(group):
                return remedy
            elapsed = stepper.t
            stepper.step()
            group.tries += 1
            if system.is_outside.any():
                return self._back_off(group, system.is_outside, system.time_outside - elapsed)
            if stepper.status == "failed" and elapsed == 0:
                return self._halves(group) if group.allows_rounding else [replace(group, allows_rounding=True)]
            if stepper.t - elapsed <= _LEAST_ADVANCE * elapsed and stepper.status != "finished":
                return self._after_stall(group, system(elapsed, group.state.ravel()).reshape(group.state.shape))
            self._record(group, stepper, start, start + stepper.t if stepper.status == "running" else leg.end)
            if group.tries % _STEPS_BETWEEN_PUSHES == 0:
                if stepper.step_size < _PUSH * earlier_size and (pushed := self._push(group, stepper.step_size)):
                    return pushed
                earlier_size = stepper.step_size
        return [group]

    def _enter_leg(self, group: _Group) -> Leg:
        legs = self._course.legs
        if group.leg < 0 or group.time >= legs[group.leg].end:
            group.leg += 1
            doses = legs[group.leg].doses
            if doses is not None:
                group.state = group.state + doses[:, self._batch.series[group.paths]].T.cpu().numpy()
            theta = self._batch.theta[:, group.paths]
            peaks = theta.new_tensor(np.maximum(self._peaks[group.paths], abs(group.state)).T)
            scaled = self._course.with_scale(peaks, legs[group.leg], theta, self._tolerance)
            self._peaks[group.paths] = scaled.T.cpu().numpy()
        return legs[group.leg]

    def _stepper(self, system: "_System", group: _Group, length: float) -> LSODA:
        """Its time counts from where the group is."""
        first_step = group.first_step and min(group.first_step, length)
        group.first_step = None
        band = group.state.shape[1] - 1 if len(group.paths) > 1 else None
        errors = {"rtol": self._tolerance, "atol": self._floors(group).ravel()}
        return LSODA(system, 0, group.state.flatten(), length, first_step, lband=band, uband=band, **errors)

    def _floors(self, group: _Group) -> np.ndarray:
        """The errors that are allowed even in states that are zero."""
        peaks = self._peaks[group.paths]
        highest = peaks.max(1, keepdims=True)
        floors = allowed_error(0, peaks, highest, self._tolerance, self._limits.floor) + _TINY
        if group.allows_rounding:
            floors += _ROUNDING_BY_OWN_PEAK * peaks + _ROUNDING_BY_HIGHEST_PEAK * highest
        return floors

    def _push(self, group: _Group, last_size: float) -> list[_Group]:
        """What to go on with in its place, if Euler's method does better than LSODA."""
        leg = self._course.legs[group.leg]
        size = _PUSH * last_size
        if group.time + size >= self._stops[self._stops > group.time].min(initial=leg.end):
            return []
        system = _System(self._course, leg, group.time, self._batch.theta[:, group.paths])
        slopes = system(0.0, group.state)
        pushed = group.state + size * slopes.reshape(group.state.shape)
        errors = size * abs(system(size, pushed) - slopes).reshape(pushed.shape) / 2
        excesses = (errors / (self._tolerance * abs(group.state) + self._floors(group))).max(1)
        helps = excesses.max() < _PUSH_EXCESS and not system.is_outside.any()
        self._pushes[group.paths] = np.where(helps & (excesses > _CROSSED), self._pushes[group.paths] + 1, 0)
        if not helps:
            return []
        group.time += size
        group.state = pushed
        return self._without(group, self._pushes[group.paths] > _MOST_PUSHES, Mode.UNSOLVED)

    def _record(self, group: _Group, stepper: LSODA, start: float, time: float) -> None:
        time = min(time, self._course.legs[group.leg].end)
        first, last = self._stops.searchsorted([group.time, time], side="right")
        if first < last:
            states = stepper.dense_output()(self._stops[first:last] - start)
            self._states[first:last, group.paths] = states.T.reshape(-1, *group.state.shape)
        group.time = time
        group.state = stepper.y.reshape(group.state.shape).copy()
        self._peaks[group.paths] = np.maximum(self._peaks[group.paths], abs(group.state))

    def _judge_pace(self, group: _Group) -> list[_Group]:
        """What to go on with in its place, if it is too slow."""
        stretch = group.tries - group.tries_when_judged
        if stretch < min(max(group.tries_when_judged, _FIRST_STRETCH), _LAST_STRETCH):
            return []
        ahead = stretch * (self._course.end - group.time) / (group.time - group.time_when_judged + _TINY)
        group.time_when_judged = group.time
        group.tries_when_judged = group.tries
        if ahead > _HELD_UP and not group.allows_rounding:
            return [replace(group, allows_rounding=True)]
        if stretch >= _LAST_STRETCH and group.tries + ahead > self._limits.most_tries:
            return self._halves(group)
        return []

    def _halves(self, group: _Group) -> list[_Group]:
        """LSODA does not say which path holds it up, so that is found by bisection."""
        if len(group.paths) == 1:
            return self._without(group, np.ones(1, bool), Mode.UNSOLVED)
        middle = len(group.paths) // 2
        return [group.only(slice(middle)), group.only(slice(middle, None))]

    def _back_off(self, group: _Group, is_outside: np.ndarray, size: float) -> list[_Group]:
        """A step of this size took these paths outside the domain of f."""
        if size <= _LEAST_ADVANCE * group.time + _TINY:
            return self._without(group, is_outside, Mode.BLEW_UP)
        group.first_step = _SHRINKING * size
        return [group]

    def _after_stall(self, group: _Group, slopes: np.ndarray) -> list[_Group]:
        """Those that are not blowing up go on, with a clock that is fine enough to pass a jump."""
        is_at_new_peak = abs(group.state) >= self._peaks[group.paths]
        is_exploding = is_at_new_peak & (slopes / group.state * _SUDDEN * group.time > 1)
        group.allows_rounding |= not is_exploding.any()
        return self._without(group, is_exploding.any(1), Mode.BLEW_UP)

    def _without(self, group: _Group, has_failed: np.ndarray, mode: Mode) -> list[_Group]:
        self._modes[group.paths[has_failed]] = mode
        self._tries[group.paths] = group.tries
        return [group.only(~has_failed)]


class _System:
    """f for LSODA, which cannot take a NaN. It notes which paths met one, and when."""

    def __init__(self, course: Course, leg: Leg, start: float, theta: torch.Tensor) -> None:
        self._course = course
        self._leg = leg
        self._start = start
        self._theta = theta
        self.is_outside = np.zeros(theta.shape[1], bool)
        self.time_outside = math.inf

    def __call__(self, elapsed: float, flat_state: np.ndarray) -> np.ndarray:
        state = flat_state.reshape(len(self.is_outside), -1)
        on_device = torch.from_numpy(state.T).to(self._theta.device)
        slopes = self._course.slopes(self._leg, self._start + elapsed, on_device, self._theta).cpu().numpy().T
        if not math.isfinite(slopes.sum() + state.sum()):
            is_finite = np.isfinite(slopes) & np.isfinite(state)
            if not self.is_outside.any():
                self.is_outside = ~is_finite.all(1)
                self.time_outside = elapsed
            slopes = np.where(is_finite, slopes, 0)
        return slopes.ravel()
