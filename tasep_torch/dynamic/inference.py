"""From a problem to draws from its posterior."""

import torch

from ..core.devices import require_memory
from ..core.random import Random
from ..ode.inference.arguments import Effort
from ..ode.inference.driver import build_posterior, infer
from ..ode.inference.posterior import Posterior
from ..ode.inference.report import PosteriorDraws
from .assignment import Candidate, Order, assign_components
from .items import Parameters
from .late_arrivals import first_log_shares, weak_initial_prior
from .likelihood import LaplaceSurrogate, MixtureModel
from .links import NoiseAveragedSoftmax, helmert_basis
from .problem import Problem
from .report import MixtureReport, report_mixture
from .start.free_weights import FreeFit, fit_free_weights
from .windows import Windows

_COPIES_OF_COMPONENTS = 3000  # roughly, in the chains and the snapshots of a run


def infer_mixture(problem: Problem, effort: Effort, random: Random) -> tuple[PosteriorDraws, MixtureReport]:
    grid = problem.grid
    items = problem.mixture.items
    average = None
    if items.row_sizes.sum() < 1.5 * len(grid.groups.of_row.unique()):
        grid = Windows.of(grid, items.row_sizes, 48).pooled
        average = NoiseAveragedSoftmax(items.component_count, random.device)
    mixture = problem.mixture.regrouped(grid.groups)
    model = MixtureModel(mixture, grid, problem.noise, problem.logarithmic, average)
    free_fit = fit_free_weights(mixture, random)
    _require_room_for(free_fit.parameters, random.device)
    log_shares = first_log_shares(mixture.items, grid, free_fit.parameters)

    def posterior_for(order: Order) -> Posterior[LaplaceSurrogate]:
        weak = weak_initial_prior(problem.dynamics.f, problem.logarithmic, log_shares[:, order])
        return build_posterior(
            problem.dynamics,
            theta_prior=problem.theta_prior,
            initial_prior=problem.initial_prior or weak,
            series=grid.series_count,
            likelihood=_surrogate_about(free_fit.in_order(list(order)), model),
            random=random,
        )

    best = assign_components(posterior_for, free_fit, effort.deadline, random)
    draws = infer(best.posterior, _with_guesses(best, problem.guesses), effort, random)
    return draws, report_mixture(draws, elapsed=problem.grid.times[problem.grid.time_of_row])


def _with_guesses(best: Candidate, guesses: torch.Tensor) -> torch.Tensor:
    """The search's starts, and its best one again with each of the user's values of θ."""
    theta = best.posterior.layout.theta
    guessed = best.starts[:1].repeat(len(guesses), 1)
    guessed[:, theta] = torch.where(guesses.isnan(), guessed[:, theta], guesses)
    return torch.cat([best.starts, guessed])


def _require_room_for(parameters: Parameters, device: torch.device) -> None:
    numbers = sum(values.numel() for values in parameters.values())
    size = _COPIES_OF_COMPONENTS * numbers * torch.float64.itemsize
    require_memory(size, device, "The chains' components", "pass fewer components, or a smaller vocabulary")


def _surrogate_about(free_fit: FreeFit, model: MixtureModel) -> LaplaceSurrogate:
    mixture, point = model.mixture.locate(free_fit.parameters)
    contrasts = free_fit.scores @ helmert_basis(mixture.items.component_count, point.device).T
    return LaplaceSurrogate(model._replace(mixture=mixture), contrasts, point)
