"""The driver of both fits of ODEs: build the posterior, and draw from it, given points near its modes."""

import torch

from ...core.devices import like
from ...core.random import Random
from ..dynamics import Dynamics
from ..grids import grid_over
from ..priors import Prior
from .arguments import Effort
from .multistart import polish
from .posterior import Posterior, SomeLikelihood
from .report import PathDraws, PosteriorDraws, report_sampler, values_by_draw
from .sample import sample_posterior
from .unused import require_last_parameter_used

_PATHS_KEPT = 1000  # enough for a smooth band, and small enough to save
_PATH_NODES = 256  # so that a plot can interpolate between the nodes


def build_posterior(
    dynamics: Dynamics,
    *,
    theta_prior: Prior,
    initial_prior: Prior,
    series: int,
    likelihood: SomeLikelihood,
    random: Random,
) -> Posterior[SomeLikelihood]:
    """The posterior, once f has been checked against the priors."""
    posterior = Posterior.of(dynamics, theta_prior, initial_prior, series, likelihood)
    require_last_parameter_used(posterior, random)
    return posterior


def infer(
    posterior: Posterior[SomeLikelihood], starts: torch.Tensor, effort: Effort, random: Random
) -> PosteriorDraws[SomeLikelihood]:
    """Draws from the true posterior, given points near its modes, [starts, coordinates]."""
    posterior, modes = polish(posterior, starts)
    if not modes.energies[0].isfinite():
        raise ValueError(
            "Every path that was tried blew up, or left the range that the data allow; check f, and move prior and "
            "initial_prior to values for which the ODE can be solved."
        )
    posterior, run, fell_back = sample_posterior(posterior, modes, effort, random)
    paths, solver_steps = _solve_some_paths(posterior, run.values.flatten(1))
    return PosteriorDraws(
        posterior=posterior,
        run=run,
        initial=posterior.initial_by_draw(run.values),
        sigma=values_by_draw(posterior.likelihood.noise, run.values[posterior.layout.noise]),
        paths=paths,
        sampler=report_sampler(run, solver_steps=solver_steps, fell_back=fell_back),
    )


def _solve_some_paths(posterior: Posterior, points: torch.Tensor) -> tuple[PathDraws, int]:
    """For evenly spaced ones among the points, with the steps that a typical one takes in the fit."""
    some = points[:, torch.linspace(0, points.shape[1] - 1, _PATHS_KEPT, **like(points)).long()]
    initial, theta = posterior.unpack(some)
    nodes = grid_over(posterior.solver.schedule.stops, _PATH_NODES)
    paths = PathDraws(
        nodes=nodes,
        states=posterior.solver.at(nodes).solve(initial, theta).states,
        theta=theta,
        sigma=posterior.likelihood.noise.values(some[posterior.layout.noise]),
    )
    return paths, int(posterior.solver.solve(initial, theta).tries.median())
