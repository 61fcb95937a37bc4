"""Check the draws of gradient matching against the true posterior near them, which a few batches of solves reveal.

The true mode is sought from the middle of the draws, and importance sampling about it gives the true spread of θ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from ...core.diagnostics import quantiles, robust_sd
from ...core.random import Random
from ...mcmc.importance_sampling import learn_proposal
from ...mcmc.watch import Watch
from ..checks.solves import Verdict
from ..priors import CentreAndWidth
from .first_proposal import first_proposal
from .multistart import polish
from .posterior import Posterior

_MOST_STEPS = 10_000  # of a path. The check must not take longer than the fit.
_BATCH = 1024

# In true sds, and as the draws' sd over the true one. Intervals that are too wide mislead less than those too narrow.
_NOTABLE_BIAS = 0.5
_NOTABLE_RATIO = 1.5
_WRONG_BIAS = 1.0
_WRONG_RATIO = 0.5
_LAPLACE_ROUGHNESS = 3  # the limits are this much looser where importance sampling fails, and only the mode is known

_REMEDY = "Leave out solver=False, to get the true posterior."


class _TruePoints(NamedTuple):
    points: torch.Tensor  # [coordinates, points]
    roughness: float


def check_against_solver(
    posterior: Posterior, centre: torch.Tensor, theta: torch.Tensor, names: Sequence[str], random: Random
) -> Verdict:
    """`centre` is the draws' middle as a point of the posterior. Their θ, [coordinates, draws], has these names."""
    true = _true_points(posterior.with_most_steps(_MOST_STEPS), centre, random)
    if true is None:
        return Verdict(("The ODE cannot be solved near the draws, so their approximation has not been checked.",))
    found = _middle_and_width(posterior.theta_prior.values(theta))
    wanted = _middle_and_width(posterior.theta_prior.values(true.points[posterior.layout.theta]))
    biases = ((found.centre - wanted.centre) / wanted.width).abs().tolist()  # NaN for a known value
    ratios = (found.width / wanted.width).tolist()

    wrong = []
    notable = []
    for name, bias, ratio in zip(names, biases, ratios, strict=True):
        description = f"{name} is {bias:.1f} sd off and {ratio:.2g} times as wide"
        if bias > _WRONG_BIAS * true.roughness or ratio < _WRONG_RATIO / true.roughness:
            wrong.append(description)
        elif bias > _NOTABLE_BIAS * true.roughness or max(ratio, 1 / ratio) > _NOTABLE_RATIO * true.roughness:
            notable.append(description)
    if wrong:
        return Verdict(failure=f"Gradient matching is far from the true posterior: {'; '.join(wrong)}. {_REMEDY}")
    if notable:
        return Verdict((f"Gradient matching differs from the true posterior: {'; '.join(notable)}. {_REMEDY}",))
    return Verdict()


def _middle_and_width(values: torch.Tensor) -> CentreAndWidth:
    return CentreAndWidth(quantiles(values, 0.5)[..., 0], robust_sd(values))


def _true_points(posterior: Posterior, centre: torch.Tensor, random: Random) -> _TruePoints | None:
    posterior, modes = polish(posterior, centre[None])
    if not modes.energies[0].isfinite():
        return None
    pilot = learn_proposal(posterior, first_proposal(posterior, modes, random), _BATCH, random, Watch(centre[:, None]))
    if pilot.trusted:
        return _TruePoints(pilot.points, roughness=1)
    return _TruePoints(modes.laplace_approximation().draw(_BATCH, random), _LAPLACE_ROUGHNESS)
