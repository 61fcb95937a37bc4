"""The mode of the gradient-matching density, by Levenberg-Marquardt on its Gauss-Newton expansion.

A point here is one vector, [coordinates]: θ in standard coordinates, and then the path.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from ...core.devices import like
from ...mcmc.levenberg_marquardt import Quadratic, always, minimise
from ..inference.jacobian import with_gradient
from .density import Matching
from .terms import SlopeTerm

_MOST_ITERATIONS = 60  # of each search
# In nats: a search stops when its next step promises less.
_ROUGH_TOLERANCE = 1.0
_PRECISE_TOLERANCE = 0.02
_DIFFERENCE_STEP = 1e-5  # about the cube root of the rounding error, which is best for central differences


class Mode(NamedTuple):
    matching: Matching  # the density that has this mode
    point: torch.Tensor
    expansion: Quadratic


def smoothed_point(matching: Matching, theta: torch.Tensor) -> torch.Tensor:
    """A start: this θ, and the path that Gaussian-process regression gives with no ODE."""
    process_precision = matching.smoothing.mT @ matching.smoothing / matching.settings.smoothing_weight
    path = matching.data_term.regression(process_precision, matching.sigma)
    return torch.cat([theta, path.flatten()])


def find_rough_mode(matching: Matching, start: torch.Tensor, goes_on: Callable[[], bool] = always) -> Mode:
    """Good enough to compare starts by, or to start another search from."""
    return _search(matching, _loosely_matched(matching, start, goes_on), _ROUGH_TOLERANCE, goes_on)


def find_precise_mode(matching: Matching, start: torch.Tensor) -> Mode:
    """The mode to sample about. Its `matching` has the estimate of the noise and the volume term from near there."""
    mode = _search(matching, _loosely_matched(matching, start), _PRECISE_TOLERANCE)
    if not mode.expansion.energy.isfinite():
        return mode
    if matching.data.noise.size:
        matching = replace(matching, sigma=_noise_at(matching, mode.point))
    if matching.settings.corrects_volume:
        matching = replace(matching, volume_gradient=_volume_gradient(matching, mode.point))
    return _search(matching, mode.point, _PRECISE_TOLERANCE)


def _loosely_matched(matching: Matching, point: torch.Tensor, goes_on: Callable[[], bool] = always) -> torch.Tensor:
    for factor in matching.settings.loose_slack_factors:
        loose = replace(matching, slope_term=matching.slope_term.loosened(factor))
        point = _search(loose, point, _ROUGH_TOLERANCE, goes_on).point
    return point


def _search(matching: Matching, start: torch.Tensor, tolerance: float, goes_on: Callable[[], bool] = always) -> Mode:
    expand = partial(_gauss_newton, matching, _hessian_of_linear_terms(matching))
    points, expansion = minimise(expand, start[None], _MOST_ITERATIONS, tolerance, goes_on=goes_on)
    return Mode(matching, points[0], expansion)


def _noise_at(matching: Matching, point: torch.Tensor) -> torch.Tensor:
    """Each state's noise sd, [states]. Where it is unknown, it is estimated from the residuals at this point."""
    data = matching.data
    _, path = matching.split(point[:, None])
    # The states share the ODE's unknowns equally, but each keeps at least half of its degrees of freedom.
    unknowns = matching.theta_prior.size + matching.initial_prior.size
    degrees_of_freedom = torch.maximum(data.counts - unknowns / len(data.counts), data.counts / 2)
    estimate = (matching.data_term.sum_of_squares(path)[:, 0] / degrees_of_freedom).sqrt()
    is_unknown = data.noise.middle_and_width().width > 0
    return torch.where(is_unknown & (data.counts > 0), estimate, matching.sigma)


class _Slopes(NamedTuple):
    """The ODE's slopes at each node, and their Jacobians."""

    values: torch.Tensor  # [series, states, nodes, 1]
    by_theta: torch.Tensor  # [series, states, nodes, θ]
    by_state: torch.Tensor  # [series, states, nodes, states], by the states at the same node


def _linearised_slopes(matching: Matching, point: torch.Tensor) -> _Slopes:
    """By central differences. A slope depends on its own node alone, so a state is moved at all nodes at once."""
    theta, path = matching.split(point[:, None])
    theta_size = len(theta)
    state_count = path.shape[1]
    forward = torch.eye(theta_size + state_count, **like(point)) * _DIFFERENCE_STEP
    steps = torch.cat([0 * forward[:, :1], forward, -forward], 1)
    slopes = matching.slopes(theta + steps[:theta_size], path + steps[theta_size:, None])
    ahead, behind = slopes[..., 1:].chunk(2, -1)
    by_theta, by_state = ((ahead - behind) / (2 * _DIFFERENCE_STEP)).split([theta_size, state_count], -1)
    return _Slopes(slopes[..., :1], by_theta, by_state)


def _volume_gradient(matching: Matching, point: torch.Tensor) -> torch.Tensor:
    """The gradient of ½ ∫ div f dt along the path."""
    with torch.enable_grad():
        point = point.clone().requires_grad_()
        by_state = _linearised_slopes(matching, point).by_state
        divergence = by_state.diagonal(dim1=1, dim2=3).sum((0, 2))  # [nodes]
        volume_term = torch.trapezoid(divergence, matching.nodes / matching.span) / 2
        return torch.autograd.grad(volume_term, point)[0]


def _gauss_newton(matching: Matching, linear_hessian: torch.Tensor, points: torch.Tensor) -> Quadratic:
    """The expansion about one point, [1, coordinates]. θ is shared, and each series' path is a block.

    It needs no autograd, so f need not be differentiable by torch.
    """
    theta, path = matching.split(points.T)
    slopes = _linearised_slopes(matching, points[0])
    mismatch = matching.slope_term.residuals(slopes.values, path).flatten(1, 2)
    by_theta, by_path = _mismatch_jacobians(matching.slope_term, slopes)

    _, prior_gradient = with_gradient(matching.theta_prior.energy, theta)
    theta_gradient = (by_theta.mT @ mismatch).sum(0)[:, 0] + prior_gradient[0]
    linear_gradient = linear_hessian @ path - _pull_of_linear_terms(matching)
    path_gradient = (by_path.mT @ mismatch).flatten() + linear_gradient.flatten()

    blocks = by_path.mT @ by_path
    series_count, state_count, node_count, _ = linear_hessian.shape
    by_state_pair = blocks.view(series_count, state_count, node_count, state_count, node_count)
    _within_each_state(by_state_pair).add_(linear_hessian)

    energy = matching.energy(points.T, matching.sigma[:, None], slopes.values)
    return Quadratic(
        energy=torch.where((energy + blocks.sum()).isfinite(), energy, math.inf),
        gradient=(torch.cat([theta_gradient, path_gradient]) + matching.volume_gradient)[None],
        shared=((by_theta.mT @ by_theta).sum(0) + matching.theta_prior.curvature)[None],
        blocks=blocks[None],
        coupling=(by_path.mT @ by_theta)[None],
    )


def _mismatch_jacobians(term: SlopeTerm, slopes: _Slopes) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the slope term's residuals, [series, states × nodes], by θ and by the series' path, as a last dimension."""
    by_theta = (term.whitening @ slopes.by_theta).flatten(1, 2)
    by_path = term.whitening[:, :, :, None] * slopes.by_state.mT[:, :, None]
    _within_each_state(by_path).sub_(term.whitened_derivative)
    return by_theta, by_path.flatten(1, 2).flatten(2)


def _hessian_of_linear_terms(matching: Matching) -> torch.Tensor:
    """Of all but the slope term, none of which couples two states: [series, states, nodes, nodes]."""
    hessian = matching.smoothing.mT @ matching.smoothing + matching.data_term.hessian(matching.sigma)
    hessian[..., 0, :1] += matching.initial_term.inverse_width**2
    return hessian


def _pull_of_linear_terms(matching: Matching) -> torch.Tensor:
    """Minus their gradient at a path of zeros: [series, states, nodes, 1]."""
    pull = matching.data_term.pull(matching.sigma)
    pull[:, :, 0] += matching.initial_term.centre * matching.initial_term.inverse_width**2
    return pull


def _within_each_state(matrix: torch.Tensor) -> torch.Tensor:
    """A view of the diagonal blocks, [series, states, nodes, nodes], of [series, states, nodes, states, nodes]."""
    return matrix.diagonal(dim1=1, dim2=3).movedim(-1, 1)
