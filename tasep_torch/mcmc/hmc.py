"""Hamiltonian Monte Carlo for a target that is roughly N(0, I), with one step size for all chains.

The integrator follows the N(0, I) part exactly, as a rotation, and kicks only with what is left (Shahbaba and others,
2014). So the step size is set by how far the target is from normal, and not by its dimension.
"""

import math
from collections.abc import Iterator

import torch

from ..core.random import Random
from .base import Chains, Target
from .run import Draws, restart_strays, run

_WARM_UP = 60
_ACCEPTANCE = 0.9  # high, since one step size has to serve the chains in the tails too
_MOST_STEPS = 64


def sample(target: Target, dimensions: int, chains: int, random: Random) -> Iterator[Draws]:
    move = Hamiltonian(target)
    state = move.warm_up(move.at(0.3 * random.normal(dimensions, chains)), random)
    return run(target, move, state, chains, random, draws=max(6400 // chains, 20), thin=1, burn_in=8)


class Hamiltonian:
    def __init__(self, target: Target) -> None:
        self.target, self.step_size, self.duration = target, 0.3, 2.0

    def at(self, points: torch.Tensor) -> Chains:
        """Chains whose one extra is the force that N(0, I) does not account for."""
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            energy = self.target.evaluate(points).energy
            (gradient,) = torch.autograd.grad(energy.sum(), points)
        return Chains(points.detach(), energy.detach(), (points.detach() - gradient,))

    def propose(self, chains: Chains, random: Random, shrink: torch.Tensor) -> tuple[Chains, torch.Tensor]:
        """The end of a trajectory, and the log of its acceptance ratio."""
        duration = self.duration * random.host.uniform(0.6, 1.4)
        steps = math.ceil(duration / self.step_size)
        size = shrink * (duration / steps)
        momentum = random.normal(*chains.points.shape)
        before = chains.energy + momentum.square().sum(0) / 2
        for _ in range(min(steps, _MOST_STEPS)):
            momentum = momentum.addcmul(size / 2, chains.extras[0])
            turned = (chains.points * size.cos()).addcmul_(momentum, size.sin())
            momentum = (momentum * size.cos()).addcmul_(chains.points, -size.sin())
            chains = self.at(turned)
            momentum.addcmul_(size / 2, chains.extras[0])
        return chains, (before - chains.energy - momentum.square().sum(0) / 2).nan_to_num(-math.inf)

    def step(self, chains: Chains, random: Random) -> Chains:
        # A few short steps free the chains that have wandered where the common one is unstable.
        shrink = (random.uniform(len(chains.energy)) * 8).clamp(max=1)
        proposed, log_ratio = self.propose(chains, random, shrink)
        return chains.where(random.accepts(log_ratio), proposed)

    def warm_up(self, chains: Chains, random: Random) -> Chains:
        """Tune the step size by dual averaging."""
        shortfall, average = 0.0, math.log(self.step_size)
        for sweep in range(1, _WARM_UP + 1):
            early = sweep <= _WARM_UP // 2
            shrink = 1 - 0.75 * early * random.uniform(len(chains.energy))
            proposed, log_ratio = self.propose(chains, random, shrink)
            chains = chains.where(random.accepts(log_ratio), proposed)
            shortfall += (_ACCEPTANCE - float(log_ratio.clamp(max=0).exp().mean()) - shortfall) / (sweep + 5)
            self.step_size = min(0.3 * math.exp(-10 * math.sqrt(sweep) * shortfall), 1.5)
            average += (math.log(self.step_size) - average) * sweep**-0.75
            if early and sweep % 15 == 0:
                chains = restart_strays(chains, random)
        self.step_size = math.exp(average)
        return chains

    def adapt(self, points: torch.Tensor, random: Random) -> None:
        """The run has not converged, so go further in each trajectory, and more carefully."""
        self.step_size *= 0.9
        self.duration = min(self.duration * 1.4, _MOST_STEPS * self.step_size)
