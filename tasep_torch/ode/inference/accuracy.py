"""How many steps the solver needs, so that its error is small beside the noise of the data.

The error of the residuals at a point is estimated by comparing two grids. Its size is the root of its sum of squares
over all the data, in units of the noise. To first order, an error of size ε moves no posterior mean by more than ε
posterior sds, and by that much only if all of it mimics one parameter.

This is a check and not a guarantee. It looks only at the points that it is given. So it can tell that a sampler was
drawn into a region by the solver's error, but not that it was kept out of one.
"""

import math
from typing import NamedTuple

import torch

from ..likelihoods import Likelihood
from ..solvers import MOST_STEPS, RK4, refinements
from .posterior import Posterior, SomeLikelihood

_GROWTH = 1.5  # of the steps at each refinement. A larger factor needs fewer tries, and overshoots more.


class Tolerance(NamedTuple):
    absolute: float  # the size of the error that is allowed
    relative: float  # and more where the fit is poor: this share of the size of the residuals
    share: float  # of the points that must be within it


def refine_solver(
    posterior: Posterior[SomeLikelihood], points: torch.Tensor, tolerance: Tolerance, most_steps: int = MOST_STEPS
) -> Posterior[SomeLikelihood]:
    """The posterior with enough steps for these points. It has over `most_steps` if those were not enough."""
    nuisance = points[posterior.layout.nuisance]
    solver = posterior.solver
    for residuals in refinements(
        solver,
        finer=lambda coarse: RK4.aligned_with(coarse.times, math.ceil(_GROWTH * coarse.steps)),
        compute=lambda trial: posterior.with_solver(trial).residuals(points),
        most_steps=most_steps,
    ):
        squared_error = _sum_of_squares(posterior.likelihood, residuals.coarse_error, nuisance)
        squared_misfit = _sum_of_squares(posterior.likelihood, residuals.fine, nuisance)
        is_accurate = squared_error < tolerance.absolute**2 + tolerance.relative**2 * squared_misfit
        if is_accurate.double().mean() >= tolerance.share:
            break
        solver = residuals.fine_solver
    return posterior.with_solver(solver)


def require_accuracy(
    posterior: Posterior[SomeLikelihood], points: torch.Tensor, tolerance: Tolerance
) -> Posterior[SomeLikelihood]:
    """As `refine_solver`, but it raises if no number of steps is enough."""
    refined = refine_solver(posterior, points, tolerance)
    if refined.solver.steps > MOST_STEPS:
        raise ValueError(
            f"{MOST_STEPS:,} steps do not solve the ODE to within the noise. If the data have almost no noise, pass a "
            "small sigma. If the ODE is stiff or chaotic, fit a shorter time, or narrow the priors of fast rates."
        )
    return refined


def _sum_of_squares(likelihood: Likelihood, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
    """[chains], in units of the noise. The energy is a parabola in the residuals, and this is its second difference."""
    ahead = likelihood.energy(residuals, nuisance)
    behind = likelihood.energy(-residuals, nuisance)
    at_zero = likelihood.energy(0 * residuals, nuisance)
    return ahead + behind - 2 * at_zero
