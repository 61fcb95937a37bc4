"""A prior that is too long would go unnoticed, with every parameter out of place. So the last must be used."""

import math

import torch

from ...core.random import Random
from .posterior import Posterior

_TRIAL_POINTS = 16
_SPOILERS = (math.nan, math.inf, -math.inf)  # a comparison can hide any one of them


def require_last_parameter_used(posterior: Posterior, random: Random) -> None:
    """By f, as its trace shows, or by an initial state or the likelihood, which then change when it is spoilt."""
    if posterior.solver.may_use_parameter(-1):
        return
    points = random.normal(posterior.prior.size, _TRIAL_POINTS)
    state, theta = posterior.unpack(points)
    times = posterior.likelihood.times
    rising_path = (1 + state.abs()) * (1 + times / times[-1])[:, None, None, None]
    nuisance = points[posterior.layout.nuisance]
    residuals = posterior.likelihood.residuals(rising_path, theta, nuisance)
    for spoiler in _SPOILERS:
        spoilt = torch.cat([theta[:-1], torch.full_like(theta[-1:], spoiler)])
        if not torch.equal(state, posterior.dynamics.completed(state, spoilt)):
            return
        if not torch.equal(residuals, posterior.likelihood.residuals(rising_path, spoilt, nuisance)):
            return
    raise ValueError(f"prior has {len(theta)} entries, but f never uses the last; pass one for each parameter.")
