"""Make the checks of the residuals and the priors, on the draws of a fit."""

import numpy as np
import torch

from ...core.random import Random
from ..inference.posterior import Posterior
from ..model import Model
from ..result import ODEFit
from ..result.paths import PathDraws
from .priors import Unknowns, check_bounds, check_tails
from .residuals import Column, check_residuals

_DRAWS_FOR_RESIDUALS = 31  # their median is steady enough, and each costs a solve
_DRAWS_FOR_PRIORS = 4096


def findings_on_residuals(fit: ODEFit, paths: PathDraws, model: Model) -> list[str]:
    some = paths.thinned(_DRAWS_FOR_RESIDUALS)
    predicted = model.observer.predict(some.within(model.observer.times), some.theta)
    residuals = model.observations.standard_residuals(predicted, some.sigma.T, Random(fit.seed, predicted.device))
    times, order = fit.times.sort(stable=True)
    has_datum = ~model.observations.data[:, order].isnan()

    columns = []
    for column, noise in enumerate(model.observations.noise_names):
        series, row = has_datum[..., column].nonzero(as_tuple=True)
        if len(row):
            columns.append(
                Column(
                    name=fit.columns[column],
                    noise=noise,
                    sigma_is_known=bool((some.sigma[column] == some.sigma[column, 0]).all()),
                    series=series,
                    times=times[row],
                    residuals=residuals[:, series, order[row], column],
                )
            )
    return check_residuals(columns)


def findings_on_priors(fit: ODEFit, posterior: Posterior, points: torch.Tensor | None) -> list[str]:
    """`points`, [coordinates, chains, draws], are the fit's draws, if those are of the true posterior."""
    initial_names = [f"initial[{series},{state}]" for series, state in np.ndindex(fit.initial.shape[2:])]
    sigma_names = [f"sigma[{column}]" for column in range(fit.sigma.shape[2])]
    groups = [
        Unknowns("prior", posterior.theta_prior, fit.parameters, _some(fit.theta)),
        Unknowns("initial_prior", posterior.initial_prior, initial_names, _some(fit.initial.flatten(2))),
        Unknowns("sigma", posterior.likelihood.noise, sigma_names, _some(fit.sigma)),
    ]
    findings = check_tails(groups)
    if points is not None:
        findings |= check_bounds(posterior, _some(points.movedim(0, -1)), [*fit.parameters, *initial_names])
    return list(findings.values())


def _some(draws: torch.Tensor) -> torch.Tensor:
    """[quantities, some draws], from every chain of [chains, draws, quantities]."""
    stride = max(draws.shape[:2].numel() // _DRAWS_FOR_PRIORS, 1)
    return draws[:, ::stride].flatten(0, 1).T
