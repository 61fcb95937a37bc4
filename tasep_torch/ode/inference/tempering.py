"""The energy that the search descends: the posterior's, with each column's noise as large as its residuals ask.

The nuisance parameters are held. Where the n residuals of a column have a sum of squares χ² > n in units of that noise,
the column is given the temperature T = χ² / n, and its energy χ² / 2 becomes n (1 + log T) / 2. So a poor fit does not
drag a start far into the prior's tails, and no guess of the noise is needed. If the noise is unknown and is held low,
this is its profile likelihood.
"""

import copy
from dataclasses import replace
from typing import NamedTuple, Self

import torch

from ...mcmc.base import infinite_unless_finite
from ...mcmc.levenberg_marquardt import Quadratic
from .gauss_newton import differentiate, sound_quadratic
from .jacobian import Nudges, with_gradient
from .posterior import Posterior

_CHANCE_SDS = 4  # by which a statistic of good residuals is taken never to stray
_MOST_CORRELATION = 0.7  # of neighbouring residuals. Real data often show a half at their best fit.
_MOST_UNEXPLAINED = 0.5  # of the sum of squares that a still path leaves

# For the derivative of a path by its speed.
_STRETCH = 1e-6
_TIGHTENING = 10  # of the solver's tolerance


class _Misfit(NamedTuple):
    """Each [columns, starts]."""

    counts: torch.Tensor
    squares: torch.Tensor
    temperature: torch.Tensor

    @staticmethod
    def of(scaled: torch.Tensor) -> "_Misfit":
        """From residuals in units of the noise, which are zero where there are no data."""
        counts = scaled.count_nonzero((0, 2)).clamp(min=1)
        squares = scaled.square().sum((0, 2))
        return _Misfit(counts, squares, temperature=(squares / counts).clamp(min=1))

    @property
    def energy(self) -> torch.Tensor:
        return (self.squares / self.temperature + self.counts * self.temperature.log()).sum(0) / 2


class TemperedFit:
    """Its starts are θ and the initial states alone, [starts, their coordinates]."""

    def __init__(self, posterior: Posterior, nuisance: torch.Tensor) -> None:
        """With the nuisance parameters held at these, [size]."""
        self.posterior = posterior
        self._nuisance = nuisance[:, None]
        ode = posterior.layout.ode
        self._nudges = Nudges(posterior, ode.stop, central=False)
        self._curvature = posterior.prior.curvature[ode, ode]

        # The energy is a parabola in each residual, whose shape depends on the nuisance parameters alone.
        example = posterior.with_most_steps(0).residuals(self.whole_points(nuisance.new_zeros(1, ode.stop)))
        parabolas = differentiate(posterior.likelihood, torch.zeros_like(example), self._nuisance)
        self._inverse_sds = parabolas.weights.clamp(min=0).sqrt()
        self._offsets = torch.where(self._inverse_sds > 0, parabolas.by_residual / self._inverse_sds, 0)

    def until(self, count: int) -> Self:
        """The fit to the data of the first `count` times."""
        solver = self.posterior.solver
        early = copy.copy(self)
        early.posterior = replace(self.posterior, solver=solver.at(solver.times[:count]))
        early._inverse_sds = self._inverse_sds[:count]
        early._offsets = self._offsets[:count]
        return early

    def whole_points(self, starts: torch.Tensor) -> torch.Tensor:
        """The posterior's, [coordinates, starts]."""
        return torch.cat([starts.T, self._nuisance.expand(-1, len(starts))])

    def energy(self, starts: torch.Tensor) -> torch.Tensor:
        """[starts], and infinite where the path cannot be solved."""
        batches = starts.split(self._nudges.starts_per_batch * (1 + self.posterior.theta_prior.size))
        misfits = torch.cat([self._misfit(some).energy for some in batches])
        return infinite_unless_finite(misfits + self._prior_energy(starts.T))

    def expand(self, starts: torch.Tensor) -> Quadratic:
        return Quadratic.concatenate([self._expand(some) for some in starts.split(self._nudges.starts_per_batch)])

    def explains_the_data(self, start: torch.Tensor) -> bool:
        """Whether each column's residuals are as small as the held noise, or else could be noise of unknown size.

        An oscillation between sparse times can look like noise, so some column must also be fitted better than by a
        path that stands still.
        """
        point = self.whole_points(start[None])
        initial, theta = self.posterior.unpack(point)
        path = self.posterior.solver.solve(initial, theta).states
        scaled = self._scaled(self.posterior.likelihood.residuals(path, theta, self._nuisance))
        misfit = _Misfit.of(scaled)
        if not misfit.energy.isfinite():
            return False
        is_hot = misfit.temperature > 1 + _CHANCE_SDS * (2 / misfit.counts).sqrt()
        if not is_hot.any() or not self.posterior.likelihood.noise.size:
            return not is_hot.any()

        still_path = path.mean(0, keepdim=True).expand_as(path)
        still = _Misfit.of(self._scaled(self.posterior.likelihood.residuals(still_path, theta, self._nuisance)))
        if (misfit.squares >= _MOST_UNEXPLAINED * still.squares).all():
            return False
        return all(_looks_like_noise(scaled[:, column, :, 0]) for column in is_hot.nonzero()[:, 0].tolist())

    def direction_of_speed(self, start: torch.Tensor) -> torch.Tensor:
        """The move, [coordinates], that comes nearest to speeding the path up, for each unit of its log speed."""
        point = self.whole_points(start[None])
        precise = self.posterior.with_tolerance(self.posterior.solver.tolerance / _TIGHTENING)
        linear = self._nudges.linearise(precise, point)
        later = replace(precise, solver=precise.solver.at(precise.solver.times * (1 + _STRETCH)))
        by_speed = (later.residuals(point) - linear.residuals) / _STRETCH
        weights = self._inverse_sds.square()
        pull = self._nudges.pull_back(linear, (weights * by_speed)[..., None, :])
        return torch.linalg.solve_ex(self._nudges.gram(linear, weights) + self._curvature, pull).result.flatten()

    def _expand(self, starts: torch.Tensor) -> Quadratic:
        linear = self._nudges.linearise(self.posterior, self.whole_points(starts))
        scaled = self._scaled(linear.residuals)
        misfit = _Misfit.of(scaled)
        cooled = self._inverse_sds / misfit.temperature[:, None]
        prior_energy, prior_gradient = with_gradient(self._prior_energy, starts.T)
        return sound_quadratic(
            energy=misfit.energy + prior_energy,
            gradient=self._nudges.pull_back(linear, (scaled * cooled)[..., None, :])[..., 0] + prior_gradient,
            hessian=self._nudges.gram(linear, self._inverse_sds * cooled) + self._curvature,
        )

    def _misfit(self, starts: torch.Tensor) -> _Misfit:
        return _Misfit.of(self._scaled(self.posterior.residuals(self.whole_points(starts))))

    def _scaled(self, residuals: torch.Tensor) -> torch.Tensor:
        """In units of the noise, and counted from the bottom of each one's parabola."""
        return torch.addcmul(self._offsets, residuals, self._inverse_sds)

    def _prior_energy(self, points: torch.Tensor) -> torch.Tensor:
        layout = self.posterior.layout
        of_theta = self.posterior.theta_prior.energy(points[layout.theta])
        return of_theta + self.posterior.initial_prior.energy(points[layout.initial])


def _looks_like_noise(residuals: torch.Tensor) -> bool:
    """Of one column, [times, series]. What a poor fit leaves over is smooth, so that neighbours are alike."""
    in_order = residuals.T[residuals.T != 0]
    correlation = (in_order[1:] @ in_order[:-1]) / (in_order @ in_order)
    return bool(correlation < _MOST_CORRELATION)
