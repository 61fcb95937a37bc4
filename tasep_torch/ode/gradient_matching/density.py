"""Gradient matching: a posterior over θ and the states on a grid, for which the ODE is never solved.

Give each state a Gaussian process. On the grid let C be the covariance of the states, C′ that of slopes with states,
and C″ that of slopes. Given the states, the slopes have mean D x and covariance A, and

    p(x, θ | y) ∝ p(θ) N(x | 0, C) N(y | x, σ²) N(f(x, θ) | D x, A + γ I),     D = C′ C⁻¹,    A = C″ − C′ C⁻¹ C′ᵀ

That is the poster's density, and for no γ is it near the true posterior. Ours differs in these ways:

- The process has a constant mean, on a grid twice as dense as the data.
- N(x | 0, C) smooths a path that the ODE already fixes, which biases θ. Its logarithm is weighted by 0.001.
- γ lets the path drift by a small share of the noise. At zero, HMC stalls.
- The last factor is not normalised in x, and what is left over depends on θ. Adding ½ ∫ div f dt to the energy, to
  first order about the mode, removes most of that.
"""

import math
from dataclasses import dataclass

import torch

from ...core.checks import Data, as_tensor
from ...core.devices import like
from ...mcmc.levenberg_marquardt import Quadratic, minimise
from ..grids import Interpolation, grid_over
from ..inference.posterior import Posterior
from ..likelihoods import NoisyStates
from .gaussian_process import choose_hyperparameters, covariances

_SMOOTHING = 0.001
_NUDGE = 1e-5


@dataclass(frozen=True)
class PosterDensity:
    """Gradient matching exactly as the poster prints it: zero mean, and the data's times as the grid.

    Args:
        gamma: The variance by which slopes may miss the ODE.
        length_scale: The kernel's, in units of time. By maximum likelihood if left out.
        amplitude: The kernel's sd. By maximum likelihood if left out.

    Each is one number, or one for each state.
    """

    gamma: Data
    length_scale: Data = None
    amplitude: Data = None

    def by_state(self, name: str, default: torch.Tensor) -> torch.Tensor:
        if (given := getattr(self, name)) is None:
            return default
        values = as_tensor(name, given).to(default).reshape(-1, 1)
        if len(values) not in (1, len(default)) or not ((values > 0) & values.isfinite()).all():
            raise ValueError(f"{name} is {given}; pass one positive number, or one for each state.")
        return values.expand_as(default)


class Matching:
    """A point is θ in standard coordinates, then each series' states on the grid, centred and scaled.

    Time runs from 0 to 1. Matrices are [series, states, nodes, nodes], and paths [series, states, nodes, chains].
    """

    def __init__(
        self, posterior: Posterior, data: NoisyStates, kernel: str, most_steps: int, poster: PosterDensity | None
    ) -> None:
        self.posterior, self.data, self.theta, self.poster = posterior, data, posterior.theta_prior, poster
        self.span, distinct = float(data.times[-1]), data.times.unique()
        intervals = len(distinct) - 1
        steps = min(max(2, math.ceil(40 / intervals)) * intervals, most_steps)
        self.nodes = distinct if poster else grid_over(data.times, steps)
        self.to_times = Interpolation(self.nodes, data.times).matrix()
        length = self._choose_processes(kernel)

        identity = torch.eye(len(self.nodes), dtype=torch.float64, device=length.device)
        self.identity = identity
        values, mixed, slopes = covariances(kernel, self.nodes / self.span, length)
        root = torch.linalg.cholesky(values + (1e-6 if kernel == "rbf" else 1e-10) * identity)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        explained = mixed @ whiten.mT
        self.derivative = explained @ whiten
        self.scatter = slopes - explained @ explained.mT + 1e-8 / length[..., None, None] ** 2 * identity
        self.smoothness = whiten * (1 if poster else math.sqrt(_SMOOTHING))
        if poster:
            self.slack = poster.by_state("gamma", self.sigma[:, None]).T * (self.span / self.amplitude[..., 0, 0]) ** 2
        else:
            # The variance of the drift over the whole span. Many data pin a path more tightly than their noise.
            drift = min(intervals / 100, 16 / intervals) * self.sigma**2
            self.slack = drift * steps / self.amplitude[..., 0, 0] ** 2
        self._loosen(1)

        self.seen = data.seen.permute(2, 1, 0)[..., None].double()
        self.observed = (data.values.permute(2, 1, 0)[..., None] - self.mean).nan_to_num(0) / self.amplitude * self.seen
        self.coverage = self.to_times.T @ (self.seen * self.to_times)
        example, theta = posterior.unpack(identity.new_zeros(posterior.prior.size, 1) + 0.37)
        self._slopes = posterior.dynamics.along(self.nodes, example, theta)
        self.tilt = identity.new_zeros(self.theta.size + self.observed.shape[:2].numel() * len(identity))

    def _choose_processes(self, kernel: str) -> torch.Tensor:
        """Set each series' and state's mean, amplitude and anchor, and the noise. Gives the length scales."""
        data, poster = self.data, self.poster
        mean = data.values.nanmean(0) * (poster is None)
        noise_points = torch.linspace(-4, 4, 33 if data.noise.size else 1, **like(mean))
        noises = data.noise.values(noise_points.expand(data.noise.size, -1))
        times = data.times / self.span
        length, amplitude, sigma = choose_hyperparameters(
            kernel, times, data.values - mean, noises, noise_points**2 / 2
        )

        # The prior of the initial states, as a normal on the scale of the data. It also sizes the unseen states.
        initial = self.posterior.initial_prior
        marks = initial.values(mean.new_tensor([-1, 0, 1]).expand(initial.size, 3)).view(mean.shape[1], -1, 3)
        low, middle, high = (marks.clamp(min=1e-300).log() if data.logarithmic else marks).permute(2, 1, 0)
        width = (high - low).abs() / 2
        guess = torch.ones_like(middle) if data.logarithmic else torch.maximum(width, middle.abs())
        guess = torch.where(guess > 0, guess, data.spread[:, None])
        amplitude = torch.where(
            amplitude > 0, amplitude, torch.where(data.counts[:, None] > 0, data.spread[:, None], guess)
        )
        length = length.nan_to_num(float(length.nanmedian().nan_to_num(0.3)))
        if poster:
            length = poster.by_state("length_scale", length * self.span) / self.span
            amplitude = poster.by_state("amplitude", amplitude)
        relative = (sigma / amplitude.mean(1))[data.counts > 0].median()
        self.sigma = torch.where(data.counts > 0, sigma, relative * amplitude.mean(1))
        mean = torch.where(mean.isnan(), middle * (poster is None), mean)
        self.mean, self.amplitude = mean.T[..., None, None], amplitude.T[..., None, None]
        self.anchor = ((middle - mean) / amplitude).T[..., None]
        firmness = amplitude / torch.maximum(width, 0.01 * self.sigma[:, None])
        self.anchoring = firmness.T[..., None] * (poster is None)
        return length.T.contiguous()

    def _loosen(self, factor: float) -> None:
        root = torch.linalg.cholesky(self.scatter + factor * self.slack[..., None, None] * self.identity)
        self.of_slopes = torch.linalg.solve_triangular(root, self.identity, upper=False)
        self.of_states = self.of_slopes @ self.derivative

    def split(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return points[: self.theta.size], points[self.theta.size :].unflatten(0, (*self.mean.shape[:2], -1))

    def states(self, path: torch.Tensor) -> torch.Tensor:
        """In the user's units."""
        values = torch.addcmul(self.mean, path, self.amplitude)
        return values.exp() if self.data.logarithmic else values

    def slopes(self, theta: torch.Tensor, path: torch.Tensor) -> torch.Tensor:
        states = self.states(path)
        slopes = self._slopes(states.permute(1, 2, 0, 3), self.theta.values(theta)).permute(2, 0, 1, 3)
        return (slopes / states if self.data.logarithmic else slopes) * (self.span / self.amplitude)

    def squared_misfit(self, path: torch.Tensor) -> torch.Tensor:
        """[states, chains], in the data's units."""
        misfit = (self.to_times @ path - self.observed) * (self.seen * self.amplitude)
        return misfit.square().sum((0, 2))

    def energy(self, points: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """For noise sds [states, chains], leaving out their normalisation."""
        theta, path = self.split(points)
        mismatch = self.of_slopes @ self.slopes(theta, path) - self.of_states @ path
        squares = (mismatch.square() + (self.smoothness @ path).square()).sum((0, 1, 2))
        squares += ((path[:, :, 0] - self.anchor) * self.anchoring).square().sum((0, 1))
        squares += (self.squared_misfit(path) / sigma**2).sum(0)
        return squares / 2 + self.theta.energy(theta) + self.tilt @ points

    def _jacobians(self, point: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Of the slopes at each node, by θ and by the states there: [series, states, nodes, θ or states]."""
        theta, path = self.split(point[:, None])
        size, states = len(theta), path.shape[1]
        nudges = torch.eye(size + states, **like(point)) * _NUDGE
        nudges = torch.cat([nudges, -nudges], 1)
        ahead, behind = self.slopes(theta + nudges[:size], path + nudges[size:, None]).chunk(2, -1)
        return ((ahead - behind) / (2 * _NUDGE)).split([size, states], -1)

    def expand(self, starts: torch.Tensor) -> Quadratic:
        """The Gauss-Newton expansion about one point, [1, coordinates]."""
        with torch.enable_grad():
            point = starts[0].clone().requires_grad_()
            energy = self.energy(point[:, None], self.sigma[:, None])
            (gradient,) = torch.autograd.grad(energy.sum(), point)
        by_theta, by_state = self._jacobians(starts[0])
        series, states, nodes, _ = by_state.shape
        by_path = self.of_slopes[:, :, :, None] * by_state.mT[:, :, None]  # [series, states, nodes, states, nodes]
        by_path.diagonal(dim1=1, dim2=3).sub_(self.of_states.permute(0, 2, 3, 1))
        by_path, by_theta = by_path.reshape(series, states * nodes, -1), (self.of_slopes @ by_theta).flatten(1, 2)
        own = self.smoothness.mT @ self.smoothness + self.coverage * (self.amplitude / self.sigma[:, None, None]) ** 2
        own[..., 0, :1] += self.anchoring**2
        blocks = by_path.mT @ by_path
        blocks.view(series, states, nodes, states, nodes).diagonal(dim1=1, dim2=3).add_(own.permute(0, 2, 3, 1))
        shared = (by_theta.mT @ by_theta).sum(0) + self.theta.curvature
        energy = torch.where(blocks.isfinite().all(), energy.detach().nan_to_num(math.inf, math.inf), math.inf)
        return Quadratic(energy, gradient[None], shared[None], blocks[None], (by_path.mT @ by_theta)[None])

    def smoothed(self, theta: torch.Tensor) -> torch.Tensor:
        """The point with this θ and each process's fit to its own data."""
        precision = (self.amplitude / self.sigma[:, None, None]) ** 2
        prior = self.smoothness.mT @ self.smoothness / (1 if self.poster else _SMOOTHING)
        path = torch.linalg.solve(prior + precision * self.coverage, precision * self.to_times.T @ self.observed)
        return torch.cat([theta, path.flatten()])

    def find_mode(self, start: torch.Tensor, precise: bool) -> tuple[torch.Tensor, Quadratic]:
        points = start[None]
        for looseness in (1e3, 1) if not self.poster else (1,):  # a loose match has fewer false modes
            self._loosen(looseness)
            points, local = minimise(self.expand, points, 60, 0.02 if precise and looseness == 1 else 1)
        if precise and local.energy.isfinite():
            if self.data.noise.size:
                self.sigma = self.noise_at(points[0])
            if not self.poster:
                self.tilt = self._volume_gradient(points[0])
            points, local = minimise(self.expand, points, 60)
        return points[0], local

    def noise_at(self, point: torch.Tensor) -> torch.Tensor:
        """Each state's noise, as the misfit there suggests where it is unknown."""
        data = self.data
        freedom = torch.maximum(data.counts - self.posterior.layout.ode.stop / len(data.counts), data.counts / 2)
        found = (self.squared_misfit(self.split(point[:, None])[1])[:, 0] / freedom).sqrt()
        return torch.where((data.counts > 0) & (data.noise.middle_and_width()[1] > 0), found, self.sigma)

    def _volume_gradient(self, point: torch.Tensor) -> torch.Tensor:
        with torch.enable_grad():
            point = point.clone().requires_grad_()
            divergence = self._jacobians(point)[1].diagonal(dim1=1, dim2=3).sum((0, 2))
            return torch.autograd.grad(torch.trapezoid(divergence, self.nodes / self.span) / 2, point)[0]

    def to_standard(self, point: torch.Tensor) -> torch.Tensor:
        """The nearest point of the true posterior."""
        theta, path = self.split(point[:, None])
        initial = self.posterior.initial_prior.locate(self.states(path)[:, :, 0].flatten())
        return torch.cat([theta[:, 0], initial, self.data.noise.locate(self.noise_at(point))])
