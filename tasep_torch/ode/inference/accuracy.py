"""How tight the solver's tolerance must be, so that its error is small beside the noise of the data.

The solver holds every path to one relative tolerance. What that is worth depends on the noise, and on how the ODE
amplifies errors. So some points are solved again far more tightly, and the change is the error.

- `refine_solver` takes any points, and measures their residuals: the root of the sum of squares of the error over all
  the data, in units of the noise. To first order, an error of size ε moves no posterior mean by more than ε posterior
  sds, and by that much only if all of it mimics one parameter.
- `without_bias` takes draws from the posterior, whose energies show how far the means and sds really move.
"""

from typing import NamedTuple

import torch

from ..likelihoods import Likelihood
from .cancellation import require_no_cancellation
from .posterior import Posterior, SomeLikelihood

_TIGHTENING = 10  # each costs about 1.5 times the steps
_FINE_TIGHTENING = 4  # where a whole run will pay for it
_REFERENCE_TIGHTENING = 100
_TIGHTEST = 2e-12  # its reference is close to rounding
_ROUNDING = 1e-14  # of a state, after many steps
_LEAST_SOLVER_ERROR = 1e-10  # of a state: what many steps at the tightest tolerance can add up to
_LARGEST_ERROR_OF_ENERGY = 0.1  # nats, at any one draw. A far region's mass is then right to 10%, and its sd to 5%.
_ERROR_OF_A_LOST_PATH = 10  # nats, for one that only the reference solves
_BEARABLE_BIAS = 0.025  # if no tolerance gives less. It is the Monte Carlo error of a run that barely converges.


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


def without_bias(
    posterior: Posterior[SomeLikelihood], draws: torch.Tensor, allowed: float, outliers: torch.Tensor | None = None
) -> Posterior[SomeLikelihood]:
    """The posterior with a tolerance that moves no mean, in sds, and no sd, as a share of it, by more than `allowed`.

    That is judged by `draws` from it. Its density must also be about right at `outliers`, which need not follow it.
    """
    # The reference rounds as the solver does, so no comparison with it shows a prediction that rounds to zero.
    require_no_cancellation(posterior, draws, _ROUNDING)
    points = draws if outliers is None else torch.cat([draws, outliers], 1)
    while True:
        tolerance = posterior.solver.tolerance
        reference = posterior.with_tolerance(tolerance / _REFERENCE_TIGHTENING)
        errors = posterior.evaluate(points).energy - reference.evaluate(points).energy
        # A point that the reference cannot solve has no error to measure. An error that all share does no harm.
        errors = (errors - errors.nanmedian()).nan_to_num(nan=0, posinf=_ERROR_OF_A_LOST_PATH, neginf=0)
        bias = _bias(draws, errors[: draws.shape[1]])
        if bias <= allowed and errors.abs().max() <= _LARGEST_ERROR_OF_ENERGY:
            return posterior
        if tolerance > _TIGHTEST:
            posterior = posterior.with_tolerance(tolerance / _FINE_TIGHTENING)
        elif bias <= _BEARABLE_BIAS:
            return posterior
        else:
            require_no_cancellation(posterior, draws, _LEAST_SOLVER_ERROR)
            raise ValueError(
                "No tolerance solves the ODE to within the noise. If the data have almost no noise, pass a small "
                "sigma. If the ODE is chaotic, fit a shorter time."
            )


def wrongly_rejected(posterior: Posterior, proposals: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
    """The proposals that fit as well as some of the draws, and seem worse through the solver's error.

    The draws alone cannot show this, since the error keeps them away from such places.
    """
    reference = posterior.with_tolerance(posterior.solver.tolerance / _REFERENCE_TIGHTENING)
    true_energy = reference.evaluate(proposals).energy
    energy, of_draws = posterior.evaluate(torch.cat([proposals, draws], 1)).energy.tensor_split([proposals.shape[1]])
    return proposals[:, (true_energy <= of_draws.max()) & (energy > true_energy + _LARGEST_ERROR_OF_ENERGY)]


def _bias(draws: torch.Tensor, errors: torch.Tensor) -> float:
    """The worst, of any mean or sd. To first order, a small error in the energy moves a mean by their covariance."""
    sd, mean = torch.std_mean(draws, 1, keepdim=True)
    scores = ((draws - mean) / sd).nan_to_num(nan=0)
    covariances = torch.cat([scores, scores.square() / 2]) @ (errors - errors.mean()) / len(errors)
    return float(covariances.abs().max())


def _is_accurate(posterior: Posterior, points: torch.Tensor, accuracy: Accuracy) -> bool:
    """A point that even the reference cannot solve has no error to measure."""
    nuisance = points[posterior.layout.nuisance]
    reference = posterior.with_tolerance(posterior.solver.tolerance / _REFERENCE_TIGHTENING).residuals(points)
    squared_error = sum_of_squares(posterior.likelihood, posterior.residuals(points) - reference, nuisance)
    squared_misfit = sum_of_squares(posterior.likelihood, reference, nuisance)
    is_within = squared_error < accuracy.absolute**2 + accuracy.relative**2 * squared_misfit
    return bool((is_within | ~squared_misfit.isfinite()).double().mean() >= accuracy.share)


def sum_of_squares(likelihood: Likelihood, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
    """[chains], in units of the noise. The energy is a parabola in the residuals, and this is its second difference."""
    ahead = likelihood.energy(residuals, nuisance)
    behind = likelihood.energy(-residuals, nuisance)
    at_zero = likelihood.energy(0 * residuals, nuisance)
    return ahead + behind - 2 * at_zero
