"""The driver of both fits of ODEs: build the posterior, and draw from it, given points near its modes."""

from dataclasses import replace

import torch

from ...core.devices import like
from ...core.random import Random
from ..checks.solves import judge_unsolved, require_a_finite_start
from ..dynamics import Dynamics
from ..priors import Prior
from ..result.paths import PathDraws
from .arguments import Effort
from .multistart import polish
from .posterior import Posterior, SomeLikelihood
from .report import PosteriorDraws, report_sampler, values_by_draw
from .resolution import require_noise
from .sample import Sampled, sample_posterior
from .unused import require_last_parameter_used

_PATHS_KEPT = 1000  # enough for a smooth band, and small enough to save
_PATHS_PER_COUNT = 16  # one in so many of those has its steps counted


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
    require_a_finite_start(posterior, starts)
    posterior, modes = polish(posterior, starts, effort.deadline)
    require_a_finite_start(posterior, modes.points)  # a finer solver may fail where the first did not
    require_noise(posterior, modes.points[0])
    return with_paths(sample_posterior(posterior.with_new_counts(), modes, effort, random))


def with_paths(sampled: Sampled[SomeLikelihood]) -> PosteriorDraws[SomeLikelihood]:
    """A sampler's draws, with the paths of some of them and a report on the run."""
    posterior, run, fell_back = sampled
    some = _evenly_spaced(run.values.flatten(1), _PATHS_KEPT)
    initial, theta = posterior.unpack(some)
    tries = posterior.solver.solve(initial[..., ::_PATHS_PER_COUNT], theta[:, ::_PATHS_PER_COUNT]).tries
    sampler = replace(
        report_sampler(run, solver_steps=int(tries.median()), fell_back=fell_back),
        solves=posterior.counts.points,
        unsolved=posterior.counts.unsolved,
        tolerance=posterior.solver.tolerance,
        obstacle=posterior.solver.obstacle,
    )
    verdict = judge_unsolved(sampler)
    return PosteriorDraws(
        posterior=posterior,
        run=run,
        initial=posterior.initial_by_draw(run.values),
        sigma=values_by_draw(posterior.likelihood.noise, run.values[posterior.layout.noise]),
        paths=PathDraws.solved(
            posterior.solver, initial, theta, sigma=posterior.likelihood.noise.values(some[posterior.layout.noise])
        ),
        sampler=sampler,
        findings=verdict.findings,
        failure=verdict.failure,
    )


def _evenly_spaced(points: torch.Tensor, count: int) -> torch.Tensor:
    return points[:, torch.linspace(0, points.shape[1] - 1, count, **like(points)).long()]
