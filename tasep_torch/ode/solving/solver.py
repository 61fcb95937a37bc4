"""The solver that the rest of the package calls."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import torch

from ...core import devices
from ...core.user_warnings import warn_user
from ..dynamics import Dynamics
from .course import Course, Limits
from .graph import STATE, dependence, needed_for
from .records import Mode, Settings
from .scan import SCAN_CELLS, is_coarse, landmark_times, reads_time, scan_over, scanned_times
from .schedule import Batch, Schedule, Solution
from .signals import trace_with_signals
from .tracing import Trace, Untraceable, trace

MOST_STEPS = 10**6  # of a path, beside one for each stop

_TRIAL_TIMES = (1 / math.pi, 2 / math.pi, 3 / math.pi)  # as shares of the span, at which the trace is checked against f
_TRIAL_SHIFTS = (0.0, 0.37, 1.3)  # of the example's states, as shares of their sizes: a zero could hide a term
_COARSE_TOLERANCE = 1e-7  # the finest that an f in float32 allows. Its trace has no such rounding.
_BARELY_LATER = 1 + 1e-5  # than the last sample of f, so that the samples still serve

# A graph with more operations on the states takes longer to compile than fewer paths take to solve without it.
_LARGE_GRAPH = 1500
_FEW_PATHS = 1000


@dataclass
class _Compiled:
    """What is known of f. All the solvers of one call share it."""

    trace: Trace | None
    state: torch.Tensor  # with θ, an example that f takes, on a device where it works
    theta: torch.Tensor
    end: float = math.inf  # how long this holds, if it comes from samples of f over time
    obstacle: str | None = None  # why f is not compiled
    scanned_times: list[float] = field(default_factory=list)  # to step to, if there is no trace
    is_coarse: bool = False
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
        """`state`, [states], and θ, [parameters], are an example that f is known to take, on their device.

        The paths are solved on the device of the times.
        """
        sizes = torch.where(state == 0, torch.linspace(1, 2, len(state), **devices.like(state)), state)
        x = state + state.new_tensor(_TRIAL_SHIFTS)[:, None] * sizes
        theta = theta.repeat(len(x), 1)
        end = float(times.max())
        moments = dynamics.origin + end * state.new_tensor(_TRIAL_TIMES)
        compiled = _compile(dynamics, end, moments, x, theta)
        compiled.is_coarse = is_coarse(dynamics.f, moments[0], x[1:], theta[1:])  # the example may lie on a kink
        return Solver(dynamics, times, Schedule.of(dynamics, times, len(state)), tolerance, MOST_STEPS, compiled)

    @property
    def obstacle(self) -> str | None:
        """Why f is not compiled, as a clause about it. None if it is."""
        return self._compiled.obstacle

    def may_use_parameter(self, index: int) -> bool:
        """False only if f's trace shows that no slope depends on it."""
        traced = self._compiled.trace
        if traced is None:
            return True
        operands = [operand for node in needed_for(traced.slopes) for operand in node.operands]
        return traced.theta[index] in [*operands, *traced.slopes]

    def at(self, times: torch.Tensor) -> "Solver":
        """The same solver, for other times. If f was sampled over time, it is sampled again as far as they go."""
        if times.max() > self._compiled.end * _BARELY_LATER:
            return self._sampled_again(self.dynamics, times)
        return replace(self, times=times, schedule=Schedule.of(self.dynamics, times, self.schedule.doses.shape[1]))

    def restarted(self, origin: float, times: torch.Tensor) -> "Solver":
        """The same solver, from another time on the user's clock, from which these times count."""
        dynamics = replace(self.dynamics, origin=origin)
        if self._compiled.end < math.inf:
            return self._sampled_again(dynamics, times)
        return replace(self, dynamics=dynamics).at(times)

    def _sampled_again(self, dynamics: Dynamics, times: torch.Tensor) -> "Solver":
        solver = Solver.of(dynamics, times, self._compiled.state, self._compiled.theta, self.tolerance)
        return replace(solver, most_steps=self.most_steps)

    def for_one_batch(self, paths: int) -> Self:
        """It does not compile a large f for a few paths, unless only the compiled step would find its switches."""
        traced = self._compiled.trace
        nodes = [node for node in needed_for(traced.slopes if traced else []) if node.depends_on & STATE]
        switches = [node for node in nodes if node.operation in ("jump", "floor")]
        has_thresholds = any(dependence(*switch.operands[:2]) & STATE for switch in switches)
        if paths >= _FEW_PATHS or len(nodes) <= _LARGE_GRAPH or has_thresholds:
            return self
        return replace(self, _compiled=replace(self._compiled, obstacle="it is too large to be worth compiling"))

    def solve(self, initial: torch.Tensor, theta: torch.Tensor) -> Solution:
        """From initial states [states, series, chains] and θ [parameters, chains], or [parameters, series, chains].

        The solution's states are [times, states, series, chains], and its other fields are [series, chains].
        """
        shape = initial.shape[1:]
        if theta.ndim == 2:
            theta = theta[:, None]
        dose_column = torch.arange(self.schedule.doses.shape[2], device=initial.device)[:, None]
        batch = Batch(initial.flatten(1), theta.expand(-1, *shape).flatten(1), dose_column.expand(shape).flatten())
        solution = self.solve_batch(batch)
        return Solution(solution.states.unflatten(-1, shape), solution.modes.view(shape), solution.tries.view(shape))

    def solve_batch(self, batch: Batch) -> Solution:
        """The solution's states are [times, states, paths]."""
        solution = self._solve_to_stops(batch)
        return solution._replace(states=self.schedule.at_times(solution.states))

    @property
    def limits(self) -> Limits:
        """For a solver that calls f itself."""
        tolerance = max(self.tolerance, _COARSE_TOLERANCE) if self._compiled.is_coarse else self.tolerance
        most_tries = self.most_steps + len(self.schedule.stops) + len(self._compiled.scanned_times)
        floor = Settings.of(self.dynamics.origin, tolerance, most_tries, self.dynamics.logarithms_matter).floor
        return Limits(tolerance, cast(float, floor), most_tries)

    def course(self, theta: torch.Tensor) -> Course:
        """For a solver that calls f itself, with any of these θ, [parameters, paths]."""
        switches = self._compiled.scanned_times
        if self._compiled.trace is not None:
            switches = landmark_times(self._compiled.trace, theta, self.dynamics.origin, float(self.times.max()))
        return Course.of(self.dynamics, self.schedule, switches, self._compiled.state.device)

    def _solve_to_stops(self, batch: Batch) -> Solution:
        if self._compiled.trace is not None and self.obstacle is None:
            dynamics = self.dynamics
            settings = Settings.of(dynamics.origin, self.tolerance, self.limits.most_tries, dynamics.logarithms_matter)
            try:
                return self._solve_compiled(self._compiled.trace, batch, settings, may_postpone=True)
            except Untraceable as obstacle:  # the stiff step is too large
                self._compiled.obstacle = str(obstacle)
        from . import fallback  # torchdiffeq and SciPy's solvers are slow to import

        solution = fallback.solve(self.course(batch.theta), batch.to(self._compiled.state.device), self.limits)
        return Solution(*(part.to(self.times.device) for part in solution))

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


def _compile(dynamics: Dynamics, end: float, moments: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> _Compiled:
    """From f's code if it can, or else with samples of what the time does in it."""
    f = dynamics.f
    try:
        return _Compiled(trace(f, moments, x, theta), x[0], theta[0])
    except Untraceable as error:
        obstacle = str(error)
    if end == 0 or not reads_time(f, moments[0], x, theta):
        return _Compiled(None, x[0], theta[0], end=math.inf if end else 0, obstacle=obstacle)

    scan = scan_over(dynamics, end)
    try:
        compiled = _Compiled(trace_with_signals(f, moments, x, theta, scan), x[0], theta[0], end)
        finding = f"f is compiled from samples over time, because {obstacle}"
    except Untraceable:
        found = scanned_times(f, x, theta, scan) - dynamics.origin
        compiled = _Compiled(None, x[0], theta[0], end, obstacle, found.tolist())
        finding = f"f is not compiled, because {obstacle}"
    if dynamics.switches is None:
        _warn_of_hidden_switches(finding, end / SCAN_CELLS)
    return compiled


def _warn_of_hidden_switches(finding: str, shortest: float) -> None:
    warn_user(
        f"{finding}. So a pulse in it that is briefer than {shortest:.2g} cannot be found; "
        "pass the times at which f jumps as switches=, or switches=[] if it has none.",
        RuntimeWarning,
    )


def _back_end(device: torch.device) -> Any:
    """Numba and Triton are each imported only when they are needed."""
    if devices.runs_on_triton(device):
        from . import gpu

        return gpu
    from . import cpu

    return cpu
