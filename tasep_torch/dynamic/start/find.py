"""The first stage of a fit: the components, the state of each, the prior of the initial states, and the modes."""

from typing import NamedTuple

import torch

from ...core.random import Random
from ...ode.inference.budget import SEARCH_SHARE, within_budget
from ...ode.inference.driver import build_posterior
from ...ode.inference.multistart import multistart
from ...ode.priors import Prior
from ..items import Parameters
from ..late_arrivals import first_log_shares, weak_initial_prior
from ..problem import Problem
from ..windows import Windows
from .assignment import Candidate, Order, best_order
from .deviance import Deviance, Tally
from .free_weights import fit_free_weights

_WINDOWS = 48
_STARTS = 24
_MOST_POINTS = 4


class Start(NamedTuple):
    """Where the sampler begins."""

    initial_prior: Prior  # the user's, or else the default that suits the data
    parameters: Parameters  # the components', each [components, ...], in the order of the states
    points: torch.Tensor  # [starts, coordinates of θ and then of the initial states], near distinct modes, best first
    windows: Windows  # over the problem's grid, fine enough for the best path


def find_start(problem: Problem, deadline: float, random: Random) -> Start:
    """It also checks f against the priors. The `deadline` is the whole fit's."""
    items = problem.mixture.items
    windows = Windows.of(problem.grid, items.row_sizes, _WINDOWS)
    grid = windows.pooled
    pooled = problem.mixture.regrouped(grid.groups)
    free_fit = fit_free_weights(pooled, random)
    one_chain = {name: values[None] for name, values in free_fit.parameters.items()}
    row_counts = pooled.items.expected_counts(free_fit.scores.log_softmax(1).T[None], one_chain)
    tally = Tally.of(problem, windows, row_counts)
    log_shares = first_log_shares(pooled.items, grid, free_fit.parameters)

    def prior_for(order: Order) -> Prior:
        weak = weak_initial_prior(problem.dynamics.f, problem.logarithmic, log_shares[:, order])
        return problem.initial_prior or weak

    with within_budget("searching for modes", deadline, SEARCH_SHARE) as goes_on:

        def search(order: Order, warm: torch.Tensor | None) -> Candidate:
            likelihood = Deviance(problem, grid.times, tally.in_order(order))
            posterior = build_posterior(
                problem.dynamics,
                theta_prior=problem.theta_prior,
                initial_prior=prior_for(order),
                series=grid.series_count,
                likelihood=likelihood,
                random=random,
            )
            guesses = grid.times.new_full((_STARTS + len(problem.guesses), posterior.prior.size), torch.nan)
            guesses[::2, posterior.layout.initial] = 0
            guesses[_STARTS:, posterior.layout.theta] = problem.guesses
            points = multistart(posterior, guesses if warm is None else warm, random, goes_on)[:_MOST_POINTS]
            path = posterior.solver.solve(*posterior.unpack(points[:1].T)).states
            log_weights = likelihood.log_weights(path)[..., 0].mT.flatten(0, 1)
            return Candidate(float(posterior.evaluate(points.T).energy.min()), points, log_weights)

        if free_fit.parameters:
            order, best = best_order(search, grid.groups.sum_rows(row_counts))
        else:
            order = tuple(range(items.component_count))
            best = search(order, None)
    return Start(prior_for(order), free_fit.in_order(list(order)).parameters, best.points, windows)
