"""Levenberg-Marquardt from many starts at once. Here starts are the first dimension, as linear algebra wants."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn.functional import pad


class Quadratic(NamedTuple):
    """An energy near some points. The coordinates are the shared ones, then blocks that are coupled only to those."""

    energy: torch.Tensor  # [starts]
    gradient: torch.Tensor  # [starts, coordinates]
    shared: torch.Tensor  # [starts, shared, shared]
    blocks: torch.Tensor  # [starts, blocks, size, size]
    coupling: torch.Tensor  # [starts, blocks, size, shared]

    @staticmethod
    def dense(energy: torch.Tensor, gradient: torch.Tensor, hessian: torch.Tensor) -> "Quadratic":
        starts, size = gradient.shape
        return Quadratic(
            energy, gradient, hessian, energy.new_zeros(starts, 0, 1, 1), energy.new_zeros(starts, 0, 1, size)
        )

    def factors(self, damping: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The Cholesky factor of the damped Hessian, blocks first: their roots, their links, and the shared root."""
        blocks = _root(self.blocks, damping[:, None, None])
        links = torch.linalg.solve_triangular(blocks, self.coupling, upper=False)
        return blocks, links, _root(self.shared - (links.mT @ links).sum(1), damping[:, None])

    def newton_step(self, damping: torch.Tensor) -> torch.Tensor:
        blocks, links, shared = self.factors(damping)
        size = shared.shape[-1]
        pull = self.gradient[:, size:].reshape(*links.shape[:3], 1)
        pull = torch.linalg.solve_triangular(blocks, pull, upper=False)
        common = torch.cholesky_solve(self.gradient[:, :size, None] - (links.mT @ pull).sum(1), shared)
        own = torch.linalg.solve_triangular(blocks.mT, pull - links @ common[:, None], upper=True)
        return -torch.cat([common.flatten(1), own.flatten(1)], 1)


def _root(matrix: torch.Tensor, damping: torch.Tensor) -> torch.Tensor:
    diagonal = matrix.diagonal(dim1=-2, dim2=-1)
    return torch.linalg.cholesky_ex(matrix + torch.diag_embed(damping + 1e-13 * diagonal)).L


def descend(
    expand: Callable[[torch.Tensor], Quadratic], starts: torch.Tensor, iterations: int, tolerance: float = 0.02
) -> tuple[torch.Tensor, Quadratic]:
    """The lowest point reached from each start, and the expansion there. Coordinates should be of order one."""
    points, local = starts.clone(), expand(starts)
    damping, running = torch.ones_like(local.energy), local.energy.isfinite()
    for _ in range(iterations):
        step = local.newton_step(damping).nan_to_num(0, 0, 0)
        running &= -(step * local.gradient).sum(1) > tolerance
        (active,) = running.nonzero(as_tuple=True)
        if not len(active):
            break
        # A shared coordinate moves by at most one, or by its distance from zero.
        reach = (step.abs() / points.abs().clamp(min=1))[active, : local.shared.shape[-1]]
        reach = pad(reach, (0, 1), value=1).amax(1, keepdim=True)
        trial = points[active] + step[active] / reach
        there = expand(trial)
        better = there.energy.nan_to_num(math.inf, math.inf) < local.energy[active]
        points[active[better]] = trial[better]
        for old, new in zip(local, there, strict=True):
            old[active[better]] = new[better]
        # After a failure, damp at least as much as the energy curves along the step, which halves it.
        curve = -(step * local.gradient).sum(1)[active] / step[active].square().sum(1)
        damping[active] = torch.where(better, damping[active] / 5, torch.maximum(damping[active] * 4, curve))
    return points, local
