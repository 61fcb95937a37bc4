"""The search for the ODE's path: a quick one for each order of the components, and a thorough one for the best."""

from collections.abc import Callable
from dataclasses import replace

import torch

from ...core.random import Random
from ...mcmc.levenberg_marquardt import minimise
from ...ode.inference.accuracy import Accuracy, refine_solver
from ...ode.inference.multistart import multistart
from ...ode.inference.posterior import Posterior
from ...ode.inference.search import Leads, search
from ..problem import Problem
from ..windows import Windows
from .assignment import Candidate, Order
from .deviance import Deviance, Tally
from .estimate import Estimate
from .initial_prior import InitialPrior, with_weak_prior
from .pooling import too_coarse

_QUICK_STARTS = 16  # for each order
_NUMBERS_IN_JACOBIANS = 2**19  # of all the starts of a round, which then takes about a second
_FEWEST_STARTS = 4  # however large the Jacobians are

# The initial states of most starts come from a rough fit to the first windows.
_FIRST_WINDOWS = 2
_TEMPLATE_ITERATIONS = 8
_TEMPLATE_TOLERANCE = 1.0  # nats

_ACCURACY = Accuracy(absolute=1, relative=0.01, share=1)  # the solver then moves the mode by about one sd at the most
_MOST_HALVINGS = 12  # of a window


class PathSearch:
    """Warm starts and candidates are in the coordinates of one prior, whichever an order's own fit settles on."""

    def __init__(
        self,
        problem: Problem,
        posterior: Posterior[Deviance],
        windows: Windows,
        row_counts: torch.Tensor,
        goes_on: Callable[[], bool],
        random: Random,
    ) -> None:
        """The posterior has the user's prior of the initial states, or the usual one."""
        self._problem = problem
        self._blank = Estimate(posterior, points=windows.sizes.new_zeros(1, posterior.prior.size))
        self._windows = windows
        self._row_counts = row_counts
        self._tally = Tally.of(problem, windows, row_counts)
        self._goes_on = goes_on
        self._random = random
        nudges = problem.theta_prior.size + posterior.initial_prior.size // posterior.series + 1
        self._affordable_starts = max(_NUMBERS_IN_JACOBIANS // (nudges * self._tally.counts.numel()), _FEWEST_STARTS)

    def candidate(self, order: Order, warm_start: torch.Tensor | None) -> Candidate:
        """A descent from the warm start, or else from a few draws of the prior."""
        estimate = self._middle(order)
        if warm_start is None:
            template = self._template(estimate)
            guesses = template.repeat(min(_QUICK_STARTS, self._affordable_starts), 1)
            guesses = torch.cat([self._guessed(template), guesses])
            warm_start = multistart(estimate.posterior, guesses, self._random, self._goes_on)
        estimate = self._settled(replace(estimate, points=warm_start))
        scores = self._problem.scores(estimate.path(self._windows.means))
        return Candidate(
            energy=float(estimate.fit.energy(estimate.points[:1])),
            points=estimate.with_initial_prior(self._blank.posterior.initial_prior).points,
            log_weights=scores.log_softmax(1)[..., 0].mT.flatten(0, 1),
        )

    def final(self, order: Order, warm_start: torch.Tensor | None) -> tuple[Estimate, Windows]:
        """By the search of `fit_ode`, and then on windows that are fine enough for what it finds."""
        estimate = self._middle(order)
        template = self._template(estimate)
        if warm_start is None:
            warm_start = torch.cat([template[None], self._guessed(template)]).nan_to_num(0)
        estimate = self._settled(replace(estimate, points=warm_start))
        if estimate.posterior.initial_prior is not self._blank.posterior.initial_prior:
            template[estimate.posterior.layout.initial] = estimate.points[0, estimate.posterior.layout.initial]
        leads = Leads(template, matched=estimate.points[:1], guessed=self._guessed(template))
        posterior, points = search(estimate.posterior, leads, self._goes_on, self._random, self._affordable_starts)
        estimate, windows = self._on_finer_windows(Estimate(posterior, points), order)
        return self._settled(estimate), windows

    def _on_finer_windows(self, estimate: Estimate, order: Order) -> tuple[Estimate, Windows]:
        windows = self._windows
        for _ in range(_MOST_HALVINGS):
            estimate = replace(estimate, posterior=refine_solver(estimate.posterior, estimate.points[:1].T, _ACCURACY))
            is_coarse = too_coarse(self._problem, windows, estimate)
            if not is_coarse.any() or not self._goes_on():
                break
            windows = windows.halved(is_coarse)
            tally = Tally.of(self._problem, windows, self._row_counts).in_order(order)
            estimate = estimate.with_likelihood(Deviance(self._problem, windows.means, tally)).descended(self._goes_on)
        return estimate, windows

    def _middle(self, order: Order) -> Estimate:
        """At the middle of the priors."""
        return self._blank.with_likelihood(Deviance(self._problem, self._windows.means, self._tally.in_order(order)))

    def _template(self, middle: Estimate) -> torch.Tensor:
        """[coordinates]: the initial states that suit the first items, with NaN for θ."""
        expand = middle.fit.until(_FIRST_WINDOWS).expand
        (template,), _ = minimise(expand, middle.points, _TEMPLATE_ITERATIONS, _TEMPLATE_TOLERANCE)
        template[middle.posterior.layout.theta] = torch.nan
        return template

    def _guessed(self, template: torch.Tensor) -> torch.Tensor:
        guessed = template.repeat(len(self._problem.guesses), 1)
        guessed[:, self._blank.posterior.layout.theta] = self._problem.guesses
        return guessed

    def _settled(self, estimate: Estimate) -> Estimate:
        """At its modes, under the user's prior or under the default that suits the best of them."""
        if self._problem.initial_prior is not None:
            return estimate.descended(self._goes_on)
        estimate = estimate.with_initial_prior(self._blank.posterior.initial_prior)
        return with_weak_prior(estimate, InitialPrior.usual(self._problem), self._goes_on)
