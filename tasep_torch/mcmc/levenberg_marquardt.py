"""The Levenberg-Marquardt method, which finds the minima of an energy from many starts at once.

Unlike the chains elsewhere in this package, the starts are the first dimension, as linear algebra wants.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import pad

_TOLERANCE = 0.02  # nats: a start has arrived once its next step promises less than this, to first order
_DAMPING_FALL = 5  # the divisor after a step that lowered the energy
_DAMPING_RISE = 4  # the least factor after one that did not
_JITTER = 1e-13  # of the diagonal, added so that rounding cannot leave a Hessian without a Cholesky factor


class BlockCholesky(NamedTuple):
    """The Cholesky factor of a `Quadratic`'s Hessian, with the blocks eliminated first."""

    blocks: torch.Tensor  # [starts, blocks, size, size]
    coupling: torch.Tensor  # [starts, blocks, size, shared]
    shared: torch.Tensor  # [starts, shared, shared], the factor of the Schur complement


class Quadratic(NamedTuple):
    """An energy to second order about some points.

    The coordinates are the shared ones, and then blocks, each of which is coupled only to the shared ones. The last
    three fields are the parts of the Hessian.
    """

    energy: torch.Tensor  # [starts]
    gradient: torch.Tensor  # [starts, coordinates]
    shared: torch.Tensor  # [starts, shared, shared]
    blocks: torch.Tensor  # [starts, blocks, size, size]
    coupling: torch.Tensor  # [starts, blocks, size, shared]

    @staticmethod
    def dense(energy: torch.Tensor, gradient: torch.Tensor, hessian: torch.Tensor) -> "Quadratic":
        """With no blocks: every coordinate is shared."""
        starts, size = gradient.shape
        blocks = energy.new_zeros(starts, 0, 1, 1)
        coupling = energy.new_zeros(starts, 0, 1, size)
        return Quadratic(energy, gradient, hessian, blocks, coupling)

    @staticmethod
    def concatenate(parts: Sequence["Quadratic"]) -> "Quadratic":
        if len(parts) == 1:
            return parts[0]
        return Quadratic._make(torch.cat(fields) for fields in zip(*parts, strict=True))

    def take(self, starts: torch.Tensor) -> "Quadratic":
        return Quadratic._make(field[starts] for field in self)

    def cholesky(self, damping: torch.Tensor) -> BlockCholesky:
        """Of the Hessian, with `damping`, [starts], added to its diagonal."""
        blocks = _damped_root(self.blocks, damping[:, None, None])
        coupling = torch.linalg.solve_triangular(blocks, self.coupling, upper=False)
        schur_complement = self.shared - (coupling.mT @ coupling).sum(1)
        return BlockCholesky(blocks, coupling, _damped_root(schur_complement, damping[:, None]))

    def newton_step(self, damping: torch.Tensor) -> torch.Tensor:
        """[starts, coordinates], to the minimum of the damped quadratic."""
        if not self.blocks.numel():
            return -torch.cholesky_solve(self.gradient[..., None], _damped_root(self.shared, damping[:, None]))[..., 0]
        root = self.cholesky(damping)
        shared_size = root.shared.shape[-1]
        shared_gradient = self.gradient[:, :shared_size, None]
        block_gradient = self.gradient[:, shared_size:].reshape(*root.coupling.shape[:3], 1)
        whitened = torch.linalg.solve_triangular(root.blocks, block_gradient, upper=False)
        shared = torch.cholesky_solve(shared_gradient - (root.coupling.mT @ whitened).sum(1), root.shared)
        blocks = torch.linalg.solve_triangular(root.blocks.mT, whitened - root.coupling @ shared[:, None], upper=True)
        return -torch.cat([shared.flatten(1), blocks.flatten(1)], 1)


def _damped_root(matrix: torch.Tensor, damping: torch.Tensor) -> torch.Tensor:
    diagonal = matrix.diagonal(dim1=-2, dim2=-1)
    return torch.linalg.cholesky_ex(matrix + torch.diag_embed(damping + _JITTER * diagonal)).L


def always() -> bool:
    return True


def minimise(
    expand: Callable[[torch.Tensor], Quadratic],
    starts: torch.Tensor,
    iterations: int,
    tolerance: float = _TOLERANCE,
    *,
    margin: float = math.inf,
    goes_on: Callable[[], bool] = always,
) -> tuple[torch.Tensor, Quadratic]:
    """The lowest point reached from each of `starts`, [starts, coordinates], and the expansion there.

    The coordinates should be of order one. A start is given up if, at its pace, it would end over `margin` above the
    best. All stop once `goes_on` says no.
    """
    points = starts.clone()
    local = expand(starts)
    damping = torch.ones_like(local.energy)
    is_running = local.energy.isfinite()
    for iterations_left in range(iterations, 0, -1):
        steps = local.newton_step(damping).nan_to_num(nan=0, posinf=0, neginf=0)
        promised_fall = -(steps * local.gradient).sum(1)
        is_running &= promised_fall > tolerance
        if margin < math.inf:
            is_running &= local.energy - iterations_left * promised_fall < local.energy.min() + margin
        (active,) = is_running.nonzero(as_tuple=True)
        if not len(active) or not goes_on():
            break

        trials = (points + _shortened(steps, points, shared_size=local.shared.shape[-1]))[active]
        there = expand(trials)
        (lower,) = (there.energy < local.energy[active]).nonzero(as_tuple=True)
        improved = active[lower]
        for old, new in zip((points, *local), (trials, *there), strict=True):
            if old.numel():
                old.index_copy_(0, improved, new.index_select(0, lower))

        # After a failure, damp at least as much as the energy curves along the step, which halves it.
        curvature = promised_fall / steps.square().sum(1)
        raised = torch.maximum(damping * _DAMPING_RISE, curvature).where(is_running, damping)
        damping = raised.index_copy_(0, improved, damping[improved] / _DAMPING_FALL)
    return points, local


def _shortened(steps: torch.Tensor, points: torch.Tensor, shared_size: int) -> torch.Tensor:
    """The steps, scaled so that no shared coordinate moves by more than one, or than its distance from zero."""
    overshoot = (steps.abs() / points.abs().clamp(min=1))[:, :shared_size]
    return steps / pad(overshoot, (0, 1), value=1).amax(1, keepdim=True)
