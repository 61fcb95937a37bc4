"""The Gauss-Newton expansion of a posterior's energy, for Levenberg-Marquardt and for the Laplace approximation.

The residuals' Jacobian J comes from finite differences, in one batched solve, so f need not be differentiable by
torch. The rest comes from autograd. The Hessian is Jᵀ W J plus the prior's curvature, where W holds the energy's
second derivative by each residual, with more terms for the nuisance parameters.
"""

import math
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from ...core.devices import like
from ...mcmc.levenberg_marquardt import Quadratic
from .posterior import Layout, Posterior

_NUDGE = 1e-7  # in standard coordinates: near the root of float64's precision, as suits a forward difference
_NUMBERS_PER_BATCH = 2**24  # in the paths of all the nudged points, to bound the memory
_LEAST_CURVATURE = 0.1  # beside the prior's, which is about 1


class _Linearised(NamedTuple):
    residuals: torch.Tensor  # [times, columns, series, starts]
    jacobian: torch.Tensor  # [starts, coordinates, residuals]

    def pull_back(self, by_residual: torch.Tensor) -> torch.Tensor:
        """The chain rule: from a derivative by the residuals, in their shape, to [starts, coordinates]."""
        return (self.jacobian @ by_residual.flatten(0, -2).T[..., None])[..., 0]


def expand(posterior: Posterior, starts: torch.Tensor, horizon: float = 1, hold_nuisance: bool = False) -> Quadratic:
    """About starts [starts, coordinates].

    Data beyond the `horizon`, a share of the data's times, count as fitted. With `hold_nuisance`, a Newton step on
    the expansion leaves the nuisance parameters as they are.
    """
    batch = max(_NUMBERS_PER_BATCH // (starts.shape[1] * posterior.numbers_per_path), 1)
    if len(starts) > batch:
        return Quadratic.concatenate([expand(posterior, some, horizon, hold_nuisance) for some in starts.split(batch)])

    layout = posterior.layout
    local = _differentiate(posterior, starts, _linearise(posterior, starts.T, horizon), hold_nuisance)
    hessian = local.shared
    if hold_nuisance:
        local.gradient[:, layout.nuisance] = 0
        hessian[:, layout.nuisance, layout.ode] = 0
        hessian[:, layout.ode, layout.nuisance] = 0

    is_sound = hessian.isfinite().all((1, 2)) & local.energy.isfinite()
    hessian = torch.where(is_sound[:, None, None], hessian, posterior.prior.curvature)
    has_other_nuisance = layout.other_nuisance.start < layout.other_nuisance.stop
    if has_other_nuisance and not hold_nuisance:
        hessian = _made_positive(hessian)  # their terms are not of Gauss-Newton's form, and may curve the wrong way
    energy = torch.where(is_sound, local.energy, math.inf)
    return Quadratic.dense(energy, local.gradient.nan_to_num(nan=0, posinf=0, neginf=0), hessian)


def _linearise(posterior: Posterior, points: torch.Tensor, horizon: float) -> _Linearised:
    """About points [coordinates, starts].

    Series do not affect one another, so one nudge serves the same initial state of them all.
    """
    series = posterior.series
    sizes = [posterior.theta_prior.size, posterior.initial_prior.size // series, posterior.likelihood.noise.size]
    rows_of_other_nuisance = (0, 0, 0, len(points) - posterior.layout.noise.stop)  # which move no residual

    # The first column of the nudges is zero, and gives the point itself.
    of_theta, of_initial, of_noise = (torch.eye(1 + sum(sizes), **like(points))[1:] * _NUDGE).split(sizes)
    nudges = pad(torch.cat([of_theta, of_initial.repeat(series, 1), of_noise]), rows_of_other_nuisance)
    nudged = (points[:, None] + nudges[..., None]).flatten(1)
    residuals = posterior.residuals(nudged, horizon).unflatten(-1, (-1, points.shape[1]))

    differences = (residuals[..., 1:, :] - residuals[..., :1, :]) / _NUDGE
    slopes = differences.permute(4, 3, 0, 1, 2)  # [starts, nudges, times, columns, series]
    by_theta, by_initial, by_noise = slopes.split(sizes, 1)
    same_series = torch.eye(series, **like(points))[:, None, None, None]
    by_initial = (by_initial[:, None] * same_series).flatten(1, 2)
    jacobian = torch.cat([by_theta, by_initial, by_noise], 1).flatten(2)
    return _Linearised(residuals[..., 0, :], pad(jacobian, rows_of_other_nuisance))


@torch.enable_grad()
def _differentiate(posterior: Posterior, starts: torch.Tensor, linear: _Linearised, hold_nuisance: bool) -> Quadratic:
    """The energy as a function of the residuals and the points, and the chain rule through the residuals."""
    residuals = linear.residuals.clone().requires_grad_()
    points = starts.T.clone().requires_grad_()
    data_energy = posterior.likelihood.energy(residuals, points[posterior.layout.nuisance])
    energy = data_energy + posterior.prior.energy(points)

    inputs = (residuals, points)
    by_residual, by_point = torch.autograd.grad(data_energy.sum(), inputs, create_graph=True, materialize_grads=True)
    (direct_gradient,) = torch.autograd.grad(energy.sum(), points, retain_graph=True)
    gradient = direct_gradient.T + linear.pull_back(by_residual.detach())

    (weights,) = torch.autograd.grad(by_residual.sum(), residuals, retain_graph=True)
    weighted_jacobian = linear.jacobian * weights.flatten(0, -2).T[:, None]
    hessian = weighted_jacobian @ linear.jacobian.mT + posterior.prior.curvature
    if not hold_nuisance:
        _add_nuisance_terms(hessian, posterior.layout, linear, by_point, inputs)
    return Quadratic.dense(energy.detach(), gradient, hessian)


def _add_nuisance_terms(
    hessian: torch.Tensor,
    layout: Layout,
    linear: _Linearised,
    by_point: torch.Tensor,
    inputs: tuple[torch.Tensor, torch.Tensor],
) -> None:
    """`by_point` is the gradient of the data's energy with the residuals held, as a function of `inputs`."""
    for row in range(layout.nuisance.start, layout.nuisance.stop):
        with_residuals, with_points = torch.autograd.grad(
            by_point[row].sum(), inputs, retain_graph=True, materialize_grads=True
        )
        if row < layout.noise.stop:
            # As in Fisher scoring, the noise is taken to be uncoupled. The floor keeps its step under one unit.
            hessian[:, row, row] += torch.maximum(with_points[row].abs(), by_point[row].detach().abs())
        else:
            coupling = linear.pull_back(with_residuals)
            hessian[:, row] += coupling
            hessian[:, :, row] += coupling
            hessian[:, row, layout.other_nuisance] += with_points[layout.other_nuisance].T


def _made_positive(hessian: torch.Tensor) -> torch.Tensor:
    curvatures, axes = torch.linalg.eigh(hessian)
    return (axes * curvatures.abs().clamp(min=_LEAST_CURVATURE)[:, None]) @ axes.mT
