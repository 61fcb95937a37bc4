"""Solve an ODE for known parameters."""

import torch

from ..core.checks import Data, as_tensor
from ..core.devices import Device, choose_device
from .dynamics import Dynamics
from .solving.solver import Solver
from .systems import RightHandSide

_TOLERANCE = 1e-10  # relative, of each step: far below the noise of any data, and well above rounding


@torch.no_grad()
def solve_ode(f: RightHandSide, times: Data, initial: Data, theta: Data, *, device: Device = None) -> torch.Tensor:
    """Solve dx/dt = f(t, x, θ) for known parameters.

    The method is fourth-order Runge-Kutta, with the step halved until the estimated error is under 1e-8 of each
    state's largest value. That needs a smooth `f`: one that jumps in time may be refused.

    Args:
        f: The right-hand side, as for `fit_ode`.
        times: [times], in any order.
        initial: [states] or [series, states], at the earliest time.
        theta: [parameters]
        device: Where to work. The GPU if there is one.

    Returns:
        The states, [times, states] or [series, times, states].

    Raises:
        ValueError: If the solution blows up, or is too stiff for 20,000 steps.

    Example:
        >>> path = tt.solve_ode(lambda t, x, theta: -theta * x, times=[0, 1, 2], initial=[1.0], theta=[0.5])
        >>> [round(x, 4) for x in path[:, 0].tolist()]
        [1.0, 0.6065, 0.3679]
    """
    device = choose_device(device)
    times = _finite("times", times, most_dimensions=1).to(device)
    initial = _finite("initial", initial, most_dimensions=2).to(device)
    theta = _finite("theta", theta, most_dimensions=1).to(device)
    state = initial.reshape(-1, initial.shape[-1]).T  # [states, series]
    dynamics = Dynamics.starting_at(f, times)
    dynamics.check(state, theta)

    solver = Solver.of(dynamics, times - dynamics.origin, state[:, 0], theta, _TOLERANCE)
    solution = solver.solve(state[..., None], theta[:, None])
    if solution.states.isnan().any():
        raise ValueError("The solution blows up; ask for earlier times.")
    paths = solution.states[..., 0].permute(2, 0, 1)
    return paths.reshape(*initial.shape[:-1], len(times), -1)


def _finite(name: str, data: Data, most_dimensions: int) -> torch.Tensor:
    values = torch.atleast_1d(as_tensor(name, data).double())
    if values.ndim > most_dimensions or not values.numel() or not values.isfinite().all():
        raise ValueError(f"{name} has shape {list(values.shape)}; pass finite numbers in at most {most_dimensions}-D.")
    return values
