"""The posterior density of θ, the initial states and the nuisance parameters. Each point costs one solve of the ODE."""

import math
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Self, TypeVar

import torch

from ...core.devices import slices
from ...mcmc.base import Target, infinite_unless_finite
from ...mcmc.chains import Chains
from ..dynamics import Dynamics
from ..likelihoods import Likelihood
from ..priors import Prior
from ..solving.schedule import Solution
from ..solving.solver import Solver
from .surrogate import Surrogate

SomeLikelihood = TypeVar("SomeLikelihood", bound=Likelihood)

FIRST_TOLERANCE = 1e-4  # of the solver. It is tightened as far as the data ask.
_QUICK_STEPS = 3000  # for a first try at a path. Few paths need more, and most of those are far from the data.

# A slice of chains is large enough to hide the cost of a call to torch, and small enough to stay in cache.
_FEWEST_CHAINS_PER_SLICE = 64


class Layout(NamedTuple):
    """Where each kind of unknown lies in a point, which is θ, then the initial states, then the nuisance parameters.

    All are in the standard coordinates of their priors. Known values take no coordinates.
    """

    theta: slice
    initial: slice  # series by series
    nuisance: slice
    ode: slice  # θ and the initial states: all that the path depends on
    noise: slice  # the first of the nuisance parameters
    other_nuisance: slice  # the rest, such as a mixture's components

    @staticmethod
    def of(theta_prior: Prior, initial_prior: Prior, likelihood: Likelihood) -> "Layout":
        theta_end = theta_prior.size
        initial_end = theta_end + initial_prior.size
        noise_end = initial_end + likelihood.noise.size
        end = initial_end + likelihood.prior.size
        return Layout(
            theta=slice(0, theta_end),
            initial=slice(theta_end, initial_end),
            nuisance=slice(initial_end, end),
            ode=slice(0, initial_end),
            noise=slice(initial_end, noise_end),
            other_nuisance=slice(noise_end, end),
        )


@dataclass
class SolveCounts:
    """Running totals over the points that have been evaluated."""

    points: int = 0
    unsolved: int = 0  # whose paths might have fitted the data, and were not blowing up


@dataclass(frozen=True)
class Posterior(Target, Generic[SomeLikelihood]):
    """A finer solver or a recentred surrogate makes a new one. Points are [coordinates, chains]."""

    theta_prior: Prior
    initial_prior: Prior
    series: int
    likelihood: SomeLikelihood
    prior: Prior  # of the whole point
    layout: Layout
    solver: Solver
    hopeless_energy: float = math.inf  # no chain would accept a point from here up
    counts: SolveCounts = field(default_factory=SolveCounts)

    @staticmethod
    def of(
        dynamics: Dynamics, theta_prior: Prior, initial_prior: Prior, series: int, likelihood: SomeLikelihood
    ) -> "Posterior[SomeLikelihood]":
        """It checks f at the middle of the priors, and traces it."""
        parts = [*theta_prior.parts, *initial_prior.parts, *likelihood.prior.parts]
        prior = Prior(parts, likelihood.times.device)
        state = initial_prior.values_at([0]).view(series, -1).T
        theta = theta_prior.values_at([0])[:, 0]
        dynamics.check(state, theta)
        return Posterior(
            theta_prior=theta_prior,
            initial_prior=initial_prior,
            series=series,
            likelihood=likelihood,
            prior=prior,
            layout=Layout.of(theta_prior, initial_prior, likelihood),
            solver=Solver.of(dynamics, likelihood.times, state[:, 0], theta, FIRST_TOLERANCE),
        )

    @property
    def dynamics(self) -> Dynamics:
        return self.solver.dynamics

    @property
    def surrogate(self) -> Surrogate | None:
        """The likelihood, if it is only a surrogate for the exact one."""
        return self.likelihood if isinstance(self.likelihood, Surrogate) else None

    @property
    def numbers_per_path(self) -> int:
        """How many numbers the solve for one point holds."""
        return self.initial_prior.count * len(self.solver.schedule.stops)

    def with_tolerance(self, tolerance: float) -> Self:
        return replace(self, solver=replace(self.solver, tolerance=tolerance))

    def with_most_steps(self, most_steps: int) -> Self:
        return replace(self, solver=replace(self.solver, most_steps=most_steps))

    def with_new_counts(self) -> Self:
        """Those of a search say nothing of the draws."""
        return replace(self, counts=SolveCounts())

    def recentred(self, points: torch.Tensor) -> Self:
        """With its surrogate made best near these points. An exact likelihood stays as it is."""
        if not isinstance(self.likelihood, Surrogate):
            return self
        likelihood = self.likelihood.recentred(self.path(points), points[self.layout.nuisance])
        return replace(self, likelihood=likelihood)

    def unpack(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The initial states, [states, series, chains], and θ, [parameters, chains], in the user's units."""
        initial = self.initial_prior.values(points[self.layout.initial])
        theta = self.theta_prior.values(points[self.layout.theta])
        by_series = initial.unflatten(0, (self.series, -1)).transpose(0, 1)
        return self.dynamics.completed(by_series, theta), theta

    def initial_by_draw(self, points: torch.Tensor) -> torch.Tensor:
        """[chains, draws, series × states], in the user's units, of points [coordinates, chains, draws]."""
        initial, _ = self.unpack(points.flatten(1))
        return initial.permute(2, 1, 0).reshape(*points.shape[1:], -1)

    def path(self, points: torch.Tensor) -> torch.Tensor:
        """[times, states, series, chains], at the solver's times."""
        return self.solver.solve(*self.unpack(points)).states

    def residuals(self, points: torch.Tensor) -> torch.Tensor:
        """[times, columns, series, chains], at the solver's times."""
        initial, theta = self.unpack(points)
        path = self.solver.solve(initial, theta).states
        return self.likelihood.residuals(path, theta, points[self.layout.nuisance])

    def evaluate(self, points: torch.Tensor) -> Chains[None]:
        """The energy that samplers use. It is infinite where the path blows up, and where it cannot be solved."""
        prior_energy = self.prior.energy(points)
        parts = slices(points.shape[1], self.numbers_per_path, points.device, fewest=_FEWEST_CHAINS_PER_SLICE)
        energy = torch.cat([self._evaluate_slice(points[:, some], prior_energy[some]) for some in parts])
        self.counts.points += points.shape[1]
        return Chains(points, infinite_unless_finite(energy + prior_energy), None)

    def _evaluate_slice(self, points: torch.Tensor, prior_energy: torch.Tensor) -> torch.Tensor:
        """A path that takes many steps is finished only if its first part leaves it a chance."""
        initial, theta = self.unpack(points)
        nuisance = points[self.layout.nuisance]
        solution = replace(self.solver, most_steps=_QUICK_STEPS).solve(initial, theta)
        (slow,) = _only_unsolved(solution).nonzero(as_tuple=True)
        if len(slow):
            residuals = self.likelihood.residuals(solution.states[..., slow], theta[:, slow], nuisance[:, slow])
            fitted_from_then_on = residuals.nan_to_num(nan=0)
            least_energy = self.likelihood.energy(fitted_from_then_on, nuisance[:, slow]) + prior_energy[slow]
            slow = slow[least_energy < self.hopeless_energy]
        if len(slow):
            finished = self.solver.solve(initial[..., slow], theta[:, slow])
            solution.put(slow, finished)
            self.counts.unsolved += int(_only_unsolved(finished).sum())
        return self.likelihood.energy_of(solution.states, theta, nuisance)


def _only_unsolved(solution: Solution) -> torch.Tensor:
    """[chains]: where some series is unsolved, and none blew up."""
    return solution.is_unsolved.any(0) & ~solution.blew_up.any(0)
