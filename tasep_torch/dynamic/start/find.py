"""The first stage of a fit: the components, the state of each, the prior of the initial states, and the modes."""

from typing import NamedTuple

import torch

from ...core.random import Random
from ...ode.inference.budget import SEARCH_SHARE, within_budget
from ...ode.inference.driver import build_posterior
from ...ode.inference.posterior import Posterior
from ...ode.priors import Prior
from ..components.counts import LabelledItems
from ..items import Parameters
from ..problem import Problem
from ..windows import Windows
from .assignment.best import assign
from .deviance import Deviance
from .free_weights import fit_free_weights
from .initial_prior import InitialPrior
from .paths import PathSearch
from .tally import Labels, Tally
from .windowing import FEWEST_WINDOWS, windows_for_prior


class Start(NamedTuple):
    """Where the sampler begins."""

    initial_prior: Prior  # the user's, or else the default that suits the data
    parameters: Parameters  # the components', each [components, ...], in the order of the states
    points: torch.Tensor  # [starts, coordinates of θ and then of the initial states], near distinct modes, best first
    windows: Windows  # over the problem's grid, fine enough for the best path
    findings: tuple[str, ...] = ()  # sentences for the fit's warnings


def find_start(problem: Problem, deadline: float, random: Random) -> Start:
    """It first checks f against the priors. The `deadline` is the whole fit's."""
    items = problem.mixture.items
    posterior = check_dynamics(problem, random)
    windows = windows_for_prior(problem, posterior, random)
    if isinstance(items, LabelledItems):
        labels = Labels.known(items.rows)
    else:
        pooled = problem.mixture.regrouped(windows.pooled.groups)
        free_fit = fit_free_weights(pooled, random)
        labels = Labels.inferred(pooled.items, free_fit.scores, free_fit.parameters)

    with within_budget("searching for modes", deadline, SEARCH_SHARE) as goes_on:
        paths = PathSearch(problem, posterior, windows, labels, goes_on, random)
        order, warm_start, findings = assign(problem, paths, labels.parameters, goes_on, random)
        estimate, windows = paths.final(order, warm_start)
    return Start(
        estimate.posterior.initial_prior, labels.in_order(order).parameters, estimate.points, windows, findings
    )


def check_dynamics(problem: Problem, random: Random) -> Posterior[Deviance]:
    """With equal counts of all the components, since f is to be checked before any work is spent on the items."""
    items = problem.mixture.items
    windows = Windows.of(problem.grid, items.row_sizes, FEWEST_WINDOWS)
    equal_counts = items.row_sizes[:, None].expand(-1, items.component_count)
    return build_posterior(
        problem.dynamics,
        theta_prior=problem.theta_prior,
        initial_prior=problem.initial_prior or InitialPrior.usual(problem).built(),
        series=problem.grid.series_count,
        likelihood=Deviance(problem.scores, windows.means, Tally.of(problem, windows, Labels.known(equal_counts))),
        random=random,
    )
