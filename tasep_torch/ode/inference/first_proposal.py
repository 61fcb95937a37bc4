"""The proposal from which a pilot sets out."""

import math

import torch

from ...core.random import Random
from ...mcmc.logits import Logits
from ...mcmc.proposal import Proposal
from ...mcmc.straightening import Straightening
from ..priors.parts import Known, Unknown
from .multistart import Modes
from .posterior import Posterior

_TRIAL_DRAWS = 128  # by which coordinates are compared


def first_proposal(posterior: Posterior, modes: Modes, random: Random) -> Proposal:
    """Laplace's approximation, in the coordinates in which it is best."""
    laplace = modes.laplace_approximation()
    mode = modes.points[0]
    log_scale = torch.zeros_like(mode)
    log_scale[posterior.layout.ode] = posterior.prior.log_scale[posterior.layout.ode]  # the rest lie on no ridge
    logits = _logits([*posterior.theta_prior.parts, *posterior.initial_prior.parts])
    straightening = Straightening(mode, log_scale, logits, rates=posterior.theta_prior.size)
    normal_draws = mode[:, None] + laplace.roots[0] @ random.normal(len(mode), _TRIAL_DRAWS)
    return Proposal.of(laplace, straightening.most_normal(normal_draws, posterior))


def _logits(parts: list[Known | Unknown]) -> Logits | None:
    """Of the values that lie on an interval, if any do."""
    at_zero, at_one = torch.cat([_logits_at_zero_and_one(part) for part in parts]).T
    (rows,) = (at_one - at_zero).isfinite().nonzero(as_tuple=True)
    return Logits(rows, centre=at_zero[rows, None], width=(at_one - at_zero)[rows, None]) if len(rows) else None


def _logits_at_zero_and_one(part: Known | Unknown) -> torch.Tensor:
    """[coordinates, 2]. They are not finite unless the coordinate has a value to itself, which is bounded both ways."""
    if isinstance(part, Known) or part.size < part.shape.numel():
        return part.log_scale.new_full((part.size, 2), math.nan)
    values = part.rows(part.log_scale.new_tensor([-math.inf, 0, 1, math.inf]).expand(part.size, -1))
    low = values[:, :1]
    high = values[:, 3:]
    return ((values[:, 1:3] - low) / (high - low)).logit()
