"""Some points near the modes of the search's posterior, kept together with it as its prior and its windows change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from ...ode.inference.descent import QUICK, Landscape, with_enough_steps
from ...ode.inference.multistart import cluster
from ...ode.inference.posterior import Posterior
from ...ode.inference.tempering import TemperedFit
from ...ode.priors import Prior
from .deviance import Deviance

_MOST_POINTS = 8  # each costs the sampler a polish
_NEGLIGIBLE = 15  # nats of evidence below the best mode's. The search's energies are rough.


@dataclass(frozen=True)
class Estimate:
    """A posterior that has no nuisance parameters, with points in its coordinates."""

    posterior: Posterior[Deviance]
    points: torch.Tensor  # [starts, coordinates of θ and then of the initial states], best first

    @cached_property
    def fit(self) -> TemperedFit:
        return TemperedFit(self.posterior, nuisance=self.points.new_zeros(0))

    @property
    def energy(self) -> float:
        """Of the best point."""
        return float(self.fit.energy(self.points[:1]))

    @property
    def initial(self) -> torch.Tensor:
        """[series, states], of the best point."""
        initial, _ = self.posterior.unpack(self.points[:1].T)
        return initial[..., 0].T

    def path(self, times: torch.Tensor) -> torch.Tensor:
        """[times, states, series, 1], of the best point."""
        return self.posterior.solver.at(times).solve(*self.posterior.unpack(self.points[:1].T)).states

    def with_likelihood(self, likelihood: Deviance) -> "Estimate":
        solver = self.posterior.solver.at(likelihood.times)
        return replace(self, posterior=replace(self.posterior, likelihood=likelihood, solver=solver))

    def with_initial_prior(self, prior: Prior) -> "Estimate":
        """The points keep their values, and so change their coordinates."""
        posterior = self.posterior
        if prior is posterior.initial_prior:
            return self
        initial = posterior.layout.initial
        points = self.points.clone()
        for point in points:
            point[initial] = prior.relocated(point[initial], posterior.initial_prior)
        whole = Prior([*posterior.theta_prior.parts, *prior.parts], points.device)
        return Estimate(replace(posterior, initial_prior=prior, prior=whole), points)

    def descended(self, goes_on: Callable[[], bool]) -> "Estimate":
        """With each point moved to the bottom of its basin. Of those that meet, one is kept."""
        plan = with_enough_steps(QUICK, self.posterior, self.points[:1].T)
        landscape = Landscape.of(self.posterior, self.points.new_zeros(0), plan)
        modes = cluster(*landscape.along_ridges(self.points, goes_on)).modes
        matters = modes.log_evidence > modes.log_evidence.max() - _NEGLIGIBLE
        matters[0] = True
        return replace(self, points=modes.points[matters][:_MOST_POINTS])
