"""Give a solution its gradients, by solving again with torchdiffeq while autograd records each step.

Where a gradient would be wrong the values still stand, and it is `backward()` that raises.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from ...core.devices import require_memory
from ..systems import RightHandSide
from .accuracy import Checked
from .course import Course, Limits
from .lockstep import Lockstep, Visit
from .records import Mode
from .schedule import Batch
from .solver import Solver
from .watching import Audit, NoGradient, Replacing, lost_in

_MOST_STEPS_AHEAD = 10_000
_NUMBERS_PER_STEP = 100  # that autograd keeps, for each state of each path
_NUDGE = 1e-3  # of what requires grad, for the neighbouring paths
_AGREEMENT = 1000  # times the tolerance, between the two solvers


def with_gradients(
    solver: Solver, batch: Batch, checked: Checked, held: Mapping[int, torch.Tensor], tolerance: float
) -> torch.Tensor:
    """The solution's states, [times, states, paths], as a function of the batch and of the tensors that f holds."""
    states = checked.solution.states
    sources = [batch.initial, batch.theta, *held.values()]
    has_failed = states.isnan().any(1).any(0)
    (solved,) = (~has_failed).nonzero(as_tuple=True)
    solver = replace(solver, tolerance=checked.step_tolerance)
    try:
        recorded = _recorded(solver, batch.take(solved), held)
    except NoGradient as error:
        return refusing(states, str(error), sources)

    differences = (recorded.detach() - states[..., solved]).abs()
    agrees = (
        (differences <= _AGREEMENT * max(tolerance, solver.limits.tolerance) * checked.peaks[:, solved]).all(1).all(0)
    )
    states = states.index_add(2, solved, recorded - recorded.detach())
    states = refusing(states, "a path failed; leave it out, as in paths[solved]", sources, paths=has_failed)
    reason = "torchdiffeq finds another path, as when it steps over a pulse; pass the times of the pulse as switches="
    return refusing(states, reason, sources, paths=solved[~agrees])


def refusing(
    states: torch.Tensor, reason: str, sources: Sequence[torch.Tensor], paths: torch.Tensor | slice = slice(None)
) -> torch.Tensor:
    """The same states. To ask for the gradient of these paths, by any of the sources, is an error."""
    return _Refusal.apply(states, reason, paths, *sources)


class _Refusal(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: torch.Tensor, reason: str, paths: Any, *sources: torch.Tensor) -> torch.Tensor:
        context.reason = reason
        context.paths = paths
        return states.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if gradient[..., context.paths].any():
            raise RuntimeError(f"solve_ode has no gradient here, because {context.reason}.")
        return gradient, *[None] * (len(context.needs_input_grad) - 1)


def _recorded(solver: Solver, batch: Batch, held: Mapping[int, torch.Tensor]) -> torch.Tensor:
    course = solver.course(batch.theta)
    batch = batch.to(course.stops.device)
    marks = _steps_of_neighbours(course, batch, held, solver.limits)
    size = len(marks) * _NUMBERS_PER_STEP * batch.initial.nbytes
    remedy = "solve fewer paths at once, or under torch.no_grad()"
    require_memory(size, batch.initial.device, f"The gradients of {len(marks):,} steps", remedy)

    lockstep = Lockstep(course, batch, solver.limits, most_ahead=_MOST_STEPS_AHEAD, waits_for_all=True)
    try:
        solution = lockstep.solve(marks)
    except RuntimeError as error:
        raise NoGradient(f"f fails on tensors that require grad ({error}); write it with torch's operations") from error
    _audit(course, batch.theta, lockstep.visits)
    if (solution.modes != Mode.EXPLICIT).any():
        raise NoGradient(
            f"a path is too stiff or too long for {_MOST_STEPS_AHEAD:,} explicit steps; "
            "take finite differences over a batch of θ"
        )
    return solver.schedule.at_times(solution.states).to(solver.times.device)


def _steps_of_neighbours(course: Course, batch: Batch, held: Mapping[int, torch.Tensor], limits: Limits) -> list[float]:
    """The middles of the steps that nearby paths need.

    A gradient is as accurate as the steps are for such paths. A path's own steps may be far too long, as at rest.
    """
    generator = torch.Generator().manual_seed(0)

    def nudged(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.requires_grad:
            return tensor
        tensor = tensor.detach()
        shares = _NUDGE * (1 + torch.rand(tensor.shape, generator=generator, device="cpu").to(tensor))
        return tensor + shares * torch.where(tensor == 0, 1, tensor)

    replacing = Replacing({key: nudged(tensor) for key, tensor in held.items()})
    neighbours = Batch(*map(nudged, batch))
    if held:
        course = course._replace(dynamics=replace(course.dynamics, f=_under(replacing, course.dynamics.f)))
    lockstep = Lockstep(course, neighbours, limits, most_ahead=_MOST_STEPS_AHEAD, waits_for_all=True)
    with torch.no_grad():
        lockstep.solve()
    return [visit.time + visit.size / 2 for visit in lockstep.visits]


def _under(mode: Replacing, f: RightHandSide) -> RightHandSide:
    def slopes(time: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        with mode:
            return f(time, x, theta)

    return slopes


def _audit(course: Course, theta: torch.Tensor, visits: Sequence[Visit]) -> None:
    audit = Audit()
    for visit in visits:
        time = theta.new_tensor(course.clock(visit.leg, visit.time))
        x = visit.state.T.detach().requires_grad_().clone()
        parameters = theta.T
        with audit:
            slopes = course.dynamics.f(time, x, parameters)
        if audit.has_left_grad_mode and not slopes.requires_grad:
            raise NoGradient(lost_in("torch.no_grad"))
