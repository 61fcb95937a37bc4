"""The true posterior of (θ, initial states, the observations' own unknowns), with the ODE solved for each point."""

import math

import torch
from torch.nn.functional import pad

from ...core.devices import like, slices
from ...mcmc.base import Chains
from ...mcmc.levenberg_marquardt import Quadratic
from ..dynamics import MOST_STEPS, Dynamics
from ..grids import Interpolation, grid_over
from ..likelihoods import Observations
from ..priors import Prior

_NUDGE = 1e-7  # for finite differences, in standard coordinates


class Posterior:
    def __init__(
        self, dynamics: Dynamics, theta: Prior, initial: Prior, series: int, observations: Observations
    ) -> None:
        self.dynamics, self.theta, self.initial, self.series = dynamics, theta, initial, series
        self.observations = observations
        self.prior = Prior([*theta.parts, *initial.parts, *observations.prior.parts], observations.times.device)
        self.solved = theta.size + initial.size  # the coordinates on which the path depends
        start, middle = self.unpack(self.prior.log_scale.new_zeros(self.prior.size, 1))
        dynamics.check(start[..., 0], middle[:, 0])
        self._intervals = len(observations.times.unique()) - 1
        self.use_steps(8)

    def unpack(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The initial states, [states, series, chains], and θ."""
        initial = self.initial.values(points[self.theta.size : self.solved])
        return initial.unflatten(0, (self.series, -1)).transpose(0, 1), self.theta.values(points[: self.theta.size])

    def use_steps(self, steps: int) -> None:
        # From one step for each interval up, whole multiples put regular times on the grid.
        self.steps = steps if steps < self._intervals else round(steps / self._intervals + 0.01) * self._intervals
        self.nodes = grid_over(self.observations.times, self.steps)
        self._to_times = Interpolation(self.nodes, self.observations.times)

    def misfit(self, points: torch.Tensor, horizon: float = 1) -> torch.Tensor:
        """Times past the `horizon`, a share of the grid, count as fitted."""
        nodes, times, to_times = self.nodes, self.observations.times, self._to_times
        if horizon < 1:
            nodes = nodes[: math.ceil(horizon * self.steps) + 1]
            to_times = Interpolation(nodes, times[times <= nodes[-1]])
        path = to_times(self.dynamics.solve(nodes, *self.unpack(points)))
        misfit = self.observations.misfit(path, points[self.solved :])
        return misfit if horizon == 1 else pad(misfit, [0, 0] * (misfit.ndim - 1) + [0, len(times) - len(misfit)])

    def evaluate(self, points: torch.Tensor) -> Chains:
        paths = self.initial.count
        # Enough chains to hide the cost of a call to torch, and few enough to stay in cache and in memory.
        wanted, room = (2**20, 2**27) if points.is_cuda else (2**15, 2**23)
        batch = max(min(wanted, room // (self.steps + len(self.observations.times))) // paths, 16)
        energies, extras = [], []
        for part in points.tensor_split(math.ceil(points.shape[1] / batch), 1):
            solved, own = self.dynamics.solve(self.nodes, *self.unpack(part)), part[self.solved :]
            for some in slices(part.shape[1], 4 * len(self.observations.times) * paths, points.device, fewest=64):
                misfit = self.observations.misfit(self._to_times(solved[..., some]), own[:, some])
                energies.append(self.observations.energy(misfit, own[:, some]))
                if not self.observations.exact:
                    extras.append((misfit, own[:, some], self.observations.refinement(misfit, own[:, some])))
                    energies[-1] -= extras[-1][2]
        energy = (torch.cat(energies) + self.prior.energy(points)).nan_to_num(math.inf, math.inf, math.inf)
        return Chains(points, energy, tuple(torch.cat(parts, -1) for parts in zip(*extras, strict=True)))

    def expand(self, starts: torch.Tensor, horizon: float = 1, hold_own: bool = False) -> Quadratic:
        """The Gauss-Newton expansion about [starts, coordinates]."""
        count, size = starts.shape
        noisy = self.solved + self.observations.noise.size  # the coordinates on which the misfit can depend
        batch = max(2**24 // (size * self.initial.count * (self.steps + len(self.observations.times))), 1)
        if count > batch:
            parts = (self.expand(part, horizon, hold_own) for part in starts.split(batch))
            return Quadratic(*map(torch.cat, zip(*parts, strict=True)))
        misfit, jacobian = self._differentiate(starts.T, horizon)

        with torch.enable_grad():
            misfit, points = misfit.clone().requires_grad_(), starts.T.clone().requires_grad_()
            data = self.observations.energy(misfit, points[self.solved :])
            energy = data + self.prior.energy(points)
            pull, direct = torch.autograd.grad(data.sum(), (misfit, points), create_graph=True, materialize_grads=True)
            (gradient,) = torch.autograd.grad(energy.sum(), points, retain_graph=True)
            (weights,) = torch.autograd.grad(pull.sum(), misfit, retain_graph=True)
            hessian = (jacobian * weights.flatten(0, -2).T[:, None]) @ jacobian.mT + self.prior.curvature
            for row in range(self.solved, self.solved if hold_own else size):
                mixed, own = torch.autograd.grad(
                    direct[row].sum(), (misfit, points), retain_graph=True, materialize_grads=True
                )
                if row < noisy:  # as in Fisher scoring, the noise is taken to be uncoupled
                    hessian[:, row, row] += torch.maximum(own[row].abs(), direct[row].detach().abs())
                else:
                    coupling = (jacobian @ mixed.flatten(0, -2).T[..., None])[..., 0]
                    hessian[:, row] += coupling
                    hessian[:, :, row] += coupling
                    hessian[:, row, noisy:] += own[noisy:].T
        gradient = gradient.T + (jacobian @ pull.detach().flatten(0, -2).T[..., None])[..., 0]
        if hold_own:
            gradient[:, self.solved :] = hessian[:, self.solved :, : self.solved] = hessian[
                :, : self.solved, self.solved :
            ] = 0
        sound = hessian.isfinite().all((1, 2)) & energy.isfinite()
        hessian = torch.where(sound[:, None, None], hessian, self.prior.curvature)
        if size > noisy and not hold_own:  # far from its centre, a likeness may curve the wrong way
            curves, axes = torch.linalg.eigh(hessian)
            hessian = (axes * curves.abs().clamp(min=0.1)[:, None]) @ axes.mT
        return Quadratic.dense(torch.where(sound, energy.detach(), math.inf), gradient.nan_to_num(0, 0, 0), hessian)

    def _differentiate(self, points: torch.Tensor, horizon: float) -> tuple[torch.Tensor, torch.Tensor]:
        """The misfit, and its Jacobian as [points, coordinates, misfits], from one batched solve."""
        size, each, noise = self.theta.size, self.initial.size // self.series, self.observations.noise.size
        # Series do not affect one another, so one nudge serves the same initial state of them all.
        nudges = torch.eye(1 + size + each + noise, **like(points))[1:] * _NUDGE
        theta, initial, own = nudges.split([size, each, noise])
        nudges = pad(
            torch.cat([theta, initial.repeat(self.series, 1), own]), (0, 0, 0, len(points) - self.solved - noise)
        )
        misfits = self.misfit((points[:, None] + nudges[..., None]).flatten(1), horizon).unflatten(
            -1, (-1, points.shape[1])
        )
        slopes = ((misfits[..., 1:, :] - misfits[..., :1, :]) / _NUDGE).permute(4, 3, 0, 1, 2)
        theta, initial, own = slopes.split([size, each, noise], 1)
        initial = initial[:, None] * torch.eye(self.series, **like(points))[:, None, None, None]
        jacobian = torch.cat([theta, initial.flatten(1, 2), own], 1).flatten(2)
        return misfits[..., 0, :], pad(jacobian, (0, 0, 0, len(points) - self.solved - noise))

    def refine_steps(
        self, points: torch.Tensor, tolerance: float, share: float, most: int = MOST_STEPS, relative: float = 0
    ) -> bool:
        """Add steps until, at this share of the points, the solver's error could move no mean by `tolerance` sds.

        Where the fit is poor, the error may also be `relative` to the misfit. False if it takes more than `most` steps.
        """
        own, coarse = points[self.solved :], self.misfit(points)

        def squares(misfit: torch.Tensor) -> torch.Tensor:
            ahead, behind, level = (self.observations.energy(misfit * sign, own) for sign in (1, -1, 0))
            return ahead + behind - 2 * level

        while (steps := self.steps) <= most:
            self.use_steps(math.ceil(1.5 * steps))
            fine = self.misfit(points)
            error = (fine - coarse) / (1 - (steps / self.steps) ** 4)
            if (squares(error) < tolerance**2 + relative**2 * squares(fine)).double().mean() >= share:
                self.use_steps(steps)
                return True
            coarse = fine
        return False
