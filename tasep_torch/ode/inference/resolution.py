"""Data with no noise have no posterior that floating point can hold."""

import torch

from .posterior import Posterior

_RESOLUTION = 1e-12  # of a path: the least relative error that a solver can be held to


def require_noise(posterior: Posterior, mode: torch.Tensor) -> None:
    """Refuse a posterior whose data would notice so small a change in the path at this point, [coordinates]."""
    initial, theta = posterior.unpack(mode[:, None])
    path = posterior.solver.solve(initial, theta).states
    factors = 1 + _RESOLUTION * path.new_tensor([-1, 0, 1])
    nuisance = mode[posterior.layout.nuisance, None]
    below, middle, above = posterior.likelihood.energy_of(path * factors, theta.expand(-1, 3), nuisance.expand(-1, 3))
    squared_change_in_sds = below + above - 2 * middle
    if squared_change_in_sds > 1:
        raise ValueError(
            "The data have no noise to speak of: the best path meets them to within rounding, which no solver can "
            "resolve. Pass sigma as a number, such as a millionth of the data's size."
        )
