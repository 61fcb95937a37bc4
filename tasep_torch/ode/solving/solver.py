"""The solver that the rest of the package calls."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from ...core import devices
from ..dynamics import Dynamics
from . import fallback
from .records import Mode, Settings
from .schedule import Batch, Schedule, Solution
from .tracing import Trace, Untraceable, trace

MOST_STEPS = 10**6  # of a path, beside one for each stop

_TRIAL_TIMES = 3  # at which the trace is checked against f
_TRIAL_SHIFTS = (0.0, 0.37, 1.3)  # of the example's states, as shares of their sizes: a zero could hide a term


@dataclass
class _Compiled:
    """What is known of f. All the solvers of one call share it."""

    trace: Trace | None
    obstacle: str | None = None  # why there is no trace
    has_stiff_step: bool = False  # it is compiled only once a path needs it


@dataclass(frozen=True)
class Solver:
    """Gives an ODE's states at fixed times. It starts at the origin of its dynamics, from which those times count."""

    dynamics: Dynamics
    times: torch.Tensor
    schedule: Schedule
    tolerance: float  # the relative error of one step, as `step` defines it
    most_steps: int
    _compiled: _Compiled = field(repr=False)

    @staticmethod
    def of(
        dynamics: Dynamics, times: torch.Tensor, state: torch.Tensor, theta: torch.Tensor, tolerance: float
    ) -> "Solver":
        """`state`, [states], and θ, [parameters], are an example that f is known to take."""
        shifts = state.new_tensor(_TRIAL_SHIFTS)[:, None]
        sizes = torch.where(state == 0, torch.linspace(1, 2, len(state), **devices.like(state)), state)
        moments = dynamics.origin + times.max() * torch.linspace(1 / math.pi, 1 / math.sqrt(1.1), _TRIAL_TIMES).to(
            times
        )
        try:
            compiled = _Compiled(trace(dynamics.f, moments, state + shifts * sizes, theta.repeat(len(shifts), 1)))
        except Untraceable as obstacle:
            compiled = _Compiled(None, str(obstacle))
        return Solver(dynamics, times, Schedule.of(dynamics, times, len(state)), tolerance, MOST_STEPS, compiled)

    @property
    def obstacle(self) -> str | None:
        """Why f is not compiled, as a clause about it. None if it is."""
        return self._compiled.obstacle

    def at(self, times: torch.Tensor) -> Self:
        """The same solver, for other times."""
        return replace(self, times=times, schedule=Schedule.of(self.dynamics, times, self.schedule.doses.shape[1]))

    def solve(self, initial: torch.Tensor, theta: torch.Tensor) -> Solution:
        """From initial states [states, series, chains] and θ [parameters, chains], or [parameters, series, chains].

        The solution's states are [times, states, series, chains], and its other fields are [series, chains].
        """
        shape = initial.shape[1:]
        if theta.ndim == 2:
            theta = theta[:, None]
        dose_column = torch.arange(self.schedule.doses.shape[2], device=initial.device)[:, None]
        batch = Batch(initial.flatten(1), theta.expand(-1, *shape).flatten(1), dose_column.expand(shape).flatten())
        solution = self._solve(batch)
        stop_of_time = self.schedule.stop_of_time
        states = solution.states if stop_of_time is None else solution.states[stop_of_time]
        return Solution(states.unflatten(-1, shape), solution.modes.view(shape), solution.tries.view(shape))

    def _solve(self, batch: Batch) -> Solution:
        most_tries = self.most_steps + len(self.schedule.stops)
        if self._compiled.trace is not None:
            settings = Settings.of(self.dynamics.origin, self.tolerance, most_tries)
            try:
                return self._solve_compiled(self._compiled.trace, batch, settings, may_postpone=True)
            except Untraceable as obstacle:  # the stiff step is too large
                self._compiled.trace = None
                self._compiled.obstacle = str(obstacle)
        return fallback.solve(self.dynamics, self.schedule, batch, self.tolerance, most_tries)

    def _solve_compiled(self, traced: Trace, batch: Batch, settings: Settings, may_postpone: bool) -> Solution:
        """A path takes the same steps in any batch, so those that a pass sets aside can be solved afresh."""
        solution = _back_end(batch.initial.device).solve(
            traced, self.schedule, batch, settings, with_stiff=self._compiled.has_stiff_step, may_postpone=may_postpone
        )
        (unfinished,) = (solution.modes >= Mode.POSTPONED).nonzero(as_tuple=True)
        if len(unfinished):
            modes, order = solution.modes[unfinished].sort()  # so that stiff paths share their groups
            unfinished = unfinished[order]
            self._compiled.has_stiff_step |= bool(modes[-1] == Mode.AWAITS_STIFF_STEP)
            solution.put(unfinished, self._solve_compiled(traced, batch.take(unfinished), settings, may_postpone=False))
        return solution


def _back_end(device: torch.device) -> Any:
    """Numba and Triton are each imported only when they are needed."""
    if devices.runs_on_triton(device):
        from . import gpu

        return gpu
    from . import cpu

    return cpu
