"""The mode of the gradient-matching density, by Levenberg-Marquardt on its Gauss-Newton expansion.

A point here is one vector, [coordinates]: θ in standard coordinates, and then the path.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from ...core.devices import like
from ...mcmc.levenberg_marquardt import Quadratic, minimise
from .density import Matching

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


def find_rough_mode(matching: Matching, start: torch.Tensor) -> Mode:
    """Good enough to compare starts by, or to start another search from."""
    return _search(matching, _loosely_matched(matching, start), _ROUGH_TOLERANCE)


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


def as_true_point(matching: Matching, point: torch.Tensor) -> torch.Tensor:
    """The point of the true posterior that has this θ, this path's initial states, and the noise that it leaves."""
    theta, path = matching.split(point[:, None])
    initial_states = matching.states(path)[:, :, 0].flatten()
    initial = matching.initial_prior.locate(initial_states)
    noise = matching.data.noise.locate(_noise_at(matching, point))
    return torch.cat([theta[:, 0], initial, noise])


def _loosely_matched(matching: Matching, point: torch.Tensor) -> torch.Tensor:
    for factor in matching.settings.loose_slack_factors:
        loose = replace(matching, slope_term=matching.slope_term.loosened(factor))
        point = _search(loose, point, _ROUGH_TOLERANCE).point
    return point


def _search(matching: Matching, start: torch.Tensor, tolerance: float) -> Mode:
    points, expansion = minimise(partial(_gauss_newton, matching), start[None], _MOST_ITERATIONS, tolerance)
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


class _Jacobians(NamedTuple):
    """Of the ODE's slopes at each node."""

    by_theta: torch.Tensor  # [series, states, nodes, θ]
    by_state: torch.Tensor  # [series, states, nodes, states], by the states at the same node


def _slope_jacobians(matching: Matching, point: torch.Tensor) -> _Jacobians:
    """By central differences. A slope depends on its own node alone, so a state is moved at all nodes at once."""
    theta, path = matching.split(point[:, None])
    theta_size = len(theta)
    state_count = path.shape[1]
    forward = torch.eye(theta_size + state_count, **like(point)) * _DIFFERENCE_STEP
    steps = torch.cat([forward, -forward], 1)
    slopes = matching.slopes(theta + steps[:theta_size], path + steps[theta_size:, None])
    ahead, behind = slopes.chunk(2, -1)
    by_theta, by_state = ((ahead - behind) / (2 * _DIFFERENCE_STEP)).split([theta_size, state_count], -1)
    return _Jacobians(by_theta, by_state)


def _volume_gradient(matching: Matching, point: torch.Tensor) -> torch.Tensor:
    """The gradient of ½ ∫ div f dt along the path."""
    with torch.enable_grad():
        point = point.clone().requires_grad_()
        by_state = _slope_jacobians(matching, point).by_state
        divergence = by_state.diagonal(dim1=1, dim2=3).sum((0, 2))  # [nodes]
        volume_term = torch.trapezoid(divergence, matching.nodes / matching.span) / 2
        return torch.autograd.grad(volume_term, point)[0]


def _gauss_newton(matching: Matching, points: torch.Tensor) -> Quadratic:
    """The expansion about one point, [1, coordinates]. θ is shared, and each series' path is a block."""
    with torch.enable_grad():
        point = points[0].clone().requires_grad_()
        energy = matching.energy(point[:, None], matching.sigma[:, None])
        gradient = torch.autograd.grad(energy.sum(), point)[0]

    by_theta, by_path = _mismatch_jacobians(matching, points[0])
    blocks = by_path.mT @ by_path
    linear_hessian = _hessian_of_linear_terms(matching)
    series_count, state_count, node_count, _ = linear_hessian.shape
    by_state_pair = blocks.view(series_count, state_count, node_count, state_count, node_count)
    _within_each_state(by_state_pair).add_(linear_hessian)

    energy = energy.detach().nan_to_num(nan=math.inf, posinf=math.inf)
    return Quadratic(
        energy=torch.where(blocks.isfinite().all(), energy, math.inf),
        gradient=gradient[None],
        shared=((by_theta.mT @ by_theta).sum(0) + matching.theta_prior.curvature)[None],
        blocks=blocks[None],
        coupling=(by_path.mT @ by_theta)[None],
    )


def _mismatch_jacobians(matching: Matching, point: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the slope term's residuals, [series, states × nodes], by θ and by the series' path, as a last dimension."""
    term = matching.slope_term
    of_slopes = _slope_jacobians(matching, point)
    by_theta = (term.whitening @ of_slopes.by_theta).flatten(1, 2)
    by_path = term.whitening[:, :, :, None] * of_slopes.by_state.mT[:, :, None]
    _within_each_state(by_path).sub_(term.whitened_derivative)
    return by_theta, by_path.flatten(1, 2).flatten(2)


def _hessian_of_linear_terms(matching: Matching) -> torch.Tensor:
    """Of all but the slope term, none of which couples two states: [series, states, nodes, nodes]."""
    hessian = matching.smoothing.mT @ matching.smoothing + matching.data_term.hessian(matching.sigma)
    hessian[..., 0, :1] += matching.initial_term.inverse_width**2
    return hessian


def _within_each_state(matrix: torch.Tensor) -> torch.Tensor:
    """A view of the diagonal blocks, [series, states, nodes, nodes], of [series, states, nodes, states, nodes]."""
    return matrix.diagonal(dim1=1, dim2=3).movedim(-1, 1)
