"""Gradient matching: a posterior over θ and the states on a grid, for which the ODE is never solved.

Give each state a Gaussian process. On the grid let C be the covariance of the states, C′ that of slopes with states,
and C″ that of slopes. Given the states, the slopes have mean D x and covariance A, and

    p(x, θ | y) ∝ p(θ) N(x | 0, C) N(y | x, σ²) N(f(x, θ) | D x, A + γ I),     D = C′ C⁻¹,    A = C″ − C′ C⁻¹ C′ᵀ

That is the poster's density, and for no γ is it near the true posterior. The default differs in these ways:

- The process has a constant mean, on a grid at least twice as dense as the data.
- N(x | 0, C) smooths a path that the ODE already fixes, which biases θ. Its logarithm is weighted by 0.001.
- The first node has the prior of the initial states, as in the true posterior.
- The slack γ lets the path drift by a small share of the noise. At zero, HMC stalls.
- The last factor is not normalised in x, and what is left over depends on θ. Adding ½ ∫ div f dt to the energy, to
  first order about the mode, removes most of that.

The path is smooth on the scale of the grid. So a kink, or a transient that is over within one step, biases θ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from ..grids import grid_over
from ..inference.posterior import Posterior
from ..likelihoods import NoisyStates
from ..priors import CentreAndWidth, Prior
from .processes import Processes, fit_processes, initial_prior_as_normal
from .settings import MatchingSettings, given_by_state
from .terms import DataTerm, InitialTerm, SlopeTerm, process_on_grid

# A refined grid has at least this many steps in each interval of the data, and in all. It costs the cube of its steps.
_FEWEST_STEPS_PER_INTERVAL = 2
_FEWEST_STEPS = 40

# The variance by which the path may drift over the whole span, as a share of the noise's, for n intervals of data, is
# the smaller of these. More eases the sampling and widens the posterior, and many data pin a path more tightly.
_SPARSE_DRIFT_DIVISOR = 100  # n / 100
_DENSE_DRIFT_FACTOR = 16  # 16 / n

_WIDTH_OF_A_KNOWN_START = 0.01  # of the noise's sd. A narrower one would be truer, and worse conditioned.
_EXAMPLE_COORDINATE = 0.37  # any will do but zero, where terms of f may vanish and hide that they depend on time


@dataclass(frozen=True)
class Matching:
    """The density. A point is θ in standard coordinates, and then a path, flattened.

    A path is [series, states, nodes, chains]: the states on the grid, on the data's scale, less their process's mean
    and over its amplitude. Its slopes are in a time that runs from 0 to 1.

    Attributes:
        nodes: The grid, counted from the start of the path.
        span: The time from the first node to the last.
        ode_slopes: The ODE's slopes at all nodes, from states [states, nodes, series, chains] and θ.
        mean: The processes', [series, states, 1, 1].
        amplitude: The processes', [series, states, 1, 1].
        smoothing: [series, states, nodes, nodes], which turns a path into the weighted residuals of N(x | 0, C).
        sigma: [states], the noise's sds as far as they are known or estimated.
        volume_gradient: [coordinates], of ½ ∫ div f dt at the mode. It is zero until that has been found.
    """

    theta_prior: Prior
    initial_prior: Prior
    data: NoisyStates
    settings: MatchingSettings
    nodes: torch.Tensor
    span: float
    ode_slopes: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    mean: torch.Tensor
    amplitude: torch.Tensor
    smoothing: torch.Tensor
    slope_term: SlopeTerm
    initial_term: InitialTerm
    data_term: DataTerm
    sigma: torch.Tensor
    volume_gradient: torch.Tensor

    def split(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """θ, [its coordinates, chains], and the path, from points [coordinates, chains]."""
        theta_size = self.theta_prior.size
        series_count, state_count = self.mean.shape[:2]
        return points[:theta_size], points[theta_size:].unflatten(0, (series_count, state_count, -1))

    def states(self, path: torch.Tensor) -> torch.Tensor:
        """The path in the user's units."""
        values = torch.addcmul(self.mean, path, self.amplitude)
        return values.exp() if self.data.logarithmic else values

    def slopes(self, theta: torch.Tensor, path: torch.Tensor) -> torch.Tensor:
        """The slopes of the path that the ODE asks for, in its shape and units."""
        states = self.states(path)
        slopes = self.ode_slopes(states.permute(1, 2, 0, 3), self.theta_prior.values(theta)).permute(2, 0, 1, 3)
        if self.data.logarithmic:
            slopes = slopes / states
        return slopes * (self.span / self.amplitude)

    def energy(self, points: torch.Tensor, sigma: torch.Tensor, slopes: torch.Tensor | None = None) -> torch.Tensor:
        """Minus the log density, [chains], for noise sds [states, chains], leaving out their normalisation.

        The ODE's slopes may be passed, if they are at hand.
        """
        theta, path = self.split(points)
        if slopes is None:
            slopes = self.slopes(theta, path)
        mismatch = self.slope_term.residuals(slopes, path)
        squares = (mismatch.square() + (self.smoothing @ path).square()).sum((0, 1, 2))
        squares += self.initial_term.residuals(path).square().sum((0, 1))
        squares += (self.data_term.sum_of_squares(path) / sigma**2).sum(0)
        return squares / 2 + self.theta_prior.energy(theta) + self.volume_gradient @ points


def build_matching(
    posterior: Posterior, data: NoisyStates, settings: MatchingSettings, *, kernel: str, most_steps: int
) -> Matching:
    """The density that stands in for a true posterior. A refined grid is thinned to `most_steps`."""
    span = float(data.times[-1])
    nodes = _refined_grid(data.times, most_steps) if settings.refines_grid else data.times.unique()
    initial = initial_prior_as_normal(posterior, data)
    processes = fit_processes(data, initial, kernel, settings)
    mean = processes.mean.T[..., None, None]
    amplitude = processes.amplitude.T[..., None, None]
    on_grid = process_on_grid(kernel, nodes / span, processes.length.T.contiguous())
    example_state, example_theta = posterior.unpack(nodes.new_full((posterior.prior.size, 1), _EXAMPLE_COORDINATE))
    return Matching(
        theta_prior=posterior.theta_prior,
        initial_prior=posterior.initial_prior,
        data=data,
        settings=settings,
        nodes=nodes,
        span=span,
        ode_slopes=posterior.dynamics.along(nodes, example_state, example_theta),
        mean=mean,
        amplitude=amplitude,
        smoothing=on_grid.whitening * math.sqrt(settings.smoothing_weight),
        slope_term=SlopeTerm(on_grid, _slack(data, processes, settings, steps=len(nodes) - 1)),
        initial_term=_initial_term(initial, processes, settings),
        data_term=DataTerm(data, nodes, mean, amplitude),
        sigma=processes.sigma,
        volume_gradient=nodes.new_zeros(posterior.theta_prior.size + mean.numel() * len(nodes)),
    )


def _refined_grid(times: torch.Tensor, most_steps: int) -> torch.Tensor:
    intervals = len(times.unique()) - 1
    steps_per_interval = max(_FEWEST_STEPS_PER_INTERVAL, math.ceil(_FEWEST_STEPS / intervals))
    return grid_over(times, min(steps_per_interval * intervals, most_steps))


def _slack(data: NoisyStates, processes: Processes, settings: MatchingSettings, steps: int) -> torch.Tensor:
    """γ in the units of a path's slopes: [series, states]."""
    amplitude = processes.amplitude.T
    if settings.given is not None:
        gamma = given_by_state("gamma", settings.given.gamma, processes.amplitude).T
        return gamma * (float(data.times[-1]) / amplitude) ** 2
    intervals = len(data.times.unique()) - 1
    share_of_noise = min(intervals / _SPARSE_DRIFT_DIVISOR, _DENSE_DRIFT_FACTOR / intervals)
    drift_variance = share_of_noise * processes.sigma**2
    # Slopes that each miss by a variance of γ, for a time of 1 / steps, add up to a drift of variance γ / steps.
    return drift_variance * steps / amplitude**2


def _initial_term(initial: CentreAndWidth, processes: Processes, settings: MatchingSettings) -> InitialTerm:
    centre = (initial.centre - processes.mean) / processes.amplitude
    inverse_width = torch.zeros_like(centre)
    if settings.uses_initial_prior:
        width = torch.maximum(initial.width, _WIDTH_OF_A_KNOWN_START * processes.sigma[:, None])
        inverse_width = processes.amplitude / width
    return InitialTerm(centre.T[..., None], inverse_width.T[..., None])
