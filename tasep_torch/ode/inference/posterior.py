"""The posterior density of θ, the initial states and the nuisance parameters. Each point costs one solve of the ODE."""

import math
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import torch

from ...core.devices import slices
from ...mcmc.base import infinite_unless_finite
from ...mcmc.chains import Chains, concatenate
from ..dynamics import Dynamics
from ..likelihoods import Likelihood
from ..priors import Prior
from ..solvers import RK4
from .surrogate import Surrogate, SurrogateTerms

SomeLikelihood = TypeVar("SomeLikelihood", bound=Likelihood)

_FEWEST_STEPS = 8  # the solver starts this coarse, and is refined as far as the data ask

# A batch of solves has enough states to hide the cost of a call to torch, and few enough to stay in cache and memory.
_STATES_PER_STEP = {"cpu": 2**15, "cuda": 2**20}
_STATES_PER_BATCH = {"cpu": 2**23, "cuda": 2**27}
_FEWEST_CHAINS_PER_SOLVE = 16
_FEWEST_CHAINS_PER_SLICE = 64
_TEMPORARIES = 4  # tensors the size of the residuals that a likelihood has in use at once, roughly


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


class _DataEnergy(NamedTuple):
    """The data's part of the energy, [chains]."""

    energy: torch.Tensor
    terms: SurrogateTerms | None


@dataclass(frozen=True)
class Posterior(Generic[SomeLikelihood]):
    """It never changes: a finer solver or a recentred surrogate makes a new one. Points are [coordinates, chains]."""

    dynamics: Dynamics
    theta_prior: Prior
    initial_prior: Prior
    series: int
    likelihood: SomeLikelihood
    prior: Prior  # of the whole point
    layout: Layout
    solver: RK4

    @staticmethod
    def of(
        dynamics: Dynamics, theta_prior: Prior, initial_prior: Prior, series: int, likelihood: SomeLikelihood
    ) -> "Posterior[SomeLikelihood]":
        """With the coarsest solver."""
        parts = [*theta_prior.parts, *initial_prior.parts, *likelihood.prior.parts]
        return Posterior(
            dynamics=dynamics,
            theta_prior=theta_prior,
            initial_prior=initial_prior,
            series=series,
            likelihood=likelihood,
            prior=Prior(parts, likelihood.times.device),
            layout=Layout.of(theta_prior, initial_prior, likelihood),
            solver=RK4.aligned_with(likelihood.times, _FEWEST_STEPS),
        )

    @property
    def surrogate(self) -> Surrogate | None:
        """The likelihood, if it is only a surrogate for the exact one."""
        return self.likelihood if isinstance(self.likelihood, Surrogate) else None

    @property
    def numbers_per_path(self) -> int:
        """How many numbers the solve for one point holds, at the nodes and at the data's times."""
        return self.initial_prior.count * (self.solver.steps + len(self.likelihood.times))

    def with_solver(self, solver: RK4) -> Self:
        return replace(self, solver=solver)

    def with_coarsest_solver(self) -> Self:
        return self.with_solver(RK4.aligned_with(self.likelihood.times, _FEWEST_STEPS))

    def recentred(self, points: torch.Tensor) -> Self:
        """With its surrogate made best near these points. An exact likelihood stays as it is."""
        if not isinstance(self.likelihood, Surrogate):
            return self
        likelihood = self.likelihood.recentred(self.residuals(points), points[self.layout.nuisance])
        return replace(self, likelihood=likelihood)

    def unpack(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The initial states, [states, series, chains], and θ, [parameters, chains], in the user's units."""
        initial = self.initial_prior.values(points[self.layout.initial])
        theta = self.theta_prior.values(points[self.layout.theta])
        return initial.unflatten(0, (self.series, -1)).transpose(0, 1), theta

    def residuals(self, points: torch.Tensor, horizon: float = 1) -> torch.Tensor:
        """[times, columns, series, chains]. They are zero beyond the `horizon`, a share of the solver's steps."""
        solver = self.solver.first_part(horizon) if horizon < 1 else self.solver
        initial, theta = self.unpack(points)
        path = solver.solve(self.dynamics, initial, theta)
        residuals = self.likelihood.residuals(path, theta, points[self.layout.nuisance])
        times_left = len(self.likelihood.times) - len(residuals)
        if times_left:
            return torch.cat([residuals, residuals.new_zeros(times_left, *residuals.shape[1:])])
        return residuals

    def evaluate(self, points: torch.Tensor) -> Chains[SurrogateTerms | None]:
        """The energy that samplers use, which is infinite where the path blows up."""
        batches = points.tensor_split(math.ceil(points.shape[1] / self._chains_per_solve(points.device)), 1)
        pieces = concatenate([piece for batch in batches for piece in self._evaluate_batch(batch)])
        energy = infinite_unless_finite(pieces.energy + self.prior.energy(points))
        return Chains(points, energy, pieces.terms)

    def _chains_per_solve(self, device: torch.device) -> int:
        for_one_step = _STATES_PER_STEP[device.type] // self.initial_prior.count
        for_whole_paths = _STATES_PER_BATCH[device.type] // self.numbers_per_path
        return max(min(for_one_step, for_whole_paths), _FEWEST_CHAINS_PER_SOLVE)

    def _evaluate_batch(self, points: torch.Tensor) -> list[_DataEnergy]:
        """One solve, whose paths then meet the data in slices that stay in cache."""
        initial, theta = self.unpack(points)
        nuisance = points[self.layout.nuisance]
        on_nodes = self.solver.solve_on_nodes(self.dynamics, initial, theta)
        numbers_each = _TEMPORARIES * len(self.likelihood.times) * self.initial_prior.count
        return [
            self._data_energy(self.solver.to_times(on_nodes[..., some]), theta[:, some], nuisance[:, some])
            for some in slices(points.shape[1], numbers_each, points.device, fewest=_FEWEST_CHAINS_PER_SLICE)
        ]

    def _data_energy(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> _DataEnergy:
        residuals = self.likelihood.residuals(path, theta, nuisance)
        energy = self.likelihood.energy(residuals, nuisance)
        surrogate = self.surrogate
        if surrogate is None:
            return _DataEnergy(energy, terms=None)
        refinement = surrogate.refinement(residuals, nuisance)
        return _DataEnergy(energy - refinement, SurrogateTerms(residuals, nuisance, refinement))
