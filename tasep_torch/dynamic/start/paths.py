"""The search for the ODE's path: a quick one for each order of the components, and a thorough one for the best."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import torch

from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic, minimise
from ...ode.inference.accuracy import Accuracy, refine_solver
from ...ode.inference.multistart import multistart
from ...ode.inference.posterior import Posterior
from ...ode.inference.search import Leads, search
from ..problem import Problem
from ..windows import Windows
from .deviance import Deviance
from .estimate import Estimate
from .initial_prior import InitialPrior, broad_prior, require_room_in_floats, with_weak_prior
from .tally import Labels, Tally
from .windowing import too_coarse

_QUICK_STARTS = 16  # for each order
_NUMBERS_IN_JACOBIANS = 2**19  # of all the starts of a round, which then takes about a second
_FEWEST_STARTS = 4  # however large the Jacobians are

# The initial states of most starts come from a rough fit to the first windows.
_FIRST_WINDOWS = 2
_TEMPLATE_ITERATIONS = 8
_TEMPLATE_TOLERANCE = 1.0  # nats

_ACCURACY = Accuracy(absolute=1, relative=0.01, share=1)  # the solver then moves the mode by about one sd at the most
_MOST_REFINEMENTS = 12  # each may halve a window
_SMALL_GAIN = 0.5  # nats, for a move of one sd
_RIVAL_SHARE = 0.25  # of the starts that can be afforded, for the search under a broad prior
_CLEAR_GAIN = 5  # nats, which is more than a broader prior gains by chance


Order: TypeAlias = tuple[int, ...]
"""The component of each state."""


class Candidate(NamedTuple):
    """One order of the components, after its search."""

    energy: float  # at the best point
    points: torch.Tensor  # [starts, coordinates of θ and then of the initial states], near its modes, best first
    log_weights: torch.Tensor  # [groups, states], on the best point's path
    explains_the_data: bool  # whether that path's residuals are no larger than noise


class PathSearch:
    """Warm starts and candidates are in the coordinates of one prior, whichever an order's own fit settles on."""

    def __init__(
        self,
        problem: Problem,
        posterior: Posterior[Deviance],
        windows: Windows,
        labels: Labels,
        goes_on: Callable[[], bool],
        random: Random,
    ) -> None:
        """The posterior has the user's prior of the initial states, or the usual one."""
        self._problem = problem
        self._blank = Estimate(posterior, points=windows.sizes.new_zeros(1, posterior.prior.size))
        self._usual = InitialPrior.usual(problem)
        self._windows = windows
        self._labels = labels
        self._tally = Tally.of(problem, windows, labels)
        self._goes_on = goes_on
        self._random = random
        nudges = problem.theta_prior.size + posterior.initial_prior.size // posterior.series + 1
        self._affordable_starts = max(_NUMBERS_IN_JACOBIANS // (nudges * self._tally.seen.numel()), _FEWEST_STARTS)

    def candidate(self, order: Order, warm_start: torch.Tensor | None) -> Candidate:
        """A descent from the warm start, or else from a few draws of the prior."""
        middle = self.middle(order)
        if warm_start is None:
            warm_start = self._explored(middle, self._affordable_starts).points
        estimate = self._settled(replace(middle, points=warm_start))
        points = estimate.with_initial_prior(middle.posterior.initial_prior).points
        log_weights = self._scores(estimate, self._windows.means).log_softmax(1)
        return Candidate(estimate.energy, points, log_weights, estimate.fit.explains_the_data(estimate.points[0]))

    def first_energy(self, order: Order) -> float:
        """That of a rough fit to the first windows alone, which is cheap."""
        _, local = self._fit_first_windows(self.middle(order))
        return float(local.energy)

    def final(self, order: Order, warm_start: torch.Tensor | None) -> tuple[Estimate, Windows]:
        """By the search of `fit_ode`, and then on windows that are fine enough for what it finds."""
        middle = self.middle(order)
        template = self._template(middle)
        if warm_start is None:
            warm_start = torch.cat([template[None], self._guessed(template)]).nan_to_num(0)
        estimate = self._settled(replace(middle, points=warm_start))
        if self._has_first_prior(estimate):
            estimate = self._searched(estimate, template)
        if self._problem.initial_prior is None:
            estimate = self._or_its_rival(estimate, middle)
        if not self._has_first_prior(estimate):
            own_initial_states = torch.where(template.isnan(), torch.nan, estimate.points[0])
            estimate = self._searched(estimate, own_initial_states)
        estimate, windows = self._refined(estimate, self._labels.in_order(order))
        estimate = self._settled(estimate)
        if self._problem.initial_prior is None and self._problem.logarithmic:
            require_room_in_floats(estimate)
        return estimate, windows

    def _has_first_prior(self, estimate: Estimate) -> bool:
        """The user's, or the usual one with no state freed."""
        return estimate.posterior.initial_prior is self._blank.posterior.initial_prior

    def _or_its_rival(self, estimate: Estimate, middle: Estimate) -> Estimate:
        """A search under a broad prior may find late arrivals that the usual prior hides."""
        broad = middle.with_initial_prior(broad_prior(middle, self._usual))
        rival = self._settled(self._explored(broad, math.ceil(_RIVAL_SHARE * self._affordable_starts)))
        return rival if rival.energy < estimate.energy - _CLEAR_GAIN else estimate

    def _explored(self, middle: Estimate, most_starts: int) -> Estimate:
        """By one quick descent from the user's guesses and a few draws of θ."""
        template = self._template(middle)
        guesses = torch.cat([self._guessed(template), template.repeat(min(_QUICK_STARTS, most_starts), 1)])
        return replace(middle, points=multistart(middle.posterior, guesses, self._random, self._goes_on))

    def _searched(self, estimate: Estimate, template: torch.Tensor) -> Estimate:
        leads = Leads(template, matched=estimate.points[:1], guessed=self._guessed(template))
        return Estimate(*search(estimate.posterior, leads, self._goes_on, self._random, self._affordable_starts))

    def _refined(self, estimate: Estimate, labels: Labels) -> tuple[Estimate, Windows]:
        """With the solver, the windows and the labels all made to suit the best path."""
        problem = self._problem
        windows = self._windows
        for _ in range(_MOST_REFINEMENTS):
            estimate = replace(estimate, posterior=refine_solver(estimate.posterior, estimate.points[:1].T, _ACCURACY))
            scores = self._scores(estimate, problem.grid.times)
            if not (scores.isfinite().all() and self._goes_on()):
                break
            is_coarse = too_coarse(problem, windows, estimate, scores)
            windows = windows.halved(is_coarse)
            if labels.parameters:
                labels = Labels.inferred(problem.mixture.items, scores, labels.parameters)
            before = estimate.with_likelihood(
                Deviance(problem.scores, windows.means, Tally.of(problem, windows, labels))
            )
            estimate = before.descended(self._goes_on)
            if not is_coarse.any() and estimate.energy > before.energy - _SMALL_GAIN:
                break
        return estimate, windows

    def _scores(self, estimate: Estimate, times: torch.Tensor) -> torch.Tensor:
        """[groups, states], on the best path."""
        return self._problem.scores(estimate.path(times))[..., 0].mT.flatten(0, 1)

    def middle(self, order: Order) -> Estimate:
        """At the middle of the priors."""
        return self._blank.with_likelihood(
            Deviance(self._problem.scores, self._windows.means, self._tally.in_order(order))
        )

    def _template(self, middle: Estimate) -> torch.Tensor:
        """[coordinates]: the initial states that suit the first items, with NaN for θ."""
        (template,), _ = self._fit_first_windows(middle)
        template[middle.posterior.layout.theta] = torch.nan
        return template

    def _fit_first_windows(self, middle: Estimate) -> tuple[torch.Tensor, Quadratic]:
        expand = middle.fit.until(_FIRST_WINDOWS).expand
        return minimise(expand, middle.points, _TEMPLATE_ITERATIONS, _TEMPLATE_TOLERANCE)

    def _guessed(self, template: torch.Tensor) -> torch.Tensor:
        guessed = template.repeat(len(self._problem.guesses), 1)
        guessed[:, self._blank.posterior.layout.theta] = self._problem.guesses
        return guessed

    def _settled(self, estimate: Estimate) -> Estimate:
        """At its modes, under the user's prior or under the default that suits the best of them."""
        if self._problem.initial_prior is not None:
            return estimate.descended(self._goes_on)
        estimate = estimate.with_initial_prior(self._blank.posterior.initial_prior)
        return with_weak_prior(estimate, self._usual, self._goes_on)
