"""Solve an ODE for known parameters."""

import torch

from ..core.checks import Data, as_tensor
from ..core.devices import Device, choose_device
from .dynamics import Dynamics
from .systems import RightHandSide


@torch.no_grad()
def solve_ode(f: RightHandSide, times: Data, initial: Data, theta: Data, *, device: Device = None) -> torch.Tensor:
    """The states at these times, to a relative error of about 1e-8: [times, states] or [series, times, states].

    Args:
        f: As for `fit_ode`.
        times: [times], in any order.
        initial: [states] or [series, states], at the earliest time.
        theta: [parameters]
        device: Where to work. The GPU if there is one.
    """
    device = choose_device(device)
    given = {"times": (times, 1), "initial": (initial, 2), "theta": (theta, 1)}
    clock, start, parameters = (_finite(name, *entry).to(device) for name, entry in given.items())
    state = start.reshape(-1, start.shape[-1]).T
    distinct, order = clock.unique(return_inverse=True)
    dynamics = Dynamics(f, float(distinct[0]))
    dynamics.check(state, parameters)
    path = dynamics.solve_closely(distinct - distinct[0], state[..., None], parameters[:, None], 1e-8)[order, ..., 0]
    return path.permute(2, 0, 1).reshape(*start.shape[:-1], len(clock), -1)


def _finite(name: str, data: Data, most_dimensions: int) -> torch.Tensor:
    values = torch.atleast_1d(as_tensor(name, data).double())
    if values.ndim > most_dimensions or not values.numel() or not values.isfinite().all():
        raise ValueError(f"{name} has shape {list(values.shape)}; pass finite numbers in at most {most_dimensions}-D.")
    return values
