"""The Levenberg-Marquardt method, which finds the minima of an energy from many starts at once.

Unlike the chains elsewhere in this package, the starts are the first dimension, as linear algebra wants.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from .base import infinite_unless_finite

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
        return Quadratic._make(field.index_select(0, starts) for field in self)

    def put(self, starts: torch.Tensor, other: "Quadratic") -> None:
        for own, new in zip(self, other, strict=True):
            own.index_copy_(0, starts, new)

    def cholesky(self, damping: torch.Tensor) -> BlockCholesky:
        """Of the Hessian, with `damping`, [starts], added to its diagonal."""
        blocks = _damped_root(self.blocks, damping[:, None, None])
        coupling = torch.linalg.solve_triangular(blocks, self.coupling, upper=False)
        schur_complement = self.shared - (coupling.mT @ coupling).sum(1)
        return BlockCholesky(blocks, coupling, _damped_root(schur_complement, damping[:, None]))

    def newton_step(self, damping: torch.Tensor) -> torch.Tensor:
        """[starts, coordinates], to the minimum of the damped quadratic."""
        if not self.blocks.shape[1]:
            return -_solve(_damped_root(self.shared, damping[:, None]), self.gradient[..., None])[..., 0]
        root = self.cholesky(damping)
        shared_size = root.shared.shape[-1]
        shared_gradient = self.gradient[:, :shared_size, None]
        block_gradient = self.gradient[:, shared_size:].reshape(*root.coupling.shape[:3], 1)
        whitened = torch.linalg.solve_triangular(root.blocks, block_gradient, upper=False)
        shared = _solve(root.shared, shared_gradient - (root.coupling.mT @ whitened).sum(1))
        blocks = torch.linalg.solve_triangular(root.blocks.mT, whitened - root.coupling @ shared[:, None], upper=True)
        return -torch.cat([shared.flatten(1), blocks.flatten(1)], 1)


def _damped_root(matrix: torch.Tensor, damping: torch.Tensor) -> torch.Tensor:
    damped = matrix.clone()
    damped.diagonal(dim1=-2, dim2=-1).mul_(1 + _JITTER).add_(damping)
    return torch.linalg.cholesky_ex(damped).L


def _solve(root: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Given a Cholesky factor. Unlike `torch.cholesky_solve`, it does not copy the factor."""
    whitened = torch.linalg.solve_triangular(root, right, upper=False)
    return torch.linalg.solve_triangular(root.mT, whitened, upper=True)


def always() -> bool:
    return True


def minimise(
    expand: Callable[[torch.Tensor], Quadratic],
    starts: torch.Tensor,
    iterations: int,
    tolerance: float = _TOLERANCE,
    *,
    margin: float = math.inf,
    follows_bends: bool = False,
    goes_on: Callable[[], bool] = always,
) -> tuple[torch.Tensor, Quadratic]:
    """The lowest point reached from each of `starts`, [starts, coordinates], and the expansion there.

    The coordinates should be of order one. A start is given up if, at its pace, it would end over `margin` above the
    best. With `follows_bends`, a failed step gets a second chance, at up to twice the cost. All stop once `goes_on`
    says no. An energy of NaN or −∞ counts as +∞.
    """

    def expand_soundly(points: torch.Tensor) -> Quadratic:
        local = expand(points)
        return local._replace(energy=infinite_unless_finite(local.energy))

    points = starts.clone()
    local = expand_soundly(starts)
    damping = torch.ones_like(local.energy)
    (running,) = local.energy.isfinite().nonzero(as_tuple=True)
    for iterations_left in range(iterations, 0, -1):
        here = local if len(running) == len(points) else local.take(running)
        steps = here.newton_step(damping[running]).nan_to_num(nan=0, posinf=0, neginf=0)
        promised_fall = -(steps * here.gradient).sum(1)
        is_promising = promised_fall > tolerance
        if margin < math.inf:
            is_promising &= here.energy - iterations_left * promised_fall < local.energy.min() + margin
        running, steps, promised_fall = (values[is_promising] for values in (running, steps, promised_fall))
        if not len(running) or not goes_on():
            break

        origins = points[running]
        trials = origins + _shortened(steps, origins, shared_size=local.shared.shape[-1])
        there = expand_soundly(trials)
        if follows_bends:
            _correct(expand_soundly, trials, there, local.energy[running], damping[running])
        is_lower = there.energy < local.energy[running]
        (lower,) = is_lower.nonzero(as_tuple=True)
        points[running[lower]] = trials[lower]
        local.put(running[lower], there.take(lower))

        # After a failure, damp at least as much as the energy curves along the step, which halves it.
        curvature = promised_fall / steps.square().sum(1)
        used = damping[running]
        damping[running] = torch.where(is_lower, used / _DAMPING_FALL, torch.maximum(used * _DAMPING_RISE, curvature))
    return points, local


def _correct(
    expand: Callable[[torch.Tensor], Quadratic],
    trials: torch.Tensor,
    there: Quadratic,
    energy_to_beat: torch.Tensor,
    damping: torch.Tensor,
) -> None:
    """In place. A step along a bent valley runs up its side, and one more step from there may come back down."""
    steps = there.newton_step(damping)
    expected = there.energy + (steps * there.gradient).sum(1) / 2
    (failed,) = ((there.energy >= energy_to_beat) & (expected < energy_to_beat)).nonzero(as_tuple=True)
    if len(failed):
        trials[failed] += _shortened(steps[failed], trials[failed], shared_size=there.shared.shape[-1])
        there.put(failed, expand(trials[failed]))


def _shortened(steps: torch.Tensor, points: torch.Tensor, shared_size: int) -> torch.Tensor:
    """The steps, scaled so that no shared coordinate moves by more than one, or than its distance from zero."""
    overshoot = (steps.abs() / points.abs().clamp(min=1))[:, :shared_size]
    return steps / pad(overshoot, (0, 1), value=1).amax(1, keepdim=True)
