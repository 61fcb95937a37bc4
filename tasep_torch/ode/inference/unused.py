"""A prior that is too long would go unnoticed, with every parameter out of place. So the last must be used."""

import torch

from ...core.random import Random
from .posterior import Posterior

_TRIAL_POINTS = 16
_TRIAL_TIMES = 50


def require_last_parameter_used(posterior: Posterior, random: Random) -> None:
    """By f, by an initial state or by the likelihood. It is, if making it NaN changes one of them."""
    points = random.normal(posterior.prior.size, _TRIAL_POINTS)
    state, theta = posterior.unpack(points)
    spoilt_theta = torch.cat([theta[:-1], theta[-1:] * torch.nan])
    dynamics = posterior.dynamics
    times = posterior.likelihood.times

    spacing = max(len(times) // _TRIAL_TIMES, 1)
    for time in [*times[::spacing], times[-1]]:
        if not torch.equal(dynamics.slope(time, state, theta), dynamics.slope(time, state, spoilt_theta)):
            return
    if not torch.equal(state, dynamics.completed(state, spoilt_theta)):
        return
    rising_path = (1 + state.abs()) * (1 + times / times[-1])[:, None, None, None]
    nuisance = points[posterior.layout.nuisance]
    residuals, spoilt = (posterior.likelihood.residuals(rising_path, some, nuisance) for some in (theta, spoilt_theta))
    if not torch.equal(residuals, spoilt):
        return
    raise ValueError(f"prior has {len(theta)} entries, but f never uses the last; pass one for each parameter.")
