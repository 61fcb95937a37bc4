"""Solve an ODE for known parameters."""

import math
import warnings

import numpy as np
import torch

from ..core.checks import Data, as_tensor, number
from ..core.devices import CPU, Device, choose_device, require_memory
from .dynamics import Dynamics
from .events import DosesLike
from .solving.accuracy import Checked, solve_within
from .solving.schedule import Batch
from .solving.solver import Solver
from .solving.watching import Holdings, needing_grad
from .systems import RightHandSide, names_of_states

_FEWEST_PATHS_FOR_A_GPU = 2**14  # a CPU solves fewer in less time than a GPU's kernel takes to compile
_COPIES_OF_THE_RESULT = 5  # that are held while two solves are compared


def solve_ode(
    f: RightHandSide,
    times: Data,
    initial: Data,
    theta: Data,
    *,
    doses: DosesLike | None = None,
    switches: Data | None = None,
    start_time: float | None = None,
    tolerance: float = 1e-8,
    device: Device = None,
) -> torch.Tensor:
    """Solve dx/dt = f(t, x, θ) for known parameters, or for a batch of them.

    `f` is compiled if it can be. Its jumps are found and stepped to, and a stiff path changes method by itself. A path
    that blows up or cannot be solved is NaN from there on, with a warning.

    If `initial`, `theta` or a tensor that `f` holds requires grad, so does the result. Call under `torch.no_grad()` for
    the values alone, which is far quicker.

    Args:
        f: The right-hand side, as for `fit_ode`.
        times: [times], in any order.
        initial: [states] or [..., states], at the start.
        theta: [parameters] or [..., parameters]. Its leading dimensions broadcast with those of `initial`.
        doses: Rows of (time, state, amount), or a list of such rows for each series, which is the last of the leading
            dimensions. Each adds its amount to a state, which is given by its index or its name. The result at the same
            time is the state before the dose.
        switches: The times at which `f` jumps. They are needed only if `f` cannot be compiled.
        start_time: The time of `initial`. The earliest of the times if left out.
        tolerance: The error that is allowed in a state, as a share of its largest value. From 1e-11 to 0.01.
        device: Where the result is, and where the work is done. If left out, the result is on the GPU if there is one,
            and the work is done where it is quickest and where `f` can run.

    Returns:
        The states, [times, states] or [..., times, states].

    Raises:
        ValueError: If every path blows up or cannot be solved.

    Example:
        >>> path = tt.solve_ode(lambda t, x, theta: -theta * x, times=[0, 1, 2], initial=[1.0], theta=[0.5])
        >>> [round(x, 4) for x in path[:, 0].tolist()]
        [1.0, 0.6065, 0.3679]
        >>> tt.solve_ode(lambda t, x, theta: -theta * x, [0, 1, 2], [0.0], [[0.5], [2]], doses=[(0.5, 0, 10)]).shape
        torch.Size([2, 3, 1])
    """
    result_device = choose_device(device)
    tolerance = number("tolerance", tolerance, 1e-11, 0.01)
    time_values = _finite("times", times)
    if time_values.ndim > 1:
        raise ValueError(f"times has shape {list(time_values.shape)}; pass finite numbers in at most 1-D.")
    initial_values = _finite("initial", initial)
    theta_values = _finite("theta", theta)
    shape = _leading_shape(initial_values, theta_values)
    states = initial_values.shape[-1]
    series = shape[-1] if shape else 1
    with torch.no_grad():
        dynamics = Dynamics.starting_at(f, time_values, start_time)
        dynamics = dynamics.with_events(doses, switches, names_of_states(f, states), series)

    is_small = device is None and math.prod(shape) < _FEWEST_PATHS_FOR_A_GPU
    work_device = CPU if is_small else result_device
    _require_room(dynamics, math.prod(shape), len(time_values), states, theta_values.shape[-1], work_device)
    batch = _batch(dynamics, initial_values.to(work_device), theta_values.to(work_device), shape)
    with torch.no_grad():
        example = _example_that_f_takes(dynamics, batch)
        with Holdings() as holdings:  # this is where f runs through all its branches
            solver = Solver.of(dynamics, time_values.to(work_device) - dynamics.origin, *example, tolerance)
        solver = solver.for_one_batch(len(batch.series))
        checked = solve_within(solver, batch, tolerance)
    _report_failures(checked, time_values, shape)

    paths = checked.solution.states
    constants = list(needing_grad([times, doses, switches, start_time]))
    held = holdings.tensors or _unseen_holdings(dynamics, *example)
    if torch.is_grad_enabled() and (constants or held or list(needing_grad([initial, theta]))):
        from .solving.gradients import refusing, with_gradients  # torchdiffeq is slow to import

        batch = _batch(dynamics, _in_graph(initial, work_device), _in_graph(theta, work_device), shape)
        paths = with_gradients(solver, batch, checked, held, tolerance)
        if constants:
            reason = "times, doses, switches or start_time require grad; detach them, or write them into f and theta"
            paths = refusing(paths, reason, constants)
    return paths.permute(2, 0, 1).reshape(*shape, -1, states).to(result_device)


def _finite(name: str, data: Data) -> torch.Tensor:
    values = torch.atleast_1d(as_tensor(name, data).double())
    if not values.numel():
        raise ValueError(f"{name} has shape {list(values.shape)}; pass finite numbers, and at least one.")
    if not values.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinity; pass finite numbers.")
    return values


def _in_graph(data: Data, device: torch.device) -> torch.Tensor:
    """Data that has been checked, with its gradients."""
    if isinstance(data, list | tuple) and list(needing_grad(data)):
        return torch.stack([_in_graph(item, device) for item in data])
    tensor = data if isinstance(data, torch.Tensor) and data.requires_grad else as_tensor("data", data)
    return tensor.to(device, torch.float64)


def _leading_shape(initial: torch.Tensor, theta: torch.Tensor) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(initial.shape[:-1], theta.shape[:-1])
    except ValueError as error:
        raise ValueError(
            f"initial has shape {list(initial.shape)} and theta {list(theta.shape)}, whose leading dimensions do not "
            "broadcast; pass one θ for each start, or theta[:, None] to try each θ from every start."
        ) from error


def _require_room(
    dynamics: Dynamics, paths: int, times: int, states: int, parameters: int, device: torch.device
) -> None:
    dose_times = {dose.time for doses in dynamics.doses for dose in doses}
    stops = times + len(dose_times) + len(dynamics.switches or [])
    numbers = paths * (_COPIES_OF_THE_RESULT * stops * states + 2 * parameters)
    what = f"{paths:,} paths of {states:,} states at {stops:,} times"
    require_memory(numbers * torch.float64.itemsize, device, what, "solve fewer paths at once, or ask for fewer times")


def _batch(dynamics: Dynamics, initial: torch.Tensor, theta: torch.Tensor, shape: tuple[int, ...]) -> Batch:
    paths = math.prod(shape)
    return Batch(
        initial=torch.atleast_1d(initial).expand(*shape, -1).reshape(paths, -1).T,
        theta=torch.atleast_1d(theta).expand(*shape, -1).reshape(paths, -1).T,
        series=torch.arange(paths, device=initial.device) % max(len(dynamics.doses), 1),
    )


def _example_that_f_takes(dynamics: Dynamics, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """The first path's state and θ, on their own device if f works there. It may hold tensors of another."""
    errors = []
    for device in dict.fromkeys([batch.initial.device, CPU, choose_device(None)]):
        state = batch.initial[:, 0].to(device)
        theta = batch.theta[:, 0].to(device)
        try:
            dynamics.check(state[:, None], theta)
        except ValueError as error:
            errors.append(error)
        else:
            return state, theta
    raise errors[0]


def _unseen_holdings(dynamics: Dynamics, state: torch.Tensor, theta: torch.Tensor) -> dict[int, torch.Tensor]:
    """A scripted module hides its weights. Slopes that depend on them stand for them."""
    slopes = dynamics.f(state.new_tensor(dynamics.origin), state[None].clone(), theta[None])
    return {id(slopes): slopes} if slopes.requires_grad else {}


def _report_failures(checked: Checked, times: torch.Tensor, shape: tuple[int, ...]) -> None:
    states = checked.solution.states
    (failed,) = states[int(times.argmax())].isnan().any(0).nonzero(as_tuple=True)
    if not len(failed):
        return
    first = int(failed[0])
    is_missing = states[..., first].isnan().any(1).cpu()
    cause = _cause_of_failure(checked, first, time=float(times.cpu()[is_missing].min()))
    if len(failed) == math.prod(shape):
        raise ValueError(f"The solution {cause}.")
    index = [int(place) for place in np.unravel_index(first, shape)]
    message = f"{len(failed):,} of {math.prod(shape):,} paths failed, and are NaN from there on. The first, {index},"
    warnings.warn(f"{message} {cause}.", RuntimeWarning, stacklevel=3)


def _cause_of_failure(checked: Checked, path: int, time: float) -> str:
    if checked.is_too_sensitive[path]:
        return (
            f"is too sensitive to be found to the tolerance at time {time:.10g}, as a chaotic one is; "
            "ask for earlier times, or pass a larger tolerance"
        )
    if checked.solution.blew_up[path]:
        return (
            f"blows up, or reaches states at which f is not finite, by time {time:.10g}; "
            "check that f is finite at the start, or ask for earlier times"
        )
    return (
        f"needs too many steps to reach time {time:.10g}, as when it oscillates very fast or f keeps switching back "
        "and forth; ask for earlier times, or smooth the switch"
    )
