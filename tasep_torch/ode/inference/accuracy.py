"""How tight the solver's tolerance must be, so that its error is small beside the noise of the data.

The solver holds every path to one relative tolerance. What that is worth depends on the noise, and on how the ODE
amplifies errors. So some points are solved again far more tightly, and the change in their residuals is the error. Its
size is the root of its sum of squares over all the data, in units of the noise. To first order, an error of size ε
moves no posterior mean by more than ε posterior sds, and by that much only if all of it mimics one parameter.
"""

from typing import NamedTuple

import torch

from ..likelihoods import Likelihood
from .posterior import Posterior, SomeLikelihood

_TIGHTENING = 10  # each costs about 1.5 times the steps
_REFERENCE_TIGHTENING = 100
_TIGHTEST = 2e-12  # its reference is close to rounding


class Accuracy(NamedTuple):
    absolute: float  # the size of the error that is allowed
    relative: float  # and more where the fit is poor: this share of the size of the residuals
    share: float  # of the points that must be within it


def refine_solver(
    posterior: Posterior[SomeLikelihood], points: torch.Tensor, accuracy: Accuracy
) -> Posterior[SomeLikelihood]:
    """The posterior with a tolerance that serves these points, or with the tightest."""
    while posterior.solver.tolerance > _TIGHTEST and not _is_accurate(posterior, points, accuracy):
        posterior = posterior.with_tolerance(posterior.solver.tolerance / _TIGHTENING)
    return posterior


def require_accuracy(
    posterior: Posterior[SomeLikelihood], points: torch.Tensor, accuracy: Accuracy
) -> Posterior[SomeLikelihood]:
    """As `refine_solver`, but it raises if no tolerance is enough."""
    refined = refine_solver(posterior, points, accuracy)
    if refined.solver.tolerance <= _TIGHTEST and not _is_accurate(refined, points, accuracy):
        raise ValueError(
            "No tolerance solves the ODE to within the noise. If the data have almost no noise, pass a small sigma. "
            "If the ODE is chaotic, fit a shorter time."
        )
    return refined


def _is_accurate(posterior: Posterior, points: torch.Tensor, accuracy: Accuracy) -> bool:
    """A point that even the reference cannot solve has no error to measure."""
    nuisance = points[posterior.layout.nuisance]
    reference = posterior.with_tolerance(posterior.solver.tolerance / _REFERENCE_TIGHTENING).residuals(points)
    squared_error = _sum_of_squares(posterior.likelihood, posterior.residuals(points) - reference, nuisance)
    squared_misfit = _sum_of_squares(posterior.likelihood, reference, nuisance)
    is_within = squared_error < accuracy.absolute**2 + accuracy.relative**2 * squared_misfit
    return bool((is_within | ~squared_misfit.isfinite()).double().mean() >= accuracy.share)


def _sum_of_squares(likelihood: Likelihood, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
    """[chains], in units of the noise. The energy is a parabola in the residuals, and this is its second difference."""
    ahead = likelihood.energy(residuals, nuisance)
    behind = likelihood.energy(-residuals, nuisance)
    at_zero = likelihood.energy(0 * residuals, nuisance)
    return ahead + behind - 2 * at_zero
